"""The API on a scripted backend. test_real_clients.py tries it on a real model."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import openai
import pytest
from openai.types.responses import Response

from modules.api.server import build_api
from modules.errors import BrokenModel, GenerationFailed
from modules.generation.models.manager import QUEUE_LENGTH
from modules.param_kinds import Number
from modules.params import PARAMS, Sampling

from ..support.images import RED
from ..support.scripted import PAUSE, eventually
from ..support.servers import serving
from .conftest import CALL, HI, WEATHER


@pytest.fixture
def client(api):
    with openai.OpenAI(base_url=str(api.base_url), api_key="unused", max_retries=0) as client:
        yield client


def chat(api, **fields):
    return api.post("/chat/completions", json={"messages": HI, **fields})


def test_a_bare_request_is_neutral_and_may_fill_the_context(api, launcher):
    response = chat(api, temperature=None).json()
    assert (response["model"], response["object"]) == ("alpha", "chat.completion")
    assert launcher.last_prompt == "[user]Hi\n[assistant] "
    changes = launcher.requests[-1].sampling.changes()
    assert changes == {"max_new_tokens": 2048 - len(launcher.last_prompt), "seed": changes["seed"]}


def test_every_declared_parameter_reaches_the_backend(api, launcher):
    numbers = {name: param for name, param in PARAMS.items() if isinstance(param, Number)}
    values = {name: 2 if param.whole else 0.5 for name, param in numbers.items()}
    values |= {"dynatemp_low": 3, "dry_base": 2, "smoothing_curve": 2, "dry_allowed_length": 3}
    values |= {"do_sample": False, "dynamic_temperature": True, "temperature_last": True}
    values |= {"custom_stopping_strings": '"a"', "custom_token_bans": "1,2", "logit_bias": {"3": 1}}
    values |= {"dry_sequence_breakers": '["a"]', "sampler_priority": ["xtc"]}
    assert Sampling(**values).changes().keys() == PARAMS.keys()
    api.post("/completions", json={"prompt": "Hi", "ignore_eos": True, **values})
    assert (launcher.requests[-1].sampling, launcher.requests[-1].ignore_eos) == (
        Sampling(**values),
        True,
    )


def test_explicit_values_win_over_a_named_preset(api, launcher):
    chat(api, preset="Storyteller", character="Tinker", temperature=1, max_completion_tokens=9)
    used = launcher.requests[-1].sampling
    assert (used.top_k, used.temperature, used.max_new_tokens) == (60, 1, 9)
    assert launcher.last_prompt.startswith("[system]You are Tinker")


def test_content_parts_and_the_developer_role(api, launcher):
    parts = [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}]
    chat(
        api,
        messages=[{"role": "developer", "content": "Rules"}, {"role": "user", "content": parts}],
    )
    assert launcher.last_prompt.startswith("[system]Rules\n[user]One\nTwo\n")


def test_unknown_fields_are_logged_and_not_refused(api, caplog):
    assert chat(api, flavour="plum").is_success
    assert "flavour" in caplog.text


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"temperature": -1}, "temperature", "temperature must be a number from 0 to 100."),
        ({"top_p": -1}, "top_p", "top_p must be a number from 0 to 1."),
        ({"min_p": 2}, "min_p", "min_p must be a number from 0 to 1."),
        ({"repetition_penalty": 0}, "repetition_penalty", "from 0.01 to 10."),
        ({"max_tokens": 0}, "max_tokens", "max_tokens must be a whole number from 1 to"),
        ({"stop": [1]}, "stop.0", "stop.0 must be a valid string."),
        ({"messages": []}, "messages", "messages must not be empty."),
        ({"messages": None}, "messages", "messages is required."),
        ({"messages": [{"role": "bard", "content": ""}]}, "messages.0.role", "not 'bard'."),
        ({"tool_choice": "required"}, "tool_choice", "there are no tools"),
        ({"top_logprobs": 21}, "top_logprobs", "less than or equal to 20"),
        ({"instruction_template": "Nope"}, "template", "no template named 'Nope'"),
        ({"preset": "Spicy"}, "preset", "no preset named 'Spicy'. Choose from: Balanced"),
        ({"character": "../Maud"}, "character", "no character named '../Maud'"),
        (
            {"messages": [{"role": "user", "content": "x" * 3000}]},
            None,
            "3019 tokens long, and the model's context holds 2048",
        ),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_bad_input_is_a_400_that_names_it(api, fields, param, message, stream):
    response = chat(api, stream=stream, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
    assert message in response.json()["error"]["message"]


@pytest.mark.parametrize("body", [b"{", b"[]", b"", b'{"prompt": "\xff"}'])
def test_a_malformed_body_is_a_400(api, body):
    response = api.post("/completions", content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["error"]["type"]) == (
        400,
        "invalid_request_error",
    )


def test_an_unknown_route_has_the_same_error_shape(api):
    assert "/v1/nothing" in api.get("/nothing").json()["error"]["message"]


def test_a_failure_is_never_an_empty_success(client, launcher):
    launcher.script = ["Half", GenerationFailed("It broke.")]
    with pytest.raises(openai.InternalServerError, match="It broke"):
        client.chat.completions.create(model="any", messages=HI)
    stream = client.chat.completions.create(model="any", messages=HI, stream=True)
    assert next(stream).choices[0].delta.content == "Half"
    with pytest.raises(openai.APIError, match="It broke"):
        next(stream)


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_ends_the_work(api, launcher, stream):
    launcher.script = ["So far", PAUSE]
    with pytest.raises(httpx.ReadTimeout):
        api.post("/completions", json={"prompt": "Hi", "stream": stream}, timeout=0.5)
    assert eventually(lambda: launcher.endings) == ["cancelled"]


def test_a_request_that_is_given_up_during_a_load_never_runs(api, app, launcher):
    launcher.may_load.clear()
    app.models.switch("beta")
    with pytest.raises(httpx.ReadTimeout):
        api.post("/completions", json={"prompt": "Hi"}, timeout=0.5)
    eventually(lambda: not app.models._waiting_for_load)
    launcher.may_load.set()
    assert (chat(api).is_success, len(launcher.requests)) == (True, 1)


def test_a_full_queue_is_a_429_that_says_when_to_come_back(api, app):
    leases = [app.models.lease() for _ in range(4 + QUEUE_LENGTH)]
    refused = chat(api, stream=True)
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "5")
    leases[0].release()
    assert chat(api).is_success


def test_models_are_listed_and_loaded_by_name(api, client, launcher, models_dir):
    def load(name):
        return api.post("/internal/model/load", json={"model_name": name})

    assert load("beta").json() == "OK"
    assert [model.id for model in client.models.list()] == ["beta", "alpha"]
    launcher.load_errors["alpha"] = BrokenModel("it is cursed.")
    names = ("alpha", "gamma", "maker/absent", str(models_dir / "alpha"))
    assert [load(name).status_code for name in names] == [422, 404, 404, 404]
    assert chat(api).json()["model"] == "beta"


def test_health_waits_for_the_model_of_the_command_line(make_app, launcher, models_dir):
    with serving(build_api(make_app(launcher))) as url:
        assert httpx.get(f"{url}/v1/internal/health").json() == {"status": "ok"}
        assert httpx.post(f"{url}/v1/completions", json={"prompt": "Hi"}).status_code == 503

    launcher.may_load.clear()
    app = make_app(launcher, model="alpha", model_dirs=(models_dir,))
    loading = app.load_first_model()
    with serving(build_api(app)) as url:
        assert httpx.get(f"{url}/v1/internal/health").status_code == 503
        launcher.may_load.set()
        loading.result()
        assert httpx.get(f"{url}/v1/internal/health").status_code == 200


@pytest.mark.parametrize(
    "headers", [{"Host": "elsewhere.example"}, {"Origin": "http://elsewhere.example"}]
)
def test_other_sites_are_turned_away(api, launcher, headers):
    assert api.post("/completions", json={"prompt": "Hi"}, headers=headers).status_code == 403
    assert not launcher.requests


def test_naming_a_model_loads_it_and_two_clients_each_get_theirs(api, launcher):
    launcher.delay = 0.01
    with ThreadPoolExecutor() as pool:
        names = ["beta", "alpha", "beta", "alpha:latest"]
        answers = pool.map(lambda name: chat(api, model=name).json()["model"], names)
    assert list(answers) == ["beta", "alpha", "beta", "alpha"]
    loaded = api.get("/internal/model/info").json()["model_name"]
    assert chat(api, model="gpt-4o").json()["model"] == loaded


def test_prompts_times_n_are_choices_with_seeds_of_their_own(client, launcher):
    answer = client.completions.create(model="", prompt=[[72], [105]], n=2, seed=7, echo=True)
    assert [choice.text[:2] for choice in answer.choices] == ["HH", "HH", "iH", "iH"]
    assert [task.sampling.seed for task in launcher.requests] == [7, 8, 7, 8]
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (2, 12)
    chunks = list(client.chat.completions.create(model="", messages=HI, n=2, stream=True))
    endings = [(c.index, c.finish_reason) for chunk in chunks for c in chunk.choices]
    assert sorted(ending for ending in endings if ending[1]) == [(0, "stop"), (1, "stop")]


def test_a_streamed_call_follows_the_reasoning_and_the_words(client, launcher):
    launcher.script = list(f"<think>Hm.</think>Let me see.\n{CALL}\n{CALL}")
    with client.chat.completions.stream(model="", messages=HI, tools=[WEATHER]) as stream:
        [choice] = stream.get_final_completion().choices
    message = choice.message
    assert (message.reasoning_content, message.content) == ("Hm.", "Let me see.")
    assert [call.function.arguments for call in message.tool_calls] == ['{"city": "Oslo"}'] * 2
    assert choice.finish_reason == "tool_calls"
    silent = client.chat.completions.create(
        model="", messages=HI, tools=[WEATHER], tool_choice="none"
    )
    assert (silent.choices[0].message.tool_calls, "weather" in launcher.last_prompt) == (
        None,
        False,
    )


def test_responses_streams_items_and_takes_them_back(client, launcher):
    launcher.script = list(f"<think>Hm.</think>Let me see.{CALL}")
    tools = [{"type": "function", **WEATHER["function"]}]
    with client.responses.stream(model="", input="Hi", tools=tools) as stream:
        events = list(stream)
        first = stream.get_final_response()
    for event in events[:-1]:
        type(event).model_validate(event.model_dump())
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call"]
    result = {"type": "function_call_output", "call_id": first.output[2].call_id, "output": "Snow"}
    launcher.script = ["Cold", " and", " white"]
    items = [*HI, *(item.to_dict() for item in first.output), result]
    second = client.responses.create(model="", input=items, tools=tools, max_output_tokens=2)
    Response.model_validate(second.to_dict())
    assert (second.output_text, second.status) == ("Cold and", "incomplete")
    assert f"Let me see.\n{CALL}\n[user]<tool_response>\nSnow" in launcher.last_prompt
    with pytest.raises(openai.BadRequestError, match="No responses are stored"):
        client.responses.create(model="", input="Hi", previous_response_id=second.id)


def test_an_image_is_a_data_url_and_needs_a_model_that_sees(api, launcher):
    def look(url):
        content = [{"type": "image_url", "image_url": {"url": url}}]
        return chat(api, messages=[{"role": "user", "content": content}])

    assert "cannot see" in look(RED.url).text
    launcher.backends[0].info = replace(
        launcher.info, supports_vision=True, image_placeholder="<eye>"
    )
    assert "fetches no images" in look(str(api.base_url)).text
    assert (look(RED.url).is_success, launcher.requests[-1].prompt_input.images) == (True, (RED,))


def test_results_are_put_in_the_order_of_their_calls(api, launcher):
    calls = [{"id": name, "function": {"name": "weather", "arguments": "{}"}} for name in "ab"]
    results = [{"role": "tool", "tool_call_id": name, "content": f"Of {name}"} for name in "ba"]
    chat(api, messages=[*HI, {"role": "assistant", "tool_calls": calls}, *results])
    assert launcher.last_prompt.index("Of a") < launcher.last_prompt.index("Of b")


def test_a_request_for_a_model_whose_load_fails_is_not_answered_by_another(api, app, launcher):
    launcher.may_load.clear()
    launcher.load_errors["beta"] = BrokenModel("it is cursed.")
    app.models.switch("beta")
    threading.Timer(0.5, launcher.may_load.set).start()
    assert chat(api, model="beta").status_code == 422


def test_a_calls_arguments_reach_the_template_as_an_object(api, launcher):
    template = (
        "{% for m in messages %}{{ m.content }}{% for call in m.tool_calls %}"
        "{% for name, value in call.function.arguments.items() %}{{ name }}={{ value }}"
        "{% endfor %}{% endfor %};{% endfor %}"
    )
    call = {"id": "a", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
    result = {"role": "tool", "tool_call_id": "a", "content": "Rain"}
    messages = [*HI, {"role": "assistant", "tool_calls": [call]}, result]
    api.post("/chat/completions", json={"messages": messages, "instruction_template_str": template})
    assert launcher.last_prompt == "Hi;city=Oslo;Rain;"
