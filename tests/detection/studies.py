"""Made-up boxes for the detection tests."""

import numpy as np
from hypothesis import strategies as st

import fastcxr as fx

IMAGES = [0, 1, 2, 3]
QUIET = "ignore::fastcxr.FastcxrWarning"


def as_boxes(records, **options):
    keys = {"image", "label", "score", "query", "crowd"} & set(records[0] if records else ())
    columns = {key: [record[key] for record in records] for key in keys}
    return fx.Boxes([record["box"] for record in records], format="xyxy", **columns, **options)


def _corners(unit):
    """On a coarse grid, so that IoUs often tie with each other and with thresholds."""
    start, size = st.integers(0, 3), st.integers(0, 7)
    return st.tuples(start, start, size, size).map(
        lambda b: [unit * b[0], unit * b[1], unit * (b[0] + b[2]), unit * (b[1] + b[3])]
    )


def true_boxes(unit=1, **fields):
    fields |= {"box": _corners(unit), "image": st.sampled_from(IMAGES[:3])}
    return st.lists(st.fixed_dictionaries(fields), min_size=1, max_size=12)


def predicted_boxes(unit=1, **fields):
    score = st.integers(0, 10).map(lambda tenths: tenths / 10) | st.floats(-2, 2)
    fields |= {"box": _corners(unit), "image": st.sampled_from(IMAGES), "score": score}
    return st.lists(st.fixed_dictionaries(fields), min_size=1, max_size=30)


def random_study(seed, n_images=30, labels=("Edema", "Mass", "Nodule"), crowds=0.0):
    """Lists of true and predicted boxes: near misses and false alarms, with untied scores."""
    rng = np.random.default_rng(seed)
    truth, predicted = [], []
    for image in range(n_images):
        for label in labels:
            place = {"image": image, "label": label}
            for _ in range(rng.choice([0, 0, 1, 1, 2, 3]) * (image % 5 > 0)):
                corner, size = rng.uniform(40, 150, 2), rng.uniform(20, 150, 2)
                box = np.concatenate([corner, corner + size])
                truth.append(place | {"box": box, "crowd": rng.random() < crowds})
                for _ in range(rng.integers(3)):
                    near = box + rng.uniform(-0.25, 0.25, 4) * np.tile(size, 2)
                    predicted.append(place | {"box": near, "score": rng.random() ** 0.5})
            for corner in rng.uniform(0, 250, (rng.integers(2), 2)):
                box = np.concatenate([corner, corner + 60])
                predicted.append(place | {"box": box, "score": rng.random()})
    return truth, predicted


def of_label(records, label):
    return [record for record in records if record["label"] == label]
