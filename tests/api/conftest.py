import httpx
import openai
import pytest

from modules.api.server import build_api

from ..support.servers import serving

HI = [{"role": "user", "content": "Hi"}]
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
WEATHER = {
    "type": "function",
    "function": {"name": "weather", "description": "The weather now.", "parameters": CITY},
}
FLAT_WEATHER = {"type": "function", **WEATHER["function"]}
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "patch"'},
}
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'


@pytest.fixture
def url(app):
    with serving(build_api(app)) as url:
        yield url


@pytest.fixture
def api(url):
    with httpx.Client(base_url=f"{url}/v1") as client:
        yield client


@pytest.fixture
def gpt(url):
    with openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0, timeout=20) as client:
        yield client
