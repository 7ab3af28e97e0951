// Adding operators to a sub-graph, with their codes and versions.
#include "base/numbers.h"
#include "formats/tflite/writer.h"

int index_for(Map *indices, Slice key, int next) {
  const int *index = map_get(indices, key);
  if (!index) map_put(indices, key, arena_copy(indices->arena, &next, sizeof next));
  return index ? *index : next;
}

Message *new_options(const Writer *writer, int type) {
  return type ? message_new(writer->arena, tflite_schema, type) : NULL;
}

static int code_index(Writer *writer, int builtin, int version, const char *custom_name) {
  const char *key = format_text(writer->arena, "%d %d %s", builtin, version, custom_name);
  int count = field_count(writer->file, TFL_MODEL__OPERATOR_CODES);
  int index = index_for(&writer->codes, slice_of_text(key), count);
  if (index < count) return index;
  Message *code = put_new_message(writer->file, TFL_MODEL__OPERATOR_CODES);
  put_int(code, TFL_OPERATOR_CODE__DEPRECATED_BUILTIN_CODE, min64(builtin, BUILTIN(PLACEHOLDER_FOR_GREATER_OP_CODES)));
  put_int(code, TFL_OPERATOR_CODE__BUILTIN_CODE, builtin);
  put_int(code, TFL_OPERATOR_CODE__VERSION, version);
  if (builtin == BUILTIN(CUSTOM)) put_text(code, TFL_OPERATOR_CODE__CUSTOM_CODE, custom_name);
  return index;
}

static void put_tensors(Message *message, int field, Tensors tensors) {
  flatbuffers_put_vector(message, field);
  for (int i = 0; i < tensors.count; i++) put_int(message, field, tensors.at[i]);
}

static Message *new_operator(SubgraphWriter *subgraph, Tensors inputs, Tensors outputs) {
  Message *message = put_new_message(subgraph->message, TFL_SUB_GRAPH__OPERATORS);
  put_tensors(message, TFL_OPERATOR__INPUTS, inputs);
  put_tensors(message, TFL_OPERATOR__OUTPUTS, outputs);
  if (subgraph->writer->places) map_put(subgraph->writer->places, SLICE_OF(message), subgraph->writer->origin);
  return message;
}

// The first union ran out of tags.
static int options_union(const Message *options) {
  for (int i = 1; i <= tflite_schema[TFL_BUILTIN_OPTIONS2].number; i++) {
    if (tflite_schema[TFL_BUILTIN_OPTIONS2 + i].target == options->type) return TFL_OPERATOR__BUILTIN_OPTIONS2;
  }
  return TFL_OPERATOR__BUILTIN_OPTIONS;
}

Message *add_operator(SubgraphWriter *subgraph, int builtin, const Message *options, Tensors inputs, Tensors outputs) {
  Message *message = new_operator(subgraph, inputs, outputs);
  int version = builtin_version(builtin, subgraph->message, message, options);
  put_int(message, TFL_OPERATOR__OPCODE_INDEX, code_index(subgraph->writer, builtin, version, ""));
  if (options) flatbuffers_put_union(message, options_union(options), options);
  return message;
}

Message *add_custom_operator(SubgraphWriter *subgraph, const char *name, Slice options, Tensors inputs,
                             Tensors outputs) {
  Message *message = new_operator(subgraph, inputs, outputs);
  put_int(message, TFL_OPERATOR__OPCODE_INDEX, code_index(subgraph->writer, BUILTIN(CUSTOM), 1, name));
  put_bytes(message, TFL_OPERATOR__CUSTOM_OPTIONS, options);
  return message;
}

void add_simple_operator(SubgraphWriter *subgraph, int builtin, int count, const int *inputs, int output) {
  add_operator(subgraph, builtin, NULL, (Tensors){(int *)inputs, count}, (Tensors){&output, output != ABSENT_TENSOR});
}

int add_shape_tensor(SubgraphWriter *subgraph, int rank) {
  return add_tensor(subgraph, &(Type){DTYPE_INT32, .rank = 1, .dims = {dim_of(rank)}}, "shape");
}

int add_shape(SubgraphWriter *subgraph, int input, int rank) {
  Message *options = new_options(subgraph->writer, TFL_SHAPE_OPTIONS);
  put_int(options, TFL_SHAPE_OPTIONS__OUT_TYPE, TFL_TENSOR_TYPE__INT32);
  int shape = add_shape_tensor(subgraph, rank);
  add_operator(subgraph, BUILTIN(SHAPE), options, (Tensors){&input, 1}, (Tensors){&shape, 1});
  return shape;
}

void add_reshape(SubgraphWriter *subgraph, int input, int output, const Type *type) {
  int64_t sizes[MAX_RANK];
  int free_sizes = 0;
  for (int axis = 0; axis < type->rank; axis++) {
    sizes[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : -1;
    free_sizes += sizes[axis] < 0;
  }
  int shape = free_sizes > 1 ? add_shape(subgraph, input, type->rank)
                             : int32_constant(subgraph, integer_vector(subgraph->writer->builder, type->rank, sizes));
  add_simple_operator(subgraph, BUILTIN(RESHAPE), 2, (int[]){input, shape}, output);
}
