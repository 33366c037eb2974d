import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wsc_jax.models.layers import BatchNorm

pytestmark = pytest.mark.usefixtures("quick_compilation")

rng = np.random.default_rng(0)
X = rng.normal(1, 2, (8, 3, 3, 5)).astype(np.float32)
WEIGHTS = rng.normal(size=X.shape).astype(np.float32)
PARAMS = {name: rng.normal(size=5).astype(np.float32) for name in ("scale", "bias")}
STATS = {"mean": np.full(5, 0.5, np.float32), "var": np.full(5, 2, np.float32)}


@pytest.mark.parametrize("slope", [0.0, 0.1, 1.0])
def test_batch_norm_of_a_sharded_batch_matches_its_definition(slope):
    def ours(params, x):
        variables = {"params": params, "batch_stats": STATS}
        y, updated = BatchNorm(0.9, slope).apply(variables, x, True, mutable="batch_stats")
        return (y * WEIGHTS).sum(), (y, updated["batch_stats"])

    def definition(params, x):
        rows = x.reshape(-1, 5)
        y = (x - rows.mean(0)) / jnp.sqrt(rows.var(0) + 1e-5) * params["scale"] + params["bias"]
        y = jax.nn.leaky_relu(y, slope)
        stats = {"mean": 0.45 + 0.1 * rows.mean(0), "var": 1.8 + 0.1 * rows.var(0, ddof=1)}
        return (y * WEIGHTS).sum(), (y, stats)

    sharded = jax.device_put(X, NamedSharding(Mesh(jax.devices(), "data"), PartitionSpec("data")))
    actual = jax.jit(jax.grad(ours, (0, 1), has_aux=True))(PARAMS, sharded)
    expected = jax.jit(jax.grad(definition, (0, 1), has_aux=True))(PARAMS, X)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-5), actual, expected)


def test_the_activation_does_not_hide_nan():
    variables = {"params": PARAMS, "batch_stats": STATS}
    assert np.isnan(BatchNorm(0.9).apply(variables, X * np.nan, False)).all()
