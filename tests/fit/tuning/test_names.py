import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from scipy.special import softmax

from tests.fit.digits import fit, write_digits, write_sheet, wsc
from tests.models.tiny_transformers import register
from wsc_jax.errors import UserError
from wsc_jax.experiment import load_run
from wsc_jax.fit import names
from wsc_jax.images.decoding import PLAIN, Decoding
from wsc_jax.models import text
from wsc_jax.models.pretrained import model_file
from wsc_jax.models.transformer import ARCHITECTURES

WORDS = ["<pad>", "</s>", "<unk>", "a", "photo", "of", "zero", "one", "maple", "tree"]
CLASSES = ["zero", "one", "maple_tree"]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A narrow SigLIP with random weights, as PyTorch saves it."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    folder, tower = tmp_path_factory.mktemp("siglip"), {"hidden_size": 128}
    tower |= {"intermediate_size": 512, "num_attention_heads": 2}
    torch.manual_seed(0)
    config = transformers.SiglipConfig(
        text_config={**tower, "vocab_size": len(WORDS), "bos_token_id": 0, "eos_token_id": 1},
        vision_config={**tower, "image_size": 32, "patch_size": 16},
    )
    model = transformers.SiglipModel(config).eval()
    model.save_pretrained(folder)
    pixels = {"image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, model


@pytest.fixture
def tiny(saved, monkeypatch):
    register(monkeypatch, "siglip")
    monkeypatch.setattr(names, "WEIGHTS", str(saved[0]))
    return saved[1]


@pytest.fixture
def photos(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(tmp_path / f"{number}.png")
    return pixels, sorted(tmp_path.glob("*.png"))


def test_the_evidence_is_pytorchs_cosine_and_survives_storing(tiny, photos):
    import jax.numpy as jnp
    import torch

    pixels, paths = photos
    read, evidence = names.read_names(CLASSES, paths, PLAIN, fast=False)
    tokens = np.ones((3, 64), int)
    tokens[:, :4], tokens[:, 4], tokens[2, 5] = (3, 4, 5, 3), (6, 7, 8), 9
    with torch.no_grad():
        images = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
        wanted = tiny(input_ids=torch.tensor(tokens), pixel_values=images)
    cosines = (wanted.image_embeds @ wanted.text_embeds.T).numpy()
    assert np.ptp(cosines, axis=1).min() > 1e-3
    np.testing.assert_allclose(evidence / names.SHARPNESS, cosines, atol=2e-5)

    stored = names.Names.from_arrays({key: np.asarray(x) for key, x in read.to_arrays().items()})
    assert stored.extractor.identity == read.extractor.identity
    traced = stored.evidence(3 * jnp.asarray(wanted.image_embeds.numpy()))
    np.testing.assert_allclose(traced, evidence, atol=2e-3)


def test_names_that_it_cannot_read_or_tell_apart_are_named(tiny, photos, caplog):
    names.read_names(["zero", "maple-tree", "maple tree", "猫"], photos[1], PLAIN, fast=False)
    assert "cannot read 'maple-tree', 'maple tree', '猫'," in caplog.text
    with pytest.raises(UserError, match="--classes"):
        names.read_names(["zero"], photos[1], PLAIN)


@pytest.mark.parametrize("name", ["maple_tree", "MapleTree", "maple-tree", "_maple/ tree."])
def test_a_name_is_read_as_words(name):
    assert names.in_words(name).lower() == "maple tree"


def test_the_published_text_tower_gives_pytorchs_vectors():
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    try:
        path = model_file(names.WEIGHTS, "model.safetensors")
        model_file(names.WEIGHTS, "config.json")
        tokens, unknown = text.tokenised(names.WEIGHTS, ["A photo of a cat!", "猫 " * 99])
    except UserError as error:
        pytest.skip(str(error))
    assert (tokens.shape, unknown.tolist(), tokens[1, -1]) == ((2, 64), [False, True], 1)
    assert tokens[0].tolist() == [262, 266, 1304, 267, 262, 266, 2783] + [1] * 57
    with torch.no_grad():
        tower = transformers.SiglipTextModel.from_pretrained(path.parent)
        wanted = tower(input_ids=torch.tensor(tokens[:1])).pooler_output.numpy()
    vectors = text.text_vectors(names.WEIGHTS, ARCHITECTURES["siglip_base"], tokens[:1])
    np.testing.assert_allclose(vectors, wanted, atol=1e-3)


def test_names_alone_make_a_model_that_predicts_and_exports(tiny, tmp_path, capsys):
    images, run = tmp_path / "images", tmp_path / "run"
    paths = [images / file for file in write_digits("train", 4, 4, images)]
    flags = ("--classes", "one,zero", "--use-names", "--image-size", 28, "--no-fast")
    assert wsc("fit", images, "--workdir", run, *flags) == 0
    assert "accuracy is unknown" in "".join(capsys.readouterr())
    wanted = softmax(names.read_names(["one", "zero"], paths, Decoding(), fast=False)[1], axis=1)
    assert np.ptp(wanted[:, 0]) > 0.01
    np.testing.assert_allclose(load_run(run).predict_files(paths), wanted, atol=1e-3)

    assert wsc("export", run, "--format", "onnx", "--out", tmp_path / "export") == 0
    session = onnxruntime.InferenceSession(next((tmp_path / "export").glob("*.onnx")))
    pixels = load_run(run).extractors[1].files(paths)[np.arange(1)]
    exported = session.run(None, {session.get_inputs()[0].name: pixels})[0]
    np.testing.assert_allclose(exported, wanted[:1], atol=1e-3)


def test_names_that_mean_nothing_are_dropped_from_the_model(tiny, tmp_path):
    write_sheet(tmp_path / "labels.csv", write_digits("train", 15, 15, tmp_path / "images"))
    assert fit(tmp_path, "--use-names", "--image-size", 28, "--no-fast") == 0
    assert len(load_run(tmp_path / "run").extractors) == 1
    assert not (tmp_path / "run" / "names.npz").exists()
