import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastcxr as fx
from fastcxr.detection import DetectionProtocol
from fastcxr.io.boxes.reading import read_boxes
from tests.conftest import optional
from tests.detection.studies import (
    IMAGES,
    QUIET,
    as_boxes,
    of_label,
    predicted_boxes,
    random_study,
    true_boxes,
)
from tests.reference import detection as reference

PROTOCOLS = ["coco", "voc", "voc11", "vinbigdata", "chex"]
LABEL = st.integers(1, 2)
SQUARE, ELSEWHERE = [0, 0, 10, 10], [50, 50, 60, 60]


def boxes(*coords, **columns):
    return fx.Boxes(coords, **{"format": "xyxy", "image": "a", "label": "Mass"} | columns)


def assert_equals_pycocotools(truth, predicted, images, labels):
    theirs = reference.pycocotools_evaluation(
        *reference.coco_documents(truth, predicted, images, labels)
    )
    ours = fx.coco_summary(truth, predicted, images=images, labels=labels)
    values = np.nan_to_num([score.value for score in ours.values()], nan=-1)
    assert_allclose(values, theirs.stats, rtol=0, atol=1e-12)
    headline = fx.mean_average_precision(truth, predicted, images=images, labels=labels)
    each = np.nan_to_num([headline.at(t).per_label for t in headline.thresholds], nan=-1)
    assert_allclose(each, theirs.eval["precision"][..., 0, -1].mean(axis=1), rtol=0, atol=1e-12)
    once = ours["APm"].reweight(np.ones(len(images))).value
    assert_allclose(np.nan_to_num(once, nan=-1), theirs.stats[4], rtol=0, atol=1e-12)


@pytest.mark.filterwarnings(QUIET)
@given(
    true_boxes(16, label=LABEL, crowd=st.sampled_from([0, 0, 0, 1])),
    predicted_boxes(16, label=LABEL),
    st.permutations(IMAGES),
)
def test_coco_equals_pycocotools(truth, predicted, images):
    assert_equals_pycocotools(as_boxes(truth), as_boxes(predicted), images, [1, 2])


@pytest.mark.filterwarnings(QUIET)
def test_coco_caps_detections_and_breaks_ties_as_pycocotools():
    truth, predicted = random_study(0, 40, [1, 2], crowds=0.1)
    predicted += [box | {"score": box["score"] * 0.9} for box in predicted[:12]] * 60
    predicted = [box | {"score": round(box["score"], 1)} for box in predicted]
    np.random.default_rng(0).shuffle(predicted)
    truth, predicted = as_boxes(truth), as_boxes(predicted)
    counted = fx.mean_average_precision(truth, predicted, images=range(40)).counts
    assert counted["predicted_boxes"].sum() < len(predicted)
    assert_equals_pycocotools(truth, predicted, range(40), [1, 2])


@pytest.mark.filterwarnings(QUIET)
def test_the_published_coco_figures(data):
    truth = read_boxes(data / "coco/instances_val2014_100.json")
    found = read_boxes(data / "coco/instances_val2014_fakebbox100_results.json", truth=truth)
    printed = (data / "coco/val2014_fake_eval_res.txt").read_text().split("type=bbox")[1]
    summary = fx.coco_summary(truth.boxes, found.boxes, images=truth.images)
    assert [f"{score:.3f}" for score in summary.values()] == re.findall(r"\] = (\S+)", printed)[:12]
    assert summary["AP"].value == pytest.approx(0.504581, abs=5e-7)


def package_map(truth, predicted, n_labels, shrink, **options):
    """The mean-average-precision package. `shrink` cancels the pixel that it adds to each side."""
    metric = optional("mean_average_precision").MeanAveragePrecision2d(n_labels)
    cut = np.array([0, 0, shrink, shrink])
    for image in sorted({box["image"] for box in truth + predicted}):
        true = [[*b["box"] - cut, b["label"], 0, 0] for b in truth if b["image"] == image]
        found = [
            [*b["box"] - cut, b["label"], b["score"]] for b in predicted if b["image"] == image
        ]
        metric.add(np.reshape(found, (-1, 6)), np.reshape(true, (-1, 7)))
    return metric.value(**options)


@pytest.mark.filterwarnings(QUIET)
@given(st.integers(0, 2**32))
def test_chex_equals_the_package_that_chex_calls(seed):
    truth, predicted = random_study(seed, 3, [0, 1])
    thresholds = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
    options = {"recall_thresholds": np.arange(0, 1.01, 0.01), "mpolicy": "soft"}
    theirs = package_map(truth, predicted, 3, 1, iou_thresholds=thresholds, **options)
    ours = fx.mean_average_precision(
        as_boxes(truth), as_boxes(predicted), protocol="chex", images=range(3), labels=range(3)
    )
    assert ours.value == pytest.approx(theirs["mAP"], abs=1e-6)  # it stores float32
    expected = [theirs[0.3][label]["ap"] for label in range(3)]
    assert_allclose(ours.at(0.3).per_label, expected, atol=1e-6)


@pytest.mark.parametrize(("name", "grid"), [("voc", None), ("voc11", np.arange(0, 1.1, 0.1))])
@pytest.mark.parametrize("inclusive", [False, True])
def test_voc_equals_the_package(name, grid, inclusive):
    truth, predicted = random_study(1, 60, [0, 1])
    theirs = package_map(truth, predicted, 2, int(not inclusive), recall_thresholds=grid)
    protocol = DetectionProtocol.named(name, inclusive_pixels=inclusive)
    ours = fx.mean_average_precision(
        as_boxes(truth), as_boxes(predicted), protocol=protocol, images=range(60)
    )
    assert ours.value == pytest.approx(theirs["mAP"], abs=1e-6)


@pytest.mark.filterwarnings(QUIET)
@given(
    true_boxes(),
    predicted_boxes(),
    st.sampled_from(["best", "best_free"]),
    st.sampled_from([None, 2, 11, 50, 101]),
)
def test_own_protocols_equal_the_definition(truth, predicted, matching, points):
    thresholds = (0.0, 0.25, 0.5)
    protocol = DetectionProtocol(
        iou_thresholds=thresholds, strict=True, matching=matching, recall_points=points
    )
    score = fx.mean_average_precision(
        as_boxes(truth), as_boxes(predicted), protocol=protocol, images=IMAGES
    )
    options = {"best_of_all": matching == "best", "points": points}
    expected = [reference.average_precision(truth, predicted, t, **options) for t in thresholds]
    assert_allclose([score.at(t).value for t in thresholds], expected, rtol=0, atol=1e-12)
    assert score.value == pytest.approx(np.mean(expected), abs=1e-12)
    assert score.settings["protocol"] == "custom"


@pytest.mark.parametrize("name", ["No finding", 14])
def test_vinbigdata_scores_normal_images_as_a_label(name):
    labels = [0, 3] if name == 14 else ["ILD", "Mass"]
    truth, predicted = random_study(2, labels=labels)
    normal = set(range(30)) - {box["image"] for box in truth}
    unit = {"box": [0, 0, 1, 1], "label": name}
    predicted += [unit | {"image": i, "score": i * 7 % 30 / 30} for i in range(30)]
    full = truth + [unit | {"image": image, "crowd": False} for image in normal]
    expected = [
        reference.average_precision(
            of_label(full, label), of_label(predicted, label), 0.4, best_of_all=True
        )
        for label in [*labels, name]
    ]
    for given_truth in (truth, full, full + full[len(truth) :]):
        score = fx.mean_average_precision(
            as_boxes(given_truth), as_boxes(predicted), protocol="vinbigdata", images=range(30)
        )
        assert_allclose(score.per_label, expected, atol=1e-12)


def test_no_finding_is_no_label_under_other_protocols():
    truth = boxes(SQUARE, [0, 0, 1, 1], image=["a", "b"], label=["Mass", "No Finding"])
    found = boxes(
        [0, 0, 1, 1], SQUARE, image=["b", "a"], label=["no_finding", "Mass"], score=[1, 0]
    )
    score = fx.mean_average_precision(truth, found)
    assert (score.labels, score.value, score.n_rows) == (("Mass",), 1, 2)
    assert score.notes[0].kind == "left_out" and "No Finding" in score.notes[0]


def test_vinbigdata_warns_if_no_finding_is_never_predicted():
    with pytest.warns(fx.FastcxrWarning, match="no image has it"):
        score = fx.mean_average_precision(
            boxes(SQUARE), boxes(SQUARE, score=1), protocol="vinbigdata", images=["b"]
        )
    assert score.per_label.tolist() == [1, 0]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_no_detections_at_all(protocol):
    score = fx.mean_average_precision(boxes(SQUARE), fx.Boxes([], format="xywh"), protocol=protocol)
    assert score.value == score.reweight([2]).value[0] == 0


@pytest.mark.parametrize(("protocol", "hit"), [("coco", 1), ("voc", 0), ("chex", 0)])
def test_an_iou_equal_to_the_threshold(protocol, hit):
    half = boxes([0, 0, 10, 5], score=1)
    assert fx.mean_average_precision(boxes(SQUARE), half, protocol=protocol).at(0.5).value == hit


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_tied_scores_rank_by_image_id_and_then_as_given(protocol):
    def value(*coords, image):
        truth = boxes(SQUARE, image=9)
        with pytest.warns(fx.FastcxrWarning) as caught:
            score = fx.mean_average_precision(
                truth, boxes(*coords, image=image, score=0.5), protocol=protocol, images=image
            )
        assert any("same score" in str(warning.message) for warning in caught)
        return score["Mass"].value

    assert value(SQUARE, ELSEWHERE, image=[9, 9]) == value(ELSEWHERE, SQUARE, image=[10, 9]) == 1
    assert value(ELSEWHERE, SQUARE, image=[9, 9]) == value(SQUARE, ELSEWHERE, image=[9, 8]) == 0.5


@pytest.mark.parametrize("scores", [(1, 1 - 2**-53), (5e-324, 0), (np.inf, 1e308), (-1, -2)])
def test_scores_are_never_narrowed(scores):
    found = boxes(ELSEWHERE, SQUARE, ELSEWHERE, score=[scores[1], scores[0], -np.inf])
    assert fx.mean_average_precision(boxes(SQUARE), found).value == 1


def test_the_two_zeros_tie():
    found = boxes(SQUARE, ELSEWHERE, ELSEWHERE, score=[-0.0, 0.0, -1])
    assert fx.mean_average_precision(boxes(SQUARE), found).value == 1


@pytest.mark.parametrize(("protocol", "value"), [("coco", 1), ("voc", 1), ("chex", 0.5)])
def test_a_false_box_in_a_class_with_no_truth(protocol, value):
    found = boxes(SQUARE, SQUARE, label=["Mass", "Nodule"], score=[0.5, 0.9])
    with pytest.warns(fx.FastcxrWarning, match="'Nodule'"):
        score = fx.mean_average_precision(boxes(SQUARE), found, protocol=protocol)
    assert (score.labels, score.value) == (("Mass", "Nodule"), value)


def test_chex_scores_a_class_that_a_resample_lacks_as_0():
    columns = {"image": ["a", "b"], "label": ["Mass", "Nodule"]}
    pair = boxes(SQUARE, SQUARE, **columns), boxes(SQUARE, SQUARE, score=[1, 2], **columns)
    assert fx.mean_average_precision(*pair, protocol="chex").reweight([2, 0]).value == 0.5
    assert fx.mean_average_precision(*pair, protocol="coco").reweight([2, 0]).value == 1


def test_voc_takes_crowds_as_difficult_boxes():
    truth = boxes(SQUARE, ELSEWHERE, crowd=[0, 1])
    found = boxes(ELSEWHERE, ELSEWHERE, [50, 50, 52, 52], SQUARE, score=[4, 3, 2, 1])
    assert fx.mean_average_precision(truth, found, protocol="voc").value == 0.5
    assert fx.mean_average_precision(truth, found, protocol="coco").value == 1


@pytest.mark.filterwarnings(QUIET)
def test_a_resample_equals_pycocotools_on_copied_images():
    truth, predicted = random_study(3, 25, [1, 2], crowds=0.1)
    counts = np.random.default_rng(0).multinomial(25, np.full(25, 1 / 25))
    drawn = np.repeat(np.arange(25), counts)
    copies = [
        as_boxes(
            [b | {"image": new} for new, old in enumerate(drawn) for b in side if b["image"] == old]
        )
        for side in (truth, predicted)
    ]
    theirs = reference.pycocotools_evaluation(*reference.coco_documents(*copies, range(25), [1, 2]))
    summary = fx.coco_summary(as_boxes(truth), as_boxes(predicted), images=range(25))
    ours = [score.reweight(counts).value[0] for score in summary.values()]
    assert_allclose(np.nan_to_num(ours, nan=-1), theirs.stats, rtol=0, atol=1e-12)


@pytest.mark.parametrize("protocol", ["coco", "voc", "chex"])
def test_only_the_ratios_of_weights_matter(protocol):
    truth, predicted = map(as_boxes, random_study(4, crowds=0.1))
    score = fx.mean_average_precision(truth, predicted, protocol=protocol, images=range(30))
    counts = np.random.default_rng(0).integers(0, 3, (64, 30))
    assert_allclose(score.reweight(counts * 0.1).per_label, score.reweight(counts).per_label)


def test_the_micro_average_ranks_all_labels_together():
    truth, predicted = random_study(5)
    score = fx.mean_average_precision(
        as_boxes(truth), as_boxes(predicted), protocol="voc", images=range(30), average="micro"
    )
    keyed = ([box | {"query": box["label"]} for box in side] for side in (truth, predicted))
    assert score.value == pytest.approx(reference.average_precision(*keyed, 0.5, best_of_all=True))


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ({"iou_thresholds": 50}, "fraction"),
        ({"iou_thresholds": []}, "1 to 32"),
        ({"iou_thresholds": np.linspace(0, 1, 33)}, "1 to 32"),
        ({"recall_points": 1}, "recall_points"),
        ({"area_range": (5, 1)}, "smallest, largest"),
        ({"strict": "no"}, "True or False"),
        ({"matching": "greedy"}, "best_free"),
        ({"iou": 0.5}, "iou_thresholds"),
    ],
)
def test_bad_rules(rules, complaint):
    with pytest.raises(fx.InputError, match=complaint):
        DetectionProtocol.named("coco", **rules)


def test_the_most_thresholds():
    protocol = DetectionProtocol(iou_thresholds=np.arange(1, 33) / 32)
    assert (
        fx.mean_average_recall(boxes(SQUARE), boxes(SQUARE, score=1), protocol=protocol).value == 1
    )


def test_vinbigdata_refuses_a_class_14_that_is_a_finding():
    boxes = fx.Boxes([[5, 5, 9, 9]], format="xyxy", image="a", label=14, score=1)
    with pytest.raises(fx.InputError, match="class 14 for 'No finding'"):
        fx.mean_average_precision(boxes, boxes, protocol="vinbigdata")
