"""Localization: true regions, and each model's maps, masks, boxes or points."""

import functools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastcxr._runtime.errors import InputError, check_choice
from fastcxr._runtime.messages import Message, option
from fastcxr.data.frame import Frame
from fastcxr.data.metrics import metrics_of
from fastcxr.io.boxes.box_file import BoxFile
from fastcxr.io.formats.sources import model_names
from fastcxr.io.maps.arrays.folders import holds_arrays
from fastcxr.io.maps.map_thresholds import (
    CUTOFFS,
    MAP_THRESHOLDS,
    TunedFile,
    read_tuned,
    save_tuned,
)
from fastcxr.io.maps.probabilities import read_probabilities
from fastcxr.io.maps.radiographs import RadiographFolder
from fastcxr.io.maps.spacing import read_spacing
from fastcxr.io.maps.study_files import ArrayHints, LocalizationFiles, Prediction
from fastcxr.io.thresholds.by_model import ModelFiles
from fastcxr.localization.inputs.masks import Masks
from fastcxr.localization.metrics.surface_distances import MEDPY
from fastcxr.results.table import Table
from fastcxr.stats.options import Resampling
from fastcxr.study.cases import ModelCases
from fastcxr.study.comparisons.options import Comparisons
from fastcxr.study.families.base import (
    Figure,
    FileData,
    ProgressBars,
    Scored,
    thresholds_note,
)
from fastcxr.study.families.localizers import Localizers
from fastcxr.study.metrics import MetricRequest
from fastcxr.study.models import ModelSet

_OF_TRUE_BOXES = {
    "max_box_accuracy",
    "max_box_accuracy_v2",
    "false_positives",
    "iobb_false_positives",
}


@dataclass(frozen=True, kw_only=True)
class MapCuts:
    """Where heat maps are cut. A text is numbers or a file, perhaps after a model's name."""

    threshold: Sequence[str] = ()
    top_share: Sequence[float] = ()
    normalize: str | None = None
    probabilities: Sequence[str] = ()
    cutoff: Sequence[str] = ()
    save_thresholds: Sequence[str] = ()
    save_cutoffs: Sequence[str] = ()


@dataclass(kw_only=True)
class LocalizationData(FileData):
    title = "Localization"

    truth: Path
    hints: ArrayHints  # as far as the user gave them outright
    read_boxes: Callable[[Sequence[Path]], Sequence[BoxFile]]
    cuts: MapCuts
    frame: Frame = field(default_factory=Frame)
    radiographs: Path | None = None
    with_sd: bool = False

    def read(
        self,
        models: ModelSet,
        metrics: MetricRequest,
        comparisons: Comparisons,
        resampling: Resampling,
    ) -> None:
        reader, options = self.reader, metrics.given_options
        names = metrics.names(metrics_of("localization"))
        check_choice("normalize", self.cuts.normalize, ("minmax", "none", None))
        if self.cuts.normalize:
            options["normalize"] = None if self.cuts.normalize == "none" else self.cuts.normalize
        hints = self._implied_hints(names, options, models.paths)
        files = LocalizationFiles(
            self.truth, models.paths, hints, reader, self.read_boxes, **self.selection
        )
        self.sample = files.cohort
        self._radiographs: RadiographFolder | None = None
        if self.radiographs:
            self._radiographs = RadiographFolder(
                self.radiographs, np.asarray(files.names.image), reader, files.names.file_name
            )
        if isinstance(table := options.get("spacing"), Path):
            sizes = files.truth.image_size if isinstance(files.truth, Masks) else None
            options["spacing"] = read_spacing(table, np.asarray(files.names.image), sizes, reader)
        shared = {"image_size": files.image_size(), "n_threads": resampling.n_threads}
        if hints.missing_truth in ("empty", "drop") or reader.common_ids:
            shared["missing_truth"] = "drop"  # the reader has added any empty masks
        predictions = self._predictions(files, models)
        self._to_save = [
            (kind, model, path)
            for kind, keyword in [(MAP_THRESHOLDS, "save_thresholds"), (CUTOFFS, "save_cutoffs")]
            for model, path in self._model_files.pair(keyword, getattr(self.cuts, keyword)).items()
        ]
        self.outputs += (Path(path) for *_, path in self._to_save)
        reader.check_overrides()
        self._localizers = Localizers(
            files.truth, predictions, names, options, shared, self.frame, self.with_sd
        )
        if unframed := self._localizers.unframed:
            reader.note(
                f"The frame is the maps'. Taken to lie on the images: {', '.join(unframed)}."
            )
        self.notes += thresholds_note("thresholds of the maps", self.cuts.threshold)
        self.notes += thresholds_note("cut-offs", self.cuts.cutoff)

    def _implied_hints(
        self, metrics: Sequence[str], options: Mapping[str, Any], models: Sequence[Path]
    ) -> ArrayHints:
        """The metrics and options may show that arrays are maps or masks, or the truth boxes."""
        known, cuts = metrics_of("localization"), self.cuts
        are_cut = any([cuts.threshold, cuts.top_share, cuts.normalize, cuts.probabilities])
        wants_distances = (
            any(known[name].needs == "outlines" for name in metrics)
            or not options.keys().isdisjoint({"spacing", "percentile"})
            or options.get("protocol") == MEDPY
        )
        are_masks = self.hints.are_masks or (
            wants_distances
            and not are_cut
            and any(
                path in self.hints.patterns or holds_arrays(path, as_masks=True) for path in models
            )
        )
        are_maps = (
            are_cut
            or any(known[name].needs in ("maps", "point") for name in metrics)
            # With a rule for normal images, maps and masks of two values score alike.
            or not options.keys().isdisjoint({"interpolation", "protocol", "skip", "both_empty"})
        )
        return self.hints._replace(
            are_masks=are_masks or (False if are_maps else None),
            wants_boxes=options.get("protocol") in ("wang", "biovil")
            or options.get("region", "mask") != "mask"
            or options.get("candidates") in ("best", "largest", "enclosing")
            or not _OF_TRUE_BOXES.isdisjoint(metrics),
            candidates=options.get("candidates"),
            is_framed=self.frame != Frame(),
        )

    def _predictions(self, files: LocalizationFiles, models: ModelSet) -> dict[str, Prediction]:
        """Each model's output, with the keywords that say where its maps are cut."""
        paths = dict(zip(model_names(models.paths), models.paths, strict=True))
        with_maps = [name for name, path in paths.items() if files.holds_maps(path)] or list(paths)
        self._model_files = ModelFiles(with_maps, models.paths, models.runs)
        keywords: dict[str, dict[str, Any]] = {name: {} for name in paths}
        for name in with_maps if self.cuts.top_share else ():
            keywords[name]["top_share"] = self.cuts.top_share
        for kind, texts in [(MAP_THRESHOLDS, self.cuts.threshold), (CUTOFFS, self.cuts.cutoff)]:
            for name, levels in self._levels_by_model(
                kind, texts, with_maps, files.names.labels
            ).items():
                keywords[name] |= levels
        for name, path in self._model_files.pair("probabilities", self.cuts.probabilities).items():
            keywords[name]["probabilities"] = read_probabilities(path, files.names, self.reader)
        return {
            name: files.prediction(path).with_keywords(keywords[name])
            for name, path in paths.items()
        }

    def _levels_by_model(
        self, kind: TunedFile, texts: Sequence[str], models: Sequence[str], labels: Sequence[str]
    ) -> dict[str, dict[str, Any]]:
        """Each model's thresholds or cut-offs, as keywords. Bare numbers are for every model."""
        keyword = kind.keywords[0]
        if texts and not any("=" in text or looks_like_a_file(text) for text in texts):
            return {name: {keyword: _levels(keyword, texts)} for name in models}

        @functools.cache
        def read(text: str) -> tuple[dict[str, Any], str | None]:
            if looks_like_a_file(text):
                return read_tuned(kind, text, labels, self.reader)
            return {keyword: _levels(keyword, [text])}, None

        paired = self._model_files.pair(
            keyword, texts, saved_for=lambda text: read(text)[1], may_share=True
        )
        return {name: read(text)[0] for name, text in paired.items()}

    def score(self, resampling: Resampling, progress: ProgressBars) -> list[Scored]:
        self._localizers.progress = progress
        self._tuned = [self._tune(kind, model, resampling) for kind, model, _ in self._to_save]
        self._scored = list(self._localizers.scores())
        return self._scored

    def _tune(self, kind: TunedFile, model: str, resampling: Resampling) -> Mapping[str, Any]:
        """Choose a model's thresholds or cut-offs, and give the settings that a file saves."""
        note = (
            f"The saved {kind.keywords[0]}s are those of all the rows. The folds in this table "
            f"are of {'images' if self.sample.patients is None else 'patients'}."
        )
        self.notes.append(Message(note, "cross_fitted"))
        if kind is MAP_THRESHOLDS:
            return self._localizers.choose_thresholds(model, rng=resampling.rng)
        return {"cutoff": dict(self._localizers.choose_cutoffs(model, rng=resampling.rng))}

    def save(self) -> None:
        for (kind, model, path), settings in zip(self._to_save, self._tuned, strict=True):
            save_tuned(kind, path, settings, self._model_files.identity(model))

    def figures(self, table: Table, resampling: Resampling) -> Iterator[Figure]:
        from fastcxr.plot.report_cases import overlap_figures

        for name, overlap, maps in self._localizers.pictured():
            yield from overlap_figures(overlap, maps, name, self._radiographs)

    def cases(self) -> Iterator[ModelCases]:
        return self._localizers.cases(self._scored)


def looks_like_a_file(text: str) -> bool:
    """Whether an option's value is a path, even a mistyped one, and not numbers."""
    return os.path.exists(text) or re.search(r"\.[A-Za-z]{2}", text) is not None


def _levels(keyword: str, texts: Sequence[str]) -> Any:
    """One number, several, or "otsu"."""
    if [text.lower() for text in texts] == ["otsu"]:
        return "otsu"
    words = dict.fromkeys(word.strip() for text in texts for word in text.split(","))
    try:
        values = [float(word) for word in words if word]
    except ValueError:
        raise InputError(
            f"{option(keyword, ' '.join(texts))} is not understood. "
            f"Write {option(keyword, [0.1, 0.3])}."
        ) from None
    return values[0] if len(values) == 1 else values
