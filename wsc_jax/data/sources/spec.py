"""Which data set to load, and how much of it."""

from wsc_jax.errors import check_choice
from wsc_jax.section import Count, Section

NAMES = (
    *("digits", "fashion_mnist", "idx", "npz", "mat", "parquet", "arrays", "folder"),
    *("cifar10", "cifar100", "cifar10n", "cifar100n"),
    *("cub200", "cars196", "dogs120", "fgvc100", "clothing1m", "voc2007"),
)
TFDS_PREFIX = "tfds:"
# The words by which Hugging Face's `datasets` knows a split.
SPLIT_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "val", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}


class DataSpec(Section, name="data"):
    name: str = "digits"  # one of NAMES, or "tfds:" and a name in TFDS
    dir: str = ""  # the TFDS folder, or the data set's own folder or file; "" is its default
    train_size: int = 0  # use only this many of the first training rows; 0 is all
    test_size: int = 0  # the same for the test rows
    image_size: Count = 256  # side at which image files are loaded
    validation_size: int = 0  # training rows held out, with their weak labels
    label_file: str = ""  # CIFAR-N's .pt file
    feed: str = "auto"  # "tf_data" streams the batches, and "device" holds every example there
    crop: str = "centre"  # of an image file: its "centre" square, or the "whole", squeezed to one
    balanced_size: int = 0  # draw this many training rows, an equal share a class at most; 0 is all
    label_column: str = ""  # of a Parquet or TFDS data set; "" is its usual one

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.name.startswith(TFDS_PREFIX):
            check_choice("data.name", self.name, (*NAMES, f"{TFDS_PREFIX}NAME"))
        check_choice("data.feed", self.feed, ("auto", "tf_data", "device"))
        check_choice("data.crop", self.crop, ("centre", "whole"))

    def size_of(self, split: str) -> int:
        """The most rows to read of a split; 0 is all."""
        return {"train": self.train_size, "test": self.test_size}.get(split, 0)


def rows_to_use(available: int, size: int) -> int:
    """How many rows a `train_size` or `test_size` leaves."""
    return min(size or available, available)


def numbered_classes(count: int) -> tuple[str, ...]:
    """Names for classes that have none. Bare numbers would pass them off as the digits."""
    return tuple(f"class_{number}" for number in range(count))
