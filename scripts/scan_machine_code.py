"""Looks in a build's machine code for what the taint check cannot see.

Usage: BUILD_FOLDER [VARIANT...], with variants from tests/variants that are built.

A division's time depends on its operands, so only the code listed here may divide, each for the
reason given. The lists are by function: they catch a division in a new place, and not one more in
a listed place. Each scan must first find the fault that is planted for it.
"""

import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

PLANTED = Path(__file__).parents[1] / "tests/secrets"
X86_DIVIDES = {
    r"Hash>|AesStream>": "a row's width and a job's number, by the number of nonces",
    r"SpongeJob::of|expand_and_hash<": "a row's width, by the number of nonces",
    r"ExpandMatrixWithAes>": "an entry's place, by the rank",
    r"cheapest_plan|fit_leaves|::WrappingProduct\(": "sizes, to plan a product",
    r"multiply_exactly|multiply_matrices": "constants by q, once, to make a Modulus",
    r"saber::(Encrypt|Decrypt)": "n, by the copies of the message",
    r"frodo::(Encrypt|Decrypt)>": "a message bit's place, by the bits in an entry",
}
# With -Os, gcc divides even by a constant.
SMALL_GCC_DIVIDES = {
    r"MatrixRows<3>::place": "an entry's place, by the rank",
    r"MatrixRows<\d>::sample_more": "the public stream's length, by the bytes in a vector",
    r"ntru::(De|En|Sample)|sample_fixed_weight|Ring::lift": "the parameters, and public places",
    r"::read_pair\(": "the length of a packed polynomial, by five",
    r"Ring::(read|write)_digits": "a digit's place, by five",
    r"lac::(Encrypt|Decrypt)>|write_diagonals": "a length, by two",
    r"Polynomial::sample|Secret::dot|suits_the_ntt": "Saber's parameters",
    r"multiply_wrapping|::multiply\(.*Node": "sizes, to split a product",
}
SASS_DIVIDES = {
    r"(Hash|Select|AesStream|SeedFilter|Weigh|Arrange|MatrixProduct)Kernel": "a job's number",
    r"lwe::(Decrypt|KeyProduct)Kernel": "a thread's number, by a matrix's size",
    r"AesMatrixKernel|ntt::\w+Kernel": "the items, by the number of warps",
    r"lwr::\w+Kernel.*Compared": "sizes, in the methods that are there for comparison",
}
# The loads that must be a select's three, and in which kernels. The fused one has other loads too.
SELECT_LOADS = {
    "loads": (r"LDG", ["SelectKernel"]),
    "volatile loads": (r"LDG?\.\S*STRONG", ["SelectKernel", "FusedKernel"]),
}
# FIPS 203 forbids floating point. Constants are loaded by an HFMA2 of zero, and public sizes are
# divided with conversions and a reciprocal, none of which this matches.
ML_KEM_KERNELS = r"ntt::\w+Kernel|FusedKernel|AesMatrixKernel"
FLOATING_POINT = r"\b([FDH](ADD|MUL|FMA|MMA)2?|F2FP?)\b(?!.*-RZ, RZ)"
# No standard scheme uses these, so they may have local memory, which they wipe as they end.
MAY_SPILL = r"lwr::|lwe::|cyclic::|Lac\w+Kernel|MatrixProductKernel|GivesCoefficients"
ON_TENSOR_CORES = (
    r"ntt::(Product|Decrypt)Kernel",
    r"lwr::(DeriveKeys|Encrypt|Decrypt)Kernel",
    r"cyclic::(DeriveKeys|Encrypt|Decrypt)Kernel",
    r"lwe::GeneratedProductKernel",
    r"LacWarpKernel.*lac::(DeriveKeys|Encrypt|Decrypt)",
)


def _output(*command: str | Path, given: str | None = None) -> str:
    return subprocess.run(command, input=given, capture_output=True, text=True, check=True).stdout


def _functions(listing: str, heading: str) -> list[tuple[str, str]]:
    parts = re.split(heading, listing, flags=re.MULTILINE)[1:]
    names = _output("c++filt", given="\n".join(parts[::2])).splitlines()
    return list(zip(names, parts[1::2], strict=True))


def _divisions(code: list[tuple[str, str]], sign: str, allowed: dict[str, str]) -> Iterator[str]:
    for name, body in code:
        if re.search(sign, body) and not any(re.search(place, name) for place in allowed):
            yield f"divides: {name}"


def x86_faults(objects: list[Path], allowed: dict[str, str]) -> Iterator[str]:
    code = _functions(_output("objdump", "-d", "--no-show-raw-insn", *objects), r"^\w+ <(.*)>:$")
    yield from _divisions(code, r"\t(i?div[bwlq]?|v?div[sp][sd])\s", allowed)


def _always_loads_three(body: str, load: str) -> bool:
    """A select by address lacks a load. One by a condition has a predicate on it, or a branch."""
    between = re.split(rf"\*/\s+{load}", body)[1:-1]
    return len(between) == 2 and not re.search(r"\b(BRA|EXIT)\b", "".join(between))


def sass_faults(code: list[tuple[str, str]]) -> Iterator[str]:
    yield from _divisions(code, r"MUFU\.RCP", SASS_DIVIDES)

    def kernels(pattern: str) -> list[tuple[str, str]]:
        return [each for each in code if re.search(pattern, each[0])] or [(f"no {pattern}", "")]

    for pattern in ON_TENSOR_CORES:
        yield from (f"has no IMMA: {name}" for name, body in kernels(pattern) if "IMMA" not in body)
    for name, body in kernels(ML_KEM_KERNELS):
        if not body or re.search(FLOATING_POINT, body):
            yield f"uses floating point: {name}"
    for name, body in code:
        if re.search(r"\bLDL\b", body) and not re.search(MAY_SPILL, name):
            yield f"uses local memory: {name}"
    for kind, (load, patterns) in SELECT_LOADS.items():
        for name, body in (kernel for pattern in patterns for kernel in kernels(pattern)):
            if not _always_loads_three(body, load):
                yield f"its {kind} are not always the flag and both secrets: {name}"


def _sass(file: Path) -> list[tuple[str, str]]:
    return _functions(_output("cuobjdump", "-sass", file), r"^\s*Function : (\S+)$")


def _missed(found: Iterator[str], *planted: str) -> Iterator[str]:
    text = "\n".join(found)
    return (f"a scan missed a planted fault: {p}" for p in planted if not re.search(p, text))


def scan_stages(build: Path, variants: list[str], scratch: Path) -> Iterator[str]:
    _output("c++", "-O2", "-c", PLANTED / "planted.cpp", "-o", scratch / "host.o")
    yield from _missed(x86_faults([scratch / "host.o"], X86_DIVIDES), "divides: planted")
    for name in "tensorkem", *variants:
        folder = build / "tests/variants" if name in variants else build
        objects = sorted(folder.glob(f"CMakeFiles/{name}_*.dir/**/[ps]*/*/cpu/*.o"))
        allowed = X86_DIVIDES | (SMALL_GCC_DIVIDES if name == "gcc-Os" else {})
        faults = set(x86_faults(objects, allowed)) if objects else {"no CPU stages are built"}
        yield from (f"{name}: {fault}" for fault in sorted(faults))
        print(f"Scanned {len(objects)} objects of {name}.")


def scan_kernels(build: Path, scratch: Path) -> Iterator[str]:
    library = build / "libtensorkem.so"
    architectures = set(re.findall(r"sm_\d+", _output("cuobjdump", "--list-elf", library)))
    for architecture in architectures:
        cubin = scratch / "GPU.cubin"
        _output("nvcc", f"-arch={architecture}", "-cubin", PLANTED / "planted.cu", "-o", cubin)
        yield from _missed(
            sass_faults(_sass(cubin)),
            "divides: DivisionKernel",
            "has no IMMA: lwr::EncryptKernel",
            "uses floating point: ntt::CompressKernel",
            "uses local memory: SpillingKernel",
            "its loads are not .*: ExtraLoadSelectKernel",
            *(
                f"its {kind} are not .*: {fault}SelectKernel"
                for kind in SELECT_LOADS
                for fault in ("Address", "Predicate", "Branch")
            ),
        )
    yield from sass_faults(code := _sass(library))
    print(f"Scanned {len(code)} kernels for {', '.join(sorted(architectures))}.")


def main(build: Path, variants: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        x86 = platform.machine() == "x86_64"
        faults = list(scan_stages(build, variants, Path(scratch))) if x86 else []
        if "tensorkem_cuda" in (build / "build.ninja").read_text():
            faults += scan_kernels(build, Path(scratch))
        else:
            print("No kernels are scanned: this build has none.")
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
