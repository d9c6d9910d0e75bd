"""Several models on one truth of regions: which metrics run, and which options go to which."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice, check_fraction
from fastcxr._runtime.messages import option
from fastcxr.data.boxes import Boxes
from fastcxr.data.frame import Frame, frame_settings
from fastcxr.data.metrics import Metric, metrics_of
from fastcxr.io.maps.study_files import Prediction
from fastcxr.localization import (
    Masks,
    Overlap,
    SurfaceDistances,
    box_overlap,
    cam_overlap,
    mask_overlap,
    point_hit_rate,
    surface_distances,
)
from fastcxr.localization.inputs.matching import named_maps
from fastcxr.localization.inputs.stacks import as_stack
from fastcxr.localization.maps.mask_pairing import traced_masks
from fastcxr.localization.metrics.overlap import IOBB_THRESHOLDS, IOU_THRESHOLDS
from fastcxr.localization.metrics.surface_distances import MEDPY
from fastcxr.localization.protocols import PROTOCOLS, rules_of
from fastcxr.results.score import Score
from fastcxr.study.cases import Cases, Coded, ModelCases, of_scores
from fastcxr.study.families.base import ProgressBars, Scored, no_progress
from fastcxr.study.metrics import MetricRequest, check_option_is_used
from fastcxr.study.models import errors_about, for_each_model

# The function that holds each kind of prediction against the truth.
_MEASURING: Mapping[str, Callable[..., Any]] = {
    "maps": cam_overlap,
    "masks": mask_overlap,
    "boxes": box_overlap,
    "points": point_hit_rate,
}
# The kinds of prediction that can give what a metric `needs`, where not all regions can.
_GIVEN_BY = {"maps": ("maps",), "point": ("maps", "points"), "outlines": ("masks",)}
_VARIANTS: Mapping[str, Mapping[str, Any]] = {
    "signed_cnr": {"signed": True},
    "max_box_accuracy_v2": {"version": 2},
    "hd95": {"percentile": 95},
}
# Unless the user names the metrics, an option adds those that it is for.
_CALLED_FOR: dict[str, tuple[str, ...]] = {
    "iou_thresholds": ("accuracy",),
    "strict": ("accuracy",),
    "iobb_thresholds": ("iobb_accuracy",),
}
_CALLED_FOR_ON_MASKS = {
    "spacing": ("hd95", "assd"),
    "percentile": ("hausdorff",),
    "tolerance": ("surface_dice",),
}
_ARRAYS_TO_LOOK_AT = 3
_NAMING = ("images", "labels", "classes", "n_threads")
_USUAL_T = {"iou": IOU_THRESHOLDS, "iobb": IOBB_THRESHOLDS}


@dataclass
class Localizers:
    """`options` are keywords of any function or metric, and each goes to those that take it.

    `shared` ones go the same way, but it is no mistake if nothing takes them.
    """

    truth: Boxes | Masks
    models: dict[str, Prediction]
    asked: Sequence[str] | None
    options: Mapping[str, Any]
    shared: Mapping[str, Any]
    frame: Frame
    with_sd: bool = False
    progress: ProgressBars = no_progress
    _overlaps: dict[str, Overlap] = field(default_factory=dict)
    _distances: dict[str, SurfaceDistances] = field(default_factory=dict)
    _traced: dict[str, tuple[Any, dict[str, Any]]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._kinds = {model.kind for model in self.models.values()}
        known = metrics_of("localization")
        by_box = self.options.get("truth_unit") == "each"
        protocol = self.options.get("protocol")
        check_choice("protocol", protocol, [*PROTOCOLS, MEDPY])
        self._overlap_protocol = None if protocol == MEDPY else protocol
        self._paper = rules_of(self._overlap_protocol, truth_unit=by_box)
        names = MetricRequest(self.asked).names(known) or self._usual(known)
        self._metrics = {name: known[name] for name in names}
        self._check_metrics(known)
        self._check_options(known)
        self._check_one_rule_for_normals()

    @property
    def unframed(self) -> list[str]:
        """The models that a frame does not apply to. If any model has maps, it is theirs."""
        framed = {"maps"} if "maps" in self._kinds else {"masks", "boxes"}
        others = [model.source for model in self.models.values() if model.kind not in framed]
        return [] if self.frame == Frame() else others

    def _usual(self, known: Mapping[str, Metric]) -> list[str]:
        names = [name for name in self._paper.metrics if self._kinds <= _kinds_for(known[name])]
        if "points" in self._kinds:
            return ["hit_rate"]
        called_for = dict(_CALLED_FOR)
        if self._overlap_protocol is None and self._is_segmentation():
            names = ["mean_dice", "mean_iou"]
        if self._kinds == {"masks"}:
            called_for |= _CALLED_FOR_ON_MASKS
            names += ["hd95", "assd"] if self.options.get("protocol") == MEDPY else []
        if self._overlap_protocol is not None:
            del called_for["strict"]
        names += (name for key in called_for if key in self.options for name in called_for[key])
        return list(dict.fromkeys(names))

    def _is_segmentation(self) -> bool:
        """Whether both sides are masks."""
        return isinstance(self.truth, Masks) and all(map(_shows_masks, self.models.values()))

    def _check_metrics(self, known: Mapping[str, Metric]) -> None:
        for name, metric in self._metrics.items():
            for model in self.models.values():
                if metric.needs == "outlines" and model.kind == "maps":
                    raise InputError(
                        f"{name} is measured between masks, and {model.source} is read as heat "
                        f"maps. Save them cut at your threshold, and pass {option('masks', True)} "
                        "with no option that cuts maps.",
                        kind="option",
                    )
                if model.kind not in _kinds_for(metric):
                    raise InputError(
                        f"{name} cannot be computed from the {model.kind} in {model.source}. Score "
                        f"that apart, or choose another {option('metric')}.",
                        kind="option",
                    )
        if self.options.get("protocol") == MEDPY:
            users = [name for name, metric in known.items() if metric.needs == "outlines"]
            check_option_is_used(option("protocol", MEDPY), users, self._metrics)

    def _check_options(self, known: Mapping[str, Metric]) -> None:
        """An option that would change nothing is a mistake."""
        first = next(iter(self.models.values()))
        of_models = {name for model in self.models.values() for name in model.keywords}
        always = {"images", "labels", "average"}
        always.update(name for model in self.models.values() for name in model.settled)
        if any(metric.needs != "maps" for metric in self._metrics.values()):
            always.add("skip")
        for name in sorted({*self.options, *of_models} - always):
            users = [
                key
                for key, metric in known.items()
                if self._kinds <= _kinds_for(metric)
                and (_takes(metric, name) or name in self._keywords_of_measuring(metric))
            ]
            if not users:
                raise _does_not_apply(name, first)
            check_option_is_used(option(name), users, self._metrics)
        for name in self.options.keys() & {"iou_thresholds", "iobb_thresholds"}:
            for threshold in self.options[name]:
                check_fraction(name, threshold)
        if "surface_dice" in self._metrics and "tolerance" not in self.options:
            raise InputError(
                "surface_dice needs the greatest distance that counts as right. Pass it, as in "
                f"{option('tolerance', 2)}.",
                kind="option",
            )
        if "hit_rate" in self._metrics and isinstance(self.options.get("tolerance"), Mapping):
            raise InputError(f"hit_rate takes one number, as in {option('tolerance', 2)}.")
        given = [self.options, *(model.keywords for model in self.models.values())]
        if self._paper.raw and any(options.get("normalize") for options in given):
            raise InputError(
                f"{option('protocol', self.options['protocol'])} does not scale the maps. Leave "
                f"out {option('normalize')}, and choose any thresholds under that protocol.",
                kind="option",
            )
        if len(self.unframed) == len(self.models):
            raise _does_not_apply(
                next(k for k, v in frame_settings(self.frame).items() if v), first
            )
        if self.unframed and self.frame.min_visible is not None:
            raise InputError(
                f"{option('min_visible')} would crop the truth for some models and not for "
                f"{self.unframed[0]}. Score that apart.",
                kind="option",
            )

    def _keywords_of_measuring(self, metric: Metric) -> set[str]:
        """Those of the function that runs first, and gives what the metric is a method of."""
        if metric.needs == "maps":
            return set()
        if metric.needs == "outlines":
            return _keywords(surface_distances)
        return {keyword for kind in self._kinds for keyword in _keywords(_MEASURING[kind])}

    def _check_one_rule_for_normals(self) -> None:
        """Models are compared by one rule, and the default differs for heat maps and masks."""
        is_mixed = "maps" in self._kinds and self._kinds & {"masks", "boxes"}
        is_settled = self.options.keys() & {"skip", "both_empty", "protocol"}
        skipping = [
            name
            for name, metric in self._metrics.items()
            if metric.takes("skip") and "pooled" not in name
        ]
        if not (is_mixed and skipping and isinstance(self.truth, Masks)) or is_settled:
            return
        if not self.truth._regions.areas().all():
            raise InputError(
                "Some models have heat maps and others have masks or boxes, and some true masks "
                "are empty. Choose:\n"
                f"  If a prediction there scores 0: {option('skip', 'both_empty')}\n"
                f"  If those are not scored: {option('skip', 'empty_truth')}",
                kind="two_readings",
            )

    def _call(self, function: Callable[..., Any], name: str, **more: Any) -> Any:
        model = self.models[name]
        frame = None if model.source in self.unframed or self.frame == Frame() else self.frame
        for key in self.options.keys() & model.keywords.keys() - {"missing_predictions"}:
            if self.options[key] != model.keywords[key]:
                raise InputError(f"The file of thresholds sets {key}. Leave out {option(key)}.")
        with self.progress(f"Scoring {name}") as report, errors_about(model.source):
            given = {**self.shared, **self.options, **model.keywords, **more}
            given |= {"frame": frame, "progress": report}
            if function is not surface_distances and given.get("protocol") == MEDPY:
                del given["protocol"]
            taken = {key: given[key] for key in given.keys() & _keywords(function)}
            data = model.data
            if model.kind == "masks" and self._measures_masks_twice and isinstance(data, list):
                if name not in self._traced:
                    self._traced[name] = traced_masks(
                        data, **{key: taken.get(key) for key in _NAMING}
                    )
                data, names = self._traced[name]
                taken |= names
            return function(self.truth, data, **taken)

    @property
    def _measures_masks_twice(self) -> bool:
        """For both overlap and distances. A folder's files are then read once, into runs."""
        return len({metric.needs == "outlines" for metric in self._metrics.values()}) == 2

    def overlap(self, name: str) -> Overlap:
        if name not in self._overlaps:
            self._overlaps[name] = self._call(_MEASURING[self.models[name].kind], name)
        return self._overlaps[name]

    def distances(self, name: str) -> SurfaceDistances:
        if name not in self._distances:
            self._distances[name] = self._call(surface_distances, name)
        return self._distances[name]

    def choose_thresholds(self, name: str, **folds: Any) -> Mapping[str, Any]:
        """Keep each label's best cut of a model's maps, cross-fitted by `groups` and `rng`.

        Returns the settings that record the cuts of all the rows.
        """
        swept = self._untuned(name)
        if len(swept.thresholds) < 2:
            raise InputError(
                f"{option('save_thresholds')} chooses among several {option('threshold')} or "
                f"{option('top_share')} values. Pass them, as in "
                f"{option('threshold', [0.2, 0.3, 0.4])}."
            )
        chosen = swept.choose_thresholds(**folds)
        settings = swept.at(dict(chosen)).settings
        self._settle(name, **{"top_share" if "top_share" in settings else "threshold": chosen})
        return settings

    def choose_cutoffs(self, name: str, **folds: Any) -> Mapping[str, float]:
        """Keep each label's best cut-off for a model's probabilities, among its `cutoff`."""
        given = self.models[name].keywords
        if "probabilities" not in given:
            raise InputError(f"{option('save_cutoffs')} needs {option('probabilities')}. Pass it.")
        tried = {"cutoffs": given["cutoff"]} if "cutoff" in given else {}
        overlap = self._untuned(name)
        if len(overlap.thresholds) > 1 or isinstance(given.get("cutoff"), Mapping):
            raise InputError(
                f"{option('save_cutoffs')} takes maps that are cut at one {option('threshold')}, "
                f"and numbers to try as {option('cutoff')}."
            )
        with errors_about(self.models[name].source):
            chosen = overlap.choose_cutoffs(given["probabilities"], **tried, **folds)
        self._settle(name, cutoff=chosen)
        return chosen

    def _untuned(self, name: str) -> Overlap:
        model = self.models[name]
        if model.kind != "maps":
            raise InputError(f"Only maps can be tuned, and {model.source} holds {model.kind}.")
        # A plain mapping is the cuts of all the rows, which the saved cut-offs must go with.
        cuts = {key: model.keywords.get(key) for key in ("threshold", "top_share")}
        plain = {key: dict(cut) for key, cut in cuts.items() if isinstance(cut, Mapping)}
        overlap: Overlap = self._call(cam_overlap, name, probabilities=None, cutoff=None, **plain)
        return overlap

    def _settle(self, name: str, **chosen: Any) -> None:
        self.models[name] = self.models[name].with_keywords(chosen)

    def scores(self) -> Iterator[Scored]:
        """Each model's scores. Several cuts of the maps come in turn, with a column for the cut."""
        column, cuts = self._cuts()
        over_cuts = self.options.get("over_thresholds", self._paper.over_cuts)
        if self.options.get("over_thresholds") and not cuts:
            raise InputError(
                f"{option('over_thresholds', True)} needs several {option('threshold')} values."
            )
        once = {
            name: metric
            for name, metric in self._metrics.items()
            if not cuts
            or metric.needs == "maps"
            or (over_cuts and (metric.needs == "point" or metric.takes("over_thresholds")))
        }
        if once:
            yield Scored(self._of_all(once, None))
        if swept := {name: metric for name, metric in self._metrics.items() if name not in once}:
            for cut in cuts:
                yield Scored(self._of_all(swept, cut), {column: f"{cut:g}"})

    def _cuts(self) -> tuple[str, list[float]]:
        """The name of a column and its values, if the maps are cut in several places."""
        if any(metric.needs not in ("maps", "outlines") for metric in self._metrics.values()):
            regions = [name for name, model in self.models.items() if model.kind != "points"]
            for overlap in for_each_model(regions, self.overlap).values():
                if len(overlap.thresholds) > 1:
                    column = "top_share" if "top_share" in overlap.settings else "map_threshold"
                    return column, sorted(overlap.thresholds)
        return "", []

    def _of_all(self, metrics: Mapping[str, Metric], cut: float | None) -> dict[str, list[Score]]:
        def of_model(name: str) -> list[Score]:
            scores = [score for metric in metrics.values() for score in self._of(name, metric, cut)]
            return [score.with_sd() for score in scores] if self.with_sd else scores

        return for_each_model(self.models, of_model)

    def _of(self, name: str, metric: Metric, cut: float | None) -> list[Score]:
        if self.models[name].kind == "points":
            return [self._call(point_hit_rate, name)]
        variant = _VARIANTS.get(metric.info.name, {})
        if metric.needs == "maps":
            assert metric.function is not None
            return [self._call(metric.function, name, **variant)]
        if metric.needs == "outlines":
            return [metric(self.distances(name), **{**metric.taken_from(self.options), **variant})]
        overlap = self.overlap(name)
        overlap = overlap.at(cut) if cut is not None and overlap.thresholds else overlap
        keywords = metric.taken_from(self.options)
        if metric.needs not in _USUAL_T:
            return [metric(overlap, **keywords)]
        levels = self.options.get(f"{metric.needs}_thresholds", _USUAL_T[metric.needs])
        score = metric(overlap, **keywords | {"threshold": levels})
        return [score.at(threshold) for threshold in score.thresholds]

    def pictured(self) -> Iterator[tuple[str, Overlap, Any]]:
        """Each model's name, overlap and maps. Of several cuts, the middle one is shown."""
        for name, model in self.models.items():
            if model.kind != "points":
                overlap = self.overlap(name)
                if len(cuts := overlap.thresholds) > 1:
                    middle = cuts[len(cuts) // 2]
                    name, overlap = f"{name}, cut at {middle:g}", overlap.at(middle)
                yield name, overlap, model.data

    def cases(self, scored: Sequence[Scored]) -> Iterator[ModelCases]:
        """At each cut of the maps, each true region's overlap and its value in each score."""
        for by_model, cut, _ in scored:
            for model, scores in by_model.items():
                overlap = self._overlaps.get(model)
                if overlap is not None and overlap.thresholds and cut:
                    (text,) = cut.values()
                    overlap = overlap.at(next(t for t in overlap.thresholds if f"{t:g}" == text))
                is_single = overlap is not None and len(overlap.thresholds) < 2
                regions = [_regions(overlap)] if overlap is not None and is_single else []
                yield {"model": model, **cut}, [*regions, *of_scores(scores)]


def _regions(overlap: Overlap) -> Cases:
    measures = ("image", "iou", "iobb", "dice", "true_area", "predicted_area", "intersection")
    columns = {name: values for name in measures if (values := getattr(overlap, name)) is not None}
    row = np.arange(len(overlap))
    label = None if overlap.label is None else Coded(row, overlap.label.astype(str).tolist())
    return Cases(overlap._rows.rows, row, label, columns)


def _shows_masks(model: Prediction) -> bool:
    """Arrays that are not said to be masks are taken for them if the first few have two values."""
    if model.kind != "maps" or model.keywords.keys() - {"images", "labels"}:
        return model.kind == "masks"
    stack = as_stack(named_maps(model.data, None, None).maps, "maps")
    n_filled = 0
    for position in range(int(np.prod(stack.shape))):
        pixels = stack.one(position)
        if not ((pixels == 0) | (pixels == pixels.max())).all():
            return False
        if (n_filled := n_filled + bool(pixels.any())) == _ARRAYS_TO_LOOK_AT:
            break
    return True


def _kinds_for(metric: Metric) -> set[str]:
    return set(_GIVEN_BY.get(metric.needs, ("maps", "masks", "boxes")))


def _takes(metric: Metric, name: str) -> bool:
    """In a method of `Overlap`, `threshold` is T, which comes as `iou_thresholds` or the like."""
    if name in _VARIANTS.get(metric.info.name, ()):
        return False
    return name == f"{metric.needs}_thresholds" or (name != "threshold" and metric.takes(name))


def _keywords(function: Callable[..., Any]) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}


def _does_not_apply(name: str, model: Prediction) -> InputError:
    return InputError(
        f"{option(name)} does not apply to the {model.kind} in {model.source}. Leave it out.",
        kind="option",
    )
