import os
import subprocess
import sys

import pytest

from support import ROOT


@pytest.mark.parametrize(("ci", "outcome"), [("", "1 skipped"), ("1", "1 error")])
def test_only_ci_fails_on_a_skip(ci, outcome):
    test = "tests/python/conformance/test_known_answers.py::test_acvp[ML-KEM-512-cpu:baseline]"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", test],
        cwd=ROOT,
        env=os.environ | {"CI": ci, "TENSORKEM_TEST_DATA": os.devnull},
        capture_output=True,
        text=True,
    )
    assert outcome in done.stdout
    assert done.returncode == len(ci)
