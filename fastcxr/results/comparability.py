"""Checking that scores share their rows, labels and rules, so that they can be compared."""

import shlex
from collections.abc import Mapping, Sequence

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.rows import Rows
from fastcxr.results.score import Score

# Every setting that a metric has words for defines what it measures, apart from these.
# The first say how one model's outputs are read, and may differ from model to model.
_OF_A_MODEL = {
    *("threshold", "threshold_resamples", "choose_thresholds", "aggregate", "mean_of"),
    *("top_share", "over_thresholds", "cutoff", "gated", "region", "candidates", "prediction"),
    *("normalize", "interpolation", "align_corners", "nan", "resize", "crop", "pad"),
    *("crop_first", "cross_fitted", "bins"),
    "n_documents",  # which only counts the reports, and so differs between folds
}
# The second say how one test set's truth is read, and may differ from test set to test set.
_OF_A_TEST_SET = {
    *("uncertain", "missing", "min_positives", "sample_weight", "n_readers", "merge_boxes"),
    *("min_visible", "matched_by", "document_frequencies", "spacing"),
}
# A score records these only if they were asked for.
_ON_REQUEST = ("at", "protocol", "balance", "min_patients")


def check_scores(scores: Sequence[object], taker: str) -> None:
    for score in scores:
        if not isinstance(score, Score):
            raise InputError(
                f"{taker} takes Scores, not {type(score).__name__}. Pass what a metric such as "
                "fx.auroc returns."
            )


def shared_rows(scores: Sequence[Score]) -> Rows:
    """The rows of scores that can be paired. A row is in use if any of the scores uses it."""
    return Rows.shared([score._rows for score in scores])


def check_same_labels(scores: Mapping[str, Score], *, one_each: bool = True) -> None:
    """Means over different labels cannot be compared. With `one_each`, two single labels can."""
    if one_each and all(len(score.labels) == 1 for score in scores.values()):
        return
    every = dict.fromkeys(label for score in scores.values() for label in score.labels)
    present = {name: set(score.labels) for name, score in scores.items()}
    short = next((name for name in scores if len(present[name]) < len(every)), None)
    if short is None:
        return
    lacking = [label for label in every if label not in present[short]]
    other = next(name for name in scores if lacking[0] in present[name])
    shared = [label for label in every if all(label in labels for labels in present.values())]
    typed = shlex.quote(",".join(shared))
    choice = option("labels", python=f"score[{shared!r}]", flag=f"--labels {typed}")
    rename = option("rename", python="labels=", flag="--rename OLD=NEW")
    raise InputError(
        f"{short} lacks {listing(map(repr, lacking), 14)}, and {other} has {lacking[0]!r}, so "
        "their means would cover different labels. "
        + f"To keep the labels that all have, use {choice}. " * bool(shared)
        + f"If one finding goes by two names, give it one with {rename}.",
        kind="other_labels",
    )


def check_same_rules(
    scores: Mapping[str, Score], *, same_rows: bool = True, weights: bool = True
) -> None:
    """Scores of one metric must define it alike, or a model would differ from itself.

    Folds are parts of one test set, with `weights` of their own.
    """
    (first_name, first), *others = scores.items()
    free = _OF_A_MODEL if same_rows else _OF_A_MODEL | _OF_A_TEST_SET
    defining = {*first._info.words, *(first._info.titled_by or ())[:1]} - free
    for name, score in others:
        if score.metric != first.metric:
            continue
        recorded = (key for key in first.settings if key in defining and key in score.settings)
        for setting in (*recorded, *_ON_REQUEST):
            one, other = first.settings.get(setting), score.settings.get(setting)
            # Only a truth with no blank can do without a rule for blanks.
            if one != other and not (setting == "missing" and None in (one, other)):
                raise InputError(
                    f"The setting {setting} is {one!r} for {first_name} and {other!r} for {name}, "
                    "so even one model would differ from itself. Give all the same "
                    f"{option(setting)}.",
                    kind="other_rules",
                )
        if same_rows and weights:
            first._rows.check_same(score._rows)
            _check_same_weights(first._rows, score._rows)


def _check_same_weights(first: Rows, second: Rows) -> None:
    if first.weight is None or second.weight is None or first.weight is second.weight:
        return
    in_both = first.is_used & second.is_used
    if not np.array_equal(first.weight[in_both], second.weight[in_both]):
        raise InputError(
            "The scores weigh their rows differently, so even one model would differ from itself. "
            f"Give all the same {option('sample_weight')}.",
            kind="other_rules",
        )
