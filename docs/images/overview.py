"""Draws the README's picture from synthetic data: python docs/images/overview.py"""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import fastcxr as fx
from fastcxr import plot

FINDINGS = ["Cardiomegaly", "Edema", "Effusion", "Pneumothorax", "Atelectasis", "Nodule"]

rng = np.random.default_rng(0)
patient = rng.integers(0, 900, 3000)
truth = (rng.random((900, 6)) < 0.08)[patient]
noise = 0.6 * rng.normal(size=(900, 6))[patient] + 0.8 * rng.normal(size=(2, 3000, 6))
skill = np.linspace(1.8, 0.9, 6)
models = {"Model A": truth * skill + noise[0], "Model B": truth * (skill + 0.4) + noise[1]}
by_patient = {"groups": patient, "rng": 0}

figure = Figure(figsize=(9.4, 2.9), layout="constrained")
left, middle, right = figure.subplots(1, 3, width_ratios=[1.05, 1, 1.02])
aucs = {name: fx.auroc(truth, scores, labels=FINDINGS) for name, scores in models.items()}
plot.forest({name: auc.bootstrap(**by_patient) for name, auc in aucs.items()}, ax=left)
curves = {name: fx.roc_curve(truth, scores, labels=FINDINGS) for name, scores in models.items()}
banded = {name: curve["Effusion"].bootstrap(**by_patient) for name, curve in curves.items()}
plot.roc(banded, readers={"Reader": (0.78, 0.9)}, ax=middle)

y, x = np.mgrid[:14, :14]
cam = np.exp(-((x - 9) ** 2 / 9 + (y - 8.6) ** 2 / 7))[None] + 0.15 * rng.random((1, 14, 14))
box = fx.Boxes([[540, 480, 370, 380]], format="xywh", label="Effusion")
plot.cam(fx.cam_overlap(box, cam, threshold=0.5, image_size=(1024, 1024)), cam, ax=right)
figure.text(0.004, 0.012, "Synthetic data", size="small", style="italic", color="0.35")

figure.savefig(drawing := io.BytesIO(), dpi=170)
small = Image.open(drawing).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=4)
small.save(Path(__file__).with_suffix(".png"), optimize=True)
