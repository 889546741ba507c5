"""Each interface, as lines. Run this file to record those that the user docs show as promised."""

import importlib
import inspect
import re
import tempfile
from pathlib import Path

import typer

from tensorkem import cli, schemes
from tensorkem.service import wire
from tensorkem.service.server.core import Core
from tensorkem.service.server.pages import make_pages
from tensorkem.service.server.routes import routes
from tensorkem.service.server.upkeep import Upkeep
from tensorkem.service.settings import Settings

HERE = Path(__file__).parent
_MODULES = ("", ".hazmat", ".ring", ".keys", ".puf", ".iot", ".hpke", ".service.client")


def _signature(name, function):
    """A parameter's place is promised if it may be given by place."""
    parts = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.KEYWORD_ONLY:
            parts.append(parameter.name)
        yield (
            f"{name} takes {parameter.name}"
            + ("=" * (parameter.default is not parameter.empty))
            + (f" at {len(parts)}" * (parameter.kind is not parameter.KEYWORD_ONLY))
        )


def python():
    for suffix in _MODULES:
        module = importlib.import_module(f"tensorkem{suffix}")
        own = [
            n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__
        ]
        for name in getattr(module, "__all__", [n for n in own if not n.startswith("_")]):
            value = getattr(module, name)
            yield (path := f"{module.__name__}.{name}")
            members = {path: value}
            if inspect.isclass(value):
                names = [n for n in vars(value) if n == "__init__" or not n.startswith("_")]
                members = {f"{path}.{n}": vars(value)[n] for n in names}
            for member, each in members.items():
                yield member
                if inspect.isfunction(each):
                    yield from _signature(member, each)


def c():
    for header in (HERE.parents[2] / "include/tensorkem").glob("*.h"):
        text = " ".join(
            re.sub(r"/\*.*?\*/|^#.*?$", "", header.read_text(), flags=re.S | re.M).split()
        )
        yield from re.findall(r"TKEM_(?:API|CHECKED) ([^;]+);", text)
        yield from re.findall(r"TKEM_\w+ = -?\d+", text)
        yield from re.findall(r"typedef (struct \w+ \{.*?\})", text)


def command_line(command=None, path="tensorkem"):
    command = command or typer.main.get_command(cli.app)
    yield path
    for parameter in command.params:
        yield from (f"{path} {option}" for option in parameter.opts + parameter.secondary_opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_line(inner, f"{path} {name}")


def proto():
    for method in wire.SERVICE.methods:
        yield f"{method.full_name} {method.input_type.name} {method.output_type.name}"
    for message in wire.SERVICE.file.message_types_by_name.values():
        yield from (f"{f.full_name} = {f.number}, of type {f.type}" for f in message.fields)


def http():
    with tempfile.TemporaryDirectory() as folder:
        core = Core(Settings(data=folder, device="cpu"))
        paths = make_pages(Upkeep(core), routes(core)).openapi()["paths"]
    for path, verbs in paths.items():
        for verb, operation in verbs.items():
            yield (route := f"{verb.upper()} {path}")
            yield from (f"{route} {p['name']}" for p in operation.get("parameters", []))
            for media, body in operation.get("requestBody", {}).get("content", {}).items():
                yield f"{route} {media}"
                yield from (
                    f"{route} {name}" for name in body.get("schema", {}).get("properties", {})
                )


def names():
    yield from (f"setting {name}" for name in Settings.model_fields)
    yield from (f"scheme {scheme.name}" for scheme in schemes())


INTERFACES = {each.__name__: each for each in (python, c, command_line, proto, http, names)}


def documented_words():
    """The identifiers in the code of the examples, and of the pages that are written for users."""
    root, for_us = HERE.parents[2], ("adding-a-scheme", "architecture", "contributing")
    pages = [root / "README.md", *(root / "docs").glob("*.md")]
    text = "".join(page.read_text() for page in pages if page.stem not in for_us)
    code = re.findall(r"```.*?```|`.*?`", text, re.S)
    code += [example.read_text() for example in (root / "examples").glob("*.py")]
    return set(re.findall(r"\w+", " ".join(code))) | {"__init__"}


def is_shown(line, words):
    """A parameter counts if the docs name it, or if no call can leave it out."""
    path, _, parameter = line.partition(" takes ")
    optional = re.findall(r"^(\w+)=", parameter)
    return {*path.split("."), *optional} <= words


if __name__ == "__main__":
    words = documented_words()
    for name, interface in INTERFACES.items():
        lines = {line for line in interface() if name != "python" or is_shown(line, words)}
        (HERE / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
