"""How `--help` is laid out."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperCommand

_LONGEST_SUMMARY = 200


class _Command(TyperCommand):
    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first sentence, wrapped where Typer would cut it off."""
        return super().get_short_help_str(_LONGEST_SUMMARY)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Names an argument by its metavar alone. Typer would add its Python type."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            name, text = parameter.get_help_record(ctx) or ("", "")
            if parameter.param_type_name == "argument":
                sections["Arguments"].append((parameter.metavar or name, text))
            else:
                sections["Options"].append((name, text))
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


class Commands(typer.Typer):
    """A group of commands whose help is plain text. Give each value a metavar."""

    def __init__(self, **options: Any) -> None:
        super().__init__(rich_markup_mode=None, **options)

    def command(self, name: str | None = None, **options: Any) -> Callable[[Any], Any]:
        return super().command(name, cls=_Command, **options)
