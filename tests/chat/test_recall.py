"""Recalling the old messages of a long chat. The scripted model's tokens are characters."""

import threading
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from modules.backends.embedder import Embedded
from modules.backends.embedding_models import API_MODEL
from modules.chat.recall.relevance import queries_for
from modules.errors import GenerationFailed, StorageFailed
from modules.owners import LOCAL_OWNER as ME
from modules.store.database import copy_database
from modules.store.merging import unpack
from modules.store.records import ChatSettings
from modules.store.rescue import rebuild

from ..support.chatting import Chatter, stored_chat
from ..support.scripted import call, eventually

SETTINGS = ChatSettings(summarises=False, sampling={"max_new_tokens": 50})
FACT = "The spare key is under the blue anchor."
QUESTION = "Where did I hide the spare key?"
QUOTED = f'[Earlier in this conversation:\nUser said: "{FACT}"]'
TOPICS = [("key", "door"), ("tide", "Noted"), ("whale",)]
FILLER = [f"Day {day}. The tide came in and went out again, as it does." for day in range(60)]


def long_chat(app, *start, settings=SETTINGS):
    """A chat that begins with these messages, or with FACT, and has outgrown the context."""
    return Chatter(app, stored_chat(app.store, [*(start or (FACT, "Noted.")), *FILLER]), settings)


def first_id(chat):
    return chat.app.store.tree(chat.chat).messages()[0].id


def sources(chat):
    parts = chat.finished[-1].parts
    return [source for part in parts if part.type == "sources" for source in part.sources]


def quoted_id(chat):
    [source] = sources(chat)
    return chat.do(chat.app.recall.quoted_messages, -1).get(source.message_digest)


def indexed_words(app, chat_id=""):
    with app.store.database_of(chat_id).transaction() as sql:
        return " ".join(row[0] for row in sql.execute("SELECT words FROM passage_words"))


class PretendEmbedder:
    """Embeds a text as which of the topics it mentions."""

    def __init__(self):
        self.texts = []
        self.may_embed = threading.Event()
        self.may_embed.set()
        self.error = None

    def embed(self, texts, *_, **__):
        self.texts += texts
        assert self.may_embed.wait(60)
        if self.error:
            raise self.error
        vectors = [[any(word in text for word in topic) for topic in TOPICS] for text in texts]
        return Embedded(np.array(vectors, np.float32), 0)


@pytest.fixture
def embedder(app, monkeypatch, tmp_path):
    pretend = PretendEmbedder()
    monkeypatch.setattr(app.embedder.models, "folder", {API_MODEL: tmp_path}.get)
    monkeypatch.setattr(app.embedder, "embed", pretend.embed)
    yield pretend
    pretend.may_embed.set()


def wait_for_vectors(chat):
    eventually(lambda: not chat.app.recall.messages.job(chat.id))


def test_an_old_message_opens_the_question_and_is_its_source(app, launcher):
    chat = long_chat(app).send(QUESTION)
    [source] = sources(chat)
    assert launcher.last_prompt.endswith(f"[user]{QUOTED}\n\n{QUESTION}\n[assistant] ")
    assert source.text == FACT
    assert str(source) == "User, earlier in this chat"
    assert quoted_id(chat) == first_id(chat)


def test_recall_can_be_turned_off(app):
    chat = long_chat(app, settings=SETTINGS.model_copy(update={"recalls": False}))
    assert FACT not in chat.prompt(QUESTION).text
    assert indexed_words(app) == ""


def test_a_chat_that_fits_is_not_indexed(app):
    chat = Chatter(app, stored_chat(app.store, [FACT, "Noted."]), SETTINGS)
    assert chat.prompt(QUESTION).text.count(FACT) == 1
    assert indexed_words(app) == ""


@pytest.mark.parametrize(
    "message",
    [".", "Thanks!", "Okay, go on please.", "Vielen Dank", "继续", "What is a prime number?"],
)
def test_nothing_is_recalled_for_a_message_that_nothing_bears_on(app, message):
    chat = long_chat(app, "Thanks! Okay, go on please.", "Vielen Dank. 继续")
    assert chat.prompt(message).sources == ()


def test_a_short_question_is_also_searched_with_the_one_before():
    assert queries_for("And why?", QUESTION) == [f"{QUESTION}\nAnd why?"]
    assert queries_for("Who is Mira?", "I am home.") == ["Who is Mira?"]
    assert queries_for("Thanks!", QUESTION) == []


def test_a_long_message_gives_its_matching_passage(app):
    story = "We walked along the shore for hours and spoke of little. " * 12
    [source] = long_chat(app, f"{story}{FACT} {story}", "Noted.").prompt(QUESTION).sources
    assert FACT in source.text
    assert source.text.startswith("… ")
    assert source.text.endswith(" …")
    assert len(source.text) < len(story)


@pytest.mark.parametrize("message", ["Tell me the gate code again.", "Was 4417 for something?"])
def test_a_question_and_its_answer_come_together_in_order(app, message):
    found = long_chat(app, "What is the gate code?", "It is 4417.").prompt(message).sources
    quotes = [(source.name, source.text) for source in found]
    assert quotes == [("User", "What is the gate code?"), ("Assistant", "It is 4417.")]


def test_what_is_recalled_keeps_to_its_room_and_leaves_the_cut_line(app):
    chat = long_chat(app, *(f"Spare key number {n} hangs on a hook. " * 3 for n in range(10)))
    plain = chat.prompt("x" * len(QUESTION))
    recalling = chat.prompt(QUESTION)
    assert 0 < len(recalling.tokens) - len(plain.tokens) <= 2048 // 4
    assert recalling.context_starts_at == plain.context_starts_at


def test_a_follow_up_reads_only_the_last_exchange_again(app, launcher):
    chat = long_chat(app, FACT, "The ferry leaves at nine.")
    prompts = []
    for message in [QUESTION, "When does the ferry leave?", "Thanks", QUESTION] * 2:
        details = chat.send(message).finished[-1].details
        prompts.append((details.context_starts_at, launcher.last_prompt))
    pairs = [(a, b) for (cut, a), (next_cut, b) in pairwise(prompts) if cut == next_cut]
    assert len(pairs) >= 6
    for before, after in pairs:
        assert after.startswith(before[: before.rindex("[user]")])


@pytest.mark.long
def test_continuing_a_reply_keeps_its_prompt(app, launcher):
    chat = long_chat(app).send(QUESTION)
    assert sources(chat)
    before = launcher.last_prompt.rstrip()
    chat.do(app.chat_service.continue_reply, -1, SETTINGS)
    assert len(sources(chat)) == 1
    assert launcher.last_prompt.startswith(before)


@pytest.mark.long
def test_each_round_of_tools_has_the_same_passages(app, launcher):
    launcher.info = replace(launcher.info, context_length=4096)
    app.models.switch("beta").result()
    launcher.first = [call("calculate", expression="1+1")]
    settings = SETTINGS.model_copy(update={"toolboxes": ("Calculator",), "sampling": {}})
    chat = long_chat(app, FACT, "Noted.", *FILLER, settings=settings).send(QUESTION)
    assert len(sources(chat)) == 1
    prompts = ["".join(map(chr, request.prompt)) for request in launcher.requests]
    assert [f"{QUOTED}\n\n{QUESTION}" in prompt for prompt in prompts] == [True, True]


def test_impersonating_recalls_for_the_last_reply_in_a_note(app, launcher):
    chat = long_chat(app).insert("user", "Hello.").insert("assistant", "Where is the spare key?")
    list(app.previews.impersonate(ME, chat.place, SETTINGS, ""))
    assert "[user]Hello.\n" in launcher.last_prompt
    assert launcher.last_prompt.endswith(f"[system]{QUOTED}\n[user]")


def test_a_pinned_message_is_not_quoted_again(app):
    chat = long_chat(app)
    tree = app.store.tree(chat.chat)
    first = tree[first_id(chat)]
    tree.set_details(first.id, first.details.model_copy(update={"pinned": True}))
    assert chat.prompt(QUESTION).text.count(FACT) == 1


def test_a_long_system_prompt_leaves_recall_half_of_the_rest(app):
    settings = SETTINGS.model_copy(update={"system_prompt": "x" * 1500})
    start = (f"Spare key number {n} hangs on a hook." for n in range(20))
    prompt = long_chat(app, *start, settings=settings).prompt(QUESTION)
    [recalled] = [section.text for section in prompt.sections if section.kind == "recalled"]
    assert len(recalled) <= (2048 - 50 - 1500) / 2


def test_an_edited_message_is_recalled_as_it_now_reads(app):
    chat = long_chat(app).send(QUESTION)
    assert sources(chat)
    app.editor.edit(ME, chat.id, first_id(chat), "The spare key is in the shed.")
    assert "anchor" not in indexed_words(app)
    assert [source.text for source in chat.prompt(QUESTION).sources] == [
        "The spare key is in the shed."
    ]
    assert quoted_id(chat) is None


def test_another_branch_is_never_recalled(app):
    chat = long_chat(app)
    assert chat.prompt(QUESTION).sources
    tree = app.store.tree(chat.chat)
    parent_id = None
    for message in tree.messages()[2:]:
        parent_id = tree.append(parent_id, message).id
    assert chat.prompt(QUESTION).sources == ()


def test_a_deleted_message_leaves_the_index_and_undo_brings_it_back(app):
    chat = long_chat(app).send(QUESTION)
    message_id = quoted_id(chat)
    app.editor.delete(ME, chat.id, message_id)
    assert "anchor" not in indexed_words(app)
    assert chat.prompt(QUESTION).sources == ()
    assert quoted_id(chat) is None
    app.editor.restore(ME, chat.id, message_id)
    assert QUOTED in chat.prompt(QUESTION).text
    assert quoted_id(chat) == message_id


def test_a_deleted_chat_leaves_the_index(app):
    chat = long_chat(app)
    chat.prompt(QUESTION)
    assert "anchor" in indexed_words(app)
    app.chats.delete(ME, chat.id)
    assert indexed_words(app) == ""


@pytest.mark.long
def test_a_temporary_chat_is_indexed_in_memory_until_it_is_kept(app):
    chat = Chatter(app, settings=SETTINGS, temporary=True).insert("user", FACT)
    for number, text in enumerate(FILLER):
        chat.insert("user" if number % 2 else "assistant", text)
    assert sources(chat.send(QUESTION))
    assert "anchor" in indexed_words(app, chat.id)
    assert indexed_words(app) == ""
    kept = Chatter(app, app.chats.make_permanent(ME, chat.id), SETTINGS)
    assert indexed_words(app, chat.id) == ""
    assert quoted_id(kept) == first_id(kept)


@pytest.mark.long
def test_a_source_leads_to_its_message_after_an_export_and_an_import(app):
    chat = long_chat(app).send(QUESTION)
    assert sources(chat)
    exported = app.chats.export(ME, chat.id)
    assert unpack(app.store, ME, exported).outcome == "present"
    app.chats.delete(ME, chat.id)
    imported = Chatter(app, unpack(app.store, ME, exported).chat_id)
    assert quoted_id(imported) == first_id(imported)


@pytest.mark.long
def test_indexed_messages_are_not_listed_or_rescued_as_documents(app, tmp_path):
    chat = long_chat(app)
    chat.prompt(QUESTION)
    assert app.ingestor.in_collections(ME) == []
    app.index.store.remove_leftovers(older_than=float("inf"))
    assert "anchor" in indexed_words(app)
    copy_database(app.settings.database, tmp_path / "copy.db")
    report = rebuild(tmp_path / "copy.db", tmp_path / "rescued.db", "locked")
    assert "Messages saved: 62. Documents saved: 0." in report.saved
    assert report.losses == []


def test_a_full_disk_costs_only_the_recall(app, monkeypatch):
    def refuse(*_):
        raise StorageFailed("The disk is full.")

    monkeypatch.setattr(app.index.store, "add", refuse)
    prompt = long_chat(app).prompt(QUESTION)
    assert prompt.remark == "Old messages could not be recalled. The disk is full."


def test_a_reply_does_not_wait_for_vectors(app, embedder):
    embedder.may_embed.clear()
    chat = long_chat(app).send(QUESTION)
    assert [source.text for source in sources(chat)] == [FACT]
    assert app.recall.messages.job(chat.id).is_running


def test_each_message_is_embedded_once(app, embedder):
    chat = long_chat(app)
    chat.prompt(".")
    wait_for_vectors(chat)
    assert len(embedder.texts) == 62
    chat.insert("user", "One more thing.").prompt(".")
    wait_for_vectors(chat)
    assert embedder.texts[62:] == ["One more thing."]


def test_vectors_find_a_message_that_shares_no_word_and_refuse_one_that_does(app, embedder):
    chat = long_chat(app)
    chat.prompt(".")
    wait_for_vectors(chat)
    assert chat.prompt("How can we unlock that door?").sources[0].text == FACT
    assert chat.prompt("Is a blue whale a fish?").sources == ()


def test_an_answer_that_follows_its_subject_is_recalled_with_it(app, embedder):
    chat = long_chat(app, "I have had a spare key cut for the door.", "Good.", "It is in the shed.")
    chat.prompt(".")
    wait_for_vectors(chat)
    assert "It is in the shed." in chat.prompt(QUESTION).text


def test_a_broken_embedder_is_tried_once_and_leaves_the_keywords(app, embedder):
    embedder.error = GenerationFailed("It broke.")
    chat = long_chat(app)
    chat.prompt(".")
    assert app.recall.messages.job(chat.id).wait(60)
    assert QUOTED in chat.prompt(QUESTION).text
    assert len(embedder.texts) == 1
