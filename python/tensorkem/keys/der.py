"""ML-KEM keys as SubjectPublicKeyInfo and PKCS#8, and in X.509 certificates."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar, NamedTuple

from asn1crypto import core, keys, x509

from .. import registry
from ..registry import Scheme
from .items import SEED_BYTES, KeyFileError, Kind, Shape

_OIDS = {f"ML-KEM-{n}": f"2.16.840.1.101.3.4.4.{i}" for i, n in enumerate((512, 768, 1024), 1)}
_SCHEMES = {oid: name for name, oid in _OIDS.items()}
_OTHER_NAMES = {f"2.16.840.1.101.3.4.3.{i}": f"ML-DSA-{n}" for i, n in enumerate((44, 65, 87), 17)}

# How these structures begin. The odds that a raw key begins so are below 1 in 10^10.
_SEQUENCE = rb"\x30(?:[\x00-\x7f]|\x81.|\x82..)"
_BEGINNING = re.compile(
    _SEQUENCE + rb"(?:(?P<public_or_encrypted>" + _SEQUENCE + rb"\x06[\x03-\x0b](?:\x2a\x86|\x2b"
    rb"[\x06\x65]|\x60\x86))|(?P<private>\x02\x01[\x00\x01](?:\x30.\x06|\x02\x82|\x04[\x20\x30]))"
    rb"|(?P<certificate>" + _SEQUENCE + rb"\xa0\x03\x02|\x30\x82..\x02))",
    re.DOTALL,
)


class ForeignCertificateError(KeyFileError):
    """A certificate of another algorithm, such as the issuer's in a chain."""


class Parsed(NamedTuple):
    """A private key has its seed, its expanded form, or both."""

    shape: Shape
    data: bytes | None
    seed: bytes | None = None


class _Algorithm(core.Sequence):
    _fields: ClassVar = [
        ("oid", core.ObjectIdentifier),
        ("parameters", core.Any, {"optional": True}),
    ]


class _PublicKeyInfo(core.Sequence):
    _fields: ClassVar = [("algorithm", _Algorithm), ("key", core.OctetBitString)]


class _PrivateKeyInfo(core.Sequence):
    _fields: ClassVar = [
        ("version", core.Integer),
        ("algorithm", _Algorithm),
        ("key", core.OctetString),
    ]


class _Both(core.Sequence):
    _fields: ClassVar = [("seed", core.OctetString), ("expanded", core.OctetString)]


class _PrivateKey(core.Choice):
    _alternatives: ClassVar = [
        ("seed", core.OctetString, {"implicit": 0}),
        ("expanded", core.OctetString),
        ("both", _Both),
    ]


def looks_like_der(data: bytes) -> bool:
    return _BEGINNING.match(data) is not None


def total_length(header: bytes) -> int:
    """The size of a SEQUENCE of under 64 KiB, from its first four bytes."""
    if not re.match(_SEQUENCE, header, re.DOTALL):
        raise KeyFileError("stray bytes follow the DER")
    extra = max(header[1] - 0x80, 0)
    return 2 + extra + int.from_bytes(header[2 : 2 + extra] if extra else header[1:2])


@cache
def prefix(shape: Shape) -> bytes:
    """The DER that stands before the bytes of a key or seed, and is the same for all of them."""
    algorithm, blank = {"oid": _OIDS[shape.scheme.name]}, bytes(shape.width)
    if shape.kind == "public":
        whole = _PublicKeyInfo({"algorithm": algorithm, "key": blank})
    else:
        key = _PrivateKey({"seed" if shape.is_seed else "expanded": blank}).dump()
        whole = _PrivateKeyInfo({"version": 0, "algorithm": algorithm, "key": key})
    return bytes(whole.dump()[: -shape.width])


@cache
def _plain_forms() -> dict[int, list[Shape]]:
    """The forms that we write, by size: a large bundle is read a hundred times faster this way."""
    forms: dict[int, list[Shape]] = {}
    for scheme in map(registry.scheme, _OIDS):
        for shape in Shape(scheme, "public"), Shape(scheme, "secret", is_seed=True):
            forms.setdefault(len(prefix(shape)) + shape.width, []).append(shape)
    return forms


def _scheme_of(algorithm: Any, error: type[KeyFileError] = KeyFileError) -> Scheme:
    oid = algorithm["oid"].dotted
    if oid not in _SCHEMES:
        name = _OTHER_NAMES.get(oid) or keys.PublicKeyAlgorithmId.map(oid).upper()
        raise error(f"holds a key of another algorithm, {name}, and not of ML-KEM")
    if not isinstance(algorithm["parameters"], core.Void):
        raise KeyFileError("an ML-KEM algorithm identifier must have no parameters")
    return registry.scheme(_SCHEMES[oid])


def _checked(scheme: Scheme, kind: Kind, data: bytes | None, seed: bytes | None = None) -> Parsed:
    shape = Shape(scheme, kind)
    for part, name, size in (data, shape, shape.width), (seed, "seed", SEED_BYTES):
        if part is not None and len(part) != size:
            raise KeyFileError(f"the {name} has {len(part)} bytes, and must have {size}")
    return Parsed(shape, data, seed)


def _public(der: bytes, error: type[KeyFileError] = KeyFileError) -> Parsed:
    info = _PublicKeyInfo.load(der, strict=True)
    return _checked(_scheme_of(info["algorithm"], error), "public", info["key"].native)


def _private(der: bytes) -> Parsed:
    info = _PrivateKeyInfo.load(der, strict=True)
    scheme = _scheme_of(info["algorithm"])
    key = _PrivateKey.load(info["key"].native, strict=True)
    parts = key.native if key.name == "both" else {key.name: key.native}
    return _checked(scheme, "secret", parts.get("expanded"), parts.get("seed"))


def _parse(der: bytes, decrypt: Callable[[bytes], bytes]) -> Parsed:
    found = _BEGINNING.match(der)
    if found is None:
        raise KeyFileError("holds no public key, private key or certificate")
    if len(der) < total_length(der):
        raise KeyFileError(f"is truncated: it has {len(der)} of {total_length(der)} bytes")
    if found["private"]:
        if b"\x30" not in found["private"][3:4]:
            raise KeyFileError("holds an RSA or EC key, and not one of ML-KEM")
        return _private(der)
    if found["certificate"]:
        signed = x509.Certificate.load(der, strict=True)["tbs_certificate"]
        info = core.Sequence(contents=signed["subject_public_key_info"].contents)
        return _public(info.dump(), ForeignCertificateError)
    if isinstance(core.Sequence.load(der)[1], core.OctetString):
        return _private(decrypt(der))
    return _public(der)


def parse(der: bytes, decrypt: Callable[[bytes], bytes]) -> Parsed:
    """Read any of the structures. `decrypt` opens an EncryptedPrivateKeyInfo."""
    for shape in _plain_forms().get(len(der), []):
        if der.startswith(prefix(shape)):
            key = der[-shape.width :]
            if shape.is_seed:
                return Parsed(shape._replace(is_seed=False), None, key)
            return Parsed(shape, key)
    try:
        return _parse(der, decrypt)
    except KeyFileError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError):
        # The parser's own message may quote the key.
        raise KeyFileError("the DER is damaged") from None
