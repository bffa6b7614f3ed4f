import numpy as np
import pyarrow as pa

from stacking.tables.keys import KeyIndex, category_codes


def test_an_index_finds_what_arrow_does():
    random = np.random.default_rng(0)
    odd = ["7", "007", "é", "a", "a ", " a", "n/a"]
    categories = pa.array([*odd, *(f"c{number}" for number in range(3000))], pa.large_string())
    words = [*odd, None, "", "NA", "07", "A", *(f"c{number}" for number in range(0, 6000, 50))]
    for cells in (pa.array(random.choice(words, 2000)), pa.array([7, 8]), pa.array([], "string")):
        np.testing.assert_array_equal(
            category_codes(cells, categories, index=KeyIndex(categories)),
            category_codes(cells, categories),
        )
