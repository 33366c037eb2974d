"""Writing ONNX graphs, for the encoder that runs on a CPU and for the exports."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 20, 9  # The first with GELU.
RUNTIMES_OWN = "com.microsoft"  # the domain of the operators that only onnxruntime has


def _operator(name: str, *, is_reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.graph.add(name, *(self, other)[:: -1 if is_reflected else 1])


@dataclasses.dataclass(frozen=True)
class Tensor:
    """A value in a graph. Arithmetic on it adds nodes."""

    graph: "Graph"
    name: str
    __array_ufunc__ = None  # NumPy then leaves `array + tensor` to the tensor.
    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __matmul__ = _operator("Div"), _operator("MatMul")
    __rtruediv__ = _operator("Div", is_reflected=True)


class Graph:
    """An input of a node is a `Tensor`, an array, a float, or a tuple or list of sizes or axes."""

    def __init__(self, numbers: Iterator[int] | None = None) -> None:
        self.inputs: list[Any] = []
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.numbers = numbers or itertools.count()  # shared with inner graphs: names are global

    def input(self, dtype: Any, shape: Sequence[Any] | None, name: str = "") -> Tensor:
        self.inputs.append(_described(name or f"i{next(self.numbers)}", dtype, shape))
        return Tensor(self, self.inputs[-1].name)

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.add_several(1, operator, *inputs, **attributes)[0]

    def add_several(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[Any]:
        """A node with `count` outputs."""
        outputs = [f"t{next(self.numbers)}" for _ in range(count)]
        self.nodes.append(
            helper.make_node(operator, list(map(self.name, inputs)), outputs, **attributes)
        )
        return [Tensor(self, name) for name in outputs]

    def cast(self, value: Any, dtype: Any) -> Tensor:
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def name(self, value: Any) -> str:
        if isinstance(value, Tensor):
            return value.name
        kinds: dict[type, Any] = {tuple: np.int64, list: np.int64, float: np.float32}
        array = np.asarray(value, kinds.get(type(value)))
        self.constants.append(numpy_helper.from_array(array, f"c{next(self.numbers)}"))
        return str(self.constants[-1].name)

    def finished(self, outputs: Mapping[str, tuple[Any, Any, Any]]) -> Any:
        """A `GraphProto`. `outputs` has each one's value, dtype and shape by its name."""
        for name, (value, *_) in outputs.items():
            self.nodes.append(helper.make_node("Identity", [self.name(value)], [name]))
        described = [_described(name, *form) for name, (_, *form) in outputs.items()]
        name = f"g{next(self.numbers)}"
        return helper.make_graph(self.nodes, name, self.inputs, described, self.constants)


def serialised(graph: Any, **metadata: str) -> bytes:
    opsets = [helper.make_opsetid("", OPSET)]
    opsets += [helper.make_opsetid(RUNTIMES_OWN, 1)] * _needs_onnxruntime(graph)
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="wsc_jax"
    )
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())


def _needs_onnxruntime(graph: Any) -> bool:
    return any(
        node.domain or any(_needs_onnxruntime(attribute.g) for attribute in node.attribute)
        for node in graph.node
    )


def _described(name: str, dtype: Any, shape: Sequence[Any] | None) -> Any:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, shape)
