// A loop's stacks, for targets that have none: each grows as a flat vector among the variables.
#include "ops/stacks.h"

#include "ops/compose.h"

typedef struct {
  Builder *outer, *body;
  bool is_never_empty;
  ValueList initial, current, next;
} Draft;

// Returns the variable as a turn gets it: a vector of any length.
static Value *add_vector(Draft *draft, Value *initial) {
  Arena *arena = draft->outer->arena;
  Type type = initial->type;
  type.dims[0] = dim_unknown(arena);
  APPEND(arena, draft->initial, initial);
  APPEND(arena, draft->current, value_new(arena, &type, NULL));
  return draft->current.at[draft->current.count - 1];
}

// LiteRT cannot run a loop in which a variable goes from no element to one.
static bool needs_placeholder(const Draft *draft, const Type *type) {
  for (int axis = 0; axis < type->rank; axis++) {
    if (dim_conflict(type->dims[axis], dim_of(1))) return draft->is_never_empty;
  }
  return true;
}

// Whether the number of elements says how many items there are.
static bool tells_its_shape(const Type *item) { return type_is_static(item) && type_count(item) > 0; }

// `length` items, of the sizes that are known and 0 for the others.
static Value *known_shape(Builder *builder, int64_t length, const Type *item) {
  int64_t sizes[MAX_RANK] = {length};
  int count = 1;
  for (int axis = 0; axis < item->rank; axis++)
    sizes[count++] = dim_is_known(item->dims[axis]) ? item->dims[axis].constant : 0;
  return integer_vector(builder, count, sizes);
}

static void collect(Draft *draft, Value *item) {
  Arena *arena = draft->outer->arena;
  Builder *body = draft->body;
  Type start = {item->type.dtype, 1, .dims = {dim_of(needs_placeholder(draft, &item->type))}};
  start.quantization = item->type.quantization;
  Value *elements = add_vector(draft, constant_copy(arena, &start, (const int64_t[2]){0}));
  APPEND(arena, draft->next, concat(body, VALUES(elements, reshape(body, item, INTEGERS_OF(body, -1))), 0));
  if (tells_its_shape(&item->type)) return;

  Value *shape = add_vector(draft, known_shape(draft->outer, 0, &item->type));
  Value *length = with_number(body, OP_ADD, slice(body, shape, 0, 0, 1), 1);
  APPEND(arena, draft->next, concat(body, VALUES(length, shape_of(body, item)), 0));
}

static const Graph *test_on_more_variables(const Graph *test, const Draft *draft) {
  Builder *builder = builder_new(draft->body->pass);
  Values inputs = build_inputs_like(builder, listed_values(draft->current));
  return graph_finish(builder->arena, inputs, build_graph(builder, test, (Values){inputs.at, test->inputs.count}));
}

static Value *without_stacks(Builder *builder, const Node *loop, bool is_never_empty) {
  if (!loop_has_stacks(loop)) return NULL;
  Arena *arena = builder->arena;
  int count = loop->inputs.count;
  // The graphs are only drafts, which building the loop rebuilds under the builder's own rule.
  Draft draft = {builder, builder_new(&(Pass){.arena = arena}), is_never_empty};
  Values current = build_inputs_like(draft.body, loop->graphs[1]->inputs);
  Values results = build_graph(draft.body, loop->graphs[1], current);
  for (int i = 0; i < count; i++) {
    APPEND(arena, draft.initial, loop->inputs.at[i]);
    APPEND(arena, draft.current, current.at[i]);
    APPEND(arena, draft.next, results.at[i]);
  }
  draft.body->origin = builder->origin;
  for (int i = count; i < results.count; i++) collect(&draft, results.at[i]);

  Node request = {OP_WHILE, .inputs = listed_values(draft.initial)};
  request.graphs[0] = test_on_more_variables(loop->graphs[0], &draft);
  request.graphs[1] = graph_finish(arena, listed_values(draft.current), listed_values(draft.next));
  Values ends = tuple_members(builder, build_node(builder, &request));
  Values outputs = values_copy(arena, (Values){ends.at, results.count});
  for (int i = count, end = count; i < results.count; i++) {
    const Type *item = &results.at[i]->type;
    Value *elements = ends.at[end++];
    if (needs_placeholder(&draft, item)) elements = slice(builder, elements, 0, 1, INT64_MAX);
    outputs.at[i] = reshape(builder, elements, tells_its_shape(item) ? known_shape(builder, -1, item) : ends.at[end++]);
  }
  return build_tuple(builder, outputs);
}

Value *decompose_stacks(Builder *builder, const Node *loop) { return without_stacks(builder, loop, false); }
Value *decompose_stacks_never_empty(Builder *builder, const Node *loop) { return without_stacks(builder, loop, true); }

// ---- Variables that are stacks in all but name

static const Value *before_casts(const Value *value) {
  while (value->uses == 1 && producer_of(value, OP_CAST)) value = value->producer->inputs.at[0];
  return value;
}

static bool grows_from_nothing(const Node *loop, int index) {
  const Type *initial = input_type(loop, index);
  if (!type_is_static(initial) || initial->rank == 0 || !dim_is(initial->dims[0], 0)) return false;
  const Value *variable = loop->graphs[1]->inputs.at[index];
  const Node *concatenation = sole_producer(before_casts(loop->graphs[1]->outputs.at[index]), OP_CONCAT);
  return concatenation && concatenation->attributes.axis == 0 &&
         before_casts(concatenation->inputs.at[0]) == variable && variable->uses == 1 &&
         loop->graphs[0]->inputs.at[index]->uses == 0;
}

bool loop_grows_from_nothing(const Node *node) {
  for (int i = 0; node->op == OP_WHILE && i < node->inputs.count; i++) {
    if (grows_from_nothing(node, i)) return true;
  }
  return false;
}

Value *grow_from_placeholders(Builder *builder, const Node *loop) {
  Values initial = values_copy(builder->arena, loop->inputs);
  for (int i = 0; i < initial.count; i++) {
    if (!grows_from_nothing(loop, i)) continue;
    Type row = initial.at[i]->type;
    row.dims[0] = dim_of(1);
    initial.at[i] = constant_view(builder->arena, &row, arena_array(builder->arena, (size_t)type_bytes(&row), 1));
  }
  Values ends = editable_members(builder, build_like(builder, loop, initial));
  for (int i = 0; i < initial.count; i++) {
    if (grows_from_nothing(loop, i)) ends.at[i] = slice(builder, ends.at[i], 0, 1, INT64_MAX);
  }
  return build_tuple(builder, ends);
}
