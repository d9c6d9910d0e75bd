"""Reading labels and scores from disk, and `fastcxr classify` as a whole process."""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.testing import assert_array_equal

from benchmarks.race import DATA, Entry, Peer, Race
from fastcxr.data.findings import CHEXPERT_14
from fastcxr.io import read_labels

MIMIC_PATIENTS, MIMIC_STUDIES, MIMIC_IMAGES = 65_379, 227_827, 377_110
MOST_GROWTH = 13
MOST_MEGABYTES = 2000  # at ten times the rows

POINT_VALUES = """
import sys
import pandas as pd
from sklearn.metrics import roc_auc_score

entries = pd.read_csv(sys.argv[1], index_col=0, usecols=["Image Index", "Finding Labels"])
scores = pd.read_csv(sys.argv[2], index_col=0)
findings = entries["Finding Labels"].loc[scores.index]
for column in scores:
    name = column.removeprefix("prob_")
    print(name, roc_auc_score(findings.str.contains(name, regex=False), scores[column]))
"""
# A child inherits its parent's peak, so a small process stands between them.
WITH_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments) -> str:
    return subprocess.check_output([sys.executable, *map(str, arguments)], text=True)


def classify(n_threads: int, *arguments) -> list:
    options = ["--n-threads", n_threads, "--format", "json", "--quiet"]
    return ["-m", "fastcxr", "classify", *arguments, *options]


def nih_model_a() -> Race:
    files = DATA / "nih/Data_Entry_2017_v2020.csv.gz", DATA / "nih/model_a_preds.csv"

    def agrees(ours, theirs):
        result = json.loads(ours)
        assert result["settings"]["group_name"] == "patient"
        values = {row["label"]: row["value"] for row in result["rows"] if row["label"]}
        expected = {name: float(value) for name, value in map(str.split, theirs.splitlines())}
        assert values.keys() == expected.keys()
        assert all(abs(values[name] - expected[name]) < 1e-12 for name in expected)

    script = partial(python, "-c", POINT_VALUES, *files)
    return Race(
        lambda n_threads: python(*classify(n_threads, *files, "--n-resamples", 2000)),
        [Peer("pandas and scikit-learn, no intervals", script, agrees, goal=2)],
    )


def write_like_mimic(folder: Path, times: int) -> list:
    """Made-up labels for each study, scores for each image, and the table that links them."""
    rng = np.random.default_rng(0)
    n_studies, n_images = MIMIC_STUDIES * times, MIMIC_IMAGES * times
    subject = 10**7 + np.sort(rng.integers(0, MIMIC_PATIENTS * times, n_studies))
    study = 5 * 10**7 + rng.permutation(n_studies)
    study_of = np.sort(np.r_[:n_studies, rng.integers(0, n_studies, n_images - n_studies)])
    image = pl.Series("dicom_id", rng.permutation(n_images)).cast(pl.String).str.pad_start(44, "f")
    labels, scores = {"subject_id": subject, "study_id": study}, {"dicom_id": image}
    for name in sorted(CHEXPERT_14):
        label = rng.choice(np.float32([1, 0, -1, np.nan]), n_studies, p=[0.15, 0.1, 0.03, 0.72])
        logit = rng.standard_normal(n_images, np.float32) + (label == 1)[study_of] - 2
        labels[name], scores[name] = label, 1 / (1 + np.exp(-logit))
    links = {"dicom_id": image, "subject_id": subject[study_of], "study_id": study[study_of]}
    paths = [folder / f"{name}_{times}.csv" for name in ("labels", "scores", "metadata")]
    pl.DataFrame(labels, nan_to_null=True).write_csv(paths[0])
    pl.DataFrame(scores)[rng.permutation(n_images)].write_csv(paths[1])
    pl.DataFrame(links).write_csv(paths[2])
    return [*paths[:2], "--metadata", paths[2]]


def reading_mimic() -> Race:
    folder = tempfile.TemporaryDirectory()
    labels, scores, _, links = write_like_mimic(Path(folder.name), 1)

    def ours(n_threads, _kept_alive=folder):
        return read_labels(labels, scores, metadata=links)

    def read_and_join():
        by_image = pl.read_csv(scores).join(pl.read_csv(links), on="dicom_id")
        return by_image.join(pl.read_csv(labels), on="study_id", suffix=" label")

    def agrees(cohort, joined):
        highest = joined.group_by("study_id").agg(pl.col("Edema").max())["Edema"]
        [of_model] = cohort.y_score.values()
        assert_array_equal(np.sort(of_model[:, cohort.labels.index("Edema")]), highest.sort())

    return Race(ours, [Peer("Polars' read and join, no checks", read_and_join, agrees, 1 / 1.5)])


class Run(NamedTuple):
    studies: int
    megabytes: float  # the most that was resident


def ten_times_mimic() -> Race:
    folder = tempfile.TemporaryDirectory()
    files = {times: write_like_mimic(Path(folder.name), times) for times in (1, 10)}

    def run(times, n_threads, _kept_alive=folder):
        command = classify(n_threads, *files[times], "--uncertain", "negative")
        output = python("-Sc", WITH_PEAK, sys.executable, *command, "--n-resamples", 200)
        result, _, peak = output.rstrip().rpartition("\n")
        unit = 1 if sys.platform == "darwin" else 1024
        return Run(json.loads(result)["rows"][0]["n"], int(peak) * unit / 1e6)

    def agrees(large, small):
        assert (small.studies, large.studies) == (MIMIC_STUDIES, 10 * MIMIC_STUDIES)
        assert large.megabytes <= MOST_GROWTH * small.megabytes

    run(1, 2)  # compiling would raise the smaller peak
    small, large = (run(times, 2).megabytes for times in files)
    if large > MOST_MEGABYTES:
        print(f"    Above {MOST_MEGABYTES:,} MB at ten times MIMIC.")
    name = f"fastcxr on MIMIC's rows (resident: {small:,.0f} MB, and {large:,.0f} MB at ten times)"
    return Race(partial(run, 10), [Peer(name, partial(run, 1, 2), agrees, goal=1 / MOST_GROWTH)])


RACES = [
    Entry("classify on NIH model A, 2,000 patient resamples", nih_model_a),
    Entry("read_labels on CSVs of MIMIC's size", reading_mimic),
    Entry("classify on ten times MIMIC's rows, 200 patient resamples", ten_times_mimic),
]
