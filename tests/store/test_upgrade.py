import json
import re
from pathlib import Path

import pytest

from wsc_jax.config import default_config, load_config
from wsc_jax.config.settings import flatten
from wsc_jax.errors import UserError
from wsc_jax.files import FORMAT_VERSION
from wsc_jax.store import upgrade
from wsc_jax.store.folder import RunFolder

ROOT = Path(__file__).parents[2]
CONFIGS = sorted((ROOT / "tests" / "fixtures").glob("*/*/config.json"))
AN_EARLIER_FORMAT = re.compile(
    rf"format[ _-]?(version )?[1-{FORMAT_VERSION - 1}]\b|format_version\W+([<>]=?|[=!]=) ?\d", re.I
)


def test_no_other_source_file_names_an_earlier_format():
    files = [p for p in (ROOT / "wsc_jax").rglob("*") if p.suffix in (".py", ".js", ".html")]
    found = [p.name for p in files if AN_EARLIER_FORMAT.search(p.read_text(encoding="utf-8"))]
    assert found == ["upgrade.py"]


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: "/".join(path.parts[-3:-1]))
def test_an_earlier_config_leaves_no_key_to_todays_defaults(path):
    """If this fails, a key is new. Say in `upgrade.py` what earlier runs were trained with."""
    stored, defaults = RunFolder(path.parent).read_json("config.json"), default_config().to_dict()
    if "fit" in stored:
        assert stored["fit"].keys() >= {"fast", "layers"}
    else:
        own = {k: v for k, v in defaults.items() if k in stored or not isinstance(v, dict)}
        assert flatten(stored).keys() == flatten(own).keys()


def test_only_a_config_that_a_release_stored_gets_earlier_values(tmp_path, monkeypatch):
    monkeypatch.setitem(upgrade._ADDED_KEYS, "optimizer", {"clip_norm": 9.0})
    for version, clip_norm in ((3, 9), (FORMAT_VERSION, 0), (None, 0)):
        config = {"optimizer": {"momentum": 0.5}} | ({"format_version": version} if version else {})
        (tmp_path / "config.json").write_text(json.dumps(config))
        assert load_config(str(tmp_path / "config.json")).optimizer.clip_norm == clip_norm


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "Upgrade wsc_jax"),
        ({"format_version": "2"}, "must be a whole number"),
        ({"format_version": 2, "data": 3}, "is damaged"),
    ],
)
def test_what_cannot_be_upgraded_is_one_message(content, message):
    with pytest.raises(UserError, match=f"the file.*{message}"):
        upgrade.upgraded("config.json", content, "the file")
