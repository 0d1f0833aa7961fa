"""Tools in a chat."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import psutil
import pytest
from fastapi import Response
from fastapi.testclient import TestClient

from benchmarks.servers import workers_of
from modules.chat.replies import chat_reply, tool_executor
from modules.errors import RemoteFailed, StorageFailed
from modules.store.records import ChatSettings
from modules.tools.calculator import calculate
from modules.tools.mcp_config import McpServer
from modules.tools.toolboxes import ExecutableTool, Toolboxes, ToolContext
from modules.types import Tool
from modules.ui.server import build_routes

from ..support.chatting import HELLO, Chatter, attach
from ..support.scripted import call, eventually
from ..support.servers import HARBOUR, free_port, is_listening, serving
from .test_documents import BOOK, pdf

NPM_SETTING = re.compile("^npm_|^node_|_proxy$", re.IGNORECASE)


@pytest.fixture(autouse=True)
def room(app, launcher):
    launcher.backends[0].info = replace(launcher.info, context_length=20_000)


def with_tools(app, *toolboxes, **settings):
    return Chatter(app, settings=ChatSettings(toolboxes=toolboxes, **settings))


def calls(message):
    return [(part.state, part.result) for part in message.parts if part.type == "tool"]


def decide(chatter, allowed):
    part = eventually(
        lambda: [p for p in chatter.shown[-1].parts if getattr(p, "state", "") == "asking"]
    )
    chatter.do(chatter.app.chats.approve_tool_call, -1, part[0].id, allowed)


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("17 × (3 + 2) =", "85"),
        ("2^100", str(2**100)),
        ("0.1 + 0.2", "0.3"),
        ("round(sqrt(2), 3)", "1.414"),
    ],
)
def test_the_calculator(expression, result):
    assert calculate(expression) == result


@pytest.mark.parametrize(
    "expression",
    ["9**9**9", "factorial(10**9)", "open('x')", "(1).real", "'a' * 9", "1 +", "(-8)**0.5"],
)
def test_the_calculator_refuses_all_else_at_once(expression):
    with pytest.raises(ValueError, match=r"too large|not a"):
        calculate(expression)


def test_calls_and_results_are_saved_and_read_again(app, launcher):
    attach(app, "log.pdf", pdf(BOOK * 3), "Logs")
    launcher.first = [
        ["Let me see.", *call("calculate", expression="6*7"), *call("calculate", sum="1")],
        [*call("date_and_time", time_zone="Asia/Tokyo"), *call("search_documents", query="anchor")],
    ]
    chatter = with_tools(
        app, "Calculator", "Date and time", "Document search", collections=("Logs",)
    )
    reply = chatter.send("Hi").finished[-1]
    product, misuse, clock, found = calls(reply)
    assert (product, misuse[0], "expression" in misuse[1]) == (("done", "42"), "failed", True)
    assert ("UTC+0900" in clock[1], "log.pdf, page" in found[1]) == (True, True)
    assert (reply.text, reply.state) == (f"Let me see.\n\n{HELLO}", "done")
    assert chatter.send("Thanks").finished
    assert "<tool_response>\n42\n</tool_response>" in launcher.last_prompt
    assert f"[assistant]{HELLO}\n[user]" in launcher.last_prompt


def test_rounds_are_bounded_and_the_last_one_answers(app, launcher):
    launcher.first = [call("calculate", expression="1")] * chat_reply.MAX_ROUNDS
    reply = with_tools(app, "Calculator").send("Hi").finished[-1]
    assert (len(calls(reply)), reply.text) == (chat_reply.MAX_ROUNDS, HELLO)
    assert ("rounds of tools" in reply.details.ending, "Work out" in launcher.last_prompt) == (
        True,
        False,
    )


def test_a_real_mcp_server_asks_answers_stops_and_comes_back(app, launcher, monkeypatch):
    before = set(workers_of(psutil.Process()))
    app.mcp.add("Harbour", McpServer.from_target(shlex.join(HARBOUR), "TIDE=six"))
    launcher.first = [call("tide", port="Oslo") * 2]
    chatter = with_tools(app, "Harbour").send("When is high tide?")
    decide(chatter, False)
    eventually(lambda: len(calls(chatter.shown[-1])) == 2)
    decide(chatter, True)
    denied, done = calls(chatter.finished[-1])
    assert (denied[0], done) == ("denied", ("done", "High tide in Oslo is at six."))
    assert ("When the tide is high." in launcher.last_prompt, done[1] in launcher.last_prompt) == (
        True,
        True,
    )

    app.mcp.trust("Harbour", True)
    launcher.first = [call("wait")]
    chatter.send("Wait")
    eventually(lambda: calls(chatter.shown[-1]))
    chatter.do(app.chats.stop, -1)
    assert (chatter.finished[-1].state, calls(chatter.shown[-1])[0][0]) == ("stopped", "failed")
    monkeypatch.setattr(tool_executor, "TOOL_SECONDS", 1)
    launcher.first = [call("wait"), call("sink")]
    slow, sunk = calls(chatter.send("Again").finished[-1])
    assert (slow[1], sunk[0]) == ("It took longer than 1 seconds.", "failed")
    launcher.first = [call("tide", port="Rome")]
    assert calls(chatter.send("And Rome?").finished[-1])[0][0] == "done"
    app.close()
    assert set(workers_of(psutil.Process())) == before


def test_an_mcp_server_over_http(app, launcher):
    port = free_port()
    with pytest.raises(RemoteFailed, match="Harbour does not answer"):
        app.mcp.add("Harbour", server := McpServer.from_target(f"http://127.0.0.1:{port}/mcp", ""))

    with subprocess.Popen([*HARBOUR, str(port)]) as process:
        try:
            eventually(lambda: is_listening(port))
            app.mcp.add("Harbour", server)
            launcher.first = [call("tide", port="Oslo")]
            decide(chatter := with_tools(app, "Harbour").send("Hi"), True)
            assert calls(chatter.finished[-1]) == [("done", "High tide in Oslo is at noon.")]
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("token", "status", "problem"),
    [("old", 401, "refused the token"), ("", 401, "needs a token"), ("a", 500, "does not answer")],
)
def test_an_mcp_server_that_refuses_says_why(app, token, status, problem):
    with (
        serving(Response(status_code=status)) as url,
        pytest.raises(RemoteFailed, match=f"Harbour {problem}"),
    ):
        app.mcp.add("Harbour", McpServer.from_target(url, token))


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("npx"), reason="npx is not installed")
def test_the_published_filesystem_server_reads_a_file(app, launcher, tmp_path):
    folder = tmp_path / "notes"
    folder.mkdir()
    (folder / "tides.txt").write_text("High tide is at six.")
    package = "@modelcontextprotocol/server-filesystem@2026.8.31"
    # A server gets few of the environment's variables, so npm's own settings are passed on.
    env = {name: value for name, value in os.environ.items() if NPM_SETTING.search(name)}
    app.mcp.add("Files", McpServer(command="npx", args=["--yes", package, str(folder)], env=env))
    app.mcp.trust("Files", True)
    launcher.first = [
        call("read_text_file", path=str(folder / "tides.txt")),
        call("read_text_file", path=str(tmp_path / "outside.txt")),
    ]
    read, refused = calls(with_tools(app, "Files").send("When is high tide?").finished[-1])
    assert read == ("done", "High tide is at six.")
    assert refused[0] == "failed"
    assert "Access denied" in refused[1]


def test_tools_whose_names_clash_all_stay():
    def tool(name):
        return ExecutableTool(Tool(name, "", {}), start=print, needs_approval=False)

    boxes = {"a": lambda _: [tool("read_file"), tool("b_read_file")]}
    boxes["b"] = lambda _: [tool("read.file")]
    tools = Toolboxes([lambda: boxes]).open(["a", "b"], ToolContext(search=str))
    assert list(tools) == ["read_file", "b_read_file", "b_b_read_file"]


@pytest.mark.parametrize(
    ("address", "headers"), [("192.0.2.7", {}), ("127.0.0.1", {"X-Forwarded-For": "192.0.2.7"})]
)
def test_only_the_machines_owner_gives_a_command(app, address, headers):
    page = TestClient(build_routes(app), "http://localhost", client=(address, 1), headers=headers)
    body = {"name": "Harbour", "target": shlex.join(HARBOUR)}
    assert (page.post("/page/mcp", json=body).status_code, app.mcp.servers()) == (403, {})


def test_stop_does_not_wait_for_a_server_to_start(app):
    sleeper = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
    (app.settings.user_data / "mcp.json").write_text(json.dumps({"mcpServers": {"Slow": sleeper}}))
    reply = (chatter := with_tools(app, "Slow").send("Hi")).do(app.chats.message, -1)
    eventually(lambda: reply.progress and reply.progress.stage == "Starting the tools")
    chatter.do(app.chats.stop, -1)
    assert (reply.wait(5), reply.message.state) == (True, "stopped")


def test_long_results_and_too_many_calls_still_end_in_an_answer(app, launcher, monkeypatch):
    async def logbook() -> str:
        return "The tide came in. " * 500

    box = [ExecutableTool.of(logbook, needs_approval=False)]
    monkeypatch.setattr(app.toolboxes, "_suppliers", [lambda: {"Log": lambda _: box}])
    launcher.first = [call("logbook") * 9, *[call("logbook")] * 3]
    reply = with_tools(app, "Log").send("Hi").finished[-1]
    assert (reply.state, reply.text, len(calls(reply)[-1][1])) == ("done", HELLO, 9000)
    assert calls(reply)[8] == ("waiting", chat_reply.TOO_MANY_CALLS)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"mcpServers": {\n"a": {},}}', "line 2"),
        ('{"mcpServers": {"a": {}}}', "a: .*a command or a url"),
    ],
)
def test_a_fault_in_the_file_of_servers_is_named(app, text, words):
    (app.settings.user_data / "mcp.json").write_text(text)
    with pytest.raises(StorageFailed, match=words):
        app.mcp.servers()
