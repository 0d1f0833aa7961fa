"""Prepares images for a vision model: upright, limited in size, and without metadata."""

import base64
import binascii
import io

import PIL.Image

from ..errors import BadInput
from ..types import Image
from .files import MEGABYTE, check_size
from .pictures import MAX_MEGABYTES, encode_picture, open_picture
from .readers import read_in_sandbox

MAX_SIDE = 2048
MAX_PER_MESSAGE = 8
# Up to this size a drawing or a screenshot stays lossless.
MAX_PNG_BYTES = 2 * MEGABYTE
JPEG_QUALITY = 90
HARMLESS_METADATA = {"jfif", "jfif_version", "jfif_unit", "jfif_density", "dpi"}


def read_image(data: bytes, name: str = "The image") -> Image:
    """Returns the image as an RGB PNG or JPEG. Reading the result again leaves it unchanged."""
    check_size(name, len(data), MAX_MEGABYTES)
    return read_in_sandbox(_read_image, data, name)


def _read_image(data: bytes, name: str) -> Image:
    picture = open_picture(data, name)
    original = PIL.Image.open(io.BytesIO(data))
    original.load()  # a PNG can have metadata after its pixels
    is_plain = original.mode == "RGB" and original.info.keys() <= HARMLESS_METADATA
    is_small = max(picture.size) <= MAX_SIDE and len(data) <= 4 * MAX_PNG_BYTES
    if is_plain and is_small and original.format in ("PNG", "JPEG"):
        return Image(f"image/{original.format.lower()}", data)
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    flat = PIL.Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)
    if original.format != "JPEG":
        png = encode_picture(flat, "PNG")
        if len(png) <= MAX_PNG_BYTES:
            return Image("image/png", png)
    return Image("image/jpeg", encode_picture(flat, "JPEG", quality=JPEG_QUALITY))


def read_encoded_image(text: str) -> Image:
    """Reads an image from a data URL or bare base64. Other URLs are refused, never fetched."""
    if text[:8].lower().startswith(("http:", "https:", "file:")):
        raise BadInput(
            "Inglenook fetches no images. Send the image itself, as a data URL.", "image"
        )
    try:
        data = base64.b64decode(text.rpartition(",")[2] + "==")
    except (binascii.Error, ValueError):
        raise BadInput("The image is not valid base64.", "image") from None
    return read_image(data)
