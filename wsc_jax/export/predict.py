"""Classifies images with the model in this folder, and prints the table of `wsc predict`.

    pip install onnxruntime numpy pillow
    python predict.py IMAGE_OR_FOLDER...

`wsc export` copies this file beside the model. Change it as you like.
"""

import contextlib
import csv
import io
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageCms, ImageOps

with contextlib.suppress(ImportError):  # It is needed only for HEIC photos.
    import pillow_heif

    pillow_heif.register_heif_opener()

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")


class Model:
    def __init__(self, folder: Path | str = Path(__file__).parent) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Or onnxruntime reports its use to its makers.
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self.info = json.loads(Path(folder, "model.json").read_bytes())
        name = "model.onnx" if self.info["unfamiliar_above"] is None else "model-novelty.onnx"
        self.session = onnxruntime.InferenceSession(str(Path(folder, name)))
        self.columns = ["label", "confidence", "novelty", "unfamiliar"]
        self.columns += ["accepted"] * ("max_error" in self.info)

    def predict(self, path: Path | str) -> dict[str, Any]:
        """The values of `columns` for one image file."""
        info = self.info
        chances, *more = self.session.run(None, {"inputs": decode(path, info)[None]})
        confidence, novelty = float(chances.max()), float(more[0][0]) if more else None
        is_unfamiliar = novelty is not None and novelty > info["unfamiliar_above"]
        is_sure = info.get("accept_above") is not None and confidence > info["accept_above"]
        label = info["class_names"][chances.argmax()]
        values = (label, confidence, novelty, is_unfamiliar, is_sure and not is_unfamiliar)
        return dict(zip(self.columns, values, strict=False))


def decode(path: Path | str, info: dict[str, Any]) -> np.ndarray:
    """`uint8[H, W, 3]`: upright, in sRGB, and laid on its ground."""
    formats = [name for name in FORMATS if name in Image.registered_extensions().values()]
    image: Any = Image.open(io.BytesIO(Path(path).read_bytes()), formats=formats)
    decoding, tags = info["decoding"], getattr(image, "tag_v2", {})
    is_special = getattr(image, "n_frames", 1) > 1 or (image.mode[0] in "IF" and tags.get(262) != 1)
    is_deep_colour = image.mode[0] not in "IF" and (
        ";16" in str(image.tile[:1]) or np.max(tags.get(258, 8)) > 8
    )
    if is_deep_colour or (tags and (is_special or 42113 in tags) and not decoding["plain"]):
        raise ValueError("Pillow would misread this kind of image; use `wsc predict`")
    sides = [2 * info["example_shape"][0]] * info["draft"]  # A JPEG may be decoded smaller.
    sides += [min(image.size) // 4] * (image.width * image.height > 64_000_000)
    if sides and image.format in ("JPEG", "MPO"):
        image.draft(None, (min(sides), min(sides)))
    image.load()
    profile = None if decoding["plain"] else image.info.get("icc_profile")
    with contextlib.suppress(Exception):  # Broken metadata is ignored.
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode[0] in "IF":
        image = Image.fromarray(in_eight_bits(np.asarray(image), decoding))
    rgba = np.array(image.convert("RGBA"))
    with contextlib.suppress(ImageCms.PyCMSError, OSError):
        rgba[..., :3] = in_srgb(image, profile) if profile else rgba[..., :3]
    if rgba[..., 3].min() == 255:
        return rgba[..., :3]
    is_pale = rgba[rgba[..., :3].min(axis=2) > 215, 3].sum() > rgba[..., 3].sum() / 4
    colour = "gray" if is_pale and decoding["ground"] == "contrast" else "white"
    laid = Image.alpha_composite(Image.new("RGBA", image.size, colour), Image.fromarray(rgba))
    return np.asarray(laid)[..., :3]


def in_eight_bits(values: np.ndarray, decoding: dict[str, Any]) -> np.ndarray:
    """By the model's scale. Without one, by the least usual bit depth that holds the values."""
    if not (scale := decoding["scale"]):
        ordered = np.sort(values[np.isfinite(values)].astype(float))
        stray = 0 if decoding["plain"] else min(max(len(ordered) // 1000, 3), len(ordered) // 8)
        low, high = ordered[stray], ordered[-1 - stray]
        whites = (1, 255, 4095)[decoding["plain"] and values.dtype.kind != "f" :]
        scale = 0, next((white for white in whites if high <= white), 65535)
        if not decoding["plain"] and (low < 0 or high > 65535 or 0 < high - low < scale[1] / 16):
            raise ValueError("the model has no scale for such values; use `wsc predict`")
    black, white = scale
    values = values.astype(np.result_type(values, np.float32)).clip(black, white)
    return np.rint(np.nan_to_num((values - black) * (255 / (white - black)))).astype(np.uint8)


def in_srgb(image: Image.Image, profile: bytes) -> np.ndarray:
    """A profile that moves no colour by more than one level counts as sRGB."""
    mode = "CMYK" if image.mode == "CMYK" else "L" if profile[16:20] == b"GRAY" else "RGB"
    given, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
    transform = ImageCms.buildTransform(given, srgb, mode, "RGB")
    probe = Image.frombytes(mode, (1024, 1), np.random.default_rng(0).bytes(4096))
    change = np.abs(np.asarray(transform.apply(probe), int) - probe.convert("RGB")).max()
    return np.asarray(transform.apply(image.convert(mode)) if change > 1 else image.convert("RGB"))


def main(arguments: list[str]) -> None:
    if not arguments or arguments[0] in ("-h", "--help"):
        sys.exit(__doc__)
    Image.MAX_IMAGE_PIXELS = 200_000_000  # Pillow refuses twice that.
    model, table = Model(), csv.writer(sys.stdout, lineterminator="\n")
    suffixes = {*Image.registered_extensions(), ".heic", ".dcm"} - {".pdf"}
    table.writerow(["file", *model.columns])
    for given in map(Path, arguments):
        found = (path.relative_to(given) for path in given.rglob("*") if path.is_file())
        names = [x.as_posix() for x in found if x.suffix.lower() in suffixes and x.name[0] != "."]
        for name in sorted(names) if given.is_dir() else [str(given)]:
            try:
                values = list(model.predict(given / name if given.is_dir() else given).values())
            except Exception as error:  # Decoders raise many types.
                print(f"warning: {name} cannot be read ({error}).", file=sys.stderr)
                values = [None] * len(model.columns)
            table.writerow(map(as_cell, [name, *values]))


def as_cell(value: Any) -> Any:
    if isinstance(value, str):  # A spreadsheet must not run a name as a formula.
        return "'" + value if value.lstrip("'").startswith(tuple("=+-@\t\r")) else value
    return "yes" * value if isinstance(value, bool) else value and round(value, 6)


if __name__ == "__main__":
    main(sys.argv[1:])
