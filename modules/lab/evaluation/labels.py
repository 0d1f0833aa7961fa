"""Short names for models, which still tell them apart."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import PureWindowsPath

# It gives a model's name as it is shown.
Label = Callable[[str], str]


def labeller(names: Sequence[str]) -> Label:
    """Names a model by its last part, unless another model has that part too."""
    # This kind of path knows both separators.
    last_parts = {name: PureWindowsPath(name).name or name for name in names}
    counts = Counter(last_parts.values())
    return lambda name: last_parts[name] if counts[last_parts[name]] == 1 else name


def short_labeller(names: Sequence[str]) -> Label:
    """Also leaves out what all the names start with, so that quantisations go by "Q8_0"."""
    label = labeller(names)
    shared = os.path.commonprefix([label(name) for name in names])  # noqa: RUF071 - not paths
    start = shared.rfind("-") + 1 if len(set(names)) > 1 else 0
    suffix = ".gguf" if all(name.endswith(".gguf") for name in names) else ""
    return lambda name: label(name)[start:].removesuffix(suffix) or label(name)
