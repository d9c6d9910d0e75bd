"""Settings in words: the line under a table, and the sentences of a methods section."""

from collections.abc import Iterable, Sequence

from fastcxr._runtime.version import __version__
from fastcxr._tables.names import mid_sentence
from fastcxr._tables.parts import Row, Settings
from fastcxr._tables.rules import averaged_over, protocol, rules
from fastcxr._tables.series import Series, grouped, split, with_threshold

_METHODS = {"bca": "BCa", "normal": "normal-approximation", "logit": "logit-scale"}
_ADJUSTMENTS = {"holm": "Holm's method", "bh": "the Benjamini-Hochberg method"}
_WHOSE = ("model", "baseline", "subgroup")
_TESTS = {"delong": "DeLong test", "obuchowski": "DeLong test with Obuchowski's variance"}


def interval_name(settings: Settings) -> str:
    level = settings.get("confidence_level")
    if level is None:
        return "CI"
    sides = "" if settings.get("alternative", "two-sided") == "two-sided" else "one-sided "
    joint = "simultaneous " if settings.get("simultaneous") else ""
    return f"{joint}{sides}{level * 100:.6g}% CI"


def summary(series: Sequence[Series]) -> list[str]:
    """What a table cannot be read without: its protocol, and how its intervals were made."""
    lines = []
    for group in grouped(series, lambda one: protocol(one.settings)):
        if name := protocol(group[0].settings):
            which = "" if len(group) == len(series) else f" for {_metrics(group)}"
            lines.append(f"Protocol{which}: {name}.")
    for one in series:
        if over := averaged_over(one.settings):
            which = one.name(name for name in one.key if name not in _WHOSE)
            lines.append(f"{which}: the mean over {over}.")
    lines += [f"Intervals{which}: {how}." for which, how in _intervals(series)]
    adjustments = (_ADJUSTMENTS.get(one.settings.get("adjust", "")) for one in series)
    lines += [f"The labels' p-values are adjusted by {name}." for name in adjustments if name]
    return list(dict.fromkeys(lines))


def describe(rows: Sequence[Row], settings: Settings) -> str:
    series = split(rows, settings)
    if not series:
        return ""
    estimates = [one for one in series if not one.is_difference] or series
    thresholds = {
        own[0].metric: sorted({one.key["threshold"] for one in own})
        for own in grouped(with_threshold(estimates), lambda one: one.metric)
    }

    def definition(one: Series) -> str:
        words = rules(one.settings, len(one.labels), thresholds.get(one.metric, ()))
        return f" ({'; '.join(words)})" if words else ""

    computed = [_metrics(own) + definition(own[0]) for own in grouped(estimates, definition)]
    versions = (str(one.settings.get("fastcxr_version", __version__)) for one in series)
    sentences = [f"We computed {_joined(computed)} with fastcxr {_joined(versions)}."]
    for which, how in _intervals(series):
        sentences.append(f"Uncertainty{which} is given as {how}.")
    sentences += [_test(one.settings) for one in series if one.has("p_value")]
    return " ".join(dict.fromkeys(sentences))


def _joined(words: Iterable[str]) -> str:
    *first, last = dict.fromkeys(words)
    return f"{', '.join(first)} and {last}" if first else last


def _metrics(series: Sequence[Series]) -> str:
    return _joined(mid_sentence(one.metric) for one in series)


def _intervals(series: Sequence[Series]) -> list[tuple[str, str]]:
    """Each way in which intervals were made, and to what it applies if there are several."""
    with_limits = [one for one in series if one.has("low") and "method" in one.settings]
    groups = grouped(with_limits, lambda one: _interval_method(one.settings))
    found = []
    for group in groups:
        names = (mid_sentence(one.name(["metric"])) for one in group)
        which = f" of {_joined(names)}" if len(groups) > 1 else ""
        found.append((which, _interval_method(group[0].settings)))
    return found


def _interval_method(settings: Settings) -> str:
    method = _METHODS.get(settings["method"], settings["method"])
    unit = settings.get("resampled_by", "row")
    unit = settings.get("group_name", unit) if unit == "group" else unit
    count = f"{settings['n_groups']:,} " if settings.get("n_groups") else ""
    kind = f"{interval_name(settings)}s"
    if not settings.get("n_resamples"):
        if settings.get("variance") != "obuchowski":
            return f"{method} {kind} from DeLong's variance"
        unit = settings.get("group_name", "group")
        return f"{method} {kind} from Obuchowski's variance, clustered in {count}{unit}s"
    strata = f" within {settings['n_strata']:,} strata" if settings.get("n_strata") else ""
    seed = "" if settings.get("seed") is None else f" (seed {settings['seed']})"
    return (
        f"{method} {kind} from {settings['n_resamples']:,} bootstrap resamples of "
        f"{count}{unit}s{strata}{seed}"
    )


def _test(settings: Settings) -> str:
    sides = "two-sided" if settings.get("alternative", "two-sided") == "two-sided" else "one-sided"
    test = _TESTS.get(settings.get("variance", ""), "bootstrap test on shared resamples")
    sentence = f"Differences were assessed with a {sides} {test}"
    if adjustment := _ADJUSTMENTS.get(settings.get("adjust", "")):
        sentence += f", with p-values adjusted across labels by {adjustment}"
    if settings.get("margin") is not None:
        sentence += f", and non-inferiority at a margin of {settings['margin']:g}"
    return sentence + "."
