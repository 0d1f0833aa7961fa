"""A tool call's arguments reach the client while the model writes them."""

import anthropic
import pytest

from modules.api.call_sequencer import CallSequencer
from modules.api.server import build_api
from modules.callbacks import Done, Token, ToolCall, ToolCallDelta, Usage

from ..support.pretend_remote import KEY, PretendServer, delta
from ..support.scripted import PAUSE, call
from ..support.servers import serving
from .conftest import CALL, CITY, FLAT_WEATHER, HI, PATCH, WEATHER

DONE = Done("stop", Usage(1, 0, 1))


def pausing(text, after):
    """A script that waits in the middle of the text."""
    middle = text.index(after) + len(after)
    return [*text[:middle], PAUSE, *text[middle:]]


def read_past_pause(pieces, launcher, expected):
    """Joins the pieces. The model only goes on once the client has seen `expected`."""
    text = ""
    for piece in pieces:
        text += piece
        if expected in text:
            launcher.resume.set()
    return text


def test_openai_chat_streams_arguments_while_they_are_written(gpt, launcher):
    launcher.script = pausing(CALL + CALL, "Os")
    with gpt.chat.completions.stream(model="", messages=HI, tools=[WEATHER]) as stream:
        kind = "tool_calls.function.arguments.delta"
        read_past_pause((e.arguments_delta for e in stream if e.type == kind), launcher, "Os")
        calls = stream.get_final_completion().choices[0].message.tool_calls
    assert [each.function.arguments for each in calls] == ['{"city": "Oslo"}'] * 2
    assert [each.function.name for each in calls] == ["weather"] * 2


def test_anthropic_streams_arguments_while_they_are_written(url, launcher):
    launcher.script = pausing(CALL + CALL, "Os")
    client = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0, timeout=20)
    tools = [{"name": "weather", "input_schema": CITY}]
    with client.messages.stream(model="", max_tokens=500, messages=HI, tools=tools) as stream:
        read_past_pause((e.partial_json for e in stream if e.type == "input_json"), launcher, "Os")
        message = stream.get_final_message()
    assert [block.input for block in message.content] == [{"city": "Oslo"}] * 2
    assert message.stop_reason == "tool_use"


@pytest.mark.parametrize(
    ("script", "kind", "expected"),
    [
        (CALL, "function_call_arguments", '{"city": "Oslo"}'),
        (call("apply_patch", input='+"Oslo"\n+é')[0], "custom_tool_call_input", '+"Oslo"\n+é'),
    ],
    ids=["function", "custom"],
)
def test_responses_streams_arguments_while_they_are_written(gpt, launcher, script, kind, expected):
    launcher.script = pausing(script, "Os")
    with gpt.responses.stream(model="", input="Hi", tools=[FLAT_WEATHER, PATCH]) as stream:
        deltas = (event.delta for event in stream if event.type == f"response.{kind}.delta")
        assert read_past_pause(deltas, launcher, "Os") == expected
        [item] = stream.get_final_response().output
    assert expected in item.to_dict().values()


def test_a_call_that_is_cut_off_is_never_reported_as_finished(gpt, launcher):
    launcher.script = list(CALL + CALL)
    length = len(CALL) + CALL.index("Oslo")
    asked = {"model": "", "messages": HI, "tools": [WEATHER], "max_tokens": length}
    *_, last = gpt.chat.completions.create(**asked, stream=True)
    assert last.choices[0].finish_reason == "length"
    assert len(gpt.chat.completions.create(**asked).choices[0].message.tool_calls) == 1

    events = gpt.responses.create(
        model="", input="Hi", tools=[FLAT_WEATHER], max_output_tokens=length, stream=True
    )
    items = [event.item for event in events if event.type == "response.output_item.done"]
    assert [item.type for item in items] == ["function_call", "message"]


def in_sequence(*events):
    sequencer = CallSequencer()
    return [ready for event in events for ready in sequencer.add(event)]


def test_calls_are_streamed_one_at_a_time():
    a, b = (ToolCall(name, "tool", {"n": 1}) for name in "ab")
    a1, a2, b1, b2 = (
        ToolCallDelta(name, "tool", text) for name in "ab" for text in ('{"n"', ": 1}")
    )
    text = Token("Done")
    assert in_sequence(a) == [ToolCallDelta("a", "tool", '{"n": 1}'), a]
    assert in_sequence(a1, b1, text, a2, b2, a, b, DONE) == [a1, a2, a, b1, b2, b, text, DONE]
    # A remote server's first call ends when its second begins.
    assert in_sequence(a1, a2, b1) == [a1, a2, a, b1]
    assert in_sequence(a1, a2, b1, b2, a, b, DONE) == [a1, a2, a, b1, b2, b, DONE]
    # The first call is invalid.
    assert in_sequence(a1, text, b1, b2, b, DONE) == [a1, text, b1, b2, b, DONE]


def test_a_remote_servers_interleaved_calls_arrive_whole(make_app):
    def piece(index, arguments, **function):
        return delta(
            tool_calls=[{"index": index, "function": {"arguments": arguments, **function}}]
        )

    pretend = PretendServer()
    pretend.script = [
        piece(0, '{"city": ', name="weather"),
        piece(1, '{"city": ', name="weather"),
        piece(0, '"Oslo"}'),
        piece(1, '"Rome"}'),
        delta(None, "stop"),
    ]
    with serving(pretend.server) as remote_url:
        app = make_app(remote_urls=(remote_url,), remote_key=KEY)
        app.load_first_model().result()
        with serving(build_api(app)) as url:
            client = anthropic.Anthropic(base_url=url, api_key="unused", max_retries=0)
            with client.messages.stream(model="", max_tokens=99, messages=HI) as stream:
                message = stream.get_final_message()
    assert [block.input for block in message.content] == [{"city": "Oslo"}, {"city": "Rome"}]
