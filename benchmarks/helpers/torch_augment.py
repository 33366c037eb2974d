"""The CIFAR recipes' three views as a PyTorch data set makes them: with Pillow, image by image.

This is the other side of the speed comparison, and the tests' reference for every operation.
"""

import math

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from wsc_jax.data.augment import Augmentation
from wsc_jax.data.augment.geometry import GREY
from wsc_jax.data.augment.operations import Op
from wsc_jax.data.augment.policies import CIFAR10_POLICY


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


OPERATIONS = {
    Op.IDENTITY: lambda image, _: image,
    Op.SHEAR_X: lambda image, slope: _affine(image, 1, slope, 0, 0, 1, 0),
    Op.SHEAR_Y: lambda image, slope: _affine(image, 1, 0, 0, slope, 1, 0),
    Op.TRANSLATE_X: lambda image, share: _affine(image, 1, 0, share * image.width, 0, 1, 0),
    Op.TRANSLATE_Y: lambda image, share: _affine(image, 1, 0, 0, 0, 1, share * image.height),
    Op.ROTATE: lambda image, degrees: image.rotate(degrees),
    Op.INVERT: lambda image, _: ImageOps.invert(image),
    Op.AUTOCONTRAST: lambda image, _: ImageOps.autocontrast(image),
    Op.EQUALIZE: lambda image, _: ImageOps.equalize(image),
    Op.SOLARIZE: ImageOps.solarize,
    Op.POSTERIZE: lambda image, bits: ImageOps.posterize(image, int(bits)),
    Op.BRIGHTNESS: lambda image, factor: ImageEnhance.Brightness(image).enhance(factor),
    Op.CONTRAST: lambda image, factor: ImageEnhance.Contrast(image).enhance(factor),
    Op.COLOR: lambda image, factor: ImageEnhance.Color(image).enhance(factor),
    Op.SHARPNESS: lambda image, factor: ImageEnhance.Sharpness(image).enhance(factor),
}


def magnitude(op: Op, level: int, sign: int) -> float:
    """What an AutoAugment level from 0 to 9 means for `op`."""
    if op in (Op.SHEAR_X, Op.SHEAR_Y):
        return sign * level * 0.3 / 9
    if op in (Op.TRANSLATE_X, Op.TRANSLATE_Y):
        return sign * level * 150 / 331 / 9
    if op == Op.ROTATE:
        return sign * level * 30 / 9
    if op == Op.SOLARIZE:
        return 256 - level * 256 / 9
    if op == Op.POSTERIZE:
        return round(8 - level * 4 / 9)
    return 1 + sign * level / 10


def _weak(spec: Augmentation, pixels: np.ndarray, rng: np.random.Generator) -> Image.Image:
    height, width, _ = pixels.shape
    pad = spec.pad if spec.crop == "pad" else 0
    top, left = rng.integers(2 * pad + 1, size=2).tolist()
    padded = np.pad(pixels, ((pad, pad), (pad, pad), (0, 0)), mode="reflect")
    image = Image.fromarray(padded).crop((left, top, left + width, top + height))
    return ImageOps.mirror(image) if spec.flip and rng.random() < 0.5 else image


def _erase_random(pixels: np.ndarray, rng: np.random.Generator) -> None:
    height, width, _ = pixels.shape
    for _ in range(10):
        area = rng.uniform(0.02, 0.33) * height * width
        ratio = math.exp(rng.uniform(math.log(0.3), math.log(3.3)))
        tall, wide = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if tall <= height and wide <= width:
            top, left = rng.integers(height - tall + 1), rng.integers(width - wide + 1)
            pixels[top : top + tall, left : left + wide] = GREY
            return


def _strong(spec: Augmentation, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    image = _weak(spec, source, rng)
    if spec.policy == "autoaugment":
        for op, probability, level in CIFAR10_POLICY[rng.integers(len(CIFAR10_POLICY))]:
            if rng.random() < probability:
                image = OPERATIONS[op](image, magnitude(op, level, 1 if rng.random() < 0.5 else -1))
    pixels = np.array(image)
    if spec.erase == "random" and rng.random() < 0.5:
        _erase_random(pixels, rng)
    elif spec.erase == "cutout":
        top, left = rng.integers(pixels.shape[:2]) - spec.cutout // 2
        pixels[max(top, 0) : top + spec.cutout, max(left, 0) : left + spec.cutout] = 0
    return pixels


def make_views(spec: Augmentation, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One weak and two strong views of uint8 [B, H, W, 3] images: float32 [3, B, H, W, 3]."""
    extras = spec.jitter or spec.noise or spec.dropout or not spec.cutout
    if spec.crop == "resized" or spec.policy == "randaugment" or extras:
        raise ValueError(f"Only the CIFAR recipes' augmentation is implemented here, not {spec}.")
    views = np.empty((3, *images.shape), np.float32)
    for row, pixels in enumerate(images):
        views[0, row] = np.asarray(_weak(spec, pixels, rng))
        views[1, row] = _strong(spec, pixels, rng)
        views[2, row] = _strong(spec, pixels, rng)
    return views
