"""A program written for an earlier release keeps working, and its stored files keep opening.

`stored/` was written by the releases (see `record.py`); `study.json` and `cutoffs.json` by 63fe85b.
Anything may be added; nothing may go.
"""

import contextlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fastcxr as fx
from tests.conftest import optional
from tests.release import observe, study

STORED = Path(__file__).with_name("stored")
NAMES, MEMBERS, SIGNATURES, FLAGS, RESULTS = (
    json.loads((STORED / f"{name}.json").read_text())
    for name in ("names", "members", "signatures", "flags", "results")
)
# What tells one row from another.
ROW_KEYS = ["model", "baseline", "metric", "label", "subgroup", "baseline_subgroup", "threshold"]
ROW_KEYS += ["split", "x"]
# These keys must stay, but they hold prose, a version or a position.
FREE_VALUES = ["notes", "reading", "fastcxr_version", "part", "parts"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("release")):
        study.write_inputs()
        for name in ("thresholds.json", "map_thresholds.json"):
            shutil.copy(STORED / name, name)
        yield


def assert_kept(then, now, place=""):
    """`now` holds all that `then` held."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert key in now, f"{place}/{key} is gone"
            if key not in FREE_VALUES:
                assert_kept(value, now[key], f"{place}/{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), place
        for position, pair in enumerate(zip(then, now, strict=True)):
            assert_kept(*pair, f"{place}/{position}")
    else:
        assert now == (pytest.approx(then, abs=1e-12) if type(then) is float else then), place


def by_row(document):
    """The document with each row under its name, and holding the settings that apply to it."""
    shared, rows = document["settings"], {}
    for row in document["rows"]:
        of_part = shared["parts"][row["part"]] if "part" in row else {}
        name = tuple(row[key] for key in ROW_KEYS if row.get(key) is not None)
        rows[name] = row | {"settings": shared | of_part}
    assert len(rows) == len(document["rows"])
    return document | {"rows": rows, "settings": {}}


@pytest.mark.parametrize("module", NAMES)
def test_names_and_arguments(module):
    if module in ("fastcxr.compat.torchmetrics", "fastcxr.compat.monai"):
        optional(module.rpartition(".")[2])
    assert set(NAMES[module]) <= set(observe.find(f"{module}:__all__"))
    for name in (name for name in SIGNATURES if name.startswith(f"{module}:")):
        then, now = SIGNATURES[name], observe.parameters(observe.find(name))
        for argument, (place, *default) in then.items():
            where = f"{name}({argument})"
            if place in ("*", "**"):
                assert [place] in now.values(), where
            elif place == "forwarded":
                assert argument in now or ["**"] in now.values(), where
            else:
                assert argument in now, where
                assert place in ("keyword", now[argument][0]), where
                # The default interval may change, to make it cover.
                free = argument == "method" and "confidence_level" in then
                assert free or not default or now[argument][1:] == default, where
        required = {key for key, use in now.items() if len(use) == 1 and use[0] not in ("*", "**")}
        assert required <= {key for key, use in then.items() if len(use) == 1}, name


def test_members(inputs):
    instances = study.instances()
    for name, members in MEMBERS.items():
        assert set(members) <= set(dir(instances[name])), name
    assert issubclass(fx.InputError, ValueError) and issubclass(fx.FastcxrWarning, UserWarning)


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    now = observe.flags(command)
    for flag, use in FLAGS[command].items():
        assert now.get(flag) == use or (use, now.get(flag)) == ("value", "values"), flag


@pytest.mark.parametrize("name", study.RESULTS)
def test_figures_and_json_keys_in_python(name):
    if name == "meteor":
        optional("pycocoevalcap")
    assert_kept(by_row(RESULTS[name]), by_row(observe.result(name)))


@pytest.mark.parametrize("name", study.COMMANDS)
def test_figures_and_json_keys_of_commands(name, inputs):
    """Two of the commands read the stored thresholds."""
    if name == "reports":
        optional("pycocoevalcap")
    assert_kept(by_row(RESULTS[f"fastcxr {name}"]), by_row(observe.output(study.COMMANDS[name])))


@pytest.mark.parametrize("name", RESULTS)
def test_stored_results_open_whole(name, tmp_path):
    path = tmp_path / "stored.json"
    path.write_text(json.dumps(RESULTS[name]))
    assert "fastcxr 0.1.0" in observe.printed(path) or name in ("split", "fastcxr split")
    saved_again = json.loads(fx.Table.load(path).to_json())
    for key in ("rows", "settings", "notes"):
        assert_kept([RESULTS[name][key]], [saved_again[key]], key)
    assert saved_again["settings"]["fastcxr_version"] == RESULTS[name]["fastcxr_version"]


def test_stored_thresholds_open():
    loaded = fx.Thresholds.load(STORED / "thresholds.json")
    assert_kept(by_row(RESULTS["thresholds"]), by_row(json.loads(loaded.to_table().to_json())))
    assert loaded.labels == tuple(study.LABELS)
    np.testing.assert_array_equal(loaded.apply(study.NEW), loaded.per_label <= study.NEW)


def test_a_stored_study_of_subgroups_opens_whole():
    stored = json.loads((STORED / "study.json").read_text())
    table = fx.Table.load(STORED / "study.json")
    saved_again = json.loads(table.to_json())
    for key in ("rows", "settings", "notes"):
        assert_kept([stored[key]], [saved_again[key]], key)
    text = table.to_text(width=400)
    assert all(f"{row['value']:.4f}" in text for row in stored["rows"])


def test_stored_cutoffs_open(inputs):
    cutoffs = json.loads((STORED / "cutoffs.json").read_text())["cutoff"]
    chances = zip(study.IMAGE, study.LABEL, np.arange(len(study.IMAGE)) % 10 / 10, strict=True)
    lines = (",".join(map(str, row)) for row in [("image_id", "label", "probability"), *chances])
    Path("chances.csv").write_text("\n".join(lines))
    Path("plain.json").write_text(json.dumps(cutoffs))
    shutil.copy(STORED / "cutoffs.json", "cutoffs.json")
    command = f"localize {study.MAPS} --metric mean_iou --n-resamples 0"
    gated = f"{command} --probabilities chances.csv --cutoff"
    stored, plain, without = (
        observe.output(line)["rows"][-1]["value"]
        for line in (f"{gated} cutoffs.json", f"{gated} plain.json", command)
    )
    assert stored == plain < without
