"""Small ONNX models, by operator family. Sizes are odd and unequal, so that a mixed-up axis shows."""

import numpy as np
from onnx import TensorProto
from onnx_builder import OnnxModel as Model
from tensors import booleans, floats, integers, positives, weights

INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
MATRIX, CUBE = floats(5, 7), floats(3, 5, 7)
SIGNAL, IMAGE, VOLUME = floats(2, 3, 11), floats(2, 3, 7, 10), floats(2, 3, 5, 6, 7)
FREE_IMAGE = floats("N", 3, "H", "W")
FILTERS = weights(5, 3, 3, 3)


def positive_weights(*shape):
    return weights(*shape, low=0.5, high=2)


def after_conv(nodes, **operands):
    """The nodes read t, of shape [2,5,5,8], which a channels-last target holds in another order."""
    return Model(f"t = Conv(x, w); {nodes}", x=IMAGE, w=FILTERS, **operands)


def unary_cases():
    signed = "Abs Neg Sign Floor Ceil Round Reciprocal Exp Sin Cos Tanh Sigmoid Erf Relu LeakyRelu Elu Selu Softplus"
    for name in [*signed.split(), "Softsign", "HardSigmoid", "HardSwish", "Identity", "Dropout"]:
        yield name, Model(f"y = {name}(x)", x=floats(3, 5, 7, low=-5, high=5))
    for name in ["Sqrt", "Log"]:
        yield name, Model(f"y = {name}(x)", x=positives(3, 5, 7))
    for name in ["Abs", "Neg", "Sign", "Relu"]:
        yield f"{name} int32", Model(f"y = {name}(x)", x=integers(5, 7))
    for name in ["Sigmoid", "Tanh", "Softplus"]:
        yield f"{name} far from zero", Model(f"y = {name}(x)", x=floats(9, 11, low=-120, high=120))
    for call in ["LeakyRelu<alpha=0.3>", "Elu<alpha=0.7>", "Selu<alpha=1.2, gamma=0.9>"]:
        yield call, Model(f"y = {call}(x)", x=CUBE)


ACTIVATIONS = {
    "Round ties to even": Model("t = Floor(x); u = Add(t, half); y = Round(u)", x=MATRIX, half=0.5),
    "Not": Model("y = Not(x)", x=booleans(5, 7)),
    "IsNaN": Model("t = Sqrt(x); y = IsNaN(t)", x=MATRIX),
    "Mish": Model("y = Mish(x)", opset=18, x=CUBE),
    "HardSigmoid slope": Model("y = HardSigmoid<alpha=0.4, beta=0.3>(x)", x=CUBE),
    "Gelu": Model("y = Gelu(x)", opset=20, x=CUBE),
    "Gelu tanh": Model('y = Gelu<approximate="tanh">(x)', opset=20, x=CUBE),
    "Gelu spelled with Erf": Model(
        "a = Div(x, root); b = Erf(a); c = Add(b, one); d = Mul(x, c); y = Mul(d, half)",
        x=CUBE,
        root=2**0.5,
        one=1.0,
        half=0.5,
    ),
    "Erf in a pattern that is not Gelu": Model(
        "a = Div(x, root); b = Erf(a); c = Add(b, one); d = Mul(x, c); y = Mul(d, half)",
        x=CUBE,
        root=1.5,
        one=1.0,
        half=0.5,
    ),
    "SiLU": Model("s = Sigmoid(x); y = Mul(s, x)", x=CUBE),
    "Clip": Model("y = Clip(x, low, high)", x=CUBE, low=-0.7, high=1.9),
    "Clip from above": Model("y = Clip(x, , high)", x=CUBE, high=1.9),
    "Clip from below": Model("y = Clip(x, low)", opset=11, x=CUBE, low=-0.7),
    "Clip opset 7": Model("y = Clip<min=-0.7, max=1.9>(x)", opset=7, x=CUBE),
    "Clip int64": Model("y = Clip(x, low, high)", x=integers(5, 7, dtype="int64"), low=-9, high=31),
    "Clip to run-time bounds": Model(
        "r = Abs(bound); l = Neg(r); y = Clip(x, l, r)", x=CUBE, bound=floats(low=1, high=2)
    ),
    "PRelu by channel": Model("y = PRelu(x, slope)", x=IMAGE, slope=weights(3, 1, 1)),
    "PRelu one slope": Model("y = PRelu(x, slope)", opset=9, x=CUBE, slope=[0.25]),
    "Dropout opset 7": Model("y = Dropout<ratio=0.3>(x)", opset=7, x=MATRIX),
    "Dropout with a ratio": Model("y = Dropout(x, ratio, training)", x=MATRIX, ratio=0.3, training=False),
}


def binary_cases():
    for name in ["Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        yield name, Model(f"y = {name}(a, b)", a=CUBE, b=CUBE)
        yield f"{name} broadcast", Model(f"y = {name}(a, b)", a=floats("N", 1, 7), b=floats(5, 1))
    for dtype in ["int32", "int64"]:
        for name in ["Add", "Sub", "Mul", "Min", "Max"]:
            operands = {"a": integers(5, 7, dtype=dtype), "b": integers(7, dtype=dtype)}
            yield f"{name} {dtype}", Model(f"y = {name}(a, b)", **operands)
        # Truncation and flooring part ways where the signs differ.
        for call in ["Div", "Mod", "Mod<fmod=1>"]:
            operands = {"a": integers(5, 4, dtype=dtype), "b": np.array([3, -3, 7, -4], dtype)}
            yield f"{call} {dtype}", Model(f"y = {call}(a, b)", **operands)
    for name in ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]:
        yield f"{name} with ties", Model(f"s = Sign(a); t = Sign(b); y = {name}(s, t)", a=MATRIX, b=MATRIX)
    for name in ["And", "Or", "Xor", "Equal"]:
        yield f"{name} bool", Model(f"y = {name}(a, b)", a=booleans(3, 5, 7), b=booleans(5, 7))
    for name in ["Sum", "Mean", "Min", "Max"]:
        yield f"{name} of three", Model(f"y = {name}(a, b, c)", a=CUBE, b=floats(7), c=floats(5, 1))
    for exponent in [2.0, 3.0, -1.0]:
        yield f"Pow {exponent} of signed bases", Model("y = Pow(x, p)", x=MATRIX, p=exponent)
    for name in ["Sub", "Div", "Pow"]:
        nodes = f"u = Clip(t, low, high); y = {name}(c, u)"
        yield f"{name} keeps a constant on the left", after_conv(nodes, low=0.5, high=3.0, c=positive_weights(5, 1, 1))


ARITHMETIC = {
    "Add scalars": Model("y = Add(a, b)", a=floats(), b=floats()),
    "Add rank 6": Model("y = Add(a, b)", a=floats(2, 1, 3, 1, 5, 2), b=floats(3, 1, 4, 1, 2)),
    "Add opset 7": Model("y = Add(a, b)", opset=7, a=CUBE, b=weights(7)),
    "Add past 32 bits": Model("y = Add(x, c)", x=integers(5, 7, dtype="int64"), c=2**53 + 1),
    "Mul float16": Model("y = Mul(a, b)", a=floats(5, 7, dtype="float16"), b=floats(7, dtype="float16")),
    "Mod float": Model("y = Mod<fmod=1>(a, b)", a=floats(5, 3), b=[0.7, -1.1, 1.3]),
    "Pow": Model("t = Abs(a); y = Pow(t, b)", a=MATRIX, b=floats(7, low=0.3, high=2)),
    "Pow half": Model("y = Pow(x, p)", x=positives(5, 7), p=0.5),
    "Pow float16 to an odd power": Model("s = Sign(x); y = Pow(s, p)", x=floats(5, 7, dtype="float16"), p=2049),
    "Pow integer exponent": Model("y = Pow(x, p)", x=MATRIX, p=2),
    "Equal int64": Model("r = Mod(x, three); y = Equal(r, one)", x=integers(5, 7, dtype="int64"), three=3, one=1),
    "Where": Model("y = Where(c, a, b)", c=booleans(5, 7), a=MATRIX, b=MATRIX),
    "Where broadcast": Model("y = Where(c, a, b)", c=booleans(5, 1), a=floats("N", 1, 7), b=-9.0),
    "Where int64": Model("y = Where(c, a, b)", c=booleans(5, 7), a=integers(5, 7, dtype="int64"), b=-1),
}


def cast_cases():
    sources = {
        "float32": (floats(5, 7, low=-50, high=50), "INT32 INT64 INT8 FLOAT16 FLOAT"),
        "float16": (floats(5, 7, dtype="float16"), "FLOAT"),
        "int32": (integers(5, 7), "FLOAT INT64"),
        "int64": (integers(5, 7, dtype="int64"), "FLOAT INT32"),
        "uint8": (integers(5, 7, dtype="uint8", low=0, high=255), "FLOAT INT32"),
        "bool": (booleans(5, 7), "FLOAT INT64"),
    }
    for source, (x, targets) in sources.items():
        for target in targets.split():
            yield f"Cast {source} to {target.lower()}", Model(f"y = Cast<to={getattr(TensorProto, target)}>(x)", x=x)
    yield "Cast to bool", Model(f"t = Relu(x); y = Cast<to={TensorProto.BOOL}>(t)", x=MATRIX)
    yield "CastLike", Model("t = CastLike(n, x); y = Mul(t, x)", x=MATRIX, n=integers(7))


SHAPES = {
    "Constant tensor": Model("c = Constant<value=float[3] {1.5, -2, 4}>(); y = Mul(x, c)", x=floats(5, 3)),
    "Constant float": Model("c = Constant<value_float=2.5>(); y = Mul(x, c)", x=MATRIX),
    "Constant ints": Model("s = Constant<value_ints=[7, 5]>(); y = Reshape(x, s)", x=MATRIX),
    "ConstantOfShape": Model(
        "s = Shape(x); c = ConstantOfShape<value=float[1] {1.5}>(s); y = Concat<axis=1>(x, c)", x=floats("N", "T")
    ),
    "ConstantOfShape zeros": Model("c = ConstantOfShape(s); y = Concat<axis=0>(c, x)", opset=9, x=MATRIX, s=[2, 7]),
    "Shape": Model("s = Shape(x); y = Add(s, n)", x=FREE_IMAGE, n=integers(4, dtype="int64")),
    "Shape part": Model("s = Shape<start=1, end=-1>(x); y = Add(s, n)", x=FREE_IMAGE, n=integers(2, dtype="int64")),
    "Size": Model("n = Size(x); f = Cast<to=1>(n); y = Div(x, f)", x=floats("N", 3, "T")),
    "Reshape": Model("y = Reshape(x, s)", x=CUBE, s=[7, 15]),
    "Reshape with 0 and -1": Model("y = Reshape(x, s)", x=floats("N", 6, "T"), s=[0, 2, -1]),
    "Reshape to a scalar": Model("y = Reshape(x, s)", x=floats(1, 1), s=np.zeros(0, "int64")),
    "Reshape by a Shape chain": Model(
        "s = Shape(x); n = Gather(s, zero); t = Gather(s, one); a = Unsqueeze(n, first); b = Unsqueeze(t, first);"
        "shape = Concat<axis=0>(a, b, heads); r = Reshape(x, shape); y = Transpose<perm=[0,2,1,3]>(r)",
        x=floats("N", "T", 6),
        zero=0,
        one=1,
        first=[0],
        heads=[2, 3],
    ),
    "Flatten": Model("y = Flatten(x)", x=IMAGE),
    "Flatten axis 0": Model("y = Flatten<axis=0>(x)", x=CUBE),
    "Flatten free": Model("y = Flatten<axis=-1>(x)", x=FREE_IMAGE),
    "Squeeze": Model("y = Squeeze(x, axes)", x=floats("N", 1, 5, 1), axes=[-1, 1]),
    "Squeeze all": Model("y = Squeeze(x)", x=floats(1, 3, 1, 5)),
    "Squeeze opset 11": Model("y = Squeeze<axes=[2]>(x)", opset=11, x=floats(1, 3, 1, 5)),
    "Unsqueeze": Model("y = Unsqueeze(x, axes)", x=floats("N", 5), axes=[-1, 0]),
    "Unsqueeze opset 9": Model("y = Unsqueeze<axes=[1,3]>(x)", opset=9, x=MATRIX),
    "Range": Model("r = Range(a, b, c); y = Add(x, r)", x=MATRIX, a=2.0, b=-1.4, c=-0.5),
    "Range to a free size": Model(
        "n = Size(x); r = Range(zero, n, one); y = Add(x, r)", x=integers("T", dtype="int64"), zero=0, one=1
    ),
}


def sliced(x, starts, ends, axes, steps):
    return Model("y = Slice(x, starts, ends, axes, steps)", x=x, starts=starts, ends=ends, axes=axes, steps=steps)


MOVEMENT = {
    "Transpose": Model("y = Transpose<perm=[2,0,3,1]>(x)", x=FREE_IMAGE),
    "Transpose reversed": Model("y = Transpose(x)", x=CUBE),
    "Transpose int64": Model("y = Transpose(x)", x=integers(5, 7, dtype="int64")),
    "Transpose bool": Model("y = Transpose(x)", x=booleans(5, 7)),
    "Transpose of attention windows": Model(
        "a = Reshape(x, split); b = Transpose<perm=[0,1,3,2,4,5]>(a); y = Reshape(b, merged)",
        x=floats(1, 60, 7),
        split=[1, 2, 2, 3, 5, 7],
        merged=[6, 10, 7],
    ),
    "Transpose rank 7": Model("y = Transpose<perm=[0,3,4,1,2,6,5]>(x)", x=floats(2, 3, 2, 5, 2, 3, 4)),
    "Concat": Model("y = Concat<axis=-2>(a, b, c)", a=CUBE, b=floats(3, 2, 7), c=weights(3, 1, 7)),
    "Concat free": Model("y = Concat<axis=1>(a, b)", a=floats("N", "T", 3), b=floats("N", "H", 3)),
    "Concat with an empty part": Model("y = Concat<axis=0>(x, c, x)", x=MATRIX, c=np.zeros((0, 7), "float32")),
    "Split evenly": Model("a, b, c = Split<axis=1>(x)", outputs="a b c", x=floats("N", 9, 5)),
    "Split by sizes": Model("a, b = Split<axis=-1>(x, sizes)", outputs="b a", x=CUBE, sizes=[2, 5]),
    "Split opset 11": Model("a, b = Split<axis=1, split=[4,1]>(x)", opset=11, outputs="a b", x=CUBE),
    "Split with a short last part": Model(
        "a, b, c = Split<axis=2, num_outputs=3>(x)", opset=18, outputs="a b c", x=CUBE
    ),
    "Slice": Model("y = Slice(x, starts, ends)", x=CUBE, starts=[1, -4], ends=[3, -1]),
    "Slice opset 9": Model("y = Slice<starts=[1,0], ends=[1000,-2], axes=[2,1]>(x)", opset=9, x=CUBE),
    "Slice with steps": sliced(IMAGE, [0, 1], [INT64_MAX, 7], [3, -2], [2, 3]),
    # The maximum hides the length, which ONNX's shape inference takes for 0.
    "Slice backwards to the highest int64": Model(
        "s = Slice(x, start, end, axis, step); y = ReduceMax<axes=[3]>(s)",
        x=IMAGE,
        start=[-2],
        end=[INT64_MAX],
        axis=[3],
        step=[-1],
    ),
    "Slice backwards": sliced(IMAGE, [-1], [INT64_MIN], [3], [-1]),
    "Slice backwards with steps": sliced(IMAGE, [100, 5], [0, -100], [3, 2], [-3, -2]),
    "Slice free": sliced(FREE_IMAGE, [1, -5], [-1, INT64_MAX], [2, 3], [2, 1]),
    "Slice to a free size": Model(
        "n = Shape<end=1>(x); p = Slice(table, zero, n); y = Add(x, p)",
        x=floats("T", 3),
        table=weights(512, 3),
        zero=[0],
    ),
    "Pad": Model("y = Pad(x, pads)", x=FREE_IMAGE, pads=[0, 1, 2, 0, 0, 0, 1, 3]),
    "Pad with a value": Model("y = Pad(x, pads, value)", opset=11, x=MATRIX, pads=[1, 2, 0, 3], value=-1.5),
    "Pad opset 7": Model("y = Pad<pads=[1,2,0,3], value=1.5>(x)", opset=7, x=MATRIX),
    "Pad reflect": Model('y = Pad<mode="reflect">(x, pads)', x=IMAGE, pads=[0, 0, 2, 1, 0, 0, 1, 3]),
    "Pad edge": Model('y = Pad<mode="edge">(x, pads)', x=IMAGE, pads=[0, 0, 2, 1, 0, 0, 1, 3]),
    "Pad wrap": Model('y = Pad<mode="wrap">(x, pads)', opset=19, x=MATRIX, pads=[2, 1, 1, 3]),
    "Pad that crops": Model("y = Pad(x, pads)", x=MATRIX, pads=[-1, 2, 1, -3]),
    "Pad that crops twice over": Model("y = Pad(x, pads)", x=MATRIX, pads=[-2, 9, -2, -6]),
    "Pad chosen axes": Model("y = Pad(x, pads, , axes)", opset=18, x=CUBE, pads=[1, 2, 3, 0], axes=[-1, 0]),
    "Expand": Model("y = Expand(x, s)", x=floats(5, 1), s=[3, 1, 7]),
    "Expand to a free shape": Model(
        "s = Shape(x); e = Expand(v, s); y = Concat<axis=0>(e, x)", x=floats("T", 3), v=floats(3)
    ),
    "Tile": Model("y = Tile(x, repeats)", x=floats("N", 3, 5), repeats=[2, 1, 3]),
    "DepthToSpace": Model("y = DepthToSpace<blocksize=2>(x)", x=floats(2, 12, 5, 7)),
    "DepthToSpace CRD": Model('y = DepthToSpace<blocksize=3, mode="CRD">(x)', x=floats("N", 18, 5, 7)),
    "DepthToSpace CRD after Conv": Model(
        't = Conv(x, w, b); y = DepthToSpace<blocksize=2, mode="CRD">(t)',
        x=IMAGE,
        w=weights(12, 3, 3, 3),
        b=weights(12),
    ),
    "SpaceToDepth": Model("y = SpaceToDepth<blocksize=2>(x)", x=floats("N", 3, 4, 10)),
}


def signed_indices(*shape, size, role=integers):
    return role(*shape, dtype="int64", low=-size, high=size - 1)


INDEXING = {
    "Gather": Model("y = Gather<axis=1>(x, i)", x=CUBE, i=[[4, 0, -1], [2, -5, 2]]),
    "Gather one": Model("y = Gather<axis=-1>(x, i)", x=floats("N", 3, "T"), i=-1),
    "Gather negative run-time indices": Model("y = Gather(x, i)", x=CUBE, i=signed_indices(2, 4, size=3)),
    "Gather embeddings": Model("y = Gather(table, i)", table=weights(19, 5), i=integers("N", "T", low=0, high=18)),
    "GatherElements": Model("y = GatherElements<axis=1>(x, i)", x=CUBE, i=signed_indices(3, 4, 7, size=5)),
    "GatherElements of a part": Model(
        "y = GatherElements<axis=-1>(x, i)", x=MATRIX, i=signed_indices(3, 4, size=7, role=weights)
    ),
    "GatherND": Model("y = GatherND(x, i)", x=CUBE, i=[[0, 4], [-1, 2], [1, -3]]),
    "GatherND run-time indices": Model("y = GatherND(x, i)", x=CUBE, i=signed_indices(4, 2, size=3)),
    "GatherND batched": Model("y = GatherND<batch_dims=1>(x, i)", x=CUBE, i=[[[4], [0]], [[1], [2]], [[3], [3]]]),
    "GatherND indices of rank 6": Model(
        "y = GatherND(x, i)", x=CUBE, i=np.arange(36).reshape(2, 1, 2, 1, 3, 3) % 5 - 2
    ),
    "ScatterND indices of rank 6": Model(  # as PyTorch exports an assignment to part of a detector's head
        "y = ScatterND(x, i, u)",
        x=floats(1, 2, 3, 2, 4),
        i=np.moveaxis(np.indices([1, 2, 3, 2, 2]), 0, -1),
        u=floats(1, 2, 3, 2, 2),
    ),
    "ScatterND": Model("y = ScatterND(x, i, u)", x=CUBE, i=[[0, 4], [-1, 2]], u=floats(2, 7)),
    "NonZero": Model("t = Relu(x); y = NonZero(t)", x=CUBE),
    "NonZero then GatherND": Model(
        "m = Greater(x, zero); n = NonZero(m); i = Transpose(n); y = GatherND(x, i)", x=floats("T", 5), zero=0.0
    ),
    "Trilu": Model("y = Trilu(x)", x=CUBE),
    "Trilu lower": Model("y = Trilu<upper=0>(x, k)", x=floats("T", "H"), k=-1),
}


def reduction_cases():
    for kind in ["Sum", "Mean", "Prod", "Min", "Max", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"]:
        name, values = f"Reduce{kind}", positives if kind == "LogSum" else floats
        yield name, Model(f"y = {name}<keepdims=0>(x, axes)", opset=18, x=values(3, 5, 4), axes=[0, -1])
        yield f"{name} opset 11", Model(f"y = {name}<axes=[1]>(x)", opset=11, x=values("N", "T", 5))
        yield f"{name} of all", Model(f"y = {name}<keepdims=0>(x)", x=values(3, 5))
    for name in ["ReduceSum", "ReduceMin", "ReduceMax"]:
        for dtype in ["int32", "int64"]:
            yield f"{name} {dtype}", Model(f"y = {name}(x, axes)", opset=18, x=integers(5, 7, dtype=dtype), axes=[1])
    for name in ["ArgMin", "ArgMax"]:
        yield name, Model(f"y = {name}(x)", x=CUBE)
        yield f"{name} last axis", Model(f"y = {name}<axis=-1, keepdims=0>(x)", x=floats("N", 5, "T"))
        for last in [0, 1]:
            nodes = f"t = Sign(x); y = {name}<axis=1, select_last_index={last}>(t)"
            yield f"{name} ties, select_last_index {last}", Model(nodes, x=CUBE)
    for attributes in ["exclusive=0", "exclusive=1", "reverse=1", "exclusive=1, reverse=1"]:
        yield f"CumSum {attributes}", Model(f"y = CumSum<{attributes}>(x, axis)", x=floats(3, "T", 5), axis=-2)


REDUCTIONS = {
    "ReduceSum opset 13": Model("y = ReduceSum(x, axes)", opset=13, x=IMAGE, axes=[2, 3]),
    "ReduceMax with an axis twice": Model("y = ReduceMax<axes=[1,-2]>(x)", x=CUBE),
    "ReduceSum of no axes": Model("y = ReduceSum<noop_with_empty_axes=1>(x)", x=CUBE),
    "ReduceLogSumExp of large values": Model("y = ReduceLogSumExp<axes=[1]>(x)", x=floats(5, 7, low=90, high=110)),
    "CumSum int64": Model("y = CumSum(x, axis)", x=integers(5, 7, dtype="int64"), axis=1),
    "TopK": Model("v, i = TopK(x, k)", outputs="v i", x=floats("N", 5, 9), k=[3]),
    "TopK smallest": Model("v, i = TopK<axis=1, largest=0>(x, k)", outputs="v i", x=CUBE, k=[2]),
    "TopK opset 9": Model("v, i = TopK<k=2, axis=0>(x)", opset=9, outputs="v i", x=MATRIX),
}


def softmax_cases():
    for name in ["Softmax", "LogSoftmax"]:
        # Before opset 13 the axis flattens the tensor to a matrix, and its default is 1.
        for opset in [11, 13]:
            yield f"{name} opset {opset}", Model(f"y = {name}(x)", opset=opset, x=CUBE)
            yield f"{name} axis 1 opset {opset}", Model(f"y = {name}<axis=1>(x)", opset=opset, x=floats("N", 5, "T"))
        yield f"{name} of large values", Model(f"y = {name}(x)", x=floats(5, 7, low=95, high=105))


def batch_norm(x, opset=17):
    statistics = {"g": weights(3), "b": weights(3), "m": weights(3), "v": positive_weights(3)}
    return Model("y = BatchNormalization<epsilon=0.01>(x, g, b, m, v)", opset=opset, x=x, **statistics)


NORMALIZATION = {
    "LayerNormalization": Model("y = LayerNormalization(x, g, b)", x=floats("N", "T", 7), g=weights(7), b=weights(7)),
    "BatchNormalization of float16 by a variance beyond it": Model(
        "y = BatchNormalization(x, g, g, g, v)",
        x=floats(2, 3, 4, dtype="float16", low=-900, high=900),
        g=weights(3),
        v=[1e5, 2e5, 3e5],
    ),
    "LayerNormalization two axes": Model("y = LayerNormalization<axis=1, epsilon=0.1>(x, g)", x=CUBE, g=weights(5, 7)),
    "LayerNormalization spelled out": Model(
        "m = ReduceMean<axes=[-1]>(x); d = Sub(x, m); p = Pow(d, two); v = ReduceMean<axes=[-1]>(p);"
        "e = Add(v, epsilon); s = Sqrt(e); n = Div(d, s); t = Mul(n, g); y = Add(t, b)",
        opset=11,
        x=CUBE,
        two=2.0,
        epsilon=0.01,
        g=weights(7),
        b=weights(7),
    ),
    "InstanceNormalization": Model("y = InstanceNormalization(x, g, b)", x=FREE_IMAGE, g=weights(3), b=weights(3)),
    "InstanceNormalization 1-D": Model(
        "y = InstanceNormalization<epsilon=0.1>(x, g, b)", opset=7, x=SIGNAL, g=weights(3), b=weights(3)
    ),
    "GroupNormalization": Model(
        "y = GroupNormalization<num_groups=2>(x, g, b)", opset=21, x=floats("N", 6, 5, 7), g=weights(6), b=weights(6)
    ),
    "BatchNormalization": batch_norm(FREE_IMAGE),
    "BatchNormalization opset 7": batch_norm(IMAGE, opset=7),
    "BatchNormalization of a matrix": batch_norm(floats(5, 3), opset=9),
    "LpNormalization": Model("y = LpNormalization(x)", x=CUBE),
    "LpNormalization 1": Model("y = LpNormalization<p=1, axis=1>(x)", x=CUBE),
    "LRN": Model("y = LRN<size=3, alpha=0.4, beta=0.6, bias=1.5>(x)", x=floats(2, 7, 3, 5)),
    "LRN defaults": Model("y = LRN<size=5>(x)", opset=7, x=floats(2, 7, 3, 5, low=-90, high=90)),
}


def product_cases():
    shapes = [
        [(5, 7), (7, 3)],
        [(7,), (7, 3)],
        [(5, 7), (7,)],
        [("N", "T", 7), (7, 3)],
        [(2, 3, 5, 7), (2, 3, 7, 4)],
        [(2, 1, 5, 7), (3, 7, 4)],
    ]
    for left, right in shapes:
        yield f"MatMul {left} by {right}", Model("y = MatMul(a, b)", a=floats(*left), b=floats(*right))
        yield f"MatMul {left} by weights {right}", Model("y = MatMul(a, b)", a=floats(*left), b=weights(*right))


PRODUCTS = {
    "MatMul weights on the left": Model("y = MatMul(w, x)", w=weights(4, 5), x=CUBE),
    "MatMul float16": Model("y = MatMul(x, w)", x=floats(5, 7, dtype="float16"), w=weights(7, 3, dtype="float16")),
    "Gemm": Model("y = Gemm<transB=1>(x, w, b)", x=floats("N", 7), w=weights(3, 7), b=weights(3)),
    "Gemm without bias": Model("y = Gemm(x, w)", opset=11, x=MATRIX, w=weights(7, 3)),
    "Gemm scaled": Model(
        "y = Gemm<alpha=0.5, beta=-2.0>(x, w, b)", opset=7, x=MATRIX, w=weights(7, 3), b=weights(5, 1)
    ),
    "Gemm of inputs": Model("y = Gemm<transA=1, transB=1>(a, b, c)", a=MATRIX, b=floats(3, 5), c=floats(7, 3)),
}


def conv(attributes, x, *filter_shape, biased=True):
    bias = {"b": weights(filter_shape[0])} if biased else {}
    call = f"Conv<{attributes}>" if attributes else "Conv"
    return Model(f"y = {call}({', '.join(['x', 'w', *bias])})", x=x, w=weights(*filter_shape), **bias)


def conv_transpose(attributes, x, *filter_shape, groups=1):
    nodes = f"y = ConvTranspose<group={groups}, {attributes}>(x, w, b)"
    return Model(nodes, x=x, w=weights(*filter_shape), b=weights(filter_shape[1] * groups))


CONVOLUTIONS = {
    "Conv": conv("", IMAGE, 5, 3, 3, 2),
    "Conv without bias": conv("", IMAGE, 5, 3, 1, 1, biased=False),
    "Conv padded": conv("pads=[1,1,1,1]", FREE_IMAGE, 5, 3, 3, 3),
    "Conv symmetric padding is not SAME": conv("pads=[1,1,1,1], strides=[2,2]", floats(1, 3, 8, 6), 5, 3, 3, 3),
    "Conv strided free": conv("pads=[1,1,1,1], strides=[2,2]", FREE_IMAGE, 5, 3, 3, 3),
    "Conv uneven": conv("pads=[0,2,1,0], strides=[2,3]", IMAGE, 5, 3, 2, 4),
    "Conv dilated": conv("pads=[2,1,2,1], dilations=[2,3]", IMAGE, 5, 3, 3, 2),
    "Conv dilated and strided": conv("dilations=[2,2], strides=[2,3]", IMAGE, 5, 3, 3, 2),
    "Conv SAME_UPPER": conv('auto_pad="SAME_UPPER", strides=[2,2]', FREE_IMAGE, 5, 3, 3, 3),
    "Conv SAME_LOWER": conv('auto_pad="SAME_LOWER", strides=[2,2]', IMAGE, 5, 3, 2, 3),
    "Conv VALID": conv('auto_pad="VALID", strides=[2,2]', IMAGE, 5, 3, 3, 3),
    "Conv grouped": conv("group=2, pads=[1,1,1,1]", floats(2, 6, 7, 5), 10, 3, 3, 3),
    "Conv depthwise": conv("group=8, pads=[1,1,1,1]", floats(1, 8, 7, 5), 8, 1, 3, 3),
    "Conv depthwise multiplier": conv("group=3, strides=[2,1], dilations=[1,2]", IMAGE, 6, 1, 3, 2),
    "Conv 1-D": conv("pads=[2,1], strides=[2]", floats("N", 3, "T"), 5, 3, 3),
    "Conv 1-D depthwise dilated": conv("group=3, dilations=[2], pads=[4,0]", SIGNAL, 3, 1, 3),
    "Conv 3-D": conv("pads=[1,0,1,1,1,0], strides=[1,2,2]", VOLUME, 4, 3, 3, 2, 3),
    "Conv run-time filters": Model("y = Conv(x, w, b)", x=IMAGE, w=floats(5, 3, 3, 2), b=floats(5)),
    "Conv float16": Model(
        "y = Conv(x, w)", x=floats(1, 3, 7, 5, dtype="float16"), w=weights(4, 3, 3, 3, dtype="float16")
    ),
    "ConvTranspose": conv_transpose("strides=[2,2]", FREE_IMAGE, 3, 5, 2, 2),
    "ConvTranspose padded": conv_transpose("strides=[2,2], pads=[1,1,1,1]", IMAGE, 3, 5, 3, 3),
    "ConvTranspose output_padding": conv_transpose(
        "strides=[2,2], pads=[1,1,1,1], output_padding=[1,1]", IMAGE, 3, 5, 3, 3
    ),
    "ConvTranspose uneven": conv_transpose("strides=[3,2], pads=[0,2,1,0], output_padding=[2,0]", IMAGE, 3, 5, 2, 4),
    "ConvTranspose output_shape": conv_transpose("strides=[2,2], output_shape=[14,20]", IMAGE, 3, 5, 3, 3),
    "ConvTranspose SAME_UPPER": conv_transpose('strides=[2,2], auto_pad="SAME_UPPER"', IMAGE, 3, 5, 3, 3),
    "ConvTranspose dilated": conv_transpose("dilations=[2,3]", IMAGE, 3, 5, 3, 2),
    "ConvTranspose grouped": conv_transpose("strides=[2,2]", floats(1, 4, 5, 3), 4, 3, 3, 3, groups=2),
    "ConvTranspose depthwise": conv_transpose("strides=[2,2], pads=[1,1,1,1]", IMAGE, 3, 1, 4, 4, groups=3),
    "ConvTranspose 1-D": conv_transpose("strides=[2], pads=[1,1], output_padding=[1]", SIGNAL, 3, 5, 3),
}


def pool_cases():
    windows = {
        "plain": ("kernel_shape=[2,3]", IMAGE),
        "symmetric padding is not SAME": ("kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]", floats(1, 3, 8, 6)),
        "free": ("kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]", FREE_IMAGE),
        "uneven": ("kernel_shape=[2,4], strides=[2,3], pads=[0,2,1,0]", IMAGE),
        "of negative values": ("kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]", floats(1, 3, 4, 6, high=-1)),
        "ceil_mode": ("kernel_shape=[2,2], strides=[2,2], ceil_mode=1", floats(1, 3, 15, 20)),
        "ceil_mode padded": ("kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1", IMAGE),
        "SAME_UPPER": ('kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER"', IMAGE),
        "SAME_LOWER": ('kernel_shape=[2,3], strides=[2,2], auto_pad="SAME_LOWER"', IMAGE),
        "1-D": ("kernel_shape=[3], strides=[2], pads=[1,1]", SIGNAL),
        "3-D": ("kernel_shape=[2,3,2], strides=[2,1,2]", VOLUME),
    }
    for name in ["MaxPool", "AveragePool"]:
        for label, (attributes, x) in windows.items():
            yield f"{name} {label}", Model(f"y = {name}<{attributes}>(x)", x=x)
        yield f"{name} opset 7", Model(f"y = {name}<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", opset=7, x=IMAGE)
        for label, x in {"1-D": SIGNAL, "2-D": IMAGE, "3-D": VOLUME, "free": FREE_IMAGE}.items():
            yield f"Global{name} {label}", Model(f"y = Global{name}(x)", x=x)


POOLS = {
    "MaxPool dilated": Model("y = MaxPool<kernel_shape=[2,3], dilations=[2,2]>(x)", x=IMAGE),
    "AveragePool counts padding": Model(
        "y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>(x)", x=IMAGE
    ),
    "AveragePool does not count what ceil_mode adds": Model(
        "y = AveragePool<kernel_shape=[7], strides=[3], pads=[3,3], ceil_mode=1, count_include_pad=1>(x)",
        opset=19,
        x=floats(2, 3, 9),
    ),
}


def resize_cases():
    # Doubling agrees under most rules, so the ratios are odd, and one axis grows while the other shrinks.
    for rule in ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]:
        modes = {"linear": 'mode="linear"'}
        for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
            modes[f"nearest {rounding}"] = f'nearest_mode="{rounding}"'
        for label, mode in modes.items():
            nodes = f'y = Resize<{mode}, coordinate_transformation_mode="{rule}">(x, , , sizes)'
            yield f"Resize {label} {rule}", Model(nodes, x=floats(2, 3, 3, 8), sizes=[2, 3, 5, 4])
            nodes = f'y = Resize<{mode}, coordinate_transformation_mode="{rule}", axes=[2]>(x, , , sizes)'
            yield f"Resize {label} {rule} from a free size", Model(nodes, opset=18, x=floats(2, 3, "T"), sizes=[8])
    for mode in ["nearest", "linear"]:
        call, scales = f'<mode="{mode}">', [1.0, 1.0, 2.0, 3.0]
        yield f"Resize {mode} free", Model(f"y = Resize{call}(x, , s)", x=FREE_IMAGE, s=scales)
        yield f"Resize {mode} fractional scales", Model(f"y = Resize{call}(x, , s)", x=IMAGE, s=[1.0, 1.0, 1.5, 0.75])
        nodes = f"y = Resize{call}(x, , s)"
        yield f"Resize {mode} free, fractional scales", Model(nodes, x=FREE_IMAGE, s=[1.0, 1.0, 1.75, 0.625])
        yield f"Resize {mode} 1-D", Model(f"y = Resize{call}(x, , s)", x=SIGNAL, s=[1.0, 1.0, 2.0])
        yield f"Resize {mode} opset 10", Model(f"y = Resize{call}(x, s)", opset=10, x=IMAGE, s=scales)
        yield f"Upsample {mode} opset 9", Model(f"y = Upsample{call}(x, s)", opset=9, x=IMAGE, s=scales)
        yield f"Upsample {mode} opset 7", Model(f'y = Upsample<mode="{mode}", scales={scales}>(x)', opset=7, x=IMAGE)


RESIZES = {
    "Resize opset 11": Model(
        "y = Resize(x, empty, empty, sizes)", opset=11, x=IMAGE, empty=np.zeros(0, "float32"), sizes=[2, 3, 14, 30]
    ),
    "Resize chosen axes": Model('y = Resize<mode="linear", axes=[2,3]>(x, , , s)', opset=18, x=IMAGE, s=[9, 13]),
    "Resize to another input's size": Model(
        's = Shape(x); r = Resize<mode="linear">(small, , , s); y = Add(r, x)', x=FREE_IMAGE, small=floats("N", 3, 4, 5)
    ),
}


def recurrent(name, direction="forward", steps=4, batch=3, extra="", lengths=None, initial=False, biased=True):
    gates, hidden, features = {"LSTM": 4, "GRU": 3, "RNN": 1}[name], 5, 7
    ways = 2 if direction == "bidirectional" else 1
    states = ["h", "c"] if name == "LSTM" else ["h"]
    operands = {
        "x": floats(steps, batch, features, low=-1, high=1),
        "w": weights(ways, gates * hidden, features),
        "r": weights(ways, gates * hidden, hidden, low=-0.4, high=0.4),
        "b": weights(ways, 2 * gates * hidden) if biased else None,
        "lengths": lengths,
    }
    operands |= {f"first_{state}": floats(ways, batch, hidden) if initial else None for state in states}
    listed = ", ".join("" if tensor is None else key for key, tensor in operands.items()).rstrip(", ")
    present = {key: tensor for key, tensor in operands.items() if tensor is not None}
    nodes = f'y, {", ".join(states)} = {name}<hidden_size={hidden}, direction="{direction}"{extra}>({listed})'
    return Model(nodes, outputs=" ".join(["y", *states]), **present)


def recurrent_cases():
    lengths = np.array([4, 1, 3], "int32")
    for name in ["LSTM", "GRU", "RNN"]:
        for direction in ["forward", "reverse", "bidirectional"]:
            yield f"{name} {direction}", recurrent(name, direction)
        yield f"{name} without bias", recurrent(name, biased=False)
        yield f"{name} initial state", recurrent(name, "bidirectional", initial=True)
        yield f"{name} one step", recurrent(name, steps=1, batch=1, initial=True)
        yield f"{name} lengths", recurrent(name, "bidirectional", lengths=lengths, initial=True)
        yield f"{name} run-time lengths", recurrent(name, "bidirectional", lengths=integers(3, low=1, high=4))
        yield f"{name} long", recurrent(name, steps=150)
        yield f"{name} free", recurrent(name, "bidirectional", steps="T", batch="N")
    yield "GRU linear_before_reset", recurrent("GRU", extra=", linear_before_reset=1", initial=True)


CONTROL = {
    "If": Model(
        """y = If<then_branch = yes () => (float[5,7] a) { a = Add(x, w) },
                  else_branch = no () => (float[5,7] b) { b = Tanh(x) }>(c)
           n = Not(c)
           z = If<then_branch = yes () => (float[5,7] d) { d = Neg(y) },
                  else_branch = no () => (float[5,7] e) { e = Mul(y, x) }>(n)""",
        outputs="y z",
        c=booleans(),
        x=MATRIX,
        w=weights(7),
    ),
    "If on a constant": Model(
        """y = If<then_branch = yes () => (float[5,7] a) { a = Neg(x) },
                  else_branch = no () => (float[5,7] b) { b = Tanh(x) }>(c)""",
        c=False,
        x=MATRIX,
    ),
    "If on a free size": Model(
        """n = Size(x); c = Greater(n, limit)
           y, z = If<then_branch = yes () => (float[T,3] a, float[T,3] b) { a = Neg(x); b = Exp(x) },
                     else_branch = no () => (float[T,3] d, float[T,3] e) { d = Abs(x); e = Sin(x) }>(c)""",
        outputs="y z",
        x=floats("T", 3),
        limit=20,
    ),
    "Loop counted": Model(
        """y = Loop<body = step (int64 i, bool go, float[5,7] h) => (bool again, float[5,7] next) {
             again = Identity(go); p = MatMul(h, w); f = Cast<to=1>(i); t = Tanh(p); next = Add(t, f)
           }>(count, start, x)""",
        x=MATRIX,
        w=weights(7, 7),
        count=3,
        start=True,
    ),
    "Loop until a condition": Model(
        """y = Loop<body = step (int64 i, bool go, float[5,7] h) => (bool again, float[5,7] next) {
             next = Add(h, h); peak = ReduceMax<keepdims=0>(next); again = Less(peak, limit)
           }>(count, start, x)""",
        x=MATRIX,
        limit=40.0,
        count=50,
        start=True,
    ),
    "Loop that only its body stops": Model(
        """y = Loop<body = step (int64 i, bool go, float[5,7] h) => (bool again, float[5,7] next) {
             next = Add(h, h); again = Less(i, last)
           }>(count, , x)""",
        x=MATRIX,
        last=2,
        count=9,
    ),
    "Loop that gathers its steps": Model(
        """s = Shape(x); count = Gather(s, zero)
           y, all = Loop<body = step (int64 i, bool go, float[3] h) => (bool again, float[3] next, float[3] out) {
             again = Identity(go); row = Gather(x, i); sum = Add(h, row); next = Tanh(sum); out = Neg(next)
           }>(count, start, first)""",
        outputs="y all",
        x=floats("T", 3),
        first=floats(3),
        zero=0,
        start=True,
    ),
}

QUANTISATION = {
    # A power of two as the scale makes the division exact, so there is only one right code.
    "QuantizeLinear int8": Model("y = QuantizeLinear(x, s, z)", x=CUBE, s=2.0**-6, z=np.int8(-3)),
    "QuantizeLinear uint8": Model("y = QuantizeLinear(x, s, z)", opset=10, x=CUBE, s=2.0**-5, z=np.uint8(120)),
    "DequantizeLinear int8": Model(
        "y = DequantizeLinear(x, s, z)", x=integers(5, 7, dtype="int8", low=-128, high=127), s=0.02, z=np.int8(-3)
    ),
    "DequantizeLinear uint8": Model(
        "y = DequantizeLinear(x, s)", x=integers(5, 7, dtype="uint8", low=0, high=255), s=0.02
    ),
    "QuantizeLinear and back": Model(
        "q = QuantizeLinear(x, s, z); y = DequantizeLinear(q, s, z)", x=CUBE, s=2.0**-6, z=np.int8(5)
    ),
    "DequantizeLinear filters by channel": Model(
        "w = DequantizeLinear<axis=0>(codes, s, z); y = Conv(x, w)",
        x=IMAGE,
        codes=weights(5, 3, 3, 3, dtype="int8", low=-127, high=127),
        s=weights(5, low=0.001, high=0.02),
        z=np.zeros(5, "int8"),
    ),
}


def transposed_branch(height, width):
    return Model(
        "t = Conv(x, w); a = Transpose<perm=[0,2,3,1]>(t); b = Softmax<axis=3>(a); c = Transpose<perm=[0,3,1,2]>(b);"
        "y = Concat<axis=1>(c, t)",
        x=floats(1, 3, height, width),
        w=weights(4, 3, 1, 1),
    )


LAYOUT = {
    "Layout with equal sizes": Model(
        "t = Conv(x, w); y = Reshape(t, s)", x=floats(1, 6, 6, 6), w=weights(6, 6, 1, 1), s=[1, 72, 3]
    ),
    "Layout of a square transposed branch": transposed_branch(4, 4),
    "Layout of an oblong transposed branch": transposed_branch(5, 7),
    "Layout through a residual block": Model(
        "a = Conv<pads=[1,1,1,1]>(x, w); r = Relu(a); b = Conv<pads=[1,1,1,1]>(r, v); s = Add(b, r);"
        "c = Concat<axis=1>(s, r); y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(c)",
        x=floats(1, 3, 8, 6),
        w=FILTERS,
        v=weights(5, 5, 3, 3),
    ),
    "Layout through Softmax": after_conv("y = Softmax<axis=1>(t)"),
    "Layout through ArgMax": after_conv("y = ArgMax<axis=1, keepdims=0>(t)"),
    "Layout through ReduceMean": after_conv("y = ReduceMean<axes=[2], keepdims=0>(t)"),
    "Layout through Gather": after_conv("y = Gather<axis=1>(t, i)", i=[3, 0]),
    "Layout through Pad": after_conv("y = Pad(t, pads)", pads=[0, 1, 2, 0, 0, 0, 1, 3]),
    "Layout through Slice": after_conv("y = Slice(t, a, b, axes)", a=[1, 2], b=[4, 7], axes=[1, 3]),
    "Layout through Split": after_conv("a, b = Split<axis=1>(t, s); y = Concat<axis=1>(b, a)", s=[2, 3]),
    "Layout through PRelu": after_conv("y = PRelu(t, slope)", slope=weights(5, 1, 1)),
    "Layout through a lower-rank operand": after_conv("y = Sub(t, v)", v=floats(5, 8)),
    "Layout through a gate": after_conv("m = GlobalAveragePool(t); g = Sigmoid(m); y = Mul(t, g)"),
    "Layout through a channel shuffle": Model(
        "t = Conv(x, w); a = Reshape(t, split); b = Transpose<perm=[0,2,1,3,4]>(a); c = Reshape(b, merged);"
        "y = Conv(c, v)",
        x=IMAGE,
        w=weights(6, 3, 1, 1),
        split=[2, 2, 3, 7, 10],
        merged=[2, 6, 7, 10],
        v=weights(5, 6, 1, 1),
    ),
    "Layout through Flatten with a free batch": Model(
        "t = Conv(x, w); f = Flatten(t); y = Gemm<transB=1>(f, m)", x=floats("N", 3, 4, 5), w=FILTERS, m=weights(7, 30)
    ),
}

FUSION = {
    "Fusion with a constant used twice": Model(
        "p = MatMul(x, w); s = Add(p, b); t = Mul(s, c); y = Add(t, c)",
        x=floats(1, 2),
        w=weights(2, 3),
        b=weights(3),
        c=weights(3),
    ),
    "Fusion must not fold a spatial factor": after_conv("y = Mul(t, c)", c=weights(1, 1, 5, 8)),
    "Fusion must not take rows for channels": after_conv("y = Add(t, c)", c=weights(5, 1)),
    "Fusion must not lose a broadcast": Model(
        "p = MatMul(x, w); y = Add(p, c)", x=floats(1, 7), w=weights(7, 3), c=weights(4, 1, 3)
    ),
    "Fusion must not edit shared filters": after_conv(
        "a = Mul(t, c); u = Conv(x2, w); y = Add(a, u)", c=weights(5, 1, 1), x2=IMAGE
    ),
    "Fusion keeps a value that is also an output": after_conv("y = Relu(t)", outputs="y t"),
    "Fusion keeps a scale behind its activation": after_conv("r = Relu(t); y = Mul(r, c)", c=weights(5, 1, 1)),
    "Fusion of Pad into MaxPool keeps the zeros": Model(
        "p = Pad(x, pads); y = MaxPool<kernel_shape=[3,3]>(p)", x=floats(1, 3, 5, 7, high=1), pads=[0, 0, 2, 2] * 2
    ),
}

INTERFACES = {
    "Interface out of alphabetical order": Model(
        "z = Sub(b, a); y = Add(b, a); m = Mul(b, a)", outputs="z y m", b=floats(1, 4), a=floats(1, 4)
    ),
    "Interface of twelve outputs": Model(
        ", ".join(f"out{index}" for index in range(12)) + " = Split(x)",
        outputs=" ".join(f"out{index}" for index in range(12)),
        x=floats(12, 5),
    ),
    "Interface with an unused input": Model("y = Neg(x)", unused=floats(3), x=MATRIX),
    "Interface with equal outputs": Model("y = Relu(x); z = Relu(x); v = Identity(y)", outputs="y z v", x=MATRIX),
}

FAMILIES = [
    unary_cases(),
    ACTIVATIONS,
    binary_cases(),
    ARITHMETIC,
    cast_cases(),
    SHAPES,
    MOVEMENT,
    INDEXING,
    reduction_cases(),
    REDUCTIONS,
    softmax_cases(),
    NORMALIZATION,
    product_cases(),
    PRODUCTS,
    CONVOLUTIONS,
    pool_cases(),
    POOLS,
    resize_cases(),
    RESIZES,
    recurrent_cases(),
    CONTROL,
    QUANTISATION,
    LAYOUT,
    FUSION,
    INTERFACES,
]
CASES = {name: model for family in FAMILIES for name, model in dict(family).items()}
