import re

import pytest
import typer
from typer.testing import CliRunner

from tensorkem import cli

# Left out, these do nothing, so they have no default to tell.
WITHOUT_DEFAULT = {
    *("--add", "--broker", "--byte-order", "--certificate", "--config", "--count", "--export"),
    *("--id", "--ids", "--impostor", "--in", "--key", "--length", "--metrics", "--out", "--peer"),
    *("--plot", "--psk-file", "--readout", "--refresh", "--rejects", "--remove", "--report"),
    *("--server-key", "--service", "--tenant", "identifiers"),
}
PYTHON_TYPE = r"<class|list\[|<(str|int|float|path)\b|\b(INTEGER|FLOAT|RANGE|None)\b"


def walk(command, *path):
    yield pytest.param(command, path, id=" ".join(("tensorkem", *path)))
    for name, inner in getattr(command, "commands", {}).items():
        yield from walk(inner, *path, name)


@pytest.mark.parametrize(("command", "path"), list(walk(typer.main.get_command(cli.app))))
def test_help_describes_everything_without_python_types(command, path):
    result = CliRunner().invoke(cli.app, [*path, "--help"])
    assert result.exit_code == 0
    assert not re.search(PYTHON_TYPE, result.output)
    assert not re.search(r"[a-z,;]\.\.\.$", result.output, re.MULTILINE), "a summary is cut off"
    assert command.help

    shown = "".join(result.output.split())
    for parameter in command.params:
        name, default = parameter.opts[0], parameter.default
        assert parameter.help, name
        assert (text := "".join(parameter.help.split())) in shown, name
        if default is None:
            assert parameter.required or name in WITHOUT_DEFAULT or "default" in text.lower(), name
        elif default is not False and default != "":
            assert f"{text}[default:" in shown, name
