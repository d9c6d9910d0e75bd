"""pycocotools' `COCOeval`, with boxes matched on our kernels, and with a `Score`."""

import numpy as np
from pycocotools import cocoeval

from fastcxr.compat._adapters import cocoeval as adapters
from fastcxr.compat._adapters.coco_tables import CocoGrid, coco_score
from fastcxr.compat._dispatch import needed_for_score
from fastcxr.results.score import Score

__all__ = ["COCOeval"]


class COCOeval(adapters.CocoMethods, cocoeval.COCOeval):  # type: ignore[misc]
    """In place of `pycocotools.cocoeval.COCOeval`. Masks and keypoints are handed over to it."""

    def score(self) -> Score:
        """The headline AP as a `Score`, for intervals and comparisons. It needs no `evaluate`.

        It follows `params`. Like `stats[0]`, it takes the first range of areas and 100 boxes an
        image; if `maxDets` lacks 100, it takes the largest.

        Returns
        -------
        Score
            Its rows are the images in order of id, and its labels the categories' names.
        """
        with needed_for_score("Pass the boxes to fx.mean_average_precision."):
            params = adapters.tidied(self.params)
            if not params.useCats and params.catIds == [-1]:  # as `accumulate` leaves them
                params.catIds = self._paramsEval.catIds
            sides, grid = adapters.boxes_of(self, params), CocoGrid.of(params)
        names = [
            str(self.cocoGt.cats.get(category, {}).get("name", category))
            for category in params.catIds
        ]
        labels = np.array(names if len(set(names)) == len(names) else params.catIds)
        return coco_score(sides, grid, np.array(params.imgIds), labels if params.useCats else None)
