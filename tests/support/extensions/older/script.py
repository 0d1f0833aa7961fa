"""In TextGen's manner."""

import gradio as gr
from extensions.older.words import MOOD
from modules.logging_colors import logger
from modules.text_generation import decode, encode, generate_reply, get_encoded_length

from modules import chat, shared

params = {"display_name": "An older one", "is_tab": True, "mark": "!"}


def setup():
    logger.info("Set up for %s, %s", shared.settings["name1"], shared.args.multi_user)


def history_modifier(history):
    history["internal"] = [[asked, said.upper()] for asked, said in history["internal"]]
    return history


def state_modifier(state):
    state["top_k"] = 7
    return state


def chat_input_modifier(text, visible_text, state):
    return f"{text}?", f"{visible_text} ({state['name1']})"


def input_modifier(string):
    return f"{decode(encode(string)[0])} [{get_encoded_length(string)} for {shared.model_name}]"


def bot_prefix_modifier(string, state):
    return string + MOOD


def output_modifier(string, state, is_chat=False):
    return string + params["mark"] * (2 if is_chat else 1)


def custom_generate_chat_prompt(user_input, state, **kwargs):
    return chat.generate_chat_prompt(user_input, state) or generate_reply()


def custom_css():
    return "#welcome h2 { color: rgb(1, 2, 3) !important; }"


def custom_js():
    return "document.body.dataset.older = 'here';"


def ui():
    box = gr.Textbox(params["mark"], label="Mark")
    box.change(lambda mark: params.update(mark=mark), box, None)
