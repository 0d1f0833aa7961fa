"""Lists what programs may rely on, one promise to a line, from the code as it is now."""

import argparse
import dataclasses
import inspect
from unittest import mock

from fastapi.routing import iter_route_contexts

import modules as inglenook
from modules.api.server import build_api
from modules.callbacks import TokenStream
from modules.cli import COMMANDS
from modules.cli.flags import build_parser
from modules.engine.sampling.logits_hooks import Tokens
from modules.extension_host.host import ExtensionRegistry, Host, SavedSettings
from modules.extension_host.textgen.modules_shim import NAMES
from modules.generation.hooks import Context
from modules.generation.models.settings import ModelSettings
from modules.python_api import OPTIONS


def public_surface(app):
    api = build_api(app)
    return sorted(
        {
            *_arguments("server", build_parser()),
            *_commands(),
            *_routes(api),
            *_request_fields(api),
            *_python_names(),
            *_extension_names(app),
        }
    )


def _arguments(command, parser):
    for action in parser._actions:
        for name in action.option_strings or [f"<{action.dest}>"]:
            yield f"command {command} {name}"
            for choice in action.choices or ():
                yield f"command {command} {name} {choice}"


class _ParserFound(Exception):
    pass


def _commands():
    """A command builds its parser when it runs, so it is stopped where it would use that."""
    parse = argparse.ArgumentParser.parse_known_args

    def stop(parser, *arguments, **options):
        if not parser.add_help:  # it only picks out one flag, ahead of the command's own parser
            return parse(parser, *arguments, **options)
        raise _ParserFound(parser)

    stopped = dict.fromkeys(("parse_known_args", "parse_known_intermixed_args"), stop)
    with mock.patch.multiple(argparse.ArgumentParser, **stopped):
        for name, run in COMMANDS.items():
            try:
                run([])
            except _ParserFound as found:
                yield from _arguments(name, *found.args)


def _routes(api):
    for route in iter_route_contexts(api.routes):
        path = route.path or route.starlette_route.path
        for method in route.methods or ["WEBSOCKET or files"]:
            yield f"route {method} {path}"


def _request_fields(api):
    """A request body ignores a field that it does not know, so losing one would be silent."""
    description = api.openapi()
    schemas = description["components"]["schemas"]

    def fields(schema, prefix):
        if "$ref" in schema:
            schema = schemas[schema["$ref"].rpartition("/")[2]]
        for choice in schema.get("anyOf", []):
            yield from fields(choice, prefix)
        if "items" in schema:
            yield from fields(schema["items"], prefix)
        for name, part in schema.get("properties", {}).items():
            yield prefix + name
            yield from fields(part, f"{prefix}{name}.")

    for path, methods in description["paths"].items():
        for operation in methods.values():
            for content in operation.get("requestBody", {}).get("content", {}).values():
                yield from (f"field {path} {name}" for name in fields(content["schema"], ""))


def _parameters(label, function):
    yield label
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{label} takes {parameter.name} at position {position}"
        elif parameter.kind is parameter.KEYWORD_ONLY:
            yield f"{label} takes {parameter.name}"
        if parameter.default is not parameter.empty:
            yield f"{label} has the default {parameter.name}={parameter.default!r}"


def _members(label, instance):
    protocols = ("__iter__", "__enter__", "__exit__")
    for name in dir(instance):
        if name.startswith("_") and name not in protocols:
            continue
        member = getattr(instance, name)
        if inspect.ismethod(member):
            yield from _parameters(f"{label}.{name}", member)
        else:
            yield f"{label}.{name}"


def _python_names():
    yield from (f"python {name}" for name in inglenook.__all__ if hasattr(inglenook, name))
    yield from _parameters("python load", inglenook.load)
    yield from (f"python load takes {name}" for name in ModelSettings.model_fields)
    yield from _members("python Model", inglenook.Model(None))
    yield from (f"python Model has the option {name}" for name in OPTIONS)
    yield from _members("python Reply", inglenook.Reply(TokenStream()))


def _extension_names(app):
    settings = SavedSettings("example", app._preferences)
    yield from _members(
        "extension host", Host(app.settings.user_data, settings, ExtensionRegistry())
    )
    yield from (f"extension host.settings.{name}" for name in dir(settings) if name[0] != "_")
    yield from (f"extension context.{field.name}" for field in dataclasses.fields(Context))
    yield from (f"extension tokens.{field.name}" for field in dataclasses.fields(Tokens))
    for module, names in NAMES.items():
        yield from (f"extension modules.{module}.{name}" for name in names)
