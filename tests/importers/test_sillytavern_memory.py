"""SillyTavern's author's note, and the summaries of its Summarize extension."""

import json

import pytest

from modules.owners import LOCAL_OWNER as ME
from modules.store.summaries import fresh_summaries

TEXTS = ["Mind the hives.", "Any honey?", "Heather.", "How much?"]


def take(harness, memory=None, length=4, **metadata):
    lines = [{"user_name": "You", "character_name": "Zoë", "chat_metadata": metadata}]
    for index, text in enumerate(TEXTS[:length]):
        is_user = index % 2 == 1
        line = {"name": "You" if is_user else "Zoë", "is_user": is_user, "mes": text}
        extra = {"memory": memory} if index == 2 else {}
        lines.append({**line, "send_date": 1710000000000 + 60000 * index, "extra": extra})
    item = harness.one("chat.jsonl", "\n".join(map(json.dumps, lines)))
    assert item.kind == "chat"
    return item


def remarks(item):
    return " ".join(note for note in item.notes if "Import the card" not in note)


def note_of(harness, item):
    settings = harness.chat(item).settings
    return settings.authors_note, settings.authors_note_depth


def write_note(harness, item, text):
    chat = harness.chat(item)
    harness.store.change(chat, settings=chat.settings.model_copy(update={"authors_note": text}))


def summaries(harness, item):
    chat = harness.store.get(ME, item.target)
    branch = harness.store.tree(chat).branch(chat.head_id)
    fresh = fresh_summaries(branch)
    return {message.text: fresh[message.id] for message in branch if message.id in fresh}


@pytest.mark.parametrize("depth", [0, "2"])
def test_a_note_with_the_usual_settings_comes_whole(harness, depth):
    usual = {"note_interval": 1, "note_position": 1, "note_role": 0}
    item = take(harness, note_prompt="Be brief.", note_depth=depth, **usual)
    assert note_of(harness, item) == ("Be brief.", int(depth))
    assert item.content["authors_note"] == "Be brief."
    assert remarks(item) == ""


@pytest.mark.parametrize(
    ("metadata", "note", "remark"),
    [
        ({"note_interval": 0}, ("", 4), "switched off"),
        ({"note_interval": 3}, ("Hush.", 4), "once in 3 messages"),
        ({"note_position": "0", "note_depth": 2}, ("Hush.", 10_000), "just before the messages"),
        ({"note_position": 2}, ("Hush.", 10_000), "just before the messages"),
        ({"note_role": 1}, ("Hush.", 4), "was the user's message"),
        ({"note_depth": "deep"}, ("Hush.", 4), "no valid depth"),
        ({"note_prompt": "It is {{time}}."}, ("It is {{time}}.", 4), "{{time}}"),
    ],
)
def test_what_cannot_be_carried_over_is_said(harness, metadata, note, remark):
    item = take(harness, **{"note_prompt": "Hush.", **metadata})
    assert note_of(harness, item) == note
    assert remark in remarks(item)


def test_a_chat_that_is_here_gains_the_note_and_follows_its_changes(harness):
    take(harness)
    item = take(harness, note_prompt="Hush.")
    assert item.outcome == "extended"
    assert remarks(item) == "The chat now has this file's author's note."
    assert take(harness, note_prompt="Hush.").outcome == "present"

    take(harness, note_prompt="Shout.", note_depth=1)
    assert note_of(harness, item) == ("Shout.", 1)
    take(harness, length=3, note_prompt="From an older export.")
    assert note_of(harness, item) == ("Shout.", 1)


@pytest.mark.parametrize("ours", ["Mine.", ""], ids=["edited", "deleted"])
def test_a_note_that_was_changed_here_stays_so(harness, ours):
    item = take(harness, note_prompt="Hush.")
    write_note(harness, item, ours)
    assert take(harness, note_prompt="Hush.").outcome == "present"
    assert note_of(harness, item) == (ours, 4)


def test_a_note_that_was_changed_in_both_places_is_reported(harness):
    write_note(harness, take(harness, note_prompt="Hush."), "Mine.")
    item = take(harness, note_prompt="Shout.")
    assert note_of(harness, item) == ("Mine.", 4)
    assert "the chat here has another" in remarks(item)


@pytest.mark.parametrize("is_here", [False, True])
def test_a_summary_comes_with_its_message(harness, is_here):
    if is_here:
        take(harness)
    assert summaries(harness, take(harness, "Zoë has honey.")) == {"Heather.": "Zoë has honey."}


def test_another_extensions_memory_is_no_summary(harness):
    assert summaries(harness, take(harness, {"facts": []})) == {}
