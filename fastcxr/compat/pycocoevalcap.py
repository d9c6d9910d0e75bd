"""pycocoevalcap's four scorers on our kernels, with no Java, and each with a `Score`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pycocoevalcap.bleu import bleu as host_bleu
from pycocoevalcap.cider import cider as host_cider
from pycocoevalcap.meteor import meteor as host_meteor
from pycocoevalcap.rouge import rouge as host_rouge

from fastcxr._runtime.errors import InputError
from fastcxr.compat._adapters import captions as adapters
from fastcxr.results.score import Score
from fastcxr.text import bleu, cider, meteor, rouge

__all__ = ["Bleu", "Cider", "Meteor", "Rouge"]

_ById: TypeAlias = Mapping[Any, Sequence[str]]


class _GivesScore:
    def score(self, gts: _ById, res: _ById) -> Score:
        """The corpus's value as a `Score`, for intervals. For `Bleu(n)` it is BLEU-n.

        Parameters
        ----------
        gts, res : mapping from id to list of str
            Each report's references, and a list of its one hypothesis, as for `compute_score`.

        Returns
        -------
        Score
            Its rows are the ids of `gts`, in their order.
        """
        if wrong := [
            key for key, texts in res.items() if isinstance(texts, str) or len(texts) != 1
        ]:
            raise InputError(f"res[{wrong[0]!r}] is no list of one hypothesis. Pass [text].")
        return self._as_score(gts, {key: texts[0] for key, texts in res.items()})

    def _as_score(self, references: _ById, hypotheses: Mapping[Any, str]) -> Score:
        raise NotImplementedError


class Bleu(_GivesScore, adapters.BleuMethods, host_bleu.Bleu):  # type: ignore[misc]
    """In place of `pycocoevalcap.bleu.bleu.Bleu`."""

    def _as_score(self, references: _ById, hypotheses: Mapping[Any, str]) -> Score:
        return bleu(references, hypotheses, order=self._n, prepare="none")


class Meteor(_GivesScore, adapters.MeteorMethods, host_meteor.Meteor):  # type: ignore[misc]
    """In place of `pycocoevalcap.meteor.meteor.Meteor`."""

    def _as_score(self, references: _ById, hypotheses: Mapping[Any, str]) -> Score:
        return meteor(references, hypotheses, prepare="none")


class Rouge(_GivesScore, adapters.RougeMethods, host_rouge.Rouge):  # type: ignore[misc]
    """In place of `pycocoevalcap.rouge.rouge.Rouge`."""

    def _as_score(self, references: _ById, hypotheses: Mapping[Any, str]) -> Score:
        if self.beta != 1.2:
            raise InputError("There is a Score only for beta=1.2. Leave it as it is made.")
        return rouge(references, hypotheses, prepare="none")


class Cider(_GivesScore, adapters.CiderMethods, host_cider.Cider):  # type: ignore[misc]
    """In place of `pycocoevalcap.cider.cider.Cider`."""

    def _as_score(self, references: _ById, hypotheses: Mapping[Any, str]) -> Score:
        if (self._n, self._sigma) != (4, 6):
            raise InputError("There is a Score only for n=4 and sigma=6. Use Cider().")
        return cider(references, hypotheses, prepare="none")
