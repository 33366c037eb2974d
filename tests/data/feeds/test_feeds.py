import jax
import jax.numpy as jnp
import numpy as np
import pytest

from wsc_jax.data.feeds import DeviceFeed, StreamedFeed
from wsc_jax.data.feeds.base import Share, draw, every_row, order
from wsc_jax.errors import UserError
from wsc_jax.images.files import ImageFiles
from wsc_jax.labels import WeakLabels

INPUTS = np.arange(22, dtype=np.uint8).reshape(22, 1, 1, 1)
LABELS = WeakLabels.from_classes(np.arange(22) % 4 - 1, 3)

both_feeds = pytest.mark.parametrize("kind", [DeviceFeed, StreamedFeed])


def echo(state, batch):
    return state + 1, batch


def echo_with_a_convolution(state, batch):
    one = jnp.ones((1, 1, 1))
    return state + jax.lax.conv(one, one, (1,), "VALID").sum().astype(int), batch


def batches(feed, start, stop, step=echo):
    """Those that reach the step, taken as many at a time as the feed allows."""
    state = feed.placement.replicate(np.int32(start))
    advance, seen = feed.compile(step, state, start, stop), []
    while start < stop:
        count = min(feed.most_steps, stop - start, 5 - start % 5)
        state, outputs = advance(state, start, count)
        outputs = jax.device_get(outputs)
        if outputs["index"].ndim == 1:
            seen.append(outputs)
        else:
            seen += [{name: each[n] for name, each in outputs.items()} for n in range(count)]
        start += count
    assert state == stop
    return seen


@pytest.mark.slow
@both_feeds
@pytest.mark.parametrize("step", [echo, echo_with_a_convolution])
@pytest.mark.parametrize("start", [0, 7])
def test_a_batch_holds_its_rows_inputs_and_weak_labels_and_nothing_else(kind, step, start):
    wanted = np.vstack([order(3, epoch, 22, 4) for epoch in range(3)])[start:14]
    for batch, index in zip(
        batches(kind(INPUTS, LABELS, 4, 3), start, 14, step), wanted, strict=True
    ):
        expected = {"inputs": INPUTS[index], **LABELS.take(index)._asdict(), "index": index}
        np.testing.assert_equal(batch, expected)
        assert batch["inputs"].dtype == np.uint8


@pytest.mark.parametrize(("step", "most"), [(echo, 64), (echo_with_a_convolution, 1)])
def test_a_cpu_takes_many_steps_in_a_dispatch_unless_they_convolve(step, most):
    feed = DeviceFeed(INPUTS, LABELS, 4)
    batches(feed, 0, 1, step)
    assert feed.most_steps == most


def test_each_epoch_is_a_new_shuffle_without_repeats():
    epochs = [order(0, epoch, 22, 4).ravel() for epoch in range(3)]
    assert [len(set(epoch)) for epoch in epochs] == [20] * 3
    assert len({tuple(epoch) for epoch in [*epochs, order(1, 0, 22, 4).ravel()]}) == 4


def test_a_draw_follows_its_weights_to_within_one_and_is_new_each_epoch():
    weights = np.array([0, 1, 2.5, 0, 0.5, 6])
    draws = [draw(0, epoch, weights, (5, 7)) for epoch in range(200)]
    counts = np.array([np.bincount(each.ravel(), minlength=6) for each in draws])
    assert np.abs(counts - 3.5 * weights).max() < 1
    np.testing.assert_allclose(counts.mean(axis=0), 3.5 * weights, atol=0.1)
    assert len({each.tobytes() for each in draws}) == 200
    assert np.bincount(draw(0, 0, np.zeros(3), (2, 3)).ravel()).tolist() == [2, 2, 2]


def test_the_hosts_shares_make_up_each_batch():
    feed, seen = StreamedFeed(INPUTS, LABELS, 4), []
    for host in (0, 1):
        feed.share = Share(host, 2)
        seen.append([batch["index"] for batch in feed.host_batches(0, 5)])
    np.testing.assert_array_equal(np.hstack(seen), order(0, 0, 22, 4))


@both_feeds
def test_evaluation_covers_every_row_in_order_on_every_pass(kind):
    feed = kind(INPUTS, LABELS, 8)
    for _ in range(2):
        assert np.ravel(list(feed.in_order(INPUTS))).tolist() == [*range(22), 21, 21]


@both_feeds
def test_an_unreadable_image_is_named(kind, tmp_path):
    (tmp_path / "empty.png").touch()
    with pytest.raises(UserError, match=r"empty\.png"):
        list(kind.read(ImageFiles([tmp_path / "empty.png"], 8), every_row(1, 2)))
