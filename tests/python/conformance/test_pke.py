import pytest

from models import model_of
from support import affordable, assert_same, distinct_rows, only_if, random_rows
from tensorkem import KEM
from tensorkem.hazmat import PKE

pytestmark = pytest.mark.schemes(has_encryption_layer=True)


@pytest.fixture
def pke(scheme, device):
    return PKE(scheme, device)


def test_round_trip_agrees_with_the_cpu(pke):
    cpu = PKE(pke.name, "cpu")
    n = min(affordable(pke), affordable(cpu), 19)
    seeds = random_rows(n, pke.keygen_coin_bytes)
    coins = random_rows(n, pke.encrypt_coin_bytes) if pke.encrypt_coin_bytes else None
    pk, sk = pke.keygen(coins=seeds)
    assert_same((pk, sk), cpu.keygen(coins=seeds))
    messages = pke.random_messages(n)
    assert distinct_rows(messages) == n
    ct = pke.encrypt(pk, messages, coins=coins)
    assert_same(ct, cpu.encrypt(pk, messages, coins=coins))
    assert_same(pke.decrypt(sk, ct), messages)


@only_if(lambda scheme: hasattr(model_of(scheme), "cpa_keygen"))
def test_matches_the_model(pke, model):
    seed = random_rows(1, pke.keygen_coin_bytes).tobytes()
    pk, sk = pke.keygen(coins=seed)
    assert (pk, sk) == model.cpa_keygen(seed)
    message = random_rows(1, pke.message_bytes, 1).tobytes()
    if pke.encrypt_coin_bytes:
        coins = random_rows(1, pke.encrypt_coin_bytes, 2).tobytes()
        assert pke.encrypt(pk, message, coins=coins) == model.cpa_encrypt(pk, message, coins)
        assert pke.encrypt(pk, message) != pke.encrypt(pk, message)
    else:
        assert pke.encrypt(pk, message) == model.cpa_encrypt(pk, message)


@pytest.mark.schemes("*Frodo*", "TensorFro")
def test_frodo_is_the_kems_inner_encryption(pke, model):
    kem, key_bytes = KEM(pke.name, "cpu"), model.shared_secret_bytes
    seed = random_rows(1, kem.keygen_coin_bytes).tobytes()
    pk, sk = kem.keygen(coins=seed)
    assert pke.keygen(coins=seed[key_bytes:]) == (pk, sk[key_bytes + len(pk) : -key_bytes])
    coins = random_rows(1, kem.encaps_coin_bytes, 1).tobytes()
    noise_seed = model.xof(sk[-key_bytes:] + coins, model.seed_se_bytes)
    ct = pke.encrypt(pk, coins[: pke.message_bytes], coins=noise_seed)
    assert ct + coins[pke.message_bytes :] == kem.encaps(pk, coins=coins).ciphertext
