import pytest
from PIL import Image

from tests.fit.embedding.stand_in import ARCHITECTURE, PIXELS, WEIGHTS, mean_colours
from wsc_jax.fit.embedding import batches, extractor, features, runtimes
from wsc_jax.models.transformer import ARCHITECTURES


@pytest.fixture
def computed(monkeypatch, tmp_path):
    """The rows that each call of `embed` has computed, with the stand-in encoder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(extractor, "load_pretrained", lambda _: WEIGHTS)
    monkeypatch.setitem(ARCHITECTURES, WEIGHTS.backbone, ARCHITECTURE)
    monkeypatch.setattr(runtimes, "load", lambda encoder, _: mean_colours(encoder))
    calls = []

    def counting(encoder, images, rows):
        calls.append(rows.tolist())
        return batches.computed_features(encoder, images, rows)

    monkeypatch.setattr(features, "computed_features", counting)
    return calls


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for number, image in enumerate(PIXELS):
        Image.fromarray(image).save(tmp_path / "images" / f"{number:02}.png")
    return tmp_path / "images"
