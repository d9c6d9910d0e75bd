"""Giving each model its own value of an option, such as its thresholds: by name, or by order."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from fastcxr._runtime.errors import InputError, listing
from fastcxr._runtime.messages import option
from fastcxr.data.findings import words
from fastcxr.io.formats.sources import model_names, plain_name

# These say which part of the data a file holds, or that it holds predictions. They differ between
# one model's validation file and its test file.
_NOT_THE_MODEL = {
    *("train", "training", "val", "valid", "validate", "validation", "dev", "tune", "tuning"),
    *("test", "testing", "holdout", "eval", "internal", "external", "set", "split", "data"),
    *("pred", "preds", "predictions", "scores", "probs", "probabilities", "logits", "maps"),
    *("out", "output", "outputs", "results"),
}
_FOLDERS_KEPT = 1  # enough to tell old/seed1.csv from new/seed1.csv

# From an option's value to the model that it was saved for: "" if it was chosen for a model that
# it does not name, and None if it suits any model, as a number or a typed table does.
SavedFor = Callable[[str], str | None]


class _Given(NamedTuple):
    text: str
    saved_for: str | None


class ModelFiles:
    """The models that take an option, under the names that the output gives them.

    `paths` are all the files of predictions, and `runs` is what `--model` made of their names.
    """

    def __init__(
        self, models: Sequence[str], paths: Sequence[Path], runs: Mapping[str, Sequence[str]]
    ) -> None:
        self._models = list(models)
        self._path = dict(zip(model_names(paths), paths, strict=True))
        self._called = {run: name for name, names in runs.items() for run in names}
        self._has_runs = {run for names in runs.values() if len(names) > 1 for run in names}

    def identity(self, model: str) -> str:
        """What a saved file records: old for old_val.csv, old_test.csv and old/test.csv alike."""
        if model in self._called and model not in self._has_runs:
            return _identity([self._called[model]])
        return self._file_identity(model)

    def pair(
        self,
        flag: str,
        texts: Sequence[str] | None,
        *,
        saved_for: SavedFor = lambda text: None,
        may_share: bool = False,
    ) -> dict[str, str]:
        """Each model's value, from the `texts` of the option `flag`; nothing if there are none.

        With `may_share`, one value can serve several models. Files to write may not.
        """
        if not texts:
            return {}
        if not self._models:
            raise InputError(f"No model here takes {option(flag)}. Leave it out.", kind="option")
        paired: dict[str, _Given] = {}
        unnamed = []
        for given in texts:
            models, text = self._named(flag, given, may_share)
            value = _Given(text, saved_for(text))
            for model in models:
                self._assign(flag, paired, model, value)
                if (owners := self._owners(value)) and model not in owners:
                    raise InputError(
                        f"{text} was saved for {listing(owners)}, not for {model}. Pass "
                        f"{option(flag, f'{owners[0]}={text}')}.",
                        kind="other_model",
                    )
            if not models:
                unnamed.append(value)
        waiting = [model for model in self._models if model not in paired]
        by_order = []
        for value in unnamed:
            if owners := [model for model in self._owners(value) if model in waiting]:
                if len(owners) > 1 and value.saved_for != self._shared_name(owners):
                    raise self._needs_names(flag, f"{value.text} could be for any of these models.")
                for model in owners:
                    self._assign(flag, paired, model, value)
            else:
                by_order.append(value)
        waiting = [model for model in waiting if model not in paired]
        paired |= self._by_order(flag, waiting, by_order, may_share and len(unnamed) == 1)
        return {model: paired[model].text for model in self._models}

    def _named(self, flag: str, given: str, may_share: bool) -> tuple[list[str], str]:
        """The models that NAME=VALUE names, and the value."""
        if "=" not in given or os.path.exists(given):
            return [], given
        # A name may hold "=" itself, as lr=0.1 does.
        for sign in reversed([found.start() for found in re.finditer("=", given)]):
            name, text = given[:sign].strip(), given[sign + 1 :].strip()
            models = [model for model in self._models if name in self._spellings(model)]
            if len(models) > 1 and not may_share:
                raise self._needs_names(flag, f"{name} has several runs, and each needs a file.")
            if models and text:
                return models, os.path.expanduser(text)
        if os.sep in given.partition("=")[0] and Path(given).parent.is_dir():
            return [], given
        raise self._needs_names(flag, f"{option(flag, given)} names no model that takes it.")

    def _spellings(self, model: str) -> list[str]:
        path = self._path.get(model)
        return [model, self._called.get(model, model), *([str(path), path.name] if path else [])]

    def _assign(self, flag: str, paired: dict[str, _Given], model: str, value: _Given) -> None:
        if paired.setdefault(model, value) != value:
            problem = f"Both {paired[model].text} and {value.text} are for {model}."
            raise self._needs_names(flag, problem, kind="other_model")

    def _file_identity(self, model: str) -> str:
        if (path := self._path.get(model)) is None:  # a column of a file that holds several
            return _identity(model.split("/"))
        path, here = Path(os.path.abspath(path)), Path.cwd()
        folders = [up.name for up in reversed(path.parents) if not here.is_relative_to(up)]
        return _identity([*folders, path.name if path.is_dir() else plain_name(path).stem])

    def _shared_name(self, models: Sequence[str]) -> str | None:
        """If these are all runs of one model, its name."""
        names = {self._called.get(model) for model in models}
        return _identity([name]) if len(names) == 1 and (name := names.pop()) else None

    def _owners(self, value: _Given) -> list[str]:
        """The models that are the one that a saved file records."""
        if not (recorded := value.saved_for):
            return []
        known = {
            model: [self._file_identity(model), _identity([self._called.get(model, "")])]
            for model in self._models
        }
        return [model for model, names in known.items() if recorded in names] or [
            model for model, names in known.items() if any(_ends_alike(recorded, n) for n in names)
        ]

    def _by_order(
        self, flag: str, models: list[str], values: list[_Given], may_share: bool
    ) -> dict[str, _Given]:
        if may_share and len(values) == 1 and models and values[0].saved_for is None:
            return dict.fromkeys(models, values[0])
        for value in values:
            if value.saved_for and (len(models) != 1 or self.identity(models[0])):
                raise self._of_another_model(flag, value, models)
        if len(models) != len(values):
            problem = (
                f"{option(flag)} gives nothing for {listing(models[len(values) :])}."
                if len(models) > len(values)
                else f"{option(flag)} is given more often than there are models that take it."
            )
            raise self._needs_names(flag, problem)
        if len(models) > 1 and not self._order_is_plain(models, values):
            raise self._needs_names(flag, f"The order of {option(flag)} could be mistaken here.")
        return dict(zip(models, values, strict=True))

    def _order_is_plain(self, models: list[str], values: list[_Given]) -> bool:
        """Whether the user typed each model, in one list, and no file's name says otherwise."""
        if any(model not in self._path or model in self._has_runs for model in models):
            return False
        if len({model in self._called for model in models}) > 1:  # --model's come last
            return False
        files = [str(self._path[model]) for model in models]
        if files == sorted(files) != sorted(files, key=_numbers_in_order):  # as a shell lists seed*
            return False
        model_words = [set(words(self.identity(model).rpartition("/")[2])) for model in models]
        for position, value in enumerate(values):
            file_words = set(words(plain_name(Path(value.text)).stem))
            hinted = [at for at, name in enumerate(model_words) if name and name <= file_words]
            if hinted and position not in hinted and not _is_number(value.text):
                return False
        return True

    def _of_another_model(self, flag: str, value: _Given, models: list[str]) -> InputError:
        named = option(flag, f"{models[0] if len(models) == 1 else 'MODEL'}={value.text}")
        return InputError(
            f"{value.text} was saved for the model {value.saved_for!r}, and not for "
            f"{listing(models or self._models)}. One model's thresholds do not suit another: "
            f"choose them for each. If only the name differs, say so with {named}.",
            kind="other_model",
        )

    def _needs_names(self, flag: str, problem: str, kind: str = "unnamed_model") -> InputError:
        flags = listing((option(flag, f"{model}=VALUE") for model in self._models), 12)
        return InputError(
            f"{problem} Name each model, with its own file or number as VALUE: "
            f"{flags.replace(', ', ' ')}",
            kind=kind,
        )


def _identity(parts: Sequence[str]) -> str:
    """From a model's folders and its name."""
    kept = ("_".join(word for word in words(part) if word not in _NOT_THE_MODEL) for part in parts)
    return "/".join([part for part in kept if part][-1 - _FOLDERS_KEPT :])


def _ends_alike(first: str, second: str) -> bool:
    """Whether two identities are one, as seen from two working folders."""
    ends = zip(reversed(first.split("/")), reversed(second.split("/")), strict=False)
    return all(one == other for one, other in ends)


def _numbers_in_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _is_number(text: str) -> bool:
    return re.fullmatch(r"[-+\d.,e ]+", text) is not None
