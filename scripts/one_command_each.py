"""Writes a compilation database with one command for each source, and lists the sources.

CPU stages are compiled once for each instruction set, and clang-tidy would check them as often.
Kernels are checked as the emulator compiles them, since clang-tidy cannot read nvcc's options.
"""

import json
import sys
from pathlib import Path

database, folder = map(Path, sys.argv[1:])
chosen: dict[str, dict[str, str]] = {}
for entry in json.loads(database.read_text()):
    by_nvcc = "nvcc" in entry["command"].split()[0]
    if not by_nvcc and (entry["file"] not in chosen or "kAvx2" in entry["command"]):
        chosen[entry["file"]] = entry
folder.mkdir(exist_ok=True)
(folder / database.name).write_text(json.dumps(list(chosen.values())))
print(*chosen, sep="\n")
