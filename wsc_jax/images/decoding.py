"""One image as an upright sRGB picture, whatever its depth and however broken its metadata."""

import contextlib
import dataclasses
import functools
import io
import json
import re
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, ImageFile, JpegImagePlugin, UnidentifiedImageError

from wsc_jax.errors import UserError, check_choice
from wsc_jax.images import scientific
from wsc_jax.images.scale import Range, bit_depth_scale, common_scale, range_of, to_eight_bits
from wsc_jax.images.scientific import MAX_PIXELS, PAGES_HELP, Raster
from wsc_jax.images.sources import Source, UnreadableImage, content_of, opened

# What a transparent image is laid on. "contrast" is white too, but grey under white marks.
GROUNDS = ("white", "contrast")
_NEARLY_WHITE, _SHARE_OF_WHITE_MARKS = 215, 0.25
LARGE_JPEG, MAX_JPEG = 64_000_000, 400_000_000  # pixels; a large one is read at a quarter its side
# Pillow goes by content, and would hand PostScript named x.png to Ghostscript.
_FORMATS = ("PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF", "HEIF")
_PAGES = re.compile(r"middle|max|min|mean|[1-9]\d*((,[1-9]\d*){2})?")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_PNG, _JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
# APP1 to APP15 and comments, but not APP14, which says how the colours are stored.
_JPEG_METADATA = {*range(0xE1, 0xEE), 0xEF, 0xFE}
_START_OF_SCAN = 0xDA

pillow_heif.register_heif_opener()


@dataclasses.dataclass(frozen=True)
class Decoding:
    """Every choice in turning an image into 8-bit RGB. A model stores its own."""

    ground: str = "contrast"
    scale: Range | None = None  # of deep and float images; without it, each has its own
    pages: str | None = None  # see PAGES_HELP; without it, a stack is refused
    plain: bool = False  # as Pillow reads: no profile, the first page, and scaled by bit depth

    def __post_init__(self) -> None:
        check_choice("ground", self.ground, GROUNDS)
        if self.pages is not None:
            object.__setattr__(self, "pages", str(self.pages).replace(" ", "").lower())
            if not _PAGES.fullmatch(str(self.pages)):
                raise UserError(f"--pages is {self.pages!r}, but must say {PAGES_HELP}.")
        if self.scale is not None:
            if np.shape(self.scale) != (2,) or not -np.inf < self.scale[0] < self.scale[1] < np.inf:
                raise UserError(f"scale is {self.scale}, but must be black's value, then white's.")
            object.__setattr__(self, "scale", tuple(map(float, self.scale)))

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Decoding":
        return cls(**json.loads(text))


DEFAULT, PLAIN = Decoding(), Decoding("white", plain=True)


class Picture(NamedTuple):
    image: Image.Image  # upright and RGB
    size: tuple[int, int]  # its width and height in full, though `image` may be smaller
    range: Range | None  # of a deep or float image's values
    patient: str  # a DICOM file's, which must go into no output


def read(source: Source, size: int | None, decoding: Decoding) -> Picture:
    """Given a `size`, a JPEG may come out smaller, but no side below it."""
    with _naming_failures(source):
        try:
            with opened(source) as stream:
                return _read(stream, size, decoding)
        except (Image.DecompressionBombError, UserError):
            raise
        except Exception:  # Pillow raises many types, and gives up on a file for one bad comment.
            if not (content := content_of(source)):
                raise UnreadableImage(source, "empty file") from None
            if not content.startswith((_PNG, _JPEG)):
                raise
        bare = _bare_png(content) if content.startswith(_PNG) else _bare_jpeg(content)
        return _read(io.BytesIO(bare), size, decoding)


def describe(source: Source, decoding: Decoding = PLAIN) -> tuple[int, int, bool]:
    """The upright image's height and width, and whether it is grey, mostly from its header."""
    # Decoding mends what it can, and names the rest.
    with contextlib.suppress(Exception), opened(source) as stream:
        image = _open(stream)
        if decoding.plain or image.format != "TIFF":
            # Reading a PNG's orientation decodes all of it, unless its header has one.
            is_turned = {"exif", "xmp"} & {*image.info} and _orientation(image) in range(5, 9)
            height, width = image.size if is_turned else image.size[::-1]
            return height, width, Image.getmodebase(image.mode) == "L"
    width, height = read(source, 1, decoding).size
    return height, width, False


def orientation_of(source: Source) -> int:
    """EXIF's number for how the stored pixels are turned; from 5 on, the sides are swapped."""
    with contextlib.suppress(Exception), opened(source) as stream:
        return _orientation(_open(stream))
    return 1


def may_be_deep(source: Source) -> bool:
    """From its header."""
    with contextlib.suppress(Exception), opened(source) as stream:
        image = _open(stream)
        return image.format == "TIFF" or image.mode[0] in "IF" or _has_deep_colour(image)
    return True


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM"


@contextlib.contextmanager
def _naming_failures(source: Source) -> Iterator[None]:
    try:
        yield
    except scientific.Stack as error:
        raise UserError(f"The image {source} {error}. With --pages, say {PAGES_HELP}.") from None
    except UnreadableImage as error:
        raise UnreadableImage(source, error.reason) from error
    except Image.DecompressionBombError as error:
        limits = f"{MAX_PIXELS:,} pixels, or {MAX_JPEG:,} for a JPEG"
        raise UnreadableImage(source, f"over the limit of {limits}") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage(source, "damaged, or not in a supported format") from error
    except Exception as error:  # Decoders raise many types on damaged input.
        reason = getattr(error, "strerror", None) or f"truncated or damaged ({error})"
        raise UnreadableImage(source, " ".join(reason.split())) from error


def _open(stream: IO[bytes]) -> ImageFile.ImageFile:
    """`Image.open` would refuse a large JPEG, which can be read at a smaller size."""
    is_jpeg = stream.read(2) == _JPEG
    stream.seek(0)
    image = JpegImagePlugin.JpegImageFile(stream) if is_jpeg else Image.open(stream, "r", _FORMATS)
    if image.width * image.height > (MAX_JPEG if is_jpeg else MAX_PIXELS):
        raise Image.DecompressionBombError
    return image


def _read(stream: IO[bytes], size: int | None, decoding: Decoding) -> Picture:
    start, full = stream.read(132), None
    stream.seek(0)
    if is_dicom(start):
        raster = scientific.read_dicom(stream, decoding.pages)
    elif start.startswith(_TIFF) and not decoding.plain:
        raster = scientific.read_tiff(stream, decoding.pages)
    else:
        raster, full = _read_with_pillow(stream, size)
    image, measured = _in_eight_bits(raster.pixels, decoding)
    width, height = full or image.size
    if raster.orientation in _TURNS:
        image = image.transpose(_TURNS[raster.orientation])
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    if raster.profile and not decoding.plain:
        image = _in_srgb(image, raster.profile)
    if alpha:
        image = image.convert("RGBA")
        image.putalpha(alpha)
        colour = "gray" if decoding.ground == "contrast" and _has_white_marks(image) else "white"
        image = Image.alpha_composite(Image.new("RGBA", image.size, colour), image)
    upright = (height, width) if raster.orientation in range(5, 9) else (width, height)
    image = image if image.mode == "RGB" else image.convert("RGB")
    return Picture(image, upright, measured, raster.patient)


def _read_with_pillow(stream: IO[bytes], size: int | None) -> tuple[Raster, tuple[int, int] | None]:
    """And a JPEG's full size, since it may be read smaller."""
    image, full = _open(stream), None
    if image.format == "JPEG":
        full = image.size
        if image.width * image.height > LARGE_JPEG:
            size = min(size or MAX_JPEG, min(full) // 4)
        if size:
            image.draft(None, (size, size))
    is_deep = _has_deep_colour(image)
    image.load()
    pixels: Image.Image | np.ndarray = np.asarray(image) if image.mode[0] in "IF" else image
    if is_deep:  # Pillow keeps only its high bytes.
        import imagecodecs

        stream.seek(0)
        decode = imagecodecs.png_decode if image.format == "PNG" else imagecodecs.tiff_decode
        pixels = decode(stream.read())[..., : len(image.getbands())]
    return Raster(pixels, _orientation(image), image.info.get("icc_profile")), full


def _has_deep_colour(unloaded: ImageFile.ImageFile) -> bool:
    return any(re.match(r"\W*RGB[AX]?;16", str(tile.args)) for tile in unloaded.tile[:1])


def _in_eight_bits(
    pixels: Image.Image | np.ndarray, decoding: Decoding
) -> tuple[Image.Image, Range | None]:
    if isinstance(pixels, Image.Image):
        return pixels, None
    if pixels.dtype == np.uint8:
        return Image.fromarray(pixels), None
    has_alpha = pixels.shape[2:] in ((2,), (4,))
    colours = pixels[..., :-1] if has_alpha else pixels
    measured = None if decoding.plain else range_of(colours)
    scale = decoding.scale or common_scale([measured], 1 / 16) or bit_depth_scale(colours)
    shown = to_eight_bits(colours, scale)
    if has_alpha:
        shown = np.dstack([shown, to_eight_bits(pixels[..., -1], bit_depth_scale(pixels[..., -1]))])
    return Image.fromarray(shown), measured


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    mode = "CMYK" if image.mode == "CMYK" else "L" if profile[16:20] == b"GRAY" else "RGB"
    transform = _transform(profile, mode)
    return transform.apply(image.convert(mode)) if transform else image


@functools.lru_cache(16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None for a broken profile, and for sRGB's own, which would cost time and change nothing."""
    with contextlib.suppress(ImageCms.PyCMSError, OSError):
        given, srgb = ImageCms.ImageCmsProfile(io.BytesIO(profile)), ImageCms.createProfile("sRGB")
        flags = ImageCms.Flags.NOCACHE  # so that threads can share it
        transform = ImageCms.buildTransform(given, srgb, mode, "RGB", flags=flags)
        probe = Image.frombytes(mode, (1024, 1), np.random.default_rng(0).bytes(4096))
        change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
        return transform if np.abs(change).max() > 1 else None
    return None


def _has_white_marks(image: Image.Image) -> bool:
    red, green, blue, alpha = map(np.asarray, image.split())
    if alpha.min() == 255:
        return False
    is_white = np.minimum(np.minimum(red, green), blue) > _NEARLY_WHITE
    return bool(alpha[is_white].sum() > _SHARE_OF_WHITE_MARKS * alpha.sum())


def _orientation(image: Image.Image) -> int:
    """Reads the one tag. Pillow's `exif_transpose` writes all back, and raises on a bad one."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # of many types, on a block that is not EXIF at all
        return 1


def _bare_png(data: bytes) -> bytes:
    kept, at = [_PNG], len(_PNG)
    while at < len(data):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        kind, checksum = data[at + 4 : at + 8], int.from_bytes(data[end - 4 : end])
        is_orientation = kind == b"eXIf" and zlib.crc32(data[at + 4 : end - 4]) == checksum
        if not kind[:1].islower() or kind == b"tRNS" or is_orientation:
            kept.append(data[at:end])
        at = end
    return b"".join(kept)


def _bare_jpeg(data: bytes) -> bytes:
    kept, at = [_JPEG], len(_JPEG)
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        if data[at + 1] not in _JPEG_METADATA:
            kept.append(data[at:end])
        at = end
    return b"".join([*kept, data[at:]])
