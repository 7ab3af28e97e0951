// Branches and loops. Their networks read and overwrite the blobs around them, while the IR's graphs are closed: so a
// blob that they use becomes an operand, and one that they write becomes a result.
#include <math.h>

#include "formats/coreml/network/reader.h"

static const double NEAR_ZERO = 1e-6; // a condition up to this is false

// Blobs of the reader's own, which no file can name.
static const Slice turns_name = {"\xff turns", 7}, limit_name = {"\xff limit", 7};
static const Slice leaves_turn = {"\xff continue", 10}, leaves_loop = {"\xff break", 7};

// ---- Which blobs a part of a network uses

typedef struct {
  Slice name;
  int reads;
  bool is_written;
} Use;

typedef struct {
  Arena *arena;
  Map by_name;
  LIST(Use *) list;
} Uses;

static Uses new_uses(Arena *arena) { return (Uses){arena, {.arena = arena}}; }

static Use *use_of(Uses *uses, Slice name) {
  Use *use = map_get(&uses->by_name, name);
  if (use) return use;
  use = arena_copy(uses->arena, &(Use){name}, sizeof *use);
  map_put(&uses->by_name, name, use);
  APPEND(uses->arena, uses->list, use);
  return use;
}

// A break or a continue counts only if the loop that it leaves is the one around the part.
static void add_uses(Uses *uses, const Message *network, int first, bool is_in_inner_loop) {
  int layers = network ? sibling_field(network, CML_NEURAL_NETWORK__LAYERS) : 0;
  for (int i = first; i < field_count(network, layers); i++) {
    const Message *layer = get_message_at(network, layers, i);
    for (int j = 0; j < field_count(layer, LAYER(INPUT)); j++)
      use_of(uses, get_bytes_at(layer, LAYER(INPUT), j))->reads++;
    for (int j = 0; j < field_count(layer, LAYER(OUTPUT)); j++)
      use_of(uses, get_bytes_at(layer, LAYER(OUTPUT), j))->is_written = true;
    const Message *branch = get_message(layer, LAYER(BRANCH));
    const Message *loop = get_message(layer, LAYER(LOOP));
    add_uses(uses, get_message(branch, CML_BRANCH_LAYER__IF_BRANCH), 0, is_in_inner_loop);
    add_uses(uses, get_message(branch, CML_BRANCH_LAYER__ELSE_BRANCH), 0, is_in_inner_loop);
    add_uses(uses, get_message(loop, CML_LOOP_LAYER__CONDITION_NETWORK), 0, true);
    add_uses(uses, get_message(loop, CML_LOOP_LAYER__BODY_NETWORK), 0, true);
    if (get_bytes(loop, CML_LOOP_LAYER__CONDITION_VAR).size)
      use_of(uses, get_bytes(loop, CML_LOOP_LAYER__CONDITION_VAR))->reads++;
    if (is_in_inner_loop || !chosen_field(layer, LAYER(LOOP_BREAK), LAYER(LOOP_CONTINUE))) continue;
    use_of(uses, leaves_turn)->is_written = true;
    if (field_present(layer, LAYER(LOOP_BREAK))) use_of(uses, leaves_loop)->is_written = true;
  }
}

static bool uses_name(const Uses *uses, Slice name) { return map_get(&uses->by_name, name); }

void survey_reads(Network *network, const Message *body) {
  const Stage *stage = network->stage;
  Uses uses = new_uses(stage->builder->arena);
  add_uses(&uses, body, 0, true);
  for (int i = 0; i < stage->outputs.count; i++) use_of(&uses, slice_of_text(stage->outputs.at[i].name))->reads++;
  int scores = sibling_field(body, CML_NEURAL_NETWORK_CLASSIFIER__LABEL_PROBABILITY_LAYER_NAME);
  if (scores) use_of(&uses, get_bytes(body, scores))->reads++;
  for (int i = 0; i < uses.list.count; i++) map_put(&network->reads, uses.list.at[i]->name, &uses.list.at[i]->reads);
}

// Whether what the part writes to the blob matters outside it.
static bool outlives(const Scope *scope, const Use *use) {
  const int *reads = map_get(&scope->network->reads, use->name);
  return use->is_written && (find_blob(scope, use->name) || (reads && *reads > use->reads));
}

// A blob has one type on all paths.
static Value *carried(Builder *builder, Slice name, Value *x) {
  return slice_starts_with(name, "\xff") || x->type.dtype == DTYPE_UNKNOWN ? x : cast(builder, x, DTYPE_FLOAT32);
}

// Stands for a blob on a path that never writes it. The model may be NULL.
static Value *placeholder(Builder *builder, const Value *model) {
  int64_t sizes[MAX_RANK] = {1};
  int rank = model && model->type.rank > 0 ? model->type.rank : 1;
  for (int axis = 0; model && axis < model->type.rank; axis++)
    sizes[axis] = dim_is_known(model->type.dims[axis]) ? model->type.dims[axis].constant : 1;
  return expand(builder, scalar(builder, DTYPE_FLOAT32, 0), integer_vector(builder, rank, sizes));
}

// The layers after one that may leave a loop count as nested too.
static Scope inner_scope(const Scope *outer) {
  require_shallow(outer->builder->depth + 1);
  return (Scope){outer->network, builder_nested(outer->builder), {.arena = outer->builder->arena}, outer->is_in_loop};
}

static Value *is_true(Builder *builder, Value *x) {
  x = as_scalar(builder, x);
  if (x->type.dtype == DTYPE_BOOL) return x;
  return with_number(builder, OP_GREATER, unary(builder, OP_ABS, cast(builder, x, DTYPE_FLOAT32)), NEAR_ZERO);
}

// ---- Branches

typedef struct {
  Scope *scope;
  Value *condition;
  const Message *networks[2]; // either may be NULL
  int first_layer;            // of both
  Uses uses;
  LIST(Slice) results;
} Choice;

static void plan_choice(Choice *choice) {
  Arena *arena = choice->scope->builder->arena;
  choice->uses = new_uses(arena);
  for (int side = 0; side < 2; side++) add_uses(&choice->uses, choice->networks[side], choice->first_layer, false);
  for (int i = 0; i < choice->uses.list.count; i++) {
    if (outlives(choice->scope, choice->uses.list.at[i])) APPEND(arena, choice->results, choice->uses.list.at[i]->name);
  }
}

// The blobs that the part uses and that exist before it.
static Values used_blobs(const Scope *scope, const Uses *uses) {
  ValueList blobs = {0};
  for (int i = 0; i < uses->list.count; i++) {
    Value *blob = find_blob(scope, uses->list.at[i]->name);
    if (blob) APPEND(uses->arena, blobs, blob);
  }
  return listed_values(blobs);
}

// Returns the inputs of its graph, one for each of used_blobs().
static Values read_side(const Choice *choice, Scope *inner, int side) {
  Values blobs = used_blobs(choice->scope, &choice->uses);
  Values inputs = build_inputs_like(inner->builder, blobs);
  for (int i = 0, next = 0; i < choice->uses.list.count; i++) {
    Slice name = choice->uses.list.at[i]->name;
    if (!find_blob(choice->scope, name)) continue;
    inputs.at[next]->contents = blobs.at[next]->contents;
    map_put(&inner->blobs, name, blobs.at[next]->is_constant ? blobs.at[next] : inputs.at[next]);
    next++;
  }
  read_layers(inner, choice->networks[side], choice->first_layer);
  return inputs;
}

static Value *build_choice(void *context) {
  const Choice *choice = context;
  Builder *builder = choice->scope->builder;
  if (!choice->results.count) return choice->condition;
  Scope sides[2] = {inner_scope(choice->scope), inner_scope(choice->scope)};
  Values inputs[2];
  for (int side = 0; side < 2; side++) inputs[side] = read_side(choice, &sides[side], side);
  Node request = {OP_IF, .inputs = values_join(builder->arena, VALUES(is_true(builder, choice->condition)),
                                               used_blobs(choice->scope, &choice->uses))};
  for (int side = 0; side < 2; side++) {
    Values outputs = values_new(builder->arena, choice->results.count);
    for (int i = 0; i < outputs.count; i++) {
      Slice name = choice->results.at[i];
      Value *own = find_blob(&sides[side], name);
      outputs.at[i] = own ? carried(sides[side].builder, name, own)
                          : placeholder(sides[side].builder, find_blob(&sides[!side], name));
    }
    request.graphs[side] = finish_inner_graph(builder->arena, inputs[side], outputs);
  }
  return build_node(builder, &request);
}

static void define_results(Scope *scope, const Slice *names, Values values, int count) {
  for (int i = 0; i < count; i++) map_put(&scope->blobs, names[i], values.at[i]);
}

// Reads layers that run only if the flag, where the loop has it, is not set.
static void read_unless(Scope *scope, Slice flag, const Message *network, int first) {
  Value *is_set = find_blob(scope, flag);
  if (!is_set) {
    read_layers(scope, network, first);
  } else if (is_set->type.dtype != DTYPE_UNKNOWN) {
    Choice choice = {scope, is_set, {NULL, network}, first};
    plan_choice(&choice);
    define_results(scope, choice.results.at, tuple_members(scope->builder, build_choice(&choice)),
                   choice.results.count);
  }
}

// ---- Loops

typedef struct {
  Scope *scope;
  const Message *parameters;
  Value *limit; // NULL if only the condition ends it
  Uses uses;
  LIST(Slice) results;
  Map varying; // from a blob's name to the Axes whose sizes have been seen to change from turn to turn
} Repetitions;

static void plan_loop(Repetitions *loop) {
  Arena *arena = loop->scope->builder->arena;
  loop->uses = new_uses(arena);
  loop->varying = (Map){.arena = arena};
  add_uses(&loop->uses, get_message(loop->parameters, CML_LOOP_LAYER__CONDITION_NETWORK), 0, true);
  add_uses(&loop->uses, get_message(loop->parameters, CML_LOOP_LAYER__BODY_NETWORK), 0, false);
  Slice condition = get_bytes(loop->parameters, CML_LOOP_LAYER__CONDITION_VAR);
  if (condition.size) use_of(&loop->uses, condition)->reads++;
  for (int i = 0; i < loop->uses.list.count; i++) {
    const Use *use = loop->uses.list.at[i];
    if (!slice_starts_with(use->name, "\xff") && outlives(loop->scope, use)) APPEND(arena, loop->results, use->name);
  }
}

typedef struct {
  LIST(Slice) names;
  ValueList initial, inputs;
  const Map *varying;
} Variables;

static void add_variable(Variables *variables, Scope *body, Slice name, Value *initial, bool changes) {
  Arena *arena = body->builder->arena;
  Value *input = value_new(arena, &initial->type, NULL);
  const Axes *varying = map_get(variables->varying, name);
  for (int i = 0; varying && i < varying->count; i++) input->type.dims[varying->at[i]] = dim_unknown(arena);
  APPEND(arena, variables->names, name);
  APPEND(arena, variables->initial, initial);
  APPEND(arena, variables->inputs, input);
  map_put(&body->blobs, name, initial->is_constant && !changes ? initial : input);
}

// The condition's network runs once before the loop. What it makes anew in each turn is no variable, unless it is
// needed.
static Variables enter_loop(const Repetitions *loop, Scope *body) {
  Builder *builder = loop->scope->builder;
  Scope before = {loop->scope->network, builder, {.arena = builder->arena}};
  for (int i = 0; i < loop->uses.list.count; i++)
    map_put(&before.blobs, loop->uses.list.at[i]->name, find_blob(loop->scope, loop->uses.list.at[i]->name));
  const Origin *origin = builder->origin;
  read_layers(&before, get_message(loop->parameters, CML_LOOP_LAYER__CONDITION_NETWORK), 0);
  builder->origin = origin;

  Variables variables = {.varying = &loop->varying};
  for (int i = 0; i < loop->uses.list.count; i++) {
    const Use *use = loop->uses.list.at[i];
    Value *blob = slice_starts_with(use->name, "\xff") ? NULL : find_blob(&before, use->name);
    require(!blob || blob->type.dtype != DTYPE_UNKNOWN, "its condition cannot be read");
    if (blob)
      add_variable(&variables, body, use->name, use->is_written ? carried(builder, use->name, blob) : blob,
                   use->is_written);
  }
  if (uses_name(&loop->uses, leaves_loop))
    add_variable(&variables, body, leaves_loop, scalar(builder, DTYPE_BOOL, false), true);
  if (uses_name(&loop->uses, leaves_turn)) map_put(&body->blobs, leaves_turn, scalar(builder, DTYPE_BOOL, false));
  if (!loop->limit) return variables;
  add_variable(&variables, body, turns_name, scalar(builder, DTYPE_INT32, 0), true);
  add_variable(&variables, body, limit_name, cast(builder, as_scalar(builder, loop->limit), DTYPE_INT32), false);
  return variables;
}

static int variable_position(const Variables *variables, Slice name) {
  for (int i = 0; i < variables->names.count; i++) {
    if (slice_equals(variables->names.at[i], name)) return i;
  }
  return -1;
}

static const Graph *loop_test(const Repetitions *loop, const Variables *variables) {
  Builder *builder = builder_nested(loop->scope->builder);
  Values inputs = build_inputs_like(builder, listed_values(variables->inputs));
  Slice name = get_bytes(loop->parameters, CML_LOOP_LAYER__CONDITION_VAR);
  int condition = variable_position(variables, name);
  int turns = variable_position(variables, turns_name);
  int has_left = variable_position(variables, leaves_loop);
  require(!name.size || condition >= 0, "nothing computes its condition '%s'", slice_to_text(builder->arena, name));
  require(name.size || turns >= 0, "it has neither a condition nor a number of turns");
  Value *goes_on = turns >= 0 ? binary(builder, OP_LESS, inputs.at[turns], inputs.at[turns + 1])
                              : is_true(builder, inputs.at[condition]);
  if (turns >= 0 && name.size) goes_on = binary(builder, OP_AND, goes_on, is_true(builder, inputs.at[condition]));
  if (has_left >= 0) goes_on = binary(builder, OP_AND, goes_on, unary(builder, OP_NOT, inputs.at[has_left]));
  return graph_finish(builder->arena, inputs, VALUES(goes_on));
}

// Returns whether the body changes a size that was taken to stay.
static bool note_varying_sizes(Repetitions *loop, const Variables *variables, const Scope *body) {
  bool has_news = false;
  for (int i = 0; i < variables->names.count; i++) {
    const Type *before = &variables->inputs.at[i]->type;
    const Type *after = &find_blob(body, variables->names.at[i])->type;
    Axes *varying = map_get(&loop->varying, variables->names.at[i]);
    if (!varying) map_put(&loop->varying, variables->names.at[i], varying = NEW(body->builder->arena, Axes));
    for (int axis = 0; axis < before->rank && after->dtype != DTYPE_UNKNOWN; axis++) {
      if (axes_contain(*varying, axis) ||
          (before->rank == after->rank && dim_equal(before->dims[axis], after->dims[axis])))
        continue;
      axes_append(varying, axis);
      has_news = true;
    }
  }
  return has_news;
}

// The layers fold what they know of sizes, so they are read again until they assume none that changes.
static Variables read_turn(Repetitions *loop, Scope *body) {
  FileNodes *record = loop->scope->builder->pass->file_nodes;
  int recorded = record->list.count;
  Variables variables;
  do {
    record->list.count = recorded;
    *body = inner_scope(loop->scope);
    body->is_in_loop = true;
    variables = enter_loop(loop, body);
    read_layers(body, get_message(loop->parameters, CML_LOOP_LAYER__BODY_NETWORK), 0);
    int shown = record->list.count;
    read_unless(body, leaves_loop, get_message(loop->parameters, CML_LOOP_LAYER__CONDITION_NETWORK), 0);
    record->list.count = shown; // the condition is there already
  } while (note_varying_sizes(loop, &variables, body));
  return variables;
}

static Value *build_loop(void *context) {
  Repetitions *loop = context;
  Builder *builder = loop->scope->builder;
  Scope body;
  Variables variables = read_turn(loop, &body);
  if (loop->limit) map_put(&body.blobs, turns_name, with_number(body.builder, OP_ADD, find_blob(&body, turns_name), 1));
  for (int i = 0; i < loop->results.count; i++) {
    Slice name = loop->results.at[i];
    Value *last = find_blob(&body, name);
    if (variable_position(&variables, name) >= 0) continue;
    add_variable(&variables, &body, name, placeholder(builder, last), true);
    if (last) map_put(&body.blobs, name, last);
  }
  Values next = values_new(builder->arena, variables.names.count);
  for (int i = 0; i < next.count; i++) {
    Value *blob = find_blob(&body, variables.names.at[i]);
    next.at[i] =
        blob->type.dtype == DTYPE_UNKNOWN ? blob : cast(body.builder, blob, variables.initial.at[i]->type.dtype);
  }
  Node request = {OP_WHILE, .inputs = listed_values(variables.initial), .graphs = {loop_test(loop, &variables)}};
  request.graphs[1] = finish_inner_graph(builder->arena, listed_values(variables.inputs), next);
  Values ends = tuple_members(builder, build_node(builder, &request));
  Values results = values_new(builder->arena, loop->results.count);
  for (int i = 0; i < results.count; i++) results.at[i] = ends.at[variable_position(&variables, loop->results.at[i])];
  return results.count ? build_tuple(builder, results) : ends.at[0];
}

// ---- The layers

static void read_loop(Scope *scope, Origin origin, const Message *parameters, Value *count) {
  Builder *builder = scope->builder;
  uint64_t most = (uint64_t)get_int(parameters, CML_LOOP_LAYER__MAX_LOOP_ITERATIONS);
  Repetitions loop = {scope, parameters,
                      count || !most ? count : scalar(builder, DTYPE_INT32, fmin((double)most, INT32_MAX))};
  plan_loop(&loop);
  Values inputs = values_join(builder->arena, VALUES(count), used_blobs(scope, &loop.uses));
  define_results(scope, loop.results.at,
                 read_or_give_up(builder, origin, inputs, loop.results.count, build_loop, &loop), loop.results.count);
}

bool read_control_layer(Scope *scope, const Message *network, int position) {
  Builder *builder = scope->builder;
  const Message *layer = get_message_at(network, sibling_field(network, CML_NEURAL_NETWORK__LAYERS), position);
  Origin origin = layer_origin(builder->arena, layer);
  int kind = chosen_field(layer, LAYER(BRANCH), LAYER(LOOP_CONTINUE));
  const Message *parameters = get_message(layer, kind);
  if (kind == LAYER(LOOP_BREAK) || kind == LAYER(LOOP_CONTINUE)) {
    require(scope->is_in_loop, "%s is outside any loop", origin_text(builder->arena, &origin));
    file_node_end(builder, file_node_begin(builder, origin, (Values){0}), (Values){0});
    map_put(&scope->blobs, leaves_turn, scalar(builder, DTYPE_BOOL, true));
    if (kind == LAYER(LOOP_BREAK)) map_put(&scope->blobs, leaves_loop, scalar(builder, DTYPE_BOOL, true));
    return false;
  }
  Value *input = field_present(layer, LAYER(INPUT)) ? find_blob(scope, get_bytes(layer, LAYER(INPUT))) : NULL;
  if (!input && (kind == LAYER(BRANCH) || field_present(layer, LAYER(INPUT))))
    origin.problem = "no layer before it computes its input";
  if (kind == LAYER(LOOP)) {
    read_loop(scope, origin, parameters, input);
    return true;
  }
  Choice choice = {
      scope,
      input,
      {get_message(parameters, CML_BRANCH_LAYER__IF_BRANCH), get_message(parameters, CML_BRANCH_LAYER__ELSE_BRANCH)}};
  double known; // Apple's converter leaves layers that cannot run on a side that is never taken
  if (input && constant_scalar(input, &known)) choice.networks[fabs(known) > NEAR_ZERO] = NULL;
  plan_choice(&choice);
  Values inputs = values_join(builder->arena, VALUES(input), used_blobs(scope, &choice.uses));
  define_results(scope, choice.results.at,
                 read_or_give_up(builder, origin, inputs, choice.results.count, build_choice, &choice),
                 choice.results.count);
  if (!uses_name(&choice.uses, leaves_turn)) return true;
  require(scope->is_in_loop, "%s leaves a loop, but is outside any", origin_text(builder->arena, &origin));
  read_unless(scope, leaves_turn, network, position + 1);
  return false;
}
