"""`serve` and `admin`."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .common import AsJson, examples, needs_extra, print_json, print_table, usage_errors
from .help import Commands

if TYPE_CHECKING:
    from ..service.settings import Settings
    from ..service.store import Store
    from ..service.store.rotation import Pruning

_Data = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The data folder; by default ./tensorkem-data.")
]
_Config = Annotated[Path | None, typer.Option(metavar="FILE", help="Settings in TOML.")]
_Tenant = Annotated[str | None, typer.Option(metavar="NAME", help="Only this tenant's.")]
_TenantName = Annotated[str, typer.Argument(metavar="NAME", help="The tenant.")]
_Last = Annotated[int, typer.Option(metavar="N", min=1, help="The most rows to show.")]


def _settings(config: Path | None, **options: Any) -> "Settings":
    with needs_extra("service"):
        from ..service.settings import load_settings
    with usage_errors():
        return load_settings(config, **options)


@contextmanager
def _acting_on(store: "Store") -> Iterator["Store"]:
    """Names the database, whatever the outcome: without --config it may not be the live one."""
    name = store.database.name
    try:
        yield store
    except RuntimeError as error:
        raise RuntimeError(error if name in str(error) else f"{name}: {error}") from None
    _tell(f"{'made the new' if store.database.is_new else 'acted on the'} database {name}")


def _store(
    data: Path | None, config: Path | None, may_create: bool = False, rebind: bool = False
) -> AbstractContextManager["Store"]:
    settings = _settings(config, data=data)
    with needs_extra("service"):
        from ..service.store import Store
    return _acting_on(Store.open(settings, may_create, rebind))


def _tell(message: str) -> None:
    print(f"tensorkem: {message}", file=sys.stderr)


def _show(rows: list[dict[str, Any]], as_json: bool) -> None:
    from ..service.store.backup import date_text

    def cell(name: str, value: Any) -> object:
        if name.split("_")[-1] == "at":
            return date_text(value)
        if value is None:
            return "default"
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
    http: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="HTTP's address; by default 127.0.0.1:8750."),
    ] = None,
    grpc: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="gRPC's address; by default 127.0.0.1:8751."),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto (the default), cpu or cuda:N.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Processes that share the ports; by default 1.")
    ] = None,
) -> None:
    """Serve encapsulation, decapsulation and HPKE over HTTP and gRPC.

    Every setting may be given in the TOML file, or as TENSORKEM_SERVE_NAME.
    """
    settings = _settings(config, data=data, http=http, grpc=grpc, device=device, workers=workers)
    with needs_extra("service"):
        from ..service.server import supervisor
    where = ["--data", str(settings.data), *(["--config", str(config)] if config else [])]
    supervisor.serve(settings, where)


def _group(parent: Commands, name: str, summary: str) -> Commands:
    parent.add_typer(group := Commands(help=summary), name=name)
    return group


admin = Commands(
    help="Manage the service's database. The service need not be running.",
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
    tenant: Annotated[
        str, typer.Option(metavar="NAME", help="The token's tenant, which is made if it is new.")
    ],
    verb: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RIGHT",
            help="read, manage, register, encapsulate, decapsulate, seal, open, enroll or "
            "authenticate. May be repeated; by default all.",
        ),
    ] = None,
    key: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATTERN",
            help="The key names, registered ids, device-HEX and gateway-HEX that it covers. "
            "May be repeated; by default *.",
        ),
    ] = None,
    days: Annotated[
        float, typer.Option(metavar="N", min=0, max=36_500, help="The token's lifetime.")
    ] = 90,
    data: _Data = None,
    config: _Config = None,
    as_json: AsJson = False,
) -> None:
    """Print a new token. Only its hash is kept."""
    with _store(data, config, may_create=True) as store, usage_errors():
        identifier, token = store.accounts.create_token(tenant, days * 86_400, verb, key)
    if as_json:
        print_json({"id": identifier, "token": token})
    else:
        print(token)


@_tokens.command("revoke")
def _revoke_token(
    identifier: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Revoke a token."""
    with _store(data, config) as store:
        store.accounts.revoke_token(identifier)


@_tokens.command("resume")
def _resume_tokens(
    identifiers: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="Tokens, as `token list` shows them.")
    ] = None,
    tenant: _Tenant = None,
    every: Annotated[bool, typer.Option("--all", help="Every token that is suspended.")] = False,
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Accept tokens that a restore has suspended. First revoke those that had been revoked."""
    if every == bool(identifiers or tenant):
        raise typer.BadParameter("give ids, --tenant, or else --all")
    with _store(data, config) as store:
        print(f"resumed {store.accounts.resume_tokens(identifiers or [], tenant)} tokens")


def _add_listing(group: Commands, name: str, table: str, summary: str) -> None:
    @group.command(name, help=summary)
    def _list(
        tenant: _Tenant = None,
        last: _Last = 1000,
        data: _Data = None,
        config: _Config = None,
        as_json: AsJson = False,
    ) -> None:
        with _store(data, config) as store:
            _show(store.accounts.listing(table, tenant, last), as_json)


_add_listing(_tokens, "list", "tokens", "List tokens.")
_add_listing(_tenants, "list", "tenants", "List tenants.")
_add_listing(admin, "audit", "audit", "Show the log of changes to keys and tokens.")
_add_listing(admin, "usage", "usage", "Show the items served, by tenant and day.")


@_tenants.command("disable")
def _disable_tenant(name: _TenantName, data: _Data = None, config: _Config = None) -> None:
    """Refuse all of a tenant's tokens."""
    with _store(data, config) as store:
        store.accounts.set_enabled(name, False)


@_tenants.command("enable")
def _enable_tenant(name: _TenantName, data: _Data = None, config: _Config = None) -> None:
    """Accept a tenant's tokens again."""
    with _store(data, config) as store:
        store.accounts.set_enabled(name, True)


@_tenants.command("quota")
def _set_quota(
    name: _TenantName,
    size: Annotated[
        int, typer.Argument(metavar="BYTES", min=0, max=2**62, help="The most that it may store.")
    ],
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Set how much a tenant may store, in place of the setting tenant_bytes."""
    with _store(data, config) as store:
        store.accounts.set_quota(name, size)


@_master.command("add")
def _add_master_key(data: _Data = None, config: _Config = None) -> None:
    """Add a master key to the file, to be copied to every replica before `rotate`."""
    with _store(data, config) as store:
        print(f"added {store.rotation.add()} to {store.vault.path}")


@_master.command("rotate")
def _rotate_master_key(data: _Data = None, config: _Config = None) -> None:
    """Encrypt every secret key again, under the added master key or else a new one."""
    with _store(data, config) as store:
        print(f"encrypted {store.rotation.rotate()} keys again")
        if not store.database.forget_old_pages():
            _tell("a reader keeps their old forms in SQLite's files; the server will clear them")


@_master.command("prune")
def _prune_master_keys(
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Erase unused master keys from the file. Backups made under them become unreadable."""
    with _store(data, config) as store:
        if (pruning := store.rotation.plan_pruning()).keys:
            _print_losses(store, pruning)
            if not (yes or _agrees("Erase them?")):
                raise RuntimeError("nothing was erased: answer y, or give --yes")
            store.rotation.prune(pruning)
        print(f"erased {len(pruning.keys)} master keys")


def _print_losses(store: "Store", pruning: "Pruning") -> None:
    from ..service.store.backup import date_text

    print(f"{store.database.name} no longer needs these master keys in {store.vault.path}:")
    print(*(f"  {key}" for key in pruning.keys), sep="\n")
    print(f"Without them, no backup made before {date_text(pruning.until)} can be restored.")
    for made_at, path in pruning.backups:
        print(f"  {date_text(made_at)}  {path}")
    _print_former_owner(store)


def _print_former_owner(store: "Store") -> None:
    if former := store.vault.former_owner():
        print(
            f"{store.vault.path} was taken from {former}. If that database is still in use, give "
            "it its own copy of the file now: pruning here can erase the keys that it needs."
        )


def _agrees(question: str) -> bool:
    try:
        return typer.confirm(question)
    except typer.Abort:  # As in a script, whose input has ended.
        return False


@_master.command("bind")
def _bind_master_keys(data: _Data = None, config: _Config = None) -> None:
    """Make the master key file this database's, if its keys match. Others then refuse it."""
    with _store(data, config, rebind=True) as store:
        print(f"{store.vault.path} now belongs to {store.database.name}")
        _print_former_owner(store)


@admin.command("backup")
def _backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Where the backup goes.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an earlier backup.")] = False,
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Write the whole database to a file. The master key is not in it: keep that elsewhere."""
    with _store(data, config) as store:
        from ..service.store.backup import backup

        backup(store.database, file, force)


@admin.command("restore")
def _restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")],
    data: _Data = None,
    config: _Config = None,
) -> None:
    """Fill a new database from a backup. Put the master key file in its place first."""
    settings = _settings(config, data=data)
    with needs_extra("service"):
        from ..service.store import Store
        from ..service.store.backup import date_text
    restored, made_at = Store.restored(settings, file)
    with _acting_on(restored) as store:
        print(
            f"Restored the state of {date_text(made_at)}.\n"
            "Later keys are lost. What was revoked, disabled or destroyed since is back, so all "
            "tokens are suspended:\nredo those changes, and run `tensorkem admin token resume`.\n"
            "From now on, every decapsulation and opening must give its version.\n"
            f"{store.vault.path} now belongs to this database: copy it to any replicas."
        )
        _print_former_owner(store)
