"""Distances between outlines, from every pair of edge pixels."""

import numpy as np


def edge(mask):
    padded = np.pad(np.asarray(mask, bool), 1)
    inside = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    return np.argwhere(padded[1:-1, 1:-1] & ~inside)


def both_directions(truth, predicted, spacing=(1, 1)):
    apart = np.linalg.norm((edge(truth)[:, None] - edge(predicted)) * spacing, axis=2)
    return apart.min(axis=1), apart.min(axis=0)


def hausdorff(truth, predicted, percentile=100, spacing=(1, 1)):
    return max(np.percentile(one, percentile) for one in both_directions(truth, predicted, spacing))


def pooled(truth, predicted, spacing=(1, 1)):
    return np.concatenate(both_directions(truth, predicted, spacing))
