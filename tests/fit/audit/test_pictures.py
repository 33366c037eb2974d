import base64
import dataclasses
import hashlib
import io
from unittest import mock

import numpy as np
from PIL import Image

from tests.fit.audit.examples import inspected_findings, with_images
from wsc_jax.fit.audit import pictures
from wsc_jax.fit.audit.pictures import PREVIEW_FOLDER, count_readable, make_pictures

NOISE = np.random.default_rng(0).integers(256, size=(450, 600, 3), dtype=np.uint8)


def by_row(made, column):
    return dict(zip(made.rows, column, strict=True))


def test_thumbnails_are_upright_and_whole_and_keep_tiny_images_exact(tmp_path):
    Image.fromarray(NOISE[:8, :8]).save(tmp_path / "0.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn
    Image.fromarray(NOISE).save(tmp_path / "1.png", "jpeg", exif=exif, comment="private")
    (tmp_path / "2.png").write_bytes((tmp_path / "0.png").read_bytes()[:100])
    made = make_pictures(inspected_findings(tmp_path))
    texts = by_row(made, made.thumbnails)
    tiny, turned = (Image.open(io.BytesIO(base64.b64decode(texts[row]))) for row in (0, 1))
    np.testing.assert_array_equal(tiny, NOISE[:8, :8])
    assert (turned.size, texts[2], turned.info.get("comment")) == ((168, 224), "", None)


def test_thumbnails_stop_when_the_page_is_full(tmp_path, monkeypatch):
    findings = inspected_findings(None, pixels=np.stack([NOISE] * 12))
    one = make_pictures(findings).thumbnails[0]
    monkeypatch.setattr(pictures, "MAX_BYTES", 3.5 * len(one))
    made = make_pictures(findings)
    assert (made.thumbnails, len(made.previews)) == ([one] * 3, 11)


def test_a_small_preview_is_its_own_thumbnail_only_while_there_is_room(monkeypatch):
    findings = inspected_findings(None, pixels=np.stack([NOISE[:200, :400]] * 12))
    for room, width in [(pictures.MAX_BYTES, 400), (100_000, 224)]:
        monkeypatch.setattr(pictures, "MAX_BYTES", room)
        thumbnail = base64.b64decode(make_pictures(findings).thumbnails[0])
        assert Image.open(io.BytesIO(thumbnail)).width == width


def test_previews_replace_and_delete_nothing_and_follow_a_changed_image(tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"))
    (folder := tmp_path / PREVIEW_FOLDER).mkdir()
    plain = make_pictures(findings)
    theirs = [folder / "notes.txt", folder / plain.previews[0]]
    for path in theirs:
        path.write_text("mine")
    assert make_pictures(findings, tmp_path) == plain
    assert len(list(folder.iterdir())) == 12
    Image.fromarray(NOISE).save(findings.root / "1.png")
    made = make_pictures(findings, tmp_path)
    assert Image.open(folder / by_row(made, made.previews)[1]).size == (600, 450)
    assert [path.read_text() for path in theirs] == ["mine", "mine"]


def test_an_image_is_decoded_once_and_not_again_while_its_preview_is_there(tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"), size=(300, 200))
    with mock.patch.object(pictures, "load_photo", wraps=pictures.load_photo) as decoded:
        assert make_pictures(findings, tmp_path) == make_pictures(findings, tmp_path)
    assert decoded.call_count == 11  # The excluded image gets no picture.


def test_a_file_in_the_place_of_the_previews_is_kept_with_a_warning(tmp_path, caplog):
    (tmp_path / PREVIEW_FOLDER).write_text("mine")
    assert all(make_pictures(with_images(inspected_findings(tmp_path / "x")), tmp_path).thumbnails)
    assert (tmp_path / PREVIEW_FOLDER).read_text() == "mine"
    assert "Cannot write previews" in caplog.text


def test_an_image_that_was_replaced_is_neither_counted_nor_shown(tmp_path):
    findings = with_images(inspected_findings(tmp_path / "images"))
    digests = [hashlib.sha256(findings.path(row).read_bytes()).hexdigest() for row in range(12)]
    findings = dataclasses.replace(findings, digests=digests)
    Image.fromarray(NOISE).save(findings.root / "3.png")
    (findings.root / "4.png").write_text("damaged")
    assert count_readable(findings) == (9, 11)
    assert count_readable(dataclasses.replace(findings, root=tmp_path)) == (0, 11)
    made = make_pictures(findings, tmp_path)
    assert {row for row, text in by_row(made, made.thumbnails).items() if not text} == {3, 4}
