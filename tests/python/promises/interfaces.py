"""Each interface, as lines. Run this file to record those that the user docs show as promised.

Recording only adds lines. To give up a promise, delete its line and say so in the changelog.
"""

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
_MODULES = (
    *("", ".hazmat", ".ring", ".keys", ".hpke", ".puf", ".puf.simulation"),
    *(".iot", ".iot.mqtt", ".service.client"),
)
# The docs use the members of these, but need not name them: other calls make them.
_RETURNED = {
    *("Encapsulation", "KeyPair", "PreparedKeys", "Export", "Key"),
    *("Enrolment", "Query", "Reads", "SearchResult"),
    *("Batch", "Code", "KeyInfo", "Messages", "PufReply", "Stream"),
}
# The docs have these words, but for other things.
_NAMESAKES = re.compile(
    r"\.(simulation\.(authenticate|transcript)|Messages\.(kind|packed)|Reads\.(bits|cells|source)"
    r"|Query\.(?!search)\w+|Enrolment\.(?!to_bytes)\w+|Responder\.(gateway|id|scheme)"
    r"|Attempt\.(base|error_rates|k0|lifetime|scheme|transcript))$"
)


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


def _members(owner):
    """Also inherited ones, and fields that are only annotated."""
    found = {}
    for base in reversed(owner.__mro__):
        if base.__module__.startswith("tensorkem"):
            found |= dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base))
    return {n: each for n, each in found.items() if n == "__init__" or not n.startswith("_")}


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
                members = {f"{path}.{n}": each for n, each in _members(value).items()}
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
    needed = {*path.split("."), *optional}
    if path.rpartition(".")[2] not in {"__init__", *_RETURNED}:
        needed -= _RETURNED
    return needed <= words and not _NAMESAKES.search(path)


if __name__ == "__main__":
    words = documented_words()
    for name, interface in INTERFACES.items():
        lines = {line for line in interface() if name != "python" or is_shown(line, words)}
        file = HERE / f"{name}.txt"
        lines |= set(file.read_text().splitlines())
        file.write_text("".join(f"{line}\n" for line in sorted(lines)))
