import numpy as np
import pytest

from wsc_jax.fit.confusion import draw_confusion


@pytest.mark.parametrize("pair", ["鸡鸭", "ねこ", "개소"])
def test_east_asian_names_are_drawn_as_themselves(pair):
    """Without a font for them, any two are the same placeholder."""
    first, second = (draw_confusion(np.eye(1), [name]) for name in pair)
    assert first != second
