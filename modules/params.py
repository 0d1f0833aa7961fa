"""Every sampling parameter, declared once. Sliders, presets, API and docs derive from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError
from pydantic_core import CoreSchema, core_schema

from .errors import BadInput

RANDOM_SEED = -1


@dataclass(frozen=True)
class Param:
    label: str
    help: str
    low: float
    high: float
    step: float = 1
    # The useful part of the range. Without one, the page shows a number field.
    slider: tuple[float, float] | None = None

    @property
    def whole(self) -> bool:
        return self.step == 1

    @property
    def accepted(self) -> str:
        return f"a {'whole ' if self.whole else ''}number from {self.low} to {self.high}"

    def __get_pydantic_core_schema__(self, source: type, _: GetCoreSchemaHandler) -> CoreSchema:
        in_range = (
            core_schema.int_schema(ge=int(self.low), le=int(self.high))
            if self.whole
            else core_schema.float_schema(ge=self.low, le=self.high, allow_inf_nan=False)
        )
        return core_schema.custom_error_schema(
            in_range, "out_of_range", custom_error_message=f"must be {self.accepted}"
        )


class Sampling(BaseModel):
    """The defaults are neutral: they leave the model's own distribution as it is."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    temperature: Annotated[
        float,
        Param("Temperature", "Higher is more surprising. 0 never varies.", 0, 100, 0.01, (0, 2)),
    ] = 1.0
    top_p: Annotated[
        float,
        Param("Top-p", "Keep the likeliest tokens, up to this share.", 0, 1, 0.01, (0, 1)),
    ] = 1.0
    top_k: Annotated[
        int,
        Param("Top-k", "Keep this many tokens. 0 keeps all.", 0, 1_000_000, 1, (0, 200)),
    ] = 0
    min_p: Annotated[
        float,
        Param("Min-p", "Drop tokens below this share of the best.", 0, 1, 0.01, (0, 1)),
    ] = 0.0
    repetition_penalty: Annotated[
        float,
        Param("Repetition penalty", "Above 1, avoid tokens already used.", 0.01, 10, 0.01, (1, 2)),
    ] = 1.0
    max_new_tokens: Annotated[
        int,
        Param("Length", "The longest reply, in tokens.", 1, 2**31 - 1, 1, (1, 4096)),
    ] = 1024
    seed: Annotated[
        int,
        Param("Seed", "One seed gives one reply. -1 picks a new one.", RANDOM_SEED, 2**63 - 1),
    ] = RANDOM_SEED

    def changes(self) -> dict[str, Any]:
        """The values that differ from neutral."""
        return self.model_dump(exclude_defaults=True)


PARAMS: Mapping[str, Param] = {
    name: field.metadata[0] for name, field in Sampling.model_fields.items()
}


def parse_sampling(values: Mapping[str, Any]) -> Sampling:
    try:
        return Sampling.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        reason = problem["msg"] if name in PARAMS else "is not a sampling parameter"
        raise BadInput(f"{name} {reason}.", name) from None
