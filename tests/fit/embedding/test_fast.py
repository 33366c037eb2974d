"""The real encoder, at a small size: its inner layers, its precision, and its fast form."""

import dataclasses
import importlib.util
import os
import re
import shlex
import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images

from tests.models.tiny_transformers import random_weights
from wsc_jax import embed
from wsc_jax.cli import main as wsc
from wsc_jax.export import predict
from wsc_jax.fit.embedding import batches, runtimes
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.model import FittedRun
from wsc_jax.images.files import ScaledImages
from wsc_jax.models.flax_transformer import JaxOps
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained
from wsc_jax.models.transformer import ARCHITECTURES, mean_patch
from wsc_jax.store.folder import RunFolder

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


@pytest.fixture(scope="module")
def exact(photos):
    return embed(photos, image_size=SIZE, layers="all")


@pytest.fixture(scope="module")
def fast():
    return Extractor(load_pretrained(DEFAULT_WEIGHTS), SIZE, layers="all", arithmetic="int8")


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
    ops = JaxOps(ARCHITECTURES["dinov2_small"])
    patches = np.tile(np.float32([1, -1]), (1, 101, 1))
    np.testing.assert_allclose(mean_patch(ops, patches)[0], [[1, -1]], atol=1e-5)
    patches[0, 0] *= -1  # It lies 10 deviations out, and the others 0.1 in.
    odd, others = np.exp(4), 100 * np.exp(-0.1)
    expected = (others - odd) / (others + odd)
    assert mean_patch(ops, patches)[0, 0, 0] == pytest.approx(expected, abs=1e-3)


def test_fast_features_are_close_to_the_exact_ones_and_cached_apart(photos, exact, caplog):
    features = embed(photos, image_size=SIZE, layers="all", fast=True)
    assert cosines(features, exact).min() > 0.99
    assert 0.99 < cosines(features, exact)[:, 0].mean() < 0.9999
    assert "exact encoder" not in caplog.text
    np.testing.assert_array_equal(embed(photos, image_size=SIZE, layers="all"), exact)


@pytest.mark.parametrize("is_fast", [False, True])
def test_features_depend_neither_on_the_batch_nor_on_the_layers(photos, fast, is_fast):
    every = embed(photos, image_size=SIZE, layers="all", fast=is_fast)
    last, rows = (
        dataclasses.replace(fast if is_fast else fast.exact(), layers="last"),
        [7, 0, 17, 9, 2],
    )
    np.testing.assert_array_equal(computed(last, photos, rows), every[rows, :384])


def test_drawings_are_as_close_as_photos(fast):
    rng, drawings = np.random.default_rng(0), []
    for _ in range(3):
        drawing = Image.new("RGB", (160, 160), "white")
        ImageDraw.Draw(drawing).line(rng.integers(40, 120, 8).tolist(), "black", 2)
        drawings.append(np.asarray(drawing))
    images = ScaledImages(np.stack(drawings), 168)
    exact, fine, coarse = (
        computed(dataclasses.replace(fast, size=168, arithmetic=each), images, [0, 1, 2])
        for each in ("float32", "int8", "int8-coarse")
    )
    assert cosines(fine, exact).min() > 0.99
    assert cosines(coarse, exact).min() < 0.98  # So these drawings are hard ones.


def test_no_two_neighbouring_products_overflow_16_bits(photos, fast):
    model = runtimes.model_of(fast)
    constants = map(onnx.numpy_helper.to_array, onnx.load_from_string(model).graph.initializer)
    kernels = [x.astype(int) for x in constants if x.dtype == np.int8 and x.ndim == 2]
    assert len(kernels) > 40
    assert max(np.abs(x[::2] + x[1::2]).max() for x in kernels) * 255 <= 2**15 - 1
    signed, unsigned = (
        runtimes.session(model, 1, unsigned=each).run(None, {"x": photos[0]})[0]
        for each in (False, True)
    )
    assert cosines(signed[None], unsigned[None]).min() > 0.999


@pytest.mark.skipif(not importlib.util.find_spec("openvino"), reason="needs OpenVINO")
def test_bfloat16_is_close_to_float32_natively_or_emulated(monkeypatch):
    encoder = Extractor(random_weights(monkeypatch, "dinov2"), 32, layers="all")
    images = np.random.default_rng(0).integers(256, size=(9, 32, 32, 3), dtype=np.uint8)
    exact, rounded = computed(encoder, images, range(9)), {}
    for machine in ("int8", "bfloat16"):
        monkeypatch.setenv("WSC_FAST_ARITHMETIC", machine)
        runtimes._load.cache_clear()
        in_bfloat16 = dataclasses.replace(encoder, arithmetic="bfloat16")
        rounded[machine] = computed(in_bfloat16, images, range(9))
    np.testing.assert_allclose(rounded["int8"], exact, atol=1e-4)  # float32 stands in
    assert cosines(rounded["bfloat16"], exact).min() > 0.99
    if runtimes._has("avx512bw"):  # which OpenVINO needs to emulate it
        assert np.abs(rounded["bfloat16"] - exact).max() > 1e-3


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
@pytest.mark.parametrize(("layers", "blocks"), [("last", 11), ("all", 9)])
def test_the_last_blocks_go_on_from_the_first_ones_tokens(monkeypatch, family, layers, blocks):
    weights = random_weights(monkeypatch, family)
    images = np.random.default_rng(0).integers(256, size=(2, 48, 48, 3), dtype=np.uint8)
    encoder = Extractor(weights, 48, layers=layers)
    exact = computed(encoder, images, [0, 1])
    rest = jax.jit(lambda params, x: weights.features_after(params, x, blocks, layers=layers))
    for each, error in ((encoder, 1e-4), (encoder.fastest(), 0.05)):
        tokens = [x for _, x in batches.computed_tokens(each, images, np.arange(2), blocks)]
        features = rest(weights.variables["params"], np.concatenate(tokens))
        assert np.linalg.norm(features - exact) < error * np.linalg.norm(exact)


def test_a_new_process_loads_no_jax_and_no_telemetry(photos, tmp_path):
    """The runtimes are only asked whether their telemetry is off, and are never let to send."""
    expected = embed(photos, image_size=SIZE, layers="all", fast=True)[:1]
    Image.fromarray(photos[0]).save(tmp_path / "new.png")
    program = f"""
import importlib.util, os, sys, numpy, wsc_jax
from wsc_jax.fit.embedding import runtimes

class Doorman:
    def find_spec(self, name, *_):
        assert name != "openvino_telemetry"
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"

def no_network(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(9)

sys.meta_path.insert(0, Doorman())
sys.addaudithook(no_network)
numpy.save(sys.argv[2], wsc_jax.embed(sys.argv[1], image_size={SIZE}, layers="all", fast=True))
assert "onnxruntime" in sys.modules and not sys.modules.keys() & {{"jax", "flax"}}
if importlib.util.find_spec("openvino"):
    runtimes.import_openvino().Core()
"""
    files = [tmp_path / "new.png", tmp_path / "features.npy"]
    plain = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    subprocess.run([sys.executable, "-c", program, *files], check=True, env=plain)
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


@pytest.fixture(scope="module")
def fitted(photos, tmp_path_factory):
    """Some of its images are large enough for a fit to decode them at a smaller size."""
    work = tmp_path_factory.mktemp("fitted")
    for number, photo in enumerate(photos):
        (folder := work / "images" / str(number // 9)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).resize((40 + 17 * number, 150)).save(folder / f"{number}.jpg")
    assert wsc(["fit", str(work / "images"), "--image-size=32", f"--workdir={work / 'run'}"]) == 0
    return work


def test_a_fit_on_shards_is_the_fit_on_the_images(fitted, tmp_path, capsys):
    images, out, run = str(fitted / "images"), str(tmp_path / "out"), tmp_path / "run"
    from_shards = ["fit", images, "--features", out, f"--workdir={run}"]
    for shard in ("0/3", "2/3"):
        assert wsc(["embed", images, "--out", out, "--shard", shard, "--image-size=32"]) == 0
    assert wsc(from_shards) == 2
    assert wsc(shlex.split(capsys.readouterr().err.splitlines()[-1])[1:]) == 0
    assert wsc(from_shards) == 0
    for name in ("kernel", "bias"):
        heads = [np.load(each / "head.npz")[name] for each in (run, fitted / "run")]
        np.testing.assert_array_equal(*heads)


def test_the_onnx_export_and_its_script_give_what_predict_gives(fitted, tmp_path, capsys):
    assert wsc(["export", str(fitted / "run"), "--format=onnx", f"--out={tmp_path}"]) == 0
    assert "run's images, its probabilities differ from `wsc predict` by at most 0.000" in (
        capsys.readouterr().out
    )
    paths, exported = sorted((fitted / "images").rglob("*.jpg")), predict.Model(tmp_path)
    run, rows = FittedRun(RunFolder(fitted / "run")), list(map(exported.predict, paths))
    expected = run.predict_files(paths)
    assert [row["label"] for row in rows] == [run.class_names[x] for x in expected.argmax(axis=1)]
    np.testing.assert_allclose([row["confidence"] for row in rows], expected.max(axis=1), atol=1e-4)
