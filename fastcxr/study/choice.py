"""From the names of metrics, and options meant for any of them, to the keywords of each."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from fastcxr._runtime.errors import InputError, check_choice, listing
from fastcxr._runtime.messages import option
from fastcxr.data.metrics import metrics_of


def metric_names(given: Iterable[str] | None, known: Collection[str]) -> list[str]:
    """The names in texts such as "AUROC,average-precision", each once."""
    words = (word.strip() for text in given or () for word in text.split(","))
    names = list(dict.fromkeys(word.lower().replace("-", "_") for word in words if word))
    for name in names:
        check_choice("metric", name, known)
    return names


def check_option_is_used(name: str, users: Collection[str], metrics: Collection[str]) -> None:
    """An option that would change nothing is a mistake. `users` are the metrics that take it."""
    if set(users).isdisjoint(metrics):
        raise InputError(
            f"{option(name)} goes with {option('metric')} {listing(users, 6)}. Pass that too.",
            kind="option",
        )


def keywords_of_each(
    family: str, names: Collection[str], given: Mapping[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each metric with those of the `given` options that are not None and that it takes."""
    known = metrics_of(family)
    given = {keyword: value for keyword, value in given.items() if value is not None}
    for keyword in given:
        users = [name for name, metric in known.items() if metric.takes(keyword)]
        check_option_is_used(keyword, users, names)
    return {name: known[name].taken_from(given) for name in names}
