#include "ops/target.h"

Verdict judge_data_type(const Node *node, unsigned types) {
  const Value *data = node_data(node);
  if (!data || dtype_in(data->type.dtype, types)) return ACCEPT;
  DType own = data->type.dtype;
  const char *reason = "the operator does not exist for this element type";
  if (own == DTYPE_FLOAT64 || own == DTYPE_UINT64) return OBJECT(NO_REMEDY, reason);

  static const DType substitutes[] = {DTYPE_INT32, DTYPE_INT64, DTYPE_FLOAT32};
  for (int i = 0; i < COUNT_OF(substitutes); i++) {
    DType substitute = substitutes[i];
    bool suits = substitute == DTYPE_FLOAT32
                     ? dtype_in(own, FLOATS) || (node->op != OP_DIV && node->op != OP_REDUCE_MEAN)
                     : !dtype_in(own, FLOATS) && (own != DTYPE_UINT32 || substitute == DTYPE_INT64);
    if (suits && dtype_in(substitute, types)) return OBJECT(COMPUTE_AS, reason, .dtype = substitute);
  }
  return OBJECT(NO_REMEDY, reason);
}

Verdict judge_parameter_types(const Node *node, unsigned operands, DType dtype) {
  for (int i = 0; i < node->inputs.count && i < MAX_OPERANDS; i++) {
    if (!(operands & OPERAND(i)) || !node->inputs.at[i]) continue;
    DType own = input_type(node, i)->dtype;
    if (own != dtype && dtype_in(own, INTEGERS))
      return OBJECT(PARAMETERS_AS, "an index has the wrong type", .dtype = dtype);
  }
  return ACCEPT;
}

bool node_is_ranked(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && input_type(node, i)->rank == UNRANKED) return false;
  }
  return output_type(node)->rank != UNRANKED;
}
