"""The ways in which model families write a tool call. Any model may use any of them.

Tags are declared in the notation of `markup.py`.
"""

from dataclasses import dataclass, replace

from .bodies import Body, JsonArguments, JsonCalls, NestedTags, PythonCalls, TaggedArguments
from .markup import pattern_of


@dataclass(frozen=True)
class Syntax:
    """One format of tool calls."""

    # What each call starts with.
    start: str
    body: Body
    # What may come before the start, such as the tag around several calls.
    opening: str = ""
    # What may follow the body, in this order.
    closings: tuple[str, ...] = ()
    # Special tokens that the tags above hold only in part, or that are not shaped like a tag.
    tokens: tuple[str, ...] = ()

    @property
    def start_pattern(self) -> str:
        opening = pattern_of(f"{self.opening} ") if self.opening else ""
        return f"(?:{opening})?{pattern_of(self.start)}"

    @property
    def tags(self) -> list[str]:
        """All of its markup, within which are the special tokens that a reply must keep."""
        body_tags = [value for value in vars(self.body).values() if isinstance(value, str)]
        return [self.opening, self.start, *body_tags, *self.closings, *self.tokens]


def _glm(tag: str, after_name: str = "") -> Syntax:
    """Returns a syntax like GLM's. `tag` gives a tag's name its family's prefix or suffix."""
    call, calls, key, value = map(tag.format, ("tool_call", "tool_calls", "arg_key", "arg_value"))
    arguments = TaggedArguments(f"<{key}>{{key}}</{key}> <{value}>", f"</{value}>", f"</{call}>")
    return Syntax(f"<{call}>{{name}}{after_name}", arguments, f"<{calls}>", (f"</{calls}>",))


def _invoke(prefix: str, block: str, attributes: str = "") -> Syntax:
    """Returns a syntax of `invoke` and `parameter` elements, inside an element named `block`."""
    arguments = TaggedArguments(
        f'<{prefix}parameter name="{{key}}"{attributes}>',
        f"</{prefix}parameter>",
        f"</{prefix}invoke>",
    )
    start = f'<{prefix}invoke name="{{name}}">'
    tokens = (prefix, f"<{prefix}invoke", f"<{prefix}parameter")
    return Syntax(start, arguments, f"<{block}>", (f"</{block}>",), tokens)


PARAMETER_TAGS = ("<parameter={key}>", "</parameter>", "</function>")
MINIMAX = "]<]minimax[>["
DEEPSEEK_CLOSINGS = ("<｜tool▁call▁end｜>", "<｜tool▁calls▁end｜>")

SYNTAXES = {
    # A JSON object with the name and the arguments.
    "Hermes": Syntax("<tool_call>", JsonCalls(), closings=("</tool_call>",)),
    "Apriel": Syntax("<tool_calls>", JsonCalls(), closings=("</tool_calls>",)),
    "Granite 3": Syntax("<|tool_call|>", JsonCalls(), closings=("<|/tool_call|>",)),
    "FireFunction": Syntax("functools", JsonCalls()),
    "Nemotron Nano 2": Syntax("<TOOLCALL>", JsonCalls(), closings=("</TOOLCALL>",)),
    "Command": Syntax("<|START_ACTION|>", JsonCalls(), closings=("<|END_ACTION|>",)),
    "Command R+": Syntax("Action: ```json", JsonCalls(is_strict=True), closings=("```",)),
    "Mistral Nemo": Syntax("[TOOL_CALLS]", JsonCalls()),
    "Llama 3": Syntax("<|python_tag|>", JsonCalls(is_strict=True), closings=(";",)),
    "GigaChat 3": Syntax(
        "function call<|role_sep|>",
        JsonCalls(),
        opening="<|message_sep|>",
        tokens=("<|message_sep|>\n\n", "<|role_sep|>\n"),
    ),
    "GigaChat 3.1": Syntax("<|function_call|>", JsonCalls()),
    "Inkling": Syntax(
        "<|content_invoke_tool_json|>",
        JsonCalls(),
        opening="<|message_model|>{any}",
        closings=("<|end_message|>",),
    ),
    "K2 Horizon, JSON": Syntax(
        "<ifm|tool_call>",
        JsonCalls(),
        opening="<ifm|tool_calls>",
        closings=("</ifm|tool_call>", "</ifm|tool_calls>"),
    ),
    "Apertus": Syntax(
        "<|tools_prefix|>", JsonCalls(is_keyed_by_name=True), closings=("<|tools_suffix|>",)
    ),
    # The name in a tag, and the arguments as an object.
    "Mistral": Syntax("[TOOL_CALLS]{name}{any}[ARGS]", JsonArguments(), tokens=("[CALL_ID]",)),
    "gpt-oss": Syntax(
        "to=functions.{name}{any}<|message|>",
        JsonArguments(),
        opening="<|channel|>{any}",
        closings=("<|end|><|start|>assistant",),
        tokens=("<|constrain|>",),
    ),
    "Gemma 4": Syntax(
        "<|tool_call>call:{name}", JsonArguments(), closings=("<tool_call|>",), tokens=('<|"|>',)
    ),
    "DeepSeek R1": Syntax(
        "<｜tool▁call▁begin｜>function<｜tool▁sep｜>{name} ```json",
        JsonArguments(),
        opening="<｜tool▁calls▁begin｜>",
        closings=("```", *DEEPSEEK_CLOSINGS),
    ),
    "DeepSeek V3.1": Syntax(
        "<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>",
        JsonArguments(),
        opening="<｜tool▁calls▁begin｜>",
        closings=DEEPSEEK_CLOSINGS,
    ),
    "Kimi K2": Syntax(
        "<|tool_call_begin|> functions.{name}:{any}<|tool_call_argument_begin|>",
        JsonArguments(),
        opening="<|tool_calls_section_begin|>",
        closings=("<|tool_call_end|>", "<|tool_calls_section_end|>"),
    ),
    "Solar Open": Syntax(
        "<|tool_call:begin|>{any}<|tool_call:name|>{name}<|tool_call:args|>",
        JsonArguments(),
        opening="<|tool_calls|>",
        closings=("<|tool_call:end|>",),
    ),
    "Functionary": Syntax(
        "<function={name}>",
        JsonArguments(),
        opening="<tool_call>",
        closings=("</function>", "</tool_call>"),
    ),
    # Each argument between tags.
    "Qwen3-Coder": Syntax(
        "<function={name}>",
        TaggedArguments(*PARAMETER_TAGS, is_padded=True),
        opening="<tool_call>",
        closings=("</tool_call>",),
    ),
    "Seed-OSS": Syntax(
        "<function={name}>",
        TaggedArguments(*PARAMETER_TAGS),
        opening="<seed:tool_call>",
        closings=("</seed:tool_call>",),
    ),
    "GLM": _glm("{}"),
    "Hy3": _glm("{}:opensource", after_name="<tool_sep:opensource>"),
    "K2 Horizon": _glm("ifm|{}"),
    "MiniMax M2": _invoke("", "minimax:tool_call"),
    "DeepSeek V3.2": _invoke("｜DSML｜", "｜DSML｜function_calls", attributes=' string="{type}"'),
    "DeepSeek V4": _invoke("｜DSML｜", "｜DSML｜tool_calls", attributes=' string="{type}"'),
    "Muse": replace(
        _invoke("atem:", "atem:function_calls"),
        opening="to={any}<|message|> <atem:function_calls>",
        closings=("</atem:function_calls>", "<|eom|><|start|>assistant"),
    ),
    "MiniCPM5": Syntax(
        '<function name="{name}">',
        TaggedArguments('<param name="{key}">', "</param>", "</function>", has_cdata=True),
        tokens=("<function", "<param"),
    ),
    "Kimi K3": Syntax(
        '<|open|>call tool="{name}"{any}<|sep|>',
        TaggedArguments(
            '<|open|>argument key="{key}" type="{type}"<|sep|>',
            "<|close|>argument<|sep|>",
            "<|close|>call<|sep|>",
        ),
        opening="<|open|>tools<|sep|>",
        closings=("<|close|>tools<|sep|>", "<|close|>message<|sep|>"),
    ),
    "MiniMax M3": Syntax(
        MINIMAX + '<invoke name="{name}">',
        NestedTags(MINIMAX, MINIMAX + "</invoke>"),
        opening=MINIMAX + "<tool_call>",
        closings=(MINIMAX + "</tool_call>",),
    ),
    # Python.
    "LFM2": Syntax("<|tool_call_start|>", PythonCalls(), closings=("<|tool_call_end|>",)),
}
# These start with no tag, so they count only where a reply starts, and directly after a call.
BARE_SYNTAXES = {
    # This is also the call that a grammar forces.
    "Bare JSON": Syntax("", JsonCalls(is_strict=True), closings=(";",)),
    "Bare Python": Syntax("", PythonCalls()),
    # Its prompt may end with the opening.
    "Inkling, first": Syntax(
        " {name}<|content_invoke_tool_json|>", JsonCalls(), closings=("<|end_message|>",)
    ),
}
# A model that writes one of these after a call is waiting for the result, or about to make it up.
ENDINGS = (
    *("<tool_response>", "<|tool_response>", "<TOOL_RESPONSE>", "<|observation|>"),
    *("<|call|>", "<|calls|>", "<|eom_id|>"),
)
# The texts that hold every special token of a call. A detokenizer would otherwise leave those out.
CALL_TAGS = (*sorted({tag for one in SYNTAXES.values() for tag in one.tags if tag}), *ENDINGS)
