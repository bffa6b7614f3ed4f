"""What the user says about where a job should run."""

import os
from dataclasses import dataclass, fields
from typing import Any, Self

from stacking.errors import InputError


@dataclass(frozen=True)
class Connection:
    scheduler: str | None = None
    scheduler_file: str | None = None
    workers: int | None = None
    memory_limit: str | None = None
    dashboard: bool = False
    timeout: float = 60  # seconds to wait for the scheduler, for a worker, and for a silent worker

    def __post_init__(self) -> None:
        choices = (self.scheduler, self.scheduler_file, self.workers)
        if sum(choice is not None for choice in choices) > 1:
            raise InputError("Give only one of --scheduler, --scheduler-file and --workers.")
        if self.workers is not None and self.workers < 1:
            raise InputError("--workers must be at least 1.")
        if not self.timeout > 0:
            raise InputError("--timeout must be more than 0 seconds.")

    @classmethod
    def take_from(cls, options: dict[str, Any]) -> Self:
        """Remove our fields from a job's keywords. One that is None keeps its default."""
        taken = {field.name: options.pop(field.name, None) for field in fields(cls)}
        return cls(**{name: value for name, value in taken.items() if value is not None})

    @property
    def address(self) -> str | None:
        if self.workers or self.scheduler_file:
            return None
        return self.scheduler or os.environ.get("DASK_SCHEDULER_ADDRESS") or None

    @property
    def is_named(self) -> bool:
        """Whether it names a cluster that is running already."""
        return bool(self.address or self.scheduler_file)

    @property
    def overrides_current_client(self) -> bool:
        """An option does. The environment's address does not."""
        return bool(self.scheduler or self.scheduler_file or self.workers)
