"""Every operation against Pillow, and the policies' draws against their tables."""

import collections

import jax
import numpy as np
import pytest
from PIL import Image

from benchmarks.helpers import torch_augment
from wsc_jax.data.augment import geometry, indexing, policies
from wsc_jax.data.augment.draws import Draws
from wsc_jax.data.augment.operations import Op, apply_operations

apply_to_batch = jax.jit(jax.vmap(apply_operations))

# Pillow's floating-point products can fall just short of a whole level.
ROUNDED = (Op.AUTOCONTRAST, Op.BRIGHTNESS, Op.CONTRAST, Op.COLOR, Op.SHARPNESS)


def sample_images(shape):
    """Noise over the full range, a narrow range and two levels, and a flat image; eight of each."""
    rng = np.random.default_rng(0)
    ranges = [(0, 256), (60, 140), (200, 202), (77, 78)] * 8
    return np.stack([rng.integers(low, high, shape, np.uint8) for low, high in ranges])


def with_pillow(pixels, ops, magnitudes):
    image = Image.fromarray(pixels.squeeze())
    for op, magnitude in zip(ops, magnitudes, strict=True):
        image = torch_augment.OPERATIONS[op](image, float(magnitude))
    return np.asarray(image).reshape(pixels.shape).astype(int)


def draw_many(draw, count):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.jit(jax.vmap(lambda key: draw(Draws(key))))(keys))


@pytest.mark.parametrize("shape", [(32, 32, 3), (21, 30, 1)], ids=["colour", "grey"])
@pytest.mark.parametrize("op", Op, ids=lambda op: op.name)
def test_operation_matches_pillow(op, shape):
    images = sample_images(shape)
    levels = [torch_augment.magnitude(op, level, sign) for level in range(10) for sign in (-1, 1)]
    drawn = np.random.default_rng(1).uniform(*policies.RANDAUGMENT_RANGES.get(op, (0, 0)), 12)
    ops = np.tile([op, Op.IDENTITY], (32, 1))
    for shift in range(4):  # every magnitude meets every kind of image
        magnitudes = np.roll(np.float32([*levels, *drawn]), shift)[:, None].repeat(2, 1)
        expected = np.stack(list(map(with_pillow, images, ops, magnitudes)))
        actual = np.asarray(apply_to_batch(images, ops, magnitudes))
        assert np.abs(actual - expected).max() <= (op in ROUNDED)


def test_operations_apply_in_order():
    images = sample_images((32, 32, 3))
    ops = np.tile([[Op.ROTATE, Op.INVERT], [Op.INVERT, Op.ROTATE]], (16, 1))
    magnitudes = np.full((32, 2), 20, np.float32)
    expected = list(map(with_pillow, images, ops, magnitudes))
    np.testing.assert_array_equal(apply_to_batch(images, ops, magnitudes), expected)


def test_autoaugment_draws_each_pair_of_steps_as_often_as_the_policy_says():
    def outcome(op, magnitude):
        plain = op in (Op.IDENTITY, Op.INVERT, Op.AUTOCONTRAST, Op.EQUALIZE)
        return int(op), 0 if plain else round(float(magnitude), 3)

    def chances(op, probability, level):
        signed = [outcome(op, torch_augment.magnitude(op, level, sign)) for sign in (-1, 1)]
        return [(outcome(Op.IDENTITY, 0), 1 - probability), *((s, probability / 2) for s in signed)]

    count = 20_000
    expected = collections.Counter()
    for first, second in policies.CIFAR10_POLICY:
        for one, p in chances(*first):
            for two, q in chances(*second):
                expected[one, two] += count * p * q / 25
    ops, magnitudes = draw_many(policies.draw_autoaugment, count)
    rows = zip(ops.tolist(), magnitudes.tolist(), strict=True)
    seen = collections.Counter(tuple(map(outcome, *row)) for row in rows)
    assert seen.keys() <= expected.keys()
    for pair, mean in expected.items():
        assert abs(seen[pair] - mean) <= 4.5 * mean**0.5, pair


def test_randaugment_draws_fourteen_operations_evenly_over_their_ranges():
    ops, magnitudes = draw_many(lambda draws: policies.draw_randaugment(draws, 3), 7000)
    assert set(ops.ravel()) == set(Op) - {Op.INVERT}
    assert np.mean(ops[:, 0] == ops[:, 1]) == pytest.approx(1 / 14, abs=0.015)
    for op, (low, high) in policies.RANDAUGMENT_RANGES.items():
        assert np.sum(ops == op) == pytest.approx(1500, abs=150)
        quantiles = np.quantile(magnitudes[ops == op], [0, 0.5, 1])
        np.testing.assert_allclose(quantiles, np.linspace(low, high, 3), atol=(high - low) / 20)


def test_resizing_a_box_matches_pillow():
    pixels = sample_images((40, 48, 3))[0]
    resize = jax.jit(lambda corner, size: geometry.resize_box(pixels, corner, size, (24, 24)))
    for top, left, height, width in [(0, 0, 40, 48), (5, 9, 12, 15), (3, 30, 35, 18)]:
        box = (left, top, left + width, top + height)
        expected = Image.fromarray(pixels).resize((24, 24), Image.Resampling.BILINEAR, box)
        actual = resize(np.array([top, left]), np.array([height, width]))
        assert np.abs(np.asarray(actual, int) - np.asarray(expected)).max() <= 1


def test_the_matrix_forms_for_tpu_match_numpy_indexing():
    rng = np.random.default_rng(0)
    image = rng.integers(256, size=(20, 27, 3), dtype=np.uint8)
    planes, table = image.transpose(2, 0, 1), rng.permutation(256).astype(np.uint8)
    y, x = rng.integers(20, size=(20, 27)), rng.integers(27, size=(20, 27))
    plane = planes[0].clip(max=100)  # over 256 of one level: too many to count in bfloat16
    for function, arguments, expected in [
        (
            lambda *a: indexing.dense_window(*a, (9, 8, 3)),
            (image, np.array([2, 5])),
            image[2:11, 5:13],
        ),
        (indexing.dense_pixels, (planes, y, x), planes[:, y, x]),
        (indexing.dense_histogram, (plane,), np.bincount(plane.ravel(), minlength=256)),
        (indexing.dense_look_up, (table, planes[0]), table[planes[0]]),
    ]:
        np.testing.assert_array_equal(jax.jit(function)(*arguments), expected)
