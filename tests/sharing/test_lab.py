"""The guard before the Lab's tabs, and what one person can learn of another's work there."""

import pytest
from fastapi import FastAPI

from modules.generation.models.reply_timing import ReplyTiming
from modules.lab.runner import LabJob
from modules.ui import auth
from modules.ui.lab.tabs import ADMIN_TABS, TAB_PATHS
from modules.ui.server import build_page, build_routes

from ..support.chatting import ME, Chatter
from ..support.ranking import reply_with_temperature, run, save_set
from ..support.servers import serving
from .conftest import browser_at, signed_in
from .test_every_route import filled, routes

RANK = "/lab/rank/"
UPLOAD = f"{RANK}gradio_api/upload"


def press(client, button, *values):
    """Calls the handler of a button of Rank, which is named by its label or its element's id."""
    config = client.get(f"{RANK}config").json()
    [button_id] = [
        each["id"]
        for each in config["components"]
        if each["type"] == "button" and button in map(each["props"].get, ["value", "elem_id"])
    ]
    [handler] = [each for each in config["dependencies"] if [button_id, "click"] in each["targets"]]
    data = [*values, *[""] * (len(handler["inputs"]) - len(values))]
    call = {"fn_index": handler["id"], "data": data, "session_hash": "shared"}
    return client.post(f"{RANK}gradio_api/run/predict", json=call)


def as_file(path):
    return {"path": str(path), "meta": {"_type": "gradio.FileData"}}


def test_a_tab_needs_its_owners_session_and_serves_nothing_but_itself(shared):
    server = build_page(shared)
    bob = signed_in(server, "bob")
    for tab in TAB_PATHS:
        for path in ("", "config", "gradio_api/run/predict", "gradio_api/upload"):
            assert browser_at(server).post(tab + path).status_code == 401
            assert bob.post(tab + path, headers={"X-Inglenook-Owner": ME}).status_code == 401
        if tab.split("/")[2] in ADMIN_TABS:
            assert bob.get(tab).status_code == 403
            assert bob.post(f"{tab}gradio_api/run/predict", json={}).status_code == 403

    # A tab's app has the routes of any Gradio app, such as the page's own.
    gradio_routes = [
        (method, RANK + filled(path).removeprefix("/"))
        for method, path in routes(server.routes[-1])
        if method
    ]
    assert ("POST", f"{RANK}gradio_api/queue/join") in gradio_routes
    answers = {
        path: bob.request(method, path) for method, path in gradio_routes if method != "HEAD"
    }
    passed = {path for path, answer in answers.items() if "does not serve" not in answer.text}
    served = ("", "config", "theme.css", "assets/1", "static/1", "svelte/1", "gradio_api/upload")
    assert passed == {RANK + path for path in served}


@pytest.mark.long
def test_an_input_names_no_file_but_an_upload(app, tmp_path, monkeypatch):
    monkeypatch.setitem(auth.MAX_MEGABYTES_BY_PATH, UPLOAD, 0.001)
    client = browser_at(build_page(app))
    assert client.post(UPLOAD, files={"files": ("a.txt", "x" * 2000)}).status_code == 413
    [uploaded] = client.post(UPLOAD, files={"files": ("a.txt", "Mine")}).json()
    assert uploaded.startswith(str(app.settings.uploads))
    assert client.get(f"{RANK}gradio_api/file={uploaded}").status_code == 404

    requests = []
    elsewhere = FastAPI()
    elsewhere.get("/a.txt")(lambda: requests.append("fetched"))
    secret = tmp_path / "secret.txt"
    secret.write_text("A secret")
    with serving(elsewhere) as url:
        for path in (f"{url}/a.txt", secret, app.settings.uploads / "../../../secret.txt"):
            answer = press(client, "Edit", as_file(path))
            assert answer.status_code == 400
            assert "Upload the file itself" in answer.text
    assert requests == []

    client = browser_at(build_page(app))
    assert not app.settings.uploads.exists()
    assert "Choose the file again" in press(client, "Edit", as_file(uploaded)).text


@pytest.mark.long
def test_nobody_reaches_anothers_prompts_replies_or_picks(shared, launcher, monkeypatch):
    reply_with_temperature(monkeypatch, launcher)
    set_id = save_set(shared, ("A secret?",), "Secrets")
    run(shared, set_id)
    shared.ranking.pick(ME, shared.ranking.next_pair(ME, set_id).id, (0,))
    pair = shared.ranking.next_pair(ME, set_id)
    before = shared.ranking.picks(ME, ""), shared.ranking.replies(ME, set_id)
    server = build_page(shared)
    ada, bob = signed_in(server, "ada"), signed_in(server, "bob")

    assert "A secret?" in press(ada, "tab-shown", set_id, "", "All picks").text
    buttons = ("tab-shown", "A is better", "Undo", "Delete picks", "Delete replies")
    answers = [press(bob, button, set_id, pair.id, "All picks") for button in buttons]
    answers.append(press(bob, "Edit", set_id))
    answers.append(press(bob, "Delete", "starter", "", "All picks", "", "", f"{set_id} any"))
    for answer in answers:
        assert answer.status_code == 200
        assert "ecret" not in answer.text
        assert "with seed" not in answer.text
    assert (shared.ranking.picks(ME, ""), shared.ranking.replies(ME, set_id)) == before


class Waiting(LabJob):
    activity = "waiting"
    tab = "rank"

    def run(self):
        self.cancelled.wait()


def test_everyone_sees_that_the_lab_works_and_only_its_owner_is_led_there(shared):
    server = build_routes(shared)
    ada, bob = signed_in(server, "ada"), signed_in(server, "bob")
    assert ada.get("/page/models").json()["lab"] is None
    shared.lab_runner.start(Waiting(ME))
    told = {"activity": "waiting", "displacedModel": None}
    assert ada.get("/page/models").json()["lab"] == {**told, "tab": "rank"}
    assert bob.get("/page/models").json()["lab"] == {**told, "tab": None}


@pytest.mark.parametrize("lab_works", [False, True])
def test_speeds_are_not_learnt_while_the_lab_works(app, monkeypatch, lab_works):
    learnt = []
    monkeypatch.setattr(app.speeds, "learn", lambda *timing: learnt.append(timing))
    timing = ReplyTiming(0.1, None, 10)
    monkeypatch.setattr(
        "modules.generation.models.reply_timing._Stopwatch.timing", lambda *_: timing
    )
    if lab_works:
        app.lab_runner.start(Waiting(ME))
    assert app.is_busy() == lab_works
    assert Chatter(app).send("Hi").finished
    assert bool(learnt) != lab_works
