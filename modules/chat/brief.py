"""A conversation that a program has sent whole, and how it wants it put to the model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..generation.generate import PromptBuilder
from ..generation.lease import Lease
from ..store.records import ChatSettings, Mode
from .formats import COMMAND
from .prompts import ChatPrompt, Conversation
from .staging import Staging
from .templates import Template


@dataclass(frozen=True)
class Brief:
    conversation: Conversation
    mode: Mode | None = None
    template: Template | None = None
    variables: Mapping[str, Any] = field(default_factory=dict)
    command: str = COMMAND
    thinking: bool = True
    # With the reply's length here, old turns go to make room. Otherwise none does.
    room_for: int | None = None

    def builder(self, staging: Staging) -> PromptBuilder:
        settings = ChatSettings(mode=self.mode, thinking=self.thinking)

        def build(model: Lease) -> ChatPrompt:
            form = staging.format(model.name, model.info, settings, self.template)
            template = replace(form.template, variables=self.variables)
            form = replace(form, template=template, command=self.command)
            if self.room_for is None:
                return self.conversation.whole_prompt(model, form)
            return self.conversation.fitted_prompt(model, form, self.room_for)

        return build
