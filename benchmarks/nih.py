"""Real and generated studies for the classification benchmarks."""

import functools
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.race import DATA


class Study(NamedTuple):
    truth: np.ndarray  # int64, as pandas gives it
    scores: np.ndarray  # float32
    patient: np.ndarray


@functools.cache
def nih(predictions: str = "model_a_preds.csv") -> Study:
    entries = pd.read_csv(DATA / "nih/Data_Entry_2017_v2020.csv.gz", index_col=0)
    scores = pd.read_csv(DATA / "nih" / predictions, index_col=0).sort_index()
    entries = entries.loc[scores.index]
    truth = entries["Finding Labels"].str.get_dummies("|")[scores.columns.str.removeprefix("prob_")]
    return Study(
        np.ascontiguousarray(truth, np.int64),
        np.ascontiguousarray(scores, np.float32),
        entries["Patient ID"].to_numpy(),
    )


def generated(n_rows: int, n_labels: int, lowest_prevalence: float = 0.005) -> Study:
    """Probabilities with an AUROC near 0.84, prevalences up to 18%, and 3.6 images a patient."""
    rng = np.random.default_rng(0)
    prevalence = np.geomspace(lowest_prevalence, 0.18, n_labels).astype(np.float32)
    truth = rng.random((n_rows, n_labels), np.float32) < prevalence
    truth[:2] = [[False], [True]]
    logits = np.log(prevalence) + rng.standard_normal(truth.shape, np.float32)
    logits += np.float32(1.4) * truth
    patient = np.sort(rng.integers(0, int(n_rows / 3.5), n_rows))
    return Study(truth.astype(np.int64), 1 / (1 + np.exp(-logits)), patient)
