"""RadGraph F1: the overlap of the entities and relations that RadGraph found in two reports."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, get_args
from zlib import crc32

import numpy as np

from fastcxr._runtime.arrays import is_missing
from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.types import ArrayLike
from fastcxr.data.docstrings import with_parameters
from fastcxr.data.metrics import fraction, metric, register
from fastcxr.data.rows import RowTruth
from fastcxr.stats.engine.measure import ratio
from fastcxr.text.inputs.corpus import TEXT_PARAMETERS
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

# An entity's words, its label, and the type and the target's words of each of its relations.
_Entity = tuple[str, str, list[tuple[str, str]]]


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
    references, generated = (
        [
            _entities(graph, f"{name}, report {row}")
            for graph, row in zip(side, rows.names.tolist(), strict=True)
        ]
        for side, name in zip(sides, names, strict=True)
    )
    _check_one_scheme(references, generated)
    notes = [
        note
        for what, side in (("References", references), ("Generated reports", generated))
        for note in count_note(
            f"{what} without an entity, which score 0", np.array([not e for e in side]), "empty"
        )
    ]
    rows = replace(rows, truth=RowTruth(("the graph",), np.array([[*map(_digest, references)]])))
    rows, notes = given.described(rows), [*given.notes, *notes]
    scores = []
    for variant in variants:
        sizes = []
        for pair in zip(references, generated, strict=True):
            true, said = (_facts(entities, variant, keep_case) for entities in pair)
            sizes.append((len(true) + len(said), len(true & said)))
        n_facts, n_shared = np.transpose(sizes)
        sums = ReportSums.mean_of(ratio(2 * n_shared, n_facts, 0.0))
        settings = {"keep_case": bool(keep_case)}
        scores.append(ReportScore(_INFOS[variant], sums, rows, settings=settings, notes=notes))
    return scores


def _check_one_scheme(references: list[list[_Entity]], generated: list[list[_Entity]]) -> None:
    """RadGraph writes "OBS-DP" where RadGraph-XL writes "Observation::definitely present"."""
    labels = [
        next((entities[0][1] for entities in side if entities), None)
        for side in (references, generated)
    ]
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


def _entities(graph: Any, place: str) -> list[_Entity]:
    graph = unwrapped(graph)
    if not isinstance(graph, Mapping) or not isinstance(graph.get("entities"), Mapping):
        held = "nothing" if is_missing(graph) else f"{graph!r:.60}"
        raise InputError(
            f"{place} holds {held}, where RadGraph's annotation with its 'entities' is needed. "
            "For an empty report, pass {'entities': {}}."
        )
    by_key = {str(key): entity for key, entity in graph["entities"].items()}
    entities = []
    for key, entity in by_key.items():
        try:
            links = [(kind, by_key[str(target)]["tokens"]) for kind, target in entity["relations"]]
            entities.append((entity["tokens"], entity["label"], links))
            "".join([*entities[-1][:2], *(text for link in links for text in link)])  # all are text
        except (KeyError, TypeError, ValueError):
            raise InputError(
                f"{place} has the entity {key}: {entity!r:.120}. An entity needs 'tokens' and "
                "'label' as text, and 'relations' as a list of [type, key of another entity]."
            ) from None
    return entities


def _facts(entities: Iterable[_Entity], variant: str, keep_case: bool) -> set[tuple[object, ...]]:
    facts: set[tuple[object, ...]] = set()
    for words, label, links in entities:
        if variant == "complete" and links:
            facts.update((words.lower(), label, kind, target.lower()) for kind, target in links)
        else:
            facts.add(
                (words if keep_case else words.lower(), label, variant == "partial" and bool(links))
            )
    return facts


def _digest(entities: Iterable[_Entity]) -> int:
    """By which `compare` tells that two scores have their references in different orders."""
    return sum(crc32(words.encode(errors="replace")) for words, _, _ in entities)
