"""These tests compile hundreds of tiny programs, each of which runs for a moment."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import define_prng_impl


def _mixed(x):
    """MurmurHash3's last step."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return x ^ x >> 16


def _bits(key, width, shape):
    counts = jnp.arange(math.prod(shape), dtype=np.uint32).reshape(shape)
    return _mixed(_mixed(counts + key[0]) + key[1]).astype(f"uint{width}")


# A third of the compiling would go to JAX's own generator, which is a loop at every call.
QUICK_GENERATOR = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([seed, seed + 1]).astype(np.uint32),
    split=lambda key, shape: _bits(~key, 32, (*shape, 2)),
    random_bits=_bits,
    fold_in=lambda key, data: _mixed(key[::-1] + _mixed(data + np.uint32([1, 0x9E3779B9]))),
)


@pytest.fixture
def quick_randomness(monkeypatch):
    for name in ("key", "wrap_key_data"):
        made = functools.partial(getattr(jax.random, name), impl=QUICK_GENERATOR)
        monkeypatch.setattr(jax.random, name, made)


@pytest.fixture(autouse=True)
def _compile_quickly_and_store_nothing(quick_compilation):
    """No other process asks for these programs."""
    setting = "jax_persistent_cache_min_compile_time_secs"
    before = jax.config.values[setting]
    jax.config.update(setting, math.inf)
    yield
    jax.config.update(setting, before)
