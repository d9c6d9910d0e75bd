"""The F1 scores of the findings that a labeller reads in generated reports."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product, starmap
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from fastcxr._runtime.arrays import Unpacked, index_of, is_missing
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import encode, shared_index
from fastcxr._runtime.messages import Message, option
from fastcxr._runtime.types import Array, ArrayLike, Bools, Floats, Ints
from fastcxr.classification.decisions.confusion import Confusion, Outcomes
from fastcxr.classification.decisions.deciding import decide
from fastcxr.classification.decisions.rates import ppv, sensitivity
from fastcxr.classification.decisions.summaries import F1_FORMULA
from fastcxr.classification.inputs.prepare import InputOptions, LabelInputs, Missing, Uncertain
from fastcxr.classification.wording import DECISION_WORDS
from fastcxr.data.cohort import Attributes
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric, register
from fastcxr.data.rows import Rows
from fastcxr.results.score import Score
from fastcxr.stats.engine.measure import ratio
from fastcxr.stats.engine.sums import RowSums
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS
from fastcxr.text.inputs.finding_labels import FINDINGS, check_same_order, finding_labels
from fastcxr.text.inputs.report_set import GivenReports, ReportSet, chosen_model
from fastcxr.text.report_score import count_note

F1Protocol = Literal["chex", "f1chexbert"]
ClassCodes = Literal["reference", "generated", "both"]

# The findings of the CheXpert competition.
_FIVE = [
    FINDINGS.index(name)
    for name in ("Cardiomegaly", "Edema", "Consolidation", "Atelectasis", "Pleural Effusion")
]
_NO_FINDING = np.where(np.array(FINDINGS) == "No Finding", 1.0, np.nan)

REPORT_F1 = fraction("report_f1", "F1 of findings", words=DECISION_WORDS)

# By their letters in a score's name, each with the examples for which it has no value.
_FORMULAS = {
    "P": (ppv.formula, "with no positive in the generated report"),
    "R": (sensitivity.formula, "with no positive in the reference"),
    "F1": (F1_FORMULA, "with no positive on either side"),
}
_NAMES = (
    *("Mic-{}-14", "Mac-{}-14", "Mic-{}-5+", "Mac-{}-5+", "Mic-{}-5", "Mac-{}-5"),
    *("Example-{}-14", "Ex-{}-14"),
)
_INFOS = {
    name: register(REPORT_F1.named(name))
    for name in ("Exact-14", "Exact-5+", *starmap(str.format, product(_NAMES, _FORMULAS)))
}


@metric(REPORT_F1, needs="labels")
@with_parameters(TEXT_PARAMETERS)
def report_f1(
    reference_labels: ArrayLike,
    generated_labels: ArrayLike = None,
    *,
    protocol: F1Protocol | None = None,
    precision_recall: bool = False,
    labels: ArrayLike = None,
    class_codes: ClassCodes | None = None,
    uncertain: Uncertain | None = None,
    missing: Missing | None = None,
    zero_division: float | None = None,
    example: ArrayLike = None,
    reference_text: ArrayLike = None,
    generated_text: ArrayLike = None,
    row_ids: ArrayLike = None,
    n_threads: int | None = None,
) -> dict[str, Score]:
    """The F1 of the findings that a labeller read in generated reports, against the references'.

    Parameters
    ----------
    reference_labels, generated_labels : array-like of shape (reports, 14)
        As CheXbert or the CheXpert labeller writes them: 1, 0, -1 (uncertain) or blank. Columns
        are matched by name. Rows are paired by position, and columns of ids must not contradict
        that. Or what `fastcxr.io.read_reports` gives, and a model's name.
    protocol : {"chex", "f1chexbert"}, optional
        That tool's rules. "chex" adds its Ex-F1-14, and "f1chexbert" its Exact-5+.
    precision_recall : bool, default False
        Also give the precision and the recall beside each F1, as Mic-P-14, Mic-R-14 and so on.
    labels : list of str or "chexbert", optional
        Names the columns of an array. "chexbert" is the order of CheXbert's outputs.
    class_codes : {"reference", "generated", "both"}, optional
        That side holds CheXbert's classes: 0 blank, 1 positive, 2 negative and 3 uncertain.
    uncertain : {"positive", "negative", "drop"}, optional
        By default negative in the 14 and positive in the 5, on both sides. "drop" leaves out
        the cells that are uncertain in the reference.
    missing : {"negative", "drop"}, default "negative"
        "drop" leaves out the cells that are blank in the reference.
    zero_division : {NaN, 0, 1}, default NaN
        The value of a finding or example whose denominator is 0. NaN leaves it out of the mean.
    example : array-like of shape (reports,), optional
        The image of each row, where rows are sentences about regions. The scores over examples
        then have a row for each image, with the counts of its sentences pooled.
    reference_text, generated_text : array-like of shape (reports,), optional
        For "chex", which drops a pair whose reference is empty and labels an empty generated
        report as No Finding.

    Returns
    -------
    dict of Score
        Mic-F1-14 and Mac-F1-14, the micro and macro averages over the 14 findings; Mic-F1-5+
        and Mac-F1-5+ over the CheXpert competition's five; Exact-14, the share of examples with
        all 14 right; and Example-F1-14, the mean of each example's F1. The "+" says that
        uncertain counts as positive: under another rule the keys are Mic-F1-5 and Mac-F1-5.

    References
    ----------
    Smit et al. (2020), CheXbert: combining automatic labelers and expert annotations for
    accurate radiology report labeling using BERT.

    Examples
    --------
    >>> import fastcxr as fx
    >>> reference = [[0, 1, 0, 0, -1, 0, 0, 0, 0, 1, 0, 0, 0, 0]]
    >>> generated = [[0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]]
    >>> scores = fx.report_f1(reference, generated, labels="chexbert", zero_division=0)
    >>> round(scores["Mic-F1-14"].value, 3), scores["Mic-F1-5+"].value
    (0.667, 0.5)
    """
    _check_options(protocol, class_codes, uncertain, missing, zero_division)
    given = GivenReports.of("labels", reference_labels, generated_labels, example, row_ids)
    example, row_ids = given.example, given.row_ids
    if isinstance(reference_labels, ReportSet) and isinstance(generated_labels, str | None):
        labels = FINDINGS
        if protocol == "chex" and reference_labels.references and reference_text is None:
            reference_text = list(map("".join, reference_labels.references))
            generated_text = reference_labels.hypotheses[
                chosen_model(reference_labels, generated_labels)
            ]
    reference, generated = (
        finding_labels(table, f"{side}_labels", labels, class_codes in (side, "both"))
        for side, table in (("reference", given.references), ("generated", given.generated))
    )
    n = len(reference.values)
    if len(generated.values) != n:
        raise InputError(
            f"reference_labels has {n:,} rows and generated_labels has {len(generated.values):,}. "
            "Pass the same reports, in the same order."
        )
    check_same_order(given.references, given.generated, row_ids)
    used: Bools | None = None
    notes: list[Message] = []
    if protocol == "chex":
        used, notes = _chex_empty_reports(generated.values, reference_text, generated_text)
        shared_index(
            {"reference_labels": reference.index, "reference_text": index_of(reference_text)}
        )
        shared_index(
            {"generated_labels": generated.index, "generated_text": index_of(generated_text)}
        )
    elif reference_text is not None or generated_text is not None:
        problem = f"Only {option('protocol', 'chex')} reads the reports' text."
        raise InputError(f"{problem} Leave the text out.", kind="option")
    notes = [*given.notes, Message(_policies(protocol, uncertain, missing), "policy"), *notes]
    undefined = 0.0 if protocol else math.nan if zero_division is None else float(zero_division)
    shown = {
        "protocol": protocol,
        "zero_division": None if math.isnan(undefined) else int(undefined),
        "example": example is not None,
    }

    def study(columns: list[int], usual: Uncertain) -> LabelInputs:
        options = InputOptions(missing=missing or "negative", row_ids=row_ids, n_threads=n_threads)
        made = _decide(reference, generated, columns, uncertain or usual, usual, options)
        rows = given.described(replace(made.rows, used=used))
        settings = shown | {name: made.settings[name] for name in ("uncertain", "missing")}
        return replace(made, rows=rows, settings=settings, notes=tuple(notes))

    fourteen = study(list(range(14)), "positive" if protocol == "f1chexbert" else "negative")
    five = study(_FIVE, "positive")
    five_called = "5+" if uncertain in (None, "positive") else "5"
    letters = list(_FORMULAS) if precision_recall else ["F1"]
    scores = [
        _over_findings(f"{prefix}-{letter}-{suffix}", letter, findings, average, undefined)
        for suffix, findings in (("14", fourteen), (five_called, five))
        for prefix, average in (("Mic", "micro"), ("Mac", "macro"))
        for letter in letters
    ]
    examples = _Examples(fourteen, pooled=example is not None)
    scores.append(examples.exact_match("Exact-14"))
    scores += [examples.mean(f"Example-{letter}-14", letter, undefined) for letter in letters]
    if protocol == "chex":
        scores += [examples.mean(f"Ex-{letter}-14", letter) for letter in letters if letter != "F1"]
        scores.append(examples.f1_where_hit("Ex-F1-14"))
    if protocol == "f1chexbert":
        scores.append(_Examples(five, pooled=example is not None).exact_match("Exact-5+"))
    return {score.metric: score for score in scores}


def _check_options(
    protocol: object, class_codes: object, uncertain: object, missing: object, zero_division: Any
) -> None:
    check_choice("protocol", protocol, (*get_args(F1Protocol), None))
    check_choice("class_codes", class_codes, (*get_args(ClassCodes), None))
    check_choice("uncertain", uncertain, (*get_args(Uncertain), None))
    check_choice("missing", missing, (*get_args(Missing), None))
    if not is_missing(zero_division) and zero_division not in (0, 1):
        problem = f"{option('zero_division', zero_division)} is not known."
        raise InputError(f"{problem} Use 0, 1 or NaN.", kind="option")
    rules = {"uncertain": uncertain, "missing": missing, "zero_division": zero_division}
    for name, value in rules.items():
        if protocol and value is not None:
            problem = f"{option('protocol', protocol)} has its own rule for {name}."
            raise InputError(f"{problem} Leave out that or {option(name)}.", kind="option")


def _policies(protocol: str | None, uncertain: str | None, missing: str | None) -> str:
    usual = "positive" if protocol == "f1chexbert" else "negative in the 14 and positive in the 5"
    dropped = "left out where the reference has it, and otherwise "
    blank = dropped * (missing == "drop") + "negative"
    doubt = dropped + usual if uncertain == "drop" else uncertain or usual
    return f"A blank label is {blank}; an uncertain one is {doubt}."


def _chex_empty_reports(
    generated: Floats, reference_text: ArrayLike, generated_text: ArrayLike
) -> tuple[Bools | None, list[Message]]:
    """Relabel the empty generated reports in place, and return the rows that stay."""
    no_reference = _is_empty(reference_text, "reference_text", len(generated))
    no_output = _is_empty(generated_text, "generated_text", len(generated))
    generated[no_output] = _NO_FINDING
    notes = [
        *count_note("Pairs left out for an empty reference", no_reference, "left_out"),
        *count_note("Empty generated reports, labelled as No Finding", no_output, "empty"),
    ]
    if reference_text is None or generated_text is None:
        text = "Without the reports' text, ChEX's rules for empty reports are not applied."
        notes.append(Message(text, "policy"))
    return ~no_reference if no_reference.any() else None, notes


def _is_empty(texts: ArrayLike, name: str, n: int) -> Bools:
    if texts is None:
        return np.zeros(n, bool)
    items = np.asarray(texts, dtype=object)
    if items.shape != (n,) or not all(isinstance(item, str) or is_missing(item) for item in items):
        raise InputError(f"{name} must hold {n:,} strings. Pass one for each row of the labels.")
    return np.array([is_missing(item) or not item.strip() for item in items])


def _decide(
    reference: Unpacked,
    generated: Unpacked,
    columns: list[int],
    uncertain: Uncertain,
    usual: Uncertain,
    options: InputOptions,
) -> LabelInputs:
    """Only the reference can drop a cell, so a generated label always becomes 0 or 1."""
    said = generated.values[:, columns]
    uncertain_counts = (usual if uncertain == "drop" else uncertain) == "positive"
    decisions = (said == 1) | ((said == -1) & uncertain_counts)
    names = tuple(FINDINGS[column] for column in columns)
    return decide(
        Unpacked(reference.values[:, columns], None, names, reference.index),
        Unpacked(decisions, None, names, generated.index),
        None,
        options | InputOptions(uncertain=uncertain),
    )


def _over_findings(
    name: str, letter: str, study: LabelInputs, average: Any, undefined: float
) -> Score:
    return Score(
        _INFOS[name],
        Confusion(study.columns, _FORMULAS[letter][0], average, undefined),
        study.rows,
        study.labels,
        settings={"average": average} | study.settings,
        notes=study.notes,
        quiet=average == "micro",  # it loses nothing to an undefined finding
    )


class _Examples:
    """Each example's outcomes, summed over the findings and, if `pooled`, over its rows."""

    def __init__(self, study: LabelInputs, pooled: bool) -> None:
        self._study, self._rows = study, study.rows
        outcomes = Confusion(study.columns, F1_FORMULA, "samples").by_example()
        if study.rows.used is not None:
            outcomes = Outcomes(*(counts * study.rows.used for counts in outcomes))
        if pooled:
            assert study.rows.image is not None
            names, codes = encode(study.rows.image)
            outcomes = Outcomes(*(np.bincount(codes, counts).astype(float) for counts in outcomes))
            self._rows = _rows_of_examples(study.rows, names, codes)
        self._outcomes = outcomes

    def exact_match(self, name: str) -> Score:
        return self._mean(name, (self._outcomes.fp + self._outcomes.fn == 0).astype(np.float64), "")

    def mean(self, name: str, letter: str, undefined: float = math.nan) -> Score:
        formula, why_undefined = _FORMULAS[letter]
        return self._mean(name, ratio(*formula.fraction(self._outcomes), undefined), why_undefined)

    def f1_where_hit(self, name: str) -> Score:
        """ChEX forms 2PR / (P + R), which is NaN without a true positive, and skips NaN."""
        values = ratio(*F1_FORMULA.fraction(self._outcomes))
        return self._mean(
            name, np.where(self._outcomes.tp, values, np.nan), "with no true positive"
        )

    def _mean(self, name: str, values: Floats, why_undefined: str) -> Score:
        compared = sum(self._outcomes) > 0
        counted = compared & ~np.isnan(values)
        notes = list(self._study.notes)
        if skipped := np.count_nonzero(compared & ~counted):
            share = f"{skipped:,} of {np.count_nonzero(compared):,}"
            text = f"{name} leaves out the examples {why_undefined}: {share} in all."
            notes.append(Message(text, "left_out"))
        measure = RowSums(np.column_stack([np.where(counted, values, 0.0), counted]))
        return Score(_INFOS[name], measure, self._rows, settings=self._study.settings, notes=notes)


def _rows_of_examples(sentences: Rows, images: Array, image_of_row: Ints) -> Rows:
    """A row for each image, from those of its sentences."""
    used = None if sentences.used is None else np.bincount(image_of_row, sentences.used) > 0
    by_image = _ExampleAttributes(sentences.attributes, images, image_of_row)
    patients = sentences.known_patients
    return Rows(len(images), images, image=images, used=used).described(
        None if patients is None else by_image.one_for_each(patients, "patient"),
        None if sentences.attributes is None else by_image,
    )


class _ExampleAttributes(NamedTuple):
    """The attributes of images, in which all of an image's sentences must agree."""

    of_sentences: Attributes | None
    images: Array
    image_of_row: Ints

    @property
    def names(self) -> Sequence[str]:
        return () if self.of_sentences is None else self.of_sentences.names

    def column(self, name: str, cuts: Sequence[float] = ()) -> Array:
        assert self.of_sentences is not None
        return self.one_for_each(self.of_sentences.column(name, cuts), name)

    def one_for_each(self, values: Array, what: str) -> Array:
        of_image: Array = values[np.unique(self.image_of_row, return_index=True)[1]]
        if (differs := of_image[self.image_of_row] != values).any():
            raise InputError(
                f"The rows of {self.images[self.image_of_row[differs.argmax()]]} differ in {what}, "
                "and the scores over examples need one value for each image. Choose rows with "
                f"{option('where')} instead."
            )
        return of_image
