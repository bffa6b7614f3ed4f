"""Choose and arrange what the review page shows of an evaluation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from markupsafe import Markup

from stacking.reports import charts, review_sentences, review_tables, svg
from stacking.reports.estimates import money, number_estimate
from stacking.reports.review_tables import HASH_LETTERS, Row
from stacking.reports.wording import figure, percent

if TYPE_CHECKING:
    from stacking.evaluation.budgets import Review as DayReview
    from stacking.evaluation.result import Evaluation

# Colours, as page.css numbers them.
CAUGHT = 0
MISSED = 9
BY_AMOUNT = 1
MOST_DAY_LABELS = 10
WIDEST_BAR = 48


def _caught_and_missed(title: str, days: Sequence[tuple[str, float, float]]) -> Markup:
    """A bar for each day, with what was missed on top of what was caught."""
    highest = max(caught + missed for _, caught, missed in days)
    x = charts.Axis(low=0, high=len(days), start=charts.LEFT + 24, end=970)
    y = charts.Axis(low=0, high=max(highest, 1) * 1.05, start=170, end=charts.TOP)
    shapes = []
    for tick in y.ticks(most=4, least_step=1):
        shapes.append(svg.line([(x.start, y(tick)), (x.end, y(tick))], "grid"))
        shapes.append(svg.text(figure(tick), x.start - 8, y(tick) + 4, style="end"))
    reach = min(0.4 * (x.end - x.start) / len(days), WIDEST_BAR / 2)
    for place, (day, caught, missed) in enumerate(days):
        middle = x(place + 0.5)
        tooltip = svg.tooltip(f"{day}: caught {figure(caught)}, missed {figure(missed)}")
        for colour, top in ((MISSED, caught + missed), (CAUGHT, caught)):
            bar = svg.box(
                left=middle - reach,
                top=y(top),
                right=middle + reach,
                bottom=y.start,
                style=f"solid c{colour}",
                content=tooltip,
            )
            shapes.append(bar)
        if place % -(-len(days) // MOST_DAY_LABELS) == 0:
            shapes.append(svg.text(day, middle, y.start + 18))
    return svg.picture(title, shapes, width=x.end + 30, height=y.start + 26)


@dataclass
class Review:
    result: Evaluation

    sentences = review_sentences
    tables = review_tables

    @property
    def period(self) -> str:
        days = [night["day"] for night in self.result["nights"] if night["figures"]]
        return " to ".join(dict.fromkeys(days[:1] + days[-1:]))

    @property
    def days(self) -> list[DayReview]:
        if "budget" not in self.result:
            return []
        reviews = review_sentences.leading_reviews(self.result["budget"])
        return [review for review in reviews["days"] if review["day"]]

    @property
    def tiles(self) -> list[tuple[str, str]]:
        if "budget" not in self.result:
            return []
        total = review_sentences.leading_reviews(self.result["budget"])["all"]
        tiles = [(percent(total["recall"]), "of the cases caught")]
        if amount := total.get("amount"):
            tiles.append((money(amount["caught"]), "amount caught"))
            tiles.append((money(amount["missed"]), "amount missed"))
        if total["reviewed"]:
            tiles.append((percent(total["precision"]), "of reviews found one"))
        return [*tiles, (figure(self.result["rows"]), "rows judged")]

    @property
    def night_chart(self) -> Markup | None:
        if len(self.days) < 2:
            return None
        if "amount" in self.result:
            amounts = [
                (str(day["day"]), day["amount"]["caught"], day["amount"]["missed"])
                for day in self.days
            ]
            return _caught_and_missed("The amount caught and missed, by night", amounts)
        cases = [
            (str(day["day"]), day["caught"], day["positives"] - day["caught"]) for day in self.days
        ]
        return _caught_and_missed("The cases caught and missed, by night", cases)

    @property
    def night_rows(self) -> list[Row]:
        """What each judged night caught or, with no reviews to count, how well it was predicted."""
        reviews = {review["day"]: review for review in self.days}
        rows = []
        for night in self.result["nights"]:
            if not (figures := night["figures"]):
                continue
            row = {"night": night["day"]}
            if review := reviews.get(night["day"]):
                row["rows"] = f"{figures['rows']:,}"
                row |= review_tables.review_cells(review)
                row["ROC AUC"] = number_estimate(figures["roc_auc"])
            else:
                row |= review_tables.group_cells(figures)
            rows.append(row)
        return rows

    @property
    def scoring_rows(self) -> list[Row]:
        """Volume and drift need no labels, so every scored night has them."""
        return [
            {"night": night["day"], **review_tables.scoring_cells(night["scoring"])}
            for night in self.result["nights"]
            if night["scoring"]
        ]

    @property
    def models(self) -> dict[str, str]:
        """Where each was when it scored, by the start of its hash."""
        scorings = filter(None, (night["scoring"] for night in self.result["nights"]))
        return {scoring["model_hash"][:HASH_LETTERS]: scoring["model"] for scoring in scorings}

    @property
    def gini(self) -> str:
        ranking = self.result["ranking"]
        return number_estimate({"value": ranking["gini"], "interval": ranking["gini_interval"]})

    @property
    def gains_chart(self) -> Markup:
        deciles = self.result["ranking"]["deciles"]
        gains = {CAUGHT: [decile["gain"] for decile in deciles]}
        if "amount" in self.result:
            gains[BY_AMOUNT] = [decile["amount_gain"] for decile in deciles]
        series = [
            (colour, [(place / len(deciles), gain) for place, gain in enumerate([0, *shares])])
            for colour, shares in gains.items()
        ]
        return charts.lines(
            series,
            x_title="share of the rows, highest scores first",
            y_title="share of the positives",
            diagonal=True,
            dots=True,
        )

    @property
    def calibration_chart(self) -> Markup:
        points = [(band["score"], band["observed"]) for band in self.result["calibration"]]
        return charts.lines(
            [(CAUGHT, points)],
            x_title="mean score",
            y_title="share that was positive",
            high=min(1.1 * max(map(max, points)), 1),
            diagonal=True,
            dots=True,
        )
