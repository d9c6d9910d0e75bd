"""Choosing a study's metrics, and giving each the options that it takes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import option
from fastcxr.data.metrics import Metric

ChosenMetrics: TypeAlias = dict[str, dict[str, Any]]  # each metric's name, with its keywords


@dataclass(frozen=True)
class MetricRequest:
    """The metrics that the user asked for, and options meant for any of them."""

    texts: Sequence[str] | None = None  # such as "AUROC,average-precision"
    options: Mapping[str, Any] = field(default_factory=dict)  # None stands for one not given

    @property
    def given_options(self) -> dict[str, Any]:
        return {keyword: value for keyword, value in self.options.items() if value is not None}

    def names(self, known: Collection[str]) -> list[str]:
        """Each name once, in the order given. There are none if the user asked for none."""
        words = (word.strip() for text in self.texts or () for word in text.split(","))
        names = list(dict.fromkeys(word.lower().replace("-", "_") for word in words if word))
        for name in names:
            check_choice("metric", name, known)
        return names

    def choose(
        self, known: Mapping[str, Metric], default: Sequence[str], impossible: Collection[str] = ()
    ) -> ChosenMetrics:
        """The metrics asked for, or else the `default` ones, each with the options that it takes.

        An option that no chosen metric takes is an error.
        """
        names, options = self.names(known) or default, self.given_options
        for keyword in options:
            users = [name for name, metric in known.items() if metric.takes(keyword)]
            check_option_is_used(option(keyword), users, names, impossible)
        return {name: known[name].taken_from(options) for name in names}


def check_option_is_used(
    mention: str, users: Sequence[str], chosen: Collection[str], impossible: Collection[str] = ()
) -> None:
    """An option that would change nothing is a mistake.

    `users` are the metrics that it is for, and `impossible` those that the files cannot give.
    """
    if not set(users).isdisjoint(chosen):
        return
    if possible := [name for name in users if name not in impossible]:
        problem = (
            f"{mention} goes with {option('metric')} {listing(possible, 6)}. Pass that too, as in "
            f"{option('metric', [*chosen, possible[0]])}."
        )
    else:
        problem = f"{mention} is for {listing(users)}, which these files cannot give. Leave it out."
    raise InputError(problem, kind="option")
