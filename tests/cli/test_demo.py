import json

import numpy as np
import pytest

from fastcxr.cli import demo
from fastcxr.cli.app import run_app
from tests.conftest import optional
from tests.reference import localization as reference


def test_it_needs_no_files_and_says_that_it_is_synthetic(capsys):
    assert run_app(["demo"]) == 0
    output = capsys.readouterr()
    for text in ["AUROC [95% CI]", "T(IoU)", "22,433", "6,187 patients", "SYNTHETIC DATA"]:
        assert text in output.out
    assert "Warning" not in output.err


def test_its_figures_are_those_of_the_generated_study(capsys):
    assert run_app(["demo", "--seed", "3", "--n-resamples", "100", "--format", "json"]) == 0
    result, study = json.loads(capsys.readouterr().out), demo._generate(np.random.default_rng(3))
    rows = {(row["metric"], row["label"], row["threshold"]): row for row in result["rows"]}
    auroc = optional("sklearn.metrics").roc_auc_score(study.truth, study.scores)
    assert rows["auroc", None, None]["value"] == pytest.approx(auroc, abs=1e-12)
    assert rows["auroc", None, None]["low"] < auroc < rows["auroc", None, None]["high"]

    def hit(cam, centre, size):
        edges = np.ceil([centre - size / 2 - 0.5, centre + size / 2 - 0.5]).astype(int)
        mask = reference.scale(reference.enlarge(cam, (1024, 1024))) > 0.5
        shared = mask[slice(*edges[:, 1]), slice(*edges[:, 0])].sum()
        return shared / (mask.sum() + np.diff(edges, axis=0).prod() - shared) >= 0.3

    of_first = study.box_finding == 0
    hits = list(
        map(hit, study.cams[of_first], study.boxes[of_first, :2], study.boxes[of_first, 2:])
    )
    assert rows["accuracy", "Atelectasis", 0.3]["value"] == pytest.approx(np.mean(hits))
    assert result["settings"]["synthetic"]
