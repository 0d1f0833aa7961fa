"""Signing in, HTTPS, a proxy, and privacy: the real command in a real browser."""

import contextlib
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from ..conftest import SMOLLM, hub_model
from ..support.chatting import HELLO, ME
from ..support.scripted import PAUSE, eventually
from ..support.servers import ROOT, Command, free_port, is_listening

NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
  access_log off;
  client_body_temp_path .; proxy_temp_path .;
  fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{
    listen 127.0.0.1:{port};
    {location}
  }}
}}
"""


def sign_in(tab, name, password):
    tab.button("Sign in").wait_for()
    tab.page.get_by_label("Name").fill(name)
    tab.page.get_by_label("Password").fill(password)
    tab.button("Sign in").click()


def signed_in(tab, name, password):
    sign_in(tab, name, password)
    return tab.ready()


@pytest.mark.long
def test_two_people_share_a_browser_and_nothing_else(app, url, visit):
    for name in ("ada", "bob"):
        app.accounts.add(name, f"{name}'s password", is_admin=False)
    sign_in(tab := visit(url, is_open=False), "ada", "wrong")
    tab.shows("The name or the password is wrong.")
    signed_in(tab, "ada", "ada's password").send("Ada's secret")
    tab.button("New chat").click()
    tab.box.fill("Ada's draft")
    tab.button("Settings").click()
    tab.shows("MCP servers")
    tab.button("Sign out").click()

    signed_in(tab, "bob", "bob's password")
    expect(tab.box).to_have_value("")
    tab.send("Bob here")
    expect(tab.page.get_by_text("Ada's secret")).to_have_count(0)
    tab.button("Settings").click()
    tab.shows("Signed in as bob.")
    expect(tab.page.locator("#mcp-title")).to_be_hidden()
    tab.button("Sign out").click()
    expect(signed_in(tab, "ada", "ada's password").box).to_have_value("Ada's draft")


@pytest.mark.long
def test_back_after_signing_out_asks_to_sign_in(app, url, visit):
    app.accounts.add("ada", "ada's password", is_admin=True)
    tab = signed_in(visit(url, is_open=False), "ada", "ada's password")
    tab.send("Ada's secret")
    tab.go().button("Settings").click()
    tab.button("Sign out").click()
    tab.button("Sign in").wait_for()
    tab.page.go_back()
    assert "chat=" in tab.page.url
    signed_in(tab, "ada", "ada's password")
    expect(tab.bodies.first).to_have_text("Ada's secret")


@pytest.mark.long
def test_a_tab_never_writes_for_someone_else_and_loses_nothing(app, url, visit):
    for name in ("ada", "bob"):
        bob = app.accounts.add(name, f"{name}'s password", is_admin=False)
    app.model_service.lock(True)
    sign_in(tab := visit(f"{url}/?models=all", is_open=False), "bob", "wrong")
    tab.shows("is wrong")
    signed_in(tab, "bob", "bob's password").shows("An admin has locked")
    expect(tab.button("Load beta")).to_have_count(0)
    expect(tab.dropdown("Model")).to_be_disabled()
    tab.go(url).page.keyboard.type("Bob's note")

    tab.page.request.post(f"{url}/sign-in", form={"name": "ada", "password": "ada's password"})
    tab.page.keyboard.press("Enter")
    for password, words in [("wrong", "is wrong"), ("bob's password", HELLO)]:
        tab.page.get_by_role("dialog").get_by_label("Password").fill(password)
        tab.button("Sign in again").click()
        tab.shows(words)
    assert [[chat.title for chat in app.store.recent(owner, 9)] for owner in (ME, bob.owner)] == [
        [],
        ["Bob's note"],
    ]


def installed(request, name):
    give_up = pytest.fail if request.config.getoption("--require-browser") else pytest.skip
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or give_up(f"No {name}.")


@pytest.mark.long
def test_https(request, visit, tmp_path):
    installed(request, "openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    making = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*making, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    flags = ["--ssl-keyfile", key, "--ssl-certfile", certificate, "--gradio-auth", "ada:secret"]
    with Command(*flags, "--user-data-dir", tmp_path) as server:
        tab = signed_in(
            visit(server.page_url, is_open=False, ignore_https_errors=True), "ada", "secret"
        )
        [cookie] = tab.page.context.cookies()
        assert (tab.page.url[:6], cookie["secure"], cookie["httpOnly"]) == ("https:", True, True)


@contextlib.contextmanager
def nginx(request, folder, target):
    """Set up as the manual says."""
    program = installed(request, "nginx")
    manual = (ROOT / "docs" / "sharing.md").read_text("utf-8")
    location = manual.partition("```nginx")[2].partition("```")[0]
    location, port = location.replace("http://127.0.0.1:7860", target), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, location=location))
    with subprocess.Popen([program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@pytest.mark.parametrize("ending", ["", "/"], ids=["subpath passed on", "subpath taken off"])
@pytest.mark.long
def test_assets_uploads_and_streams_work_behind_nginx(
    request, make_app, launcher, models_dir, serve, visit, tmp_path, ending
):
    options = {"subpath": "/llm", "accounts": {"ada": "secret"}, "extensions": ("example",)}
    app = make_app(launcher, model_dirs=(models_dir,), model="alpha", **options)
    app.load_first_model().result()
    with nginx(request, tmp_path, serve(app) + ending) as proxy:
        tab, answers = visit(f"{proxy}/llm", is_open=False), []
        tab.page.on(
            "response", lambda answer: answers.append((urlsplit(answer.url).path, answer.status))
        )
        signed_in(tab, "ada", "secret")
        file = {
            "name": "notes.txt",
            "mimeType": "text/plain",
            "buffer": b"Tea is at four. " * 70_000,
        }
        tab.page.locator("#attach-input").set_input_files(file)
        tab.shows("1,120,000 characters", seconds=60)
        launcher.first = [["Early", PAUSE, " and late."]]
        tab.send("When is tea?", until="streaming")
        expect(tab.bodies.last).to_have_text("Early")
        launcher.resume.set()
        tab.shows("Sources")
        tab.button("Settings").click()
        tab.field("Signature").fill("Yours")
        eventually(lambda: app.extensions.loaded["example"].settings["signature"] == "Yours")
        tab.button("New chat").click()
        tab.go().send("Hi")
        expect(tab.bodies.last).to_contain_text(HELLO)
        assert [each for each in answers if each[1] >= 400 or not each[0].startswith("/llm/")] == []


@pytest.mark.long
def test_with_models_on_disk_nothing_leaves_the_machine(visit, tmp_path):
    """`visit` fails the test for any outside request of the browser's."""
    hub_model(SMOLLM)
    log = tmp_path / "connections"
    env = {
        "PYTHONPATH": str(ROOT / "tests" / "support" / "eavesdropping"),
        "CONNECTION_LOG": str(log),
    }
    with Command("--api", "--model", SMOLLM, "--user-data-dir", tmp_path, env=env) as server:
        tab = visit(server.page_url)
        tab.number("Length").fill("8")
        tab.send("![A picture](https://pictures.example/a.png)", seconds=240)
        for name in ("Models", "Documents", "Settings"):
            tab.button(name).click()
            expect(tab.page).to_have_title(f"{name} · Inglenook")
        tab.page.goto(server.api_url.replace("/v1", "/docs"))
        tab.shows("/v1/chat/completions")
    lines = log.read_text("utf-8").splitlines()
    assert lines.count("started") >= 2, "the server and its worker were both listened to"
    assert [line for line in lines if line != "started" and "127.0.0.1" not in line] == []
