// Weights in blocks: blockwise tensors in TFLite, and GGML tensors in Circle. Only dense layers and look-ups take them,
// and which node takes a weight is known only once the graph is legal. The same goes for the weights of hybrid layers.
#include "formats/tflite/encodings.h"
#include "formats/tflite/writer.h"
#include "ops/blocks.h"
#include "ops/windows.h"

bool may_stay_in_blocks(const Node *blocks, Dialect dialect) {
  const Value *weight = blocks->outputs.at[0];
  int axis = block_axis(blocks);
  if (!value_is_weight(weight) || weight->type.dtype != DTYPE_FLOAT32 || weight->type.rank != 2 || axis < 0)
    return false;
  if (dialect == DIALECT_CIRCLE) return ggml_type_for(blocks, axis);
  const unsigned codes = DTYPE_BIT(DTYPE_INT8) | DTYPE_BIT(DTYPE_INT4) | DTYPE_BIT(DTYPE_UINT4) | DTYPE_BIT(DTYPE_INT2);
  const Value *zero_points = node_input(blocks, BLOCK_ZERO_POINTS);
  return dtype_in(input_type(blocks, BLOCK_CODES)->dtype, codes) && !node_input(blocks, BLOCK_OFFSETS) &&
         dtype_in(input_type(blocks, BLOCK_SCALES)->dtype, DTYPE_BIT(DTYPE_FLOAT16) | DTYPE_BIT(DTYPE_FLOAT32)) &&
         (!zero_points ||
          dtype_in(zero_points->type.dtype, codes | DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_INT32))) &&
         block_size(blocks, axis) % 4 == 0;
}

// ---- Choosing

typedef struct {
  Dialect dialect;
  Texts *changes;
} Choice;

// The operand that the node can take in blocks; -1 if there is none. LiteRT's dense layer rounds its input then.
static int operand_in_blocks(const Node *node, Dialect dialect) {
  bool is_look_up = node->op == OP_GATHER && node->attributes.axis == 0 && !node->attributes.batch_dims;
  if (is_look_up && dialect == DIALECT_TFLITE && type_free_sizes(output_type(node)) > 1) return -1;
  if (!is_look_up && (node->op != OP_MATMUL || !is_dense_layer(node))) return -1;
  int index = !is_look_up;
  const Node *blocks = producer_of(node->inputs.at[index], OP_DEQUANTIZE_BLOCKS);
  if (!blocks || block_axis(blocks) != 1) return -1;
  return is_look_up || dialect == DIALECT_CIRCLE || blocks->attributes.stays_packed ? index : -1;
}

static bool is_packed_weight(const Node *node) {
  return node && node->op == OP_DEQUANTIZE && node->attributes.stays_packed;
}

bool is_hybrid_layer(const Node *node) {
  bool is_filter = node->op == OP_CONV && spatial_rank(node) == 2;
  if (!is_filter && (node->op != OP_MATMUL || !is_dense_layer(node))) return false;
  const Node *decoding = live_producer(node->inputs.at[1]);
  if (!is_packed_weight(decoding) || input_type(node, 0)->dtype != DTYPE_FLOAT32) return false;
  if (node_input(node, 2) && !node->inputs.at[2]->is_constant) return false; // XNNPACK would refuse the model
  const Type *codes = input_type(decoding, 0);
  bool is_per_channel = is_per_axis(codes->quantization);
  if (is_per_channel && codes->quantization->axis != weight_channel_axis(node)) return false;
  if (is_filter && (conv_is_depthwise(node) ? !is_per_channel : node->attributes.groups > 1)) return false;
  return codes->dtype == DTYPE_INT8 && quantization_is_centered(codes->quantization);
}

// Each weight is spelled out, and made again for the nodes that can take it. What nothing uses then falls away.
static Value *copy_choosing(Builder *builder, const Node *node, Values inputs) {
  const Choice *choice = builder->pass->context;
  if (node->op == OP_DEQUANTIZE_BLOCKS) return operators[node->op]->decompose(builder, node);
  if (is_packed_weight(node)) return dequantize(builder, inputs.at[0]);
  int index = is_hybrid_layer(node) ? 1 : operand_in_blocks(node, choice->dialect);
  if (index < 0) return build_like(builder, node, inputs);
  const Value *weight = node->inputs.at[index];
  inputs.at[index] = build_like(builder, weight->producer, weight->producer->inputs);
  inputs.at[index]->name = weight->name;
  if (node->op == OP_MATMUL && choice->dialect == DIALECT_CIRCLE) {
    texts_add_once(builder->arena, choice->changes,
                   "dense layers have GGML weights, for which onert rounds their inputs to 8 bits");
  }
  return build_like(builder, node, inputs);
}

// The one step of that spelling which the legaliser would have had to mend.
static Value *narrow_shape(Builder *builder, const Node *node) {
  if (node->op != OP_RESHAPE || input_type(node, 1)->dtype == DTYPE_INT32) return NULL;
  return build_with_input(builder, node, 1, cast(builder, node->inputs.at[1], DTYPE_INT32));
}

static void find_blocks(const Node *node, void *found) {
  *(bool *)found |= node->op == OP_DEQUANTIZE_BLOCKS || is_packed_weight(node);
}

const Model *with_writable_blocks(Arena *arena, const Model *model, Dialect dialect, Texts *changes) {
  Model *chosen = arena_copy(arena, model, sizeof *model);
  chosen->entries.at = arena_copy(arena, model->entries.at, (size_t)model->entries.count * sizeof(Entry));
  Pass pass = {arena, narrow_shape, copy_choosing, &(Choice){dialect, changes}};
  for (Entry *entry = chosen->entries.at; entry < chosen->entries.at + chosen->entries.count; entry++) {
    bool has_blocks = false;
    graph_visit(entry->graph, find_blocks, &has_blocks);
    if (has_blocks) entry->graph = rebuild_graph(&pass, entry->graph, entry->graph->inputs);
  }
  return chosen;
}

// ---- Writing

static void write_ggml(SubgraphWriter *subgraph, const Node *blocks, int tensor) {
  uint64_t key = 0;
  for (int i = 0; i < blocks->inputs.count; i++) {
    if (blocks->inputs.at[i]) key = hash_number(key, blocks->inputs.at[i]->fingerprint);
  }
  put_int(written_tensor(subgraph, tensor), TFL_TENSOR__TYPE, ggml_type_for(blocks, 1));
  give_buffer(subgraph, tensor, key, ggml_payload(blocks));
}

// The first form of blocks, which older runtimes and the delegates have, gives only their size.
static void write_blockwise(SubgraphWriter *subgraph, const Node *blocks, int tensor) {
  enum { DELEGATE_BLOCK = 32 };
  const Value *codes = blocks->inputs.at[BLOCK_CODES];
  Value *zero_points = node_input(blocks, BLOCK_ZERO_POINTS);
  if (zero_points && dtype_in(zero_points->type.dtype, SMALL_INTEGERS))
    zero_points = cast(subgraph->writer->builder, zero_points, DTYPE_INT8);
  Message *details = new_options(subgraph->writer, TFL_BLOCKWISE_QUANTIZATION);
  put_int(details, TFL_BLOCKWISE_QUANTIZATION__SCALES, tensor_of(subgraph, blocks->inputs.at[BLOCK_SCALES]));
  put_int(details, TFL_BLOCKWISE_QUANTIZATION__ZERO_POINTS, tensor_of(subgraph, zero_points));
  bool has_first_form = codes->type.dtype == DTYPE_INT4 && input_type(blocks, BLOCK_SCALES)->dtype == DTYPE_FLOAT16 &&
                        !zero_points && block_size(blocks, 1) % DELEGATE_BLOCK == 0;
  if (has_first_form) put_int(details, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SIZE, block_size(blocks, 1));
  for (int axis = 0; axis < 2 && !has_first_form; axis++)
    put_int(details, TFL_BLOCKWISE_QUANTIZATION__BLOCK_SHAPE, block_size(blocks, axis));

  Message *message = written_tensor(subgraph, tensor);
  put_int(message, TFL_TENSOR__TYPE, dtype_to_tflite(codes->type.dtype));
  flatbuffers_put_union(put_new_message(message, TFL_TENSOR__QUANTIZATION), TFL_QUANTIZATION_PARAMETERS__DETAILS,
                        details);
  give_buffer(subgraph, tensor, codes->fingerprint, constant_payload(codes));
}

static int add_step(SubgraphWriter *subgraph, int builtin, Tensors inputs, const Type *type, const char *name) {
  int result = add_tensor(subgraph, type, name);
  add_simple_operator(subgraph, builtin, inputs.count, inputs.at, result);
  return result;
}

// EMBEDDING_LOOKUP takes a vector of int32.
static void write_look_up(SubgraphWriter *subgraph, const Node *node) {
  Arena *arena = subgraph->writer->arena;
  Type indices = *input_type(node, 1);
  int inputs[2] = {tensor_of(subgraph, node->inputs.at[1])};
  inputs[1] = tensor_of(subgraph, node->inputs.at[0]);
  int output = tensor_of(subgraph, node->outputs.at[0]);
  if (indices.dtype != DTYPE_INT32) {
    indices.dtype = DTYPE_INT32;
    inputs[0] = add_step(subgraph, BUILTIN(CAST), (Tensors){inputs, 1}, &indices, "indices");
  }
  if (indices.rank == 1) {
    add_simple_operator(subgraph, BUILTIN(EMBEDDING_LOOKUP), COUNT_OF(inputs), inputs, output);
    return;
  }
  Type vector = {DTYPE_INT32, .rank = 1, .dims = {type_product(arena, &indices, 0, indices.rank)}};
  int flat = add_tensor(subgraph, &vector, "indices");
  add_reshape(subgraph, inputs[0], flat, &vector);
  inputs[0] = flat;
  Type rows = {DTYPE_FLOAT32, .rank = 2, .dims = {vector.dims[0], input_type(node, 0)->dims[1]}};
  int found = add_step(subgraph, BUILTIN(EMBEDDING_LOOKUP), (Tensors){inputs, COUNT_OF(inputs)}, &rows, "rows");
  add_reshape(subgraph, found, output, output_type(node));
}

bool write_with_blocks(SubgraphWriter *subgraph, const Node *node) {
  bool is_circle = subgraph->writer->dialect == DIALECT_CIRCLE;
  if (is_packed_weight(node)) {
    subgraph->tensors[node->outputs.at[0]->index] = tensor_of(subgraph, node->inputs.at[0]);
    return true;
  }
  if (node->op == OP_DEQUANTIZE_BLOCKS) {
    (is_circle ? write_ggml : write_blockwise)(subgraph, node, tensor_of(subgraph, node->outputs.at[0]));
    return true;
  }
  bool is_look_up = !is_circle && node->op == OP_GATHER && producer_of(node->inputs.at[0], OP_DEQUANTIZE_BLOCKS);
  if (is_look_up) write_look_up(subgraph, node);
  return is_look_up;
}
