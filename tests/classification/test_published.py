"""Public files against their published answers, read with pandas and not with our readers."""

import pandas as pd
import pytest
from sklearn.metrics import f1_score

import fastcxr as fx


@pytest.fixture(scope="module")
def nih(data):
    entries = pd.read_csv(data / "nih/Data_Entry_2017_v2020.csv.gz", index_col=0)
    scores = {}
    for model, name in (("model_a", "model_a_preds.csv"), ("model_b", "model_b_preds.csv.gz")):
        predicted = pd.read_csv(data / "nih" / name, index_col=0).sort_index()
        predicted.columns = predicted.columns.str.removeprefix("prob_")
        listed = entries.loc[predicted.index]
        truth = listed["Finding Labels"].str.get_dummies("|")[predicted.columns]
        scores[model] = fx.auroc(truth, predicted)
    return scores, listed["Patient ID"]


def test_nih_aucs(data, nih):
    for model, mean in (("model_a", 0.8382671331804827), ("model_b", 0.8283846853629754)):
        score = nih[0][model]
        assert score.value == pytest.approx(mean, abs=1e-12)
        for label, auc in pd.read_csv(data / f"nih/{model}_aucs.csv").itertuples(index=False):
            assert score[label].value == pytest.approx(auc, abs=1e-12)


def test_nih_intervals(nih):
    for groups, mean, pneumothorax in (
        ("image", (0.8331, 0.8431), (0.8672, 0.8880)),
        (nih[1], (0.8313, 0.8439), (0.8569, 0.8955)),
    ):
        ci = nih[0]["model_a"].bootstrap(
            groups=groups, n_resamples=10_000, rng=0, method="percentile"
        )
        assert (ci.low, ci.high) == pytest.approx(mean, abs=4e-4)
        assert (ci["Pneumothorax"].low, ci["Pneumothorax"].high) == pytest.approx(
            pneumothorax, abs=1e-3
        )


def test_delong_equals_proc(data, nih):
    asah = pd.read_csv(data / "proc/aSAH.csv")

    def score(source, name):
        if source == "aSAH":
            return fx.auroc(asah["outcome"] == "Poor", asah[name])
        return nih[0][name][source.removeprefix("nih:")]

    for source, name, *expected in pd.read_csv(data / "proc/delong_ci.csv").itertuples(index=False):
        ci = fx.delong(score(source, name), groups="image")
        assert [ci.value, ci.standard_error**2, ci.low, ci.high] == pytest.approx(
            expected, rel=1e-9
        )
    paired = pd.read_csv(data / "proc/delong_paired.csv")
    for source, a, b, *expected in paired.itertuples(index=False):
        test = fx.delong(score(source, a), score(source, b), groups="image")
        found = [test.value / test.standard_error, test.p_value, test.low, test.high]
        assert found == pytest.approx(expected, rel=1e-9)


def test_chexpert_models_and_readers(data):
    def read(name):
        return pd.read_csv(data / "chexpert" / name, index_col=0).sort_index()

    truth = read("groundtruth.csv")
    for model, mean in (("jfaboy", 0.9256), ("desmond", 0.9182), ("drnet", 0.9255)):
        scores = read(f"models/{model}_predictions.csv")
        five = list(scores.columns)
        assert fx.auroc(truth, scores, labels=five).value == pytest.approx(mean, abs=5e-5)
    model = fx.f1(truth, scores, labels=five, threshold=0.5, zero_division=0)
    for reader in ("bc4", "bc6", "bc8"):
        reads = read(f"readers/{reader}.csv")
        gap = fx.compare(
            model, fx.f1(truth, reads, labels=five, zero_division=0), n_resamples=200, rng=0
        )
        ours, theirs = (
            f1_score(truth[five], a, average="macro") for a in (scores >= 0.5, reads[five])
        )
        assert gap.value == pytest.approx(ours - theirs)
        assert gap.low < gap.value < gap.high
