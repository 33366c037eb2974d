"""Scientific and medical images: deep values, TIFF's layouts, stacks, profiles and DICOM."""

import io
import struct

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image, ImageCms

from wsc_jax.errors import UserError
from wsc_jax.images import decoding
from wsc_jax.images.decoding import PLAIN, Decoding, describe, read
from wsc_jax.images.files import load_photo, scan_images, with_scale
from wsc_jax.images.listing import find_images

RNG = np.random.default_rng(0)
COLOUR = RNG.integers(0, 256, (32, 48, 3), np.uint8)
GREY = COLOUR[..., 0]
DEEP = 257 * COLOUR.astype(np.uint16)
UNITS = {
    "decibels": lambda x: (25 * x - 26).astype("f4"),
    "kelvin": lambda x: (290 + 15 * x).astype("f8"),
    "centikelvin": lambda x: (29300 + 1200 * x).astype("u2"),
    "hounsfield": lambda x: (2000 * x - 1000).astype("i2"),
    "10 bits": lambda x: (1023 * x).astype("u2"),
    "metres": lambda x: (3e-9 * x).astype("f4"),
}


def shown(path, **settings):
    return np.asarray(read(path, None, Decoding(**settings)).image).astype(int)


def scan(folder, **settings):
    return scan_images(*find_images(folder)[:2], Decoding(**settings))


@pytest.mark.parametrize("unit", UNITS)
def test_one_scale_keeps_contrast_and_brightness_whatever_the_strays(tmp_path, unit):
    convert = UNITS[unit]
    for at in range(6):
        tifffile.imwrite(tmp_path / f"{at}.tif", convert(GREY / 255 / (1 + at % 2)))
    scale = scan(tmp_path).decoding.scale
    bright, dim = (shown(tmp_path / f"{at}.tif", scale=scale)[..., 0] for at in (0, 1))
    assert np.corrcoef(bright.ravel(), GREY.ravel())[0, 1] > 0.999
    assert np.ptp(bright) > 195
    assert np.ptp(dim) == pytest.approx(np.ptp(bright) / 2, abs=3)

    hot = convert(GREY / 255)
    hot[3, 4] = 32000
    tifffile.imwrite(tmp_path / "0.tif", hot)
    tifffile.imwrite(tmp_path / "dark.tif", np.zeros_like(hot))
    assert scan(tmp_path).decoding.scale == scale
    assert with_scale(Decoding(), sorted(tmp_path.iterdir())).scale == scale
    assert (shown(tmp_path / "0.tif", scale=scale)[..., 0] != bright).sum() <= 1


def test_a_stored_scale_is_kept_and_other_units_are_named(tmp_path, caplog):
    tifffile.imwrite(tmp_path / "celsius.tif", (GREY / 17 + 17).astype("f4"))
    stored = Decoding.from_json(Decoding(scale=(290, 305), pages=2).to_json())
    assert scan_images(tmp_path, ["celsius.tif"], stored).decoding == stored
    assert "celsius.tif" in caplog.text


@pytest.mark.parametrize("missing", [np.nan, -np.inf, -3.4e38, -9999])
def test_missing_pixels_are_black_and_do_not_count(tmp_path, missing):
    values = (GREY / 255).astype("f4")
    values[:10] = missing
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9999")])
    pixels = shown(tmp_path / "a.tif", scale=scan(tmp_path).decoding.scale)[..., 0]
    assert not pixels[:10].any()
    np.testing.assert_array_equal(pixels[10:], GREY[10:])


def test_plain_decoding_is_what_earlier_models_saw(tmp_path):
    kelvin = UNITS["kelvin"](GREY / 255).astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", np.stack([kelvin, 0 * kelvin]), photometric="minisblack")
    pixels = np.asarray(read(tmp_path / "a.tif", None, PLAIN).image)[..., 0]
    np.testing.assert_array_equal(pixels, np.rint(kelvin * (255 / 4095)))
    assert scan_images(tmp_path, ["a.tif"], PLAIN).decoding == PLAIN


PALETTE = np.stack([np.arange(256), np.arange(256)[::-1], np.zeros(256, int)])
OPAQUE = np.full_like(DEEP[..., :1], 65535)
LAYOUTS = {
    "planes": (DEEP.transpose(2, 0, 1), {"photometric": "rgb", "planarconfig": "separate"}, COLOUR),
    "big-endian tiles": (DEEP, {"byteorder": ">", "tile": (16, 16), "compression": "lzw"}, COLOUR),
    "big-endian grey": (DEEP[..., 0], {"byteorder": ">", "bigtiff": True}, GREY),
    "white is zero": (~DEEP[..., 0], {"photometric": "miniswhite"}, GREY),
    "white is zero, 8 bits": (~GREY, {"photometric": "miniswhite"}, GREY),
    "fax": (GREY < 99, {"photometric": "miniswhite"}, 255 * (GREY >= 99)),
    "float colour": ((COLOUR / 255).astype("f4"), {"photometric": "rgb"}, COLOUR),
    "alpha": (np.dstack([DEEP, OPAQUE]), {"extrasamples": ["unassalpha"]}, COLOUR),
    "infrared": (np.dstack([COLOUR, GREY]), {"photometric": 2, "extrasamples": [0]}, COLOUR),
    "palette": (GREY, {"colormap": 257 * PALETTE.astype("u2")}, PALETTE.T[GREY]),
    "cmyk": (np.dstack([~COLOUR, 0 * GREY]), {"photometric": "separated"}, COLOUR),
}
TURNS = {1: np.asarray, 3: lambda x: np.rot90(x, 2), 6: lambda x: np.rot90(x, -1), 8: np.rot90}


@pytest.mark.parametrize("orientation", TURNS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_of_a_tiff_is_the_same_picture(tmp_path, layout, orientation):
    values, options, wanted = LAYOUTS[layout]
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(274, "H", 1, orientation)], **options)
    wanted = np.broadcast_to(
        np.atleast_3d(TURNS[orientation](wanted)), (*TURNS[orientation](GREY).shape, 3)
    )
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), wanted)
    assert describe(tmp_path / "a.tif", Decoding())[:2] == wanted.shape[:2]
    assert read(tmp_path / "a.tif", 1, Decoding()).size == wanted.shape[1::-1]


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("LA", "raw")]
)
def test_a_tiff_that_pillow_wrote_reads_as_in_pillow(tmp_path, mode, compression):
    smooth = Image.fromarray(COLOUR[:2, :3]).resize((48, 32), Image.Resampling.BICUBIC)
    smooth.convert(mode).save(tmp_path / "a.tif", compression=compression)
    np.testing.assert_allclose(
        shown(tmp_path / "a.tif"), shown(tmp_path / "a.tif", plain=True), atol=3
    )


STACK = COLOUR.transpose(2, 0, 1)
WRITERS = {
    "pages": lambda path: tifffile.imwrite(path, STACK, photometric="minisblack"),
    "bands": lambda path: tifffile.imwrite(path, COLOUR, photometric=1, planarconfig="contig"),
    "imagej": lambda path: tifffile.imwrite(path, STACK, imagej=True, photometric=1, truncate=True),
    "dicom": lambda path: dicom(path, STACK, NumberOfFrames=3),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_stack_needs_a_choice(tmp_path, kind):
    WRITERS[kind](path := tmp_path / "a.tif")
    with pytest.raises(UserError, match=r"a\.tif is a stack of 3 pages.*--pages"):
        scan(tmp_path)
    with pytest.raises(UserError, match="only 3 pages"):
        scan(tmp_path, pages="4")
    wanted = {"3": STACK[2], "middle": STACK[1], "max": STACK.max(0), "min": STACK.min(0)}
    for pages, pixels in (wanted | {"mean": np.rint(STACK.mean(0))}).items():
        np.testing.assert_array_equal(shown(path, pages=pages)[..., 0], pixels)
    np.testing.assert_array_equal(shown(path, pages="3,2,1"), COLOUR[..., ::-1])


@pytest.mark.parametrize("steps", [(1, 2, 4), (4, 1)])
@pytest.mark.parametrize("is_marked", [True, False])
def test_a_thumbnail_or_a_pyramid_is_no_stack(tmp_path, steps, is_marked):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for step in steps:
            file.write(COLOUR[::step, ::step], subfiletype=int(is_marked and step > 1))
    np.testing.assert_array_equal(shown(tmp_path / "a.tif"), COLOUR)


@pytest.mark.parametrize("settings", [{"pages": "0"}, {"pages": "1,2"}, {"scale": (2, 1)}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        Decoding(**settings)


def swapped_profile():
    """sRGB with its red and blue primaries exchanged, so that the right answer is plain."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.webp", "clear.png"])
def test_a_colour_profile_is_applied(tmp_path, name):
    image, wanted = Image.fromarray(COLOUR), COLOUR[..., ::-1].copy()
    if name == "clear.png":
        image.putalpha(Image.fromarray(GREY > 9))
        wanted[GREY <= 9] = 255
    image.save(tmp_path / name, icc_profile=swapped_profile(), lossless=True)
    np.testing.assert_allclose(shown(tmp_path / name), wanted, atol=1)
    np.testing.assert_array_equal(shown(tmp_path / name, plain=True)[GREY > 9], COLOUR[GREY > 9])


def test_a_broken_profile_changes_nothing(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.png", icc_profile=swapped_profile()[:150])
    np.testing.assert_array_equal(shown(tmp_path / "a.png"), COLOUR)


def test_a_large_jpeg_is_read_smaller_and_keeps_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    monkeypatch.setattr(decoding, "LARGE_JPEG", 1000)
    Image.linear_gradient("L").save(tmp_path / "a.jpg")
    assert load_photo(tmp_path / "a.jpg", 999).size == (64, 64)
    assert read(tmp_path / "a.jpg", 1, Decoding()).size == (256, 256)
    content = (tmp_path / "a.jpg").read_bytes()
    (tmp_path / "a.jpg").write_bytes(content.replace(b"\1\0\1\0", struct.pack(">HH", 30000, 30000)))
    assert "over the limit" in scan(tmp_path).unreadable["a.jpg"]


def dicom(path, values, photometric="MONOCHROME2", lossless=False, **tags):
    file = pydicom.Dataset()
    file.SOPClassUID, file.SOPInstanceUID = pydicom.uid.SecondaryCaptureImageStorage, "1.2.3"
    file.set_pixel_data(np.ascontiguousarray(values), photometric, 8 * values.itemsize)
    file.update(tags)
    if lossless:
        frame = imagecodecs.jpeg8_encode(values.view("u2"), lossless=True, bitspersample=16)
        file.PixelData = pydicom.encaps.encapsulate([frame])
        file.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    file.save_as(path, enforce_file_format=True)


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom_is_rescaled_then_windowed_then_inverted(tmp_path, photometric, lossless):
    stored = 4 * GREY.astype("i2") - 100
    tags = {
        "RescaleSlope": 2,
        "RescaleIntercept": -1024,
        "WindowCenter": [40, 9],
        "WindowWidth": [400, 9],
    }
    dicom(tmp_path / "a.dcm", stored, photometric, lossless, **tags)
    wanted = 255 * np.clip((2.0 * stored - 1024 - 39.5) / 399 + 0.5, 0, 1)  # PS3.3 C.11.2.1.2
    wanted = 255 - wanted if photometric == "MONOCHROME1" else wanted
    np.testing.assert_allclose(shown(tmp_path / "a.dcm", scale=(0, 1))[..., 0], wanted, atol=0.51)


def test_dicom_without_a_window_takes_the_data_sets_scale(tmp_path):
    dicom(tmp_path / "a.dcm", GREY.astype("u2") + 1000, RescaleSlope=1, RescaleIntercept=-1000)
    dicom(tmp_path / "b.dcm", ~GREY.astype("u2"), "MONOCHROME1")
    dicom(tmp_path / "c.dcm", COLOUR, "RGB")
    scale = scan(tmp_path).decoding.scale
    for name in ("a.dcm", "b.dcm", "c.dcm"):
        np.testing.assert_array_equal(shown(tmp_path / name, scale=scale)[..., 0], GREY)


def test_dicom_is_found_without_a_suffix_and_its_patient_is_only_a_number(tmp_path):
    for name, patient in {"1.2.840.7": "ID-4711", "IM2": "ID-12", "c.DCM": "ID-4711"}.items():
        dicom(tmp_path / name, GREY, PatientID=patient, PatientName="Anonymous^4711")
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "IM2").read_bytes()[:-99])
    found = scan(tmp_path)
    assert found.patients == {"1.2.840.7": 0, "IM2": 1, "c.DCM": 0}
    assert list(found.unreadable) == ["cut.dcm"]
    assert "4711" not in repr(found)


def test_what_looks_like_an_image_and_is_not_read_is_named(tmp_path):
    Image.fromarray(GREY).save(content := io.BytesIO(), "png")
    others = ["a.CR2", "b.psd", "c.nii.gz", "d.jpg?w=200", "download"]
    for name in (*others, "a.png"):
        (tmp_path / name).write_bytes(content.getvalue())
    (tmp_path / "README").write_text("notes")
    listing = find_images(tmp_path)
    assert (listing.names, list(listing.skipped)) == (["a.png"], others)
    (tmp_path / "a.png").unlink()
    with pytest.raises(UserError, match=r"no images \(a\.CR2: .*convert"):
        find_images(tmp_path)
