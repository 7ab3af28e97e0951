"""Describes the tensors of test models, and draws seeded values for them."""

import dataclasses
import math
import zlib

import numpy as np

# A free dimension is one of these letters. Models that have any are run at both sizes.
FREE_SIZES = {"N": (1, 3), "T": (4, 11), "H": (7, 10), "W": (9, 14)}


@dataclasses.dataclass(frozen=True)
class Tensor:
    role: str  # "input", "weight", "state", or "result" for what an operator computes
    shape: tuple = ()
    dtype: str = "float32"
    low: float = -3
    high: float = 3
    scales: tuple = ()  # these three are TFLite's quantisation
    zero_point: int = 0
    axis: int = 0
    values: object = None  # in place of drawn ones

    def quantised(self, scales, zero_point=0, axis=0):
        return dataclasses.replace(self, scales=tuple(np.ravel(scales)), zero_point=zero_point, axis=axis)

    def sizes(self, trial=0):
        return [FREE_SIZES[size][trial] if size in FREE_SIZES else size for size in self.shape]

    def draw(self, name, trial=0):
        """Values spread over low..high in random order: all different, as far as the type has enough of them."""
        if self.values is not None:
            return self.values
        random = np.random.default_rng([zlib.crc32(name.encode()), trial])
        shape = self.sizes(trial)
        count = math.prod(shape)
        fractions = (random.permutation(count) + random.uniform(0.1, 0.9, count)) / count
        if np.dtype(self.dtype).kind == "f":
            values = self.low + fractions * (self.high - self.low)
        else:
            values = self.low + np.floor(fractions * (self.high - self.low + 1))
        return values.astype(self.dtype).reshape(shape)


def floats(*shape, dtype="float32", low=-3, high=3):
    return Tensor("input", shape, dtype, low, high)


def positives(*shape):
    return floats(*shape, low=0.2, high=3)


def integers(*shape, dtype="int32", low=-60, high=60):
    return Tensor("input", shape, dtype, low, high)


def booleans(*shape):
    return Tensor("input", shape, "bool", 0, 1)


def weights(*shape, dtype="float32", low=-0.8, high=0.8):
    return Tensor("weight", shape, dtype, low, high)


def state(*shape, dtype="float32"):
    return Tensor("state", shape, dtype)


def result(dtype, *shape):
    return Tensor("result", shape, dtype)


def given(values, dtype=None):
    """An input that always has these values."""
    array = np.asarray(values, dtype)
    return Tensor("input", array.shape, "string" if array.dtype.kind == "U" else array.dtype.name, values=array)


def is_input(tensor):
    return isinstance(tensor, Tensor) and tensor.role == "input"


def constant_value(name, tensor, integer_type):
    """The contents of a weight, an array, or Python numbers, which become float32 or `integer_type`."""
    if isinstance(tensor, Tensor):
        return tensor.draw(name)
    array = np.asarray(tensor)
    if isinstance(tensor, np.ndarray | np.generic):
        return array
    return array.astype({"f": "float32", "i": integer_type, "b": "bool"}[array.dtype.kind])


def input_sets(tensors):
    """One set of inputs, or two of different sizes where a dimension is free."""
    inputs = {name: tensor for name, tensor in tensors.items() if is_input(tensor)}
    has_free_size = any(size in FREE_SIZES for tensor in inputs.values() for size in tensor.shape)
    trials = range(2 if has_free_size else 1)
    return [{name: tensor.draw(name, trial) for name, tensor in inputs.items()} for trial in trials]
