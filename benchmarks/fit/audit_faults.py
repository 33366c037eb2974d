"""Wrong labels, twins and foreign images planted in a folder, for `wsc fit` and Datalab to find."""

import csv
import io
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from cleanlab import Datalab
from PIL import Image, ImageDraw
from sklearn.datasets import load_sample_images
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss, roc_auc_score
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

from benchmarks.helpers.audit_data import features_of, flowers, mislabel
from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.images.listing import list_images

WRONG, FOREIGN, TWINNED, MISLABELED_TWINNED = 0.1, 30, 60, 20
# The scale and JPEG quality of the copies of each twinned image, in turn. None is an exact copy.
COPIES = ([(1, 75)], [(1, 40)], [(0.5, 85)], [(0.75, 75)], [(1.5, 75), (1, 60)], [None, None])
TURNED, GREYED = 14, 10  # more images, with one such copy each


class Planted(NamedTuple):
    files: list[bytes]
    labels: np.ndarray
    truth: np.ndarray  # -1 for a foreign image
    source: np.ndarray  # the row that a copy was made from, and else the row itself


class Found(NamedTuple):
    label_score: np.ndarray
    flagged: np.ndarray
    outlier_score: np.ndarray
    is_outlier: np.ndarray
    twins: list[set[int]]


def encoded(image: Image.Image, kind: str = "png", **options: Any) -> bytes:
    image.save(content := io.BytesIO(), kind, **options)
    return content.getvalue()


def copy_of(content: bytes, change: tuple[float, int] | None) -> bytes:
    if change is None:
        return content
    image, (scale, quality) = Image.open(io.BytesIO(content)).convert("RGB"), change
    size = round(image.width * scale), round(image.height * scale)
    return encoded(image.resize(size, Image.Resampling.BICUBIC), "jpeg", quality=quality)


def plant(files: Sequence[bytes], truth: np.ndarray, foreign: Sequence[bytes]) -> Planted:
    """A copy has its original's label, so that mislabeled twins could vouch for each other."""
    rng = np.random.default_rng(0)
    labels, order = mislabel(truth, WRONG, rng), rng.permutation(len(files))
    twinned = order[:TWINNED]
    labels[twinned] = truth[twinned]
    labels[twinned[:MISLABELED_TWINNED]] = mislabel(truth, 1, rng)[twinned[:MISLABELED_TWINNED]]
    labels = np.append(labels, rng.integers(truth.max() + 1, size=len(foreign)))
    files, truth = [*files, *foreign], np.append(truth, [-1] * len(foreign))
    source = list(range(len(files)))
    for turn, row in enumerate(twinned):
        for change in COPIES[turn % len(COPIES)]:
            files.append(copy_of(files[row], change))
            source.append(row)
    for turn, row in enumerate(order[TWINNED : TWINNED + TURNED + GREYED]):
        image = Image.open(io.BytesIO(files[row])).convert("RGB")
        changed = image.transpose(turn % 7) if turn < TURNED else image.convert("L")
        files.append(encoded(changed, "jpeg", quality=85))
        source.append(row)
    return Planted(files, labels[source], truth[source], np.array(source))


def run_wsc(planted: Planted, work: Path) -> Found:
    (work / "images").mkdir()
    with (work / "labels.csv").open("w", newline="") as sheet:
        writer = csv.writer(sheet)
        writer.writerow(["file", "label"])
        for row, (content, label) in enumerate(zip(planted.files, planted.labels, strict=True)):
            name = f"{row:05}.{Image.open(io.BytesIO(content)).format.lower()}"
            (work / "images" / name).write_bytes(content)
            writer.writerow([name, f"class {label}"])
    arguments = ["fit", work / "images", "--labels", sheet.name, "--workdir", work / "run"]
    subprocess.run([sys.executable, "-m", "wsc_jax", *arguments], check=True, stdout=sys.stderr)
    audit = pd.read_csv(work / "run" / "audit.csv").sort_values("file")
    groups = audit.duplicate_group.to_numpy()  # NaN, which equals nothing, if it has no twin
    return Found(
        audit.score.to_numpy(),
        (audit.flagged == "yes").to_numpy(),
        audit.outlier_score.to_numpy(),
        audit.reason.str.contains("; outlier").to_numpy(),
        [set(np.flatnonzero(groups == group)) - {row} for row, group in enumerate(groups)],
    )


def held_out_probabilities(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """What cleanlab wants: logistic regression, with the strength that suits the given labels."""
    features = normalize(features)
    models = [LogisticRegression(C=strength, max_iter=500) for strength in (1, 3, 10, 30)]
    tried = [cross_val_predict(m, features, labels, method="predict_proba") for m in models]
    return min(tried, key=lambda probabilities: log_loss(labels, probabilities))


def run_datalab(features: np.ndarray, labels: np.ndarray) -> Found:
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    one_process = {"clean_learning_kwargs": {"find_label_issues_kwargs": {"n_jobs": 1}}}
    lab.find_issues(
        features=features,
        pred_probs=held_out_probabilities(features, labels),
        issue_types={"label": one_process, "outlier": {}, "near_duplicate": {}},
    )
    label, outlier, twins = map(lab.get_issues, ("label", "outlier", "near_duplicate"))
    return Found(
        1 - label.label_score.to_numpy(),
        label.is_label_issue.to_numpy(),
        1 - outlier.outlier_score.to_numpy(),
        outlier.is_outlier_issue.to_numpy(),
        [set(rows) for rows in twins.near_duplicate_sets],
    )


def scores(planted: Planted, found: Found) -> dict[str, float]:
    source, foreign = planted.source, planted.truth < 0
    wrong, has_twin = (planted.labels != planted.truth) & ~foreign, np.bincount(source)[source] > 1
    copies = np.flatnonzero(source != np.arange(len(source)))
    grouped = np.array([bool(twins) for twins in found.twins])
    are_found = np.array([source[row] in found.twins[row] for row in copies])
    return {
        "copies found": are_found[: -TURNED - GREYED].mean(),
        "turned and grey copies found": are_found[-TURNED - GREYED :].mean(),
        "other images grouped": grouped[~has_twin].mean(),
        "outliers, AUROC": roc_auc_score(foreign, found.outlier_score),
        "foreign images flagged": found.is_outlier[foreign].mean(),
        "other images flagged as outliers": found.is_outlier[~foreign].mean(),
        "wrong labels, AUROC": roc_auc_score(wrong[~foreign], found.label_score[~foreign]),
        "wrong labels, F1": f1_score(wrong[~foreign], found.flagged[~foreign]),
        "mislabeled twins flagged": found.flagged[wrong & has_twin].mean(),
    }


def compare(planted: Planted) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        ours = scores(planted, run_wsc(planted, Path(scratch)))
        theirs = scores(planted, run_datalab(features_of(Path(scratch, "images")), planted.labels))
    return [{"finding": name, "wsc": ours[name], "datalab": theirs[name]} for name in ours]


def cifar10(data: Path, count: int) -> tuple[list[bytes], np.ndarray]:
    with np.load(data / "cifar10.npz") as stored:
        images, classes = stored["train_images"][:count], stored["train_labels"][:count]
    return [encoded(Image.fromarray(image)) for image in images], classes.astype(int)


def on_flowers(data: Path) -> list[dict[str, Any]]:
    """The foreign images are CIFAR-10's."""
    paths, truth = flowers(data)
    return compare(plant([path.read_bytes() for path in paths], truth, cifar10(data, FOREIGN)[0]))


def on_small_images(data: Path) -> list[dict[str, Any]]:
    """500 of CIFAR-10's images of 32 pixels. The foreign ones are flowers at that size."""
    paths = np.random.default_rng(0).permutation(flowers(data)[0])[:FOREIGN]
    foreign = [encoded(Image.open(path).convert("RGB").resize((32, 32))) for path in paths]
    return compare(plant(*cifar10(data, 500), foreign))


def datalab_checks(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whether each row has a twin, and whether it is an outlier."""
    lab = Datalab({"row": range(len(features))}, verbosity=0)
    lab.find_issues(features=features, issue_types={"outlier": {}, "near_duplicate": {}})
    issues = lab.get_issues()
    return issues.is_near_duplicate_issue.to_numpy(), issues.is_outlier_issue.to_numpy()


def with_shape(image: Image.Image, kind: int, radius: int, rng: np.random.Generator) -> Image.Image:
    x, y = rng.integers(radius + 2, image.width - radius - 2, 2)
    draw = ImageDraw.Draw(image)
    (draw.ellipse, draw.rectangle)[kind]([x - radius, y - radius, x + radius, y + radius], "brown")
    return image


def camera_frames(rng: np.random.Generator) -> np.ndarray:
    """Eight frames of each of twelve views, with noise and changing light. Half have a subject."""
    photos, frames = load_sample_images().images, []
    for camera in range(12):
        x, y = camera % 3 * 210, camera // 3 % 2 * 210
        view = Image.fromarray(photos[camera // 6][y : y + 210, x : x + 210]).resize((128, 128))
        for number in range(8):
            exposed = np.asarray(view) * rng.uniform(0.9, 1.1) + rng.normal(0, 3, (128, 128, 3))
            frame = Image.fromarray(exposed.clip(0, 255).astype(np.uint8))
            frame = with_shape(frame, 0, 8, rng) if number % 2 else frame
            frames.append(Image.open(io.BytesIO(encoded(frame, "jpeg", quality=90))))
    return np.stack(frames)


def separate_pictures(data: Path) -> list[dict[str, Any]]:
    """The share of images that are given a twin, in sets of lookalikes that are no copies."""
    rng, tiles = np.random.default_rng(0), data / "defects" / "tiles"
    plain = Image.new("RGB", (96, 96), "white")
    shapes = [with_shape(plain.copy(), n % 2, int(rng.integers(4, 12)), rng) for n in range(100)]
    sets = {
        "frames of fixed cameras": camera_frames(rng),
        "small shapes on white": np.stack(shapes),
        "photos of tiles": [tiles / file for file in list_images(tiles)],
    }
    rows = []
    for name, images in sets.items():
        features = features_of(images)
        ours = inspect_images(features, images=images).duplicate_group >= 0
        rows.append(
            {"set": name, "wsc": ours.mean(), "datalab": datalab_checks(features)[0].mean()}
        )
    return rows


def other_outliers(data: Path) -> list[dict[str, Any]]:
    """Twenty images of one source among those of another: how many are found, and false alarms."""
    with np.load(data / "dinov2_features.npz") as stored:
        sources = {name: stored[f"{name}_features"][:3000] for name in ("cifar10", "cifar100")}
    sources["flowers"] = features_of(data / "flowers")
    sources |= {name: features_of(data / "defects" / name) for name in ("steel", "tiles")}
    rng, rows = np.random.default_rng(0), []
    for own, other in (
        *(("flowers", "steel"), ("steel", "tiles"), ("steel", "flowers")),
        *(("tiles", "steel"), ("tiles", "flowers"), ("cifar10", "cifar100")),
    ):
        features = np.vstack([rng.permutation(sources[other])[:20], sources[own]], dtype=np.float32)
        flags = {"wsc": inspect_images(features).is_outlier, "datalab": datalab_checks(features)[1]}
        rows.append({"set": f"{other} among {own}"})
        for name, flagged in flags.items():
            found, false = int(flagged[:20].sum()), int(flagged[20:].sum())
            rows[-1] |= {f"{name} finds": found, f"{name}, false": false}
    return rows
