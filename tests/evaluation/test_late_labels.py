"""A list of chargebacks judges only the rows that are old enough for it to be complete."""

import json
import shutil
from datetime import date

import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import stacking
from stacking import CheckFailed, InputError, jobs
from stacking.simulation import card_transactions
from tests.conftest import command

LINEAR = {"folds": {"count": 2}, "learners": [{"learner": "logistic"}]}
ROLES = {"id": "transaction", "time": "time", "gap": "3d"}
HISTORY = {"entity": "card", "windows": "1d,3d"}
AS_OF = "2025-01-27"  # of the six scored days from 01-21, three are then ripe
RIPE_BEFORE = "2025-01-24"


class Team:
    """Trained on twenty days, and scored six more."""

    def __init__(self, folder):
        self.folder = folder
        self.rows = card_transactions(date(2025, 1, 1), 26, per_day=500)
        frauds = self.rows[self.rows.fraud == 1]
        delays = pd.to_timedelta(frauds.index % 6, "D")
        self.chargebacks = frauds[["transaction"]].assign(reported=frauds.time + delays)
        self.labels = folder / "chargebacks.csv"
        self.chargebacks.to_csv(self.labels, index=False)
        raw = self.rows.drop(columns="fraud")
        (folder / "raw").mkdir()
        for day, rows in raw.groupby(raw.time.dt.date):
            rows.to_parquet(folder / "raw" / f"{day}.parquet", index=False)
        self.earlier = raw[raw.time < "2025-01-21"]
        self.later = raw[raw.time >= "2025-01-21"]
        self.model = folder / "model"
        self.options = {"labels": self.labels, "as_of": AS_OF, "test": self.later, **ROLES}
        self.trained = stacking.train(
            self.earlier, "fraud", self.model, recipe=LINEAR, **self.options, **HISTORY
        )
        self.scores = folder / "scores"
        stacking.score(
            self.model,
            f"{folder}/raw/{{date}}.parquet",
            self.scores,
            date="2025-01-21..2025-01-26",
            labels=self.labels,
            alerts=10,
            per="card",
        )
        self.joined = pd.read_parquet(self.scores)[["transaction", "score"]].merge(self.rows)
        self.ripe = self.joined[self.joined.time < RIPE_BEFORE]

    def check(self, result):
        assert result["rows"] == len(self.ripe)
        assert result["left_out"]["unripe"] == len(self.joined) - len(self.ripe)
        assert precision_in(result) == pytest.approx(
            average_precision_score(self.ripe.fraud, self.ripe.score)
        )


def precision_in(result):
    return result["scores"]["stack"]["average_precision"]


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    return Team(tmp_path_factory.mktemp("team"))


def test_scores_are_judged_by_a_list_alone(team):
    result = command("evaluate", team.scores, "--labels", team.labels, "--as-of", AS_OF, "--json")
    team.check(result)
    assert result["labels"]["unmatched"] == len(team.chargebacks) - team.joined.fraud.sum()
    days = result["budget"]["rows"]["days"]
    assert [day["positives"] for day in days] == list(
        team.ripe.groupby(team.ripe.time.dt.date).fraud.sum()
    )
    assert jobs.evaluate(team.scores, labels=team.chargebacks)["rows"] == len(team.joined)


def test_a_model_and_its_test_figures_agree_with_its_nights(team):
    team.check(team.trained["test"])
    known = {"labels": team.chargebacks, "as_of": AS_OF}
    team.check(jobs.evaluate(team.model, team.later, history=team.earlier, **known))
    team.check(jobs.evaluate(team.scores, team.later, **known))
    for champion in (team.model, team.scores):
        gate = jobs.evaluate(team.model, team.folder / "raw", against=champion, **known)
        team.check(gate)
        assert precision_in(gate["against"]) == pytest.approx(precision_in(gate))


def test_recipes_with_and_without_history_are_compared(team):
    recipes = [LINEAR | {"drop": ["card"]}, LINEAR | HISTORY]
    result = jobs.compare(
        team.earlier, "fraud", recipes=recipes, history=team.folder / "raw", **team.options
    )
    assert result["recipes"][1]["test"]["scores"] == pytest.approx(
        team.trained["test"]["scores"]["stack"]
    )


def test_a_chargeback_counts_from_its_own_time(team):
    result = jobs.evaluate(team.scores, labels=team.labels, label_time="reported", as_of=AS_OF)
    known = team.chargebacks[team.chargebacks.reported < AS_OF]
    is_known = team.ripe.transaction.isin(known.transaction)
    assert is_known.sum() < team.ripe.fraud.sum()
    assert precision_in(result) == pytest.approx(average_precision_score(is_known, team.ripe.score))


@pytest.mark.parametrize("out", ["scores", "scores.csv"])
def test_scores_with_no_date_know_their_age(team, tmp_path, out):
    night = {"history": team.earlier, "labels": team.labels}
    stacking.score(team.model, team.later, tmp_path / out, keep="time", **night)
    team.check(jobs.evaluate(tmp_path / out, labels=team.labels, as_of=AS_OF))
    stacking.score(team.model, team.later, tmp_path / out, **night)
    assert jobs.evaluate(tmp_path / out, labels=team.labels)["rows"] == len(team.later)
    with pytest.raises(InputError, match="younger than the model's gap"):
        jobs.evaluate(tmp_path / out, labels=team.labels, as_of=AS_OF)


def test_scores_with_no_gap_on_record_are_judged_up_to_as_of(team, tmp_path):
    shutil.copytree(team.scores, tmp_path / "old")
    for path in (tmp_path / "old").glob("date=*/_manifest.json"):
        manifest = json.loads(path.read_text())
        for key in ("time", "gap", "label_time"):
            del manifest["schema"][key]
        path.write_text(json.dumps(manifest))
    team.check(jobs.evaluate(tmp_path / "old", labels=team.labels, as_of=RIPE_BEFORE))


def test_what_cannot_be_judged_is_refused(team):
    with pytest.raises(InputError, match="None of the 2 ids"):
        jobs.evaluate(team.scores, labels=pd.DataFrame({"transaction": ["x", "y"]}))
    with pytest.raises(InputError, match="judged on a table"):
        jobs.evaluate(team.model, labels=team.labels)
    with pytest.raises(InputError, match="judged by labels"):
        jobs.evaluate(team.scores, None)
    with pytest.raises(CheckFailed, match="Name the earlier rows"):
        jobs.evaluate(team.model, team.later, labels=team.labels)


def test_a_label_from_after_as_of_is_not_fitted(team, tmp_path):
    rows = team.rows.assign(reported=team.rows.time + pd.to_timedelta(team.rows.index % 9, "D"))
    options = {"label_time": "reported", "as_of": AS_OF, "drop": "card", **ROLES}
    stacking.train(rows, "fraud", tmp_path / "model", recipe=LINEAR, **options)
    usable = (rows.reported < AS_OF) & (rows.time < RIPE_BEFORE)
    assert jobs.inspect(tmp_path / "model")["rows"] == usable.sum()
