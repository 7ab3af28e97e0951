// Operators that change shapes, and cut, join, repeat and index tensors.
#include "base/numbers.h"
#include "formats/coreml/program/writer.h"
#include "ops/slicing.h"

// ---- Slices

typedef struct {
  Value *begins[MAX_RANK], *ends[MAX_RANK]; // vectors of one
  int64_t steps[MAX_RANK];
  bool is_from_start[MAX_RANK], is_to_end[MAX_RANK], is_squeezed[MAX_RANK];
} Bounds;

static Bounds whole_bounds(Builder *builder) {
  Bounds bounds = {0};
  for (int axis = 0; axis < MAX_RANK; axis++) {
    bounds.begins[axis] = bounds.ends[axis] = INTEGERS_OF(builder, 0);
    bounds.steps[axis] = 1;
    bounds.is_from_start[axis] = bounds.is_to_end[axis] = true;
  }
  return bounds;
}

// When coremltools loads a slice, it changes these constants in place, so nothing else may use them.
static void bind_bound(Statement *statement, const char *parameter, Value *bound) {
  BlockWriter *writer = statement->writer;
  bind_symbol(statement, parameter,
              bound->is_constant ? unshared_symbol(writer, carried_constant(writer, bound))
                                 : symbol_as(writer, bound, DTYPE_INT32));
}

static Value *write_bounded(BlockWriter *writer, const Node *node, Bounds *bounds) {
  int rank = input_type(node, 0)->rank;
  Statement *statement = begin_statement(writer, "slice_by_index");
  bind_moved(statement, node->inputs.at[0]);
  bind_bound(statement, "begin", concat(writer->builder, (Values){bounds->begins, rank}, 0));
  bind_bound(statement, "end", concat(writer->builder, (Values){bounds->ends, rank}, 0));
  bind_bound(statement, "stride", integer_vector(writer->builder, rank, bounds->steps));
  bind_flags(statement, "begin_mask", rank, bounds->is_from_start);
  bind_flags(statement, "end_mask", rank, bounds->is_to_end);
  bind_flags(statement, "squeeze_mask", rank, bounds->is_squeezed);
  return end_statement(statement, node->outputs);
}

// Bounds that are known are brought inside the axis, since not every back end clamps them.
static void set_bounds(Builder *builder, const Node *node, int index, Bounds *bounds) {
  int axis = (int)node->attributes.axes.at[index];
  Dim size = input_type(node, 0)->dims[axis];
  Value *begin = cast(builder, pick(builder, node->inputs.at[1], AXES((int8_t)index)), DTYPE_INT64);
  Value *end = cast(builder, pick(builder, node->inputs.at[2], AXES((int8_t)index)), DTYPE_INT64);
  int64_t step = clamp64(constant_integers(builder->arena, node->inputs.at[3])[index], -INT32_MAX, INT32_MAX);
  const int64_t *first = constant_integers(builder->arena, begin);
  const int64_t *last = constant_integers(builder->arena, end);
  bool is_to_end = last && (step > 0 ? *last >= INT32_MAX : *last <= -INT32_MAX);
  if (first && last && dim_is_known(size)) {
    Span span = slice_span(size.constant, *first, *last, step);
    int64_t stop = span.first + (span.count - 1) * step + (step > 0 ? 1 : -1);
    begin = INTEGERS_OF(builder, span.first);
    end = INTEGERS_OF(builder, stop);
    is_to_end = stop < 0;
  }
  bounds->begins[axis] = begin;
  if (!is_to_end) bounds->ends[axis] = end;
  bounds->steps[axis] = step;
  bounds->is_from_start[axis] = first && *first == (step > 0 ? 0 : -1);
  bounds->is_to_end[axis] = is_to_end;
}

static Value *write_slice(BlockWriter *writer, const Node *node) {
  if (!node->attributes.axes.count) return node->inputs.at[0];
  Bounds bounds = whole_bounds(writer->builder);
  for (int i = 0; i < node->attributes.axes.count; i++) set_bounds(writer->builder, node, i, &bounds);
  return write_bounded(writer, node, &bounds);
}

// ---- Shapes

// MIL's own squeeze keeps an axis whose size it cannot infer, and it infers less than the IR does.
static Value *write_squeezed(BlockWriter *writer, const Node *node, Axes axes) {
  if (!axes.count) return node->inputs.at[0];
  const Type *result = output_type(node);
  Value *reshaped = result->rank ? reshape_to(writer->builder, node->inputs.at[0], result, false) : NULL;
  if (reshaped) return reshaped;
  Bounds bounds = whole_bounds(writer->builder);
  for (int i = 0; i < axes.count; i++) {
    bounds.is_squeezed[axes.at[i]] = true;
    bounds.is_from_start[axes.at[i]] = false;
  }
  return write_bounded(writer, node, &bounds);
}

static Value *write_squeeze(BlockWriter *writer, const Node *node) {
  return write_squeezed(writer, node, node->attributes.axes);
}

static Value *write_with_axes(BlockWriter *writer, const Node *node, const char *type, Axes axes) {
  if (!axes.count) return node->inputs.at[0];
  Statement *statement = begin_statement(writer, type);
  bind_moved(statement, node->inputs.at[0]);
  bind_axes(statement, node->op == OP_TRANSPOSE ? "perm" : "axes", axes);
  return end_statement(statement, node->outputs);
}

static Value *write_axes_operator(BlockWriter *writer, const Node *node) {
  return write_with_axes(writer, node, mil_counterparts[node->op].name, node->attributes.axes);
}

static Value *write_reshape(BlockWriter *writer, const Node *node) {
  int rank = output_type(node)->rank;
  if (rank == 0) return write_squeezed(writer, node, axes_range(0, input_type(node, 0)->rank));
  if (input_type(node, 0)->rank == 0) return write_with_axes(writer, node, "expand_dims", axes_range(0, rank));
  Statement *statement = begin_statement(writer, "reshape");
  bind_moved(statement, node->inputs.at[0]);
  bind_value(statement, "shape", node->inputs.at[1]);
  return end_statement(statement, node->outputs);
}

static Value *write_range(BlockWriter *writer, const Node *node) {
  static const char *const parameters[] = {"start", "end", "step"};
  Statement *statement = begin_statement(writer, "range_1d");
  for (int i = 0; i < COUNT_OF(parameters); i++) bind_value(statement, parameters[i], node->inputs.at[i]);
  return end_statement(statement, node->outputs);
}

// ---- Joining and repeating

static Value *write_concat(BlockWriter *writer, const Node *node) {
  if (node->inputs.count == 1) return node->inputs.at[0];
  Statement *statement = begin_statement(writer, "concat");
  for (int i = 0; i < node->inputs.count; i++) bind_value(statement, "values", node->inputs.at[i]);
  bind_int(statement, "axis", node->attributes.axis);
  bind_flag(statement, "interleave", false);
  return end_statement(statement, node->outputs);
}

static Value *write_split(BlockWriter *writer, const Node *node) {
  if (node->outputs.count == 1) return node->inputs.at[0];
  Statement *statement = begin_node(writer, node);
  bind_int(statement, "num_splits", node->outputs.count);
  bind_value(statement, "split_sizes", node->inputs.at[1]);
  bind_int(statement, "axis", node->attributes.axis);
  return end_statement(statement, node->outputs);
}

static Value *write_tile(BlockWriter *writer, const Node *node) {
  if (output_type(node)->rank == 0) return node->inputs.at[0];
  Statement *statement = begin_node(writer, node);
  bind_value(statement, "reps", node->inputs.at[1]);
  return end_statement(statement, node->outputs);
}

// How often an axis of x is repeated to meet a size of the shape.
static Value *repeats_for(Builder *builder, Value *x, int axis, Value *size, Dim result) {
  Dim own = x->type.dims[axis];
  if (dim_is(own, 1)) return size;
  Value *once = INTEGERS_OF(builder, 1);
  if (dim_equal(own, result)) return once;
  return where(builder, with_number(builder, OP_EQUAL, size_of(builder, x, axis), 1), size, once);
}

static Value *write_expand(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  const Type *result = output_type(node);
  Value *x = raise_rank(builder, node->inputs.at[0], result->rank);
  if (same_shape(&x->type, result)) return x;
  Value *shape = cast(builder, node->inputs.at[1], DTYPE_INT64);
  int missing = result->rank - vector_length(writer->arena, shape, "the shape");
  Values repeats = values_new(writer->arena, result->rank);
  for (int axis = 0; axis < result->rank; axis++) {
    Value *size = axis < missing ? INTEGERS_OF(builder, 1) : pick(builder, shape, AXES((int8_t)(axis - missing)));
    repeats.at[axis] = repeats_for(builder, x, axis, size, result->dims[axis]);
  }
  bool is_splat = x->is_constant && type_count(&x->type) == 1;
  Statement *statement = begin_statement(writer, is_splat ? "fill" : "tile");
  bind_value(statement, is_splat ? "value" : "x", is_splat ? as_scalar(builder, x) : x);
  bind_value(statement, is_splat ? "shape" : "reps", is_splat && !missing ? shape : concat(builder, repeats, 0));
  return end_statement(statement, node->outputs);
}

static Value *write_pad(BlockWriter *writer, const Node *node) {
  static const char *const modes[] = {
      [FILL_CONSTANT] = "constant", [FILL_REFLECT] = "reflect", [FILL_EDGE] = "replicate"};
  Builder *builder = writer->builder;
  Fill fill = node->attributes.fill;
  Value *x = node->inputs.at[0];
  Value *filler = fill == FILL_CONSTANT ? node_input(node, 2) : NULL;
  if (x->type.rank == 0) return x;
  Value *amounts = flattened(builder, node->inputs.at[1]);
  Statement *statement = begin_node(writer, node);
  bind_value(statement, "pad", fill == FILL_CONSTANT ? amounts : slice(builder, amounts, 0, -4, INT64_MAX));
  bind_text(statement, "mode", modes[fill]);
  bind_literal(statement, "constant_val", filler ? filler : scalar_like(builder, x, 0));
  return end_statement(statement, node->outputs);
}

static Value *write_blocks(BlockWriter *writer, const Node *node) {
  int32_t size = node->attributes.size;
  bool is_shuffle = node->attributes.channel_major;
  bool goes_to_space = node->op == OP_DEPTH_TO_SPACE;
  if (size == 1) return node->inputs.at[0];
  const char *shuffling = goes_to_space ? "pixel_shuffle" : "pixel_unshuffle";
  Statement *statement = begin_statement(writer, is_shuffle ? shuffling : mil_counterparts[node->op].name);
  bind_value(statement, "x", node->inputs.at[0]);
  if (is_shuffle && !goes_to_space) {
    need_version(writer, IOS16);
    bind_symbol(statement, "downscale_factor", literal_symbol(writer, scalar(writer->builder, DTYPE_UINT32, size)));
  } else {
    bind_int(statement, is_shuffle ? "upscale_factor" : "block_size", size);
  }
  return end_statement(statement, node->outputs);
}

// ---- Indexing. No index is negative.

static Value *finish_indexing(Statement *statement, const Node *node, Value *indices) {
  bind_value(statement, "indices", indices);
  if (has_version(statement->writer, IOS17)) bind_flag(statement, "validate_indices", false);
  return end_statement(statement, node->outputs);
}

static Value *write_gather(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_statement(writer, mil_counterparts[node->op].name);
  if (node->op == OP_GATHER) bind_moved(statement, node->inputs.at[0]);
  if (node->op != OP_GATHER) bind_value(statement, "x", node->inputs.at[0]);
  if (node->op != OP_GATHER_ND) bind_int(statement, "axis", node->attributes.axis);
  if (node->attributes.batch_dims) need_version(writer, IOS16);
  if (node->op != OP_GATHER_ELEMENTS && has_version(writer, IOS16))
    bind_int(statement, "batch_dims", node->attributes.batch_dims);
  return finish_indexing(statement, node, node->inputs.at[1]);
}

static Value *write_scatter(BlockWriter *writer, const Node *node) {
  static const char *const modes[COMBINER_COUNT] = {"add", "mul", "min", "max"};
  Axes added = input_type(node, 1)->rank == 1 ? AXES(0) : (Axes){0}; // the coordinates must be a list
  Statement *statement = begin_statement(writer, "scatter_nd");
  bind_value(statement, "data", node->inputs.at[0]);
  bind_value(statement, "updates", unsqueeze(writer->builder, node->inputs.at[2], added));
  bind_text(statement, "mode", node->op == OP_SCATTER_ND ? "update" : modes[node->attributes.combiner]);
  return finish_indexing(statement, node, unsqueeze(writer->builder, node->inputs.at[1], added));
}

const NodeWriter mil_tensor_writers[OP_COUNT] = {
    [OP_SLICE] = write_slice,
    [OP_RESHAPE] = write_reshape,
    [OP_SQUEEZE] = write_squeeze,
    [OP_UNSQUEEZE] = write_axes_operator,
    [OP_TRANSPOSE] = write_axes_operator,
    [OP_RANGE] = write_range,
    [OP_CONCAT] = write_concat,
    [OP_SPLIT] = write_split,
    [OP_TILE] = write_tile,
    [OP_EXPAND] = write_expand,
    [OP_PAD] = write_pad,
    [OP_DEPTH_TO_SPACE] = write_blocks,
    [OP_SPACE_TO_DEPTH] = write_blocks,
    [OP_GATHER] = write_gather,
    [OP_GATHER_ELEMENTS] = write_gather,
    [OP_GATHER_ND] = write_gather,
    [OP_SCATTER_ND] = write_scatter,
    [OP_SCATTER_REDUCE] = write_scatter,
};
