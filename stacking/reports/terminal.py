"""Each job's result, as the command shows it."""

from __future__ import annotations  # the types of training's results must not be imported to score

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

from stacking.reports.estimates import gap_text
from stacking.reports.origin import origin_lines
from stacking.reports.printing import print_table, say
from stacking.reports.wording import (
    METRIC_NAMES,
    cell,
    counted,
    parameters,
    percent,
    score,
    screen_sentence,
)

if TYPE_CHECKING:
    from stacking.reports import results
    from stacking.scoring.explaining import Explanation
    from stacking.scoring.manifest import NightResult, NightResults
    from stacking.training.compare import Comparison, Figures
    from stacking.training.summary import TrainingSummary

MOST_LINES = 10
MOST_LISTED_FEATURES = 200  # of one type
MOST_UNSEEN_COLUMNS = 5
COUNT_PHRASES = {
    "rejected": "set aside",
    "alerts": "alerts",
    "duplicate_ids": "repeated ids",
    "merged_spellings": "further spellings of --per values merged (as 007 with 7)",
    "pooled": "by the pooled learner",
}


def _show_scores(
    title: str, figures: Mapping[str, object], extra: Mapping[str, Mapping[str, str]] | None = None
) -> None:
    """`extra` has further columns: their cells by title, and then by learner."""
    extra = extra or {}
    scores = cast("results.Scores", figures["scores"])
    rows = [
        [learner, *metrics.values(), *(column.get(learner, "") for column in extra.values())]
        for learner, metrics in scores.items()
    ]
    print_table([title, *(METRIC_NAMES[name] for name in scores["stack"]), *extra], rows)


def _show_feature_types(types: Mapping[str, str]) -> None:
    for kind in dict.fromkeys(types.values()):
        names = [name for name in types if types[name] == kind]
        shown = names
        if kind == "history":  # by group, without the statistic in brackets
            shown = list(dict.fromkeys(name.rpartition(" (")[0] for name in names))
        listed = ", ".join(shown[:MOST_LISTED_FEATURES])
        if len(shown) > MOST_LISTED_FEATURES:
            listed += f" and {len(shown) - MOST_LISTED_FEATURES:,} more, which --json lists"
        say(f"{counted(len(names), f'{kind} feature')}: {listed}")


def _show_searches_and_skipped(result: TrainingSummary | results.Inspection) -> None:
    choices = [
        [learner, parameters(choice["params"]), choice["fits"]]
        for learner, learner_choices in result["searches"].items()
        for choice in learner_choices[:MOST_LINES]
    ]
    if choices:
        print_table(["search of", "chose", "fits"], choices, left=2)
    skipped = result["skipped"]
    for reason in dict.fromkeys(skipped.values()):
        names = [name for name in skipped if skipped[name] == reason]
        say(f"Skipped, as {reason}: {', '.join(names)}.")


def _show_screen(result: TrainingSummary | results.Inspection) -> None:
    if result["screen"]:
        say(screen_sentence(result["screen"]))


def show_training(result: TrainingSummary) -> None:
    _show_feature_types(result["feature_types"])
    learners = result["learners"]
    extra = {
        "fit time": {learner["name"]: f"{learner['fit_seconds']:.1f} s" for learner in learners}
    }
    weighted = [learner for learner in learners if learner["weight"] is not None]
    if weighted:
        extra["weight"] = {learner["name"]: f"{learner['weight']:.2f}" for learner in weighted}
    _show_scores("out of fold", result["out_of_fold"], extra)
    if result["test"]:
        _show_scores("test", result["test"])
    _show_searches_and_skipped(result)
    say(result["verdict"])
    _show_screen(result)

    folds = f"{result['folds']['count']} {result['folds']['kind']} folds"
    fits = f"{result['fits']['total']:,} fits"
    if result["fits"]["reused"]:
        fits += f" ({result['fits']['reused']:,} reused)"
    summary = f"{result['rows']['used']:,} rows, {folds}, {fits}."
    if result["threshold"] is not None:
        summary += f" Threshold {score(result['threshold'])}."
    say(summary)
    say(f"Model: {result['model']}\nReport: {result['model']}/report.html")


def _show_night(night: NightResult) -> None:
    rows = night["rows"]
    counts = [f"{rows['scored']:,} rows scored"]
    counts += [
        f"{rows.get(key):,} {words}" for key, words in COUNT_PHRASES.items() if rows.get(key)
    ]
    unseen = list(night["unseen"].items())[:MOST_UNSEEN_COLUMNS]
    counts += [f"{cells:,} unseen in {column}" for column, cells in unseen]
    state = "Up to date" if night["unchanged"] else "Scores"
    say(f"{state}: {night['out']} ({', '.join(counts)})")
    exclude = night.get("exclude")
    if exclude and "listed" in exclude:
        say(
            f"Excluded {rows['excluded']:,} rows from the alerts: {exclude['matched']:,} of "
            f"{exclude['listed']:,} listed values matched {', '.join(exclude['columns'])}."
        )
    cooldown = night.get("cooldown")
    if cooldown and cooldown["listed"]:
        say(
            f"Cooldown: left out {cooldown['matched']:,} of the {cooldown['listed']:,} values of "
            f"{night['options']['per']} that were alerted in the "
            f"{counted(cooldown['days'], 'day')} before."
        )
    for accepted in night["checks"]:
        say(f"Accepted {accepted['check']}: {accepted['finding']}")


def show_scoring(result: NightResult | NightResults) -> None:
    if "days" in result:
        for night in result["days"]:
            _show_night(night)
    else:
        _show_night(result)


def _show_compared(title: str, recipes: Sequence[tuple[str, Figures]], task: str) -> None:
    reference, reference_figures = recipes[0]
    decided = ["precision", "recall"] if task == "binary" else []
    metrics = [*reference_figures["scores"], *decided]
    rows = [
        [recipe, *figures["scores"].values(), *(figures["decisions"][name] for name in decided)]
        for recipe, figures in recipes
    ]
    print_table([title, *(METRIC_NAMES[name] for name in metrics)], rows)
    gaps = [
        [recipe, METRIC_NAMES[name], gap_text(gap)]
        for recipe, figures in recipes
        for name, gap in (figures["against_first"] or {}).items()
    ]
    print_table([f"{title}, against {reference}", "", "difference (95%)"], gaps, left=3)


def show_comparison(result: Comparison) -> None:
    out_of_fold = [(recipe["name"], recipe["out_of_fold"]) for recipe in result["recipes"]]
    _show_compared("out of fold", out_of_fold, result["task"])
    if "test" in result["recipes"][0]:
        test = [(recipe["name"], recipe["test"]) for recipe in result["recipes"]]
        _show_compared("test", test, result["task"])


def show_explanation(result: Explanation) -> None:
    cells = [
        f"{name} {score(value) if isinstance(value, float) else value}"
        for name, value in result.items()
        if name != "reasons"
    ]
    say(", ".join(cells))
    rows = [
        [reason["column"], cell(reason["value"] or "missing"), reason["usual"], reason["effect"]]
        for reason in result["reasons"]
    ]
    if rows:
        print_table(["reason", "value", "usual", "effect"], rows)
    else:
        say("No column raises this score above what typical values would give.")


def show_model(result: results.Inspection) -> None:
    problem = f"{result['task']}, target {result['target']}"
    if result["classes"]:
        problem += f", classes {result['classes']}"
    if result["threshold"] is not None:
        problem += f", positive {result['classes'][1]!r} from {score(result['threshold'])}"
    say(f"{result['model']}: format {result['format']}, hash {result['model_hash'][:16]}")
    say(f"Recipe {result['recipe']} on {result['rows']:,} rows: {problem}")
    features = [
        [feature["name"], feature["kind"], feature["categories"] or ""]
        for feature in result["features"]
    ]
    print_table(["feature", "kind", "categories"], features, left=2)
    learners = [
        [
            learner["name"],
            learner["form"],
            ", ".join(f"{library} {version}" for library, version in learner["needs"].items()),
            learner["level"],
            learner["fits"],
            learner["weight"],
        ]
        for learner in result["learners"]
    ]
    print_table(["learner", "form", "needs", "level", "fits", "weight"], learners, left=3)
    if result["dropped"]:
        say(f"Dropped, for having no weight: {', '.join(result['dropped'])}.")
    _show_searches_and_skipped(result)
    _show_screen(result)
    if result["origin"]:
        for heading, text in origin_lines(result["origin"]):
            say(f"{heading.capitalize():<10}{text}")
    if result["metrics"]:
        _show_scores("out of fold", result["metrics"]["out_of_fold"])


def show_profile(result: results.Profile) -> None:
    columns = result["columns"]
    kind_counts = Counter(column["kind"] for column in columns).most_common()
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in kind_counts)
    with_gaps = sum(1 for column in columns if column["missing"])
    say(
        f"{counted(result['rows'], 'row')}, {counted(len(columns), 'column')} ({kinds}), "
        f"{with_gaps:,} with missing values."
    )
    classes = [
        [group["label"], f"{group['rows']:,}", percent(group["rows"] / result["rows"])]
        for group in result["classes"]
    ]
    if classes:
        print_table([str(result["target"]), "rows", "share"], classes[:MOST_LINES])
    findings = [
        [finding["column"], finding["kind"], finding["finding"]] for finding in result["findings"]
    ]
    if findings:
        print_table(["column", "finding", ""], findings[:MOST_LINES], left=3)
    for finding in result["findings"][:MOST_LINES]:
        if "recipe" in finding:
            say(finding["recipe"])
    for noun, count in (("classes", len(classes)), ("findings", len(findings))):
        if count > MOST_LINES:
            say(f"These are {MOST_LINES} of {count:,} {noun}.")
    say(f"Profile: {result['out']}")


def show_demo(result: results.Demo) -> None:
    show_training(result["train"])
    show_scoring(result["score"])
    report = f"{result['score']['out']}/_report.html"
    say(f"The night's report, with its alerts and their reasons: {report}")
