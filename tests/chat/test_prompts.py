"""What goes into a prompt: the character, the persona, lore, and as many turns as fit."""

from itertools import pairwise

import pytest

from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.context import PromptContext
from modules.chat.prompt.lorebook_scan import LoreScanner
from modules.chat.prompt.modes import ChatFormat
from modules.chat.prompt.renderer import ChatRenderer
from modules.chat.prompt.request import ChatPromptRequest
from modules.chat.prompt.turns import Turn
from modules.errors import BadInput
from modules.generation.budget import PromptBudget
from modules.generation.models.handle import ModelHandle
from modules.library.content.cards import Card, CardData
from modules.library.content.lorebooks import Lorebook
from modules.library.content.personas import Persona
from modules.params import Sampling
from modules.store.records import ChatSettings

from ..conftest import long
from ..support.chatting import HELLO, ME, Chatter
from ..support.scripted import TEMPLATE, ScriptedBackend

FORMAT = ChatFormat("instruct", ChatTemplate(TEMPLATE))
INNKEEPER = PromptContext(CardData(name="Maud", description="You are an innkeeper."))
ADA = CardData(
    name="Ada",
    description="{{char}} counts for {{user}}.",
    personality="exact",
    scenario="A mill.",
    first_mes="Hello, <USER>.",
    alternate_greetings=["You again, {{user}}?"],
    mes_example="<START>\n{{char}}: One.\n<START>\n{{char}}: Two.",
    system_prompt="{{original}} No rounding.",
    post_history_instructions="Answer in figures.",
    character_book={"entries": [{"keys": ["engine"], "content": "{{char}} built it."}]},
)


class FourCharactersAToken(ScriptedBackend):
    def encode(self, text, add_special_tokens, images):
        return list(map(ord, text[::4]))


def fitted(backend, turns, reply_tokens, context=None):
    model = ModelHandle("model", backend, backend.info, lambda: None)
    request = ChatPromptRequest(turns, context or PromptContext(), reply_tokens=reply_tokens)
    budget = PromptBudget(backend.info, reply_tokens)
    return ChatRenderer(request, FORMAT, model).render_within(budget)


def test_old_turns_go_whole_and_in_large_steps(launcher):
    backend, turns, prompts = FourCharactersAToken(launcher), [], []
    for number in range(150):
        turns.append(Turn("user", f"Question {number}: " + "why " * 20))
        prompt = fitted(backend, turns, 4096, INNKEEPER)
        assert prompt.text.startswith("[system]You are an innkeeper.\n[user]Question ")
        assert prompt.text.endswith(f"{turns[-1].text}\n[assistant] ")
        assert len(prompt.tokens) <= 2048 * 3 / 4
        assert not prompt.dropped_messages or len(prompt.tokens) > 2048 * 0.45
        prompts.append(prompt)
        turns.append(Turn("assistant", "because " * 15))
    overflowing = [prompt for prompt in prompts if prompt.dropped_messages]
    extended = [b.text.startswith(a.text.removesuffix(" ")) for a, b in pairwise(overflowing)]
    assert len(extended) > 100
    assert sum(extended) / len(extended) > 0.85


def test_the_newest_turn_is_never_cut(launcher):
    turns = [Turn("user", "old"), Turn("assistant", "reply"), Turn("user", "x" * 1900 + "?")]
    prompt = fitted(ScriptedBackend(launcher), turns, 500)
    assert (prompt.dropped_messages, turns[-1].text in prompt.text) == (2, True)


def test_a_long_monologue_fits_too(launcher):
    turns = [Turn("user", "Go on and on."), *[Turn("assistant", "on " * 100)] * 200]
    prompt = fitted(FourCharactersAToken(launcher), turns, 500)
    assert 500 < len(prompt.tokens) < 1548


def test_example_dialogue_goes_before_any_turn_does(launcher):
    prompt_context = PromptContext(CardData(name="Ada", mes_example="e" * 1000))
    turns = [Turn("user", "u" * 400), Turn("assistant", "a" * 400), Turn("user", "?")]
    prompt = fitted(ScriptedBackend(launcher), turns, 500, prompt_context)
    assert (prompt.dropped_examples, prompt.dropped_messages, "eee" in prompt.text) == (
        True,
        0,
        False,
    )


def test_a_whole_card_and_a_persona_reach_the_model(app, launcher):
    app.user_library(ME).characters.save(Card(data=ADA))
    app.user_library(ME).personas.save(Persona(name="Bo", description="{{user}} is a miller."))
    settings = ChatSettings(persona="Bo", system_prompt="Be kind.")
    chat = Chatter(app, character="Ada", greeting=1, settings=settings).send("The {{char}} engine?")
    assert chat.texts == ["You again, Bo?", "The {{char}} engine?", HELLO]
    assert launcher.last_prompt == (
        "[system]Be kind. No rounding.\n\nAda built it.\n\nAda counts for Bo.\n\n"
        "Ada's personality: exact\n\nScenario: A mill.\n\nAbout Bo: Bo is a miller.\n\n"
        "Examples of how Ada speaks:\nAda: One.\n\nAda: Two.\n"
        "[assistant]You again, Bo?\n[user]The {{char}} engine?\n"
        "[system]Answer in figures.\n[assistant] "
    )
    window = app.chats.open(ME, chat.id)
    app.chats.show_version(ME, chat.id, window.versions[window.messages[0].id][0])
    assert chat.texts == ["Hello, Bo."]


def test_a_chat_follows_its_characters_edits_and_outlives_it(app):
    cast = app.content(ME)
    chat = Chatter(app, character=cast.save_character(None, ADA.document())).insert("user", "Hi")
    assert cast.save_character("Ada", {"name": "Zed", "scenario": "A barge."}) == "Zed"
    assert (chat.chat.character.name, "A barge." in chat.prompt().text) == ("Zed", True)
    cast.delete_character("Zed")
    cast.save_character(None, {"name": "Zed", "scenario": "A stranger."})
    assert (
        "Zed counts for User.\n\nZed's personality: exact\n\nScenario: A barge."
        in chat.prompt().text
    )


def test_a_chat_follows_a_renamed_preset_persona_and_lorebook(app):
    cast = app.content(ME)
    settings = ChatSettings(
        persona=cast.save_persona(None, {"name": "Ann"}),
        lorebooks=[cast.save_lorebook(None, {"name": "Moor"})],
    )
    settings = settings.model_copy(
        update={"preset": app.user_library(ME).presets.save("Warm", Sampling()).name}
    )
    chat = Chatter(app, settings=settings).insert("user", "Hi")
    assert cast.rename_preset("Warm", "Hot").name == chat.chat.settings.preset == "Hot"
    cast.save_persona("Ann", {"name": "Beth"})
    cast.save_lorebook("Moor", {"name": "Heath"})
    assert (chat.chat.settings.persona, chat.chat.settings.lorebooks) == ("Beth", ("Heath",))
    assert list(app.user_library(ME).personas.collection.files()) == ["Beth"]


def test_chance_differs_between_chats_and_stays_within_one():
    card = CardData(first_mes="{{roll:d1000000}}")
    rolls = [PromptContext(card, macro_seed=luck).greetings[0] for luck in "aab"]
    assert rolls[0] == rolls[1] != rolls[2]


def test_separate_lorebooks_are_chosen_by_the_chat_or_linked_by_the_card(app):
    user_library = app.user_library(ME)
    for name in ("Moor", "Sea"):
        entry = {"constant": True, "content": f"{name} lore", "position": "after_char"}
        user_library.lorebooks.save(Lorebook(name=name, entries=[entry]))
    user_library.characters.save(
        Card(data=CardData(name="Bo", scenario="S", extensions={"world": "Sea"}))
    )
    prompt = Chatter(app, character="Bo", settings=ChatSettings(lorebooks=["Moor", "Sea"])).prompt()
    assert "Scenario: S\n\nSea lore\n\nMoor lore\n" in prompt.text
    assert [entry.book for entry in prompt.lore] == ["Sea", "Moor"]


def fired(entries, texts, context_length=4000, **book):
    entries = [{"content": "lore", **entry} for entry in entries]
    reader = LoreScanner(texts, lambda text: text, len, context_length)
    return reader.read([Lorebook(entries=entries, **book)])


@pytest.mark.parametrize(
    ("entry", "texts", "fires"),
    [
        ({"keys": ["elf"]}, ["An ELF."], True),
        ({"keys": ["elf"]}, ["Elfin"], True),
        ({"keys": ["elf"]}, ["A shelf"], False),
        ({"keys": ["elf"], "extensions": {"match_whole_words": True}}, ["Elfin"], False),
        ({"keys": ["Elf"], "case_sensitive": True}, ["elf"], False),
        ({"keys": ["東京"]}, ["私は東京へ"], True),
        ({"keys": ["C++"]}, ["in C++ today"], True),
        ({"keys": ["/el(f|ves)/i"]}, ["ELVES"], True),
        ({"keys": ["/(/"]}, ["a /(/ b"], True),
        ({"keys": ["elf"], "enabled": False}, ["elf"], False),
        ({"keys": [""]}, ["anything"], False),
        ({"constant": True}, [], True),
        ({"keys": ["elf"]}, ["elf", "b", "c"], False),
        ({"keys": ["elf"], "extensions": {"scan_depth": 3}}, ["elf", "b", "c"], True),
        ({"keys": ["elf"], "secondary_keys": ["bow"], "selective": True}, ["elf"], False),
        ({"keys": ["elf"], "secondary_keys": ["bow"], "selective": True}, ["bow", "elf"], True),
        ({"keys": ["elf"], "secondary_keys": ["bow"]}, ["elf"], True),
    ],
)
def test_when_an_entry_fires(entry, texts, fires):
    assert len(fired([entry], texts)) == fires


@pytest.mark.parametrize(("logic", "counts"), [(0, [1, 2]), (1, [0, 1]), (2, [0]), (3, [2])])
def test_secondary_keys_follow_their_logic(logic, counts):
    entry = {"keys": ["k"], "secondary_keys": ["a", "b"], "selective": True}
    entry["extensions"] = {"selectiveLogic": logic}
    texts = ["k", "k a", "k a b"]
    assert [count for count, text in enumerate(texts) if fired([entry], [text])] == counts


def test_a_books_scan_depth_and_recursion_count():
    entries = [
        {"keys": ["elf"], "content": "Elves fear iron."},
        {"keys": ["iron"], "content": "elf"},
    ]
    assert len(fired(entries, ["elf", "b", "c"], scan_depth=3)) == 1
    assert [entry.key for entry in fired(entries, ["elf"], recursive_scanning=True)] == [
        "elf",
        "iron",
    ]


def test_the_budget_leaves_out_the_least_important_and_says_so():
    entries = [
        {"name": "late", "keys": ["k"], "insertion_order": 9},
        {"name": "early", "keys": ["k"], "insertion_order": 2},
        {"name": "constant", "constant": True, "insertion_order": 1},
    ]
    for result in (fired(entries, ["k"], token_budget=8), fired(entries, ["k"], context_length=32)):
        assert [(e.title, e.included) for e in result] == [
            ("constant", True),
            ("early", False),
            ("late", True),
        ]


@pytest.mark.parametrize("key", ["/(a|aa)+$/", long("/(a{9999}b){999999}/")])
def test_a_key_that_would_never_finish_is_named(key):
    with pytest.raises(BadInput, match=r"The key /\(a.* took .* Simplify it"):
        fired([{"keys": [key]}], ["a" * 80 + "!"])


def test_keys_that_take_too_long_together_are_refused(monkeypatch):
    monkeypatch.setattr("modules.chat.prompt.regex_keys.TOTAL_CPU_SECONDS", 0.05)
    keys = [f"/(a|aa)+{number}$/" for number in range(5000)]
    with pytest.raises(BadInput, match="in all"):
        fired([{"keys": keys}], ["0123456789" + "a" * 18 + "!"])
