"""Chat templates of every kind, and prompts that are rendered without an app."""

from modules.chat.prompt.chat_template import ChatTemplate
from modules.chat.prompt.modes import ChatFormat
from modules.chat.prompt.renderer import ChatRenderer
from modules.chat.prompt.request import ChatPromptRequest
from modules.generation.budget import PromptBudget
from modules.generation.models.handle import ModelHandle
from modules.settings import BUNDLED

from ..conftest import long, samples
from .scripted import TEMPLATE

STRICT = """{% for m in messages %}
{% if m.role != ['user', 'assistant'][loop.index0 % 2] %}{{ raise_exception('no') }}{% endif %}
<{{ m.role }}>{{ m.content }}{% endfor %}"""
REAL_TEMPLATES = [
    *(long(path, id=path.name) for path in sorted((BUNDLED / "templates").glob("*.jinja"))),
    *samples("chat-templates/*.jinja"),
]


def chat_format(source=TEMPLATE, mode="instruct", **options):
    template = ChatTemplate(
        source, None, {"bos_token": "<s>", "eos_token": "</s>"}, image_placeholder="[image]"
    )
    return ChatFormat(mode, template, **options)


def rendered(backend, turns, in_format=None, reply_tokens=100, **fields):
    model = ModelHandle("model", backend, backend.info, lambda: None)
    request = ChatPromptRequest(turns, reply_tokens=reply_tokens, **fields)
    renderer = ChatRenderer(request, in_format or chat_format(), model)
    return renderer.render_within(PromptBudget(backend.info, reply_tokens))
