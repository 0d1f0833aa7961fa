"""The tokens of each part of a prompt, and the remark when some parts crowd out the chat."""

from dataclasses import replace
from typing import get_args

import pytest

from modules.chat.prompt.breakdown import LABELS
from modules.chat.prompt.context import PromptContext
from modules.chat.prompt.sections import SectionKind
from modules.chat.prompt.turns import Turn
from modules.errors import ContextOverflow
from modules.generation.models.handle import ModelHandle
from modules.library.content.cards import Card, CardData
from modules.store.records import ChatSettings
from modules.types import Image
from modules.ui.prompt_view import prompt_view

from ..support.chatting import ME, Chatter, stored_chat
from ..support.prompts import rendered
from ..support.scripted import TEMPLATE
from .test_pins import KEY, SHORT_REPLIES, long_chat, pin
from .test_prompts import ADA, FourCharactersAToken


def tokens_of(breakdown):
    return {part.kind: part.tokens for part in breakdown.parts}


def chat_with_a_character_of(app, length, settings=SHORT_REPLIES):
    card = CardData(name="Ada", description="You are Ada.".ljust(length, "a"))
    app.user_library(ME).characters.save(Card(data=card))
    return Chatter(app, character="Ada", settings=settings)


def test_every_kind_of_section_has_a_label():
    assert set(get_args(SectionKind)) <= set(LABELS)


def test_each_part_has_its_tokens_and_the_template_has_the_rest(app):
    app.user_library(ME).characters.save(Card(data=ADA))
    settings = SHORT_REPLIES.model_copy(update={"authors_note": "It rains."})
    chat = Chatter(app, character="Ada", settings=settings)
    breakdown = app.previews.next_prompt(ME, chat.place, settings, "The engine?", "Well")
    texts = {
        "system": "No rounding.",
        "character": "Ada counts for User.\nAda's personality: exact\nScenario: A mill.",
        "lore": "Ada built it.",
        "examples": "Examples of how Ada speaks:\nAda: One.\n\nAda: Two.",
        "history": "Hello, User.",
        "note": "Answer in figures.",
        "authors_note": "It rains.",
        "question": "The engine?",
        "start": "Well",
    }
    *parts, template = breakdown.parts
    assert {part.kind: "\n".join(piece.text for piece in part.pieces) for part in parts} == texts
    assert [part.tokens for part in parts] == [len(text) for text in texts.values()]
    assert template.tokens == len(breakdown.prompt.text) - sum(map(len, texts.values()))
    assert breakdown.reply_room == 100
    assert breakdown.free == 2048 - 100 - len(breakdown.prompt.text)


def test_pinned_messages_are_listed_apart_and_not_as_left_out(app):
    chat = long_chat(app, "Where is the key?", KEY)
    pin(chat, 1)
    view = prompt_view(chat.breakdown("Well?"))
    pieces = {part["kind"]: part["pieces"] for part in view["parts"]}
    assert pieces["pinned"] == [{"text": KEY, "role": "assistant", "message_id": chat.shown[1].id}]
    assert view["droppedMessages"] == 22 - 1 - len(pieces.get("history", []))
    assert not view["isEstimate"]


def test_a_remote_models_counts_are_marked_as_estimates(app, launcher):
    launcher.backends[0].info = replace(launcher.info, has_token_ids=False)
    assert prompt_view(Chatter(app).breakdown("Hi"))["isEstimate"]


def test_tools_are_counted_as_the_template_writes_them(app, launcher):
    with_tools = "{% for tool in tools or [] %}{{ tool.function.description }}{% endfor %}"
    launcher.backends[0].info = replace(launcher.info, chat_template=with_tools + TEMPLATE)
    chat = Chatter(app, settings=ChatSettings(toolboxes=("Calculator",)))
    added = len(chat.prompt("Hi").text) - len(Chatter(app).prompt("Hi").text)
    assert added > 0
    assert tokens_of(chat.breakdown("Hi"))["tools"] == added


def test_images_have_their_own_line(app, launcher, monkeypatch):
    backend = launcher.backends[0]
    backend.info = replace(launcher.info, supports_vision=True, image_placeholder="[image]")
    encode = backend.encode
    monkeypatch.setattr(
        backend,
        "encode",
        lambda text, add_special_tokens, images=(): encode(text, False) + [0] * 64 * len(images),
    )
    chat = Chatter(app).send("Look", images=[Image("image/png", b"png")])
    assert chat.finished
    assert tokens_of(chat.breakdown())["images"] == 64


@pytest.mark.parametrize("length", [100, 2], ids=["ends itself", "ends at Length"])
def test_a_reply_says_when_the_character_crowds_out_the_chat(app, length):
    settings = SHORT_REPLIES.model_copy(update={"sampling": {"max_new_tokens": length}})
    chat = chat_with_a_character_of(app, 1700, settings).send("One " * 45)
    assert "character" not in (chat.finished[-1].details.ending or "")
    ending = chat.send("Two " * 45).finished[-1].details.ending
    assert ending.endswith(
        "There is no room for the messages before the newest. The character takes 1,700 of the "
        "context's 2,048 tokens. To make room, shorten the character, or use a larger context."
    )


def test_an_ordinary_cut_has_no_remark_and_counts_no_section(app, monkeypatch):
    monkeypatch.setattr(ModelHandle, "count_tokens", lambda *_: 1 / 0)
    settings = SHORT_REPLIES.model_copy(update={"system_prompt": "Be kind."})
    chat = Chatter(app, stored_chat(app.store, ["a" * 1500, "b" * 1500]), settings)
    reply = chat.send("c" * 1000).finished[-1]
    assert reply.details.context_starts_at == chat.shown[2].id
    assert reply.details.ending is None


def test_a_character_that_leaves_no_room_at_all_is_named(app):
    with pytest.raises(ContextOverflow, match="The character takes 3,000 of"):
        chat_with_a_character_of(app, 3000).send("Hi")


def test_the_room_beside_a_long_character_is_used_for_recent_turns(launcher):
    backend = FourCharactersAToken(launcher)
    context = PromptContext(CardData(name="Ada", description="a" * 4 * 1600))
    turns = []
    kept = []
    for number in range(30):
        turns.append(Turn("user", f"Question {number}: " + "why " * 10))
        prompt = rendered(backend, turns, context=context)
        if prompt.dropped_messages:
            kept.append(len(prompt.recent_turns))
        turns.append(Turn("assistant", "because " * 10))
    assert min(kept) >= 7
