"""The clients' operations. Each is a generator that yields requests and is sent their replies."""

from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import scheme as find_scheme
from . import wire
from .model import DEFAULT_SCHEME, Batch, Code, KeyInfo, PufReply, ServiceError

T = TypeVar("T")
Plan: TypeAlias = Generator[tuple[str, dict[str, Any]], Any, T]
Rows: TypeAlias = NDArray[np.uint8] | Sequence[bytes] | bytes
Ids: TypeAlias = Iterable[str] | str

_MESSAGE_BYTES = (4 << 20) - 4096  # gRPC's default limit, less room for the small fields.
_ID_BYTES = 520  # 128 characters of UTF-8.


def _rows(items: Rows) -> NDArray[np.uint8]:
    if not isinstance(items, np.ndarray):
        listed = [items] if isinstance(items, bytes | bytearray | memoryview) else items
        if any(isinstance(item, str) for item in listed):
            raise TypeError("expected bytes, got text: decode hex or base64 first")
        if len(set(map(len, listed))) > 1:
            raise ValueError("expected items of one size")
        width = len(listed[0]) if listed else 0
        items = np.frombuffer(b"".join(listed), np.uint8).reshape(len(listed), width)
    if items.dtype != np.uint8 or items.ndim not in (1, 2):
        raise TypeError(f"expected uint8 rows, got {items.dtype} with shape {items.shape}")
    return np.atleast_2d(items)


def _ids(ids: Ids) -> list[str]:
    """A lone id is one item, as lone bytes are."""
    return [ids] if isinstance(ids, str) else list(ids)


def _public_keys(items: Rows, scheme: str) -> NDArray[np.uint8]:
    rows, width = _rows(items), find_scheme(scheme).public_key_bytes
    if len(rows) and rows.shape[1] != width:
        raise ValueError(f"expected {scheme} public keys of {width} bytes, got {rows.shape[1]}")
    return rows


def _batch(reply: dict[str, Any]) -> Batch:
    sizes = find_scheme(reply["scheme"])
    return Batch(
        sizes.name,
        reply["version"],
        np.frombuffer(reply["statuses"], np.uint8),
        np.frombuffer(reply["ciphertexts"], np.uint8).reshape(-1, sizes.ciphertext_bytes),
        np.frombuffer(reply["shared_secrets"], np.uint8).reshape(-1, sizes.shared_secret_bytes),
    )


def _in_pieces(
    method: str, count: int, item_bytes: int, fields: Callable[[slice], dict[str, Any]]
) -> Plan[Batch]:
    """Splits a batch by bytes, and again if the server wants less. All pieces use one version.

    `item_bytes` may be a guess, which the first reply corrects.
    """
    parts: list[Batch] = []
    done, step = 0, min(_MESSAGE_BYTES // item_bytes, 65_536)
    while done < count or not parts:
        piece = slice(done, min(done + step, count))
        pinned = {"version": parts[0].version} if parts and parts[0].version else {}
        try:
            parts.append(_batch((yield method, fields(piece) | pinned)))
        except ServiceError as error:
            if error.code is not Code.TOO_LARGE or piece.stop - done <= 1:
                raise
            step = (piece.stop - done) // 2
        else:
            if len(parts[-1]) != piece.stop - done:
                raise ValueError("the items are not of the size that the key's scheme has")
            done = piece.stop
            if done < count and parts[0].ciphertexts.size:
                step = min(step, _MESSAGE_BYTES // _reply_bytes(parts[0].scheme))
    return Batch.joined(parts)


def _no_encapsulations(scheme: str) -> Plan[Batch]:
    """A request cannot say this: to the server, an empty field is an absent one."""
    yield from ()
    arrays = dict.fromkeys(("statuses", "ciphertexts", "shared_secrets"), b"")
    return _batch({"scheme": scheme, "version": 0, **arrays})


def _reply_bytes(scheme: str) -> int:
    sizes = find_scheme(scheme)
    return sizes.ciphertext_bytes + sizes.shared_secret_bytes + 1


def _key(method: str, **fields: Any) -> Plan[KeyInfo]:
    return KeyInfo(**(yield method, fields))


def _key_file(key: bytes | str) -> bytes:
    """Unlike `bytes`, this does not take a number for a key of zeros."""
    return key.encode() if isinstance(key, str) else memoryview(key).tobytes()


def create_key(
    name: str,
    scheme: str = "",
    *,
    secret_key: bytes | str = b"",
    public_key: bytes | str = b"",
    pool: int = 0,
) -> Plan[KeyInfo]:
    """Make a key, by default of ML-KEM-768, or import `secret_key`: raw bytes or a file's content.

    Other schemes than ML-KEM need their `public_key` with it.
    """
    pair = {"secret_key": _key_file(secret_key), "public_key": _key_file(public_key)}
    return _key("CreateKey", name=name, scheme=scheme, pool=pool, **pair)


def get_key(name: str, version: int = 0) -> Plan[KeyInfo]:
    """Describe a version, by default the latest."""
    return _key("GetKey", name=name, version=version)


def rotate_key(name: str) -> Plan[KeyInfo]:
    """Add a version. The older ones keep working."""
    return _key("RotateKey", name=name)


def disable_key(name: str, version: int = 0) -> Plan[KeyInfo]:
    """Stop one version, or all, from being used."""
    return _key("DisableKey", name=name, version=version)


def enable_key(name: str, version: int = 0) -> Plan[KeyInfo]:
    """Undo `disable_key`, or a `destroy_key` whose delay has not run out."""
    return _key("EnableKey", name=name, version=version)


def destroy_key(name: str, version: int = 0) -> Plan[KeyInfo]:
    """Stop one version, or all, from being used, and erase the secret after the server's delay."""
    return _key("DestroyKey", name=name, version=version)


def list_keys(page_size: int = 1000) -> Plan[list[KeyInfo]]:
    """The latest version of every key that the token may see, without its public key."""
    keys: list[KeyInfo] = []
    token, key_codec = "", wire.codecs("GetKey")[1]
    while True:
        page = yield "ListKeys", {"page_size": page_size, "page_token": token}
        keys += [KeyInfo(**key_codec.fields_of(key)) for key in page["keys"]]
        if not (token := page["next_page_token"]):
            return keys


def encapsulate(name: str, count: int = 1, *, version: int = 0) -> Plan[Batch]:
    """Encapsulate `count` times to a stored key."""
    if count < 1:
        raise ValueError(f"count: expected at least 1, got {count}")

    def fields(piece: slice) -> dict[str, Any]:
        return {"name": name, "version": version, "count": piece.stop - piece.start}

    return _in_pieces("Encapsulate", count, _reply_bytes(DEFAULT_SCHEME), fields)


def encapsulate_to(
    public_keys: Rows, scheme: str = DEFAULT_SCHEME, *, count: int = 0
) -> Plan[Batch]:
    """Encapsulate once to each public key, or `count` times to the only one."""
    rows = _public_keys(public_keys, scheme)
    if count and len(rows) != 1:
        raise ValueError(f"count: it goes with one key, got {len(rows)}")
    if not len(rows):
        return _no_encapsulations(scheme)

    def fields(piece: slice) -> dict[str, Any]:
        keys = rows if count else rows[piece]
        return {"scheme": scheme, "public_keys": keys, "count": piece.stop - piece.start}

    item_bytes = max(rows.shape[1], _reply_bytes(scheme))
    return _in_pieces("Encapsulate", count or len(rows), item_bytes, fields)


def encapsulate_to_ids(ids: Ids, scheme: str = DEFAULT_SCHEME) -> Plan[Batch]:
    """Encapsulate once to each registered public key."""
    if not (ids := _ids(ids)):
        return _no_encapsulations(scheme)
    item_bytes = max(_ID_BYTES, _reply_bytes(scheme))
    return _in_pieces(
        "Encapsulate", len(ids), item_bytes, lambda s: {"scheme": scheme, "ids": ids[s]}
    )


def decapsulate(name: str, ciphertexts: Rows, *, version: int = 0) -> Plan[Batch]:
    """Decapsulate under a stored key. Give the version that the ciphertexts were made for."""
    rows = _rows(ciphertexts)

    def fields(piece: slice) -> dict[str, Any]:
        return {"name": name, "version": version, "ciphertexts": rows[piece]}

    return _in_pieces("Decapsulate", len(rows), rows.shape[1] or 1, fields)


def register(ids: Ids, public_keys: Rows, scheme: str = DEFAULT_SCHEME) -> Plan[Batch]:
    """Store public keys under ids. The statuses name those that were invalid, and left out."""
    ids, rows = _ids(ids), _public_keys(public_keys, scheme)
    if len(ids) != len(rows):
        raise ValueError(f"expected a key for each of {len(ids)} ids, got {len(rows)}")

    def fields(piece: slice) -> dict[str, Any]:
        return {"scheme": scheme, "ids": ids[piece], "public_keys": rows[piece]}

    return _in_pieces("RegisterPublicKeys", len(rows), rows.shape[1] + _ID_BYTES, fields)


def forget(ids: Ids, scheme: str = DEFAULT_SCHEME) -> Plan[Batch]:
    """Remove registered public keys."""
    ids = _ids(ids)
    return _in_pieces(
        "ForgetPublicKeys", len(ids), _ID_BYTES, lambda s: {"scheme": scheme, "ids": ids[s]}
    )


def enroll_device(id: bytes, enrolment: bytes) -> Plan[None]:
    """Store what `tensorkem.puf.Enrolment.to_bytes` gave. Nothing reads it back."""
    yield "EnrollDevice", {"id": id, "enrolment": enrolment}


def forget_device(id: bytes) -> Plan[None]:
    """Erase a device's enrolment, which locks it out."""
    yield "ForgetDevice", {"id": id}


def authenticate(name: str, message: bytes, attempt: str = "") -> Plan[PufReply]:
    """Relay a device's hello, or with `attempt` its answer or proof. `name` is the stored key."""
    reply = yield "AuthenticateDevice", {"name": name, "message": message, "attempt": attempt}
    return PufReply(**reply)
