"""Joining networks, bans and beam into the graph that takes a photo's features to its best captions."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper, inliner, numpy_helper
from onnxscript import OnnxFunction, ir, optimizer

from fairseq_captrans.export.graph import bans, beam
from fairseq_captrans.export.graph.networks import OPSET, Graphs

IR_VERSION = 9  # the oldest that has this opset, so that older runtimes open the file
FEWEST_TO_HALVE = 1024  # numbers in a weight
BEAM_OPTIONS = {
    "beam_size": TensorProto.INT64,
    "min_length": TensorProto.INT64,
    "max_length": TensorProto.INT64,
    "length_penalty": TensorProto.DOUBLE,
}
BAN_OPTIONS = {"ban_repeats": TensorProto.BOOL, "ban_unfinished": TensorProto.BOOL}
OPTIONS = BEAM_OPTIONS | BAN_OPTIONS

Stage = tuple[Graphs, list[np.ndarray]]  # the networks that write one language, and the tables of its bans


def assemble(writer: Stage, captioner: Stage | None, feature_shape: Sequence[int]) -> onnx.ModelProto:
    """With a `captioner`, the `writer` reads that one's best sentence."""
    graph = _Wiring()
    pivot = graph.constant(np.zeros(0, np.int64))
    if captioner:
        [pivot] = graph.call(beam.first_sentence, _search(graph, captioner, pivot)[0])
    for name, value in zip(("tokens", "scores", "pivot"), (*_search(graph, writer, pivot), pivot), strict=True):
        graph.nodes.append(helper.make_node("Identity", [value], [name]))
    inputs = [("features", TensorProto.FLOAT, feature_shape), *((name, kind, []) for name, kind in OPTIONS.items())]
    outputs = [
        ("tokens", TensorProto.INT64, ["captions", "length"]),
        ("scores", TensorProto.FLOAT, ["captions"]),
        ("pivot", TensorProto.INT64, ["pivot_length"]),
    ]
    return graph.model(*([helper.make_tensor_value_info(*value) for value in values] for values in (inputs, outputs)))


def _search(graph: _Wiring, stage: Stage, pivot: str) -> list[str]:
    """The finished hypotheses, best first, and their scores."""
    networks, tables = stage
    first = [*graph.call(beam.begin), *graph.call(networks.start, "features", pivot)]

    outside, graph.nodes = graph.nodes, []
    turn, was_going, *carried = graph.names(2 + len(first))
    parents, tokens, totals, finished, scores, *state = carried
    log_probabilities, *state = graph.call(networks.step, parents, *graph.call(beam.last_words, tokens), *state)
    [banned] = graph.call(bans.banned_tokens, tokens, *BAN_OPTIONS, *map(graph.constant, tables))
    advanced = graph.call(beam.advance, log_probabilities, banned, tokens, totals, finished, scores, *BEAM_OPTIONS)
    inputs = [helper.make_tensor_value_info(turn, TensorProto.INT64, [])]
    inputs += [helper.make_tensor_value_info(was_going, TensorProto.BOOL, [])]
    inputs += map(helper.make_empty_tensor_value_info, carried)
    body = helper.make_graph(
        graph.nodes, "step", inputs, list(map(helper.make_empty_tensor_value_info, advanced + state))
    )

    last = graph.names(len(first))
    graph.nodes = [*outside, helper.make_node("Loop", ["", graph.constant(np.array(True)), *first], last, body=body)]
    _, _, _, finished, scores, *_ = last
    return graph.call(beam.best_first, finished, scores)


class _Wiring:
    """A graph in the making, whose nodes call other graphs. Values go by their names."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self._functions: dict[str, onnx.FunctionProto] = {}
        self._constants: dict[str, np.ndarray] = {}
        self._numbers = count()

    def names(self, how_many: int) -> list[str]:
        return [f"value{next(self._numbers)}" for _ in range(how_many)]

    def constant(self, array: np.ndarray) -> str:
        """Named by its content, so that a weight which several graphs use is stored once."""
        name = "constant_" + hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()[:16]
        self._constants[name] = array
        return name

    def call(self, callee: OnnxFunction | onnx.ModelProto, *inputs: str) -> list[str]:
        if isinstance(callee, onnx.ModelProto):
            function, helpers = _as_function(callee, *self.names(1)), list(callee.functions)
            inputs += tuple(self.constant(numpy_helper.to_array(weight)) for weight in callee.graph.initializer)
        else:
            function, helpers = callee.to_function_proto(), list(callee.to_model_proto().functions)
        self._functions |= {one.name: one for one in (*helpers, function)}
        outputs = self.names(len(function.output))
        self.nodes.append(helper.make_node(function.name, inputs, outputs, domain=function.domain))
        return outputs

    def model(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Weights are stored in half precision. The runtime widens them once, as it opens the file."""
        stored, widening = [], []
        for name, array in self._constants.items():
            if array.dtype == np.float32 and array.size >= FEWEST_TO_HALVE:
                stored.append(numpy_helper.from_array(array.astype(np.float16), f"{name}_half"))
                widening.append(helper.make_node("Cast", [f"{name}_half"], [name], to=TensorProto.FLOAT))
            else:
                stored.append(numpy_helper.from_array(array, name))
        domains = {function.domain for function in self._functions.values()}
        model = helper.make_model(
            helper.make_graph(widening + self.nodes, "search", inputs, outputs, stored),
            opset_imports=[helper.make_opsetid("", OPSET), *(helper.make_opsetid(domain, 1) for domain in domains)],
            functions=self._functions.values(),
            ir_version=IR_VERSION,
        )
        model = inliner.inline_local_functions(model)
        del model.opset_import[1:]
        return _simplified(model)


def _simplified(model: onnx.ModelProto) -> onnx.ModelProto:
    """Work out all that depends on neither the input nor a weight, which the runtime would do at every start."""
    simpler = ir.from_proto(onnx.shape_inference.infer_shapes(model))
    optimizer.optimize_ir(simpler, num_iterations=1, should_fold=_may_fold)
    return ir.to_proto(simpler)


def _may_fold(node: ir.Node) -> bool | None:
    """None leaves it to the optimiser."""
    return False if node.inputs and node.inputs[0] and node.inputs[0].dtype == ir.DataType.FLOAT16 else None


def _as_function(model: onnx.ModelProto, name: str) -> onnx.FunctionProto:
    """Its weights become its last inputs. Each output gets a node of its own, since it may be an input too."""
    graph = model.graph
    outputs = [f"result{number}" for number in range(len(graph.output))]
    nodes = [
        *graph.node,
        *(helper.make_node("Identity", [old.name], [new]) for old, new in zip(graph.output, outputs, strict=True)),
    ]
    for node in nodes:
        node.ClearField("metadata_props")  # stack traces, with the paths of this machine
    inputs = [value.name for value in (*graph.input, *graph.initializer)]
    return helper.make_function("traced", name, inputs, outputs, nodes, model.opset_import)
