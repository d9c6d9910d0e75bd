"""Draws the README's picture from synthetic data: python docs/images/overview.py"""

from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

import fastcxr as fx
from fastcxr import plot

FINDINGS = ["Atelectasis", "Cardiomegaly", "Effusion", "Mass", "Nodule", "Pneumothorax"]
N_IMAGES = 3000


def main() -> None:
    rng = np.random.default_rng(0)
    patient = rng.integers(0, N_IMAGES // 3, N_IMAGES)
    truth = rng.random((N_IMAGES, len(FINDINGS))) < [0.12, 0.04, 0.12, 0.05, 0.06, 0.05]
    noise = rng.normal(size=truth.shape) + rng.normal(size=truth.shape)[patient]
    signal = truth * [1.7, 2.5, 2.3, 1.9, 1.4, 2.2]
    scores = {"Model A": signal + noise, "Model B": 1.3 * signal + noise}
    intervals = {
        name: fx.auroc(truth, risks, labels=FINDINGS).bootstrap(groups=patient, rng=0)
        for name, risks in scores.items()
    }
    curves = {
        name: fx.roc_curve(truth, risks, labels=FINDINGS)["Mass"].bootstrap(groups=patient, rng=0)
        for name, risks in scores.items()
    }
    y, x = np.mgrid[:7, :7]
    cams = np.exp(-((y - 2.6) ** 2 + (x - 4.3) ** 2) / 1.8) + 0.15 * rng.random((1, 7, 7))
    box = fx.Boxes([[570, 310, 270, 290]], format="xywh", label="Mass")
    overlap = fx.cam_overlap(box, cams, image_size=(1024, 1024))

    figure = Figure(figsize=(10, 3.3), dpi=150, layout="constrained")
    left, middle, right = figure.subfigures(1, 3, width_ratios=(1.55, 1.1, 0.95))
    plot.forest(intervals, ax=left.add_subplot())
    plot.roc(curves, ax=middle.add_subplot(box_aspect=1))
    plot.cam(overlap, cams, ax=right.add_subplot())
    figure.supxlabel("Synthetic data: no real patient or model", size="small", color="0.35")
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    picture.quantize(256).save(Path(__file__).with_suffix(".png"), optimize=True)


if __name__ == "__main__":
    main()
