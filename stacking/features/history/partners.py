"""Which events of a timeline have the same partner, such as one card on one terminal."""

import numpy as np

from stacking.features.history import kernels
from stacking.features.history.events import NO_KEY
from stacking.model.records import Array
from stacking.tables.keys import mix


class Partners:
    def __init__(self, keys: Array, partner_keys: Array, times: Array) -> None:
        """All three are in the timeline's order."""
        self.is_present = partner_keys != NO_KEY
        self._previous = kernels.previous_equal(mix(keys) ^ partner_keys)
        self._following = np.full(len(keys), len(keys), np.int32)
        linked = np.flatnonzero(self._previous >= 0)
        self._following[self._previous[linked]] = linked
        self.earlier_times = kernels.earlier_times(self._previous, times)

    def distinct(self, starts: Array, ends: Array) -> Array:
        return kernels.distinct_between(
            self._previous, self._following, self.is_present, starts, ends
        )
