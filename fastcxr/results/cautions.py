"""The notes that say how an interval was widened, and why a limit or a test was not given."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Bools
from fastcxr.data.rows import Design
from fastcxr.results.estimate import Estimate
from fastcxr.stats.engine.support import FEW_PATIENTS, FEWEST_FOR_A_TEST
from fastcxr.stats.inference.default_limits import DefaultLimits
from fastcxr.stats.inference.limits import Inference
from fastcxr.stats.inference.sample import Sample
from fastcxr.stats.options import OF_PROPORTIONS, Undefined

TOLERATED_UNDEFINED = 0.01
FEWEST_GROUPS = 10
FREQUENT_LABEL = 20  # positive patients, from which a mean over labels has both coverage and power
_LOST_POWER = 1.15  # limits this much wider take a power of 80% down to about 70%

_FREQUENT_LABELS_ADVICE = Message(
    "Rare labels make the test of the mean weak. The mean over the labels with at least "
    f"{FREQUENT_LABEL} positive patients is more precise: use "
    f"{option('min_patients', FREQUENT_LABEL, python='score.frequent_labels()')}.",
    "rare_labels",
)


def _named(labels: Sequence[str], columns: Bools) -> str:
    """Some columns in words."""
    names = [repr(label) for label, chosen in zip(labels, columns, strict=False) if chosen]
    if columns[-1] and len(labels) != 1:
        names.insert(0, "the overall value" if labels else "the value")
    return listing(names, 14) or "the value"


def design_problems(design: Design) -> Iterator[Message]:
    n_groups, sizes = design.n_groups, design.edges[1:] - design.edges[:-1]
    few = design.unit == "group" and n_groups < FEWEST_GROUPS and n_groups < len(design.group)
    if few and design.of_patients:
        yield Message(
            f"The {len(design.group):,} rows are of only {n_groups} patient{'s' * (n_groups > 1)}, "
            "so the intervals say little.",
            "few_groups",
        )
    elif few:
        yield Message(
            f"{option('groups')} has only {n_groups} distinct value{'s' * (n_groups > 1)} for "
            f"{len(design.group):,} rows, so the intervals say little. "
            f"It should name each row's patient; sites go in {option('strata')}.",
            "few_groups",
        )
    if design.stratified and (single := np.count_nonzero(sizes == 1)) > 0.05 * n_groups:
        unit = "patient" if design.of_patients else design.unit
        yield Message(
            f"{single:,} of {len(sizes):,} strata hold one {unit}, which is then in every "
            f"resample, so its variation cannot be seen. Merge small strata in {option('strata')}.",
            "small_strata",
        )


def resample_problems(n_resamples: int, tail: float) -> Iterator[Message]:
    if 0 < (n_resamples + 1) * tail < 1 - 1e-9:
        yield Message(
            f"With {option('n_resamples', n_resamples)}, no replicate is expected beyond a limit, "
            f"so the limits are mostly chance. Use {round(50 / tail):,} or so.",
            "few_resamples",
        )


def remarks(inference: Inference, labels: Sequence[str], unit: str) -> Iterator[Message]:
    """What a reader should know of limits that are right. `unit` names what is resampled."""
    if inference.options.method in OF_PROPORTIONS:
        if inference.not_a_proportion[-1]:
            yield Message(
                "The overall value is no proportion of independent rows, so its method is 'auto'.",
                "method",
            )
    elif inference.default:
        yield from _remarks_on_the_default(inference.default, labels, unit)


def _remarks_on_the_default(
    default: DefaultLimits, labels: Sequence[str], unit: str
) -> Iterator[Message]:
    if default.identical:
        text = "The two scores agree in every resample, so the limits have no width."
        yield Message(text, "identical")
    elif (widened := default.is_small & ~default.withheld).any():
        yield Message(_why_widened(default, labels, widened, unit), "small_sample")
    if default.sample.paired and default.joins_labels:
        frequent = default.patients[:-1][default.averaged] >= FREQUENT_LABEL
        plain = 2 * 1.96 * default.sample.total_error[-1]
        if 0 < frequent.mean() < 1 and default.distances(1.96)[:, -1].sum() > _LOST_POWER * plain:
            yield _FREQUENT_LABELS_ADVICE


def _why_widened(default: DefaultLimits, labels: Sequence[str], widened: Bools, unit: str) -> str:
    if default.sample.has_dominant_patients:
        return "A few patients have a large share of the rows, so the intervals are widened."
    names = [*map(repr, labels), "the overall value"] if len(labels) > 1 else ["the value"] * 2
    columns = np.flatnonzero(widened[:-1] if widened[:-1].any() else widened)
    counts = {names[column]: int(default.patients[column]) for column in columns}
    few = {name: count for name, count in counts.items() if count < FEW_PATIENTS}
    sentences = []
    if len(few) == 1:
        [(name, count)] = few.items()
        sentences.append(
            f"{name[0].upper()}{name[1:]} rests on only {count} {unit}{'s' * (count != 1)}, so its "
            "interval is widened."
        )
    elif few:
        each = listing((f"{name} ({count})" for name, count in few.items()), 14)
        sentences.append(f"Intervals are widened where there are few {unit}s: {each}.")
    # Enough patients, but few errors or events among them, or values that lie close to a bound.
    if others := [name for name in counts if name not in few]:
        subject = "Intervals are" if len(others) > 1 else "The interval is"
        case = "case" if unit == "row" else unit
        which = f" for {listing(others, 14)}" * (len(labels) > 1)
        sentences.append(
            f"{subject} {'also ' * bool(few)}widened{which}, because one more {case} with an "
            "unusual result could noticeably shift the value."
        )
    return " ".join(sentences)


def _withheld(default: DefaultLimits, labels: Sequence[str]) -> Iterator[Message]:
    if default.no_variation.any():
        yield Message(
            f"There is no interval for {_named(labels, default.no_variation)}: a single patient, "
            "or values that are all the same, cannot show how much it would vary in another study.",
            "no_variation",
        )
    if default.biased.any():
        yield Message(
            f"There is no interval for {_named(labels, default.biased)}: nearly every resample "
            "falls on one side of the estimate, so the estimate is biased at this sample size.",
            "biased",
        )


def _doubts_of_a_named_method(inference: Inference, labels: Sequence[str]) -> Iterator[Message]:
    estimates, sample, options = inference.estimates, inference.sample, inference.options
    rounding = sample.rounding(estimates)
    flat = sample.total_error <= rounding
    if sample.paired and options.margin is None:
        flat = flat & (np.abs(estimates) > rounding)  # no difference, and no claim of any
    if flat.any():
        yield Message(
            f"The interval is degenerate for {_named(labels, flat)}: the data show no variation "
            "there (as with perfect separation), so it understates the uncertainty.",
            "degenerate",
        )
    if inference.biased.any():
        outcome = "BCa fails there, so those limits are normal ones. " * ("bca" in options.method)
        yield Message(
            "Nearly all replicates lie on one side of the estimate for "
            f"{_named(labels, inference.biased)}. {outcome}The estimate is biased in a sample of "
            "this size, so its interval may miss the true value.",
            "biased",
        )


def method_problems(inference: Inference, labels: Sequence[str]) -> Iterator[Message]:
    estimates, sample, options = inference.estimates, inference.sample, inference.options
    default = inference.default
    yield from (
        _withheld(default, labels) if default else _doubts_of_a_named_method(inference, labels)
    )
    if inference.no_simultaneous_limits:
        yield Message(
            "The labels have no simultaneous intervals: a few patients have so many of the rows "
            f"that they would not all hold. Leave out {option('simultaneous')}, or score one row "
            "for each patient.",
            "no_simultaneous_limits",
        )
    if default and sample.paired and options.method == "auto" and default.untestable.any():
        yield Message(
            f"There is no p-value for {_named(labels, default.untestable)}: a test needs at least "
            f"{FEWEST_FOR_A_TEST} patients (usually positive ones) on each side.",
            "no_test",
        )
    worst_loss = -sample.bounds[0] if sample.higher_is_better else sample.bounds[1]
    if options.margin is not None and options.margin >= worst_loss:
        yield Message(
            f"{option('margin', options.margin)} allows any loss, so its test says nothing. A "
            "margin is a fraction: 0.05 for five points.",
            "doubtful_test",
        )
    n_resamples = len(sample.replicates)
    if options.adjust and inference.counts_replicates:
        # Holm needs one p-value under tail / labels; BH can reject when all are under tail.
        tested = np.count_nonzero(~np.isnan(estimates[:-1])) if options.adjust == "holm" else 1
        if n_resamples + 1 < (needed := int(np.ceil(tested / options.tail - 1e-6))):
            yield Message(
                f"With {option('n_resamples', n_resamples)}, no label can be significant after "
                f"adjustment. Use {needed:,} at the least, and better ten times that.",
                "few_resamples",
            )
            return
    if n_resamples and not (default and default.identical):
        yield from resample_problems(n_resamples, options.tail)


def undefined_note(
    head: Estimate, sample: Sample, undefined: Undefined, *, kept_in_mean: bool
) -> tuple[Message, bool] | None:
    """The note on undefined resamples, and whether they are enough for a warning."""
    n_resamples = len(sample.replicates)
    missing = np.where(np.isnan(head._estimates), 0, n_resamples - sample.n_defined).astype(int)
    if len(head.labels) == 1:
        missing[-1] = 0  # it is that label again
    if not missing.any():
        return None
    names = [*map(repr, head.labels), "the overall value"]
    worst_first = np.argsort(-missing, kind="stable")[: np.count_nonzero(missing)]
    text = (
        f"Of {n_resamples:,} resamples, {head.metric} is undefined in "
        + listing((f"{missing[column]:,} for {names[column]}" for column in worst_first), 14)
        + ", as when no positive patient is drawn. The intervals use the other resamples."
    )
    if len(head.labels) > 1 and undefined == "skip_label" and not kept_in_mean:
        text += (
            f" {option('undefined', 'skip_replicate')} drops such resamples from the average too."
        )
    are_many = missing.max() > TOLERATED_UNDEFINED * n_resamples
    return Message(text, "undefined_resamples"), are_many
