#include "jobs/convert/signatures.h"

// Each reading of a graph has its own symbols, so free sizes are all alike.
static bool is_same_type(const Type *a, const Type *b) {
  if (a->dtype != b->dtype || a->rank != b->rank || !quantization_equal(a->quantization, b->quantization)) return false;
  for (int axis = 0; axis < a->rank; axis++) {
    if ((dim_is_known(a->dims[axis]) || dim_is_known(b->dims[axis])) && !dim_equal(a->dims[axis], b->dims[axis]))
      return false;
  }
  return true;
}

static bool are_same_values(Values a, Values b) {
  for (int i = 0; i < a.count && a.count == b.count; i++) {
    const Value *left = a.at[i];
    const Value *right = b.at[i];
    if (!left && !right) continue;
    if (!left || !right || left->is_constant != right->is_constant || !is_same_type(&left->type, &right->type))
      return false;
    if (left->is_constant ? left->fingerprint != right->fingerprint : left->index != right->index) return false;
  }
  return a.count == b.count;
}

static bool is_same_graph(const Graph *a, const Graph *b) {
  if (!a || !b) return a == b;
  for (int i = 0; i < a->nodes.count && a->nodes.count == b->nodes.count; i++) {
    const Node *left = a->nodes.at[i];
    const Node *right = b->nodes.at[i];
    if (left->op != right->op || attributes_hash(&left->attributes) != attributes_hash(&right->attributes) ||
        !are_same_values(left->inputs, right->inputs) || !is_same_graph(left->graphs[0], right->graphs[0]) ||
        !is_same_graph(left->graphs[1], right->graphs[1]))
      return false;
  }
  return a->nodes.count == b->nodes.count && are_same_values(a->inputs, b->inputs) &&
         are_same_values(a->outputs, b->outputs);
}

bool is_same_entry(const Entry *a, const Entry *b) {
  if (a->states.count != b->states.count || !is_same_graph(a->graph, b->graph)) return false;
  for (int i = 0; i < a->graph->inputs.count; i++) {
    if (!text_equals(a->graph->inputs.at[i]->name, b->graph->inputs.at[i]->name)) return false;
  }
  for (int i = 0; i < entry_output_count(a); i++) {
    if (!text_equals(a->output_names.at[i], b->output_names.at[i])) return false;
  }
  return true;
}
