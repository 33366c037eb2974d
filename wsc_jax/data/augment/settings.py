"""The `augment.*` settings, and which inputs they suit."""

import dataclasses

from wsc_jax.errors import UserError, check_choice, check_range

_IMAGE_ONLY = {"crop": "none", "flip": False, "policy": "none", "erase": "none", "jitter": 0}


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """How views are made. The defaults change nothing.

    A weak view is a crop and a flip. A strong view draws its own, then goes through `policy`,
    `jitter`, `erase`, `noise` and `dropout`, in that order.
    """

    # "pad" shifts the image; "resized" scales a random box, 8% to 100% of the area, to `size`.
    crop: str = "none"
    # Pixels of reflect padding for crop="pad".
    pad: int = 4
    # Side of the views and of the evaluation crop for crop="resized"; 0 keeps the input's size.
    size: int = 0
    # Mirror half of the views left to right.
    flip: bool = False
    # "autoaugment" is the CIFAR-10 policy; "randaugment" draws operations and their magnitudes.
    policy: str = "none"
    # Operations per view for policy="randaugment".
    randaugment_ops: int = 3
    # "random" greys out 2% to 33% of the area in half of the views; "cutout" a square in all.
    erase: str = "none"
    # Side in pixels of the black square; 0 gives a grey one of random side, up to half the image.
    cutout: int = 16
    # Strength of a smooth warp: 1 is up to 15 degrees, 10% zoom and a shift of 1/8 of the side.
    jitter: float = 0.0
    # Gaussian standard deviation: a share of the 0..255 range for images, absolute for vectors.
    noise: float = 0.0
    # Share of pixels or features set to zero; vectors are then rescaled by 1 / (1 - dropout).
    dropout: float = 0.0

    def __post_init__(self) -> None:
        check_choice("augment.crop", self.crop, ("none", "pad", "resized"))
        check_choice("augment.policy", self.policy, ("none", "autoaugment", "randaugment"))
        check_choice("augment.erase", self.erase, ("none", "random", "cutout"))
        check_range("augment.pad", self.pad, 0)
        check_range("augment.size", self.size, 0)
        check_range("augment.randaugment_ops", self.randaugment_ops, 1)
        check_range("augment.cutout", self.cutout, 0)
        check_range("augment.jitter", self.jitter, 0, 4)
        check_range("augment.noise", self.noise, 0)
        check_range("augment.dropout", self.dropout, 0, 0.99)

    def check_input(self, shape: tuple[int, ...]) -> None:
        """Raises `UserError` unless these settings suit an example of `shape`: [F] or [H, W, C]."""
        if len(shape) == 1:
            self._check_vector()
        elif len(shape) == 3 and shape[2] in (1, 3):
            self._check_image(shape[0], shape[1])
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
        if self.crop == "resized" and self.size > side:
            raise UserError(
                f"augment.size is {self.size}, but {images}. "
                f"Load larger images, or set it to {side} or less."
            )
        if self.crop == "resized" and self.size:
            side = self.size
        if self.erase == "cutout" and self.cutout > side:
            raise UserError(
                f"augment.cutout is {self.cutout}, wider than the {side}-pixel views. "
                f"Set it to about {side // 2}."
            )
