"""Public-key encryption of messages in batches: HPKE (RFC 9180), with ML-KEM or X-Wing.

>>> suite = hpke.Suite()
>>> public, private = suite.keygen(1000)
>>> sealed = suite.seal(public, b"new configuration")
>>> messages = suite.open(private, sealed)
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from . import _native, _suites, registry
from ._call import Array, Batch, Call, failure, integer, require_scheme
from ._suites import AEAD_IDS, AEADS, KDF_IDS, KDFS, KEMS, MAX_MESSAGE_BYTES
from ._texts import TextCall, Texts, split
from .errors import InvalidKeyError, ItemStatus, OpenError
from .kem import KEM, KeyPair, refuse_index
from .prepared import PreparedKeys
from .registry import Scheme

__all__ = ["AEADS", "KDFS", "KEMS", "MAX_MESSAGE_BYTES", "Export", "OpenError", "Suite"]

T = TypeVar("T")


class Export(NamedTuple, Generic[T]):
    sealed: T
    """enc, followed by the ciphertext if there was a message."""
    secret: T

    def __repr__(self) -> str:
        return f"Export(sealed={self.sealed!r}, secret=<hidden>)"


class Suite:
    """A KEM, a KDF and an AEAD on a device. One object may be used from many threads.

    Each of `messages`, `info`, `aad`, `psk` and `psk_id` is one value for all items, a 2-D array
    with a row for each, or a list of any lengths. Keys, `index=`, `coins=`, `out=` and `status=`
    are as for `KEM`. If `kem` is a `KEM`, the suite runs on it, with its device and threads.
    """

    def __init__(
        self,
        kem: str | Scheme | KEM = "ML-KEM-768",
        kdf: str = _suites.DEFAULT_KDF,
        aead: str = _suites.DEFAULT_AEAD,
        device: str | Sequence[str] = "auto",
        threads: int | None = None,
    ) -> None:
        if isinstance(kem, KEM) and (device != "auto" or threads is not None):
            raise TypeError("a KEM has its own device and threads: give them to it")
        scheme = _suites.require_kem(kem.scheme if isinstance(kem, KEM) else registry.scheme(kem))
        self.kdf = _suites.known("KDF", kdf, KDF_IDS)
        self.aead = _suites.known("AEAD", aead, AEAD_IDS)
        self.kem = kem if isinstance(kem, KEM) else KEM(scheme, device, threads)
        self.overhead = scheme.ciphertext_bytes + _suites.TAG_BYTES
        """The bytes by which a sealed item is longer than its message."""

    def __repr__(self) -> str:
        return f"Suite({self.kem.name!r}, {self.kdf!r}, {self.aead!r}, device={self.kem.device!r})"

    def keygen(self, n: int | None = None, *, coins: Batch = None, out: Any = None) -> KeyPair[Any]:
        """Make `n` key pairs, or one as bytes. The secret keys are seeds."""
        call = Call(n)
        return self._generate(call, None, call.coins(coins, self.kem.keygen_coin_bytes), out)

    def derive_key_pair(self, ikm: Batch, *, out: Any = None) -> KeyPair[Any]:
        """The key pair that each row of `ikm` stands for: at least 32 secret, random bytes."""
        call = Call()
        return self._generate(call, call.items("ikm", ikm, None), None, out)

    def prepare_public(self, public_key: Batch, *, expand: bool = True) -> PreparedKeys:
        return self.kem.prepare_public(public_key, expand=expand)

    def prepare_secret(self, secret_key: Batch, *, expand: bool = True) -> PreparedKeys:
        """As `KEM.prepare_secret`, but it also takes seeds."""
        require_scheme(self.kem.scheme, secret_key)
        call = Call()
        rows = call.items("secret key", secret_key, None)
        if rows.width != self.kem.keygen_coin_bytes:
            return self.kem.prepare_secret(secret_key, expand=expand)
        public = np.empty((rows.rows, self.kem.public_key_bytes), np.uint8)
        expanded = np.empty((rows.rows, self.kem.secret_key_bytes), np.uint8)
        try:
            outputs = call.outputs((public, expanded), KeyPair, public.shape[1], expanded.shape[1])
            call.run_infallible(_native.keygen, self.kem._handle, *outputs, rows)
            single = rows.ndim == 1
            return self.kem.prepare_secret(expanded[0].data if single else expanded, expand=expand)
        finally:
            expanded.fill(0)

    def seal(
        self,
        public_key: Batch | PreparedKeys,
        messages: Batch,
        n: int | None = None,
        *,
        info: Batch = b"",
        aad: Batch = b"",
        psk: Batch = b"",
        psk_id: Batch = b"",
        index: Any = None,
        coins: Batch = None,
        out: Any = None,
        status: Any = None,
    ) -> Any:
        """Encrypt each message to its key, as enc || ciphertext."""
        call = TextCall(n)
        plain = call.texts("messages", messages)
        seeds = call.coins(coins, self.kem.encaps_coin_bytes)
        setup = self._setup(call, "public", public_key, index, (info, aad, psk, psk_id, b""))
        sealed = self._output(call, plain, self.overhead, out)
        run = partial(call.run, _native.hpke_seal, setup, sealed, None, plain, seeds, status=status)
        return _finished(run, sealed, call.lists and plain.rows.ndim == 1 and out is None)

    def open(
        self,
        secret_key: Batch | PreparedKeys,
        sealed: Batch,
        *,
        info: Batch = b"",
        aad: Batch = b"",
        psk: Batch = b"",
        psk_id: Batch = b"",
        index: Any = None,
        out: Any = None,
        status: Any = None,
    ) -> Any:
        """Decrypt each item, with its own key or with one for all. Bad items raise `OpenError`."""
        call = TextCall()
        given = call.texts("sealed", sealed, shareable=False)
        if given.offsets is None and given.rows.width < self.overhead:  # All are cut.
            given = call.no_texts()
        setup = self._setup(call, "secret", secret_key, index, (info, aad, psk, psk_id, b""))
        plain = self._output(call, given, -self.overhead, out)
        call.on_failure = _open_failure
        run = partial(call.run, _native.hpke_open, setup, plain, None, given, status=status)
        return _finished(run, plain, False)

    def send_export(
        self,
        public_key: Batch | PreparedKeys,
        context: Batch,
        length: int,
        n: int | None = None,
        *,
        messages: Batch = None,
        info: Batch = b"",
        aad: Batch = b"",
        psk: Batch = b"",
        psk_id: Batch = b"",
        index: Any = None,
        coins: Batch = None,
        status: Any = None,
    ) -> Export[Any]:
        """Agree on a secret of `length` bytes with each key's owner, and perhaps seal messages."""
        call = TextCall(n)
        plain = None if messages is None else call.texts("messages", messages)
        seeds = call.coins(coins, self.kem.encaps_coin_bytes)
        setup = self._setup(call, "public", public_key, index, (info, aad, psk, psk_id, context))
        secret = call.output(None, integer("length", length, 65535))
        secrets = call.result
        if plain is None:
            sealed = Texts(call.output(None, self.kem.ciphertext_bytes))
        else:
            sealed = self._output(call, plain, self.overhead, None)
        call.result = made = Export(call.result, secrets)
        try:
            call.run(_native.hpke_seal, setup, sealed, secret, plain, seeds, status=status)
        finally:
            if sealed.offsets is not None:
                made.sealed.extend(split(sealed))
        return made

    def receive_export(
        self,
        secret_key: Batch | PreparedKeys,
        enc: Batch,
        context: Batch,
        length: int,
        *,
        info: Batch = b"",
        psk: Batch = b"",
        psk_id: Batch = b"",
        index: Any = None,
        out: Any = None,
        status: Any = None,
    ) -> Any:
        """The secret of `send_export`. A damaged enc is no error: it gives another secret."""
        call = TextCall()
        given = Texts(call.items("enc", enc, self.kem.ciphertext_bytes))
        setup = self._setup(call, "secret", secret_key, index, (info, b"", psk, psk_id, context))
        secret = call.output(out, integer("length", length, 65535))
        return call.run(_native.hpke_open, setup, None, secret, given, status=status)

    def _generate(self, call: Call, ikm: Any, coins: Any, out: Any) -> KeyPair[Any]:
        kem = self.kem
        pk, sk = call.outputs(out, KeyPair, kem.public_key_bytes, kem.keygen_coin_bytes)
        pair: KeyPair[Any] = call.run_infallible(
            _native.hpke_keygen, kem._handle, pk, sk, ikm, coins
        )
        return pair

    def _setup(
        self, call: TextCall, kind: str, keys: Any, index: Any, texts: Sequence[Batch]
    ) -> tuple[Any, ...]:
        """The fields of `tkem_hpke`."""
        kem = self.kem
        names = "info", "aad", "psk", "psk_id", "context"
        agreed = [call.texts(name, text) for name, text in zip(names, texts, strict=True)]
        packed = table = rows = None
        if isinstance(keys, PreparedKeys):
            table, rows = keys._select(call, kem.scheme, kind, index)
        else:
            refuse_index(index)
            require_scheme(kem.scheme, keys)
            width = kem.public_key_bytes if kind == "public" else None
            packed = call.keys(f"{kind} key", keys, width)
        return KDF_IDS[self.kdf], AEAD_IDS[self.aead], kem._handle, packed, table, rows, *agreed

    @staticmethod
    def _output(call: TextCall, given: Texts, growth: int, out: Any) -> Texts:
        if given.offsets is None:
            return Texts(call.output(out, given.rows.width + growth))
        if out is not None:
            raise TypeError("out= needs items of one length, in an array")
        return call.ragged_output(given, growth)


def _open_failure(status: Array, result: object) -> Exception:
    error = failure(status, result, "a forged, cut or misdirected message")
    if ItemStatus.INVALID_CIPHERTEXT not in status:
        return error
    return OpenError(str(error), error.indices, result)


def _finished(run: Any, output: Texts, rows_as_list: bool) -> Any:
    """Runs a call, and gives its result, or its error's, the form that the inputs had."""

    def shaped(result: Any) -> Any:
        if output.offsets is not None:
            return split(output)
        return (
            list(map(bytes, result)) if rows_as_list and isinstance(result, np.ndarray) else result
        )

    try:
        return shaped(run())
    except (InvalidKeyError, OpenError) as error:
        error.result = shaped(error.result)
        raise
