"""Learns which fields of a request a remote server refuses, and leaves them out from then on."""

import contextlib
import re
from collections.abc import AsyncIterator, Callable, Iterable

import httpx

from ...params import PARAMS
from ...types import Json

# A server that refuses one of these takes the other.
LENGTH_FIELDS = {"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}
# A reply is still worth having without these. That is not so for tools or an output format.
OPTIONAL_FIELDS = (*PARAMS, *LENGTH_FIELDS, "stream_options", "parallel_tool_calls")
# How servers say that they lack a field. A value that is out of range is the user's to change.
REFUSAL = re.compile(
    "unsupported|unknown|unrecognized|deprecated|not (support|permitted|allowed|enabled)", re.I
)
# An error may go on to quote the request or the reply, whose words say nothing of the cause.
QUOTATION = re.compile(r"""["'](?:input|failed_generation)\\?["']\s*:""")

# Sends a body to a path, as `RefusedFields.post` does for one client.
Post = Callable[[str, Json], contextlib.AbstractAsyncContextManager[httpx.Response]]


class RefusedFields:
    """The fields that one remote model is known to refuse."""

    def __init__(self, names: Iterable[str], on_change: Callable[[frozenset[str]], None]) -> None:
        self.names = frozenset(names)
        self._on_change = on_change

    @contextlib.asynccontextmanager
    async def post(
        self, client: httpx.AsyncClient, path: str, body: Json
    ) -> AsyncIterator[httpx.Response]:
        """Sends a request until no more fields are refused, and yields the last response.

        A failure's body has been read. Refusals are remembered only if leaving them out helps.
        """
        refused = self.names
        while True:
            sent = _without(body, refused)
            async with client.stream("POST", path, json=sent) as response:
                if not response.is_success:
                    await response.aread()
                    newly_refused = _refused_in(response, sent)
                    if newly_refused:
                        refused |= newly_refused
                        continue
                elif not refused <= self.names:
                    self.names |= refused
                    self._on_change(self.names)
                yield response
                return


def _without(body: Json, refused: frozenset[str]) -> Json:
    kept = {name: value for name, value in body.items() if name not in refused}
    for name, other in LENGTH_FIELDS.items():
        if name in body and name in refused and other not in refused:
            kept[other] = body[name]
    return kept


def _refused_in(response: httpx.Response, sent: Json) -> set[str]:
    """Returns the optional fields of a request that its error names as unsupported."""
    cause = QUOTATION.split(response.text, maxsplit=1)[0]
    if response.status_code not in (400, 422) or not REFUSAL.search(cause):
        return set()
    # Some servers write top_p as topP.
    words = set(re.findall(r"[a-z]+", cause.lower().replace("_", "")))
    optional = [name for name in OPTIONAL_FIELDS if name in sent]
    named = {name for name in optional if name.replace("_", "") in words}
    if not named and "penalty" in words:  # Gemini does not say which
        return {name for name in optional if name.endswith("_penalty")}
    return named
