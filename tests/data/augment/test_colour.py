"""The colour view, the window crop, and views that differ from one another."""

import colorsys
import functools

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance

from tests.data.augment.test_views import noise_images, run
from wsc_jax.data.augment import Augmentation, colour, make_views, strong_view, weak_view
from wsc_jax.errors import UserError

pytestmark = pytest.mark.usefixtures("quick_compilation")


def test_the_adjustments_are_pillows_and_the_hue_turns_as_in_hsv():
    image, adjust = noise_images(9, 8, 3), jax.jit(colour.adjust)
    wanted, factors = Image.fromarray(image), np.array([1.3, 0.7, 1.2])
    kinds = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    for kind, factor in zip(kinds, factors, strict=True):
        wanted = kind(wanted).enhance(factor)
    np.testing.assert_allclose(adjust(image, factors, 0.0), wanted, atol=3)

    def turned(pixel):
        hue, *rest = colorsys.rgb_to_hsv(*pixel)
        return colorsys.hsv_to_rgb((hue - 0.08) % 1, *rest)

    wanted = np.apply_along_axis(turned, 2, image.astype(float))
    np.testing.assert_allclose(adjust(image, np.ones(3), -0.08), wanted, atol=0.01)


@pytest.mark.parametrize(
    ("view", "settings", "untouched"),
    [
        (weak_view, {"weak_colour": True}, 0.16),
        (strong_view, {"policy": "colour"}, 0.16),
        (strong_view, {"policy": "colour_solarise"}, 0.08),
    ],
)
def test_the_colour_view_has_its_chances(view, settings, untouched):
    images = np.stack([noise_images(4, 4, 3)] * 2000)
    views = run(view, images, **settings)
    assert np.mean(np.abs(views - images).max(axis=(1, 2, 3)) < 0.01) == pytest.approx(
        untouched, abs=0.025
    )
    assert np.mean(np.ptp(views, axis=3).max(axis=(1, 2)) == 0) == pytest.approx(0.2, abs=0.03)


def test_a_window_is_any_square_of_the_image_unscaled():
    image = noise_images(6, 7, 3)
    views = run(weak_view, np.stack([image] * 200), crop="window", size=4).astype(np.uint8)
    wanted = {image[y : y + 4, x : x + 4].tobytes() for y in range(3) for x in range(4)}
    assert {view.tobytes() for view in views} == wanted


def test_a_methods_own_view_changes_that_view_alone_and_plain_is_the_centre():
    spec, images = Augmentation(crop="window", size=4), noise_images(5, 6, 6, 1)
    own = {"strong1": spec.changed({"crop": "resized", "least_area": 1.0, "dropout": 0.99})}
    views = functools.partial(make_views, spec, ("strong1", "strong2", "plain"))
    usual, changed = (
        jax.jit(functools.partial(views, own=each))(jax.random.key(0), 0, np.arange(5), images)
        for each in (None, own)
    )
    assert np.mean(changed["strong1"] == 0) > 0.9 > np.mean(usual["strong1"] == 0)
    np.testing.assert_array_equal(changed["strong2"], usual["strong2"])
    np.testing.assert_array_equal(changed["plain"], images[:, 1:5, 1:5])
    with pytest.raises(UserError, match="Did you mean 'policy'"):
        spec.changed({"polcy": "none"})
