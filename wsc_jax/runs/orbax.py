"""Orbax as a run needs it: on one host, quietly, and in a folder of any name."""

import asyncio
import contextlib
import glob
import logging
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from etils import epath

from wsc_jax.files import is_remote
from wsc_jax.runtime import ignoring_late_transfers, sparing_the_root_logger

with sparing_the_root_logger():
    import orbax.checkpoint as ocp

ITEM = "default"  # the subfolder of a step in which Orbax's manager puts the tree
_LATE_WRITE_SECONDS = 10
_PLAIN_PATH = re.compile(r"[\w/.,=+ -]*", re.ASCII)


def save(folder: epath.Path, step: int, tree: Mapping[str, Any], keep: int) -> None:
    """Saves `folder/step`, then removes all but the `keep` newest steps."""
    folder.mkdir(parents=True, exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=keep,
        create=False,
        enable_async_checkpointing=False,
        multiprocessing_options=_alone(),
    )
    with _quietly(), _plainly_named(folder) as plain:
        # In a bucket there are no links. There, a file for each array needs no search.
        handler = _handler(use_ocdbt=not glob.has_magic(str(plain)))
        with ocp.CheckpointManager(plain, options=options, item_handlers=handler) as manager:
            manager.save(step, args=ocp.args.PyTreeSave(tree), force=True)


def restore(step_folder: epath.Path) -> dict[str, Any]:
    # Format 1 has the tree in the step's folder itself.
    path = step_folder / ITEM if (step_folder / ITEM).exists() else step_folder
    with _quietly(), _plainly_named(path) as plain, _merged(plain) as whole:
        readers = ocp.type_handlers.create_type_handler_registry(
            (np.ndarray, _ArrayReader()), (int, _NumberReader())
        )
        handler = _handler(type_handler_registry=readers)
        with ocp.Checkpointer(handler, multiprocessing_options=_alone()) as checkpointer:
            tree = checkpointer.restore(whole)
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, BaseException):
            raise leaf
    return tree


class _ArrayReader(ocp.type_handlers.NumpyHandler):
    """Gives an error in the place of its value. Raised at once, it would close Orbax's event loop
    under the other reads, each of which would then print a traceback."""

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> Sequence[Any]:
        read = super().deserialize
        reads = (read([info], args and [args[n]]) for n, info in enumerate(infos))
        results = await asyncio.gather(*reads, return_exceptions=True)
        return [each if isinstance(each, BaseException) else each[0] for each in results]


class _NumberReader(_ArrayReader, ocp.type_handlers.ScalarHandler):
    pass


def _alone() -> ocp.options.MultiprocessingOptions:
    this_host = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=this_host, active_processes={this_host})


def _handler(**options: Any) -> ocp.PyTreeCheckpointHandler:
    return ocp.PyTreeCheckpointHandler(multiprocessing_options=_alone(), **options)


@contextlib.contextmanager
def _plainly_named(path: epath.Path) -> Iterator[epath.Path]:
    """`path`, or a link to it. Orbax reads a folder's name as a pattern when it looks for files."""
    if is_remote(path) or _PLAIN_PATH.fullmatch(str(path)):
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "link").symlink_to(path)
        yield epath.Path(scratch, "link")


@contextlib.contextmanager
def _merged(path: epath.Path) -> Iterator[epath.Path]:
    """Under a name such as `run [1]`, format 1 left a save's one shard unmerged, though whole."""
    shard = path / "ocdbt.process_0"
    if is_remote(path) or (path / "manifest.ocdbt").exists() or not shard.exists():
        yield path
        return
    with tempfile.TemporaryDirectory() as scratch:
        # The shard's own files take the place of the merged ones.
        for entry in {entry.name: entry for entry in (*path.iterdir(), *shard.iterdir())}.values():
            Path(scratch, entry.name).symlink_to(entry)
        yield epath.Path(scratch)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Orbax's threads log a traceback for each error that they also pass on."""
    orbax_logger = logging.getLogger("absl")
    level, earlier = orbax_logger.level, set(threading.enumerate())
    orbax_logger.setLevel(logging.CRITICAL)
    try:
        with ignoring_late_transfers(), sparing_the_root_logger():
            yield
    except Exception:
        # The first write to fail is raised while the others still run, and they will fail too.
        for thread in set(threading.enumerate()) - earlier:
            if type(thread).__module__.startswith("orbax.") and thread.is_alive():
                thread.join(_LATE_WRITE_SECONDS)
        raise
    finally:
        orbax_logger.setLevel(level)
