"""Writing an ONNX graph, one operator at a time."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from fairseq_captrans.vision.pretrained import require

FUSED = {"DynamicQuantizeMatMul", "MatMulIntegerToFloat", "MultiHeadAttention", "FastGelu", "Gelu"}
OPSETS = {"": 17, "com.microsoft": 1}
IR_VERSION = 8

Shape = tuple[int | str, ...]


class Graph:
    def __init__(self) -> None:
        self._onnx = require("onnx")
        self._model = self._onnx.ModelProto(ir_version=IR_VERSION, producer_name="fairseq-captrans")
        self._model.opset_import.extend(self._onnx.helper.make_opsetid(*opset) for opset in OPSETS.items())
        self._graph = self._model.graph
        self._graph.name = "tower"

    def input(self, name: str, dtype: type, shape: Shape) -> str:
        self._graph.input.append(self._declared(name, dtype, shape))
        return name

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add an operator, and return the name of its result. An input is such a name, or else a constant."""
        return self.several(1, operator, *inputs, **attributes)[0]

    def several(self, results: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        outputs = [f"{operator}_{len(self._graph.node)}_{number}" for number in range(results)]
        domain = "com.microsoft" if operator in FUSED else ""
        self._graph.node.append(self._onnx.helper.make_node(operator, names, outputs, domain=domain, **attributes))
        return outputs

    def save(self, path: Path, result: str, name: str, shape: Shape) -> None:
        self._graph.node.append(self._onnx.helper.make_node("Identity", [result], [name]))
        self._graph.output.append(self._declared(name, np.float32, shape))
        self._onnx.save(self._model, path)

    def _constant(self, value: Any) -> str:
        array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        name = f"constant_{len(self._graph.initializer)}"
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _declared(self, name: str, dtype: type, shape: Shape) -> Any:
        helper = self._onnx.helper
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
