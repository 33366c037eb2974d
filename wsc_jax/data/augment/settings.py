"""The `augment.*` settings, and which inputs they suit."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Annotated, Any

from wsc_jax.errors import UserError, check_choice
from wsc_jax.section import Count, Part, Section

POLICIES = (
    *("none", "autoaugment", "autoaugment_imagenet", "randaugment"),
    *("colour", "colour_solarise"),
)
MOST_PIXEL_VALUES = 32 * 32 * 3  # of an image whose neighbours are found by its pixels
_IMAGE_ONLY = {
    **{"crop": "none", "flip": False, "weak_colour": False},
    **{"policy": "none", "erase": "none", "jitter": 0},
}


class Augmentation(Section, name="augment"):
    """How views are made. The defaults change nothing.

    A weak view is a crop and a flip. A strong view draws its own, then goes through `policy`,
    `jitter`, `erase`, `noise` and `dropout`, in that order.
    """

    # "pad" shifts the image; "resized" scales a random box to `size`; "window" cuts out `size`.
    crop: str = "none"
    # Pixels of reflect padding for crop="pad".
    pad: int = 4
    # Side of the views and of the evaluation crop for "resized" and "window"; 0 is the input's.
    size: int = 0
    # Mirror half of the views left to right.
    flip: bool = False
    # "autoaugment" is the CIFAR-10 policy; "randaugment" draws operations and their magnitudes;
    # "colour" is SimCLR's colour distortion.
    policy: str = "none"
    # Operations per view for policy="randaugment".
    randaugment_ops: Count = 3
    # "random" greys out 2% to 33% of the area in half of the views; "cutout" a square in all.
    erase: str = "none"
    # Side in pixels of the black square; 0 gives a grey one of random side, up to half the image.
    cutout: int = 16
    # Strength of a smooth warp: 1 is up to 15 degrees, 10% zoom and a shift of 1/8 of the side.
    jitter: Annotated[float, 0, 4] = 0.0
    # Gaussian standard deviation: a share of the 0..255 range for images, absolute for vectors.
    noise: float = 0.0
    # Share of pixels or features set to zero; vectors are then rescaled by 1 / (1 - dropout).
    dropout: Part = 0.0
    # The smallest box for crop="resized", as a share of the area.
    least_area: Annotated[float, 0.001, 1] = 0.08
    # Give the weak views the colour distortion.
    weak_colour: bool = False
    # With a policy, give a method whose authors have views of their own those.
    own_views: bool = False
    # Make a method's last strong view from one of this many nearest examples; 0 is from itself.
    neighbours: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("augment.crop", self.crop, ("none", "pad", "resized", "window"))
        check_choice("augment.policy", self.policy, POLICIES)
        check_choice("augment.erase", self.erase, ("none", "random", "cutout"))

    @property
    def cropped_side(self) -> int:
        """The side of every view, or 0 if they keep the input's shape."""
        return self.size if self.crop in ("resized", "window") else 0

    def changed(self, keys: Mapping[str, Any]) -> "Augmentation":
        """These settings with other `keys`, for views of the same size."""
        for key in keys:
            check_choice("A key of the method's own views", key, vars(self))
        return dataclasses.replace(self, **{"size": self.cropped_side, **keys})

    def check_input(self, shape: tuple[int, ...]) -> None:
        """Raises `UserError` unless these settings suit an example of `shape`: [F] or [H, W, C]."""
        if len(shape) == 1:
            self._check_vector()
        elif len(shape) == 3 and shape[2] in (1, 3):
            self._check_image(shape[0], shape[1])
            if self.neighbours and math.prod(shape) > MOST_PIXEL_VALUES:
                raise UserError(
                    "augment.neighbours compares the inputs themselves, so it needs feature "
                    "vectors or images of at most 32x32 pixels. Set model.frozen, or set it to 0."
                )
        else:
            raise UserError(
                f"An example has shape {shape}, but must be a feature vector or an image of "
                "shape (height, width, 1 or 3)."
            )

    def _check_vector(self) -> None:
        fixes = [
            f"augment.{name}={off}"
            for name, off in _IMAGE_ONLY.items()
            if getattr(self, name) != off
        ]
        if fixes:
            raise UserError(
                "The inputs are feature vectors, which only augment.noise and augment.dropout "
                f"apply to. Set {', '.join(fixes)}."
            )

    def _check_image(self, height: int, width: int) -> None:
        side = min(height, width)
        images = f"the images are {height}x{width}"
        if self.crop == "pad" and self.pad >= side:
            raise UserError(f"augment.pad is {self.pad}, but {images}. Set it below {side}.")
        if self.cropped_side > side:
            raise UserError(
                f"augment.size is {self.size}, but {images}. "
                f"Load larger images, or set it to {side} or less."
            )
        side = self.cropped_side or side
        if self.erase == "cutout" and self.cutout > side:
            raise UserError(
                f"augment.cutout is {self.cutout}, wider than the {side}-pixel views. "
                f"Set it to about {side // 2}."
            )
