#include "ops/containers.h"

#include "ops/compose.h"

// ---- BOX

static void infer_box(Arena *arena, Node *node) {
  Type *result = output_type(node);
  Type element = *input_type(node, 0);
  if (!node->attributes.is_ranked) element.rank = UNRANKED;
  *result = container_type(arena, node->attributes.is_optional ? OPTIONAL : SEQUENCE, &element,
                           dim_of(node->inputs.count - 1));
  for (int i = 1; i < node->inputs.count; i++) {
    result->container = container_covering(arena, result->container,
                                           container_type(arena, SEQUENCE, input_type(node, i), dim_of(1)).container);
  }
}

static void evaluate_box(const Call *call) {
  const Tensor **items = call->outputs[0]->data;
  for (int i = 1; i < call->node->inputs.count; i++) {
    Tensor copy = tensor_copy(call->scratch, call->inputs[i]);
    items[i - 1] = arena_copy(call->scratch, &copy, sizeof copy);
  }
}

// (a value of the items' type, items...) gives a sequence, unless it `is_optional`. The items' rank is known if it
// `is_ranked`.
OPERATOR(BOX, .required = 1, .optional = VARIADIC, .types = ALL_TYPES, .traits = ANY_RANK, .infer = infer_box,
         .evaluate = evaluate_box);

// An empty value of the type.
static Value *specimen(Builder *builder, const Type *type) {
  if (type->container) return box(builder, type->container->kind, type->container->element, (Values){0});
  Type empty = {type->dtype, .rank = type->rank == UNRANKED ? 0 : type->rank};
  return constant_copy(builder->arena, &empty, (const int64_t[2]){0});
}

Value *box(Builder *builder, ContainerKind kind, const Type *element, Values items) {
  require(kind != MAP, "only a sequence or an optional can be built");
  Value *model = items.count ? items.at[0] : specimen(builder, element);
  Attributes attributes = {.is_optional = kind == OPTIONAL, .is_ranked = items.count || element->rank != UNRANKED};
  return build(builder, OP_BOX, &attributes, values_join(builder->arena, VALUES(model), items));
}

// ---- UNBOX

static const Tensor *item_at(const Tensor *container, const Tensor *position) {
  int64_t count = tensor_count(container);
  int64_t index = tensor_integer(position, 0);
  require(index >= -count && index < count, "there is no item %lld among %lld", (long long)index, (long long)count);
  return ((const Tensor *const *)container->data)[index < 0 ? index + count : index];
}

// All that is known about an item without looking at one.
static Type item_type(Arena *arena, const Container *container, int64_t position) {
  Type type = item_type_at(container, position);
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = dim_unknown(arena);
  return type;
}

static void infer_unbox(Arena *arena, Node *node) {
  const Value *container = node->inputs.at[0];
  const Value *position = node->inputs.at[1];
  operand_contents(arena, position, 1, "the position");
  Type *result = output_type(node);
  *result = item_type(arena, container->type.container, !constant_is_near(position, 0));
  if (!container->is_constant || !position->is_constant) return;
  Tensor items = constant_tensor(arena, container);
  Tensor index = constant_tensor(arena, position);
  require(item_at(&items, &index)->dtype == result->dtype, "an item is not of type %s", dtype_name(result->dtype));
  *result = type_with_shape(result, item_at(&items, &index));
}

static void evaluate_unbox(const Call *call) {
  memcpy(call->outputs[0]->data, item_at(call->inputs[0], call->inputs[1])->data, tensor_bytes(call->outputs[0]));
}

// (container, position)
OPERATOR(UNBOX, .required = 2, .types = DTYPE_BIT(DTYPE_TENSOR), .parameters = OPERAND(1), .traits = ANY_RANK,
         .infer = infer_unbox, .evaluate = evaluate_unbox);

Values known_items(const Value *container) {
  const Node *producer = producer_of(container, OP_BOX);
  return producer ? values_from(producer->inputs, 1) : (Values){0};
}

Value *unbox(Builder *builder, Value *container, Value *position) {
  Values items = known_items(container);
  double index = 0;
  if (!items.at || !constant_scalar(position, &index)) return binary(builder, OP_UNBOX, container, position);
  require(index >= -items.count && index < items.count, "there is no item %.0f among %d", index, items.count);
  return items.at[(int)index + (index < 0 ? items.count : 0)];
}

// ---- JOIN

// The concatenation that the node comes to, for the items that it has been given.
static Node *concatenation_of(Arena *arena, const Node *node) {
  Tensor sequence = constant_tensor(arena, node->inputs.at[0]);
  Node request = {OP_CONCAT, .attributes = {.axis = node->attributes.axis},
                  .inputs = values_new(arena, (int)tensor_count(&sequence))};
  require(request.inputs.count > 0, "the sequence is empty");
  for (int i = 0; i < request.inputs.count; i++) {
    const Tensor *item = ((const Tensor *const *)sequence.data)[i];
    Type type = tensor_type(item);
    request.inputs.at[i] = constant_view(arena, &type, item->data);
    if (!node->attributes.adds_axis) continue;
    Node raising = {OP_UNSQUEEZE, .attributes = {.axes = AXES((int8_t)node->attributes.axis)},
                    .inputs = VALUES(request.inputs.at[i])};
    request.inputs.at[i] = constant_view(arena, output_type(node_infer(arena, &raising)), item->data);
  }
  return node_infer(arena, &request);
}

static void infer_join(Arena *arena, Node *node) {
  Type *result = output_type(node);
  *result = item_type(arena, input_type(node, 0)->container, 0);
  require(!result->container, "its items are not tensors");
  if (node->attributes.adds_axis && result->rank != UNRANKED) type_append(result, dim_unknown(arena));
  if (node->inputs.at[0]->is_constant) *result = *output_type(concatenation_of(arena, node));
}

static void evaluate_join(const Call *call) {
  const Node *concatenation = concatenation_of(call->scratch, call->node);
  const Tensor **parts = NEW_ARRAY(call->scratch, const Tensor *, concatenation->inputs.count);
  for (int i = 0; i < concatenation->inputs.count; i++) {
    Tensor part = constant_tensor(call->scratch, concatenation->inputs.at[i]);
    parts[i] = arena_copy(call->scratch, &part, sizeof part);
  }
  node_evaluate_into(call->scratch, concatenation, parts, call->outputs);
}

// Concatenates a sequence's items along `axis`, which with `adds_axis` is a new one.
OPERATOR(JOIN, .required = 1, .types = DTYPE_BIT(DTYPE_TENSOR), .traits = ANY_RANK, .infer = infer_join,
         .evaluate = evaluate_join);
