"""The one door for stored data: it turns what an earlier release stored into today's form.

That happens in memory, so a read-only folder opens and nothing is lost. No other module knows an
earlier format. To change what is stored, raise `FORMAT_VERSION` once in a release, and add a step
here that gives an older file the values with which it behaves as it did.

Format 1's `wsc fit` stored an ordinary run of the trainer. Format 2 brought the estimator and
`written.json`. Format 3 brought stamps and the encoder's settings, and raised the version only in
a fit's `config.json`, so a step cannot tell its other files from format 2's by their version.
"""

import contextlib
import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from etils import epath

from wsc_jax.errors import UserError
from wsc_jax.files import FORMAT_VERSION, PathLike, is_remote, safe_name
from wsc_jax.labels import WeakLabels

Content = dict[str, Any]
Beside = Callable[[str], Content]  # another file of the folder in today's form; empty if absent
Step = Callable[[Content, Beside], Content]

UNSTAMPED = -1  # the stamp of a fit that was stored without one
# What wsc_jax may have written in a run folder that has no `written.json`.
UNRECORDED_RESULTS = (
    *("timing.json", "features.npz"),
    *("images.json", "beliefs.npz", "audit.csv", "audit.html"),
)

_STEPS: list[tuple[tuple[str, ...], int, Step]] = []


def upgraded(name: str, content: Content, path: PathLike, beside: Beside = lambda _: {}) -> Content:
    """`content` in today's form, and without its `format_version`.

    `name` says what it is, and is a file's usual name. `path` says where it is, for messages.
    """
    content = dict(content)
    version = np.asarray(content.pop("format_version"), object)[()]
    if not isinstance(version, int):
        raise UserError(f"{path} has the format version {version!r}, which must be a whole number.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this wsc_jax reads up to "
            f"{FORMAT_VERSION}. Upgrade wsc_jax."
        )
    try:
        for names, before, step in _STEPS:
            if name in names and version < before:
                content = step(content, beside)
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise UserError(
            f"{path} is damaged, or from another run than the files beside it ({error!r}). "
            "Restore it from a copy."
        ) from error
    return content


def _step(*names: str, before: int) -> Callable[[Step], Step]:
    """Registers a step for the formats under `before`. Steps are taken in the order they stand."""

    def register(step: Step) -> Step:
        _STEPS.append((names, before, step))
        return step

    return register


def _fill(*names: str, before: int, **values: Any) -> None:
    """Registers a step that only adds what is lacking. In an `.npz` file, values become arrays."""
    if names[0].endswith(".npz"):
        values = {key: np.asarray(value) for key, value in values.items()}
    _step(*names, before=before)(lambda content, _: {**values, **content})


# The trainer.

# The keys that were added, each with the value that a run from before it was trained with.
_ADDED_KEYS: dict[str, Content] = {
    "augment": {"least_area": 0.08, "neighbours": 0, "own_views": False, "weak_colour": False},
    "data": {"balanced_size": 0, "crop": "centre", "feed": "auto", "label_column": ""},
    "dividemix": {"loss_epochs": 1},
    "model": {"mirror": False},
    "optimizer": {"accumulate": 1, "average": 0.0, "clip_norm": 0.0, "nesterov": False},
    "wsc": {"consistency_through_transition": True, "contrast": "wsc", "supcon_temperature": 0.07},
}


@_step("config.json", before=4)
def _config(config: Content, _: Beside) -> Content:
    sections = [name for name in _ADDED_KEYS if name in config]
    return config | {name: _ADDED_KEYS[name] | config[name] for name in sections}


@_step("search.json", before=4)
def _search(search: Content, beside: Beside) -> Content:
    return search | {"config": _config(search["config"], beside)}


# The keys whose value in some packaged recipe or sweep has changed.
_CHANGED_KEYS = {
    "augment": "crop cutout erase own_views pad policy weak_colour",
    "data": "balanced_size crop image_size",
    "dividemix": "confidence_penalty loss_epochs threshold unlabeled_weight warmup",
    "elr": "momentum weight",
    "gfws": "noise_scale",
    "model": "embedding_norm pretrained projector train_projector",
    "optimizer": "decay_biases final_ratio schedule",
    "pico": "queue_size warmup",
    "pico_plus": "neighbours warmup",
    "pico_plus_sat": "neighbours warmup",
    "sop": "u_rate v_rate",
    "wsc": "consistency_through_transition table_update weights.consistency",
    "wsc.ramps": "beta consistency wsc",
}


@_step("sweep.json", before=4)
def _sweep(sweep: Content, beside: Beside) -> Content:
    """A cell's settings are those of its search, or else of a run that has begun."""
    kept = [f"{name}.{key}" for name, keys in _CHANGED_KEYS.items() for key in keys.split()]

    def with_settings(cell: Content) -> Content:
        folder = "/".join(safe_name(name) for name in (cell["row"], cell["column"]) if name)
        runs = (beside(f"{folder}/seed{seed}/config.json") for seed in cell["seeds"])
        with contextlib.suppress(UserError):  # A damaged run is named when its turn comes.
            search = beside(f"{folder}/search/search.json")
            if settings := search.get("config") or next(filter(None, runs), None):
                return cell | {"settings": settings, "kept": kept}
        return cell

    return sweep | {"cells": list(map(with_settings, sweep["cells"]))}


def checkpoint_parts(step: epath.Path, item: str) -> list[epath.Path]:
    """The folders that make a checkpoint's tree when they are laid over each other."""
    if (step / item).exists():
        return [step / item]
    # Format 1 has the tree in the step's folder itself. Under a name such as `run [1]`, it left a
    # save's one shard unmerged, though whole.
    shard = step / "ocdbt.process_0"
    is_unmerged = not is_remote(step) and shard.exists() and not (step / "manifest.ocdbt").exists()
    return [step, shard] if is_unmerged else [step]


# `wsc fit`.

FIRST_ENCODER = {"fast": False, "layers": "last", "ground": "white"}  # before there was a choice

_fill("frozen.npz", before=4, **FIRST_ENCODER)
_fill("labels.npz", "frozen.npz", "head.npz", "beliefs.npz", before=4, stamp=UNSTAMPED)
_fill("task.json", before=4, stamp=UNSTAMPED, weights_digest=None)
_fill("task.json", before=4, answers_digest=None, groups_digest=None, review_digest=None)
_fill("images.json", before=4, arguments=[])


@_step("config.json", before=4)
def _fit_config(config: Content, _: Beside) -> Content:
    lacking = FIRST_ENCODER | {"groups": "none", "use_names": False}
    return config | {"fit": lacking | config["fit"]} if "fit" in config else config


@_step("frozen.npz", before=4)
def _encoder(frozen: Content, _: Beside) -> Content:
    decoding = _plain_decoding(str(frozen["ground"]))
    how = {"arithmetic": _arithmetic(frozen["fast"]), "draft": frozen["fast"], "decoding": decoding}
    return frozen | {key: np.asarray(value) for key, value in how.items()}


@_step("features.json", "shard.npz", before=4)
def _features(content: Content, _: Beside) -> Content:
    weights, layers, kind, ground = str(content["encoder"]).split()
    how = {"arithmetic": _arithmetic(kind != "exact"), "decoding": _plain_decoding(ground)}
    return content | how | {"encoder": " ".join([weights, layers, *how.values()])}


def _arithmetic(fast: Any) -> str:
    return "int8-coarse" if fast else "float32"


@_step("beliefs.npz", before=4)
def _beliefs(beliefs: Content, beside: Beside) -> Content:
    candidates, posterior = beside("labels.npz")["candidates"], beliefs["posterior"]
    if posterior.shape != candidates.shape:
        raise ValueError("the numbers of images or classes differ")
    likeliest, rows = beliefs["log_probabilities"].argmax(axis=1), np.arange(len(posterior))
    lacking = {
        "subject": np.asarray(""),
        "caution": np.asarray(""),
        "decoding": np.asarray(_plain_decoding("contrast")),
        "score": np.minimum((posterior * ~candidates).sum(axis=1), 1.0),
        "predicted": likeliest,
        "checked": np.zeros(len(rows), bool),
        "excluded": np.zeros(len(rows), bool),
        "identity": np.asarray(f"{beliefs.get('subject', '')}{beliefs.pop('run', '')}"),
    }
    # Format 1 disputed only the labels that its posterior overruled.
    if "subject" in beliefs and not str(beliefs["caution"]):
        lacking["looks_like"] = likeliest
    lacking["is_disputed"] = ~candidates[rows, lacking.get("looks_like", posterior.argmax(axis=1))]
    if "groups" in beliefs:
        lacking["named_groups"] = beliefs["groups"]
    if "checked_rate" in beliefs:
        is_open = beside("labels.npz")["labeled"] & ~beliefs["checked"] & ~beliefs["excluded"]
        checked = json.loads(str(beliefs["checked_rate"]))
        shares = (checked["rate"], *checked["interval"])
        remaining = [max(share * checked["labels"] - checked["found"], 0.0) for share in shares]
        checked |= {"unchecked": int(is_open.sum()), "remaining": remaining}
        beliefs["checked_rate"] = np.asarray(json.dumps(checked))
    return lacking | beliefs


def _plain_decoding(ground: str) -> str:
    """Pillow's own reading, which was the only one."""
    return json.dumps({"ground": ground, "scale": None, "pages": None, "plain": True})


def first_page(
    file_cells: Sequence[str],
    given_cells: Sequence[str],
    class_names: Sequence[str],
    labels: WeakLabels,
    posterior: np.ndarray,
) -> Content:
    """Where format 1's page stored its decisions in the browser, and the rows that it had no room
    for, which one tick accepted. This repeats that page, caps included, and must never change."""
    candidates, labeled = labels
    suggested, confidence = posterior.argmax(axis=1), posterior.max(axis=1)
    score = np.minimum((posterior * ~candidates).sum(axis=1), 1.0)
    ranking, ambiguous = np.lexsort((confidence, -score)), labeled & (candidates.sum(axis=1) > 1)
    suspect = ~candidates[np.arange(len(score)), suggested] | (score >= 0.5)
    runners_up = ranking[(labeled & ~ambiguous & ~suspect)[ranking]]
    suspect[runners_up[: max(12 - suspect.sum(), 0)]] = True
    least_confident = np.argsort(confidence, kind="stable")
    sections = [
        ("suspect", suspect, ranking, 360),
        ("ambiguous", ambiguous & ~suspect, least_confident, 120),
        ("blank", ~labeled, least_confident, 120),
    ]
    left_out = {
        name: sorted(order[members[order]][cap:].tolist()) for name, members, order, cap in sections
    }
    section_of = {row: name for name, rows in left_out.items() for row in rows}
    cells = zip(file_cells, given_cells, suggested.tolist(), strict=True)
    rows = [(*row_cells, section_of.get(row, "")) for row, row_cells in enumerate(cells)]
    content = json.dumps(rows, separators=(",", ":")) + json.dumps(list(class_names))
    key = hashlib.sha256(content.encode()).hexdigest()
    return {"storageKey": f"wsc-audit-{key}", "leftOut": left_out}


# The estimator.


def estimator_state(state: Content) -> Content:
    """Of a pickled `WeakLabelClassifier`. Before format 4 it had no version, and held objects."""
    return upgraded("estimator", {"format_version": 3, **state}, "This pickled estimator")


@_step("estimator", before=4)
def _estimator(state: Content, _: Beside) -> Content:
    state = state | {"look_alikes": False}
    if "_head" not in state:  # It was not fitted.
        return state
    checks = state.get("_checks")  # Format 2 did not keep its labels.
    return state | {
        "_head": state["_head"]._asdict(),
        "_checks": checks and vars(checks) | {"order": tuple(checks.order or ())},
        "groups_": np.full(len(state["label_scores_"]), -1),
    }


# Exports.

_fill("model.json", before=4, ground="white")
