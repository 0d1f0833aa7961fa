"""The kinds of tool that agents offer: in namespaces, with free text, and in the older form."""

import json

from openai.types.responses import Response

from ..support.scripted import call
from .conftest import CALL, FLAT_WEATHER, HI, PATCH, WEATHER

MET_OFFICE = {
    "type": "namespace",
    "name": "mcp__met",
    "description": "Forecasts.",
    "tools": [FLAT_WEATHER, PATCH],
}


def test_tools_in_a_namespace_are_offered_called_and_taken_back(gpt, launcher):
    weather = call("mcp__met__weather", city="Oslo")
    launcher.script = ["Wait.", *weather, *call("mcp__met__apply_patch", patch="+a")]
    first = gpt.responses.create(model="", input="Hi", tools=[MET_OFFICE])
    Response.model_validate(first.to_dict())
    assert "Forecasts." in launcher.last_prompt
    assert "lark grammar" in launcher.last_prompt
    message, function, custom = first.output
    assert message.id.startswith("msg_")
    assert (function.namespace, function.name) == ("mcp__met", "weather")
    assert (custom.type, custom.name, custom.input) == ("custom_tool_call", "apply_patch", "+a")

    outputs = [
        {"type": "custom_tool_call_output", "call_id": custom.call_id, "output": "Patched"},
        {"type": "function_call_output", "call_id": function.call_id, "output": "Snow"},
    ]
    items = [*HI, *(item.to_dict() for item in first.output), *outputs]
    gpt.responses.create(model="", input=items, tools=[MET_OFFICE], tool_choice="required")
    prompt = launcher.last_prompt
    assert '{"name": "mcp__met__apply_patch", "arguments": {"input": "+a"}}' in prompt
    assert "Snow\n</tool_response>\n[user]<tool_response>\nPatched" in prompt
    assert "mcp__met__weather" in launcher.requests[-1].grammar.source


def test_tools_that_the_input_adds_are_offered(gpt, launcher):
    search = {"type": "tool_search", "execution": "client", "description": "Finds tools."}
    items = [{"type": "additional_tools", "role": "developer", "tools": [search]}, *HI]
    launcher.script = call("tool_search", query="rain")
    [item] = gpt.responses.create(model="", input=items).output
    assert (item.type, item.arguments) == ("tool_search_call", {"query": "rain"})

    found = {"type": "tool_search_output", "call_id": item.call_id, "tools": [MET_OFFICE]}
    launcher.script = call("mcp__met__weather", city="Oslo")
    [item] = gpt.responses.create(model="", input=[*items, item.to_dict(), found]).output
    assert "<tool_response>\nTools found: mcp__met__weather" in launcher.last_prompt
    assert item.name == "weather"


def test_openais_older_functions(gpt, launcher):
    launcher.script = list(CALL + CALL)
    asked = {"model": "", "functions": [WEATHER["function"]]}
    [choice] = gpt.chat.completions.create(messages=HI, **asked).choices
    assert choice.finish_reason == "function_call"
    assert choice.message.function_call.name == "weather"
    assert choice.message.tool_calls is None

    told = [*HI, choice.message, {"role": "function", "name": "weather", "content": "Snow"}]
    chunks = gpt.chat.completions.create(
        messages=told, function_call={"name": "weather"}, stream=True, **asked
    )
    pieces = [chunk.choices[0].delta.function_call for chunk in chunks]
    assert json.loads("".join(piece.arguments for piece in pieces if piece)) == {"city": "Oslo"}
    assert f"{CALL}\n[user]<tool_response>\nSnow" in launcher.last_prompt
    assert launcher.requests[-1].grammar is not None
