"""Names, origins and limits."""

import itertools
import sys

import httpx
import psutil
import pytest

from modules.ui.server import build_routes

from ..support.servers import WITHOUT_GRADIO, Command
from .conftest import browser_at

MEGABYTE = 2**20


@pytest.mark.parametrize(
    ("options", "headers", "status"),
    [
        ({}, {"Host": "[::1]:7860"}, 200),
        ({}, {"Host": "rebound.example"}, 403),
        ({}, {"Host": "192.168.1.9"}, 403),
        ({"host": "0.0.0.0"}, {"Host": "192.168.1.9:7860"}, 200),
        ({"host": "0.0.0.0"}, {"Host": "attic.local"}, 200),
        ({"host": "0.0.0.0"}, {"Host": "rebound.example"}, 403),
        ({"allowed_hosts": ("llm.example",)}, {"Host": "LLM.example"}, 200),
        ({}, {"Origin": "http://localhost"}, 200),
        ({}, {"Origin": "http://localhost:3000"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Origin": "http://["}, 403),
    ],
)
def test_host_and_origin_are_checked(make_app, options, headers, status):
    answer = browser_at(build_routes(make_app(**options))).get("/page/models", headers=headers)
    assert answer.status_code == status
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'self'")


@pytest.mark.long
@pytest.mark.parametrize(
    ("flags", "warnings"),
    [
        ([], []),
        (["--listen"], ["There is no password", "There is no --api-key"]),
        (["--listen", "--gradio-auth", "a:b", "--api-key", "c"], ["unencrypted"]),
    ],
)
def test_listening_warns_of_what_is_open(tmp_path, flags, warnings):
    with Command("--api", *flags, "--user-data-dir", tmp_path, program=WITHOUT_GRADIO) as server:
        assert httpx.get(f"{server.page_url}/sign-in").is_redirect
        lines = [
            line
            for line in server.output.splitlines()
            if "://" not in line and "WebSocket" not in line
        ]
    assert all(words in line for words, line in zip(warnings, lines, strict=True))


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_what_is_too_large_is_refused_within_a_memory_cap(tiny_llama, tmp_path):
    flags = ["--api", "--model", tiny_llama, "--user-data-dir", tmp_path]
    with Command(*flags, program=WITHOUT_GRADIO) as server, httpx.Client(timeout=60) as client:
        api, page = server.api_url, f"{server.page_url}/page"
        question = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
        client.post(f"{api}/chat/completions", json=question).raise_for_status()
        web = psutil.Process(server.process.pid)
        web.rlimit(psutil.RLIMIT_DATA, [web.memory_info().data + 400 * MEGABYTE] * 2)

        uploads = ["documents?name=a", "composer/image?name=a", "characters/picture?name=Maud"]
        for url in (
            f"{api}/completions",
            *(f"{page}/{each}" for each in (*uploads, "composer/send")),
        ):
            for headers in ({"Content-Length": str(2**30)}, {}):
                with client.stream(
                    "POST", url, content=itertools.repeat(bytes(MEGABYTE), 1024), headers=headers
                ) as answer:
                    assert (answer.status_code, b"limit of" in answer.read()) == (413, True), url
        web.rlimit(psutil.RLIMIT_NOFILE, (100, 100))
        bulk = bytes(MEGABYTE - 1)
        files = [("files", (f"{n}.bin", bulk)) for n in range(450)]
        files += [("files", (f"{n}.dat", bulk + b"..")) for n in range(110)]
        assert '"done": true' in client.post(f"{page}/import", files=files).text
        long = client.post(f"{api}/completions", json={"prompt": "word " * 3 * MEGABYTE})
        assert long.json()["error"]["code"] == "context_length_exceeded"
        client.post(f"{api}/chat/completions", json=question).raise_for_status()
