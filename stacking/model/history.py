"""How a model's history features are made. Training and every night go by this one record."""

from dataclasses import dataclass, field
from functools import cached_property

from stacking.model.records import Record, digest


@dataclass(eq=False, kw_only=True)
class History(Record, tag="history"):
    """Times and lengths are in seconds or, if the time column holds numbers, in its own unit."""

    entities: list[list[str]]  # the columns of each
    # The places of the entities that are two others in either order, as a payer and a payee are.
    two_way: list[int] = field(default_factory=list)
    amounts: list[str]
    windows: dict[str, float]  # by name, shortest first
    all_time: bool  # whether there are features over all of the past too
    time_kind: str  # "date" or "number"
    origin: float  # the first time that training had; earlier rows are never counted
    gap: float
    uses_labels: bool
    label_classes: list[int]  # those that get a rate; none in a regression
    # What the training rows were like, to tell when a night's history or labels have holes.
    tick: float  # rows are counted in stretches of this length: days, for dates
    longest_pause: int = 0  # ticks in a row with no rows
    tolerable_drought: float = 0  # rows that may pass the gap while no label brings news

    @property
    def longest(self) -> float:
        return max(self.windows.values(), default=0.0)

    @property
    def reach(self) -> float:
        """How far back a row's windows go."""
        return self.longest + (self.gap if self.uses_labels else 0)

    @property
    def columns(self) -> list[str]:
        """Those that it reads, but for the time, the id and the label."""
        keys = [column for entity in self.entities for column in entity]
        return list(dict.fromkeys([*keys, *self.amounts]))

    def partners_of(self, entity: int) -> list[int]:
        """The other entities that share no column with this one. Two-way pairs have no part."""
        columns = set(self.entities[entity])
        return [
            place
            for place, other in enumerate(self.entities)
            if columns.isdisjoint(other) and {entity, place}.isdisjoint(self.two_way)
        ]

    def sides_of(self, pair: int) -> list[int]:
        """The two entities that a two-way pair is made of."""
        return [self.entities.index([column]) for column in self.entities[pair]]

    def name_of(self, entity: int) -> str:
        joint = "↔" if entity in self.two_way else "+"
        return joint.join(self.entities[entity])

    @cached_property
    def _mark(self) -> str:
        return digest(self)[:8]

    def column_for(self, group: str, part: str) -> str:
        """A feature's name in a batch.

        Two models that are judged together may define it differently.
        """
        return f"{group} ({part}) {self._mark}"
