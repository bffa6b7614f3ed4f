"""Results as terminal tables. Users' text is never markup, and never a control sequence."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stacking.reports.wording import METRIC_NAMES, counted, number, percent, printable

Result = dict[str, Any]
MOST_LINES = 10


def _say(text: str) -> None:
    print(printable(text))


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]], left: int = 1) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for place, name in enumerate(header):
        table.add_column(
            Text(printable(name)), justify="left" if place < left else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(
            *(
                Text(printable(number(cell) if isinstance(cell, float) or cell is None else cell))
                for cell in row
            )
        )
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(table)


def _scores(title: str, scores: Result, extra: dict[str, Result] | None = None) -> None:
    extra, metrics = extra or {}, list(scores["stack"])
    rows = [
        [name, *own.values(), *(column.get(name, "") for column in extra.values())]
        for name, own in scores.items()
    ]
    _table([title, *(METRIC_NAMES[name] for name in metrics), *extra], rows)


def _decisions(decisions: Result, classes: Sequence[Any]) -> None:
    if decisions:
        rows = [
            [f"true {label}", *(f"{count:,.0f}" for count in row)]
            for label, row in zip(classes, decisions["confusion"], strict=True)
        ]
        if len(classes) <= 12:
            _table(["", *(f"predicted {label}" for label in classes)], rows)
        _say(
            ", ".join(
                f"{METRIC_NAMES[name]} {number(decisions[name])}"
                for name in ("accuracy", "precision", "recall", "f1")
            )
        )


def show_training(result: Result) -> None:
    learners, folds = result["learners"], result["folds"]
    extra = {"fit time": {each["name"]: f"{each['fit_seconds']:.1f} s" for each in learners}}
    if weights := {
        each["name"]: f"{each['weight']:.2f}" for each in learners if each["weight"] is not None
    }:
        extra["weight"] = weights
    _scores("out of fold", result["out_of_fold"]["scores"], extra)
    if result["test"]:
        _scores("test", result["test"]["scores"])
    _say(result["verdict"])
    reused = f" ({result['fits']['reused']:,} reused)" if result["fits"]["reused"] else ""
    threshold = (
        f" Threshold {number(result['threshold'])}." if result["threshold"] is not None else ""
    )
    _say(
        f"{result['rows']['used']:,} rows, {folds['count']} {folds['kind']} folds, "
        f"{result['fits']['total']:,} fits{reused}.{threshold}"
    )
    _say(f"Model: {result['model']}\nReport: {result['model']}/report.html")


def show_scoring(result: Result) -> None:
    for night in result.get("days", [result]):
        rows = night["rows"]
        phrases = {
            "rejected": "set aside",
            "alerts": "alerts",
            "duplicate_ids": "repeated ids",
            "pooled": "by the pooled learner",
        }
        counts = [
            f"{rows['scored']:,} rows scored",
            *(f"{rows[key]:,} {phrase}" for key, phrase in phrases.items() if rows.get(key)),
        ]
        counts += [
            f"{count:,} unseen in {name}" for name, count in list(night["unseen"].items())[:5]
        ]
        _say(
            f"{'Up to date' if night['unchanged'] else 'Scores'}: {night['out']} ({', '.join(counts)})"
        )


def _gap(gap: Result | None) -> str:
    return (
        f"{gap['difference']:+.4g} ({gap['low']:+.3g} to {gap['high']:+.3g}): {gap['verdict']}"
        if gap
        else ""
    )


def _budget(title: str, worked: Result) -> None:
    def share(day: Result, name: str) -> str:
        return (
            "{:.3f} ({:.3f} to {:.3f})".format(day[name], *day[f"{name}_interval"])
            if day[name] is not None
            else ""
        )

    days = [day for day in worked["days"] if day["day"]] + [worked["all"] | {"day": "all"}]
    rows = [
        [
            day["day"],
            day["reviewed"],
            day["caught"],
            day["positives"],
            share(day, "precision"),
            share(day, "recall"),
        ]
        for day in days
    ]
    _table([title, "reviewed", "caught", "positives", "precision (95%)", "recall (95%)"], rows)


def show_evaluation(result: Result) -> None:
    _scores(f"{result['rows']:,} rows", result["scores"])
    _decisions(result["decisions"], result["classes"])
    if any((left_out := result.get("left_out", {})).values()):
        _say(
            f"Left out: {left_out['no_label']:,} rows with no label, "
            f"{left_out['in_training_period']:,} that a model was fitted on, or from its training period."
        )
    if budget := result.get("budget"):
        each = f"{budget['alerts']}{' a day' if budget['dated'] else ''}"
        title = f"{'published, ' if budget['published'] else ''}top {each}"
        _budget(title, budget["rows"])
        if "owners" in budget:
            _budget(f"{title}, per {budget['per']}", budget["owners"])
    if against := result.get("against"):
        ours, theirs = result["scores"]["stack"], against["scores"]["stack"]
        rows = [
            [METRIC_NAMES[name], ours[name], theirs[name], _gap(gap)]
            for name, gap in against["differences"].items()
        ]
        _table(["", "challenger", "champion", "difference (95%)"], rows)
        _say(
            f"The challenger {'beats' if against['beaten'] else 'does not beat'} the champion "
            f"on {METRIC_NAMES[against['metric']]}."
        )


def show_comparison(result: Result) -> None:
    recipes = result["recipes"]
    for part in (part for part in ("out_of_fold", "test") if part in recipes[0]):
        metrics, title = list(recipes[0][part]["scores"]), part.replace("_", " ")
        decided = ["precision", "recall"] if result["task"] == "binary" else []
        rows = [
            [
                each["name"],
                *each[part]["scores"].values(),
                *(each[part]["decisions"][name] for name in decided),
            ]
            for each in recipes
        ]
        _table([title, *(METRIC_NAMES[name] for name in metrics + decided)], rows)
        rows = [
            [each["name"], METRIC_NAMES[name], _gap(gap)]
            for each in recipes[1:]
            for name, gap in each[part]["against_first"].items()
        ]
        _table([f"{title}, against {recipes[0]['name']}", "", "difference (95%)"], rows, left=3)


def show_explanation(result: Result) -> None:
    _say(
        ", ".join(
            f"{name} {number(value) if isinstance(value, float) else value}"
            for name, value in result.items()
            if name != "reasons"
        )
    )
    if result["reasons"]:
        _table(
            ["reason", "value", "effect"],
            [
                [each["column"], each["value"] or "missing", each["effect"]]
                for each in result["reasons"]
            ],
        )
    else:
        _say("No column raises this score above what typical values would give.")


def show_model(result: Result) -> None:
    classes = f", classes {result['classes']}" if result["classes"] else ""
    threshold = (
        f", positive {result['classes'][1]!r} from {number(result['threshold'])}"
        if result["threshold"] is not None
        else ""
    )
    _say(f"{result['model']}: format {result['format']}, hash {result['model_hash'][:16]}")
    _say(
        f"Recipe {result['recipe']} on {result['rows']:,} rows: "
        f"{result['task']}, target {result['target']}{classes}{threshold}"
    )
    _table(
        ["feature", "kind", "categories"],
        [[each["name"], each["kind"], each["categories"] or ""] for each in result["features"]],
        left=2,
    )
    rows = [
        [
            each["name"],
            each["form"],
            ", ".join(map(" ".join, each["needs"].items())),
            each["level"],
            each["fits"],
            each["weight"],
        ]
        for each in result["learners"]
    ]
    _table(["learner", "form", "needs", "level", "fits", "weight"], rows, left=3)
    if result["metrics"]:
        _scores("out of fold", result["metrics"]["out_of_fold"]["scores"])


def show_profile(result: Result) -> None:
    columns, classes, findings = result["columns"], result["classes"], result["findings"]
    kinds = ", ".join(
        f"{count:,} {kind}"
        for kind, count in Counter(each["kind"] for each in columns).most_common()
    )
    with_gaps = sum(bool(each["missing"]) for each in columns)
    _say(
        f"{counted(result['rows'], 'row')}, {counted(len(columns), 'column')} ({kinds}), "
        f"{with_gaps:,} with missing values."
    )
    if classes:
        rows = [
            [each["label"], f"{each['rows']:,}", percent(each["rows"] / result["rows"])]
            for each in classes
        ]
        _table([result["target"], "rows", "share"], rows[:MOST_LINES])
    if findings:
        rows = [[each["column"], each["kind"], each["finding"]] for each in findings[:MOST_LINES]]
        _table(["column", "finding", ""], rows, left=3)
    for noun, items in (("classes", classes), ("findings", findings)):
        if len(items) > MOST_LINES:
            _say(f"These are {MOST_LINES} of {len(items):,} {noun}.")
    _say(f"Profile: {result['out']}")


def show_demo(result: Result) -> None:
    show_training(result["train"])
    show_scoring(result["score"])
    _say(
        f"The night's report, with its alerts and their reasons: {result['score']['out']}/_report.html"
    )
