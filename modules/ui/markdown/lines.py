"""What the block rules share."""

from markdown_it.rules_block import StateBlock


def line_text(state: StateBlock, line: int) -> str:
    """Returns a line without the markers of the quotes and lists around it, and without padding."""
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()
