"""Time every public function and command, small and large, in each container that it accepts.

python -m benchmarks.sweep                                 # everything
python -m benchmarks.sweep classification detection        # some parts
python -m benchmarks.sweep classification --only 'auroc pandas' --size large

Times are CPU time on one thread. The races are what we tune to; this finds what they miss.
"""

import argparse
import contextlib
import inspect
import io
import os
import shlex
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure

import fastcxr as fx
from fastcxr.cli.app import COMMANDS, build_app
from fastcxr.data.metrics import REGISTRY

SIZES = ("small", "large")
RACED_ELSEWHERE = {"patch_sklearn", "unpatch_sklearn", "sklearn_is_patched", "sklearn_report"}
RACED_ELSEWHERE |= {"fastcxr run", "fastcxr demo"}
FINDINGS = ["Atelectasis", "Cardiomegaly", "Edema", "Mass", "Nodule", "Pneumonia", "Pneumothorax"]
SECONDS_PER_CALL = 0.01  # a quicker call is repeated, and its best time counts


class Call(NamedTuple):
    name: str
    given: str  # the container, or what else sets this call apart
    run: Callable[[], Any]
    numpy: Callable[[], Any] | None = None  # what a user would write instead


def ids(prefix, numbers):
    return np.array([f"{prefix}{number:06d}" for number in numbers], object)


def registered(family):
    """The family's functions and methods in the registry, so that a new metric is swept too."""
    entries = (entry for entry in REGISTRY.values() if entry.family == family)
    return {entry.function.__qualname__: entry.function for entry in entries}


def takes(function, parameter):
    return parameter in inspect.signature(function).parameters


def with_interval(name, function, /, *arguments, **keywords):
    def run():
        found = function(*arguments, **keywords)
        for result in found.values() if isinstance(found, dict) else [found]:
            result.bootstrap(rng=0)

    return Call(name, "with an interval", run)


def command(line):
    arguments = shlex.split(line)

    def run():
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            build_app(arguments)(arguments, standalone_mode=False)

    return Call(f"fastcxr {arguments[0]}", "files", run)


def drawn(function, *arguments):
    return Call(f"plot.{function.__name__}", "", lambda: function(*arguments, ax=Figure()))


def labels_and_scores(size):
    """Truth, two models' probabilities and patients, which are also written to files."""
    rng, n_rows = np.random.default_rng(1), 400 if size == "small" else 20_000
    shape = n_rows, len(FINDINGS)
    truth = (rng.random(shape) < np.linspace(0.05, 0.3, shape[1])).astype(np.int64)
    models = [1 / (1 + np.exp(1.5 - gain * truth - rng.normal(size=shape))) for gain in (1.4, 1.6)]
    patient = rng.integers(0, n_rows // 3, n_rows)
    index = pd.Index(ids("image", range(n_rows)), name="image_id")
    table = pd.DataFrame(truth, index, FINDINGS).assign(patient_id=ids("p", patient))
    table.assign(sex=np.where(patient % 2, "F", "M")).to_csv("labels.csv")
    for name, scores in zip(("old", "new"), models, strict=True):
        pl.DataFrame(scores, FINDINGS).with_columns(image_id=index.to_numpy(str)).write_csv(
            f"{name}.csv"
        )
    return truth, models, patient, index


def numpy_auroc(truth, scores):
    ranks = scores.argsort(axis=0).argsort(axis=0) + 1
    positives = truth.sum(axis=0)
    wins = (ranks * truth).sum(axis=0) - positives * (positives + 1) / 2
    return (wins / positives / (len(truth) - positives)).mean()


def numpy_average_precision(truth, scores):
    hits = np.take_along_axis(truth, (-scores).argsort(axis=0), axis=0)
    precision = hits.cumsum(axis=0) / np.arange(1, len(hits) + 1)[:, None]
    return ((precision * hits).sum(axis=0) / hits.sum(axis=0)).mean()


def numpy_calibration_error(truth, scores):
    pairs = zip(truth.T, scores.T, strict=True)
    return np.mean([abs(np.bincount((p * 10).astype(int), y - p)).sum() / len(y) for y, p in pairs])


NUMPY_OF_LABELS = {
    "auroc": numpy_auroc,
    "average_precision": numpy_average_precision,
    "calibration_error": numpy_calibration_error,
    "brier": lambda y, p: ((y - p) ** 2).mean(),
    "accuracy": lambda y, p: (y == p).mean(),
    "exact_match": lambda y, p: (y == p).all(axis=1).mean(),
    "sensitivity": lambda y, p: ((y & p).sum(axis=0) / y.sum(axis=0)).mean(),
    "ppv": lambda y, p: ((y & p).sum(axis=0) / p.sum(axis=0)).mean(),
    "f1": lambda y, p: (2 * (y & p).sum(axis=0) / (y + p).sum(axis=0)).mean(),
}


def classification(size):
    truth, (scores, _), _, index = labels_and_scores(size)
    containers = {
        "arrays": np.asarray,
        "lists": np.ndarray.tolist,
        "pandas": lambda values: pd.DataFrame(values, columns=FINDINGS),
        "pandas, text ids": lambda values: pd.DataFrame(values, index, FINDINGS),
        "Polars": lambda values: pl.DataFrame(values, FINDINGS),
    }
    decisions = (scores > 0.4).astype(np.int64)
    held = {name: [*map(hold, (truth, scores, decisions))] for name, hold in containers.items()}
    cohort = fx.io.read_labels("labels.csv", "old.csv")
    functions = registered("classification") | {"choose_thresholds": fx.choose_thresholds}
    regions = [values[:, :6].reshape(-1, 3, 2) for values in (truth, scores)]
    yield Call("region_auroc", "arrays", partial(functions.pop("region_auroc"), *regions))
    yield with_interval("region_auroc", fx.region_auroc, *regions)
    for name, function in functions.items():
        decides = takes(function, "y_pred")
        for given, (y_true, y_score, y_pred) in held.items():
            sides = y_true, y_pred if decides else y_score
            plain = NUMPY_OF_LABELS.get(name)
            numpy = plain and (lambda plain=plain, sides=sides: plain(*map(np.asarray, sides)))
            yield Call(name, given, partial(function, *sides), numpy)
        cut = {"threshold": 0.4} if decides else {}
        yield Call(name, "cohort", partial(function, cohort, **cut))
        if function is not fx.choose_thresholds:
            yield with_interval(name, function, cohort, **cut)
    yield drawn(fx.plot.roc, fx.roc_curve(cohort))
    yield drawn(fx.plot.precision_recall, fx.precision_recall_curve(cohort))
    yield drawn(fx.plot.reliability, fx.reliability_curve(cohort))
    yield drawn(fx.plot.decision_curve, fx.net_benefit(cohort))
    for given, read in {"files": str, "pandas": pd.read_csv, "Polars": pl.read_csv}.items():
        tables = read("labels.csv"), read("old.csv")
        yield Call("io.read_labels", given, partial(fx.io.read_labels, *tables))
    yield command("classify labels.csv old.csv new.csv --by sex")


def numpy_bootstrap(values):
    rng = np.random.default_rng(0)
    means = [values[rng.integers(0, len(values), len(values))].mean() for _ in range(1000)]
    return np.quantile(means, [0.025, 0.975])


def studies(size):
    truth, models, patient, _ = labels_and_scores(size)
    old, new = (fx.auroc(truth, scores) for scores in models)
    both, values = {"old": old, "new": new}, models[0][:, 0].copy()
    text = ids("p", patient)
    patients = {"arrays": patient, "lists": patient.tolist(), "text ids": text}
    patients |= {"pandas": pd.Series(text), "Polars": pl.Series(text.tolist())}
    part = np.where(patient % 5, "train", "test")
    for given, groups in patients.items():
        yield Call("Score.bootstrap", given, partial(old.bootstrap, groups=groups, rng=0))
        yield Call("compare", given, partial(fx.compare, new, old, groups=groups, rng=0))
        yield Call("delong", given, partial(fx.delong, new, old, groups=groups))
        yield Call("split_by_patient", given, partial(fx.split_by_patient, groups, folds=5, rng=0))

        def leaks(groups=groups):
            return set(np.asarray(groups)[part == "train"]) & set(
                np.asarray(groups)[part == "test"]
            )

        yield Call("leaking_patients", given, partial(fx.leaking_patients, groups, part), leaks)
    stratified = partial(fx.split_by_patient, patient, folds=5, y_true=truth, rng=0)
    yield Call("split_by_patient", "with labels", stratified)
    yield Call("Score.by", "text ids", partial(old.by, part))
    counts = np.random.default_rng(0).integers(0, 3, (50, len(truth)))
    yield Call("Score.reweight", "arrays", partial(old.reweight, counts))
    yield Call("evaluate", "", partial(fx.evaluate, both, groups=patient, rng=0))
    yield Call("evaluate", "with subgroups", partial(fx.evaluate, both, by={"part": part}, rng=0))
    yield Call("rank", "", partial(fx.rank, both, groups=patient, rng=0))
    yield Call("mrmc", "", partial(fx.mrmc, both))
    yield with_interval("mean", fx.mean, both, over="runs")
    yield with_interval("combine", fx.combine, np.subtract, new, old, name="gain")
    sums = models[0][:, :2], lambda sums: sums[..., 0] / sums[..., 1]
    yield with_interval("from_sums", fx.from_sums, *sums, name="ratio")
    by_hand = partial(numpy_bootstrap, values)
    yield with_interval("from_values", fx.from_values, values, name="x")._replace(numpy=by_hand)
    any_function = partial(fx.bootstrap, np.mean, values, n_resamples=1000, rng=0)
    yield Call("bootstrap", "arrays", any_function, by_hand)
    table = fx.evaluate(both, rng=0)
    for name in ("to_text", "to_latex", "methods"):
        yield Call(f"Table.{name}", "", getattr(table, name))
    yield drawn(fx.plot.forest, table)
    yield Call("plot.report", "", partial(fx.plot.report, table, "report.html"))
    cases = range(len(truth) // 10)
    ratings = [
        (reader, arm, case, truth[case, -1], models[arm][case + reader, -1])
        for reader, arm, case in product(range(5), range(2), cases)
    ]
    columns = ["reader", "treatment", "case", "truth", "rating"]
    pd.DataFrame(ratings, columns=columns).to_csv("ratings.csv", index=False)
    yield command("mrmc ratings.csv")
    yield command("describe labels.csv --by sex")
    yield command("split labels.csv --folds 5")
    sites = (f"--site {sex}='labels.csv old.csv --where sex={sex}'" for sex in "FM")
    yield command(f"sites classify {' '.join(sites)}")


def corners(rng, n_boxes, side):
    low = rng.uniform(0, 0.6 * side, (n_boxes, 2))
    return np.hstack([low, low + rng.uniform(0.1 * side, 0.4 * side, (n_boxes, 2))]).round()


def write_boxes(path, coords, **columns):
    table = pd.DataFrame(coords, columns=["x_min", "y_min", "x_max", "y_max"])
    table.assign(**columns).to_csv(path, index=False)


def numpy_iou(first, second):
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    shared = (high - low).clip(0).prod(axis=-1)
    areas = sum((boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (first, second))
    return shared / (areas - shared)


def numpy_dice(truth, masks):
    count, pairs = np.count_nonzero, zip(truth, masks, strict=True)
    return np.mean([2 * count(true & mask) / (count(true) + count(mask)) for true, mask in pairs])


def numpy_cnr(truth, maps):
    parts = [(each[true], each[~true]) for true, each in zip(truth, maps, strict=True)]
    return np.mean([abs(a.mean() - b.mean()) / np.sqrt(a.var() + b.var()) for a, b in parts])


def localization(size):
    rng, (n_maps, side) = np.random.default_rng(2), (12, 128) if size == "small" else (60, 320)
    true, found = corners(rng, n_maps, side), corners(rng, n_maps, side)
    images, axis = ids("image", range(n_maps)), np.arange(side, dtype=np.float32)
    truth = np.zeros((n_maps, side, side), bool)
    maps = np.empty(truth.shape, np.float32)
    for row, (left, top, right, bottom) in enumerate(true.astype(int)):
        truth[row, top:bottom, left:right] = True
        maps[row] = np.exp(-np.hypot(axis - right, axis[:, None] - bottom) / (side / 4))
    masks, coarse = maps > 0.5, np.ascontiguousarray(maps[:, :: side // 16, :: side // 16])
    boxes = fx.Boxes(true, format="xyxy", image=images, label="Mass")
    sized = {"image_size": side}
    public = (getattr(fx, name) for name in fx.__all__)
    functions = registered("localization") | {
        function.__name__: function
        for function in filter(inspect.isfunction, public)
        if takes(function, "masks") or takes(function, "cams")
    }
    overlap = fx.cam_overlap(boxes, coarse, region="largest_box", **sized)
    results = {"Overlap": overlap, "SurfaceDistances": fx.surface_distances(truth, masks)}
    plain = {
        "mask_overlap": partial(numpy_dice, truth, masks),
        "cam_overlap": lambda: numpy_dice(truth, (each >= 0.5 * each.max() for each in maps)),
        "cnr": partial(numpy_cnr, truth, maps),
    }
    for name, function in functions.items():
        if "." in name:
            at = [0.3] if name.endswith(("accuracy", "false_positives", "surface_dice")) else []
            yield with_interval(name, function, results[name.partition(".")[0]], *at)
        else:
            given, numpy = masks if takes(function, "masks") else maps, plain.get(name)
            if function is not fx.max_box_accuracy:  # whose truth is boxes
                yield Call(name, "arrays", partial(function, truth, given), numpy)
                yield Call(name, "lists", partial(function, list(truth), list(given)), numpy)
            by_id = dict(zip(images, given, strict=True))
            yield Call(name, "text ids", partial(function, boxes, by_id, **sized))
            yield Call(name, "against boxes", partial(function, boxes, given, **sized))
            if given is maps:
                yield Call(name, "16 x 16 maps", partial(function, boxes, coarse, **sized))
    predicted = fx.Boxes(found, format="xyxy", image=images, label="Mass")
    by_hand = partial(numpy_iou, true, found)
    yield Call("box_overlap", "text ids", partial(fx.box_overlap, boxes, predicted), by_hand)
    points = {image: [[side // 2, side // 2]] for image in images}
    yield Call("point_hit_rate", "text ids", partial(fx.point_hit_rate, boxes, points, **sized))
    yield drawn(fx.plot.accuracy, overlap.accuracy([0.1, 0.3, 0.5]))
    yield drawn(fx.plot.cam, overlap, coarse)
    write_boxes("regions.csv", true, image_id=images, label="Mass")
    np.savez("maps.npz", **dict(zip(images, coarse, strict=True)))
    os.mkdir("masks")
    for image, mask in zip(images, truth, strict=True):
        np.save(f"masks/{image}.npy", mask)
    yield Call("io.read_maps", "files", partial(fx.io.read_maps, "maps.npz", boxes))
    yield Call("io.read_masks", "files", partial(fx.io.read_masks, "masks"))
    yield command(f"localize regions.csv maps.npz --image-size {side}")


def detection(size):
    rng, n_images = np.random.default_rng(3), 50 if size == "small" else 2000
    true, label = corners(rng, 2 * n_images, 1024), rng.integers(0, len(FINDINGS), 2 * n_images)
    image = np.arange(len(true)) // 2
    near = np.repeat(np.arange(len(true)), 10)
    found, score = true[near] + rng.uniform(0, 45, (len(near), 4)), rng.random(len(near))
    names, images = np.array(FINDINGS, object)[label], ids("image", image)
    write_boxes("true.csv", true, image_id=images, label=names)
    write_boxes("found.csv", found, image_id=images[near], label=names[near], score=score)

    def boxes(image, label):
        truth = fx.Boxes(true, format="xyxy", image=image, label=label)
        return truth, fx.Boxes(
            found, format="xyxy", image=image[near], label=label[near], score=score
        )

    def by_image(**columns):
        parts = [np.split(values, n_images) for values in columns.values()]
        return [dict(zip(columns, each, strict=True)) for each in zip(*parts, strict=True)]

    lists = (
        by_image(boxes=true, labels=label),
        by_image(boxes=found, labels=label[near], scores=score),
    )
    containers = {"arrays": boxes(image, label), "text ids": boxes(images, names), "lists": lists}
    truth, predicted = containers["arrays"]
    functions = registered("detection")
    functions["grounding_iou"] = partial(fx.grounding_iou, image_size=1100)
    for name, function in functions.items():
        for given, sides in containers.items():
            yield Call(name, given, partial(function, *sides))
        yield with_interval(name, function, truth, predicted)
    yield Call("Boxes", "arrays", partial(boxes, image, label))
    yield Call("Boxes", "text ids", partial(boxes, images, names))
    yield Call("merge_boxes", "arrays", partial(fx.merge_boxes, predicted))
    some = fx.Boxes(true[:500], format="xyxy")
    by_hand = partial(numpy_iou, true[:500, None], true[:500])
    yield Call("box_iou", "arrays", partial(fx.box_iou, some, some), by_hand)
    yield drawn(fx.plot.froc, fx.froc_curve(truth, predicted))
    yield Call("io.read_boxes", "files", partial(fx.io.read_boxes, "found.csv"))
    yield command("detect true.csv found.csv")


def graph_of(report):
    entities = (
        {"tokens": word, "label": "OBS-DP", "relations": []} for word in report.split()[:15]
    )
    return {"entities": {str(key): entity for key, entity in enumerate(entities)}}


def text(size):
    rng, n_reports = np.random.default_rng(4), 50 if size == "small" else 2000
    letters = rng.choice(list("aeioulnrst"), (1500, 6))
    words, frequency = ["".join(word) for word in letters], 1 / np.arange(1, 1501)
    drawn_words = rng.choice(words, (2, n_reports, 50), p=frequency / frequency.sum())
    sides = [[" ".join(report) + " ." for report in side] for side in drawn_words]
    studies = ids("s", range(n_reports))
    containers = {"lists": list, "arrays": np.array, "pandas": pd.Series, "Polars": pl.Series}
    containers["text ids"] = lambda reports: dict(zip(studies, reports, strict=True))
    for name in ("bleu", "rouge", "cider", "meteor", "report_scores"):
        for given, hold in containers.items():
            yield Call(name, given, partial(getattr(fx, name), *map(hold, sides)))
        yield with_interval(name, getattr(fx, name), *sides)
    graphs = [list(map(graph_of, side)) for side in sides]
    yield Call("radgraph_f1", "lists", partial(fx.radgraph_f1, *graphs))
    labels = (rng.random((2, n_reports, 14)) < 0.2).astype(int)
    for given, held in {"arrays": labels, "lists": labels.tolist()}.items():
        yield Call("report_f1", given, partial(fx.report_f1, *held, labels="chexbert"))
    yield with_interval("report_f1", fx.report_f1, *labels, labels="chexbert")
    for path, reports in zip(("references.csv", "generated.csv"), sides, strict=True):
        pd.DataFrame({"study_id": studies, "report": reports}).to_csv(path, index=False)
    read = partial(fx.io.read_reports, "references.csv", "generated.csv")
    yield Call("io.read_reports", "files", read)
    yield command("reports references.csv generated.csv")


PARTS = {part.__name__: part for part in (classification, studies, localization, detection, text)}


def public_names():
    names = {f"fastcxr {name}" for name in COMMANDS}
    names |= {entry.function.__qualname__ for entry in REGISTRY.values() if entry.function}
    for prefix, module in {"": fx, "io.": fx.io, "plot.": fx.plot}.items():
        names |= {prefix + n for n in module.__all__ if inspect.isfunction(getattr(module, n))}
    return names - RACED_ELSEWHERE


def milliseconds(call):
    """The best of at least two calls, since the first may load kernels."""
    times = []
    while len(times) < 2 or sum(times) < SECONDS_PER_CALL:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def line_of(call, size, first_times):
    """A call's time, against that of its first container and that of NumPy."""
    ours = milliseconds(call.run)
    first_given, first = first_times.setdefault(call.name, (call.given, ours))
    line = f"{call.name:30}{call.given:18}{size:6}{ours:10.2f} ms"
    if call.given != first_given:
        line += f"{ours / first:8.1f}x the time of {first_given or 'the first'}"
    if call.numpy:
        ratio = milliseconds(call.numpy) / ours
        line += f"   {ratio:.2f}x NumPy's speed" + ("   LOSES" if ratio < 1 else "")
    return line


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    parser.add_argument("--only", default="", metavar="WORDS", help="the calls with all of them")
    parser.add_argument("--size", choices=SIZES)
    options = parser.parse_args()
    os.environ["FASTCXR_NUM_THREADS"] = "1"
    warnings.simplefilter("ignore", fx.FastcxrWarning)
    missing = public_names()
    for part, size in product(options.parts or PARTS, [options.size] if options.size else SIZES):
        first_times = {}
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            for call in PARTS[part](size):
                missing.discard(call.name)
                if all(word in f"{call.name} {call.given}" for word in options.only.split()):
                    print(line_of(call, size, first_times), flush=True)
    if missing and not options.parts:
        raise SystemExit(f"The sweep lacks {', '.join(sorted(missing))}.")


if __name__ == "__main__":
    main()
