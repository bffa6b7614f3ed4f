"""`python -m benchmarks [NAME ...]` runs the named benchmarks, or the usual ones."""

import compileall
import sys
from importlib import import_module

from benchmarks.harness import ROOT, WORK

USUAL = [
    "kernels",
    "accuracy",
    "arena",
    "training",
    "reading",
    "scoring",
    "screen",
    "segments",
    "commands",
    "scheduler",
    "history",
    "backtest",
]
ON_REQUEST = ["release", "all_rows", "speedup", "large", "ladder", "soak", "review"]

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - {*USUAL, *ON_REQUEST}:
        sys.exit(
            f"There is no benchmark {min(unknown)}. Choose from: {', '.join(USUAL + ON_REQUEST)}."
        )
    WORK.mkdir(exist_ok=True)
    compileall.compile_dir(ROOT / "stacking", quiet=1)
    for name in sys.argv[1:] or USUAL:
        print(f"## {name}\n", flush=True)
        import_module(f"benchmarks.{name}").main()
