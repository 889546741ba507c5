"""Streams files through a KEM a chunk at a time, so that memory does not grow with the batch."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import typer

from .. import KEM, InvalidKeyError, Scheme
from ..files import Name, NewFiles, descriptor_named
from ..keys import KeyFileError, Reader, formats
from ..keys.checks import proven_public_keys
from ..keys.der import Form
from ..keys.items import Chunk, Shape, chunk_rows
from ..keys.passwords import Password
from ..keys.source import Input
from ..keys.writer import Writer
from ..recipients.listing import files_in
from .common import progress_bar, usage_errors


def _steps(total: int, step: int) -> Iterator[int]:
    return (min(step, total - done) for done in range(0, total, step))


def _items(first: Chunk, reader: Reader) -> Iterator[Chunk]:
    yield first
    yield from reader


def _is_folder(name: Name) -> bool:
    return name != "-" and os.path.isdir(name)  # noqa: PTH112 - A Path would quote a long name.


class _Output(Protocol):
    count: int

    def finish(self) -> None: ...


class _JsonSecrets:
    """Prints {"scheme": ..., "shared_secrets": [...], "count": ...} piece by piece."""

    def __init__(self, scheme: Scheme) -> None:
        self._opening = f'{{"scheme": {json.dumps(scheme.name)}, "shared_secrets": ['
        self.count = 0

    def write(self, chunk: Chunk) -> None:
        for row in chunk.rows:
            sys.stdout.write(f'{"," if self.count else self._opening}\n"{row.data.hex()}"')
            self.count += 1

    def finish(self) -> None:
        print(f'{"" if self.count else self._opening}\n], "count": {self.count}}}')


class Run(ExitStack):
    """One command. Its files appear only if it ends well."""

    def __init__(
        self,
        device: str,
        format: str | None,
        force: bool,
        as_json: bool,
        inputs: Iterable[Name | None],
    ) -> None:
        super().__init__()
        self.device, self._format, self._as_json = device, format, as_json
        self._writers: list[_Output] = []
        self.summary: dict[str, Any] = {}
        self._late_failure: str | None = None
        read = [name for name in inputs if name is not None]
        if read.count("-") > 1:
            raise typer.BadParameter("only one input can come from standard input")
        read += [path for name in read if _is_folder(name) for path in files_in(Path(name))]
        self.push(self._summarise)
        self._files = self.enter_context(NewFiles(force, read))
        self.push(self._finish)
        self.show = self.enter_context(progress_bar())

    def open(self, name: str) -> Input:
        return self.enter_context(Input(name))

    def open_keys(self, name: str) -> Input | Path:
        return Path(name) if _is_folder(name) else self.open(name)

    def read(self, source: str | Input | Path, **options: Any) -> Reader:
        return self.enter_context(Reader(source, **options))

    def create(self, name: str, role: str, *, secret: bool) -> BinaryIO:
        with usage_errors():
            if self._as_json and descriptor_named(name) == 1:
                raise ValueError("--json needs standard output for itself")
            self.summary[f"{role}_file"] = name
            return self._files.create(name, secret=secret)

    def fail_with_report(self, report: str, cause: str) -> None:
        """Of the run's files only `report` appears, and then `cause` is raised."""
        self._files.keep_only(report)
        self._late_failure = cause

    def add(self, writer: _Output, scheme: Scheme) -> None:
        self._writers.append(writer)
        self.summary = {"scheme": scheme.name} | self.summary

    def keygen(
        self,
        scheme: Scheme,
        count: int,
        public: str,
        secret: str,
        password: Password,
        form: Form | None,
    ) -> None:
        kem = KEM(scheme, self.device)
        public_file = self._output(public, Shape(scheme, "public"))
        secret_file = self._output(secret, Shape(scheme, "secret"), password, form)
        for n in _steps(count, chunk_rows(scheme)):
            seeds = None
            if secret_file.stores_seeds:
                seeds = [os.urandom(kem.keygen_coin_bytes) for _ in range(n)]
            pk, sk = kem.keygen(n, coins=seeds)
            public_file.write(Chunk(pk))
            secret_file.write(Chunk(sk, seeds))
            self.show(secret_file.count, count)

    def encaps(
        self, keys: Reader, count: int | None, ciphertext: str, shared_secret: str | None
    ) -> None:
        kem = KEM(keys.scheme, self.device)
        first = self._first(keys)
        if count and len(first.rows) > 1:
            raise KeyFileError(f"{keys.name}: holds several keys, and -n is for one")
        ciphertexts = self._output(ciphertext, Shape(keys.scheme, "ciphertext"))
        secrets = self._secrets(shared_secret, keys.scheme)
        if count:
            batches = ((first.rows, n) for n in _steps(count, keys.chunk_rows))
        else:
            batches = ((chunk.rows, len(chunk.rows)) for chunk in _items(first, keys))
        for rows, n in batches:
            ct, ss = self._checked(keys, len(rows), kem.encaps, rows, n)
            ciphertexts.write(Chunk(ct))
            secrets.write(Chunk(ss))
            self.show(*((secrets.count, count) if count else (keys.position, keys.size)))

    def decaps(self, keys: Reader, items: Reader, shared_secret: str | None) -> None:
        kem = KEM(keys.scheme, self.device)
        secrets = self._secrets(shared_secret, keys.scheme)
        sk = self._first(keys).rows
        shared = len(sk) == 1
        while len(ct := items.take(keys.chunk_rows).rows) or (len(sk) and not shared):
            if not shared and len(ct) != len(sk):
                more = "more" if len(ct) > len(sk) else "fewer"
                raise KeyFileError(
                    f"{items.name} holds {more} ciphertexts than {keys.name} holds keys: "
                    "give one key, or one for each ciphertext"
                )
            secrets.write(Chunk(self._checked(keys, len(sk), kem.decaps, sk, ct, items=items)))
            self.show(items.position, items.size)
            if not shared:
                sk = keys.take(keys.chunk_rows).rows

    def convert(
        self,
        reader: Reader,
        target: str,
        public: bool,
        new: Password,
        old: Password,
        form: Form | None,
    ) -> None:
        """Without a `new` password, encrypted keys keep their `old` one, if that is given."""
        strip = public and reader.kind == "secret"
        shape = Shape(reader.scheme, "public" if strip else reader.kind)
        first = reader.take(reader.chunk_rows)
        keeps_password = not (strip or new or old is None)
        with usage_errors():
            lockable = formats.of_output(target, shape, self._format) in ("pem", "der")
        password = old if keeps_password and reader.encrypted and lockable else new
        output = self._output(target, shape, password, form)
        for chunk in _items(first, reader):
            if keeps_password and reader.encrypted and password is None:
                raise typer.BadParameter(
                    f"{reader.name} is encrypted, and {target} would not be: give --decrypt, or "
                    "--encrypt and a .pem or .der"
                )
            if strip:
                chunk = Chunk(proven_public_keys(reader.scheme, chunk.rows, output.count))
            output.write(chunk)
            self.show(reader.position, reader.size)

    @staticmethod
    def _first(keys: Reader) -> Chunk:
        first = keys.take(keys.chunk_rows)
        if not len(first.rows):
            raise KeyFileError(f"{keys.name}: holds no key")
        return first

    @staticmethod
    def _checked(
        keys: Reader, used: int, call: Callable[..., Any], *arguments: Any, items: Any = None
    ) -> Any:
        """Names a failed item by its place in the file. `used` counts the call's keys."""
        try:
            return call(*arguments)
        except InvalidKeyError as error:
            at = error.indices[0]
            if "ciphertext" in str(error):
                place = items.count - len(arguments[1]) + at + 1
                raise KeyFileError(f"{items.name}: ciphertext {place} is invalid") from None
            place = keys.count - used + at + 1
            shape = Shape(keys.scheme, keys.kind)
            raise KeyFileError(f"{keys.name}: key {place} is not a valid {shape}") from None

    def _output(
        self, name: str, shape: Shape, password: Password = None, form: Form | None = None
    ) -> Writer:
        with usage_errors():
            format = formats.of_output(name, shape, self._format)
            file = self.create(name, shape.kind, secret=shape.kind in ("secret", "shared"))
            writer = Writer(file, shape, format, password, form)
        self.add(writer, shape.scheme)
        return writer

    def _secrets(self, name: str | None, scheme: Scheme) -> Writer | _JsonSecrets:
        if name is not None:
            return self._output(name, Shape(scheme, "shared"))
        if self._as_json:
            self._as_json = False
            self._writers.append(printed := _JsonSecrets(scheme))
            return printed
        self._format = "hex"
        return self._output("-", Shape(scheme, "shared"))

    def _finish(self, failure: object, *_: object) -> None:
        if failure is None:
            for writer in self._writers:
                writer.finish()
            sys.stdout.flush()  # No file appears unless the secrets that go with it were printed.

    def _summarise(self, failure: object, *_: object) -> None:
        if failure is None and self._late_failure:
            raise ValueError(self._late_failure)
        if failure is None and self._as_json:
            count = {"count": self._writers[0].count} if self._writers else {}
            print(json.dumps(self.summary | count))
