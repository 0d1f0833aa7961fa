"""Clients stream, cancel and switch models for minutes. Fails on any error, mix-up or growth.

Each reply is held by a grammar to a text of its own, so a word from another reply would show.
Usage: python -m benchmarks.soak [MINUTES]
"""

import itertools
import json
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx
import psutil
from huggingface_hub import snapshot_download

from . import yardstick
from .servers import free_port, inglenook

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS, CANCEL_SHARE, SWITCH_SECONDS, SAMPLE_SECONDS = 16, 0.3, 30, 2
GROWTH_ALLOWED = 1.1
MEASURES = ("resident MB", "threads", "file handles")


def _events(response: httpx.Response) -> Iterator[Any]:
    lines = response.raise_for_status().iter_lines()
    return (json.loads(line[5:]) for line in lines if line.startswith("data: {"))


def through_api(client: httpx.Client, wanted: str, cancel_after: int | None) -> str:
    messages = [{"role": "user", "content": f"Say: {wanted}"}]
    body = {"messages": messages, "grammar_string": f'root ::= "{wanted}"', "stream": True}
    text = ""
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        for event in itertools.islice(_events(response), cancel_after):
            if "error" in event:
                raise RuntimeError(event["error"]["message"])
            text += event["choices"][0]["delta"].get("content") or ""
    return text


def through_page(client: httpx.Client, wanted: str, cancel_after: int | None) -> str:
    settings = {"output_kind": "gbnf", "output_source": f'root ::= "{wanted}"'}
    body = {"place": {}, "text": f"Say: {wanted}", "settings": settings}
    chat = client.post("/page/composer/send", json=body).raise_for_status().json()
    path = f"/page/chats/{chat['id']}/messages/{chat['head']}"
    with client.stream("GET", f"{path}/events") as response:
        for number, _ in enumerate(_events(response)):
            if number == cancel_after:
                client.post(f"{path}/stop").raise_for_status()
    reply = client.get(f"/page/chats/{chat['id']}").json()["messages"][-1]
    if reply["state"] == "error":
        raise RuntimeError(reply["details"]["ending"])
    return str(reply["text"])


def converse(number: int, page: str, api: str, until: float) -> Counter[str]:
    chance, outcomes = random.Random(number), Counter[str]()
    ask, url = (through_page, page) if number % 2 else (through_api, api)
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        while time.monotonic() < until:
            wanted = f"{chance.getrandbits(24):x} for client {number} and no other. " * 2
            cancel_after = chance.randrange(12) if chance.random() < CANCEL_SHARE else None
            try:
                text = ask(client, wanted, cancel_after)
            except (httpx.HTTPError, RuntimeError) as error:
                outcomes[f"FAULT: {error!r}"] += 1
                continue
            was_cut = cancel_after is not None and wanted.startswith(text)
            outcomes[
                "whole" if text == wanted else "cancelled" if was_cut else f"FAULT: {text!r}"
            ] += 1
    return outcomes


def keep_switching(page: str, names: list[str], until: float) -> Counter[str]:
    outcomes, turns = Counter[str](), itertools.cycle(names)
    while time.monotonic() + SWITCH_SECONDS < until:
        httpx.post(f"{page}/page/models/load", json={"name": (name := next(turns))}, timeout=60)
        time.sleep(SWITCH_SECONDS)
        status = httpx.get(f"{page}/page/models", timeout=60).json()
        outcomes["switches" if status["loaded"]["name"] == name else f"FAULT: {status}"] += 1
    return outcomes


def watch(web: psutil.Process, until: float) -> list[tuple[float, ...]]:
    """The server's own use. Each switch ends a worker, so only their number can grow."""
    samples: list[tuple[float, ...]] = []
    while time.monotonic() < until:
        samples.append((web.memory_info().rss / 1e6, web.num_threads(), web.num_fds()))
        time.sleep(SAMPLE_SECONDS)
    return samples


def is_flat(samples: list[tuple[float, ...]]) -> bool:
    """The second fifth of the time, when both models have run, against the last."""
    fifth, verdicts = len(samples) // 5, []
    for name, values in zip(MEASURES, zip(*samples, strict=True), strict=True):
        early, late = (statistics.median(v) for v in (values[fifth : 2 * fifth], values[-fifth:]))
        print(f"{name}: {early:.0f} early, {late:.0f} late, {max(values):.0f} at most")
        verdicts.append(late <= early * GROWTH_ALLOWED)
    return all(verdicts)


def main(minutes: float) -> None:
    files, port = ["*.json", "model.safetensors"], free_port()
    model = Path(snapshot_download(MODEL, allow_patterns=files, ignore_patterns="*/*"))
    with tempfile.TemporaryDirectory() as folder:
        yardstick.convert(model, Path(folder, "soak.gguf"), "Q8_0")
        with (
            inglenook(model, "--model-dir", folder, "--listen-port", str(port)) as server,
            ThreadPoolExecutor(CLIENTS + 1) as pool,
        ):
            page, api = (f"http://127.0.0.1:{each}" for each in (port, server.port))
            first = httpx.get(f"{page}/page/models").json()["selected"]
            until = time.monotonic() + 60 * minutes
            work = [pool.submit(converse, n, page, api, until) for n in range(CLIENTS)]
            work.append(pool.submit(keep_switching, page, ["soak.gguf", first], until))
            samples = watch(server.process, until)
            outcomes = sum((each.result() for each in work), Counter[str]())
            workers = len(server.process.children(recursive=True))
    print(*(f"{count:6} {what}" for what, count in outcomes.most_common()), sep="\n")
    print(f"workers left: {workers}")
    if not is_flat(samples) or workers != 1 or any("FAULT" in each for each in outcomes):
        raise SystemExit("The soak has failed.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
