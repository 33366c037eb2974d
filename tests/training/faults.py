"""Things that go wrong in a training process. They count events, so each strikes at one moment."""

import itertools
import json
import os
import resource
import signal
import sys

import jax
import psutil

from wsc_jax.data.feeds import StreamedFeed
from wsc_jax.errors import UserError
from wsc_jax.experiment import train
from wsc_jax.experiment.runs.checkpoint import Checkpoints
from wsc_jax.training import hosts, loop
from wsc_jax.training.progress import ShowProgress

FILE_EVENTS = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")


def _after_steps(count, action):
    """Acts once this process has taken `count` steps, after the signals have been looked at."""
    glance = ShowProgress.glance

    def glance_and_act(self, training):
        glance(self, training)
        if training.step == self._start + count:
            action()

    ShowProgress.glance = glance_and_act
    loop.SECONDS_A_DISPATCH_ON_CPU = 0  # One step at a time, so that no count is passed over.


def _kill_at_event(count, is_counted):
    seen = itertools.count(1)

    def hook(event, args):
        if is_counted(event, args) and next(seen) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def signal_after_steps(count, number):
    _after_steps(count, lambda: os.kill(os.getpid(), number))


def hang_up_after_steps(count):
    """As when a terminal goes: the signal, and output that can no longer be written."""

    def hang_up():
        reader, writer = os.pipe()
        os.close(reader)
        for stream in (1, 2):
            os.dup2(writer, stream)
        os.kill(os.getpid(), signal.SIGHUP)

    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    _after_steps(count, hang_up)


def hang_up_under_nohup(count):
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    signal_after_steps(count, signal.SIGHUP)


def cache_in(folder):
    jax.config.update("jax_compilation_cache_dir", str(folder))


def kill_at_file_operation(count, workdir):
    _kill_at_event(count, lambda event, args: event in FILE_EVENTS and workdir in str(args[0]))


def kill_while_saving(count):
    """Dies before the `count`th change to a checkpoint that is not yet whole."""

    def is_counted(event, args):
        is_change = event in FILE_EVENTS and (event != "open" or "w" in str(args[1]))
        return is_change and "orbax-checkpoint-tmp" in str(args[0])

    _kill_at_event(count, is_counted)


def kill_while_removing(count):
    """Dies before removing the `count`th file of an old checkpoint."""
    trees = [""]

    def is_counted(event, args):
        if event == "shutil.rmtree":
            trees.append(os.path.basename(args[0]))
        return event == "os.remove" and trees[-1].isdecimal()

    _kill_at_event(count, is_counted)


def limit_files_from_step(step, size):
    """From the save of `step` on, the system refuses to let a file grow past `size`."""
    save = Checkpoints.save

    def save_with_limit(self, checkpoint):
        if checkpoint.step == step:
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
        save(self, checkpoint)

    Checkpoints.save = save_with_limit


def leave_soon():
    hosts.SECONDS_TO_LEAVE = 1.0


def fail_alone_after_steps(count):
    def fail():
        raise UserError("An image is unreadable.")

    leave_soon()
    _after_steps(count, fail)


def shift_labels():
    """As if this host's copy of the data had one other label."""
    corrupt = train.corrupt

    def shifted(*args):
        labels, kind = corrupt(*args)
        labels.candidates[7] = labels.candidates[7][[*range(1, 10), 0]]
        return labels, kind

    train.corrupt = shifted


def watch(report):
    """No fault: writes down the rows that this host trains on, and the addresses of its sockets."""
    batches, seen = StreamedFeed.host_batches, {"rows": [], "addresses": []}

    def watched(*args):
        for batch in batches(*args):
            seen["rows"].append(batch["index"].tolist())
            for link in psutil.Process().net_connections("inet"):
                seen["addresses"] += [end.ip for end in (link.laddr, link.raddr) if end]
            report.write_text(json.dumps(seen))
            yield batch

    StreamedFeed.host_batches = watched
