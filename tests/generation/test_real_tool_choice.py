"""A real model decides for itself whether to call a tool."""

import json

import openai
import pytest

from modules.api.server import build_api

from ..conftest import hub_model
from ..support.servers import serving

pytestmark = pytest.mark.long

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def tool(name, description, argument):
    schema = {"type": "object", "properties": {argument: {"type": "string"}}}
    function = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = [
    tool("get_share_price", "Gets a company's share price.", "company"),
    tool("get_weather", "Gets the current weather in a city.", "city"),
]


@pytest.fixture(scope="module")
def folder():
    """Download it before `make_app` hides the Hub's cache."""
    return hub_model(MODEL)


def test_smollm2_chooses_the_right_tool_and_streams_its_arguments(folder, make_app):
    app = make_app(model=str(folder))
    app.load_first_model().result()
    messages = [{"role": "user", "content": "What is the weather in Oslo right now?"}]
    asked = {"model": "any", "tools": TOOLS, "temperature": 0, "max_tokens": 48}
    with serving(build_api(app)) as url:
        chat = openai.OpenAI(base_url=f"{url}/v1", api_key="unused").chat.completions
        with chat.stream(messages=messages, **asked) as stream:
            pieces = [event for event in stream if event.type.endswith("arguments.delta")]
            [choice] = stream.get_final_completion().choices
    assert choice.finish_reason == "tool_calls"
    [call] = choice.message.tool_calls
    assert call.function.name == "get_weather"
    assert json.loads(call.function.arguments) == {"city": "Oslo"}
    assert len(pieces) > 2
