"""Puts pydantic's validation errors into words that name the field."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import BadInput

REASONS = {
    "missing": "is required",
    "too_short": "must not be empty",
    "extra_forbidden": "is not accepted here",
}
LIMIT_UNITS = {"too_long": "entries", "string_too_long": "characters"}


def describe_validation_error(problems: Sequence[Mapping[str, Any]]) -> BadInput:
    """Describes the most deeply nested of the problems, which is the most specific."""
    problem = max(problems, key=lambda problem: len(problem["loc"]))
    # A step with brackets names a member of a union, not a field.
    field = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
    if problem["type"] == "json_invalid" or not field:
        return BadInput("The body must be a JSON object, sent as Content-Type: application/json.")
    reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    reason = REASONS.get(problem["type"], reason)
    if problem["type"] == "literal_error":
        reason += f", not {ascii(problem['input'])[:60]}"
    elif problem["type"] in LIMIT_UNITS:
        limit = problem["ctx"]["max_length"]
        reason = f"has more {LIMIT_UNITS[problem['type']]} than the limit of {limit:,}"
    separator = " " if reason[:1].islower() else ": "
    return BadInput(f"{field}{separator}{reason.rstrip('.')}.", field)
