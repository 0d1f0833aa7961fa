"""What the embedding worker is asked. It loads each model when that is first named."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Embed:
    """Is answered with a vector for each text, and the number of tokens in all of them."""

    folder: Path
    texts: list[str]
