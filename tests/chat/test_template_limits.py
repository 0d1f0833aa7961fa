"""Chat templates that never end or take all memory, and long chats in sound ones."""

import dataclasses
import threading
from functools import partial

import httpx
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from modules.api.server import build_api
from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.turns import Turn
from modules.errors import BadInput
from modules.generation.templates import sandboxes
from modules.generation.templates.jinja import run_template, with_breaks
from modules.importers.formats.jinja_template import checked_template
from modules.jobs import call_in_thread

from ..conftest import long
from ..support.chatting import Chatter
from ..support.llama_cpp_source import SOURCE, needs_source
from ..support.sandboxed import report_and_hang
from ..support.scripted import TEMPLATE
from ..support.servers import serving

ENDLESS = "{{ 9**(9**9) }}{{ messages }}"
GREEDY = "{{ 'a' * (messages | length * 5 * 10**9) }}"
HI = [{"role": "user", "content": "Hi"}]
# Like Gemma 4's, it looks back from each message, and goes on looping after it has found the role.
LOOKS_BACK = """{%- for message in messages -%}
  {%- set before = namespace(role="nobody", found=false) -%}
  {%- for index in range(loop.index0 - 1, -1, -1) -%}
    {%- if not before.found -%}
      {%- set before.role = messages[index].role -%}
      {%- set before.found = true -%}
    {%- endif -%}
  {%- endfor -%}
  [after {{ before.role }}]{{ message.content }}
{%- endfor -%}"""


def chat_of(length):
    return [Turn(("user", "assistant")[index % 2], f"Line {index}.") for index in range(length)]


def refusal_of(app, template):
    with serving(build_api(app)) as url:
        body = {"messages": HI, "instruction_template_str": template}
        response = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=120)
    assert response.status_code == 400
    return response.json()["error"]["message"]


def test_a_request_whose_template_never_ends_is_refused(app):
    assert refusal_of(app, ENDLESS).endswith("it took longer than 2 seconds.")


@pytest.mark.long
def test_a_request_whose_template_takes_all_memory_is_refused(app, monkeypatch):
    monkeypatch.setattr(sandboxes, "MIN_CPU_SECONDS", 30)
    assert refusal_of(app, GREEDY).endswith("it took more than 1.0 GB.")


def test_a_huge_text_does_not_leave_the_sandbox():
    with pytest.raises(ValueError, match="more than 67,108,864 characters"):
        run_template("{{ 'a' * (messages | length * 7 * 10**7) }}", HI, {})


@pytest.mark.long
def test_a_models_own_endless_template_is_an_error_and_the_next_message_works(app, launcher):
    launcher.backends[0].info = dataclasses.replace(launcher.info, chat_template=ENDLESS)
    with pytest.raises(BadInput, match=r"model's chat template .* longer than 2 seconds"):
        Chatter(app).send("Hi")
    launcher.backends[0].info = launcher.info
    assert Chatter(app).send("Hi").finished[-1].state == "done"


@pytest.mark.long
def test_an_endless_template_is_not_imported():
    with pytest.raises(BadInput, match=r"a\.jinja cannot be used .* longer than 2 seconds"):
        checked_template(ENDLESS, "a.jinja")


@pytest.mark.long
def test_other_templates_that_fill_their_sandbox_do_not_hold_up_the_models_own():
    cancelled = threading.Event()
    begun = threading.Semaphore(0)
    hang = partial(
        sandboxes.OTHER_TEMPLATES.call_with_progress,
        report_and_hang,
        lambda _: begun.release(),
        cancelled,
    )
    calls = [call_in_thread(hang) for _ in range(4)]
    try:
        assert all(begun.acquire(timeout=120) for _ in calls)
        assert ChatTemplate(TEMPLATE).render(chat_of(1)) == ("[user]Line 0.\n[assistant] ", "")
        assert not any(call.done() for call in calls)
    finally:
        cancelled.set()


def test_a_template_that_looks_back_formats_a_very_long_chat():
    prompt, _ = ChatTemplate(LOOKS_BACK).render(chat_of(5001))
    assert prompt.startswith("[after nobody]Line 0.[after user]Line 1.")
    assert prompt.endswith("[after assistant]Line 5000.")


@needs_source
@pytest.mark.parametrize("length", [501, long(8001)])
def test_gemma_4_formats_a_long_chat(length):
    source = (SOURCE / "models/templates/google-gemma-4-31B-it.jinja").read_text(encoding="utf-8")
    prompt, _ = ChatTemplate(source).render(chat_of(length))
    assert prompt.count("Line ") == length


@pytest.mark.parametrize(
    ("body", "gets_break"),
    [
        ("{% if not ns.done %}{{ m.role }}{% set ns.done = true %}{% endif %}", True),
        ("{% if ns.done %}{% elif m.role == 'user' %}u{% set ns.done = true %}{% endif %}", True),
        ("{% if not ns.done %}{% set ns.done = true %}{% else %}more{% endif %}", False),
        ("{% if not ns.done %}{% set ns.done = true %}{% endif %},", False),
        ("{% if ns.done %}x{% else %}{% set ns.done = true %}{% endif %}", False),
        ("{% if not loop.first %}later{% endif %}", False),
        ("{% if not m.content %}empty{% endif %}", False),
    ],
)
def test_a_loop_gets_a_break_only_where_that_changes_nothing(body, gets_break):
    source = "{% set ns = namespace(done=false) %}\r\n{% for m in messages %}\n  " + body
    source += "\n{% endfor %}end"
    chat = [*HI, {"role": "assistant", "content": ""}, *HI]
    changed = with_breaks(source)
    assert ("break" in changed) == gets_break
    expected = render_jinja_template([chat], chat_template=source)
    assert render_jinja_template([chat], chat_template=changed) == expected
