"""`info`, `schemes` and `selftest`."""

import warnings
from typing import Annotated, Any

import typer

from .. import ResearchSchemeWarning, machine_info, registry
from .common import AsJson, examples, find_schemes, print_json, print_table, usage_errors


def machine_json() -> dict[str, Any]:
    machine = machine_info()
    gpus = [gpu._asdict() for gpu in machine.cards]
    return machine._asdict() | {"cards": gpus, "devices": machine.devices}


def info(as_json: AsJson = False) -> None:
    """Describe the build, the processor and the GPUs."""
    if as_json:
        return print_json(machine_json())
    machine = machine_info()
    print(f"tensorkem {machine.version}, with {len(registry.schemes())} schemes")
    print(f"CPU:     {machine.instruction_set} (usable: {', '.join(machine.instruction_sets)})")
    print(f"Kernels: {', '.join(machine.cuda_architectures) or 'none'}")
    for gpu in machine.cards:
        print(
            f"{gpu.device}:  {gpu.name}, compute capability {gpu.compute_capability}, "
            f"{gpu.multiprocessors} multiprocessors, {gpu.memory_bytes / 2**30:.0f} GiB"
            + (f"; not usable: {gpu.problem}" if gpu.problem else "")
        )
    if not machine.cards:
        print(f"GPU:     not usable: {machine.cuda_problem}")
    return None


def schemes(as_json: AsJson = False) -> None:
    """List the schemes, with their sizes in bytes."""
    if as_json:
        return print_json([scheme._asdict() for scheme in registry.schemes()])
    headings = ["scheme", "status", ">category", ">public", ">secret", ">ciphertext", ">shared"]
    rows = [
        [
            scheme.name,
            scheme.status,
            scheme.category,
            scheme.public_key_bytes,
            scheme.secret_key_bytes,
            scheme.ciphertext_bytes,
            scheme.shared_secret_bytes,
        ]
        for scheme in registry.schemes()
    ]
    return print_table(headings, rows)


SELFTEST_EXAMPLES = examples(
    "tensorkem selftest",
    "tensorkem selftest ML-KEM-768 --device cuda --rounds 10000",
)


def selftest(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="NAME", help="Schemes; by default all.")
    ] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Where to check; may be repeated. By default every usable device."
        ),
    ] = None,
    rounds: Annotated[
        int,
        typer.Option(
            metavar="N", min=10, help="Use the longest known digest of at most this many rounds."
        ),
    ] = 10,
    as_json: AsJson = False,
) -> None:
    """Check each scheme's known answers on each device, with those of its HPKE suites."""
    from .. import KEM
    from ..selftest import SelfTestError, check_with_hpke

    warnings.simplefilter("ignore", ResearchSchemeWarning)
    devices = device or machine_info().devices
    results = []
    for scheme in find_schemes(names or ["all"]):
        for each in devices:
            with usage_errors():
                kem = KEM(scheme, each)
            result: dict[str, Any] = {"scheme": kem.name, "device": kem.device}
            try:
                checked = check_with_hpke(kem, rounds)
                result |= {"passed": True, "rounds": checked, "hpke": scheme.has_hpke}
            except (SelfTestError, ValueError) as error:
                result |= {"passed": False, "error": str(error)}
            results.append(result)
            if not as_json:
                outcome = f"ok, {result['rounds']} rounds" if result["passed"] else "FAILED"
                outcome += ", and HPKE" if result.get("hpke") else ""
                print(f"{kem.name:<22}{kem.device:<14}{outcome}", flush=True)
    if as_json:
        print_json(results)
    if errors := [result["error"] for result in results if not result["passed"]]:
        raise SelfTestError(f"{len(errors)} of {len(results)} checks failed; first: {errors[0]}")
