"""Measures what a saved cache gains after a restart, and what saving it costs a reply."""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from modules.app import App
from modules.callbacks import Token
from modules.chat.cursor import ChatCursor
from modules.chat.replies.job import ReplyJob
from modules.engine.core.disk.disk_cache import DiskCache
from modules.engine.core.scheduler import Scheduler
from modules.engine.runners.base import Cache, SavingRunner
from modules.library.saved_caches import SavedCaches
from modules.owners import LOCAL_OWNER as OWNER
from modules.params import Sampling
from modules.settings import Settings
from modules.store.records import ChatSettings, ReplyDetails
from modules.types import BackendRequest, LoadOptions

from . import hub, in_process, scenarios

CHAT_SETTINGS = ChatSettings(sampling={"max_new_tokens": 8})
REPLY_TOKENS = 100


def restart_and_send(
    settings: Settings, chat_id: str | None, text: str
) -> tuple[str, ReplyDetails]:
    """Starts the app and its model, and returns the chat's id and the details of one reply."""
    with contextlib.closing(App(settings)) as app:
        loading = app.load_first_model()
        assert loading
        loading.result()
        chat_id = app.chat_service.send(OWNER, ChatCursor(chat_id), CHAT_SETTINGS, text, "", ())
        reply = app.chats.message(OWNER, chat_id, app.chats.open(OWNER, chat_id).messages[-1].id)
        if isinstance(reply, ReplyJob):
            reply.future.result()
        return chat_id, app.chats.open(OWNER, chat_id).messages[-1].details


def show_first_tokens(model: Path, sentences: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = LoadOptions(device="cpu", context_length=8192, loader="inglenook")
        settings = Settings(Path(folder), model=str(model), load=options)
        diary = scenarios.diary(random.Random(0), sentences)
        chat_id, cold = restart_and_send(settings, None, diary)
        _, resumed = restart_and_send(settings, chat_id, "Who painted the clock?")
        size = SavedCaches.of(settings).size()
    assert cold.first_token_seconds and resumed.first_token_seconds
    print(f"Cold: {cold.prompt_tokens:,} tokens in {cold.first_token_seconds:.2f} s.")
    print(
        f"After a restart: {resumed.cached_tokens:,} of {resumed.prompt_tokens:,} tokens from "
        f"{size / 1e6:,.0f} MB on disk, in {resumed.first_token_seconds:.2f} s, which is "
        f"{resumed.first_token_seconds / cold.first_token_seconds:.1%} of the cold time."
    )


class TimedDiskCache(DiskCache):
    seconds = 0.0

    def save(self, request: BackendRequest, cache: Cache) -> None:
        started = time.perf_counter()
        super().save(request, cache)
        self.seconds += time.perf_counter() - started


def show_saving_cost(path: Path, history_tokens: int, rounds: int = 3) -> None:
    """Saving runs between steps, so its time is just what it adds to a reply's."""
    model = replace(in_process.load(path, context_length=8192), speculative_decoding=False)
    assert isinstance(model.runner, SavingRunner)
    rng = random.Random(0)
    tokens = [rng.randrange(100, 1000) for _ in range(history_tokens)]
    shares = []
    with tempfile.TemporaryDirectory() as folder:
        saved = SavedCaches(Path(folder), budget_bytes=2**40)
        saved.allow("chat")
        disk = TimedDiskCache(saved, model.runner, "model")
        scheduler = Scheduler(model, parallel=1, disk=disk)
        for _ in range(1 + rounds):  # the first reads the history
            sampling = Sampling(seed=0, max_new_tokens=REPLY_TOKENS)
            request = BackendRequest(tokens, sampling, True, chat_id="chat", saves_cache=True)
            events: list[object] = []
            scheduler.add(0, request, events.append)
            disk.seconds = 0
            started = time.perf_counter()
            while scheduler.busy:
                scheduler.step()
            shares.append(disk.seconds / (time.perf_counter() - started - disk.seconds))
            tokens = tokens + [
                event.id for event in events if isinstance(event, Token) and event.id is not None
            ]
    print(f"Saving adds {shares[0]:.1%} to reading {history_tokens:,} tokens and replying.")
    print(f"It adds {statistics.median(shares[1:]):.1%} to a later reply of {REPLY_TOKENS} tokens.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a checkpoint or GGUF (default: SmolLM2-360M)")
    parser.add_argument("--sentences", type=int, default=425, help="425 make about 4,000 tokens")
    flags = parser.parse_args()
    model = flags.model or hub.download("HuggingFaceTB/SmolLM2-360M-Instruct")
    show_first_tokens(model.absolute(), flags.sentences)
    show_saving_cost(model, 4000)


if __name__ == "__main__":
    main()
