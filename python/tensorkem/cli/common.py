"""Options and ways of printing that the commands share."""

import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Annotated

import typer

from .. import registry

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def examples(*lines: str) -> str:
    """An epilog whose lines are not wrapped."""
    return "\b\nExamples:\n" + "\n".join(f"  {line}" for line in lines)


@contextmanager
def usage_errors() -> Iterator[None]:
    """Reports the library's refusal of an argument as wrong usage."""
    try:
        yield
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def _usable(device: str) -> str:
    """Refuses a device before the command has asked for a password or used up an attempt."""
    from .. import KEM

    with usage_errors():
        return KEM(device=device).device


Device = Annotated[
    str,
    typer.Option(
        metavar="NAME", callback=_usable, help="auto, cpu, cpu:avx2, cuda, cuda:1 or cuda:0,cuda:1."
    ),
]


def means_all(names: Sequence[str]) -> bool:
    return [name.lower() for name in names] == ["all"]


def find_schemes(names: Sequence[str], allow_all: bool = True) -> list[registry.Scheme]:
    if allow_all and means_all(names):
        return registry.schemes()
    with usage_errors():
        return [registry.scheme(name) for name in names]


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports of an optional part."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise RuntimeError(
            f"{error.name} is not installed: run pip install 'tensorkem[{extra}]'"
        ) from None


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function of (done, total). The bar shows on a terminal, once the work proves long."""
    due = time.monotonic() + 0.5
    update: Callable[..., None] | None = None

    def show(done: int, total: int | None) -> None:
        nonlocal update
        if update is None and time.monotonic() > due and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            update = partial(stack.enter_context(bar).update, bar.add_task("", total=total))
        if update is not None:
            update(completed=done)

    with ExitStack() as stack:
        yield show


def rate_text(per_second: float) -> str:
    for size, prefix in (1e9, " G"), (1e6, " M"), (1e3, " k"):
        if per_second >= size:
            return f"{per_second / size:.2f}{prefix}/s"
    return f"{per_second:.2f}/s"


def duration_text(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e6:.1f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A heading that starts with ">" is aligned to the right, with its column."""
    from rich.console import Console
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        side = heading.startswith(">")
        table.add_column(heading.lstrip(">"), justify="right" if side else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 1000).print(table)
