"""The segmented recipes on 512 generated segments, against the plain loop on 32 of them."""

import sys

import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.harness import MIB, STACKING, WORK, print_table, run
from stacking.simulation import segmented_tables

PARTS = ("train", "test", "fresh")
LOOP_SEGMENTS = 32


def write_tables(segments):
    """The files of all segments, and of the loop's."""
    folders = [WORK / "segments" / str(count) for count in (segments, LOOP_SEGMENTS)]
    if not (folders[0] / "fresh.parquet").exists():
        for name, table in zip(
            PARTS, segmented_tables(segments, (512, 512, 512), seed=1), strict=True
        ):
            for folder, own in zip(
                folders, (table, table.filter(pc.field("segment") < LOOP_SEGMENTS)), strict=True
            ):
                folder.mkdir(parents=True, exist_ok=True)
                pq.write_table(
                    own,
                    folder / f"{name}.parquet",
                    row_group_size=2**16,
                    use_dictionary=False,
                    compression="none",
                )
    return folders


def ours(folder, recipe, unlabeled):
    model, test = folder / "model", folder / "test.parquet"
    flags = [
        "--target",
        "target",
        "--id",
        "id",
        "--segment",
        "segment",
        "--recipe",
        recipe,
        "--test",
        test,
    ]
    flags += ["--out", model, "--checkpoints", "none", "--json", *["--unlabeled", test] * unlabeled]
    training = run(*STACKING, "train", folder / "train.parquet", *flags)
    scores = [training.json()[part]["scores"] for part in ("out_of_fold", "test")]
    if unlabeled:  # otherwise the test rows are fresh ones
        scores.append(
            run(*STACKING, "evaluate", model, folder / "fresh.parquet", "--json").json()["scores"]
        )
    best = max(own["roc_auc"] for name, own in scores[-1].items() if name not in ("mean", "stack"))
    areas = [f"{each['stack']['roc_auc']:.4f}" for each in scores]
    areas = areas if unlabeled else [areas[0], "", areas[1]]
    return training.seconds, [
        *areas,
        f"{best:.4f}",
        f"{(model / 'model.npz').stat().st_size / MIB:.0f}",
    ]


def main(segments=512):
    whole, few = write_tables(segments)
    loop = run(
        sys.executable,
        "benchmarks/peers/segment_loop.py",
        few / "train.parquet",
        few / "test.parquet",
    ).json()
    print(
        f"The loop on {LOOP_SEGMENTS} segments: {loop['seconds']:.1f} s, "
        f"ROC AUC {loop['roc_auc']:.4f}.\n",
        flush=True,
    )
    rows = []
    cases = [
        ("segmented", True, whole, segments),
        ("segmented-nightly", False, whole, segments),
        ("segmented", False, few, LOOP_SEGMENTS),
    ]
    for recipe, unlabeled, folder, count in cases:
        seconds, figures = ours(folder, recipe, unlabeled)
        ratio = loop["seconds"] * count / LOOP_SEGMENTS / seconds
        rows.append(
            [
                recipe + ", with unlabeled rows" * unlabeled,
                count,
                f"{seconds:.0f}",
                f"{ratio:.1f}",
                *figures,
            ]
        )
    header = [
        "recipe",
        "segments",
        "seconds",
        "times the loop",
        "reported",
        "unlabeled rows",
        "fresh rows",
        "best learner, fresh",
        "MiB",
    ]
    print_table(header, rows)
