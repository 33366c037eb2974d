import dataclasses

import pytest

from wsc_jax.errors import UserError
from wsc_jax.methods.noisy import NOISY_METHODS


@pytest.mark.parametrize("name", NOISY_METHODS)
def test_a_bad_option_is_refused_under_its_config_key(name):
    options = NOISY_METHODS[name].Options
    for field in dataclasses.fields(options):
        for bad in ("other",) if field.type is str else (-0.5, float("nan"), float("inf")):
            with pytest.raises(UserError, match=rf"^{name}\.{field.name} is"):
                options(**{field.name: bad})
