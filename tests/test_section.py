import dataclasses

import pytest

from wsc_jax.errors import UserError
from wsc_jax.section import Count, Line, Section, Share


class Base(Section, name="base"):
    weight: float = 1.0
    share: Share = 0.5
    word: str = "any"


class Wider(Base, name="wider"):
    count: Count = 2
    line: Line = (0.9, 0.1)


def test_a_section_is_a_frozen_dataclass_that_takes_its_bounds_themselves():
    values = {"weight": 0.0, "share": 1.0, "word": "", "count": 1, "line": (0.0, 1.0)}
    assert dataclasses.asdict(Wider(**values)) == values
    with pytest.raises(dataclasses.FrozenInstanceError):
        Wider().weight = 2.0


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"weight": -0.1}, "wider.weight is -0.1, but must be at least 0"),
        ({"share": 1.1}, r"wider.share is 1.1, but must be in \[0, 1\]"),
        ({"count": 0}, "wider.count is 0, but must be at least 1"),
        ({"line": (0.5, 2.0)}, "Each of wider.line is 2.0"),
        ({"line": (0.5,)}, "a start and an end"),
    ],
)
def test_a_value_beyond_them_is_refused_under_the_name_of_the_subclass(values, message):
    with pytest.raises(UserError, match=message):
        Wider(**values)
