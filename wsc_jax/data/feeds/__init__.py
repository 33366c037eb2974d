"""Batches from one pure order: streamed by tf.data, or held on the devices."""

from wsc_jax.data.feeds.base import Feed
from wsc_jax.data.feeds.device import DeviceFeed
from wsc_jax.data.feeds.streamed import StreamedFeed

__all__ = ["DeviceFeed", "Feed", "StreamedFeed"]
