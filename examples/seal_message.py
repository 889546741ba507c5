"""Encrypts a message to a public key: KEM, then HKDF, then an AEAD.

This tells the recipient nothing about who the sender is, and does not stop a replay. Between
different programs, prefer HPKE (RFC 9180), which standardises the same construction.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import tensorkem

kem = tensorkem.KEM("ML-KEM-768")
PURPOSE = b"example.org sealed message 1 " + kem.name.encode()


def derive(shared_secret: bytes, public_key: bytes, ciphertext: bytes) -> tuple[AESGCM, bytes]:
    """Binds the key to this purpose and this exchange. It seals one message, so no nonce recurs."""
    material = HKDF(SHA256(), 44, None, PURPOSE + public_key + ciphertext).derive(shared_secret)
    return AESGCM(material[:32]), material[32:]


def seal(public_key: bytes, message: bytes) -> bytes:
    ciphertext, shared_secret = kem.encaps(public_key)
    cipher, nonce = derive(shared_secret, public_key, ciphertext)
    return ciphertext + cipher.encrypt(nonce, message, None)


def unseal(keys: tensorkem.KeyPair[bytes], sealed: bytes) -> bytes:
    """Decapsulation accepts any ciphertext: it is the AEAD's tag that reveals damage."""
    ciphertext, body = sealed[: kem.ciphertext_bytes], sealed[kem.ciphertext_bytes :]
    cipher, nonce = derive(kem.decaps(keys.secret_key, ciphertext), keys.public_key, ciphertext)
    return cipher.decrypt(nonce, body, None)


recipient = kem.keygen()
sealed = seal(recipient.public_key, b"attack at dawn")
print(unseal(recipient, sealed).decode())
try:
    unseal(recipient, bytes([sealed[0] ^ 1]) + sealed[1:])
except InvalidTag:
    print("a damaged message is refused")
