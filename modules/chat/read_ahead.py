"""Has the model read what is known of the next prompt, while a person reads or types."""

from ..callbacks import TokenStream
from ..generation.models.manager import ModelManager
from ..owners import Owner
from ..store.chats import ChatStore
from ..store.records import ChatSettings
from .cursor import ChatCursor
from .pipeline import GenerationPipeline
from .previews import ChatPreviews
from .requests import saving_cache, without_search

# Templates write a chat's last reply differently once a message follows it.
STAND_IN_MESSAGE = "."


class ReadAhead:
    """Starts requests that only fill the KV cache. The engine runs them when it is idle."""

    def __init__(
        self,
        store: ChatStore,
        models: ModelManager,
        previews: ChatPreviews,
        pipeline: GenerationPipeline,
    ) -> None:
        self._store = store
        self._models = models
        self._previews = previews
        self._pipeline = pipeline

    def start(
        self,
        owner: Owner,
        cursor: ChatCursor,
        settings: ChatSettings,
        draft: str,
        may_load: bool = True,
    ) -> TokenStream | None:
        """Returns None if the model cannot read ahead now. Typing wakes one that has gone idle."""
        status = self._models.status()
        is_typing = bool(draft.strip())
        may_wake = may_load and is_typing and not (status.loading or status.error)
        if not (status.info and status.info.can_read_ahead and (status.ready or may_wake)):
            return None
        text = draft if is_typing else STAND_IN_MESSAGE
        # Each word that is typed would find other passages, and they are long.
        request = without_search(self._previews.request_for_draft(owner, cursor, settings, text))
        # A draft stays off the disk, and leaves the saved cache as one that any draft can follow.
        if cursor.chat_id and not is_typing:
            request = saving_cache(request, self._store.get(owner, cursor.chat_id))
        return self._pipeline.read_ahead(request)
