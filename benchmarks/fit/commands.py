"""The CPU time of a refit and of one prediction, start-up included, beside another version.

    git worktree add ../earlier 2e2eece
    python -m benchmarks.fit.commands flowers/train --against ../earlier

The folder has a subfolder for each class. The versions take turns, after a round that fills the
caches. A refit has a new run folder, and a prediction a photo whose features are not cached.
"""

import argparse
import collections
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from wsc_jax.images.listing import list_images


def cpu_seconds(version: Path, folder: Path, *words: str) -> float:
    before, environment = os.times(), {**os.environ, "PYTHONPATH": str(version.absolute())}
    command = [sys.executable, "-m", "wsc_jax", *words]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0], allow_abbrev=False)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--against", type=Path, required=True, help="another version's checkout")
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    versions = {"other": args.against, "this": Path(__file__).parents[2]}
    files, seconds = list_images(args.photos), collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file in files[:: max(len(files) // args.count, 1)][: args.count]:
            (folder / "photos" / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(args.photos / file, folder / "photos" / file)
        photo = folder / f"new{Path(files[0]).suffix}"
        for _ in range(1 + args.rounds):
            for which, version in versions.items():
                shutil.rmtree(folder / which, ignore_errors=True)
                photo.write_bytes((args.photos / files[0]).read_bytes() + os.urandom(16))
                for task, words in {
                    "refit": ("fit", "photos", "--workdir", which),
                    "predict": ("predict", which, photo.name),
                }.items():
                    seconds[task, which].append(cpu_seconds(version, folder, *words))
    print("| Command | Other version, s | This one, s | Ratio |\n|---|---|---|---|")
    for task in ("refit", "predict"):
        other, this = (seconds[task, which][1:] for which in versions)
        ratio = statistics.median(a / b for a, b in zip(this, other, strict=True))
        medians = " | ".join(f"{statistics.median(each):.2f}" for each in (other, this))
        print(f"| {task} | {medians} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
