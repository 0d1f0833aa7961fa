"""The worker that computes embeddings, with sentence-transformers models."""

import json
import os
import queue
from functools import cache
from pathlib import Path
from typing import Any

from ...callbacks import Failed
from ...errors import BrokenModel, summarise
from .embedding_messages import Embed
from .startup import begin

BATCH = 16
DEFAULT_WINDOW = 512


class Encoder:
    """Runs an embedding model with transformers, and pools as its configuration says."""

    def __init__(self, folder: Path) -> None:
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, local_files_only=True)
        self._model = transformers.AutoModel.from_pretrained(
            folder, local_files_only=True, dtype="float32"
        ).eval()
        self._pooling = _read_config(folder / "1_Pooling" / "config.json")
        window = _read_config(folder / "sentence_bert_config.json").get("max_seq_length")
        self._window = min(window or DEFAULT_WINDOW, self._tokenizer.model_max_length)

    def embed(self, texts: list[str]) -> tuple[Any, int]:
        """Returns a vector for each text, and the number of tokens in all of them.

        A vector is the sum of the text's windows, weighted by their lengths. It is not normalised.
        """
        import torch

        encoded = self._tokenizer(
            texts, truncation=True, max_length=self._window, return_overflowing_tokens=True
        )
        windows = sorted(
            zip(encoded["input_ids"], encoded["overflow_to_sample_mapping"], strict=True),
            key=lambda window: len(window[0]),  # similar lengths need little padding
        )
        sums = torch.zeros(len(texts), self._model.config.hidden_size)
        with torch.inference_mode():
            for start in range(0, len(windows), BATCH):
                ids, text_indexes = zip(*windows[start : start + BATCH], strict=True)
                sums.index_add_(0, torch.tensor(text_indexes), self._weighted_embeddings(list(ids)))
        return sums.numpy(), sum(len(ids) for ids, _ in windows)

    def _weighted_embeddings(self, ids: list[list[int]]) -> Any:
        """Returns each window's pooled embedding, multiplied by its length in tokens."""
        batch = self._tokenizer.pad({"input_ids": ids}, padding_side="right", return_tensors="pt")
        states = self._model(**batch).last_hidden_state
        mask = batch["attention_mask"][..., None]
        lengths = mask.sum(1)
        if self._pooling.get("pooling_mode_cls_token"):
            return states[:, 0] * lengths
        if self._pooling.get("pooling_mode_lasttoken"):
            return states[range(len(ids)), lengths[:, 0] - 1] * lengths
        return (states * mask).sum(1)


def _read_config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def main() -> None:
    # It often runs beside a reply, from which threads that spin while they wait would take cores.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    channel, _, listener = begin()
    inbox: queue.SimpleQueue[Embed] = queue.SimpleQueue()
    listener.handle = inbox.put
    encoder_in = cache(Encoder)
    channel.send(True)
    while True:
        request = inbox.get()
        try:
            channel.send(encoder_in(request.folder).embed(request.texts))
        except Exception as error:
            channel.send(Failed(BrokenModel(f"The embedding model failed: {summarise(error)}.")))
            return


if __name__ == "__main__":
    main()
