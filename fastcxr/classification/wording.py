"""The words for the settings that classification metrics share."""

from fastcxr.data.wording import COMMON_WORDS, OnlyIf, Settings, Words, amount, filled

BY_MAXIMUM = "maximum"  # the setting `threshold`, where each row takes its class of highest score
OVER_CLASSES = "classes"  # the setting `average`, where the overall value is the multi-class one


def criterion_words(chosen: Settings) -> str:
    """How `choose_thresholds` picked them."""
    name, target = chosen.get("criterion"), chosen.get("target")
    if target is not None:
        other = "specificity" if name == "sensitivity" else "sensitivity"
        return f"the highest {other} at a {name} of at least {target * 100:.6g}%"
    return "the highest " + {"youden": "Youden index"}.get(str(name), str(name).upper())


def _chosen_here(chosen: Settings) -> str:
    if "folds" not in chosen:  # as in stored results
        return f"cut, on the same data, for {criterion_words(chosen)}"
    return (
        f"cut for {criterion_words(chosen)}, with {chosen['folds']}-fold cross-fitting so that no "
        "patient is scored at a threshold that they helped to choose"
    )


LABEL_WORDS: Words = {
    **COMMON_WORDS,
    "aggregate": {
        "max": "each study scored by the maximum over its images",
        "mean": "each study scored by the mean over its images",
    },
    "uncertain": OnlyIf(
        # The default is worth telling only if the table may hold an uncertain label.
        lambda settings, totals: (
            settings.get("uncertain") != "drop" or totals.get("uncertain") != 0
        ),
        {
            "drop": "uncertain labels excluded",
            "positive": "uncertain labels counted as positive",
            "negative": "uncertain labels counted as negative",
        },
    ),
    "missing": {
        "drop": "missing labels excluded",
        "negative": "missing labels counted as negative",
    },
    "min_positives": filled("labels with under {} positives left out"),
    "sample_weight": {True: "weighted examples"},
    "example": {True: "an image's region sentences pooled into one example"},
    "multi_class": {"ovr": "each class against the rest"},
}

DECISION_WORDS: Words = {
    **LABEL_WORDS,
    "average": {
        **COMMON_WORDS["average"],  # type: ignore[dict-item]
        OVER_CLASSES: "overall value multi-class",
    },
    "zero_division": {0: "0/0 scored 0", 1: "0/0 scored 1"},
    "threshold": OnlyIf(
        lambda settings, _: "choose_thresholds" not in settings,
        lambda threshold: (
            "each row given its class of highest score"
            if threshold == BY_MAXIMUM
            else f"cut at {amount(threshold)}"
        ),
    ),
    "threshold_resamples": filled(
        "with the variance of thresholds chosen again in {} resamples of the validation data "
        "added to that of the test data"
    ),
    "choose_thresholds": OnlyIf(
        lambda settings, _: "threshold" in settings,
        _chosen_here,
    ),
}
