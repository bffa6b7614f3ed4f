"""The published ladder of preprocessing steps on the credit-card table, by `stacking compare`."""

from benchmarks.harness import STACKING, WORK, print_table, run
from benchmarks.tables import TABLES

LOG = '{ step = "log1p", columns = ["Amount"] }'
IQR = '{ step = "iqr", columns = ["V14"], within = "positive" }'
RUNGS = {
    "raw": "",
    "standardize": '{ step = "standardize", columns = ["Amount"] }',
    "log1p": LOG,
    "+ IQR": f"{LOG}, {IQR}",
    "+ SMOTE": f'{LOG}, {IQR}, {{ step = "smote" }}',
}
BOOSTER = "n_estimators = 1000, num_leaves = 64, boost_from_average = false"
LEARNERS = {
    "logistic": '{ learner = "logistic", scale = false }',
    "lightgbm": f'{{ learner = "lightgbm", params = {{ {BOOSTER} }} }}',
}
# One learner, refitted on all rows and left as it is, at the published threshold.
# The folds only give intervals.
RECIPE = """
refit = true
threshold = 0.5
folds = {{ count = 2 }}
meta = {{ learner = "mean" }}
steps = [{}]
learners = [{}]
"""


def climb(learner):
    (folder := WORK / "ladder").mkdir(exist_ok=True)
    flags = ["--test", TABLES[0].path("test"), "--json"]
    for place, steps in enumerate(RUNGS.values()):
        (folder / f"{place}.toml").write_text(RECIPE.format(steps, learner))
        flags += ["--recipe", folder / f"{place}.toml"]
    for recipe in run(
        *STACKING, "compare", TABLES[0].path("train"), *TABLES[0].flags(), *flags
    ).json()["recipes"]:
        decisions, gap = (
            recipe["test"]["decisions"],
            (recipe["test"]["against_first"] or {}).get("average_precision"),
        )
        roc_auc = recipe["test"]["scores"]["roc_auc"]
        figures = f"{decisions['precision']:.3f} / {decisions['recall']:.3f} / {roc_auc:.3f}"
        yield figures, "{difference:+.3f} ({low:+.3f} to {high:+.3f})".format(**gap) if gap else ""


def main():
    columns = zip(RUNGS, *(list(climb(learner)) for learner in LEARNERS.values()), strict=True)
    header = [
        "",
        *(title for name in LEARNERS for title in (name, "average precision against raw")),
    ]
    print_table(header, [[name, *first, *second] for name, first, second in columns])
