"""Named arrays mean the same in memory and in an .npz file, and none is passed over in silence."""

import numpy as np
import pytest

from wsc_jax.data.sources import DataSpec, load_dataset
from wsc_jax.errors import UserError

FEATURES = np.arange(24.0).reshape(12, 2)
TRUE, NOISY = np.arange(12) % 3, np.arange(12) // 4
IDS = 1036 + np.arange(12)


@pytest.fixture(params=["arrays", "npz"])
def load(request, tmp_path):
    def load(**arrays):
        arrays = {"train_images": FEATURES, **arrays}
        if request.param == "arrays":
            return load_dataset(DataSpec("arrays"), 0, arrays)
        np.savez(tmp_path / "x.npz", **arrays)
        return load_dataset(DataSpec("npz", str(tmp_path / "x.npz")), 0)

    return load


@pytest.mark.parametrize("other", [IDS, 7 * TRUE])
@pytest.mark.parametrize(
    "classes", [{"train_labels": TRUE}, {"class_names": [*"abc"]}, {"sets": np.eye(3)[TRUE] > 0}]
)
def test_an_array_that_is_not_labels_adds_no_class(load, classes, other, caplog):
    dataset = load(**classes, noisy=NOISY, train_ids=other)
    assert len(dataset.class_names) == 3
    assert "train_ids" not in dataset.given
    np.testing.assert_array_equal(dataset.given["noisy"].candidates.argmax(axis=1), NOISY)
    assert "train_ids is not used" in caplog.text


def test_with_only_weak_labels_ids_are_known_and_other_doubts_are_raised(load, caplog):
    assert len(load(noisy=NOISY, train_ids=IDS).class_names) == 3
    assert len(load(noisy=NOISY, second=NOISY.clip(0, 1)).class_names) == 3
    assert "noisy implies 3 classes, and second only 2" in caplog.text
    with pytest.raises(UserError, match=r"annotator implies 15 classes.*add class_names"):
        load(noisy=NOISY, annotator=7 * TRUE)
    with pytest.raises(UserError, match="no train_labels"):
        load(train_ids=IDS, class_names=[*"abc"])


@pytest.mark.parametrize("val", ["val", "valid", "validation"])
def test_a_validation_split_is_kept_apart_even_if_as_long_as_the_training_one(load, val, caplog):
    split = {"images": -FEATURES, "labels": TRUE[::-1], "noisy": NOISY[::-1]}
    dataset = load(train_noisy=NOISY, **{f"{val}_{key}": each for key, each in split.items()})
    assert list(dataset.given) == list(dataset.given_validation) == ["train_noisy"]
    np.testing.assert_array_equal(dataset.validation.inputs[np.arange(12)], -FEATURES)
    np.testing.assert_array_equal(dataset.validation.targets, TRUE[::-1])
    held = dataset.given_validation["train_noisy"].candidates.argmax(axis=1)
    np.testing.assert_array_equal(held, NOISY[::-1])
    assert not caplog.text


def test_every_unused_array_is_named(load, caplog):
    unused = {"x_val": FEATURES, "y_val": TRUE, "test_labels": TRUE, "short": TRUE[1:]}
    unused |= {"floats": NOISY / 1, "column": NOISY[:, None], "one_hot": np.eye(3, dtype=int)[TRUE]}
    assert not load(train_labels=TRUE, **unused).given
    assert all(f" {key} (" in caplog.text for key in unused)


def test_labels_that_count_from_one_get_a_warning(load, caplog):
    load(train_labels=TRUE + 1)
    assert "subtract 1" in caplog.text


def test_arrays_in_memory_may_be_lists_but_not_ragged_or_infinite():
    def load(images):
        return load_dataset(DataSpec("arrays"), 0, {"train_images": images, "train_labels": [1, 0]})

    assert load([[1.0, 2], [3, 4]]).train.inputs[np.array([1])].tolist() == [[3, 4]]
    for images, message in (([[1.0], [2, 3]], "differ in shape"), ([[1], [1e300]], "row 1 holds")):
        with pytest.raises(UserError, match=message):
            load(images)
