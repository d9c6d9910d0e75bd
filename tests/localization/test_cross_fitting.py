"""Thresholds and cut-offs that score the rows on which they were chosen."""

import pickle

import numpy as np
import pytest

import fastcxr as fx
from tests.reference import localization as reference

CUTS = [0.2, 0.35, 0.5, 0.65, 0.8]
PATIENT = np.arange(20) // 4  # five patients, so that each is a fold


def study(seed):
    random = np.random.default_rng(seed)
    inside = (random.random((20, 6, 6)) < 0.2) & (np.arange(20) % 2 == 0)[:, None, None]
    truth = fx.Masks(inside, image=np.arange(20), label="Mass")
    return truth, inside, random.random(inside.shape) + 0.2 * inside, random.random(20)


def ious(inside, maps, cut):
    masks = [reference.scale(one) > cut for one in maps]
    return np.array([reference.iou(true, mask) for true, mask in zip(inside, masks, strict=True)])


@pytest.mark.parametrize("seed", range(3))
def test_each_patient_is_scored_at_the_threshold_of_the_others(seed):
    truth, inside, maps, _ = study(seed)
    by_cut = np.array([ious(inside, maps, cut) for cut in CUTS])
    expected = [
        by_cut[by_cut[:, patient != PATIENT].sum(axis=1).argmax(), row]
        for row, patient in enumerate(PATIENT)
    ]
    swept = fx.cam_overlap(truth, maps, threshold=CUTS)
    chosen = pickle.loads(pickle.dumps(swept.choose_thresholds(groups=PATIENT)))
    best = by_cut.sum(axis=1).argmax()
    assert chosen == {"Mass": CUTS[best]}
    for overlap in (swept.at(chosen), fx.cam_overlap(truth, maps, threshold=chosen)):
        assert overlap.iou == pytest.approx(expected)
        assert "5 folds" in overlap.mean_iou().methods()
    assert swept.at(dict(chosen)).iou == pytest.approx(by_cut[best])
    other_truth, other_inside, other_maps, _ = study(9)
    applied = fx.cam_overlap(other_truth, other_maps, threshold=chosen)
    assert applied.iou == pytest.approx(ious(other_inside, other_maps, CUTS[best]))
    chosen["Mass"] = CUTS[best - 1]
    assert swept.at(chosen).iou == pytest.approx(by_cut[best - 1])


@pytest.mark.parametrize("seed", range(3))
def test_each_patient_is_scored_at_the_cutoff_of_the_others(seed):
    truth, inside, maps, probability = study(seed)
    iou, positive = ious(inside, maps, 0.5), inside.any(axis=(1, 2))

    def best(rows):
        kept = [probability >= cutoff for cutoff in CUTS]
        return CUTS[np.argmax([(iou * k)[rows & (k | positive)].mean() for k in kept])]

    cutoffs = [best(patient != PATIENT) for patient in PATIENT]
    chosen = fx.cam_overlap(truth, maps).choose_cutoffs(probability, cutoffs=CUTS, groups=PATIENT)
    assert chosen == {"Mass": best(PATIENT >= 0)}
    gated = fx.cam_overlap(truth, maps, probabilities=probability, cutoff=chosen)
    assert (gated.predicted_area > 0).tolist() == (probability >= cutoffs).tolist()
