import json
import shutil
import types

import huggingface_hub
import jax
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file
from sklearn.datasets import load_sample_image
from sklearn.metrics.pairwise import cosine_similarity

from tests.models.tiny_transformers import random_weights, register
from wsc_jax.config import recipe
from wsc_jax.errors import UserError
from wsc_jax.experiment import assemble
from wsc_jax.fit.embedding import runtimes
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.images.files import scale_image
from wsc_jax.models.pretrained import DEFAULT_WEIGHTS, load_pretrained, model_file


def features(weights, pixels, arithmetic="float32"):
    return runtimes.load(Extractor(weights, len(pixels), arithmetic=arithmetic))(pixels)


def pytorchs(model, weights, pixels):
    import torch

    x = torch.tensor(np.float32((pixels[None] / 255 - weights.mean) / weights.std))
    options = {} if model.config.model_type == "dinov2" else {"interpolate_pos_encoding": True}
    with torch.inference_mode():
        outputs = model(x.permute(0, 3, 1, 2), **options)
    is_siglip = weights.architecture.family == "siglip"
    return (outputs.pooler_output if is_siglip else outputs.last_hidden_state[:, 0]).numpy()


def photo(size):
    return scale_image(Image.fromarray(load_sample_image("flower.jpg")), size)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        (DEFAULT_WEIGHTS, (224, 70)),
        ("facebook/dinov2-base", (42,)),
        ("google/vit-base-patch16-224", (48,)),
        ("google/siglip-base-patch16-224", (224,)),
    ],
)
def test_features_match_pytorchs(name, sizes):
    transformers = pytest.importorskip("transformers")
    try:
        ours = load_pretrained(name)
    except UserError as error:
        if "Could not download" not in str(error):
            raise
        pytest.skip(str(error))
    kind = transformers.SiglipVisionModel if "siglip" in name else transformers.AutoModel
    theirs = kind.from_pretrained(name).eval()
    for pixels in map(photo, sizes):
        expected = pytorchs(theirs, ours, pixels)
        np.testing.assert_allclose(features(ours, pixels), expected, atol=1e-3)
    assert cosine_similarity(features(ours, pixels, "int8"), expected) > 0.98


@pytest.mark.slow
def test_a_tiny_siglip_matches_pytorchs(tmp_path, monkeypatch):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    backbone = register(monkeypatch, "siglip")
    sizes = {"hidden_size": 128, "intermediate_size": 512, "num_attention_heads": 2}
    torch.manual_seed(0)
    theirs = transformers.SiglipVisionModel(transformers.SiglipVisionConfig(**sizes, image_size=32))
    tensors = {name: x.add_(0.05 * torch.randn_like(x)) for name, x in theirs.state_dict().items()}
    save_file({name: x.numpy() for name, x in tensors.items()}, tmp_path / "model.safetensors")
    ours = load_pretrained(tmp_path / "model.safetensors")
    assert ours.backbone == backbone
    for pixels in (photo(32), photo(48)):
        expected = pytorchs(theirs.eval(), ours, pixels)
        np.testing.assert_allclose(features(ours, pixels), expected, atol=1e-4)


@pytest.mark.parametrize("family", ["dinov2", "siglip"])
def test_jax_and_the_graph_agree(family, monkeypatch, quick_compilation):
    extractor = Extractor(random_weights(monkeypatch, family), 48, layers="all")
    in_jax = jax.jit(extractor.apply)(extractor.weights.variables, photo(48)[None])
    np.testing.assert_allclose(in_jax[0], runtimes.load(extractor)(photo(48)).ravel(), atol=1e-4)


def test_the_size_of_a_download_is_said_before_it_starts(monkeypatch, caplog):
    about = types.SimpleNamespace(size=812_672_320)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url: about)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: caplog.messages[-1])
    assert "813 MB" in str(model_file("someone/not-here-yet", "model.safetensors"))


def test_weights_load_from_a_folder_and_behind_a_prefix(tmp_path):
    for file in ("config.json", "preprocessor_config.json"):
        shutil.copy(huggingface_hub.hf_hub_download(DEFAULT_WEIGHTS, file), tmp_path)
    tensors = load_file(huggingface_hub.hf_hub_download(DEFAULT_WEIGHTS, "model.safetensors"))
    save_file({f"module.{k}": v for k, v in tensors.items()}, tmp_path / "model.safetensors")
    expected = load_pretrained(DEFAULT_WEIGHTS)
    for source in (tmp_path, tmp_path / "model.safetensors"):
        np.testing.assert_equal(load_pretrained(source).to_arrays(), expected.to_arrays())

    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps({**config, "num_attention_heads": 12}))
    with pytest.raises(UserError, match="num_attention_heads is 12"):
        load_pretrained(tmp_path)


def test_a_recipe_starts_from_a_transformer(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(8, 32, 32, 3), dtype=np.uint8)
    np.savez(tmp_path / "data.npz", train_images=images, train_labels=np.arange(8) % 2)
    data = {"data.name": "npz", "data.dir": str(tmp_path / "data.npz"), "batch_size": 4}
    model = {"model.backbone": "dinov2_small", "model.pretrained": DEFAULT_WEIGHTS}
    learner, _ = assemble(recipe({**data, **model}))
    state = jax.eval_shape(learner.initial_state, np.uint32(0))
    shapes = jax.tree.map(
        np.shape, (state.params["network"]["backbone"], learner.pretrained["params"])
    )
    assert shapes[0] == shapes[1]
    assert jax.eval_shape(learner.train_step, state, learner.batch_shapes())[1].values.ndim == 1
