"""What each family does with keys and ciphertexts that no honest party makes."""

import numpy as np
import pytest

import tensorkem
from support import assert_same, exchange, random_rows
from tensorkem import ItemStatus
from tensorkem.hazmat import PKE


def rows_of(items):
    return np.array([list(item) for item in items], np.uint8)


def refused(kem, sk, ct):
    """The keys that decapsulation refuses. A table must refuse the same."""
    status = np.zeros(len(sk), np.uint8)
    kem.decaps(sk, ct, status=status)
    with pytest.raises(tensorkem.InvalidKeyError) as caught:
        kem.prepare_secret(sk)
    assert caught.value.indices == np.flatnonzero(status == ItemStatus.INVALID_KEY).tolist()
    return caught.value.indices


def set_field(row, bit, bits, value):
    mask = (1 << bits) - 1
    number = int.from_bytes(row, "little") & ~(mask << bit) | (value & mask) << bit
    row[:] = list(number.to_bytes(len(row), "little"))


@pytest.mark.schemes("Kyber*", "*Sab*", "Florete", "Espada", "NTRU-*", "LAC-*", "TensorFro")
def test_any_bytes_are_a_public_key(kem, model):
    pk, coins = random_rows(2, kem.public_key_bytes), random_rows(2, kem.encaps_coin_bytes, 1)
    pk[1] = 0xFF
    expected = [model.encaps(*map(bytes, pair)) for pair in zip(pk, coins, strict=True)]
    assert_same(kem.encaps(pk, coins=coins), tuple(map(rows_of, zip(*expected, strict=True))))


@pytest.mark.schemes("Kyber512", "*Sable", "Florete", "Espada")
def test_any_bytes_decrypt_as_in_the_model(scheme, device, model):
    pke = PKE(scheme, device)
    sk, ct = random_rows(2, pke.secret_key_bytes), random_rows(2, pke.ciphertext_bytes, 1)
    expected = rows_of(map(model.cpa_decrypt, map(bytes, sk), map(bytes, ct)))
    assert_same(pke.decrypt(sk, ct), expected)


@pytest.mark.schemes("*Saber")
def test_a_saber_secret_must_fit_signed_bytes(kem, reference, model):
    _, sk, _, ct, _ = exchange(reference, 5)
    last = 8 * model.cpa_secret_key_bytes - 13
    for row, bit, value in zip(
        sk, [0, last, 0, last, 13], [127, -128, 128, -129, 4095], strict=True
    ):
        set_field(row, bit, 13, value)
    assert refused(kem, sk, ct) == [2, 3, 4]
    s, ct = sk[:2, : model.cpa_secret_key_bytes], ct[:2]
    expected = rows_of(map(model.cpa_decrypt, map(bytes, s), map(bytes, ct)))
    assert_same(PKE(kem.name, kem.device).decrypt(s, ct), expected)


@pytest.mark.schemes("FrodoKEM-640-AES", "TensorFro")
def test_a_frodo_secret_must_be_within_the_errors(kem, reference, model):
    _, sk, _, ct, _ = exchange(reference, 4)
    first = 8 * (kem.shared_secret_bytes + kem.public_key_bytes)
    last, most = 8 * (kem.secret_key_bytes - kem.shared_secret_bytes) - 16, len(model.cdf) - 1
    changes = (first, -most), (first, most + 1), (last, -most - 1), (last, -32768)
    for row, (bit, value) in zip(sk, changes, strict=True):
        set_field(row, bit, 16, value)
    assert refused(kem, sk, ct) == [1, 2, 3]


@pytest.mark.schemes("LAC-*")
def test_a_lac_position_must_be_below_n(kem, reference, model):
    _, sk, _, ct, _ = exchange(reference, 3)
    last = 16 * (model.weight - 1)
    for row, bit, value in zip(sk, [0, 0, last], [model.n - 1, model.n, 1 << 15], strict=True):
        set_field(row, bit, 16, value)
    assert refused(kem, sk, ct) == [1, 2]


@pytest.mark.schemes("LAC-*")
def test_lac_corrects_up_to_t_errors(scheme, device, model):
    pke, counts = PKE(scheme, device), [1, 4, model.code.t - 1, model.code.t, model.code.t]
    pk, sk = pke.keygen(coins=random_rows(1, 32))
    messages = random_rows(len(counts), pke.message_bytes, 1)
    ct = pke.encrypt(pk, messages, coins=random_rows(len(counts), 32, 2))
    random = np.random.default_rng(0)
    for row, count in zip(ct, counts, strict=True):
        for bit in random.choice(8 * pke.message_bytes + 64, count, replace=False):
            for copy in bit, bit + model.c2_length // 2:  # Moves both copies by about q / 2.
                row[model.n + copy // 2] ^= 8 << 4 * int(copy % 2)
    assert_same(pke.decrypt(sk, ct), messages)


@pytest.mark.schemes("LAC-*")
def test_a_repeated_lac_position_counts_again(scheme, device, model):
    pke = PKE(scheme, device)
    sk = np.repeat([0, 1], model.weight // 2).astype("<u2").tobytes()
    message = random_rows(1, pke.message_bytes).tobytes()
    c1 = random_rows(1, model.n, 1)[0]
    bits = np.unpackbits(np.frombuffer(model.code.encode(message), np.uint8), bitorder="little")
    product = model.mul(c1.astype(np.int64), np.frombuffer(sk, "<u2").astype(np.int64))
    c2 = (product[: model.c2_length] + 125 * np.tile(bits, 2)) % 251 >> 4
    ct = c1.tobytes() + (c2[::2] | c2[1::2] << 4).astype(np.uint8).tobytes()
    assert pke.decrypt(sk, ct) == message


@pytest.mark.schemes("NTRU-*")
def test_ntru_checks_padding_weight_and_r(kem, reference, model):
    pk, sk, _, ct, _ = exchange(reference, 1)
    pk, sk, ct = pk.tobytes(), sk.tobytes(), ct.tobytes()
    r, m = model.sample_pair(random_rows(1, kem.encaps_coin_bytes).tobytes())
    h, first = model.unpack_sum_zero(pk), np.arange(model.n) == np.argmax(m == 1)
    heavier = m + (np.arange(model.n) == np.flatnonzero(m == 0)[0])
    heavier -= np.arange(model.n) == np.flatnonzero(m == 0)[1]

    def encrypted(r, m):
        product = np.append(np.convolve(r, h), 0).reshape(2, -1).sum(axis=0)
        return model.pack_q(product + model.lift(m))

    padded = ct[:-1] + bytes([ct[-1] ^ 0x80])
    cts = [encrypted(r, m), padded, encrypted(r + 3 * first, m), encrypted(r, heavier)]
    assert_same(kem.decaps(sk, cts), rows_of(model.decaps(sk, each) for each in cts))
    status = np.zeros(4, np.uint8)
    PKE(kem.name, kem.device).decrypt(sk[:-32], cts, status=status)
    assert (status == ItemStatus.INVALID_CIPHERTEXT).tolist() == [False, True, True, not model.hrss]


@pytest.mark.schemes("NTRU-*")
def test_an_ntru_key_without_an_inverse_spoils_no_other(kem, model):
    coins = random_rows(5, kem.keygen_coin_bytes)
    coins[0] = 0
    coins[2, : model.n - 1] = 0  # f alone.
    coins[4, model.n - 1 :] = 0  # In HRSS, g alone.
    pk, sk = kem.keygen(coins=coins)
    for row, each in enumerate(coins):
        assert (pk[row].tobytes(), sk[row].tobytes()) == model.keygen(each.tobytes())
