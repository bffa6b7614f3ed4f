"""An error names keywords in Python, and flags on the command line."""

import pytest

import stacking
from stacking.spelling import with_keywords
from tests.conftest import command


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Column 'a b' leaks. Use --drop a b.", "Column 'a b' leaks. Use drop=\"a b\"."),
        ("Pass --accept repeated-day.", 'Pass accept="repeated-day".'),
        ("Pass --decimal . or --decimal ,", 'Pass decimal="." or decimal=","'),
        ("Use --time COLUMN, or --time none to mix.", 'Use time=COLUMN, or time="none" to mix.'),
        ("--time gives the folds (--max-rejected).", "`time=` gives the folds (`max_rejected=`)."),
        ("Pass --no-header, or --min-rows 50.", "Pass header=False, or min_rows=50."),
        ("Shorten --gap 7d.", 'Shorten gap="7d".'),
        ("Pass --trust a.B --trust c.D", 'Pass trust=["a.B", "c.D"]'),
        ("The model's cell is 'x --drop y'.", "The model's cell is 'x --drop y'."),
        ("in/--drop/a--b.csv and --out.csv", "in/--drop/a--b.csv and --out.csv"),
    ],
)
def test_flags_become_keywords(message, expected):
    assert with_keywords(message) == expected
    assert with_keywords(expected) == expected


def test_each_front_has_its_own_spelling(tmp_path):
    table = tmp_path / "my --drop x.csv"
    table.write_text("a,y\n1,1\n2,1\n")
    with pytest.raises(stacking.InputError, match="my --drop x.csv has one.*another `target=`"):
        stacking.train(table, "y", tmp_path / "model")
    done = command("train", table, "--out", tmp_path / "m", "--recipe", "classic", status=2)
    assert "with --target." in done.stderr
