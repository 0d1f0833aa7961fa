"""Which passages a question brings into the prompt. The scripted model's tokens are characters."""

from dataclasses import replace
from unittest import mock

import pytest

from modules.chat.prompt.quotation import INTRODUCTION
from modules.documents.text_extraction import DocumentText, read_text
from modules.generation.budget import DOCUMENTS_SHARE, MAX_PASSAGES_TOKENS
from modules.owners import LOCAL_OWNER as ME
from modules.store.documents import Document
from modules.store.merging import unpack
from modules.store.records import ChatSettings

from ..support.chatting import Chatter, attach, stored_chat
from ..support.scripted import eventually

TICKED = ChatSettings(collections=("Shelf",), summarises=False, recalls=False)
LOG = [f"Entry {page}. " + "Gulls flew over grey water. " * 8 for page in range(1, 201)]
LOG[6] = ""
LOG[149] += "A walrus came."
STEPS = "".join(f"Step {step} needs care and some patience.\n\n" for step in range(50))
MANUAL = (
    f"# Installing\n\n## Linux\n\n{STEPS}Reboot.\n\n## Windows\n\nRun the wizard.\n\n"
    f"# Using\n\n{'Press a button. ' * 2000}"
)


def set_context(launcher, length):
    backend = launcher.backends[-1]
    backend.info = replace(backend.info, context_length=length)


def shelve(app, name, text):
    return app.index.add(Document(name.replace(".", ""), ME, name, "Shelf"), text)


def ask(app, question, chat_id=None):
    return Chatter(app, chat_id, TICKED).prompt(question)


def pages(prompt):
    return [source.page for source in prompt.sources]


@pytest.fixture
def log(app, launcher):
    set_context(launcher, 8000)
    return shelve(app, "log.pdf", DocumentText(tuple(LOG), is_paged=True))


@pytest.fixture
def manual(app, launcher):
    set_context(launcher, 8000)
    return shelve(app, "manual.md", read_text(MANUAL.encode(), "manual.md"))


def test_pages_come_first_and_in_order(app, log):
    prompt = ask(app, "Is there a walrus on the last page, or on pages 3-5?")
    assert pages(prompt)[:5] == [3, 4, 5, 200, 150]
    assert f"[1] log.pdf, page 3:\n{LOG[2].strip()}" in prompt.prompt_input.text


@pytest.mark.parametrize(
    ("question", "note"),
    [
        ("What is on page 245?", "log.pdf ends at page 200, and has no page 245."),
        ("Read pages 199-203", "log.pdf ends at page 200, and has no pages 201 to 203."),
        ("What is on page 7?", "log.pdf has no readable text on page 7."),
        ("Read pages 10-190", "the rest does not fit here"),
    ],
)
def test_the_model_is_told_of_pages_that_it_cannot_get(app, log, question, note):
    assert note in ask(app, question).prompt_input.text


def test_a_document_that_is_given_whole_shows_the_page_and_names_a_missing_one(app):
    shelve(app, "short.pdf", DocumentText(("Ebb.", "Flood."), is_paged=True))
    prompt = ask(app, "What is on pages 2 and 3?")
    assert pages(prompt) == [2]
    assert "has no page 3" in prompt.prompt_input.text
    assert prompt.prompt_input.text.count("Flood.") == 1


def test_a_file_that_is_named_is_the_one_whose_page_is_given(app, log):
    shelve(app, "diary.pdf", DocumentText(tuple(LOG), is_paged=True))
    labels = list(map(str, ask(app, "Show the last page from the log").sources))
    assert labels[0] == "log.pdf, page 200"
    assert "diary.pdf, page 200" not in labels


def test_a_section_comes_whole_under_one_label(app, manual):
    first = ask(app, "Summarise the Linux section").sources[0]
    assert str(first) == "manual.md, Installing > Linux"
    assert first.text == MANUAL[: MANUAL.index("## Windows")]


def test_a_format_without_pages_says_so(app, manual):
    assert "manual.md has no page numbers." in ask(app, "What is on page 2?").prompt_input.text


def test_a_short_follow_up_keeps_the_page(app, log):
    chatter = Chatter(app, settings=TICKED).send("What is on the 90th page?")
    assert chatter.finished[-1].state == "done"
    assert 90 in pages(chatter.prompt("And why?"))


@pytest.mark.parametrize(
    ("context", "room"), [(4000, 4000 * DOCUMENTS_SHARE), (60_000, MAX_PASSAGES_TOKENS)]
)
def test_relevant_passages_fill_the_room(app, launcher, log, context, room):
    set_context(launcher, context)
    [section] = [each for each in ask(app, "Gulls?").sections if each.kind == "passages"]
    assert 0.8 * room < len(section.text) <= room


def test_a_clear_answer_brings_only_its_neighbours(app, log):
    assert pages(ask(app, "Walrus?")) == [150, 149, 151]


def test_pages_that_are_asked_for_may_exceed_the_usual_room(app, launcher, log):
    set_context(launcher, 60_000)
    assert pages(ask(app, "pages 11-60")) == list(range(11, 61))


def test_the_size_of_the_passages_does_not_move_the_cut_line(app, log):
    for length in range(30, 60, 7):
        chat_id = stored_chat(app.store, ["Some small talk. " * 12] * length)
        few = ask(app, "Walrus, walrus, walrus, walrus?", chat_id)
        many = ask(app, "Gulls, gulls, gulls, and gulls?", chat_id)
        assert len(many.sources) > len(few.sources)
        assert many.dropped_messages == few.dropped_messages > 0


def test_headings_go_with_an_exported_chat(app):
    key = attach(app, "manual.html", b"<h1>Tides</h1>High at six." + b"<p>Hm." * 900)
    chatter = Chatter(app).send("Hi", documents=[key])
    assert chatter.finished[-1].state == "done"
    exported = app.chats.export(ME, chatter.id).model_copy(update={"origin": "x"})
    app.chats.delete(ME, chatter.id)
    copy = Chatter(app, unpack(app.store, ME, exported).chat_id)
    assert str(copy.prompt("When is it high?").sources[0]) == "manual.html, Tides"


def test_markdown_from_an_earlier_release_gains_its_headings_in_the_background(app):
    document = shelve(app, "manual.md", DocumentText((MANUAL,), headings=None))
    app.ingestor.in_collections(ME)
    eventually(lambda: app.index.store.get(ME, document.id).is_outlined)
    assert str(ask(app, "Which wizard?").sources[0]) == "manual.md, Installing > Windows"
    assert app.index.store.pages(document) == (MANUAL,)


def test_another_format_gains_its_headings_when_it_is_added_again(app):
    shelve(app, "a.html", DocumentText(("Tides\nHigh at six.",), headings=None))
    key = attach(app, "a.html", b"<h1>Tides</h1>High at six.", "Shelf")
    app.ingestor.accept_revision(ME, key, replaces=True)
    assert list(map(str, ask(app, "When?").sources)) == ["a.html, Tides"]


@pytest.mark.parametrize("messages", [2, 60])
def test_reading_ahead_searches_nothing_and_reads_up_to_the_passages(app, launcher, log, messages):
    backend = launcher.backends[-1]
    backend.info = replace(backend.info, can_read_ahead=True)
    history = [f"Message {number}. " * 20 for number in range(messages)]
    chatter = Chatter(app, stored_chat(app.store, history), TICKED)
    with mock.patch.object(app.index, "rank") as rank:
        list(app.read_ahead.start(ME, chatter.place, TICKED, "Did a walrus"))
    rank.assert_not_called()
    read = launcher.last_prompt
    assert read.endswith(INTRODUCTION)
    assert chatter.prompt("Did a walrus come?").text.startswith(read)


def test_reading_ahead_takes_in_the_draft_beside_whole_documents(app, launcher):
    backend = launcher.backends[-1]
    backend.info = replace(backend.info, can_read_ahead=True)
    shelve(app, "tea.txt", DocumentText(("Tea at four.",)))
    list(app.read_ahead.start(ME, Chatter(app).place, TICKED, "When is tea?"))
    assert launcher.last_prompt == ask(app, "When is tea?").text
