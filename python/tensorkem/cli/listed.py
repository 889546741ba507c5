"""Streams rows that have ids through a KEM or an HPKE suite, a batch at a time."""

import io
import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import typer

from .. import KEM, ItemStatus, Scheme
from .._call import Array
from .._heap import keep_freed_memory
from ..files import descriptor_named
from ..keys.items import Kind, Shape, is_ml_kem
from ..keys.source import Input
from ..recipients import cells, writer
from ..recipients.keyring import Keyring
from ..recipients.listing import COLUMNS, Listing
from ..recipients.rows import Batch, Rejects, Row, batches, comparable, one_by_one
from ..recipients.table import Table, is_csv_name, is_table
from ..recipients.writer import PlainWriter, TableWriter
from .pipelines import Run

if TYPE_CHECKING:
    from ..hpke import Suite
    from ..service.client import Client

_NOT_AUTHENTIC = (
    "cannot be opened: it is damaged, or was sealed to another key or with other options"
)
_NOT_TEXT = 255  # An item's status, beside the library's.


def read_whole(source: Input, most: int) -> bytes:
    data = io.BufferedReader(source).read(most + 1)
    if len(data) > most:
        raise ValueError(f"{source.name}: is longer than the limit of {most:,} bytes")
    return data


def _is_stream(name: str) -> bool:
    return descriptor_named(name) is not None or (Path(name).exists() and not Path(name).is_file())


def _is_text(data: Any) -> bool:
    try:
        return "\0" not in bytes(data).decode()
    except UnicodeError:
        return False


class ListedRun:
    """The part of a `Run` whose items have ids. `rejects` names a file for bad rows."""

    def __init__(self, run: Run, rejects: str | None) -> None:
        keep_freed_memory()
        self._run, self._rejects_name = run, rejects
        self.rejects = Rejects(run.create(rejects, "rejects", secret=False) if rejects else None)
        self.count = 0

    def private_keys(self, source: Input | Path, items: cells.Items, format: str | None) -> Listing:
        keys = Listing(source, items, self.rejects, format)
        if not keys.first:
            hint = ": without --rejects, the error says why" * bool(self.rejects.count)
            raise ValueError(f"{keys.name}: holds no usable private key{hint}")
        return keys

    def keygen(
        self, scheme: Scheme, ids: Input | None, count: int, public: str, secret: str
    ) -> None:
        kem = KEM(scheme, self._run.device)
        rows: Iterable[Row | Batch] = (Row(str(number + 1), "", 0) for number in range(count))
        if ids:
            rows = Table(ids, "id").rows(self.rejects, lambda _: b"")
        public_keys, secret_keys = (
            self._items(public, scheme, "public"),
            self._items(secret, scheme, "secret"),
        )
        for batch in batches(rows, scheme.secret_key_bytes):
            seeds = [os.urandom(kem.keygen_coin_bytes) for _ in batch.ids]
            pk, sk = kem.keygen(len(batch), coins=seeds)
            public_keys.write(batch.ids, pk)
            secret_keys.write(batch.ids, seeds if is_ml_kem(scheme) else sk)
            self.count += len(batch)
            self._run.show(*((ids.position, ids.size) if ids else (self.count, count)))

    def encaps(self, keys: Listing, ciphertext: str, shared_secret: str | None) -> None:
        if not keys.first:
            return
        kem = KEM(keys.scheme, self._run.device)
        ciphertexts = self._items(ciphertext, keys.scheme, "ciphertext")
        secrets = self._items(shared_secret or "-", keys.scheme, "shared")
        for batch in batches(keys.entries()):
            status = np.zeros(len(batch), np.uint8)
            ct, ss = kem.encaps(batch.values, status=status)
            self._deliver(
                batch, status, Shape(keys.scheme, "public"), {ciphertexts: ct, secrets: ss}
            )
            self._run.show(*keys.progress())

    def decaps(self, keys: Listing, items: Listing, shared_secret: str | None) -> None:
        kem = KEM(keys.scheme, self._run.device)
        secrets = self._items(shared_secret or "-", keys.scheme, "shared")
        for batch, sk in self._with_keys(items, keys):
            status = np.zeros(len(batch), np.uint8)
            ss = kem.decaps(sk, batch.values, status=status)
            shape = Shape(keys.scheme, "secret")
            self._deliver(batch, status, shape, {secrets: ss}, "the ciphertext is invalid")
            self._run.show(*items.progress())

    def seal(
        self, suite: "Suite", keys: Listing, message: bytes | None, out: str, **options: Any
    ) -> None:
        """Without a `message` for all, each row has its own."""
        from ..hpke import MAX_MESSAGE_BYTES

        many = len(keys.first) > 1
        plain = not (many or is_csv_name(out) or (keys.has_ids and _is_stream(out)))
        sealed = self._output(out, keys.scheme, "sealed", writer.as_base64, plain=plain)
        for batch in batches(self._fitting(keys.entries(), MAX_MESSAGE_BYTES), len(message or b"")):
            status = np.zeros(len(batch), np.uint8)
            messages = batch.packed_messages if message is None else message
            made = suite.seal(batch.values, messages, status=status, **options)
            self._deliver(batch, status, Shape(keys.scheme, "public"), {sealed: made})
            self._run.show(*keys.progress())

    def register(self, client: "Client", keys: Listing, replace: bool) -> None:
        """What was registered before an error stays so, and may be registered again."""
        from ..service.model import LONGEST_ID

        self._run.summary["scheme"] = keys.scheme.name
        for batch in batches(self._with_service_ids(keys, LONGEST_ID)):
            status = client.register(
                batch.ids, batch.values, keys.scheme.name, replace=replace
            ).statuses
            self._deliver(batch, status, Shape(keys.scheme, "public"), {})
            self._run.show(*keys.progress())

    def open(
        self, suite: "Suite", keys: Listing, source: Input, out: str, text: bool, **options: Any
    ) -> None:
        from ..hpke import MAX_MESSAGE_BYTES

        longest = MAX_MESSAGE_BYTES + suite.overhead

        def sealed_in(cell: str) -> bytes:
            if not suite.overhead <= len(data := cells.binary(cell)) <= longest:
                raise ValueError(
                    f"{len(data)} bytes cannot be a message sealed with {keys.scheme.name}"
                )
            return data

        work: Iterable[tuple[Batch, Array | bytes]]
        if is_csv_name(source.name) or is_table(source, "sealed"):
            rows = one_by_one(Table(source, "sealed").rows(self.rejects, sealed_in))
            first = list(itertools.islice(rows, 2))
            plain = len(first) < 2 and not (is_csv_name(out) or _is_stream(out))
            work = self._with_keys(itertools.chain(first, rows), keys)
        else:
            plain = not is_csv_name(out)
            id = "" if plain else Path(source.name).stem
            row = Row(id, source.name, 0, read_whole(source, longest))
            if not row.value:
                raise ValueError(f"{source.name}: is empty")
            work = [(Batch.of([row]), Keyring(keys, self.rejects).only_key())]
        column, encode = (
            ("message", writer.as_text) if text else ("message_base64", writer.as_base64)
        )
        opened = self._output(out, keys.scheme, column, encode, plain=plain, role="opened")
        for batch, sk in work:
            status = np.zeros(len(batch), np.uint8)
            messages = suite.open(sk, batch.values, status=status, **options)
            if text and not plain:
                status[(status == 0) & ~np.array(list(map(_is_text, messages)))] = _NOT_TEXT
            self._deliver(batch, status, Shape(keys.scheme, "secret"), {opened: messages})
            self._run.show(source.position, source.size)

    def conclude(self, source: str) -> None:
        """Call it last in the run. If every row is rejected, it fails and only the list is kept."""
        rejected = self.rejects.count
        if not self.count and not rejected:
            raise ValueError(f"{source}: has no rows")
        if not (report := self._rejects_name):
            return
        self._run.summary["rejected"] = rejected
        if not self.count:
            self._run.fail_with_report(report, f"every row was rejected: see {report}")
        elif rejected:
            warnings.warn(f"{rejected:,} rejected, {self.count:,} done: see {report}", stacklevel=1)

    def _fitting(self, entries: Iterable[Row | Batch], most: int) -> Iterator[Row | Batch]:
        for entry in entries:
            if isinstance(entry, Row) and len(entry.message) > most:  # A batch has short lines.
                self.rejects.add(entry, f"the message is longer than the limit of {most:,} bytes")
            else:
                yield entry

    def _with_service_ids(self, rows: Iterable[Row], most: int) -> Iterator[Row]:
        """The service compares ids exactly, so those that are the same here get one spelling."""
        for row in rows:
            if len(id := comparable(row.id)) > most:
                self.rejects.add(row, f"the service takes ids of at most {most} characters")
            else:
                yield row._replace(id=id)

    def _with_keys(
        self, rows: Iterable[Row], keys: Listing
    ) -> Iterator[tuple[Batch, Array | bytes]]:
        keyring = Keyring(keys, self.rejects)
        for batch in batches(rows):
            found, sk = keyring.match(batch)
            if found:
                yield Batch.of(found), sk
        keyring.finish()

    def _deliver(
        self,
        batch: Batch,
        status: Array,
        key: Shape,
        results: Mapping[Any, Any],
        refusal: str = _NOT_AUTHENTIC,
    ) -> None:
        """Rejects the rows that failed, and gives each writer its results for the others."""
        good = (status == ItemStatus.OK).tolist()
        ids = list(itertools.compress(batch.ids, good))
        self.count += len(ids)
        reasons = {
            ItemStatus.INVALID_KEY: f"the key is not a valid {key}",
            _NOT_TEXT: "the message is not UTF-8 text: leave out --text",
        }
        for at in np.flatnonzero(status).tolist():
            self.rejects.add(batch[at], reasons.get(int(status[at]), refusal))
        for output, values in results.items():
            output.write(ids, itertools.compress(values, good))

    def _items(self, name: str, scheme: Scheme, kind: Kind) -> TableWriter | PlainWriter:
        encode = writer.as_hex if kind == "shared" else writer.as_base64
        return self._output(name, scheme, COLUMNS[kind], encode, role=kind)

    def _output(
        self,
        name: str,
        scheme: Scheme,
        column: str,
        encode: Callable[[Any], bytes],
        *,
        plain: bool = False,
        role: str = "sealed",
    ) -> TableWriter | PlainWriter:
        plain &= not self._rejects_name  # An empty file could pass for a rejected row's result.
        if not (plain or name.lower().endswith(".csv") or _is_stream(name)):
            raise typer.BadParameter(f"{name}: rows with ids are written as CSV: end it with .csv")
        file = self._run.create(name, role, secret=role in ("secret", "shared", "opened"))
        named = scheme.name if role in ("public", "secret") else ""
        output = PlainWriter(file) if plain else TableWriter(file, column, encode, named)
        self._run.add(output, scheme)
        return output
