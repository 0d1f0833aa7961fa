"""Rendering is bounded, and holds nobody else up."""

import asyncio
import contextlib

from modules.ui import streaming, views
from modules.ui.markdown import GrowingMarkdown, render_blocks, rendering
from modules.ui.markdown.parser import parse_blocks
from modules.workers.client import WorkerExited
from modules.workers.sandbox import Sandbox

from .support.chatting import ME, Chatter
from .support.scripted import PAUSE

# No line is long, and yet Pygments' C lexer takes far longer than the limit.
SLOW_CODE = "int" + (" " * 900 + "\n") * 20 + "x;"


def test_a_long_line_is_not_highlighted():
    [block] = parse_blocks(f"```c\nint{' ' * 6000}x;\n```")
    assert f"<code>int{' ' * 6000}x;</code>" in block.html


def test_code_that_is_slow_to_highlight_is_shown_plain():
    title, code = render_blocks(f"# Title\n```c\n{SLOW_CODE}\n```")
    assert title == "<h1>Title</h1>\n"
    assert f"<code>{SLOW_CODE}</code>" in code


def test_a_text_that_cannot_be_rendered_stays_whole_and_is_not_tried_again(monkeypatch):
    def call(*arguments):
        calls.append(arguments)
        raise WorkerExited("took too long")

    calls = []
    growing = GrowingMarkdown()
    growing.update("One\n\nTwo\n\n")
    monkeypatch.setattr(Sandbox, "call_within", call)
    growing.update("One\n\nTwo\n\n<b>")
    assert growing.update("One\n\nTwo\n\n<b> *c*") == (
        0,
        ['<p class="plain">One\n\nTwo\n\n&lt;b&gt; *c*</p>\n'],
    )
    assert len(calls) == len(rendering.ATTEMPTS)


def test_no_frame_is_rendered_on_the_event_loop(app, launcher, monkeypatch):
    def render(_, text):
        with contextlib.suppress(RuntimeError):
            loops.append(asyncio.get_running_loop())
        texts.append(text)
        return parse_blocks(text)

    async def watch(job):
        async for update in streaming.reply_updates(job, app.models, True, True):
            if update.get("body", (0, []))[1]:
                launcher.resume.set()

    loops, texts = [], []
    monkeypatch.setattr(rendering._Renderer, "render", render)
    monkeypatch.setattr(views, "_cached_blocks", render_blocks)
    launcher.script = ["First", PAUSE, " last"]
    chatter = Chatter(app).send("Hi")
    asyncio.run(watch(app.chats.message(ME, chatter.id, chatter.shown[-1].id)))
    assert {"First", "First last"} <= set(texts)
    assert loops == []
