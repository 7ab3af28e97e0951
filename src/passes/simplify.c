#include <math.h>

#include "ops/blocks.h"
#include "ops/compose.h"
#include "ops/containers.h"
#include "ops/reinterpret.h"
#include "ops/slicing.h"
#include "ops/target.h"
#include "passes/rules.h"

static bool is_reshaping(const Node *node) { return node && op_has(node->op, VIEW) && node->op != OP_RETYPE; }

// A compressed weight stays compressed: the movement goes into the constant. Likewise, codes keep their scale.
static Value *move_before_conversion(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  const Node *conversion = live_producer(x);
  if (!conversion || !(value_is_weight(x) || (conversion->op == OP_RETYPE && !x->type.quantization))) return NULL;
  if (conversion->op == OP_DEQUANTIZE_BLOCKS)
    return node->op == OP_TRANSPOSE ? transpose_blocks(builder, conversion, node->attributes.axes) : NULL;
  Value *stored = conversion->inputs.at[0];
  if (node->op == OP_RESHAPE && is_per_axis(stored->type.quantization)) return NULL;
  return build_like(builder, conversion, VALUES(build_with_input(builder, node, 0, stored)));
}

static Value *simplify_reshaping(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  const Type *result = output_type(node);
  if (same_shape(&x->type, result)) return x;
  if (is_per_axis(x->type.quantization)) return NULL;
  const Node *earlier = live_producer(x);
  if (is_reshaping(earlier)) {
    Value *source = earlier->inputs.at[0];
    Value *direct = same_shape(&source->type, result) ? source : reshape_to(builder, source, result, false);
    if (direct) return direct;
  }
  bool has_computed_shape = node->op == OP_RESHAPE && !node->inputs.at[1]->is_constant;
  return has_computed_shape ? reshape_to(builder, x, result, false) : move_before_conversion(builder, node);
}

static Value *simplify_transpose(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  if (permutation_is_identity(node->attributes.axes) && x->type.rank != UNRANKED) return x;
  const Node *earlier = producer_of(x, OP_TRANSPOSE);
  if (!earlier) return move_before_conversion(builder, node);
  return transpose(builder, earlier->inputs.at[0],
                   permutation_compose(earlier->attributes.axes, node->attributes.axes));
}

static Value *simplify_shape(Builder *builder, const Node *node) {
  Value *parts = earlier_parts(builder, node->inputs.at[0]);
  if (parts) return slice(builder, build_like(builder, node, VALUES(parts)), 0, 0, -1);
  const Node *earlier = producer_of(node->inputs.at[0], OP_TRANSPOSE);
  return earlier ? pick(builder, build_like(builder, node, earlier->inputs), earlier->attributes.axes) : NULL;
}

static Value *drop_if_same_shape(Builder *builder, const Node *node) {
  bool changes_nothing = same_shape(input_type(node, 0), output_type(node)) && !node_computes_on_codes(node);
  return changes_nothing ? node->inputs.at[0] : NULL;
}

static Value *simplify_pad(Builder *builder, const Node *node) {
  return constant_is_all(builder->arena, node->inputs.at[1], 0) ? drop_if_same_shape(builder, node) : NULL;
}

// ---- A sequence whose items are known is not needed at run time, and other formats have none.

static Value *simplify_unbox(Builder *builder, const Node *node) {
  bool is_known = known_items(node->inputs.at[0]).at && node->inputs.at[1]->is_constant;
  return is_known ? unbox(builder, node->inputs.at[0], node->inputs.at[1]) : NULL;
}

static Value *simplify_join(Builder *builder, const Node *node) {
  Values items = known_items(node->inputs.at[0]);
  return items.count ? (node->attributes.adds_axis ? stack : concat)(builder, items, node->attributes.axis) : NULL;
}

static Value *sequence_like(Builder *builder, const Node *node, Values items) {
  const Container *container = output_type(node)->container;
  return box(builder, container->kind, container->element, items);
}

static Value *join_sequences(Builder *builder, const Node *node) {
  Values items = {0};
  for (int i = 0; i < node->inputs.count; i++) {
    if (!known_items(node->inputs.at[i]).at) return NULL;
    items = values_join(builder->arena, items, known_items(node->inputs.at[i]));
  }
  return sequence_like(builder, node, items);
}

static Value *slice_sequence(Builder *builder, const Node *node) {
  Values items = known_items(node->inputs.at[0]);
  const int64_t *start = constant_integers(builder->arena, node->inputs.at[1]);
  if (!items.at || !start || !type_is_static(output_type(node))) return NULL;
  int64_t first = slice_span(items.count, *start, INT64_MAX, 1).first;
  return sequence_like(builder, node, (Values){items.at + first, (int)type_count(output_type(node))});
}

// Slices along different axes are one slice.
static Value *merge_slices(Builder *builder, const Node *node) {
  const Node *earlier = producer_of(node->inputs.at[0], OP_SLICE);
  if (!earlier || !node_is_ranked(earlier)) return NULL;
  Attributes attributes = earlier->attributes;
  for (int i = 0; i < node->attributes.axes.count; i++) {
    if (axes_contain(attributes.axes, node->attributes.axes.at[i])) return NULL;
    axes_append(&attributes.axes, node->attributes.axes.at[i]);
  }
  Values inputs = values_copy(builder->arena, earlier->inputs);
  for (int i = 1; i < inputs.count; i++) {
    Value *own = node->inputs.at[i];
    if (!own->is_constant || !inputs.at[i]->is_constant || own->type.dtype != inputs.at[i]->type.dtype) return NULL;
    inputs.at[i] = concat(builder, VALUES(inputs.at[i], own), 0);
  }
  return build(builder, OP_SLICE, &attributes, inputs);
}

// A slice that stays within the first part of a concatenation needs no other.
static Value *slice_first_part(Builder *builder, const Node *node) {
  const Node *joined = producer_of(node->inputs.at[0], OP_CONCAT);
  int position = joined && node_is_ranked(joined) ? axes_find(node->attributes.axes, joined->attributes.axis) : -1;
  if (position < 0 || node_computes_on_codes(node)) return NULL;
  Arena *arena = builder->arena;
  int count = node->attributes.axes.count;
  Dim size = output_type(joined)->dims[joined->attributes.axis];
  Dim first_size = input_type(joined, 0)->dims[joined->attributes.axis];
  if (!node->inputs.at[1]->is_constant || !node->inputs.at[2]->is_constant || !dim_is_known(size) ||
      !dim_is_known(first_size))
    return NULL;
  int64_t *starts = arena_copy(arena, constant_integers(arena, node->inputs.at[1]), (size_t)count * sizeof *starts);
  int64_t *ends = arena_copy(arena, constant_integers(arena, node->inputs.at[2]), (size_t)count * sizeof *ends);
  Span span = slice_span(size.constant, starts[position], ends[position], 1);
  starts[position] = span.first;
  ends[position] = span.first + span.count;
  if (ends[position] > first_size.constant) return NULL;
  return build_like(builder, node,
                    VALUES(joined->inputs.at[0], integer_vector(builder, count, starts),
                           integer_vector(builder, count, ends), cast(builder, node->inputs.at[3], DTYPE_INT64)));
}

static Value *simplify_slice(Builder *builder, const Node *node) {
  if (!constant_is_all(builder->arena, node->inputs.at[3], 1)) return merge_slices(builder, node);
  if (output_type(node)->container && node->attributes.axes.count) return slice_sequence(builder, node);
  Value *simpler = drop_if_same_shape(builder, node);
  if (!simpler) simpler = slice_first_part(builder, node);
  return simpler ? simpler : merge_slices(builder, node);
}

// Joining a splat to one other part is padding.
static Value *concat_as_padding(Builder *builder, const Node *node) {
  for (int side = 0; side < 2 && node->inputs.count == 2 && dtype_in(output_type(node)->dtype, FLOATS); side++) {
    const Node *splat = producer_of(node->inputs.at[side], OP_EXPAND);
    Dim size = input_type(node, side)->dims[node->attributes.axis];
    if (!splat || !constant_is_near(splat->inputs.at[0], 0) || !dim_is_known(size) || output_type(node)->rank > 4)
      continue;
    return pad_along(builder, node->inputs.at[!side], node->attributes.axis, side ? 0 : size.constant,
                     side ? size.constant : 0, NULL);
  }
  return NULL;
}

static Value *simplify_concat(Builder *builder, const Node *node) {
  if (output_type(node)->container) return join_sequences(builder, node);
  if (!node_is_ranked(node) || node_computes_on_codes(node)) return NULL;
  Values parts = {values_new(builder->arena, node->inputs.count).at, 0};
  for (int i = 0; i < node->inputs.count; i++) {
    if (!dim_is(input_type(node, i)->dims[node->attributes.axis], 0)) parts.at[parts.count++] = node->inputs.at[i];
  }
  bool is_simpler = parts.count == 1 || (parts.count > 0 && parts.count < node->inputs.count);
  return is_simpler ? concat(builder, parts, node->attributes.axis) : concat_as_padding(builder, node);
}

static bool cast_is_lossless(DType from, DType to) {
  if (dtype_in(from, FLOATS)) return dtype_in(to, FLOATS) && dtype_size(to) > dtype_size(from);
  return dtype_in(to, INTEGERS) && dtype_in(from, INTEGERS | SMALL_INTEGERS | BOOLEANS) && from != DTYPE_UINT64 &&
         dtype_lowest(to) <= dtype_lowest(from) && dtype_highest(to) >= dtype_highest(from);
}

static Value *simplify_cast(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  DType dtype = node->attributes.dtype;
  if (x->type.quantization) return NULL;
  if (x->type.dtype == dtype) return x;
  const Node *earlier = producer_of(x, OP_CAST);
  if (!earlier || input_type(earlier, 0)->dtype != dtype) return NULL;
  bool comes_back = earlier->attributes.may_skip_rounding || cast_is_lossless(dtype, x->type.dtype);
  return comes_back ? earlier->inputs.at[0] : NULL;
}

static Value *simplify_reinterpret(Builder *builder, const Node *node) {
  Value *parts = earlier_parts(builder, node->inputs.at[0]);
  return parts && parts->type.dtype == node->attributes.dtype ? parts : NULL;
}

static Value *simplify_retype(Builder *builder, const Node *node) {
  const Node *earlier = producer_of(node->inputs.at[0], OP_RETYPE);
  return earlier ? retype(builder, earlier->inputs.at[0], node->attributes.quantization) : NULL;
}

static Value *simplify_quantize(Builder *builder, const Node *node) {
  const Node *earlier = producer_of(node->inputs.at[0], OP_DEQUANTIZE);
  bool comes_back = earlier && input_type(earlier, 0)->dtype == node->attributes.dtype &&
                    quantization_equal(input_type(earlier, 0)->quantization, node->attributes.quantization);
  return comes_back ? earlier->inputs.at[0] : NULL;
}

// Bytes that are widened only to be given a scale can have it as they are.
static Value *simplify_dequantize(Builder *builder, const Node *node) {
  const Quantization *quantization = input_type(node, 0)->quantization;
  const Node *typing = producer_of(node->inputs.at[0], OP_RETYPE);
  const Node *widening = typing ? producer_of(typing->inputs.at[0], OP_CAST) : NULL;
  if (!widening || !quantization_is_centered(quantization)) return NULL;
  const Type *narrow = input_type(widening, 0);
  if (!dtype_in(narrow->dtype, BYTE_INTEGERS) || !cast_is_lossless(narrow->dtype, output_type(widening)->dtype))
    return NULL;
  return build_with_input(builder, node, 0, retype(builder, widening->inputs.at[0], quantization));
}

static bool clips_no_code(const Node *node) {
  const Type *type = input_type(node, 0);
  const Quantization *quantization = type->quantization;
  if (!quantization || is_per_axis(quantization) || type->dtype != output_type(node)->dtype) return false;
  float scale = quantization->scales[0];
  int64_t zero_point = quantization->zero_points[0];
  return quantization_equal(quantization, output_type(node)->quantization) &&
         rintf(node->attributes.low / scale) <= (float)(dtype_lowest(type->dtype) - zero_point) &&
         rintf(node->attributes.high / scale) >= (float)(dtype_highest(type->dtype) - zero_point);
}

// A clip goes before a reshape, to be next to the node that could absorb it.
static Value *simplify_clip(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  if (clips_no_code(node)) return x;
  const Node *earlier = live_producer(x);
  if (x->uses > 1 || !is_reshaping(earlier) || !live_producer(earlier->inputs.at[0])) return NULL;
  return build_with_input(builder, earlier, 0, build_like(builder, node, VALUES(earlier->inputs.at[0])));
}

static Value *simplify_mul(Builder *builder, const Node *node) {
  const Node *reciprocal = sole_producer(node->inputs.at[1], OP_DIV);
  double numerator = 0;
  bool divides = reciprocal && dtype_in(output_type(node)->dtype, FLOATS) && input_type(reciprocal, 0)->rank == 0 &&
                 constant_scalar(reciprocal->inputs.at[0], &numerator) && numerator == 1;
  return divides ? binary(builder, OP_DIV, node->inputs.at[0], reciprocal->inputs.at[1]) : NULL;
}

Value *simplify(Builder *builder, const Node *node) {
  static const Rule rules[OP_COUNT] = {
      [OP_RESHAPE] = simplify_reshaping,
      [OP_SQUEEZE] = simplify_reshaping,
      [OP_UNSQUEEZE] = simplify_reshaping,
      [OP_TRANSPOSE] = simplify_transpose,
      [OP_SHAPE] = simplify_shape,
      [OP_SLICE] = simplify_slice,
      [OP_PAD] = simplify_pad,
      [OP_EXPAND] = drop_if_same_shape,
      [OP_TILE] = drop_if_same_shape,
      [OP_CONCAT] = simplify_concat,
      [OP_CAST] = simplify_cast,
      [OP_RETYPE] = simplify_retype,
      [OP_REINTERPRET] = simplify_reinterpret,
      [OP_QUANTIZE] = simplify_quantize,
      [OP_DEQUANTIZE] = simplify_dequantize,
      [OP_CLIP] = simplify_clip,
      [OP_MUL] = simplify_mul,
      [OP_UNBOX] = simplify_unbox,
      [OP_JOIN] = simplify_join,
  };
  return apply_from(rules, builder, node);
}
