"""Which columns of a file hold each model's predictions, and for which findings of the truth."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr._runtime.types import Floats, Ints
from fastcxr.data.findings import NIH_14, SCORE_WORDS, bare_key, name_key, words
from fastcxr.io.labels import label_columns as roles
from fastcxr.io.labels.classes import (
    check_numbering,
    check_predicted_names,
    is_one_hot,
    renames_option,
    sums_to_one,
)
from fastcxr.io.labels.label_table import (
    LabelRules,
    LabelTable,
    ListColumn,
    by_any_row,
    from_long,
    groups,
)
from fastcxr.io.labels.score_cells import with_confidences, with_lists_spread
from fastcxr.io.matching.finding_names import KNOWN_KEYS, check_synonyms, is_generic, match_findings
from fastcxr.io.sheets.cells import is_distinct
from fastcxr.io.sheets.contents import Content
from fastcxr.io.sheets.overrides import column_option, rename_option
from fastcxr.io.sheets.sheet import InputSheet
from fastcxr.io.sheets.two_readings import Reading, undecided

BY_POSITION = option("by_position", True)

# A name such as class7prob or pred_b, which says that it is a prediction and not of what.
_ONLY_A_SCORE = re.compile(
    rf"(?:{'|'.join(SCORE_WORDS)}|class|model|out|pos|positive|y|[\d.])+[a-z]?"
)
_CLASS_WORDS = {"pred", "preds", "predicted", "prediction", "predictions", "hat", "yhat", "y"}
_CLASS_WORDS |= {"class", "label", "labels", "answer", "output"}
_MOST_PAIRS = 12


def predicted_names(sheet: InputSheet, combined: bool) -> list[str]:
    """The names that a file of predictions may use for findings: in its headings or its cells."""
    id_column, chosen = sheet.id_column(), sheet.chosen("score")
    columns = roles.value_columns(sheet, id_column)
    texts = [column for column in columns if roles.holds_text(sheet, column)]
    numeric = [column for column in chosen or columns if column not in texts]
    if combined:
        numeric = [c for c in numeric if roles.says_score(c) or not roles.holds_labels(sheet, c)]
    metadata = [c for c in sheet.columns if roles.is_metadata(c) and c != id_column]
    scored = [c for c in metadata if sheet.content(c) is Content.PROBABILITIES and not combined]
    listed = [c for c in texts if roles.says_score(c) or c in chosen]
    if not combined:
        headed = {*map(name_key, roles.FINDING_COLUMNS), *map(name_key, sheet.chosen("label"))}
        listed += [c for c in texts if name_key(c) in headed or not (numeric or scored)]
    names = [
        column
        for column in numeric
        if not is_generic(column)
        and (bare_key(column) in KNOWN_KEYS or not _is_one_label(sheet, column))
    ]
    names = [
        c for c in names if bare_key(c) in KNOWN_KEYS or not roles.holds_class_numbers(sheet, c)
    ]
    names += scored
    for column in listed:
        names += ListColumn(roles.sample_of(sheet), column).spellings
    for column in filter(_says_class, numeric):
        if roles.holds_class_numbers(sheet, column):
            names += ListColumn.of_numbers(sheet, column).spellings
    return names


def holds_predictions(sheet: InputSheet, rules: LabelRules) -> bool:
    """Whether a table that is passed alone has predictions beside its labels."""
    if sheet.chosen("score"):
        return True
    columns = roles.value_columns(sheet, sheet.id_column())
    marked = [column for column in columns if roles.says_score(column)]
    others = [column for column in columns if column not in marked]
    findings = {*KNOWN_KEYS, *map(bare_key, others)}
    if others and any(is_plain_score_name(c) or bare_key(c) in findings for c in marked):
        return True
    # Beside a column such as "label", a model's column may have any name.
    has_one_truth = rules.truth_threshold is None and any(map(is_generic, others))
    return has_one_truth and any(roles.holds_scores(sheet, c) for c in columns if not is_generic(c))


def _is_one_label(sheet: InputSheet, column: str) -> bool:
    return roles.holds_labels(sheet, column) and sheet.content(column) is Content.CONSTANT


def _says_class(column: str) -> bool:
    return _CLASS_WORDS.issuperset(words(column))


def _says_class_number(column: str) -> bool:
    """As pred_idx does, beside the names of the classes."""
    parts = words(column) or [""]
    return parts[-1] in ("idx", "index", "id", "num") and _CLASS_WORDS.issuperset(parts[:-1])


class PredictionFile:
    """A table of predictions, read in the light of the truth, which the table may hold too.

    `wanted` are the findings that the user chose, as the truth names them. Start at `models`: a
    long table is read by its cells, and any other by `_model`, which pairs columns with findings.
    """

    def __init__(
        self,
        sheet: InputSheet,
        truth: LabelTable,
        wanted: Sequence[str],
        rules: LabelRules,
        by_position: bool,
    ) -> None:
        self.id_column = sheet.id_column()
        sheet.chosen("score")  # the column of lists, if that is what the user named
        self.sheet = with_confidences(with_lists_spread(sheet, self.id_column))
        self.truth, self.wanted, self.rules, self.by_position = truth, wanted, rules, by_position
        self.targets = list(wanted or truth.columns)
        self.combined = sheet.name == truth.sheet.name
        self.chosen = self.sheet.chosen("score")
        known = set(map(bare_key, (*truth.columns, *truth.named_in)))
        taken = truth.file_columns if self.combined else ()
        self.columns = [
            c for c in roles.value_columns(self.sheet, self.id_column, known) if c not in taken
        ]

    def models(self) -> dict[str, LabelTable]:
        """Each model under the truth's names, by the column that tells it from the others."""
        if (names := self._long_column()) and self.id_column:
            values = self.chosen or self._long_values(names)
            if values:
                return {
                    column: self._by_cells(
                        from_long(self.sheet, self.id_column, names, column, None, by_box=False)
                    )
                    for column in values
                }
        return {name: self._model(columns) for name, columns in self._columns_by_model().items()}

    def check_same_truth(self) -> None:
        """A file of the truth's own layout repeats the truth. If not, its rows are other images."""
        for column in set(self.truth.file_columns) & set(self.sheet.columns):
            findings = [name for name, source in self.truth.columns.items() if source == column]
            is_comparable = self.truth.one_class or (findings and self.truth.matrix is None)
            if is_comparable and self._is_copy(column, *findings[:1]) is False:
                raise InputError(
                    f"{self.truth.sheet.name} and {self.sheet.name} each hold a truth and a "
                    f"model, and their truths in {column!r} differ. Check that they are of "
                    "the same images, and keep the truth in one of them.",
                    kind="truths_differ",
                )

    def _long_column(self) -> str | None:
        """The column that names each row's finding, where a row holds one score."""
        sheet = self.sheet
        if self.id_column is None or (self.combined and len(self.truth.file_columns) < 2):
            return None
        if self.combined:
            return None if self.truth.matrix is None else self.truth.file_columns[0]
        if is_distinct(sheet.text(self.id_column)):
            texts = [c for c in self.columns if not sheet.is_numeric(c, words=True)]
            texts = [c for c in texts if sheet.content(c) is Content.CONSTANT]
            texts = [c for c in texts if not roles.says_score(c) and c not in self.chosen]
            return next(
                (
                    c
                    for c in texts
                    if self._names_findings(c) and (self.chosen or self._long_values(c))
                ),
                None,
            )
        return roles.finding_column(sheet, self.id_column, expected=self._keys)

    def _long_values(self, names: str) -> list[str]:
        """In a long table, the column of scores beside the column `names`."""
        numeric = [c for c in self.columns if c != names and self.sheet.is_numeric(c, words=True)]
        options = self._unnamed_scores(numeric) or [c for c in numeric if self.is_score(c)]
        if len(options) > 1:
            options = self._without_repeats(options, None, groups(self.sheet, names)[1])
        return [self._one_of(options, "the score", "")] if options else []

    def _columns_by_model(self) -> dict[str, list[str]]:
        """The columns of each model. Those that the user chose are one if each is a finding."""
        if len(self.chosen) < 2:
            return {"": self.chosen or self.columns}
        named = roles.columns_by_finding(self.sheet, self.chosen, self.truth.columns)
        if len(named) == len(self.chosen):
            return {"": self.chosen}
        variants = roles.variants(self.chosen, self.truth.columns)
        if len(named) < 2 or len(variants) < len(self.chosen):
            return {column: [column] for column in self.chosen}
        parts: dict[str, list[str]] = {}
        for column, variant in variants.items():
            parts.setdefault("_".join(variant.qualifier) or column, []).append(column)
        return parts

    def _model(self, columns: list[str]) -> LabelTable:
        """One model's predictions: in columns named for findings, as classes, or by position."""
        classes = [column for column in columns if self._holds_classes(column)]
        numeric = [c for c in columns if c not in classes and self.sheet.is_numeric(c, words=True)]
        if len(classes) > 1 or (classes and any(map(self.is_score, numeric))):
            has_scores = any(roles.holds_scores(self.sheet, column) for column in numeric)
            kept = [c for c in classes if not self._repeats_classes(c, has_scores)]
            classes = kept if kept or has_scores else classes
        named = self._by_name(numeric)
        if len(self.targets) == 1:
            found = self._for_one_finding(named, numeric, classes)
        else:
            found = roles.one_column_each(self.sheet, "score", named)
            self._check_classes_follow(found, classes)
        if not found and classes:
            found = self._scores_of_classes(numeric, classes[0])
        if not found and classes:
            self._check_no_score_for_a_class(numeric, classes)
            found = {"": self._one_of(classes, "the predicted classes", "")}
        if found and (column := next(iter(found.values()))) in classes:
            return self._by_cells(self._listed(column))
        if not found and numeric and roles.is_numbered(self.sheet, numeric):
            found = self._in_order(numeric) if len(numeric) > 1 or self.by_position else {}
        if not found:
            raise self._unpaired(columns, numeric)
        self._check_not_the_truth(found)
        others = self._other_classes(found, numeric)
        self._note_unused(numeric, [*found.values(), *others.values()])
        model = LabelTable(self.sheet, self.id_column, found | others, other_classes=tuple(others))
        # A labeller's file is known by all its findings, and not only by those that are scored.
        whole = LabelTable(self.sheet, None, dict.fromkeys([*named, *found], ""))
        return replace(model, blank="negative" if whole.blank_is_negative else None).check_unique()

    def _by_name(self, numeric: list[str]) -> dict[str, list[str]]:
        """For each finding, the columns that name it and may hold its predictions."""
        sheet = self.sheet
        if set(numeric) <= set(sheet.unnamed):
            return {}
        named = roles.columns_by_finding(sheet, numeric, self.truth.columns)
        if self.chosen:
            return named
        every = [column for columns in named.values() for column in columns]
        if not any(roles.holds_labels(sheet, column) for column in every):
            return named
        has_scores = any(
            self.is_score(c) and (c in every or self._is_unnamed_score(c)) for c in numeric
        ) or (any(map(is_generic, named)) and any(roles.holds_scores(sheet, c) for c in numeric))
        if has_scores and not any(map(self.is_score, every)):  # the labels, and net_Edema beside
            rest = [column for column in numeric if column not in every]
            named = named | roles.columns_by_finding(sheet, rest, self.truth.columns)
        kept = {}
        for finding, columns in named.items():
            if len(columns) > 1:
                kept[finding] = self._without_repeats(columns, finding)
            elif not (has_scores and self._repeats_truth(columns[0], finding)):
                kept[finding] = columns
        return kept

    def _repeats_truth(self, column: str, finding: str) -> bool:
        """A file of scores often repeats the labels, also of findings that it does not score."""
        if roles.says_score(column) or self.sheet.reader.is_renamed(column):
            return False
        return roles.holds_decisions(self.sheet, column) and (
            roles.says_truth(column)
            or self._is_unchosen_truth(column)
            or self._is_copy(column, finding) is not False
        )

    def _is_unchosen_truth(self, column: str) -> bool:
        """Whether the truth's file has such a column, and the user chose another as the truth."""
        sheet = self.truth.sheet
        has_chosen = bool(sheet.chosen("truth") or sheet.chosen("label"))
        is_unused = column in sheet.columns and column not in self.truth.file_columns
        return has_chosen and is_unused and not roles.says_score(column)

    def _repeats_classes(self, column: str, has_scores: bool) -> bool:
        """Whether a column of classes is the truth again, and no prediction."""
        if roles.says_score(column) or column in self.chosen:
            return False
        is_another = has_scores and self._is_unchosen_truth(column)
        return roles.says_truth(column) or is_another or bool(self._is_copy(column))

    def _for_one_finding(
        self, named: dict[str, list[str]], numeric: list[str], classes: list[str]
    ) -> dict[str, str]:
        """Where one finding is scored, its column need not name it, as `score` does not."""
        [target], sheet = self.targets, self.sheet
        options = named.get(target, [])
        if any(map(sheet.reader.is_renamed, options)):
            return {target: self._one_of(options, target, target)}
        of_findings = {column for columns in named.values() for column in columns}
        rest = [column for column in numeric if column not in of_findings]
        if len(rest) > 1 and not options and set(rest) <= set(sheet.unnamed):
            return {}
        if options and not is_generic(target):
            unnamed = [column for column in rest if self._is_unnamed_score(column)]
        else:
            unnamed = self._unnamed_scores(rest)
            if not unnamed and (
                is_generic(target) or self.chosen or roles.is_numbered(sheet, rest)
            ):
                unnamed = [c for c in rest if roles.holds_scores(sheet, c)] or (
                    [] if options else rest
                )
        options = [*options, *unnamed, *classes]
        if is_generic(target):
            options = [c for c in options if not self._is_for_the_negatives(c, options)]
        if not options:
            return {}
        options = self._without_repeats(options, target) if len(options) > 1 else options
        column = self._one_of(options, target, target)
        if column in unnamed:
            text = f"read {column!r} as the score for {target!r} ({column_option('score')})."
            sheet.note(text, "columns")
        return {target: column}

    def _is_for_the_negatives(self, column: str, options: list[str]) -> bool:
        """Whether it is prob_0 beside prob_1, as `predict_proba` gives them."""
        pair = [column, column[:-1] + "1"]
        if not (column.endswith("0") and pair[1] in options and roles.says_score(column[:-1])):
            return False
        return sums_to_one(np.column_stack([roles.numbers(self.sheet, c) for c in pair]))

    def _scores_of_classes(self, numeric: list[str], decided: str) -> dict[str, str]:
        """Pair scores such as prob_COVID with classes of other names, such as 0.

        The predicted classes in `decided` settle that, if each is always the same highest score.
        """
        sheet, classes = self.sheet, list(self.truth.columns)
        scores = [column for column in numeric if roles.holds_scores(sheet, column)]
        marked = list(filter(roles.says_score, scores))
        scores = marked if len(marked) >= len(classes) else scores
        if not self.truth.one_class or not 2 <= len(classes) <= len(scores):
            return {}
        values = np.column_stack([roles.numbers(sheet, column) for column in scores])
        if scores != marked and not sums_to_one(values):
            return {}
        is_highest = ~(values < values.max(axis=1, keepdims=True))
        found = {}
        for name in classes:
            always_highest = is_highest[self._decisions(decided, name) == 1].all(axis=0)
            if always_highest.sum() == 1:
                found[name] = scores[int(always_highest.argmax())]
        if len(set(found.values())) == len(classes) == len(scores):
            shown = listing((f"{column!r} with {name}" for name, column in found.items()), 14)
            sheet.note(f"paired {shown}, as the classes in {decided!r} show.", "matched_findings")
            return found
        readings = self._as_decisions([decided])
        if len(scores) == len(classes):
            in_order = renames_option(dict(zip(scores, classes, strict=True)))
            readings.insert(0, Reading("", "the scores are in the classes' order", in_order))
        raise undecided(
            f"{sheet.name} has the scores {listing(map(repr, scores))}, and the truth has the "
            f"classes {listing(classes)}. Pair them with {rename_option()}.",
            readings,
            kind="two_columns",
        )

    def _unnamed_scores(self, numeric: list[str]) -> list[str]:
        """Columns such as `score`, which name no finding, with any others that hold scores."""
        found = [column for column in numeric if self._is_unnamed_score(column)]
        if not found or (len(numeric) > 1 and all(map(roles.says_truth, found))):
            return []
        return [
            column
            for column in numeric
            if column in found
            or (bare_key(column) not in KNOWN_KEYS and roles.holds_scores(self.sheet, column))
        ]

    def _without_repeats(
        self, options: list[str], finding: str | None, within: Ints | None = None
    ) -> list[str]:
        """Without the columns that only repeat the truth, or are a threshold on the scores."""
        sheet = self.sheet
        scores = list(filter(self.is_score, options))
        varying = [c for c in scores if sheet.content(c) is not Content.CONSTANT] or scores

        def is_repeat(column: str) -> bool:
            if roles.says_truth(column) or (scores and self._is_unchosen_truth(column)):
                return True
            decisions = self._decisions(column, finding)
            if any(_is_thresholded(decisions, roles.numbers(sheet, c), within) for c in varying):
                return True
            return bool(finding and not roles.says_score(column) and self._is_copy(column, finding))

        kept = [c for c in options if c in varying or (c not in scores and not is_repeat(c))]
        return kept or options

    def _one_of(self, options: list[str], what: str, finding: str) -> str:
        """The one column, or the error that names each, and each as a class's confidence."""
        sheet = self.sheet
        decisions = [column for column in options if not self.is_score(column)]
        if not decisions or not (
            set(decisions) - set(self._numeric) or len(decisions) < len(options)
        ):
            return roles.one_column_each(sheet, "score", {what: options})[what]
        if len(options) == 1:
            return options[0]
        readings = sheet.readings("score", filter(self.is_score, options))
        readings += self._as_confidences(options, decisions)
        readings += self._as_decisions(decisions) if readings else sheet.readings("score", options)
        problem = f"{sheet.name} has the columns {listing(map(repr, options))} for {what}."
        if len(decisions) < len(options):
            problem += f" No threshold on the scores gives the decisions in {decisions[0]!r}."
        raise undecided(problem, readings, kind="two_columns")

    def _as_decisions(self, columns: list[str]) -> list[Reading[str]]:
        """The readings that set the scores aside, unless the metrics need scores."""
        return [
            Reading(
                column, f"only the decisions in {column!r} count", column_option("score", column)
            )
            for column in ([] if self.sheet.reader.needs_scores else columns)
        ]

    def _as_confidences(self, scores: list[str], decisions: list[str]) -> list[Reading[str]]:
        """The confidence in the chosen one of two classes is never under a half."""
        readings = []
        for column in filter(self.is_score, scores):
            values = roles.numbers(self.sheet, column)
            whole = 1 if np.nanmax(values) <= 1 else 100
            if whole / 2 <= np.nanmin(values) <= np.nanmax(values) <= whole:
                readings += [
                    Reading(
                        column,
                        f"{column!r} is the confidence in the class that {decided!r} chose",
                        f"{column_option('score', decided)} {column_option('confidence', column)}",
                    )
                    for decided in decisions
                    if decided in self._numeric or len(self._listed(decided).columns) == 2
                ]
        return readings

    def _check_not_the_truth(self, found: dict[str, str]) -> None:
        """Files in the wrong order, or metadata that both files have, would be scored."""
        truth, columns = self.truth, found.values()
        if all(map(roles.says_truth, columns)) and all(map(roles.says_score, truth.file_columns)):
            raise InputError(
                f"{self.sheet.name} holds the truth, by the names of its columns, and "
                f"{truth.sheet.name} the predictions. Pass the truth first.",
                kind="no_labels",
            )
        if self.wanted or self.chosen or truth.matrix is not None or len(found) < 2:
            return
        unknown = [n for n, c in found.items() if c == n and bare_key(n) not in KNOWN_KEYS]
        unknown = [n for n in unknown if self.sheet.content(n) is Content.LABELS]
        copies = [name for name in unknown if self._is_copy(name, name)]
        if copies and len(copies) < len(found) and not is_one_hot(truth.labels()):
            rest = [name for name in found if name not in copies]
            readings = [
                Reading("", "it is no finding", option("labels", rest)),
                Reading("", "it is predicted without a fault", option("labels", list(found))),
            ]
            raise undecided(
                f"{self.sheet.name} has a copy of the truth's {listing(copies)}.", readings
            )

    def _check_classes_follow(self, found: dict[str, str], classes: list[str]) -> None:
        """Predicted classes beside a score for each must be what those scores say."""
        for column in classes if found else ():
            listed = self._listed(column)
            scores = np.column_stack([roles.numbers(self.sheet, c) for c in found.values()])
            decisions = np.column_stack([self._decisions(column, name) for name in found])
            is_highest = ~(scores < scores.max(axis=1, keepdims=True))  # a blank is told later
            if len(listed.sheet) == len(scores) and (
                is_highest[decisions == 1].all() or all(map(_is_thresholded, decisions.T, scores.T))
            ):
                continue
            shown = listing(map(repr, found.values()), 3)
            flags = column_option("score", *found.values())
            readings = [Reading("", f"the scores are in {shown}", flags)]
            raise undecided(
                f"{self.sheet.name} has scores, and classes in {column!r} that they do not give.",
                readings + self._as_decisions([column]),
                kind="two_columns",
            )

    def _check_no_score_for_a_class(self, numeric: list[str], classes: list[str]) -> None:
        """With two classes, one number beside the predicted class can be either's score."""
        scores = [column for column in self._unnamed_scores(numeric) if self.is_score(column)]
        if len(self.targets) == 2 and scores and len(self._listed(classes[0]).columns) <= 2:
            readings = self._one_score_readings(scores) + self._as_confidences(scores, classes)
            raise undecided(
                f"{self.sheet.name} has predicted classes, and a score that names no class.",
                readings + self._as_decisions(classes),
                kind="two_columns",
            )
        self._note_unused(numeric, [])

    def _one_score_readings(self, scores: list[str]) -> list[Reading[str]]:
        """For each finding and each column, the reading in which that column predicts it."""
        readings = []
        for finding in self.targets:
            for column in scores:
                flags = [option("labels", [finding])] if len(self.targets) > 1 else []
                if not self._is_unnamed_score(column) and len(scores) == 1 and flags:
                    flags = [rename_option(column, finding)]
                elif len(self.columns) > 1 or not flags:
                    flags += [] if column in self.chosen else [column_option("score", column)]
                readings.append(Reading(column, f"{column!r} predicts {finding}", " ".join(flags)))
        return readings

    def _unpaired(self, columns: list[str], numeric: list[str]) -> InputError:
        """The error for a table in which no column pairs with a finding of the truth."""
        problem = (
            f"{self.sheet.name} has no predictions for a finding of the truth. It has "
            f"{listing(map(repr, columns), 14) or 'no other columns'}, and the truth has "
            f"{listing(map(repr, self.targets), 14)}."
        )
        scores = self._unnamed_scores(numeric) or list(filter(self.is_score, numeric)) or numeric
        scores = [c for c in scores if self.is_score(c)] or scores
        if self.combined and not scores and any(map(roles.says_truth, self.targets)):
            decisions = [c for c in self.truth.file_columns if not is_generic(c)]
            return undecided(
                problem, self.sheet.readings("score", decisions), kind="no_shared_finding"
            )
        if not scores or (len(scores) > 1 and len(scores) * len(self.targets) > _MOST_PAIRS):
            remedy = f"Pass a file of predictions, or pair the names with {rename_option()}."
            return InputError(f"{problem} {remedy}", kind="no_shared_finding")
        readings = self._one_score_readings(scores)
        if all(map(str.isdecimal, self.targets)) and len(self.targets) > 2:
            lowest = int(self.targets[1])
            described = f"the truth is a grade, positive from {lowest}"
            readings.append(Reading("", described, option("truth_threshold", lowest)))
        return undecided(problem, readings, kind="no_shared_finding")

    def _in_order(self, columns: list[str]) -> dict[str, str]:
        """Pair columns without names with the findings by position, if the user allows that."""
        truth = self.truth
        has_order = truth.matrix is None or all(map(str.isdecimal, truth.columns))
        order = list(self.wanted or (truth.columns if has_order else ()))
        if len(self.targets) == 1 < len(columns) and (
            len(truth.columns) == 1 or not self.by_position
        ):
            raise self.sheet.two_readings("score", columns, "one finding, or for its two classes")
        if not self.by_position or len(order) != len(columns):
            raise no_names(self.sheet, len(columns), order or list(truth.columns))
        self.sheet.note(f"paired its columns by position with {listing(order, 14)}.", "by_position")
        return dict(zip(order, columns, strict=True))

    def _other_classes(self, found: dict[str, str], numeric: list[str]) -> dict[str, str]:
        """The columns of classes that the truth lacks, which may yet have the highest score."""
        sheet, used = self.sheet, list(found.values())
        rest = [c for c in numeric if c not in used and not self._is_unnamed_score(c)]
        named = roles.variants(used, found)
        if self.wanted or len(found) < 2 or not named or not (rest or self.truth.one_class):
            return {}
        qualifier = set(next(iter(named.values())).qualifier)
        others = {}
        for column in rest:
            parts = words(re.sub(r"(?<=[A-Za-z])(?=\d+$)", " ", column))
            name = (
                " ".join(word for word in parts if word not in qualifier) if qualifier else column
            )
            if qualifier <= set(parts) and not roles.variants([column], found):
                others[name] = column
        is_logit = sheet.content(used[0]) is Content.NUMBERS
        others = {
            name: column
            for name, column in others.items()
            if name and sheet.content(column) is sheet.content(used[0])
            if not is_logit or roles.holds_scores(sheet, column)
        }
        lacking = [name for name in self.truth.columns if name not in found]
        if is_logit and not (lacking and others and self.truth.one_class):
            return {} if lacking else others
        if not (others or (lacking and self.truth.one_class)):
            return {}
        every = np.column_stack([roles.numbers(sheet, c) for c in (*used, *others.values())])
        if not (sums_to_one(every) or (is_logit and len(others) == len(lacking))):
            return {}
        check_numbering(sheet, self.truth, found | others)
        if lacking and self.truth.one_class:
            raise self._lacks_classes(lacking, list(found), list(others.values()))
        return others

    def _lacks_classes(self, lacking: list[str], scored: list[str], spare: list[str]) -> InputError:
        """The scores share out the classes, so none of the truth's may be left out unasked."""
        readings = [Reading("", "each class counts against the rest", option("labels", scored))]
        if len(spare) == len(lacking):
            pairs = dict(zip(spare, lacking, strict=True))
            shown = listing(f"{column!r} is {name}" for column, name in pairs.items())
            readings.insert(0, Reading("", shown, renames_option(pairs)))
        problem = f"{self.sheet.name} has a score for each class, but none for {listing(lacking)}."
        return undecided(problem, readings, kind="unpredicted_label")

    def _note_unused(self, numeric: list[str], used: list[str]) -> None:
        """Name the columns of numbers that are not scored, unless they only repeat the truth."""
        sheet, unpaired = self.sheet, []
        for column in (c for c in numeric if c not in used and not roles.says_truth(c)):
            is_decisions = roles.holds_decisions(sheet, column)
            if is_decisions and roles.says_score(column) and any(map(self.is_score, used)):
                sheet.note(
                    f"used the scores, and not the decisions in {column!r}. To score those, pass "
                    f"{column_option('score', column)}.",
                    "left_out",
                )
            elif not (self.truth.one_class and _says_class_number(column)):
                unpaired.append(column)
        self._note_unpaired(unpaired)

    def _note_unpaired(self, names: list[str]) -> None:
        if names:
            text = f"left out, not paired with a label: {listing(names, 14)} ({rename_option()})."
            self.sheet.note(text, "left_out")

    def _by_cells(self, model: LabelTable) -> LabelTable:
        """A model whose cells name the findings, under the truth's names."""
        reader, truth, is_listed = self.sheet.reader, self.truth, len(model.file_columns) == 1
        new_names = {name: reader.renamed(name) for name in model.columns}
        if len(set(new_names.values())) < len(new_names):
            model = model.renamed(new_names)
            matched = match_findings(
                model.columns, truth.columns, reader, model.sheet.name, final=True
            )
        else:
            matched = match_findings(model.columns, truth.columns, reader, model.sheet.name)
        found = {finding: name for name, finding in matched.items()}
        for name, finding in matched.items():
            found[finding] = name if name_key(name) == name_key(finding) else found[finding]
        if not found and len(model.columns) == 1 and is_generic(self.targets[0]) and not is_listed:
            found = {self.targets[0]: next(iter(model.columns))}
        check_predicted_names(model, truth, found, self.targets, is_listed)
        check_synonyms(model.sheet.name, model.columns, found.values(), found.values(), reader)
        others = [name for name in model.columns if name not in found.values()]
        others = [name for name in others if name not in truth.columns]
        if not is_listed:
            self._note_unpaired(others)
            is_softmax = others and sums_to_one(
                model.values(list(model.columns), np.arange(len(model.sheet)))
            )
            others = others if is_softmax else []
        model = model.under(found | {name: name for name in others})
        if is_listed:  # a finding that is never named is negative throughout
            assert model.matrix is not None
            absent = {name: name for name in truth.columns if name not in found}
            self._check_never_named(list(absent))
            zeros = np.zeros((len(absent), len(model.sheet)), np.int8)
            matrix = np.concatenate([model.matrix, zeros])
            model = replace(model, columns=model.columns | absent, matrix=matrix)
        return replace(model, other_classes=tuple(others))

    def _check_never_named(self, absent: list[str]) -> None:
        """A column of the truth that no cell names may be a missed finding, or no finding."""
        truth = self.truth
        unknown = [name for name in absent if bare_key(name) not in KNOWN_KEYS]
        if self.wanted or truth.matrix is not None or not unknown or is_one_hot(truth.labels()):
            return
        rest = [name for name in truth.columns if name not in unknown]
        readings = [
            Reading("", "it is a finding that the model missed", option("labels", self.targets)),
            Reading("", "it is no finding", option("labels", rest)),
        ]
        problem = f"{self.sheet.name} never names {listing(unknown)}, which the truth has."
        raise undecided(problem, readings)

    def _lists(self, column: str) -> ListColumn:
        is_number = self.sheet.is_numeric(column)
        return (ListColumn.of_numbers if is_number else ListColumn)(self.sheet, column)

    def _listed(self, column: str) -> LabelTable:
        """The decisions in a column whose cells name classes or findings."""
        lists, missing = self._lists(column), self.rules.missing
        if missing != "negative":  # one class for each row leaves no meaning for a blank
            missing = "drop" if self.truth.one_class and lists.one_a_row else None
        found = lists.findings(self.id_column, missing)
        found = by_any_row(found, None) if self.id_column and lists.one_a_row else found
        if (
            self.truth.one_class
            and len(found.sheet) < len(self.sheet)
            and self.truth.source is None
        ):
            LabelTable(self.sheet, self.id_column, {}).check_unique()
        return found.check_unique()

    def _decisions(self, column: str, finding: str | None) -> Floats:
        """A column of 0 and 1, or whether a column of classes names the finding."""
        if finding is None or not self._holds_classes(column):
            return roles.numbers(self.sheet, column)
        listed = self._lists(column).findings(None, "drop")
        names = [
            n for n in listed.columns if bare_key(self.sheet.reader.renamed(n)) == bare_key(finding)
        ]
        values: Floats = listed.values(names, np.arange(len(self.sheet))).max(axis=1, initial=0)
        return values

    def _is_copy(self, column: str, finding: str | None = None) -> bool | None:
        """Whether a column repeats the truth, or None if the rows cannot be paired yet."""
        if (rows := self._truth_rows) is None:
            return None
        for name in [finding] if finding else list(self.truth.columns)[:20]:
            labels = self.truth.values([name], np.arange(len(self.truth.sheet)))[rows, 0]
            differs = abs(labels - self._decisions(column, name)) == 1
            if (differs & (rows >= 0) & (labels >= 0)).any():
                return False
        return True

    @cached_property
    def _truth_rows(self) -> Ints | None:
        """The truth's row for each of this table's, or None if they cannot be paired."""
        truth = self.truth
        if self.id_column and truth.id_column:
            rows = truth.link(self.sheet).rows
            return rows if (rows >= 0).any() else None
        in_order = (self.combined or self.by_position) and len(self.sheet) == len(truth.sheet)
        return np.arange(len(self.sheet)) if in_order else None

    @cached_property
    def _keys(self) -> set[str]:
        """The keys of the names that stand for a finding of the truth."""
        return {*map(bare_key, self.truth.columns), *map(bare_key, self.sheet.reader.rename)}

    @cached_property
    def _numeric(self) -> list[str]:
        """The columns of scores or decisions. Class numbers are neither."""
        columns = dict.fromkeys([*self.chosen, *self.columns])
        return [
            c
            for c in columns
            if self.sheet.is_numeric(c, words=True) and not self._holds_classes(c)
        ]

    def _names_findings(self, column: str) -> bool:
        return roles.holds_names(self.sheet, column, {*self._keys, *KNOWN_KEYS})

    def _holds_classes(self, column: str) -> bool:
        """Whether a column's cells name findings or classes, by their names or their numbers."""
        sheet = self.sheet
        is_headed = column in (*self.chosen, *sheet.chosen("label")) or _says_class(column)
        if not sheet.is_numeric(column):
            if not roles.holds_text(sheet, column):  # yes and no, which may be classes too
                return self.truth.one_class and roles.holds_names(sheet, column, self._keys)
            is_alone = self.columns == [column] and sheet.content(column) is not Content.PROSE
            return is_headed or is_alone or roles.holds_names(sheet, column, self._keys)
        if not self.truth.one_class or bare_key(column) in self._keys:
            return False
        is_headed = _says_class(column) or name_key(column) in map(
            name_key, self.truth.file_columns
        )
        if is_headed or roles.says_truth(column):
            is_coded = "1" in self._keys and roles.holds_decisions(sheet, column)
            return is_coded or roles.holds_class_numbers(sheet, column)
        return (
            not roles.says_score(column)
            and roles.holds_class_numbers(sheet, column)
            and self._lists(column).keys <= self._keys
        )

    def is_score(self, column: str) -> bool:
        """Whether a column holds graded scores, and not decisions."""
        return column in self._numeric and not roles.holds_decisions(self.sheet, column)

    def _is_unnamed_score(self, column: str) -> bool:
        """Whether a column is one of predictions whose name leaves its finding open."""
        if column in self.chosen and name_key(column) not in KNOWN_KEYS:
            return True
        if (
            self.truth.one_class
            and re.search(r"\d$|[\W_][A-Za-z]$", column)
            and self._has_short_classes
        ):
            return False  # prob_3 or prob_D is the score of a class
        return is_plain_score_name(column)

    @cached_property
    def _has_short_classes(self) -> bool:
        short = all(name.isdecimal() or len(name) == 1 for name in self.truth.columns)
        return short and len(roles.variants(self.columns, self.truth.columns)) > 1


def is_plain_score_name(column: str) -> bool:
    """Whether a column's name says that it holds predictions, and not for which finding."""
    return is_generic(column) or bool(
        _ONLY_A_SCORE.fullmatch(name_key(column)[:20]) and len(column) > 2
    )


def no_names(sheet: InputSheet, count: int, likely: Sequence[str]) -> InputError:
    example = option("labels", likely) if len(likely) == count else option("labels")
    if count == len(NIH_14):
        example = f"{option('labels', 'nih14')} for CheXNet's order"
    return InputError(
        f"{sheet.name} has {count:,} columns of numbers without names. Pass {BY_POSITION}, "
        f"and a name for each, in that file's order, as in {example}.",
        kind="no_names",
    )


def _is_thresholded(decisions: Floats, scores: Floats, within: Ints | None = None) -> bool:
    """Whether one threshold on the scores, or one in each group, gives the decisions."""
    group = np.zeros(len(scores), np.int64) if within is None else within
    lowest, highest = np.full(group.max() + 1, np.inf), np.full(group.max() + 1, -np.inf)
    np.fmin.at(lowest, group[decisions == 1], scores[decisions == 1])
    np.fmax.at(highest, group[decisions == 0], scores[decisions == 0])
    return bool((lowest >= highest).all())
