"""The mean of one metric over training runs, readers or folds."""

import uuid
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, get_args

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.ids import as_ids, encode
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Array
from fastcxr.data.rows import AttributesEndToEnd, Rows, RowTruth
from fastcxr.results.comparability import check_same_rules, check_scores, shared_rows
from fastcxr.results.estimate import shared_settings
from fastcxr.results.score import Score, score_of_formula
from fastcxr.results.subgroups import UNKNOWN
from fastcxr.stats.engine.combined import MeanOf

Over = Literal["runs", "readers", "folds", "fixed"]


def mean(scores: Iterable[Score] | Mapping[Any, Score], *, over: Over) -> Score:
    """The mean of one metric over training runs, readers or folds, shown as mean ± SD.

    Parameters
    ----------
    scores : list or dict of Score
        In a comparison, the members of two dicts are paired by name, as for the same readers
        with and without aid. Those of lists are never paired.
    over : {"runs", "readers", "folds", "fixed"}
        Runs and readers are scored on the same rows, and stand for others that could have been
        trained or asked: intervals and tests include the variation between them. "fixed" is the
        mean of just these scores. Folds have different rows, and their intervals are for the
        mean of the folds' own models, as in cross-validated AUROC. No patient may be in two
        folds. Except with "fixed", all must be scored by the same rules.

    Returns
    -------
    Score
        Its table has the column `sd`. For folds, its rows are those of each fold in turn, unless
        the folds came from `Score.by`.

    References
    ----------
    Obuchowski and Rockette (1995), Communications in Statistics - Simulation and Computation 24.
    Hillis (2007), Statistics in Medicine 26.

    Examples
    --------
    >>> import fastcxr as fx
    >>> truth = [0, 1, 0, 1]
    >>> runs = [fx.auroc(truth, run) for run in ([0.2, 0.3, 0.6, 0.9], [0.2, 0.7, 0.6, 0.9])]
    >>> fx.mean(runs, over="runs").value
    0.875
    """
    check_choice("over", over, get_args(Over))
    names, members = _members(scores, over)
    check_scores(members, "fx.mean")
    if len(members) < (1 if over == "fixed" else 2):
        raise InputError(
            f"A mean over {over} needs two or more, to see how they vary, and got {len(members)}. "
            "Pass more, or use the one Score as it is."
        )
    metrics = {(score.metric, score._info.title_with(score.settings)): None for score in members}
    if len(metrics) > 1:
        titles = [title for _, title in metrics]
        raise InputError(
            f"These scores hold {listing(titles)}. Pass one metric; to average different ones, "
            "add the Scores and divide."
        )
    rows = _rows_of_folds(members) if over == "folds" else _rows_of_runs(members, over)
    if over != "fixed":
        numbered = {f"Score {number}": score for number, score in enumerate(members, start=1)}
        named = dict(zip(map(str, names), members, strict=True))
        by_name = isinstance(scores, Mapping) and over != "folds"
        check_same_rules(named if by_name else numbered, weights=over != "folds")
    settings = shared_settings(members, as_sides=False)
    if isinstance(settings.get("subgroup"), Mapping):  # as for folds from `Score.by`
        del settings["subgroup"]
        settings.pop("by", None)
    inner: Any = settings.get("mean_of", {})  # as for runs that are each a mean over folds
    inner = {} if "each" in inner else inner
    settings["mean_of"] = {**inner, "scores" if over == "fixed" else over: len(members)}
    formula = MeanOf(over, names)
    return score_of_formula(members[0]._info, formula, members, rows=rows, settings=settings)


def _members(scores: Any, over: Over) -> tuple[tuple[Hashable, ...], list[Score]]:
    """Names are sorted, so that two means pair by position. A list's are unlike any others."""
    if isinstance(scores, Mapping) and over != "folds":
        keys = sorted(scores, key=str)
        return tuple(map(str, keys)), [scores[key] for key in keys]
    several = scores.values() if isinstance(scores, Mapping) else scores
    members = [scores] if isinstance(scores, Score) else list(several)
    return tuple(uuid.uuid4() for _ in members), members


def _rows_of_runs(members: Sequence[Score], over: Over) -> Rows:
    try:
        return shared_rows(members)
    except InputError as error:
        raise InputError(
            f"These {'scores' if over == 'fixed' else over} were not scored on the same rows. "
            f"{error} For parts of one data set, pass {option('over', 'folds')}.",
            kind="unpaired",
        ) from None


def _rows_of_folds(folds: Sequence[Score]) -> Rows:
    every = [fold._rows for fold in folds]
    if not (all("subgroup" in fold.settings for fold in folds) and _of_one_set(every)):
        return _end_to_end(every)
    if any(fold.settings["subgroup"].rpartition(", ")[2].casefold() == UNKNOWN for fold in folds):
        raise InputError("Some rows are in no fold. Give each row one, or leave those rows out.")
    rows = shared_rows(folds)
    if sum(part.n_used for part in every) > rows.n_used:
        raise _overlapping("some rows")
    fold = np.full(rows.n, -1)
    for number, part in enumerate(every):
        fold[part.is_used] = number
    return replace(rows, fold=fold)


def _end_to_end(every: Sequence[Rows]) -> Rows:
    """The rows of folds that were scored apart."""

    def joined(field: str) -> Any:
        parts: list[Any] = [getattr(rows, field) for rows in every]
        if any(part is None for part in parts):
            return None
        return as_ids([item for part in parts for item in part.tolist()], "row_ids")

    ids, image, n = joined("ids"), joined("image"), sum(rows.n for rows in every)
    distinct, codes = encode(np.arange(n) if ids is None else ids)
    if len(distinct) < n and (image is not None or ids.dtype.kind in "OU"):
        raise _overlapping(f"the row {distinct[np.argmax(np.bincount(codes))]}")
    ids = ids if len(distinct) == n else None  # a pandas index may start again in each fold
    used = np.concatenate([rows.is_used for rows in every])
    truths = [rows.truth for rows in every if rows.truth]
    truth: RowTruth | None = None
    if len(truths) == len(every) and len({part.labels for part in truths}) == 1:
        truth = truths[0]._replace(codes=np.hstack([part.codes for part in truths]))
        if ids is None and all(np.array_equal(part.codes, truths[0].codes) for part in truths):
            raise InputError(
                "Every fold has the same truth, row for row. If these are models on one test set, "
                f"pass {option('over', 'runs')}. If the rows do differ, name them with "
                f"{option('row_ids')}.",
                kind="unpaired",
            )
    fold = np.repeat(np.arange(len(every)), [rows.n for rows in every])
    attributes = tuple(rows.attributes for rows in every if rows.attributes is not None)
    return Rows(
        n,
        ids,
        image,
        used=None if used.all() else used,
        index=ids if image is None else None,
        truth=truth,
        fold=np.where(used, fold, -1),
        in_known_order=all(rows.in_known_order for rows in every),
    ).described(
        _patients_end_to_end(every),
        AttributesEndToEnd(attributes) if len(attributes) == len(every) else None,
    )


def _patients_end_to_end(every: Sequence[Rows]) -> Array | None:
    known = [rows.known_patients for rows in every if rows.known_patients is not None]
    if 0 < len(known) < len(every):
        raise InputError(
            f"Only {len(known)} of the {len(every)} folds know their patients. Read or name the "
            "rows of every fold in the same way.",
            kind="other_patients",
        )
    if not known:
        return None
    return as_ids([patient for fold in known for patient in fold.tolist()], "patients")


def _of_one_set(every: Sequence[Rows]) -> bool:
    """Whether nothing tells the rows apart: not their number, their names or their truth."""
    try:
        for other in every[1:]:
            every[0].check_same(other)
    except InputError:
        return False
    return True


def _overlapping(which: str) -> InputError:
    return InputError(
        f"Several folds hold {which}, but folds must have different rows. For models that were "
        f"scored on one test set, pass {option('over', 'runs')}.",
        kind="unpaired",
    )
