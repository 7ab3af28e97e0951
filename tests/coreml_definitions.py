"""NeuralNetwork layers in NumPy, from the formulas in Apple's schema. They compute in float64."""

import math

import numpy as np

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def standardised(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def lrn(x, alpha, beta, size, k):
    sums = [np.square(x[:, max(0, c - size // 2) : c + (size + 1) // 2]).sum(1) for c in range(x.shape[1])]
    return x / (k + alpha / size * np.stack(sums, 1)) ** beta


def padded(x, pads, mode="constant", **options):
    """`pads` are for the last axes."""
    return np.pad(x, [(0, 0)] * (x.ndim - len(pads)) + list(pads), mode, **options)


def same_pads(sizes, kernel, strides, top_left_heavy=False):
    totals = [max(0, (math.ceil(n / s) - 1) * s + k - n) for n, k, s in zip(sizes, kernel, strides, strict=True)]
    pads = [(total // 2, total - total // 2) for total in totals]
    return [pair[::-1] for pair in pads] if top_left_heavy else pads


def windows(x, kernel, strides, dilations=None):
    """The shape is that of the result, followed by that of the kernel."""
    dilations = dilations or [1] * len(kernel)
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    views = np.lib.stride_tricks.sliding_window_view(x, extents, range(-len(kernel), 0))
    return views[(..., *(slice(None, None, step) for step in (*strides, *dilations)))]


def convolve(x, w, strides, pads=(), dilations=None, groups=1):
    axes = list(range(2, w.ndim))
    patches = windows(padded(x, pads), w.shape[2:], strides, dilations)
    summed = [1, *range(w.ndim, patches.ndim)], [1, *axes]
    pairs = zip(np.split(patches, groups, 1), np.split(w, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(part, kernels, summed) for part, kernels in pairs], -1), -1, 1)


def deconvolve(x, w, strides, crops, groups=1):
    """Each input element adds a copy of its kernels to the result. `w` has the input channels first."""
    sizes = [(n - 1) * s + k for n, s, k in zip(x.shape[2:], strides, w.shape[2:], strict=True)]
    y = np.zeros([len(x), groups, w.shape[1], *sizes])
    for n, c, *place in np.ndindex(x.shape):
        span = [slice(p * s, p * s + k) for p, s, k in zip(place, strides, w.shape[2:], strict=True)]
        y[(n, c * groups // len(w), slice(None), *span)] += x[(n, c, *place)] * w[c]
    kept = [slice(low, size - high) for size, (low, high) in zip(sizes, crops, strict=True)]
    return y.reshape(len(x), -1, *sizes)[(..., *kept)]


def pool(x, function, kernel, strides, pads=(), fill=np.nan):
    return function(windows(padded(x, pads, constant_values=fill), kernel, strides), tuple(range(-len(kernel), 0)))


def sample(x, rows, columns):
    """Bilinear interpolation on the last two axes; points past an edge take its value."""
    for axis, points in [(-2, rows), (-1, columns)]:
        x = np.apply_along_axis(lambda line, points=points: np.interp(points, range(len(line)), line), axis, x)
    return x


GRIDS = {
    "STRICT_ALIGN_ENDPOINTS_MODE": lambda size, count: np.linspace(0, size - 1, count),
    "ALIGN_ENDPOINTS_MODE": lambda size, count: np.linspace(0, size - 1, count) if count > 1 else [(size - 1) / 2],
    "UPSAMPLE_MODE": lambda size, count: np.linspace(0, size - size / count, count),
    "ROI_ALIGN_MODE": lambda size, count: (np.arange(count) + 0.5) * max(1, size - 1) / count,
    "half pixel": lambda size, count: (np.arange(count) + 0.5) * size / count - 0.5,
}


def resize(x, height, width, grid):
    return sample(x, GRIDS[grid](x.shape[-2], height), GRIDS[grid](x.shape[-1], width))


def crop_and_resize(x, corners, height, width, grid):
    top, left, bottom, right = corners
    rows, columns = GRIDS[grid](bottom - top + 1, height), GRIDS[grid](right - left + 1, width)
    return sample(x, top + np.array(rows), left + np.array(columns))


def scattered(x, places, updates, function):
    y = x.copy()
    for place, update in zip(places, updates, strict=True):
        y[place] = function(y[place], update)
    return y


def reversed_prefixes(x, lengths):
    return np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)])


def overlap(a, b):
    """Of boxes given as a centre and a size."""
    low, high = np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2), np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2)
    shared = np.maximum(high - low, 0).prod()
    return shared / (a[2:].prod() + b[2:].prod() - shared)


def survivors(boxes, scores, most_overlap, least_score, per_class):
    best, classes, kept = scores.max(1), scores.argmax(1), []
    for index in np.argsort(-best):
        rivals = [other for other in kept if not per_class or classes[other] == classes[index]]
        if best[index] >= least_score and all(overlap(boxes[index], boxes[r]) <= most_overlap for r in rivals):
            kept.append(index)
    return kept


def suppress(boxes, scores, most_overlap, least_score, limit, per_class=False):
    results = []
    for own_boxes, own_scores in zip(boxes, scores, strict=True):
        kept = survivors(own_boxes, own_scores, most_overlap, least_score, per_class) or [own_scores.max(1).argmax()]
        kept = kept[:limit]
        spare = [(0, limit - len(kept)), (0, 0)]
        indices = np.pad(kept, spare[0], constant_values=-1)
        results.append((np.pad(own_boxes[kept], spare), np.pad(own_scores[kept], spare), indices, len(kept)))
    return [np.array(column) for column in zip(*results, strict=True)]


def gate(fields, name, x, h):
    """What a gate sums, from the fields whose names begin with `name`."""
    bias = fields.get(f"{name}BiasVector", 0)
    return x @ fields[f"{name}WeightMatrix"].T + h @ fields[f"{name}RecursionMatrix"].T + bias


def gru_step(fields, f=sigmoid, g=np.tanh):
    def step(x, h):
        update, reset = f(gate(fields, "updateGate", x, h)), f(gate(fields, "resetGate", x, h))
        return [(1 - update) * g(gate(fields, "outputGate", x, h * reset)) + update * h]

    return step


def lstm_step(fields, f=sigmoid, limit=50, coupled=False):
    def step(x, h, c):
        def opening(name, cell):
            return f(gate(fields, name, x, h) + fields.get(f"{name}PeepholeVector", 0) * cell)

        admitted = opening("inputGate", c)
        kept = 1 - admitted if coupled else opening("forgetGate", c)
        c = np.clip(c * kept + admitted * np.tanh(gate(fields, "blockInput", x, h)), -limit, limit)
        return [np.tanh(c) * opening("outputGate", c), c]

    return step


def recur(step, x, states, whole_sequence=True):
    """The output and the last states, all of rank 5."""
    states, outputs = [state[0, :, :, 0, 0] for state in states], []
    for item in x[..., 0, 0]:
        states = step(item, *states)
        outputs.append(states[0])
    results = [np.stack(outputs if whole_sequence else outputs[-1:]), *(state[None] for state in states)]
    return [value[..., None, None] for value in results]


def recur_both_ways(forward, backward, x, states, whole_sequence):
    there, *first = recur(forward, x, states[:2], whole_sequence)
    back, *second = recur(backward, x[::-1], states[2:], whole_sequence)
    return [np.concatenate([there, back[::-1]], 2), *first, *second]
