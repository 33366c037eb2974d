import json

import huggingface_hub
import jax
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from wsc_jax.errors import UserError
from wsc_jax.models.encoders import build_backbone
from wsc_jax.models.pretrained import _loaded, load_pretrained


def random_resnet(blocks):
    """The tensors of a ResNet of basic blocks, under timm's names."""
    rng = np.random.default_rng(0)
    tensors = {}

    def add(conv, norm, outputs, inputs, size):
        kernel = rng.random((outputs, inputs, size, size), np.float32) - 0.5
        tensors[f"{conv}.weight"] = kernel * (2 / size / inputs**0.5)
        for leaf in ("weight", "bias", "running_mean", "running_var"):
            tensors[f"{norm}.{leaf}"] = rng.uniform(0.5, 1, outputs).astype(np.float32)

    add("conv1", "bn1", 64, 3, 7)
    inputs = 64
    for stage, count in enumerate(blocks):
        for block in range(count):
            name, width = f"layer{stage + 1}.{block}", 64 << stage
            add(f"{name}.conv1", f"{name}.bn1", width, inputs, 3)
            add(f"{name}.conv2", f"{name}.bn2", width, width, 3)
            if width != inputs:
                add(f"{name}.downsample.0", f"{name}.downsample.1", width, inputs, 1)
            inputs = width
    return tensors


def pytorch_features(tensors, images):
    """A plain ResNet, read straight from the names of its tensors."""
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    weights = {name: torch.tensor(value) for name, value in tensors.items()}

    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        x = functional.conv2d(x, kernel, stride=stride, padding=kernel.shape[2] // 2)
        leaves = ("running_mean", "running_var", "weight", "bias")
        return functional.batch_norm(x, *(weights[f"{norm}.{leaf}"] for leaf in leaves))

    x = layer(torch.tensor(images).permute(0, 3, 1, 2), "conv1", "bn1", 2).relu()
    x = functional.max_pool2d(x, 3, 2, 1)
    for name in sorted({key[:8] for key in weights if key.startswith("layer")}):
        stride = 2 if name in ("layer2.0", "layer3.0", "layer4.0") else 1
        strides = (1, stride, 1) if f"{name}.conv3.weight" in weights else (stride, 1)
        y = x
        for i, step in enumerate(strides, start=1):
            y = layer(y.relu() if i > 1 else y, f"{name}.conv{i}", f"{name}.bn{i}", step)
        if f"{name}.downsample.0.weight" in weights:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = (x + y).relu()
    return x.mean((2, 3)).numpy()


def assert_matches_pytorch(pretrained, tensors):
    images = np.random.default_rng(0).standard_normal((2, 70, 64, 3), np.float32)
    expected = pytorch_features(tensors, images)
    forward = jax.jit(build_backbone(pretrained.backbone).apply, static_argnums=2)
    actual = forward(pretrained.variables, images, False)
    np.testing.assert_allclose(actual, expected, atol=1e-4 * expected.max())


@pytest.mark.slow
@pytest.mark.parametrize("backbone", ["resnet18", "resnet50"])
def test_published_weights_match_pytorch(backbone):
    pytest.importorskip("torch")
    name = f"timm/{backbone}.a1_in1k"
    pretrained = load_pretrained(name)
    assert pretrained.backbone == backbone
    assert (pretrained.mean, pretrained.std) == ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    file = huggingface_hub.hf_hub_download(name, "model.safetensors")
    assert_matches_pytorch(pretrained, load_file(file))


@pytest.mark.slow
def test_a_local_resnet34_matches_pytorch(tmp_path):
    tensors = random_resnet((3, 4, 6, 3))
    save_file(tensors, tmp_path / "model.safetensors")
    pretrained = load_pretrained(str(tmp_path / "model.safetensors"))
    assert pretrained.backbone == "resnet34"
    assert_matches_pytorch(pretrained, tensors)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("bn1.weight", None, "no tensor bn1.weight"),
        ("conv1.weight", None, "names of its tensors are not known"),
        ("conv1.weight", np.zeros((64, 1, 7, 7), np.float32), r"shape \(64, 1, 7, 7\)"),
        ("layer1.0.se.fc1.weight", np.zeros(4, np.float32), "no tensor layer1.0.se.fc1.weight"),
        ("bn1.bias", np.full(64, np.nan, np.float32), "bn1.bias is not finite"),
    ],
)
def test_other_tensors_are_refused(tmp_path, name, value, message):
    tensors = random_resnet((2, 2, 2, 2)) | {name: value}
    save_file({k: v for k, v in tensors.items() if v is not None}, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match=message):
        load_pretrained(str(tmp_path / "model.safetensors"))


def test_a_truncated_file_is_refused(tmp_path):
    file = tmp_path / "model.safetensors"
    save_file({"conv1.weight": np.zeros(100, np.float32)}, file)
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(UserError, match="damaged"):
        load_pretrained(str(file))


@pytest.mark.parametrize("source", ["weights/missing.safetensors", "resnet18", "./a/b", ""])
def test_a_missing_file_is_not_taken_for_a_model_name(source):
    with pytest.raises(UserError, match="not a file"):
        load_pretrained(source)


def test_a_failed_download_names_the_cause_and_the_fix(monkeypatch):
    def offline(name, file):
        raise ConnectionError("no route")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(UserError, match=r"(?s)timm/resnet34.a1_in1k.*no route.*local"):
        load_pretrained("timm/resnet34.a1_in1k")


@pytest.mark.parametrize("architecture", ["resnet18d", "resnetblur50", "resnet50_gn"])
def test_a_variant_is_refused_before_its_weights_download(tmp_path, monkeypatch, architecture):
    (tmp_path / "config.json").write_text(json.dumps({"architecture": architecture}))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: tmp_path / file)
    with pytest.raises(UserError, match=f"is {architecture}, which is not supported"):
        load_pretrained(f"timm/{architecture}.in1k")


def test_the_converted_copy_follows_its_file_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    file, tensors = tmp_path / "model.safetensors", random_resnet((2, 2, 2, 2))
    for value in (1, 2):
        save_file(tensors | {"bn1.bias": np.full(64, value, np.float32)}, file)
        assert load_pretrained(file).variables["params"]["bn1"]["bias"][0] == value
    expected = load_pretrained(file).digest("")
    for copy in (tmp_path / "cache").rglob("*.npz"):
        with copy.open("r+b") as opened:
            opened.seek(20_000_000)
            opened.write(b"damage")
    _loaded.cache_clear()  # as in a new process
    assert load_pretrained(file).digest("") == expected
