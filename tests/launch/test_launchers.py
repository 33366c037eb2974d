"""The launchers, against stand-ins for python, gcloud, srun and scontrol."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
AWKWARD = [
    '--workdir=my runs/it\'s "here"',
    "--config.data.dir=$(touch ran) `touch ran`; touch ran",
    "--config.model.hidden=(8, 8)",
    "*",
    "",
    "two\nlines \\ $HOME",
]
PRELUDE = """import json, os, signal, subprocess, sys, time
args = sys.argv[1:]
def record():
    with open(os.environ["CALLS"], "a") as calls:
        calls.write(json.dumps([os.path.basename(sys.argv[0]), *args]) + "\\n")
"""


class Machine:
    def __init__(self, folder):
        self.folder = folder
        (folder / "bin").mkdir()
        (folder / "calls").touch()
        self.environment = {
            "PATH": f"{folder / 'bin'}:/usr/bin:/bin",
            "CALLS": str(folder / "calls"),
            "SLURM_JOB_ID": "42",
            "GRACE_SECONDS": "1",
        }

    def stand_in(self, name, code="record()"):
        path = self.folder / "bin" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#!{sys.executable} -S\n{PRELUDE}{code}\n")
        path.chmod(0o755)

    def python(self, code):
        asks_port = 'if args[0] == "-c": sys.exit(exec(args[1]))\n'
        self.stand_in("python", f"{asks_port}id = int(args[4].split('=')[1])\n{code}")

    def start(self, script, *args):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [ROOT / "launch" / script, *args]
        return subprocess.Popen(command, cwd=self.folder, env=self.environment, text=True, **pipes)

    def run(self, script, *args):
        process = self.start(script, *args)
        # The pipes close only when no process that it started is left.
        self.stdout, self.stderr = process.communicate(timeout=120)
        assert not list(self.folder.rglob("ran"))
        return process.returncode

    def calls(self, name):
        calls = map(json.loads, (self.folder / "calls").read_text().splitlines())
        return [call[1:] for call in calls if call[0] == name]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_shellcheck_finds_nothing():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shellcheck = shutil.which("shellcheck", path=path)
    if not shellcheck:
        pytest.skip("needs shellcheck")
    subprocess.run([shellcheck, *(ROOT / "launch").iterdir()], check=True)


@pytest.mark.parametrize(
    "command",
    ["local.sh", "local.sh 0", "local.sh --config=a.py", "tpu_pod.sh pod --config=a.py --x"],
)
def test_bad_arguments_print_the_usage(machine, command):
    machine.stand_in("gcloud")
    assert machine.run(*command.split()) == 2
    assert machine.stderr.startswith("usage:")


def test_local_starts_each_process_with_the_arguments_unchanged(machine):
    machine.python("record()")
    assert machine.run("local.sh", "3", *AWKWARD) == 0
    calls = sorted(machine.calls("python"))
    coordinator = calls[0][2]
    assert coordinator.startswith("--coordinator=127.0.0.1:")
    assert calls == [
        ["-m", "wsc_jax.main", coordinator, "--num_processes=3", f"--process_id={id}", *AWKWARD]
        for id in range(3)
    ]


def test_local_reports_the_first_failure_and_leaves_no_orphan(machine):
    machine.python("sys.exit(2) if id == 1 else time.sleep(300)")
    assert machine.run("local.sh", "3") == 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_local_passes_a_signal_on_and_waits_for_the_save(machine, number):
    machine.environment["GRACE_SECONDS"] = "100"
    machine.python(
        "def save(*_): time.sleep(0.3 * id); record(); sys.exit(143)\n"
        "signal.signal(signal.SIGTERM, save); os.write(1, b'ready\\n'); time.sleep(100)"
    )
    # A test run in the background would hand down an ignored SIGINT, which bash cannot trap.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = machine.start("local.sh", "2")
    signal.signal(signal.SIGINT, previous)
    assert [process.stdout.readline() for _ in range(2)] == ["ready\n"] * 2
    process.send_signal(number)
    assert process.wait(120) == 143
    assert len(machine.calls("python")) == 2
    process.communicate()


GCLOUD = """record()
if args[3] == "scp":
    subprocess.run(["cp", args[4], f"{home}/{args[5].split(':')[1]}"], check=True)
else:
    sys.exit(subprocess.call(["bash", "-c", args[5].removeprefix("--command=")], cwd=home))
"""


@pytest.fixture
def pod(machine):
    """A gcloud whose one worker is a folder, in which nothing is really installed."""
    home = machine.folder / "worker"
    machine.stand_in("gcloud", f"home = {str(home)!r}\n{GCLOUD}")
    for program in ("python3", home / "wsc-jax/.uv/bin/uv", home / "wsc-jax/.venv/bin/python"):
        machine.stand_in(program)
    return home


def test_the_pod_gets_the_code_and_the_arguments_unchanged(machine, pod):
    assert machine.run("tpu_pod.sh", "my-pod", "a-zone", *AWKWARD) == 0
    for call in machine.calls("gcloud"):
        assert call[:3] + call[-2:] == [
            "compute",
            "tpus",
            "tpu-vm",
            "--zone=a-zone",
            "--worker=all",
        ]
    for name in ("wsc_jax/main.py", "configs/cifar10_nll_pod.py", "pyproject.toml"):
        assert (pod / "wsc-jax" / name).is_file()
    assert machine.calls("uv")[-1][-1] == ".[tpu]"
    assert machine.calls("python") == [["-m", "wsc_jax.main", "--distributed", *AWKWARD]]


def test_a_failed_set_up_trains_nothing(machine, pod):
    machine.stand_in("python3", "sys.exit(3)")
    assert machine.run("tpu_pod.sh", "my-pod", "a-zone", "--config=a.py") == 3
    assert not machine.calls("python")


def test_a_dry_run_only_prints_commands_that_work(machine, pod):
    assert machine.run("tpu_pod.sh", "--dry-run", "my-pod", "a-zone", *AWKWARD) == 0
    assert not machine.calls("gcloud")
    lines = machine.stdout.splitlines()
    assert [shlex.split(line)[4] for line in lines] == ["scp", "ssh", "ssh"]
    subprocess.run(["bash", "-c", lines[-1]], env=machine.environment, cwd=pod, check=True)
    assert machine.calls("python") == [["-m", "wsc_jax.main", "--distributed", *AWKWARD]]


@pytest.mark.parametrize(
    ("status", "cancels", "requeued"),
    [(0, False, False), (2, False, False), (143, False, True), (143, True, False)],
)
def test_slurm_requeues_only_a_run_that_ran_out_of_time(machine, status, cancels, requeued):
    cancel = "os.kill(os.getppid(), signal.SIGTERM)" if cancels else "pass"
    machine.stand_in("srun", f"record(); {cancel}; sys.exit({status})")
    machine.stand_in("scontrol")
    assert machine.run("slurm.sbatch", *AWKWARD) == status
    (call,) = machine.calls("srun")
    assert call[call.index("python") :] == [
        "python",
        "-m",
        "wsc_jax.main",
        "--distributed",
        *AWKWARD,
    ]
    assert machine.calls("scontrol") == ([["requeue", "42"]] if requeued else [])
