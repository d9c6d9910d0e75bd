"""From any number of scores and differences to their intervals, on shared draws."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from fastcxr._runtime.errors import warn
from fastcxr._runtime.types import Progress
from fastcxr.data.rows import Design, Designs
from fastcxr.results.cautions import design_problems, undefined_note
from fastcxr.results.interval import Interval, interval_from
from fastcxr.stats.inference.bootstrap_samples import SampleRequest, draw_samples
from fastcxr.stats.inference.limits import Inference
from fastcxr.stats.options import Resampling

if TYPE_CHECKING:
    from fastcxr.results.compare import Difference
    from fastcxr.results.score import Score

ScoreOrDifference: TypeAlias = "Score | Difference"

# More scores than this, or more stored values, start another pass, so that memory stays bounded.
_SCORES_AT_ONCE = 128
_VALUES_AT_ONCE = 50_000_000
_LIMITS_AT_ONCE = 128  # results whose limits are computed together


class Resampled(NamedTuple):
    """A result with its limits and tests, before the notes and warnings that its Interval has."""

    head: ScoreOrDifference
    request: SampleRequest
    inference: Inference

    def interval(self) -> Interval:
        return _interval(*self)


def bootstrap_all(
    heads: Sequence[ScoreOrDifference],
    options: Resampling,
    *,
    designs: Sequence[Design | tuple[Design, Design]] | None = None,
) -> Iterator[Interval]:
    """The interval of each, in order."""
    return map(Resampled.interval, resample_all(heads, options, designs=designs))


def resample_all(
    heads: Sequence[ScoreOrDifference],
    options: Resampling,
    *,
    designs: Sequence[Design | tuple[Design, Design]] | None = None,
) -> Iterator[Resampled]:
    """Each in order. `designs` take the place of the options' groups and strata.

    Options that are only for comparisons are not applied to single scores, and the reverse.
    """
    most_stored = max((head._n_stored for head in heads), default=1)
    options.check_size(most_stored)
    kinds = {len(head._sides) for head in heads}
    kept = options.without_inputs()
    suited = {n_sides: kept.suited_to(paired=n_sides == 2) for n_sides in kinds}
    for head in heads:
        head._check_options(suited[len(head._sides)])
    if designs is None:
        shared = Designs(options.groups, options.strata)
        designs = [head._design(shared) for head in heads]
    requests = [
        SampleRequest(
            head._contrast(options.undefined), design, head._bounds, head._info.higher_is_better
        )
        for head, design in zip(heads, designs, strict=True)
    ]

    passes = _passes(heads, max(_VALUES_AT_ONCE // (options.n_resamples * most_stored), 1))
    for number, part in enumerate(passes):
        progress = _progress_of_pass(options.progress, number, len(passes))
        samples = draw_samples([requests[k] for k in part], options.changed(progress=progress))
        for start in range(0, len(part), _LIMITS_AT_ONCE):
            batch = part[start : start + _LIMITS_AT_ONCE]
            inferences = Inference.of_each(
                [heads[k]._estimates for k in batch],
                list(islice(samples, len(batch))),
                [suited[len(heads[k]._sides)] for k in batch],
            )
            for k, inference in zip(batch, inferences, strict=True):
                yield Resampled(heads[k], requests[k], inference)


def _passes(heads: Sequence[ScoreOrDifference], most_results: int) -> list[list[int]]:
    """The positions of the results in each pass. A score that several of them hold counts once."""
    passes: list[list[int]] = []
    scores: set[int] = set()
    for position, head in enumerate(heads):
        scores.update(map(id, head._sides))
        if not passes or len(passes[-1]) == most_results or len(scores) > _SCORES_AT_ONCE:
            passes.append([])
            scores = set(map(id, head._sides))
        passes[-1].append(position)
    return passes


def _progress_of_pass(progress: Progress | None, number: int, n_passes: int) -> Progress | None:
    if progress is None:
        return None
    return lambda done, total: progress((number * total + done) // n_passes, total)


def _interval(head: ScoreOrDifference, request: SampleRequest, inference: Inference) -> Interval:
    designs, sample, options = request.designs, inference.drawn, inference.options
    notes = list(dict.fromkeys(note for design in designs for note in design_problems(design)))
    warned = list(notes)
    by_default = options.method == "auto"  # which allows for undefined resamples
    if found := undefined_note(head, sample, options.undefined, kept_in_mean=by_default):
        note, are_many = found
        notes.append(note)
        if are_many and not by_default:
            warned.append(note)
    if warned:
        warn(*warned)
    settings = resampling_settings(options, designs[0]) | {"undefined": options.undefined}
    if not isinstance(request.design, Design):
        settings["n_groups"] = sum(design.n_groups for design in designs)
        if designs[0].unit != designs[1].unit:  # an image is then a group of its own
            settings["resampled_by"] = "group"
        if not designs[1].of_patients:
            settings.pop("group_name", None)
    return interval_from(head, inference, settings, notes)


def resampling_settings(options: Resampling, design: Design) -> dict[str, object]:
    return {"n_resamples": options.n_resamples, "seed": options.seed, **design.settings()}
