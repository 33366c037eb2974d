import dataclasses

import pytest

from wsc_jax.errors import UserError
from wsc_jax.methods.partial import PARTIAL_METHODS


@pytest.mark.parametrize("name", [name for name, m in PARTIAL_METHODS.items() if vars(m.Options())])
def test_a_negative_option_is_refused_under_its_own_key(name):
    defaults = PARTIAL_METHODS[name].Options()
    for key, default in vars(defaults).items():
        value = (0.5, -1.0) if isinstance(default, tuple) else -1
        with pytest.raises(UserError, match=rf"\b{name}\.{key} is"):
            dataclasses.replace(defaults, **{key: value})


def test_a_momentum_needs_both_ends():
    with pytest.raises(UserError, match="a start and an end"):
        PARTIAL_METHODS["pico"].Options(target_momentum=(0.9,))
