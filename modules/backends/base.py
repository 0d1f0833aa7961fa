"""What every backend offers."""

from typing import Protocol

from ..boundary import ModelInfo, Task
from ..callbacks import Callback, Cancel


class Backend(Protocol):
    """One loaded model. Any thread may call it."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def alive(self) -> bool:
        """False once it has crashed or been closed. It never comes back."""

    def encode(self, text: str, add_special_tokens: bool) -> list[int]: ...

    def generate(self, task: Task, callback: Callback) -> Cancel:
        """Start a reply. The callback must not block, and its last event is Done or Failed.

        Cancelling is acknowledged with Done, and is harmless when repeated or late.
        """

    def close(self) -> None:
        """Give back all memory. Running replies end with an error."""
