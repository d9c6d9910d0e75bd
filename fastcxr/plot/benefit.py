"""Net benefit against the threshold probability, beside treating all and treating none."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from fastcxr._runtime.errors import InputError
from fastcxr.classification.calibration.net_benefit import NetBenefit, prevalence
from fastcxr.plot.canvas import Target
from fastcxr.plot.lines import AxesLayout, Trace, chosen, draw
from fastcxr.results.score import Score

_BELOW_ZERO = 0.2  # of the height above it: harm matters, but not how much


def decision_curve(
    scores: Score | Mapping[str, Score],
    *,
    labels: str | Iterable[str] | None = None,
    ax: Target = None,
) -> Any:
    """Decision curves: each model's net benefit, and that of treating all or none.

    Parameters
    ----------
    scores : Score, or mapping from model name to Score
        From `net_benefit`, on the same rows. The curves pass through its thresholds.
    labels : str or list of str, optional
        The labels to draw. By default, all.
    ax : Axes, list of Axes or Figure, optional
        Where to draw. One Axes takes all the labels; otherwise each has its own panel.

    Returns
    -------
    Axes or list of Axes
        One for each panel.

    References
    ----------
    Vickers and Elkin (2006), Decision curve analysis, Medical Decision Making 26:565-574.

    Examples
    --------
    >>> import fastcxr as fx
    >>> from matplotlib.figure import Figure
    >>> benefit = fx.net_benefit([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.9])
    >>> fx.plot.decision_curve(benefit, ax=Figure()).get_ylabel()
    'Net benefit'
    """
    named = scores if isinstance(scores, Mapping) else {"Model": scores}
    if not named or not all(
        isinstance(score, Score) and isinstance(score._measure, NetBenefit)
        for score in named.values()
    ):
        raise InputError("decision_curve takes a Score from fx.net_benefit, or a dict of them.")
    traces: list[Trace] = []
    shares: dict[str, float] = {}
    for model, score in named.items():
        values = np.column_stack([score.at(risk).per_label for risk in score.thresholds])
        for label, y, share in zip(score.labels, values, prevalence(score).per_label, strict=True):
            traces.append(Trace(label, str(model), np.array(score.thresholds), y))
            if abs(shares.setdefault(label, share) - share) > 1e-9:
                raise InputError(
                    f"{model} has another prevalence of {label!r}, so one line for treating all "
                    "cannot serve both. Draw different test sets or subgroups apart.",
                    kind="unpaired",
                )
    risks = np.concatenate([trace.x for trace in traces])
    x = np.linspace(risks.min(), risks.max(), 100 if np.ptp(risks) else 1)
    for label, share in shares.items():
        traces.append(Trace(label, "Treat all", x, share - (1 - share) * x / (1 - x)))
        traces.append(Trace(label, "Treat none", x, 0 * x))

    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, x[-1] or 1)
    drawn = draw(
        traces, AxesLayout("Threshold probability", "Net benefit", list(ticks)), labels, ax
    )
    panels = drawn if isinstance(drawn, list) else [drawn]
    tops = [shares[label] if shares[label] > 0 else 1.0 for label in chosen(shares, labels)]
    for panel, top in zip(panels, tops if len(panels) > 1 else [max(tops)], strict=True):
        panel.set_ylim(-_BELOW_ZERO * top, 1.08 * top)  # no model can pass the prevalence
        panel.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        panel.tick_params(labelleft=True)
    return drawn
