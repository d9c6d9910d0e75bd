"""The help of every public function and method stands alone."""

import inspect
import re

import pytest

import fastcxr
import fastcxr.io
from tests.conftest import optional

numpydoc = optional("numpydoc.validate")
optional("matplotlib")

import fastcxr.plot  # noqa: E402

# numpydoc's checks of content. Those of its house style, such as a See Also, are left out.
CHECKS = {
    *("GL06", "GL07", "GL08", "SS01"),  # known sections in their order, under a summary
    *("PR01", "PR02", "PR03", "PR04", "PR07", "PR10"),  # each parameter, with a type and words
    *("RT01", "RT03", "YD01", "EX01"),  # the result and an example
}
# Their keywords are the user's own names, or, as in `dataclasses.replace`, those of the class.
OPEN_KEYWORDS = {"Table.with_columns", "Table.with_settings", "DetectionProtocol.named"}
# These serve our readers. The manual does not offer them, so they are not public.
PLUMBING = re.compile(r"\.io\.(Reader\.(?!check_overrides$)|BoxFile\.(keeping|with_columns)$)")
MADE_BY_USERS = ["Boxes", "DetectionProtocol", "Frame", "Masks", "Table", "Thresholds", "io.Reader"]


def public_callables():
    """Each once, under the first name by which a user reaches it."""
    found = {}
    for module in (fastcxr, fastcxr.io, fastcxr.plot):
        for name in module.__all__:
            public = getattr(module, name)
            members = inspect.getmembers(public) if inspect.isclass(public) else [("", public)]
            for member_name, member in members:
                function = getattr(member, "__func__", member)
                is_ours = inspect.isfunction(function) and function.__module__.startswith("fastcxr")
                if is_ours and not member_name.startswith("_"):
                    path = ".".join(filter(None, [module.__name__, name, member_name]))
                    found.setdefault(function, path)
    return {path: function for function, path in found.items() if not PLUMBING.search(path)}


PUBLIC = public_callables()


def faults(path, function):
    found = [
        f"{code}: {text}" for code, text in numpydoc.validate(path)["errors"] if code in CHECKS
    ]
    signature = inspect.signature(function)
    if signature.return_annotation in (None, "None"):  # "Returns: None" needs no more words
        found = [fault for fault in found if not fault.startswith("RT03")]
    is_open = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    if is_open and function.__qualname__ not in OPEN_KEYWORDS:
        found.append("its signature hides keywords in **")
    if function.__qualname__ != function.__name__:  # a method's class shows how it is used
        found = [fault for fault in found if not fault.startswith("EX01")]
    elif ">>>" not in (function.__doc__ or ""):
        found.append("no example that runs")
    return found


@pytest.mark.parametrize("path", PUBLIC)
def test_help_stands_alone(path):
    assert faults(path, PUBLIC[path]) == []


@pytest.mark.parametrize("name", MADE_BY_USERS)
def test_a_class_that_users_make_describes_its_parameters(name):
    errors = numpydoc.validate(f"fastcxr.{name}")["errors"]
    assert [error for error in errors if error[0] in CHECKS] == []


def test_functions_methods_and_inherited_methods_are_all_found():
    assert {"fastcxr.auroc", "fastcxr.Table.concat", "fastcxr.plot.forest"} <= set(PUBLIC)
    assert {fastcxr.Score.to_latex, fastcxr.io.read_labels} <= set(PUBLIC.values())


def undescribed(scores, **options):
    """Has only a summary."""
    return scores


def test_the_checks_can_fail():
    found = " ".join(faults(f"{__name__}.undescribed", undescribed))
    assert all(code in found for code in ("PR01", "RT01", "EX01", "hides keywords"))
