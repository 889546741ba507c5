"""What a file may hold, and how its scheme is told from the size of its items."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self, TypeAlias

from .. import registry
from .._call import Array
from ..registry import Scheme

Kind: TypeAlias = Literal["public", "secret", "ciphertext", "shared"]
NOUNS: dict[Kind, str] = {
    "public": "public key",
    "secret": "private key",
    "ciphertext": "ciphertext",
    "shared": "shared secret",
}
SEED_BYTES = 64
"""ML-KEM's d and z. No item this short says anything about its scheme."""


class KeyFileError(ValueError):
    """A file does not hold what was asked for. The message names the cause, and no secret."""


class PasswordError(KeyFileError):
    """A private key is encrypted, and the password is missing or wrong."""


class Chunk(NamedTuple):
    """Consecutive items of a file."""

    rows: Array
    seeds: Sequence[bytes | None] | None = None
    """For ML-KEM private keys: the seed of each, where it is known."""


class Shape(NamedTuple):
    scheme: Scheme
    kind: Kind
    is_seed: bool = False

    @property
    def width(self) -> int:
        if self.is_seed:
            return SEED_BYTES
        return {
            "public": self.scheme.public_key_bytes,
            "secret": self.scheme.secret_key_bytes,
            "ciphertext": self.scheme.ciphertext_bytes,
            "shared": self.scheme.shared_secret_bytes,
        }[self.kind]

    def __str__(self) -> str:
        return f"{self.scheme.name} {NOUNS[self.kind]}"


class Parsed(NamedTuple):
    """An item as its file gives it. A private key has its seed, its expanded form, or both."""

    shape: Shape
    data: bytes | None
    seed: bytes | None = None
    public: bytes | None = None
    """The public key that the file states beside a private one."""

    @classmethod
    def of(cls, shape: Shape, item: bytes) -> Self:
        return cls(shape._replace(is_seed=False), None, item) if shape.is_seed else cls(shape, item)

    def checked(self) -> Self:
        for part, name, size in [
            (self.data, self.shape, self.shape.width),
            (self.seed, "seed", SEED_BYTES),
            (self.public, "public key in it", self.shape.scheme.public_key_bytes),
        ]:
            if part is not None and len(part) != size:
                raise KeyFileError(f"the {name} has {len(part)} bytes, and must have {size}")
        return self


def chunk_rows(scheme: Scheme) -> int:
    """As many items as fill 32 MiB with their widest part."""
    return (32 << 20) // max(scheme.secret_key_bytes, scheme.public_key_bytes)


def is_ml_kem(scheme: Scheme) -> bool:
    return scheme.family == "mlkem"


def shapes(scheme: Scheme | None, kind: Kind | None) -> list[Shape]:
    """All that a file could hold. Without a kind that is a key, public or private."""
    kinds: list[Kind] = [kind] if kind else ["public", "secret"]
    found = [Shape(s, k) for s in ([scheme] if scheme else registry.schemes()) for k in kinds]
    seeds = [s._replace(is_seed=True) for s in found if s.kind == "secret" and is_ml_kem(s.scheme)]
    return found + seeds


def _listed(found: list[Shape]) -> str:
    names = list(dict.fromkeys(shape.scheme.name for shape in found))
    return ", ".join(names[:6]) + ", ..." * (len(names) > 6)


def recognise(size: int, scheme: Scheme | None, kind: Kind | None, *, joined: bool) -> Shape:
    """The shape of `size` bytes that are one item or, if `joined`, perhaps several."""
    allowed = shapes(scheme, kind)
    exact = [shape for shape in allowed if shape.width == size]
    if len(exact) == 1 and (scheme or size > SEED_BYTES):
        return exact[0]
    if len(exact) == 1:
        raise KeyFileError(f"{size} bytes fit {_listed(exact)}: confirm that with --scheme")
    if exact:
        raise KeyFileError(f"{size} bytes fit {_listed(exact)}: say which with --scheme")

    wanted = NOUNS[kind] if kind else "key"
    for other in ("secret", "public", "ciphertext"):
        if found := [s for s in shapes(scheme, other) if s.width == size > SEED_BYTES]:
            raise KeyFileError(
                f"expected a {wanted}, but {size} bytes is the size of a {NOUNS[other]} "
                f"({_listed(found)})"
            )
    several = [s for s in allowed if joined and not s.is_seed and size % s.width == 0]
    if scheme and len(several) == 1:
        return several[0]
    if several:
        option = "--kind" if scheme else "--scheme"
        ask = "say which" if len(several) > 1 else "confirm that"
        raise KeyFileError(
            f"{size} bytes could be several items of {_listed(several)}: {ask} with {option}"
        )
    if not scheme:
        raise KeyFileError(f"no scheme has a {wanted} of {size} bytes: is the file truncated?")
    sizes = " or ".join(str(shape.width) for shape in allowed if not shape.is_seed)
    others = [shape for shape in shapes(None, kind) if shape.width == size > SEED_BYTES]
    hint = f"that fits {_listed(others)}" if others else "is the file truncated, or too long?"
    raise KeyFileError(f"expected {scheme.name} {wanted}s of {sizes} bytes, got {size}: {hint}")
