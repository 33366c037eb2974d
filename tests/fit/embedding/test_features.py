"""The cache and the batches, with a stand-in encoder that counts the images it is given."""

import hashlib
import sqlite3

import jax
import numpy as np
import pytest
from PIL import Image

from tests.fit.embedding.stand_in import PIXELS, WEIGHTS
from wsc_jax import embed
from wsc_jax.errors import UserError
from wsc_jax.fit.embedding import features
from wsc_jax.fit.embedding.batches import over_devices
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images import files as image_files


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


def test_features_stay_where_earlier_versions_cached_them(computed, folder, tmp_path):
    embed(folder / "00.png", image_size=28)
    digest = hashlib.sha256(b"('dinov2_small', 28, False, 2, (0,), (1,))")
    for leaf in jax.tree.leaves(WEIGHTS.variables):
        digest.update(leaf.tobytes())
    path = tmp_path / "cache" / "wsc_jax" / "features" / f"{digest.hexdigest()[:32]}.sqlite"
    reading = b"ImageFiles(paths=(), size=28, whole=True, exact=False)"
    database = sqlite3.connect(path)
    keys = database.execute("SELECT image FROM features").fetchall()
    database.close()
    assert keys == [(hashlib.sha256(reading + (folder / "00.png").read_bytes()).digest(),)]


def test_an_accelerator_shares_no_cache_with_earlier_versions(computed, folder, monkeypatch):
    embed(folder, image_size=28)
    monkeypatch.setattr(features, "is_on_cpu", lambda: False)
    embed(folder, image_size=28, fast=True)  # which is exact there
    embed(folder, image_size=28)
    assert computed == [list(range(21)), list(range(21)), []]


def test_all_layers_serve_the_last_but_not_the_other_way(computed, folder):
    last = embed(folder / "00.png", image_size=28)
    every = embed(folder, image_size=28, layers="all")
    np.testing.assert_array_equal(embed(folder, image_size=28), every[:, :3])
    np.testing.assert_array_equal(last, every[:1, :3])
    assert (every.shape, computed[1:]) == ((21, 15), [list(range(21)), []])


def test_white_marks_are_shown_or_counted(computed, tmp_path, caplog):
    for name, colour in {"a.png": "white", "b.png": "white", "c.png": "black"}.items():
        image = Image.new("RGBA", (28, 28))
        image.paste(colour, (0, 0, 14, 28))
        image.save(tmp_path / name)
    paths = sorted(tmp_path.glob("*.png"))
    np.testing.assert_allclose(embed(paths, image_size=28)[:, 0], [255, 255, 127.5])
    assert "2 images, such as" in caplog.text
    caplog.clear()
    shown = embed(paths, image_size=28, ground="contrast")
    np.testing.assert_allclose(shown[:, 0], [191.5, 191.5, 127.5])
    assert "white marks" not in caplog.text


@pytest.mark.parametrize("option", [{"layers": "auto"}, {"ground": "black"}])
def test_an_unknown_option_is_refused(computed, option):
    with pytest.raises(UserError, match="must be one of"):
        embed(PIXELS, **option)


def test_the_stored_form_keeps_the_settings_and_earlier_ones_take_the_defaults():
    extractor = Extractor(WEIGHTS, 28, layers="all", fast=True, ground="contrast")
    arrays = {name: np.asarray(value) for name, value in extractor.to_arrays().items()}
    opened = Extractor.from_arrays(arrays)
    assert (opened.size, opened.layers, opened.fast, opened.ground) == (28, "all", True, "contrast")
    assert opened.weights_digest == extractor.weights_digest
    del arrays["layers"], arrays["fast"], arrays["ground"]
    earlier = Extractor.from_arrays(arrays)
    assert (earlier.layers, earlier.fast, earlier.ground) == ("last", False, "white")
