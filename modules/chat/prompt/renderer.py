"""Renders a chat's sections and history as a prompt, with as much of them as fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import BadInput
from ...generation.budget import BYTES_PER_TOKEN, PromptBudget
from ...generation.models.handle import ModelHandle
from ...generation.prompt import Prompt
from ...types import PromptInput
from .history import cut_points, pinned_with_gaps, with_tool_images_from_user, without_images
from .lorebook_scan import ActivatedEntry, LoreScanner
from .modes import ChatFormat
from .remote_messages import tool_fields
from .request import ChatPromptRequest
from .sections import Priority, Section, arrange, context_sections
from .turns import Turn


@dataclass(frozen=True)
class ChatPrompt(Prompt):
    """A chat's prompt, with what was left out of it and the lore that was activated."""

    dropped_messages: int = 0
    dropped_examples: bool = False
    lore: Sequence[ActivatedEntry] = ()
    sections: Sequence[Section] = ()
    # The turns before the cut line, and those from it on. The pinned ones before it stay in.
    old_turns: Sequence[Turn] = ()
    recent_turns: Sequence[Turn] = ()
    # The bytes between the points at which its history may be cut.
    cut_spacing: int = 0


class ChatRenderer:
    """Renders one chat request, either whole or within a budget."""

    def __init__(
        self,
        request: ChatPromptRequest,
        chat_format: ChatFormat,
        model: ModelHandle,
        extra_sections: Sequence[Section] = (),
    ) -> None:
        self._request = request
        self._model = model
        self._turns = request.turns
        self._remark: str | None = None
        if model.info.supports_vision:
            self._turns = with_tool_images_from_user(request.turns)
        elif any(turn.images for turn in request.turns):
            self._turns = without_images(request.turns)
            self._remark = "This model cannot see the images in this chat."

        template = replace(chat_format.template, tools=request.tool_use.tools)
        if request.tool_use.required:  # the call's grammar holds from the first token
            template = replace(template, thinking=False)
        self._format = replace(chat_format, template=template)

        self._lore = self._activate_lore()
        is_script = chat_format.mode != "instruct"
        own_sections = context_sections(request.context, self._lore, is_script)
        self._sections = [*own_sections, *extra_sections]

    def render_whole(self) -> ChatPrompt:
        return self._render(first_turn=0, min_priority=min(Priority))

    def render_within(self, budget: PromptBudget) -> ChatPrompt:
        """Leaves out sections of low priority, and then the oldest turns, until the prompt fits.

        Required sections, pinned turns and the newest question stay, even if they do not fit.
        """
        fixed_bytes = self._fixed_bytes()
        spacing = _cut_spacing(budget, fixed_bytes)
        cuts = cut_points(self._turns, spacing)
        priorities = sorted({section.priority for section in self._sections})
        choices = [(0, priority) for priority in priorities if priority < Priority.HISTORY]
        choices += [(first_turn, Priority.HISTORY) for first_turn in cuts]
        sizes = [fixed_bytes + cuts[first_turn] for first_turn, _ in choices]
        prompt = budget.longest_that_fits(sizes, lambda index: self._render(*choices[index]))
        return replace(prompt, cut_spacing=spacing)

    def render_adding(self, prompt: ChatPrompt, sections: Sequence[Section]) -> ChatPrompt:
        """Renders a prompt whose history has been cut once more, with further sections."""
        longer = self._render(prompt.dropped_messages, Priority.HISTORY, sections)
        return replace(longer, cut_spacing=prompt.cut_spacing)

    def _fixed_bytes(self) -> int:
        """Returns the size of what is never left out, and stays the same between messages."""
        texts = [turn.text for turn in self._turns if turn.is_pinned]
        texts += [
            section.text
            for section in self._sections
            if section.priority == Priority.REQUIRED and not section.is_in_question
        ]
        return sum(len(text.encode()) for text in texts)

    def _activate_lore(self) -> list[ActivatedEntry]:
        context = self._request.context
        texts = [turn.text for turn in (*self._turns, self._request.unfinished) if turn.text]
        model = self._model
        scanner = LoreScanner(texts, context.fill, model.count_tokens, model.info.context_length)
        return scanner.read(context.all_lorebooks)

    def _render(
        self, first_turn: int, min_priority: Priority, added: Sequence[Section] = ()
    ) -> ChatPrompt:
        request = self._request
        unfinished = request.unfinished
        is_reply = unfinished.role == "assistant"
        has_begun = bool(unfinished.text or unfinished.reasoning)
        if has_begun and self._model.info.is_encoder_decoder:
            raise BadInput("This model only writes whole replies, so it cannot continue a text.")

        sections = [section for section in self._sections if section.priority >= min_priority]
        sections = sorted([*sections, *added], key=lambda section: section.kind == "passages")
        old_turns = self._turns[:first_turn]
        recent_turns = self._turns[first_turn:]
        turns = arrange(sections, [*pinned_with_gaps(old_turns), *recent_turns])
        rendered = self._format.render(turns, request.context.names, unfinished)

        # A backend that takes the chat as messages also takes the tools, and parses their calls.
        chat_fields = rendered.chat
        tool_use = request.tool_use if request.tool_use.tools else None
        if chat_fields and tool_use:
            chat_fields = chat_fields | tool_fields(tool_use)
            tool_use = None
        images = tuple(image for turn in turns for image in turn.images)
        prompt_input = PromptInput(
            rendered.text, rendered.needs_special_tokens, images, chat_fields
        )
        dropped = [section for section in self._sections if section.priority < min_priority]
        return ChatPrompt(
            prompt_input,
            self._model.encode(prompt_input),
            stops=rendered.stops,
            drops_first_space=not has_begun and not rendered.text[-1:].isspace(),
            reply_start=rendered.reply_start if is_reply else None,
            format=str(self._format),
            context_starts_at=self._turns[first_turn].message_id if first_turn else None,
            remark=self._remark,
            tool_use=tool_use,
            hook_context=request.context.hook_context(self._format.mode, has_begun or not is_reply),
            dropped_messages=first_turn,
            dropped_examples=any(section.kind == "examples" for section in dropped),
            lore=self._lore,
            sections=sections,
            old_turns=old_turns,
            recent_turns=recent_turns,
        )


def _cut_spacing(budget: PromptBudget, fixed_bytes: int) -> int:
    """Returns the bytes between cut points, which is usually about a quarter of the context.

    Beside a long character, one such step would drop the whole history. So the step is halved until
    it leaves a third of the history's room filled. Halving keeps it the same between messages.
    """
    context_length = budget.info.context_length
    tokens = context_length - budget.reserved_tokens - budget.kept_tokens
    room = tokens * BYTES_PER_TOKEN - fixed_bytes
    spacings = [context_length // divisor for divisor in (1, 2, 4, 8)]
    return next((spacing for spacing in spacings if spacing <= room * 2 / 3), spacings[-1])
