"""Prints the manual's table of flash, RAM and stack, from the objects of `make drivers`."""

import re
import subprocess
import sys
from functools import cache
from pathlib import Path

FOLDER = Path(sys.argv[1])
SENSOR = "common", "epochs", "holder", "maker", "messages", "readings", "sensor", "timing"
RESPONDER = "common", "puf"


def tool(name: str, *arguments: object) -> list[list[str]]:
    lines = subprocess.check_output([f"arm-none-eabi-{name}", *map(str, arguments)], text=True)
    return [line.split() for line in lines.splitlines()]


def flash(parts: tuple[str, ...]) -> int:
    return int(tool("size", "--totals", *(FOLDER / f"{part}.o" for part in parts))[-1][0])


def stack(parts: tuple[str, ...]) -> int:
    """The deepest path in GCC's call graph. Callbacks and the C library count as nothing."""
    graph = "".join((FOLDER / f"{part}.ci").read_text() for part in parts)
    if "dynamic" in graph:
        sys.exit("a function's frame has no fixed size")
    frames = dict(re.findall(r'title: "(.*?)" label: ".*?(\d+) bytes \(static\)', graph))
    calls = re.findall(r'sourcename: "(.*?)" targetname: "(.*?)"', graph)

    @cache
    def depth(function: str) -> int:
        below = [depth(callee) for caller, callee in calls if caller == function]
        return int(frames.get(function, 0)) + max(below, default=0)

    return max(map(depth, frames))


ram = {name: int(size, 16) for _, size, _, name in tool("nm", "-S", FOLDER / "sizes.o")}
for title, parts, total, state in (
    ("Sensor, mode 1", SENSOR, "mode_1", "sensor_state"),
    ("Sensor, mode 2", SENSOR, "mode_2", "sensor_state"),
    ("PUF responder", RESPONDER, "responder", "responder_state"),
):
    figures = flash(parts), ram[state], ram[total] - ram[state], stack(parts)
    print(f"| {title} | {' | '.join(f'{figure:,}' for figure in figures)} |")
