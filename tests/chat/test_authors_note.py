"""The author's note and a card's notes: where they go, and what they cost the prefix cache."""

import pytest

from modules.callbacks import ToolCall
from modules.chat.markdown_export import as_markdown
from modules.chat.prompt.context import PromptContext
from modules.chat.prompt.sections import Section, arrange
from modules.chat.prompt.turns import Turn
from modules.errors import StaleSave
from modules.library.content.cards import CardData
from modules.store.records import ChatSettings

from ..support.chatting import HELLO, ME, Chatter
from ..support.prompts import REAL_TEMPLATES, STRICT, chat_format, rendered
from ..support.scripted import TEMPLATE, ScriptedBackend, call

CALL = ToolCall("a", "look", {})
TOOL_ROUND = [Turn("assistant", "call", calls=(CALL,)), Turn("tool", "result", calls=(CALL,))]
# A strict template needs its greeting and its two questions in a row rearranged.
AWKWARD_START = [Turn("assistant", "Come in."), Turn("user", "Thanks."), Turn("user", "Soup?")]


def order(history, **depths):
    sections = [Section("note", name, depth=depth) for name, depth in depths.items()]
    return " ".join(turn.text for turn in arrange(sections, history))


def plain(*texts):
    return [Turn("user" if text[0] == "u" else "assistant", text) for text in texts]


@pytest.mark.parametrize(
    ("depths", "expected"),
    [
        ({"N": 0}, "u1 a1 u2 N"),
        ({"N": 1}, "u1 a1 N u2"),
        ({"N": 99}, "N u1 a1 u2"),
        ({"N": 1, "M": 2}, "u1 M a1 N u2"),
        ({"N": 0, "M": 0, "L": 1}, "u1 a1 L u2 N M"),
    ],
)
def test_depth_counts_the_messages_and_not_other_notes(depths, expected):
    assert order(plain("u1", "a1", "u2"), **depths) == expected


def test_a_note_needs_no_history():
    assert order([], N=2) == "N"


def test_a_reply_with_its_tool_calls_is_one_message():
    history = [*plain("u1"), *TOOL_ROUND, *TOOL_ROUND, *plain("a1", "u2")]
    assert order(history, N=2, M=1) == "u1 N call result call result a1 M u2"


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_note_stays_put_while_a_reply_calls_tools(depth):
    history = plain("u1", "a1", "u2")
    assert order([*history, *TOOL_ROUND], N=depth) == f"{order(history, N=depth)} call result"


def test_the_note_reaches_the_model_with_its_macros_filled_in(app, launcher):
    settings = ChatSettings(authors_note="{{char}} whispers to {{user}}.", authors_note_depth=2)
    chat = Chatter(app, settings=settings).send("One")
    assert chat.finished
    assert chat.send("Two").finished
    assert launcher.last_prompt == (
        f"[user]One\n[system]Assistant whispers to User.\n[assistant]{HELLO}\n[user]Two\n"
        "[assistant] "
    )
    assert "## Author's note\n\n{{char}} whispers" in as_markdown(app.chats.export(ME, chat.id))


def test_each_round_of_tools_extends_the_prompt_of_the_last(app, launcher):
    launcher.first = [call("calculate", expression="6*7")]
    settings = ChatSettings(toolboxes=("Calculator",), authors_note="Hush.", authors_note_depth=0)
    assert Chatter(app, settings=settings).send("Six sevens?").finished
    first, second = (request.prompt_input.text for request in launcher.requests)
    assert second.startswith(first.removesuffix(" "))


def assert_follow_ups_keep_their_prefix(backend, in_format, depth):
    """Each prompt starts as the last one did, up to the message before the last one's note."""
    context = PromptContext(
        CardData(name="Maud", description="An innkeeper."),
        authors_note="It rains.",
        authors_note_depth=depth,
    )
    turns = [*AWKWARD_START, *plain("a0", "u0", "a1", "u1")]
    last_text = rendered(backend, turns, in_format, context=context).text
    for added in (["a2", "u2"], ["a3", "u3", "u4"], ["a4", "a5", "u5"]):
        # Mistral's template moves the system prompt to the newest question.
        last_kept = turns[-max(depth, 2) - 1]
        turns = [*turns, *plain(*added)]
        text = rendered(backend, turns, in_format, context=context).text
        assert text.count("It rains.") == 1
        assert text.startswith(last_text[: last_text.index(last_kept.text)] + last_kept.text)
        last_text = text


@pytest.mark.parametrize("depth", [0, 1, 4])
@pytest.mark.parametrize(
    "in_format",
    [chat_format(STRICT), chat_format(TEMPLATE, "chat"), chat_format(STRICT, "chat-instruct")],
    ids=["strict", "chat", "chat-instruct"],
)
def test_a_follow_up_keeps_the_prefix_before_the_note(launcher, in_format, depth):
    assert_follow_ups_keep_their_prefix(ScriptedBackend(launcher), in_format, depth)


@pytest.mark.long
@pytest.mark.parametrize("path", REAL_TEMPLATES)
def test_real_templates_keep_the_prefix_before_the_note(launcher, path):
    in_format = chat_format(path.read_text(encoding="utf-8"))
    for depth in (0, 3, 4):
        assert_follow_ups_keep_their_prefix(ScriptedBackend(launcher), in_format, depth)


def test_a_template_that_takes_a_system_turn_only_by_its_position_gets_none(launcher):
    by_position = STRICT.replace(
        "m.role != ['user', 'assistant'][loop.index0 % 2]",
        "(m.role == 'user') == (loop.index0 is odd)",
    )
    context = PromptContext(authors_note="Hush.", authors_note_depth=0)
    prompt = rendered(
        ScriptedBackend(launcher), plain("u1"), chat_format(by_position), context=context
    )
    assert prompt.text == "<user>u1\n\nHush."


def test_a_save_that_would_lose_another_tabs_note_is_refused(app):
    chat = Chatter(app).insert("user", "Hi")
    base = chat.chat.settings
    app.chats.save_settings(ME, chat.id, ChatSettings(authors_note="Theirs.", base=base))
    with pytest.raises(StaleSave, match="author's note") as refusal:
        app.chats.save_settings(ME, chat.id, ChatSettings(authors_note="Mine.", base=base))
    assert refusal.value.field == "authors_note"

    app.chats.save_settings(ME, chat.id, ChatSettings(authors_note_depth=1, base=base))
    assert chat.chat.settings == ChatSettings(authors_note="Theirs.", authors_note_depth=1)
