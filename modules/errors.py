"""Errors whose message is meant for the user: each names the cause and the way out."""

IN_MODEL_SETTINGS = "in the model's settings under Models"
OUT_OF_MEMORY = (
    "The model ran out of memory. Close other programs, or lower the context length "
    f"{IN_MODEL_SETTINGS}, or with --ctx-size."
)


class InglenookError(Exception):
    """The base of all errors that are shown to the user as they are.

    `status` is the HTTP status, `code` is the API's error code, and `field` names the input at
    fault.
    """

    status = 500
    code = "server_error"

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class BadInput(InglenookError):
    """A value, a file or a request is not valid."""

    status = 400
    code = "invalid_value"


class ContextOverflow(BadInput):
    """The prompt does not fit the model's context length."""

    code = "context_length_exceeded"


class Unauthorized(InglenookError):
    """An API key, a password or a session is missing or wrong."""

    status = 401
    code = "invalid_api_key"


class Forbidden(InglenookError):
    """The caller is not allowed to do this."""

    status = 403
    code = "forbidden"


class RequestTooLarge(BadInput):
    """A request's body is over the size limit."""

    status = 413
    code = "request_too_large"


class NotFound(InglenookError):
    """What the request names does not exist."""

    status = 404
    code = "not_found"


class AlreadyExists(InglenookError):
    """The name is taken."""

    status = 409
    code = "already_exists"


class StaleSave(InglenookError):
    """A save is based on a revision that has been replaced since, as by another tab."""

    status = 409
    code = "stale_save"


class BrokenModel(InglenookError):
    """A model cannot be loaded."""

    status = 422
    code = "model_load_failed"


class ModelTooLarge(BrokenModel):
    """A model does not fit in memory."""

    code = "model_too_large"


class NoModel(InglenookError):
    """The request needs a model, and none is loaded."""

    status = 503
    code = "no_model"


class Busy(InglenookError):
    """The request cannot be taken at present, and may be sent again later."""

    status = 429
    code = "queue_full"


class DownloadFailed(InglenookError):
    """A model could not be looked up or downloaded."""

    status = 502
    code = "download_failed"


class RemoteFailed(InglenookError):
    """A remote server could not be reached, or answered with an error."""

    status = 502
    code = "remote_failed"


class GenerationFailed(InglenookError):
    """The model or its worker failed while generating."""

    code = "generation_failed"


class ModelHung(GenerationFailed):
    """The model's worker stopped answering, and was killed."""


class StorageFailed(InglenookError):
    """A file or the database could not be read or written."""

    status = 507
    code = "storage_failed"


class Cancelled(InglenookError):
    """The work was stopped before it finished."""

    # nginx's status for a cancelled request. Clients would send the request again after a 409.
    status = 499
    code = "cancelled"


def check_token_ids(tokens: list[int], vocabulary_size: int) -> None:
    """Raises BadInput if any token id is outside the vocabulary."""
    if any(not 0 <= token < vocabulary_size for token in tokens):
        raise BadInput(f"This model's token ids are from 0 to {vocabulary_size - 1}.", "tokens")


def summarise(error: BaseException) -> str:
    """Returns the first line of a library's exception, to quote inside our own message."""
    lines = str(error).strip().splitlines()
    return lines[0].rstrip(". ")[:300] if lines else type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    # MPS and the CPU allocator raise a plain RuntimeError.
    phrases = ("out of memory", "allocate memory", "not enough memory")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)
