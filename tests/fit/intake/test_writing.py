from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from tests.fit.intake.samples import labels
from wsc_jax.fit.intake.cells import format_classes
from wsc_jax.store.tables import write_table

FILES = ["=a.png", "'=a.png", "-b, c.png", '@"d".png', "e.png"]
PARTS = ["cat", "dog", " or ", "3", ".0", "#REF!", "set()", "é", *"|,;/[]'\"=+-@\\ \t\n"]
NAMES = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join).filter(str.strip)


def test_plain_names_are_joined_by_bars():
    assert format_classes(["cat", "sea lion"]) == "cat|sea lion"
    assert format_classes(["black or white"]) == '["black or white"]'
    assert format_classes([]) == ""


@seed(0)
@settings(max_examples=100, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sets(NAMES, max_size=3).map(sorted), min_size=5, max_size=5))
def test_what_is_written_reads_back_exactly(tmp_path, sets):
    rows = zip(FILES, map(format_classes, sets), strict=True)
    write_table(tmp_path / "out.csv", ["file", "label"], rows)
    expected = {file: names for file, names in zip(FILES, sets, strict=True) if names}
    assert labels(tmp_path, (tmp_path / "out.csv").read_bytes(), FILES) == expected
