"""How request bodies are read, in every dialect."""

import logging
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from ..params import without_effect
from ..web.server import Body

log = logging.getLogger(__name__)


class LenientBody(Body):
    """Takes null as "not given". Logs unknown fields, which clients send in abundance."""

    model_config = ConfigDict(extra="allow", protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _log_unknown(self) -> Self:
        if ignored := without_effect(self.model_extra or {}):
            log.warning("API fields that have no effect: %s", ascii(sorted(ignored))[:500])
        return self
