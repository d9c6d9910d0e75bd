"""Whatever the boxes and params, our `COCOeval` and pycocotools' give the same outcome."""

import copy
import pickle
from functools import partial, wraps

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval as Theirs

import fastcxr as fx
from fastcxr.compat.pycocotools import COCOeval
from tests.compat.hosts import agree, outcome

PARAMS = {
    "iouThrs": [np.array([0.5]), np.array([0.0, 0.25, 1.0]), np.linspace(0.1, 0.7, 7)],
    "recThrs": [np.linspace(0, 1, 11), np.array([0.3, 0.5, 1.5])],
    "maxDets": [[1, 2, 3], [100, 1, 2]],
    "imgIds": [[3, 1, 3], [2, 99]],
    "catIds": [[7], [7, 2], [2, 5, 7, 11]],
    "useCats": [0],
}


def made_up(seed, n_images=4, text_ids=False):
    """On a coarse grid, so that IoUs, areas and scores tie with each other and with limits."""
    rng = np.random.default_rng(seed)
    smallest = -1 if seed % 7 == 0 else 0
    images = [f"image{number}" if text_ids else number for number in range(n_images)]

    def records(n):
        coords = np.hstack([rng.integers(2, size=(n, 2)), rng.integers(smallest, 5, (n, 2))]) * 32
        return [
            {"image_id": images[rng.integers(n_images)], "category_id": int(rng.choice([2, 5, 7]))}
            | {
                "bbox": np.array(box) if seed % 5 == 0 else box,
                "id": number,
                "iscrowd": int(rng.random() < 0.15),
            }
            | {"area": box[2] * box[3] * rng.choice([1, 1, 0.3]), "score": rng.integers(6) / 5}
            for number, box in enumerate(coords.tolist(), seed % 2)
        ]

    shared = {"images": [{"id": image} for image in images[::-1]]}
    shared["categories"] = [
        {"id": category, "name": f"finding {category}"} for category in (7, 2, 5)
    ]
    return [shared | {"annotations": records(rng.integers(n * n_images))} for n in (5, 12)]


def evaluation_of(kind, documents, iou_type="bbox", **params):
    sides = [COCO(), COCO()]
    for side, document in zip(sides, copy.deepcopy(documents), strict=True):
        side.dataset = document
        side.createIndex()
    evaluation = kind(*sides, iou_type)
    vars(evaluation.params).update(copy.deepcopy(params))
    return evaluation


def results(kind, documents, between=lambda evaluation: None, **params):
    evaluation = evaluation_of(kind, documents, **params)
    evaluation.evaluate()
    seen = between(evaluation)
    evaluation.accumulate()
    evaluation.summarize()
    tables = [evaluation.eval[name] for name in ("counts", "precision", "recall", "scores")]
    return seen, list(evaluation.eval), tables, evaluation.stats, vars(evaluation.params)


def check(documents, kinds=(COCOeval, Theirs), **options):
    return agree(
        "pycocotools", *(partial(results, kind, documents, **options) for kind in kinds), 0
    )


@given(
    st.integers(0, 2**32),
    st.fixed_dictionaries(
        {}, optional={key: st.sampled_from(values) for key, values in PARAMS.items()}
    ),
)
def test_the_same_bits_types_and_printed_lines(seed, params):
    assert check(made_up(seed, text_ids=seed % 3 == 1 and "imgIds" not in params), **params)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize(
    "flaw",
    [
        *(
            {"id": 0},
            {"id": -1},
            {"id": 2},
            {"bbox": [5, 5, -3, 9]},
            {"bbox": (0, 0, 9, 9)},
            {"bbox": [1, 2]},
        ),
        *({"score": np.nan}, {"score": "0.5"}, {"score": np.float32(0.3)}, {"area": None}),
        *({"iscrowd": 2}, {"iscrowd": True}, {"ignore": 1}, {"category_id": "2"}),
    ],
)
def test_odd_annotations(flaw, side):
    documents = made_up(3)
    documents[side]["annotations"][0].update(flaw)
    check(documents)


@pytest.mark.parametrize(
    "options",
    [
        *({"iouThrs": np.array([0.7, 0.5])}, {"maxDets": [0, 1, 2]}, {"catIds": []}),
        *({"imgIds": []}, {"iou_type": "segm"}, {"useSegm": 0}),
        {"between": lambda evaluation: setattr(evaluation.params, "catIds", [2])},
        {
            "between": lambda evaluation: (
                evaluation.evalImgs,
                evaluation.ious,
                len(evaluation._gts),
            )
        },
        {"between": lambda evaluation: setattr(evaluation, "evalImgs", evaluation.evalImgs[::-1])},
    ],
)
def test_the_rest_is_handed_over(options):
    assert not check(made_up(3), **options)


def test_annotations_that_share_an_id_are_handed_over_and_have_no_score():
    documents = made_up(1, n_images=20)
    for number, record in enumerate(documents[0]["annotations"]):
        record["id"] = number % 17 + 1
    assert not check(documents, catIds=[2])
    with pytest.raises(fx.InputError, match="share an id"):
        evaluation_of(COCOeval, documents).score()


def test_a_subclass_keeps_its_own_matching():
    def halving(base):
        @wraps(base.computeIoU)
        def computeIoU(self, *place):
            return np.array(base.computeIoU(self, *place)) / 2

        return type("Halving", (base,), {"computeIoU": computeIoU})

    assert not check(made_up(3), kinds=(halving(COCOeval), halving(Theirs)))


@pytest.mark.parametrize(
    "params", [{}, {"useCats": 0}, {"catIds": [7], "iouThrs": np.array([0.4])}]
)
def test_the_score_is_the_headline_figure(params):
    evaluation = evaluation_of(COCOeval, made_up(3, n_images=20), **params)
    evaluation.evaluate()
    evaluation = pickle.loads(pickle.dumps(evaluation))
    evaluation.accumulate()
    evaluation.summarize()
    score = evaluation.score()
    assert score.value == pytest.approx(evaluation.stats[0], abs=1e-12) and score.value > 0
    assert score.n_rows == 20 and ("finding 7" in score.labels) == ("useCats" not in params)
    assert isinstance(outcome(evaluation_of(COCOeval, made_up(3), "segm").score)[0], fx.InputError)


def test_the_score_takes_100_boxes_as_the_headline_does():
    documents = made_up(3, n_images=20)
    found = documents[1]["annotations"]
    far = {"bbox": [900, 900, 9, 9], "area": 81, "score": 2, "iscrowd": 0}
    found += [documents[0]["annotations"][0] | far | {"id": 1000 + n} for n in range(100)]
    found.append(documents[0]["annotations"][0] | {"id": 999, "score": 1.5})
    evaluation = evaluation_of(COCOeval, documents, maxDets=[100, 300, 1000])
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.score().value == pytest.approx(evaluation.stats[0], abs=1e-12)


def test_cocos_own_example(data):
    truth = COCO(data / "coco" / "instances_val2014_100.json")
    found = truth.loadRes(str(data / "coco" / "instances_val2014_fakebbox100_results.json"))
    assert check([truth.dataset, found.dataset])
