"""`fastcxr demo`: a generated study of the size of NIH's test set, scored from end to end."""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.types import Array
from fastcxr.cli.comparing import ComparingOptions
from fastcxr.cli.job import Job
from fastcxr.cli.options import ReadingOptions, without
from fastcxr.data.cohort import StudySample
from fastcxr.results.score import Score
from fastcxr.results.table import Table
from fastcxr.study.families.base import GivenScores, Scored, with_sample
from fastcxr.study.study import Study

N_IMAGES, N_PATIENTS, N_BOXES = 22_433, 6_187, 984
IMAGE_SIDE, MAP_SIDE = 1024, 7
MODEL = "synthetic"

_NOTICE = (
    "SYNTHETIC DATA: the images, patients, scores, boxes and maps are all generated, and say "
    "nothing about any real model."
)

# Made-up round figures: prevalence, the AUROC to aim for and, if there are boxes, their usual side.
_FINDINGS = {
    "Atelectasis": (0.11, 0.80, 260),
    "Cardiomegaly": (0.03, 0.90, 440),
    "Effusion": (0.12, 0.88, 280),
    "Infiltration": (0.18, 0.70, 330),
    "Mass": (0.05, 0.84, 240),
    "Nodule": (0.06, 0.77, 200),
    "Pneumonia": (0.01, 0.76, 320),
    "Pneumothorax": (0.05, 0.88, 260),
    "Consolidation": (0.04, 0.80, None),
    "Edema": (0.02, 0.89, None),
    "Emphysema": (0.02, 0.91, None),
    "Fibrosis": (0.02, 0.82, None),
    "Pleural Thickening": (0.03, 0.78, None),
    "Hernia": (0.003, 0.90, None),
}


class _Synthetic(NamedTuple):
    patient: Array  # (images,)
    truth: Array  # (images, findings)
    scores: Array
    box_image: Array  # (boxes,)
    box_finding: Array
    boxes: Array  # (boxes, 4) as cxcywh
    cams: Array  # (boxes, MAP_SIDE, MAP_SIDE)


def _generate(rng: np.random.Generator) -> _Synthetic:
    # A few patients have many images, which resemble each other: hence resampling by patient.
    visits = rng.gamma(0.4, size=N_PATIENTS)
    repeats = rng.choice(N_PATIENTS, N_IMAGES - N_PATIENTS, p=visits / visits.sum())
    patient = np.sort(np.concatenate([np.arange(N_PATIENTS), repeats]))

    def clustered() -> Array:
        of_patient, of_image = (
            rng.normal(size=(n, len(_FINDINGS))) for n in (N_PATIENTS, N_IMAGES)
        )
        noise: Array = 0.6 * of_patient[patient] + 0.8 * of_image
        return noise

    prevalence, auroc, side = zip(*_FINDINGS.values(), strict=True)
    quantile = np.vectorize(NormalDist().inv_cdf)
    truth = clustered() < quantile(prevalence)
    scores = (clustered() + truth * np.sqrt(2) * quantile(auroc)).astype(np.float32)

    boxed = [finding for finding, usual in enumerate(side) if usual]
    each = N_BOXES // len(boxed)
    finding = np.repeat(boxed, each)
    image = np.concatenate(
        [rng.choice(np.flatnonzero(truth[:, column]), each, False) for column in boxed]
    )
    size = np.array([side[column] for column in finding])[:, None] * rng.uniform(
        0.6, 1.4, (N_BOXES, 2)
    )
    centre = rng.uniform(size / 2, IMAGE_SIDE - size / 2)
    return _Synthetic(
        patient, truth, scores, image, finding, np.hstack([centre, size]), _cams(centre, size, rng)
    )


def _cams(centre: Array, size: Array, rng: np.random.Generator) -> Array:
    """A blob on noise: mostly near the box, and now and then far from it."""
    nodes = (np.arange(MAP_SIDE) + 0.5) * IMAGE_SIDE / MAP_SIDE
    error = rng.choice([20, 80, 400], (len(size), 1), p=[0.4, 0.35, 0.25])
    aim, spread = rng.normal(centre, error).clip(0, IMAGE_SIDE), 0.4 * size + 10
    across, down = np.exp(-0.5 * ((nodes - aim[..., None]) / spread[..., None]) ** 2).swapaxes(0, 1)
    blobs: Array = down[:, :, None] * across[:, None, :]
    return (blobs + rng.normal(0, 0.08, blobs.shape)).astype(np.float32)


@without(ReadingOptions, ComparingOptions, "adjust", "margin", "per_row")
def demo(job: Job) -> None:
    """Score a synthetic study of NIH's size: AUROC and T(IoU), with intervals by patient.

    It needs no files. The first run also compiles the kernels, which are then kept.

    \b
    Examples:
      fastcxr demo
      fastcxr demo --report demo.html
    """
    from fastcxr.classification.ranking.auroc import auroc
    from fastcxr.data.boxes import Boxes
    from fastcxr.localization import cam_overlap
    from fastcxr.localization.metrics.overlap import IOU_THRESHOLDS

    resampling = job.options.resampling.checked()
    job.say(
        f"Generating a synthetic study: {N_IMAGES:,} images of {N_PATIENTS:,} patients, "
        f"{len(_FINDINGS)} findings, and {N_BOXES} boxes with {MAP_SIDE} x {MAP_SIDE} maps."
    )
    made, names = _generate(np.random.default_rng(resampling.rng)), np.array(list(_FINDINGS))
    ranking = auroc(made.truth, made.scores, labels=names.tolist(), n_threads=resampling.n_threads)
    truth = Boxes(made.boxes, format="cxcywh", image=made.box_image, label=names[made.box_finding])
    overlap = cam_overlap(truth, made.cams, image_size=IMAGE_SIDE, n_threads=resampling.n_threads)
    accuracy = [overlap.accuracy(threshold) for threshold in IOU_THRESHOLDS]

    def table_of(scores: list[Score], patients: Array) -> Table:
        described = [with_sample(score, StudySample(None, patients)) for score in scores]
        data = GivenScores(scored=Scored({MODEL: described}))
        return Study(data=data, resampling=resampling, progress=job.options.progress).run()

    tables = [table_of([ranking], made.patient), table_of(accuracy, made.patient[made.box_image])]

    def figures() -> Iterator[tuple[str, Any]]:
        from fastcxr.plot.report_cases import overlap_figures

        return overlap_figures(overlap, made.cams, MODEL)

    table = Table.concat(tables).with_settings(synthetic=True).with_notes(_NOTICE)
    job.emit(table, figures=figures, title="A synthetic study")
