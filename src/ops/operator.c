#include "ops/operator.h"

#include "base/limits.h"
#include "ops/concrete.h"
#include "ops/constant.h"

#define X(id) extern const Operator operator_##id;
OPERATORS(X)
#undef X

const Operator *const operators[OP_COUNT] = {
#define X(id) [OP_##id] = &operator_##id,
    OPERATORS(X)
#undef X
};

const Value *node_data(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (is_data_operand(node, i)) return node->inputs.at[i];
  }
  return NULL;
}

bool node_computes_on_codes(const Node *node) {
  if (op_has(node->op, VIEW) || !node_data(node)) return false;
  if (node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE) return false;
  const Type *result = output_type(node);
  bool has_codes = result->quantization;
  bool keeps_codes = op_has(node->op, MOVES_DATA);
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    const Type *type = input_type(node, i);
    has_codes |= type->quantization != NULL;
    keeps_codes &= type->dtype == result->dtype &&
                   (node->op == OP_TRANSPOSE || quantization_equal(type->quantization, result->quantization));
  }
  return has_codes && !keeps_codes;
}

bool node_allocates(const Node *node) {
  bool gives_references = dtype_in(output_type(node)->dtype, REFERENCES);
  return node->op == OP_RANDOM || node->op == OP_UNBOX || node->op == OP_JOIN ||
         (gives_references && !op_has(node->op, MOVES_DATA));
}

bool node_can_evaluate(const Node *node) {
  const Operator *row = operators[node->op];
  return (row->evaluate || op_has(node->op, VIEW)) && !node_computes_on_codes(node);
}

static bool takes_containers(Op op) {
  return op == OP_CONCAT || op == OP_SLICE || op == OP_GATHER || op == OP_BOX || op == OP_UNBOX || op == OP_JOIN;
}

static void check_operands(const Node *node) {
  const Operator *row = operators[node->op];
  require(row->optional == VARIADIC || node->inputs.count <= row->required + row->optional, "%d inputs are too many",
          node->inputs.count);
  int required = row->optional == VARIADIC && node->inputs.count > row->required ? node->inputs.count : row->required;
  for (int i = 0; i < required; i++) require(node_input(node, i), "input %d is missing", i);

  const Value *first = node_data(node);
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_data_operand(node, i)) continue;
    const Type *type = input_type(node, i);
    if (type->quantization) {
      require_supported(!is_per_axis(type->quantization) || !op_has(node->op, MOVES_DATA) || op_has(node->op, VIEW) ||
                            node->op == OP_TRANSPOSE,
                        "an input with a scale for each channel is not supported here");
      continue;
    }
    require_supported(dtype_in(type->dtype, row->types), "%s inputs are not supported", dtype_name(type->dtype));
    require(!type->container || takes_containers(node->op), "an input is a sequence, not a tensor");
    require(type->dtype == first->type.dtype, "its inputs mix %s and %s", dtype_name(first->type.dtype),
            dtype_name(type->dtype));
  }
}

static Type initial_result(Arena *arena, const Node *node) {
  const Value *data = node_data(node);
  Type type = data ? data->type : (Type){.rank = UNRANKED};
  for (int i = 1; node->op == OP_CONCAT && i < node->inputs.count; i++) {
    type.container = container_covering(arena, type.container, input_type(node, i)->container);
  }
  if (op_has(node->op, GIVES_BOOL | CONVERTS) || node->attributes.dtype) {
    type.container = NULL;
    type.dtype = op_has(node->op, GIVES_BOOL) ? DTYPE_BOOL : node->attributes.dtype;
    type.quantization = node->attributes.quantization;
    require_supported(type.dtype != DTYPE_UNKNOWN, "the result's type is not supported");
    require(op_has(node->op, GIVES_BOOL | CONVERTS) || type.quantization || (data && data->type.quantization),
            "only a quantised operator can choose its result's type");
  }
  return type;
}

static bool has_unranked_input(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && input_type(node, i)->rank == UNRANKED) return true;
  }
  return false;
}

static void check_result(const Type *type) {
  for (int i = 0; i < type->rank; i++) {
    int64_t size = type->dims[i].constant;
    require((size >= 0 || !dim_is_known(type->dims[i])) && size <= MAX_ELEMENTS, "its result would have the size %lld",
            (long long)size);
  }
  if (type_is_static(type)) type_count(type);
  const Quantization *quantization = type->quantization;
  require(!type->container == (type->dtype != DTYPE_TENSOR), "its result is not a tensor");
  require(!quantization || dtype_in(type->dtype, INTEGERS | SMALL_INTEGERS), "%s cannot be quantised",
          dtype_name(type->dtype));
  require(!quantization || dtype_bits(type->dtype) < 64 || quantization_is_centered(quantization),
          "codes of 64 bits cannot have a zero point"); // their range, less that, would not fit any type
  if (is_per_axis(quantization) && type->rank != UNRANKED) {
    require_size(type->dims[checked_axis(quantization->axis, type->rank)], dim_of(quantization->count),
                 "the quantised axis");
  }
}

Node *node_infer(Arena *arena, const Node *request) {
  const Operator *row = operators[request->op];
  Node *node = arena_copy(arena, request, sizeof *request);
  node->index = 0;
  node->inputs = values_copy(arena, request->inputs);
  while (node->inputs.count && !node->inputs.at[node->inputs.count - 1]) node->inputs.count--;
  check_operands(node);

  bool can_infer = op_has(node->op, ANY_RANK) || !has_unranked_input(node);
  Type result = initial_result(arena, node);
  bool has_axes = can_infer || result.rank != UNRANKED;
  if (has_axes && op_has(node->op, ONE_AXIS)) node->attributes.axis = checked_axis(node->attributes.axis, result.rank);
  if (has_axes && op_has(node->op, SOME_AXES)) node->attributes.axes = axes_checked(node->attributes.axes, result.rank);
  if (!can_infer) result.rank = UNRANKED;

  int count = row->outputs == VARIADIC ? request->outputs.count : row->outputs + !row->outputs;
  require(count > 0, "it has no outputs");
  node->outputs = values_new(arena, count);
  for (int i = 0; i < count; i++) {
    node->outputs.at[i] = value_new(arena, node->op == OP_OPAQUE ? &request->outputs.at[i]->type : &result, NULL);
    node->outputs.at[i]->producer = node;
    node->outputs.at[i]->index = i; // consecutive, as they will be in the finished graph
  }
  if (can_infer && row->infer) row->infer(arena, node);
  for (int i = 0; i < count; i++) check_result(&node->outputs.at[i]->type);
  return node;
}

void node_evaluate_into(Arena *scratch, const Node *node, const Tensor *const *inputs, const Tensor *const *outputs) {
  const Tensor *padded[MAX_OPERANDS] = {0};
  if (node->inputs.count < MAX_OPERANDS) {
    for (int i = 0; i < node->inputs.count; i++) padded[i] = inputs[i];
    inputs = padded;
  }
  if (node->outputs.count == 1 && tensor_count(outputs[0]) == 0) return;
  operators[node->op]->evaluate(&(Call){node, &node->attributes, inputs, outputs, scratch});
}

void node_evaluate(Arena *arena, const Node *node, const Tensor *const *inputs, Tensor *outputs) {
  const Node *concrete = node_on_tensors(arena, node, inputs);
  if (op_has(node->op, VIEW)) {
    outputs[0] = tensor_view(output_type(concrete), inputs[0]->data);
    return;
  }
  const Tensor **results = NEW_ARRAY(arena, const Tensor *, node->outputs.count);
  for (int i = 0; i < node->outputs.count; i++) {
    require(type_is_static(&concrete->outputs.at[i]->type), "the shape of its result cannot be worked out");
    outputs[i] = tensor_new(arena, &concrete->outputs.at[i]->type);
    results[i] = &outputs[i];
  }
  node_evaluate_into(arena, concrete, inputs, results);
}

void require_rank(Arena *arena, const Type *type, int rank, const char *what) {
  require(type->rank == rank, "%s is %s, but should have rank %d", what, type_text(arena, type), rank);
}

void require_size(Dim dim, Dim expected, const char *what) {
  require(!dim_conflict(dim, expected), "%s has size %lld where %lld is needed", what, (long long)dim.constant,
          (long long)expected.constant);
}

// A symbol beside a size other than 1 is that size or 1, so the result is that size.
static Dim broadcast_dim(Arena *arena, Dim a, Dim b) {
  if (dim_is(a, 1) || dim_equal(a, b)) return b;
  if (dim_is(b, 1) || dim_is_known(a)) return a;
  if (dim_is_known(b)) return b;
  return dim_hash(a) < dim_hash(b) ? dim_function(arena, "broadcast", a, b) : dim_function(arena, "broadcast", b, a);
}

void broadcast_shape(Arena *arena, Type *shape, const Type *other) {
  Type own = *shape;
  if (other->rank > shape->rank) shape->rank = other->rank;
  for (int back = 1; back <= shape->rank; back++) {
    Dim a = back <= own.rank ? own.dims[own.rank - back] : dim_of(1);
    Dim b = back <= other->rank ? other->dims[other->rank - back] : dim_of(1);
    require(!dim_conflict(a, b) || dim_is(a, 1) || dim_is(b, 1), "%s and %s do not broadcast", type_text(arena, &own),
            type_text(arena, other));
    shape->dims[shape->rank - back] = broadcast_dim(arena, a, b);
  }
}

void require_broadcasts_to(Arena *arena, const Type *operand, const Type *shape, const char *what) {
  Type both = *shape;
  broadcast_shape(arena, &both, operand);
  require(shapes_compatible(&both, shape), "%s is %s, which does not broadcast to %s", what, type_text(arena, operand),
          type_text(arena, shape));
}

void infer_broadcast(Arena *arena, Node *node) {
  if (has_unranked_input(node)) {
    output_type(node)->rank = UNRANKED;
    return;
  }
  for (int i = 0; i < node->inputs.count; i++) broadcast_shape(arena, output_type(node), input_type(node, i));
}
