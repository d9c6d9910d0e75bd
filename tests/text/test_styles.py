"""Reports whose way of writing, and not their content, would set the score."""

import pytest

import fastcxr as fx
from tests.conftest import optional
from tests.text.support import need_meteor_data

AS_TYPED = [
    "The aorta is tortuous. Both bases are clear. There is no free air.",
    "A drain lies on the right. Volumes are low. Ribs are intact.",
    "Mild scarring is stable. Clips overlie the neck. Nothing is new.",
]
STYLES = {
    "lower": str.lower,
    "upper": str.upper,
    "spaced": lambda text: text.replace(".", " ."),
    "both": lambda text: text.lower().replace(".", " ."),
}
ALIKE = ["lower", "spaced_stops", "single_spaces"]
CHINESE = ["两肺纹理清晰。", "右侧膈面抬高3.5cm。"], ["两肺纹理增多。", "右侧膈面抬高3.5cm。"]


@pytest.mark.parametrize("style", STYLES.values(), ids=STYLES)
@pytest.mark.parametrize(("metric", "best"), [(fx.bleu, 1), (fx.rouge, 1), (fx.cider, 10)])
def test_two_styles_stop_until_a_preparation_is_chosen(style, metric, best):
    styled = list(map(style, AS_TYPED))
    for sides in ((AS_TYPED, styled), (styled, AS_TYPED)):
        with pytest.raises(fx.InputError, match="prepare='none'"):
            metric(*sides)
        assert metric(*sides, prepare=ALIKE).value == pytest.approx(best)
        assert metric(*sides, prepare="none").value < 0.8 * best
    assert metric(styled, styled).value == pytest.approx(best)
    assert metric(styled, styled, prepare="none").settings == metric(styled, styled).settings


def test_line_breaks_matter_only_to_rouge():
    wrapped = [text.replace(". ", ".\n") for text in AS_TYPED]
    with pytest.raises(fx.InputError, match="single_spaces"):
        fx.rouge(wrapped, AS_TYPED)
    assert fx.rouge(wrapped, AS_TYPED, prepare=ALIKE).value == pytest.approx(1)
    assert fx.bleu(wrapped, AS_TYPED).value == pytest.approx(1)


def test_meteor_stops_only_where_its_own_splitting_differs():
    need_meteor_data()
    assert fx.meteor(AS_TYPED, list(map(STYLES["both"], AS_TYPED))).value == pytest.approx(1)
    lowered = list(map(str.lower, AS_TYPED))
    with pytest.raises(fx.InputError, match="prepare="):
        fx.meteor(AS_TYPED, lowered)
    assert fx.meteor(AS_TYPED, lowered, prepare=ALIKE).value == pytest.approx(1)


def test_named_protocols_and_drop_ins_keep_their_tools_rules():
    styled = list(map(STYLES["both"], AS_TYPED))
    tool = optional("sacrebleu").corpus_bleu(styled, [AS_TYPED]).score / 100
    assert fx.bleu(AS_TYPED, styled, protocol="sacrebleu").value == pytest.approx(tool)
    host = optional("pycocoevalcap.rouge.rouge").Rouge()
    from fastcxr.compat.pycocoevalcap import Rouge

    sides = [{row: [text] for row, text in enumerate(side)} for side in (AS_TYPED, styled)]
    assert Rouge().score(*sides).value == pytest.approx(host.compute_score(*sides)[0])


@pytest.mark.parametrize("metric", [fx.bleu, fx.rouge, fx.cider])
@pytest.mark.parametrize("prepare", [None, "lower"])
def test_a_script_without_spaces_stops(metric, prepare):
    with pytest.raises(fx.InputError, match="prepare='characters'"):
        metric(*CHINESE, prepare=prepare)


def test_characters_as_words():
    assert fx.rouge(*CHINESE, prepare="characters").per_report == pytest.approx([5 / 7, 1])
    assert fx.rouge(*CHINESE, prepare="none").per_report == pytest.approx([0, 1])
    assert fx.rouge(["两肺 纹理 清晰 。"], ["两肺 纹理 增多 。"]).value == pytest.approx(3 / 4)
