"""An exported model and its description, in a folder that holds no other model."""

import contextlib
import json
import os
import zlib
from collections.abc import Callable
from importlib import resources
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from etils import epath

from wsc_jax.data.dataset import dtype_of
from wsc_jax.errors import UserError
from wsc_jax.export.portable import Portable, serialise_jax
from wsc_jax.fit.embedding import runtimes
from wsc_jax.fit.model import accept_above, decoding_of
from wsc_jax.images.files import load_image, load_photo
from wsc_jax.images.sources import source_at
from wsc_jax.store.folder import RunFolder
from wsc_jax.store.written import publish

if TYPE_CHECKING:
    from wsc_jax.experiment.loading import AnyRun

MODEL_FILES = {  # by format, and by whether novelty is an output
    ("jax", False): "model.jaxexport",
    ("jax", True): "model-novelty.jaxexport",
    ("onnx", False): "model.onnx",
    ("onnx", True): "model-novelty.onnx",
}
INFO_FILE, SCRIPT = "model.json", "predict.py"
IMAGES_TRIED = 16
# What can differ between two models that have the same weights.
_MEANING = {
    "class_names": "other class names",
    "example_shape": "another image size",
    "ground": "another ground for transparent images",
    "unfamiliar_above": "another threshold for unfamiliar images",
}
EXPIRY = (
    "JAX promises to load model.jaxexport only in versions up to six months newer, and three weeks "
    "older, than the one that wrote it. Export again after that, or use --format onnx, which does "
    "not expire."
)


def export_run(
    run: "AnyRun",
    out: str | os.PathLike[str],
    kind: str = "jax",
    *,
    novelty: bool = False,
    exact: bool = False,
    max_error: float | None = None,
) -> list[str]:
    """Writes the model and its description into the folder `out`. Returns the paths that hold
    the model, and then that of any script.

    The model with novelty as a second output has a file of its own. With `novelty`, it is the only
    one. With `exact`, an ONNX model has the exact encoder, as a JAX model always has.
    """
    folder, info = RunFolder(out), _describe(run)
    if novelty and info["unfamiliar_above"] is None:
        raise UserError(
            "This run does not know which images are unfamiliar. Leave out --novelty, or run "
            "`wsc fit` in a new --workdir, on ten different images or more."
        )
    stored = None
    if any(map(folder.has, (*MODEL_FILES.values(), INFO_FILE))):
        stored = folder.read_json(INFO_FILE)
        if difference := _difference(stored, info):
            raise UserError(
                f"{folder.path} holds another model, with {difference}. Choose another folder "
                "with --out, or remove that one."
            )
    # It describes this very model, and may have been edited. Only these parts can be stale.
    info |= {**(stored or {}), **({"jax_version": jax.__version__} if kind == "jax" else {})}
    if max_error is not None:
        info |= {"max_error": max_error, "accept_above": accept_above(run, max_error)}
    has_script = kind == "onnx" and run.example_shape[1:] == (run.example_shape[0], 3)
    needs_novelty = info["unfamiliar_above"] is not None and (has_script or "max_error" in info)
    contents = {}
    for second in sorted({novelty, novelty or needs_novelty}):
        model = Portable.of(run, novelty=second, exact=exact)
        if kind == "onnx":
            from wsc_jax.export.onnx_model import serialise

            contents[MODEL_FILES[kind, second]] = serialise(model, run.class_names)
        else:
            contents[MODEL_FILES[kind, second]] = serialise_jax(model)
    if has_script:
        contents[SCRIPT] = resources.files(__package__).joinpath(SCRIPT).read_bytes()

    with folder.writing(INFO_FILE):
        folder.path.mkdir(parents=True, exist_ok=True)
    if info != stored:
        folder.write_json(INFO_FILE, info)
    if kind == "onnx":  # People edit these, and make their own.
        return [str(folder.path / publish(folder, *each)) for each in contents.items()]
    for name, content in contents.items():
        folder.write(name, content)
    return [str(folder.path / name) for name in contents]


def compare(run: "AnyRun", folder: RunFolder, path: str) -> tuple[float, str]:
    """The largest difference in a probability between the exported file and the run in `folder`,
    and in words what both were given."""
    exported, shape = _loaded(path), run.example_shape
    if not (sources := _some_images(run, folder)):
        drawn = np.random.default_rng(0).integers(256, size=(IMAGES_TRIED, *shape))
        inputs = (drawn if len(shape) == 3 else drawn / 64 - 2).astype(dtype_of(shape))
        got, expected = exported(inputs), run.predict(inputs)
    elif path.endswith(".onnx"):
        photos = (np.asarray(load_photo(x, 2**31 - 1, decoding_of(run))) for x in sources)
        got = np.concatenate([exported(photo[None]) for photo in photos])
        expected = run.predict_files(sources)
    else:  # Each size of image would be compiled anew.
        inputs = np.stack([load_image(x, shape[0], True, True, decoding_of(run)) for x in sources])
        got, expected = exported(inputs), run.predict(inputs)
    given = f"{len(got)} of the run's images" if sources else f"{len(got)} random inputs"
    return float(np.abs(got - expected).max()), given


def _loaded(path: str) -> Callable[[np.ndarray], np.ndarray]:
    content = epath.Path(path).read_bytes()
    if path.endswith(".onnx"):
        session = runtimes.session(content, threads=0)
        return lambda inputs: session.run(None, {"inputs": inputs})[0]
    call = jax.export.deserialize(bytearray(content)).call
    return lambda inputs: np.asarray(jax.tree.leaves(call(inputs))[0])


def _some_images(run: "AnyRun", folder: RunFolder) -> list[Any]:
    """Those of an even sample that can still be read. A trainer's run does not list its own."""
    sources = []
    with contextlib.suppress(UserError):
        listing = folder.read_json("images.json")
        for name in listing["files"][:: (len(listing["files"]) - 1) // IMAGES_TRIED + 1]:
            with contextlib.suppress(UserError):
                load_photo(source := source_at(listing["root"], name), 1, decoding_of(run))
                sources.append(source)
    return sources


def _describe(run: "AnyRun") -> dict[str, Any]:
    shape, reference = run.example_shape, getattr(run, "reference", None)
    model, decoding = Portable.of(run), decoding_of(run)
    facts = {
        "class_names": list(run.class_names),
        "input": f"{dtype_of(shape)}[{', '.join(map(str, model.input_shape))}]",
        "output": "float32[batch, classes], probabilities",
        "example_shape": list(shape),
        "ground": decoding.ground,
        "decoding": json.loads(decoding.to_json()),
        "draft": any(each.draft for each in model.extractors),
        "unfamiliar_above": reference and float(reference.threshold),
        "step": run.step,
    }
    weights = b"".join(np.asarray(x).tobytes() for x in jax.tree.leaves(run.variables))
    return {
        **facts,
        "weights_checksum": zlib.crc32(weights),
        # So that a renamed class is told from a name that was translated in this file.
        "description_checksum": zlib.crc32(json.dumps([facts[key] for key in _MEANING]).encode()),
        "jax_version": jax.__version__,
        "expires": EXPIRY,
    }


def _difference(stored: dict[str, Any], info: dict[str, Any]) -> str:
    """In words; empty if the two describe one model."""
    if stored.get("weights_checksum") != info["weights_checksum"]:
        return "other weights"
    if stored.get("description_checksum") == info["description_checksum"]:
        return ""
    changed = [words for key, words in _MEANING.items() if stored.get(key) != info[key]]
    return " and ".join(changed)
