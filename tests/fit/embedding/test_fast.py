"""The real encoder, at a small size: its inner layers, its precision, and its fast form."""

import dataclasses
import re
import shlex
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image
from sklearn.datasets import load_sample_images

from wsc_jax import embed
from wsc_jax.cli import main as wsc
from wsc_jax.fit.embedding import batches, quantised
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import checked
from wsc_jax.images.files import ScaledImages
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained
from wsc_jax.models.transformer import mean_patch

pytestmark = pytest.mark.slow

SIZE = 56


@pytest.fixture(scope="module")
def photos():
    corners = [(top, left) for top in (0, 100, 200) for left in (0, 200, 400)]
    images = load_sample_images().images
    crops = np.stack(
        [x[top : top + 224, left : left + 224] for x in images for top, left in corners]
    )
    return ScaledImages(crops, SIZE)[np.arange(len(crops))]


@pytest.fixture(scope="module", autouse=True)
def one_device():
    """Each device would compile the encoder for itself."""
    with pytest.MonkeyPatch.context() as patch:
        first = jax.local_devices()[:1]
        patch.setattr(jax, "local_devices", lambda: first)
        yield


@pytest.fixture(scope="module")
def exact(photos):
    return embed(photos, image_size=SIZE, layers="all")


@pytest.fixture(scope="module")
def fast():
    return Extractor(load_pretrained(DEFAULT_WEIGHTS), SIZE, layers="all", fast=True)


def computed(extractor, images, rows):
    return np.concatenate(
        [x for _, x in batches.computed_features(extractor, images, np.array(rows))]
    )


def cosines(a, b):
    a, b = (x.reshape(len(x), 5, -1) for x in (a, b))
    return (a * b).sum(axis=2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)


def test_all_layers_match_pytorchs_hidden_states(photos, exact, fast):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained(DEFAULT_WEIGHTS).eval()
    x = np.float32((photos[:2] / 255 - fast.weights.mean) / fast.weights.std)
    with torch.inference_mode():
        states = model(torch.tensor(x).permute(0, 3, 1, 2), output_hidden_states=True).hidden_states
        pooled = []
        for layer in (3, 6, 9, 12):
            patches = torch.layer_norm(states[layer][:, 1:], [384], eps=1e-6)
            far = torch.cdist(patches.mean(1, keepdim=True), patches)
            deviations = (far - far.mean(2, True)) / far.std(2, correction=0, keepdim=True)
            pooled.append((deviations.clip(max=4).softmax(2) @ patches)[:, 0])
        expected = torch.cat([model.layernorm(states[12])[:, 0], *pooled], 1)
    np.testing.assert_allclose(exact[:2], expected, atol=1e-3)


def test_a_patch_that_stands_out_counts_for_more_but_only_so_much():
    patches = np.tile(np.float32([1, -1]), (1, 101, 1))
    np.testing.assert_allclose(mean_patch(patches), [[1, -1]], atol=1e-5)
    patches[0, 0] *= -1  # It lies 10 deviations out, and the others 0.1 in.
    odd, others = np.exp(4), 100 * np.exp(-0.1)
    assert mean_patch(patches)[0, 0] == pytest.approx((others - odd) / (others + odd), abs=1e-3)


def test_fast_features_are_close_to_the_exact_ones_and_cached_apart(photos, exact, caplog):
    features = embed(photos, image_size=SIZE, layers="all", fast=True)
    assert cosines(features, exact).min() > 0.98
    assert 0.99 < cosines(features, exact)[:, 0].mean() < 0.9999
    assert "exact encoder" not in caplog.text
    np.testing.assert_array_equal(embed(photos, image_size=SIZE, layers="all"), exact)


@pytest.mark.parametrize("is_fast", [False, True])
def test_features_depend_neither_on_the_batch_nor_on_the_layers(photos, fast, is_fast):
    every = embed(photos, image_size=SIZE, layers="all", fast=is_fast)
    last, rows = dataclasses.replace(fast, fast=is_fast, layers="last"), [7, 0, 17, 9, 2]
    np.testing.assert_array_equal(computed(last, photos, rows), every[rows, :384])


def test_a_processor_that_overflows_gets_the_same_sums(photos, fast, monkeypatch):
    expected = computed(fast, photos, [0, 1])
    monkeypatch.setattr(quantised, "overflows", lambda: True)
    assert cosines(computed(fast, photos, [0, 1]), expected).min() > 0.999


@pytest.mark.parametrize("fault", [np.nan, 30.0])
def test_a_fast_encoder_that_strays_is_named_and_not_used(photos, fast, monkeypatch, caplog, fault):
    monkeypatch.setattr(quantised, "processor", lambda: "one that has not been checked")
    monkeypatch.setattr(quantised, "load", lambda _: lambda image: np.full(fast.width, fault))
    monkeypatch.setattr(Extractor, "apply", lambda *_: np.resize([1.0, -1.0], (4, 384)))
    assert not checked(fast, photos[:3]).fast
    assert "The exact encoder is used instead" in caplog.text


def test_a_built_fast_encoder_needs_no_jax(photos, tmp_path):
    expected = embed(photos, image_size=SIZE, layers="all", fast=True)[:1]
    Image.fromarray(photos[0]).save(tmp_path / "new.png")
    program = f"""
import sys, numpy, wsc_jax
numpy.save(sys.argv[2], wsc_jax.embed(sys.argv[1], image_size={SIZE}, layers="all", fast=True))
assert not sys.modules.keys() & {{"jax", "flax", "onnx"}}
"""
    files = [tmp_path / "new.png", tmp_path / "features.npy"]
    subprocess.run([sys.executable, "-c", program, *files], check=True)
    np.testing.assert_array_equal(np.load(files[1]), expected)


@pytest.mark.parametrize(
    ("name", "widths"), [(DEFAULT_WEIGHTS, (384, 1920)), ("timm/resnet18.a1_in1k", (768, 960))]
)
def test_every_product_is_in_true_float32_on_an_accelerator(name, widths):
    extractor = Extractor(load_pretrained(name), SIZE, layers="all")
    images = jax.ShapeDtypeStruct((2, SIZE, SIZE, 3), np.uint8)
    traced = jax.jit(extractor.apply).trace(extractor.weights.variables, images)
    assert (extractor.last_width, extractor.width) == widths
    assert traced.out_info.shape == (2, extractor.width)
    for platform in ("cuda", "tpu"):
        program = traced.lower(lowering_platforms=(platform,)).as_text()
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
        assert len(products) >= 10
        assert all(line.count("HIGHEST") == 2 for line in products)


def test_a_fit_on_shards_is_the_fit_on_the_images(photos, tmp_path, capsys):
    for number, photo in enumerate(photos):
        (tmp_path / "images" / str(number // 9)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(tmp_path / "images" / str(number // 9) / f"{number}.jpg")
    images, out, size = str(tmp_path / "images"), str(tmp_path / "out"), f"--image-size={SIZE}"
    from_shards = ["fit", images, "--features", out, f"--workdir={tmp_path / 'shards'}"]
    for shard in ("0/3", "2/3"):
        assert wsc(["embed", images, "--out", out, "--shard", shard, size]) == 0
    assert wsc(from_shards) == 2
    assert wsc(shlex.split(capsys.readouterr().err.splitlines()[-1])[1:]) == 0
    assert wsc(from_shards) == 0
    assert wsc(["fit", images, size, f"--workdir={tmp_path / 'whole'}"]) == 0
    for name in ("kernel", "bias"):
        heads = [np.load(tmp_path / run / "head.npz")[name] for run in ("shards", "whole")]
        np.testing.assert_array_equal(*heads)
