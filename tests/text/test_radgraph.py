import numpy as np
import pytest

import fastcxr as fx


def graph(*entities):
    """An entity is its words, its label, and each relation as (type, position of its target)."""
    return {
        "text": "ignored",
        "entities": {
            str(key): {
                "tokens": words,
                "label": label,
                "relations": [[kind, str(target)] for kind, target in relations],
            }
            for key, (words, label, *relations) in enumerate(entities)
        },
    }


REFERENCE = graph(
    ("Effusion", "OBS-DP", ("located_at", 1), ("suggestive_of", 3)),
    ("pleural", "ANAT-DP"),
    ("Small", "OBS-DP", ("modify", 0)),
    ("Edema", "OBS-U"),
    ("pleural", "ANAT-DP"),
)
GENERATED = graph(
    ("effusion", "OBS-DP", ("located_at", 1)),
    ("pleural", "ANAT-DP"),
    ("Small", "OBS-DP"),
    ("edema", "OBS-U"),
    ("mass", "OBS-DA"),
)


@pytest.mark.parametrize(
    ("variant", "keep_case", "shared", "in_both_sides"),
    [
        ("simple", False, 4, 4 + 5),
        ("partial", False, 3, 4 + 5),
        ("complete", False, 3, 5 + 5),
        ("simple", True, 2, 4 + 5),
        ("partial", True, 1, 4 + 5),
        ("complete", True, 2, 5 + 5),
    ],
)
def test_counted_by_hand(variant, keep_case, shared, in_both_sides):
    references = [REFERENCE, REFERENCE, REFERENCE, graph()]
    generated = [GENERATED, REFERENCE, graph(), graph()]
    score = fx.radgraph_f1(references, generated, variant=variant, keep_case=keep_case)
    expected = [2 * shared / in_both_sides, 1, 0, 0]
    assert score.per_report.tolist() == pytest.approx(expected)
    assert score.value == pytest.approx(np.mean(expected))
    assert [note.kind for note in score.notes] == ["empty", "empty"]


def test_mappings_are_joined_by_id():
    score = fx.radgraph_f1({"a": REFERENCE, "b": GENERATED}, {"b": GENERATED, "a": REFERENCE})
    assert (score.value, score.row_ids.tolist()) == (1, ["a", "b"])


def test_references_in_different_orders_are_not_compared():
    both = [REFERENCE, GENERATED]
    with pytest.raises(fx.InputError, match="truths that differ"):
        fx.compare(fx.radgraph_f1(both, both), fx.radgraph_f1(both[::-1], both))


@pytest.mark.parametrize(
    ("generated", "message"),
    [
        ("Small effusion.", "report 0 holds 'Small effusion.'"),
        (None, "holds nothing"),
        (REFERENCE["entities"], "with its 'entities'"),
        (graph(("mass", "OBS-DP", ("modify", 7))), "has the entity 0"),
        (graph((None, "OBS-DP")), "has the entity 0"),
        ({"entities": {"1": {"tokens": "mass"}}}, "has the entity 1"),
    ],
)
def test_bad_annotations(generated, message):
    with pytest.raises(fx.InputError, match=message):
        fx.radgraph_f1([REFERENCE], [generated])


def test_annotations_made_one_report_at_a_time():
    wrapped = fx.radgraph_f1([{"0": REFERENCE}], [{"0": GENERATED}])
    assert wrapped.value == pytest.approx(2 * 3 / 9)


def test_two_models_of_radgraph_are_not_mixed():
    with pytest.raises(fx.InputError, match="same RadGraph model"):
        fx.radgraph_f1([REFERENCE], [graph(("effusion", "Observation::definitely present"))])


def facts_of(annotation, variant, keep_case):
    facts, entities = set(), annotation["entities"]
    for entity in entities.values():
        words, label, relations = entity["tokens"], entity["label"], entity["relations"]
        if variant == "complete" and relations:
            for kind, key in relations:
                facts.add((words.lower(), label, kind, entities[key]["tokens"].lower()))
        else:
            is_linked = variant == "partial" and len(relations) > 0
            facts.add((words if keep_case else words.lower(), label, is_linked))
    return facts


@pytest.mark.parametrize("keep_case", [False, True])
@pytest.mark.parametrize("variant", ["simple", "partial", "complete"])
@pytest.mark.parametrize("most_entities", [0, 8])
def test_random_graphs_equal_plain_sets(variant, keep_case, most_entities):
    rng = np.random.default_rng(0)
    words, labels, kinds = ["mass", "Mass", "left", ""], ["OBS-DP", "OBS-U"], ["modify", "near"]

    def drawn(size):
        def entity():
            relations = [(rng.choice(kinds), rng.integers(size)) for _ in range(rng.integers(3))]
            return rng.choice(words), rng.choice(labels), *relations

        return graph(*(entity() for _ in range(size)))

    sides = [list(map(drawn, rng.integers(most_entities + 1, size=100))) for _ in range(2)]
    true, said = ([facts_of(one, variant, keep_case) for one in side] for side in sides)
    expected = [2 * len(a & b) / max(len(a) + len(b), 1) for a, b in zip(true, said, strict=True)]
    score = fx.radgraph_f1(*sides, variant=variant, keep_case=keep_case)
    np.testing.assert_allclose(score.per_report, expected, rtol=0, atol=1e-15)


def test_keys_agree_as_numbers_and_as_text():
    numbered = {"entities": {int(key): entity for key, entity in REFERENCE["entities"].items()}}
    assert fx.radgraph_f1([numbered], [REFERENCE], variant="complete").value == 1
