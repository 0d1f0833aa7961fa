"""Mounts a Gradio layout on a server, with our theme and without Gradio's own extras."""

from typing import TYPE_CHECKING

from fastapi import FastAPI

from .files import MARKUP, STATIC

if TYPE_CHECKING:
    from gradio import Blocks


def mount(server: FastAPI, layout: "Blocks", head_file: str) -> None:
    import gradio as gr

    from .theme import theme

    gr.mount_gradio_app(
        server,
        layout,
        path="/",
        theme=theme(),
        head_paths=MARKUP / head_file,
        favicon_path=str(STATIC / "icons" / "flame.svg"),
        footer_links=[],
        run_history=False,
        ssr_mode=False,
        mcp_server=False,
        enable_monitoring=False,
    )
