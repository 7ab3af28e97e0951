// Operators whose indices are data. An index out of range is an error; a negative one counts from the end.
// `wraps` says that negative indices may occur, so that a target without them has to add the size.
#include "ops/compose.h"

static int64_t checked_index(const Tensor *indices, int64_t position, int64_t size) {
  int64_t index = tensor_integer(indices, position);
  require(index >= -size && index < size, "the index %lld is out of range for an axis of size %lld", (long long)index,
          (long long)size);
  return index < 0 ? index + size : index;
}

static void require_indices(const Node *node) {
  require(dtype_in(input_type(node, 1)->dtype, INTEGERS), "the indices are not integers");
}

static void require_batch_dims(const Node *node, int limit) {
  int batch_dims = node->attributes.batch_dims;
  require(batch_dims >= 0 && batch_dims <= limit && batch_dims <= input_type(node, 0)->rank &&
              batch_dims <= input_type(node, 1)->rank,
          "batch_dims is out of range");
  for (int axis = 0; axis < batch_dims; axis++) {
    require_size(input_type(node, 1)->dims[axis], input_type(node, 0)->dims[axis], "a batch axis of the indices");
  }
}

static void append_dims(Type *result, const Type *source, int begin, int end) {
  for (int axis = begin; axis < end; axis++) type_append(result, source->dims[axis]);
}

// ---- GATHER

static void infer_gather(Arena *arena, Node *node) {
  int axis = node->attributes.axis;
  require_indices(node);
  require_batch_dims(node, axis);
  output_type(node)->rank = axis;
  append_dims(output_type(node), input_type(node, 1), node->attributes.batch_dims, input_type(node, 1)->rank);
  append_dims(output_type(node), input_type(node, 0), axis + 1, input_type(node, 0)->rank);
}

static void evaluate_gather(const Call *call) {
  const Tensor *data = call->inputs[0];
  const Tensor *indices = call->inputs[1];
  int axis = call->attributes->axis;
  int64_t per_batch = tensor_product(data, call->attributes->batch_dims, axis);
  int64_t picks = tensor_product(indices, call->attributes->batch_dims, indices->rank);
  size_t size = (size_t)(tensor_stride(data, axis) * dtype_size(data->dtype));
  char *result = call->outputs[0]->data;
  for (int64_t outer = 0, count = tensor_product(data, 0, axis); outer < count; outer++) {
    for (int64_t pick = 0; pick < picks; pick++, result += size) {
      int64_t index = checked_index(indices, outer / per_batch * picks + pick, data->dims[axis]);
      memcpy(result, (const char *)data->data + (size_t)(outer * data->dims[axis] + index) * size, size);
    }
  }
}

// Indices for GATHER_ND that take `indices` on one axis, and their own position on each axis before `count`.
static Value *coordinates_around(Builder *builder, Value *indices, int axis, int count) {
  Values coordinates = values_new(builder->arena, count);
  for (int i = 0; i < count; i++) {
    if (i == axis) {
      coordinates.at[i] = indices;
      continue;
    }
    Value *positions = cast(builder, positions_along(builder, indices, i), indices->type.dtype);
    coordinates.at[i] =
        expand(builder, along_axis(builder, positions, i, rank_of(indices)), shape_of(builder, indices));
  }
  return stack(builder, coordinates, -1);
}

static Value *decompose_gather(Builder *builder, const Node *node) {
  int axis = node->attributes.axis;
  if (axis != node->attributes.batch_dims) return NULL;
  Attributes attributes = node->attributes;
  attributes.axis = 0;
  Value *indices = unsqueeze(builder, node->inputs.at[1], AXES(-1));
  return build(builder, OP_GATHER_ND, &attributes, VALUES(node->inputs.at[0], indices));
}

// (data, indices)
OPERATOR(GATHER, .required = 2, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA | ONE_AXIS,
         .infer = infer_gather, .evaluate = evaluate_gather, .decompose = decompose_gather);

// ---- GATHER_ELEMENTS

static void infer_gather_elements(Arena *arena, Node *node) {
  require_indices(node);
  require_rank(arena, input_type(node, 1), input_type(node, 0)->rank, "the tensor of indices");
  output_type(node)->rank = 0;
  append_dims(output_type(node), input_type(node, 1), 0, input_type(node, 1)->rank);
}

static void evaluate_gather_elements(const Call *call) {
  const Tensor *data = call->inputs[0];
  const Tensor *indices = call->inputs[1];
  for (int64_t position = 0, count = tensor_count(indices); position < count; position++) {
    int64_t source = 0;
    int64_t rest = position;
    for (int axis = data->rank - 1; axis >= 0; rest /= indices->dims[axis--]) {
      int64_t index = rest % indices->dims[axis];
      if (axis == call->attributes->axis) index = checked_index(indices, position, data->dims[axis]);
      require(index < data->dims[axis], "the indices are larger than the data on axis %d", axis);
      source += index * tensor_stride(data, axis);
    }
    memcpy(tensor_element(call->outputs[0], position), tensor_element(data, source), (size_t)dtype_size(data->dtype));
  }
}

static Value *decompose_gather_elements(Builder *builder, const Node *node) {
  Value *data = node->inputs.at[0];
  Value *coordinates = coordinates_around(builder, node->inputs.at[1], node->attributes.axis, rank_of(data));
  return build(builder, OP_GATHER_ND, ATTRIBUTES(.wraps = node->attributes.wraps), VALUES(data, coordinates));
}

// (data, indices of the same rank)
OPERATOR(GATHER_ELEMENTS, .required = 2, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA | ONE_AXIS,
         .infer = infer_gather_elements, .evaluate = evaluate_gather_elements, .decompose = decompose_gather_elements);

// ---- GATHER_ND and SCATTER_ND: the last axis of the indices holds coordinates.

static Type indexed_shape(const Node *node) {
  const Type *data = input_type(node, 0);
  const Type *indices = input_type(node, 1);
  require_indices(node);
  require_batch_dims(node, indices->rank - 1);
  Dim depth = indices->dims[indices->rank - 1];
  require(dim_is_known(depth) && depth.constant <= data->rank - node->attributes.batch_dims,
          "the last axis of the indices must have a known size, at most the data's rank");
  Type shape = *output_type(node);
  shape.rank = 0;
  append_dims(&shape, indices, 0, indices->rank - 1);
  append_dims(&shape, data, node->attributes.batch_dims + (int)depth.constant, data->rank);
  return shape;
}

// Copies between the indexed parts of `whole` and the consecutive ones of `parts`.
static void copy_indexed(const Call *call, const Tensor *whole, const Tensor *parts, bool into_whole) {
  const Tensor *indices = call->inputs[1];
  int batch_dims = call->attributes->batch_dims;
  int depth = (int)indices->dims[indices->rank - 1];
  int64_t per_batch = tensor_product(indices, batch_dims, indices->rank - 1);
  int64_t part_size = tensor_product(whole, batch_dims + depth, whole->rank);
  for (int64_t part = 0, count = tensor_product(indices, 0, indices->rank - 1); part < count; part++) {
    int64_t position = part / per_batch;
    for (int i = 0; i < depth; i++) {
      int64_t size = whole->dims[batch_dims + i];
      position = position * size + checked_index(indices, part * depth + i, size);
    }
    char *inside = tensor_element(whole, position * part_size);
    char *outside = tensor_element(parts, part * part_size);
    memcpy(into_whole ? inside : outside, into_whole ? outside : inside,
           (size_t)(part_size * dtype_size(whole->dtype)));
  }
}

static void infer_gather_nd(Arena *arena, Node *node) { *output_type(node) = indexed_shape(node); }
static void evaluate_gather_nd(const Call *call) { copy_indexed(call, call->inputs[0], call->outputs[0], false); }

// Batch axes become coordinates.
static Value *decompose_gather_nd(Builder *builder, const Node *node) {
  int batch_dims = node->attributes.batch_dims;
  if (batch_dims == 0) return NULL;
  Value *indices = node->inputs.at[1];
  Value *batch = coordinates_around(builder, take(builder, indices, -1, 0), -1, batch_dims);
  return build(builder, OP_GATHER_ND, ATTRIBUTES(.wraps = node->attributes.wraps),
               VALUES(node->inputs.at[0], concat(builder, VALUES(batch, indices), -1)));
}

OPERATOR(GATHER_ND, .required = 2, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA,
         .infer = infer_gather_nd, .evaluate = evaluate_gather_nd, .decompose = decompose_gather_nd);

static void infer_scatter_nd(Arena *arena, Node *node) {
  Type expected = indexed_shape(node);
  require(shapes_compatible(&expected, input_type(node, 2)), "the updates are %s, where %s is needed",
          type_text(arena, input_type(node, 2)), type_text(arena, &expected));
}

static void evaluate_scatter_nd(const Call *call) {
  memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
  copy_indexed(call, call->outputs[0], call->inputs[2], true);
}

// (data, indices, updates): the data with the indexed parts replaced. Of two updates to one part, the last stays.
OPERATOR(SCATTER_ND, .required = 3, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA,
         .infer = infer_scatter_nd, .evaluate = evaluate_scatter_nd);

// ---- NON_ZERO

static void infer_non_zero(Arena *arena, Node *node) {
  Dim found = dim_unknown(arena);
  if (node->inputs.at[0]->is_constant) {
    Tensor mask = constant_tensor(arena, node->inputs.at[0]);
    found = dim_of(0);
    for (int64_t i = 0; i < tensor_count(&mask); i++) found.constant += tensor_integer(&mask, i);
  }
  *output_type(node) = (Type){.dtype = DTYPE_INT64, .rank = 2, .dims = {found, dim_of(input_type(node, 0)->rank)}};
}

static void evaluate_non_zero(const Call *call) {
  const Tensor *mask = call->inputs[0];
  int64_t *coordinates = call->outputs[0]->data;
  for (int64_t position = 0, count = tensor_count(mask); position < count; position++) {
    if (!tensor_integer(mask, position)) continue;
    for (int axis = 0; axis < mask->rank; axis++)
      *coordinates++ = position / tensor_stride(mask, axis) % mask->dims[axis];
  }
}

// The coordinates of each true element, in order, as int64 [count, rank].
OPERATOR(NON_ZERO, .required = 1, .types = BOOLEANS, .traits = CONVERTS, .infer = infer_non_zero,
         .evaluate = evaluate_non_zero);
