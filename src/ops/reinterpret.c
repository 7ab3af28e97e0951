#include "ops/reinterpret.h"

#include "ops/compose.h"

static void infer_reinterpret(Arena *arena, Node *node) {
  const Type *input = input_type(node, 0);
  Type *result = output_type(node);
  int from = dtype_size(input->dtype);
  int to = dtype_size(result->dtype);
  require(from != to && !dtype_in(result->dtype, REFERENCES | BOOLEANS), "%s cannot be read as %s",
          dtype_name(input->dtype), dtype_name(result->dtype));
  if (from > to) {
    type_append(result, dim_of(from / to));
    return;
  }
  require_size(input->dims[checked_axis(-1, input->rank)], dim_of(to / from), "the last axis");
  result->rank--;
}

static void evaluate_reinterpret(const Call *call) {
  memcpy(call->outputs[0]->data, call->inputs[0]->data, tensor_bytes(call->outputs[0]));
}

static bool keeps_axes_in_front(Op op) {
  return op == OP_RESHAPE || op == OP_SQUEEZE || op == OP_UNSQUEEZE || op == OP_TRANSPOSE || op == OP_SLICE ||
         op == OP_CONCAT || op == OP_SPLIT || op == OP_GATHER;
}

static Value *parts_within(Builder *builder, Value *x, int *budget) {
  const Node *node = live_producer(x);
  bool is_complex = x->type.dtype == DTYPE_COMPLEX64 || x->type.dtype == DTYPE_COMPLEX128;
  if (!node || !is_complex || x->type.rank == UNRANKED || --*budget < 0) return NULL;
  DType part = x->type.dtype == DTYPE_COMPLEX64 ? DTYPE_FLOAT32 : DTYPE_FLOAT64;
  if (node->op == OP_REINTERPRET) return input_type(node, 0)->dtype == part ? node->inputs.at[0] : NULL;
  if (!keeps_axes_in_front(node->op)) return NULL;
  Values inputs = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    inputs.at[i] = parts_within(builder, inputs.at[i], budget);
    if (!inputs.at[i]) return NULL;
  }
  Attributes attributes = node->attributes;
  if (node->op == OP_TRANSPOSE) axes_append(&attributes.axes, x->type.rank);
  if (node->op == OP_RESHAPE)
    inputs.at[1] = concat(builder, VALUES(cast(builder, inputs.at[1], DTYPE_INT64), INTEGERS_OF(builder, 2)), 0);
  int output = 0;
  while (node->outputs.at[output] != x) output++;
  return tuple_members(builder, build_changed(builder, node, &attributes, inputs)).at[output];
}

Value *earlier_parts(Builder *builder, Value *x) {
  enum { MAX_MOVES = 100 };
  return parts_within(builder, x, &(int){MAX_MOVES});
}

// A narrower type gets a last axis for its elements, and a wider one takes that axis away. The byte order is
// little-endian.
OPERATOR(REINTERPRET, .required = 1, .types = ALL_TYPES & ~REFERENCES, .traits = CONVERTS, .infer = infer_reinterpret,
         .evaluate = evaluate_reinterpret);
