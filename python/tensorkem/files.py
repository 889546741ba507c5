"""Output files that appear whole and together, or not at all."""

import errno
import os
import secrets
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Self


def _taken(path: object) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "already exists; --force replaces it", str(path))


class NewFiles:
    """Each file is written under a hidden name, and renamed when the `with` block succeeds."""

    def __init__(self, force: bool = False) -> None:
        self._force = force
        self._cleanup = ExitStack()
        self._drafts: dict[Path, tuple[Path, BinaryIO]] = {}
        self._streams: list[BinaryIO] = []

    def create(self, name: str | os.PathLike[str], *, secret: bool) -> BinaryIO:
        """A secret file has mode 0600 from the start. "-" is standard output."""
        if os.fspath(name) == "-":
            if sys.stdout.buffer in self._streams:
                raise ValueError("only one output can go to standard output")
            self._streams.append(sys.stdout.buffer)
            return self._streams[-1]
        path = Path(name)
        if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            self._streams.append(self._cleanup.enter_context(path.open("wb")))
            return self._streams[-1]
        path = path.resolve()
        if path in self._drafts:
            raise ValueError(f"{name} is named for two outputs")
        if path.exists() and not self._force:
            raise _taken(name)
        draft = path.with_name(f".{path.name[:48]}.{secrets.token_hex(6)}.part")
        try:
            number = os.open(
                draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if secret else 0o666
            )
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(name)) from None
        self._cleanup.callback(draft.unlink, missing_ok=True)
        file = self._cleanup.enter_context(os.fdopen(number, "wb"))
        self._drafts[path] = draft, file
        return file

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._commit()
        finally:
            with suppress(OSError):  # Closing a draft on a full disk fails once more.
                self._cleanup.close()

    def _commit(self) -> None:
        for stream in self._streams:
            stream.flush()
        for _, file in self._drafts.values():
            file.flush()
            os.fsync(file.fileno())
        with ExitStack() as undo:
            for path, (draft, _) in self._drafts.items():
                self._publish(draft, path)
                if not self._force:
                    undo.callback(path.unlink)
            undo.pop_all()
        for folder in {path.parent for path in self._drafts}:
            with suppress(OSError):  # Not every file system can do this.
                number = os.open(folder, os.O_RDONLY)
                self._cleanup.callback(os.close, number)
                os.fsync(number)

    def _publish(self, draft: Path, path: Path) -> None:
        if not self._force:
            try:
                return os.link(draft, path)  # Unlike a rename, this cannot replace a file.
            except OSError:  # The name is taken, or the file system has no links.
                if path.exists():
                    raise _taken(path) from None
        draft.replace(path)
        return None
