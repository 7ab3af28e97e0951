// The operators that Circle has and TFLite lacks.
#include "formats/tflite/writer.h"

// ---- Normalisation

static void write_normalize(SubgraphWriter *subgraph, const Node *node) {
  Builder *builder = subgraph->writer->builder;
  bool is_rms = node->attributes.uncentered;
  int inputs[3] = {tensor_of(subgraph, node->inputs.at[0])};
  int count = is_rms ? 2 : 3;
  for (int i = 1; i < count; i++) {
    Value *numbers = node_input(node, i) ? node->inputs.at[i] : scalar(builder, DTYPE_FLOAT32, i == 1);
    if (numbers->is_constant) {
      Value *channels = size_of(builder, node->inputs.at[0], output_type(node)->rank - 1);
      numbers = expand(builder, flattened(builder, numbers), channels);
    }
    inputs[i] = tensor_of(subgraph, numbers);
  }
  Message *options = new_options(subgraph->writer, is_rms ? TFL_RMS_NORM_OPTIONS : TFL_INSTANCE_NORM_OPTIONS);
  put_real(options, options_field(options->type, "epsilon"), node->attributes.epsilon);
  int output = tensor_of(subgraph, node->outputs.at[0]);
  add_operator(subgraph, is_rms ? BUILTIN(RMS_NORM) : BUILTIN(INSTANCE_NORM), options, (Tensors){inputs, count},
               (Tensors){&output, 1});
}

// ---- Rotary embedding: x * cosines + concat(-back, front) * sines, of the two halves of x's last axis

typedef struct {
  const Value *x, *sines, *cosines;
  const Node *parts[6];
} Rotation;

// The slice that takes this half of x; NULL if the value is anything else.
static const Node *half_of(Arena *arena, const Value *value, const Value *x, int half) {
  const Node *node = sole_producer(value, OP_SLICE);
  if (!node || node->inputs.at[0] != x || !constant_is_all(arena, node->inputs.at[3], 1)) return NULL;
  const int64_t *starts = constant_integers(arena, node->inputs.at[1]);
  int64_t size = x->type.dims[3].constant / 2;
  Type expected = x->type;
  expected.dims[3] = dim_of(size);
  bool starts_there = starts && (starts[3] == half * size || starts[3] == (half - 2) * size);
  return starts_there && same_shape(&value->type, &expected) ? node : NULL;
}

// The kernels read one row of each table, so they serve only a single position.
static bool is_one_row(const Value *table, const Value *x) {
  return table->type.rank == 4 && type_is_static(&table->type) && dim_equal(table->type.dims[3], x->type.dims[3]) &&
         type_count(&table->type) == x->type.dims[3].constant;
}

static bool match_rotation(Arena *arena, const Node *straight, const Node *crossed, Rotation *rotation) {
  for (int order = 0; order < 4; order++) {
    const Value *x = straight->inputs.at[order % 2];
    const Node *joined = sole_producer(crossed->inputs.at[order / 2], OP_CONCAT);
    if (!joined || joined->inputs.count != 2 || joined->attributes.axis != 3 || x->type.rank != 4) continue;
    const Node *negated = sole_producer(joined->inputs.at[0], OP_NEG);
    const Node *back = negated ? half_of(arena, negated->inputs.at[0], x, 1) : NULL;
    const Node *front = half_of(arena, joined->inputs.at[1], x, 0);
    *rotation = (Rotation){x,
                           crossed->inputs.at[!(order / 2)],
                           straight->inputs.at[!(order % 2)],
                           {straight, crossed, joined, negated, back, front}};
    if (back && front && is_one_row(rotation->sines, x) && is_one_row(rotation->cosines, x)) return true;
  }
  return false;
}

static bool find_rotation(Arena *arena, const Node *sum, Rotation *rotation) {
  if (sum->op != OP_ADD || output_type(sum)->dtype != DTYPE_FLOAT32 || output_type(sum)->rank != 4) return false;
  const Node *first = sole_producer(sum->inputs.at[0], OP_MUL);
  const Node *second = sole_producer(sum->inputs.at[1], OP_MUL);
  return first && second &&
         (match_rotation(arena, first, second, rotation) || match_rotation(arena, second, first, rotation));
}

void absorb_rotations(SubgraphWriter *subgraph) {
  for (int i = 0; i < subgraph->graph->nodes.count; i++) {
    Rotation rotation;
    if (!find_rotation(subgraph->writer->arena, subgraph->graph->nodes.at[i], &rotation)) continue;
    for (int j = 0; j < COUNT_OF(rotation.parts); j++) subgraph->is_absorbed[rotation.parts[j]->index] = true;
  }
}

static bool write_rope(SubgraphWriter *subgraph, const Node *sum) {
  Rotation rotation;
  if (!find_rotation(subgraph->writer->arena, sum, &rotation)) return false;
  const Value *operands[] = {rotation.x, rotation.sines, rotation.cosines};
  int inputs[COUNT_OF(operands)];
  for (int i = 0; i < COUNT_OF(operands); i++) inputs[i] = tensor_of(subgraph, operands[i]);
  int output = tensor_of(subgraph, sum->outputs.at[0]);
  add_operator(subgraph, BUILTIN(ROPE), new_options(subgraph->writer, TFL_RO_PE_OPTIONS),
               (Tensors){inputs, COUNT_OF(inputs)}, (Tensors){&output, 1});
  return true;
}

bool write_circle_operator(SubgraphWriter *subgraph, const Node *node) {
  if (node->op != OP_NORMALIZE) return write_rope(subgraph, node) || write_for_onert(subgraph, node);
  write_normalize(subgraph, node);
  return true;
}
