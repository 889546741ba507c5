"""A gateway gives every device of a fleet a new key, again and again."""

import sys
import time

import numpy as np

import tensorkem

devices = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
kem = tensorkem.KEM("ML-KEM-768")
public_keys, secret_keys = kem.keygen(devices)  # In a real fleet each device makes its own.

fleet = kem.prepare_public(public_keys)  # Checked and expanded once.
for epoch in range(3):
    due = np.arange(epoch, devices, 3)
    start = time.perf_counter()
    ciphertexts, session_keys = kem.encaps(fleet, index=due)
    seconds = time.perf_counter() - start

    assert np.array_equal(kem.decaps(secret_keys[due], ciphertexts), session_keys)
    print(f"epoch {epoch}: {len(due):,} new keys in {seconds * 1e3:.1f} ms")
