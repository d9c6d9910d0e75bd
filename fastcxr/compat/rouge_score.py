"""rouge-score's `RougeScorer`, faster, and with a `Score` for a set of reports."""

from typing import Any

from rouge_score import rouge_scorer, tokenizers

from fastcxr._runtime.errors import InputError
from fastcxr._runtime.types import ArrayLike
from fastcxr.compat._adapters.rouge_pair import RougeScorerMethods
from fastcxr.results.score import Score
from fastcxr.text import rouge

__all__ = ["RougeScorer"]


class RougeScorer(RougeScorerMethods, rouge_scorer.RougeScorer):  # type: ignore[misc]
    """In place of `rouge_score.rouge_scorer.RougeScorer`."""

    def score_reports(self, targets: ArrayLike, predictions: ArrayLike) -> dict[str, Score]:
        """The mean F score of many pairs, for intervals and comparisons.

        Parameters
        ----------
        targets, predictions : list of str, or mapping from id
            The references and the generated reports.

        Returns
        -------
        dict of Score
            For each of the scorer's types, which must be among "rouge1", "rouge2" and "rougeL".
        """
        if type(self._tokenizer) is not tokenizers.DefaultTokenizer:
            raise InputError("There is a Score only for the default tokenizer. Leave yours out.")
        rules: dict[str, Any] = {"protocol": "rouge_score", "stem": bool(self._tokenizer._stemmer)}
        return {
            variant: rouge(targets, predictions, variant=variant, **rules)
            for variant in self.rouge_types
        }
