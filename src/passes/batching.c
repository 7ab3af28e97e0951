#include "passes/batching.h"

#include "base/numbers.h"
#include "ops/compose.h"

typedef struct {
  int64_t count;
  bool *is_batched; // by the index of a value of the old graph
} Batching;

Type batched_type(const Type *type, int64_t count) {
  Type batched = *type;
  if (batched.rank == 0) type_append(&batched, dim_of(1));
  batched.dims[0] = dim_of(checked_multiply(batched.dims[0].constant, count));
  return batched;
}

static const Batching *batching_of(const Builder *builder) { return builder->pass->context; }

static bool is_batched(const Builder *builder, const Value *old) {
  return old && !old->is_constant && batching_of(builder)->is_batched[old->index];
}

static Value *reshaped(Builder *builder, Value *x, Type shape) {
  return same_shape(&x->type, &shape) ? x : reshape_to(builder, x, &shape, false);
}

// With an axis for the samples, and then axes of size 1 until a sample has this rank.
static Value *opened(Builder *builder, Value *x, const Type *sample, int rank) {
  Type shape = {.rank = 1, .dims = {dim_of(batching_of(builder)->count)}};
  for (int axis = sample->rank - rank; axis < sample->rank; axis++)
    type_append(&shape, axis < 0 ? dim_of(1) : sample->dims[axis]);
  return reshaped(builder, x, shape);
}

static Value *closed(Builder *builder, const Node *node, Value *result) {
  Values results = editable_members(builder, result);
  for (int i = 0; i < results.count; i++)
    results.at[i] =
        reshaped(builder, results.at[i], batched_type(&node->outputs.at[i]->type, batching_of(builder)->count));
  return build_tuple(builder, results);
}

static bool batches_only_first(const Builder *builder, const Node *node) {
  for (int i = 1; i < node->inputs.count; i++) {
    if (is_batched(builder, node->inputs.at[i])) return false;
  }
  return true;
}

// Whether the operands' first axes are the result's, or are broadcast along it.
static bool shares_rows(const Builder *builder, const Node *node) {
  const Type *result = output_type(node);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *x = node->inputs.at[i];
    if (!x) continue;
    bool has_rows = x->type.rank == result->rank && result->rank > 0;
    if (is_batched(builder, x) ? !has_rows || !dim_equal(x->type.dims[0], result->dims[0])
                               : has_rows && !dim_is(x->type.dims[0], 1))
      return false;
  }
  return true;
}

// Whether the node computes each row of its first axis by itself, so that it takes more rows as it stands.
static bool works_by_rows(const Builder *builder, const Node *node) {
  bool only_first = batches_only_first(builder, node);
  if (op_has(node->op, POINTWISE)) return shares_rows(builder, node);
  if (op_has(node->op, HAS_LAYOUT)) return only_first;
  switch (node->op) {
  case OP_MATMUL: return only_first && input_type(node, 1)->rank == 2 && !node->attributes.transpose_a;
  case OP_TRANSPOSE: return node->attributes.axes.count && node->attributes.axes.at[0] == 0;
  case OP_PAD: {
    const int64_t *amounts = constant_integers(builder->arena, node->inputs.at[1]);
    return only_first && amounts && output_type(node)->rank && !amounts[0] && !amounts[1];
  }
  case OP_NORMALIZE: return !axes_contain(node_axes(node), 0) && shares_rows(builder, node);
  case OP_GATHER_ELEMENTS: return false;
  default:
    return op_has(node->op, ONE_AXIS | SOME_AXES) && only_first && node->inputs.count && input_type(node, 0)->rank &&
           !axes_contain(node_axes(node), 0) && !node->attributes.batch_dims;
  }
}

// The node with one more axis in front; NULL if that would not do.
static Value *with_sample_axis(Builder *builder, const Node *node, Values inputs) {
  Attributes attributes = node->attributes;
  bool broadcasts = op_has(node->op, POINTWISE) || node->op == OP_MATMUL || node->op == OP_NORMALIZE;
  bool looks_up = node->op == OP_GATHER && !is_batched(builder, node->inputs.at[0]) && attributes.axis == 0;
  bool has_axes = op_has(node->op, ONE_AXIS | SOME_AXES) || node->op == OP_TRANSPOSE;
  if (attributes.batch_dims || node->op == OP_GATHER_ELEMENTS ||
      (node->op == OP_MATMUL && is_batched(builder, node_input(node, 2))))
    return NULL;
  if (!broadcasts && !looks_up && node->op != OP_CONCAT && !(has_axes && batches_only_first(builder, node)))
    return NULL;
  for (int i = 0; i < inputs.count; i++) {
    const Value *old = node->inputs.at[i];
    if (is_batched(builder, old)) {
      inputs.at[i] = opened(builder, inputs.at[i], &old->type, broadcasts ? output_type(node)->rank : old->type.rank);
    } else if (node->op == OP_CONCAT) {
      Value *samples = INTEGERS_OF(builder, batching_of(builder)->count);
      inputs.at[i] =
          expand(builder, inputs.at[i], concat(builder, VALUES(samples, shape_of(builder, inputs.at[i])), 0));
    }
  }
  attributes.axis += op_has(node->op, ONE_AXIS) && !looks_up;
  attributes.axes = node->op == OP_TRANSPOSE ? AXES(0) : (Axes){0};
  for (int i = 0; i < node->attributes.axes.count; i++) axes_append(&attributes.axes, node->attributes.axes.at[i] + 1);
  return build_changed(builder, node, &attributes, inputs);
}

static Value *sample_by_sample(Builder *builder, const Node *node, Values inputs) {
  int count = checked_int32(batching_of(builder)->count);
  Values *results = NEW_ARRAY(builder->arena, Values, node->outputs.count);
  for (int i = 0; i < node->outputs.count; i++) results[i] = values_new(builder->arena, count);
  for (int sample = 0; sample < count; sample++) {
    Values own = values_copy(builder->arena, inputs);
    for (int i = 0; i < own.count; i++) {
      if (!is_batched(builder, node->inputs.at[i])) continue;
      const Type *type = input_type(node, i);
      own.at[i] = take(builder, opened(builder, own.at[i], type, type->rank), 0, sample);
    }
    Values found = tuple_members(builder, build_like(builder, node, own));
    for (int i = 0; i < found.count; i++) results[i].at[sample] = found.at[i];
  }
  Values stacked = values_new(builder->arena, node->outputs.count);
  for (int i = 0; i < stacked.count; i++) stacked.at[i] = stack(builder, results[i], 0);
  return build_tuple(builder, stacked);
}

static Value *copy_batched(Builder *builder, const Node *node, Values inputs) {
  require(node->op != OP_RANDOM, "it draws random numbers, which every sample of a batch would share");
  bool has_samples = false;
  for (int i = 0; i < inputs.count; i++) has_samples |= is_batched(builder, node->inputs.at[i]);
  if (!has_samples) return build_like(builder, node, inputs);
  for (int i = 0; i < node->outputs.count; i++) {
    require(type_is_static(&node->outputs.at[i]->type) && !node->outputs.at[i]->type.container,
            "its shape depends on the data, so it cannot take a batch");
    batching_of(builder)->is_batched[node->outputs.at[i]->index] = true;
  }
  if (op_has(node->op, VIEW) && op_has(node->op, MOVES_DATA)) return closed(builder, node, inputs.at[0]);
  Value *result = works_by_rows(builder, node) ? build_like(builder, node, inputs) : NULL;
  if (!result) result = with_sample_axis(builder, node, inputs);
  return closed(builder, node, result ? result : sample_by_sample(builder, node, inputs));
}

// Inner graphs are rebuilt by the same pass, and for one sample.
static Value *copy_node(Builder *builder, const Node *node, Values inputs) {
  return (builder->depth ? build_like : copy_batched)(builder, node, inputs);
}

const Graph *batched_graph(Arena *arena, const Graph *graph, int input_count, int64_t count) {
  Batching batching = {count, NEW_ARRAY(arena, bool, graph->value_count)};
  Builder *builder = builder_new(&(Pass){.arena = arena, .copy = copy_node, .context = &batching});
  Values inputs = build_inputs_like(builder, graph->inputs);
  for (int i = 0; i < input_count; i++) {
    inputs.at[i]->type = batched_type(&inputs.at[i]->type, count);
    batching.is_batched[i] = true;
  }
  return graph_finish(arena, inputs, build_graph(builder, graph, inputs));
}
