"""Pinned messages: they stay in the prompt, and keep their pins through all that happens."""

from dataclasses import replace

import pytest

from modules.callbacks import ToolCall
from modules.chat.prompt.history import GAP
from modules.chat.prompt.history_hook import hooked_turns
from modules.chat.prompt.sections import Section, arrange
from modules.chat.prompt.turns import Turn
from modules.errors import ContextOverflow
from modules.generation.hooks import Context, Hooks, RegisteredHooks
from modules.store.merging import unpack
from modules.store.portable import PortableChat
from modules.store.records import ChatSettings
from modules.types import Image

from ..support.chatting import HELLO, ME, Chatter, stored_chat
from ..support.prompts import REAL_TEMPLATES, STRICT, chat_format, rendered
from ..support.scripted import PAUSE, TEMPLATE, ScriptedBackend, eventually

SHORT_REPLIES = ChatSettings(sampling={"max_new_tokens": 100}, summarises=False, recalls=False)
KEY = "The key is under the anchor."
CALL = ToolCall("a", "look", {"where": "cellar"})
PICTURE = Image("image/png", b"")
TOOL_ROUND = [Turn("assistant", "", calls=(CALL,)), Turn("tool", "Barrels.", calls=(CALL,))]
PINNED = {
    "a lone reply": [Turn("assistant", KEY)],
    "a note": [Turn("system", KEY)],
    "an image": [Turn("user", KEY, images=(PICTURE,))],
    "tool calls": [*TOOL_ROUND, Turn("assistant", KEY)],
    "a stopped call": [Turn("user", KEY), *TOOL_ROUND],
}


def long_chat(app, *first_texts):
    texts = [*first_texts, *(f"Filler {number}. " + "la " * 60 for number in range(20))]
    return Chatter(app, stored_chat(app.store, texts), SHORT_REPLIES)


def pin(chat, position):
    chat.do(chat.app.chat_service.pins.pin, position, chat.settings)


def pins(chat):
    return [message.text for message in chat.finished if message.details.pinned]


def test_a_pinned_message_stays_when_those_around_it_go(app, launcher):
    chat = long_chat(app, "Where is the key?", KEY)
    pin(chat, 1)
    assert chat.send("Well?").finished
    assert launcher.last_prompt.startswith(f"[assistant]{KEY}\n[system]{GAP.text}\n[user]")
    assert "Filler 0." not in launcher.last_prompt

    chat.do(app.chat_service.pins.unpin, 1)
    assert KEY not in chat.prompt("And now?").text


def test_only_gaps_are_marked_and_the_prompts_start_stays_as_the_chat_grows(app, launcher):
    chat = long_chat(app, "One", "Two", "Three", "Four")
    for position in (0, 1, 3):
        pin(chat, position)
    gap = f"[system]{GAP.text}\n"
    start = f"[user]One\n[assistant]Two\n{gap}[assistant]Four\n{gap}[user]"
    cuts = set()
    for _ in range(7):
        cuts.add(chat.send("la " * 100).finished[-1].details.context_starts_at)
        assert launcher.last_prompt.startswith(start)
    assert len(cuts) > 1


def test_a_pin_right_above_the_cut_line_is_followed_by_no_gap(launcher):
    turns = [Turn("user", "Old. " * 500), Turn("assistant", KEY, is_pinned=True)]
    prompt = rendered(ScriptedBackend(launcher), [*turns, Turn("user", "Well?")])
    assert prompt.text.startswith(f"[assistant]{KEY}\n[user]Well?")


def test_a_pinned_system_prompt_is_followed_by_no_gap(launcher):
    turns = [Turn("system", "Be brief.", is_pinned=True), Turn("user", "Old. " * 500)]
    turns += [Turn("assistant", "Yes."), Turn("user", "Well?")]
    prompt = rendered(ScriptedBackend(launcher), turns)
    assert "Old." not in prompt.text
    assert GAP.text not in prompt.text


def test_a_gap_is_no_message_for_the_depth_of_a_note():
    history = [Turn("user", KEY), GAP, Turn("user", "Well?")]
    turns = arrange([Section("authors_note", "Night.", depth=2)], history)
    assert turns == [Turn("system", "Night."), *history]


def test_pinning_a_recent_message_leaves_the_prompt_as_it_is(app):
    chat = Chatter(app).send(KEY)
    assert chat.finished
    before = chat.prompt("Well?").text
    pin(chat, 0)
    assert chat.prompt("Well?").text == before


@pytest.mark.parametrize("keeps_pin", [True, False])
def test_a_reply_that_is_being_written_does_not_overwrite_its_pin(app, launcher, keeps_pin):
    chat = Chatter(app).send("Hi")
    assert chat.finished
    if not keeps_pin:
        pin(chat, 1)
    launcher.script = [" Go", PAUSE, " on."]
    chat.do(app.chat_service.continue_reply, 1, chat.settings)
    eventually(lambda: chat.shown[-1].text.endswith("Go"))
    if keeps_pin:
        pin(chat, 1)
    else:
        chat.do(app.chat_service.pins.unpin, 1)
    assert chat.shown[-1].details.pinned == keeps_pin

    launcher.resume.set()
    assert chat.texts[-1] == f"{HELLO} Go on."
    assert app.store.tree(chat.chat)[chat.shown[-1].id].details.pinned == keeps_pin


def test_a_pin_follows_an_edit_a_resend_and_continue_but_not_a_retry(app):
    chat = Chatter(app).send("Hi")
    assert chat.finished
    pin(chat, 0)
    chat.do(app.editor.edit, 0, "Edited")
    assert pins(chat) == ["Edited"]
    chat.do(app.chat_service.resend, 0, chat.settings, "Resent")
    assert pins(chat) == ["Resent"]

    pin(chat, 1)
    chat.do(app.chat_service.continue_reply, 1, chat.settings)
    assert pins(chat) == ["Resent", HELLO * 2]
    continued = chat.shown[1].id
    chat.do(app.chat_service.retry, 1, chat.settings)
    assert pins(chat) == ["Resent"]
    app.chats.show_version(ME, chat.id, continued)
    assert pins(chat) == ["Resent", HELLO * 2]


def test_a_pin_survives_undo_and_an_export(app):
    chat = Chatter(app, stored_chat(app.store, [KEY, "Noted."]))
    pin(chat, 0)
    deletion = chat.do(app.editor.delete, 0)
    app.editor.restore(ME, chat.id, deletion.messages[0].id)
    assert pins(chat) == [KEY]

    document = app.chats.export(ME, chat.id).document()
    app.chats.delete(ME, chat.id)
    chat.id = unpack(app.store, ME, PortableChat.model_validate(document)).chat_id
    assert pins(chat) == [KEY]


def test_a_pin_that_leaves_too_little_room_is_refused(app):
    chat = long_chat(app, "a" * 800, "b" * 800)
    pin(chat, 0)
    with pytest.raises(ContextOverflow, match=r"not pinned.* of the context's 2,048.*Unpin"):
        pin(chat, 1)
    assert pins(chat) == ["a" * 800]


def test_pins_that_outgrow_a_smaller_context_are_named_with_the_way_out(app, launcher):
    chat = long_chat(app, "a" * 600, "b" * 600)
    pin(chat, 0)
    pin(chat, 1)
    launcher.backends[0].info = replace(launcher.info, context_length=1024)
    reply = chat.send("Well?").finished[-1]
    assert reply.state == "error"
    assert "Pinned messages take 1,201 of the context's 1,024 tokens" in reply.details.ending
    assert "unpin some in View the prompt" in reply.details.ending

    [pinned] = [part for part in chat.breakdown().parts if part.kind == "pinned"]
    app.chat_service.pins.unpin(ME, chat.id, pinned.pieces[0].message_id)
    chat.do(app.chat_service.retry, -1, chat.settings)
    assert chat.finished[-1].state == "done"


def test_a_message_can_be_pinned_without_a_model(make_app, launcher):
    app = make_app(launcher)
    chat = Chatter(app).insert("user", KEY)
    pin(chat, 0)
    assert pins(chat) == [KEY]


def with_pinned(backend, name, in_format):
    pinned = [replace(turn, is_pinned=True) for turn in PINNED[name]]
    old = [Turn("user", "Old. " * 500), Turn("assistant", "Older. " * 500)]
    prompt = rendered(backend, [*old, *pinned, *old, Turn("user", "Well?")], in_format)
    assert prompt.text.count(KEY) == 1
    assert "Old." not in prompt.text
    assert prompt.text.count(GAP.text) == 1
    assert prompt.text.index(KEY) < prompt.text.index(GAP.text) < prompt.text.index("Well?")
    return prompt


@pytest.mark.parametrize("name", PINNED)
@pytest.mark.parametrize("mode", ["instruct", "chat-instruct", "chat"])
def test_any_pinned_message_renders_in_every_mode(launcher, mode, name):
    with_pinned(ScriptedBackend(launcher), name, chat_format(STRICT, mode))


@pytest.mark.long
@pytest.mark.parametrize("path", REAL_TEMPLATES)
def test_any_pinned_message_renders_on_real_templates(launcher, path):
    for name in PINNED:
        with_pinned(ScriptedBackend(launcher), name, chat_format(path.read_text(encoding="utf-8")))


@pytest.mark.parametrize(
    ("name", "roles"),
    [
        ("a lone reply", "user assistant user"),
        ("tool calls", "user assistant tool assistant user"),
        ("an image", "user"),
    ],
)
def test_a_remote_model_gets_pinned_messages_in_an_order_that_it_accepts(launcher, name, roles):
    launcher.info = replace(launcher.info, supports_vision=True)
    in_format = chat_format(TEMPLATE, sends_messages=True)
    prompt_input = with_pinned(ScriptedBackend(launcher), name, in_format).prompt_input
    assert [message["role"] for message in prompt_input.chat["messages"]] == roles.split()
    assert len(prompt_input.images) == (name == "an image")


def test_pins_survive_a_history_hook_that_makes_its_messages_anew():
    def hook(messages, _):
        return [{"role": "system", "content": "Added."}, *map(dict, messages)]

    hooks = Hooks()
    hooks.by_extension = {"one": RegisteredHooks([("history", hook)])}
    turns = [
        Turn("user", "One", is_pinned=True),
        Turn("system", "Two", is_pinned=True),
        Turn("assistant", "Three"),
    ]
    assert hooked_turns(turns, hooks, Context()) == [Turn("system", "Added."), *turns]
