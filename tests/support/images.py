"""Plain pictures."""

import io

import PIL.Image

from modules.library.images import read_image


def picture_bytes(colour, size=(96, 64), kind="PNG", mode="RGB", **options):
    PIL.Image.new(mode, size, colour).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


RED, BLUE = (read_image(picture_bytes(colour)) for colour in ("red", "blue"))
