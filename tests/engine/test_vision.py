import dataclasses
import io

import PIL.Image
import pytest
import torch
import transformers

from modules.chat.prompt.history import IMAGE_PLACEHOLDER
from modules.engine.core.loaded_model import LoadedModel
from modules.engine.core.scheduler import Scheduler
from modules.engine.runners.transformers.decoder import TransformersRunner
from modules.engine.tokenizer import Tokenizer
from modules.engine.vision import ImageProcessor
from modules.errors import BadInput
from modules.library.images import read_encoded_image, read_image
from modules.owners import LOCAL_OWNER as ME
from modules.store.merging import unpack
from modules.store.portable import PortableChat
from modules.store.records import ChatSettings
from modules.types import LoadOptions, PromptInput

from ..conftest import SMOLVLM, hub_model
from ..support import engines, tiny_models
from ..support.chatting import Chatter
from ..support.images import BLUE, RED, picture_bytes

QUESTION = "What colour is this image?"
IMAGE, OPENS, CLOSES = 250, 251, 252


@pytest.mark.long
@pytest.mark.parametrize("is_gguf", [False, True])
@pytest.mark.usefixtures("forked_workers")
def test_smolvlm_tells_two_images_apart_and_looks_at_each_once(make_app, request, is_gguf):
    model = request.getfixturevalue("smolvlm_gguf") if is_gguf else hub_model(SMOLVLM)
    app = make_app(model=str(model), load=LoadOptions(device="cpu"))
    app.load_first_model().result()
    settings = ChatSettings(sampling={"temperature": 0, "max_new_tokens": 12})
    for image, colour in [(RED, "red"), (BLUE, "blue")]:
        chatter = Chatter(app, settings=settings).send(QUESTION, images=(image,))
        first = chatter.finished[-1]
        assert colour in first.text.lower()
    follow_up = chatter.send("Say the colour again.").finished[-1]
    assert "blue" in follow_up.text.lower()
    assert follow_up.details.cached_tokens >= first.details.prompt_tokens > 64


def tiny_seer(architecture):
    """A model, and what its processor would add to the tokens of a prompt with one image."""
    torch.manual_seed(0)
    text = {**tiny_models.CONFIGS["llama"], "vocab_size": tiny_models.VOCABULARY, "head_dim": 16}
    if architecture == "gemma3":
        vision = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
        options = {"vision_config": {**vision, "image_size": 32, "patch_size": 4}}
        options |= {"mm_tokens_per_image": 16, "image_token_index": IMAGE}
        kinds, inputs = "token_type_ids", {"pixel_values": torch.randn(1, 3, 32, 32)}
    else:
        text["rope_parameters"] = {"rope_type": "default", "mrope_section": [2, 3, 3]}
        vision = {"depth": 1, "embed_dim": 16, "hidden_size": 64, "num_heads": 2}
        options = {"vision_config": vision, "image_token_id": IMAGE, "vision_start_token_id": OPENS}
        kinds, inputs = "mm_token_type_ids", {"pixel_values": torch.randn(64, 1176)}
        inputs["image_grid_thw"] = torch.tensor([[1, 8, 8]])
    config = transformers.AutoConfig.for_model(architecture, text_config=text, **options)
    model = transformers.AutoModelForImageTextToText.from_config(config).eval()
    return model, lambda ids: {**inputs, kinds: (ids == IMAGE).long()}


@pytest.mark.parametrize("architecture", ["gemma3", "qwen2_vl"])
def test_image_attention_and_positions_are_those_of_generate(architecture):
    model, extras = tiny_seer(architecture)

    def processor(text, **_):
        ids = torch.tensor([list(map(int, text[0].split()))])
        return {"input_ids": ids, **extras(ids)}

    processor.image_processor = None
    vocabulary = Tokenizer(tiny_models.byte_tokenizer(), [])
    engine = LoadedModel(
        TransformersRunner(model),
        vocabulary,
        2**30,
        7,
        True,
        image_processor=ImageProcessor(processor, IMAGE),
    )
    scheduler, prompt = (
        Scheduler(engine, 2),
        [1, 9, 8, OPENS, *[IMAGE] * 16, CLOSES, *range(20, 40)],
    )
    for cached in (0, len(prompt) + 9):
        prompt_input = PromptInput(" ".join(map(str, prompt)), images=(RED,))
        reply = engines.run(
            scheduler, engines.greedy(prompt, 10, ignore_eos=True, prompt_input=prompt_input)
        )
        options = {"suppress_tokens": [2], "eos_token_id": None, **extras(torch.tensor([prompt]))}
        assert reply.ids == engines.transformers_greedy(model, prompt, 10, **options)
        assert reply.usage.cached_tokens == cached
        prompt = [*prompt, *reply.ids, 50, 51]


def test_a_text_model_says_that_it_cannot_see_and_the_chat_goes_on(app, launcher):
    backend, chatter = launcher.backends[0], Chatter(app)
    with pytest.raises(BadInput, match="cannot see images"):
        chatter.send(QUESTION, images=(RED,))
    backend.info = dataclasses.replace(
        launcher.info, supports_vision=True, image_placeholder="<eye>"
    )
    assert chatter.send("", images=(RED, BLUE)).finished[0].images == (RED, BLUE)
    assert (launcher.last_prompt.count("<eye>"), launcher.requests[-1].prompt_input.images) == (
        2,
        (RED, BLUE),
    )
    backend.info = launcher.info
    assert "cannot see the images" in chatter.send("And now?").finished[-1].details.ending
    assert (
        launcher.last_prompt.count(IMAGE_PLACEHOLDER),
        launcher.requests[-1].prompt_input.images,
    ) == (
        2,
        (),
    )


def test_an_image_stays_through_edits_and_an_export(app, launcher):
    launcher.backends[0].info = dataclasses.replace(
        launcher.info, supports_vision=True, image_placeholder="<eye>"
    )
    chatter = Chatter(app).send(QUESTION, images=(RED,))
    assert chatter.finished
    chatter.do(app.editor.edit, 0, "Which colour?")
    chatter.do(app.chat_service.resend, 0, chatter.settings, "Name the colour.")
    assert chatter.finished
    document = {**app.chats.export(ME, chatter.id).document(), "origin": "elsewhere"}
    copy = Chatter(app, unpack(app.store, ME, PortableChat.model_validate(document)).chat_id)
    assert (copy.shown[0].text, copy.shown[0].images) == ("Name the colour.", (RED,))


def test_a_photo_is_turned_upright_shrunk_and_stripped():
    exif = PIL.Image.Exif()
    exif.update({0x0112: 6, 0x010F: "A camera"})
    image = read_image(picture_bytes("red", (4096, 1024), "JPEG", exif=exif))
    assert (PIL.Image.open(io.BytesIO(image.data)).size, b"camera" in image.data) == (
        (512, 2048),
        False,
    )
    assert read_encoded_image(image.url) == image
    grey = read_image(picture_bytes(20000, mode="I;16"))
    assert PIL.Image.open(io.BytesIO(grey.data)).getpixel((0, 0)) == (77, 77, 77)
    clear = read_image(picture_bytes((0, 0, 0, 0), kind="WEBP", mode="RGBA"))
    assert PIL.Image.open(io.BytesIO(clear.data)).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("http://127.0.0.1/a.png", "fetches no images"),
        ("é", "base64"),
        (RED.url[:-60], "not a whole"),
    ],
)
def test_a_bad_image_is_refused(text, words):
    with pytest.raises(BadInput, match=words):
        read_encoded_image(text)
