import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wsc_jax.models import convolution
from wsc_jax.models.convolution import convolve, ordinary_convolution

pytestmark = pytest.mark.usefixtures("quick_compilation")


@pytest.fixture(autouse=True)
def _small_layers_take_the_cpu_route_in_chunks(monkeypatch):
    monkeypatch.setattr(convolution, "_LEAST_WORK", 0)
    monkeypatch.setattr(convolution, "_CHUNK_ROWS", 8)


def layer(batch, height, width, size, stride, dtype=np.float32, channels=24):
    rng = np.random.default_rng(0)
    outputs = (batch, -(-height // stride), -(-width // stride), channels)
    shapes = (batch, height, width, 16), (size, size, 16, channels), outputs
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def value_and_gradients(function, stride):
    def run(x, kernel, dy):
        y, pullback = jax.vjp(lambda x, kernel: function(x, kernel, stride), x, kernel)
        return y, *pullback(dy)

    return jax.jit(run)


def assert_close(actual, expected, tolerance=5e-5):
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        ours, theirs = np.asarray(ours, np.float32), np.asarray(theirs, np.float32)
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("batch", "height", "width", "size", "stride"),
    [
        (24, 8, 8, 3, 1),
        (17, 7, 10, 3, 1),
        (16, 8, 8, 3, 2),
        (3, 7, 10, 3, 2),
        (3, 1, 1, 3, 2),
        (3, 2, 5, 3, 1),
        (16, 8, 7, 1, 2),
        (3, 5, 4, 1, 1),
    ],
)
def test_value_and_gradients_match_the_ordinary_convolution(batch, height, width, size, stride):
    arrays = layer(batch, height, width, size, stride)
    ours = value_and_gradients(convolve, stride)
    assert "dot_general" in ours.lower(*arrays).as_text()
    assert_close(ours(*arrays), value_and_gradients(ordinary_convolution, stride)(*arrays))


@pytest.mark.parametrize(("batch", "size", "stride"), [(8, 3, 1), (8, 3, 2), (8, 1, 1), (2, 3, 1)])
def test_bfloat16_is_summed_in_float32_and_rounded_once(batch, size, stride):
    arrays = layer(batch, 8, 8, size, stride, jnp.bfloat16)
    exact = value_and_gradients(ordinary_convolution, stride)(*map(np.float32, arrays))
    for ours, theirs in zip(value_and_gradients(convolve, stride)(*arrays), exact, strict=True):
        assert ours.dtype == jnp.bfloat16
        slack = 5e-5 * np.abs(theirs).max()
        np.testing.assert_allclose(np.float32(ours), theirs, rtol=2**-8, atol=slack)


@pytest.mark.parametrize("stride", [1, 2])
def test_a_sharded_batch_gives_the_same_result_and_stays_sharded(stride):
    x, kernel, dy = layer(64, 8, 8, 3, stride, channels=16)  # so that dx can overwrite dy
    rows = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))
    sharded = jax.device_put(x, rows), kernel, jax.device_put(dy, rows)
    compiled = value_and_gradients(convolve, stride).lower(*sharded).compile()
    assert "all-gather" not in compiled.as_text()
    assert " while(" in compiled.as_text()
    expected = value_and_gradients(ordinary_convolution, stride)(x, kernel, dy)
    assert_close(compiled(*sharded), expected)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (1, 1)])
def test_accelerators_get_only_plain_convolutions(platform, size, stride):
    traced = value_and_gradients(convolve, stride).trace(*layer(24, 8, 8, size, stride))
    program = traced.lower(lowering_platforms=(platform,)).as_text()
    assert program.count("stablehlo.convolution") == 3
    assert "dot_general" not in program
    assert "while" not in program
