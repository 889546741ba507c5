"""`serve` and `admin`."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import AsJson, examples, needs_extra, print_json, print_table, usage_errors

if TYPE_CHECKING:
    from ..service.settings import Settings
    from ..service.store import Store

_Data = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The data folder; by default ./tensorkem-data.")
]
_Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
_Tenant = Annotated[str | None, typer.Option(help="Only this tenant's.")]
_Last = Annotated[int, typer.Option(min=1, help="The most rows to show.")]


def _settings(config: Path | None, **options: Any) -> "Settings":
    with needs_extra("service"):
        from ..service.settings import load_settings
    with usage_errors():
        return load_settings(config, **options)


def _store(
    data: Path | None, config: Path | None, may_create: bool = False, restoring: bool = False
) -> "Store":
    settings = _settings(config, data=data)
    if not (settings.database or (settings.data / "service.db").exists()):
        if not may_create:
            raise RuntimeError(f"{settings.data} holds no service: name its folder with --data")
        if not restoring:  # A token made in the wrong folder would just be unknown to the server.
            print(f"tensorkem: making a new database in {settings.data}", file=sys.stderr)
    with needs_extra("service"):
        from ..service.store import Store
    return Store(settings, restoring)


def _show(rows: list[dict[str, Any]], as_json: bool) -> None:
    def cell(name: str, value: Any) -> object:
        if name.split("_")[-1] == "at":
            return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(value))
        return ",".join(value) if isinstance(value, list) else value

    if as_json:
        print_json(rows)
    elif rows:
        print_table(list(rows[0]), ([cell(*pair) for pair in row.items()] for row in rows))


SERVE_EXAMPLES = examples(
    "tensorkem serve",
    "tensorkem serve --config service.toml --workers 8",
)


def serve(
    data: _Data = None,
    config: _Config = None,
    http: Annotated[str | None, typer.Option(metavar="HOST:PORT")] = None,
    grpc: Annotated[str | None, typer.Option(metavar="HOST:PORT")] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda:N.")] = None,
    workers: Annotated[int | None, typer.Option(help="Processes that share the ports.")] = None,
) -> None:
    """Serve encapsulation and decapsulation over HTTP and gRPC.

    Every setting may be given in the TOML file, or as TENSORKEM_SERVE_NAME.
    """
    settings = _settings(config, data=data, http=http, grpc=grpc, device=device, workers=workers)
    with needs_extra("service"):
        from ..service.server import supervisor
    where = ["--data", str(settings.data), *(["--config", str(config)] if config else [])]
    supervisor.serve(settings, where)


def _group(parent: typer.Typer, name: str, summary: str) -> typer.Typer:
    parent.add_typer(group := typer.Typer(rich_markup_mode=None, help=summary), name=name)
    return group


admin = typer.Typer(
    rich_markup_mode=None,
    help="Manage the service's database, whether or not the service is running.",
    epilog=examples(
        "tensorkem admin token create --tenant acme",
        "tensorkem admin token create --tenant acme --verb decapsulate --key 'gateway-*'",
        "tensorkem admin backup service.jsonl",
    ),
)
_tokens = _group(admin, "token", "Bearer tokens.")
_tenants = _group(admin, "tenant", "Tenants. A tenant is made with its first token.")
_master = _group(admin, "master-key", "The key that secret keys are encrypted under.")


@_tokens.command("create")
def _create_token(
    tenant: Annotated[str, typer.Option(help="It is made if it is new.")],
    verb: Annotated[
        list[str] | None,
        typer.Option(
            help="read, manage, register, encapsulate, decapsulate, enroll or "
            "authenticate; by default all."
        ),
    ] = None,
    key: Annotated[list[str] | None, typer.Option(help="A pattern of key names.")] = None,
    days: Annotated[float, typer.Option(min=0, max=36_500, help="Its lifetime.")] = 90,
    data: _Data = None,
    config: _Config = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept."""
    accounts = _store(data, config, may_create=True).accounts
    with usage_errors():
        identifier, token = accounts.create_token(tenant, days * 86_400, verb, key)
    if as_json:
        print_json({"id": identifier, "token": token})
    else:
        print(token)


@_tokens.command("revoke")
def _revoke_token(
    identifier: Annotated[str, typer.Argument(metavar="ID")],
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Revoke a token."""
    _store(data, config).accounts.revoke_token(identifier)


def _add_listing(group: typer.Typer, name: str, table: str, summary: str) -> None:
    @group.command(name, help=summary)
    def _list(
        tenant: _Tenant = None,
        last: _Last = 1000,
        data: _Data = None,
        config: _Config = None,
        as_json: AsJson = False,
    ) -> None:
        _show(_store(data, config).accounts.listing(table, tenant, last), as_json)


_add_listing(_tokens, "list", "tokens", "List tokens.")
_add_listing(_tenants, "list", "tenants", "List tenants.")
_add_listing(admin, "audit", "audit", "Show the log of changes to keys and tokens.")
_add_listing(admin, "usage", "usage", "Show the items served, by tenant and day.")


@_tenants.command("disable")
def _disable_tenant(name: str, data: _Data = None, config: _Config = None) -> None:
    """Refuse all of a tenant's tokens."""
    _store(data, config).accounts.set_enabled(name, False)


@_tenants.command("enable")
def _enable_tenant(name: str, data: _Data = None, config: _Config = None) -> None:
    """Accept a tenant's tokens again."""
    _store(data, config).accounts.set_enabled(name, True)


@_master.command("add")
def _add_master_key(data: _Data = None, config: _Config = None) -> None:
    """Add a master key to the file, to be copied to every replica before `rotate`."""
    vault = _store(data, config).vault
    print(f"added {vault.add()} to {vault.file}")


@_master.command("rotate")
def _rotate_master_key(data: _Data = None, config: _Config = None) -> None:
    """Encrypt every secret key again, under the added master key or else a new one."""
    print(f"encrypted {_store(data, config).vault.rotate()} keys again")


@_master.command("prune")
def _prune_master_keys(data: _Data = None, config: _Config = None) -> None:
    """Erase unused master keys from the file. Backups made under them become unreadable."""
    print(f"erased {_store(data, config).vault.prune()} master keys")


@admin.command("backup")
def _backup(
    file: Path,
    force: Annotated[bool, typer.Option("--force", help="Replace the file.")] = False,
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Write the whole database to a file. The master key is not in it: keep that elsewhere."""
    store = _store(data, config)
    from ..service.store.backup import backup

    backup(store, file, force)


@admin.command("restore")
def _restore(file: Path, data: _Data = None, config: _Config = None) -> None:
    """Fill a new database from a backup. Put the master key file in its place first."""
    store = _store(data, config, may_create=True, restoring=True)
    from ..service.store.backup import restore

    restore(store, file)
