import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from wsc_jax.data.images import ImageFiles, list_images, load_image, scan_images
from wsc_jax.errors import UserError


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (9, 20), 100), "grey.png", (100, 100, 100)),
        (Image.new("1", (3, 3), 1), "bits.png", (255, 255, 255)),
        (Image.new("RGBA", (20, 9), (255, 0, 0, 128)), "alpha.png", (255, 127, 127)),
        (Image.new("LA", (9, 9), (0, 0)), "clear.png", (255, 255, 255)),
        (Image.new("RGB", (9, 9), (0, 102, 51)).convert("P"), "palette.gif", (0, 102, 51)),
        (Image.new("CMYK", (90, 70), (255, 0, 0, 0)), "cmyk.jpg", (0, 255, 255)),
        (Image.new("I;16", (9, 9), 100 * 257), "deep.png", (100, 100, 100)),
        (Image.new("F", (9, 9), 0.4), "float.tif", (102, 102, 102)),
        (Image.new("RGB", (1, 5000), "blue"), "strip.png", (0, 0, 255)),
    ],
)
def test_every_mode_keeps_its_colour(tmp_path, image, name, colour):
    image.save(tmp_path / name)
    pixels = load_image(tmp_path / name, 8)
    assert (pixels.shape, pixels.dtype) == ((8, 8, 3), np.uint8)
    np.testing.assert_allclose(pixels, np.broadcast_to(colour, pixels.shape), atol=2)


def test_a_transparent_palette_entry_is_white(tmp_path):
    Image.new("P", (4, 4), 0).save(tmp_path / "a.png", transparency=0)
    assert load_image(tmp_path / "a.png", 4).min() == 255


def test_equals_resizing_then_cropping(tmp_path):
    image = Image.fromarray(noise(30, 60))
    image.save(tmp_path / "a.png")
    expected = np.asarray(image.resize((24, 12), Image.Resampling.BICUBIC))[:, 6:18]
    np.testing.assert_allclose(load_image(tmp_path / "a.png", 12), expected, atol=1)


def test_exif_rotation_is_applied(tmp_path):
    pixels = np.zeros((64, 64), np.uint8)
    pixels[:32] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # shown a quarter turn clockwise, so the top comes to the right
    Image.fromarray(pixels).save(tmp_path / "a.jpg", exif=exif)
    upright = load_image(tmp_path / "a.jpg", 8)
    assert upright[:, :3].max() < 10
    assert upright[:, 5:].min() > 245


def test_rows_are_read_on_demand_from_threads(tmp_path):
    images = np.stack([noise(6, 6, seed) for seed in range(4)])
    paths = [tmp_path / f"{n}.png" for n in range(5)]
    for image, path in zip(images, paths, strict=False):
        Image.fromarray(image).save(path)
    rows = ImageFiles(paths, 6)
    assert rows.shape == (5, 6, 6, 3)
    batches = np.random.default_rng(0).integers(0, 4, (8, 3))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(rows.__getitem__, batches)), images[batches])
    with pytest.raises(UserError, match=r"4\.png"):
        rows[np.array([4])]


def test_listing(tmp_path):
    root = tmp_path / "root"
    hidden = [".a.png", ".git/a.png", "__MACOSX/a.png", "notes.txt", "../outside.png"]
    for name in ["b.JPG", "z/a.png", "../other/c.png", *hidden]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    links = {"z/loop": root, "up": tmp_path, "alias": root / "z", "more": tmp_path / "other"}
    for name, target in (links | {"self": root / "self"}).items():
        (root / name).symlink_to(target)
    assert list_images(root) == ["b.JPG", "more/c.png", "z/a.png"]
    with pytest.raises(UserError, match="does not exist"):
        list_images(root / "nowhere")


def test_scan_names_bad_files_and_duplicates(tmp_path):
    for name in ["a.png", "copy.png", "a.jpg"]:
        Image.fromarray(noise(64, 64)).save(tmp_path / name)
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + png[24:29]
    bad = {
        "cut.png": (png[:5000], "truncated"),
        "cut.jpg": ((tmp_path / "a.jpg").read_bytes()[:1500], "truncated"),
        "empty.png": (b"", "empty"),
        "page.jpg": (b"<html>Not found</html>", "not in a supported format"),
        "huge.png": (png[:12] + header + zlib.crc32(header).to_bytes(4) + png[33:], "pixels"),
    }
    for name, (data, _) in bad.items():
        (tmp_path / name).write_bytes(data)
    scan = scan_images(tmp_path, list_images(tmp_path))
    assert list(scan.digests) == ["a.jpg", "a.png", "copy.png"]
    assert all(reason in scan.unreadable[name] for name, (_, reason) in bad.items())
    assert scan.duplicates() == [("a.png", "copy.png")]
