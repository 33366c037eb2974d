"""TIFF and DICOM files: their measured values, and one picture from a stack of pages."""

import functools
import logging
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from wsc_jax.errors import UserError
from wsc_jax.images.scale import to_eight_bits
from wsc_jax.images.sources import UnreadableImage

MAX_PIXELS = 150_000_000
PROJECTIONS = {"max": np.fmax, "min": np.fmin, "mean": np.add}
PAGES_HELP = (
    "what to read of a TIFF or DICOM stack: a page's number from 1, middle, three numbers such as "
    "3,2,1 as red, green and blue, or the max, min or mean of all pages"
)
_ORIENTATION, _NO_DATA = 274, 42113  # TIFF's and GDAL's tags

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # We name the files that it cannot read.


class Raster(NamedTuple):
    """An image as it is stored: not yet scaled, turned or converted to sRGB."""

    pixels: np.ndarray | Image.Image  # an array is [H, W], or [H, W, 2 to 4] with any alpha last
    orientation: int = 1
    profile: bytes | None = None
    patient: str = ""


class Stack(UserError):
    """A file of several pages, of which none is chosen, or one that it lacks."""


def read_tiff(stream: IO[bytes], pages: str | None) -> Raster:
    import tifffile

    with tifffile.TiffFile(stream) as file:  # type: ignore[arg-type]
        found = [page.aspage() for page in file.pages]
        found = [page for page in found if not (page.is_reduced or page.is_mask)] or found
        areas = [page.imagewidth * page.imagelength for page in found]
        if (largest := max(areas)) > MAX_PIXELS or found[0].size > 4 * MAX_PIXELS:
            raise Image.DecompressionBombError
        # Thumbnails and a pyramid's levels often lack the mark that says what they are.
        found = [page for page, area in zip(found, areas, strict=True) if 2 * area > largest]
        first, bands = found[0], _bands(found[0])
        read = functools.lru_cache(1)(lambda at: _tiff_values(found[at], stream))
        count = len(found)
        if count == 1 and file.is_imagej and file.series[0].size > first.size:
            whole = file.series[0].asarray().reshape(-1, *first.shape)  # It lists only one page.
            count, read = len(whole), whole.__getitem__  # type: ignore[assignment]
        values = _flattened(
            count * bands,
            lambda at: read(at // bands)[..., at % bands] if bands > 1 else read(at),
            pages,
        )
        return Raster(values, first.tags.valueof(_ORIENTATION, 1), first.iccprofile)


def _bands(page: Any) -> int:
    """Grey samples side by side, such as a satellite's bands, are as ambiguous as pages."""
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    return page.samplesperpixel if page.photometric < 2 and not has_alpha else 1


def _tiff_values(page: Any, stream: IO[bytes]) -> np.ndarray:
    if page.photometric > 2 and not page.is_jfif and page.compression != 7:
        return _through_pillow(page, stream)
    values = page.asarray(maxworkers=1)
    values = np.moveaxis(values, 0, -1) if page.axes[0] == "S" else values
    if page.photometric == 5:
        return np.asarray(Image.frombytes("CMYK", values.shape[1::-1], values).convert("RGB"))
    if page.bitspersample < 8:
        values = values.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric >= 2 and not any(page.extrasamples[:1]):
        values = values[..., :3]
    if values.dtype != np.uint8 and _NO_DATA in page.tags:
        values = np.where(values == page.nodata, np.float32("nan"), values)
    if page.photometric == 0:  # white is zero
        is_unsigned = values.dtype.kind == "u"
        values = 2 ** max(page.bitspersample, 8) - 1 - values if is_unsigned else 1 - values
    return values


def _through_pillow(page: Any, stream: IO[bytes]) -> np.ndarray:
    """Palettes, CMYK, YCbCr and Lab, which tifffile does not convert. It is left as stored."""
    with Image.open(stream, formats=["TIFF"]) as image:
        image.seek(page.index)
        image.getexif()[_ORIENTATION] = 1
        return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def read_dicom(stream: IO[bytes], pages: str | None) -> Raster:
    """With the rescale, window and inversion of the standard's part 3, section C.11."""
    import pydicom
    from pydicom import pixels

    # Its warnings quote the values of tags.
    pydicom.config.settings.reading_validation_mode = pydicom.config.IGNORE
    file = pydicom.dcmread(stream)
    if "Rows" not in file:
        raise UnreadableImage("", "a DICOM file without an image, such as a report")
    if file.Rows * file.Columns > MAX_PIXELS:
        raise Image.DecompressionBombError
    for group in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for part in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            file.update(((file.get(group) or [{}])[0].get(part) or [{}])[0])
    patient, kind = str(file.get("PatientID") or ""), file.PhotometricInterpretation
    values = _flattened(int(file.get("NumberOfFrames") or 1), lambda at: _frame(file, at), pages)
    if kind == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, file)
        values = values if values.dtype == np.uint8 else to_eight_bits(values, (0, 65535))
    elif kind.startswith("MONOCHROME"):
        values = _shown(values, file)
    return Raster(values, profile=file.get("ICCProfile"), patient=patient)


def _frame(file: Any, at: int) -> np.ndarray:
    import imagecodecs
    from pydicom import encaps, pixels, uid

    syntax = file.file_meta.TransferSyntaxUID
    is_deep_jpeg = syntax == uid.JPEGExtended12Bit and file.BitsStored > 8
    lossless = (uid.JPEGLossless, uid.JPEGLosslessSV1, *uid.JPEGLSTransferSyntaxes)
    if syntax not in lossless and not is_deep_jpeg:
        return pixels.pixel_array(file, index=at)
    # pydicom has no decoder of its own for these, which X-rays often use.
    frame = encaps.get_frame(file.PixelData, at, number_of_frames=file.get("NumberOfFrames") or 1)
    is_ls = syntax in uid.JPEGLSTransferSyntaxes
    values = (imagecodecs.jpegls_decode if is_ls else imagecodecs.jpeg8_decode)(frame)
    spare = 8 * values.itemsize - file.BitsStored
    return (
        (values << spare).view(f"i{values.itemsize}") >> spare
        if file.PixelRepresentation
        else values
    )


def _shown(stored: np.ndarray, file: Any) -> np.ndarray:
    """In 8 bits if the file has a window. Otherwise the data set's scale is still to be applied."""
    from pydicom.pixels import apply_modality_lut, apply_voi_lut

    is_negative = file.PhotometricInterpretation == "MONOCHROME1"
    if tables := file.get("VOILUTSequence"):
        values = apply_voi_lut(np.rint(apply_modality_lut(stored, file)).astype(int), file)
        scale = (0, 2 ** tables[0].LUTDescriptor[2] - 1)
    elif file.get("WindowWidth") and file.get("WindowCenter") is not None:
        with np.errstate(over="ignore"):
            values = apply_voi_lut(apply_modality_lut(stored, file), file)
            scale = tuple(apply_voi_lut(np.array([-np.inf, np.inf]), file))
    elif file.BitsStored < 8:
        values, scale = stored, (0, 2**file.BitsStored - 1)
    else:
        if is_negative:
            stored = (-1 if file.PixelRepresentation else 2**file.BitsStored - 1) - stored
        is_rescaled = (file.get("RescaleSlope", 1), file.get("RescaleIntercept", 0)) != (1, 0)
        return (
            apply_modality_lut(stored, file)
            if is_rescaled or "ModalityLUTSequence" in file
            else stored
        )
    shown = to_eight_bits(values, (min(scale), max(scale)))
    return 255 - shown if is_negative else shown


def _flattened(count: int, page: Callable[[int], np.ndarray], pages: str | None) -> np.ndarray:
    """Holds no more than three pages at a time."""
    if count == 1:
        return page(0)
    if pages in PROJECTIONS:
        total = (first := page(0)).astype(float)
        for values in map(page, range(1, count)):
            if values.shape != first.shape:
                raise Stack(f"has pages of different sizes, so --pages {pages} is not possible")
            total = PROJECTIONS[pages](total, values)
        total /= count if pages == "mean" else 1
        return (total if first.dtype.kind == "f" else np.rint(total)).astype(first.dtype)
    if pages is None:
        raise Stack(f"is a stack of {count} pages, frames or bands, and could be read in many ways")
    numbers = [count // 2 + 1] if pages == "middle" else list(map(int, pages.split(",")))
    if max(numbers) > count:
        raise Stack(f"has only {count} pages, so --pages {pages} is not possible")
    chosen = [page(number - 1) for number in numbers]
    if len(chosen) > 1 and {each.shape for each in chosen} != {chosen[0].shape[:2]}:
        raise Stack(
            f"has pages in colour or of different sizes, so --pages {pages} is not possible"
        )
    return np.dstack(chosen) if len(chosen) > 1 else chosen[0]
