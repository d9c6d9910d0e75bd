"""Labels and scores for each region of each image, as in Chest ImaGenome's gold set."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Bools, Floats, Ints
from fastcxr.data.cohort import Cohort
from fastcxr.data.findings import name_key
from fastcxr.io.formats import limits
from fastcxr.io.formats.sources import PathLike
from fastcxr.io.labels.classes import renames_option
from fastcxr.io.labels.label_columns import REGION_COLUMNS
from fastcxr.io.labels.label_table import LabelTable, blank_policy, blank_rule
from fastcxr.io.labels.read import checked_rules, read_tables
from fastcxr.io.matching.ids import positions
from fastcxr.io.matching.join import Join
from fastcxr.io.matching.links import KeyedRows
from fastcxr.io.reader import Reader
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided
from fastcxr.results.description import describe_labels

_JOINT = " | "


def read_regions(
    truth: PathLike, *predictions: PathLike, reader: Reader, **options: Any
) -> tuple[Cohort, Bools]:
    """A cohort of (images, regions, findings), and which regions are present: the predicted ones.

    The options are those of `read_labels`.
    """
    rules = checked_rules(options["vote"], options["missing"], options.get("truth_threshold"))
    labels, where = options["labels"], options["where"]
    images = read_tables(truth, (), labels, where, rules, False, reader).truth
    by_region, named_models, names, _ = read_tables(
        truth, predictions, labels, where, rules, False, reader, _by_region
    )
    # Regions are scored, and not whole images, so this note of theirs would mislead.
    reader.notes[:] = [note for note in reader.notes if Message(note).kind != "any_row"]
    models = list(named_models.values())
    selection = options["subset"], options.get("metadata", ()), where
    join = Join(images, reader, *selection, models=[model.sheet for model in models])
    keyed = list(map(_images_of, models))
    for model_images in keyed:
        join.add(model_images)
    attributes, pairs = join.finish()
    regions = _parts(models[0])[1].unique().sort()
    shape = (len(attributes.rows), len(regions))
    limits.check_shape(by_region.sheet.name, shape[0] * shape[1], len(names))

    def spread(values: Floats, cells: Ints) -> Floats:
        whole = np.full((shape[0] * shape[1], len(names)), np.nan)
        whole[cells] = values
        return whole.reshape(*shape, -1)

    y_score = {}
    for (name, model), model_images, pair in zip(named_models.items(), keyed, pairs, strict=True):
        rows, cells = _cells(model, model_images.ids.gather(pair.model_rows), regions)
        if not (named := _parts(model)[1]).is_in(regions.implode()).all():
            problem = f"{models[0].sheet.name} lacks this region. Name the regions alike."
            raise model.sheet.error(int(np.argmin(positions(named, regions))), None, problem)
        values = model.values(names, rows)
        problem = "the score is blank or NaN. Fill it in."
        model.refuse(np.isnan(values), names, rows, "blank_score", problem)
        y_score[name] = spread(values, cells)
    present, *others = (~np.isnan(scores[..., 0]) for scores in y_score.values())
    if not all(np.array_equal(present, other) for other in others):
        problem = "The models predict different regions. Keep those of all."
        raise InputError(problem, kind="regions_differ")

    rows, cells = _cells(by_region, images.ids.gather(attributes.rows), regions)
    labelled = by_region.labels(names, rows)
    if not (predicted := present.ravel()[cells]).any():
        problem = f"No region of {by_region.sheet.name} is predicted. Name the regions alike."
        raise InputError(problem, kind="regions_differ")
    _check_spellings(by_region, models[0], regions)
    counts = f"{predicted.sum():,} of its {len(by_region.sheet):,}"
    by_region.sheet.note(f"matched {counts} labelled regions.", "matched_rows")
    y_true = spread(labelled, cells)
    missing = blank_policy(by_region, np.isnan(labelled), names, rows, options["missing"])
    if unlisted := int(present.sum() - predicted.sum()):
        fact = f"has no row for {unlisted:,} of the {present.sum():,} predicted regions"
        if missing is None and by_region.blank != "negative":
            raise InputError(
                f"{by_region.sheet.name} {fact}. Name the regions alike, or pass "
                f"{option('missing', 'negative')} if that means no finding, or "
                f"{option('missing', 'drop')} if it means unknown.",
                kind="blank_label",
            )
        missing = missing or "negative"
        fate = "are left out" if missing == "drop" else "count as negative"
        by_region.sheet.note(f"{fact}; they {fate} ({option('missing')}).", "blank_label")
    applied = [rule for rule in by_region.rules if rule.name != "any_row"]
    applied += blank_rule(np.isnan(y_true[present]), missing)
    sample = replace(attributes, provenance=attributes.provenance.with_rules(*applied)).sample(
        images
    )
    notes = tuple(reader.notes)
    cohort = Cohort(
        sample, tuple(names), y_true, y_score, missing, False, notes, _refuse_frame, describe_labels
    )
    return cohort, present


def _refuse_frame(*_: object) -> Floats:
    raise InputError("Scores of regions are read together with their truth.", kind="option")


def _check_spellings(truth: LabelTable, model: LabelTable, regions: pl.Series) -> None:
    """A region under two names would count as negative in every image."""
    known = set(_parts(truth)[1].unique())
    strays = [r for r in regions if r not in known and not truth.sheet.reader.is_renamed(r)]
    if strays and (unpredicted := sorted(known - set(regions))):
        pairs = {region: get_close_matches(region, unpredicted, 1, 0)[0] for region in strays}
        shown = listing((f"{old} is {new}" for old, new in pairs.items()), 3)
        raise undecided(
            f"{model.sheet.name} has the regions {listing(strays, 14)}, which {truth.sheet.name} "
            f"never names, and lacks its regions {listing(unpredicted, 40)}.",
            [
                Reading(True, shown, renames_option(pairs)),
                Reading(False, "they are others", renames_option({r: r for r in strays})),
            ],
            kind="regions_differ",
        )


def _by_region(sheet: InputSheet) -> InputSheet:
    """The table with an id for each region of each image."""
    column = sheet.require_id()
    regions = sheet.ids(sheet.require("region", REGION_COLUMNS))
    keys = regions.replace(
        {name: name_key(sheet.reader.renamed(name)) for name in regions.unique()}
    )
    return sheet.with_column((sheet.ids(column) + _JOINT + keys).alias(column))


def _parts(found: LabelTable) -> Sequence[pl.Series]:
    return found.ids.str.extract_groups(r"^(.*) \| (.*)$").struct.unnest().get_columns()


def _images_of(model: LabelTable) -> KeyedRows:
    """The first row of each image."""
    ids = _parts(model)[0].alias(model.sheet.require_id())
    sheet = model.sheet.with_column(ids)
    return KeyedRows(sheet.take(ids.is_first_distinct().to_numpy()), ids.name, source=sheet)


def _cells(found: LabelTable, images: pl.Series, regions: pl.Series) -> tuple[Ints, Ints]:
    """The rows of a file that are used, and the flat position of each among images and regions."""
    image, region = map(positions, _parts(found), (images, regions))
    rows = np.flatnonzero((image >= 0) & (region >= 0))
    return rows, image[rows] * len(regions) + region[rows]
