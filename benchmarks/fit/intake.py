"""The time and peak memory of `wsc check --json` on many answers, with image decoding left out.

    python -m benchmarks.fit.intake [--answers 100000 1000000] [--per-image 5] [--formats ...]

The folder holds empty files, which are listed but not opened. Each reading is a new process, and
its time includes starting Python and printing the result.
"""

import argparse
import csv
import json
import os
import platform
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

FORMATS = ("sheet", "label-studio", "jsonl", "parquet")
_CHECK = """
import sys
from wsc_jax import cli
from wsc_jax.images.files import ImageScan
from wsc_jax.fit.intake import folder

folder.scan_images = lambda _, files, __: ImageScan({f: str(n) for n, f in enumerate(files)}, {})
status = cli.main(sys.argv[1:])
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0], file=sys.stderr)
sys.exit(status)
"""


def image_name(number: int) -> str:
    return f"part_{number // 1000:04}/IMG_{number:07}.jpg"


def records(format: str, answers: int, per_image: int) -> Iterator[dict[str, object]]:
    """Answers by 500 annotators, among 1,000 classes."""
    rng = random.Random(0)
    for number in range(answers):
        file, person = image_name(number // per_image), f"worker_{number % 500}"
        label = f"class {rng.randrange(1000)}"
        if format != "label-studio":
            yield {"file": file, "annotator": person, "label": label}
            continue
        when = f"2024-03-01T10:00:{number / 1e6:09.6f}Z"
        yield {
            **{"annotation_id": number, "annotator": person, "choice": label, "created_at": when},
            **{"id": number // per_image, "image": f"/data/local-files/?d=photos/{file}"},
            **{"lead_time": round(rng.uniform(1, 9), 3), "updated_at": when},
        }


def write_labels(path: Path, format: str, rows: Iterator[dict[str, object]]) -> None:
    if format == "parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)
        return
    with path.open("w", newline="") as file:
        if format == "jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            first = next(rows)
            csv.writer(file).writerows([first, first.values()])
            csv.writer(file).writerows(row.values() for row in rows)


def measure(photos: Path, labels: Path, answers: int) -> tuple[float, float, float]:
    """Seconds on the clock and on the processor, and gigabytes."""
    command = [sys.executable, "-c", _CHECK, "check", photos, "--labels", labels, "--json"]
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(command, capture_output=True, text=True)
    seconds, after = time.perf_counter() - began, os.times()
    if done.returncode or sum(json.loads(done.stdout)["annotators"].values()) != answers:
        sys.exit(f"{labels} was not read rightly. {done.stderr}")
    return seconds, sum(after[2:4]) - sum(before[2:4]), int(done.stderr.split()[-1]) * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, nargs="+", default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--per-image", type=int, default=5)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()
    print(
        f"{os.cpu_count()} {platform.machine()} cores, answers for each image: {args.per_image}\n"
    )
    print("| Format | Answers | Seconds | CPU seconds | GB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        photos, images = Path(scratch, "photos"), 0
        for answers in sorted(args.answers):
            while images * args.per_image < answers:
                path = photos / image_name(images)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
                images += 1
            for format in args.formats:
                labels = Path(scratch, format)
                write_labels(labels, format, records(format, answers, args.per_image))
                seconds, cpu, peak = measure(photos, labels, answers)
                row = f"| {format} | {answers:,} | {seconds:.1f} | {cpu:.1f} | {peak:.2f} |"
                print(row, flush=True)


if __name__ == "__main__":
    main()
