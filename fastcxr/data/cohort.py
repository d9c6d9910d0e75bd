"""What is known of a study's images or reports, and how they were selected."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

import numpy as np

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import Message
from fastcxr._runtime.types import Array, ArrayLike, Floats
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.patients import as_array

if TYPE_CHECKING:
    import polars as pl

SUBGROUP_PARAMETERS = """
column : str
    A column of the truth or of a side table. "sex", "age" and "view" find their usual names.
cuts : list of float, optional
    Cut a column of numbers into ranges at these values.
"""

DESCRIBE_PARAMETERS = """
by : str or array-like, optional
    An attribute such as "split" or "site", as in `Score.by`. Each of its values gets a column,
    after that of the whole sample.
attributes : str or list of str, optional
    Further columns to describe, such as "race", or "age=40,60" for ranges. Age, sex and view are
    always given if the files have them. A column of over 10 different numbers gets its mean and
    median, and any other the count of each value.
"""


class Attributes(Protocol):
    """The columns that describe the rows, such as sex and age. Each is read when asked for."""

    @property
    def names(self) -> Sequence[str]:
        """The columns, as the files spell them."""

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        """Each row's value as text, or with `cuts` its range; "unknown" for a blank."""


class Exclusion(NamedTuple):
    """One step at which rows were left out, as in a study's flow chart."""

    step: str  # "subset", "where" or "no_prediction"
    reason: str  # such as "did not meet view=PA"
    n_rows: int  # of those that the earlier steps kept


class Rule(NamedTuple):
    """A rule by which cells became labels or scores."""

    name: str  # the keyword that sets it, such as "missing", "vote" or "aggregate"
    value: str | float
    sentence: str  # for a methods section


@dataclass(frozen=True)
class Provenance:
    """What a reader did that bears on the figures: the rows it left out, and its rules."""

    n_read: int = 0  # the ids of the truth, before any was left out
    exclusions: tuple[Exclusion, ...] = ()  # in order
    rules: tuple[Rule, ...] = ()

    @property
    def n_kept(self) -> int:
        return self.n_read - sum(exclusion.n_rows for exclusion in self.exclusions)

    def excluding(self, step: str, reason: str, n_rows: int) -> "Provenance":
        exclusion = Exclusion(step, reason, int(n_rows))
        return replace(self, exclusions=(*self.exclusions, exclusion))

    def with_rules(self, *rules: Rule) -> "Provenance":
        return replace(self, rules=tuple(dict.fromkeys((*self.rules, *rules))))

    @property
    def notes(self) -> tuple[Message, ...]:
        """Sentences for a table's footnotes and a methods section. They name no file."""
        notes = [Message(rule.sentence, "reading_rule") for rule in self.rules]
        if steps := [f"{step.n_rows:,} {step.reason}" for step in self.exclusions if step.n_rows]:
            text = (
                f"Of {self.n_read:,} cases, {self.n_kept:,} were analysed; {' and '.join(steps)}."
            )
            notes.insert(0, Message(text, "excluded"))
        return tuple(notes)


@dataclass(frozen=True, eq=False)
class StudySample:
    """The images or reports that a study scores. Every reader's result holds one."""

    written_ids: "Array | pl.Series | None"  # None where the rows have no ids
    patients: Array | None = None
    attributes: Attributes | None = None
    provenance: Provenance = field(default_factory=Provenance)

    @cached_property
    def ids(self) -> Array | None:
        """Each row's id. A column of text becomes an array only on request, since that is slow."""
        written = self.written_ids
        return written if written is None or isinstance(written, np.ndarray) else as_array(written)


@dataclass(frozen=True, eq=False, repr=False)
class Cohort:
    """What `read_labels` gives: arrays with the same rows, in the order of the truth.

    Pass it to a classification metric in place of the labels, as in `auroc(cohort, "new")`. The
    Score then knows its patients and attributes.

    Attributes
    ----------
    ids : (rows,)
        Each row's id.
    labels : tuple of str
        The findings, as the truth spells them.
    y_true : (rows, labels)
        1, 0, -1 for uncertain, and NaN for a blank.
    y_score : mapping from model to (rows, labels)
        A model has the name that you gave it. Otherwise it is named after its file, or after its
        column if the table holds several.
    patients : (rows,) or None
        None if no table names them.
    missing : "negative", "drop" or None
        What a blank means here.
    one_class : bool
        Whether each row has exactly one of `labels`. `y_true` is then one-hot, and so are
        predicted classes. A class that only a model names has a column too.
    notes : tuple of str
        What was guessed, matched and left out.
    """

    sample: StudySample
    labels: tuple[str, ...]
    y_true: Floats
    y_score: Mapping[str, Floats]
    missing: Literal["drop", "negative"] | None
    one_class: bool
    notes: tuple[str, ...]
    # For the metrics: from a data frame, and the labels wanted, to its (rows, labels) scores.
    match: Callable[..., Floats]
    # The reader supplies this too, since a Table belongs to a higher layer.
    as_description: Callable[["Cohort", ArrayLike, str | Sequence[str]], Any]

    @property
    def ids(self) -> Array:
        """Each row's id, as the truth spells it."""
        ids = self.sample.ids
        return np.arange(len(self.y_true)) if ids is None else ids

    @property
    def patients(self) -> Array | None:
        """Each row's patient."""
        return self.sample.patients

    @with_parameters(SUBGROUP_PARAMETERS)
    def subgroups(self, column: str, cuts: Sequence[float] = ()) -> Array:
        """Give each row's value of an attribute, as `Score.by` finds it by name.

        Returns
        -------
        (rows,) array of str
            "unknown" where the cell is blank.

        Examples
        --------
        >>> import polars as pl
        >>> from fastcxr.io import read_labels
        >>> truth = pl.DataFrame({"id": ["a", "b"], "age": [35, 70], "Edema": [1, 0]})
        >>> read_labels(truth).subgroups("age", cuts=[60]).tolist()
        ['<60', '>=60']
        """
        assert self.sample.attributes is not None
        return self.sample.attributes.column(column, cuts)

    @with_parameters(DESCRIBE_PARAMETERS)
    def describe(self, by: ArrayLike = None, *, attributes: str | Sequence[str] = ()) -> Any:
        """Make a paper's Table 1: patients, images, attributes, findings and the rows left out.

        An attribute that never varies within a patient, such as sex, counts each patient once.
        Any other, and the view, counts images. Percentages are of the whole column, and blank or
        uncertain values have lines of their own.

        Returns
        -------
        Table
            A row for each `characteristic`, `label` and `subgroup`. Its `value` is a size, a median
            or the share `count / n`, and its `unit` says what was counted. Numbers also have
            `mean`, `sd` and their quartiles, and findings have `positive_patients`.

        Examples
        --------
        >>> import polars as pl
        >>> from fastcxr.io import read_labels
        >>> truth = pl.DataFrame({"id": ["a", "b"], "patient": [7, 7], "Edema": [1, 0]})
        >>> [(row["label"], row["value"]) for row in read_labels(truth).describe().rows]
        [('Patients', 1), ('Images', 2), ('Edema', 0.5)]
        """
        return self.as_description(self, by, attributes)

    def __repr__(self) -> str:
        models = listing(self.y_score) or "none"
        return f"Cohort({len(self.y_true):,} rows; {listing(self.labels)}; models: {models})"
