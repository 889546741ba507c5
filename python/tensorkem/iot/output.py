"""Writes a node's readings as JSON lines, and only then takes them from its inbox."""

import base64
import itertools
import os
import queue
import select
import stat
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from .receiving import Reading

_BATCH = 4096


def _line(reading: Reading) -> bytes:
    sensor, payload = reading
    id = f', "id": "{reading.id}"' if reading.id else ""  # JSON escapes no hex, and no base64.
    encoded = base64.b64encode(payload).decode()
    return f'{{"sensor": "{sensor.hex()}", "payload": "{encoded}"{id}}}\n'.encode()


def _chunks(lines: Iterable[bytes]) -> Iterator[bytes]:
    """A pipe takes up to PIPE_BUF bytes whole or not at all, so a crash tears no shorter line."""
    chunk = b""
    for line in lines:
        if len(chunk) + len(line) > select.PIPE_BUF:
            yield chunk
            chunk = b""
        chunk += line
    yield chunk


class Output:
    """A thread does the writing, so that a slow reader holds up no handshake or keep-alive."""

    def __init__(self, inbox: deque[Reading], descriptor: int) -> None:
        self._inbox, self._descriptor = inbox, descriptor
        self._is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        self._batches: queue.SimpleQueue[list[bytes]] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[OSError | None] = queue.SimpleQueue()
        self.writing = 0
        """How many readings, at the front of the inbox, the thread has."""
        if self._is_file:
            self._end_torn_line()
        threading.Thread(target=self._write_batches, daemon=True).start()

    def advance(self, seconds: float = 0) -> bool:
        """Waits that long for the batch under way, and starts the next. Says whether one ended."""
        has_ended = False
        with suppress(queue.Empty):
            if self.writing and (error := self._results.get(timeout=seconds)):
                raise error
            for _ in range(self.writing):
                self._inbox.popleft()
            has_ended, self.writing = self.writing > 0, 0
        if self._inbox and not self.writing:
            batch = list(map(_line, itertools.islice(self._inbox, _BATCH)))
            self.writing = len(batch)
            self._batches.put(batch)
        return has_ended

    def drain(self, seconds: float) -> None:
        """Writes all that is in the inbox, unless a batch takes longer than that."""
        self.advance()
        while self.writing and self.advance(seconds):
            pass

    def _end_torn_line(self) -> None:
        """A crash may have left half a line, which would spoil the first that is appended."""
        name = Path(f"/proc/self/fd/{self._descriptor}")  # The descriptor is only for writing.
        with suppress(OSError), name.open("rb") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                self._write(b"\n")

    def _write(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])

    def _write_batches(self) -> None:
        try:
            while lines := self._batches.get():
                for chunk in _chunks(lines):
                    self._write(chunk)
                if self._is_file:
                    os.fdatasync(self._descriptor)
                self._results.put(None)
        except BrokenPipeError:  # Under that type, the command line would end without a word.
            self._results.put(OSError("standard output: its reader has gone"))
        except OSError as error:
            self._results.put(OSError(error.errno, error.strerror, "standard output"))
