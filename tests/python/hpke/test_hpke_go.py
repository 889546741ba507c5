"""HPKE both ways with Go's crypto/hpke, which lacks ML-KEM-512 and the PSK mode."""

import base64
import itertools
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support import is_emulated, missing, random_rows
from tensorkem import hpke

KEM_IDS = {"ML-KEM-768": 0x41, "ML-KEM-1024": 0x42, "X-Wing": 0x647A}
KDF_IDS = dict(zip(hpke.KDFS, (1, 2, 3, 0x10, 0x11), strict=True))
AEAD_IDS = dict(zip(hpke.AEADS, (1, 2, 3), strict=True))
MESSAGES = [random_rows(1, length).tobytes() for length in (0, 1, 32, 1025)]
AGREED = {"info": b"purpose", "aad": b"header"}


@pytest.fixture(scope="module")
def ask_go(tmp_path_factory):
    go = shutil.which(os.environ.get("TENSORKEM_GO", "go"))
    offline = os.environ | {"GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0"}
    if not go or subprocess.run([go, "list", "crypto/hpke"], env=offline).returncode:
        missing("Go 1.26 or later")
    peer, source = tmp_path_factory.mktemp("go") / "peer", Path(__file__).with_name("go_peer.go")
    subprocess.run([go, "build", "-o", peer, source], env=offline, check=True)

    def ask(requests):
        text = "".join(
            json.dumps(r, default=lambda b: base64.b64encode(b).decode()) for r in requests
        )
        replies = map(json.loads, subprocess.check_output([peer], input=text, text=True).split())
        columns = zip(*(map(base64.b64decode, reply.values()) for reply in replies), strict=True)
        return map(list, columns)

    return ask


@pytest.mark.parametrize("kem", KEM_IDS)
def test_both_ways_with_go(ask_go, device, kem):
    for kdf, aead in itertools.product(hpke.KDFS, hpke.AEADS):
        suite = hpke.Suite(kem, kdf, aead, device)
        pk, sk = suite.keygen(len(MESSAGES))
        ours, secrets = suite.send_export(pk, b"context", 40, messages=MESSAGES, **AGREED)
        common = {"kem": KEM_IDS[kem], "kdf": KDF_IDS[kdf], "aead": AEAD_IDS[aead], **AGREED}
        common["encBytes"] = suite.kem.ciphertext_bytes
        public_keys, opened, exported, theirs = ask_go(
            common | {"seed": seed, "sealed": item} for seed, item in zip(sk, ours, strict=True)
        )
        assert public_keys == list(map(bytes, pk))
        assert (opened, exported) == (MESSAGES, list(map(bytes, secrets)))
        assert suite.open(sk, theirs, **AGREED) == MESSAGES
        if is_emulated(suite.kem):
            break
