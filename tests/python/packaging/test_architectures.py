"""Which GPUs a build is for, with stand-ins for nvidia-smi and for an nvcc that ends at 9.0."""

import subprocess

import pytest

from support import ROOT


@pytest.mark.parametrize(
    ("present", "chosen"),
    [
        ("", "75-real;80-real;90"),
        ("6.1", "75-real;80-real;90"),
        ("8.9 8.9 7.5 6.1", "89;75"),
        ("12.0 8.0", "90-virtual;80"),
    ],
)
def test_the_default(present, chosen, tmp_path):
    programs = {"nvidia-smi": present, "nvcc": "sm_70 sm_75 sm_80 sm_86 sm_89 sm_90"}
    for name, words in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\nprintf '%s\\n' {words}\n")
        (tmp_path / name).chmod(0o755)
    (script := tmp_path / "ask.cmake").write_text(f"""cmake_minimum_required(VERSION 3.25)
        set(ENV{{PATH}} {tmp_path})
        include({ROOT}/cmake/architectures.cmake)
        tensorkem_default_architectures(chosen nvcc)
        message("${{chosen}}")""")
    done = subprocess.run(["cmake", "-P", script], capture_output=True, text=True, check=True)
    assert done.stderr.strip() == chosen
