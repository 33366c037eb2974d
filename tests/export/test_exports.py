import dataclasses
import json
import types
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pytest
from PIL import Image

from tests.export.stand_in import small_run
from tests.models.tiny_transformers import random_weights
from wsc_jax.errors import UserError
from wsc_jax.export import exporting, onnx_model
from wsc_jax.export.portable import Portable, serialise_jax
from wsc_jax.fit.embedding import runtimes
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.fit.embedding.features import features_of
from wsc_jax.images.decoding import Decoding
from wsc_jax.images.files import ScaledImages, load_image
from wsc_jax.models.network import ModelSpec, Network
from wsc_jax.store.folder import RunFolder

pytestmark = pytest.mark.usefixtures("quick_compilation")


def stand_in(apply, shape, classes, whole=False):
    names = tuple(map(str, range(classes)))
    return types.SimpleNamespace(
        apply=apply, example_shape=shape, class_names=names, sees_whole_images=whole
    )


def as_onnx(run):
    content = onnx_model.serialise(Portable.of(run), run.class_names)
    onnx.checker.check_model(content)
    session = runtimes.session(content, 1)
    return lambda inputs: session.run(None, {"inputs": inputs})[0]


def as_jax(run):
    return jax.export.deserialize(bytearray(serialise_jax(Portable.of(run)))).call


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("exported", [as_onnx, pytest.param(as_jax, marks=pytest.mark.slow)])
def test_an_export_sees_the_pixels_that_predict_sees(exported, whole, tmp_path):
    pixels = exported(stand_in(lambda x: x.reshape(x.shape[0], -1) * 1.0, (32, 32, 3), 3072, whole))
    rng = np.random.default_rng(0)
    for size in [(32, 32), (333, 500), (480, 211), (9, 14), (32, 47), (97, 97), (1, 1), (700, 3)]:
        Image.fromarray(rng.integers(256, size=(*size, 3), dtype=np.uint8)).save(tmp_path / "a.jpg")
        expected = load_image(tmp_path / "a.jpg", 32, whole, exact=True).ravel()
        difference = np.abs(pixels(np.asarray(Image.open(tmp_path / "a.jpg"))[None])[0] - expected)
        assert difference.max() <= (0 if exported is as_onnx else 1), size
        assert difference.mean() < 0.01, size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backbone", "shape"),
    [("mlp", (7,)), *((name, (16, 16, 3)) for name in ("convnet", "resnet18", "wide_resnet28_2"))],
)
def test_every_kind_of_backbone_becomes_onnx(backbone, shape):
    network, rng = (
        Network(ModelSpec(backbone, hidden=(8, 8)), 5, (128.0,), (64.0,)),
        np.random.default_rng(0),
    )
    x = rng.integers(256, size=(3, *shape)).astype(np.uint8 if len(shape) == 3 else np.float32)
    shapes = jax.eval_shape(lambda: network.init(jax.random.key(0), x * 1.0, False))
    variables = jax.tree.map(
        lambda like: np.float32(
            rng.uniform(0.5, 1, like.shape)
            if like.ndim == 1
            else rng.normal(size=like.shape) / np.prod(like.shape[:-1]) ** 0.5
        ),
        shapes,
    )

    def logits(x):
        return network.apply(variables, jnp.asarray(x, jnp.float32), False)[0]

    expected = jax.jit(logits)(x)
    np.testing.assert_allclose(
        as_onnx(stand_in(logits, shape, 5))(x), expected, atol=1e-4 * np.abs(expected).max()
    )


def test_an_operation_that_is_not_known_is_named():
    with pytest.raises(UserError, match=r"uses sort.*--format jax"):
        as_onnx(stand_in(lambda x: nn.softmax(jnp.sort(x)), (4,), 4))


@pytest.mark.parametrize("arithmetic", ["int8", "int8-coarse", "float32"])
def test_the_onnx_file_runs_each_encoder_as_predict_does(arithmetic, monkeypatch):
    kinds = (("dinov2", 32, "all"), ("siglip", 48, "last"))
    extractors = [
        Extractor(random_weights(monkeypatch, family), size, layers=layers, arithmetic=arithmetic)
        for family, size, layers in kinds
    ]
    run = stand_in(None, (32, 32, 3), 2)
    vars(run).update(extractors=extractors, from_features=lambda xs: [jnp.hstack(xs)])
    images = np.random.default_rng(0).integers(256, size=(3, 70, 41, 3), dtype=np.uint8)
    expected = np.hstack([features_of(x, ScaledImages(images, x.size)) for x in extractors])
    np.testing.assert_allclose(as_onnx(run)(images), expected, atol=1e-4)
    exact = onnx_model.serialise(Portable.of(run, exact=True), run.class_names)
    assert [each.domain for each in onnx.load_from_string(exact).opset_import] == [""]


def test_a_transformer_that_only_jax_runs_becomes_onnx(monkeypatch):
    extractor = Extractor(random_weights(monkeypatch, "siglip"), 32, mirror=True, layers="all")
    run = stand_in(None, (32, 32, 3), 2)
    vars(run).update(extractors=[extractor], from_features=list)
    images = np.random.default_rng(0).integers(256, size=(1, 32, 32, 3), dtype=np.uint8)
    plain = dataclasses.replace(extractor, mirror=False)
    expected = features_of(plain, np.concatenate([images, images[:, :, ::-1]])).reshape(1, -1)
    np.testing.assert_allclose(as_onnx(run)(images), expected, atol=1e-4)


def outputs_of(path, inputs):
    content = Path(path).read_bytes()
    if path.endswith(".onnx"):
        return runtimes.session(content, 1).run(None, {"inputs": inputs})
    return jax.tree.leaves(jax.export.deserialize(bytearray(content)).call(inputs))


@pytest.mark.parametrize("kind", ["onnx", "jax"])
def test_novelty_is_the_second_output_of_a_file_of_its_own(kind, tmp_path):
    run, colours = small_run(), np.uint8([[100, 100, 110], [0, 0, 250]])
    images = np.tile(colours[:, None, None], (1, 5, 7, 1))
    plain = exporting.export_run(run, tmp_path, kind)[0]
    both = exporting.export_run(run, tmp_path, kind, novelty=True)[0]
    (alone,), (probabilities, novelty) = outputs_of(plain, images), outputs_of(both, images)
    expected = run.from_features([np.float32(colours)])
    np.testing.assert_allclose([alone, probabilities], [expected[0]] * 2, atol=1e-5)
    np.testing.assert_allclose(novelty, expected[1], atol=1e-5)
    info = json.loads((tmp_path / "model.json").read_text())
    assert (novelty > info["unfamiliar_above"]).tolist() == [False, True]
    assert info["ground"] == info["decoding"]["ground"] == "contrast"


def test_a_threshold_brings_the_novelty_and_stays_until_another_is_given(tmp_path):
    paths = exporting.export_run(small_run(), tmp_path, max_error=0.25)
    assert [Path(path).stem for path in paths] == ["model", "model-novelty"]
    for max_error, expected in ((None, 0.75), (0.125, 0.875), (0.001, None)):
        exporting.export_run(small_run(), tmp_path, "onnx", max_error=max_error)
        assert json.loads((tmp_path / "model.json").read_text())["accept_above"] == expected


def test_the_comparison_runs_the_file_that_was_written(tmp_path):
    run, folder = small_run(), RunFolder(tmp_path)
    path = exporting.export_run(run, tmp_path / "own", "onnx")[0]
    assert exporting.compare(run, folder, path) == (pytest.approx(0, abs=1e-5), "16 random inputs")
    for name in "ab":
        Image.new("RGB", (9, 7), "red").save(tmp_path / f"{name}.png")
    folder.write_json("images.json", {"root": str(tmp_path), "files": ["a.png", "gone", "b.png"]})
    other = small_run(_head=run._head._replace(bias=np.float32([0, 50, 0])))
    difference, given = exporting.compare(other, folder, path)
    assert (difference, given) == (pytest.approx(1, abs=0.01), "2 of the run's images")


def test_novelty_is_refused_for_a_run_that_has_none(tmp_path):
    with pytest.raises(UserError, match="Leave out --novelty"):
        exporting.export_run(small_run(reference=None), tmp_path / "out", novelty=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class_names": ("0", "1", "two")}, "other class names"),
        ({"example_shape": (5, 5, 3)}, "another image size"),
        ({"decoding": Decoding("white")}, "another ground"),
        ({"reference": None}, "another threshold"),
        ({"variables": [np.zeros(2)]}, "other weights"),
    ],
)
def test_a_folder_never_describes_another_model_than_it_holds(tmp_path, change, cause):
    exporting.export_run(small_run(), tmp_path, "onnx")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match=f"holds another model, with {cause}"):
        exporting.export_run(small_run(**change), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_exporting_again_keeps_edits_and_records_the_version_of_jax(tmp_path):
    exporting.export_run(small_run(), tmp_path)
    file = tmp_path / "model.json"
    translated = {**json.loads(file.read_text()), "class_names": ["null", "eins", "zwei"]}
    file.write_text(json.dumps({**translated, "jax_version": "0.4.0"}))
    exporting.export_run(small_run(), tmp_path)
    assert json.loads(file.read_text()) == translated


def test_an_earlier_release_s_folder_is_known_by_its_weights_and_names(tmp_path):
    earlier = {"reference": None, "decoding": Decoding("white", plain=True)}
    exporting.export_run(small_run(**earlier), tmp_path, "onnx")
    info = json.loads((tmp_path / "model.json").read_text())
    later = ("description_checksum", "ground", "unfamiliar_above", "decoding", "draft")
    older = {key: value for key, value in info.items() if key not in later}
    (tmp_path / "model.json").write_text(json.dumps({**older, "format_version": 2}))
    assert exporting.export_run(small_run(**earlier), tmp_path, "onnx")[0].endswith("model.onnx")
    assert json.loads((tmp_path / "model.json").read_text()) == info  # which predict.py needs
    with pytest.raises(UserError, match="other class names"):
        exporting.export_run(small_run(**earlier, class_names=("a", "b", "c")), tmp_path)
