"""Masks in the formats, colours and palettes in which programs save them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageFilter

import fastcxr as fx
from tests.conftest import optional
from tests.io.test_masks import pixels

_y, _x = np.mgrid[:96, :120]
DISC = (_x - 50) ** 2 + (_y - 40) ** 2 < 25**2
OTHER = (_x > 90) & (_y > 60)
GREY = Image.fromarray(np.uint8(DISC * 255))
BLURRED = GREY.filter(ImageFilter.GaussianBlur(2))


@pytest.fixture
def read(tmp_path):
    def saved_and_read(picture, name="a.png", classes=None, **options):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        picture.save(tmp_path / name, **options)
        return pixels(fx.io.read_masks(tmp_path, classes=classes))

    return saved_and_read


def coloured(colour, mask=DISC):
    return Image.fromarray(np.uint8(mask[..., None] * colour))


def with_palette(indexes, colours):
    picture = Image.fromarray(np.uint8(indexes))
    picture.putpalette(np.ravel(colours).tolist())
    return picture


@pytest.mark.parametrize("suffix", ["png", "tif", "TIFF", "bmp", "gif", "webp", "pgm"])
def test_every_format_without_loss(read, suffix):
    assert_array_equal(read(GREY, f"a.{suffix}", lossless=True), [DISC])


@pytest.mark.parametrize(
    "picture",
    [
        coloured([200, 0, 0]),
        coloured([0, 1, 0]),
        coloured([255, 255, 0, 128]),
        coloured([0, 0, 0, 255]),
        Image.fromarray(np.uint8(np.where(DISC[..., None], [255] * 4, [255, 255, 255, 0]))),
        Image.fromarray(np.uint16(DISC)),
        with_palette(~DISC, [[255] * 3, [0] * 3]),
        with_palette(~DISC, [[255, 0, 0], [0] * 3]),
        with_palette(DISC * 3, [[0] * 3, [9] * 3, [7] * 3, [128, 128, 0]]),
        with_palette(DISC, [[68, 1, 84], [253, 231, 37]]),
        with_palette(DISC, [[0] * 3, [0] * 3]),
    ],
)
def test_one_colour_on_black(read, picture):
    assert_array_equal(read(picture), [DISC])


@pytest.mark.parametrize("quality", [50, 75, 95])
@pytest.mark.parametrize("picture", [GREY, GREY.convert("RGB"), coloured([0, 220, 0])])
def test_jpeg(read, picture, quality):
    [found] = read(picture, "a.jpg", quality=quality)
    assert np.count_nonzero(found != DISC) <= 0.03 * DISC.sum()


@pytest.mark.parametrize("picture", [BLURRED, GREY.resize((480, 384), Image.Resampling.BICUBIC)])
def test_soft_edges_are_cut_at_half(read, picture):
    assert_array_equal(read(picture), [np.asarray(picture) > 127])


@pytest.mark.parametrize(
    "values",
    [
        DISC * 255 + OTHER * 128,
        DISC * 255 + OTHER * 1,
        DISC * 255 + OTHER * 240,
        DISC * 2 + OTHER,
        np.where(np.asarray(GREY.filter(ImageFilter.MinFilter(5))) > 0, 1, DISC * 255),
        _x * 2,
        np.random.default_rng(0).integers(0, 256, DISC.shape),
    ],
)
def test_classes_and_maps_are_not_taken_for_soft_edges(read, values):
    with pytest.raises(fx.InputError, match="several values"):
        read(Image.fromarray(np.uint8(values)))


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_two_colours_are_refused(read, name):
    both = np.asarray(coloured([255, 0, 0])) + np.asarray(coloured([0, 255, 0], OTHER))
    with pytest.raises(fx.InputError, match="not one colour"):
        read(Image.fromarray(both), name)


def test_masks_of_two_colours_are_not_one_finding(read):
    read(coloured([255, 0, 0]))
    with pytest.raises(fx.InputError, match="#00ff00"):
        read(coloured([0, 255, 0]), "b.png")


@pytest.mark.parametrize(
    "picture",
    [
        with_palette(DISC + 2 * OTHER, [[0] * 3, [128] * 3, [255] * 3]),
        with_palette(2 - DISC - 2 * OTHER, [[2] * 3, [1] * 3, [0] * 3]),
    ],
)
def test_class_indexes_in_a_grey_palette(read, picture):
    assert_array_equal(read(picture, classes=[1, 2]), [DISC, OTHER])


def test_what_would_be_read_only_in_part(read, tmp_path):
    with pytest.raises(fx.InputError, match="2 pages"):
        read(GREY, "a.tif", save_all=True, append_images=[GREY])
    (tmp_path / "a.tif").unlink()
    turned = Image.Exif()
    turned[0x0112] = 6
    with pytest.raises(fx.InputError, match="turned"):
        read(GREY, exif=turned)
    optional("cv2").imwrite(str(tmp_path / "a.png"), np.uint16(DISC[..., None] * [1, 1, 1]))
    with pytest.raises(fx.InputError, match="16 bits"):
        fx.io.read_masks(tmp_path)


def test_a_format_that_is_not_read_is_named(read, tmp_path):
    (tmp_path / "b.nii.gz").write_bytes(b"")
    with pytest.raises(fx.InputError, match="NIfTI"):
        read(GREY)


@pytest.mark.parametrize(
    ("film", "mask"), [("a.png", "a_mask.png"), ("a.jpg", "a.png"), ("images/a.jpg", "masks/a.png")]
)
def test_radiographs_beside_their_masks(read, tmp_path, film, mask):
    (tmp_path / film).parent.mkdir(exist_ok=True)
    Image.fromarray(np.uint8(_x * 2)).save(tmp_path / film)
    assert_array_equal(read(GREY, mask), [DISC])
