"""The JSON routes behind the page."""

from . import (
    chats,
    comparisons,
    composer,
    importing,
    library,
    messages,
    models,
    notebooks,
    sampling,
    shelves,
)

GROUPS = (
    chats,
    comparisons,
    composer,
    importing,
    library,
    messages,
    models,
    notebooks,
    sampling,
    shelves,
)
