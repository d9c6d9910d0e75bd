"""RadGraph F1: the overlap of the entities and relations that RadGraph found in two reports."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain, count
from typing import Any, Literal, NamedTuple, get_args
from zlib import crc32

import numpy as np

from fastcxr._runtime.arrays import is_missing
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.ids import encode
from fastcxr._runtime.types import Array, ArrayLike, Floats, Ints
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric, register
from fastcxr.data.rows import RowTruth
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS
from fastcxr.text.inputs.numbering import number
from fastcxr.text.inputs.report_pairs import paired_lists
from fastcxr.text.inputs.report_set import GivenReports
from fastcxr.text.report_score import ReportScore, ReportSums, count_note

RadGraphVariant = Literal["simple", "partial", "complete"]

RADGRAPH_F1 = fraction(
    "radgraph_f1",
    "RadGraph F1",
    words={"keep_case": {True: "case kept", False: "entities in lower case"}},
    reference="Delbrouck et al. 2022",
)
_INFOS = {
    variant: register(RADGRAPH_F1.named(f"RadGraph-{variant}"))
    for variant in get_args(RadGraphVariant)
}


@metric(RADGRAPH_F1, needs="graphs")
@with_parameters(TEXT_PARAMETERS)
def radgraph_f1(
    reference_graphs: ArrayLike,
    generated_graphs: ArrayLike = None,
    *,
    variant: RadGraphVariant = "partial",
    keep_case: bool = False,
    example: ArrayLike = None,
    row_ids: ArrayLike = None,
) -> ReportScore:
    """The mean over reports of the F1 of their entities, from RadGraph's stored annotations.

    fastcxr does not run RadGraph. Annotate both sides with the same model, and pass its output.

    Parameters
    ----------
    reference_graphs, generated_graphs : list or mapping
        An annotation for each report, in the same order or both by id. An annotation is
        ``{"entities": {key: {"tokens": ..., "label": ..., "relations": [[type, key], ...]}}}``.
        Or what `fastcxr.io.read_reports` gives, and a model's name.
    variant : {"partial", "simple", "complete"}, default "partial"
        What must agree in two entities. "simple" (RG_E) is their words and label. "partial"
        (RG_ER, the one that papers usually print) adds whether they have a relation. "complete"
        takes each relation apart, with its type and the words of its target.
    keep_case : bool, default False
        Tell "Effusion" from "effusion", as release 0.1.18 of the `radgraph` package and RadEval
        do. Like them, "complete" still lowers the entities of a relation.

    Returns
    -------
    Score
        With each report's own F1 in `per_report`. It is 0 if either side has no entity.

    References
    ----------
    Jain et al. (2021), RadGraph: extracting clinical entities and relations from radiology
    reports. Delbrouck et al. (2022), Improving the factual correctness of radiology report
    generation with semantic rewards.

    Examples
    --------
    >>> import fastcxr as fx
    >>> effusion = {"tokens": "effusion", "label": "OBS-DP", "relations": []}
    >>> small = {"tokens": "small", "label": "OBS-DP", "relations": [["modify", "1"]]}
    >>> reference, generated = {"1": effusion, "2": small}, {"1": effusion}
    >>> round(fx.radgraph_f1([{"entities": reference}], [{"entities": generated}]), 3)
    0.667
    """
    check_choice("variant", variant, get_args(RadGraphVariant))
    return radgraph_scores(
        reference_graphs, generated_graphs, [variant], keep_case, example, row_ids
    )[0]


def radgraph_scores(
    reference_graphs: ArrayLike,
    generated_graphs: ArrayLike,
    variants: Iterable[str],
    keep_case: bool,
    example: ArrayLike,
    row_ids: ArrayLike,
) -> list[ReportScore]:
    names = ("reference_graphs", "generated_graphs")
    given = GivenReports.of("graphs", reference_graphs, generated_graphs, example, row_ids)
    *sides, rows = paired_lists(given.references, given.generated, given.row_ids, names)
    entities = _read_entities(sides, names, rows.names)
    counts = np.bincount(entities.graph, minlength=2 * rows.n).reshape(2, -1)
    _check_one_scheme(entities, *counts.sum(axis=1))
    notes = [
        note
        for what, of_side in zip(("References", "Generated reports"), counts, strict=True)
        for note in count_note(f"{what} without an entity, which score 0", of_side == 0, "empty")
    ]
    rows = replace(rows, truth=RowTruth(("the graph",), _digests(entities, rows.n)[None]))
    rows, notes = given.described(rows), [*given.notes, *notes]
    scores = []
    for variant in variants:
        sums = ReportSums.mean_of(_f1(*_facts(entities, variant, keep_case), rows.n))
        settings = {"keep_case": bool(keep_case)}
        scores.append(ReportScore(_INFOS[variant], sums, rows, settings=settings, notes=notes))
    return scores


class _Entities(NamedTuple):
    """Those of all graphs, the references' first. A term is an entity's words with its label."""

    graph: Ints
    term: Ints
    words: list[str]  # of each term
    labels: list[str]
    # For each relation:
    source: Ints  # the position of its entity
    kinds: list[int]  # equal for equal types
    targets: list[Mapping[str, Any]]

    @classmethod
    def of(cls, graphs: list[Any]) -> "_Entities":
        """Raises a built-in error, which names no place, unless all is as RadGraph writes it."""
        next_term = count().__next__
        numbers: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(next_term))
        kind_numbers: dict[str, int] = defaultdict(count().__next__)
        terms: list[int] = []
        sizes, sources, kinds, targets = [], [], [], []
        for graph in graphs:
            by_key = unwrapped(graph)["entities"]
            sizes.append(len(by_key))
            for entity in dict.values(by_key):
                for kind, key in entity["relations"]:
                    sources.append(len(terms))
                    kinds.append(kind_numbers[kind])
                    targets.append(by_key[key])
                terms.append(numbers[entity["label"]][entity["tokens"]])
        words = list(chain.from_iterable(numbers.values()))
        labels = [label for label, of_label in numbers.items() for _ in of_label]
        "".join([*words, *numbers, *kind_numbers])  # all are text
        place = np.argsort([term for of_label in numbers.values() for term in of_label.values()])
        term, source = (np.fromiter(each, np.int64, len(each)) for each in (terms, sources))
        graph_of_entity = np.arange(len(graphs)).repeat(sizes)
        return cls(graph_of_entity, place.take(term), words, labels, source, kinds, targets)


def _numbered(texts: Iterable[str]) -> Ints:
    return number([list(texts)])[1].values.astype(np.int64)


def _read_entities(sides: list[list[Any]], names: tuple[str, str], reports: Array) -> _Entities:
    """Only if a graph is unusual is each one checked, which takes longer than scoring it."""
    try:
        return _Entities.of(sides[0] + sides[1])
    except (LookupError, TypeError, ValueError):
        pass
    return _Entities.of(
        [
            _as_written(graph, f"{name}, report {report}")
            for side, name in zip(sides, names, strict=True)
            for graph, report in zip(side, reports.tolist(), strict=True)
        ]
    )


def _check_one_scheme(entities: _Entities, n_true: int, n_generated: int) -> None:
    """RadGraph writes "OBS-DP" where RadGraph-XL writes "Observation::definitely present"."""
    if not (n_true and n_generated):
        return
    labels = [entities.labels[term] for term in entities.term[[0, n_true]]]
    if labels[0] and labels[1] and ("::" in labels[0]) != ("::" in labels[1]):
        raise InputError(
            f"The references have labels such as {labels[0]!r}, and the generated reports such as "
            f"{labels[1]!r}, so no entity can match. Annotate both with the same RadGraph model.",
            kind="two_styles",
        )


def unwrapped(graph: Any) -> Any:
    """Given one report at a time, RadGraph returns each annotation as `{"0": annotation}`."""
    if isinstance(graph, Mapping) and len(graph) == 1 and "entities" not in graph:
        [(key, inner)] = graph.items()
        if str(key) == "0" and isinstance(inner, Mapping) and "entities" in inner:
            return inner
    return graph


def _as_written(graph: Any, place: str) -> dict[str, Any]:
    """An annotation as RadGraph writes it, or an error that says what is wrong with it."""
    graph = unwrapped(graph)
    if not isinstance(graph, Mapping) or not isinstance(graph.get("entities"), Mapping):
        held = "nothing" if is_missing(graph) else f"{graph!r:.60}"
        raise InputError(
            f"{place} holds {held}, where RadGraph's annotation with its 'entities' is needed. "
            "For an empty report, pass {'entities': {}}."
        )
    by_key = {str(key): entity for key, entity in graph["entities"].items()}
    entities = {}
    for key, entity in by_key.items():
        try:
            relations = [(kind, str(target)) for kind, target in entity["relations"]]
            linked = (kind + by_key[target]["tokens"] for kind, target in relations)
            "".join([entity["tokens"], entity["label"], *linked])  # all are text
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{place} has the entity {key}: {entity!r:.120}. An entity needs 'tokens' and "
                "'label' as text, and 'relations' as a list of [type, key of another entity]."
            ) from None
        entities[key] = {field: entity[field] for field in ("tokens", "label")} | {
            "relations": relations
        }
    return {"entities": entities}


def _facts(entities: _Entities, variant: str, keep_case: bool) -> tuple[Ints, Ints]:
    """The graph of each fact, and a number that equal facts share."""
    label = _numbered(entities.labels)
    lowered = _paired(_numbered(map(str.lower, entities.words)), label).take(entities.term)
    facts, source = entities.term if keep_case else lowered, entities.source
    is_linked = np.bincount(source, minlength=len(facts)) > 0
    if variant != "complete":
        return entities.graph, 2 * facts + (is_linked & (variant == "partial"))
    targets = _numbered(target["tokens"].lower() for target in entities.targets)
    relations = _paired(_paired(lowered[source], np.array(entities.kinds, np.int64)), targets)
    graph = np.append(entities.graph[~is_linked], entities.graph[source])
    return graph, np.append(2 * facts[~is_linked], 2 * relations + 1)


def _paired(first: Ints, second: Ints) -> Ints:
    return encode(first * (second.max(initial=0) + 1) + second)[1]


def _f1(graph: Ints, fact: Ints, n_reports: int) -> Floats:
    """Of each report's two sets of facts. Graph `n_reports + i` is generated report i."""
    is_generated, shift = graph >= n_reports, int(fact.max(initial=0)).bit_length() + 1
    keys = np.sort((graph - n_reports * is_generated) << shift | fact << 1 | is_generated)
    distinct = keys[np.diff(keys, prepend=-1) > 0]
    shared = distinct[np.diff(distinct >> 1, prepend=-1) == 0]
    n_facts, n_shared = (np.bincount(of >> shift, minlength=n_reports) for of in (distinct, shared))
    return ratio(2 * n_shared, n_facts, 0.0)


def _digests(entities: _Entities, n_reports: int) -> Ints:
    """By which `compare` tells that two scores have their references in different orders."""
    of_word = np.array([crc32(word.encode(errors="replace")) for word in entities.words], float)
    totals = np.bincount(entities.graph, of_word.take(entities.term), n_reports)
    return totals[:n_reports].astype(np.int64)
