"""The pages, as headless Chromium shows them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import stacking
from stacking.jobs import explain, inspect, profile
from stacking.reports import charts, terminal
from stacking.reports.wording import number, score
from tests.conftest import QUICK, train_on

MARKUP = '"><img src=x.png onerror=alert(1)>'
CLOSING = "</title></svg><script>alert(1)</script>"
STYLED = "[/red]\x1b[2J"
KOREAN = "거래금액"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    sync_api = pytest.importorskip("playwright.sync_api")
    with sync_api.sync_playwright() as playwright:
        try:
            launched = playwright.chromium.launch(executable_path=chromium)
        except sync_api.Error as error:  # Ubuntu's `chromium` may be a stub that asks for a snap
            pytest.skip(f"Chromium does not start: {error}")
        yield launched


@pytest.fixture(scope="module")
def show(browser):
    """Opens a page, and checks what must hold of all of them."""
    page, events = browser.new_page(viewport={"width": 1100, "height": 800}), []
    page.on("request", lambda request: events.append(request.url))
    page.on(
        "console", lambda message: events.append(message.text)
    )  # blocked requests and faulty SVG come here

    def opened(path):
        events.clear()
        page.goto(path.as_uri())
        assert page.locator("script, img, link, iframe, [src], [href], [onerror]").count() == 0
        assert not re.search(r"\b(nan|None|inf)\b|\x1b", page.content())
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100
        assert events == [path.as_uri()]
        return page

    return opened


def table(rows=400):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, rows))
    columns = {
        KOREAN: x[0],
        MARKUP: x[1],
        STYLED: x[2],
        "shop": random.choice(["a", CLOSING], rows),
    }
    signal = x.sum(axis=0) + 2 * (columns["shop"] == CLOSING) + random.normal(size=rows)
    return pd.DataFrame({"id": [f"<b>{row}" for row in range(rows)], **columns, "y": signal})


def cells(page, selector):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    return page.locator(f"{selector} tr").evaluate_all(script)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """A binary model, its scores and a profile, from a table whose names and values are markup."""
    folder, frame = tmp_path_factory.mktemp("odd"), table()
    train_on(frame.assign(y=np.where(frame.y > 2, CLOSING, "정상")), folder, id="id")
    stacking.score(
        folder / "model", folder / "train.parquet", folder / "scores", alerts=30, keep="shop"
    )
    profile(folder / "train.parquet", "y", out=folder / "profile.html")
    return folder


@pytest.mark.parametrize("name", ["model/report.html", "scores/_report.html", "profile.html"])
def test_names_and_values_stay_text(show, odd, name):
    text = show(odd / name).inner_text("body")
    for expected in (MARKUP, CLOSING, KOREAN, r"[/red]\x1b[2J"):
        assert expected in text


def test_names_stay_text_in_the_terminal(odd, capsys):
    terminal.show_model(inspect(odd / "model"))
    row = pd.read_parquet(odd / "train.parquet").sort_values(STYLED).id.iloc[-1]
    terminal.show_explanation(explain(odd / "model", odd / "train.parquet", row))
    printed = capsys.readouterr().out
    assert "\x1b" not in printed and printed.count(r"[/red]\x1b[2J") == 2


def test_korean_labels_fit_their_chart(show, odd):
    page = show(odd / "profile.html")
    chart = page.locator("#correlation svg").bounding_box()
    labels = page.locator("#correlation text", has_text=KOREAN).all()
    assert len(labels) == 2
    for box in (label.bounding_box() for label in labels):
        assert (
            chart["x"] <= box["x"] <= chart["x"] + chart["width"] - box["width"]
            and box["y"] >= chart["y"]
        )


def test_korean_labels_have_glyphs_where_a_font_has_them(show, odd):
    page = show(odd / "profile.html")
    font = page.evaluate('getComputedStyle(document.querySelector("#correlation text")).font')
    pixels = """([letter, font]) => {
        const pen = document.createElement("canvas").getContext("2d");
        pen.font = font;
        pen.fillText(letter, 0, 20);
        return pen.canvas.toDataURL();
    }"""

    def distinct_glyphs(font):
        """Letters that no font has are all drawn as the same box."""
        return len({page.evaluate(pixels, [letter, font]) for letter in KOREAN})

    if distinct_glyphs("16px sans-serif") < len(KOREAN):
        pytest.skip("no Korean font is installed")
    assert distinct_glyphs(font) == len(KOREAN)


def test_a_forward_run_with_a_test_table_shows_its_metrics(show, cards):
    page, metrics = (
        show(cards / "model/report.html"),
        json.loads((cards / "model/metrics.json").read_text()),
    )
    assert (
        "forward folds" in page.inner_text("body")
        and page.inner_text("#verdict") == metrics["verdict"]
    )
    parts = metrics["out_of_fold"], metrics["test"]
    assert [row[1:] for row in cells(page, ".scores") if row[0]] == [
        list(map(number, own.values())) for part in parts for own in part["scores"].values()
    ]
    assert [row[1:3] for row in cells(page, ".confusion") if row[0]] == [
        [f"{count:,.0f}" for count in row]
        for part in parts
        for row in part["decisions"]["confusion"]
    ]
    assert [row[0] for row in cells(page, "#importance")] == list(metrics["importance"])
    for curve, part in zip(page.locator("#roc .line").all(), parts, strict=True):
        x, y = np.array(
            [point.split(",") for point in curve.get_attribute("points").split()], float
        ).T
        area = np.trapezoid((y - y[0]) / (y[-1] - y[0]), (x - x[0]) / (x[-1] - x[0]))
        assert area == pytest.approx(part["scores"]["stack"]["roc_auc"], abs=0.01)


def test_it_says_when_stacking_did_not_help(show, tmp_path):
    frame = table()
    recipe = QUICK | {"meta": {"learner": "decision_tree", "params": {"max_depth": 1}}}
    recipe["steps"] = [{"step": "iqr", "columns": [KOREAN], "width": 0.5}]
    result = train_on(frame.assign(y=frame.y > 1), tmp_path, recipe=recipe)
    page = show(tmp_path / "model/report.html")
    assert page.inner_text("#verdict.caution").startswith("Stacking did not help")
    assert [row[:2] for row in cells(page, "#removed")[1:]] == [
        [each["learner"], "iqr"] for each in result["removed"]
    ]


@pytest.mark.parametrize("kind", ["multiclass", "regression", "segmented", "wide"])
def test_other_kinds_of_run(show, tmp_path, kind):
    frame, options = table(), {"segment": "shop"} if kind == "segmented" else {}
    labels = {"multiclass": pd.qcut(frame.y, 14, labels=False), "regression": frame.y}
    frame["y"], recipe = (
        labels.get(kind, frame.y > 1),
        {"folds": {"count": 3}, "learners": QUICK["learners"][:1]},
    )
    if kind == "wide":
        frame = frame.join(
            pd.DataFrame(np.random.default_rng(1).normal(size=(400, 60))).add_prefix("x")
        )
    frame[300:].to_parquet(tmp_path / "test.parquet")
    train_on(
        frame[:300],
        tmp_path,
        recipe=recipe,
        test=tmp_path / "test.parquet" if kind != "wide" else None,
        **options,
    )
    page = show(tmp_path / "model/report.html")
    expected = {
        "multiclass": "12 of 14 classes",
        "regression": "RMSE",
        "segmented": "2 segments",
        "wide": "20 of 64",
    }
    assert expected[kind] in page.inner_text("body")
    assert page.locator("#roc").count() == (kind not in labels)
    alerts = None if kind == "multiclass" else 3
    stacking.score(
        tmp_path / "model", tmp_path / "train.parquet", tmp_path / "scores", alerts=alerts
    )
    page = show(tmp_path / "scores/_report.html")
    assert (
        len(cells(page, "#alerts")[1:]) == (alerts or 0)
        and 3 <= len(cells(page, "#drift")[1:]) <= 20
    )


def test_the_night_shows_all_the_alerts(show, odd):
    page, alerts = (
        show(odd / "scores/_report.html"),
        pd.read_parquet(odd / "scores/_alerts.parquet"),
    )
    assert [row[:4] for row in cells(page, "#alerts")[1:]] == [
        [str(row.rank), row.id, row.shop, score(row.score)] for row in alerts.itertuples()
    ]
    assert f"(usually {alerts.reason_1_usual[29]})" in page.inner_text("#alerts")


def test_a_stopped_night_and_an_accepted_one_say_why(show, cards, tmp_path):
    night = pd.read_parquet(cards / "night.parquet")
    arguments = cards / "model", tmp_path / "night.parquet", tmp_path / "scores"
    for frame, check in ((night[:0], "empty"), (night.assign(amount=night.amount * 100), "scale")):
        frame.to_parquet(arguments[1])
        with pytest.raises(stacking.CheckFailed):
            stacking.score(*arguments)
        page = show(next(tmp_path.glob("*stopped.html")))
        assert (
            f"--accept {check}" in page.inner_text("#stopped")
            and not page.locator("#accepted").count()
        )
    stacking.score(*arguments, accept="scale")
    page = show(tmp_path / "scores/_report.html")
    assert "'amount'" in page.inner_text("#accepted") and "amount" in [
        row[0] for row in cells(page, "#drift")[1:3]
    ]


@pytest.mark.parametrize(
    ("low", "high", "ticks"),
    [(0, 1, [0, 0.2, 0.4, 0.6, 0.8, 1]), (-130, 90, [-100, -50, 0, 50]), (5, 5, [5])],
)
def test_ticks_are_round_and_inside_the_axis(low, high, ticks):
    assert charts.Axis(low, high, 0, 100).ticks() == pytest.approx(ticks)
