"""The encoder's speed beside other runtimes, what its features are worth, and an export's answers.

python -m benchmarks.encoder speed PHOTOS --drawings DRAWINGS [--earlier CHECKOUT]
python -m benchmarks.encoder accuracy DATA
python -m benchmarks.encoder export FLOWERS
"""

import argparse
import csv
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.helpers.measuring import median_ratio, print_table
from wsc_jax import embed
from wsc_jax.fit.embedding import runtimes
from wsc_jax.images.listing import list_images
from wsc_jax.models.pretrained import load_pretrained

CHECKOUT = Path(__file__).resolve().parents[1]
PEER_BATCH = 4
TEST_SHARE = 0.3
# A first call on a few images pays for the start. It needs only what every release's `embed` has.
TIMED_EMBED = """
import json, sys, time
from wsc_jax import embed
paths, checked, options = json.load(sys.stdin)
embed(paths[:4], **options)
start = time.process_time()
embed(paths[4:], **options)
seconds = (time.process_time() - start) / len(paths[4:])
print(json.dumps([seconds, start, embed(checked, **options).tolist() if checked else None]))
"""

Encode = Callable[[list[str]], np.ndarray]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=("speed", "accuracy", "export"))
    parser.add_argument(
        "folder",
        type=Path,
        help="for speed, photos; for accuracy, one with flowers/, defects/ and real_faults/; for "
        "export, one with class folders under train/ and test/",
    )
    parser.add_argument("--weights", default="facebook/dinov2-small")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--images", type=int, help="at most so many (default: 200, 600 or 300)")
    parser.add_argument("--drawings", type=Path, help="line drawings, on which cosines count too")
    parser.add_argument("--checked", type=int, default=12, help="images of each kind for cosines")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3, help="a peer's CPU time in a round")
    parser.add_argument("--earlier", type=Path, help="another checkout, to time its fast encoder")
    parser.add_argument("--sets", nargs="+", default=["flowers", "steel", "tiles", "numerals"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--python", default=sys.executable, help="the one that runs predict.py")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"speed": speed, "accuracy": accuracy, "export": export}[args.measure](args, Path(scratch))


def spread(folder: Path, count: int) -> list[str]:
    files = list_images(folder)
    rows = np.linspace(0, len(files) - 1, min(count, len(files))).astype(int)
    return [str(folder.resolve() / files[row]) for row in rows]


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def speed(args: argparse.Namespace, scratch: Path) -> None:
    """From files to features on one core. Ours is all of `embed`, with its cache and check."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-1:])
    paths = spread(args.folder, (args.images or 200) + 4)
    kinds = {"photos": args.folder, **({"drawings": args.drawings} if args.drawings else {})}
    checked = {kind: spread(folder, args.checked) for kind, folder in kinds.items()}
    fast, others = {"fast": True}, dict(peers(args, scratch))
    ours = {f"ours, {runtimes.fastest_arithmetic()}": (CHECKOUT, fast, paths)}
    ours |= {"ours, exact": (CHECKOUT, {}, paths[::4])}
    ours |= {"earlier, fast": (args.earlier, fast, paths)} if args.earlier else {}

    seconds: dict[str, list[float]] = {way: [] for way in (*ours, *others)}
    starts: dict[str, list[float]] = {way: [] for way in ours}
    features = {way: [run(each) for each in checked.values()] for way, run in others.items()}
    for number in range(args.rounds):
        for way, (code, options, timed) in ours.items():
            wanted = [] if number else [path for each in checked.values() for path in each]
            options = {**options, "weights": args.weights, "image_size": args.size}
            each, start, values = timed_embed(code, [timed, wanted, options], scratch)
            seconds[way].append(each)
            starts[way].append(start)
            features.setdefault(way, values and np.split(np.array(values), len(checked)))
        for way, run in others.items():
            done, start = 0, time.process_time()
            while done < len(paths) and time.process_time() - start < args.seconds:
                done += len(run(paths[done : done + PEER_BATCH]))
            seconds[way].append((time.process_time() - start) / done)

    def row(way: str) -> dict[str, Any]:
        pairs = zip(checked, features[way], features["PyTorch, float32"], strict=True)
        return {
            "encoder": way,
            "images a CPU second": 1 / statistics.median(seconds[way]),
            "our speed-up": median_ratio(seconds[way], seconds[next(iter(ours))]),
            **{f"least cosine, {kind}": f"{cosines(a, b).min():.4f}" for kind, a, b in pairs},
            "CPU seconds to start": statistics.median(starts[way]) if way in starts else "",
        }

    print_table(list(map(row, seconds)))


def timed_embed(code: Path, given: list[Any], scratch: Path) -> list[Any]:
    """In a new process, whose cache has converted weights but no features."""
    for stale in scratch.glob("wsc_jax/features/*"):
        stale.unlink()
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    places = {"XDG_CACHE_HOME": str(scratch), "PYTHONPATH": str(code.resolve())}
    environment = {"HF_HOME": str(home / "huggingface"), **os.environ, **places}
    return json.loads(
        output_of(
            sys.executable, "-c", TIMED_EMBED, env=environment, cwd=scratch, input=json.dumps(given)
        )
    )


def output_of(*command: Any, **options: Any) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def peers(args: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, Encode]]:
    """Hugging Face's model in each runtime, as that runtime's own guide makes it."""
    import copy

    import torch
    import transformers

    torch.set_num_threads(1)
    weights, square = load_pretrained(args.weights), (args.size, args.size)
    is_siglip = weights.architecture.family == "siglip"
    kind = transformers.SiglipVisionModel if is_siglip else transformers.AutoModel
    options = {} if weights.architecture.family == "dinov2" else {"interpolate_pos_encoding": True}

    class Summary(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = kind.from_pretrained(args.weights)

        def forward(self, x: Any) -> Any:
            outputs = self.model(x, **options)
            return outputs.pooler_output if is_siglip else outputs.last_hidden_state[:, 0]

    def from_files(run: Callable[[np.ndarray], Any], batch: int) -> Encode:
        def encode(paths: list[str]) -> np.ndarray:
            pixels = np.stack([Image.open(path).convert("RGB").resize(square) for path in paths])
            x = (pixels / np.float32(255) - np.float32(weights.mean)) / np.float32(weights.std)
            x = np.ascontiguousarray(x.transpose(0, 3, 1, 2))
            return np.concatenate([run(x[at : at + batch]) for at in range(0, len(x), batch)])

        return encode

    def in_pytorch(model: Any, dtype: Any) -> Encode:
        run = torch.inference_mode()(lambda x: model(torch.tensor(x, dtype=dtype)).float().numpy())
        return from_files(run, PEER_BATCH)

    def in_onnxruntime(path: Path) -> Encode:
        session = runtimes.session(path.read_bytes(), threads=1)
        return from_files(lambda x: session.run(None, {"x": x})[0], 1)

    model, plain, small = Summary().eval(), scratch / "float.onnx", scratch / "int8.onnx"
    yield "PyTorch, float32", in_pytorch(model, torch.float32)
    yield "PyTorch, bfloat16", in_pytorch(copy.deepcopy(model).bfloat16(), torch.bfloat16)
    example = (torch.zeros(1, 3, *square),)
    torch.onnx.export(model, example, plain, input_names=["x"], dynamo=False)
    yield "onnxruntime, float32", in_onnxruntime(plain)
    from onnxruntime.quantization import quantize_dynamic  # Its telemetry is off by now.

    quantize_dynamic(plain, small, op_types_to_quantize=["MatMul"], per_channel=True)
    yield "onnxruntime, int8", in_onnxruntime(small)
    # It takes bfloat16 by itself where the processor has it.
    compiled = runtimes.import_openvino().Core().compile_model(str(plain), "CPU")
    precision = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    yield f"OpenVINO, {precision}", from_files(lambda x: compiled(x)[0], 1)


def accuracy(args: argparse.Namespace, _: Path) -> None:
    """Each draw tests on other groups, with the published labels."""
    from sklearn.model_selection import GroupShuffleSplit

    from wsc_jax import WeakLabelClassifier

    table = []
    for name in args.sets:
        paths, labels, groups = labeled_set(args.folder, name, args.images or 600)
        splits = GroupShuffleSplit(args.draws, test_size=TEST_SHARE, random_state=0)
        for layers in ("all", "last"):
            options = {"weights": args.weights, "image_size": args.size, "layers": layers}
            exact, fast = (embed(paths, fast=is_fast, **options) for is_fast in (False, True))
            scores = 100 * np.array(
                [
                    [
                        WeakLabelClassifier()
                        .fit(x[train], labels[train], groups=groups[train])
                        .score(x[test], labels[test])
                        for x in (exact, fast)
                    ]
                    for train, test in splits.split(labels, groups=groups)
                ]
            )
            gains, likeness = scores[:, 1] - scores[:, 0], cosines(exact, fast)
            table.append(
                {
                    "set": f"{name}, {len(paths)}",
                    "layers": layers,
                    "exact": f"{scores[:, 0].mean():.2f}",
                    "fast": f"{scores[:, 1].mean():.2f}",
                    "standard error of the gap": f"{gains.std(ddof=1) / len(gains) ** 0.5:.2f}",
                    "mean cosine": f"{likeness.mean():.4f}",
                    "least": f"{likeness.min():.4f}",
                }
            )
    print_table(table)


def labeled_set(data: Path, name: str, most: int) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """Images, their published labels, and their groups."""
    if name == "flowers":
        paths = spread(data / name, most)
        return paths, np.array([Path(path).parent.name for path in paths]), np.arange(len(paths))
    folder = data / ("real_faults" if name == "numerals" else "defects") / name
    with folder.with_suffix(".csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    rows = [rows[at] for at in np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)]
    groups = np.unique([row.get("tile", row["file"]) for row in rows], return_inverse=True)[1]
    return [folder / row["file"] for row in rows], np.array([row["label"] for row in rows]), groups


def export(args: argparse.Namespace, scratch: Path) -> None:
    """`predict.py` beside `wsc predict`, on test photos that are saved again in many sizes."""
    rng, run, photos = np.random.default_rng(0), scratch / "run", scratch / "photos"
    photos.mkdir()
    for number, path in enumerate(spread(args.folder / "test", args.images or 300)):
        sides = np.exp(rng.uniform(np.log(60), np.log(2000))) * rng.uniform(0.7, 1.4, 2)
        image = Image.open(path).resize(tuple(sides.astype(int)))
        image.save(photos / f"{number}.{'jpg' if number % 5 else 'png'}")
    wsc = (sys.executable, "-m", "wsc_jax")
    flags = (f"--weights={args.weights}", f"--image-size={args.size}", "--workdir", run)
    output_of(*wsc, "fit", args.folder / "train", *flags)
    for kind in ("jax", "onnx"):
        print(output_of(*wsc, "export", run, "--format", kind, "--max-error=0.05"))
    output_of(*wsc, "predict", run, photos, "--max-error=0.05", "--out", scratch / "ours.csv")
    script = output_of(args.python, "-I", run / "export" / "predict.py", photos)
    tables = ((scratch / "ours.csv").read_text("utf-8-sig"), script)
    pairs = list(zip(*(csv.DictReader(io.StringIO(text)) for text in tables), strict=True))
    result: dict[str, Any] = {"photos": len(pairs)}
    for column in ("confidence", "novelty"):
        largest = max(abs(float(a[column]) - float(b[column])) for a, b in pairs)
        result[f"largest difference in {column}"] = f"{largest:.6f}"
    for column in ("file", "label", "unfamiliar", "accepted"):
        result[f"same {column}"] = sum(a[column] == b[column] for a, b in pairs)
    print_table([result])


if __name__ == "__main__":
    main()
