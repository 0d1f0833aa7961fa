"""The request bodies of llama.cpp's own routes."""

from pydantic import AliasChoices, Field

from ...client_requests.base import LenientBody
from ...client_requests.sampling import TopLogprobs
from ...types import Json
from ..openai.requests import MAX_CHOICES, BaseCompletionRequest, Prompts


class NativeRequest(BaseCompletionRequest):
    """The fields that /completion and /infill share."""

    n: int = Field(default=1, ge=1, le=MAX_CHOICES, validation_alias=AliasChoices("n_cmpl", "n"))
    n_probs: TopLogprobs = 0
    # The reply ends before a line that is indented by fewer characters.
    n_indent: int = Field(default=0, ge=0, le=1000)
    # The reply ends with the first line that is finished after this time.
    t_max_predict_ms: float = 0
    return_tokens: bool = False
    response_fields: list[str] = []
    # Accepted but ignored, because the prefix cache is always on and has no slots.
    cache_prompt: bool = True
    id_slot: int = -1

    @property
    def only_fills_cache(self) -> bool:
        """Whether no text is wanted. Editors send such a request ahead of the real one."""
        return self.n_predict == 0

    @property
    def explicit_sampling(self) -> Json:
        return super().explicit_sampling | ({"max_new_tokens": 1} if self.only_fills_cache else {})


class CompletionRequest(NativeRequest):
    """One or more prompts to continue, each as text or as token ids."""

    prompt: Prompts


class ExtraFile(LenientBody):
    filename: str = ""
    text: str
    # llama.vim's own record of when it picked the text.
    time: object = None


class InfillRequest(NativeRequest):
    """The text before and after the cursor. `prompt` is the part of its line before the cursor."""

    input_prefix: str
    input_suffix: str
    prompt: str = ""
    input_extra: list[ExtraFile] = Field(default=[], max_length=1000)


class TokenizeRequest(LenientBody):
    content: str
    add_special: bool = False
    with_pieces: bool = False


class DetokenizeRequest(LenientBody):
    tokens: list[int]
