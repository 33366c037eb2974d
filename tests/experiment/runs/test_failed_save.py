"""A save has several writers, and on a full disk they fail one after another."""

import asyncio

import numpy as np
import pytest
from etils import epath

from wsc_jax.experiment.runs import orbax


def test_a_write_that_fails_late_is_waited_for_and_logs_nothing(tmp_path, monkeypatch, caplog):
    handlers, ended = orbax.ocp.type_handlers, []

    async def failing(handler, *_, **__):
        await asyncio.sleep(0.5 * isinstance(handler, handlers.ScalarHandler))
        ended.append(handler)
        raise ValueError("the disk is full")

    monkeypatch.setattr(handlers.NumpyHandler, "_background_serialize", failing)
    with pytest.raises(ValueError, match="disk is full"):
        orbax.save(epath.Path(tmp_path), 0, {"a": np.ones(2), "b": 1}, keep=1)
    assert len(ended) == 2
    assert "disk is full" not in caplog.text


def test_no_write_is_left_pending_when_another_has_failed(tmp_path, monkeypatch):
    """TensorStore would tell a closed event loop that it has ended, and print a traceback."""
    ended = []

    async def failing(handler, value, *_):
        await asyncio.sleep(float(value[0]))
        ended.append(float(value[0]))
        raise ValueError("the disk is full")

    monkeypatch.setattr(orbax.ocp.type_handlers.NumpyHandler, "_open_and_write", failing)
    with pytest.raises(ValueError, match="disk is full"):
        orbax.save(epath.Path(tmp_path), 0, {"a": np.zeros(1), "b": np.full(1, 0.25)}, keep=1)
    assert ended == [0, 0.25]
