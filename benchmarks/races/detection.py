"""COCO's headline mAP on 3,000 images, 15 classes and 150,000 detections, already in memory."""

import contextlib
import io
from functools import partial

import numpy as np

import fastcxr as fx
from benchmarks.race import Entry, Peer, Race, against_one_thread
from fastcxr.data.boxes import with_columns
from fastcxr.data.findings import NIH_14
from tests.reference.detection import coco_documents

N_IMAGES, N_LABELS, PER_IMAGE, N_RESAMPLES = 3000, 15, 50, 1000


def study():
    """Four true boxes an image, each with three near misses; the rest are false alarms."""
    rng = np.random.default_rng(0)

    def anywhere(n):
        coords = np.hstack([rng.uniform(0, 700, (n, 2)), rng.uniform(20, 320, (n, 2))])
        return coords, rng.integers(1, N_LABELS + 1, n)

    true_image, image = (np.repeat(np.arange(N_IMAGES), n) for n in (4, PER_IMAGE))
    (true_coords, true_label), (coords, label) = anywhere(len(true_image)), anywhere(len(image))
    near = np.arange(len(image)) % PER_IMAGE < 12
    sources = np.repeat(true_coords, 3, axis=0)
    coords[near] = sources + rng.uniform(-0.2, 0.2, sources.shape) * np.tile(sources[:, 2:], 2)
    label[near] = np.repeat(true_label, 3)
    score = np.where(near, rng.beta(3, 2, len(image)), rng.beta(1, 4, len(image)))
    return (
        fx.Boxes(true_coords, format="xywh", image=true_image, label=true_label),
        fx.Boxes(coords, format="xywh", image=image, label=label, score=score),
    )


def coco_evaluator(coco, evaluator, truth, predicted):
    """Evaluate and accumulate for the headline alone: one area range and one cap."""
    dataset, results = coco_documents(truth, predicted, range(N_IMAGES), range(1, N_LABELS + 1))
    with contextlib.redirect_stdout(io.StringIO()):
        loaded = coco(dataset)
        found = loaded.loadRes(results)

    def run():
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = evaluator(loaded, found, "bbox")
            params = evaluation.params
            params.areaRng, params.areaRngLbl, params.maxDets = [[0, 1e10]], ["all"], [100]
            evaluation.params = params
            evaluation.evaluate()
            evaluation.accumulate()
        return evaluation

    return run


def hotcoco_evaluator(truth, predicted):
    import hotcoco

    return coco_evaluator(hotcoco.COCO, hotcoco.COCOeval, truth, predicted)


def same_map(ours, evaluation):
    assert np.shape(evaluation.eval["precision"])[-2:] == (1, 1)
    np.testing.assert_allclose(ours.value, np.mean(evaluation.eval["precision"]), rtol=0, atol=1e-9)


def headline():
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    def from_dict(dataset):
        loaded = COCO()
        loaded.dataset = dataset
        loaded.createIndex()
        return loaded

    pair = study()
    return Race(
        lambda n_threads: fx.mean_average_precision(*pair, protocol="coco", n_threads=n_threads),
        [
            Peer("hotcoco", hotcoco_evaluator(*pair), same_map, goal=2),
            Peer("pycocotools", coco_evaluator(from_dict, COCOeval, *pair), same_map),
        ],
    )


def text_ids(*, from_arrays):
    """Images under 32 hexadecimal digits, as VinDr's are, and labels under names."""
    rng, numbered = np.random.default_rng(1), study()
    images = np.array(sorted(rng.bytes(16).hex() for _ in range(N_IMAGES)))
    labels = np.array(["", *NIH_14, "Other lesion"])

    def mean_ap(columns):
        def boxes():
            return [with_columns(side, **ids) for side, ids in zip(numbered, columns, strict=True)]

        made = boxes()
        return lambda n_threads: (
            fx.mean_average_precision(
                *(boxes() if from_arrays else made), n_threads=n_threads
            ).value
        )

    by_number = mean_ap([{"image": b.image, "label": b.label} for b in numbered])
    by_name = mean_ap([{"image": images[b.image], "label": labels[b.label]} for b in numbered])

    def agrees(ours, theirs):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)

    peer = Peer("fastcxr on integer ids", partial(by_number, 2), agrees, 1 / 1.5)
    return Race(by_name, [peer])


def summary():
    import hotcoco

    pair = study()
    dataset, results = coco_documents(*pair, range(N_IMAGES), range(1, N_LABELS + 1))

    def theirs():
        with contextlib.redirect_stdout(io.StringIO()):
            evaluation = hotcoco.COCOeval(loaded, found, "bbox")
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
        return evaluation.stats

    def agrees(scores, stats):
        values = np.nan_to_num([score.value for score in scores.values()], nan=-1)
        np.testing.assert_allclose(values, stats, rtol=0, atol=1e-9)

    loaded = hotcoco.COCO(dataset)
    found = loaded.loadRes(results)
    return Race(
        lambda n_threads: fx.coco_summary(*pair, n_threads=n_threads),
        [Peer("hotcoco", theirs, agrees, goal=2)],
    )


def resamples():
    pair = study()

    def ours(n_threads):
        score = fx.mean_average_precision(*pair, protocol="coco", n_threads=n_threads)
        return score.bootstrap(n_resamples=N_RESAMPLES, rng=0, n_threads=n_threads)

    repeated = Peer(
        "hotcoco, evaluated each time", hotcoco_evaluator(*pair), same_map, 150, N_RESAMPLES
    )
    return Race(ours, [repeated])


def long_job():
    pair = study()

    def ours(n_threads):
        score = fx.mean_average_precision(*pair, n_threads=n_threads)
        return score.bootstrap(n_resamples=10 * N_RESAMPLES, rng=0, n_threads=n_threads).replicates

    return against_one_thread(ours)


def comparison():
    import hotcoco

    truth, better = study()
    worse = better[np.arange(len(better)) % 3 > 0]
    evaluators = [hotcoco_evaluator(truth, model) for model in (worse, better)]
    evaluations, n_theirs = [run() for run in evaluators], 50

    def ours(n_threads):
        scores = [fx.mean_average_precision(truth, m, n_threads=n_threads) for m in (better, worse)]
        return fx.compare(*scores, n_resamples=N_RESAMPLES, rng=0, n_threads=n_threads)

    def same_difference(interval, result):
        np.testing.assert_allclose(interval.value, result["deltas"]["AP"], rtol=0, atol=1e-9)
        # Its few resamples give the spread only roughly.
        np.testing.assert_allclose(interval.standard_error, result["ci"]["AP"]["std_err"], rtol=0.5)

    def theirs():
        return hotcoco.compare(*evaluations, n_bootstrap=n_theirs)

    return Race(
        ours, [Peer("hotcoco compare", theirs, same_difference, scale=N_RESAMPLES / n_theirs)]
    )


RACES = [
    Entry("COCO mAP, 3,000 images and 150,000 detections", headline),
    Entry("That mAP with text ids and labels", partial(text_ids, from_arrays=False)),
    Entry("The same, with the making of its Boxes", partial(text_ids, from_arrays=True)),
    Entry("COCO's 12 figures of those detections", summary),
    Entry("1,000 resamples of that mAP", resamples),
    Entry("10,000 resamples of it", long_job),
    Entry("1,000 paired resamples of two models' mAP", comparison),
]
