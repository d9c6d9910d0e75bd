"""Metrics of generated reports: of the findings that they state, and of their words."""

from fastcxr.text.all_word_scores import report_scores
from fastcxr.text.bleu_score import bleu
from fastcxr.text.cider_score import cider
from fastcxr.text.finding_f1 import report_f1
from fastcxr.text.meteor_score import meteor
from fastcxr.text.radgraph import radgraph_f1
from fastcxr.text.rouge_score import rouge

__all__ = ["bleu", "cider", "meteor", "radgraph_f1", "report_f1", "report_scores", "rouge"]
