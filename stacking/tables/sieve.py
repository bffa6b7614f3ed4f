"""Rule out most hashes at one look each, before the work that only a few of them need."""

from dataclasses import dataclass

import numpy as np

from stacking.model.records import Array

SLOTS_PER_HASH = 16  # so that about one stranger in sixteen passes
MOST_BITS = 24


@dataclass(frozen=True)
class Sieve:
    """Passes each hash that it was made of, and a few others. Equal hashes fare alike."""

    is_taken: Array  # by a hash's highest bits

    @classmethod
    def of(cls, hashes: Array) -> "Sieve":
        bits = min((SLOTS_PER_HASH * len(hashes) + 1).bit_length(), MOST_BITS)
        sieve = cls(np.zeros(2**bits, bool))
        sieve.is_taken[sieve._slots(hashes)] = True
        return sieve

    def __sizeof__(self) -> int:
        return self.is_taken.nbytes

    def _slots(self, hashes: Array) -> Array:
        bits = len(self.is_taken).bit_length() - 1
        return (hashes >> np.uint64(64 - bits)).view(np.int64)

    def passes(self, hashes: Array) -> Array:
        return self.is_taken.take(self._slots(hashes))
