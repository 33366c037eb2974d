"""Orbax as a run needs it: on one host, quietly, and in a folder of any name."""

import asyncio
import contextlib
import glob
import logging
import re
import shutil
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
from wsc_jax.store.upgrade import checkpoint_parts

with sparing_the_root_logger():
    import orbax.checkpoint as ocp

ITEM = "default"  # the subfolder of a step in which Orbax's manager puts the tree
UNFINISHED = ".orbax-checkpoint-tmp"  # in the name of a save that is under way
_LATE_WRITE_SECONDS = 10
# Orbax refuses "**", takes a backslash for a separator, and needs a name that is valid Unicode.
_UNUSABLE_NAME = re.compile(r"\*\*|\\|[\ud800-\udfff]")


def save(folder: epath.Path, step: int, tree: Mapping[str, Any], keep: int) -> None:
    """Saves `folder/step`, then removes all but the `keep` newest steps."""
    folder.mkdir(parents=True, exist_ok=True)
    if _has_unusable_name(folder):
        return _save_elsewhere_first(Path(folder), step, tree, keep)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=keep,
        create=False,
        enable_async_checkpointing=False,
        multiprocessing_options=_alone(),
    )
    with _quietly():
        # To merge a save's parts, Orbax reads the folder's name as a pattern. A file for each
        # array needs no merging.
        handler = _handler(use_ocdbt=not glob.has_magic(str(folder)))
        with ocp.CheckpointManager(folder, options=options, item_handlers=handler) as manager:
            manager.save(step, args=ocp.args.PyTreeSave(tree), force=True)


def _save_elsewhere_first(folder: Path, step: int, tree: Mapping[str, Any], keep: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        save(epath.Path(scratch), step, tree, keep)
        unfinished = shutil.copytree(Path(scratch, str(step)), folder / f"{step}{UNFINISHED}")
    unfinished.rename(folder / str(step))
    for old in sorted(int(path.name) for path in folder.iterdir() if path.name.isdecimal())[:-keep]:
        shutil.rmtree(folder / str(old))


def restore(step_folder: epath.Path) -> dict[str, Any]:
    with (
        _quietly(),
        _readable(checkpoint_parts(step_folder, ITEM)) as whole,
        ocp.Checkpointer(_handler(), multiprocessing_options=_alone()) as checkpointer,
    ):
        tree = checkpointer.restore(whole)
    for leaf in jax.tree.leaves(tree):
        if isinstance(leaf, BaseException):
            raise leaf
    return tree


class _Arrays(ocp.type_handlers.NumpyHandler):
    """Lets every read or write end before an error is raised. Raised at once, it would close
    Orbax's event loop under the others, each of which would then print a traceback."""

    async def _background_serialize(self, values: Any, infos: Any, args: Any = None) -> None:
        write = super()._background_serialize
        writes = (write([v], [i], [a]) for v, i, a in zip(values, infos, args, strict=True))
        for error in filter(None, await asyncio.gather(*writes, return_exceptions=True)):
            raise error

    async def deserialize(self, infos: Sequence[Any], args: Any = None) -> Sequence[Any]:
        """Gives an error in the place of its value, since all handlers read in one loop."""
        read = super().deserialize
        reads = (read([info], args and [args[n]]) for n, info in enumerate(infos))
        results = await asyncio.gather(*reads, return_exceptions=True)
        return [each if isinstance(each, BaseException) else each[0] for each in results]


class _Numbers(_Arrays, ocp.type_handlers.ScalarHandler):
    pass


def _alone() -> ocp.options.MultiprocessingOptions:
    this_host = jax.process_index()
    return ocp.options.MultiprocessingOptions(primary_host=this_host, active_processes={this_host})


def _handler(**options: Any) -> ocp.PyTreeCheckpointHandler:
    kinds = (np.ndarray, _Arrays()), (int, _Numbers())
    return ocp.PyTreeCheckpointHandler(
        type_handler_registry=ocp.type_handlers.create_type_handler_registry(*kinds),
        multiprocessing_options=_alone(),
        **options,
    )


def _has_unusable_name(path: epath.Path) -> bool:
    return not is_remote(path) and bool(_UNUSABLE_NAME.search(Path(path).as_posix()))


@contextlib.contextmanager
def _readable(parts: Sequence[epath.Path]) -> Iterator[epath.Path]:
    """The one folder, or a copy of all that Orbax can read."""
    if len(parts) == 1 and not _has_unusable_name(parts[0]):
        yield parts[0]
        return
    with tempfile.TemporaryDirectory() as scratch:
        for source in parts:
            shutil.copytree(source, scratch, dirs_exist_ok=True)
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
