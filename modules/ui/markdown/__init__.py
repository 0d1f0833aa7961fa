"""Renders Markdown as HTML, block by block. The result never runs or fetches anything."""

from .rendering import GrowingMarkdown, render_blocks, start_worker

__all__ = ["GrowingMarkdown", "render_blocks", "start_worker"]
