// Operators on each element, conversions, reductions, and choices by rank.
#include <float.h>
#include <math.h>

#include "formats/coreml/program/writer.h"
#include "ops/random.h"
#include "recipes/boxes.h"

// ---- Arithmetic and activations

static Value *write_without_epsilon(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_node(writer, node);
  bind_real(statement, "epsilon", node->inputs.at[0], 0);
  return end_statement(statement, node->outputs);
}

// Whole numbers go through floor_div, as in Apple's own converters: mod and real_div do not say how they round.
static Value *write_division(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  if (dtype_in(output_type(node)->dtype, INTEGERS)) {
    Value *quotient = build(builder, OP_FLOOR_DIV, NULL, node->inputs);
    if (node->op == OP_DIV) return quotient;
    return binary(builder, OP_SUB, node->inputs.at[0], binary(builder, OP_MUL, quotient, node->inputs.at[1]));
  }
  Statement *statement = begin_node(writer, node);
  bind_value(statement, "y", node->inputs.at[1]);
  return end_statement(statement, node->outputs);
}

// The result's shape is inferred from the two choices alone.
static Value *write_select(BlockWriter *writer, const Node *node) {
  Value *condition = node->inputs.at[0];
  Value *chosen = node->inputs.at[1];
  Type both = chosen->type;
  broadcast_shape(writer->arena, &both, input_type(node, 2));
  if (!same_shape(&both, output_type(node)))
    chosen = expand(writer->builder, chosen, shape_of(writer->builder, condition));
  Statement *statement = begin_statement(writer, "select");
  bind_value(statement, "cond", condition);
  bind_value(statement, "a", chosen);
  bind_value(statement, "b", node->inputs.at[2]);
  return end_statement(statement, node->outputs);
}

static Value *write_activation(BlockWriter *writer, const Node *node) {
  const Attributes *attributes = &node->attributes;
  bool is_clip = node->op == OP_CLIP;
  Statement *statement = begin_node(writer, node);
  bind_real(statement, "alpha", node->inputs.at[0], is_clip ? attributes->low : attributes->alpha);
  if (is_clip || node->op == OP_HARD_SIGMOID)
    bind_real(statement, "beta", node->inputs.at[0], is_clip ? attributes->high : attributes->beta);
  return end_statement(statement, node->outputs);
}

static Value *write_clip(BlockWriter *writer, const Node *node) {
  float low = node->attributes.low;
  float high = node->attributes.high;
  if (low == 0 && (high == 6 || high == INFINITY)) {
    Statement *statement = begin_statement(writer, high == 6 ? "relu6" : "relu");
    bind_value(statement, "x", node->inputs.at[0]);
    return end_statement(statement, node->outputs);
  }
  if (isinf(low) || isinf(high) || low >= high) return operators[OP_CLIP]->decompose(writer->builder, node);
  return write_activation(writer, node);
}

static Value *write_gelu(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_node(writer, node);
  bind_text(statement, "mode", node->op == OP_GELU ? "EXACT" : "TANH_APPROXIMATION");
  return end_statement(statement, node->outputs);
}

// ---- Conversions

// What a cast to a narrow integer does to the int32 that carries the result.
static Value *narrowed(Builder *builder, Value *x, DType dtype) {
  double low = (double)dtype_lowest(dtype);
  double high = (double)dtype_highest(dtype);
  if (dtype_in(x->type.dtype, FLOATS)) {
    const Node *clipping = producer_of(x, OP_CLIP);
    bool is_within = clipping && clipping->attributes.low >= low && clipping->attributes.high <= high;
    return cast(builder, is_within ? x : clip(builder, cast(builder, x, DTYPE_FLOAT32), low, high), DTYPE_INT32);
  }
  bool fits =
      dtype_lowest(x->type.dtype) >= dtype_lowest(dtype) && dtype_highest(x->type.dtype) <= dtype_highest(dtype);
  x = cast(builder, x, DTYPE_INT32);
  if (fits) return x;
  if (low == 0) return with_number(builder, OP_FLOOR_MOD, x, high + 1);
  Value *wrapped = with_number(builder, OP_FLOOR_MOD, with_number(builder, OP_SUB, x, low), high - low + 1);
  return with_number(builder, OP_ADD, wrapped, low);
}

static Value *write_cast(BlockWriter *writer, const Node *node) {
  Value *x = node->inputs.at[0];
  DType dtype = output_type(node)->dtype;
  if (dtype_in(dtype, INTEGERS) && dtype_size(dtype) < 4) return narrowed(writer->builder, x, dtype);
  if (carried_dtype(dtype) == carried_dtype(x->type.dtype)) return x;
  Statement *statement = begin_node(writer, node);
  bind_text(statement, "dtype", element_of(carried_dtype(dtype))->name);
  return end_statement(statement, node->outputs);
}

static Value *write_retype(BlockWriter *writer, const Node *node) { return node->inputs.at[0]; }

// An input's codes come as int32, and MIL's own cast takes them back to bytes.
static Value *without_narrowing(Value *codes) {
  const Node *typing = producer_of(codes, OP_RETYPE);
  const Node *narrowing = producer_of(typing ? typing->inputs.at[0] : codes, OP_CAST);
  return narrowing && input_type(narrowing, 0)->dtype == DTYPE_INT32 ? narrowing->inputs.at[0] : codes;
}

static Value *write_quantization(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  bool is_encoding = node->op == OP_QUANTIZE;
  Value *x = node->inputs.at[0];
  const Type *codes = is_encoding ? output_type(node) : &x->type;
  DType real = carried_dtype((is_encoding ? &x->type : output_type(node))->dtype);
  if (dtype_bits(codes->dtype) != 8 || profile_lacks(writer->program->profile, IOS17))
    return operators[node->op]->decompose(builder, node);
  if (x->type.rank == 0) return as_scalar(builder, build_like(builder, node, VALUES(unsqueeze(builder, x, AXES(0)))));
  if (!holds_scales(writer->arena, codes->quantization, real)) {
    return is_encoding ? build_like(builder, node, VALUES(cast(builder, x, DTYPE_FLOAT32)))
                       : cast(builder, dequantize(builder, x), real);
  }
  need_version(writer, IOS17);
  Statement *statement = begin_statement(writer, mil_counterparts[node->op].name);
  bind_as(statement, "input", is_encoding ? x : without_narrowing(x), is_encoding ? real : codes->dtype);
  bind_literal(statement, "scale", scales_constant(writer, codes->quantization, real));
  bind_symbol(statement, "zero_point", literal_symbol(writer, zero_points_constant(writer, codes)));
  if (is_per_axis(codes->quantization)) bind_int(statement, "axis", codes->quantization->axis);
  if (is_encoding) {
    bind_text(statement, "output_dtype", element_of(codes->dtype)->name);
    statement->byte_type = codes->dtype;
  }
  return end_statement(statement, node->outputs);
}

// ---- Reductions

static Value *write_reduction(BlockWriter *writer, const Node *node) {
  if (!node->attributes.axes.count) return node->inputs.at[0];
  Statement *statement = begin_node(writer, node);
  bind_axes(statement, "axes", node->attributes.axes);
  bind_flag(statement, "keep_dims", node->attributes.keep_dims);
  return end_statement(statement, node->outputs);
}

static Value *write_along_axis(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_node(writer, node);
  bind_int(statement, "axis", node->attributes.axis);
  if (node->op == OP_CUMSUM) {
    bind_flag(statement, "exclusive", node->attributes.exclusive);
    bind_flag(statement, "reverse", node->attributes.reverse);
  }
  if (op_has(node->op, REDUCES)) {
    bind_flag(statement, "keep_dims", node->attributes.keep_dims);
    if (has_version(writer, IOS17)) bind_text(statement, "output_dtype", "int32");
  }
  return end_statement(statement, node->outputs);
}

// topk takes only a constant count, so any other is cut from a full sort.
static Value *sort_and_cut(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  Value *x = node->inputs.at[0];
  Attributes along = {.axis = node->attributes.axis};
  Statement *statement = begin_statement(writer, "argsort");
  bind_value(statement, "x", x);
  bind_int(statement, "axis", along.axis);
  bind_flag(statement, "ascending", node->attributes.reverse);
  Type type = x->type;
  type.dtype = DTYPE_INT32;
  Values bounds = VALUES(end_as_new(statement, &type), INTEGERS_OF(builder, 0),
                         reshape(builder, node->inputs.at[1], INTEGERS_OF(builder, 1)), INTEGERS_OF(builder, 1));
  Value *indices = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)along.axis)), bounds);
  return build_tuple(builder, VALUES(build(builder, OP_GATHER_ELEMENTS, &along, VALUES(x, indices)), indices));
}

static Value *write_top_k(BlockWriter *writer, const Node *node) {
  if (!node->inputs.at[1]->is_constant) return sort_and_cut(writer, node);
  Statement *statement = begin_node(writer, node);
  bind_value(statement, "k", as_scalar(writer->builder, node->inputs.at[1]));
  bind_int(statement, "axis", node->attributes.axis);
  bind_flag(statement, "ascending", node->attributes.reverse);
  if (has_version(writer, IOS16)) {
    bind_flag(statement, "sort", true);
    bind_flag(statement, "return_indices", true);
  }
  if (has_version(writer, IOS17)) bind_text(statement, "output_indices_dtype", "int32");
  return end_statement(statement, node->outputs);
}

// ---- Non-maximum suppression, of one list of boxes

// Returns the indices [1, limit], filled up with -1.
static Value *suppress(BlockWriter *writer, const Node *node) {
  enum { BOXES, SCORES, LIMIT, OVERLAP, CORNERS = 4 };
  Builder *builder = writer->builder;
  bool has_boxes_last = has_version(writer, IOS17);
  Axes order = has_boxes_last ? AXES(0, 2, 1) : AXES(0, 1, 2);
  Dim limit = output_type(node)->dims[0];
  double overlap = 0;
  constant_scalar(node->inputs.at[OVERLAP], &overlap);
  Statement *statement = begin_statement(writer, "non_maximum_suppression");
  Value *boxes = unsqueeze(builder, centers_and_sizes(builder, node->inputs.at[BOXES]), AXES(0));
  bind_value(statement, "boxes", transpose(builder, boxes, order));
  bind_value(statement, "scores",
             unsqueeze(builder, node->inputs.at[SCORES], has_boxes_last ? AXES(0, 1) : AXES(0, 2)));
  bind_real(statement, "iou_threshold", boxes, nextafterf((float)overlap, -1)); // it has to be exceeded
  if (!has_boxes_last) bind_real(statement, "score_threshold", boxes, -FLT_MAX);
  bind_int(statement, "max_boxes", limit.constant);
  bind_flag(statement, "per_class_suppression", false);

  Type types[] = {{DTYPE_FLOAT32, 3, .dims = {dim_of(1), dim_of(CORNERS), dim_of(CORNERS)}},
                  {DTYPE_FLOAT32, 3, .dims = {dim_of(1), dim_of(1), dim_of(1)}},
                  {DTYPE_INT32, 2, .dims = {dim_of(1), limit}},
                  {DTYPE_INT32, 1, .dims = {dim_of(1)}}};
  types[BOXES].dims[1 + has_boxes_last] = types[SCORES].dims[1 + has_boxes_last] = limit;
  Values results = values_new(writer->arena, COUNT_OF(types) - has_boxes_last);
  for (int i = 0; i < results.count; i++) results.at[i] = value_new(writer->arena, &types[i], NULL);
  end_statement(statement, results);
  return results.at[2];
}

// A box never suppresses a better one, so those at or below the floor can be dropped afterwards.
static Value *write_suppression(BlockWriter *writer, const Node *node) {
  enum { SCORES = 1, FLOOR = 4 };
  Builder *builder = writer->builder;
  node = with_spare_box(builder, node);
  Value *found = squeeze(builder, suppress(writer, node), AXES(0));
  Value *indices = with_number(builder, OP_MAX, found, 0);
  Value *is_above =
      binary(builder, OP_GREATER, gather(builder, node->inputs.at[SCORES], indices, 0), node->inputs.at[FLOOR]);
  Value *is_kept =
      cast(builder, binary(builder, OP_AND, with_number(builder, OP_GREATER_EQUAL, found, 0), is_above), DTYPE_INT32);
  return build_tuple(builder, VALUES(binary(builder, OP_MUL, indices, is_kept),
                                     reduce(builder, OP_REDUCE_SUM, is_kept, AXES(0), false)));
}

// ---- Random draws. Without a seed, the result's name carries the key by which they are verified.

static Value *write_random(BlockWriter *writer, const Node *node) {
  Builder *builder = writer->builder;
  bool is_normal = node->attributes.is_normal;
  bool is_scalar = output_type(node)->rank == 0;
  Type type = is_scalar ? (Type){DTYPE_FLOAT32, .rank = 1, .dims = {dim_of(1)}} : *output_type(node);
  Value *draws = value_new(writer->arena, &type, draws_name(writer->arena, node));
  Statement *statement = begin_statement(writer, is_normal ? "random_normal" : "random_uniform");
  bind_value(statement, "shape", is_scalar ? INTEGERS_OF(builder, 1) : node->inputs.at[0]);
  bind_real(statement, is_normal ? "mean" : "low", draws, 0);
  bind_real(statement, is_normal ? "stddev" : "high", draws, 1);
  bind_int(statement, "seed", node->attributes.is_seeded ? node->attributes.seed : -1);
  end_statement(statement, VALUES(draws));
  return is_scalar ? as_scalar(builder, draws) : draws;
}

const NodeWriter mil_math_writers[OP_COUNT] = {
    [OP_LOG] = write_without_epsilon,
    [OP_RSQRT] = write_without_epsilon,
    [OP_DIV] = write_division,
    [OP_FLOOR_MOD] = write_division,
    [OP_WHERE] = write_select,
    [OP_CLIP] = write_clip,
    [OP_LEAKY_RELU] = write_activation,
    [OP_ELU] = write_activation,
    [OP_HARD_SIGMOID] = write_activation,
    [OP_GELU] = write_gelu,
    [OP_GELU_TANH] = write_gelu,
    [OP_CAST] = write_cast,
    [OP_RETYPE] = write_retype,
    [OP_QUANTIZE] = write_quantization,
    [OP_DEQUANTIZE] = write_quantization,
    [OP_REDUCE_SUM] = write_reduction,
    [OP_REDUCE_MEAN] = write_reduction,
    [OP_REDUCE_PROD] = write_reduction,
    [OP_REDUCE_MIN] = write_reduction,
    [OP_REDUCE_MAX] = write_reduction,
    [OP_ARG_MIN] = write_along_axis,
    [OP_ARG_MAX] = write_along_axis,
    [OP_CUMSUM] = write_along_axis,
    [OP_SOFTMAX] = write_along_axis,
    [OP_TOP_K] = write_top_k,
    [OP_SUPPRESS] = write_suppression,
    [OP_RANDOM] = write_random,
};
