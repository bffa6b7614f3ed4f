"""Features of history: their speed, their memory, a night's cost, and what they gain.

`python -m benchmarks.history PART... --scale 0.01` runs some parts on a share of their rows.
"""

import argparse
from importlib import import_module

PARTS = ["race", "large", "nights", "accuracy", "shuffle"]


def main(parts=PARTS, scale=1.0):
    for part in parts:
        print(f"### {part}\n", flush=True)
        import_module(f"benchmarks.history_{part}").main(scale)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--scale", type=float, default=1.0)
    main(**vars(parser.parse_args()))
