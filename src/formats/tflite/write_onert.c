// Builtins that onert, Circle's runtime, computes wrongly, written in forms that it computes right.
#include "formats/tflite/writer.h"

// The input's shape, with the last size changed into the result's.
static int add_result_shape(SubgraphWriter *subgraph, const Node *layer) {
  int rank = output_type(layer)->rank;
  const Type *weight = input_type(layer, 1);
  int64_t change[MAX_RANK] = {0};
  change[rank - 1] = weight->dims[0].constant - weight->dims[1].constant;
  int inputs[2] = {add_shape(subgraph, tensor_of(subgraph, layer->inputs.at[0]), rank)};
  inputs[1] = int32_constant(subgraph, integer_vector(subgraph->writer->builder, rank, change));
  int shape = add_shape_tensor(subgraph, rank);
  add_operator(subgraph, BUILTIN(ADD), new_options(subgraph->writer, TFL_ADD_OPTIONS),
               (Tensors){inputs, COUNT_OF(inputs)}, (Tensors){&shape, 1});
  return shape;
}

// onert ignores keep_num_dims, so the rows are computed as a matrix and get their shape back afterwards.
static bool write_dense_rows(SubgraphWriter *subgraph, const Node *node) {
  const Type *type = output_type(node);
  if (!is_dense_layer(node) || type->rank <= 2 || !type_is_static(input_type(node, 1))) return false;
  write_operator(subgraph, node);
  int count = field_count(subgraph->message, TFL_SUB_GRAPH__OPERATORS);
  Message *layer = get_message_at(subgraph->message, TFL_SUB_GRAPH__OPERATORS, count - 1);
  put_int(get_message(layer, TFL_OPERATOR__BUILTIN_OPTIONS), TFL_FULLY_CONNECTED_OPTIONS__KEEP_NUM_DIMS, false);
  int result = (int)get_int(layer, TFL_OPERATOR__OUTPUTS);
  Type matrix = {type->dtype, 2, type->quantization,
                 .dims = {type_product(subgraph->writer->arena, type, 0, type->rank - 1), type->dims[type->rank - 1]}};
  int rows = add_tensor(subgraph, &matrix, "rows");
  clear_field(layer, TFL_OPERATOR__OUTPUTS);
  put_int(layer, TFL_OPERATOR__OUTPUTS, rows);
  if (type_free_sizes(type) > 1) {
    add_simple_operator(subgraph, BUILTIN(RESHAPE), 2, (int[]){rows, add_result_shape(subgraph, node)}, result);
  } else {
    add_reshape(subgraph, rows, result, type);
  }
  return true;
}

// onert gives every channel the first one's scale, so a weight's scales are applied by a product.
static bool write_scaled_weight(SubgraphWriter *subgraph, const Node *node) {
  static const float one = 1;
  Builder *builder = subgraph->writer->builder;
  Value *codes = node->inputs.at[0];
  const Quantization *own = codes->type.quantization;
  if (!codes->is_constant || !is_per_axis(own) || !quantization_is_centered(own) || codes->type.dtype != DTYPE_INT8)
    return false;
  int input = tensor_of(
      subgraph, retype(builder, codes, quantization_new(builder->arena, PER_TENSOR, 1, &one, own->zero_points)));
  int factors[2] = {add_tensor(subgraph, output_type(node), "steps")};
  add_simple_operator(subgraph, BUILTIN(DEQUANTIZE), 1, &input, factors[0]);
  Value *scales = constant_vector(builder, DTYPE_FLOAT32, own->count, own->scales);
  factors[1] = tensor_of(subgraph, along_axis(builder, scales, own->axis, codes->type.rank));
  int output = tensor_of(subgraph, node->outputs.at[0]);
  add_operator(subgraph, BUILTIN(MUL), new_options(subgraph->writer, TFL_MUL_OPTIONS),
               (Tensors){factors, COUNT_OF(factors)}, (Tensors){&output, 1});
  return true;
}

// The type with one axis for those before `axis`, and one for those after.
static Type around_axis(Arena *arena, const Type *type, int axis) {
  return (Type){
      type->dtype, 3, type->quantization,
      .dims = {type_product(arena, type, 0, axis), type->dims[axis], type_product(arena, type, axis + 1, type->rank)}};
}

static void add_slice(SubgraphWriter *subgraph, int input, int output, const Type *type, int axis, int64_t start) {
  int64_t starts[MAX_RANK] = {0};
  int64_t sizes[MAX_RANK];
  for (int i = 0; i < type->rank; i++) sizes[i] = dim_is_known(type->dims[i]) ? type->dims[i].constant : -1;
  starts[axis] = start;
  int inputs[3] = {input, int32_constant(subgraph, integer_vector(subgraph->writer->builder, type->rank, starts))};
  inputs[2] = int32_constant(subgraph, integer_vector(subgraph->writer->builder, type->rank, sizes));
  add_simple_operator(subgraph, BUILTIN(SLICE), COUNT_OF(inputs), inputs, output);
}

// onert's SPLIT_V leaves the results empty, so each part is a slice. Its slices have four axes at most.
static bool write_split(SubgraphWriter *subgraph, const Node *node) {
  Arena *arena = subgraph->writer->arena;
  int axis = node->attributes.axis;
  bool is_merged = input_type(node, 0)->rank > 4;
  for (int i = 0; i < node->outputs.count; i++) {
    const Type *type = &node->outputs.at[i]->type;
    if (is_merged ? !type_is_static(type) : !dim_is_known(type->dims[axis])) return false;
  }
  int whole = tensor_of(subgraph, node->inputs.at[0]);
  if (is_merged) {
    Type merged = around_axis(arena, input_type(node, 0), axis);
    int original = whole;
    whole = add_tensor(subgraph, &merged, "merged");
    add_reshape(subgraph, original, whole, &merged);
  }
  int64_t start = 0;
  for (int i = 0; i < node->outputs.count; start += node->outputs.at[i++]->type.dims[axis].constant) {
    const Value *part = node->outputs.at[i];
    if (!part->uses) continue;
    Type type = is_merged ? around_axis(arena, &part->type, axis) : part->type;
    int result = is_merged ? add_tensor(subgraph, &type, "part") : tensor_of(subgraph, part);
    add_slice(subgraph, whole, result, &type, is_merged ? 1 : axis, start);
    if (is_merged) add_reshape(subgraph, result, tensor_of(subgraph, part), &part->type);
  }
  return true;
}

bool write_for_onert(SubgraphWriter *subgraph, const Node *node) {
  switch (node->op) {
  case OP_MATMUL: return write_dense_rows(subgraph, node);
  case OP_DEQUANTIZE: return write_scaled_weight(subgraph, node);
  case OP_SPLIT: return write_split(subgraph, node);
  default: return false;
  }
}
