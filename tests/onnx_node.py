"""Builds ONNX files of one node, in any domain."""

import onnx
import tensors
from onnx import helper
from onnx_builder import add_operands
from support import run_onnxruntime

DOMAIN_VERSIONS = {"com.microsoft": 1, "ai.onnx.ml": 3}


class NodeModel:
    """For example NodeModel("com.microsoft.QuickGelu", floats("N", 5), alpha=1.5).

    Each operand is an input, a constant or None: see tensors.py. The keywords are attributes.
    """

    def __init__(self, name, *operands, outputs="y", opset=17, version=None, feeds=None, **attributes):
        domain, _, op_type = name.rpartition(".")
        names = ["" if operand is None else f"x{index}" for index, operand in enumerate(operands)]
        self.operands = {name: operand for name, operand in zip(names, operands, strict=True) if name}
        results = [name.strip("_") for name in outputs.split()]  # "_" is an output that is left out
        self.node = helper.make_node(op_type, names, results, domain=domain, **attributes)
        self.opsets = {"": opset} | ({domain: version or DOMAIN_VERSIONS[domain]} if domain else {})
        self.feeds = feeds

    def input_sets(self):
        return [{"x0": feed} for feed in self.feeds] if self.feeds else tensors.input_sets(self.operands)

    def proto(self):
        """The model, without output types."""
        outputs = [helper.make_empty_tensor_value_info(name) for name in self.node.output if name]
        graph = helper.make_graph([self.node], "test", [], outputs)
        add_operands(graph, self.operands)
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def save_untyped(self, folder):
        path = folder / "source.onnx"
        onnx.save(self.proto(), path)
        return path

    def save(self, folder):
        """With the output types that onnxruntime gives."""
        path, model = self.save_untyped(folder), self.proto()
        arrays = run_onnxruntime(path, self.input_sets()[0])
        for output in model.graph.output:
            array = arrays[output.name]
            element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(element_type, [None] * array.ndim))
        onnx.save(model, path)
        return path
