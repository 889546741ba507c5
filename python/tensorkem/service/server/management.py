"""The operations on stored keys. Their arguments are the requests' fields in service.proto."""

from collections.abc import Callable
from typing import Any, Literal

from ... import KEM, InvalidKeyError, KeyPair, Scheme, keys
from ... import scheme as find_scheme
from ..model import KeyInfo, invalid
from ..store.accounts import Caller, check_name
from ..store.keys import Version
from .core import Core

_LARGEST_PAGE = 1000
_LARGEST_POOL = 1_000_000


async def create_key(
    core: Core,
    caller: Caller,
    name: str,
    scheme: str = "",
    secret_key: bytes = b"",
    public_key: bytes = b"",
    pool: int = 0,
) -> KeyInfo:
    caller.require("manage", name)
    if pool > _LARGEST_POOL:
        raise invalid(f"pool: at most {_LARGEST_POOL}, got {pool}")
    core.limits.check_rate(caller.tenant, 1)
    stated = core.scheme(scheme)
    if secret_key or public_key:
        pair = await core.compute(_imported, stated if scheme else None, secret_key, public_key)
        core.scheme(pair.secret_key.scheme.name)
    else:
        pair = await core.compute(keys.generate, stated)
    return _info(await core.query(core.store.keys.create, caller, name, *pair, pool))


async def get_key(core: Core, caller: Caller, name: str, version: int = 0) -> KeyInfo:
    caller.require("read", name)
    return _info(await core.query(core.store.keys.find, caller.tenant, name, version))


async def list_keys(
    core: Core, caller: Caller, page_size: int = 0, page_token: str = ""
) -> tuple[list[KeyInfo], str]:
    caller.require("read")
    if page_token:
        check_name("page_token", page_token)
    size = min(page_size or 100, _LARGEST_PAGE)
    found = await core.query(core.store.keys.page, caller, page_token, size + 1)
    listed = [_info(key, with_key=False) for key in found[:size]]
    return listed, listed[-1].name if len(found) > size else ""


async def rotate_key(core: Core, caller: Caller, name: str, version: int = 0) -> KeyInfo:
    if version:
        raise invalid("version: rotation chooses the next one itself")
    return await _change(core, core.store.keys.rotate, caller, name)


async def set_state(
    core: Core, caller: Caller, name: str, version: int = 0, *, state: str
) -> KeyInfo:
    delay = core.settings.destroy_after_seconds
    return await _change(core, core.store.keys.set_state, caller, name, version, state, delay)


async def _change(
    core: Core, change: Callable[..., Version], caller: Caller, name: str, *arguments: Any
) -> KeyInfo:
    caller.require("manage", name)
    core.limits.check_rate(caller.tenant, 1)
    key = await core.query(change, caller, name, *arguments)
    core.versions.clear()
    return _info(key)


def _info(key: Version, with_key: bool = True) -> KeyInfo:
    public = keys.Key(key.public_key, find_scheme(key.scheme), "public")
    pem = public.pem() if with_key and key.scheme.startswith("ML-KEM") else ""
    facts = key.pool, key.created_at, key.destroy_at
    return KeyInfo(
        key.name, key.scheme, key.version, key.state, bytes(public) * with_key, pem, *facts
    )


def _load(data: bytes, scheme: Scheme | None, kind: Literal["public", "secret"]) -> keys.Key:
    try:
        return keys.load(data, scheme=scheme, kind=kind)
    except keys.KeyFileError as error:
        cause = str(error).removeprefix("the data: ").replace("--scheme", "scheme")
        raise invalid(f"{kind}_key: {cause}") from None


def _imported(scheme: Scheme | None, secret_key: bytes, public_key: bytes) -> KeyPair[keys.Key]:
    """Each is raw bytes or a key file. A trial exchange shows that the two belong together."""
    if not secret_key:
        raise invalid("public_key goes with secret_key: alone, register it")
    secret = _load(secret_key, scheme, "secret")
    try:
        public = _load(public_key, secret.scheme, "public") if public_key else secret.public_key()
    except keys.KeyFileError:
        raise invalid(f"public_key: importing a key of {secret.scheme.name} needs it") from None
    kem = KEM(secret.scheme, "cpu")
    try:
        ciphertext, sent = kem.encaps(public)
        if kem.decaps(secret, ciphertext) == sent:
            return KeyPair(public, secret)
    except InvalidKeyError:
        pass
    raise invalid(f"secret_key and public_key are not a valid pair of {secret.scheme.name}")
