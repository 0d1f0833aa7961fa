"""Clients send their history again at every turn, so nothing in it may be refused."""

import json
from dataclasses import replace

import httpx
import pytest

from modules.types import DeviceConfig

from ..support.images import RED
from .conftest import HI
from .test_textgen import exchange, socket

CHAT, MESSAGES, RESPONSES, OLLAMA = (
    "/v1/chat/completions",
    "/v1/messages",
    "/v1/responses",
    "/api/chat",
)
NEXT = {"role": "user", "content": "Go on"}
BASE64 = RED.url.partition(",")[2]
OPENAI_IMAGE = {"type": "image_url", "image_url": {"url": RED.url}}
ANTHROPIC_IMAGE = {"type": "image", "source": {"type": "base64", "data": BASE64}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf"}}
WEB_IMAGE = {"type": "image_url", "image_url": {"url": "https://images.example/cat.png"}}


def user(*parts):
    return {"role": "user", "content": list(parts)}


def called(arguments="{}", name="weather", call_id="c1"):
    call = {"id": call_id, "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call]}


def result(content, call_id="c1"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def used(arguments=None):
    use = {"type": "tool_use", "id": "c1", "name": "weather", "input": arguments or {}}
    return {"role": "assistant", "content": [use]}


def use_result(*blocks):
    return user({"type": "tool_result", "tool_use_id": "c1", "content": list(blocks)})


def function_call(arguments="{}"):
    return {"type": "function_call", "call_id": "c1", "name": "weather", "arguments": arguments}


def function_output(output):
    return {"type": "function_call_output", "call_id": "c1", "output": output}


@pytest.fixture
def send(url):
    with httpx.Client(base_url=url) as client:

        def post(path, history, **fields):
            body = {"input" if path == RESPONSES else "messages": [*HI, *history], **fields}
            return client.post(path, content=json.dumps({**body, "max_tokens": 3, "stream": False}))

        yield post


# Each is a route, the history after a first question, and what the prompt must then hold.
ODD_HISTORIES = [
    (CHAT, [called('{"city'), result("Bad JSON")], '{"invalid_arguments": "{\\"city"}'),
    (CHAT, [called([1, 2]), result("No")], '"[1, 2]"'),
    (CHAT, [called('{"a": NaN}'), result("No")], "NaN"),
    (CHAT, [called(name="get weather"), result("Rain")], '"get_weather"'),
    (CHAT, [result("Rain", "lost")], "[user](The result of an earlier call of a tool:)\nRain"),
    (CHAT, [called(), result("Rain"), result("Snow")], "a tool:)\nSnow"),
    (CHAT, [called(), NEXT], "(No result.)\n</tool_response>\n[user]Go on"),
    (CHAT, [called(), NEXT, result("Rain")], "Rain\n</tool_response>\n[user]Go on"),
    (CHAT, [called(), called(call_id="c2"), result("B", "c2"), result("A")], "call>\n[user]<tool"),
    (CHAT, [called(), result({"degrees": 5})], '<tool_response>\n{"degrees": 5}'),
    (CHAT, [called(), result(["Rain", {"wind": 3}])], 'Rain\n{"wind": 3}'),
    (CHAT, [{"role": "critic", "content": "Too short"}, NEXT], "Too short"),
    (CHAT, [{"role": "assistant", "tool_calls": [{"custom": "patch"}]}, result("OK")], "patch"),
    (CHAT, [user({"type": "thinking", "thinking": "Hm"})], '"thinking": "Hm"'),
    (CHAT, [user(WEB_IMAGE), NEXT], "an image, which could not be read"),
    (CHAT, [user({"type": "input_audio"}), NEXT], "cannot read: input_audio"),
    (CHAT, [{"role": "user", "content": "cut \ud83d"}], "cut \ufffd"),
    (CHAT, [called('{"a": "\\ud83d"}'), result("\udc00")], "<tool_response>\n\ufffd"),
    (MESSAGES, [{"role": "user", "content": "cut \ud83d"}], "cut \ufffd"),
    (MESSAGES, [used({"a": "\ud83d"}), use_result()], '{"a": "\ufffd"}'),
    (MESSAGES, [used(), use_result({"type": "tool_reference", "tool_name": "clock"})], "clock"),
    (MESSAGES, [used("Oslo"), use_result()], '{"invalid_arguments": "Oslo"}'),
    (MESSAGES, [used(), use_result(PDF)], "cannot read: application/pdf document"),
    (MESSAGES, [used(), use_result(), user(PDF)], "cannot read: application/pdf document"),
    (MESSAGES, [use_result({"type": "text", "text": "Rain"})], "a tool:)\nRain"),
    (MESSAGES, [user(*used()["content"])], '"name": "weather"'),
    (MESSAGES, [user({"type": "new", "data": "A" * 5000})], '{"type": "new", "data": "..."}'),
    (RESPONSES, [function_call("{"), function_output("Bad")], '{"invalid_arguments": "{"}'),
    (RESPONSES, [function_output("Rain")], "a tool:)\nRain"),
    (RESPONSES, [{"type": "local_shell_call_output", "output": "a.txt"}], "a.txt"),
    (RESPONSES, [{"type": "compaction", "encrypted_content": "x"}], '{"type": "compaction"}'),
    (RESPONSES, [user({"type": "input_image", "file_id": "f"}), NEXT], "could not be read"),
    (OLLAMA, [called("{"), {"role": "tool", "content": 5}], "<tool_response>\n5"),
    (OLLAMA, [{"role": "tool", "tool_name": "clock", "content": "Noon"}], "of clock:)\nNoon"),
    (OLLAMA, [{"role": "user", "content": "\ud83d", "images": ["?"]}, NEXT], "\ufffd\n(Here was"),
]
IMAGES_IN_RESULTS = [
    (CHAT, [called(), result([OPENAI_IMAGE])]),
    (CHAT, [called(), result("Attached"), user(OPENAI_IMAGE)]),
    (MESSAGES, [used(), use_result(ANTHROPIC_IMAGE)]),
    (MESSAGES, [used(), use_result(ANTHROPIC_IMAGE), {"role": "assistant", "content": "A"}, NEXT]),
    (
        RESPONSES,
        [function_call(), function_output([{"type": "input_image", "image_url": RED.url}])],
    ),
    (OLLAMA, [called({}), {"role": "tool", "images": [BASE64]}]),
]


# One test for each list, because starting a server takes longer than all its requests.
def test_an_odd_item_goes_on_as_text_or_a_note(send, launcher):
    for path, history, expected in ODD_HISTORIES:
        response = send(path, history)
        assert response.status_code == 200, (history, response.text)
        assert expected in launcher.last_prompt, history


def test_what_is_wrong_with_the_new_question_is_still_refused(send):
    assert "fetches no images" in send(CHAT, [user(WEB_IMAGE)]).text
    assert "not this application/pdf document" in send(MESSAGES, [user(PDF)]).text
    assert "cannot see images" in send(MESSAGES, [user(ANTHROPIC_IMAGE)]).text
    assert send(RESPONSES, [{"role": "critic"}]).json()["error"]["param"] == "input.1.role"


def test_a_model_without_vision_is_told_of_a_tools_image(send, launcher):
    for path, history in IMAGES_IN_RESULTS:
        assert send(path, history).status_code == 200, history
        assert "an image, which you cannot see" in launcher.last_prompt, history


def test_a_vision_model_sees_a_tools_image_after_the_result(send, launcher):
    launcher.backends[0].info = replace(launcher.info, supports_vision=True, image_placeholder="@")
    for path, history in IMAGES_IN_RESULTS:
        assert send(path, history).status_code == 200, history
        assert launcher.requests[-1].prompt_input.images == (RED,), history
        assert "</tool_response>\n[user]@" in launcher.last_prompt, history


def test_a_remote_server_gets_a_result_for_every_call_and_stable_ids(send, launcher):
    remote = DeviceConfig("remote", "lab")
    launcher.backends[0].info = replace(
        launcher.info, device_config=remote, applies_chat_template=True
    )
    for _ in range(2):
        send(CHAT, [called(call_id=""), NEXT])
    first, second = (request.prompt_input.chat["messages"] for request in launcher.requests)
    assert [message["role"] for message in first] == ["user", "assistant", "tool", "user"]
    assert first == second


def test_half_an_emoji_in_a_raw_prompt_is_replaced(api, url, launcher):
    api.post("/completions", content=json.dumps({"prompt": "A \ud83d"}))
    assert launcher.last_prompt == "A \ufffd"
    with socket(url) as connection:
        exchange(connection, {"prompt": "B \ud83d"})
    assert launcher.last_prompt == "B \ufffd"


def test_claude_codes_billing_header_stays_out_of_the_prompt(send, launcher):
    header = "x-anthropic-billing-header: cc_version=2.1.101.e51; cc_entrypoint=cli; cch=a5145;"
    blocks = [{"type": "text", "text": text} for text in (header, "Be kind.")]
    for system in (blocks, f"{header}Be kind."):
        send(MESSAGES, [], system=system)
        assert launcher.last_prompt.startswith("[system]Be kind.\n")
    send(CHAT, [], messages=[{"role": "system", "content": blocks}, *HI])
    assert launcher.last_prompt.startswith("[system]Be kind.\n")


def test_a_full_context_is_reported_in_anthropics_words(send):
    error = send(MESSAGES, [user("x" * 3000)]).json()["error"]
    assert error["message"].startswith("prompt is too long: ")
