"""Importing a chat again, after it has changed here or in its source."""

import json
from dataclasses import dataclass, field

import pytest

from ..conftest import long
from ..support.chatting import ME, Chatter
from .harness import ImportHarness

START = 1_720_000_000
TEXTS = ["Which soup?", "Garlic soup.", "Go on", "Add bread.", "Go on", "Then salt."]
LATER = ["Go on", "Serve it hot."]


@dataclass
class Said:
    """A message in the source. Its number gives its id, its role and its time."""

    number: int
    text: str
    older_texts: list[str] = field(default_factory=list)

    @property
    def id(self):
        return f"id-{self.number}"

    @property
    def role(self):
        return "assistant" if self.number % 2 else "user"

    @property
    def time(self):
        return START + 60 * self.number


def with_parents(messages):
    return zip(messages, [None, *(message.id for message in messages)], strict=False)


def chatgpt(messages):
    mapping = {
        said.id: {
            "parent": parent,
            "message": {
                "author": {"role": said.role},
                "content": {"parts": [said.text]},
                "create_time": said.time,
            },
        }
        for said, parent in with_parents(messages)
    }
    return {"conversation_id": "c", "mapping": mapping, "current_node": messages[-1].id}


def claude(messages):
    entries = [
        {"uuid": said.id, "sender": said.role, "text": said.text, "created_at": said.time}
        for said in messages
    ]
    return {"uuid": "c", "chat_messages": entries}


def open_webui(messages):
    """It has no id for the chat, as when it is saved by itself."""
    entries = {
        said.id: {
            "parentId": parent,
            "role": said.role,
            "content": said.text,
            "timestamp": said.time,
        }
        for said, parent in with_parents(messages)
    }
    return {"history": {"messages": entries, "currentId": messages[-1].id}}


def sillytavern(messages):
    lines = [
        {
            "name": "Me" if said.role == "user" else "Cook",
            "is_user": said.role == "user",
            "send_date": said.time,
            "mes": said.text,
        }
        for said in messages
    ]
    return "\n".join(map(json.dumps, lines))


def rows_of(messages):
    rows = {}
    for said in messages:
        rows.setdefault(said.number // 2, ["", ""])[said.number % 2] = said.text
    return rows


def old_textgen(messages):
    """It has neither ids nor times."""
    return {"internal": list(rows_of(messages).values())}


def textgen(messages):
    rows = list(rows_of(messages))
    metadata = {
        f"{said.role}_{rows.index(said.number // 2)}": {
            "timestamp": said.time,
            "versions": [
                {"content": text, "timestamp": said.time} for text in [*said.older_texts, said.text]
            ],
        }
        for said in messages
    }
    return {**old_textgen(messages), "metadata": metadata}


def inglenook(messages):
    def entry(said, text, parent):
        parts = [{"type": "text", "text": text}]
        return {"role": said.role, "parts": parts, "parent": parent, "created_at": said.time}

    parents = [None, *range(len(messages) - 1)]
    entries = []
    copies = []
    for said, parent in zip(messages, parents, strict=True):
        entries.append(entry(said, said.text, parent))
        copies += [entry(said, text, parent) for text in said.older_texts]
    chat = {"origin": "inglenook:c", "title": "Soup", "head": len(messages) - 1}
    chat["updated_at"] = messages[-1].time
    return {"format": "inglenook-chat", "version": 1, "messages": entries + copies, **chat}


class Source:
    """A chat in another program, and its import."""

    def __init__(self, app, folder, write):
        self.app = app
        self._harness = ImportHarness(folder, app.store)
        self.write = write
        self.messages = [Said(number, text) for number, text in enumerate(TEXTS)]
        self.chat = Chatter(app, self.take().target)

    def take(self):
        return self._harness.one("Soup.json", self.write(self.messages))

    def go_on(self):
        """Adds two messages, and imports twice."""
        self.messages += [Said(number, text) for number, text in enumerate(LATER, len(TEXTS))]
        first = self.take()
        assert first.outcome == "extended"
        assert first.target == self.chat.id
        assert self.take().outcome == "present"

    def edit(self, position, text):
        said = self.messages[position]
        said.older_texts.append(said.text)
        said.text = text

    def forget_records(self):
        """Leaves the chat as release 0.1.0 would have."""
        with self.app.store.database_of(self.chat.id).transaction() as sql:
            sql.execute("DELETE FROM message_origins")
            sql.execute("DELETE FROM former_contents")

    def may_be_written_here(self, position, is_old):
        """Without a record or a time, a last message that the source lacks counts as our own."""
        return is_old and self.write is old_textgen and position == len(TEXTS) - 1

    @property
    def stored_texts(self):
        return sorted(message.text for message in self.app.store.tree(self.chat.chat).messages())


@pytest.fixture(
    params=[chatgpt, sillytavern, *map(long, [claude, open_webui, textgen, old_textgen, inglenook])]
)
def sources(request, make_app, tmp_path):
    """Yields a fresh import for each position, as this release and as 0.1.0 made it."""
    app = make_app(has_database=False)

    def each(positions):
        for is_old in (False, True):
            for position in positions:
                source = Source(app, tmp_path, request.param)
                if is_old:
                    source.forget_records()
                yield source, position, is_old
                app.chats.delete(ME, source.chat.id)

    return each


def replaced(position, *texts):
    return [*TEXTS[:position], *texts, *TEXTS[position + 1 :]]


def test_an_edit_here_stays(sources):
    for source, position, is_old in sources(range(6)):
        source.chat.do(source.app.editor.edit, position, "Mine")
        if is_old:
            source.forget_records()
        assert source.take().outcome == "present"
        source.go_on()
        assert source.chat.texts == [*replaced(position, "Mine"), *LATER]
        assert source.stored_texts == sorted([*TEXTS, "Mine", *LATER])


def test_a_message_that_was_deleted_here_stays_deleted(sources):
    for source, position, is_old in sources(range(6)):
        source.chat.do(source.app.editor.delete, position)
        if is_old and position < len(TEXTS) - 1:
            source.forget_records()
        again = source.take()
        assert again.outcome == "present"
        assert "Messages that were deleted here stay deleted: 1." in again.notes
        source.go_on()
        assert source.chat.texts == [*replaced(position), *LATER]
        assert source.stored_texts == sorted(source.chat.texts)


def test_an_edit_in_the_source_is_shown_and_the_old_text_kept(sources):
    for source, position, is_old in sources(range(6)):
        source.edit(position, "Theirs")
        source.go_on()
        if not source.may_be_written_here(position, is_old):
            assert source.chat.texts == [*replaced(position, "Theirs"), *LATER]
        assert source.stored_texts == sorted([*TEXTS, "Theirs", *LATER])


def test_a_deletion_in_the_source_doubles_nothing(sources):
    for source, position, is_old in sources(range(6)):
        if source.write is chatgpt and position in (2, 4):
            continue  # there, two replies in a row are the steps of one
        del source.messages[position]
        assert source.take().outcome == "present"
        source.go_on()
        if not source.may_be_written_here(position, is_old):
            assert source.chat.texts[-2:] == LATER
        assert source.stored_texts == sorted([*TEXTS, *LATER])


def test_of_two_edits_the_one_made_here_is_shown(sources):
    for source, position, _ in sources([1]):
        source.chat.do(source.app.editor.edit, position, "Mine")
        source.edit(position, "Theirs")
        source.go_on()
        assert source.chat.texts == [*replaced(position, "Mine"), *LATER]
        assert source.stored_texts == sorted([*TEXTS, "Mine", "Theirs", *LATER])


def test_what_was_written_here_stays_on_show(sources):
    for source, _, _ in sources([0]):
        source.chat.insert("user", "Mine")
        source.go_on()
        assert source.chat.texts == [*TEXTS, "Mine"]
        assert source.stored_texts == sorted([*TEXTS, "Mine", *LATER])


def test_a_message_that_the_source_has_inserted_is_not_lost(make_app, tmp_path):
    source = Source(make_app(), tmp_path, sillytavern)
    source.messages.insert(2, Said(21, "An aside."))
    source.go_on()
    assert source.stored_texts == sorted([*TEXTS, "An aside.", *LATER])


def test_a_chat_that_was_begun_here_takes_nothing_back_from_its_own_export(app, tmp_path):
    chat = Chatter(app)
    for number, text in enumerate(TEXTS):
        chat.insert(Said(number, text).role, text)
    exported = app.chats.export(ME, chat.id).document()
    chat.do(app.editor.edit, 1, "Mine")
    chat.do(app.editor.delete, -1)
    assert ImportHarness(tmp_path, app.store).one("a.json", exported).outcome == "present"
