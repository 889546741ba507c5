"""The service's settings. Options beat the environment, which beats the TOML file."""

import difflib
import os
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)

from .._text import decode
from .model import is_loopback, split_address

PREFIX = "TENSORKEM_SERVE_"
_PATHS = {"data", "master_key_file", "tls_certificate", "tls_key", "tls_client_ca"}


class Settings(BaseModel):
    """docs/running-the-service.md describes each."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    data: Path = Path("tensorkem-data")
    database: SecretStr | None = None
    master_key_file: Path | None = None
    http: str = "127.0.0.1:8750"
    grpc: str = "127.0.0.1:8751"
    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    tls_client_ca: FilePath | None = None
    behind_tls_proxy: bool = False
    classical_tls: bool = False
    workers: int = Field(1, ge=1, le=256)
    device: str = "auto"
    threads: int = Field(0, ge=0, le=4096)
    allow_research: bool = False
    max_bytes: int = Field(16 << 20, ge=1 << 16, le=1 << 30)
    max_items: int = Field(65_536, ge=1)
    max_requests: int = Field(1024, ge=1)
    max_connections: int = Field(8192, ge=16)
    queue_bytes: int = Field(256 << 20, ge=1 << 16)
    tenant_bytes: int = Field(2 << 30, ge=0)
    items_per_second: float = Field(0, ge=0)
    request_seconds: float = Field(30, gt=0)
    drain_seconds: float = Field(10, ge=0)
    destroy_after_seconds: float = Field(7 * 86_400, ge=0)
    prepared_keys: int = Field(1024, ge=1)
    registered_bytes: int = Field(256 << 20, ge=0)
    puf_radius: int = Field(4, ge=0, le=8)
    puf_seconds: float = Field(2, gt=0, le=20)
    pool_bytes: int = Field(256 << 20, ge=0)

    @property
    def key_file(self) -> Path:
        return self.master_key_file or self.data / "master.key"

    @field_validator("http", "grpc")
    @classmethod
    def _is_address(cls, address: str) -> str:
        split_address(address)
        return address

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("tls_certificate and tls_key go together")
        if self.tls_client_ca and not self.tls_key:
            raise ValueError("tls_client_ca needs tls_certificate and tls_key")
        for address in self.http, self.grpc:
            if not (
                is_loopback(split_address(address)[0]) or self.tls_key or self.behind_tls_proxy
            ):
                raise ValueError(
                    f"{address} is beyond loopback, and secrets would cross it in the clear: "
                    "set tls_certificate and tls_key, or behind_tls_proxy"
                )
        return self


def describe_mistake(error: ValidationError) -> str:
    """The first mistake, without the value, which may be a secret."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ")
    return f"{'.'.join(map(str, first['loc']))}: {message}" if first["loc"] else message


def _read(file: Path) -> dict[str, Any]:
    """Its paths are relative to the file, so that they mean the same in every folder."""
    try:
        written = tomllib.loads(decode(file.read_bytes(), str(file)))
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{file}: {error}") from None
    values = {name.lower().replace("-", "_"): value for name, value in written.items()}
    paths = (name for name in _PATHS if isinstance(values.get(name), str))
    return values | {name: file.parent / values[name] for name in paths}


def load_settings(file: Path | None = None, **options: Any) -> Settings:
    values = _read(file) if file else {}
    for name, value in os.environ.items():
        if name.startswith(PREFIX):
            values[name.removeprefix(PREFIX).lower()] = value
    values |= {name: value for name, value in options.items() if value is not None}
    for name in values.keys() - Settings.model_fields.keys():
        nearest = difflib.get_close_matches(name, Settings.model_fields, 1, 0)[0]
        raise ValueError(f"unknown setting {name!r}; did you mean {nearest}?")
    try:
        return Settings(**values)
    except ValidationError as error:
        raise ValueError(describe_mistake(error)) from None
