// Nodes that make, move and choose elements.
#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/network/writer.h"
#include "formats/coreml/operations.h"
#include "ops/slicing.h"
#include "recipes/boxes.h"

static void put_integers(Writer *writer, Message *parameters, int field, const Value *constant) {
  const int64_t *numbers = constant_integers(writer->arena, constant);
  for (int64_t i = 0; i < type_count(&constant->type); i++) put_int(parameters, field, numbers[i]);
}

// The layer that has the second operand as a list of parameters if that is constant, and else `dynamic_kind`.
static Message *add_with_list(Writer *writer, int kind, int field, int dynamic_kind) {
  const Node *node = writer->node;
  bool is_constant = node->inputs.at[1]->is_constant;
  Message *parameters =
      add_node_layer(writer, is_constant ? kind : dynamic_kind, (Values){node->inputs.at, is_constant ? 1 : 2});
  if (is_constant) put_integers(writer, parameters, field, node->inputs.at[1]);
  return parameters;
}

// ---- Shapes

static void write_view(Writer *writer, const Node *node) {
  const Type *result = output_type(node);
  Value *x = node->inputs.at[0];
  if (same_shape(&x->type, result) ||
      (x->type.rank + result->rank == 1 && type_is_static(&x->type) && type_is_static(result))) {
    write_as(writer, x);
  } else if (type_is_static(result)) {
    put_sizes(add_node_layer(writer, LAYER(RESHAPE_STATIC), VALUES(x)), CML_RESHAPE_STATIC_LAYER__TARGET_SHAPE, result);
  } else if (node->op == OP_RESHAPE) {
    add_with_list(writer, LAYER(RESHAPE_STATIC), CML_RESHAPE_STATIC_LAYER__TARGET_SHAPE, LAYER(RESHAPE_DYNAMIC));
  } else {
    Message *parameters = add_node_layer(writer, coreml_shape_writers[node->op].kind, VALUES(x));
    put_axes(parameters, CML_SQUEEZE_LAYER__AXES, node->attributes.axes);
  }
}

static void write_retype(Writer *writer, const Node *node) { write_as(writer, node->inputs.at[0]); }

static void write_expand(Writer *writer, const Node *node) {
  double number = 0;
  bool fills = node->inputs.at[0]->is_constant && constant_scalar(plain_weight(writer, node->inputs.at[0]), &number);
  bool is_static = type_is_static(output_type(node));
  int kind = is_static ? LAYER(BROADCAST_TO_STATIC) : LAYER(BROADCAST_TO_DYNAMIC);
  if (fills) kind = is_static ? LAYER(FILL_STATIC) : LAYER(FILL_DYNAMIC);
  Message *parameters =
      add_node_layer(writer, kind, VALUES(fills ? NULL : node->inputs.at[0], is_static ? NULL : node->inputs.at[1]));
  if (fills) put_real_parameter(parameters, CML_FILL_STATIC_LAYER__VALUE, number);
  if (is_static) put_sizes(parameters, CML_FILL_STATIC_LAYER__TARGET_SHAPE, output_type(node));
}

static void write_range(Writer *writer, const Node *node) {
  add_node_layer(writer, LAYER(RANGE_DYNAMIC), VALUES(node->inputs.at[1], node->inputs.at[0], node->inputs.at[2]));
}

static void write_tile(Writer *writer, const Node *node) {
  add_with_list(writer, LAYER(TILE), CML_TILE_LAYER__REPS, LAYER(TILE));
  if (!node->inputs.at[1]->is_constant) use_version(writer, NEWEST_LAYERS);
}

static void write_transpose(Writer *writer, const Node *node) {
  put_axes(add_node_layer(writer, LAYER(TRANSPOSE), node->inputs), CML_TRANSPOSE_LAYER__AXES, node->attributes.axes);
}

// ---- Joining, cutting and padding

static void write_concat(Writer *writer, const Node *node) {
  if (node->inputs.count == 1) {
    write_as(writer, node->inputs.at[0]);
  } else if (node->attributes.axis == output_type(node)->rank + CHANNEL_AXIS) {
    add_node_layer(writer, LAYER(CONCAT), node->inputs);
  } else {
    put_int(add_node_layer(writer, LAYER(CONCAT_ND), node->inputs), CML_CONCAT_ND_LAYER__AXIS, node->attributes.axis);
  }
}

static void write_split(Writer *writer, const Node *node) {
  if (node->outputs.count == 1) {
    write_as(writer, node->inputs.at[0]);
    return;
  }
  Message *parameters = add_with_list(writer, LAYER(SPLIT_ND), CML_SPLIT_ND_LAYER__SPLIT_SIZES, 0);
  put_int(parameters, CML_SPLIT_ND_LAYER__AXIS, node->attributes.axis);
  put_int(parameters, CML_SPLIT_ND_LAYER__NUM_SPLITS, node->outputs.count);
}

// A bound that lies at or beyond an end is masked, so that nothing depends on how Core ML clamps it.
static void put_bounds(Message *parameters, Dim size, int64_t start, int64_t end, int64_t step) {
  bool starts_at_edge = step > 0 ? start == 0 || start <= -INT32_MAX : start == -1 || start >= INT32_MAX;
  bool ends_at_edge = step > 0 ? end >= INT32_MAX : end <= -INT32_MAX;
  step = clamp64(step, -INT32_MAX, INT32_MAX);
  if (dim_is_known(size)) {
    Span span = slice_span(size.constant, start, end, step);
    start = span.first;
    end = start + (span.count - 1) * step + (step > 0 ? 1 : -1);
    ends_at_edge = end < 0 || end == size.constant;
  }
  put_int(parameters, CML_SLICE_STATIC_LAYER__BEGIN_IDS, starts_at_edge ? 0 : start);
  put_int(parameters, CML_SLICE_STATIC_LAYER__BEGIN_MASKS, starts_at_edge);
  put_int(parameters, CML_SLICE_STATIC_LAYER__END_IDS, ends_at_edge ? 0 : end);
  put_int(parameters, CML_SLICE_STATIC_LAYER__END_MASKS, ends_at_edge);
  put_int(parameters, CML_SLICE_STATIC_LAYER__STRIDES, step);
}

bool has_constant_bounds(const Node *slice) {
  return slice->inputs.at[1]->is_constant && slice->inputs.at[2]->is_constant && slice->inputs.at[3]->is_constant;
}

static void write_slice(Writer *writer, const Node *node) {
  const Type *x = input_type(node, 0);
  if (!has_constant_bounds(node)) {
    Values inputs = values_copy(writer->arena, node->inputs);
    for (int i = 1; i < inputs.count; i++) // "no limit" becomes a number that Core ML can still turn into an index
      inputs.at[i] = clip(writer->builder, as_real(writer, inputs.at[i]), -0x1p30, 0x1p30);
    Message *parameters = add_node_layer(writer, LAYER(SLICE_DYNAMIC), inputs);
    for (int axis = 0; axis < x->rank; axis++) {
      for (int field = CML_SLICE_DYNAMIC_LAYER__BEGIN_MASKS; field <= CML_SLICE_DYNAMIC_LAYER__STRIDES; field++)
        put_int(parameters, field, field == CML_SLICE_DYNAMIC_LAYER__STRIDES);
    }
    return;
  }
  const int64_t *starts = constant_integers(writer->arena, node->inputs.at[1]);
  const int64_t *ends = constant_integers(writer->arena, node->inputs.at[2]);
  const int64_t *steps = constant_integers(writer->arena, node->inputs.at[3]);
  Message *parameters = add_node_layer(writer, LAYER(SLICE_STATIC), VALUES(node->inputs.at[0]));
  for (int axis = 0; axis < x->rank; axis++) {
    int listed = axes_find(node->attributes.axes, axis);
    if (listed < 0) put_bounds(parameters, x->dims[axis], 0, INT64_MAX, 1);
    if (listed >= 0) put_bounds(parameters, x->dims[axis], starts[listed], ends[listed], steps[listed]);
  }
}

// The amounts of the last two axes, if they are constant and no others are padded; else NULL.
static const int64_t *border_amounts(Arena *arena, const Node *node) {
  const int64_t *amounts = constant_integers(arena, node->inputs.at[1]);
  int others = 2 * (input_type(node, 0)->rank - 2);
  for (int i = 0; amounts && i < others; i++) {
    if (amounts[i]) return NULL;
  }
  return amounts && others >= 0 ? amounts + others : NULL;
}

static void write_pad(Writer *writer, const Node *node) {
  static const int fills[] = {[FILL_CONSTANT] = CML_PADDING_LAYER__CONSTANT,
                              [FILL_REFLECT] = CML_PADDING_LAYER__REFLECTION,
                              [FILL_EDGE] = CML_PADDING_LAYER__REPLICATION};
  double number = 0;
  if (node_input(node, 2)) constant_scalar(plain_weight(writer, node->inputs.at[2]), &number);
  const int64_t *borders = border_amounts(writer->arena, node);
  if (borders) {
    Message *parameters = add_node_layer(writer, LAYER(PADDING), VALUES(node->inputs.at[0]));
    Message *fill = put_new_message(parameters, fills[node->attributes.fill]);
    if (node->attributes.fill == FILL_CONSTANT) put_real(fill, CML_PADDING_LAYER_PADDING_CONSTANT__VALUE, number);
    put_borders(parameters, CML_PADDING_LAYER__PADDING_AMOUNTS, borders);
    return;
  }
  Value *amounts = node->inputs.at[1];
  Value *listed = amounts->is_constant ? NULL : flattened(writer->builder, as_real(writer, amounts));
  Message *parameters = add_node_layer(writer, LAYER(CONSTANT_PAD), VALUES(node->inputs.at[0], listed));
  put_real(parameters, CML_CONSTANT_PADDING_LAYER__VALUE, number);
  if (!listed) put_integers(writer, parameters, CML_CONSTANT_PADDING_LAYER__PAD_AMOUNTS, amounts);
}

// ---- Indexing

static void write_gather(Writer *writer, const Node *node) {
  Message *parameters = add_node_layer(writer, coreml_shape_writers[node->op].kind, node->inputs);
  put_int_parameter(parameters, CML_GATHER_LAYER__AXIS, node->attributes.axis);
}

static void write_scatter_reduce(Writer *writer, const Node *node) {
  static const int modes[] = {[COMBINE_ADD] = CML_SCATTER_MODE__SCATTER_ADD,
                              [COMBINE_MUL] = CML_SCATTER_MODE__SCATTER_MUL,
                              [COMBINE_MIN] = CML_SCATTER_MODE__SCATTER_MIN,
                              [COMBINE_MAX] = CML_SCATTER_MODE__SCATTER_MAX};
  put_int(add_node_layer(writer, LAYER(SCATTER_ND), (Values){node->inputs.at, 3}), CML_SCATTER_ND_LAYER__MODE,
          modes[node->attributes.combiner]);
}

static void write_top_k(Writer *writer, const Node *node) {
  Message *parameters = add_with_list(writer, LAYER(TOP_K), CML_TOP_K_LAYER__K, LAYER(TOP_K));
  put_int(parameters, CML_TOP_K_LAYER__AXIS, node->attributes.axis);
  put_int(parameters, CML_TOP_K_LAYER__USE_BOTTOM_K, node->attributes.reverse);
}

// ---- Suppression

// The layer keeps a box that reaches either threshold, keeps the best box in any case, and fills up with -1.
static void write_suppression(Writer *writer, const Node *node) {
  Builder *builder = writer->builder;
  node = with_spare_box(builder, node);
  Value *scores = as_real(writer, node->inputs.at[1]);
  Value *floor = as_real(writer, node->inputs.at[4]);
  Values inputs =
      VALUES(unsqueeze(builder, centers_and_sizes(builder, as_real(writer, node->inputs.at[0])), AXES(0)),
             unsqueeze(builder, scores, AXES(0, 2)), next_float(builder, as_real(writer, node->inputs.at[3]), OP_SUB),
             next_float(builder, clip(builder, floor, -FLT_MAX, FLT_MAX), OP_ADD), node->inputs.at[2]);
  add_layer(writer, LAYER(NON_MAXIMUM_SUPPRESSION), inputs);
  for (int unused = 0; unused < 2; unused++) add_output(writer, (Type){DTYPE_FLOAT32});
  Value *indices =
      add_output(writer, (Type){DTYPE_FLOAT32, .rank = 2, .dims = {dim_of(1), output_type(node)->dims[0]}});
  Value *count = add_output(writer, (Type){DTYPE_FLOAT32});
  Value *has_any =
      cast(builder, binary(builder, OP_GREATER, reduce(builder, OP_REDUCE_MAX, scores, AXES(0), false), floor),
           DTYPE_FLOAT32);
  indices = binary(builder, OP_MUL, clip(builder, squeeze(builder, indices, AXES(0)), 0, INFINITY), has_any);
  write_as(writer, build_tuple(builder, VALUES(indices, binary(builder, OP_MUL, count, has_any))));
}

const NodeWriter coreml_shape_writers[OP_COUNT] = {
    [OP_SHAPE] = {LAYER(GET_SHAPE)},
    [OP_RESHAPE] = {LAYER(RESHAPE_STATIC), write_view},
    [OP_SQUEEZE] = {LAYER(SQUEEZE), write_view},
    [OP_UNSQUEEZE] = {LAYER(EXPAND_DIMS), write_view},
    [OP_RETYPE] = {.write = write_retype},
    [OP_EXPAND] = {LAYER(BROADCAST_TO_STATIC), write_expand},
    [OP_RANGE] = {LAYER(RANGE_DYNAMIC), write_range},
    [OP_TILE] = {LAYER(TILE), write_tile},
    [OP_TRANSPOSE] = {LAYER(TRANSPOSE), write_transpose},
    [OP_CONCAT] = {LAYER(CONCAT_ND), write_concat},
    [OP_SPLIT] = {LAYER(SPLIT_ND), write_split},
    [OP_SLICE] = {LAYER(SLICE_STATIC), write_slice},
    [OP_PAD] = {LAYER(CONSTANT_PAD), write_pad},
    [OP_GATHER] = {LAYER(GATHER), write_gather},
    [OP_GATHER_ELEMENTS] = {LAYER(GATHER_ALONG_AXIS), write_gather},
    [OP_GATHER_ND] = {LAYER(GATHER_ND)},
    [OP_SCATTER_ND] = {LAYER(SCATTER_ND)},
    [OP_SCATTER_REDUCE] = {LAYER(SCATTER_ND), write_scatter_reduce},
    [OP_NON_ZERO] = {LAYER(WHERE_NON_ZERO)},
    [OP_TOP_K] = {LAYER(TOP_K), write_top_k},
    [OP_SUPPRESS] = {LAYER(NON_MAXIMUM_SUPPRESSION), write_suppression},
};
