"""An ONNX graph that is written as array code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from marketplace.errors import InputError

OPSET = 20  # the first with regular expressions
_ML_OPSET, _IR_VERSION = 3, 9
_TESTS = ("And", "Or", "Not", "Equal", "Less", "Greater", "IsNaN", "RegexFullMatch")


class NotExportableError(InputError):
    def __init__(self, part: str, cure: str) -> None:
        super().__init__(f"cannot export {part}; {cure}, or keep to `fedmarket predict`")


def _operator(kind: str, swapped: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda own, other: own.graph.op(kind, *((other, own) if swapped else (own, other)))


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor of a graph, whose first axis is the rows. Strings have the dtype `object`."""

    graph: "Graph"
    name: str
    dtype: np.dtype

    __array_ufunc__ = None  # An array on the left leaves the operation to this class.
    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __matmul__, __pow__ = _operator("Div"), _operator("MatMul"), _operator("Pow")
    __lt__, __gt__, equals = _operator("Less"), _operator("Greater"), _operator("Equal")
    __and__, __or__ = _operator("And"), _operator("Or")

    def __invert__(self) -> "Value":
        return self.op("Not")

    def __floordiv__(self, divisor: float) -> "Value":
        return (self / divisor).op("Floor")

    def __mod__(self, divisor: float) -> "Value":
        return self - self // divisor * divisor

    def op(self, kind: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.op(kind, self, *others, **attributes)

    def to(self, dtype: DTypeLike) -> "Value":
        if self.dtype == dtype:
            return self
        return self.op("Cast", dtype=dtype, to=_element(dtype))

    def where(self, then: Any, otherwise: Any) -> "Value":
        own = next((v.dtype for v in (then, otherwise) if isinstance(v, Value)), np.dtype(float))
        return self.op("Where", *(self.graph.value(v, own) for v in (then, otherwise)), dtype=own)

    def filled(self, fill: Any) -> "Value":
        return self.op("IsNaN").where(fill, self)

    def clip(self, low: Any, high: Any) -> "Value":
        """NaN stays NaN, on which runtimes do not agree for Clip, Min and Max."""
        raised = (self < low).where(low, self)
        return (raised > high).where(high, raised)

    def take(self, places: Any, axis: int = 1) -> "Value":
        return self.op("Gather", self.graph.value(places, np.int64), axis=axis)

    def look_up(self, table: np.ndarray) -> "Value":
        """table[self]"""
        return self.graph.value(table, table.dtype).take(self.to(np.int64), axis=0)

    def reshape(self, *row: int) -> "Value":
        return self.op("Reshape", self.graph.value([-1, *row], np.int64))

    def reduce(self, how: str, *axes: int, keep: bool = True) -> "Value":
        return self.op(f"Reduce{how}", self.graph.value(axes, np.int64), keepdims=keep)

    def matches(self, pattern: str) -> "Value":
        return self.op("RegexFullMatch", pattern=pattern)

    def unless(self, wrong: "Value", message: str) -> "Value":
        """The same numbers, but a run fails if any is `wrong`.

        ONNX has no assertion. An index out of range is an error, which names its node.
        """
        zero = self.graph.value([0], self.dtype)
        return self + zero.op("Gather", wrong.to(np.int64), node=message)


@dataclass
class Graph:
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    inputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    outputs: list[onnx.ValueInfoProto] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def _name(self, kind: str) -> str:
        return f"fedmarket/{kind}_{next(self._numbers)}"

    def input(self, name: str, dtype: DTypeLike, row: Sequence[int]) -> Value:
        self.inputs.append(helper.make_tensor_value_info(name, _element(dtype), ["rows", *row]))
        return Value(self, name, np.dtype(dtype))

    def output(self, name: str, value: Value, row: Sequence[int] = ()) -> None:
        if any(own.name == name for own in self.inputs):
            raise NotExportableError(
                f"column '{name}', since an output has that name",
                "give it another in your file, and run the study again",
            )
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        shape: list[str | int] = ["rows", *row]
        self.outputs.append(helper.make_tensor_value_info(name, _element(value.dtype), shape))

    def value(self, own: Any, dtype: DTypeLike) -> Value:
        if isinstance(own, Value):
            return own
        name = self._name("constant")
        self.constants.append(numpy_helper.from_array(np.asarray(own, dtype), name))
        return Value(self, name, np.dtype(dtype))

    def op(
        self, kind: str, *inputs: Any, dtype: DTypeLike | None = None, node: str = "", **more: Any
    ) -> Value:
        """Numbers and arrays among the `inputs` get the dtype of the first tensor."""
        first = next(own.dtype for own in inputs if isinstance(own, Value))
        names, name = [self.value(own, first).name for own in inputs], self._name(kind)
        self.nodes.append(helper.make_node(kind, names, [name], f"{node} {name}".strip(), **more))
        return Value(self, name, np.dtype(bool if kind in _TESTS else dtype or first))

    def branch(self, test: Value, then: Callable[[], Value], otherwise: Value) -> Value:
        """Only if the single truth `test` holds does a run compute the nodes of `then`."""
        sides = {}
        for side, make in ("then_branch", then), ("else_branch", lambda: otherwise.op("Identity")):
            start, made = len(self.nodes), make()
            result = helper.make_tensor_value_info(made.name, _element(made.dtype), None)
            sides[side] = helper.make_graph(self.nodes[start:], self._name(side), [], [result])
            del self.nodes[start:]
        return self.op("If", test, dtype=otherwise.dtype, **sides)

    def embed(self, other: onnx.GraphProto, x: Value) -> Value:
        """The result of another graph, which has one input and one output."""
        other = onnx.compose.add_prefix_graph(other, f"{self._name('module')}/")
        self.nodes += [helper.make_node("Identity", [x.name], [other.input[0].name]), *other.node]
        self.constants += other.initializer
        return Value(self, other.output[0].name, x.dtype)

    def model(self, metadata: dict[str, str]) -> onnx.ModelProto:
        model = helper.make_model(
            helper.make_graph(self.nodes, "fedmarket", self.inputs, self.outputs, self.constants),
            opset_imports=[
                helper.make_opsetid("", OPSET),
                helper.make_opsetid("ai.onnx.ml", _ML_OPSET),
            ],
            ir_version=_IR_VERSION,
            producer_name="fedmarket",
            producer_version=version("fedmarket"),
        )
        helper.set_model_props(model, metadata)
        return model


def side_by_side(parts: Sequence[Value]) -> Value:
    return parts[0].op("Concat", *parts[1:], axis=1) if len(parts) > 1 else parts[0]


def asinh(x: Value) -> Value:
    """ONNX Runtime's own lacks double precision."""
    return x.op("Sign") * (x.op("Abs") + (x * x + 1).op("Sqrt")).op("Log")


def _element(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
