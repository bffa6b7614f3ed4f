"""Prints the seconds that lleaves takes to score with a folder's boosters, once compiled."""

import statistics
import sys
import time
from pathlib import Path

import lleaves
import numpy as np

folder = Path(sys.argv[1])
models = [lleaves.Model(str(path)) for path in sorted(folder.glob("*.txt"))]
for model in models:
    model.compile()
rows, times = dict(np.load(folder / "rows.npz")), []
for _ in range(3):
    start = time.perf_counter()
    scores = np.mean([model.predict(rows["new"], n_jobs=1) for model in models], axis=0)
    times.append(time.perf_counter() - start)
np.testing.assert_allclose(scores, rows["expected"], atol=1e-9)
print(statistics.median(times))
