"""Output files that appear whole and together, or not at all."""

import errno
import fcntl
import glob
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Self, TypeAlias

Name: TypeAlias = str | os.PathLike[str]

_STDIN, _STDOUT, _STDERR = range(3)
_MOST_LINKS = 40  # As in Linux.


def _taken(path: object) -> FileExistsError:
    return FileExistsError(errno.EEXIST, "already exists; --force replaces it", str(path))


def _identity(file: Name | int) -> tuple[int, int] | None:
    """What all the names of one regular file share."""
    try:
        facts = os.stat(file)  # noqa: PTH116 - It may be a descriptor.
    except (OSError, ValueError):
        return None
    return (facts.st_dev, facts.st_ino) if stat.S_ISREG(facts.st_mode) else None


def descriptor_named(name: Name) -> int | None:
    """The open descriptor that "-", /dev/stdout, /dev/fd/3 or a link to one of them stands for."""
    if os.fspath(name) == "-":
        return _STDOUT
    path = Path(name)
    for _ in range(_MOST_LINKS):
        if not path.is_symlink():
            break
        if path.parent.resolve() == Path("/proc/self/fd").resolve():
            return int(path.name)
        path = path.parent / path.readlink()
    return None


class _Draft(NamedTuple):
    """A file without a name, so that the kernel removes it however the process ends."""

    file: BinaryIO
    mode: int

    @classmethod
    def open(cls, folder: Path, mode: int) -> Self:
        try:
            return cls(os.fdopen(os.open(folder, os.O_TMPFILE | os.O_RDWR, mode), "w+b"), mode)
        except OSError as error:
            if error.errno not in (errno.EOPNOTSUPP, errno.EISDIR):
                raise
        return cls(tempfile.TemporaryFile(dir=folder), mode)  # As on NFS: `link` will fail.

    def link(self, path: Path) -> bool:
        """Names the file, unless the name is taken or the file system cannot."""
        number = self.file.fileno()
        try:  # Only with a `dir_fd`, which an absolute path ignores, does Python follow the link.
            os.link(f"/proc/self/fd/{number}", path, src_dir_fd=number)
        except OSError:
            return False
        return True


def _remove_orphans(folder: Path, stem: str) -> None:
    """A live process holds a lock on its hidden file, so one without was left by a killed one."""
    for path in folder.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 12}.part"):
        with suppress(OSError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


class NewFiles:
    """Each file is written without a name, and gets one when the `with` block succeeds.

    `inputs` are the files that the command reads, with "-" for standard input and None for an
    option that was not given. Not even `force` replaces one of them.
    """

    def __init__(self, force: bool = False, inputs: Iterable[Name | None] = ()) -> None:
        self._force = force
        read = (_STDIN if name == "-" else name for name in inputs if name is not None)
        self._inputs = set(map(_identity, read)) - {None}
        self._cleanup = ExitStack()
        self._drafts: dict[Path, _Draft] = {}
        self._streams: list[BinaryIO] = []

    def create(self, name: Name, *, secret: bool) -> BinaryIO:
        """A secret file has mode 0600 from the start. "-" is standard output."""
        descriptor, path = descriptor_named(name), Path(name)
        identity = _identity(path if descriptor is None else descriptor)
        if identity in self._inputs:
            raise ValueError(f"{name} is also an input of this command: name another output")
        if descriptor == _STDOUT:
            if sys.stdout.buffer in self._streams:
                raise ValueError("only one output can go to standard output")
            self._streams.append(sys.stdout.buffer)
        elif descriptor is not None:  # Opening it anew would lose its position, or empty it.
            self._streams.append(self._cleanup.enter_context(os.fdopen(os.dup(descriptor), "wb")))
        elif path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
            self._streams.append(self._cleanup.enter_context(path.open("wb")))
        elif identity and identity in (_identity(_STDOUT), _identity(_STDERR)):
            raise ValueError(f"{name} also takes what this command prints: name another output")
        else:
            return self._draft(name, 0o600 if secret else 0o666)
        return self._streams[-1]

    def keep_only(self, name: Name) -> None:
        """The other files do not appear, and so replace nothing."""
        kept = Path(name).resolve()
        self._drafts = {path: draft for path, draft in self._drafts.items() if path == kept}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._commit()
        finally:
            with suppress(OSError):  # Closing a draft on a full disk fails once more.
                self._cleanup.close()

    def _draft(self, name: Name, mode: int) -> BinaryIO:
        path = Path(name).resolve()
        if path in self._drafts:
            raise ValueError(f"{name} is named for two outputs")
        if path.exists() and not self._force:
            raise _taken(name)
        try:
            self._drafts[path] = _Draft.open(path.parent, mode)
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(name)) from None
        return self._cleanup.enter_context(self._drafts[path].file)

    def _commit(self) -> None:
        for stream in self._streams:
            stream.flush()
        for draft in self._drafts.values():
            draft.file.flush()
            os.fsync(draft.file.fileno())
        with ExitStack() as undo:
            # First all that can fail for want of space, and only then what replaces a file.
            hidden = {}
            for path, draft in self._drafts.items():
                if draft.link(path):
                    undo.callback(path.unlink)
                else:
                    hidden[path] = self._hidden_name(path, draft)
            for path, name in hidden.items():
                self._publish(name, path)
                if not self._force:
                    undo.callback(path.unlink)
            undo.pop_all()
        for folder in {path.parent for path in self._drafts}:
            with suppress(OSError):  # Not every file system can do this.
                number = os.open(folder, os.O_RDONLY)
                self._cleanup.callback(os.close, number)
                os.fsync(number)

    def _hidden_name(self, path: Path, draft: _Draft) -> Path:
        """Only a file that has a name can replace another in one step."""
        stem = f".{path.name[:48]}"
        _remove_orphans(path.parent, stem)
        hidden = path.with_name(f"{stem}.{secrets.token_hex(6)}.part")
        self._cleanup.callback(hidden.unlink, missing_ok=True)
        with suppress(OSError):  # Where there are no locks, nothing is taken for an orphan.
            fcntl.flock(draft.file, fcntl.LOCK_EX)
        if not draft.link(hidden):
            number = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, draft.mode)
            copy = self._cleanup.enter_context(os.fdopen(number, "wb"))
            with suppress(OSError):
                fcntl.flock(copy, fcntl.LOCK_EX)
            draft.file.seek(0)
            shutil.copyfileobj(draft.file, copy)
            copy.flush()
            os.fsync(number)
        return hidden

    def _publish(self, hidden: Path, path: Path) -> None:
        if not self._force:
            try:
                return os.link(hidden, path)  # Unlike a rename, this cannot replace a file.
            except OSError:  # The name is taken, or the file system has no links.
                if path.exists():
                    raise _taken(path) from None
        hidden.replace(path)
        return None
