import time

import pytest

from tensorkem.bench import leakage


def test_a_planted_leak_is_found():
    masks = []
    finding = leakage.compare(
        "planted",
        lambda mask, _: masks.append(mask),
        lambda: time.sleep(masks[-1].any() * 0.003),
        0,
    )
    assert {mask.tobytes() for mask in masks} == {b"\x00", b"\xff"}
    assert finding.leaks
    assert 0 < finding.detectable_seconds < 0.003


@pytest.mark.schemes("ML-KEM-512")
def test_every_comparison_runs(scheme, device, monkeypatch):
    """Whether it finds a leak is for a quiet machine to say."""
    monkeypatch.setattr(leakage, "_FEWEST_SAMPLES", 50)
    findings = list(leakage.examine(scheme, device, 1, 0))
    assert [each.test.split(":")[0] for each in findings] == ["decaps", "encaps", "decrypt"]
    assert all(each.calls == 45 and each.call_seconds > 0 for each in findings)
