"""A run as an ONNX model, which takes any batch and any size of image.

A transformer's graph is the one that `wsc predict` runs. All else is written from the traced JAX
function, by a table of the operations that the networks here use.
"""

import functools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnx
from jax.extend import core

from wsc_jax.data.dataset import dtype_of
from wsc_jax.errors import UserError
from wsc_jax.export.portable import Portable
from wsc_jax.fit.embedding import runtimes
from wsc_jax.fit.embedding.extractor import Extractor
from wsc_jax.models import onnx_graph
from wsc_jax.models.onnx_graph import Tensor

OUTPUTS = ("probabilities", "novelty")
_FRACTION = np.float64(2**22)  # Pillow's weights for resizing are whole numbers over this.
Value = Tensor | np.ndarray

_ELEMENTWISE = {
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "max", "min", "pow")},
    **{name: name.capitalize() for name in ("abs", "neg", "exp", "log", "sqrt", "tanh", "erf")},
    **{"and": "And", "or": "Or", "not": "Not", "logistic": "Sigmoid", "eq": "Equal"},
    **{"gt": "Greater", "ge": "GreaterOrEqual", "lt": "Less", "le": "LessOrEqual"},
    **dict.fromkeys(("stop_gradient", "copy", "copy_p", "optimization_barrier"), "Identity"),
}


def serialise(model: Portable, class_names: Sequence[str]) -> bytes:
    # The network takes one example, and a Scan takes it over the batch.
    outer, dtype = Graph(), dtype_of(model.shapes[0])
    inner = Graph(outer.numbers)
    inputs = outer.input(dtype, model.input_shape, "inputs")
    values = [inner.input(dtype, shape) for shape in model.shapes]
    forms = [jax.ShapeDtypeStruct(shape, dtype) for shape in model.shapes]
    for at, extractor in enumerate(model.extractors):
        values[at] = inner.features(extractor, values[at])
        forms[at] = jax.ShapeDtypeStruct((extractor.width,), np.float32)
    program = jax.make_jaxpr(lambda *xs: [y[0] for y in model.finish([x[None] for x in xs])])(
        *forms
    )
    shapes = [value.shape for value in program.out_avals]
    results = enumerate(zip(inner.call(program, values), shapes, strict=True))
    body = inner.finished({f"y{at}": (y, np.float32, shape) for at, (y, shape) in results})

    examples = [_resized(inputs, x, model.whole) if len(x) == 3 else inputs for x in model.shapes]
    batches = outer.add_several(
        len(shapes), "Scan", *examples, body=body, num_scan_inputs=len(examples)
    )
    outputs = zip(OUTPUTS, batches, shapes, strict=False)
    graph = outer.finished({name: (y, np.float32, ["batch", *x]) for name, y, x in outputs})
    return onnx_graph.serialised(graph, class_names=json.dumps(list(class_names)))


def _resized(images: Tensor, shape: tuple[int, ...], whole: bool) -> Tensor:
    """As `load_image` does, to the last bit: one grey level would change an 8-bit encoder's
    rounding in every later layer."""
    graph, add, wanted = images.graph, images.graph.add, np.array(shape[:2], np.float64)
    given = graph.cast(add("Shape", images, start=1, end=3), np.float64)
    ends: list[Any] = [np.zeros(2), given]
    if not whole:
        step = add("ReduceMin", given / wanted)
        start = add("Floor", (given / step - wanted) / np.float64(2) + np.float64(1e-6)) * step
        ends = [start, add("Min", start + step * wanted, given)]
    start, stop = (graph.cast(end, np.float32) for end in ends)  # as Pillow takes a box
    start, span = (graph.cast(each, np.float64) for each in (start, stop - start))
    x = images
    for side, order in ((1, (2, 1, 0, 3)), (0, (1, 0, 2, 3))):  # across, then down
        along = (add("Gather", each, np.int64(side)) for each in (start, span, given))
        x = _resampled(add("Transpose", x, perm=order), shape[side], *along)
    return add("Transpose", x, perm=(2, 0, 1, 3))


def _resampled(x: Tensor, count: int, start: Tensor, span: Tensor, length: Tensor) -> Tensor:
    """`count` rows, from `span` of those of `x`, by Pillow's bicubic filter."""
    graph, add = x.graph, x.graph.add
    zero, half, one, two = map(np.float64, (0, 0.5, 1, 2))
    step = span / np.float64(count)
    stretch, centres = add("Max", step, one), step * (np.arange(count)[:, None] + half) + start
    reach = add("Ceil", stretch * two) + one
    taps = add("Floor", centres) + add("Range", add("Neg", reach), reach, one)
    inside = add("Max", add("Min", taps, length - one), zero)
    d = add("Min", add("Abs", (taps - centres + half) / stretch), two)
    near, far = (
        (d * (1.5 * one) - 2.5 * one) * d * d + one,
        (d - one) * (d - two) * (d - two) * -half,
    )
    is_near, is_inside = add("Less", d, one), add("Equal", taps, inside)
    weights = add("Where", is_inside, add("Where", is_near, near, far), zero)
    weights = add("Round", weights / add("ReduceSum", weights, [1]) * _FRACTION) / _FRACTION

    # One row at a time, since all rows' taps would be many times the image.
    body, rows = Graph(graph.numbers), add("Flatten", x)
    row_weights, row_taps = body.input(np.float64, [None]), body.input(np.int64, [None])
    sums = row_weights @ body.cast(body.add("Gather", rows, row_taps), np.float64)
    row = body.cast(
        body.add("Clip", body.cast(sums + half, np.int32), np.int32(0), np.int32(255)), np.uint8
    )
    each = body.finished({f"{row.name}_row": (row, np.uint8, [None])})
    scaled = add("Scan", weights, graph.cast(inside, np.int64), body=each, num_scan_inputs=2)
    return add("Reshape", scaled, add("Concat", [count], add("Shape", x, start=1), axis=0))


class Graph(onnx_graph.Graph):
    def features(self, extractor: Extractor, image: Tensor) -> Any:
        if not extractor.has_graph:
            form = jax.ShapeDtypeStruct((extractor.size, extractor.size, 3), np.uint8)
            apply = functools.partial(extractor.apply, extractor.weights.variables)
            return self.call(jax.make_jaxpr(lambda x: apply(x[None])[0])(form), [image])[0]
        graph = onnx.load_from_string(runtimes.model_of(extractor)).graph
        graph = onnx.compose.add_prefix_graph(graph, f"{image.name}_", inplace=True)
        self.nodes += [onnx.helper.make_node("Identity", [image.name], [graph.input[0].name])]
        self.nodes += graph.node
        self.constants += graph.initializer
        for constant in graph.initializer if extractor.arithmetic == "int8-coarse" else ():
            if constant.data_type == onnx.TensorProto.INT8:  # Unsigned, it cannot overflow.
                unsigned = np.frombuffer(constant.raw_data, np.uint8) ^ 128
                constant.data_type, constant.raw_data = onnx.TensorProto.UINT8, unsigned.tobytes()
        return self.add("Reshape", Tensor(self, graph.output[0].name), [-1])

    def call(self, program: Any, inputs: Sequence[Value]) -> list[Value]:
        """Adds a jaxpr's steps. Those that do not depend on the inputs are computed now."""
        jaxpr = getattr(program, "jaxpr", program)
        constants = map(_plain, getattr(program, "consts", ()))
        values: dict[Any, Value] = dict(zip(jaxpr.constvars, constants, strict=True))
        values.update(zip(jaxpr.invars, inputs, strict=True))

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return _plain(np.asarray(atom.val, atom.aval.dtype)) if is_literal else values[atom]

        for step in jaxpr.eqns:
            results = self._step(step, [read(atom) for atom in step.invars])
            values.update(zip(step.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _step(self, step: Any, inputs: list[Value]) -> list[Value]:
        name, params = step.primitive.name, step.params
        if name == "cond" and params.get("branches_platforms"):
            return self.call(params["branches"][-1], inputs[1:])  # The one for any platform.
        if name != "scan" and (inner := params.get("jaxpr") or params.get("call_jaxpr")):
            return self.call(inner, inputs)
        if not any(isinstance(value, Tensor) for value in inputs):
            given = (x.astype(atom.aval.dtype) for x, atom in zip(inputs, step.invars, strict=True))  # type: ignore[union-attr]
            result = step.primitive.bind(*given, **params)
            return list(map(_plain, result if step.primitive.multiple_results else [result]))
        if name in _ELEMENTWISE:
            return [self.add(_ELEMENTWISE[name], *inputs)]
        if name not in _RULES:
            raise _unsupported(name)
        shapes = [atom.aval.shape for atom in (*step.invars, *step.outvars)]
        return [_RULES[name](self, *inputs, shapes=shapes, **params)]


def _plain(array: Any) -> np.ndarray:
    """Every float is written as float32."""
    return np.asarray(array, np.float32 if jnp.issubdtype(array.dtype, jnp.floating) else None)


def _unsupported(what: str) -> UserError:
    return UserError(f"This model uses {what}, which cannot be written as ONNX. Use --format jax.")


def _reshape(graph: Graph, x: Value, *, shapes: list[tuple[int, ...]], **params: Any) -> Tensor:
    if order := params.get("dimensions") if "new_sizes" in params else None:
        x = graph.add("Transpose", x, perm=order)
    return graph.add("Reshape", x, shapes[-1])


def _broadcast(graph: Graph, x: Value, *, shapes: list[tuple[int, ...]], **params: Any) -> Tensor:
    sides = dict(zip(params["broadcast_dimensions"], shapes[0], strict=True))
    lifted = graph.add("Reshape", x, [sides.get(axis, 1) for axis in range(len(shapes[-1]))])
    return graph.add("Expand", lifted, shapes[-1])


def _dot(
    graph: Graph, a: Value, b: Value, *, shapes: list[tuple[int, ...]], **params: Any
) -> Tensor:
    summed, batched = params["dimension_numbers"]

    def as_matrices(x: Value, side: int) -> Value:
        shape = shapes[side]
        free = [axis for axis in range(len(shape)) if axis not in (*summed[side], *batched[side])]
        groups = (batched[side], *((free, summed[0]) if side == 0 else (summed[1], free)))
        order = [int(axis) for group in groups for axis in group]
        sizes = [math.prod(shape[axis] for axis in group) for group in groups][not batched[0] :]
        if isinstance(x, np.ndarray):
            return x.transpose(order).reshape(sizes)
        return graph.add("Reshape", graph.add("Transpose", x, perm=order), sizes)

    return graph.add(
        "Reshape", graph.add("MatMul", as_matrices(a, 0), as_matrices(b, 1)), shapes[-1]
    )


def _convolve(graph: Graph, x: Value, kernel: Value, **params: Any) -> Tensor:
    if max(params["lhs_dilation"]) > 1:
        raise _unsupported("a transposed convolution")
    layout = params["dimension_numbers"]
    result = graph.add(
        "Conv",
        graph.add("Transpose", x, perm=layout.lhs_spec),
        graph.add("Transpose", kernel, perm=layout.rhs_spec),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        pads=np.transpose(params["padding"]).ravel().tolist(),
        group=params["feature_group_count"],
    )
    return graph.add("Transpose", result, perm=np.argsort(layout.out_spec).tolist())


def _pool(operator: str, graph: Graph, x: Value, **params: Any) -> Tensor:
    window, is_sum = params["window_dimensions"], operator == "AveragePool"
    if len(window) != 4 or window[0] * window[3] > 1:
        raise _unsupported("pooling over more than an image's rows and columns")
    pooled = graph.add(
        operator,
        graph.add("Transpose", x, perm=(0, 3, 1, 2)),
        kernel_shape=window[1:3],
        strides=params["window_strides"][1:3],
        pads=np.transpose(params["padding"][1:3]).ravel().tolist(),
        **({"count_include_pad": 1} if is_sum else {}),
    )
    pooled = graph.add("Transpose", pooled, perm=(0, 2, 3, 1))
    return graph.add("Mul", pooled, np.float32(math.prod(window))) if is_sum else pooled


def _slice(graph: Graph, x: Value, **params: Any) -> Tensor:
    starts, steps = params["start_indices"], params["strides"]
    axes = list(range(len(starts)))
    return graph.add("Slice", x, starts, params["limit_indices"], axes, steps or [1] * len(axes))


def _reverse(graph: Graph, x: Value, **params: Any) -> Tensor:
    axes = params["dimensions"]
    return graph.add("Slice", x, [-1] * len(axes), [-(2**62)] * len(axes), axes, [-1] * len(axes))


def _pad(graph: Graph, x: Value, value: Value, **params: Any) -> Tensor:
    before, after, between = np.transpose(params["padding_config"]).tolist()
    if any(between):
        raise _unsupported("padding between values")
    return graph.add("Pad", x, before + after, value)


def _stack(graph: Graph, *parts: Value, axis: int, **_: Any) -> Tensor:
    return graph.add("Concat", *(graph.add("Unsqueeze", x, [axis]) for x in parts), axis=axis)


_RULES: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("reshape", "squeeze", "expand_dims"), _reshape),
    "broadcast_in_dim": _broadcast,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
    "reduce_window_max": functools.partial(_pool, "MaxPool"),
    "reduce_window_sum": functools.partial(_pool, "AveragePool"),
    "slice": _slice,
    "rev": _reverse,
    "pad": _pad,
    "stack": _stack,
    "concatenate": lambda g, *parts, dimension, **_: g.add("Concat", *parts, axis=dimension),
    "transpose": lambda g, x, permutation, **_: g.add("Transpose", x, perm=permutation),
    "convert_element_type": lambda g, x, new_dtype, **_: g.cast(
        x, _plain(np.zeros(0, new_dtype)).dtype
    ),
    "reduce_sum": lambda g, x, axes, **_: g.add("ReduceSum", x, axes, keepdims=0),
    "reduce_max": lambda g, x, axes, **_: g.add("ReduceMax", x, axes, keepdims=0),
    "select_n": lambda g, which, no, yes, **_: g.add("Where", which, yes, no),
    "rsqrt": lambda g, x, **_: g.add("Reciprocal", g.add("Sqrt", x)),
    "square": lambda g, x, **_: g.add("Mul", x, x),
    "integer_pow": lambda g, x, y, **_: g.add("Pow", x, np.float32(y)),
    "erfc": lambda g, x, **_: g.add("Sub", np.float32(1), g.add("Erf", x)),
}
