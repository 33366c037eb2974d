"""The cache and the batches, with a stand-in encoder that counts the images it is given."""

import dataclasses

import jax
import numpy as np
import pytest
from PIL import Image

from tests.fit.embedding.stand_in import PIXELS, WEIGHTS, mean_colours
from wsc_jax import embed
from wsc_jax.errors import UserError
from wsc_jax.fit.embedding import extractor, features, runtimes
from wsc_jax.fit.embedding.batches import over_devices
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images import files as image_files
from wsc_jax.images.decoding import Decoding
from wsc_jax.images.sources import digest_of


def test_a_folder_paths_and_an_array_agree(computed, folder, capsys):
    expected = embed(PIXELS, image_size=28)
    assert (expected.shape, expected.dtype) == ((21, 3), np.float32)
    np.testing.assert_allclose(expected, PIXELS.mean(axis=(1, 2)), atol=1)
    np.testing.assert_array_equal(embed(folder, image_size=30), expected)
    np.testing.assert_array_equal(
        embed(sorted(folder.iterdir(), reverse=True), image_size=28), expected[::-1]
    )
    np.testing.assert_array_equal(embed(str(folder / "03.png"), image_size=28), expected[[3]])
    assert " images/s" in capsys.readouterr().err


def test_every_device_gets_batches(monkeypatch):
    used, compiled = [], jax.stages.Compiled.__call__

    def watching(self, *arguments):
        result = compiled(self, *arguments)
        used.extend(result.devices())
        return result

    monkeypatch.setattr(jax.stages.Compiled, "__call__", watching)
    batches = over_devices(lambda w, x: w * x[:, 0, 0, 0], np.ones(1), PIXELS, np.arange(21))
    np.testing.assert_array_equal(np.concatenate([x for _, x in batches]), PIXELS[:, 0, 0, 0])
    assert set(used) == set(jax.local_devices())


def test_only_new_content_is_computed(computed, folder):
    embed(folder, image_size=28)
    (folder / "00.png").rename(folder / "renamed.png")
    Image.fromarray(PIXELS[0] // 2).save(folder / "05.png")
    embed(folder, image_size=28)
    embed(folder, image_size=42)
    assert computed[1:] == [[4], list(range(21))]


def test_a_run_that_is_cut_short_resumes(computed, folder):
    whole = (folder / "20.png").read_bytes()
    (folder / "20.png").write_bytes(whole[:50])
    with pytest.raises(UserError, match=r"20\.png"):
        embed(folder, image_size=28)
    (folder / "20.png").write_bytes(whole)
    embed(folder, image_size=28)
    assert computed[1] == [20]


@pytest.mark.parametrize("kept", [10, 5000])
def test_a_truncated_cache_only_costs_time(computed, folder, tmp_path, kept):
    expected = embed(folder, image_size=28)
    (file,) = (tmp_path / "cache" / "wsc_jax" / "features").iterdir()
    file.write_bytes(file.read_bytes()[:kept])
    for _ in range(2):
        np.testing.assert_array_equal(embed(folder, image_size=28), expected)
    assert computed[2] == []


def test_an_image_replaced_mid_run_does_not_poison_the_cache(computed, folder, monkeypatch):
    first, load = (folder / "07.png").read_bytes(), image_files.load_image

    def replacing(path, *options):
        if path.name == "07.png":
            Image.fromarray(PIXELS[7] // 4).save(path)
        return load(path, *options)

    monkeypatch.setattr(image_files, "load_image", replacing)
    embed(folder, image_size=28)
    monkeypatch.setattr(image_files, "load_image", load)
    (folder / "07.png").write_bytes(first)
    np.testing.assert_allclose(embed(folder, image_size=28)[7], PIXELS[7].mean(axis=(0, 1)), atol=1)


@pytest.mark.parametrize(
    "images", [PIXELS / 255, PIXELS[0], PIXELS[..., 0], [PIXELS[0], PIXELS[1, :5]]]
)
def test_other_arrays_are_refused(images):
    with pytest.raises(UserError, match=r"uint8\[N, H, W, 3\]|one shape"):
        embed(images)


@pytest.mark.parametrize("is_cached", [False, True])
def test_an_image_that_changed_after_the_scan_is_an_error(computed, folder, monkeypatch, is_cached):
    encoder, paths = Extractor(WEIGHTS, 28), sorted(folder.iterdir())
    digests, load = list(map(digest_of, paths)), image_files.load_image

    def replacing(path, *options):
        if path == paths[7]:
            Image.fromarray(PIXELS[7] // 4).save(path)
        return load(path, *options)

    if is_cached:
        features.features_of(encoder, encoder.files(paths), digests)
        replacing(paths[7], 28)
    monkeypatch.setattr(image_files, "load_image", replacing)
    with pytest.raises(UserError, match=r"07\.png changed while"):
        features.features_of(encoder, encoder.files(paths), digests)


def test_no_feature_is_reused_under_another_arithmetic_or_decoding(computed, tmp_path):
    paths = [tmp_path / name for name in ("small.jpg", "large.jpg", "large.png")]
    for path, side in zip(paths, (111, 112, 112), strict=True):
        Image.fromarray(PIXELS[0]).resize((200, side)).save(path)
    first = Extractor(WEIGHTS, 28)
    changes = [{"arithmetic": each} for each in ("float32", "int8", "int8-coarse", "bfloat16")]
    changes += [{"decoding": Decoding(*each)} for each in [("white",), (), ("white", (0, 9))]]
    for change in [*changes, {"draft": True}, {}]:
        encoder = dataclasses.replace(first, **change)
        features.features_of(encoder, encoder.files(paths))
    assert computed == [[0, 1, 2]] * len(changes) + [[1], []]


def test_an_accelerator_computes_the_exact_features(computed, monkeypatch):
    assert Extractor(WEIGHTS, 28).fastest().fast
    monkeypatch.setattr(extractor, "is_on_cpu", lambda: False)
    assert Extractor(WEIGHTS, 28).fastest() == Extractor(WEIGHTS, 28)


@pytest.mark.parametrize("fault", [np.nan, 0, [1, 0, 0.5]])
def test_one_poor_image_among_many_is_found_on_every_call(computed, monkeypatch, caplog, fault):
    def straying(encoder, _):
        def encode(image):
            is_poor = encoder.fast and image[..., 2].min() == 255
            return mean_colours(encoder)(image) * (np.float32(fault) if is_poor else 1)

        return encode

    monkeypatch.setattr(runtimes, "load", straying)
    images = np.random.default_rng(0).integers(256, size=(150, 14, 14, 3), dtype=np.uint8)
    embed(images, image_size=14, fast=True)
    assert "exact encoder" not in caplog.text
    images[77] = (0, 200, 255)
    for _ in range(2):
        np.testing.assert_array_equal(embed(images, image_size=14, fast=True)[77], (0, 200, 255))
    assert caplog.text.count("The exact encoder is used instead") == 2


def test_all_layers_serve_the_last_but_not_the_other_way(computed, folder):
    last = embed(folder / "00.png", image_size=28)
    every = embed(folder, image_size=28, layers="all")
    np.testing.assert_array_equal(embed(folder, image_size=28), every[:, :3])
    np.testing.assert_array_equal(last, every[:1, :3])
    assert (every.shape, computed[1:]) == ((21, 15), [list(range(21)), []])


def test_white_marks_are_shown_unless_the_ground_is_white(computed, tmp_path):
    for name, colour in {"a.png": "white", "b.png": "black"}.items():
        image = Image.new("RGBA", (28, 28))
        image.paste(colour, (0, 0, 14, 28))
        image.save(tmp_path / name)
    paths = sorted(tmp_path.glob("*.png"))
    np.testing.assert_allclose(embed(paths, image_size=28)[:, 0], [191.5, 127.5])
    np.testing.assert_allclose(embed(paths, image_size=28, ground="white")[:, 0], [255, 127.5])


def test_deep_images_share_a_scale_that_is_named_and_can_be_given(computed, tmp_path, caplog):
    paths = [tmp_path / "cold.tif", tmp_path / "warm.tif"]
    for path, kelvin in zip(paths, (280, 300), strict=True):
        Image.fromarray(np.float32(kelvin + PIXELS[0, ..., 0] / 25)).save(path)
    both = embed(paths, image_size=28)
    assert both[1, 0] - both[0, 0] > 100
    assert "give scale=(280.0, 312.0)" in caplog.text
    np.testing.assert_array_equal(embed(paths[1], image_size=28, scale=(280, 312)), both[1:])


@pytest.mark.parametrize("option", [{"layers": "auto"}, {"ground": "black"}])
def test_an_unknown_option_is_refused(computed, option):
    with pytest.raises(UserError, match="must be one of"):
        embed(PIXELS, **option)


def test_the_stored_form_keeps_the_settings(computed):
    decoding = Decoding(scale=(280, 312), pages="max")
    encoder = Extractor(WEIGHTS, 28, layers="all", arithmetic="int8", decoding=decoding, draft=True)
    opened = Extractor.from_arrays({key: np.asarray(x) for key, x in encoder.to_arrays().items()})
    assert dataclasses.replace(opened, weights=WEIGHTS) == encoder
    assert opened.identity == encoder.identity


@pytest.mark.parametrize(("fitted", "kept"), [("int8", "int8"), ("bfloat16", "float32")])
def test_a_model_predicts_as_an_onnx_file_can(fitted, kept):
    encoder = Extractor(WEIGHTS, 28, arithmetic=fitted, draft=True).for_prediction()
    assert (encoder.arithmetic, encoder.draft) == (kept, False)
