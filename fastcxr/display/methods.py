"""Settings in words: the line under a table, and the sentences of a methods section."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fastcxr._runtime.errors import listing
from fastcxr._runtime.messages import Message
from fastcxr._runtime.version import __version__
from fastcxr.data.wording import (
    joined,
)
from fastcxr.display.joining import Row, Settings, is_two_sided
from fastcxr.display.metric_rules import (
    averaged_over,
    protocol,
    rules,
    threshold_rule,
    unsaid_rules,
)
from fastcxr.display.series import (
    MODEL_COLUMNS,
    SUBGROUP_COLUMNS,
    UNNAMED_LABEL,
    Series,
    grouped,
    overall_name,
    split,
)

_METHODS = {
    "wilson": "Wilson",
    "clopper_pearson": "Clopper-Pearson",
    "bca": "BCa",
    "expanded_bca": "expanded BCa",
    "normal": "normal-approximation",
    "logit": "logit-scale",
}
_METHODS_IN_FULL = dict.fromkeys(("bca", "expanded_bca"), "bias-corrected and accelerated (BCa)")
_AUTOMATIC = ("auto", "mcnemar")  # which has the same limits
_OF_PROPORTIONS = ("wilson", "clopper_pearson")
_SATTERTHWAITE = ", with Satterthwaite degrees of freedom from the jackknife"
_EXPANDED = (
    ", expanded with Student t quantiles (Satterthwaite degrees of freedom from the jackknife)"
)
_WIDENED = (
    "; where a value rests on fewer than 50 patients or about 10 events, each limit is the wider "
    "of a Student t limit and a beta limit that allows for up to half an unobserved patient (after "
    "Fay and Feuer 1997)"
)
# Stored results say how they were made, and this version's default was another.
_WIDENED_BY_VERSION = {
    "0.1.0": "; where a value rests on fewer than 50 patients or about 10 events, they were "
    "widened to beta limits that allow for up to half an unobserved patient (after Fay and Feuer "
    "1997)"
}
_PARTS_OF_THE_DEFAULT = {
    "binomial_limits": "Proportions of independent rows have beta limits close to the mid-p "
    "binomial interval.",
    "joined_limits": "A mean over labels with few patients joins the labels' limits (MOVER; Zou "
    "and Donner 2008), and allows for their small-sample bias.",
    "paired_t": "Values of the same rows were compared as in a paired t test.",
}
_FOR_OTHER_VALUES = ", and for the overall value as intervals from {}"
_ADJUSTMENTS = {"holm": "Holm's method", "bh": "the Benjamini-Hochberg method"}
_DIRECTIONS = {"greater": ", for a difference above 0", "less": ", for a difference below 0"}
_UNTESTED = "A difference that rests on fewer than 5 patients, or does not vary, was not tested."
_RANKS = (
    "Limits for each model's rank come from simultaneous intervals for its differences from the "
    "others (Mogstad et al. 2024), and tests against the best from the model confidence set "
    "(Hansen et al. 2011)."
)
_WORST_GAP = (
    "The lower limit and p-value of the largest gap between subgroups allow for every pair of "
    "them (Bonferroni), for each label on its own."
)
_BY_CHANCE = (
    "The gap by chance is the mean largest gap of equal subgroups, under a normal distribution "
    "with the estimated covariance."
)
_PLANNING = (
    "Sample sizes scale the pilot's bootstrap variance by the number of patients, and provide "
    "for at least 50 positive patients; the allowance takes the upper 80% confidence limit of that "
    "variance (Browne 1995)."
)
_MEMBERS_METHOD = " (Obuchowski-Rockette variance, Satterthwaite degrees of freedom)"
_MODELS_NAMED = 10
_WHOSE = (*MODEL_COLUMNS, *SUBGROUP_COLUMNS, "task", "label_group")
# The kinds of note that say what was scored. Others comment on the results.
_NOTES_ON_METHODS = ("excluded", "left_out", "reading_rule", "coverage", "methods")
_CROSSED = "obuchowski_rockette"  # the variance of a fully crossed reader study
_TESTS = {
    _CROSSED: "Obuchowski-Rockette-Hillis test",
    "delong": "DeLong test",
    "obuchowski": "DeLong test with Obuchowski's variance",
    "auto": "bootstrap test that inverts their intervals",
    "mcnemar": "exact McNemar test",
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
    for group in grouped(series, lambda one: protocol(one.settings)):
        if name := protocol(group[0].settings):
            which = "" if len(group) == len(series) else f" for {_whose_metrics(group, series)}"
            lines.append(f"Protocol{which}: {name}.")
    lines += _further_rules(series)
    for group in grouped(series, averaged_over):
        if over := averaged_over(group[0]):
            names = (one.name(name for name in one.key if name not in _WHOSE) for one in group)
            whose = _whose_metrics(group, series)
            which = joined(dict.fromkeys(names)) if whose == _metrics(group) else f"The {whose}"
            lines.append(f"{which}: the mean over {over}.")
    if means := [one for one in series if one.has("sd") and "mean_of" in one.settings]:
        lines.append(f"The SD is between {_spreads(means)}.")
    spread = [one for one in series if one.has("sd") and "sd_over" in one.settings]
    if spread := [one for one in spread if one not in means]:
        whose = f" of {_metrics(spread)}" if means else ""
        lines.append(f"The SD{whose} is between {spread[0].settings['sd_over']}.")
    for which, group in _intervals(series, _interval_in_brief):
        lines.append(f"Intervals{which}: {_interval_in_brief(group[0])}.")
    lines += _independence(series)
    cut = [one for one in series if threshold_rule(one)]
    for group in grouped(cut, threshold_rule):
        which = "" if len(group) == len(cut) else f" for {_whose_metrics(group, cut)}"
        lines.append(f"Decisions{which}: {threshold_rule(group[0])}.")
    for one in series:
        if method := _ADJUSTMENTS.get(one.settings.get("adjust", "")):
            whose = "The p-values" if "adjust_across" in one.settings else "The labels' p-values"
            lines.append(f"{whose} are adjusted{_family(one)} by {method}{_overall_apart(one)}.")
            if "adjust_across" not in one.settings and one.labels and None in one.rows:
                lines.append("The overall value's p-value is not adjusted.")
        if one.settings.get("margin") is not None:
            lines.append(f"Non-inferiority is tested {_margin(one.settings)}.")
        if one.has("low") and one.settings.get("threshold_resamples"):
            lines.append("Intervals at the thresholds include the uncertainty of choosing them.")
    lines += _between_members(series)
    if columns := next(filter(None, (one.settings.get("balance") for one in series)), None):
        lines.append(f"Rows are weighted to balance {joined(columns)}.")
    lines += map(plan_sentence, series)
    return list(dict.fromkeys(filter(None, lines)))


def _further_rules(series: Sequence[Series]) -> list[str]:
    """The rules that neither the table nor another line under it gives, each said once."""
    estimates = [one for one in series if not one.is_difference] or series
    following = unsaid_rules(estimates)
    lines = []
    for alike in grouped(following, lambda rule: tuple(following[rule])):
        group = following[alike[0]]
        which = "" if len(group) == len(estimates) else f" for {_whose_metrics(group, estimates)}"
        lines.append(f"Rules{which}: {'; '.join(alike)}.")
    return lines


def _independence(series: Sequence[Series]) -> list[str]:
    """Says so where intervals or tests know of no patients."""
    inferred = [one for one in series if _has_interval(one)]
    unclustered = [one for one in inferred if _is_unclustered(one.settings)]
    lines = []
    for group in grouped(unclustered, lambda one: _row_name(one.settings)):
        which = "" if len(group) == len(inferred) else f" for {_whose_metrics(group, inferred)}"
        lines.append(
            f"{_row_name(group[0].settings).capitalize()}s were taken as independent{which}, as "
            "if no patient had more than one."
        )
    return lines


def _is_unclustered(settings: Settings) -> bool:
    if settings.get("variance") == _CROSSED:
        return not settings.get("clustered")
    if settings.get("variance") is not None:
        return bool(settings["variance"] == "delong")
    return settings.get("resampled_by") in ("row", "image")


def _row_name(settings: Settings) -> str:
    """What was resampled where patients were not, such as "image"."""
    if settings.get("variance") == _CROSSED:
        return "case"
    return "image" if settings.get("resampled_by") == "image" else settings.get("row_name", "row")


def _has_interval(one: Series) -> bool:
    return "method" in one.settings and (one.has("low") or one.has("high"))


def plan_sentence(one: Series) -> str:
    """The size of a new study, for a result that was its pilot; otherwise nothing."""
    row = one.rows.get(None) or next(iter(one.rows.values()))
    is_overall = None in one.rows or len(one.rows) == 1
    if "plan" not in one.settings or not is_overall or row.get("patients_needed") is None:
        return ""
    settings, aim = one.settings, one.settings["plan"]
    what = _in_sentence(one, one.metric)
    if len(one.labels) == 1 and one.labels != [UNNAMED_LABEL]:
        what += f" for {one.labels[0]}"
    elif (one.labels[1:] or "min_patients" in settings) and not one.info.name.startswith("mean"):
        what = f"{overall_name(settings).lower()} {what}"
    if one.key["baseline"]:
        what += f" between {one.key['model']} and {one.key['baseline']}"
    elif one.key["model"]:
        what += f" of {one.key['model']}"
    what += f" in the subgroup {one.name(['subgroup'])}" if one.key["subgroup"] else ""
    level = f"{(1 - settings['confidence_level']) * 100:.6g}%"
    if "width" in aim:
        goal = f"For a {interval_name(settings)} of width {aim['width']:g} around the {what}"
    else:
        kind = "relative difference" if settings.get("relative") else "difference"
        goal = f"For {aim['power'] * 100:.6g}% power to "
        if settings.get("margin") is None:
            sides = "two-sided" if settings["alternative"] == "two-sided" else "one-sided"
            goal += (
                f"detect a {kind} of {aim['difference']:g} in {what} at a {sides} level of {level}"
            )
        else:
            goal += (
                f"show non-inferiority in {what} {_margin(settings)}, if the true {kind} is "
                f"{aim['difference']:g}"
            )
    unit = settings["resampled_by"]
    units = (
        f"{settings.get('group_name', 'patient')}s" if unit == "group" else f"independent {unit}s"
    )
    together = " in the two test sets together" * (settings.get("paired") is False)
    return (
        f"{goal}, a study needs {row['patients_needed']:,} {units}{together} like the pilot's "
        f"{settings['n_groups']:,}, or {row['patients_with_allowance']:,} with an allowance for "
        "the pilot's own uncertainty."
    )


def _spreads(means: Sequence[Series]) -> str:
    """What the means are over. If that differs, it says for which."""
    groups = grouped(means, _members)
    if len(groups) == 1:
        return _members(means[0])

    def whose(one: Series) -> str:
        return one.name(["reader" if one.key.get("reader") == "mean" else "model"]) or one.metric

    return ", and ".join(
        f"{_members(group[0])} for {listing(dict.fromkeys(map(whose, group)), _MODELS_NAMED)}"
        for group in groups
    )


def _members(one: Series) -> str:
    """Those of the outermost mean, such as "5 runs"."""
    *_, (kind, count) = one.settings["mean_of"].items()
    return f"{count} {kind}"


def methods_paragraph(rows: Sequence[Row], settings: Settings, notes: Sequence[Message]) -> str:
    series = split(rows, settings)
    if not series:
        return ""
    versions = (str(one.settings.get("fastcxr_version", __version__)) for one in series)
    tool = f"fastcxr {joined(versions)}"
    sentences = [
        one.info.sentence(one.settings, tool) if one.info.sentence else "" for one in series
    ]
    if computed := [one for one, sentence in zip(series, sentences, strict=True) if not sentence]:
        estimates = [one for one in computed if not one.is_difference]
        sentences += _definitions(_without_single_readers(estimates or computed), tool)
    sentences += [note for note in notes if note.kind in _NOTES_ON_METHODS]
    sentences += (text for one in series for text in _unscored(one.settings.get("unscored")))
    spelled_out = set()
    for which, (one, *_) in _intervals(series, _interval_in_full):
        how = _interval_in_full(one, spell_out=one.settings["method"] not in spelled_out)
        sentences.append(f"Uncertainty{which} is given as {how}.")
        spelled_out.add(one.settings["method"])
    sentences += _independence(series)
    sentences += [
        sentence
        for setting, sentence in _PARTS_OF_THE_DEFAULT.items()
        if any(one.settings.get(setting) for one in series)
    ]
    if any(one.key["subgroup"] and one.settings.get("n_resamples") for one in series):
        sentences.append("Subgroups were scored within resamples of the whole data.")
    sentences += _between_members(series, _MEMBERS_METHOD)
    tested = [one for one in series if one.has("p_value")]
    worst = [one for one in tested if one.is_worst_gap]
    tested = [one for one in tested if one not in worst]
    # A further mean, over some of the labels, is tested as the overall value is.
    sentences += [_test(one) for one in tested if not _is_further_mean(one)] or map(_test, tested)
    sentences += [_UNTESTED for one in tested if _is_partly_untested(one)]
    sentences += [_WORST_GAP] * bool(worst)
    sentences += [_BY_CHANCE for one in worst if one.has("gap_by_chance")]
    sentences += map(plan_sentence, series)
    sentences += [_PLANNING] * any("plan" in one.settings for one in series)
    return " ".join(dict.fromkeys(filter(None, sentences)))


def _unscored(setting: Any) -> list[str]:
    """Its sentences, of which each side of a comparison and each score of a mean may have some."""
    if isinstance(setting, str):
        return [setting]
    parts = setting.values() if isinstance(setting, Mapping) else setting or ()
    return [sentence for part in parts for sentence in _unscored(part)]


def _is_further_mean(one: Series) -> bool:
    is_further = "group_labels" in one.settings or "frequent_labels" in one.settings
    return is_further and not one.settings.get("adjust")


def _without_single_readers(series: Sequence[Series]) -> list[Series]:
    """The readers' mean speaks for its readers."""
    means = {one.apart_from("reader") for one in series if one.key.get("reader") == "mean"}
    return [
        one
        for one in series
        if one.key.get("reader") == "mean" or one.apart_from("reader") not in means
    ]


def _between_members(series: Sequence[Series], method: str = "") -> list[str]:
    resampled = (one for one in series if one.settings.get("variance") != _CROSSED)
    counts = [one.settings.get("mean_of") or {} for one in resampled if one.has("low")]
    sides = [side for both in counts for side in (both.values() if is_two_sided(both) else [both])]
    kinds = [kind for kind in ("runs", "readers") if any(kind in (side or ()) for side in sides)]
    if not kinds:
        return []
    return [f"Intervals and tests of a mean include the variation between {joined(kinds)}{method}."]


def _definitions(series: Sequence[Series], tool: str) -> list[str]:
    """Each metric with its particular rules, and then the rules that several of them all follow."""
    words = rules(series)
    groups = grouped(series, lambda one: tuple(words[one]))
    shared = [
        word for word in words[series[0]] if all(word in its_words for its_words in words.values())
    ]
    shared = shared if len(groups) > 1 else []
    computed = []
    for group in groups:
        particular = [word for word in words[group[0]] if word not in shared]
        computed.append(
            _whose_metrics(group, series) + (f" ({'; '.join(particular)})" if particular else "")
        )
    common = f"Common to all: {'; '.join(shared)}." if shared else ""
    if len(computed) > 1:  # each may be a list itself
        return [f"With {tool}, we computed {'; '.join(computed[:-1])}; and {computed[-1]}.", common]
    return [f"We computed {computed[0]} with {tool}."]


def _whose_metrics(group: Sequence[Series], series: Sequence[Series]) -> str:
    """Names the models, where others have the same metrics under other rules."""
    metrics, models = {one.metric for one in group}, {one.key["model"] for one in group}
    everyone = {(one.metric, one.key["model"]) for one in series if one.metric in metrics}
    if None in models or everyone == {(one.metric, one.key["model"]) for one in group}:
        return _metrics(group)

    def whose(of_metric: Sequence[Series]) -> str:
        names = dict.fromkeys(str(one.key["model"]) for one in of_metric)
        return joined(names) if len(names) <= _MODELS_NAMED else f"{len(names):,} models"

    alike = grouped(grouped(group, lambda one: one.metric), whose)
    return ", and ".join(
        f"{_metrics([of_metric[0] for of_metric in each])} of {whose(each[0])}" for each in alike
    )


def _metrics(series: Sequence[Series]) -> str:
    return joined(_in_sentence(one, one.metric) for one in series)


def _in_sentence(one: Series, name: str) -> str:
    """A name that starts with the metric's title, as it reads inside a sentence."""
    if one.info.phrase:
        return one.info.phrase + name.removeprefix(one.info.title)
    first = name.partition(" ")[0]
    return name[0].lower() + name[1:] if first.isalpha() and first.istitle() else name


def _intervals(
    series: Sequence[Series], worded: Callable[[Series], str]
) -> list[tuple[str, list[Series]]]:
    """The series whose intervals were made alike, with words for them if there are several."""
    with_limits = _with_test_sets_named([one for one in series if _has_interval(one)])
    groups = grouped(with_limits, worded)
    estimates = {one for one in with_limits if not one.is_difference}

    def which(group: Sequence[Series]) -> str:
        if len(groups) == 1:
            return ""
        if set(group) == estimates:
            return " of the estimates"
        if set(group) == set(with_limits) - estimates:
            return " of the differences"
        names = joined(_in_sentence(one, one.name(["metric"])) for one in group)
        models = dict.fromkeys(one.key["model"] for one in group)
        results = {(one.metric, one.kind) for one in group}
        others = {one.key["model"] for one in with_limits if (one.metric, one.kind) in results}
        named = None not in models and others != models.keys()
        return f" of {names}" + f" for {listing(models, _MODELS_NAMED)}" * named

    return [(which(group), group) for group in groups]


def _with_test_sets_named(series: list[Series]) -> list[Series]:
    """Independent test sets and their differences all name the same samples, to share a line."""
    pairs = [one for one in series if one.is_difference]
    if not pairs or any(one.settings.get("paired") is not False for one in pairs):
        return series
    sites = {one.key[side] for one in pairs for side in MODEL_COLUMNS}
    estimates = [one for one in series if not one.is_difference]
    samples = dict.fromkeys((one.key["model"], _sample(one.settings)) for one in estimates)
    if None in sites or Counter(site for site, _ in samples) != Counter(sites):
        return series
    named = {"test_sets": joined(f"{sample} in {site}" for site, sample in samples)}
    return [Series(one.key, one.rows, {**one.settings, **named}) for one in series]


def _method(one: Series, names: Mapping[str, str]) -> str:
    method = one.settings["method"]
    if one.settings.get("variance") == _CROSSED and one.settings.get("readers") == "random":
        return "Student t"
    if method not in _AUTOMATIC:
        return names.get(method, str(method))
    if one.info.is_curve:
        return "percentile"
    by_student = "comparison" in one.settings or one.settings.get("allows_for_bias")
    return "Student t" if by_student else names["expanded_bca"]


def _interval_in_brief(one: Series) -> str:
    """The default goes unnamed here: the methods paragraph describes it."""
    settings = one.settings
    if settings["method"] in _AUTOMATIC:
        return f"{interval_name(settings)}s from {_source(settings)}"
    name = f"{_method(one, _METHODS)} {interval_name(settings)}s"
    return name if settings["method"] in _OF_PROPORTIONS else f"{name} from {_source(settings)}"


def _interval_in_full(one: Series, *, spell_out: bool = True) -> str:
    settings = one.settings
    method = settings["method"]
    name = _method(one, _METHODS | _METHODS_IN_FULL if spell_out else _METHODS)
    pointwise = "pointwise " if one.info.is_curve else ""
    words = f"{pointwise}{name} {interval_name(settings)}s"
    if method in _OF_PROPORTIONS:
        words += _FOR_OTHER_VALUES.format(_source(settings)) * bool(settings.get("overall_by_auto"))
    else:
        words += f" from {_source(settings)}"
    if method in _AUTOMATIC:
        words += ", corrected for the estimate's bias" * bool(settings.get("allows_for_bias"))
        degrees = _SATTERTHWAITE if name == "Student t" else _EXPANDED
        words += degrees * (spell_out and not one.info.is_curve)
        widened = _WIDENED_BY_VERSION.get(settings.get("fastcxr_version", ""), _WIDENED)
        words += widened if spell_out else ", widened in the same way"
    if method == "expanded_bca" and spell_out:
        words += _EXPANDED
    if settings.get("normal_where_biased"):
        words += "; an estimate with over 95% of its replicates on one side has normal limits"
    if settings.get("simultaneous"):
        joint = "jointly" if settings.get("n_resamples") else "jointly, by Bonferroni's correction"
        words += f"; the labels' intervals hold {joint}"
    if settings.get("undefined") == "skip_replicate":
        words += "; resamples with an undefined label were left out of the average's interval"
    return words


def _source(settings: Settings) -> str:
    if settings.get("variance") == _CROSSED:
        count = f"{settings['n_groups']:,} " if settings.get("n_groups") else ""
        unit = settings.get("group_name", "group") if settings.get("clustered") else "case"
        covariance = "DeLong" if settings.get("covariance") == "delong" else "jackknife"
        return (
            f"the Obuchowski-Rockette-Hillis model, with {settings.get('readers')} readers and "
            f"{covariance} covariances over {count}{unit}s"
        )
    sample = settings.get("test_sets") or _sample(settings)
    if not settings.get("n_resamples"):
        if settings.get("variance") != "obuchowski":
            return "DeLong's variance"
        return f"Obuchowski's variance, clustered in {sample}"
    if "test_sets" in settings or settings.get("paired") is False:
        sample += ", each test set on its own"
    seed = "" if settings.get("seed") is None else f" (seed {settings['seed']})"
    return f"{settings['n_resamples']:,} bootstrap resamples of {sample}{seed}"


def _sample(settings: Settings) -> str:
    """What was resampled, or clustered in, such as "500 patients"."""
    count = f"{settings['n_groups']:,} " if settings.get("n_groups") else ""
    is_grouped = settings.get("resampled_by") == "group" or settings.get("variance") == "obuchowski"
    unit = settings.get("group_name", "group") if is_grouped else _row_name(settings)
    strata = f" within {settings['n_strata']:,} strata" if settings.get("n_strata") else ""
    return f"{count}{unit}s{strata}"


def _family(one: Series) -> str:
    """The tests that are adjusted together, if they are more than one comparison's labels."""
    if "adjust_across" not in one.settings:
        return ""
    subgroups = f"subgroups of {one.key['by'] or 'a column'}"
    if one.is_gap:
        others = subgroups
    elif one.key["subgroup"] is not None:
        others = f"models within the {subgroups}"
    else:
        others = "models and groups of labels" if one.key.get("label_group") else "models"
    return f" across {'labels and ' * (len(one.labels) > 1)}{others}"


def _overall_apart(one: Series) -> str:
    apart = "adjust_across" in one.settings and len(one.labels) > 1 and None in one.rows
    return ", and those of the overall values among themselves" * apart


def _margin(settings: Settings) -> str:
    tails = 2 if settings.get("alternative", "two-sided") == "two-sided" else 1
    level = (1 - settings.get("confidence_level", 0.95)) / tails
    kind = "relative margin" if settings.get("relative") else "margin"
    return f"at a {kind} of {settings['margin']:g} and a one-sided level of {level * 100:.6g}%"


def _is_partly_untested(one: Series) -> bool:
    lacking = (row["value"] is not None and row["p_value"] is None for row in one.rows.values())
    return one.is_difference and one.settings.get("method") == "auto" and any(lacking)


def _test(one: Series) -> str:
    settings = one.settings
    if settings.get("ranked"):
        return _RANKS
    sides = "two-sided" if settings.get("alternative", "two-sided") == "two-sided" else "one-sided"
    kind = settings.get("variance", settings.get("method", ""))
    test = _TESTS.get(kind, "bootstrap test on shared resamples")
    differences = "Relative differences" if settings.get("relative") else "Differences"
    if settings.get("paired") is False:
        differences += " between the two independent test sets"
        test = test.removesuffix(" on shared resamples")
    sentence = f"{differences} were assessed with a {sides} {test}"
    sentence += _DIRECTIONS.get(settings.get("alternative", ""), "")
    if settings.get("overall_by_auto") and kind == "mcnemar":
        sentence += " (for the overall value, a bootstrap test)"
    if adjustment := _ADJUSTMENTS.get(settings.get("adjust", "")):
        family = _family(one) or " across labels"
        sentence += f", with p-values adjusted{family} by {adjustment}{_overall_apart(one)}"
    if settings.get("margin") is not None:
        sentence += f". Non-inferiority was tested {_margin(settings)}"
    return sentence + "."
