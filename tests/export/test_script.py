"""The exported `predict.py` must hand the model the pixels that `wsc predict` would."""

import csv
import io
import json
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from tests.export.stand_in import small_run
from wsc_jax.export import predict
from wsc_jax.export.exporting import export_run
from wsc_jax.images.decoding import DEFAULT, PLAIN, Decoding, read

NOISE = np.random.default_rng(0).integers(256, size=(40, 52, 4), dtype=np.uint8)
GREY = NOISE[..., 0]


def awkward_images():
    turned, colour = Image.Exif(), Image.fromarray(NOISE[..., :3])
    turned[0x0112] = 6
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ").replace(b"____", b"gXYZ")
    return {
        "turned.jpg": (colour, {"exif": turned}),
        "turned.png": (colour, {"exif": turned}),
        "turned.tif": (Image.fromarray(GREY), {"exif": turned}),
        "broken-exif.jpg": (colour, {"exif": b"Exif\0\0nonsense"}),
        "srgb.jpg": (colour, {"icc_profile": srgb}),
        "other-colours.jpg": (colour, {"icc_profile": swapped}),
        "other-colours.png": (Image.fromarray(NOISE), {"icc_profile": swapped}),
        "broken-profile.jpg": (colour, {"icc_profile": b"nonsense"}),
        "cmyk.jpg": (colour.convert("CMYK"), {}),
        "transparent.png": (Image.fromarray(NOISE), {}),
        "white-marks.png": (Image.fromarray(NOISE | np.uint8([240, 240, 240, 0])), {}),
        "grey-transparent.png": (Image.fromarray(NOISE[..., :2]), {}),
        "palette.gif": (colour.quantize(4), {"transparency": 0}),
        "photo.webp": (colour, {}),
        "16-bit.png": (Image.fromarray(GREY * np.uint16(200) + 3000), {}),
        "12-bit.png": (Image.fromarray(GREY * np.uint16(16)), {}),
        "8-bit-in-16.tif": (Image.fromarray(GREY.astype(np.uint16)), {}),
        "float.tif": (Image.fromarray(GREY / np.float32(255)), {}),
    }


def info_of(decoding, draft=False):
    return {"decoding": json.loads(decoding.to_json()), "draft": draft, "example_shape": [8, 8, 3]}


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    ("decoding", "draft"), [(DEFAULT, False), (PLAIN, True), (Decoding(scale=(-5, 5000)), False)]
)
def test_it_decodes_any_image_as_predict_does(decoding, draft, tmp_path):
    for name, (image, options) in awkward_images().items():
        image.save(path := tmp_path / name, **options)
        expected = read(path, 16 if draft else None, decoding).image
        np.testing.assert_array_equal(
            predict.decode(path, info_of(decoding, draft)), expected, name
        )


def test_it_refuses_what_pillow_would_misread(tmp_path):
    deep = NOISE[..., :3] * np.uint16(16)
    (tmp_path / "deep-colour.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "deep-colour.tif", deep)
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([GREY] * 5))
    tifffile.imwrite(tmp_path / "inverted.tif", GREY * np.uint16(200), photometric="miniswhite")
    tifffile.imwrite(tmp_path / "kelvin.tif", np.float32(280 + GREY / 10))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="use `wsc predict`"):
            predict.decode(path, info_of(DEFAULT))


def test_it_needs_only_three_packages_and_applies_both_thresholds(tmp_path):
    script = export_run(small_run(), tmp_path / "model", "onnx", max_error=0.25)[-1]
    colours = {"=doubtful": (100, 101, 100), "strange": (0, 0, 255), "sub/sure": (130, 100, 100)}
    (tmp_path / "images" / "sub").mkdir(parents=True)
    for name, colour in colours.items():
        Image.new("RGB", (9, 7), colour).save(tmp_path / "images" / f"{name}.png")
    (tmp_path / "images" / "empty.jpg").touch()
    program = f"""
import os, runpy, sys
allowed = {{*sys.stdlib_module_names, "numpy", "PIL", "onnxruntime"}}
class Doorman:
    def find_spec(self, name, *_):
        if name.partition(".")[0] not in allowed and not name.startswith("_sysconfigdata"):
            raise ImportError(name)
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
del os.environ["ORT_DISABLE_TELEMETRY"]
sys.meta_path.insert(0, Doorman())
runpy.run_path({script!r}, run_name="__main__")
"""
    command = [sys.executable, "-c", program, tmp_path / "images"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    rows = {row["file"]: row for row in csv.DictReader(io.StringIO(done.stdout))}
    assert {name: (x["label"], x["unfamiliar"], x["accepted"]) for name, x in rows.items()} == {
        "'=doubtful.png": ("1", "", ""),
        "empty.jpg": ("", "", ""),
        "strange.png": ("2", "yes", ""),
        "sub/sure.png": ("0", "", "yes"),
    }
    assert float(rows["strange.png"]["confidence"]) > 0.75
    assert "empty.jpg cannot be read" in done.stderr
