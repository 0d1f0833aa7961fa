"""A damaged database: finding it, saying so, and rescuing what can be read."""

import shutil
import sqlite3
import subprocess
from contextlib import closing

import httpx
import pytest

from modules.auth.passwords import DUMMY_HASH
from modules.cli.backups import run_rescue
from modules.cli.users import accounts_in
from modules.errors import Unauthorized
from modules.owners import Owner
from modules.store.accounts import Account, AccountStore
from modules.store.backup import back_up, rescue
from modules.store.chats import ChatStore
from modules.store.damage import DatabaseDamaged, find_damage
from modules.store.database import Database
from modules.store.documents import Document, DocumentStore, NewPassage
from modules.store.mending import LOST_NOTE
from modules.store.preferences import Preferences
from modules.store.records import ChatSettings

from ..conftest import long
from ..support.chatting import ME, stored_chat
from ..support.scripted import eventually
from ..support.servers import SERVER, WITHOUT_GRADIO, Command

PAGE = 4096
BOB = Owner("b0b")
LONG_TEXT = " ".join(f"word{number}" for number in range(2000))
TABLES = ("chats", "messages", "documents", "passages", "accounts", "preferences")


def fill(path, has_account=True):
    with closing(Database(path)) as database, closing(ChatStore(database)) as store:
        with database.transaction():
            for number in range(30):
                texts = [f"Chat {number}, message {turn}. " + "Café. " * 20 for turn in range(3)]
                stored_chat(store, texts, f"Chat {number}")
            stored_chat(store, ["Go on", LONG_TEXT, "Thanks"], "Long")
            store.create(BOB, ChatSettings(system_prompt=LONG_TEXT[:5000]))
            deleted = stored_chat(store, ["Deleted"] * 40, "Deleted")
            passages = [NewPassage(1, f"Passage {number}. " * 40) for number in range(20)]
            size = sum(len(passage.text) for passage in passages)
            document = Document("d", ME, "Notes.txt", "Mine", characters=size)
            DocumentStore(store.database_of).add(document, passages)
            Preferences(database).set(ME, "last_model", "alpha")
            if has_account:
                AccountStore(database).ensure("ada")
                AccountStore(database).save(Account("ada", ME, True, "a hash", False))
        # As on most systems, this leaves its rows on the free pages.
        with database.transaction() as sql:
            sql.execute("PRAGMA secure_delete = OFF")
            sql.execute("DELETE FROM chats WHERE id = ?", [deleted])


def rows_of(path):
    with closing(sqlite3.connect(path)) as sql:
        return {name: set(sql.execute(f"SELECT * FROM {name}")) for name in TABLES}


def root_page(path, name):
    with closing(sqlite3.connect(path)) as sql:
        return sql.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()[
            0
        ]


def page_with(data, text):
    return data.index(text.encode()) // PAGE + 1


def zeroed(data, page):
    return data[: (page - 1) * PAGE] + bytes(PAGE) + data[page * PAGE :]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "inglenook.db"
    fill(path)
    return path


@pytest.fixture
def damage(sound, tmp_path):
    """Makes a data folder, in which the database is what `change` makes of the sound one."""

    def make(change):
        folder = tmp_path / "data"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        (folder / "inglenook.db").write_bytes(change(sound.read_bytes()))
        return folder

    return make


def last_page_of_long_text(data):
    return zeroed(data, page_with(data, 'word1999"'))


def first_messages(data):
    return zeroed(data, page_with(data, "Chat 3, message 1."))


def checked_rescue(folder, sound):
    """Rescues, and checks what holds for any damage. Returns the losses and the missing rows."""
    path = folder / "inglenook.db"
    before = path.read_bytes()
    report, aside = rescue(folder, DUMMY_HASH)
    assert (aside / "inglenook.db").read_bytes() == before
    assert find_damage(path) is None
    with closing(Database(path)) as database, closing(ChatStore(database)) as store:
        for summary in store.recent(ME, 99):
            chat = store.get(ME, summary.id)
            assert store.tree(chat).branch(chat.head_id) == store.tree(chat).messages()
            assert chat.title != "Deleted"
    rescued = rows_of(path)
    missing = {name: rows - rescued[name] for name, rows in rows_of(sound).items()}
    assert report.losses or not any(missing.values())
    return report.losses, missing


@pytest.mark.parametrize("stride", [7, long(1)])
def test_any_one_page_costs_only_what_was_on_it(sound, damage, stride):
    data = sound.read_bytes()
    for page in range(1, len(data) // PAGE + 1, stride):
        folder = damage(lambda data, page=page: zeroed(data, page))
        if find_damage(folder / "inglenook.db") is None:
            assert rows_of(folder / "inglenook.db") == rows_of(sound), page
            continue
        _, missing = checked_rescue(folder, sound)
        content = data[(page - 1) * PAGE : page * PAGE]
        for row in (row for rows in missing.values() for row in rows):
            texts = [value.encode() for value in row if isinstance(value, str)]
            is_on_page = any(text in content or content[2000:2100] in text for text in texts)
            assert is_on_page or row[0] == "d", page


@pytest.mark.parametrize("root", [None, "messages", "chats", "passages", "message_words_data"])
def test_losing_the_header_or_a_root_loses_no_row(sound, damage, root):
    page = root_page(sound, root) if root else 1
    with closing(sqlite3.connect(sound)) as sql:
        assert sql.execute("PRAGMA freelist_count").fetchone()[0]
    _, missing = checked_rescue(damage(lambda data: zeroed(data, page)), sound)
    assert not any(missing.values())


@pytest.mark.parametrize("share", [0.01, 0.5, 0.8, 0.97])
def test_a_truncated_file_keeps_what_is_left(sound, damage, share):
    folder = damage(lambda data: data[: int(len(data) * share)])
    whole_pages = int(sound.stat().st_size * share) // PAGE
    left = sound.read_bytes()[: whole_pages * PAGE]
    with pytest.raises(DatabaseDamaged, match="rescue"):
        Database(folder / "inglenook.db")
    checked_rescue(folder, sound)
    rescued_parts = {row[5] for row in rows_of(folder / "inglenook.db")["messages"]}
    readable_parts = {row[5] for row in rows_of(sound)["messages"] if row[5].encode() in left}
    assert readable_parts <= rescued_parts


def test_a_lost_message_keeps_its_place_and_its_words(sound, damage, make_app):
    losses, _ = checked_rescue(damage(first_messages), sound)
    assert "“Chat 3” has damaged messages, which are marked: 3." in losses
    app = make_app()
    [hit] = app.chats.search(ME, '"chat 3 message 1"', 9)
    messages = app.chats.open(ME, hit.chat.id).messages
    assert [message.role for message in messages] == ["user", "assistant", "user"]
    assert messages[1].text.startswith(LOST_NOTE)


def test_a_long_message_keeps_its_start(sound, damage, make_app):
    checked_rescue(damage(last_page_of_long_text), sound)
    app = make_app()
    [hit] = app.chats.search(ME, "word1999", 9)
    assert app.chats.message(ME, hit.chat.id, hit.message_id).text.startswith(LONG_TEXT[:10_000])


def test_lost_chats_keep_their_owners_and_their_messages(sound, damage, make_app):
    folder = damage(lambda data: zeroed(data, page_with(data, 'b0b{"preset"')))
    _, missing = checked_rescue(folder, sound)
    assert missing["chats"]
    assert not missing["messages"]
    assert len(make_app().store.recent(BOB, 9)) == 1


def test_a_lost_password_leaves_the_page_locked(sound, damage, capsys):
    folder = damage(lambda data: zeroed(data, root_page(sound, "accounts")))
    assert run_rescue(["--user-data-dir", str(folder)]) == 0
    assert "user password ada" in capsys.readouterr().out
    with accounts_in(folder) as accounts:
        assert accounts.current_user("", is_local=True) is None
        with pytest.raises(Unauthorized):
            accounts.sign_in("ada", "", "")


def test_what_a_crash_left_in_the_log_is_rescued(damage, make_app, tmp_path):
    folder = damage(first_messages)
    stored_chat(make_app().store, ["Only in the log"], "Latest")
    crashed = shutil.copytree(folder, tmp_path / "crashed")
    assert b"Only in the log" not in (crashed / "inglenook.db").read_bytes()
    rescue(crashed, DUMMY_HASH)
    assert any("Only in the log" in row[5] for row in rows_of(crashed / "inglenook.db")["messages"])


def test_a_sound_database_is_left_alone_unless_forced(sound, damage):
    folder = damage(bytes)
    assert rescue(folder, DUMMY_HASH) is None
    report, _ = rescue(folder, DUMMY_HASH, force=True)
    assert report.losses == []
    assert rows_of(folder / "inglenook.db") == rows_of(sound)


def test_a_garbled_schema_is_named_and_loses_nothing(sound, damage):
    folder = damage(lambda data: data.replace(b"CREATE TABLE chats", b"CREATE \xb5ABLE chats"))
    with pytest.raises(DatabaseDamaged):
        Database(folder / "inglenook.db")
    losses, _ = checked_rescue(folder, sound)
    assert losses == []


def test_a_garbled_message_is_found_and_marked(sound, damage):
    folder = damage(lambda data: data.replace(b'"text":"Chat 3, message 1', b"?" * 25))
    losses, _ = checked_rescue(folder, sound)
    assert losses == ["“Chat 3” has damaged messages, which are marked: 1."]


@pytest.mark.parametrize("change", [first_messages, last_page_of_long_text])
def test_a_backup_and_a_read_both_say_that_it_is_damaged(damage, change, make_app, tmp_path):
    folder = damage(change)
    with pytest.raises(DatabaseDamaged, match=r"No backup was made.*is damaged.*rescue"):
        back_up(folder, tmp_path / "backup.zip")
    assert not (tmp_path / "backup.zip").exists()
    app = make_app()
    with pytest.raises(DatabaseDamaged, match=r"is damaged.*rescue"):
        for chat in app.store.recent(ME, 99):
            app.chats.open(ME, chat.id)


@pytest.mark.long
def test_the_start_says_so_and_the_command_ends_it(damage):
    folder = damage(first_messages)
    with accounts_in(folder) as accounts:
        accounts.remove("ada")

    def problem(server):
        url = f"{server.page_url}/page/storage"
        eventually(lambda: not httpx.get(url).json()["isChecking"])
        return httpx.get(url).json()["problem"]

    with Command("--user-data-dir", folder, program=WITHOUT_GRADIO) as server:
        assert "is damaged" in problem(server)
        assert problem(server) in server.output
    command = [*SERVER, "rescue", "--user-data-dir", folder]
    assert "Chat 3" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with Command("--user-data-dir", folder, program=WITHOUT_GRADIO) as server:
        assert problem(server) is None


def test_checking_a_closed_database_needs_no_files_beside_it(tmp_path):
    Database(tmp_path / "inglenook.db").close()
    assert find_damage(tmp_path / "inglenook.db") is None
    assert [path.name for path in tmp_path.iterdir()] == ["inglenook.db"]


def test_a_database_that_has_lost_all_its_bytes_is_not_backed_up(tmp_path):
    (tmp_path / "inglenook.db").touch()
    with pytest.raises(DatabaseDamaged, match="it is empty"):
        back_up(tmp_path, tmp_path / "backup.zip")
    report, _ = rescue(tmp_path, DUMMY_HASH)
    assert report.losses
