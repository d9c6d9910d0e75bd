"""A paper's Table 1: the patients and images of a study, and the rows that were left out."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from fastcxr._runtime.errors import InputError, message_of
from fastcxr._runtime.ids import encode, locate
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.data.cohort import Attributes, Cohort, Provenance, StudySample
from fastcxr.data.findings import name_key, words
from fastcxr.data.rows import Rows
from fastcxr.display.description import CHARACTERISTIC, FINDINGS, SELECTION, SIZE
from fastcxr.results.subgroups import (
    UNKNOWN,
    is_unknown,
    parse_subgroups,
    reading_order,
    subgroup_name,
    subgroups_of,
)
from fastcxr.results.table import Table

_USUAL_ATTRIBUTES = ("age", "sex", "view")
_MOST_CODES = 10  # a column with no more different numbers holds categories, such as sites
_SPLITS = ("train", "val", "dev", "test")  # the starts of their names, in a paper's order

_Row = dict[str, Any]


class _FileAttributes(Attributes, Protocol):
    def numbers(self, name: str) -> Floats:
        """Each row's number, and NaN for a blank."""


class _Part(NamedTuple):
    """One column of the table."""

    place: dict[str, str | None]  # its `by` and `subgroup`
    rows: Bools


def describe_labels(cohort: Cohort, by: ArrayLike, attributes: str | Sequence[str]) -> Table:
    truth = cohort.y_true if cohort.y_true.ndim == 2 else np.fmax.reduce(cohort.y_true, axis=1)
    truth = np.nan_to_num(truth) if cohort.missing == "negative" else truth
    findings = dict(zip(cohort.labels, truth.T, strict=True))
    return describe_sample(cohort.sample, findings, len(truth), by, attributes)


def describe_reports(
    sample: StudySample,
    labels: Sequence[str],
    truth: Floats | None,
    by: ArrayLike,
    attributes: str | Sequence[str],
) -> Table:
    """A finding that a report does not mention is absent."""
    findings = {} if truth is None else dict(zip(labels, np.nan_to_num(truth).T, strict=True))
    return describe_sample(sample, findings, sample.provenance.n_kept, by, attributes, "report")


def describe_regions(
    sample: StudySample | None,
    image: Array | None,
    label: Array | None,
    by: ArrayLike,
    attributes: str | Sequence[str],
) -> Table:
    """`image` and `label` are those of each true box, or of each mask that is not empty."""
    if sample is None or sample.ids is None:
        raise InputError("Only a truth that a reader of fx.io returned can be described.")
    image = sample.ids[:0] if image is None else image
    label = np.full(len(image), "Any finding") if label is None else label
    findings = {
        str(name): (locate(sample.ids, np.unique(image[label == name])) >= 0).astype(float)
        for name in np.unique(label)
    }
    return describe_sample(sample, findings, len(sample.ids), by, attributes)


def describe_sample(
    sample: StudySample,
    findings: Mapping[str, Floats],
    n_rows: int,
    by: ArrayLike,
    attributes: str | Sequence[str],
    row_name: str = "image",
) -> Table:
    """Each finding has a value for each row: 1, 0, -1 for uncertain or NaN for not labelled."""
    rows = Rows(n_rows, sample.ids, sample.ids).described(sample.patients, sample.attributes)
    description = _Description(rows, _parts(rows, by), row_name)
    asked = [attributes] if isinstance(attributes, str) else list(attributes)
    lines = [
        *description.sizes(),
        *description.usual_attributes(besides=[*asked, by] if isinstance(by, str) else asked),
        *(row for request in dict.fromkeys(asked) for row in description.attribute(request)),
        *(row for name, truth in findings.items() for row in description.finding(name, truth)),
        *_selection(sample.provenance, row_name),
    ]
    # The table of the selection says what its note would, so that goes to the methods alone.
    selection = "".join(note for note in sample.provenance.notes if note.kind == "excluded")
    rules = [note for note in sample.provenance.notes if note.kind != "excluded"]
    return Table(
        ({"metric": CHARACTERISTIC.name, **line} for line in lines),
        {"row_name": row_name, "selection": selection or None},
        [*description.notes(), *rules],
    )


def _parts(rows: Rows, by: ArrayLike) -> list[_Part]:
    """All the rows, and then each subgroup of them."""
    parts = [_Part({}, np.ones(rows.n, bool))]
    if by is None:
        return parts
    keys, codes = subgroups_of(rows, by)
    column = "*".join(dict(parse_subgroups(by))) if isinstance(by, str) else None

    def order(position: int) -> tuple[Any, ...]:
        name = subgroup_name(keys[position]).casefold()
        split = next((at for at, start in enumerate(_SPLITS) if name.startswith(start)), None)
        is_split = split is not None and name_key(column or "split") in (
            "split",
            "partition",
            "set",
        )
        return is_unknown(keys[position]), split if is_split else len(_SPLITS), position

    return parts + [
        _Part({"by": column, "subgroup": subgroup_name(keys[at])}, codes == at)
        for at in sorted(range(len(keys)), key=order)
    ]


class _Description:
    """Makes the rows of each characteristic: one for each part of the sample."""

    def __init__(self, rows: Rows, parts: Sequence[_Part], row_name: str) -> None:
        self._rows, self._parts, self._row_name = rows, parts, row_name
        self._patient: Ints | None = None if rows.patients is None else encode(rows.patients)[1]
        self._remarks: list[str] = []

    def sizes(self) -> Iterator[_Row]:
        for unit in [*["patient"] * (self._patient is not None), self._row_name]:
            for part in self._parts:
                size = len(self._counted(part.rows, unit))
                line = {"characteristic": SIZE, "label": f"{unit.capitalize()}s", "unit": unit}
                yield {**line, **part.place, "value": size, "count": size}

    def usual_attributes(self, besides: Sequence[str]) -> Iterator[_Row]:
        """Those that the files have."""
        taken = {name_key(request) for request in besides if "=" not in request}
        for name in (name for name in _USUAL_ATTRIBUTES if name not in taken):
            try:
                yield from self.attribute(name)
            except InputError as error:
                if message_of(error).kind != "no_such_column":
                    self._remarks.append(f"The {name} is not shown. {error}")

    def attribute(self, request: str) -> Iterator[_Row]:
        title = " and ".join(dict(parse_subgroups(request)))
        line = {"characteristic": "BMI" if title == "bmi" else title[:1].upper() + title[1:]}
        if (numbers := self._numbers(request)) is not None:
            values, unit = self._of_patients(numbers, np.isnan(numbers), request)
            yield from self._summary(line | {"unit": unit}, values)
            yield from self._shares(line | {"label": UNKNOWN, "unit": unit}, np.isnan(values))
            return
        keys, codes = subgroups_of(self._rows, request)
        is_blank = np.array([is_unknown(key) for key in keys])
        codes, unit = self._of_patients(codes, is_blank[codes], request)
        for at in sorted(range(len(keys)), key=lambda at: (is_blank[at], reading_order(keys[at]))):
            category = {"label": subgroup_name(keys[at]), "unit": unit}
            yield from self._shares(line | category, codes == at)

    def finding(self, name: str, truth: Floats) -> Iterator[_Row]:
        line = {"characteristic": FINDINGS, "label": name, "unit": self._row_name}
        for row, part in zip(self._shares(line, truth == 1, always=True), self._parts, strict=True):
            if self._patient is not None:
                row["positive_patients"] = len(self._counted(part.rows & (truth == 1), "patient"))
            yield row
        yield from self._shares(line | {"state": "uncertain"}, truth == -1)
        yield from self._shares(line | {"state": "not labelled"}, np.isnan(truth))

    def notes(self) -> Iterator[Message]:
        yield from map(Message, self._remarks)
        if self._patient is None:
            yield Message("No patient ids were found, so patients are not counted.")
            return
        n_parts = np.zeros(self._patient.max() + 1, int)
        for part in self._parts[1:]:
            n_parts[self._patient[part.rows]] += 1
        if shared := np.count_nonzero(n_parts > 1):
            yield Message(
                f"Patients who are in more than one column ({shared:,}) are counted in each."
            )

    def _numbers(self, request: str) -> Floats | None:
        """None for categories, and for ranges."""
        if "=" in request or "*" in request or self._rows.attributes is None:
            return None
        try:
            numbers = cast(_FileAttributes, self._rows.attributes).numbers(request)
        except InputError:  # it holds words; any other fault comes again as they are read
            return None
        n_different = len(np.unique(numbers[~np.isnan(numbers)]))
        is_age = "age" in words(request) or name_key(request) == "patientage"  # and not a stage
        fewest = 1 if is_age else _MOST_CODES + 1
        return numbers if n_different >= fewest else None

    def _of_patients(self, values: Array, is_blank: Bools, request: str) -> tuple[Array, str]:
        """The values and whose they are. A patient's value fills that patient's blanks."""
        patient = self._patient
        if patient is None or name_key(request) == "view":
            return values, self._row_name
        of_patient = np.empty(patient.max() + 1, values.dtype)
        of_patient[patient] = values
        of_patient[patient[~is_blank]] = values[~is_blank]
        if (of_patient[patient] != values)[~is_blank].any():
            return values, self._row_name
        return of_patient[patient], "patient"

    def _counted(self, chosen: Bools, unit: str) -> Ints:
        """The chosen rows, or one of them for each patient."""
        rows = np.flatnonzero(chosen)
        if unit != "patient" or self._patient is None:
            return rows
        return rows[np.unique(self._patient[rows], return_index=True)[1]]

    def _shares(self, line: _Row, has_it: Bools, *, always: bool = False) -> Iterator[_Row]:
        for part in self._parts if always or has_it.any() else ():
            counted = has_it[self._counted(part.rows, line["unit"])]
            counts = {"count": np.count_nonzero(counted), "n": len(counted)}
            yield {**line, **part.place, "value": counted.mean(), **counts}

    def _summary(self, line: _Row, numbers: Floats) -> Iterator[_Row]:
        for part in self._parts:
            known = numbers[self._counted(part.rows & ~np.isnan(numbers), line["unit"])]
            quartiles = np.percentile(known, [25, 50, 75]) if len(known) else [None] * 3
            yield {
                **line,
                **part.place,
                **dict(zip(("first_quartile", "value", "third_quartile"), quartiles, strict=True)),
                "mean": known.mean() if len(known) else None,
                "sd": known.std(ddof=1) if len(known) > 1 else None,
                "n": len(known),
            }


def _selection(provenance: Provenance, row_name: str) -> Iterator[_Row]:
    """The steps of a flow chart, if any row was left out."""
    steps = [(f"Left out: {step.reason}", step.n_rows) for step in provenance.exclusions]
    if provenance.n_kept < provenance.n_read:
        for label, count in [("Read", provenance.n_read), *steps, ("Analysed", provenance.n_kept)]:
            line = {"characteristic": SELECTION, "label": label, "unit": row_name}
            yield {**line, "value": count, "count": count}
