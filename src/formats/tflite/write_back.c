// The source's own operators, which the IR has as composites.
#include "formats/tflite/writer.h"

const SourceOperator *source_operator(const Node *node) {
  bool has_source = node->op == OP_COMPOSITE && node->origin && node->origin->family == tflite_schema;
  const SourceOperator *source = has_source ? node->origin->native : NULL;
  return source && source->places && !source->is_inexpressible ? source : NULL;
}

bool is_kept_state(const Value *next) {
  const Node *node = live_producer(next);
  const SourceOperator *source = node ? source_operator(node) : NULL;
  for (int i = 0; source && i < source->states.count; i++) {
    if (node->outputs.at[node->outputs.count - 1 - i] == next) return true;
  }
  return node && node->op == OP_LSTM;
}

int add_variable_tensor(SubgraphWriter *subgraph, const Type *type, const char *name) {
  int tensor = add_tensor(subgraph, type, name);
  put_int(written_tensor(subgraph, tensor), TFL_TENSOR__IS_VARIABLE, true);
  return tensor;
}

static Tensors source_inputs(SubgraphWriter *subgraph, const Node *node, const SourceOperator *source) {
  Tensors inputs = {0};
  for (int i = 0, state = 0; i < source->operand_count; i++) {
    const Value *input = source->places[i] == ABSENT_TENSOR ? NULL : node->inputs.at[source->places[i]];
    bool is_state = input && state < source->states.count && source->states.at[state].operand == i;
    int tensor = is_state ? add_variable_tensor(subgraph, &source->states.at[state++].declared, input->name)
                          : tensor_of(subgraph, input);
    APPEND(subgraph->writer->arena, inputs, tensor);
  }
  return inputs;
}

// The runtime ignores an import into a table that has had one, so it can stand right before the search.
static void write_table_search(SubgraphWriter *subgraph, const Node *node, Tensors inputs, Tensors outputs) {
  Writer *writer = subgraph->writer;
  const Value *keys = node->inputs.at[TABLE_KEYS];
  const Value *values = node->inputs.at[TABLE_VALUES];
  uint64_t contents[] = {keys->fingerprint, values->fingerprint};
  Message *options = new_options(writer, TFL_HASHTABLE_OPTIONS);
  put_int(options, TFL_HASHTABLE_OPTIONS__TABLE_ID,
          index_for(&writer->tables, SLICE_OF(contents), INT32_MAX - (int)writer->tables.count));
  put_int(options, TFL_HASHTABLE_OPTIONS__KEY_DTYPE, dtype_to_tflite(keys->type.dtype));
  put_int(options, TFL_HASHTABLE_OPTIONS__VALUE_DTYPE, dtype_to_tflite(values->type.dtype));
  int table = add_resource_tensor(subgraph, &(Type){DTYPE_INT32, .rank = 1, .dims = {dim_of(1)}}, "table");
  add_operator(subgraph, BUILTIN(HASHTABLE), options, (Tensors){0}, (Tensors){&table, 1});
  add_simple_operator(subgraph, BUILTIN(HASHTABLE_IMPORT), 3,
                      (int[]){table, inputs.at[TABLE_KEYS], inputs.at[TABLE_VALUES]}, ABSENT_TENSOR);
  add_simple_operator(subgraph, BUILTIN(HASHTABLE_FIND), 3,
                      (int[]){table, inputs.at[TABLE_QUERIES], inputs.at[TABLE_FALLBACK]}, outputs.at[0]);
}

void write_source_operator(SubgraphWriter *subgraph, const Node *node) {
  Arena *arena = subgraph->writer->arena;
  const SourceOperator *source = source_operator(node);
  Tensors inputs = source_inputs(subgraph, node, source);
  Tensors outputs = {0};
  for (int i = 0; i < node->outputs.count - source->states.count; i++)
    APPEND(arena, outputs, tensor_of(subgraph, node->outputs.at[i]));
  if (source->builtin == BUILTIN(HASHTABLE_FIND)) {
    write_table_search(subgraph, node, inputs, outputs);
    return;
  }
  if (source->builtin == BUILTIN(CUSTOM)) {
    add_custom_operator(subgraph, source->name, source->custom_options, inputs, outputs);
    return;
  }
  Message *options = source->options ? message_alias(arena, source->options) : NULL;
  if (options && source->builtin == BUILTIN(STABLEHLO_COMPOSITE)) {
    put_int(options, TFL_STABLE_HLO_COMPOSITE_OPTIONS__DECOMPOSITION_SUBGRAPH_INDEX,
            write_inner_subgraph(subgraph->writer, node->graphs[0], INNER_DECOMPOSITION));
  }
  if (options && source->body)
    put_int(options, options_field(options->type, source->body_option),
            write_inner_subgraph(subgraph->writer, source->body, INNER_SCALARS));
  Message *written = add_operator(subgraph, source->builtin, options, inputs, outputs);
  for (int i = 0; i < source->intermediates.count; i++)
    put_int(written, TFL_OPERATOR__INTERMEDIATES, add_tensor(subgraph, &source->intermediates.at[i], "intermediate"));
}
