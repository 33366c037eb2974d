"""Whole views: what each setting does, and what a row may depend on."""

import functools
import re

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.helpers import torch_augment
from wsc_jax.data.augment import (
    VIEW_NAMES,
    Augmentation,
    evaluation_view,
    make_views,
    strong_view,
    weak_view,
)
from wsc_jax.errors import UserError

pytestmark = pytest.mark.usefixtures("quick_compilation")


def run(view, inputs, **settings):
    keys = jax.random.wrap_key_data(np.uint32([[0, row] for row in range(len(inputs))]))
    return np.asarray(jax.jit(functools.partial(view, Augmentation(**settings)))(keys, inputs))


def noise_images(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize("inputs", [noise_images(3, 5, 6, 1), np.float32([[1.5, -2, 300]])])
def test_the_defaults_change_nothing(inputs):
    unchanged = evaluation_view(Augmentation(), inputs)
    for view in (run(weak_view, inputs), run(strong_view, inputs), unchanged):
        assert view.dtype == np.float32
        np.testing.assert_array_equal(view, inputs)


def test_padded_crops_are_exactly_the_reflected_shifts_and_their_mirrors():
    image = noise_images(6, 7, 3)
    padded = np.pad(image, ((2, 2), (2, 2), (0, 0)), mode="reflect").astype(np.float32)
    crops = [padded[y : y + 6, x : x + 7] for y in range(5) for x in range(5)]
    views = run(weak_view, np.stack([image] * 1000), crop="pad", pad=2, flip=True)
    expected = {crop[:, ::step].tobytes() for crop in crops for step in (1, -1)}
    assert {view.tobytes() for view in views} == expected


def test_resized_crops_cover_the_stated_areas_and_half_are_mirrored():
    y, x = np.mgrid[:64, :64].astype(np.uint8) * 4
    images = np.stack([np.dstack([y, x, x])] * 400)
    views = run(weak_view, images, crop="resized", size=16, flip=True)
    assert views.shape == (400, 16, 16, 3)
    height = (views[:, -1, 0, 0] - views[:, 0, 0, 0]) / 240
    width = (views[:, 0, -1, 1] - views[:, 0, 0, 1]) / 240
    assert np.mean(width < 0) == pytest.approx(0.5, abs=0.08)
    area, aspect = height * abs(width), height / abs(width)
    assert 0.07 < area.min() < 0.1
    assert 0.9 < area.max() <= 1
    assert 0.7 < aspect.min() < 0.8
    assert 1.25 < aspect.max() < 1.42


def test_the_evaluation_crop_is_central_and_exports_with_any_batch_size():
    view = jax.jit(functools.partial(evaluation_view, Augmentation(crop="resized", size=4)))
    shape = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 8, 10, 3"), np.uint8)
    images = noise_images(5, 8, 10, 3)
    np.testing.assert_array_equal(jax.export.export(view)(shape).call(images), images[:, 2:6, 3:7])


def test_random_erasing_hides_each_pixel_as_often_as_the_reference():
    white = np.full((2000, 16, 16, 3), 255, np.uint8)
    views = run(strong_view, white, erase="random")
    spec = Augmentation(erase="random")
    expected = torch_augment.make_views(spec, white, np.random.default_rng(0))[1:]
    np.testing.assert_array_equal(np.unique(views[:20]), np.unique(expected[:, :20]))
    np.testing.assert_allclose((views < 255).mean(0), (expected < 255).mean((0, 1)), atol=0.045)
    assert (views < 255).mean() == pytest.approx((expected < 255).mean(), abs=0.01)


def test_cutouts_are_exactly_the_black_squares_around_each_pixel():
    white = np.full((500, 5, 6, 3), 255, np.uint8)
    squares = white[:30].astype(np.float32)
    for square, (y, x) in zip(squares, np.ndindex(5, 6), strict=True):
        square[max(y - 2, 0) : y + 2, max(x - 2, 0) : x + 2] = 0
    spec = Augmentation(erase="cutout", cutout=4)
    reference = torch_augment.make_views(spec, white, np.random.default_rng(0))[1]
    for views in (run(strong_view, white, erase="cutout", cutout=4), reference):
        assert {view.tobytes() for view in views} == {square.tobytes() for square in squares}


def test_a_cutout_of_side_zero_is_grey_and_up_to_half_the_image():
    views = run(strong_view, np.zeros((300, 12, 12, 1), np.uint8), erase="cutout", cutout=0)
    assert set(np.unique(views)) == {0, 125}
    assert set(views.any((2, 3)).sum(1)) == {1, 2, 3, 4, 5, 6}


def test_jitter_moves_the_centre_by_fractions_of_up_to_an_eighth_of_the_side():
    images = np.zeros((5000, 8, 8, 1), np.uint8)
    images[:, 3:5, 3:5] = 200
    rows = run(strong_view, images, jitter=1.0).sum((2, 3))
    shift = rows @ np.arange(8) / rows.sum(1) - 3.5
    np.testing.assert_allclose(
        np.quantile(shift, [0, 0.25, 0.75, 1]), [-1, -0.5, 0.5, 1], atol=0.05
    )
    assert rows.sum(1).mean() == pytest.approx(800, rel=0.05)


def test_image_noise_is_a_share_of_the_range_and_dropout_takes_whole_pixels():
    views = run(strong_view, np.full((50, 16, 16, 3), 128, np.uint8), noise=0.05, dropout=0.25)
    dropped = (views == 0).all(-1)
    assert dropped.mean() == pytest.approx(0.25, abs=0.015)
    assert views[~dropped].mean() == pytest.approx(128, abs=0.3)
    assert views[~dropped].std() == pytest.approx(0.05 * 255, rel=0.02)


def test_vector_noise_is_gaussian_and_independent_even_for_consecutive_keys():
    noise = run(strong_view, np.zeros((400, 400), np.float32), noise=2.0) / 2
    quantiles = np.quantile(noise, [0.00135, 0.1587, 0.5, 0.8413, 0.99865])
    np.testing.assert_allclose(quantiles, [-3, -1, 0, 1, 3], atol=0.07)
    for matrix in (noise, noise.T):
        assert np.abs(np.corrcoef(matrix) - np.eye(400)).max() < 0.27  # 5.4 standard errors


def test_vector_dropout_keeps_the_mean():
    views = run(strong_view, np.ones((100, 100), np.float32), dropout=0.2)
    np.testing.assert_allclose(np.unique(views), [0, 1.25])
    assert views.mean() == pytest.approx(1, abs=0.02)


@pytest.fixture(scope="module")
def sharded_views():
    """A CIFAR recipe's views of 256 images, compiled for a batch split over every device."""
    spec = Augmentation(crop="pad", flip=True, policy="autoaugment", erase="random")
    mesh = Mesh(jax.devices(), "data")
    whole, rows = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("data"))
    index, images = np.arange(256, dtype=np.int32), noise_images(256, 16, 16, 3) // 2 + 40
    views = jax.jit(
        lambda seed, *rest: make_views(spec, VIEW_NAMES[:4], jax.random.key(seed), *rest),
        in_shardings=(whole, whole, rows, rows),
        out_shardings=rows,
    )
    return spec, views.lower(0, 0, index, images).compile(), index, images


def test_sharded_views_need_no_traffic_between_devices(sharded_views):
    _, views, _, _ = sharded_views
    assert jax.device_count() > 1
    assert not re.search("all-(gather|reduce|to-all)|collective-|reduce-scatter", views.as_text())


def test_a_row_depends_on_seed_epoch_index_and_name_but_not_on_its_place(sharded_views):
    _, compiled, index, images = sharded_views

    def views(*arguments):
        return np.stack(list(compiled(*arguments).values()))

    def share_equal(one, other):
        return (one == other).all((-3, -2, -1)).mean()

    base, order = views(0, 0, index, images), np.random.default_rng(0).permutation(256)
    np.testing.assert_array_equal(views(0, 0, index[order], images[order]), base[:, order])
    for changed in [(1, 0, index), (0, 1, index), (0, 0, index + 1)]:
        assert share_equal(views(*changed, images), base) < 0.03
    for step in (1, 2):
        assert share_equal(np.roll(base, step, 0), base) < 0.03


def test_strong_views_have_the_brightness_and_contrast_of_the_reference(sharded_views):
    spec, views, index, images = sharded_views
    actual = np.concatenate([views(0, epoch, index, images)["strong1"] for epoch in range(8)])
    expected = torch_augment.make_views(
        spec, np.tile(images, (4, 1, 1, 1)), np.random.default_rng(0)
    )
    for statistic in (np.mean, np.std):
        ours, theirs = (statistic(v, (-3, -2, -1)) for v in (actual, expected[1:]))
        assert ours.mean() == pytest.approx(theirs.mean(), abs=3)
        assert ours.std() == pytest.approx(theirs.std(), abs=3)


def test_a_view_does_not_depend_on_which_others_are_asked_for():
    def views(*names):
        arguments = jax.random.key(0), 3, np.arange(4), np.zeros((4, 5), np.float32)
        return jax.jit(functools.partial(make_views, Augmentation(noise=1.0), names))(*arguments)

    np.testing.assert_array_equal(views("strong2")["strong2"], views(*VIEW_NAMES)["strong2"])
    with pytest.raises(UserError, match="strong3"):
        views("strong3")


def test_one_randaugment_operation_leaves_some_images_alone_and_changes_most():
    images = noise_images(300, 24, 24, 3) // 2
    views = run(strong_view, images, policy="randaugment", randaugment_ops=1)
    assert 0.05 < (views == images).all((1, 2, 3)).mean() < 0.2


@pytest.mark.parametrize(
    ("settings", "inputs", "message"),
    [
        ({"policy": "autoaugmnt"}, None, "Did you mean 'autoaugment'"),
        ({"dropout": 1.0}, None, "augment.dropout"),
        ({"noise": float("nan")}, None, "augment.noise"),
        ({"flip": True, "jitter": 1.0}, np.zeros((2, 5)), "augment.flip=False, augment.jitter=0"),
        ({"crop": "pad", "pad": 8}, noise_images(2, 8, 8, 1), "below 8"),
        ({"crop": "resized", "size": 9}, noise_images(2, 8, 8, 1), "8 or less"),
        ({"erase": "cutout"}, noise_images(2, 8, 8, 1), "about 4"),
        ({}, noise_images(2, 8, 8, 4), "1 or 3"),
        ({}, np.zeros((2, 8, 8, 3), np.float32), "uint8"),
    ],
)
def test_unsuitable_settings_name_the_fix(settings, inputs, message):
    with pytest.raises(UserError, match=message):
        run(strong_view, np.zeros((2, 5)) if inputs is None else inputs, **settings)
