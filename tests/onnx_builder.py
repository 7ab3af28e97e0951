"""Builds small ONNX files from nodes in ONNX's text syntax."""

import numpy as np
import onnx
import tensors
from onnx import helper, numpy_helper, parser, shape_inference
from support import run_onnxruntime

FIRST_IR_WITH_PRIVATE_WEIGHTS = 4


def add_operands(graph, operands):
    for name, tensor in operands.items():
        if tensors.is_input(tensor):
            element_type = helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype))
            graph.input.append(helper.make_tensor_value_info(name, element_type, tensor.shape))
        else:
            graph.initializer.append(numpy_helper.from_array(tensors.constant_value(name, tensor, "int64"), name))


class OnnxModel:
    """For example OnnxModel("t = Add(x, b); y = Relu(t)", x=floats("N", 5), b=weights(5)).

    Each keyword is an input or a constant: see tensors.py.
    """

    def __init__(self, nodes, /, *, opset=17, outputs="y", **operands):
        self.nodes, self.opset, self.outputs, self.operands = nodes, opset, outputs.split(), operands

    def input_sets(self):
        return tensors.input_sets(self.operands)

    def proto(self):
        """The model, with such output types as ONNX can infer."""
        graph = parser.parse_graph(f"test () => () {{ {self.nodes.replace(';', ' ')} }}")
        add_operands(graph, self.operands)
        graph.output.extend(helper.make_empty_tensor_value_info(name) for name in self.outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = max(helper.find_min_ir_version_for(opsets), FIRST_IR_WITH_PRIVATE_WEIGHTS)
        model = helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)
        inferred = shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)
        del model.graph.output[:]
        model.graph.output.extend(inferred.graph.output)
        return model

    def save(self, folder):
        path = folder / "source.onnx"
        model = self.proto()
        onnx.save(model, path)
        # The checker wants a rank for every output, and inference does not always find one.
        for output in model.graph.output:
            if not output.type.tensor_type.HasField("shape"):
                array = run_onnxruntime(path, self.input_sets()[0])[output.name]
                element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
                output.type.CopyFrom(helper.make_tensor_type_proto(element_type, [None] * array.ndim))
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, path)
        return path
