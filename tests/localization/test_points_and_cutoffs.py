"""The pointing game, and CheXlocalize's cut-offs for the probability."""

import numpy as np
import pytest

import fastcxr as fx
from tests.reference import localization as reference

_random = np.random.default_rng(0)
N, SIZE = 40, (12, 16)
IMAGES, LABELS = np.arange(N) // 2, np.array(["Edema", "Mass"] * (N // 2))
POSITIVE = _random.random(N) < 0.5
INSIDE = (_random.random((N, *SIZE)) < 0.1) & POSITIVE[:, None, None]
TRUTH = fx.Masks(INSIDE, image=IMAGES, label=LABELS)
MAPS = _random.random((N, *SIZE)) + INSIDE
PROBABILITY = np.round(_random.uniform(0, 0.6, N) + 0.3 * POSITIVE, 1)
KEYS = list(zip(IMAGES.tolist(), LABELS.tolist(), strict=True))


@pytest.mark.parametrize("tolerance", [0, 1, 1.5, 2])
def test_points_and_peaks_within_a_tolerance(tolerance):
    points = _random.uniform(0, SIZE[::-1], (N, 3, 2))
    y, x = np.indices(SIZE)

    def hits(true, point):
        squared = (x - int(point[0])) ** 2 + (y - int(point[1])) ** 2
        return (true & ((squared < tolerance**2) | (squared == 0))).any()

    expected = np.array(
        [any(hits(true, p) for p in marked) for true, marked in zip(INSIDE, points, strict=True)]
    )
    expected[:4] = False  # for want of a point
    marked = dict(zip(KEYS[4:], points[4:], strict=True))
    human = fx.point_hit_rate(TRUTH, marked, tolerance=tolerance, protocol="chexlocalize")
    per_label = [expected[POSITIVE & (name == LABELS)].mean() for name in human.labels]
    assert [*human.per_label, human.value] == pytest.approx([*per_label, np.mean(per_label)])

    maps = _random.random(MAPS.shape)
    peaks = [np.unravel_index(one.argmax(), SIZE)[::-1] for one in maps]
    model = fx.cam_overlap(TRUTH, maps).hit_rate(tolerance=tolerance)
    assert model.value == pytest.approx(np.array(list(map(hits, INSIDE, peaks)))[POSITIVE].mean())


def test_a_map_without_a_peak_misses_at_any_tolerance():
    assert fx.cam_overlap([[[1, 0]]], [[[3, 3]]]).hit_rate(tolerance=9).value == 0


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([[[20, 3]]], "outside its image"),
        ([[[0.5, 0.2]]], "fractions"),
        ([[[1, 2, 3]]], r"\[x, y\]"),
    ],
)
def test_points_in_another_frame(points, message):
    with pytest.raises(fx.InputError, match=message):
        fx.point_hit_rate(np.ones((1, *SIZE)), points)


def mean_iou_at(cutoff, label):
    masks = [
        (reference.scale(one) > 0.5) & (p >= cutoff)
        for one, p in zip(MAPS, PROBABILITY, strict=True)
    ]
    rows = zip(INSIDE[label == LABELS], np.array(masks)[label == LABELS], strict=True)
    return np.mean([reference.iou(true, mask) for true, mask in rows if (true | mask).any()])


def test_cutoffs_are_tuned_and_applied():
    tried, by_key = np.arange(9) / 10, dict(zip(KEYS[::-1], PROBABILITY[::-1], strict=True))
    expected = {
        name: tried[np.argmax([mean_iou_at(c, name) for c in tried])] for name in LABELS[:2]
    }
    assert min(expected.values()) > 0
    for probabilities in (PROBABILITY, by_key):
        assert fx.cam_overlap(TRUTH, MAPS).choose_cutoffs(probabilities) == expected
        overlap = fx.cam_overlap(TRUTH, MAPS, probabilities=probabilities, cutoff=expected)
        per_label = overlap.mean_iou(skip="both_empty").per_label
        assert per_label == pytest.approx([mean_iou_at(c, name) for name, c in expected.items()])
    assert overlap.hit_rate().value == fx.cam_overlap(TRUTH, MAPS).hit_rate().value


def test_mistakes_with_cutoffs():
    for options, message in [
        ({"cutoff": 0.3}, "go together"),
        ({"cutoff": 30, "probabilities": PROBABILITY}, "fraction"),
        ({"cutoff": 0.3, "probabilities": PROBABILITY - 1}, "sigmoid"),
        ({"cutoff": 0.3, "probabilities": PROBABILITY[1:]}, "one for each map"),
        ({"cutoff": 0.3, "probabilities": {KEYS[0]: 1, KEYS[1]: 1}}, "image 1 has no probability"),
    ]:
        with pytest.raises(fx.InputError, match=message):
            fx.cam_overlap(TRUTH, MAPS, **options)
    with pytest.raises(fx.InputError, match="truth lists none"):
        fx.cam_overlap(TRUTH[POSITIVE], MAPS[POSITIVE]).choose_cutoffs(PROBABILITY[POSITIVE])


def test_siims_threshold_is_chosen_with_the_normal_images():
    truth = fx.Masks([[[1, 1]], [[0, 0]]], label="Pneumothorax")
    maps, cuts = [[[0.9, 0.4]], [[0.4, 0]]], [0.3, 0.5]  # IoUs of 1 and 0, or of 0.5 and 1
    swept = fx.cam_overlap(truth, maps, threshold=cuts, protocol="siim")
    assert swept.choose_thresholds() == {"Pneumothorax": 0.5}


def test_the_methods_of_a_hit_rate_name_no_gate():
    overlap = fx.cam_overlap(TRUTH, MAPS, gate=PROBABILITY > 0.5)
    assert "gate" in overlap.mean_iou().methods()
    assert "gate" not in overlap.hit_rate().methods()


def test_a_truth_as_a_mapping_is_told_its_reader():
    with pytest.raises(fx.InputError, match="read_masks"):
        fx.point_hit_rate({"a": {"Mass": INSIDE[0]}}, {"a": {"Mass": [[0, 0]]}})
