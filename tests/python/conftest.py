"""Runs each test that takes `kem`, `scheme` or `device` for every scheme and device chosen."""

import fnmatch
import inspect
import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

import tensorkem
from models import model_of
from programs import Postgres
from support import DEVICES, EMULATED, GPUS, ROOT, missing

# Some tests fork to start a program. gRPC's handlers for a fork would now and then abort the child.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

# One set of each family: that of the usual category, or else its first.
THOROUGH = [
    min(sets, key=lambda each: each.category != 3 or each.public_key_bytes > 4096).name
    for _, sets in itertools.groupby(tensorkem.schemes(), lambda each: each.family)
]

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


def pytest_report_header():
    gpus = ", ".join(gpu.name for gpu in tensorkem.machine_info().cards)
    return f"tensorkem: {Path(tensorkem.__file__).parent}; {' '.join(DEVICES)}; {gpus or 'no GPU'}"


def _chosen(config, option, names):
    patterns = config.getoption(option)
    for pattern in patterns or []:
        if not fnmatch.filter(names, pattern):
            raise pytest.UsageError(f"{option} {pattern} matches none of: {', '.join(names)}")
    return [name for name in names if any(fnmatch.fnmatch(name, p) for p in patterns or ["*"])]


def _is_marked(scheme, mark):
    named = any(fnmatch.fnmatch(scheme.name, pattern) for pattern in mark.args or ["*"])
    return named and all(getattr(scheme, field) == value for field, value in mark.kwargs.items())


def pytest_generate_tests(metafunc):
    if "scheme" in metafunc.fixturenames:
        names = _chosen(metafunc.config, "--scheme", [s.name for s in tensorkem.schemes()])
        for mark in metafunc.definition.iter_markers("schemes"):
            names = [name for name in names if _is_marked(tensorkem.scheme(name), mark)]
        metafunc.parametrize("scheme", names)
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", _chosen(metafunc.config, "--device", DEVICES))


def pytest_configure(config):
    for marker in (
        "schemes(*patterns, **fields): runs for these schemes only",
        "only_if(condition): a truth value, or a function of some of the test's parameters",
        "long: runs only with --long",
        "real_gpu: runs only on a GPU that is not emulated",
    ):
        config.addinivalue_line("markers", marker)


def _applies(item):
    """What cannot apply on this machine is left out, so that a skip always means a lack."""

    def holds(condition):
        if not callable(condition):
            return condition
        return condition(*map(item.callspec.params.get, inspect.signature(condition).parameters))

    return (
        (GPUS or "gpu" not in item.fixturenames)
        and ((GPUS and not EMULATED) or not item.get_closest_marker("real_gpu"))
        and (item.config.option.long or not item.get_closest_marker("long"))
        and all(holds(mark.kwargs["condition"]) for mark in item.iter_markers("only_if"))
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


def _repeats_in_emulator(item):
    """The emulator is slow: one set of each kind gets every test, and the others get one."""
    scheme = getattr(item, "callspec", None) and item.callspec.params.get("scheme")
    general = not any(mark.args for mark in item.iter_markers("schemes"))
    return scheme and general and scheme not in THOROUGH and "any_batch_size" not in item.name


def pytest_collection_modifyitems(config, items):
    """With --device, leave out the tests that use none of those devices."""
    items[:] = filter(_applies, items)
    if EMULATED and not config.option.long:
        items[:] = [item for item in items if not _repeats_in_emulator(item)]
    if config.getoption("--device"):
        with_gpu = set(GPUS) & set(_chosen(config, "--device", DEVICES))
        wanted = {"device", "gpu"} if with_gpu else {"device"}
        items[:] = [item for item in items if wanted & set(item.fixturenames)]


@pytest.fixture
def kem(scheme, device):
    return tensorkem.KEM(scheme, device)


@pytest.fixture
def reference(scheme):
    """The CPU, which the known answers vouch for: its best build, since that is the quickest."""
    return tensorkem.KEM(scheme, "cpu")


@pytest.fixture(scope="session")
def gpu():
    return GPUS[0]


@pytest.fixture(scope="session")
def test_data():
    default = ROOT.parent / "shared"
    folder = Path(os.environ.get("TENSORKEM_TEST_DATA", default)).resolve()
    if not (folder / "vectors").is_dir():
        missing(f"the test vectors, which are not in {folder}: set TENSORKEM_TEST_DATA")
    return folder


@pytest.fixture
def model(scheme):
    """The scheme's readable definition."""
    return model_of(scheme)


@pytest.fixture(scope="session")
def openssl():
    """Runs OpenSSL 3.5 or later, the first with ML-KEM, and gives its standard output."""
    program = os.environ.get("TENSORKEM_OPENSSL", "openssl")

    def run(*arguments, **options):
        done = subprocess.run([program, *map(str, arguments)], capture_output=True, **options)
        assert done.returncode == 0, done.stderr.decode(errors="replace")
        return done.stdout

    if not shutil.which(program) or b"ML-KEM" not in run("list", "-kem-algorithms"):
        missing("OpenSSL 3.5 or later: set TENSORKEM_OPENSSL")
    return run


@pytest.fixture(scope="session")
def postgres():
    yield (running := Postgres())
    running.remove()


@pytest.fixture(params=["sqlite", "postgresql"])
def place(request, tmp_path):
    """The settings that say where a service keeps its data."""
    if request.param == "sqlite":
        return {"data": tmp_path / "data"}
    return {
        "data": tmp_path / "data",
        "database": request.getfixturevalue("postgres").new_database(),
    }


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


def pytest_ignore_collect(collection_path, config):
    """These use no `device`, and need libraries that a GPU's machine may lack."""
    return (
        config.option.device and collection_path.name in ("keys", "service", "iot", "promises")
    ) or None
