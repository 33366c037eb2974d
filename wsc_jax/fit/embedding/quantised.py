"""The fast encoder: a vision transformer with 8-bit matrix products, which onnxruntime runs.

It takes one image at a time. Each product's input is scaled to 8 bits by its own range, so in a
batch one image's features would depend on the others.
"""

import os
import platform
from collections.abc import Callable
from typing import Any

import numpy as np

from wsc_jax.cache import cached_arrays
from wsc_jax.fit.embedding.extractor import Extractor

VERSION = 1  # Raise it when the numbers change, so that no cache or shard mixes two kinds.
_RUNTIMES_OWN = "com.microsoft"
_LEAST_RANGE = np.float32(0.2)  # GELU goes down to -0.17.


def load(extractor: Extractor) -> Callable[[np.ndarray], np.ndarray]:
    """From one image `uint8[size, size, 3]` to its features. Threads may share it."""
    name = f"fast{VERSION} {extractor.layers} {extractor.weights_digest}"
    model = cached_arrays(name, lambda: {"model": _transformer(extractor)})["model"]
    session = _session(model, unsigned=overflows())
    return lambda image: session.run(None, {"x": image})[0][0]


def processor() -> str:
    """Differs between two machines of which one might compute other features."""
    return f"{platform.machine()} {overflows()} {_runtime().__version__}"


def overflows() -> bool:
    """Whether sums of 8-bit products saturate here, as on x86 without VNNI."""

    def probe() -> dict[str, np.ndarray]:
        graph = _Graph()
        product = graph.dense("x", np.ones((64, 16), np.float32))
        return {"model": graph.serialised(np.float32, (16, 64), product)}

    session = _session(cached_arrays(f"probe {VERSION}", probe)["model"], unsigned=False)
    return not np.allclose(session.run(None, {"x": np.ones((16, 64), np.float32)})[0], 64, 0.01)


def _runtime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports its use to its makers.
    import onnxruntime

    return onnxruntime


def _session(model: np.ndarray, *, unsigned: bool) -> Any:
    onnxruntime = _runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # An image for each core is quicker than all cores for one.
    # Unsigned weights give the same sums without overflow, but more slowly.
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    return onnxruntime.InferenceSession(
        model.tobytes(),
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["SkipLayerNormFusion"],  # The fused form is eight times slower.
    )


class _Graph:
    """ONNX nodes. An input is a tensor's name, an array, or a tuple of sizes or axes."""

    def __init__(self) -> None:
        self.nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self.constants: dict[str, np.ndarray] = {}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Any:
        outputs = [f"t{len(self.nodes)}_{n}" for n in range(attributes.get("num_outputs", 1))]
        self.nodes.append((operator, list(map(self._name, inputs)), outputs, attributes))
        return outputs if len(outputs) > 1 else outputs[0]

    def dense(self, x: str, kernel: np.ndarray, *bias: np.ndarray) -> str:
        """Each column of `kernel` has a scale of its own."""
        scale = np.abs(kernel).max(axis=0) / 127 + np.float32(1e-30)
        inputs = (x, np.rint(kernel / scale).astype(np.int8), scale, np.zeros(len(scale), np.int8))
        return self.add("DynamicQuantizeMatMul", *inputs, *bias, domain=_RUNTIMES_OWN)

    def serialised(self, dtype: Any, shape: tuple[int, ...], result: str) -> np.ndarray:
        from onnx import TensorProto, helper, numpy_helper

        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        graph = helper.make_graph(
            [helper.make_node(*node[:3], **node[3]) for node in self.nodes],
            "encoder",
            [helper.make_tensor_value_info("x", kind, shape)],
            [helper.make_tensor_value_info(result, TensorProto.FLOAT, None)],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_RUNTIMES_OWN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
        return np.frombuffer(model.SerializeToString(), np.uint8)

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        name, array = f"c{len(self.constants)}", np.asarray(value)
        kind = np.int64 if isinstance(value, tuple) else "f4" if array.dtype.kind == "f" else None
        self.constants[name] = np.asarray(array, kind)
        return name


def _transformer(extractor: Extractor) -> np.ndarray:
    """`models.transformer.VisionTransformer`, from pixels to features `[1, F]`."""
    from wsc_jax.models.transformer import DEPTH, HEAD_WIDTH, POOLED_BLOCKS

    graph, params = _Graph(), extractor.weights.variables["params"]
    epsilon = extractor.weights.published.settings["layer_norm_eps"]
    x, pooled = _tokens(graph, extractor), []

    for number in range(1, DEPTH + 1):
        block = _Block(graph, params[f"block{number - 1}"], x, epsilon, HEAD_WIDTH)
        is_pooled = extractor.layers == "all" and number in POOLED_BLOCKS
        if number < DEPTH or is_pooled:
            x = block.output()
        if is_pooled:
            pooled.append(_mean_patch(graph, x, extractor))
    # The class token goes through the last block alone, so it is the same with any `layers`.
    x, norm = block.output(kept=1), params["norm"]
    x = graph.add("LayerNormalization", x, norm["scale"], norm["bias"], epsilon=epsilon)
    features = graph.add("Concat", x, *pooled, axis=1)
    return graph.serialised(np.uint8, (extractor.size, extractor.size, 3), features)


def _mean_patch(graph: _Graph, tokens: str, extractor: Extractor) -> str:
    """`models.transformer.mean_patch`."""
    from wsc_jax.models.transformer import MOST_DEVIATIONS, TINY

    add, count = graph.add, (extractor.size // extractor.weights.patch) ** 2
    patches = add("Slice", tokens, (1,), (1 + count,), (0,))
    patches = add("LayerNormalization", patches, np.ones(extractor.last_width), epsilon=TINY)
    distances = add("ReduceL2", add("Sub", patches, add("ReduceMean", patches, (0,))), (1,))
    distances = add("Reshape", distances, (1, -1))
    deviations = add("LayerNormalization", distances, np.ones(count), epsilon=TINY)
    return add("MatMul", add("Softmax", add("Min", deviations, MOST_DEVIATIONS)), patches)


def _tokens(graph: _Graph, extractor: Extractor) -> str:
    """The first block's input `[1 + patches, width]`, in float32."""
    from wsc_jax.models.transformer import cubic_weights

    weights, params = extractor.weights, extractor.weights.variables["params"]
    (patch, *_, width), positions = params["patches"]["kernel"].shape, params["positions"][0]
    side, stored = extractor.size // patch, round((len(positions) - 1) ** 0.5)
    cubic, grid = cubic_weights(stored, side), positions[1:].reshape(stored, stored, width)
    resized = np.einsum("ia,abw,jb->ijw", cubic, grid, cubic, optimize=True).reshape(-1, width)
    # The kernel and the bias standardise the pixels too.
    kernel = params["patches"]["kernel"] / np.array(weights.std)[:, None]
    bias = params["patches"]["bias"] - np.einsum("ijcw,c->w", kernel, weights.mean)

    x = graph.add("Reshape", graph.add("Cast", "x", to=1), (side, patch, side, 3 * patch))
    x = graph.add("Reshape", graph.add("Transpose", x, perm=(0, 2, 1, 3)), (side * side, -1))
    x = graph.add("Add", graph.add("MatMul", x, kernel.reshape(-1, width) / 255), resized + bias)
    return graph.add("Concat", params["class_token"][0] + positions[:1], x, axis=0)


class _Block:
    """One block's nodes. Attention itself stays in float32, since 8 bits lose its small weights."""

    def __init__(
        self, graph: _Graph, params: dict[str, Any], x: str, epsilon: float, head_width: int
    ) -> None:
        self.graph, self.params, self.x, self.epsilon = graph, params, x, epsilon
        self.width = len(params["out"]["bias"])
        scales = {"query": np.float32(head_width**-0.5), "key": 1, "value": 1}
        kernel, bias = (
            np.hstack([params[name][part] * scale for name, scale in scales.items()])
            for part in ("kernel", "bias")
        )
        heads = self._normalised_dense(x, params["norm1"], kernel, bias)
        heads = graph.add("Reshape", heads, (-1, 3 * self.width // head_width, head_width))
        heads = graph.add("Transpose", heads, perm=(1, 0, 2))
        self.query, self.key, self.value = graph.add("Split", heads, axis=0, num_outputs=3)

    def output(self, kept: int | None = None) -> str:
        """The first `kept` tokens, or all, after they have attended to all."""
        graph, params, x, query = self.graph, self.params, self.x, self.query
        add = graph.add
        if kept:
            x, query = (
                add("Slice", x, (0,), (kept,), (0,)),
                add("Slice", query, (0,), (kept,), (1,)),
            )
        scores = add("FusedMatMul", query, self.key, transB=1, domain=_RUNTIMES_OWN)
        y = add("Transpose", add("MatMul", add("Softmax", scores), self.value), perm=(1, 0, 2))
        y = graph.dense(add("Reshape", y, (-1, self.width)), *self._with_gain("out", "gain1"))
        x = add("Add", x, y)
        first = params["fc1"]
        y = self._normalised_dense(x, params["norm2"], first["kernel"], first["bias"])
        y = add("Gelu", y, domain=_RUNTIMES_OWN)
        # A few tokens are far larger than the rest here, so each is scaled by its own range.
        ranges = add("Max", add("ReduceMax", y, (1,)), _LEAST_RANGE)
        kernel, bias = self._with_gain("fc2", "gain2")
        y = add("Mul", graph.dense(add("Div", y, ranges), kernel), ranges)
        return add("Add", x, add("Add", y, bias))

    def _with_gain(self, layer: str, gain: str) -> tuple[np.ndarray, np.ndarray]:
        factor = self.params.get(gain, np.float32(1))
        return self.params[layer]["kernel"] * factor, self.params[layer]["bias"] * factor

    def _normalised_dense(
        self, x: str, norm: dict[str, np.ndarray], kernel: np.ndarray, bias: np.ndarray
    ) -> str:
        """Moves the norm's bias, and some of its largest scales, into the weights, which leaves
        the input a more even range (SmoothQuant: Xiao et al., 2023)."""
        inputs = np.abs(norm["scale"]) + np.abs(norm["bias"]) / 3 + 1e-4
        weights = (np.abs(kernel) / (np.abs(kernel).max(axis=0) + 1e-30)).max(axis=1) + 1e-3
        moved = inputs**0.25 / weights**0.75
        y = self.graph.add("LayerNormalization", x, norm["scale"] / moved, epsilon=self.epsilon)
        return self.graph.dense(y, kernel * moved[:, None], bias + norm["bias"] @ kernel)
