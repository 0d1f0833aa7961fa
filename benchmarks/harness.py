"""Has lm-eval score two small local tasks through /v1/completions, and checks it by transformers.

Install `lm_eval[api]` and `transformers` in an environment of their own, and run
`python -m benchmarks.harness --lm-eval PATH`.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import torch
import transformers

from modules.types import Json

from . import perplexity, servers, yardstick
from .versus import models, report

QUESTIONS = [
    ("Water boils when it gets", ["hot", "cold", "dark"]),
    ("The capital of France is", ["Paris", "Rome", "a teapot"]),
    ("Zoë lit the fire with a", ["match", "fish", "火山"]),
    ("Two plus two equals", ["four", "nine", "seven hundred"]),
]
TASKS: dict[str, Json] = {
    "choices": {
        "output_type": "multiple_choice",
        "doc_to_text": "question",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    },
    "rolling": {
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "text",
        "metric_list": [{"metric": "bits_per_byte"}],
    },
}


def write_tasks(folder: Path, text: str) -> None:
    documents: dict[str, list[Json]] = {
        "choices": [{"question": question, "choices": choices} for question, choices in QUESTIONS],
        "rolling": [{"text": text}],
    }
    for name, task in TASKS.items():
        data = folder / f"{name}.jsonl"
        data.write_text("\n".join(map(json.dumps, documents[name])), encoding="utf-8")
        dataset = {"dataset_path": "json", "dataset_kwargs": {"data_files": {"test": str(data)}}}
        config = {"task": name, "test_split": "test", **dataset, **task}
        (folder / f"{name}.yaml").write_text(json.dumps(config), encoding="utf-8")


def run_lm_eval(program: Path, url: str, tokenizer: Path, folder: Path) -> list[float]:
    """Returns the log-likelihood of each choice, and then that of the text."""
    model_args = f"base_url={url}/completions,model=any,tokenizer={tokenizer}"
    command: list[object] = [program, "--model", "local-completions", "--model_args", model_args]
    command += ["--tasks", ",".join(TASKS), "--include_path", folder, "--batch_size", 4]
    command += ["--log_samples", "--output_path", folder / "results"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_DATASETS_CACHE": str(folder / "cache")}
    subprocess.run(list(map(str, command)), env=environment, cwd=folder, check=True)
    values = []
    for name in TASKS:
        [samples] = folder.rglob(f"samples_{name}_*.jsonl")
        for line in samples.read_text(encoding="utf-8").splitlines():
            values += [
                float(r[0][0] if name == "choices" else r[0]) for r in json.loads(line)["resps"]
            ]
    return values


@torch.no_grad()
def expected_values(checkpoint: Path, text: str) -> list[float]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint)
    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
    pairs = [(question, f" {choice}") for question, choices in QUESTIONS for choice in choices]
    pairs.append((tokenizer.bos_token, text))
    values = []
    for context, continuation in pairs:
        first = len(tokenizer.encode(context))
        ids = tokenizer.encode(context + continuation)
        logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
        values.append(float(logprobs[range(first - 1, len(ids) - 1), ids[first:]].sum()))
    return values


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lm-eval", type=Path, required=True, help="the program lm_eval")
    parser.add_argument("--gguf", type=Path, help="serve this file of the model, on llama.cpp")
    parser.add_argument("--threads", type=int, default=yardstick.cores())
    flags = parser.parse_args()
    checkpoint = models.smollm("135M")
    text = perplexity.text(1)[:1000]
    options = ["--threads", flags.threads, *(["--loader", "llama.cpp"] if flags.gguf else [])]
    with (
        tempfile.TemporaryDirectory() as folder,
        servers.inglenook(flags.gguf or checkpoint, *options) as server,
    ):
        write_tasks(Path(folder), text)
        url = f"http://127.0.0.1:{server.port}/v1"
        found = run_lm_eval(flags.lm_eval.absolute(), url, checkpoint, Path(folder))
    expected = expected_values(checkpoint, text)
    *gaps, _ = (abs(one - other) for one, other in zip(found, expected, strict=True))
    report.show(f"The {len(gaps)} choices are within {max(gaps):.2g} nats of transformers'.")
    report.show(f"The text has {found[-1]:.3f} nats, and {expected[-1]:.3f} in transformers.")


if __name__ == "__main__":
    main()
