import pytest
from PIL import Image

from tests.fit.embedding.stand_in import PIXELS, WEIGHTS, mean_colours
from wsc_jax.fit.embedding import batches, features
from wsc_jax.fit.embedding.extractor import Extractor


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """The rows that each call of `embed` has computed, with the stand-in encoder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(features, "load_pretrained", lambda _: WEIGHTS)
    monkeypatch.setattr(Extractor, "apply", mean_colours)
    calls = []

    def counting(extractor, images, rows):
        calls.append(rows.tolist())
        return batches.computed_features(extractor, images, rows)

    monkeypatch.setattr(features, "computed_features", counting)
    return calls


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / "images" / f"{number:02}.png")
    return tmp_path / "images"
