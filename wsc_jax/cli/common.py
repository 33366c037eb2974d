"""What every entry point does first and last."""

import argparse
import errno
import logging
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, TextIO

from wsc_jax import runtime
from wsc_jax.errors import TrainingError, UserError


def guarded(command: Callable[[], None]) -> int:
    """Runs a command with its log on stderr. An expected error is one message and a status."""
    logger = logging.getLogger("wsc_jax")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Some dependencies give the root logger a handler of their own.
    try:
        with runtime.ignoring_late_transfers(), warnings.catch_warnings():
            # Pillow warns well below our own limit, which is checked before anything is decoded.
            warnings.filterwarnings("ignore", "Image size .* decompression bomb")
            command()
        sys.stdout.flush()  # Where the output goes to a full disk, that shows only now.
    except (UserError, TrainingError) as error:
        _complain(str(error))
        return error.exit_status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As under `| head`.
        _discard(sys.stdout)
        return 141
    except OSError as error:
        if error.errno is None:  # Not the system's, so it is a library's or ours.
            raise
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cure = "Free some space" if is_full else "Mend that"
        what = f"use {error.filename}" if error.filename else "go on"
        _complain(f"Cannot {what}: {error.strerror}. {cure}, then run the same command again.")
        return TrainingError.exit_status if is_full else UserError.exit_status
    finally:
        logger.removeHandler(handler)
        logger.propagate = True
    return 0


def _complain(message: str) -> None:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"error: {message}\n")):
        try:
            print(text, end="", file=stream, flush=True)
        except OSError:  # The terminal has hung up, or the disk is full.
            _discard(stream)


def _discard(stream: TextIO) -> None:
    """Python's last flush must not fail again, and change the status."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def printable(line: str) -> str:
    """Escapes what could act on the terminal, and what its encoding lacks."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    escaped = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def start_jax() -> None:
    runtime.tune_cpu_backend()
    runtime.enable_compilation_cache()


def add_config_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        required=True,
        metavar="FILE[:VARIANT]",
        help="a recipe, such as configs/digits_nll.py, or a run's config.json; change a key with "
        "--config.KEY=VALUE",
    )


def add_own_code_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        dest="own_code",
        metavar="FILE[:VARIANT]",
        help="for a run with a method or backbone of your own, the Python file that registers it. "
        "The file is executed; the settings are still the run's",
    )


def register_own_code(args: argparse.Namespace) -> None:
    """Runs the file that the user named. A run folder never names one."""
    if args.own_code:
        from wsc_jax.config import load_config

        load_config(args.own_code)


def open_model(args: argparse.Namespace) -> Any:
    """`load_run` of `args.run`, which loads the trainer only for a folder that it trained."""
    start_jax()
    register_own_code(args)
    from wsc_jax.fit.model import FittedRun
    from wsc_jax.store.folder import RunFolder, holds_a_fit

    if holds_a_fit(run := RunFolder(args.run)):
        return FittedRun(run)
    from wsc_jax.experiment import load_run

    return load_run(args.run)


def add_max_error_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--max-error",
        type=float,
        metavar="SHARE",
        help="accept only the answers so confident that at most this share of them is wrong, such "
        "as 0.02",
    )


def config_from_args(args: argparse.Namespace) -> Any:
    """The config of `args.config`, changed by the arguments in `args.overrides`."""
    from wsc_jax.config import load_config
    from wsc_jax.config.overrides import apply_overrides, parse_overrides

    overrides = parse_overrides(args.overrides)
    config = load_config(args.config)
    apply_overrides(config, overrides)
    return config


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()
