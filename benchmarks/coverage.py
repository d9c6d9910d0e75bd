"""How often the intervals cover a known AUROC, and how often equal models are told apart.

    python -m benchmarks.coverage            # rewrites the tables in docs/intervals.md

Scores are binormal with unit variance, so a shift d gives an AUROC of exactly Phi(d / sqrt 2),
whatever the correlation between one patient's images.
"""

import argparse
import warnings
from collections import Counter
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import fastcxr as fx
from benchmarks.pages import markdown_table, rewrite

METHODS = ("percentile", "basic", "normal", "logit", "bca", "expanded_bca")


class Setting(NamedTuple):
    title: str
    auroc: float
    patients: int
    prevalence: float
    clustered: bool = False


SETTINGS = [
    Setting("Independent rows, AUROC 0.80, about 150 positives", 0.80, 500, 0.3),
    Setting("Correlated images, AUROC 0.80, about 120 positive patients", 0.80, 400, 0.3, True),
    Setting("The same, about 60 positive patients", 0.80, 600, 0.1, True),
    Setting("Rare finding (1%), AUROC 0.85, about 60 positives", 0.85, 6000, 0.01),
    Setting("AUROC 0.98, about 60 positives", 0.98, 600, 0.1),
    Setting("AUROC 0.98, about 200 positives", 0.98, 1000, 0.2),
    Setting("Too few: AUROC 0.85, about 15 positives", 0.85, 500, 0.03),
]


def study(setting: Setting, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Labels, two equally good models that share half their noise, and patient ids."""
    n = setting.patients
    patient = np.repeat(np.arange(n), rng.geometric(0.35, n) if setting.clustered else 1)
    truth = (rng.random(n) < setting.prevalence)[patient]
    if setting.clustered:
        truth &= rng.random(len(patient)) < 0.85  # a finding is not on every film

    def noise() -> np.ndarray:
        return (rng.normal(size=n)[patient] + rng.normal(size=len(patient))) / np.sqrt(2)

    shift, shared = np.sqrt(2) * NormalDist().inv_cdf(setting.auroc), noise()
    first, second = (shift * truth + (shared + noise()) / np.sqrt(2) for _ in range(2))
    return truth, first, second, patient


def simulate(setting: Setting, n_studies: int) -> tuple[dict[str, float], dict[str, float]]:
    covered, rejected = Counter(), Counter()
    for number in range(n_studies):
        rng = np.random.default_rng([SETTINGS.index(setting), number])
        truth, first, second, patient = study(setting, rng)
        one, other = fx.auroc(truth, first), fx.auroc(truth, second)
        drawn = one.bootstrap(groups=patient, rng=number)
        intervals = {method: drawn.with_options(method=method) for method in METHODS}
        intervals["DeLong"] = fx.delong(one, groups=patient)
        intervals["DeLong, logit"] = fx.delong(one, groups=patient, method="logit")
        by_image = one.bootstrap(rng=number) if setting.clustered else drawn
        intervals["expanded_bca by image"] = by_image
        for name, interval in intervals.items():
            covered[name] += interval.low <= setting.auroc <= interval.high
        rejected["`compare`"] += fx.compare(one, other, groups=patient, rng=number).p_value < 0.05
        rejected["`delong`"] += fx.delong(one, other, groups=patient).p_value < 0.05
    return tuple({name: n / n_studies for name, n in own.items()} for own in (covered, rejected))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=2000)
    n_studies = parser.parse_args().studies
    warnings.simplefilter("ignore", fx.FastcxrWarning)
    results = [simulate(setting, n_studies) for setting in SETTINGS]
    for name, shares in zip(("coverage", "rejection"), zip(*results, strict=True), strict=True):
        rows = [
            [setting.title, *(f"{100 * share:.1f}" for share in own.values())]
            for setting, own in zip(SETTINGS, shares, strict=True)
        ]
        table = markdown_table([f"Percent of {n_studies:,} studies", *shares[0]], rows)
        print(table, end="\n\n")
        rewrite("intervals.md", name, table)


if __name__ == "__main__":
    main()
