"""What this build can do on this machine."""

import platform
import re
from pathlib import Path
from typing import NamedTuple

from . import _native


class Card(NamedTuple):
    device: str
    name: str
    compute_capability: str
    multiprocessors: int
    memory_bytes: int
    problem: str
    """Why the GPU cannot run this build; empty if it can."""


class Machine(NamedTuple):
    version: str
    cuda_architectures: list[str]
    """Empty for a build without CUDA."""
    instruction_sets: list[str]
    """Those that both the build and the processor have, best last."""
    instruction_set: str
    """The one that "cpu" stands for."""
    cards: list[Card]
    cuda_problem: str
    """Why no GPU is usable; empty if one is."""

    @property
    def devices(self) -> list[str]:
        """Every usable device, as `KEM` takes it."""
        cpus = [f"cpu:{name}" for name in self.instruction_sets]
        return cpus + [gpu.device for gpu in self.cards if not gpu.problem]


def default_threads() -> int:
    """The processors that this process may run on, or fewer if its cgroup has a CPU quota."""
    return _native.cpu_threads()


def processor_name() -> str:
    """The model, or on processors that report none, the architecture."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return model[1] if model else platform.machine()


def _gpu(ordinal: int) -> Card:
    device = f"cuda:{ordinal}"
    name, capability, multiprocessors, memory = _native.card_describe(ordinal)
    problem = ""
    try:
        _native.open("ML-KEM-768", device, 0, "auto")
    except (_native.DeviceError, MemoryError) as error:
        problem = str(error)
    return Card(device, name, f"{capability / 10:.1f}", multiprocessors, memory, problem)


def machine_info() -> Machine:
    """Describe the build, the processor and the GPUs. This starts CUDA, if there is a GPU."""
    try:
        cards = [_gpu(ordinal) for ordinal in range(_native.card_count())]
        problem = cards[0].problem if all(gpu.problem for gpu in cards) else ""
    except _native.DeviceError as error:
        cards, problem = [], str(error)
    return Machine(
        _native.version(),
        _native.cuda_architectures().split(),
        _native.cpu_instruction_sets().split(),
        _native.cpu_instruction_set(),
        cards,
        problem,
    )
