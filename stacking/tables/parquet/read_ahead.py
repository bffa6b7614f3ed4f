"""Read a remote parquet file in few requests, and each byte once.

Arrow hops between the columns of a row group, so a single read-ahead window is thrown away at
each hop. Here each run of column chunks has a window of its own.
"""

import io
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from stacking.storage.files import File, filesystem

HELD_BYTES = 2**27  # in the windows of one row group
LARGEST_REQUEST = 2**24
SMALLEST_REQUEST = 2**16
LARGEST_GAP = 2**18  # of unwanted bytes, which cost less than another request


@dataclass
class _Run:
    start: int
    end: int
    window_start: int = 0
    window: bytes = b""


class ReadAhead(io.RawIOBase):
    """Outside the planned ranges, it fetches just what is asked for."""

    def __init__(self, file: File) -> None:
        self.size = file.size
        self.system, self.path = filesystem(file.address)
        self.position = 0
        self.runs: list[_Run] = []
        self.request_bytes = LARGEST_REQUEST

    def plan(self, groups: Sequence[Sequence[range]]) -> None:
        """`groups` has the bytes of each column chunk that will be read, by row group."""
        for chunks in groups:
            if sum(map(len, chunks)) > HELD_BYTES:
                share = max(HELD_BYTES // len(chunks), SMALLEST_REQUEST)
                self.request_bytes = min(self.request_bytes, share)
        wanted = [chunk for chunks in groups for chunk in chunks]
        for chunk in sorted(wanted, key=lambda chunk: chunk.start):
            if self.runs and self._can_join(self.runs[-1], chunk):
                self.runs[-1].end = chunk.stop
            else:
                self.runs.append(_Run(chunk.start, chunk.stop))

    def _can_join(self, run: _Run, chunk: range) -> bool:
        return chunk.start - run.end <= LARGEST_GAP and chunk.stop - run.start <= self.request_bytes

    def forget_before(self, position: int) -> None:
        self.runs = [run for run in self.runs if run.end > position]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        self.position = origins[whence] + offset
        return self.position

    def read(self, size: int = -1) -> bytes:
        end = self.size if size < 0 else min(self.position + size, self.size)
        parts = []
        while self.position < end and (part := self._read_towards(end)):
            parts.append(part)
            self.position += len(part)
        return b"".join(parts)

    def _read_towards(self, end: int) -> bytes:
        place = bisect_right(self.runs, self.position, key=lambda run: run.start) - 1
        if place < 0 or self.position >= self.runs[place].end:
            return self._fetch(self.position, end)
        run = self.runs[place]
        if not 0 <= self.position - run.window_start < len(run.window):
            fits_whole = run.end - run.start <= self.request_bytes
            run.window_start = run.start if fits_whole else self.position
            window_end = min(run.window_start + self.request_bytes, run.end)
            run.window = self._fetch(run.window_start, window_end)
        return run.window[self.position - run.window_start : end - run.window_start]

    def _fetch(self, start: int, end: int) -> bytes:
        data: bytes = self.system.cat_file(self.path, start=start, end=end)
        if len(data) > end - start:  # a plain web server ignores the range
            return data[start:end]
        return data
