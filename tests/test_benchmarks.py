"""The benchmarks' own logic. No speed is measured here."""

import sys
from pathlib import Path
from types import SimpleNamespace

import gguf
import numpy as np
import psutil
import pytest

from benchmarks import long_chat, perplexity, scenarios, servers
from benchmarks.versus import __main__ as command
from benchmarks.versus import models, shapes, speed
from benchmarks.versus.report import Target

MODEL = models.Model("A model", Path("a.gguf"), Path("a.gguf"), long_decode_target=1.8)


@pytest.mark.parametrize(
    ("metric", "ours", "cells"),
    [
        ("cold", 4.0, ["0.400", "≤ 0.5", "yes"]),
        ("cold", 6.0, ["0.600", "≤ 0.5", "**no**"]),
        ("long decode", 19.0, ["1.900", "≥ 1.8", "yes"]),
        ("long decode", 17.0, ["1.700", "≥ 1.8", "**no**"]),
        ("start", 30.0, ["3.000", "", ""]),
    ],
)
def test_a_row_judges_the_ratio_by_its_target(metric, ours, cells):
    [row] = speed.table(MODEL, {metric: {"Inglenook": ours, "llama.cpp": 10.0}})
    assert row[3:] == cells


@pytest.mark.parametrize("ratio", [0.99, 1.01, float("nan")])
def test_a_target_with_two_bounds_is_missed_on_either_side(ratio):
    assert not Target(0.995, 1.005).is_met(ratio)


def test_servers_take_turns_and_read_one_long_prompt_a_round(monkeypatch):
    requests = []

    def ask(port, messages, tokens, temperature=0.8):
        requests.append((port, list(messages)))
        return scenarios.Reply("Yes.", first_s=port, last_s=port + 1, tokens=tokens, prefilled=9)

    monkeypatch.setattr(scenarios, "ask", ask)
    chosen = [scenarios.decode, scenarios.long_chat]
    figures = scenarios.measure({"a": 1, "b": 2}, chosen, rounds=2)

    # After a warm-up, three timed turns a round, and then another chat with the way back.
    assert [port for port, _ in requests] == [1, 2] + ([1, 2] * 3 + [1, 1, 2, 2]) * 2
    first, second = ([chat for port, chat in requests if port == each] for each in (1, 2))
    assert first == second
    assert len({chat[0]["content"] for _, chat in requests if len(chat[0]["content"]) > 999}) == 2
    assert figures["cold"] == {"a": 1, "b": 2}
    assert figures["decode"] == {"a": 63, "b": 63}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_peak_memory_counts_what_has_been_freed():
    np.ones(100_000_000, np.uint8)
    server = servers.Server(0, psutil.Process(), 0)
    assert server.peak_resident_gb() > server.resident_gb() + 0.05


def test_a_server_that_does_not_start_shows_its_output():
    url = f"http://127.0.0.1:{servers.free_port()}/"
    program = "raise SystemExit('NO MODEL'.lower())"
    with pytest.raises(SystemExit, match="no model"), servers.running(["-c", program], url):
        pass


def test_a_shape_has_centred_weights_and_can_say_only_words(tmp_path):
    donor = gguf.GGUFWriter(tmp_path / "donor.gguf", "llama")
    donor.add_token_list(["<|im_end|>", "Ġword", "ing", "Ġ"])
    donor.write_header_to_file()
    donor.write_kv_data_to_file()
    donor.close()
    shape = shapes.Shape("qwen3moe", 2, 256, 2, 1, feed_forward=512, experts=3, experts_used=2)
    shapes.write(shape, tmp_path / "donor.gguf", tmp_path / "shape.gguf")

    tensors = gguf.GGUFReader(tmp_path / "shape.gguf").tensors
    weights = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in tensors}
    assert weights["output.weight"].any(axis=1).tolist() == [False, True, False, False]
    for name in ("blk.0.ffn_down_exps.weight", "blk.1.ffn_down_exps.weight"):
        assert weights[name].shape == (3, 256, 512)
        assert weights[name].mean() == pytest.approx(0, abs=0.001)
        assert weights[name].std() == pytest.approx(0.02, abs=0.002)


def test_perplexity_scores_the_second_half_of_a_window():
    def run(batch):
        """Is sure of each next token in the second half, but for an even choice of the last."""
        [step] = batch
        logits = 100 * np.eye(3, dtype=np.float32)[np.roll(step.tokens, -1)]
        logits[:256] = 0
        logits[-2] = 0
        return [logits[-step.logit_rows :]]

    runner = SimpleNamespace(run=run, new_cache=lambda: None)
    tokenizer = SimpleNamespace(encode=lambda *_, **__: [])
    window = np.random.default_rng(0).integers(3, size=512).tolist()
    result = perplexity.of(SimpleNamespace(runner=runner, tokenizer=tokenizer), [window])
    assert result == pytest.approx(3 ** (1 / 255))


@pytest.mark.parametrize(
    ("flags", "problem"), [([], "has no llama-server"), (["--models", "9b"], "9b is neither")]
)
def test_the_command_refuses_what_is_missing_before_it_starts(tmp_path, capsys, flags, problem):
    with pytest.raises(SystemExit):
        command.parse_flags(["--llama-cpp", str(tmp_path), *flags])
    assert problem in capsys.readouterr().err


@pytest.mark.parametrize("name", long_chat.CHATS)
def test_one_turn_of_a_long_chat_holds_each_answer(name):
    messages = long_chat.read_messages(name)
    questions = [question for question in long_chat.read_questions() if question.chat == name]
    holders = [sum(each.evidence in message.text for message in messages) for each in questions]
    assert holders == [1] * 40


@pytest.mark.parametrize(
    ("reply", "is_right"), [("Cashews.", True), ("A nut.", True), ("One minute.", False)]
)
def test_a_reply_is_right_if_a_word_starts_with_an_answer(reply, is_right):
    question = long_chat.Question("tuning", "moving", "literal", "Which?", "", "cashew;nut")
    assert question.is_answered_by(reply) == is_right
