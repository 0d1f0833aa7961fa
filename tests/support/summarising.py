"""A scripted model with tokens of a realistic size, and long chats for it to summarise."""

import re
import threading
from dataclasses import replace

from modules.chat.summaries.writer import SHORTEN
from modules.owners import LOCAL_OWNER as ME
from modules.store.records import ChatSettings

from .chatting import Chatter, stored_chat
from .scripted import ScriptedBackend, ScriptedLauncher, words

CONTEXT = 1024
FILLER = "The tide came in over the mud, and the gulls rose from it. " * 3
WITHOUT_RECALL = ChatSettings(recalls=False, sampling={"max_new_tokens": 100})
SHORTENING = SHORTEN.partition("{")[0]


def facts_in(text):
    return sorted({int(number) for number in re.findall(r"fact(\d+)", text)})


def summary_of(prompt):
    """Names the facts of the prompt's last part. Asked to shorten, it keeps the first and last."""
    if SHORTENING in prompt:
        facts = facts_in(prompt)
        return f"In short, fact{facts[0]} to fact{facts[-1]}."
    facts = facts_in(prompt.rpartition("of a conversation:")[2])
    return f"They spoke of {' '.join(f'fact{number}' for number in facts) or 'nothing'}."


class SummarisingBackend(ScriptedBackend):
    """A token is four characters. It answers background requests with `summary_of`."""

    def encode(self, text, add_special_tokens, images=()):
        super().encode("", add_special_tokens)
        return [hash(text[start : start + 4]) for start in range(0, len(text), 4)]

    def generate(self, task, callback):
        launcher = self._launcher
        if not task.is_background:
            return super().generate(task, callback)
        script = launcher.next_summary_script() or words(summary_of(task.prompt_input.text))
        cancelled = threading.Event()
        launcher.summary_requests.append(task)

        def record(event):
            callback(event)
            launcher.summary_events.append(event)

        threading.Thread(target=self._play, args=[script, task, record, cancelled]).start()
        return cancelled.set


class SummarisingLauncher(ScriptedLauncher):
    def __init__(self):
        super().__init__()
        self.info = replace(self.info, context_length=CONTEXT)
        # Scripts for one background request each. Those requests are not among `requests`.
        self.summary_scripts = []
        self.summary_requests = []
        self.summary_events = []

    def __call__(self, *arguments):
        super().__call__(*arguments)
        self.backends[-1] = SummarisingBackend(self)
        return self.backends[-1]

    @property
    def last_prompt(self):
        return self.requests[-1].prompt_input.text

    def next_summary_script(self):
        return self.summary_scripts.pop(0) if self.summary_scripts else None

    @property
    def summary_prompts(self):
        return [request.prompt_input.text for request in self.summary_requests]


def long_chat(app, messages=30, settings=WITHOUT_RECALL):
    """A stored chat whose messages each hold a numbered fact, and are about 50 tokens long."""
    chat_id = stored_chat(app.store, [f"fact{number} {FILLER}" for number in range(messages)])
    app.store.change(app.store.get(ME, chat_id), settings=settings)
    return Chatter(app, chat_id, settings)
