"""Settings in words: the line under a table, and the sentences of a methods section."""

from collections.abc import Iterable, Sequence

from fastcxr._runtime.version import __version__
from fastcxr._tables.parts import Row, Settings, both_sides
from fastcxr._tables.series import Series, grouped, split

_METHODS = {"bca": "BCa", "normal": "normal-approximation", "logit": "logit-scale"}
_ADJUSTMENTS = {"holm": "Holm's method", "bh": "the Benjamini-Hochberg method"}
_TESTS = {"delong": "DeLong test", "obuchowski": "DeLong test with Obuchowski's variance"}
_RULES = {
    "average": {
        "macro": "unweighted mean over labels",
        "weighted": "mean over labels weighted by their positives",
        "micro": "pooled over labels",
        "samples": "mean over examples",
    },
    "uncertain": {
        "drop": "uncertain labels excluded",
        "positive": "uncertain labels counted as positive",
        "negative": "uncertain labels counted as negative",
    },
    "missing": {
        "drop": "missing labels excluded",
        "negative": "missing labels counted as negative",
    },
}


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
    for group in grouped(series, lambda one: repr(one.settings.get("protocol"))):
        if (protocol := group[0].settings.get("protocol")) is not None:
            which = "" if len(group) == len(series) else f" for {_metrics(group)}"
            lines.append(f"Protocol{which}: {both_sides(protocol)}.")
    lines += [f"Intervals{which}: {how}." for which, how in _intervals(series)]
    adjustments = (_ADJUSTMENTS.get(one.settings.get("adjust", "")) for one in series)
    lines += [f"The labels' p-values are adjusted by {name}." for name in adjustments if name]
    return list(dict.fromkeys(lines))


def describe(rows: Sequence[Row], settings: Settings) -> str:
    series = split(rows, settings)
    if not series:
        return ""
    computed = [
        _metrics(group) + (f" ({rules})" if (rules := _rules(group[0])) else "")
        for group in grouped([one for one in series if not one.is_difference] or series, _rules)
    ]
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
    return _joined(one.metric for one in series)


def _rules(one: Series) -> str:
    settings = one.settings
    rules = (
        [] if settings.get("protocol") is None else [f"{both_sides(settings['protocol'])} protocol"]
    )
    for name, words in _RULES.items():
        if name != "average" or len(one.labels) > 1:
            rules.append(words.get(str(settings.get(name)), ""))
    if settings.get("min_positives"):
        rules.append(f"labels with under {settings['min_positives']} positives left out")
    return "; ".join(filter(None, rules))


def _intervals(series: Sequence[Series]) -> list[tuple[str, str]]:
    """Each way in which intervals were made, and to what it applies if there are several."""
    with_limits = [one for one in series if one.has("low") and "method" in one.settings]
    groups = grouped(with_limits, lambda one: _interval_method(one.settings))
    found = []
    for group in groups:
        names = (one.name(["metric"]) for one in group)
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
