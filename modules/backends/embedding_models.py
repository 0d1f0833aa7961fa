"""Says which models the embedding worker runs, and finds or downloads their files."""

from pathlib import Path

from ..library.models import hub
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
MODEL_FILES = ("*.json", "*.txt", "*.model", "model*.safetensors")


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
        """Returns a model's folder, or None if the model has not been downloaded."""
        from huggingface_hub import try_to_load_from_cache

        roots = (Path(), *self._settings.model_dirs, *self._settings.own_model_roots)
        folders = [root / name for root in roots]
        if hub.HUB_ID.fullmatch(name):
            cached = try_to_load_from_cache(name, "config.json")
            if isinstance(cached, str):
                folders.append(Path(cached).parent)

        for folder in folders:
            if any(folder.glob("*.safetensors")):
                return folder
        return None

    def fetch(self, name: str) -> Path:
        """Returns a model's folder, after downloading the model if need be."""
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import disable_progress_bars

        folder = self.folder(name)
        if folder:
            return folder
        try:
            disable_progress_bars()
            other_formats = ["onnx/*", "openvino/*"]
            return Path(
                snapshot_download(
                    name, allow_patterns=[*MODEL_FILES], ignore_patterns=other_formats
                )
            )
        except Exception as error:
            raise hub.download_error(name, error) from error
