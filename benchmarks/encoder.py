"""The fast encoder's speed beside the exact one's and PyTorch's, and what features are worth.

python benchmarks/encoder.py speed PHOTOS --earlier CHECKOUT
python benchmarks/encoder.py accuracy DATA
"""

import argparse
import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[1]
TORCH_BATCH = FIRST_IMAGES = 4
TEST_SHARE = 0.3
CIFAR_A_CLASS = 30


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measure", choices=("speed", "accuracy", "one"))
    parser.add_argument(
        "folder",
        type=Path,
        help="for speed, photos; for accuracy, one with flowers/, defects/ and cifar100.npz",
    )
    parser.add_argument("--weights", default="facebook/dinov2-small")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--images", type=int, default=200, help="that are timed")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, help="on Linux, use only so many")
    parser.add_argument("--earlier", type=Path, help="a checkout whose `embed` is the exact one")
    parser.add_argument("--way", help=argparse.SUPPRESS)
    parser.add_argument("--sets", nargs="+", default=["flowers", "steel", "tiles", "cifar100"])
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--noise", type=float, default=0, help="the share of random labels")
    parser.add_argument("--exact", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--layers", choices=("all", "last"), default="all", help="the most tried")
    args = parser.parse_args()
    if args.cores:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.cores])
    {"speed": speed, "accuracy": accuracy, "one": time_one}[args.measure](args)


def speed(args: argparse.Namespace) -> None:
    """From files to features in a new process, with a cache that has programs but no features."""
    from helpers.measuring import median_ratio, print_table

    from wsc_jax.images.files import list_images

    files = list_images(args.folder)
    wanted = args.images + FIRST_IMAGES
    paths = [str(args.folder.resolve() / f) for f in files[:: len(files) // wanted or 1][:wanted]]
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    runs: dict[str, list[dict]] = {"fast, all layers": [], "fast": [], "exact": [], "PyTorch": []}
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(args.rounds + 1):
            for way, results in runs.items():
                if way == "PyTorch" and not number:  # It keeps nothing between processes.
                    continue
                for stale in Path(scratch).glob("wsc_jax/features/*"):
                    stale.unlink()
                code = (args.earlier if way == "exact" else None) or CHECKOUT
                places = {"XDG_CACHE_HOME": scratch, "PYTHONPATH": str(code.resolve())}
                flags = [f"--way={way}", f"--weights={args.weights}", f"--size={args.size}"]
                done = subprocess.run(
                    [sys.executable, __file__, "one", scratch, *flags],
                    input=json.dumps(paths if number else paths[:FIRST_IMAGES]),  # to warm up
                    env={"HF_HOME": str(home / "huggingface"), **os.environ, **places},
                    capture_output=True,
                    text=True,
                )
                if done.returncode:
                    sys.exit(done.stderr)
                results += [json.loads(done.stdout)] * (number > 0)
        features = {way: np.load(Path(scratch, f"{way}.npy")) for way in runs}

    def seconds(way: str, clock: str) -> list[float]:
        return [run[clock] for run in runs[way]]

    exact = features["exact"]
    print_table(
        [
            {
                "encoder": way,
                "images a second": len(exact) / statistics.median(seconds(way, "wall")),
                "a CPU second": len(exact) / statistics.median(seconds(way, "cpu")),
                "times exact": median_ratio(seconds("exact", "cpu"), seconds(way, "cpu")),
                "times PyTorch": median_ratio(seconds("PyTorch", "cpu"), seconds(way, "cpu")),
                "CPU seconds to start": statistics.median(seconds(way, "start")),
                "mean cosine": float(cosines(features[way][:, : exact.shape[1]], exact).mean()),
                "least cosine": float(cosines(features[way][:, : exact.shape[1]], exact).min()),
            }
            for way in runs
        ]
    )


def time_one(args: argparse.Namespace) -> None:
    """A first call on a few images pays for the imports and the check. A second has the rest."""
    paths = json.load(sys.stdin)
    encode = torch_encoder(args) if args.way == "PyTorch" else own_encoder(args)
    encode(paths[:FIRST_IMAGES])
    wall, start = time.perf_counter(), time.process_time()
    np.save(args.folder / f"{args.way}.npy", encode(paths[FIRST_IMAGES:]))
    seconds = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - start}
    print(json.dumps({**seconds, "start": start}))


def own_encoder(args: argparse.Namespace) -> Callable[[list[str]], np.ndarray]:
    from wsc_jax import embed
    from wsc_jax.cli.common import start_jax

    start_jax()
    fast = {"fast": True, "layers": "all" if "all" in args.way else "last"}
    options = {} if args.way == "exact" else fast
    return lambda paths: embed(paths, args.weights, args.size, **options)


def torch_encoder(args: argparse.Namespace) -> Callable[[list[str]], np.ndarray]:
    import torch
    import transformers
    from PIL import Image

    model, square = transformers.AutoModel.from_pretrained(args.weights).eval(), (args.size,) * 2
    options = {"interpolate_pos_encoding": True} if model.config.model_type == "vit" else {}
    mean, std = (0.5, 0.5) if options else ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))

    @torch.inference_mode()
    def encode(paths: list[str]) -> np.ndarray:
        parts = []
        for start in range(0, len(paths), TORCH_BATCH):
            batch = paths[start : start + TORCH_BATCH]
            pixels = np.stack([Image.open(path).convert("RGB").resize(square) for path in batch])
            x = torch.tensor(np.float32((pixels / 255 - mean) / std)).permute(0, 3, 1, 2)
            parts.append(model(x, **options).last_hidden_state[:, 0].numpy())
        return np.concatenate(parts)

    return encode


def cosines(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


def accuracy(args: argparse.Namespace) -> None:
    """Each draw tests on other groups. "auto" chooses by the training labels alone."""
    from helpers.measuring import print_table

    from wsc_jax import WeakLabelClassifier, embed
    from wsc_jax.answers import Answers
    from wsc_jax.fit.layers import choose_layers

    table = []
    for name in args.sets:
        images, names, groups = labeled_set(args.folder, name)
        classes, truth = np.unique(names, return_inverse=True)
        for fast in (False, True) if args.exact else (True,):
            features = embed(images, args.weights, args.size, fast=fast, layers=args.layers)
            width = embed(images[:1], args.weights, args.size, fast=fast).shape[1]
            scores, chosen = [], []
            for seed, (train, test, labels) in enumerate(draws(truth, groups, args)):
                shape, own = (len(train), len(classes)), groups[train]
                answers = Answers.from_sets(shape, range(len(train)), labels[:, None].tolist())
                chosen.append(choose_layers(features[train], width, answers, own, seed))
                score = {}
                for layers, x in {"last": features[:, :width], args.layers: features}.items():
                    model = WeakLabelClassifier().fit(x[train], labels, groups=own)
                    score[layers] = 100 * float(np.mean(model.predict(x[test]) == truth[test]))
                scores.append({**score, "auto": score[chosen[-1]]})
            means = {key: statistics.mean(each[key] for each in scores) for key in scores[0]}
            kind = "fast" if fast else "exact"
            table.append({"set": name, "encoder": kind, **means, "chose all": chosen.count("all")})
    print_table(table)


def draws(
    truth: np.ndarray, groups: np.ndarray, args: argparse.Namespace
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The rows for training and for testing, and the training labels."""
    from sklearn.model_selection import GroupShuffleSplit

    rng = np.random.default_rng(0)
    splits = GroupShuffleSplit(args.draws, test_size=TEST_SHARE, random_state=0)
    for train, test in splits.split(truth, groups=groups):
        others = (truth[train] + rng.integers(1, truth.max() + 1, len(train))) % (truth.max() + 1)
        yield train, test, np.where(rng.random(len(train)) < args.noise, others, truth[train])


def labeled_set(data: Path, name: str) -> tuple[list[Path] | np.ndarray, np.ndarray, np.ndarray]:
    """Images, their published labels, and their groups."""
    if name == "cifar100":
        with np.load(data / "cifar100.npz") as stored:
            images, labels = stored["train_images"], stored["train_labels"]
        rows = np.concatenate(
            [np.flatnonzero(labels == each)[:CIFAR_A_CLASS] for each in range(100)]
        )
        return images[rows], labels[rows], rows
    if name == "flowers":
        paths = sorted((data / name).rglob("*.jpg"))
        return paths, np.array([path.parent.name for path in paths]), np.arange(len(paths))
    with (data / "defects" / f"{name}.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    groups = np.unique([row.get("tile", row["file"]) for row in rows], return_inverse=True)[1]
    paths = [data / "defects" / name / row["file"] for row in rows]
    return paths, np.array([row["label"] for row in rows]), groups


if __name__ == "__main__":
    main()
