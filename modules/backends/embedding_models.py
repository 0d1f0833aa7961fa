"""Says which models the embedding worker runs, and finds or downloads their files."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from ..errors import BrokenModel
from ..library.models import hub
from ..library.models.model_files import TOKENIZER_PATTERNS, weight_files
from ..library.models.small_models import MODEL_FILES, OTHER_FORMATS
from ..settings import Settings

# Programs have stored this model's vectors, so the APIs must go on giving them.
API_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Search joins these models' vectors, as each finds passages that the other misses. The numbers are
# their shares of a cosine. The first one's cosines vary a quarter as much, so the two count alike.
SEARCH_SHARES = {
    "ibm-granite/granite-embedding-small-english-r2": 0.8,
    "sentence-transformers/all-mpnet-base-v2": 0.2,
}
SEARCH_MODELS = tuple(SEARCH_SHARES)
POOLING_FOLDER = "1_Pooling"
# The worker reads these, and without most of them it gives wrong vectors instead of failing.
# Our models have them all.
SETUP_FILES = (
    *("config.json", "tokenizer.json", "tokenizer_config.json", "sentence_bert_config.json"),
    f"{POOLING_FOLDER}/config.json",
)


class EmbeddingModels:
    """The embedding model for the APIs, and those that search documents and old messages."""

    def __init__(self, settings: Settings) -> None:
        self.for_api = settings.embedding_model or API_MODEL
        self.is_chosen = settings.embedding_model is not None
        self._best_for_search = (self.for_api,) if self.is_chosen else SEARCH_MODELS
        self._settings = settings

    def for_search(self) -> tuple[str, ...]:
        """Returns the best models for search that are on this computer, which may be none."""
        if not self.missing_for_search():
            return self._best_for_search
        return (self.for_api,) if self.folder(self.for_api) else ()

    def missing_for_search(self) -> list[str]:
        """Returns the models that would improve search, and have not been downloaded."""
        return [name for name in self._best_for_search if not self.folder(name)]

    def fetch_for_search(self) -> None:
        for name in self.missing_for_search():
            self.fetch(name)

    def folder(self, name: str) -> Path | None:
        """Returns a model's folder, or None if the model has not been downloaded whole."""
        roots = (Path(), *self._settings.model_dirs, *self._settings.own_model_roots)
        folders = [root / name for root in roots]
        folders = [folder for folder in folders if any(folder.glob("*.safetensors"))]
        if not hub.HUB_ID.fullmatch(name):
            # It cannot be downloaded, so let the worker say what is wrong with it.
            return next(iter(folders), None)

        expected = SETUP_FILES if name in (API_MODEL, *SEARCH_MODELS) else ()
        for folder in folders:
            if _is_whole(folder, expected):
                return folder
        return _whole_in_hub_cache(name, expected)

    def fetch(self, name: str) -> Path:
        """Returns a model's folder, after downloading the model if need be."""
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        folder = self.folder(name)
        if folder:
            return folder
        try:
            disable_progress_bars()
            return Path(
                snapshot_download(
                    name, allow_patterns=[*MODEL_FILES], ignore_patterns=[*OTHER_FORMATS]
                )
            )
        except Exception as error:
            raise hub.download_error(name, error) from error


def _whole_in_hub_cache(name: str, expected: Sequence[str]) -> Path | None:
    """Files arrive there one by one and in any order, and some programs fetch only a few."""
    from huggingface_hub import get_cached_repo_tree, try_to_load_from_cache
    from huggingface_hub.errors import CachedRepoTreeNotFoundError

    config = try_to_load_from_cache(name, "config.json")
    if not isinstance(config, str):
        return None
    folder = Path(config).parent
    with contextlib.suppress(CachedRepoTreeNotFoundError):
        expected = [file.path for file in get_cached_repo_tree(name) if file.path in SETUP_FILES]
    has_weights = any(folder.glob("*.safetensors"))
    return folder if has_weights and _is_whole(folder, expected) else None


def _is_whole(folder: Path, expected: Sequence[str]) -> bool:
    """Returns whether a folder has these files, its weights, a tokenizer and any pooling file."""
    try:
        files = [folder / file for file in ("config.json", *expected)] + weight_files(folder)
    except BrokenModel:
        return False
    modules = folder / "modules.json"
    if modules.exists() and POOLING_FOLDER.encode() in modules.read_bytes():
        files.append(folder / POOLING_FOLDER / "config.json")
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in TOKENIZER_PATTERNS)
    return has_tokenizer and all(file.exists() for file in files)
