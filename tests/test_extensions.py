import os
import re
import shutil
import sys
import threading
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from modules.api.server import build_api
from modules.chat.compare.comparison import Variant
from modules.chat.cursor import ChatCursor
from modules.generation.hooks import RegisteredHooks
from modules.owners import LOCAL_OWNER as ME
from modules.store.records import ChatSettings
from modules.types import LoadOptions
from modules.ui.server import build_page

from .conftest import SMOLLM, hub_model
from .support.chatting import HELLO, Chatter
from .support.scripted import call, eventually
from .support.servers import ROOT

MANUAL = (ROOT / "docs" / "extensions.md").read_text("utf-8")


@pytest.fixture
def install(tmp_path):
    def install(name, **files):
        (folder := tmp_path / "data" / "extensions" / name).mkdir(parents=True)
        for stem, source in files.items():
            (folder / f"{stem}.py").write_text(source, encoding="utf-8")

    return install


def turn_on(app, *names):
    for name in names:
        app.extensions.set_enabled(name, True)


def ask_api(app, path="chat/completions", **fields):
    body = {"messages": [{"role": "user", "content": "Hi"}], **fields} if "chat" in path else fields
    return TestClient(build_api(app), "http://localhost").post(f"/v1/{path}", json=body)


@pytest.mark.usefixtures("forked_workers")
def test_the_tutorial(make_app, install, tiny_llama, launcher, models_dir):
    script, tool, panel, logits = re.findall(r"```python\n(.*?)```", MANUAL, re.S)
    script += "".join(re.sub(r"(?m)^(?=.)", "    ", f"\n{each}") for each in (tool, panel))
    install("pirate", script=script + '\n    host.on_logits("logits.py")\n', logits=logits)
    app = make_app(launcher, model_dirs=(models_dir,), model="alpha", extensions=("pirate",))
    app.load_first_model().result()
    launcher.first = [call("doubloons", pounds=4)]
    reply = Chatter(app, settings=ChatSettings(toolboxes=("pirate",))).send("Hi").finished[-1]
    assert (reply.parts[0].result, reply.text) == ("12", f"{HELLO} Arr!")
    assert "Hi Answer like a pirate." in launcher.last_prompt
    build_page(app)
    assert app.models.hooks.problems == {}
    app.close()

    real = make_app(model=str(tiny_llama), extensions=("pirate",), load=LoadOptions(device="cpu"))
    real.load_first_model().result()
    answer = ask_api(real, "completions", prompt="Hi", max_tokens=8, logit_bias={"!": 50, "a": 30})
    assert answer.json()["choices"][0]["text"] == "aaaaaaaa Arr!"


def test_hooks_apply_alike_to_the_page_the_notebook_and_the_api(app, launcher, install):
    source = """
def register(host):
    host.on_input(lambda text, context: f"<{text}>")
    host.on_history(lambda messages, context: [{"role": "system", "content": "Rules"}, *messages])
    host.on_prompt(lambda text, context: f"{context.is_chat}:{text}")
    host.on_output(lambda text, context: text.upper())
"""
    install("marks", script=source)
    turn_on(app, "marks")
    chatter = Chatter(app).send("Hi")
    assert chatter.texts == ["Hi", HELLO.upper()]
    assert (first := launcher.last_prompt) == "True:[system]Rules\n[user]<Hi>\n[assistant] "
    assert chatter.prompt("More").text.endswith(
        f"<Hi>\n[assistant]{HELLO}\n[user]More\n[assistant] "
    )

    assert re.findall(r'"content": "(.+?)"', ask_api(app, stream=True).text) == [HELLO.upper()]
    assert launcher.last_prompt == first
    assert ask_api(app, "completions", prompt="Hi").json()["choices"][0]["text"] == HELLO.upper()
    assert launcher.last_prompt == "False:<Hi>"
    notebook = app.notebooks.save(ME, None, None, "Once", ChatSettings())
    app.notebooks.generate(ME, notebook, app.notebooks.open(ME, notebook).step.id, ChatSettings())
    eventually(lambda: app.notebooks.open(ME, notebook).step.text == HELLO.upper())
    assert launcher.last_prompt == "False:<Once>"

    app.extensions.set_enabled("marks", False)
    assert Chatter(app).send("Hi").texts[-1] == HELLO


def test_stop_ends_a_reply_whose_output_hook_hangs(app, monkeypatch):
    monkeypatch.setattr("modules.chat.replies.job.HOOK_GRACE_SECONDS", 0)
    entered, released = threading.Event(), threading.Event()

    def hang(text, context):
        entered.set()
        released.wait()

    app.models.hooks.by_extension = {"stuck": RegisteredHooks([("output", hang)])}
    chatter = Chatter(app).send("Hi")
    try:
        assert entered.wait(60)
        chatter.do(app.chats.stop, -1)
        assert chatter.texts == ["Hi", HELLO]
    finally:
        released.set()


@pytest.mark.usefixtures("forked_workers")
def test_one_that_fails_is_named_and_skipped(make_app, install, tiny_llama):
    install("unborn", script="import no_such_package")
    install("quitter", script="raise SystemExit(3)")
    install("wrong", script="def register(host): host.on_output(lambda text, context: 7)")
    install("spoiler", script="def register(host): host.on_history(lambda m, c: [m.clear()][1])")
    install("deep", script="def register(host): host.on_logits('a.py')", a="def adjust(*_): 1 / 0")
    install("unasked", script="raise RuntimeError")
    names = ("unborn", "quitter", "wrong", "spoiler", "deep", "absent")
    app = make_app(model=str(tiny_llama), extensions=names, load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    chatter = Chatter(app, settings=ChatSettings(sampling={"max_new_tokens": 9, "seed": 1}))
    assert (chatter.send("Hi").finished[-1].state, "Hi" in chatter.prompt().text) == ("done", True)
    problems = app.models.hooks.problems
    assert (sorted(problems), "no_such_package" in problems["unborn"]) == (sorted(names), True)


def test_textgens_extension_runs_unchanged(app, make_app, launcher, tmp_path, models_dir):
    shutil.copytree(ROOT / "tests/support/extensions", tmp_path / "data" / "extensions")
    turn_on(app, "older")
    assert app.models.hooks.problems["older"] == (
        "it runs without TextGen's custom_generate_chat_prompt, modules.chat.generate_chat_prompt, "
        "modules.text_generation.generate_reply"
    )
    chatter = Chatter(app).send("Hi")
    assert chatter.texts == ["Hi (User)", f"{HELLO}!!"]
    sys.modules["extensions.older.script"].params["mark"] = "?"
    assert chatter.send("Yo").finished
    assert launcher.last_prompt == (
        f"[user]Hi? [3 for alpha]\n[assistant]{HELLO.upper()}\n"
        "[user]Yo? [3 for alpha]\n[assistant] "
    )
    assert (launcher.requests[-1].sampling.top_k, "modules.shared" in sys.modules) == (7, False)
    app.close()

    later = make_app(launcher, model_dirs=(models_dir,))
    later.load_first_model().result()
    assert ask_api(later, "completions", prompt="Hi").json()["choices"][0]["text"] == f"{HELLO}?"


@pytest.mark.parametrize("chosen", [None, "instruct", "chat", "chat-instruct"])
def test_textgens_hooks_know_the_mode(app, launcher, install, chosen):
    source = """
def input_modifier(text, state):
    return f"{text} in {state['mode']}."

def bot_prefix_modifier(text):
    return text + "*glad*"

def output_modifier(text, state):
    return state["mode"]
"""
    install("moody", script=source)
    turn_on(app, "moody")
    mode = chosen or "instruct"
    reply = Chatter(app, settings=ChatSettings(mode=chosen)).send("Hi").finished[-1]
    assert reply.text == mode
    assert f"Hi in {mode}." in launcher.last_prompt
    assert launcher.last_prompt.endswith("*glad*") == (mode != "instruct")


LETTERS = """
from modules import shared

seen = []
prompt_length = 0

def tokenizer_modifier(state, prompt, input_ids, input_embeds):
    global prompt_length
    prompt_length = input_ids.shape[-1]
    return prompt, input_ids, input_embeds

def force_letters(input_ids, scores):
    seen.append(shared.tokenizer.decode(input_ids[0][-1]))
    letter = "a" if input_ids.shape[-1] - prompt_length < 3 else "b"
    scores[..., shared.tokenizer.encode(letter)[-1]] = 1000
    return scores

def logits_processor_modifier(processors, input_ids):
    processors.append(force_letters)

def output_modifier(text):
    return f"{text} after {''.join(seen)}"
"""


@pytest.mark.usefixtures("forked_workers")
def test_textgens_logits_processors_run_and_share_their_state(make_app, install, tiny_llama):
    install("letters", script=LETTERS)
    broken = "def logits_processor_modifier(processors, ids): return [lambda ids, scores: 1 / 0]"
    install("broken", script=broken)
    names = ("broken", "letters")
    app = make_app(model=str(tiny_llama), extensions=names, load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    answer = ask_api(app, "completions", prompt="x", max_tokens=5)
    assert answer.json()["choices"][0]["text"] == "aaabb after xaaab"
    assert list(app.models.hooks.problems) == ["broken"]
    assert "division by zero" in app.models.hooks.problems["broken"]


def test_a_logits_processor_that_cannot_run_is_reported(app, launcher, install):
    launcher.backends[0].info = replace(launcher.info, supports_logits=False)
    install("letters", script=LETTERS)
    turn_on(app, "letters")
    assert Chatter(app).send("Hi").finished[-1].state == "done"
    assert "has no effect" in app.models.hooks.problems["letters"]


def test_a_reply_that_is_coloured_with_html_stays_readable(app, install):
    source = """def output_modifier(text): return f'<span style="color: #fff">{text}</span>'"""
    install("colours", script=source)
    turn_on(app, "colours")
    assert Chatter(app).send("Hi").finished[-1].text == HELLO
    assert "not shown" in app.models.hooks.problems["colours"]


@pytest.mark.usefixtures("forked_workers")
def test_wrap_up_ends_a_real_reply_at_a_sentence(make_app):
    app = make_app(model=str(hub_model(SMOLLM)), load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    turn_on(app, "example", "wrap_up")
    app.extensions.loaded["wrap_up"].settings["tokens"] = 20
    app.extensions.loaded["example"].settings["signature"] = "Yours"
    settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 90})

    def story():
        return (
            Chatter(app, settings=settings).send("Write a long story about the sea.").finished[-1]
        )

    short = story()
    assert (short.text.endswith(".\n\nYours"), 20 < short.details.completion_tokens < 90) == (
        True,
        True,
    )
    app.extensions.set_enabled("wrap_up", False)
    assert story().details.completion_tokens == 90


def test_every_way_in_has_the_input_hook_and_a_reply_is_hooked_once(app, launcher, install):
    source = """
def register(host):
    host.on_input(lambda text, context: f"<{text}>")
    host.on_output(lambda text, context: f"({text})")
"""
    install("marks", script=source)
    turn_on(app, "marks")
    launcher.first = [["Well.", *call("calculate", expression="1")], ["One"], [" more"]]
    chatter = Chatter(app, settings=ChatSettings(toolboxes=("Calculator",))).send("Hi")
    assert chatter.texts[-1] == "(Well.\n\nOne)"
    chatter.do(app.chat_service.continue_reply, -1, chatter.settings)
    assert chatter.texts[-1] == "(Well.\n\nOne more)"
    chatter.do(app.editor.edit, 0, "Edited")
    assert "[user]<Edited>" in chatter.prompt().text

    key = app.comparisons.start(ME, ChatCursor(), "Both", [Variant("", ChatSettings())] * 2, 9)
    eventually(lambda: launcher.last_prompt.startswith("[user]<Both>"))
    adopted = Chatter(app, app.comparisons.adopt(app.comparisons.get(ME, key), 0))
    assert (adopted.texts[0], "<Both>" in adopted.prompt().text) == ("Both", True)


@pytest.mark.parametrize(
    "source",
    [
        """
def register(host):
    @host.on_history
    def anew(messages, context):
        return [{**each, "content": each["content"].replace("H", "J")} for each in messages]
""",
        """
def history_modifier(history):
    history["internal"] = [[text.replace("H", "J") for text in row] for row in history["internal"]]
    return history
""",
    ],
    ids=["ours", "TextGen's"],
)
def test_a_history_hook_keeps_the_calls_of_tools(app, launcher, install, source):
    install("letters", script=source)
    launcher.first = [call("calculate", expression="6*7")]
    chatter = Chatter(app, settings=ChatSettings(toolboxes=("Calculator",))).send("Hi")
    before = chatter.finished and chatter.prompt("More").text
    turn_on(app, "letters")
    assert chatter.prompt("More").text == before.replace("]H", "]J") != before


def test_a_panel_stays_with_its_code_until_that_changes(app, install):
    install("knob", script="def register(host): host.panel(print)")
    turn_on(app, "knob")
    sampled = app.extensions.loaded["knob"]
    turn_on(app, "knob")
    assert app.extensions.loaded["knob"] is sampled
    os.utime(app.extensions.installed()["knob"] / "script.py", (0, 1))
    turn_on(app, "knob")
    assert app.extensions.loaded["knob"] is not sampled
