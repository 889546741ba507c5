"""The clients' operations. Each is a generator that yields requests and is sent their replies."""

from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias, TypedDict, TypeVar, Unpack

import numpy as np
from numpy.typing import NDArray

from .. import _suites
from .. import scheme as find_scheme
from .messages import Messages, Packed
from .model import (
    DEFAULT_SCHEME,
    MESSAGE_BYTES,
    Batch,
    Code,
    EnrolledDevice,
    KeyInfo,
    PufReply,
    RegisteredKey,
    ServiceError,
)

T = TypeVar("T")
R = TypeVar("R", Batch, Messages)
Exchange: TypeAlias = Generator[tuple[str, dict[str, Any]], Any, T]
Rows: TypeAlias = NDArray[np.uint8] | Sequence[bytes] | bytes
Ids: TypeAlias = Iterable[str] | str

_MESSAGE_BYTES = MESSAGE_BYTES - 4096  # Less room for the small fields.
_ID_BYTES = 520  # 128 characters of UTF-8.
_LENGTH_BYTES = 4


class Agreed(TypedDict, total=False):
    """What HPKE's two sides must give alike. Each is one value for all items."""

    kdf: str
    aead: str
    info: bytes
    aad: bytes
    psk: bytes
    psk_id: bytes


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


def _packed(items: Rows | Messages) -> Packed:
    if isinstance(items, np.ndarray | bytes | bytearray | memoryview):
        rows = np.ascontiguousarray(_rows(items))
        return Packed.of(rows.ravel(), np.full(len(rows), rows.shape[1]))
    listed: list[Any] = [items] if isinstance(items, str) else list(items)
    if wrong := set(map(type, listed)) - {bytes, bytearray}:
        raise TypeError(f"expected bytes, got {wrong.pop().__name__}")
    return Packed.of_list(listed)


def _messages(kind: Literal["sealed", "messages"], reply: dict[str, Any]) -> Messages:
    statuses = np.frombuffer(reply["statuses"], np.uint8)
    packed = Packed.of(reply[kind], reply["lengths"])
    return Messages(kind, reply["scheme"], reply["version"], statuses, packed)


def _in_pieces(
    method: str, count: int, item_bytes: int, fields: Callable[[slice], dict[str, Any]]
) -> Exchange[Batch]:
    return _read_in_pieces(_batch, method, count, item_bytes, fields)


def _read_in_pieces(
    read: Callable[[dict[str, Any]], R],
    method: str,
    count: int,
    item_bytes: int,
    fields: Callable[[slice], dict[str, Any]],
) -> Exchange[R]:
    """Splits a batch by bytes, and again if the server wants less. All pieces use one version.

    `item_bytes` may be a guess, which the first reply corrects.
    """
    parts: list[R] = []
    done, step = 0, min(max(_MESSAGE_BYTES // item_bytes, 1), 65_536)
    while done < count or not parts:
        piece = slice(done, min(done + step, count))
        pinned = {"version": parts[0].version} if parts and parts[0].version else {}
        try:
            parts.append(read((yield method, fields(piece) | pinned)))
        except ServiceError as error:
            if error.code is not Code.TOO_LARGE or piece.stop - done <= 1:
                raise
            step = (piece.stop - done) // 2
        else:
            if len(parts[-1]) != piece.stop - done:
                raise ValueError("the items are not of the size that the key's scheme has")
            done = piece.stop
            if done < count and isinstance(parts[0], Batch) and parts[0].ciphertexts.size:
                step = min(step, _MESSAGE_BYTES // _reply_bytes(parts[0].scheme))
    return parts[0].joined(parts)


def _no_messages(kind: Literal["sealed", "messages"], scheme: str) -> Exchange[Messages]:
    """A request cannot say this: one without lengths has one item."""
    yield from ()
    return Messages(kind, scheme, 0, np.empty(0, np.uint8), Packed.of_list([]))


def _no_encapsulations(scheme: str) -> Exchange[Batch]:
    """A request cannot say this: to the server, an empty field is an absent one."""
    yield from ()
    arrays = dict.fromkeys(("statuses", "ciphertexts", "shared_secrets"), b"")
    return _batch({"scheme": scheme, "version": 0, **arrays})


def _reply_bytes(scheme: str) -> int:
    sizes = find_scheme(scheme)
    return sizes.ciphertext_bytes + sizes.shared_secret_bytes + 1


def _key(method: str, **fields: Any) -> Exchange[KeyInfo]:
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
) -> Exchange[KeyInfo]:
    """Make a key, by default of ML-KEM-768, or import `secret_key`: raw bytes or a file's content.

    Its public key is derived. A `public_key` that is given must match it.
    """
    pair = {"secret_key": _key_file(secret_key), "public_key": _key_file(public_key)}
    return _key("CreateKey", name=name, scheme=scheme, pool=pool, **pair)


def get_key(name: str, version: int = 0) -> Exchange[KeyInfo]:
    """Describe a version, by default the latest."""
    return _key("GetKey", name=name, version=version)


def rotate_key(name: str) -> Exchange[KeyInfo]:
    """Add a version to a key that is enabled. The older ones keep working."""
    return _key("RotateKey", name=name)


def disable_key(name: str, version: int = 0) -> Exchange[KeyInfo]:
    """Stop one version, or all, from being used."""
    return _key("DisableKey", name=name, version=version)


def enable_key(name: str, version: int = 0) -> Exchange[KeyInfo]:
    """Undo `disable_key`. With a `version`, also its `destroy_key`, until the delay runs out."""
    return _key("EnableKey", name=name, version=version)


def destroy_key(name: str, version: int = 0) -> Exchange[KeyInfo]:
    """Stop one version, or all, from being used, and erase the secret after the server's delay."""
    return _key("DestroyKey", name=name, version=version)


def _listing(method: str, field: str, entry: Callable[..., T], page_size: int) -> Exchange[list[T]]:
    entries: list[T] = []
    token = ""
    while True:
        page = yield method, {"page_size": page_size, "page_token": token}
        for each in page[field]:
            names = each.DESCRIPTOR.fields_by_name
            entries.append(entry(**{name: getattr(each, name) for name in names}))
        if not (token := page["next_page_token"]):
            return entries


def list_keys(page_size: int = 1000) -> Exchange[list[KeyInfo]]:
    """The latest version of every key that the token may see, without its public key."""
    return _listing("ListKeys", "keys", KeyInfo, page_size)


def list_public_keys(page_size: int = 1000) -> Exchange[list[RegisteredKey]]:
    """Every registered key that the token may see, by scheme and id."""
    return _listing("ListPublicKeys", "public_keys", RegisteredKey, page_size)


def list_devices(page_size: int = 1000) -> Exchange[list[EnrolledDevice]]:
    """Every enrolled device that the token may see, by id."""
    return _listing("ListDevices", "devices", EnrolledDevice, page_size)


def encapsulate(name: str, count: int = 1, *, version: int = 0) -> Exchange[Batch]:
    """Encapsulate `count` times to a stored key."""
    if count < 1:
        raise ValueError(f"count: expected at least 1, got {count}")

    def fields(piece: slice) -> dict[str, Any]:
        return {"name": name, "version": version, "count": piece.stop - piece.start}

    return _in_pieces("Encapsulate", count, _reply_bytes(DEFAULT_SCHEME), fields)


def encapsulate_to(
    public_keys: Rows, scheme: str = DEFAULT_SCHEME, *, count: int = 0
) -> Exchange[Batch]:
    """Encapsulate once to each public key, or `count` times to the only one."""
    rows = _public_keys(public_keys, scheme)
    if count and len(rows) != 1:
        raise ValueError(f"count: it goes with one key, got {len(rows)}")
    if 0 < (most := find_scheme(scheme).key_uses) < count:  # In pieces, it might pass the server.
        raise ValueError(f"count: a key of {scheme} serves at most {most} items")
    if not len(rows):
        return _no_encapsulations(scheme)

    def fields(piece: slice) -> dict[str, Any]:
        keys = rows if count else rows[piece]
        return {"scheme": scheme, "public_keys": keys, "count": piece.stop - piece.start}

    item_bytes = max(rows.shape[1], _reply_bytes(scheme))
    return _in_pieces("Encapsulate", count or len(rows), item_bytes, fields)


def encapsulate_to_ids(ids: Ids, scheme: str = DEFAULT_SCHEME) -> Exchange[Batch]:
    """Encapsulate once to each registered public key."""
    if not (ids := _ids(ids)):
        return _no_encapsulations(scheme)
    item_bytes = max(_ID_BYTES, _reply_bytes(scheme))
    return _in_pieces(
        "Encapsulate", len(ids), item_bytes, lambda s: {"scheme": scheme, "ids": ids[s]}
    )


def decapsulate(name: str, ciphertexts: Rows, *, version: int = 0) -> Exchange[Batch]:
    """Decapsulate under a stored key. After a rotation or a restore, `version` is needed."""
    rows = _rows(ciphertexts)

    def fields(piece: slice) -> dict[str, Any]:
        return {"name": name, "version": version, "ciphertexts": rows[piece]}

    return _in_pieces("Decapsulate", len(rows), rows.shape[1] or 1, fields)


def _texts(name: str, texts: Packed, piece: slice) -> dict[str, Any]:
    part = texts.part(piece.start, piece.stop)
    return {name: part.data, "lengths": part.lengths.tolist()}


def _checked(agreed: Agreed) -> Agreed:
    if unknown := agreed.keys() - Agreed.__annotations__.keys():
        raise TypeError(f"unexpected argument {unknown.pop()!r}")
    return agreed


def _seal(
    name: str, recipients: Any, messages: Rows, scheme: str, agreed: Agreed
) -> Exchange[Messages]:
    texts, keys, sizes = _packed(messages), len(recipients), find_scheme(scheme)
    if keys != 1 and len(texts) not in (1, keys):
        raise ValueError(f"expected one message, or one for each of {keys}, got {len(texts)}")
    if not (keys and texts):
        return _no_messages("sealed", sizes.name)

    def fields(piece: slice) -> dict[str, Any]:
        own = _texts("messages", texts, piece if len(texts) > 1 else slice(0, 1))
        return {
            "scheme": scheme,
            name: recipients[piece] if keys > 1 else recipients,
            **own,
            **agreed,
        }

    beside = max(sizes.public_key_bytes, sizes.ciphertext_bytes + _suites.TAG_BYTES) + _LENGTH_BYTES
    read, item_bytes = partial(_messages, "sealed"), beside + texts.data.size // len(texts)
    return _read_in_pieces(read, "SealMessages", max(keys, len(texts)), item_bytes, fields)


def seal_to(
    public_keys: Rows, messages: Rows, scheme: str = DEFAULT_SCHEME, **agreed: Unpack[Agreed]
) -> Exchange[Messages]:
    """Encrypt each message to its public key, with HPKE. A lone key or message serves all items.

    `kdf`, `aead`, `info`, `aad`, `psk` and `psk_id` are as in `tensorkem.hpke`, and hold for all.
    """
    return _seal(
        "public_keys", _public_keys(public_keys, scheme), messages, scheme, _checked(agreed)
    )


def seal_to_ids(
    ids: Ids, messages: Rows, scheme: str = DEFAULT_SCHEME, **agreed: Unpack[Agreed]
) -> Exchange[Messages]:
    """As `seal_to`, to registered public keys."""
    return _seal("ids", _ids(ids), messages, scheme, _checked(agreed))


def open_sealed(
    name: str, sealed: Rows | Messages, *, version: int = 0, **agreed: Unpack[Agreed]
) -> Exchange[Messages]:
    """Decrypt under a stored key. After a rotation or a restore, `version` is needed.

    The other options must be those of the sealing. A forged, cut or misdirected item gives None.
    """
    common = {"name": name, "version": version, **_checked(agreed)}
    if not (texts := _packed(sealed)):
        return _no_messages("messages", "")
    read, item_bytes = partial(_messages, "messages"), texts.data.size // len(texts) + _LENGTH_BYTES
    return _read_in_pieces(
        read, "OpenMessages", len(texts), item_bytes, lambda s: common | _texts("sealed", texts, s)
    )


def register(
    ids: Ids, public_keys: Rows, scheme: str = DEFAULT_SCHEME, *, replace: bool = False
) -> Exchange[Batch]:
    """Store public keys under ids. The statuses name those that were invalid, and left out.

    An id that has another key is refused, unless `replace` is true.
    """
    ids, rows = _ids(ids), _public_keys(public_keys, scheme)
    if len(ids) != len(rows):
        raise ValueError(f"expected a key for each of {len(ids)} ids, got {len(rows)}")

    def fields(piece: slice) -> dict[str, Any]:
        return {"scheme": scheme, "ids": ids[piece], "public_keys": rows[piece], "replace": replace}

    return _in_pieces("RegisterPublicKeys", len(rows), rows.shape[1] + _ID_BYTES, fields)


def forget(ids: Ids, scheme: str = DEFAULT_SCHEME) -> Exchange[Batch]:
    """Remove registered public keys."""
    ids = _ids(ids)
    return _in_pieces(
        "ForgetPublicKeys", len(ids), _ID_BYTES, lambda s: {"scheme": scheme, "ids": ids[s]}
    )


def enroll_device(id: bytes, enrolment: bytes, *, replace: bool = False) -> Exchange[None]:
    """Store what `tensorkem.puf.Enrolment.to_bytes` gave. Nothing reads it back.

    An enrolled device is refused unless `replace` is true, and cells are never enrolled twice.
    """
    yield "EnrollDevice", {"id": id, "enrolment": enrolment, "replace": replace}


def forget_device(id: bytes) -> Exchange[None]:
    """Erase a device's enrolment, which locks it out."""
    yield "ForgetDevice", {"id": id}


def authenticate(name: str, message: bytes, attempt: str = "") -> Exchange[PufReply]:
    """Relay a device's hello, or with `attempt` its answer or proof. `name` is the stored key."""
    reply = yield "AuthenticateDevice", {"name": name, "message": message, "attempt": attempt}
    return PufReply(**reply)
