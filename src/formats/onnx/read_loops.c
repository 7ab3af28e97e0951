// Loop, Scan and SequenceMap, which are all one kind of loop.
#include "formats/onnx/reader.h"

// What one turn gets, and what it gives.
typedef struct {
  Value *number;
  Value *goes_on;
  Values carried;
  Values collected; // only given
} Turn;

typedef struct LoopRequest LoopRequest;
struct LoopRequest {
  Value *trip_count, *condition; // scalars; either may be NULL
  Values initial;
  Turn (*take_turn)(Scope *scope, const LoopRequest *request, Turn turn);
  const Message *body;
  Values sources; // what the turns take their items from
  const void *context;
  bool keeps_shapes; // of what it carries
  bool collects_sequences;
};

// The loop's variables: these, the carried ones, those that collect, and the captured values.
enum { TURN, GOES_ON, TRIP_COUNT, FIRST_CARRIED };

typedef struct {
  Scope *scope;
  ValueList initial, current, next;
  Turn result;
} Draft;

static Value *add_variable(Arena *arena, Draft *draft, Value *initial, const Type *type) {
  APPEND(arena, draft->initial, initial);
  APPEND(arena, draft->current, value_new(arena, type, NULL));
  return draft->current.at[draft->current.count - 1];
}

static Value *add_growing_variable(Arena *arena, Draft *draft, Value *initial) {
  return add_variable(arena, draft, initial, &loop_variable(arena, initial, NULL)->type);
}

static void add_next(Arena *arena, Draft *draft, Values next) {
  for (int i = 0; i < next.count; i++) APPEND(arena, draft->next, next.at[i]);
}

// Forgets a rank that a turn changes. Returns whether it had to.
static bool loosen(Arena *arena, Type *type, const Type *next) {
  require(type->dtype == next->dtype, "a variable is %s before a turn and %s after it", type_text(arena, type),
          type_text(arena, next));
  Type old = *type;
  type->container = container_covering(arena, type->container, next->container);
  if (type->rank != next->rank) type->rank = UNRANKED;
  return type->rank != old.rank || type->container != old.container;
}

// Reads the body on variables like `models`. Returns false if it had to loosen those, and has to be read again.
static bool draft_body(Scope *outer, const LoopRequest *request, Values models, Draft *draft) {
  Arena *arena = outer->reader->arena;
  Builder *builder = outer->builder;
  Value *zero = scalar(builder, DTYPE_INT64, 0);
  Value *counters[] = {zero, request->condition ? request->condition : scalar(builder, DTYPE_BOOL, 1),
                       request->trip_count ? request->trip_count : zero};
  *draft = (Draft){scope_nested(outer, NEW(arena, ValueList))};
  for (int i = 0; i < FIRST_CARRIED; i++) add_variable(arena, draft, counters[i], &counters[i]->type);
  for (int i = 0; i < models.count; i++) add_variable(arena, draft, request->initial.at[i], &models.at[i]->type);

  Value **current = draft->current.at;
  Turn turn = {current[TURN], current[GOES_ON], values_from(listed_values(draft->current), FIRST_CARRIED)};
  turn = draft->result = request->take_turn(draft->scope, request, turn);
  Values results = values_join(arena, VALUES(turn.goes_on), values_join(arena, turn.carried, turn.collected));
  for (int i = 0; i < results.count; i++) {
    if (results.at[i]->type.dtype != DTYPE_UNKNOWN) continue;
    Values inputs = values_join(arena, listed_values(draft->current), scope_stand_ins(draft->scope));
    finish_inner_graph(arena, inputs, results); // fails with the reason
    fail("a result of its body has no type");
  }
  Builder *body = draft->scope->builder;
  add_next(arena, draft,
           VALUES(with_number(body, OP_ADD, current[TURN], 1), as_scalar(body, turn.goes_on), current[TRIP_COUNT]));
  add_next(arena, draft, turn.carried);
  bool is_settled = true;
  for (int i = 0; i < models.count; i++) {
    Value **next = &draft->next.at[FIRST_CARRIED + i];
    if (type_is_optional(&models.at[i]->type) && !type_is_optional(&(*next)->type))
      *next = read_implied(draft->scope, "Optional", VALUES(*next), NULL, 0);
    is_settled &= !loosen(arena, &models.at[i]->type, &(*next)->type);
  }
  return is_settled;
}

static void collect_sequence(Scope *outer, Draft *draft, Value *item) {
  Arena *arena = outer->reader->arena;
  Value *empty = read_implied(outer, "SequenceEmpty", (Values){0}, "dtype", dtype_to_onnx(item->type.dtype));
  Value *items = add_growing_variable(arena, draft, empty);
  Value *longer = read_implied(draft->scope, "SequenceInsert", VALUES(items, item), NULL, 0);
  add_next(arena, draft, VALUES(longer));
}

// Whether the condition can be false. Runtimes heed the body's even in a loop that starts without one.
static bool may_stop_early(const Draft *draft) {
  const Value *next = draft->next.at[GOES_ON];
  bool stays_true = next == draft->current.at[GOES_ON] || constant_is_near(next, 1);
  return !stays_true || !constant_is_near(draft->initial.at[GOES_ON], 1);
}

static const Graph *loop_test(Builder *outer, const LoopRequest *request, Values variables, bool may_stop) {
  Builder *builder = builder_nested(outer);
  Values inputs = build_inputs_like(builder, variables);
  Value *test = may_stop ? inputs.at[GOES_ON] : NULL;
  if (request->trip_count) {
    Value *has_turns = binary(builder, OP_LESS, inputs.at[TURN], inputs.at[TRIP_COUNT]);
    test = test ? binary(builder, OP_AND, has_turns, test) : has_turns;
  }
  require(test, "it has no trip count, and its condition stays true, so it never ends");
  return graph_finish(builder->arena, inputs, VALUES(test));
}

// If only the trip count ends the loop, later nodes get to know that it is a stack's length.
static Value *with_known_length(Builder *builder, Value *trip_count, Value *stack) {
  const Dim *count = value_contents(builder->arena, trip_count);
  if (!count || !dim_is_never_negative(*count) || stack->type.rank == UNRANKED) return stack;
  Value *item_shape = sizes_of(builder, stack, axes_range(1, stack->type.rank));
  return reshape_by_sizes(builder, stack, VALUES(unsqueeze(builder, trip_count, AXES(0)), item_shape));
}

// Returns the last of what is carried, and then all that is collected.
static Values build_loop(Scope *outer, const LoopRequest *request) {
  Arena *arena = outer->reader->arena;
  Builder *builder = outer->builder;
  Values models = build_inputs_like(builder, request->initial);
  for (int i = 0; i < models.count && !request->keeps_shapes; i++)
    models.at[i] = loop_variable(arena, models.at[i], NULL);
  Draft draft;
  while (!draft_body(outer, request, models, &draft)) continue;
  Values collected = draft.result.collected;
  Values items = request->collects_sequences ? (Values){0} : collected;
  for (int i = 0; i < collected.count && request->collects_sequences; i++)
    collect_sequence(outer, &draft, collected.at[i]);

  Values stand_ins = scope_stand_ins(draft.scope);
  Values inputs = values_join(arena, listed_values(draft.current), stand_ins);
  Node node = {OP_WHILE,
               .inputs = values_join(arena, listed_values(draft.initial), listed_values(*draft.scope->captured))};
  node.graphs[0] = loop_test(builder, request, inputs, may_stop_early(&draft));
  Values next = values_join(arena, listed_values(draft.next), stand_ins);
  node.graphs[1] = finish_inner_graph(arena, inputs, values_join(arena, next, items));
  const Node *loop = build_node(builder, &node)->members.at[TURN]->producer;

  Values outputs = values_copy(arena, (Values){loop->outputs.at + FIRST_CARRIED, models.count + collected.count});
  for (int i = 0; i < models.count; i++) {
    if (type_is_optional(&outputs.at[i]->type) && !type_is_optional(&draft.result.carried.at[i]->type))
      outputs.at[i] = read_implied(outer, "OptionalGetElement", VALUES(outputs.at[i]), NULL, 0);
  }
  for (int i = 0; i < items.count; i++) {
    Value *stack = loop->outputs.at[next.count + i];
    outputs.at[models.count + i] =
        may_stop_early(&draft) ? stack : with_known_length(builder, request->trip_count, stack);
  }
  return outputs;
}

static Values read_body(Scope *scope, const Message *body, Values arguments, int fewest_results) {
  require(field_count(body, ONNX_GRAPH__INPUT) == arguments.count &&
              field_count(body, ONNX_GRAPH__OUTPUT) >= fewest_results,
          "its body does not match its inputs");
  for (int i = 0; i < arguments.count; i++)
    scope_define(scope, get_bytes(get_message_at(body, ONNX_GRAPH__INPUT, i), ONNX_VALUE_INFO__NAME), arguments.at[i]);
  return read_graph_body(scope, body);
}

static Values inputs_from(const Import *import, int first) {
  require(import->inputs.count >= first, "it has too few inputs");
  for (int i = first; i < import->inputs.count; i++) input(import, i);
  return values_from(import->inputs, first);
}

static Turn with_results(Turn turn, Values results) {
  int count = turn.carried.count;
  return (Turn){turn.number, turn.goes_on, {results.at, count}, values_from(results, count)};
}

// ---- Loop

static Turn take_loop_turn(Scope *scope, const LoopRequest *request, Turn turn) {
  Values arguments = values_join(scope->reader->arena, VALUES(turn.number, turn.goes_on), turn.carried);
  Values results = read_body(scope, request->body, arguments, 1 + turn.carried.count);
  turn.goes_on = results.at[0];
  return with_results(turn, values_from(results, 1));
}

static Value *scalar_input(const Import *import, int index) {
  return optional_input(import, index) ? as_scalar(import->builder, input(import, index)) : NULL;
}

// A body may take as an optional what the loop starts with as a tensor or a sequence.
static Value *read_loop(Import *import) {
  LoopRequest request = {scalar_input(import, 0), scalar_input(import, 1), .take_turn = take_loop_turn,
                         .body = graph_attribute(import, "body")};
  request.initial = values_copy(import->arena, inputs_from(import, 2));
  for (int i = 0; i < request.initial.count && i + 2 < field_count(request.body, ONNX_GRAPH__INPUT); i++) {
    Type declared = type_declared_by(import->arena, get_message_at(request.body, ONNX_GRAPH__INPUT, i + 2));
    if (type_is_optional(&declared) && !type_is_optional(&request.initial.at[i]->type))
      request.initial.at[i] = read_implied(import->scope, "Optional", VALUES(request.initial.at[i]), NULL, 0);
  }
  return build_tuple(import->builder, build_loop(import->scope, &request));
}

// ---- Scan

static Values items_of_turn(Scope *scope, Values sources, Value *number) {
  Values items = values_new(scope->reader->arena, sources.count);
  for (int i = 0; i < items.count; i++)
    items.at[i] = gather(scope->builder, scope_capture(scope, sources.at[i]), number, 0);
  return items;
}

static Turn take_scan_turn(Scope *scope, const LoopRequest *request, Turn turn) {
  Values arguments =
      values_join(scope->reader->arena, turn.carried, items_of_turn(scope, request->sources, turn.number));
  return with_results(turn, read_body(scope, request->body, arguments, turn.carried.count));
}

static Value *length_of(Builder *builder, Value *x) {
  return gather(builder, shape_of(builder, x), scalar(builder, DTYPE_INT64, 0), 0);
}

// Along the first axis of each source.
static Values build_scan(Scope *scope, const Message *body, Values states, Values sources) {
  for (int i = 0; i < sources.count; i++) {
    require(rank_of(sources.at[i]) > 0, "a scalar cannot be scanned");
    require_size(sources.at[i]->type.dims[0], sources.at[0]->type.dims[0], "the length of a scanned input");
  }
  return build_loop(scope, &(LoopRequest){length_of(scope->builder, sources.at[0]), .initial = states,
                                          .take_turn = take_scan_turn, .body = body, .sources = sources,
                                          .keeps_shapes = true});
}

// Zeros if the attribute is absent.
static const int64_t *number_for_each(Import *import, const char *name, int count) {
  const Value *list = ints_attribute(import, name);
  require(!list || type_count(&list->type) == count, "the attribute '%s' should have %d numbers", name, count);
  return list ? constant_integers(import->arena, list) : NEW_ARRAY(import->arena, int64_t, count);
}

typedef struct {
  int state_count;
  const int64_t *directions;
  bool has_lengths; // as the last source
} BatchedScan;

// Zeros follow the items of a sequence that is shorter than the others.
static Value *pad_to_length(Builder *builder, Value *items, Value *length) {
  Value *zeros = expand(builder, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, rank_of(items)));
  Value *missing = binary(builder, OP_SUB, length, size_of(builder, items, 0));
  return pad(builder, items, zeros, concat(builder, VALUES(missing, slice(builder, zeros, 0, 1, INT64_MAX)), 0), NULL);
}

static Turn take_batch_turn(Scope *scope, const LoopRequest *request, Turn turn) {
  const BatchedScan *scan = request->context;
  Builder *builder = scope->builder;
  Values items = items_of_turn(scope, request->sources, turn.number);
  Value *length = scan->has_lengths ? unsqueeze(builder, items.at[--items.count], AXES(0)) : NULL;
  Values sources = values_from(items, scan->state_count);
  Value *full_length = size_of(builder, sources.at[0], 0);
  for (int i = 0; i < sources.count; i++) {
    if (length) sources.at[i] = slice_between(builder, sources.at[i], 0, INTEGERS_OF(builder, 0), length);
    if (scan->directions[i]) sources.at[i] = reversed(builder, sources.at[i], AXES(0));
  }
  turn.collected = build_scan(scope, request->body, (Values){items.at, scan->state_count}, sources);
  for (int i = scan->state_count; length && i < turn.collected.count; i++)
    turn.collected.at[i] = pad_to_length(builder, turn.collected.at[i], full_length);
  return turn;
}

// In opset 8, everything has a batch axis first.
static Values read_batched_scan(Import *import, const Message *body, Values operands, int source_count) {
  BatchedScan scan = {operands.count - source_count, number_for_each(import, "directions", source_count),
                      optional_input(import, 0)};
  if (scan.has_lengths) operands = values_join(import->arena, operands, VALUES(input(import, 0)));
  return build_loop(import->scope,
                    &(LoopRequest){length_of(import->builder, operands.at[0]), .take_turn = take_batch_turn,
                                   .body = body, .sources = operands, .context = &scan});
}

static Value *move_axis(Builder *builder, Value *x, int64_t from, int64_t to) {
  if (from == to) return x;
  int rank = rank_of(x);
  return transpose(builder, x, permutation_moving(rank, checked_axis(from, rank), checked_axis(to, rank)));
}

static Value *read_scan(Import *import) {
  Builder *builder = import->builder;
  const Message *body = graph_attribute(import, "body");
  Values operands = values_copy(import->arena, inputs_from(import, import->opset < 9));
  int64_t source_count = int_attribute(import, "num_scan_inputs", 0);
  require(source_count > 0 && source_count <= operands.count, "it cannot scan %lld of its %d inputs",
          (long long)source_count, operands.count);
  if (import->opset < 9) return build_tuple(builder, read_batched_scan(import, body, operands, (int)source_count));

  Values states = {operands.at, operands.count - (int)source_count};
  Values sources = values_from(operands, states.count);
  const int64_t *axes = number_for_each(import, "scan_input_axes", sources.count);
  const int64_t *directions = number_for_each(import, "scan_input_directions", sources.count);
  for (int i = 0; i < sources.count; i++) {
    sources.at[i] = move_axis(builder, sources.at[i], axes[i], 0);
    if (directions[i]) sources.at[i] = reversed(builder, sources.at[i], AXES(0));
  }
  Values outputs = build_scan(import->scope, body, states, sources);
  Values scanned = values_from(outputs, states.count);
  axes = number_for_each(import, "scan_output_axes", scanned.count);
  directions = number_for_each(import, "scan_output_directions", scanned.count);
  for (int i = 0; i < scanned.count; i++) {
    if (directions[i]) scanned.at[i] = reversed(builder, scanned.at[i], AXES(0));
    scanned.at[i] = move_axis(builder, scanned.at[i], 0, axes[i]);
  }
  return build_tuple(builder, outputs);
}

// ---- SequenceMap

static Turn take_map_turn(Scope *scope, const LoopRequest *request, Turn turn) {
  Values arguments = values_new(scope->reader->arena, request->sources.count);
  for (int i = 0; i < arguments.count; i++) {
    Value *source = scope_capture(scope, request->sources.at[i]);
    arguments.at[i] =
        source->type.container ? read_implied(scope, "SequenceAt", VALUES(source, turn.number), NULL, 0) : source;
  }
  return with_results(turn, read_body(scope, request->body, arguments, 1));
}

static Value *read_sequence_map(Import *import) {
  Value *length = read_implied(import->scope, "SequenceLength", VALUES(input(import, 0)), NULL, 0);
  LoopRequest request = {length, .take_turn = take_map_turn, .body = graph_attribute(import, "body"),
                         .sources = inputs_from(import, 0), .collects_sequences = true};
  return build_tuple(import->builder, build_loop(import->scope, &request));
}

const OperatorReader onnx_loop_readers[] = {
    {"Loop", read_loop},
    {"Scan", read_scan},
    {"SequenceMap", read_sequence_map},
    {0},
};
