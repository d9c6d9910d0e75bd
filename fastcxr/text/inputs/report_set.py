"""Reports that a reader found, and how their patients and attributes reach a Score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.data.cohort import DESCRIBE_PARAMETERS, SUBGROUP_PARAMETERS, StudySample
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.rows import Rows
from fastcxr.results.description import describe_reports
from fastcxr.results.table import Table


class ReferenceList(list[Any]):
    """The references or their graphs, as they were read. A slice or a copy is a plain list."""

    def __init__(self, items: Sequence[Any], sample: StudySample) -> None:
        super().__init__(items)
        self.sample = sample


class ReferenceLabels(np.ndarray):
    """The references' labels, as they were read. Arrays that are made from it have no `sample`."""

    sample: StudySample | None = None

    @classmethod
    def of(cls, values: Floats, sample: StudySample) -> "ReferenceLabels":
        labels = values.view(cls)
        labels.sample = sample
        return labels

    def __array_wrap__(self, array: Any, *context: Any) -> Any:
        return np.asarray(array)[()]  # so that a sum is a plain number


@dataclass(frozen=True, eq=False, repr=False)
class ReportSet:
    """What `read_reports` gives: lists and arrays with the same rows, in the reference's order.

    Pass it to a metric with a model's name, as in `bleu(reports, "new")`. The Score then knows its
    patients and attributes. What not every file has is None, or an empty mapping.

    Attributes
    ----------
    ids : array of shape (reports,) or None
        The reports' ids.
    references, hypotheses
        For each report a list of texts, and a mapping from model to its list of texts.
    reference_labels, generated_labels
        An array (reports, 14) of 1, 0, -1 for uncertain and NaN for a blank, and a mapping from
        model to such an array.
    labels : tuple of str
        The 14 findings, in the order of the arrays' columns.
    reference_graphs, generated_graphs
        A list of RadGraph's annotations, and a mapping from model to such a list.
    scores : mapping
        For each model, a mapping from the name of another tool's score to each report's value.
    patients : array of shape (reports,) or None
        Each report's patient.
    example : array of shape (reports,) or None
        Each row's image, where the rows are sentences about regions.
    notes : tuple of str
        What was guessed, matched and left out.
    """

    sample: StudySample
    references: list[list[str]] | None
    hypotheses: Mapping[str, list[str]]
    labels: tuple[str, ...]
    reference_labels: Floats | None
    generated_labels: Mapping[str, Floats]
    example: Array | None
    notes: tuple[str, ...]
    reference_graphs: list[dict[str, Any]] | None
    generated_graphs: Mapping[str, list[dict[str, Any]]]
    scores: Mapping[str, Mapping[str, Floats]]
    _lacking: Mapping[str, str]  # why there is no "text", "labels" or "graphs"

    @property
    def ids(self) -> Array | None:
        """Each report's id."""
        return self.sample.ids

    @property
    def patients(self) -> Array | None:
        """Each report's patient."""
        return self.sample.patients

    @property
    def rows(self) -> Rows:
        """The rows of a Score that has a value for each report."""
        image = self.ids if self.example is None else self.example
        rows = Rows(self.sample.provenance.n_kept, self.ids, image)
        return rows.described(self.patients, self.sample.attributes)

    @with_parameters(SUBGROUP_PARAMETERS)
    def subgroups(self, column: str, cuts: Sequence[float] = ()) -> Array:
        """Give each report's value of an attribute, as `Score.by` finds it by name.

        Returns
        -------
        numpy.ndarray
            A value for each report.

        Examples
        --------
        >>> import fastcxr as fx, polars as pl
        >>> table = pl.DataFrame({"reference": "No effusion.", "generated": "Clear.", "age": [70]})
        >>> fx.io.read_reports(table).subgroups("age", [65]).tolist()
        ['>=65']
        """
        assert self.sample.attributes is not None
        return self.sample.attributes.column(column, cuts)

    @with_parameters(DESCRIBE_PARAMETERS)
    def describe(self, by: ArrayLike = None, *, attributes: str | Sequence[str] = ()) -> Table:
        """Make a paper's Table 1 of the reports, as `Cohort.describe` does.

        Returns
        -------
        Table
            With the findings, if the references have labels.

        Examples
        --------
        >>> import fastcxr as fx, polars as pl
        >>> table = pl.DataFrame({"reference": "No effusion.", "generated": "Clear.", "age": [70]})
        >>> [row["value"] for row in fx.io.read_reports(table).describe().rows]
        [1, 70.0]
        """
        return describe_reports(self.sample, self.labels, self.reference_labels, by, attributes)

    def _sides(self, what: str, model: str) -> tuple[Any, Any]:
        """The references' and one model's "text", "labels" or "graphs"."""
        return {
            "text": (self.references, self.hypotheses.get(model)),
            "labels": (self.reference_labels, self.generated_labels.get(model)),
            "graphs": (self.reference_graphs, self.generated_graphs.get(model)),
        }[what]

    def __repr__(self) -> str:
        return f"ReportSet({self.rows.n:,} reports; models: {listing(self.scores)})"


class GivenReports(NamedTuple):
    """The two sides that a metric was given, with what a reader knew of them."""

    references: ArrayLike
    generated: ArrayLike
    example: ArrayLike
    row_ids: ArrayLike
    sample: StudySample | None

    @classmethod
    def of(
        cls,
        what: str,
        references: ArrayLike,
        generated: ArrayLike,
        example: ArrayLike,
        row_ids: ArrayLike,
    ) -> "GivenReports":
        """`what` is "text", "labels" or "graphs". A `ReportSet` comes with a model's name."""
        if not isinstance(references, ReportSet):
            if generated is None:
                raise InputError(
                    "The generated reports are missing. Pass them after the references."
                )
            was_read = isinstance(references, ReferenceList | ReferenceLabels)
            return cls(
                references, generated, example, row_ids, references.sample if was_read else None
            )
        reports = references
        if what in reports._lacking:
            problem = f"These reports have no {what} to score. {reports._lacking[what]}"
            raise InputError(problem, kind="no_column")
        is_name = generated is None or isinstance(generated, str)
        model = chosen_model(reports, generated) if is_name else next(iter(reports.scores))
        references, of_model = reports._sides(what, model)
        return cls(
            references,
            of_model if is_name else generated,
            reports.example if example is None else example,
            reports.ids if row_ids is None else row_ids,
            reports.sample,
        )

    @property
    def notes(self) -> tuple[Message, ...]:
        """How the reports were selected."""
        return () if self.sample is None else self.sample.provenance.notes

    def described(self, rows: Rows) -> Rows:
        """The rows with their images, patients and attributes."""
        if self.example is not None:
            rows = replace(rows, image=rows.align(self.example, "example"))
        if self.sample is None:
            return rows
        if rows.n != (n_read := self.sample.provenance.n_kept):
            raise InputError(
                f"There are {rows.n:,} references, and {n_read:,} were read, so their patients no "
                "longer fit. Choose reports with subset= or where= in read_reports."
            )
        described = rows.described(self.sample.patients, self.sample.attributes)
        # Ids that come with the call may name patients that the files did not.
        return replace(described, ids_may_name_patients=self.sample.ids is None)


def chosen_model(reports: ReportSet, name: str | None) -> str:
    models = list(reports.scores)
    if name is None and len(models) == 1:
        return models[0]
    if name not in models:
        problem = "There are several models" if name is None else f"There is no model {name!r}"
        raise InputError(
            f"{problem}. Pass one of {listing(map(repr, models))} after the reports.",
            kind="unknown_model",
        )
    return str(name)
