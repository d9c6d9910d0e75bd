import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.cli.app import run_app
from fastcxr.stats.engine.draws import Drawer

RNG = np.random.default_rng(0)
TRUTH = (RNG.random((600, 2)) < 0.4).astype(int)
SCORES = {"old": RNG.normal(TRUTH), "new": RNG.normal(1.3 * TRUTH)}
PATIENT = np.arange(600) // 2
SEX = np.where(PATIENT % 3, "F", "M")
LABELS = ["Edema", "Mass"]
MODELS = {
    name: [fx.auroc(TRUTH, scores, labels=LABELS), fx.f1(TRUTH, scores, threshold=1, labels=LABELS)]
    for name, scores in SCORES.items()
}
DRAWS = {"groups": PATIENT, "n_resamples": 200, "rng": 3}


def overall(table, **columns):
    wanted = {"label": None, "baseline": None, "subgroup": None, "baseline_subgroup": None}
    (row,) = (r for r in table.rows if all(r.get(k) == v for k, v in (wanted | columns).items()))
    return row["value"], row["low"], row["high"], row.get("p_value")


def figures(interval):
    return interval.value, interval.low, interval.high, interval.p_value


def test_a_study_equals_its_separate_calls():
    table = fx.evaluate(MODELS, baseline="old", by={"sex": SEX}, **DRAWS)
    for new, old in zip(MODELS["new"], MODELS["old"], strict=True):
        which, parts = {"model": "new", "metric": new.metric}, new.by(SEX)
        assert overall(table, **which) == figures(new.bootstrap(**DRAWS))
        assert overall(table, **which, baseline="old") == figures(fx.compare(new, old, **DRAWS))
        assert overall(table, **which, subgroup="M") == figures(parts["M"].bootstrap(**DRAWS))
        gap = fx.compare(parts["M"], parts["F"], **DRAWS)
        assert overall(table, **which, subgroup="M", baseline_subgroup="F") == figures(gap)


def test_each_block_is_drawn_once(monkeypatch):
    drawn, block = [], Drawer.blocks
    monkeypatch.setattr(Drawer, "blocks", lambda self, n: drawn.extend(n) or block(self, n))
    fx.evaluate(MODELS, baseline="old", by={"sex": SEX}, **DRAWS)
    assert sorted(drawn) == [0, 1, 2, 3]


def test_an_executor_gives_the_same_bits():
    with ThreadPoolExecutor(2) as pool:
        remote = fx.evaluate(MODELS, baseline="old", by={"sex": SEX}, executor=pool, **DRAWS)
    assert remote.rows == fx.evaluate(MODELS, baseline="old", by={"sex": SEX}, **DRAWS).rows


def test_scores_on_different_rows_share_a_study():
    short = fx.from_values(SCORES["old"][:90, 0], name="short")
    table = fx.evaluate({"a": {"x": short, "y": MODELS["old"][0]}}, n_resamples=99, rng=3)
    assert overall(table, metric="short") == figures(short.bootstrap(n_resamples=99, rng=3))


@pytest.mark.parametrize("patients", [{}, {"patient_id": PATIENT}])
def test_the_python_recipe_gives_the_commands_figures(tmp_path, capsys, patients):
    ids = [f"scan-{number}" for number in RNG.permutation(600)]
    paths = [str(tmp_path / f"{name}.csv") for name in ("labels", *SCORES)]
    pl.DataFrame(TRUTH, LABELS).with_columns(id=pl.Series(ids), **patients).write_csv(paths[0])
    for path, scores in zip(paths[1:], SCORES.values(), strict=True):
        pl.DataFrame(scores, LABELS).with_columns(id=pl.Series(ids)).write_csv(path)
    assert run_app(["classify", *paths, "--format", "json"]) == 0

    cohort = fx.io.read_labels(*paths)
    models = {
        name: fx.auroc(cohort.y_true, scores, labels=cohort.labels, row_ids=cohort.ids)
        for name, scores in cohort.y_score.items()
    }
    table = fx.evaluate(models, groups=cohort.patients, baseline="old", rng=0)
    assert json.loads(table.to_json())["rows"] == json.loads(capsys.readouterr().out)["rows"]


def test_a_warning_comes_once_and_names_its_subgroup():
    truth = TRUTH * np.c_[SEX == "F", np.ones(600)]
    models = {name: fx.auroc(truth, scores) for name, scores in SCORES.items()}
    with pytest.warns(fx.FastcxrWarning) as caught:
        fx.evaluate(models, by={"sex": SEX}, **DRAWS)
    (undefined,) = (
        note for warning in caught for note in warning.message._notes if note.kind == "undefined"
    )
    assert "subgroup M" in undefined


@pytest.mark.parametrize(
    ("models", "options", "cause"),
    [
        (MODELS["old"], {}, "takes a dict"),
        ({"a": MODELS["old"], "b": MODELS["new"][::-1]}, {}, "the same metrics"),
        ({"a": 0.8}, {}, "takes Scores"),
        (MODELS, {"baseline": "older"}, "Use 'old', 'new'"),
        (MODELS, {"margin": 0.1}, "Pass baseline="),
        (MODELS, {"by": SEX}, "names each column"),
    ],
)
def test_a_mistake_is_named(models, options, cause):
    with pytest.raises(fx.InputError, match=cause):
        fx.evaluate(models, **options)


def test_a_study_too_large_for_one_pass_takes_several(monkeypatch):
    whole = fx.evaluate(MODELS, baseline="old", **DRAWS)
    one_comparison = 3 * (len(LABELS) + 1) * DRAWS["n_resamples"]
    monkeypatch.setattr("fastcxr.results.bootstrap._VALUES_AT_ONCE", one_comparison)
    assert fx.evaluate(MODELS, baseline="old", **DRAWS).rows == whole.rows
    monkeypatch.setattr("fastcxr.stats.options.MAX_STORED_VALUES", DRAWS["n_resamples"])
    with pytest.raises(fx.InputError, match="limit"):
        fx.evaluate(MODELS, baseline="old", **DRAWS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("metric", [fx.auroc, fx.brier, lambda y, s: fx.f1(y, s, threshold=0.5)])
def test_limits_found_together_are_those_found_alone(metric):
    rng = np.random.default_rng(5)
    truth = rng.random((900, 3)) < [0.5, 0.3, 0.03]
    site = rng.choice(4, 900, p=[0.7, 0.2, 0.08, 0.02])
    first, second = (
        metric(truth, (truth + 2 * rng.random(truth.shape)) / 3).by(site) for _ in range(2)
    )
    second[3] = first[3]
    options = {"n_resamples": 200, "rng": 0}
    together = fx.compare(first, second, **options)
    table = fx.evaluate({str(key): score for key, score in first.items()}, **options)
    for key, score in first.items():
        alone = fx.compare(score, second[key], **options)
        assert together[key].to_table().rows == alone.to_table().rows
        assert together[key].notes == alone.notes
        in_table = [(row["low"], row["high"]) for row in table.rows if row["model"] == str(key)]
        rows = score.bootstrap(**options).to_table().rows
        assert in_table[:3] == [(row["low"], row["high"]) for row in rows[:3]]


def test_subgroups_of_a_formula_may_share_different_counts():
    truth = [0, 1, 0, 1] * 2
    said = np.array([[0, 1, 1, 1, 0, 1, 1, 1], [0, 1, 1, 1, 0, 0, 0, 1]])
    parts = (fx.f1(truth, said[0]) + fx.f1(truth, said[1])).by([0] * 4 + [1] * 4)
    with warnings.catch_warnings(action="ignore"):
        gap = fx.compare(parts[0], parts[1], rng=0)
    assert gap.value == pytest.approx(0.8 - 2 / 3)
    assert gap.counts["n"].tolist() == [8]


@pytest.mark.filterwarnings("ignore::fastcxr.FastcxrWarning")
@pytest.mark.parametrize("method", ["auto", "bca"])
def test_scores_of_any_size_share_a_jackknife(method):
    sizes = 40, 64, 65, 128, 600
    scores = {n: fx.auroc(TRUTH[:n], SCORES["old"][:n]) for n in sizes}
    draws = {"n_resamples": 200, "rng": 3}
    table = fx.evaluate({"model": scores}, method=method, **draws)
    for n, score in scores.items():
        alone = score.bootstrap(method="percentile", **draws).with_options(method=method)
        assert overall(table, task=str(n))[1:3] == (alone.low, alone.high)
