"""What a metric says of itself, and the one registry of our metrics.

A metric's file makes a `MetricInfo`, puts `@metric(info)` on its function, and gives the info to
its Score. Tables, figures, `--metric`, the commands' help and the invariant tests all read it.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from fastcxr.data.wording import COMMON_WORDS, OverThresholds, Settings, Words, is_number

F = TypeVar("F", bound=Callable[..., Any])

UNBOUNDED = (-math.inf, math.inf)
FRACTION = "fraction"  # the unit of a value that may be shown as a percentage
PLAIN = ""  # and of a number that may not
STORED_AS = "metric_info"  # the setting that describes a metric whose name alone does not


@dataclass(frozen=True, eq=False)
class MetricInfo:
    """The description of a metric. It has no bounds and no direction unless they are stated."""

    name: str  # as in `Score.metric`, JSON and `--metric`
    title: str  # as a paper prints it
    _: KW_ONLY
    bounds: tuple[float, float] = UNBOUNDED
    higher_is_better: bool | None = None
    unit: str | None = None  # FRACTION, PLAIN, or one such as "years"
    words: Words = field(default_factory=lambda: COMMON_WORDS)
    reference: str = ""
    # Its name inside a sentence, where that is not the title with a small first letter.
    phrase: str = ""
    # A setting that is a fraction, and the title that holds it: ("max_fpr", "Area to {} FPR").
    titled_by: tuple[str, str] | None = None
    is_curve: bool = False
    # It errs on either side of an ideal value, as a calibration slope does. A mean over labels
    # can then look ideal when no label is, so displays print none.
    errors_cancel: bool = False
    hidden_counts: tuple[str, ...] = ()  # left out of displays
    # For a result that is no score: its methods sentence, from the settings and the tool's name.
    sentence: Callable[[Settings, str], str] | None = None
    # For one that is not in the registry, the keys of those whose words it has taken.
    words_of: tuple[str, ...] = ()
    variant_of: str = ""  # the metric that it comes with, as BLEU-4 does with "bleu"

    def __reduce__(self) -> tuple[Any, ...]:
        return describe, (self.name, self.stored())  # its words may be lambdas

    @property
    def is_fraction(self) -> bool:
        """Whether a percentage may make sense. With an unknown unit, the values decide."""
        return self.unit in (FRACTION, None)

    @property
    def family(self) -> str:
        """The package that computes it, such as "text". A user's metric has none."""
        key = _key_of(self)
        entry = None if key is None else REGISTRY.get(self.variant_of or key)
        return "" if entry is None else entry.family

    @property
    def is_formula(self) -> bool:
        """Whether it is computed from other scores. HD90, or HD95 in another unit, is not."""
        stems = {name.rstrip("0123456789.") for name in (self.name, *self.words_of)}
        return len(stems) > 1

    @property
    def over_thresholds(self) -> tuple[str, OverThresholds] | None:
        """The setting that lists its thresholds, with their words."""
        for setting, words in self.words.items():
            if isinstance(words, OverThresholds):
                return setting, words
        return None

    def title_with(self, settings: Settings) -> str:
        setting, template = self.titled_by or ("", "")
        title = f"{self.title} ({self.unit})" if self.unit and self.unit != FRACTION else self.title
        if is_number(settings.get(setting)):
            title = template.format(f"{settings[setting] * 100:.4g}%")
        if is_number(fewest := settings.get("min_patients")):
            return f"{title} (labels with {fewest}+ positive patients)"
        return title

    def named(self, name: str, title: str | None = None) -> "MetricInfo":
        """The same metric under another name, as COCO's AP50 is a mAP."""
        return replace(self, name=name, title=title or name, phrase="", variant_of=self.name)

    def stored(self) -> dict[str, Any]:
        """The settings from which `describe` makes this description again."""
        if (key := _key_of(self)) is not None:
            return {} if key == self.name else {STORED_AS: {"key": key}}
        return {STORED_AS: {name: getattr(self, name) for name in (*_STORED_FIELDS, "words_of")}}


_STORED_FIELDS = ("title", "phrase", "bounds", "higher_is_better", "unit")


def fraction(name: str, title: str, **more: Any) -> MetricInfo:
    """The usual kind of metric: from 0 to 1, and higher is better unless `more` says otherwise."""
    usual: dict[str, Any] = {"bounds": (0.0, 1.0), "higher_is_better": True, "unit": FRACTION}
    return MetricInfo(name, title, **usual | more)


def made_from(sources: Sequence[MetricInfo], name: str, title: str, **more: Any) -> MetricInfo:
    """A metric computed from others. It carries their settings, so it takes their words."""
    keys: list[str] = []
    for source in sources:
        key = _key_of(source)
        keys += source.words_of if key is None else [key]
    words = {setting: phrase for source in sources for setting, phrase in source.words.items()}
    borrowed = tuple(dict.fromkeys(keys))
    return MetricInfo(name, title, words=words or COMMON_WORDS, words_of=borrowed, **more)


class Metric(NamedTuple):
    """An entry of the registry."""

    info: MetricInfo
    function: Callable[..., Any] | None = None  # None for one that comes with others, as AP50 does
    needs: str = ""  # what it reads from the predictions, in its family's own terms

    @property
    def family(self) -> str:
        return (
            ""
            if self.function is None
            else self.function.__module__.removeprefix("fastcxr.").partition(".")[0]
        )

    def takes(self, keyword: str) -> bool:
        assert self.function is not None
        return keyword in inspect.signature(self.function).parameters

    def taken_from(self, options: Mapping[str, Any]) -> dict[str, Any]:
        return {keyword: value for keyword, value in options.items() if self.takes(keyword)}

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        assert self.function is not None
        return self.function(*arguments, **keywords)


# Metrics are keyed by name. Two families have an "accuracy", and in stored results the bare name
# is T(IoU) accuracy, so the other is keyed with its family.
REGISTRY: dict[str, Metric] = {}
_KEYED_WITH_FAMILY = ("classification.accuracy",)


def _key_of(info: MetricInfo) -> str | None:
    """None for a description that is not registered, such as that of a user's metric."""
    keys = (info.name, *_KEYED_WITH_FAMILY)
    return next((key for key in keys if key in REGISTRY and REGISTRY[key].info is info), None)


def _add(entry: Metric) -> None:
    with_family = f"{entry.family}.{entry.info.name}"
    key = with_family if with_family in _KEYED_WITH_FAMILY else entry.info.name
    # A module that is reloaded registers its metrics again.
    assert key not in REGISTRY or REGISTRY[key].info.title == entry.info.title, f"{key} is taken"
    REGISTRY[key] = entry


def register(info: MetricInfo) -> MetricInfo:
    """Make a description known by its name, as stored results need."""
    _add(Metric(info))
    return info


def metric(info: MetricInfo, *, needs: str = "") -> Callable[[F], F]:
    """Register the public function or method that computes a metric."""

    def add(function: F) -> F:
        _add(Metric(info, function, needs))
        return function

    return add


def metrics_of(family: str) -> dict[str, Metric]:
    """What a family's command offers as `--metric`. A family is a package, such as "detection"."""
    entries = (entry for entry in REGISTRY.values() if entry.family == family)
    return {entry.info.name: entry for entry in entries if not entry.info.is_curve}


def describe(name: object, settings: Settings) -> MetricInfo:
    """The description of the metric in a table's row, which may come from a stored file."""
    name = "Value" if name is None else str(name)
    record = settings.get(STORED_AS)
    record = record if isinstance(record, Mapping) else {}
    if (key := record.get("key", None if record else name)) in REGISTRY:
        return REGISTRY[key].info
    if record:
        sources = [REGISTRY[key].info for key in record.get("words_of", ()) if key in REGISTRY]
        given = {part: record[part] for part in _STORED_FIELDS if part in record}
        return made_from(sources, name, **{"title": name} | given)
    if " - " in name:  # format version 1 names the difference of two metrics so
        sides = [describe(side, {}) for side in name.split(" - ")]
        unit = None if all(side.is_fraction for side in sides) else PLAIN
        return made_from(sides, name, " - ".join(side.title for side in sides), unit=unit)
    return MetricInfo(name, name)
