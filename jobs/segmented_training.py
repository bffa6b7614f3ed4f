r"""Train a stack for each segment, with the rows to be scored as unlabeled rows. Then score them.

dask-submit ADDRESS jobs/segmented_training.py \
    /data/train.csv /data/test.csv /data/run --segment magic
"""

import argparse

import stacking


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("out", help="gets model/ and scores.csv")
    parser.add_argument("--recipe", default="segmented")
    parser.add_argument("--segment", default="segment")
    parser.add_argument("--target", default="target")
    parser.add_argument("--id", default="id")
    options = parser.parse_args()

    trained = stacking.train(
        options.train,
        options.target,
        f"{options.out}/model",
        recipe=options.recipe,
        segment=options.segment,
        id=options.id,
        unlabeled=options.test,
    )
    print(stacking.score(trained["model"], options.test, f"{options.out}/scores.csv")["out"])


if __name__ == "__main__":
    main()
