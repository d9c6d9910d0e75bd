"""Reading the truth: which layout its table has, and which of its columns are labels."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.findings import TRUTH_WORDS, bare_key, finding_key, name_key, words
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.label_table import (
    LabelRules,
    LabelTable,
    ListColumn,
    by_any_row,
    by_vote,
    from_long,
)
from fastcxr.io.matching.conditions import Where, has_value
from fastcxr.io.matching.finding_names import KNOWN_KEYS, affixes, bare_name, is_generic
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.overrides import column_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

# The first two head the verdicts of Chest ImaGenome.
_VERDICT_COLUMNS = {"relation", "context", "present"}
_VERDICT_WORDS = {"present", "presence", "positive", "status", "found", "seen", "exists", "answer"}


def read_truth(
    sheet: InputSheet,
    rules: LabelRules,
    *,
    predicted: Sequence[str] | None = None,
    combined: bool = False,
    repeats: bool = False,
) -> LabelTable:
    """The labels of a table in any layout.

    `predicted` are the names that the predictions use, if there are any. `combined` says that the
    sheet holds the predictions too, and `repeats` that ids may repeat.
    """
    id_column, rater = sheet.id_column(), sheet.find("rater", roles.RATER_COLUMNS)
    graded = rules.truth_threshold is not None
    expected = {bare_key(name): name for name in map(sheet.reader.renamed, predicted or ())}
    keys = None if predicted is None else expected.keys()

    # The columns that could be the truth: names in cells, a verdict on each name, or one for
    # each finding.
    lists = _names_in_cells(sheet, id_column, keys, graded)
    verdict = _verdict_column(lists, id_column, keys, graded) if lists and id_column else None
    wide = {} if verdict else _wide_columns(sheet, id_column, expected, combined, graded)
    wide = {name.rstrip(): column for name, column in wide.items()}  # see `InputSheet`
    masks = sheet.named(["encoded pixels"])
    if rules.truth_threshold is not None:
        sheet = _cut(sheet, [verdict] if verdict else list(wide.values()), rules.truth_threshold)

    by_box = roles.has_parts(sheet)
    if lists and verdict and id_column:
        found = from_long(sheet, id_column, lists.column, verdict, rater, by_box=by_box)
    elif masks and lists and id_column and not sheet.chosen("truth"):
        found = _from_named_masks(sheet, id_column, lists.column, masks, rater)
    elif lists and _lists_are_the_truth(lists, LabelTable(sheet, id_column, wide), keys, combined):
        if id_column and lists.one_a_row and not (rater or by_box):
            _check_no_readers(lists, id_column)
        names_one_class = lists.one_a_row and not lists.is_nih
        found = _from_lists(lists, id_column, rules)
        found = replace(found, one_class=names_one_class and not by_box)
        by_box |= names_one_class  # an image with two findings then has two rows
    elif masks and set(wide.values()) <= {masks}:
        sheet.note(f"an image with a mask in {masks!r} has a pneumothorax.", "columns")
        found = _from_run_lengths(sheet, id_column, masks)
    elif wide:
        found = LabelTable(sheet, id_column, wide)
    else:
        raise _no_labels(sheet, id_column)
    if (lowest := rules.truth_threshold) is not None:
        sentence = f"A truth of {lowest:g} or more counted as positive."
        found = found.with_rule("truth_threshold", lowest, sentence)

    # Then one row for each id.
    if not rater and rules.vote != "majority":
        raise InputError(
            f"{option('vote')} was not used: no column of {sheet.name} is known to name readers. "
            f"Name it with {column_option('rater')}, or leave {option('vote')} out.",
            kind="unused_override",
        )
    found = by_any_row(found, rater) if by_box and id_column else found
    found = by_vote(found, rater, rules) if rater and id_column else found
    found = replace(found, source=sheet) if len(found.sheet) < len(sheet) else found
    return found if repeats else found.check_unique()


def _from_lists(lists: ListColumn, id_column: str | None, rules: LabelRules) -> LabelTable:
    if roles.is_padchest(lists.sheet):  # where a blank is a report that was not labelled
        return replace(lists.findings(id_column, rules.missing or "drop"), blank="drop")
    return lists.findings(id_column, rules.missing)


def _from_named_masks(
    sheet: InputSheet, id_column: str, names: str, masks: str, rater: str | None
) -> LabelTable:
    """From a row for each mask, with its finding. A row with neither is a normal image."""
    drawn = _from_run_lengths(sheet, id_column, masks).sheet
    is_normal = drawn.text(names).is_null() & drawn.frame[masks].ne_missing(1)
    drawn = drawn.with_column(drawn.text(names).set(is_normal, "No finding"))
    return from_long(drawn, id_column, names, masks, rater, by_box=True)


def _no_labels(sheet: InputSheet, id_column: str | None) -> InputError:
    if sheet.is_unsplit:
        return sheet.lacks("truth")
    problem = (
        f"{sheet.name} has no column of labels (0, 1 or -1) or of findings' names. Its "
        f"columns: {listing(map(repr, sheet.columns), 20)}. The truth comes first; name its "
        f"column with {column_option('truth')} or {column_option('label')}."
    )
    readings = sheet.readings("truth", sheet.holding(Content.LABELS, besides=[id_column]))
    readings += sheet.readings("label", sheet.holding(Content.CLASSES, besides=[id_column]))
    numbered = [
        c for c in sheet.columns if "class" in words(c) and roles.holds_class_numbers(sheet, c)
    ]
    return undecided(problem, readings + sheet.readings("label", numbered), kind="no_labels")


def _names_in_cells(
    sheet: InputSheet, id_column: str | None, expected: Collection[str] | None, graded: bool
) -> ListColumn | None:
    """The column whose cells name findings or classes, by their names or by their numbers."""
    chosen = sheet.chosen("truth")
    if len(chosen) == 1 and roles.holds_text(sheet, chosen[0]):
        return None if sheet.named(["encoded pixels"]) else ListColumn(sheet, chosen[0])
    column = roles.finding_column(sheet, id_column, expected=expected)
    named = ListColumn(sheet, column) if column else None
    if graded or expected is None or len(chosen) > 1 or sheet.find("label", ()):
        return named
    if named and not chosen and (named.keys & {*expected} or not any(map(str.isdecimal, expected))):
        return named
    candidates = [c for c in chosen if bare_key(c) not in {*KNOWN_KEYS, *expected}]
    if not chosen:
        candidates = [c for c in roles.value_columns(sheet, id_column) if _says_only_truth(c)]
    numbered = [column for column in candidates if roles.holds_class_numbers(sheet, column)]
    if numbered and len(candidates) > 1:
        sheet.only("truth", candidates)
    return ListColumn.of_numbers(sheet, numbered[0]) if numbered else named


def _says_only_truth(column: str) -> bool:
    return is_generic(column) and not roles.says_score(column)


def _verdict_column(
    lists: ListColumn, id_column: str, expected: Collection[str] | None, graded: bool
) -> str | None:
    """In a long table, the column that says whether each row's finding is present."""
    sheet = lists.sheet
    if chosen := sheet.chosen("truth"):
        is_finding = bare_key(chosen[0]) in {*lists.keys, *KNOWN_KEYS} or chosen[0] == lists.column
        if is_finding or len(chosen) > 1:
            return None
    columns = chosen or [
        column
        for column in roles.value_columns(sheet, id_column)
        if column != lists.column
        and not roles.says_score(column)
        and bare_key(column) not in {*lists.keys, *KNOWN_KEYS}
        and _may_be_truth(sheet, column, graded)
    ]
    named = chosen or [c for c in columns if is_generic(c) or name_key(c) in _VERDICT_COLUMNS]
    if not named:
        return None
    if sheet.text(id_column).is_unique().all() and expected is not None and len(lists.keys) > 1:
        is_code = len(sheet) > len(lists.keys) and not _varies(sheet, named[0], lists.column)
        if is_code or not lists.keys & {*expected}:  # as in NORMAL,0 and PNEUMONIA,1
            return None
    named = [column for column in named if name_key(column) != "value"] or named
    # What differs between the findings of one image is no fact about the image.
    rivals = [
        column
        for column in (() if roles.has_parts(sheet) else columns)
        if name_key(column) != "value"
        and roles.holds_decisions(sheet, column)
        and _varies(sheet, column, id_column)
    ]
    return sheet.only("truth", [*named, *rivals])


def _varies(sheet: InputSheet, column: str, within: str) -> bool:
    """Whether two rows that agree in `within` differ in `column`."""
    pairs = sheet.frame.select(within, column).n_unique()
    return pairs > sheet.frame[within].n_unique()


def _may_be_truth(sheet: InputSheet, column: str, graded: bool) -> bool:
    return roles.holds_labels(sheet, column) or (graded and sheet.is_numeric(column))


def _wide_columns(
    sheet: InputSheet, id_column: str | None, expected: dict[str, str], combined: bool, graded: bool
) -> dict[str, str]:
    """Each finding's column in a wide table of labels, which may hold predictions too."""
    if chosen := sheet.chosen("truth"):
        others = [column for column in chosen if bare_key(column) not in expected]
        variants = roles.variants(others, expected.values())
        names = {c: bare_name(variants[c].finding) if c in variants else c for c in chosen}
        apart = len(set(names.values())) == len(names)
        return {name if apart else column: column for column, name in names.items()}
    kept = _label_columns(sheet, id_column, expected, combined, graded)
    marked = [column for column in kept if affixes(column) & TRUTH_WORDS]
    by_key: dict[str, list[str]] = {}
    spelling: dict[str, str] = {}
    for column in kept:
        # "Target" in "Target lesion" is a prefix only if others have one, or the rest is known.
        is_affixed = 2 * len(marked) > len(kept) or bare_key(column) in {*KNOWN_KEYS, *expected}
        name = bare_name(column) if column in marked and is_affixed else column
        key = "" if is_generic(name) else name_key(name)
        by_key.setdefault(spelling.setdefault(key, name), []).append(column)
    return roles.one_column_each(sheet, "truth", _with_variants_joined(sheet, by_key, expected))


def _label_columns(
    sheet: InputSheet, id_column: str | None, expected: dict[str, str], combined: bool, graded: bool
) -> list[str]:
    """The columns that may be the truth. A finding's name is enough, even with bad cells."""
    columns = roles.value_columns(sheet, id_column, expected)
    columns = [c for c in columns if not (combined and c in sheet.chosen("score"))]
    unscored = [column for column in columns if not roles.says_score(column)]
    labels = [column for column in unscored if _may_be_truth(sheet, column, graded)]
    marked = {bare_key(column) for column in labels if affixes(column) & TRUTH_WORDS}
    if combined:  # Edema beside Edema_true is the prediction, unless there is an Edema_prob
        marked -= {bare_key(column) for column in columns if roles.says_score(column)}
        labels = [c for c in labels if affixes(c) & TRUTH_WORDS or bare_key(c) not in marked]
        labels = [c for c in labels if graded or not roles.holds_scores(sheet, c)] or labels
    elif not labels and not any(not sheet.is_numeric(c, words=True) for c in unscored):
        labels = [column for column in columns if _may_be_truth(sheet, column, graded)]
    # A column of ones, such as a version, is no finding; nor is one of zeros beside `label`.
    named, has_generic = {*KNOWN_KEYS, *expected}, any(map(is_generic, labels))
    labels = [
        column
        for column in labels
        if is_generic(column)
        or bare_key(column) in named
        or sheet.content(column) not in (Content.CONSTANT, Content.EMPTY)
        or not (has_generic or roles.sample_of(sheet).text(column)[0] == "1")
    ] or labels
    if has_generic and not graded:  # nor is a count that is mostly 0 or 1
        counts = [c for c in labels if not is_generic(c) and bare_key(c) not in named]
        labels = [c for c in labels if not (c in counts and roles.holds_class_numbers(sheet, c))]
    found = set(map(bare_key, labels))
    misfilled = [
        column
        for column in (() if combined else unscored)
        if bare_key(column) not in found
        and (
            name_key(column) in KNOWN_KEYS
            or (bare_key(column) in expected and roles.holds_class_numbers(sheet, column))
        )
    ]
    return [column for column in columns if column in labels or column in misfilled]


def _with_variants_joined(
    sheet: InputSheet, columns: dict[str, list[str]], expected: dict[str, str]
) -> dict[str, list[str]]:
    """Edema_adjudicated is a second truth for a predicted Edema, unless it is predicted itself."""
    scored = [name for name in columns if bare_key(name) in expected]
    rest = [name for name in columns if name not in scored and not sheet.reader.is_renamed(name)]
    variants = roles.variants(rest, scored or map(bare_name, expected.values()))
    findings = [variant.finding for variant in variants.values()]
    joined = dict(columns)
    for name, (finding, _) in variants.items():
        if scored or findings.count(finding) > 1:
            joined[finding] = [*joined.get(finding, ()), *joined.pop(name)]
    return joined


def _lists_are_the_truth(
    lists: ListColumn, wide: LabelTable, expected: Collection[str] | None, combined: bool
) -> bool:
    """Where a table has both a column of names and columns of 0 and 1, whether the names count.

    The user's choice decides, then the findings that are predicted. Truths that differ stop it.
    """
    sheet = lists.sheet
    if chosen := sheet.chosen("truth"):
        return chosen == [lists.column]
    if sheet.find("label", ()):
        return True
    keys = [bare_key(column) for column in sheet.columns]
    columns = {
        name: column
        for name, column in wide.columns.items()
        if column != lists.column
        and roles.holds_labels(sheet, column)
        # Where the predictions have no other column for a listed finding, this one is theirs.
        and not (combined and bare_key(name) in lists.keys and keys.count(bare_key(name)) == 1)
    }
    known = {n: c for n, c in columns.items() if bare_key(n) in {*KNOWN_KEYS, *lists.keys}}

    def two_truths(problem: str, rivals: Collection[str]) -> InputError:
        shown = listing(map(repr, rivals), 3)
        readings = [
            Reading(False, f"the truth is in {shown}", column_option("truth", *rivals)),
            Reading(
                True,
                f"each row has what {lists.column!r} names",
                column_option("label", lists.column),
            ),
        ]
        return undecided(f"{sheet.name} {problem}", readings, kind="two_truths")

    twins = [name for name in columns if bare_key(name) in lists.keys]
    listed, rows = lists.findings(None, "drop") if twins else wide, np.arange(len(sheet))
    for twin in twins:
        spellings = [name for name in listed.columns if finding_key(name) == bare_key(twin)]
        as_listed = listed.values(spellings, rows).max(axis=1, keepdims=True)
        if (differ := abs(as_listed - wide.values([twin], rows).clip(0)) == 1).any():
            problem = f"has two truths for {twin}, which differ in {differ.sum():,} rows."
            raise two_truths(problem, known.values())
    if lists.one_a_row and wide.id_column and not (known or roles.has_parts(sheet)):
        for column in columns.values():
            says_so = _VERDICT_WORDS & {*words(column)} and sheet.frame[column].n_unique() > 1
            is_verdict = says_so or _varies(sheet, column, wide.id_column)
            if is_verdict and roles.holds_decisions(sheet, column):
                problem = f"may say in {column!r} whether each row's finding is present."
                raise two_truths(problem, [column])
    in_lists = lists.keys.intersection(expected or ())
    in_columns = {bare_key(name) for name in columns if not is_generic(name)} & {*(expected or ())}
    if in_lists - in_columns and in_columns - in_lists and known:
        raise two_truths(
            "has some predicted findings as columns, and others as names.", known.values()
        )
    if in_lists or in_columns:
        return bool(in_lists - in_columns) or (lists.is_nih and not in_columns - in_lists)
    if lists.is_nih or roles.is_padchest(sheet) or not columns:
        return True
    if any(map(is_generic, columns)):
        return False
    if lists.keys & KNOWN_KEYS:
        return len(columns) < 2 or not known
    if expected is not None and not known:
        raise two_truths("has both names and columns of 0 and 1.", columns.values())
    return len(columns) < 2 and not known


def _check_no_readers(lists: ListColumn, id_column: str) -> None:
    """An image that has one finding twice was read twice, if some column tells the rows apart."""
    sheet = lists.sheet
    if sheet.frame.select(id_column, lists.column).n_unique() == len(sheet):
        return
    contents = (Content.CLASSES, Content.REPEATING_IDS, Content.NUMBERS, Content.LABELS)
    readings = []
    for column in sheet.holding(*contents, besides=[id_column, lists.column]):
        if sheet.frame[column].has_nulls() or 2 * sheet.frame[column].n_unique() > len(sheet):
            continue
        if sheet.frame.select(id_column, lists.column, column).n_unique() == len(sheet):
            flag = column_option("rater", column)
            readings += [
                Reading("majority", f"{column!r} names readers, and most must agree", flag),
                Reading("any", "one row is enough", f"{flag} {option('vote', 'any')}"),
            ]
    if readings:
        problem = f"{sheet.name} gives some images the same finding in several rows."
        raise undecided(problem, readings, kind="two_truths")


def _cut(sheet: InputSheet, columns: list[str], threshold: float) -> InputSheet:
    """Shares of readers or grades as labels. -1 stays uncertain."""
    for column in columns:
        values = sheet.numbers(column, blanks=True, words=True)
        labels = np.where(np.isnan(values) | (values == -1), values, values >= threshold)
        sheet = sheet.with_column(pl.Series(column, labels))
    if not columns:
        problem = f"{sheet.name} has no column of numbers for {option('truth_threshold')} to cut."
        raise InputError(f"{problem} Leave it out.", kind="unused_override")
    sheet.note(f"a truth of {threshold:g} or more counts as positive.", "truth_threshold")
    return sheet


def _from_run_lengths(sheet: InputSheet, id_column: str | None, column: str) -> LabelTable:
    """SIIM-ACR's masks of pneumothorax, where -1 is no mask. Other such files leave a blank."""
    texts = sheet.text(column)
    drawn, none = texts.str.contains(r"^\d+(\s+\d+)+$"), texts == "-1"
    if (bad := ~(drawn | none)).any():
        problem = "this is neither run lengths nor -1, for no mask. Correct it."
        raise sheet.error(int(bad.arg_true()[0]), column, problem)
    sheet = sheet.with_column(drawn.cast(pl.Float64))
    columns = {"Pneumothorax": column}
    return LabelTable(sheet, id_column, columns, blank="unknown" if none.any() else "negative")


def narrowed(sheet: InputSheet, where: Where, *, is_truth: bool) -> InputSheet:
    """Where an id has several rows, as for each reader or run, those that `where` keeps.

    An id of the truth that has no such row keeps its first, so that it is known and not selected.
    """
    id_column = sheet.id_column() if where else None
    if not where or id_column is None or (ids := sheet.text(id_column)).is_unique().all():
        return sheet
    names = roles.finding_column(sheet, id_column, expected=()) if is_truth else None
    # To drop some of an image's true boxes or listed findings would make it negative for them.
    has_parts = is_truth and (
        roles.has_parts(sheet)
        or (names and not _verdict_column(ListColumn(sheet, names), id_column, None, True))
    )
    rater, keep = sheet.find("rater", roles.RATER_COLUMNS), np.ones(len(sheet), bool)
    for name, values in where.items():
        column = sheet.named([name])
        if column and (column == rater or not has_parts):
            passing = has_value(sheet, column, values, strict=is_truth)
            keep &= passing if passing.any() else has_value(sheet, column, values)
    unknown = ids.is_first_distinct() & ~ids.is_in(ids.filter(keep).implode()).fill_null(False)
    if not keep.all():
        sheet.note(f"{keep.sum():,} of its {len(keep):,} rows pass {option('where')}.", "selected")
    return sheet.take(keep | (unknown.to_numpy() & is_truth))


def with_rows_as_images(sheet: InputSheet) -> InputSheet:
    """Number the rows of a table whose only ids are patients who have several images.

    Such rows could also repeat one image, so the user must have named the column as the patients.
    """
    column = sheet.id_column()
    if column is None or not sheet.is_repeating_patient(column):
        return sheet
    has_readers = sheet.find("rater", roles.RATER_COLUMNS)
    if has_readers or roles.has_parts(sheet) or roles.finding_column(sheet, column, expected=()):
        return sheet  # an image has several rows
    if column not in sheet.chosen("patient"):
        raise undecided(
            f"{sheet.name} has no ids but those in {column!r}, which repeat. Name a column of "
            f"images with {column_option('id')}, or keep one row of each with {option('where')}.",
            [Reading("", "each row is another image", column_option("patient", column))],
            kind="repeated_id",
        )
    numbers = pl.Series("row number", np.arange(len(sheet)))
    return replace(sheet.with_column(numbers), index=numbers.name)
