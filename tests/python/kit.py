"""The C code of device/, behind its tests/driver.c, on the host or on an emulated Cortex-M4."""

import hashlib
import inspect
import os
import subprocess
from enum import IntEnum

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from programs import find
from support import ROOT, missing
from tensorkem import KEM, InvalidKeyError

Result = IntEnum(
    "Result",
    "OK INVALID FAILED LATER MALFORMED TOO_LONG WRONG_TAG UNKNOWN_KEY FORGED REPEATED",
    start=0,
)


def built(name):
    path = ROOT / "build/device" / name
    return path if path.exists() else missing("the device kit: run make -C device")


def _command(target):
    if target == "host":
        return [built("driver")]
    board = "-M mps2-an386 -display none -monitor none -serial none -nic none -semihosting"
    return [find("qemu-system-arm"), *board.split(), "-kernel", built("driver.elf")]


class Kit:
    """Its callbacks run here, apart from the host's SHA-256 and AES-GCM, which are Mbed TLS's."""

    def __init__(self, target):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(_command(target), **pipes)
        self.random = os.urandom
        self.fails = lambda callback: False
        self.published, self.delivered = [], []
        self.secrets = []
        """All that the KEM has been given or has made."""

    def close(self):
        with self._process:
            self._process.kill()

    def use(self, scheme):
        kem = self._kem = KEM(scheme, "cpu")
        sizes = kem.public_key_bytes, kem.secret_key_bytes, kem.ciphertext_bytes
        coins = kem.keygen_coin_bytes, kem.encaps_coin_bytes
        self("kem", kem.name.encode(), *sizes, kem.shared_secret_bytes, *coins)

    def start_sensor(self, fleet, largest=64, readings=1024, limits=(0, 0, 0, 0), shortfall=0):
        (sensor,) = fleet.sensors
        self.use(fleet.scheme)
        provisioned = fleet.gateway, sensor.id, sensor.psk, fleet.mode
        return self("init", *provisioned, largest, readings, *limits, shortfall)

    def status(self, now):
        """Whether it has a key, the readings held and given up, and when it wakes."""
        self("status", now)
        return self._status

    def memory(self):
        self("dump")
        return self.published.pop()

    def take(self):
        published, self.published = self.published, []
        return published

    def __call__(self, command, *arguments):
        self._put(command.encode(), *arguments)
        while (name := self._get().decode()) != "result":
            callback = getattr(self, f"_on_{name}")
            answer = callback(*(self._get() for _ in inspect.signature(callback).parameters))
            if answer is not None:
                self._put(*([b""] if name != "open" and self.fails(name) else answer))
        return Result(int.from_bytes(self._get()))

    def _put(self, *fields):
        for field in fields:
            data = field.to_bytes(8) if isinstance(field, int) else field
            self._process.stdin.write(len(data).to_bytes(4) + data)
        self._process.stdin.flush()

    def _get(self):
        length = self._process.stdout.read(4)
        assert length, "the driver has ended: did the kit write past its memory?"
        return self._process.stdout.read(int.from_bytes(length))

    def _on_publish(self, message):
        self.published.append(message)

    def _on_deliver(self, payload):
        self.delivered.append(payload)

    def _on_status(self, has_key, held, given_up, wake):
        self._status = tuple(map(int.from_bytes, (has_key, held, given_up, wake)))

    def _on_random(self, size):
        return [self.random(int.from_bytes(size))]

    def _on_sha256(self, data):
        return [hashlib.sha256(data).digest()]

    def _on_sha3_256(self, data):
        return [hashlib.sha3_256(data).digest()]

    def _on_seal(self, key, nonce, associated, plain):
        return [AESGCM(key).encrypt(nonce, plain, associated)]

    def _on_open(self, key, nonce, associated, sealed):
        try:
            return AESGCM(key).decrypt(nonce, sealed, associated), True
        except InvalidTag:
            return b"", False

    def _on_keypair(self, coins):
        pair = self._kem.keygen(coins=coins)
        self.secrets += coins, pair.secret_key[:64]
        return pair

    def _on_encapsulate(self, public_key, coins):
        try:
            made = self._kem.encaps(public_key, coins=coins)
        except InvalidKeyError:
            return [b""]
        self.secrets += coins, made.shared_secret
        return made

    def _on_decapsulate(self, secret_key, ciphertext):
        self.secrets.append(self._kem.decaps(secret_key, ciphertext))
        return self.secrets[-1:]
