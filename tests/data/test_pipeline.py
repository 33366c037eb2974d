import numpy as np
import pytest

from wsc_jax.data.images import ImageFiles
from wsc_jax.data.pipeline import Share, ordered_batches, training_batches
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels

INPUTS = np.arange(22, dtype=np.uint8).reshape(22, 1, 1, 1)
LABELS = WeakLabels.from_classes(np.arange(22) % 4 - 1, 3)


def rows(share=Share(4), seed=0, start=0, stop=15):  # noqa: B008
    return np.array(
        [b["index"] for b in training_batches(INPUTS, LABELS, share, seed, start, stop)]
    )


def test_a_batch_holds_its_rows_inputs_and_weak_labels_and_nothing_else():
    for batch in training_batches(INPUTS, LABELS, Share(4), 0, 0, 7):
        index = batch.pop("index")
        expected = {"inputs": INPUTS[index], **LABELS.take(index)._asdict()}
        np.testing.assert_equal(batch, expected)
        assert batch["inputs"].dtype == np.uint8


def test_each_epoch_is_a_new_shuffle_without_repeats():
    epochs = rows().reshape(3, 20)
    assert [len(set(epoch)) for epoch in epochs] == [20] * 3
    assert len({tuple(epoch) for epoch in [*epochs, rows(seed=1, stop=5).ravel()]}) == 4


def test_a_batch_depends_on_neither_the_starting_step_nor_the_number_of_hosts():
    whole = rows()
    np.testing.assert_array_equal(rows(start=7), whole[7:])
    np.testing.assert_array_equal(np.hstack([rows(Share(4, host, 2)) for host in (0, 1)]), whole)


def test_evaluation_covers_every_row_in_order_on_every_pass():
    hosts = [ordered_batches(INPUTS, Share(8, host, 2)) for host in (0, 1)]
    for _ in range(2):
        seen = np.hstack([[batch["inputs"].ravel() for batch in host()] for host in hosts])
        assert seen.ravel().tolist() == [*range(22), 21, 21]


def test_an_unreadable_image_is_named(tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(UserError, match=r"empty\.png"):
        list(ordered_batches(ImageFiles([tmp_path / "empty.png"], 8), Share(2))())
