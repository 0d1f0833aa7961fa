"""The flags for letting other machines in."""

import argparse
import re
import ssl
from typing import Any

from ..errors import BadInput, summarise
from ..library.files import decode, read_bytes
from .values import existing_file


def add_sharing_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("sharing").add_argument
    add("--listen", action="store_true", help="let other machines connect")
    add("--listen-host", metavar="HOST", help="the address to listen on")
    add("--allow-host", nargs="+", default=[], metavar="NAME", help="further names of this server")
    add("--gradio-auth", metavar="NAME:PASSWORD,...", help="accounts; the first is the admin")
    add("--gradio-auth-path", type=existing_file, metavar="FILE", help="the same, from a file")
    add("--ssl-keyfile", type=existing_file, metavar="FILE", help="for HTTPS: the key")
    add("--ssl-certfile", type=existing_file, metavar="FILE", help="for HTTPS: the certificate")
    add(
        "--subpath", type=_subpath, default="", metavar="PATH", help="where a proxy serves the page"
    )


def sharing_settings(flags: argparse.Namespace) -> dict[str, Any]:
    _check_certificate(flags)
    return {
        "host": flags.listen_host or ("0.0.0.0" if flags.listen else "127.0.0.1"),
        "allowed_hosts": tuple(name.lower() for name in flags.allow_host),
        "accounts": _accounts(flags),
        **{name: getattr(flags, name) for name in ("subpath", "ssl_keyfile", "ssl_certfile")},
    }


def _subpath(text: str) -> str:
    if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path := f"/{text.strip('/')}".rstrip("/"), re.ASCII):
        raise argparse.ArgumentTypeError(f"{text!r} is not a path such as /llm")
    if path.split("/")[1:2] in (["page"], ["assets"], ["static"]):
        raise argparse.ArgumentTypeError(f"{text!r} is a path that the page itself uses")
    return path


def _accounts(flags: argparse.Namespace) -> dict[str, str]:
    """An empty list is refused: it would leave the door open."""
    file = flags.gradio_auth_path
    if flags.gradio_auth is None and not file:
        return {}
    text = f"{flags.gradio_auth or ''}\n{decode(read_bytes(file, 1), file.name) if file else ''}"
    pairs = [each.strip().partition(":") for each in re.split(r"[,\n]", text) if each.strip()]
    if not pairs or not all(name and password for name, _, password in pairs):
        raise BadInput("--gradio-auth and its file take NAME:PASSWORD, apart by commas or lines.")
    return {name: password for name, _, password in pairs}


def _check_certificate(flags: argparse.Namespace) -> None:
    if flags.ssl_keyfile and not flags.ssl_certfile:
        raise BadInput("--ssl-keyfile needs --ssl-certfile.")
    try:
        if flags.ssl_certfile:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(flags.ssl_certfile, flags.ssl_keyfile, password="")
    except OSError as error:
        raise BadInput(
            "--ssl-certfile and --ssl-keyfile must be a certificate and its key, in PEM form and "
            f"without a password ({summarise(error)})."
        ) from None
