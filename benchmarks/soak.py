"""A soak test: clients stream, cancel and switch models. Any error, mix-up or leak fails it.

A grammar constrains each reply to a text of its own, so a word from another reply would show.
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

from . import hub, yardstick
from .servers import free_port, inglenook, workers_of

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CLIENTS = 16
CANCEL_SHARE = 0.3
SWITCH_SECONDS = 30
SAMPLE_SECONDS = 2
GROWTH_ALLOWED = 1.1
MEASURES = ("resident MB", "threads", "file handles")


def _events(response: httpx.Response) -> Iterator[Any]:
    lines = response.raise_for_status().iter_lines()
    return (json.loads(line[5:]) for line in lines if line.startswith("data: {"))


def through_api(client: httpx.Client, wanted: str, cancel_after: int | None) -> str:
    """Asks the API for the text `wanted`, and returns what arrives before any cancel."""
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
    """Asks the page's routes for the text `wanted`, and returns the reply that is saved."""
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


def run_client(number: int, page: str, api: str, deadline: float) -> Counter[str]:
    """Runs one client until the deadline, and counts how its replies ended."""
    rng = random.Random(number)
    outcomes = Counter[str]()
    ask, url = (through_page, page) if number % 2 else (through_api, api)
    with httpx.Client(base_url=url, timeout=300, trust_env=False) as client:
        while time.monotonic() < deadline:
            wanted = f"{rng.getrandbits(24):x} for client {number} and no other. " * 2
            cancel_after = rng.randrange(12) if rng.random() < CANCEL_SHARE else None
            try:
                text = ask(client, wanted, cancel_after)
            except (httpx.HTTPError, RuntimeError) as error:
                outcomes[f"FAULT: {error!r}"] += 1
                continue
            if text == wanted:
                outcomes["whole"] += 1
            elif cancel_after is not None and wanted.startswith(text):
                outcomes["cancelled"] += 1
            else:
                outcomes[f"FAULT: {text!r}"] += 1
    return outcomes


def keep_switching(page: str, names: list[str], deadline: float) -> Counter[str]:
    """Loads the models in turn until the deadline, and counts how the switches ended."""
    outcomes = Counter[str]()
    turns = itertools.cycle(names)
    while time.monotonic() + SWITCH_SECONDS < deadline:
        name = next(turns)
        httpx.post(f"{page}/page/models/load", json={"name": name}, timeout=60)
        time.sleep(SWITCH_SECONDS)
        status = httpx.get(f"{page}/page/models", timeout=60).json()
        outcomes["switches" if status["loaded"]["name"] == name else f"FAULT: {status}"] += 1
    return outcomes


def watch(web: psutil.Process, deadline: float) -> list[tuple[float, ...]]:
    """Samples the web process's MEASURES until the deadline.

    Workers are left out. Each switch ends one, so only their number can grow.
    """
    samples: list[tuple[float, ...]] = []
    while time.monotonic() < deadline:
        samples.append((web.memory_info().rss / 1e6, web.num_threads(), web.num_fds()))
        time.sleep(SAMPLE_SECONDS)
    return samples


def is_flat(samples: list[tuple[float, ...]]) -> bool:
    """Returns whether no measure has grown by more than GROWTH_ALLOWED.

    It compares the last fifth of the samples with the second, by when both models have run.
    """
    fifth = len(samples) // 5
    verdicts = []
    for name, values in zip(MEASURES, zip(*samples, strict=True), strict=True):
        early = statistics.median(values[fifth : 2 * fifth])
        late = statistics.median(values[-fifth:])
        print(f"{name}: {early:.0f} early, {late:.0f} late, {max(values):.0f} at most")
        verdicts.append(late <= early * GROWTH_ALLOWED)
    return all(verdicts)


def main(minutes: float) -> None:
    port = free_port()
    model = hub.download(MODEL)
    with tempfile.TemporaryDirectory() as folder:
        yardstick.convert(model, Path(folder, "soak.gguf"), "Q8_0")
        with (
            inglenook(model, "--model-dir", folder, "--listen-port", str(port)) as server,
            ThreadPoolExecutor(CLIENTS + 1) as pool,
        ):
            page = f"http://127.0.0.1:{port}"
            api = f"http://127.0.0.1:{server.port}"
            first = httpx.get(f"{page}/page/models").json()["selected"]
            deadline = time.monotonic() + 60 * minutes
            futures = [pool.submit(run_client, n, page, api, deadline) for n in range(CLIENTS)]
            futures.append(pool.submit(keep_switching, page, ["soak.gguf", first], deadline))
            samples = watch(server.process, deadline)
            outcomes = sum((future.result() for future in futures), Counter[str]())
            workers = len(workers_of(server.process))
    print(*(f"{count:6} {what}" for what, count in outcomes.most_common()), sep="\n")
    print(f"workers left: {workers}")
    if not is_flat(samples) or workers != 1 or any("FAULT" in outcome for outcome in outcomes):
        raise SystemExit("The soak has failed.")


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 10)
