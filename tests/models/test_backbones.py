import jax
import jax.numpy as jnp
import numpy as np
import pytest

from wsc_jax.errors import UserError
from wsc_jax.models import convolution
from wsc_jax.models.encoders import ENCODERS, build_backbone

pytestmark = pytest.mark.usefixtures("quick_compilation")


def shapes(model, x):
    return jax.eval_shape(lambda: model.init_with_output(jax.random.key(0), x, True))


def random_variables(model, x):
    rng = np.random.default_rng(0)

    def draw(leaf):
        if leaf.ndim == 1:
            return rng.uniform(0.5, 1, leaf.shape).astype(np.float32)
        return rng.standard_normal(leaf.shape, np.float32) / float(np.prod(leaf.shape[:-1])) ** 0.5

    return jax.tree.map(draw, shapes(model, x)[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ENCODERS)
def test_bfloat16_features_come_from_float32_variables(name):
    model = build_backbone(name, dtype=jnp.bfloat16, hidden=(8, 6))
    features, variables = shapes(model, np.zeros((2, 32, 32, 3), np.float32))
    widths = {"linear": 3072, "mlp": 6, "convnet": 8 * 8 * 6, "wide_resnet28_2": 128}
    widths |= {"dinov2_small": 384, "dinov2_base": 768, "vit_base": 768, "siglip_base": 768}
    assert features.shape == (2, 2048 if name.endswith("50") else widths.get(name, 512))
    assert features.dtype == jnp.bfloat16
    assert all(leaf.dtype == jnp.float32 for leaf in jax.tree.leaves(variables))


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'resnet18'"):
        build_backbone("resnet_18")


def test_a_convolutional_backbone_refuses_feature_vectors():
    with pytest.raises(UserError, match="needs images"):
        shapes(build_backbone("resnet18"), np.zeros((2, 10), np.float32))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlp", "convnet", "wide_resnet28_2"])
def test_exports_for_every_platform_and_batch_size(name):
    model = build_backbone(name, hidden=(16, 16))
    x = np.random.default_rng(0).standard_normal((3, 8, 8, 3), np.float32)
    variables = random_variables(model, x)
    forward = jax.jit(lambda x: model.apply(variables, x, False))
    batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 8, 8, 3"), jnp.float32)
    exported = jax.export.export(forward, platforms=("cpu", "cuda", "tpu"))(batch)
    np.testing.assert_allclose(exported.call(x), forward(x), rtol=1e-4, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["preact_resnet18", "wide_resnet28_2"])
def test_features_gradients_and_statistics_match_pytorch(name, monkeypatch):
    torch = pytest.importorskip("torch")
    from benchmarks.helpers.torch_models import TORCH_BACKBONES, flax_name, load_flax

    monkeypatch.setattr(convolution, "_LEAST_WORK", 0)  # Winograd for the first stage
    model = build_backbone(name, bn_momentum=0.8)
    x = np.random.default_rng(1).standard_normal((4, 16, 16, 3), np.float32)
    variables = random_variables(model, x)

    def loss(params):
        features, updated = model.apply(
            {**variables, "params": params}, x, True, mutable="batch_stats"
        )
        return jnp.sin(features).sum(), (features, updated["batch_stats"])

    gradients, (features, stats) = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])

    reference = load_flax(TORCH_BACKBONES[name](bn_momentum=0.8), variables)
    expected = reference(torch.from_numpy(x).permute(0, 3, 1, 2))
    expected.sin().sum().backward()
    np.testing.assert_allclose(features, expected.detach(), atol=1e-4)
    for torch_name, layer in reference.named_modules():
        key = flax_name(torch_name)
        if isinstance(layer, torch.nn.BatchNorm2d):
            np.testing.assert_allclose(stats[key]["mean"], layer.running_mean, atol=1e-4)
            np.testing.assert_allclose(stats[key]["var"], layer.running_var, rtol=1e-4)
        elif isinstance(layer, torch.nn.Conv2d):
            theirs = layer.weight.grad.permute(2, 3, 1, 0).numpy()
            # By norm, since rounding can move a single activation across a ReLU's corner.
            error = np.linalg.norm(np.asarray(gradients[key]["kernel"]) - theirs)
            assert error < 1e-2 * np.linalg.norm(theirs), key
