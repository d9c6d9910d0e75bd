"""Slow, obvious versions of the detection metrics. A box is a dict; its "box" holds corners."""

import contextlib
import io

import numpy as np

from tests.conftest import optional


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    return shared / (area(a) + area(b) - shared) if shared else 0.0


def outcomes(truth, predicted, overlap, *, best_of_all=False):
    """(score, "hit" | "extra" | "false") by falling score. `overlap` gives None for a miss."""
    taken, results = set(), []
    for found in sorted(predicted, key=lambda box: (-box["score"], box["image"])):
        near = [
            (value, at)
            for at, true in enumerate(truth)
            if (true["image"], true.get("query")) == (found["image"], found.get("query"))
            and (value := overlap(found["box"], true["box"])) is not None
        ]
        eligible = [max(near, key=lambda pair: pair[0])] if best_of_all and near else near
        free = [pair for pair in eligible if pair[1] not in taken]
        taken.update([max(free)[1]] if free else [])
        results.append((found["score"], "hit" if free else "extra" if near else "false"))
    return results


def above(threshold):
    return lambda a, b: iou(a, b) if iou(a, b) > threshold else None


def average_precision(truth, predicted, threshold, *, best_of_all=False, points=None):
    results = outcomes(truth, predicted, above(threshold), best_of_all=best_of_all)
    hits = np.cumsum([kind == "hit" for _, kind in results])
    precision, recall = hits / np.arange(1, len(hits) + 1), hits / len(truth)
    every_box = np.arange(1, len(truth) + 1) / len(truth)
    grid = np.linspace(0, 1, points) if points else every_box
    return np.mean([precision[recall >= point].max(initial=0) for point in grid])


def centre_inside(a, b):
    x, y = (a[0] + a[2]) / 2, (a[1] + a[3]) / 2
    return iou(a, b) if b[0] <= x < b[2] and b[1] <= y < b[3] else None


def froc_points(truth, predicted, n_images, overlap, false_kinds):
    results, points = outcomes(truth, predicted, overlap), [(0.0, 0.0)]
    for cutoff in sorted({score for score, _ in results}, reverse=True):
        kinds = [kind for score, kind in results if score >= cutoff]
        point = sum(map(kinds.count, false_kinds)) / n_images, kinds.count("hit") / len(truth)
        points += [point] * (point != points[-1])
    return points


def sensitivity_at(points, rate):
    x, y = max(point for point in points if point[0] <= rate)
    if later := [point for point in points if point[0] > rate]:
        y += (later[0][1] - y) * (rate - x) / (later[0][0] - x)
    return y


def rsna_score(truth, predicted):
    scores = []
    for image in {box["image"] for box in truth + predicted}:
        true, found = (
            [box for box in side if box["image"] == image] for side in (truth, predicted)
        )
        for percent in range(40, 80, 5):
            hits = [kind for _, kind in outcomes(true, found, above(percent / 100))].count("hit")
            scores.append(hits / (len(true) + len(found) - hits))
    return np.mean(scores)


def painted_iou(truth, predicted, cutoff, cells):
    """Summed intersections over summed unions. `cells` turns a box into a range of the grid."""
    shared = either = 0
    for pair in {(box["image"], box["query"]) for box in truth + predicted}:
        masks = np.zeros((2, 1024, 1024), bool)
        for mask, side in zip(masks, (truth, predicted), strict=True):
            for box in side:
                if (box["image"], box["query"]) == pair and box.get("score", 1) > cutoff:
                    left, top, right, bottom = cells(box["box"])
                    mask[top:bottom, left:right] = True
        shared += np.count_nonzero(masks[0] & masks[1])
        either += np.count_nonzero(masks[0] | masks[1])
    return shared / max(either, 1)


def coco_documents(truth, predicted, images, labels):
    """The annotations and the results, from two `Boxes` with integer ids."""

    def records(boxes, **columns):
        columns |= {"image_id": boxes.image, "category_id": boxes.label, "bbox": boxes.xywh}
        rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    annotations = records(
        truth,
        id=np.arange(1, len(truth) + 1),
        iscrowd=np.zeros(len(truth), int) if truth.crowd is None else truth.crowd.astype(int),
        area=truth.xywh[:, 2:].prod(axis=1) if truth.area is None else truth.area,
    )
    dataset = {
        "info": {},
        "images": [{"id": int(image), "width": 1024, "height": 1024} for image in images],
        "categories": [{"id": int(label), "name": str(label)} for label in labels],
        "annotations": annotations,
    }
    return dataset, records(predicted, score=predicted.score)


def pycocotools_evaluation(dataset, results):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = optional("pycocotools.coco").COCO()
        truth.dataset = dataset
        truth.createIndex()
        evaluation = optional("pycocotools.cocoeval").COCOeval(
            truth, truth.loadRes(results), "bbox"
        )
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation
