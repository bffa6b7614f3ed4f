"""Random streams for the draws that follow the user's seed.

Two draws that hash row numbers on one stream pick the same rows. Draws that ignore the seed use
small numbers as their streams, so these lie far above them, and apart from each other.
"""

from enum import IntEnum

SEED_BITS = 32  # room for a recipe's seed, plus the offsets of its repeats


class Draw(IntEnum):
    SAMPLE = 1
    FOLDS = 2
    MIXTURE_FOLDS = 3
    TRIAL = 4

    def stream(self, seed: int) -> int:
        return (self.value << SEED_BITS) + seed
