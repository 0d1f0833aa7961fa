"""One kind of YAML file, named by its stem: the bundled ones, and an owner's own."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import BadInput

SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Shelf:
    kind: str
    bundled: Path
    own: Path

    def files(self) -> dict[str, Path]:
        """An own file hides a bundled one of the same name."""
        found = {
            path.stem: path
            for folder in (self.bundled, self.own)
            for path in sorted(folder.glob("[!.]*"))
            if path.suffix.lower() in SUFFIXES
        }
        return dict(sorted(found.items(), key=lambda item: item[0].casefold()))

    def lookup(self, name: str) -> Path | None:
        """Case counts only where two names differ in nothing else."""
        files = self.files()
        alike = (path for stem, path in files.items() if stem.casefold() == name.casefold())
        return files.get(name) or next(alike, None)

    def find(self, name: str) -> Path:
        if path := self.lookup(name):
            return path
        choices = ", ".join(self.files())
        raise BadInput(
            f"There is no {self.kind} named {name!r}. Choose from: {choices}.", self.kind
        )
