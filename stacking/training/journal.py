"""What a training tells its user along the way, and where its time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from stacking.progress import log


@dataclass
class Journal:
    notes: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)  # by phase
    _phase_start: float | None = None

    def note(self, text: str) -> None:
        self.notes.append(text)
        log.info("%s", text)

    def elapsed(self) -> float:
        """Seconds in all phases so far, with the one under way."""
        under_way = 0 if self._phase_start is None else time.perf_counter() - self._phase_start
        return sum(self.seconds.values()) + under_way

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = self._phase_start = time.perf_counter()
        yield
        self.seconds[phase] = self.seconds.get(phase, 0) + time.perf_counter() - start
        self._phase_start = None
