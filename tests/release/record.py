"""Records a release in `stored/`. Never run it on later code to make a test pass.

Copy `tests/release` into a checkout of the release, run `python -m tests.release.record` there,
and copy `stored/` back.
"""

import contextlib
import importlib
import inspect
import json
import shutil
import tempfile
from pathlib import Path

import fastcxr as fx
from tests.release import observe, study

STORED = Path(__file__).resolve().with_name("stored")
MODULES = ["", ".io", ".plot", *(f".compat.{host}" for host in ("sklearn", "scipy"))]
MODULES += [".compat.torchmetrics", ".compat.monai"]
COMMANDS = ["classify", "localize", "detect", "reports", "split", "demo", "run"]
MADE_BY_USERS = ["Boxes", "Masks", "DetectionProtocol", "Table", "Reader", "ROCAUCMetric"]
MADE_BY_USERS += ["BinaryAUROC", "MulticlassAUROC", "MultilabelAUROC"]
OPERATORS = ["__float__", "__getitem__", "__iter__", "__len__"]

# The manual names only these members of the readers' classes.
DOCUMENTED = {
    "BoxFile": "boxes images patients image_size radiologist",
    "Cohort": "ids labels y_true y_score patients missing notes subgroups",
    "MapFile": "maps images labels",
    "Reader": "notes hashes check_overrides",
    "ReportSet": "ids references hypotheses reference_labels generated_labels patients example "
    "labels notes subgroups",
}


def members(name, instance):
    if name in DOCUMENTED:
        return DOCUMENTED[name].split()
    return [member for member in dir(instance) if member[0] != "_" or member in OPERATORS]


def signatures(instances):
    names = []
    for module in (importlib.import_module(f"fastcxr{suffix}") for suffix in MODULES):
        for name in module.__all__:
            found, full = getattr(module, name), f"{module.__name__}:{name}"
            if inspect.isfunction(found) or name in MADE_BY_USERS:
                names.append(full)
            if name in instances:
                public = (member for member in members(name, instances[name]) if member[0] != "_")
                names += [f"{full}.{m}" for m in public if callable(getattr(found, m, 0))]
    found = {name: observe.parameters(observe.find(name)) for name in names}

    # These forward their keywords, so no default of their own is recorded.
    choices = ["confidence_level", "method", "alternative", "simultaneous", "adjust", "margin"]
    for name, keywords in {
        "Interval.with_options": choices,
        "Overlap.accuracy_table": list(found["fastcxr:Score.bootstrap"])[1:],
        "DetectionProtocol.named": found["fastcxr:DetectionProtocol"],
    }.items():
        explicit = {key: use for key, use in found[f"fastcxr:{name}"].items() if use != ["**"]}
        found[f"fastcxr:{name}"] = explicit | {keyword: ["forwarded"] for keyword in keywords}
    return found


def write(name, entries):
    """JSON with a line for each entry."""
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    (STORED / name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def record():
    study.write_inputs()
    study.RESULTS["thresholds"]().save("thresholds.json")
    observe.output(
        f"localize {study.MAPS} --threshold 0.3,0.6 --save-thresholds map_thresholds.json"
    )
    for name in ("thresholds.json", "map_thresholds.json"):
        shutil.copy(name, STORED)

    instances = study.instances()
    modules = (importlib.import_module(f"fastcxr{suffix}") for suffix in MODULES)
    write("names.json", {module.__name__: module.__all__ for module in modules})
    write("members.json", {name: members(name, one) for name, one in instances.items()})
    write("signatures.json", signatures(instances))
    write("flags.json", {command: observe.flags(command) for command in COMMANDS})

    results = {name: observe.result(name) for name in study.RESULTS}
    outputs = {f"fastcxr {name}": observe.output(line) for name, line in study.COMMANDS.items()}
    write("results.json", results | outputs)


if __name__ == "__main__":
    print(f"Recording {Path(fx.__file__).parent}")
    STORED.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record()
