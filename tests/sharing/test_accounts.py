import subprocess
from types import SimpleNamespace

import pytest

from modules.api.server import build_api
from modules.auth import sessions, throttle
from modules.chat.compare.comparison import Variant
from modules.chat.compare.service import REMEMBERED_COMPARISONS
from modules.chat.cursor import ChatCursor
from modules.cli.flags import read_settings
from modules.cli.users import accounts_in
from modules.errors import BadInput, StorageFailed
from modules.store.accounts import AccountStore
from modules.ui.server import build_routes

from ..support.chatting import ME, SETTINGS, Chatter
from ..support.scripted import eventually
from ..support.servers import SERVER
from .conftest import ELSEWHERE, PASSWORD, browser_at, sign_in, signed_in


def titles(client):
    answer = client.get("/page/chats?limit=9")
    return [chat["title"] for chat in answer.json()] if answer.is_success else answer.status_code


def test_the_command_turns_accounts_on_and_the_first_keeps_the_chats(app):
    def user(*arguments, password=PASSWORD):
        command = [*SERVER, "user", *arguments, "--user-data-dir", app.settings.user_data]
        done = subprocess.run(command, input=f"{password}\n", capture_output=True, text=True)
        return done.stdout + done.stderr

    assert Chatter(app).send("From before").finished
    anyone = browser_at(server := build_routes(app))
    assert "at least 8 characters" in user("add", "Ada", password="short")
    assert titles(anyone) == ["From before"]
    user("add", "Ada")
    assert user("add", "bob") == "ada (admin)\nbob\n"
    ada, bob = signed_in(server, " ADA"), signed_in(server, "bob")
    assert [titles(each) for each in (anyone, ada, bob)] == [401, ["From before"], []]
    stored = b"".join(path.read_bytes() for path in app.settings.user_data.glob("inglenook.db*"))
    assert not any(secret.encode() in stored for secret in (PASSWORD, *ada.cookies.values()))

    assert "the only admin" in user("remove", "ada")
    user("remove", "bob")
    user("password", "ada", password="another one")
    assert (titles(ada), titles(bob)) == (401, 401)


def test_flags_give_accounts_whose_sessions_outlast_a_restart(make_app, tmp_path):
    (file := tmp_path / "auth").write_bytes("bob:a:b\r\nzoë:c, dee:d\r\n".encode("utf-8-sig"))
    flags = ["--gradio-auth", f"ada:{PASSWORD}", "--gradio-auth-path", str(file)]
    accounts = read_settings(flags).accounts
    assert accounts == {"ada": PASSWORD, "bob": "a:b", "zoë": "c", "dee": "d"}
    cookies = signed_in(build_routes(make_app(accounts=accounts)), "ada").cookies
    for later, outcome in [(accounts, []), ({"ada": "changed"}, 401), ({"bob": "b"}, 401)]:
        (client := browser_at(build_routes(make_app(accounts=later)))).cookies = cookies
        assert titles(client) == outcome


@pytest.mark.parametrize("given", ["", "ada", "ada:", " , "])
def test_a_flag_that_gives_no_account_does_not_leave_the_door_open(given):
    with pytest.raises(BadInput, match="NAME:PASSWORD"):
        read_settings(["--gradio-auth", given])


def test_guessing_is_slowed_by_name_and_by_address(shared, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(throttle, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    guesser = browser_at(server := build_routes(shared), ELSEWHERE)
    other = browser_at(server, "192.0.2.8")
    assert [sign_in(guesser, "ada", "guess").status_code for _ in range(4)] == [401, 401, 401, 429]
    tries = [(guesser, "bob"), (other, "ada"), (other, "bob")]
    assert [sign_in(*each).status_code for each in tries] == [429, 429, 303]
    for wait in (2, 4, 8):
        now[0] += wait
        assert sign_in(guesser, "ada", "guess").status_code == 401
        assert f"Wait {wait} s" in sign_in(guesser, "ada").text
    now[0] += 8
    assert sign_in(guesser, "ada").status_code == 303


def test_signing_out_and_a_new_password_end_sessions(shared):
    here, there = (signed_in(build_routes(shared), "bob") for _ in range(2))
    for old, outcome in [("wrong", 400), (PASSWORD, 200)]:
        body = {"old": old, "new": "another one"}
        assert here.post("/page/account/password", json=body).status_code == outcome
    assert (titles(here), titles(there)) == ([], 401)
    there.cookies = dict(here.cookies)
    here.post("/page/account/sign-out")
    assert titles(there) == 401


def test_anyone_chooses_a_model_until_an_admin_locks_it(shared):
    ada, bob = (signed_in(build_routes(shared), name) for name in ("ada", "bob"))
    comparison = {"settings": {}, "text": "Hi", "varied": "model", "values": ["alpha", "beta"]}
    for name, outcome in [("HuggingFaceTB/SmolLM2-360M-Instruct", 404), ("beta", 200)]:
        assert bob.post("/page/models/load", json={"name": name}).status_code == outcome
    ada.post("/page/models/lock", json={"is_locked": True})
    assert bob.post("/page/comparisons", json={**comparison, "length": 9}).status_code == 403
    loads = [each.post("/page/models/load", json={"name": "alpha"}) for each in (bob, ada)]
    assert [each.status_code for each in loads] == [403, 200]


def test_accounts_from_a_flag_and_from_the_command_keep_one_admin(make_app, caplog):
    def admins(app):
        return [name for name, each in app.accounts.active().items() if each.is_admin]

    make_app(accounts={"adda": "mistyped"})
    app = make_app(accounts={"ada": PASSWORD, "bob": PASSWORD})
    assert (admins(app), "is adda's" in caplog.text) == (["ada"], True)
    with accounts_in(app.settings.user_data) as command:
        for name in ("kid", "ada"):
            command.add(name, PASSWORD, is_admin=False)
        with pytest.raises(BadInput, match="--gradio-auth"):
            command.remove("bob")
    assert admins(app) == admins(later := make_app()) == ["ada"]
    assert list(later.accounts.active()) == ["ada", "kid"]


def test_a_full_disk_keeps_nobody_out_or_in(shared, monkeypatch):
    def full(*_):
        raise StorageFailed("The disk is full.")

    before = signed_in(server := build_routes(shared), "bob")
    for name in ("open_session", "close_session"):
        monkeypatch.setattr(AccountStore, name, full)
    for client in (before, signed_in(server, "bob")):
        cookies = dict(client.cookies)
        assert (titles(client), client.post("/page/account/sign-out").status_code) == ([], 200)
        client.cookies = cookies
        assert titles(client) == 401


def test_sessions_that_a_full_disk_kept_in_memory_expire_and_are_dropped(shared, monkeypatch):
    def full(*_):
        raise StorageFailed("The disk is full.")

    for name in ("open_session", "close_session"):
        monkeypatch.setattr(AccountStore, name, full)
    signed = shared.accounts.sessions
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: 0))
    old = signed.open("bob", "hash")
    assert signed.find(old) == ("bob", "hash")
    monkeypatch.setattr(sessions, "time", SimpleNamespace(time=lambda: sessions.SESSION_SECONDS))
    assert signed.find(old) is None
    signed.close(signed.open("bob", "hash"))
    signed.close("never opened")
    assert signed._unsaved == {}


def test_people_and_the_api_share_no_cache_and_no_comparisons(shared, launcher):
    def compare(owner):
        return shared.comparisons.start(owner, ChatCursor(), "Hi", [Variant("", SETTINGS)] * 2, 9)

    first = compare(ME)
    for _ in range(REMEMBERED_COMPARISONS):
        compare("b0b")
    browser_at(build_api(shared)).post("/v1/completions", json={"prompt": "Hi"})
    eventually(lambda: {task.cache_scope for task in launcher.requests} == {ME, "b0b", "api"})
    assert shared.comparisons.get(ME, first)
