"""Small TFLite models that keep state between calls. Each comes with the number of its states."""

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType as Activation
from ai_edge_litert.schema_py_generated import LSTMKernelType
from tensors import booleans, floats, integers, result, state, weights
from tflite_builder import TfliteModel as Model
from tflite_builder import op

BATCH, STEPS, FEATURES, UNITS, PROJECTED = 2, 3, 7, 8, 4
MATRIX, INT32 = floats(5, 7), result("int32")
WEIGHT_SCALE, INPUT_SCALE, HIDDEN_SCALE, CELL_SCALE = 0.006, 0.02, 1 / 128, 2**-11


def sequence(time_major, steps=STEPS):
    return floats(steps, BATCH, FEATURES) if time_major else floats(BATCH, steps, FEATURES)


def coded_weights(*shape, dtype="int8", scale=WEIGHT_SCALE, largest=127):
    return weights(*shape, dtype=dtype, low=-largest, high=largest).quantised(scale)


def byte_codes(*shape):
    return integers(*shape, dtype="int8", low=-128, high=127).quantised(INPUT_SCALE, -3)


def listed(names, operands):
    return " ".join(name if name in operands else "_" for name in names)


# ---- LSTM

GATES = "ifco"
CELL_OPERANDS = [kind + gate for kind in "wrpb" for gate in GATES if kind + gate != "pc"] + ["pw", "pb"]
NORMS = ["n" + gate for gate in GATES]


def cell_operands(form, parts):
    """`form` is float, hybrid or integer. `parts` may name coupled, peepholes, projection, norms and diagonal."""
    matrix = weights if form == "float" else coded_weights
    outputs = PROJECTED if "projection" in parts else UNITS
    is_integer = form == "integer"
    operands = {}
    for gate in GATES[1:] if "coupled" in parts else GATES:
        operands["w" + gate] = matrix(UNITS, FEATURES)
        operands["r" + gate] = weights(UNITS) if "diagonal" in parts else matrix(UNITS, outputs)
        operands["b" + gate] = coded_weights(UNITS, dtype="int32", largest=9000) if is_integer else weights(UNITS)
        fine = coded_weights(UNITS, dtype="int16", scale=4e-5, largest=30000)
        if "peepholes" in parts and gate != "c":
            operands["p" + gate] = fine if is_integer else matrix(UNITS)
        if "norms" in parts:
            operands["n" + gate] = fine if is_integer else weights(UNITS)
    if "projection" in parts:
        operands["pw"] = matrix(PROJECTED, UNITS)
        operands["pb"] = coded_weights(PROJECTED, dtype="int32", largest=3000) if is_integer else weights(PROJECTED)
    if not is_integer:
        return operands | {"h": state(BATCH, outputs), "c": state(BATCH, UNITS)}
    hidden = state(BATCH, outputs, dtype="int8").quantised(HIDDEN_SCALE, 2)
    return operands | {"h": hidden, "c": state(BATCH, UNITS, dtype="int16").quantised(CELL_SCALE)}


def lstm(name, form="float", parts="", intermediates=5, steps=STEPS, **fields):
    operands = cell_operands(form, parts.split())
    fields.setdefault("fusedActivationFunction", Activation.TANH)
    options = "LSTM" if name == "LSTM" else "UnidirectionalSequenceLSTM"
    operator = op(f"y = {name} x {listed([*CELL_OPERANDS, 'h', 'c', *NORMS], operands)}", options, **fields)
    x = floats(BATCH, FEATURES) if name == "LSTM" else sequence(fields.get("timeMajor"), steps)
    if form != "integer":
        return Model(operator, x=x, **operands), 2
    sums = [result("int16").quantised(6e-4)] * 4 + [result("int8").quantised(HIDDEN_SCALE, 2)]
    byte_parts = [result("int16").quantised(6e-4), result("int8").quantised(0.05), result("int8").quantised(0.01)] * 4
    scales = {f"t{i}": tensor for i, tensor in enumerate(sums if intermediates == len(sums) else byte_parts)}
    if intermediates != len(sums):
        operands["c"] = operands["c"].quantised(2**-15)
    y = result("int8").quantised(HIDDEN_SCALE, 2)
    return Model(operator._replace(intermediates=list(scales)), x=byte_codes(*x.shape), y=y, **operands, **scales), 2


def bidirectional_lstm(form="float", parts="", second_input=None, **fields):
    """The second input is "joined" to the first, or goes "backward"."""
    operands = {side + name: tensor for side in "FB" for name, tensor in cell_operands(form, parts.split()).items()}
    operands["x"] = sequence(fields["timeMajor"])
    if second_input:
        operands["x2"] = operands["x"]
    auxiliary = [side + "a" + gate for side in "FB" for gate in GATES]
    if second_input == "joined":
        operands |= {name: weights(UNITS, FEATURES) for name in auxiliary}
    names = ["x", *(side + name for side in "FB" for name in CELL_OPERANDS), "Fh", "Fc", "Bh", "Bc", "x2", *auxiliary]
    outputs = "y" if fields.get("mergeOutputs") else "y z"
    text = f"{outputs} = BIDIRECTIONAL_SEQUENCE_LSTM {listed(names, operands)}"
    operator = op(text, "BidirectionalSequenceLSTM", fusedActivationFunction=Activation.TANH, **fields)
    return Model(operator, outputs=outputs, **operands), 4


def basic_lstm(**operands):
    fields = {"kernelType": LSTMKernelType.BASIC, "fusedActivationFunction": Activation.TANH}
    return Model(op("y cell joined sums = LSTM x h w b c", "LSTM", **fields), outputs="y cell", **operands), 2


def byte_fractions(tensor):
    return tensor.quantised(1 / 128, 128)


SEQUENCE_LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"
BASIC_WEIGHT = (4 * UNITS, FEATURES + UNITS)

FLOAT_LSTMS = {
    "LSTM": lstm("LSTM"),
    "LSTM with everything": lstm("LSTM", parts="peepholes projection norms", cellClip=0.7, projClip=0.3),
    "LSTM basic": basic_lstm(
        x=floats(BATCH, FEATURES),
        h=state(BATCH, UNITS),
        c=state(BATCH, UNITS),
        w=weights(*BASIC_WEIGHT),
        b=weights(4 * UNITS),
    ),
    SEQUENCE_LSTM: lstm(SEQUENCE_LSTM),
    f"{SEQUENCE_LSTM} time major": lstm(SEQUENCE_LSTM, timeMajor=True),
    f"{SEQUENCE_LSTM} cell clip": lstm(SEQUENCE_LSTM, cellClip=0.6),
    f"{SEQUENCE_LSTM} coupled peepholes": lstm(SEQUENCE_LSTM, parts="coupled peepholes"),
    f"{SEQUENCE_LSTM} diagonal": lstm(SEQUENCE_LSTM, parts="diagonal", diagonalRecurrentTensors=True),
    f"{SEQUENCE_LSTM} of any length": lstm(SEQUENCE_LSTM, parts="projection", steps="T"),
    f"{SEQUENCE_LSTM} RELU": lstm(SEQUENCE_LSTM, parts="coupled", fusedActivationFunction=Activation.RELU),
    f"{SEQUENCE_LSTM} with everything": lstm(SEQUENCE_LSTM, parts="peepholes projection norms", projClip=0.3),
    "BIDIRECTIONAL_SEQUENCE_LSTM": bidirectional_lstm(timeMajor=True),
    # With the batch first and merged outputs, LiteRT reads past the end of its state.
    "BIDIRECTIONAL_SEQUENCE_LSTM merged": bidirectional_lstm(parts="projection", timeMajor=True, mergeOutputs=True),
    "BIDIRECTIONAL_SEQUENCE_LSTM joined": bidirectional_lstm(second_input="joined", timeMajor=True),
    "BIDIRECTIONAL_SEQUENCE_LSTM backward": bidirectional_lstm(second_input="backward", timeMajor=False),
}

INTEGER_LSTMS = {
    "LSTM int8": lstm("LSTM", "integer"),
    "LSTM int8 with byte parts": lstm("LSTM", "integer", "coupled projection norms", intermediates=12),
    "LSTM basic uint8": basic_lstm(
        x=byte_fractions(integers(BATCH, FEATURES, dtype="uint8", low=0, high=255)),
        h=byte_fractions(state(BATCH, UNITS, dtype="uint8")),
        c=state(BATCH, UNITS, dtype="int16").quantised(CELL_SCALE),
        w=weights(*BASIC_WEIGHT, dtype="uint8", low=0, high=255).quantised(WEIGHT_SCALE, 120),
        b=coded_weights(4 * UNITS, dtype="int32", scale=np.float32(WEIGHT_SCALE) / 128, largest=9000),
        y=byte_fractions(result("uint8")),
        joined=byte_fractions(result("uint8")),
        cell=result("int16").quantised(CELL_SCALE),
        sums=result("int16").quantised(2**-12),
    ),
    f"{SEQUENCE_LSTM} int8": lstm(SEQUENCE_LSTM, "integer", cellClip=1.5),
    f"{SEQUENCE_LSTM} int8 coupled peepholes": lstm(SEQUENCE_LSTM, "integer", "coupled peepholes", timeMajor=True),
    f"{SEQUENCE_LSTM} int8 projection norms": lstm(SEQUENCE_LSTM, "integer", "projection norms", projClip=0.4),
}

# ---- RNN and SVDF


def rnn_operands(matrix, prefix=""):
    shapes = {"w": matrix(UNITS, FEATURES), "r": matrix(UNITS, UNITS), "b": weights(UNITS), "h": state(BATCH, UNITS)}
    return {prefix + name: tensor for name, tensor in shapes.items()}


def rnn(activation=Activation.TANH, matrix=weights):
    operator = op("y = RNN x w r b h", "RNN", fusedActivationFunction=activation)
    return Model(operator, x=floats(BATCH, FEATURES), **rnn_operands(matrix)), 1


def sequence_rnn(activation, time_major, matrix=weights):
    fields = {"fusedActivationFunction": activation, "timeMajor": time_major}
    operator = op("y = UNIDIRECTIONAL_SEQUENCE_RNN x w r b h", "SequenceRNN", **fields)
    return Model(operator, x=sequence(time_major), **rnn_operands(matrix)), 1


def bidirectional_rnn(second_input=None, **fields):
    operands = rnn_operands(weights, "F") | rnn_operands(weights, "B")
    names = ["x", *operands, "x2", "Fa", "Ba"]
    operands["x"] = sequence(fields["timeMajor"])
    if second_input:
        operands["x2"] = operands["x"]
    if second_input == "joined":
        operands |= {"Fa": weights(UNITS, FEATURES), "Ba": weights(UNITS, FEATURES)}
    outputs = "y" if fields.get("mergeOutputs") else "y z"
    text = f"{outputs} = BIDIRECTIONAL_SEQUENCE_RNN {listed(names, operands)}"
    operator = op(text, "BidirectionalSequenceRNN", fusedActivationFunction=Activation.TANH, **fields)
    return Model(operator, outputs=outputs, **operands), 2


FILTERS, MEMORY = 6, 4


def svdf(rank, activation=Activation.RELU, matrix=weights, **operands):
    usual = {
        "x": floats(BATCH, FEATURES),
        "w": matrix(FILTERS, FEATURES),
        "t": matrix(FILTERS, MEMORY),
        "b": weights(FILTERS // rank),
        "h": state(BATCH, FILTERS * MEMORY),
    }
    return Model(op("y = SVDF x w t b h", "SVDF", rank=rank, fusedActivationFunction=activation), **usual | operands), 1


OTHER_FLOAT_CELLS = {
    "RNN": rnn(),
    "RNN RELU6": rnn(Activation.RELU6),
    "RNN SIGN_BIT": rnn(Activation.SIGN_BIT),
    "UNIDIRECTIONAL_SEQUENCE_RNN": sequence_rnn(Activation.TANH, time_major=False),
    "UNIDIRECTIONAL_SEQUENCE_RNN RELU": sequence_rnn(Activation.RELU, time_major=True),
    "BIDIRECTIONAL_SEQUENCE_RNN": bidirectional_rnn(timeMajor=False),
    "BIDIRECTIONAL_SEQUENCE_RNN joined": bidirectional_rnn("joined", timeMajor=True, mergeOutputs=True),
    "BIDIRECTIONAL_SEQUENCE_RNN backward": bidirectional_rnn("backward", timeMajor=True),
    "SVDF": svdf(1, Activation.NONE),
    "SVDF rank 2": svdf(2),
}

INTEGER_SVDF = svdf(
    2,
    matrix=coded_weights,
    x=byte_codes(BATCH, FEATURES),
    t=coded_weights(FILTERS, MEMORY, dtype="int16", scale=1e-4, largest=9000),
    b=coded_weights(FILTERS // 2, dtype="int32", scale=2e-8, largest=40_000_000),
    h=state(BATCH, FILTERS * MEMORY, dtype="int16").quantised(2e-4),
    y=result("int8").quantised(0.06, -20),
)

# ---- Resource variables

HANDLE, RESOURCE = op("v = VAR_HANDLE", "VarHandle", container="", sharedName="history"), result("resource")
INITIALISE = op("CALL_ONCE", "CallOnce", initSubgraphIndex=1)
INITIALISER = Model(HANDLE, op("ASSIGN_VARIABLE v first"), outputs="", v=RESOURCE, first=weights(5, 7))
UPDATE = [op("old = READ_VARIABLE v"), op("sum = ADD old x", "Add"), op("new = TANH sum"), op("ASSIGN_VARIABLE v new")]

VARIABLE = Model(INITIALISE, HANDLE, *UPDATE, op("y = MUL old x", "Mul"), subgraphs=[INITIALISER], x=MATRIX, v=RESOURCE)

VARIABLES = {
    "resource variable": VARIABLE,
    # Whatever c is, each branch runs once.
    "resource variable in a branch": Model(
        INITIALISE,
        op("a = IF c x", "If", thenSubgraphIndex=2, elseSubgraphIndex=3),
        op("n = LOGICAL_NOT c"),
        op("y = IF n a", "If", thenSubgraphIndex=2, elseSubgraphIndex=3),
        subgraphs=[
            INITIALISER,
            Model(HANDLE, *UPDATE, op("y = MUL old x", "Mul"), x=MATRIX, v=RESOURCE),
            Model(HANDLE, op("old = READ_VARIABLE v"), op("y = SUB old x", "Sub"), x=MATRIX, v=RESOURCE),
        ],
        c=booleans(1),
        x=MATRIX,
        n=result("bool"),
    ),
    "resource variable in a loop": Model(
        INITIALISE,
        op("count rest = WHILE zero x", "While", condSubgraphIndex=2, bodySubgraphIndex=3),
        HANDLE,
        op("last = READ_VARIABLE v"),
        op("y = ADD last rest", "Add"),
        subgraphs=[
            INITIALISER,
            Model(op("y = LESS i limit"), i=integers(), x=MATRIX, limit=3, y=result("bool")),
            Model(
                HANDLE,
                *UPDATE,
                op("next = ADD i one", "Add"),
                op("y = NEG x"),
                outputs="next y",
                i=integers(),
                x=MATRIX,
                one=1,
                next=INT32,
                v=RESOURCE,
            ),
        ],
        x=MATRIX,
        zero=0,
        count=INT32,
        v=RESOURCE,
    ),
}

INTEGER_STATEFUL = INTEGER_LSTMS | {"SVDF int8": INTEGER_SVDF}
STATEFUL = FLOAT_LSTMS | OTHER_FLOAT_CELLS | INTEGER_STATEFUL | {name: (model, 1) for name, model in VARIABLES.items()}

HYBRID_STATEFUL = {
    "LSTM hybrid": lstm("LSTM", "hybrid", "projection"),
    f"{SEQUENCE_LSTM} hybrid": lstm(SEQUENCE_LSTM, "hybrid", "peepholes", asymmetricQuantizeInputs=True),
    "BIDIRECTIONAL_SEQUENCE_LSTM hybrid": bidirectional_lstm("hybrid", timeMajor=True),
    "RNN hybrid": rnn(matrix=coded_weights),
    "UNIDIRECTIONAL_SEQUENCE_RNN hybrid": sequence_rnn(Activation.TANH, False, coded_weights),
    "SVDF hybrid": svdf(2, matrix=coded_weights),
}
