"""The JSON routes behind the page."""

from . import (
    chats,
    comparisons,
    composer,
    downloads,
    importing,
    library,
    messages,
    models,
    notebooks,
    remotes,
    sampling,
    shelves,
)

GROUPS = (
    chats,
    comparisons,
    composer,
    downloads,
    importing,
    library,
    messages,
    models,
    notebooks,
    remotes,
    sampling,
    shelves,
)
