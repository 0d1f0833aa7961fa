"""Chooses the chat template and the mode for a model, and remembers each owner's choice."""

from ...library.content.user_library import UserLibrary
from ...owners import Owner
from ...settings import Settings
from ...store.preferences import Preferences
from ...store.records import Mode
from ...types import ModelInfo
from .chat_template import ChatTemplate
from .modes import ChatFormat
from .request import PromptOptions

# For instructing a model that has no template. Base models have read the most of this one.
FALLBACK_TEMPLATE = "Alpaca"


class TemplateChoices:
    """The template that each owner has chosen for each model."""

    def __init__(self, settings: Settings, preferences: Preferences) -> None:
        self._settings = settings
        self._preferences = preferences

    def chosen(self, owner: Owner, model: str) -> str | None:
        """Returns the name of the template that the owner has chosen for a model, if any."""
        return self._preferences.get(owner, f"template:{model}") or None

    def choose(self, owner: Owner, model: str, name: str | None) -> None:
        """Saves a choice. None goes back to the model's own template."""
        templates = UserLibrary.of(self._settings, owner).templates
        stem = templates.collection.find(name).stem if name else ""
        self._preferences.set(owner, f"template:{model}", stem)

    def default_mode(self, owner: Owner, model: str, info: ModelInfo) -> Mode:
        return "instruct" if info.chat_template or self.chosen(owner, model) else "chat"

    def forget(self, model: str) -> None:
        """Forgets every owner's choice for a model."""
        self._preferences.delete(f"template:{model}")

    def chat_format(
        self, owner: Owner, model: str, info: ModelInfo, options: PromptOptions
    ) -> ChatFormat:
        """Settles the mode and template. One in the options wins over the owner's choice."""
        name = options.template.name if options.template else self.chosen(owner, model)
        mode = options.mode or ("instruct" if name else self.default_mode(owner, model, info))
        if not (name or info.chat_template):
            name = FALLBACK_TEMPLATE

        if options.template:
            source = options.template.source
        elif name:
            source = UserLibrary.of(self._settings, owner).templates.load(name)
        else:
            source = str(info.chat_template)
        template = ChatTemplate(
            source,
            name,
            special_tokens=info.special_tokens,
            thinking=options.thinking,
            image_placeholder=info.image_placeholder,
            variables=options.variables,
        )
        return ChatFormat(
            mode,
            template,
            is_bare=info.is_encoder_decoder,
            sends_messages=info.applies_chat_template and not name,
            command=options.command,
        )
