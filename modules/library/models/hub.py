"""Lists the variants of a model on the Hugging Face Hub, each with only the files it needs."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import unquote, urlsplit

from ...errors import BadInput, Cancelled, DownloadFailed
from .hub_errors import Retries
from .hub_errors import download_error as download_error
from .hub_files import ADAPTER as ADAPTER
from .hub_files import group_files, label_of, local_name

# It chooses among a repository's files, which are given with their sizes.
ChooseFiles = Callable[[Mapping[str, int]], Iterable[str]]

TIMEOUT_SECONDS = 30
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
SHA_256 = re.compile(r"[0-9a-f]{64}")
# Unsloth's "dynamic" quantisations have this in front of the usual label.
DYNAMIC = "UD-"
# The variants to choose by default, best first.
RECOMMENDED = (
    *("safetensors", "Q4_K_M", "Q4_K_XL", "Q4_K_S", "Q4_K", "MXFP4", "MXFP4_MOE", "Q4_0"),
    *("IQ4_XS", "IQ4_NL", "Q5_K_M", "Q5_K_XL", "Q5_K_S", "Q6_K", "Q8_0"),
)


@dataclass(frozen=True)
class HubRef:
    """A reference to a repository on the Hub, and optionally to a revision and a variant."""

    repository: str
    revision: str | None = None
    # A quantisation's label, or the name of a file or folder.
    wanted: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses a Hub id, optionally with a colon and a quantisation, or a Hub page's URL."""
        text = text.strip()
        revision = None
        address = None
        if "[" not in text:  # urlsplit would take it for an IPv6 address, and might raise
            address = urlsplit(text if "://" in text else f"//{text}")
        if address and address.hostname in HUB_HOSTS:
            parts = address.path.strip("/").split("/")
            text = "/".join(parts[:2])
            rest = [unquote(part) for part in parts[2:]]
            if len(rest) > 1 and rest[0] in ("blob", "resolve", "tree"):
                revision = rest[1]
                text = f"{text}:{'/'.join(rest[2:])}"
        repository, _, wanted = text.partition(":")
        if not HUB_ID.fullmatch(repository):
            raise BadInput(
                "Give a Hugging Face id, such as HuggingFaceTB/SmolLM2-360M-Instruct, or the "
                "address of a model's page there.",
                "reference",
            )
        return cls(repository, revision, wanted or None)

    @classmethod
    def from_name(cls, name: str) -> Self | None:
        """Reads a model's name as "owner/repository[:wanted]". Returns None if it is not that."""
        repository, _, wanted = name.partition(":")
        return cls(repository, wanted=wanted or None) if HUB_ID.fullmatch(repository) else None

    def find_in(self, names: Iterable[str]) -> str | None:
        """Returns the name in the library that a download of this has, without asking the Hub."""
        prefix = f"{self.repository}/"
        if not self.wanted:
            return next((name for name in names if f"{name}/".startswith(prefix)), None)
        files = {name: name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        for label in _labels_for(self.wanted):
            for name, file in files.items():
                if label == label_of(file).upper() or local_name(self.wanted) == file:
                    return name
        return None


@dataclass(frozen=True)
class ModelVariant:
    """A model's weights in one format or quantisation, and what goes with them."""

    repository: str
    commit: str
    label: str
    # Each file's size, by its path in the repository. For GGUF, the first file names the model.
    files: dict[str, int]
    # The SHA-256 of each file for which the Hub gives one. It does for all large files.
    hashes: dict[str, str] = field(default_factory=dict, compare=False)

    @property
    def size(self) -> int:
        return sum(self.files.values())

    @property
    def is_gguf(self) -> bool:
        return next(iter(self.local_names.values())).lower().endswith(".gguf")

    @property
    def local_names(self) -> dict[str, str]:
        """The name under which each file is saved. All go into one folder, and parts are joined."""
        return {file: local_name(file) for file in self.files}

    @property
    def name(self) -> str:
        """The model's name in the library, once it is downloaded."""
        first = next(iter(self.local_names.values()))
        return f"{self.repository}/{first}" if self.is_gguf else self.repository


@dataclass(frozen=True)
class Listing:
    """A repository's files at one commit: their sizes, and the SHA-256 of those that have one."""

    commit: str
    sizes: dict[str, int]
    hashes: dict[str, str]


def list_files(reference: HubRef, retries: Retries, needed: ChooseFiles) -> Listing:
    """Asks the Hub for a repository's files. Only the `needed` ones are sure to have a size."""
    try:
        return retries.call(lambda: _fetch_listing(reference, needed))
    except Cancelled:
        raise
    except Exception as error:
        raise download_error(reference.repository, error) from error


def list_variants(reference: HubRef, retries: Retries | None = None) -> list[ModelVariant]:
    """Asks the Hub for a repository's variants. Raises DownloadFailed if there are none."""
    name = reference.repository
    listing = list_files(reference, retries or Retries.for_look_up(), _files_of_variants)
    variants = variants_in(name, listing.commit, listing.sizes, listing.hashes)
    if not variants:
        raise DownloadFailed(f"{name} holds no whole model, in transformers' format or as GGUF.")
    return variants


def choose_variant(variants: list[ModelVariant], wanted: str | None) -> ModelVariant:
    """Returns the variant whose label, file or folder is `wanted`; by default, the best ranked.

    Raises BadInput if `wanted` is given and no variant matches it.
    """
    if not wanted:
        return min(variants, key=_rank)
    for label in _labels_for(wanted):
        for variant in variants:
            if label == variant.label.upper():
                return variant
    for variant in variants:
        if any(wanted in (file, file.partition("/")[0]) for file in variant.files):
            return variant
    # Several models with one quantisation are labelled with their file names.
    alike = [variant for variant in variants if label_of(variant.label) in _labels_for(wanted)]
    labels = ", ".join(variant.label for variant in alike or variants)
    if alike:
        raise BadInput(f"Several files are {wanted}. Name one of: {labels}.", "reference")
    raise BadInput(f"{variants[0].repository} has no {wanted}. It has: {labels}.", "reference")


def variants_in(
    repository: str, commit: str, sizes: Mapping[str, int], hashes: Mapping[str, str] | None = None
) -> list[ModelVariant]:
    """Groups a repository's files into variants: transformers' format, then GGUF by size."""
    hashes = hashes or {}
    variants = (
        ModelVariant(
            repository,
            commit,
            label,
            {name: sizes[name] for name in files},
            {name: hashes[name] for name in files if name in hashes},
        )
        for label, files in group_files(sizes).items()
    )
    return sorted(variants, key=lambda variant: (variant.is_gguf, variant.size))


def _files_of_variants(sizes: Mapping[str, int]) -> list[str]:
    return [file for group in group_files(sizes).values() for file in group]


def _fetch_listing(reference: HubRef, needed: ChooseFiles) -> Listing:
    from huggingface_hub import HfApi, get_hf_file_metadata, hf_hub_url

    name = reference.repository
    info = HfApi().model_info(
        name, revision=reference.revision, files_metadata=True, timeout=TIMEOUT_SECONDS
    )
    files = info.siblings or []
    sizes = {file.rfilename: file.size or 0 for file in files}
    hashes = {
        file.rfilename: file.lfs.sha256
        for file in files
        if file.lfs and SHA_256.fullmatch(str(file.lfs.sha256))
    }
    # A mirror may not list sizes.
    unlisted = {file.rfilename for file in files if file.size is None}
    for file in unlisted.intersection(needed(sizes)):
        url = hf_hub_url(name, file, revision=info.sha)
        sizes[file] = get_hf_file_metadata(url, timeout=TIMEOUT_SECONDS).size or 0
    return Listing(str(info.sha), sizes, hashes)


def _rank(variant: ModelVariant) -> tuple[int, bool]:
    """Returns a variant's place in RECOMMENDED. A plain quantisation goes before its UD- twin."""
    label = label_of(variant.label) if variant.is_gguf else variant.label
    plain = label.removeprefix(DYNAMIC)
    if plain not in RECOMMENDED:
        return len(RECOMMENDED), False
    return RECOMMENDED.index(plain), plain != label


def _labels_for(wanted: str) -> tuple[str, str]:
    """Returns the labels that satisfy a wish, in capitals and best first."""
    return wanted.upper(), DYNAMIC + wanted.upper()
