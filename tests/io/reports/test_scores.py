"""Reading other tools' scores of each report."""

import polars as pl
import pytest

import fastcxr as fx
from fastcxr.io import read_reports
from tests.io.reports.examples import HYPOTHESES, IDS, OTHER_TEXT, REFERENCES, write

OLD, NEW = [0.1, 0.2, 0.3, 0.4], [0.5, 0.6, 0.7, 0.8]


def read_with_scores(scores, **options):
    texts = dict(zip(IDS, REFERENCES, strict=True))
    paths = [write(f"{name}.json", texts) for name in ("truth", "old", "new")]
    found = read_reports(*paths, scores=scores, **options)
    return {
        model: {k: v.tolist() for k, v in by_name.items()}
        for model, by_name in found.scores.items()
    }


def scored(name, **columns):
    return write(
        name,
        pl.DataFrame({"study_id": IDS * (len(columns.get("model", IDS)) // 4)} | columns)[::-1],
    )


@pytest.mark.parametrize(
    "files",
    [
        lambda: [("new", scored("a.csv", green=NEW)), ("old", scored("b.jsonl", green=OLD))],
        lambda: [scored("new_scores.csv", Green=NEW), scored("scores-old.parquet", green=OLD)][
            ::-1
        ],
        lambda: [scored("green_new.csv", score=NEW), scored("green_old.csv", score=OLD)],
        lambda: scored("green.csv", new=NEW, old=OLD),
        lambda: scored("a.csv", model=["old"] * 4 + ["new"] * 4, green=OLD + NEW),
        lambda: [
            (
                name,
                scored(
                    f"{name}.csv", index=range(4), subject_id=[7] * 4, why=OTHER_TEXT, green=green
                ),
            )
            for name, green in (("old", OLD), ("new", NEW))
        ],
        lambda: [
            write(f"green_{name}.json", dict(zip(IDS, green, strict=True)))
            for name, green in (("old", OLD), ("new", NEW))
        ],
    ],
)
def test_other_tools_scores_meet_their_model_and_report(files):
    assert read_with_scores(files()) == {"old": {"green": OLD}, "new": {"green": NEW}}


@pytest.mark.parametrize("content", ["green\n0.1\n0.2\n0.3\n0.4\n", "0.1\n0.2\n0.3\n0.4\n"])
def test_scores_without_ids(content):
    paths = write("a.json", REFERENCES), write("b.json", HYPOTHESES)
    found = read_reports(*paths, scores=write("green.csv", content))
    assert found.scores["b"]["green"].tolist() == OLD


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (lambda: scored("a.csv", green=OLD), r"whose scores.*\('old', 'a.csv'\)"),
        (lambda: scored("old_new.csv", green=OLD), "whose scores"),
        (lambda: scored("old.csv", green=OLD), "new has no 'green'"),
        (lambda: [("odl", scored("a.csv", green=OLD))], "the model 'odl'"),
        (lambda: [scored("old.csv", green=OLD)] * 2, "a second score called 'green'"),
        (lambda: scored("a.csv", old=OLD, new=NEW, green=OLD), "for models and for scores"),
        (lambda: scored("a.csv", old=OLD, new=[None, *NEW[1:]]), r"line 5, column 'new'.*blank"),
        (lambda: scored("a.csv", old=OLD, new=["failed", "1", "1", "1"]), "not a number"),
        (lambda: scored("old.csv", why=OTHER_TEXT), "no score column"),
        (lambda: write("a.csv", "id,old,new\ns1,1,1\n"), "no prediction for 3 of the 4"),
        (lambda: write("a.csv", "old,new\n" + "1,1\n" * 4), "a.csv has no ids"),
    ],
)
def test_bad_scores(files, message):
    with pytest.raises(fx.InputError, match=message):
        read_with_scores(files())
