"""Twins and outliers among made-up pictures, whose features are made up too."""

import csv
import hashlib

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.fit.audit.twins import is_same_picture


def picture(seed, size=(96, 72)):
    patches = np.random.default_rng(seed).integers(256, size=(7, 7, 3), dtype=np.uint8)
    return Image.fromarray(patches).resize(size, Image.Resampling.BICUBIC)


def two_classes(rows):
    rng = np.random.default_rng(0)
    return (np.eye(64)[np.arange(rows) % 2] + rng.normal(0, 0.08, (rows, 64))).astype(np.float32)


def inspect(folder, pictures, features, qualities=None):
    paths = [folder / f"{row}.jpg" for row in range(len(pictures))]
    for row, (path, image) in enumerate(zip(paths, pictures, strict=True)):
        image.save(path, quality=(qualities or {}).get(row, 95))
    digests = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return inspect_images(features, digests, paths)


def groups(inspection):
    numbers = inspection.duplicate_group
    return [np.flatnonzero(numbers == n).tolist() for n in range(numbers.max() + 1)]


@pytest.mark.parametrize("size", [(96, 72), (32, 32)])
def test_copies_are_twins_whatever_their_features(tmp_path, size):
    pictures = [picture(seed, size) for seed in range(60)]
    halved, doubled = (pictures[1].resize((int(size[0] * f), int(size[1] * f))) for f in (0.5, 2))
    pictures += [pictures[0], halved, doubled, pictures[2], pictures[2]]
    found = inspect(tmp_path, pictures, two_classes(65), {60: 50})
    assert groups(found) == [[0, 60], [1, 61, 62], [2, 63, 64]]


def test_features_propose_crops_and_mirror_images_but_pixels_decide(tmp_path):
    pictures = [picture(seed) for seed in range(60)]
    pictures += [pictures[0].crop((12, 3, 94, 66)), ImageOps.mirror(pictures[1]), picture(99)]
    features = two_classes(63)
    features[60:] = features[:3] + 0.001
    assert groups(inspect(tmp_path, pictures, features)) == [[0, 60], [1, 61]]


@pytest.mark.parametrize("size", [(96, 72), (32, 32)])
def test_turned_and_grey_copies_are_twins_whatever_their_features(tmp_path, size):
    pictures = [picture(seed, size) for seed in range(40)]
    pictures += [pictures[turn].transpose(turn) for turn in range(7)]
    pictures += [pictures[7].convert("L"), pictures[8].convert("L", (0.2126, 0.7152, 0.0722, 0))]
    pictures += [pictures[9].convert("L").rotate(90, expand=True)]
    found = inspect(tmp_path, pictures, two_classes(50), dict.fromkeys(range(40, 50), 75))
    assert groups(found) == [[row, 40 + row] for row in range(10)]


def drawn(kind, x, y, radius, colour="black", ground=None):
    image = ground or Image.new("RGB", (96, 96), "white")
    getattr(ImageDraw.Draw(image), kind)([x - radius, y - radius, x + radius, y + radius], colour)
    return image


def frame(camera, seed, light=1.0):
    """A camera's view, half of it sky, with the noise of one exposure."""
    view = np.array(picture(camera, (96, 96)), float)
    view[:48] = 170
    noise = np.random.default_rng(seed).normal(0, 3, view.shape)
    return Image.fromarray((view * light + noise).clip(0, 255).astype(np.uint8))


def test_frames_of_a_fixed_camera_are_no_twins_but_a_copy_of_one_is(tmp_path):
    pictures = []
    for camera in range(8):
        pictures += [frame(camera, 0), frame(camera, 1), frame(camera, 2, light=1.05)]
        pictures += [drawn("ellipse", 30, 60, 3, "white", frame(camera, 0))]
        pictures += [drawn("ellipse", 50, 20, 15, "brown", frame(camera, 3))]
    features = np.repeat(two_classes(8), 5, axis=0) + two_classes(40) / 100
    found = inspect(tmp_path, [*pictures, pictures[5]], features[[*range(40), 5]], {40: 70})
    assert groups(found) == [[5, 40]]


@pytest.mark.parametrize(
    "other",
    [
        drawn("rectangle", 40, 40, 5, "red"),
        drawn("ellipse", 40, 40, 6, "red"),
        drawn("ellipse", 40, 40, 5, (0, 130, 0)),  # as bright as red
        drawn("ellipse", 44, 47, 5, "red"),  # as if cropped
        drawn("ellipse", 55, 40, 5, "red"),  # as if mirrored
    ],
)
def test_another_small_shape_on_plain_ground_is_another_picture(other):
    disc = drawn("ellipse", 40, 40, 5, "red")
    assert is_same_picture(disc, disc.resize((64, 64)))
    assert not is_same_picture(disc, other)


@pytest.mark.slow
def test_other_photos_of_one_tile_are_no_twins(shared_data):
    sheet = csv.DictReader((shared_data / "defects/tiles.csv").read_text().splitlines())
    rows = [row for row in sheet if row["tile"] < "t020"]
    paths = [shared_data / "defects/tiles" / row["file"] for row in rows]
    tile = np.unique([row["tile"] for row in rows], return_inverse=True)[1]
    found = inspect_images(np.eye(64)[tile] + two_classes(len(rows)) / 100, images=paths)
    assert not groups(found)


def test_images_may_be_an_array_or_missing():
    pictures = [picture(seed, (48, 48)) for seed in range(30)]
    pixels = np.stack([*pictures, pictures[3], pictures[4].rotate(180)])
    features = two_classes(32)
    features[30], features[6] = features[3], features[5]
    assert groups(inspect_images(features, images=pixels)) == [[3, 30], [4, 31]]
    assert groups(inspect_images(features)) == [[3, 30], [5, 6]]


def test_a_class_with_a_fixed_look_is_no_group_but_a_copy_in_it_is_found(tmp_path):
    pictures = [Image.blend(picture(1000 + row % 2), picture(row), 0.15) for row in range(60)]
    found = inspect(tmp_path, [*pictures, pictures[5]], two_classes(61), {60: 90})
    assert groups(found) == [[5, 60]]


def test_small_steps_do_not_chain_two_pictures_together(tmp_path):
    fade = [Image.blend(picture(1000), picture(1001), step / 40) for step in range(9)]
    found = inspect(tmp_path, fade + [picture(seed) for seed in range(60)], two_classes(69))
    assert groups(found)
    assert max(group[-1] - group[0] for group in groups(found)) < 6


@pytest.mark.parametrize("qualities", [[95] * 40, range(80, 88)])
def test_twins_do_not_vouch_for_an_outlier(tmp_path, qualities):
    pictures = [picture(seed) for seed in range(101)]
    features = np.concatenate([two_classes(100), np.eye(64, dtype=np.float32)[[9]]])
    alone = inspect(tmp_path, pictures, features)
    rows = [*range(101), *[100] * len(qualities)]
    copied = inspect(
        tmp_path, [pictures[r] for r in rows], features[rows], dict(enumerate(qualities, 101))
    )
    assert alone.outlier_score.argmax() == 100
    np.testing.assert_allclose(copied.outlier_score, alone.outlier_score[rows], atol=1e-5)
    assert copied.is_outlier.tolist() == [row == 100 for row in rows]


def test_a_worn_copy_of_an_ordinary_picture_is_no_outlier(tmp_path):
    features = np.concatenate([np.eye(64, dtype=np.float32)[[9]], two_classes(60)])
    found = inspect(tmp_path, [picture(0).convert("L"), *map(picture, range(60))], features)
    assert groups(found) == [[0, 1]]
    assert not found.is_outlier.any()


def test_an_outlier_stands_out_even_where_images_vary_widely(tmp_path):
    rng = np.random.default_rng(0)
    features = np.eye(256)[0] + rng.normal(size=(101, 256)) * np.linspace(0.01, 0.15, 101)[:, None]
    features[100, 0] = -1
    found = inspect(tmp_path, [*map(picture, range(101))], features)
    assert found.is_outlier[100]
    assert not found.is_outlier[:80].any()


def test_a_rare_class_is_not_called_outliers(tmp_path):
    features = two_classes(108)
    features[100:] = np.roll(features[:16:2], 9, axis=1) + np.eye(64)[9]
    assert not inspect(tmp_path, [*map(picture, range(108))], features).is_outlier[100:].any()


@pytest.mark.parametrize("rows", [0, 1, 2, 30])
def test_few_plain_or_vanished_images_give_no_findings(tmp_path, rows):
    paths = [tmp_path / f"{row}.png" for row in range(rows)]
    for row, path in enumerate(paths[1:]):
        Image.new("L", (5, 5), row).save(path)
    found = inspect_images(np.zeros((rows, 3)), [*map(str, paths)], paths)
    assert found.duplicate_group.tolist() == [-1] * rows
    assert np.isfinite(found.outlier_score).all()
    assert not found.is_outlier.any()


def test_inputs_of_different_lengths_are_refused(tmp_path):
    with pytest.raises(ValueError, match="2 digests, with 1 images"):
        inspect_images(np.zeros((2, 3)), ["a", "b"], [tmp_path])
