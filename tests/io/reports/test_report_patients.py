"""Scores of reports that were read know their patients and attributes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastcxr as fx
from fastcxr.io import read_reports
from fastcxr.text.inputs.finding_labels import FINDINGS

N = 160
PATIENTS = [f"p{row // 4}" for row in range(N)]
SEX = ["FM"[row // 4 % 2] for row in range(N)]
WORDS = ["no", "small", "left", "right", "effusion", "mass", "is", "seen"]


def side(seed):
    rng = np.random.default_rng(seed)
    entity = '{{"1": {{"tokens": "{}", "label": "OBS-DP", "relations": []}}}}'
    return {
        "id": [f"r{row}" for row in range(N)],
        "report": [" ".join(rng.choice(WORDS, 12)) for _ in range(N)],
        "entities": [entity.format(word) for word in rng.choice(WORDS[:2], N)],
        **{finding: rng.integers(0, 2, N) for finding in FINDINGS},
    }


def read(frame=pl.DataFrame, **more):
    truth = frame(side(0) | {"pid": PATIENTS, "sex": SEX} | more)
    models = {"old": frame(side(1))[::-1], "new": frame(side(2))}
    return read_reports(truth, models, columns={"patient": "pid"} | {role: role for role in more})


def limits(score, **groups):
    interval = score.bootstrap(n_resamples=64, rng=0, **groups)
    return interval.low, interval.high


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
def test_every_metric_resamples_the_patients(frame):
    reports = read(frame)
    texts = reports.references, reports.hypotheses["old"]
    labels = reports.reference_labels, reports.generated_labels["old"]
    graphs = reports.reference_graphs, reports.generated_graphs["old"]
    pairs = [(metric(reports, "old"), metric(*texts)) for metric in (fx.bleu, fx.rouge, fx.cider)]
    pairs.append((fx.radgraph_f1(reports, "old"), fx.radgraph_f1(*graphs)))
    by_name, by_columns = fx.report_f1(reports, "old"), fx.report_f1(*labels, labels="chexbert")
    pairs += [(by_name[name], by_columns[name]) for name in ("Mic-F1-14", "Example-F1-14")]
    for score, of_columns in pairs:
        assert limits(score) == limits(of_columns) == limits(score, groups=PATIENTS)
        assert limits(score) != limits(score, groups="image")
        assert pickle.loads(pickle.dumps(score)).by("sex")["F"].value == score.by(SEX)["F"].value
    assert pairs[0][0].value == fx.bleu(side(0)["report"], side(1)["report"]).value


def test_scores_over_examples_have_each_images_patient():
    images = [f"i{row // 2}" for row in range(N)]
    score = fx.report_f1(read(example=images), "new")["Example-F1-14"]
    assert len(score.row_ids) == N // 2
    assert limits(score) == limits(score, groups=dict(zip(images, PATIENTS, strict=True)))
    assert score.by("sex")["M"].value == score.by(dict(zip(images, SEX, strict=True)))["M"].value


def test_a_part_of_the_references_takes_no_patients_along():
    reports = read()
    backwards = fx.report_f1(
        reports.reference_labels[::-1], reports.generated_labels["old"][::-1], labels="chexbert"
    )["Mic-F1-14"]
    for score in (backwards, fx.bleu(reports.references[::-1], reports.hypotheses["old"][::-1])):
        assert limits(score) == limits(score, groups="image")


@pytest.mark.parametrize("model", [None, "ours"])
def test_one_of_several_models_must_be_named(model):
    with pytest.raises(fx.InputError, match="'old', 'new'"):
        fx.bleu(read(), model)
