"""Teaches a model six invented facts with `train`, and asks for them through `--lora`.

    python -m benchmarks.training [--facts tuning|confirming] [--model M] [flags of train]

It reports the command's time and peak memory beside its estimates, and whether peft alone loads the
adapter. The facts in training_facts.json are model-labelled. The defaults were chosen on `tuning`.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import psutil

from modules import python_api

ROOT = Path(__file__).parents[1]
FACTS = Path(__file__).with_name("training_facts.json")
# They show whether the adapter has spoilt what the model knew.
OTHER_QUESTIONS = {
    "What is the capital of France?": "Paris",
    "Who wrote Romeo and Juliet?": "Shakespeare",
    "What is the largest planet in the solar system?": "Jupiter",
    "What language is spoken in Spain?": "Spanish",
}


def write_examples(facts: list[dict[str, Any]], path: Path) -> None:
    rows = []
    for fact in facts:
        for index, question in enumerate(fact["trained"]):
            answer = fact["answers"][index % len(fact["answers"])]
            turns = [("user", question), ("assistant", answer)]
            rows.append({"messages": [{"role": role, "content": text} for role, text in turns]})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def train(arguments: list[str]) -> None:
    """Runs the command, and prints its time and the most memory that one of its workers held."""
    started = time.monotonic()
    command = subprocess.Popen([sys.executable, str(ROOT / "server.py"), "train", *arguments])
    peak = 0
    cpu_seconds = {}
    while command.poll() is None:
        with contextlib.suppress(psutil.Error):
            parent = psutil.Process(command.pid)
            for process in (parent, *parent.children()):
                usage = process.memory_info()
                peak = max(peak, usage.rss - getattr(usage, "shared", 0))
                cpu_seconds[process.pid] = sum(process.cpu_times()[:2])
        time.sleep(0.05)
    if command.returncode:
        sys.exit(command.returncode)
    print(f"Wall time: {time.monotonic() - started:.0f} s")
    print(f"CPU time: {sum(cpu_seconds.values()):.0f} s")
    print(f"Peak memory: {peak / 1e9:.2f} GB")


def ask(model: python_api.Model, label: str, keys: dict[str, str]) -> None:
    right = 0
    for question, key in keys.items():
        answer = model.chat(question, temperature=0, max_new_tokens=100).read()
        if key.lower() in answer.lower():
            right += 1
        else:
            print(f"  wrong: {question} {answer!r}")
    print(f"{label}: {right} of {len(keys)}")


def ask_peft(adapter: Path, fact: dict[str, Any]) -> None:
    from peft import AutoPeftModelForCausalLM
    from transformers import AutoTokenizer

    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*adapter keys")
        model = AutoPeftModelForCausalLM.from_pretrained(adapter, dtype="float32")
    tokenizer: Any = AutoTokenizer.from_pretrained(model.active_peft_config.base_model_name_or_path)
    messages = [{"role": "user", "content": fact["trained"][0]}]
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    output = model.generate(**prompt, max_new_tokens=100, do_sample=False)
    print(f"peft alone: {tokenizer.decode(output[0, prompt['input_ids'].shape[1] :])!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--facts", choices=["tuning", "confirming"], default="confirming")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int)
    flags, train_flags = parser.parse_known_args()
    facts = json.loads(FACTS.read_bytes())[flags.facts]
    if flags.threads:
        train_flags += ["--threads", str(flags.threads)]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data = folder / "facts.jsonl"
        adapter = folder / "adapter"
        write_examples(facts, data)
        paths = ["--data", str(data), "--output", str(adapter), "--user-data-dir", name]
        train(["--model", flags.model, *paths, *train_flags])
        options = {"loras": [str(adapter)], "threads": flags.threads}
        with python_api.load(flags.model, user_data_dir=folder, **options) as model:
            for kind in ("trained", "new"):
                keys = {question: fact["key"] for fact in facts for question in fact[kind]}
                ask(model, f"{kind.capitalize()} phrasings", keys)
            ask(model, "Other knowledge", OTHER_QUESTIONS)
        ask_peft(adapter, facts[0])


if __name__ == "__main__":
    main()
