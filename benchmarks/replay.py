"""Serves the page with a model that replays one reply, so that every chat streams the same text.

It has a real tokenizer and template. Usage: python -m benchmarks.replay DATA_FOLDER PORT
"""

import json
import math
import sys
import threading
from pathlib import Path

import uvicorn
from tokenizers import Tokenizer

from modules.app import App
from modules.callbacks import Callback, Cancel, Done, Token, Usage
from modules.settings import Settings
from modules.types import BackendRequest, DeviceConfig, ModelInfo
from modules.ui.server import build_page

from . import hub

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS_PER_SECOND = 40
PARAGRAPH = (
    "A **slow** simmer keeps the stock clear, so leave the lid off and skim it now and then. "
)
REPLY = f"## Soup\n\n{PARAGRAPH * 3}\n\n- leeks\n- salt\n\n```python\nprint(2 * pi)\n```\n\n" * 3


class ReplayBackend:
    """A backend that streams REPLY at a fixed speed, whatever the prompt."""

    alive = True
    resident_bytes = 0

    def __init__(self, folder: object, *_: object) -> None:
        assert isinstance(folder, Path)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        config = json.loads((folder / "tokenizer_config.json").read_bytes())
        self.info = ModelInfo(
            DeviceConfig("cpu", "float32"), 8192, chat_template=config["chat_template"]
        )

    def encode(self, text: str, add_special_tokens: bool, images: object = ()) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens).ids)

    def decode(self, tokens: list[int]) -> str:
        return str(self._tokenizer.decode(tokens))

    def generate(self, request: BackendRequest, callback: Callback) -> Cancel:
        cancelled = threading.Event()
        tokens = self.encode(REPLY, add_special_tokens=False)

        def play() -> None:
            for token in tokens:
                if not cancelled.wait(1 / TOKENS_PER_SECOND):
                    callback(Token(self._tokenizer.decode([token]), token))
            callback(Done("stop", Usage(len(request.prompt), 0, len(tokens))))

        threading.Thread(target=play).start()
        return cancelled.set

    def close(self) -> None:
        self.alive = False


if __name__ == "__main__":
    folder = str(hub.download(MODEL))
    app = App(Settings(user_data=Path(sys.argv[1]), model=folder), ReplayBackend)
    # It is the page that is measured, so the model writes no summaries meanwhile.
    app.models.background.idle_seconds = math.inf
    app.load_first_model()
    uvicorn.run(build_page(app), port=int(sys.argv[2]), log_level="warning")
