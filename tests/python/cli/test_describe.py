import json
import lzma
import os
import zipfile

import pytest

import tensorkem
from support import GPUS, run_cli
from tensorkem import selftest


def test_info_says_what_is_usable_and_why_not():
    described = json.loads(run_cli("info", "--json").stdout)
    assert described["devices"] == tensorkem.machine_info().devices
    assert bool(described["cuda_problem"]) != bool(GPUS)
    assert described["cuda_problem"] in run_cli("info").stdout


def test_the_environment_forces_an_instruction_set():
    forced = run_cli("info", "--json", env=os.environ | {"TENSORKEM_CPU": "baseline"})
    assert json.loads(forced.stdout)["instruction_set"] == "baseline"
    assert "mmx" in run_cli("info", env=os.environ | {"TENSORKEM_CPU": "mmx"}, status=1).stderr


def test_schemes_are_listed_with_their_sizes():
    rows = [line.split() for line in run_cli("schemes").stdout.splitlines()]
    assert ["ML-KEM-768", "standard", "3", "1184", "2400", "1088", "32"] in rows
    assert len(json.loads(run_cli("schemes", "--json").stdout)) == len(rows) - 1


def test_selftest_passes():
    done = run_cli("selftest", "mlkem512", "--device", "cpu:baseline", "--rounds", 500, "--json")
    assert json.loads(done.stdout) == [
        {"scheme": "ML-KEM-512", "device": "cpu:baseline", "passed": True, "rounds": 100}
        | {"hpke": True}
    ]


def test_selftest_notices_a_wrong_answer():
    impostor = tensorkem.KEM("ML-KEM-512", "cpu")
    impostor.name = "ML-KEM-768"
    with pytest.raises(selftest.SelfTestError, match="wrong digest"):
        selftest.check(impostor)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["frobnicate"], "frobnicate"),
        (["selftest", "ML-KEM-786"], "ML-KEM-768"),
        (["bench", "--batch", "0"], "--batch"),
        (["bench", "--device", "tpu"], "tpu"),
        (["timing", "--device", "tpu"], "tpu"),
    ],
)
def test_wrong_usage_is_one_line_and_status_2(arguments, message):
    assert message in run_cli(*arguments, status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        "seal --to {0} --in {0} --out sealed.csv",
        "keygen --ids {0} --public pk.csv --secret sk.csv",
        "sensor --fleet {0}",
    ],
)
def test_a_workbook_or_an_archive_is_told_from_a_csv(scratch, command):
    with zipfile.ZipFile("fleet.xlsx", "w") as book:
        book.writestr("xl/sharedStrings.xml", "<t>id</t><t>public_key</t>")
    with lzma.open("fleet.csv.xz", "wt") as packed:
        packed.write("id,public_key\n")
    for name, cause in ("fleet.xlsx", "a spreadsheet's workbook"), ("fleet.csv.xz", "compressed"):
        assert f"{name}: is {cause}" in run_cli(*command.format(name).split(), status=1).stderr
