import numpy as np
import pytest

import tensorkem
from support import (
    affordable,
    assert_same,
    exchange,
    is_slow,
    only_if,
    random_rows,
)


@only_if(lambda scheme, device, expand, rows: not is_slow(scheme, device) or (expand and rows == 1))
@pytest.mark.parametrize("expand", [True, False], ids=["expanded", "packed"])
@pytest.mark.parametrize("rows", [1, 3])
def test_prepared_keys_give_the_same_results(kem, reference, rows, expand):
    n, period = affordable(kem) + 1, min(affordable(kem), affordable(reference), 31)
    pk, sk = reference.keygen(coins=random_rows(rows, kem.keygen_coin_bytes))
    index = np.random.default_rng(1).integers(0, rows, period)
    coins = random_rows(period, kem.encaps_coin_bytes)
    ct, ss = reference.encaps(pk[index], coins=coins)
    damaged = ct.copy()
    damaged[1::2, 5] ^= 1
    decapsulated = reference.decaps(sk[index], damaged)

    items = np.arange(n) % period
    index = None if rows == 1 else index[items]
    public, secret = kem.prepare_public(pk, expand=expand), kem.prepare_secret(sk, expand=expand)
    assert_same(kem.encaps(public, index=index, coins=coins[items]), (ct[items], ss[items]))
    assert_same(kem.decaps(secret, damaged[items], index=index), decapsulated[items])


@pytest.mark.schemes("ML-KEM-768")
def test_rows_are_added_replaced_and_wiped(kem, reference):
    _, sk, _, ct, ss = exchange(reference, 12)
    table = kem.prepare_secret(sk[:0])
    assert table.append(sk[0].tobytes()) == range(1)
    assert table.append(sk[1:10]) == range(1, 10)
    table.replace(2, sk[10].tobytes())
    table.wipe([4, 7])
    table.replace([7], sk[11:])
    assert len(table) == 10

    held = [0, 1, 10, 3, 4, 5, 6, 11, 8, 9]
    with pytest.raises(tensorkem.InvalidKeyError) as caught:
        kem.decaps(table, ct[held])
    assert caught.value.indices == [4]
    assert (caught.value.result == ss[held]).all(axis=1).tolist() == [i != 4 for i in range(10)]


@pytest.mark.schemes("ML-KEM-768")
@pytest.mark.parametrize(
    ("index", "bad"),
    [
        (np.array([0, -1, 2, 3], np.int32), [1, 3]),
        (np.array([2**32, 1, 2, -(2**63)], np.int64), [0, 3]),
        (np.array([0, 1, 2**64 - 1, 2], np.uint64), [2]),
        ([0, 2**80, 1, 2], [1]),
    ],
)
def test_an_index_outside_the_table_is_an_error(kem, reference, index, bad):
    table = kem.prepare_public(reference.keygen(3).public_key)
    with pytest.raises(tensorkem.InvalidIndexError, match="outside the table") as caught:
        kem.encaps(table, index=index)
    assert caught.value.indices == bad
    assert np.flatnonzero(~caught.value.result.ciphertext.any(axis=1)).tolist() == bad
    with pytest.raises(tensorkem.InvalidIndexError):
        table.wipe(index)
    assert kem.encaps(table).ciphertext.any(axis=1).all()


@pytest.mark.schemes("ML-KEM-768")
def test_one_prepared_key_acts_like_its_bytes(kem, reference):
    pk, sk = reference.keygen()
    public, secret = kem.prepare_public(pk), kem.prepare_secret(sk)
    ct, ss = kem.encaps(public)
    assert kem.decaps(secret, ct) == ss == reference.decaps(sk, ct)
    ct, ss = kem.encaps(public, n=3, index=0)
    assert_same(kem.decaps(secret, ct, index=0), ss)
    assert kem.encaps(public, n=0).ciphertext.shape == (0, kem.ciphertext_bytes)
