// Operators whose indices are data. An index out of range is an error; a negative one counts from the end.
// `wraps` says that negative indices may occur, so that a target without them has to add the size.
#include "ops/indexing.h"

#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/target.h"

static inline int64_t checked_index(const Tensor *indices, int64_t position, int64_t size) {
  int64_t index = indices->dtype == DTYPE_INT32   ? ((const int32_t *)indices->data)[position]
                  : indices->dtype == DTYPE_INT64 ? ((const int64_t *)indices->data)[position]
                                                  : tensor_integer(indices, position);
  require(index >= -size && index < size, "the index %lld is out of range for an axis of size %lld", (long long)index,
          (long long)size);
  return index < 0 ? index + size : index;
}

// The common sizes become single moves.
static inline void copy_part(char *to, const char *from, size_t size) {
  switch (size) {
  case 1: memcpy(to, from, 1); break;
  case 4: memcpy(to, from, 4); break;
  case 8: memcpy(to, from, 8); break;
  default: memcpy(to, from, size);
  }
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

// Inlined for the common sizes and types.
static inline __attribute__((always_inline)) void
gather_parts(char *result, const char *source, size_t size, DType dtype, void *indices, int64_t count, int64_t length) {
  for (int64_t i = 0; i < count; i++, result += size) {
    int64_t index = dtype == DTYPE_INT32   ? ((const int32_t *)indices)[i]
                    : dtype == DTYPE_INT64 ? ((const int64_t *)indices)[i]
                                           : -1;
    if (__builtin_expect((uint64_t)index >= (uint64_t)length, false))
      index = checked_index(&(Tensor){dtype, .data = indices}, i, length);
    copy_part(result, source + (size_t)index * size, size);
  }
}

// By the `count` indices from `first` on.
static void gather_row(char *result, const char *source, size_t size, const Tensor *indices, int64_t first,
                       int64_t count, int64_t length) {
  void *own = tensor_element(indices, first);
  if (size == sizeof(float) && indices->dtype == DTYPE_INT32) {
    gather_parts(result, source, sizeof(float), DTYPE_INT32, own, count, length);
  } else if (size == sizeof(float) && indices->dtype == DTYPE_INT64) {
    gather_parts(result, source, sizeof(float), DTYPE_INT64, own, count, length);
  } else {
    gather_parts(result, source, size, indices->dtype, own, count, length);
  }
}

static void evaluate_gather(const Call *call) {
  const Tensor *data = call->inputs[0];
  const Tensor *indices = call->inputs[1];
  int axis = call->attributes->axis;
  int64_t per_batch = tensor_product(data, call->attributes->batch_dims, axis);
  int64_t picks = tensor_product(indices, call->attributes->batch_dims, indices->rank);
  size_t size = (size_t)(tensor_stride(data, axis) * dtype_size(data->dtype));
  char *result = call->outputs[0]->data;
  const int64_t length = data->dims[axis];
  for (int64_t outer = 0, count = tensor_product(data, 0, axis); outer < count; outer++) {
    const char *source = (const char *)data->data + (size_t)(outer * length) * size;
    gather_row(result, source, size, indices, outer / per_batch * picks, picks, length);
    result += (size_t)picks * size;
  }
}

Value *coordinates_around(Builder *builder, Value *indices, int axis, int count) {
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

// The axis goes next to the batch axes, and what it gives goes back behind the others.
static Value *decompose_gather(Builder *builder, const Node *node) {
  int axis = node->attributes.axis;
  int batch_dims = node->attributes.batch_dims;
  if (axis != batch_dims && (!batch_dims || !node_is_ranked(node))) return NULL;
  Attributes attributes = node->attributes;
  attributes.axis = 0;
  Value *data = node->inputs.at[0];
  if (axis != batch_dims) data = transpose(builder, data, permutation_moving(rank_of(data), axis, batch_dims));
  Value *result =
      build(builder, OP_GATHER_ND, &attributes, VALUES(data, unsqueeze(builder, node->inputs.at[1], AXES(-1))));
  for (int i = batch_dims; i < axis; i++)
    result =
        transpose(builder, result, permutation_moving(rank_of(result), input_type(node, 1)->rank + i - batch_dims, i));
  return result;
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
  const int own = call->attributes->axis;
  Loop loop = {0};
  for (int axis = 0; axis < data->rank; axis++) {
    require(axis == own || indices->dims[axis] <= data->dims[axis], "the indices are larger than the data on axis %d",
            axis);
    loop_nest(&loop, (Level){indices->dims[axis],
                             {tensor_stride(indices, axis), axis == own ? 0 : tensor_stride(data, axis)}});
  }
  const size_t size = (size_t)dtype_size(data->dtype);
  const int64_t stride = tensor_stride(data, own);
  const Level row = loop_row(&loop);
  char *result = call->outputs[0]->data;
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&loop); left > 0; left--, loop_advance(&loop, &cursor)) {
    if (stride == 1 && row.strides[1] == 0) {
      gather_row(result, tensor_element(data, cursor.offsets[1]), size, indices, cursor.offsets[0], row.size,
                 data->dims[own]);
      result += (size_t)row.size * size;
      continue;
    }
    for (int64_t i = 0; i < row.size; i++, result += size) {
      int64_t index = checked_index(indices, cursor.offsets[0] + i, data->dims[own]);
      copy_part(result,
                (const char *)data->data + (size_t)(cursor.offsets[1] + i * row.strides[1] + index * stride) * size,
                size);
    }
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

// The size is that of an element.
typedef void (*PartVisitor)(const Call *call, int64_t inside, int64_t outside, int64_t count, int64_t size);

// Pairs the indexed parts of the data with the consecutive ones of another tensor, by their first elements.
static inline __attribute__((always_inline)) void visit_parts(const Call *call, PartVisitor visit) {
  const Tensor *whole = call->inputs[0];
  const Tensor *indices = call->inputs[1];
  int batch_dims = call->attributes->batch_dims;
  int depth = (int)indices->dims[indices->rank - 1];
  int64_t per_batch = tensor_product(indices, batch_dims, indices->rank - 1);
  int64_t part_size = tensor_product(whole, batch_dims + depth, whole->rank);
  int64_t element_size = dtype_size(whole->dtype);
  for (int64_t part = 0, count = tensor_product(indices, 0, indices->rank - 1); part < count; part++) {
    int64_t position = batch_dims ? part / per_batch : 0;
    for (int i = 0; i < depth; i++) {
      int64_t size = whole->dims[batch_dims + i];
      position = position * size + checked_index(indices, part * depth + i, size);
    }
    visit(call, position * part_size, part * part_size, part_size, element_size);
  }
}

static void fetch_part(const Call *call, int64_t inside, int64_t outside, int64_t count, int64_t size) {
  copy_part((char *)call->outputs[0]->data + outside * size, (const char *)call->inputs[0]->data + inside * size,
            (size_t)(count * size));
}

static void infer_gather_nd(Arena *arena, Node *node) { *output_type(node) = indexed_shape(node); }
static void evaluate_gather_nd(const Call *call) { visit_parts(call, fetch_part); }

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

const Op combiner_ops[COMBINER_COUNT] = {OP_ADD, OP_MUL, OP_MIN, OP_MAX};

static void replace_part(const Call *call, int64_t inside, int64_t outside, int64_t count, int64_t size) {
  copy_part((char *)call->outputs[0]->data + inside * size, (const char *)call->inputs[2]->data + outside * size,
            (size_t)(count * size));
}

// The usual case, as in gradients.
static void add_part(const Call *call, int64_t inside, int64_t outside, int64_t count, int64_t size) {
  float *totals = (float *)call->outputs[0]->data + inside;
  const float *updates = (const float *)call->inputs[2]->data + outside;
  for (int64_t i = 0; i < count; i++) totals[i] += updates[i];
}

static void combine_part(const Call *call, int64_t inside, int64_t outside, int64_t count, int64_t size) {
  const Tensor *result = call->outputs[0];
  const Tensor *updates = call->inputs[2];
  Op op = combiner_ops[call->attributes->combiner];
  for (int64_t end = inside + count; inside < end; inside++, outside++) {
    if (dtype_in(result->dtype, FLOATS)) {
      double combined = operators[op]->real(tensor_real(result, inside), tensor_real(updates, outside), NULL);
      tensor_set_real(result, inside, combined);
    } else {
      int64_t combined =
          integer_result(op, result->dtype, tensor_integer(result, inside), tensor_integer(updates, outside));
      tensor_set_integer(result, inside, combined);
    }
  }
}

static void evaluate_scatter(const Call *call) {
  memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->inputs[0]));
  if (call->node->op == OP_SCATTER_ND) {
    visit_parts(call, replace_part);
  } else if (call->attributes->combiner == COMBINE_ADD && call->inputs[0]->dtype == DTYPE_FLOAT32) {
    visit_parts(call, add_part);
  } else {
    visit_parts(call, combine_part);
  }
}

// A scatter's operands as rows: the data [rows, width], int32 indices [count, 1], and the updates [count, width].
typedef struct {
  Value *data, *indices, *updates;
} Rows;

static Rows as_rows(Builder *builder, const Node *node) {
  Value *data = node->inputs.at[0];
  Value *indices = cast(builder, node->inputs.at[1], DTYPE_INT32);
  int last = rank_of(indices) - 1;
  int depth = (int)indices->type.dims[last].constant;
  Value *count = product_of_sizes(builder, indices, 0, last);
  Value *width = product_of_sizes(builder, data, depth, rank_of(data));
  indices = reshape(builder, indices, concat(builder, VALUES(count, INTEGERS_OF(builder, depth)), 0));
  Value *row = depth ? slice(builder, indices, 1, 0, 1) : reduce(builder, OP_REDUCE_SUM, indices, AXES(1), true);
  for (int axis = 1; axis < depth; axis++) {
    row = binary(builder, OP_MUL, row, cast(builder, size_of(builder, data, axis), DTYPE_INT32));
    row = binary(builder, OP_ADD, row, slice(builder, indices, 1, axis, axis + 1));
  }
  Value *data_shape = concat(builder, VALUES(product_of_sizes(builder, data, 0, depth), width), 0);
  return (Rows){reshape(builder, data, data_shape), row,
                reshape(builder, node->inputs.at[2], concat(builder, VALUES(count, width), 0))};
}

static Value *reduce_rows(Builder *builder, Combiner combiner, Rows rows) {
  return build(builder, OP_SCATTER_REDUCE, ATTRIBUTES(.combiner = combiner),
               VALUES(rows.data, rows.indices, rows.updates, as_scalar(builder, size_of(builder, rows.data, 0))));
}

// Each row is gathered from the data followed by the updates, at the highest position that claims it.
static Value *decompose_scatter_nd(Builder *builder, const Node *node) {
  if (node->attributes.wraps || !node_is_ranked(node)) return NULL;
  Rows rows = as_rows(builder, node);
  Value *own = positions_along(builder, rows.data, 0);
  Value *later = binary(builder, OP_ADD, positions_along(builder, rows.updates, 0), size_of(builder, rows.data, 0));
  Rows claims = {cast(builder, own, DTYPE_INT32), rows.indices, cast(builder, later, DTYPE_INT32)};
  Value *all = concat(builder, VALUES(rows.data, rows.updates), 0);
  return reshape(builder, gather(builder, all, reduce_rows(builder, COMBINE_MAX, claims), 0),
                 shape_of(builder, node->inputs.at[0]));
}

static Value *decompose_scatter_reduce(Builder *builder, const Node *node) {
  if (node->attributes.wraps || !node_is_ranked(node) || node_input(node, 3)) return NULL;
  return reshape(builder, reduce_rows(builder, node->attributes.combiner, as_rows(builder, node)),
                 shape_of(builder, node->inputs.at[0]));
}

// (data, indices, updates): the data with the indexed parts replaced. Of two updates to one part, the last stays.
OPERATOR(SCATTER_ND, .required = 3, .types = ALL_TYPES, .parameters = OPERAND(1), .traits = MOVES_DATA,
         .infer = infer_scatter_nd, .evaluate = evaluate_scatter, .decompose = decompose_scatter_nd);
// (data, indices, updates, number of rows?): each update is combined with its part. The last operand, for targets that
// need it, promises that the indices are [count, 1].
OPERATOR(SCATTER_REDUCE, .required = 3, .optional = 1, .types = PLAIN_TYPES, .parameters = OPERAND(1) | OPERAND(3),
         .infer = infer_scatter_nd, .evaluate = evaluate_scatter, .decompose = decompose_scatter_reduce);

Value *scatter(Builder *builder, Value *data, Value *indices, Value *updates) {
  return build(builder, OP_SCATTER_ND, ATTRIBUTES(.wraps = true), VALUES(data, indices, updates));
}

Value *scatter_reduce(Builder *builder, Combiner combiner, Value *data, Value *indices, Value *updates) {
  return build(builder, OP_SCATTER_REDUCE, ATTRIBUTES(.combiner = combiner, .wraps = true),
               VALUES(data, indices, updates));
}

// ---- NON_ZERO

static void infer_non_zero(Arena *arena, Node *node) {
  Dim found = dim_unknown(arena);
  if (node->inputs.at[0]->is_constant) {
    Tensor mask = constant_tensor(arena, node->inputs.at[0]);
    found = dim_of(0);
    for (int64_t i = 0, count = tensor_count(&mask); i < count; i++)
      found.constant += ((const uint8_t *)mask.data)[i] != 0;
  }
  *output_type(node) = (Type){.dtype = DTYPE_INT64, .rank = 2, .dims = {found, dim_of(input_type(node, 0)->rank)}};
}

static void evaluate_non_zero(const Call *call) {
  const Tensor *mask = call->inputs[0];
  int64_t *coordinates = call->outputs[0]->data;
  int64_t at[MAX_RANK] = {0};
  for (int64_t position = 0, count = tensor_count(mask); position < count; position++) {
    for (int axis = 0; ((const uint8_t *)mask->data)[position] && axis < mask->rank; axis++) *coordinates++ = at[axis];
    for (int axis = mask->rank - 1; axis >= 0 && ++at[axis] == mask->dims[axis]; axis--) at[axis] = 0;
  }
}

// The coordinates of each true element, in order, as int64 [count, rank].
OPERATOR(NON_ZERO, .required = 1, .types = BOOLEANS, .traits = CONVERTS, .infer = infer_non_zero,
         .evaluate = evaluate_non_zero);

Value *true_positions(Builder *builder, Value *mask) {
  require_rank(builder->arena, &mask->type, 1, "the condition");
  return squeeze(builder, build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(mask)), AXES(1));
}
