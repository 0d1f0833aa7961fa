"""Which tokens are learnt, after which prompt."""

import pickle
import re
from dataclasses import replace

import pytest

from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.modes import ChatFormat
from modules.chat.prompt.turns import Turn
from modules.engine.tokenizer import Tokenizer
from modules.generation.output.reasoning import ReasoningSplitter
from modules.lab.training.dataset import DatasetRequest, build_dataset, spans_of
from modules.lab.training.encoding import Encoder
from modules.lab.training.examples import Example
from modules.lab.training.schedule import build_schedule, default_epochs
from modules.store.records import ChatSettings
from modules.types import DeviceConfig, ModelInfo

from ..conftest import samples
from ..support import tiny_models
from ..support.chatting import ME, Chatter

CHATML = ChatFormat("instruct", ChatTemplate(tiny_models.CHATML))
# Like Qwen3, it writes the reasoning of the last turn alone.
REWRITING = (
    "{% for m in messages %}<s>{{ m.role }}\n"
    "{% if loop.last and m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>"
    "{% endif %}{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)
# Like QwQ, it opens a thought that a finished turn does not have.
OPENING_A_THOUGHT = tiny_models.CHATML.replace("<s>assistant\n", "<s>assistant\n<think>\n")
WITHOUT_SYSTEM_ROLE = (
    "{% if messages[0].role == 'system' %}{{ raise_exception('No') }}{% endif %}"
    + tiny_models.CHATML
)
END_TOKENS = [
    *("<|im_end|>", "<end_of_turn>", "<turn|>", "<|eot_id|>", "<|return|>", "<|user|>"),
    *("<|observation|>", "<|call|>"),
]


def tokenizer_with(end_texts=()):
    source = tiny_models.byte_tokenizer()
    source.add_tokens(list(end_texts), special_tokens=True)
    return Tokenizer(source, [source.convert_tokens_to_ids(list(end_texts))])


@pytest.fixture(scope="module")
def tokenizer():
    return tokenizer_with()


INFO = ModelInfo(DeviceConfig("cpu", "float32"), 4096)


def conversation(*texts, system=None):
    turns = [Turn("system", system, is_pinned=True)] if system else []
    turns += [Turn("assistant" if index % 2 else "user", text) for index, text in enumerate(texts)]
    replies = [index for index, turn in enumerate(turns) if turn.role == "assistant"]
    return Example("line 1", turns, frozenset(replies))


def prompts_and_replies(tokenizer, example, chat_format=CHATML, max_length=4096):
    """Returns each learnt run of text, with all that the model reads before it."""
    pairs = []
    for encoded in Encoder(tokenizer, INFO, max_length).encode(example, chat_format):
        assert len(encoded.sequence.tokens) <= max_length
        read = ""
        for text, is_learnt in spans_of(encoded.sequence, tokenizer):
            if is_learnt:
                pairs.append((read, text))
            read += text
    return pairs


def test_only_replies_and_their_end_tokens_are_learnt_in_one_sequence(tokenizer):
    [encoded] = Encoder(tokenizer, INFO, 4096).encode(conversation("a", "b", "c", "d"), CHATML)
    assert spans_of(encoded.sequence, tokenizer) == [
        ("<s>user\na</s>\n<s>assistant\n", False),
        ("b</s>", True),
        ("\n<s>user\nc</s>\n<s>assistant\n", False),
        ("d</s>", True),
    ]


@pytest.mark.parametrize(
    ("source", "written"),
    [
        (REWRITING, "<think></think>{}</s>"),
        (OPENING_A_THOUGHT, "\n</think>\n\n{}</s>"),
        (WITHOUT_SYSTEM_ROLE, "{}</s>"),
        (tiny_models.CHATML.replace("add_generation_prompt", "true"), "{}</s>"),
    ],
    ids=["rewriting", "opening a thought", "without a system role", "always opening a reply"],
)
def test_each_reply_follows_the_prompt_that_the_template_gives_for_it(tokenizer, source, written):
    template = ChatTemplate(source, is_sandboxed=False)
    example = conversation("a", "b", "c", "d", system="Rules")
    assert prompts_and_replies(tokenizer, example, ChatFormat("instruct", template)) == [
        (template.render(example.turns[:2])[0], written.format("b")),
        (template.render(example.turns[:4])[0], written.format("d")),
    ]


@pytest.mark.parametrize("thinking", [True, False])
@pytest.mark.parametrize("path", samples("chat-templates/*.jinja"))
def test_with_real_templates_a_chat_would_show_just_the_reply(path, thinking):
    source = path.read_text(encoding="utf-8")
    ends = [text for text in END_TOKENS if text in source]
    if "Phi" in path.name:
        ends = ["<|end|>"]
    if "DeepSeek" in path.name:
        ends = ["<｜end▁of▁sentence｜>"]
    ends = ends or ["</s>"]
    tokenizer = tokenizer_with(ends)
    template = ChatTemplate(
        source, special_tokens=tokenizer.special_tokens, thinking=thinking, is_sandboxed=False
    )
    example = conversation("First?", "One.", "Second?", "Two.", system="Rules")
    pairs = prompts_and_replies(tokenizer, example, ChatFormat("instruct", template))
    for (prompt, reply), index in zip(pairs, (2, 4), strict=True):
        expected_prompt, start = template.render(example.turns[:index])
        assert prompt == expected_prompt
        words, _, rest = re.split(f"({'|'.join(map(re.escape, ends))})", reply)
        assert rest == ""
        reasoning, answer = ReasoningSplitter(start, prompt).add(words)
        assert reasoning.strip() == ""
        assert answer.strip() == example.turns[index].text


@pytest.mark.parametrize("mode", ["instruct", "chat-instruct", "chat"])
def test_the_prompt_is_the_one_that_the_chat_sends(app, tokenizer, mode):
    folder = app.settings.user_data / "characters"
    folder.mkdir(parents=True, exist_ok=True)
    card = "name: Ada\ncontext: '{{char}} keeps bees.'\ngreeting: Good day\n"
    (folder / "Ada.yaml").write_text(card, encoding="utf-8")
    settings = ChatSettings(system_prompt="Be kind.", authors_note="It rains.", mode=mode)
    chat = Chatter(app, settings=settings, character="Ada").insert("user", "Hi")
    sent = chat.prompt().text
    chat.insert("assistant", "Ho")
    [example] = app.training.chats.read(ME, [chat.id]).examples
    example = pickle.loads(pickle.dumps(example))  # as the worker gets it
    chat_format = app.templates.chat_format(ME, "alpha", app.models.status().info, example.options)
    [(prompt, reply)] = prompts_and_replies(tokenizer, example, chat_format)
    assert "Ada keeps bees." in prompt
    assert prompt.removeprefix("<s>") == sent
    assert reply.split()[0].removesuffix("</s>") == "Ho"


def test_an_example_gains_no_system_prompt_on_its_way_to_the_worker(tokenizer):
    example = pickle.loads(pickle.dumps(conversation("a", "b")))
    assert prompts_and_replies(tokenizer, example) == [("<s>user\na</s>\n<s>assistant\n", "b</s>")]


def test_reasoning_is_learnt_unless_thinking_is_off(tokenizer):
    example = conversation("a", "b")
    example = replace(example, turns=[example.turns[0], Turn("assistant", "b", "Hmm")])
    replies = []
    for thinking in (True, False):
        chat_format = ChatFormat("instruct", ChatTemplate(REWRITING, thinking=thinking))
        replies += [reply for _, reply in prompts_and_replies(tokenizer, example, chat_format)]
    assert replies == ["<think>Hmm</think>b</s>", "<think></think>b</s>"]


def test_a_long_chat_is_split_so_that_each_reply_is_learnt_once_with_its_question(tokenizer):
    texts = [f"{kind} {number}" for number in range(30) for kind in ("Question", "Answer")]
    pairs = prompts_and_replies(tokenizer, conversation(*texts, system="Rules"), max_length=300)
    assert [reply for _, reply in pairs] == [f"{text}</s>" for text in texts[1::2]]
    for number, (prompt, _) in enumerate(pairs):
        assert prompt.startswith("<s>system\nRules")
        assert prompt.endswith(f"Question {number}</s>\n<s>assistant\n")


@pytest.mark.parametrize("is_chat", [True, False])
def test_a_text_that_is_too_long_is_learnt_whole_in_windows(tokenizer, is_chat):
    text = " ".join(map(str, range(100)))
    example = conversation("Count", text) if is_chat else Example("a.txt", text=text)
    pairs = prompts_and_replies(tokenizer, example, max_length=64)
    assert "".join(reply for _, reply in pairs) == f"{text}</s>"
    assert all(prompt.startswith("<s>") for prompt, _ in pairs)


def dataset_of(tokenizer, answers, max_length=256):
    examples = [(conversation(f"Q{n}", answer), CHATML) for n, answer in enumerate(answers)]
    return build_dataset(DatasetRequest(examples, max_length), tokenizer, INFO, lambda _: None)


def read_in(steps):
    return [index for step in steps for batch in step for index in batch]


def test_a_reply_that_loses_part_of_its_prompt_is_named(tokenizer):
    [note] = dataset_of(tokenizer, ["x" * 100], max_length=64).notes
    assert note.startswith("line 1: a reply and its question take more than 64 tokens")


def test_one_example_trains_without_validation(tokenizer):
    dataset = dataset_of(tokenizer, ["Yes"])
    schedule = build_schedule(dataset, default_epochs(dataset), 1024)
    assert schedule.steps == [[[0]]] * 30
    assert schedule.validation_steps == []


@pytest.mark.parametrize("epochs", [1, 12])
def test_a_small_set_holds_back_what_others_repeat_and_learns_it_last(tokenizer, epochs):
    answers = [*"abcdefghijklmnop", "X", "X", "Y", "Y"]
    dataset = dataset_of(tokenizer, answers)
    assert sorted(answers[index] for index in dataset.held_back) == ["X", "Y"]
    schedule = build_schedule(dataset, epochs, 1024)
    while_validating = read_in(schedule.steps[: schedule.validation_steps[-1]])
    assert set(while_validating).isdisjoint(dataset.held_back)
    assert set(read_in(schedule.steps)) == set(range(20))


def test_a_large_set_never_trains_on_what_it_holds_back(tokenizer):
    dataset = dataset_of(tokenizer, ["a" * (1 + number % 40) for number in range(120)])
    schedule = build_schedule(dataset, 2, batch_tokens=128)
    trained = sorted(set(range(120)) - set(dataset.held_back))
    assert len(trained) == 108
    assert sorted(read_in(schedule.steps)) == sorted(trained * 2)
    assert schedule.validation_steps[-1] == len(schedule.steps)
    for batch in (batch for step in schedule.steps for batch in step):
        assert len(batch) * max(len(dataset.sequences[index].tokens) for index in batch) <= 128
    assert [probe.is_held_back for probe in dataset.probes] == [False, False, True, True]
