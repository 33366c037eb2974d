"""Running a transformer's ONNX graph on the CPU: by onnxruntime, or by OpenVINO for bfloat16.

Both would report their use to their makers, so they are imported here and nowhere else.
"""

import dataclasses
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from wsc_jax.cache import cached_arrays
from wsc_jax.errors import check_choice
from wsc_jax.runtime import usable_cores

if TYPE_CHECKING:
    from wsc_jax.fit.embedding.extractor import Extractor

Encode = Callable[[np.ndarray], np.ndarray]


def fastest_arithmetic() -> str:
    """Only AMX makes bfloat16 quicker than 8 bits, for which every such processor has VNNI."""
    has_amx = _has("amx_bf16") and importlib.util.find_spec("openvino")
    chosen = os.environ.get("WSC_FAST_ARITHMETIC") or ("bfloat16" if has_amx else "int8")
    check_choice("WSC_FAST_ARITHMETIC", chosen, ("int8", "bfloat16"))
    return chosen


@functools.cache
def _has(instructions: str) -> bool:
    about = Path("/proc/cpuinfo")
    return about.exists() and instructions in about.read_text(errors="replace")


def model_of(extractor: "Extractor", blocks: int | None = None) -> bytes:
    """See `encoder_model`. One in 8 bits is built once, so that all who use it round alike."""

    def build() -> dict[str, np.ndarray]:
        from wsc_jax.models.onnx_transformer import encoder_model

        form = (extractor.size, extractor.layers, extractor.arithmetic, blocks)
        return {"model": np.frombuffer(encoder_model(extractor.weights, *form), np.uint8)}

    is_kept, key = extractor.arithmetic.startswith("int8"), f"{extractor.identity} {blocks}"
    return (cached_arrays(key, build) if is_kept else build())["model"].tobytes()


def load(extractor: "Extractor", blocks: int | None = None) -> Encode:
    """`model_of` as a function, which threads may share."""
    return _load(_Request(extractor.identity, blocks, extractor))


@dataclasses.dataclass(frozen=True)
class _Request:
    identity: str
    blocks: int | None
    extractor: "Extractor" = dataclasses.field(compare=False)


@functools.lru_cache(2)  # A fast encoder, and the exact one that checks it.
def _load(request: _Request) -> Encode:
    model, arithmetic = model_of(request.extractor, request.blocks), request.extractor.arithmetic
    # Where bfloat16 would be emulated, float32 stands in: it is far quicker, and only more precise.
    if arithmetic == "bfloat16" == fastest_arithmetic():
        return _in_bfloat16(model)
    # An image for each core is quicker than all cores for one.
    running = session(model, 1, unsigned=arithmetic == "int8-coarse" and not _has("vnni"))
    return lambda image: running.run(None, {"x": image})[0]


def session(model: bytes, threads: int, *, unsigned: bool = False) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # for Windows, which has another kind
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Without a plan, a tensor gets the memory that was freed last, which is still in the cache.
    options.enable_mem_pattern = options.enable_mem_reuse = False
    # Unsigned weights give the same sums without overflow, but more slowly.
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def import_openvino() -> Any:
    """Without its telemetry client, for which it has a stand-in that does nothing."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _in_bfloat16(model: bytes) -> Encode:
    core, own = import_openvino().Core(), threading.local()
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16",
        **dict.fromkeys(("NUM_STREAMS", "INFERENCE_NUM_THREADS"), str(usable_cores())),
        **{"ENABLE_HYPER_THREADING": True, "ENABLE_CPU_PINNING": False},
    }
    compiled = core.compile_model(core.read_model(model), "CPU", settings)

    def encode(image: np.ndarray) -> np.ndarray:
        if not hasattr(own, "request"):
            own.request = compiled.create_infer_request()
        return own.request.infer(np.array(image))[0]

    # Two threads that both make the first call deadlock in OpenVINO's Python binding.
    encode(np.zeros(tuple(compiled.input().shape), np.uint8))
    return encode
