"""NumPy definitions of the MIL operators that coremltools cannot compute, from the formulas in Apple's reference."""

import itertools

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


# ---- Windows


def same_margins(sizes, extents, strides, lower=False):
    totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(sizes, extents, strides, strict=True)]
    return [(t - t // 2, t // 2) if lower else (t // 2, t - t // 2) for t in totals]


def windows(x, kernel, strides, margins, filler, dilations=None):
    """[N, C, windows..., taps...]"""
    dilations = dilations or [1] * len(kernel)
    padded = np.pad(x.astype(float), [(0, 0), (0, 0), *margins], constant_values=filler)
    extents = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(padded, extents, range(2, x.ndim))
    return view[(..., *(slice(None, None, step) for step in [*strides, *dilations]))]


def pool(reduction, x, kernel, strides, margins, filler):
    return reduction(windows(x, kernel, strides, margins, filler), axis=tuple(range(-len(kernel), 0)))


def conv(x, weight, bias, strides, margins, dilations=None, groups=1):
    rank = x.ndim - 2
    parts = np.split(windows(x, weight.shape[2:], strides, margins, 0, dilations), groups, 1)
    taps = [1, *range(-rank, 0)]
    results = [np.tensordot(p, w, (taps, taps)) for p, w in zip(parts, np.split(weight, groups), strict=True)]
    return np.moveaxis(np.concatenate(results, -1) + bias, -1, 1)


def conv_transpose(x, weight, strides, cuts, dilations=(1, 1), groups=1):
    """Each pixel adds the filter to the result. A negative cut adds zeros."""
    sizes = [
        (n - 1) * s + (k - 1) * d + 1
        for n, s, k, d in zip(x.shape[2:], strides, weight.shape[2:], dilations, strict=True)
    ]
    results = []
    for part, filters in zip(np.split(x, groups, 1), np.split(weight, groups), strict=True):
        full = np.zeros((len(x), weight.shape[1], *sizes))
        for i, j, u, v in np.ndindex(*x.shape[2:], *weight.shape[2:]):
            row, column = i * strides[0] + u * dilations[0], j * strides[1] + v * dilations[1]
            full[:, :, row, column] += part[:, :, i, j] @ filters[:, :, u, v]
        results.append(full)
    (top, bottom), (left, right) = cuts
    full = np.pad(np.concatenate(results, 1), [(0, 0), (0, 0), (0, 9), (0, 9)])
    return full[:, :, top : sizes[0] - bottom, left : sizes[1] - right]


def normalized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def response_norm(x, size, alpha, beta, k):
    squares = np.pad(x * x, [(0, 0), (size // 2, (size - 1) // 2), (0, 0), (0, 0)])
    return x / (k + alpha / size * sum(squares[:, i : i + x.shape[1]] for i in range(size))) ** beta


# ---- Recurrent layers. Each gives every hidden state, and then the last states.


def lstm(x, h, c, w, r, b=0, peephole=None, limit=np.inf, gate=sigmoid, cell=np.tanh, last=np.tanh):
    looks = np.split(peephole, 3) if peephole is not None else [0] * 3
    history = []
    for step in x:
        i, f, o, z = np.split(step @ w.T + h @ r.T + b, 4, -1)
        c = np.clip(gate(f + looks[1] * c) * c + gate(i + looks[0] * c) * cell(z), -limit, limit)
        h = gate(o + looks[2] * c) * last(c)
        history.append(h)
    return [np.stack(history), h, c]


def bidirectional_lstm(x, h, c, forward, backward):
    hs, cs = np.split(h, 2, -1), np.split(c, 2, -1)
    first, second = lstm(x, hs[0], cs[0], *forward), lstm(x[::-1], hs[1], cs[1], *backward)
    second[0] = second[0][::-1]
    return [np.concatenate(pair, -1) for pair in zip(first, second, strict=True)]


def gru(x, h, w, r, b, input_bias=None):
    """With an input bias, it resets after the product."""
    history = []
    for step in x:
        reset, fresh, update = np.split(step @ w.T + (b if input_bias is None else input_bias), 3, -1)
        products = np.split(h @ r.T + (0 if input_bias is None else b), 3, -1)
        reset, update = sigmoid(reset + products[0]), sigmoid(update + products[2])
        kept = (reset * h) @ np.split(r, 3)[1].T if input_bias is None else reset * products[1]
        h = (1 - update) * np.tanh(fresh + kept) + update * h
        history.append(h)
    return [np.stack(history), h]


def rnn(x, h, w, r, b, function):
    history = list(itertools.accumulate(x, lambda state, step: function(step @ w.T + state @ r.T + b), initial=h))[1:]
    return [np.stack(history), history[-1]]


# ---- Images


def grid_points(mode, size, count):
    i = np.arange(count)
    points = {
        "STRICT_ALIGN_CORNERS": i * (size - 1) / max(count - 1, 1),
        "ALIGN_CORNERS": i * (size - 1) / (count - 1) if count > 1 else i + (size - 1) / 2,
        "DEFAULT": i * size / count,
        "OFFSET_CORNERS": (i + 0.5) * max(1, size - 1) / count,
        "UNALIGN_CORNERS": (i + 0.5) * size / count - 0.5,
    }
    return np.clip(points[mode], 0, size - 1)


def interpolated(x, rows, columns):
    for axis, points in [(-2, rows), (-1, columns)]:
        x = np.apply_along_axis(lambda line, points=points: np.interp(points, np.arange(len(line)), line), axis, x)
    return x


def resize_bilinear(x, height, width, mode):
    return interpolated(x, grid_points(mode, x.shape[-2], height), grid_points(mode, x.shape[-1], width))


def resize_nearest(x, height, width, shift):
    rows, columns = (
        ((np.arange(n) + shift) * m / n).astype(int) for n, m in zip((height, width), x.shape[-2:], strict=True)
    )
    return x[..., rows[:, None], columns]


def resample(x, points, padding, filler=0, nearest=False):
    """The points are [B, height, width, (x, y)], in pixels."""
    margin = 20
    options = {"constant_values": filler} if padding == "constant" else {}
    padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)], padding, **options)
    result = np.zeros((*x.shape[:2], *points.shape[1:3]))
    for b, i, j in np.ndindex(points.shape[:3]):
        column, row = (np.round(points[b, i, j]) if nearest else points[b, i, j]) + margin
        result[b, :, i, j] = interpolated(padded[b], [row], [column])[:, 0, 0]
    return result


def affine(x, matrices, height, width):
    cells = np.stack(
        [*np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)), np.ones((height, width))], -1
    )
    points = np.einsum("hwk,bik->bhwi", cells, np.broadcast_to(matrices.reshape(-1, 2, 3), (len(x), 2, 3)))
    return resample(x, (points + 1) / 2 * [x.shape[3] - 1, x.shape[2] - 1], "constant")


def crop(image, box, height, width, mode):
    """The box is (top, left, bottom, right) in pixels, and lies inside the image."""
    rows, columns = (
        start + grid_points(mode, end - start + 1, count)
        for start, end, count in [(box[0], box[2], height), (box[1], box[3], width)]
    )
    return interpolated(image, rows, columns)


def depth_to_space(x, size, channel_major):
    n, _, height, width = x.shape
    blocks = (
        x.reshape(n, -1, size, size, height, width) if channel_major else x.reshape(n, size, size, -1, height, width)
    )
    order = (0, 1, 4, 2, 5, 3) if channel_major else (0, 3, 4, 1, 5, 2)
    return blocks.transpose(order).reshape(n, -1, height * size, width * size)


def space_to_depth(x, size, channel_major):
    planes = [x[:, :, i::size, j::size] for i in range(size) for j in range(size)]
    return np.stack(planes, 2 if channel_major else 1).reshape(len(x), -1, *planes[0].shape[2:])


def space_to_batch(x, block, paddings):
    x = np.pad(x, [(0, 0), (0, 0), *paddings])
    return np.concatenate([x[:, :, i :: block[0], j :: block[1]] for i, j in np.ndindex(*block)])


def batch_to_space(x, block, crops):
    parts = np.split(x, block[0] * block[1])
    whole = np.zeros((*parts[0].shape[:2], x.shape[2] * block[0], x.shape[3] * block[1]))
    for part, (i, j) in zip(parts, np.ndindex(*block), strict=True):
        whole[:, :, i :: block[0], j :: block[1]] = part
    return whole[:, :, crops[0][0] : whole.shape[2] - crops[0][1], crops[1][0] : whole.shape[3] - crops[1][1]]


# ---- Indices

COMBINERS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def scatter(data, index, updates, mode):
    result = data.copy()
    if mode == "update":
        result[index] = updates
    else:
        COMBINERS[mode].at(result, index, updates)
    return result


def reverse_sequence(x, lengths):
    return np.stack([np.concatenate([row[:n][::-1], row[n:]]) for row, n in zip(x, lengths, strict=True)])


def overlap(a, b):
    sides = np.minimum(a[:2] + a[2:] / 2, b[:2] + b[2:] / 2) - np.maximum(a[:2] - a[2:] / 2, b[:2] - b[2:] / 2)
    common = np.maximum(sides, 0).prod()
    return common / (a[2:].prod() + b[2:].prod() - common)


def suppress(boxes, scores, threshold, floor, limit, per_class):
    results = [np.zeros((len(boxes), limit, 4)), np.zeros((len(boxes), limit, scores.shape[2]))]
    results += [np.full((len(boxes), limit), -1), np.zeros(len(boxes), int)]
    for n, (own, table) in enumerate(zip(boxes, scores, strict=True)):
        kinds = table.argmax(1) * per_class
        kept = []
        for i in np.argsort(-table.max(1)):
            if table[i].max() >= floor and all(
                kinds[i] != kinds[j] or overlap(own[i], own[j]) <= threshold for j in kept
            ):
                kept.append(i)
        kept = kept[:limit]
        for result, rows in zip(results, [own[kept], table[kept], kept], strict=False):
            result[n, : len(kept)] = rows
        results[3][n] = len(kept)
    return results
