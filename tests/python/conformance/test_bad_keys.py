import numpy as np
import pytest

import tensorkem
from support import assert_same, distinct_rows, exchange, is_emulated, with_coefficient_q

pytestmark = pytest.mark.schemes("ML-KEM-*")
BAD = [0, 9, 18]
GOOD = [row for row in range(19) if row not in BAD]


def test_a_bad_public_key_fails_alone(kem, reference):
    pk, _, coins, ct, ss = exchange(reference, 19)
    pk = with_coefficient_q(pk, BAD)
    with pytest.raises(tensorkem.InvalidKeyError, match="invalid key in items 0, 9, 18") as caught:
        kem.encaps(pk, coins=coins)
    assert caught.value.indices == BAD
    raised = caught.value.result
    assert_same((raised.ciphertext[GOOD], raised.shared_secret[GOOD]), (ct[GOOD], ss[GOOD]))
    assert not raised.ciphertext[BAD].any()

    status = np.full(19, 0xFF, np.uint8)
    again = kem.encaps(pk, coins=coins, status=status)
    assert status.tolist() == [int(row in BAD) for row in range(19)]
    assert distinct_rows(np.vstack([raised.shared_secret[BAD], again.shared_secret[BAD]])) == 6


def test_every_coefficient_is_checked(kem, reference):
    pk = reference.keygen(1).public_key
    positions = range((kem.public_key_bytes - 32) * 2 // 3)[:: -37 if is_emulated(kem) else 1]
    keys = np.vstack([pk, *(with_coefficient_q(pk, [0], at) for at in positions)])
    status = np.zeros(len(keys), np.uint8)
    kem.encaps(keys, status=status)
    assert status.tolist() == [0] + [tensorkem.ItemStatus.INVALID_KEY] * len(positions)


def test_a_bad_secret_key_fails_alone(kem, reference):
    _, sk, _, ct, ss = exchange(reference, 19)
    sk[BAD, [-33, -64, -65]] ^= 1  # Both ends of H(ek), and ek itself.
    secrets = []
    for _ in range(2):
        with pytest.raises(tensorkem.InvalidKeyError) as caught:
            kem.decaps(sk, ct)
        assert caught.value.indices == BAD
        assert_same(caught.value.result[GOOD], ss[GOOD])
        secrets.append(caught.value.result[BAD])
    assert distinct_rows(np.vstack([*secrets, ss[BAD]])) == 9


@pytest.mark.parametrize("n", [3, 9])
def test_one_bad_key_fails_all_its_items(kem, reference, n):
    pk, sk = reference.keygen(1)
    ct, _ = reference.encaps(pk, n)
    with pytest.raises(tensorkem.InvalidKeyError) as caught:
        kem.encaps(with_coefficient_q(pk, [0]).tobytes(), n=n)
    assert caught.value.indices == list(range(n))
    sk[0, -40] ^= 1
    with pytest.raises(tensorkem.InvalidKeyError) as caught:
        kem.decaps(sk, ct)
    assert caught.value.indices == list(range(n))


def test_a_table_refuses_bad_keys_and_stays_as_it_was(kem, reference):
    pk, sk, coins, ct, ss = exchange(reference, 3)
    table = kem.prepare_public(pk)
    mixed = with_coefficient_q(pk[::-1], [1])
    sk[1, -40] ^= 1
    for change in (
        lambda: table.append(mixed),
        lambda: table.replace([0, 1, 2], mixed),
        lambda: kem.prepare_public(mixed, expand=False),
        lambda: kem.prepare_secret(sk),
    ):
        with pytest.raises(tensorkem.InvalidKeyError) as caught:
            change()
        assert caught.value.indices == [1]
    assert_same(kem.encaps(table, coins=coins), (ct, ss))
