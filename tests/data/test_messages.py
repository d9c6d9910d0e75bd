import pickle

import pytest

import fastcxr as fx
from fastcxr._runtime.errors import message_of
from fastcxr._runtime.messages import Message, option
from fastcxr.data.notes import condensed


def test_an_option_is_spelled_for_whoever_reads_it():
    text = f"labels=x.csv: pass {option('missing', 'drop')}, {option('rng')} or {option('gate')}."
    note = pickle.loads(pickle.dumps(Message(text, "input").at("old")))
    assert note == "old: labels=x.csv: pass missing='drop', rng= or gate=."
    assert (note.kind, note.options) == ("input", ("missing", "rng", "gate"))
    shown = note.for_command({"--missing", "--seed", "--labels"})
    assert shown == "old: labels=x.csv: pass --missing drop, --seed or gate=."


def test_an_error_keeps_its_kind_and_option_between_processes():
    with pytest.raises(fx.InputError) as caught:
        fx.auroc([0, 1], [0.1, 0.9], uncertain="zero")
    error = pickle.loads(pickle.dumps(caught.value))
    assert str(error).startswith("uncertain='zero' is not known")
    assert (message_of(error).kind, message_of(error).options) == ("option", ("uncertain",))


def test_notes_are_condensed_by_kind_and_not_by_wording():
    notes = [Message("a", "degenerate"), "The interval is degenerate", Message("b", "degenerate")]
    assert [note.kind for note in condensed(notes)] == ["degenerate", "remark"]
