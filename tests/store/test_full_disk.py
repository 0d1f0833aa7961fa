"""Making room on a disk that is really full: a small tmpfs that only the server has mounted."""

import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest

from modules.cli.users import accounts_in
from modules.store.chats import ChatStore
from modules.store.database import Database
from modules.store.documents import Document, DocumentStore, NewPassage
from modules.store.migrations import MIGRATIONS
from modules.store.space import RESERVE_BYTES

from ..support.chatting import ME, stored_chat
from ..support.servers import WITHOUT_GRADIO, Command

MEGABYTE = 2**20
PASSWORD = "a long password"
# Its arguments are the folder to mount on, the data to copy there, and the server's command.
ON_TMPFS = 'mount -t tmpfs -o size=96m tmpfs "$0" && cp "$1"/* "$0" && shift && {before} exec "$@"'
UNSHARE = ("unshare", "--map-root-user", "--mount")


def prose(kilobytes, seed=0):
    return random.Random(seed).randbytes(kilobytes * 450).hex(" ", 4)


@pytest.fixture(scope="module")
def seed(tmp_path_factory):
    """A data folder with an account, a small and a large chat, and a document."""
    folder = tmp_path_factory.mktemp("seed")
    database = Database(folder / "inglenook.db")
    with closing(database), closing(ChatStore(database)) as store:
        stored_chat(store, ["Hi", "Hello", "Bye"], "Small")
        stored_chat(store, [prose(20, number) for number in range(400)], "Large")
        passages = [NewPassage(1, prose(1, number)) for number in range(2000)]
        document = Document("d", ME, "Notes.txt", "Mine", characters=1)
        DocumentStore(store.database_of).add(document, passages)
    with accounts_in(folder) as accounts:
        accounts.add("ada", PASSWORD, is_admin=True)
    return folder


@contextmanager
def server_on_tmpfs(seed, folder, before=""):
    """Yields a client of the page, and the server's data folder as it is seen from here."""
    if not shutil.which("unshare") or subprocess.run([*UNSHARE, "true"]).returncode:
        pytest.skip("needs a mount namespace")
    script = ON_TMPFS.format(before=before)
    program = (*UNSHARE, "sh", "-c", script, folder, seed, *WITHOUT_GRADIO)
    with (
        Command("--user-data-dir", folder, program=program) as server,
        httpx.Client(base_url=server.page_url, timeout=120) as page,
    ):
        yield page, Path(f"/proc/{server.process.pid}/root{folder}")


def sign_in(page):
    assert page.post("/sign-in", data={"name": "ada", "password": PASSWORD}).status_code == 303


def write(page, text):
    message = {"place": {}, "settings": {}, "role": "user", "text": text}
    return page.post("/page/composer/insert", json=message)


def fill_up(page, disk):
    """Fills the disk, and then whatever room the database's own files have left."""
    with pytest.raises(OSError, match="No space"), (disk / "filler").open("ab", 0) as file:
        while file.write(bytes(MEGABYTE)):
            pass
    answer = write(page, "Filler")
    while answer.is_success:
        answer = write(page, prose(4))
    assert answer.status_code == 507
    assert "the disk is full" in answer.text


def chat_called(page, title):
    [chat] = (chat for chat in page.get("/page/chats?limit=9999").json() if chat["title"] == title)
    return f"/page/chats/{chat['id']}"


@pytest.mark.long
def test_deleting_works_on_a_full_disk_and_makes_room_every_time(seed, tmp_path):
    with server_on_tmpfs(seed, tmp_path) as (page, disk):
        sign_in(page)
        small, large = chat_called(page, "Small"), chat_called(page, "Large")
        message = f"{small}/messages/{page.get(small).json()['head']}"
        for method, path, megabytes in [
            ("POST", f"{message}/delete", 0),
            ("DELETE", small, 0),
            ("DELETE", "/page/documents/d", 4),
            ("DELETE", large, 24),
        ]:
            fill_up(page, disk)
            size = (disk / "inglenook.db").stat().st_size
            answer = page.request(method, path)
            assert answer.is_success, answer.text
            assert size - (disk / "inglenook.db").stat().st_size >= (megabytes - 1) * MEGABYTE
            assert write(page, "There is room").is_success
        assert page.get(large).status_code == 404
        assert (disk / "inglenook.reserve").stat().st_size == RESERVE_BYTES


@pytest.mark.long
def test_a_server_starts_and_signs_in_on_a_full_disk(seed, tmp_path):
    reserve = f'head -c {RESERVE_BYTES} /dev/zero > "$0/inglenook.reserve"'
    before = f'{reserve} && ! cat /dev/zero > "$0/filler" &&'
    with server_on_tmpfs(seed, tmp_path, before) as (page, disk):
        sign_in(page)
        fill_up(page, disk)
        for _ in range(3):
            sign_in(page)
        assert page.delete(chat_called(page, "Large")).is_success
        assert shutil.disk_usage(disk).free > 16 * MEGABYTE


@pytest.mark.parametrize("is_from_first_release", [False, True])
def test_a_deleted_chats_space_goes_back_to_the_disk(tmp_path, is_from_first_release):
    path = tmp_path / "inglenook.db"
    if is_from_first_release:
        Database(path, MIGRATIONS[:5]).close()
        with closing(sqlite3.connect(path)) as sql:
            sql.executescript("PRAGMA auto_vacuum = NONE; VACUUM")
    with closing(Database(path)) as database, closing(ChatStore(database)) as store:
        chat_id = stored_chat(store, ["-" * 8 * MEGABYTE])
        store.delete(store.get(ME, chat_id))
        assert sum(map(os.path.getsize, tmp_path.glob("inglenook.db*"))) < MEGABYTE
