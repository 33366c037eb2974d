import os
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from PIL import Image

from wsc_jax.errors import UserError
from wsc_jax.images.decoding import Decoding
from wsc_jax.images.files import ImageFiles, load_image, load_photo, scan_images
from wsc_jax.images.listing import list_images
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.written import publish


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
    hidden += ["z/@eaDir/a.png/SYNOPHOTO_THUMB_M.jpg", "#recycle/a.png", "$RECYCLE.BIN/a.png"]
    for name in ["b.JPG", "z/a.png", "../other/c.png", *hidden]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    links = {"z/loop": root, "up": tmp_path, "alias": root / "z", "more": tmp_path / "other"}
    for name, target in (links | {"self": root / "self"}).items():
        (root / name).symlink_to(target)
    assert list_images(root) == ["b.JPG", "more/c.png", "z/a.png"]
    with pytest.raises(UserError, match="does not exist"):
        list_images(root / "nowhere")


@pytest.mark.parametrize("home", ["run", "runs/first", "cat", ""])
def test_what_was_written_among_the_images_is_not_data(tmp_path, home):
    mine = ["cat/a.png", "dog/confusion.png"]
    for name in (*mine, f"{home}/audit-previews/0a.webp", "audit/audit-previews/0b.webp"):
        (tmp_path / name.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name.lstrip("/")).touch()
    for name in ("confusion.png", "confusion.new.png", "curves.png"):
        publish(RunFolder(tmp_path / home), name, b"")
    assert list_images(tmp_path) == mine


def test_a_run_with_a_damaged_record_adds_no_image(tmp_path):
    for name in ("a.png", "written.json", "labels.npz", "confusion.png"):
        (tmp_path / name).touch()
    assert list_images(tmp_path) == ["a.png"]


@pytest.mark.parametrize("call", ["scandir", "stat"])
def test_an_unreadable_folder_is_named(tmp_path, call):
    denied = mock.patch.object(os, call, side_effect=PermissionError(13, "Permission denied"))
    with pytest.raises(UserError, match=f"{tmp_path.name}.*Permission denied"), denied:
        list_images(tmp_path)


@pytest.mark.parametrize(
    "name", ["rgba.png", "la.png", "p.png", "rgba.gif", "rgba.webp", "rgba.tif"]
)
@pytest.mark.parametrize(("ink", "ground"), [(255, 128), (235, 128), (128, 255), (0, 255)])
def test_marks_of_any_shade_show_on_the_contrasting_ground(tmp_path, name, ink, ground):
    image = Image.new("RGBA", (8, 8))
    image.paste((ink, ink, ink, 255), (0, 0, 4, 8))
    mode = name.partition(".")[0].upper()
    image.convert(mode).save(tmp_path / name, lossless=True)
    shown = load_image(tmp_path / name, 8, decoding=Decoding())
    np.testing.assert_array_equal(shown[0, [0, 7], 0], [ink, ground])
    np.testing.assert_array_equal(load_photo(tmp_path / name, 8), shown)
    assert load_image(tmp_path / name, 8)[0, 7, 0] == 255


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


def test_a_whole_jpeg_is_resized_from_all_its_pixels(tmp_path):
    Image.fromarray(noise(200, 300)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        expected = image.resize((8, 8), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(load_image(tmp_path / "a.jpg", 8, whole=True), expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "heic"])
@pytest.mark.parametrize("orientation", [3, 5, 6, 8])
def test_each_format_is_turned_once(tmp_path, suffix, orientation):
    pixels = np.kron([[0, 80], [160, 240]], np.ones((32, 32))).astype(np.uint8)
    turned = {3: np.rot90(pixels, 2), 5: pixels.T, 6: np.rot90(pixels, -1), 8: np.rot90(pixels)}
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).convert("RGB").save(tmp_path / f"a.{suffix}", exif=exif.tobytes())
    loaded = load_image(tmp_path / f"a.{suffix}", 64)
    np.testing.assert_allclose(loaded[16::32, 16::32, 0], turned[orientation][::32, ::32], atol=8)
    assert list(scan_images(tmp_path, list_images(tmp_path)).digests) == [f"a.{suffix}"]


def test_a_malformed_exif_tag_leaves_the_orientation(tmp_path):
    tags = struct.pack("<HHIHH", 0x0112, 3, 1, 3, 0) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    image = Image.linear_gradient("L")
    image.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4))
    upright = load_image(tmp_path / "a.jpg", 8)
    assert upright[0].min() > 220
    assert upright[-1].max() < 35


def png_chunk(kind, data):
    return len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("name", "at", "metadata"),
    [
        ("a.jpg", 2, b"\xff\xe1\0\x0eExif\0\0broken"),
        ("a.jpg", 2, b"\xff\xe2\0\x0eICC_PROFILE\0"),
        ("a.png", 33, png_chunk(b"eXIf", b"broken")),
        ("a.png", 33, png_chunk(b"tEXt", b"a\0b")[:-1] + b"?"),
        ("a.png", 33, png_chunk(b"zTXt", b"a\0\0" + zlib.compress(bytes(2**22)))),
        ("a.png", 33, png_chunk(b"pHYs", b"\0")),
    ],
    ids=["exif", "profile", "png exif", "checksum", "long comment", "resolution"],
)
def test_broken_metadata_changes_no_pixel(tmp_path, name, at, metadata):
    Image.fromarray(noise(8, 8)).save(tmp_path / name)
    expected, data = load_image(tmp_path / name, 8), (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(data[:at] + metadata + data[at:])
    np.testing.assert_array_equal(load_image(tmp_path / name, 8), expected)


def rgb_tiff(values):
    """Pillow writes no 16-bit colour."""
    height, width, _ = values.shape
    tags = {256: width, 257: height, 258: 16, 262: 2, 273: 98, 277: 3, 279: 2 * values.size}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0\x08\0\0\0\x07\0" + entries + bytes(4) + values.astype("<u2").tobytes()


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_fewer_bits_in_a_16_bit_file_fill_the_range(tmp_path, bits):
    pixels = noise(8, 8)
    values = np.rint(pixels * ((2**bits - 1) / 255)).astype(np.uint16)
    Image.fromarray(values[..., 0]).save(tmp_path / "grey.tif")
    (tmp_path / "colour.tif").write_bytes(rgb_tiff(values))
    lines = b"".join(b"\0" + line.astype(">u2").tobytes() for line in values)
    chunks = {b"IHDR": struct.pack(">IIBB3x", 8, 8, 16, 2), b"IDAT": zlib.compress(lines)}
    png = b"".join(png_chunk(*chunk) for chunk in (*chunks.items(), (b"IEND", b"")))
    (tmp_path / "colour.png").write_bytes(b"\x89PNG\r\n\x1a\n" + png)
    np.testing.assert_array_equal(load_image(tmp_path / "grey.tif", 8)[..., 0], pixels[..., 0])
    np.testing.assert_array_equal(load_image(tmp_path / "colour.tif", 8), pixels)
    np.testing.assert_array_equal(load_image(tmp_path / "colour.png", 8), pixels)
