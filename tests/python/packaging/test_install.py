"""Installs the project outside the checkout, in each way that the docs name."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import tensorkem
from support import GPUS, ROOT, missing

# One worker, so that the wheel is built once.
pytestmark = [pytest.mark.long, pytest.mark.xdist_group("install")]


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    return tmp_path_factory.mktemp("outside")


def run(folder, *command, status=0, **variables):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    # With the same relative paths as the main build, a compiler cache serves all these builds.
    environment |= {"TMPDIR": folder, "CCACHE_BASEDIR": folder, "SKBUILD_BUILD_DIR": "build"}
    environment.setdefault("CXX", "c++")  # CMake's default, which the cache knows.
    environment |= {"SKBUILD_CMAKE_DEFINE": "TENSORKEM_CUDA=OFF", **variables}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def wheel(outside):
    """pip builds it from the sdist, as it does when it installs that."""
    run(outside, sys.executable, "-m", "build", "--sdist", "--outdir", outside, ROOT)
    (sdist,) = outside.glob("*.tar.gz")
    run(outside, sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir", sdist)
    (made,) = outside.glob("*.whl")
    return made


def install_and_run(outside, python, source):
    home = outside / "environment"
    run(outside, python, "-m", "venv", "--clear", home)
    run(outside, home / "bin/pip", "install", "--no-compile", source)
    command = home / "bin/tensorkem"
    assert "decaps" in run(outside, command, "bench", "--batch", "64", "--seconds", "0")
    assert "PUBLIC" in run(outside, command, "keygen", "--public", "-", "--secret", os.devnull)


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    def files(folder):
        found = (path for path in (ROOT / folder).rglob("*") if "__pycache__" not in path.parts)
        return {str(path.relative_to(ROOT / folder)) for path in found if path.is_file()}

    expected = files("python/tensorkem") | {f"include/{name}" for name in files("include")}
    expected |= {f"digests/{scheme.family}.json" for scheme in tensorkem.schemes()}
    expected |= {"digests/hpke.json", "_native.abi3.so", "libtensorkem.so"}
    assert "-cp311-abi3-" in wheel.name
    names = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    assert {name for name in names if not name.endswith("/")} == {
        f"tensorkem/{n}" for n in expected
    }


def test_a_c_program_builds_against_the_wheel(outside, wheel):
    zipfile.ZipFile(wheel).extractall(outside / "unpacked")
    package = outside / "unpacked/tensorkem"
    flags = [f"-I{package}/include", f"-L{package}", f"-Wl,-rpath,{package}", "-ltensorkem"]
    run(outside, "cc", ROOT / "examples/c/exchange.c", *flags)
    assert "secrets agree" in run(outside, outside / "a.out")


@pytest.mark.parametrize("python", os.environ.get("TENSORKEM_PYTHONS", sys.executable).split())
def test_one_wheel_serves_each_python(outside, wheel, python):
    install_and_run(outside, python, wheel)


def test_pytorch_imports_after_the_wheel(outside, wheel):
    """conda's PyTorch needs conda's libstdc++, so ours must not have loaded the system's."""
    python = os.environ.get("TENSORKEM_TORCH_PYTHON") or missing("TENSORKEM_TORCH_PYTHON")
    zipfile.ZipFile(wheel).extractall(outside / "first")
    code = "import tensorkem._native, torch; print(tensorkem.__file__)"
    assert "/first/" in run(outside, python, "-c", code, PYTHONPATH=outside / "first")


def test_a_git_url_installs(outside):
    if not (ROOT / ".git").exists():
        missing("a git checkout")
    install_and_run(outside, sys.executable, f"git+{ROOT.as_uri()}")


@pytest.fixture(scope="module")
def prefix(outside):
    build = Path(tensorkem.__file__).parents[2]
    if not (build / "CMakeCache.txt").exists():
        missing("the package of a CMake build folder")
    run(outside, "cmake", "--install", build, "--prefix", outside / "prefix")
    return outside / "prefix"


def test_the_library_is_versioned_and_exports_only_the_c_abi(outside, prefix):
    (library,) = prefix.glob("lib*/libtensorkem.so.1")
    symbols = run(outside, "nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert "tkem_encaps" in symbols
    assert [name for name in symbols if not name.startswith("tkem_")] == []
    assert "libcuda" not in run(outside, "ldd", library)


def build_example(outside, prefix, name):
    source = shutil.copytree(ROOT / "examples" / name, outside / name)
    run(outside, "cmake", "-S", source, "-B", source / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run(outside, "cmake", "--build", source / "build")
    return source / "build"


def test_a_c99_program_finds_the_package(outside, prefix):
    assert "secrets agree" in run(outside, build_example(outside, prefix, "c") / "exchange")


def test_pkg_config_finds_the_package(outside, prefix):
    (folder,) = prefix.glob("lib*/pkgconfig")
    flags = run(outside, "pkg-config", "--cflags", "--libs", "tensorkem", PKG_CONFIG_PATH=folder)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror"]
    run(outside, "cc", *strict, ROOT / "examples/c/exchange.c", *flags.split())
    assert "secrets agree" in run(outside, outside / "a.out", LD_LIBRARY_PATH=folder.parent)


def test_a_cuda_program_finds_the_package(outside, prefix):
    if not shutil.which("nvcc"):
        missing("nvcc")
    program = build_example(outside, prefix, "cuda") / "on_stream"
    assert ("secrets agree" if GPUS else "CUDA") in run(outside, program, status=int(not GPUS))
