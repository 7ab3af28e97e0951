// A loop's body is drafted again and again, until it is clear which operands it leaves alone, which sizes it
// changes, and what it puts in its lists.
#include "formats/tensorflow/control.h"

typedef struct {
  enum { UNDECIDED, INVARIANT, VARYING } motion;
  Type types[MAX_PARTS]; // that cover every turn
  Axes varying_axes[MAX_PARTS];
} Operand;

typedef struct {
  Control control;
  const Block *test, *body;
  Operand *operands;
} Loop;

static void start_as(Loop *loop, int position, Value *initial) {
  Operand *operand = &loop->operands[position];
  Values parts = tf_parts(loop->control.import->arena, initial);
  loop->control.operands.at[position] = initial;
  *operand = (Operand){operand->motion};
  for (int i = 0; i < parts.count; i++) operand->types[i] = parts.at[i]->type;
}

static Draft draft_turn(const Loop *loop) {
  Values initial = loop->control.operands;
  Draft draft = tf_begin_draft(loop->control.import->builder, initial.count);
  for (int i = 0; i < initial.count; i++)
    tf_pass_in(&draft, i, initial.at[i], loop->operands[i].motion == INVARIANT ? NULL : loop->operands[i].types);
  return draft;
}

// The operands that the body only takes, and does not give, stay as they are.
static Values run_body(const Loop *loop, const Draft *draft) {
  Values results = tf_run_block(&loop->control, draft->builder, loop->body, draft->arguments);
  Values next = values_copy(draft->builder->arena, draft->arguments);
  int own_count = loop->body->results.count;
  for (int i = 0; i < results.count; i++) next.at[i < own_count ? i : i + next.count - results.count] = results.at[i];
  return next;
}

static bool find_invariants(Loop *loop, Values current, Values next) {
  bool has_changed = false;
  for (int i = 0; i < next.count; i++) {
    Operand *operand = &loop->operands[i];
    tf_require_alike(current.at[i], next.at[i]);
    bool stays = next.at[i] == current.at[i] || tf_resource(current.at[i]);
    if (operand->motion == (stays ? UNDECIDED : INVARIANT)) {
      operand->motion = stays ? INVARIANT : VARYING;
      has_changed = true;
    }
  }
  return has_changed;
}

static bool widen(Arena *arena, Type *type, Axes *varying, const Type *next) {
  if (type->rank == UNRANKED || next->dtype == DTYPE_UNKNOWN) return false;
  if (type->rank != next->rank) {
    type->rank = UNRANKED;
    return true;
  }
  int count = (int)varying->count;
  for (int axis = 0; axis < type->rank; axis++) {
    if (axes_contain(*varying, axis) || dim_equal(type->dims[axis], next->dims[axis])) continue;
    type->dims[axis] = dim_unknown(arena);
    axes_append(varying, axis);
  }
  return varying->count > count;
}

// Above 0 if both are lists and the second has a later form; below 0 if the first has.
static int compare_forms(const Value *a, const Value *b) {
  return tf_list(a) && tf_list(b) ? (int)tf_list_form(tf_list(b)) - (int)tf_list_form(tf_list(a)) : 0;
}

static bool widen_operands(Loop *loop, const Draft *draft, Values next) {
  Arena *arena = draft->builder->arena;
  bool has_changed = false;
  for (int i = 0; i < next.count; i++) {
    Operand *operand = &loop->operands[i];
    Value *current = draft->arguments.at[i];
    if (compare_forms(current, next.at[i]) < 0)
      next.at[i] = tf_conformed_list(draft->builder, next.at[i], current, listed_values(draft->inner));
    if (operand->motion == INVARIANT || compare_forms(current, next.at[i]) || has_no_type(current)) continue;
    Values parts = tf_parts(arena, next.at[i]);
    for (int j = 0; j < parts.count; j++)
      has_changed |= widen(arena, &operand->types[j], &operand->varying_axes[j], &parts.at[j]->type);
  }
  return has_changed;
}

static bool conform_lists(Loop *loop, const Draft *draft, Values next) {
  Builder *builder = loop->control.import->builder;
  Values initial = loop->control.operands;
  bool has_changed = false;
  for (int i = 0; i < next.count; i++) {
    if (compare_forms(initial.at[i], next.at[i]) <= 0) continue;
    start_as(loop, i, tf_conformed_list(builder, initial.at[i], next.at[i], listed_values(draft->outer)));
    has_changed = true;
  }
  return has_changed;
}

// The items [steps, batch, ...] of a list that the loop only reads, if their batch size is free; else NULL.
static Value *sequence_with_free_batch(const Loop *loop) {
  for (int i = 0; i < loop->control.operands.count; i++) {
    const TensorList *list = tf_list(loop->control.operands.at[i]);
    if (!list || tf_list_form(list) != UNIFORM || loop->operands[i].motion != INVARIANT) continue;
    if (list->items->type.rank > 2 && !dim_is_known(list->items->type.dims[1])) return list->items;
  }
  return NULL;
}

static bool has_rows(const Value *value, Dim count) {
  return value->type.rank > 0 && dim_equal(value->type.dims[0], count);
}

static bool changes_free_rows(const Value *current, const Value *next) {
  if (tf_carrier(current) || current->type.rank <= 0 || next->type.rank != current->type.rank) return false;
  return !dim_is_known(current->type.dims[0]) && !has_rows(next, current->type.dims[0]);
}

// A recurrent layer's initial state may be an input, and then nothing says that it has the sequence's batch size. It
// is held to that size if the body only broadcasts the one against the other, which a trial shows.
static bool share_batch(Loop *loop, const Draft *draft, Values next) {
  Builder *builder = loop->control.import->builder;
  Value *sequence = sequence_with_free_batch(loop);
  if (!sequence) return false;
  Loop trial = *loop;
  trial.control.operands = values_copy(builder->arena, loop->control.operands);
  trial.operands = arena_copy(builder->arena, loop->operands, (size_t)next.count * sizeof(Operand));
  LIST(int) held = {0};
  for (int i = 0; i < next.count; i++) {
    if (!changes_free_rows(draft->arguments.at[i], next.at[i]) || has_rows(next.at[i], sequence->type.dims[1]))
      continue;
    Value *state = trial.control.operands.at[i];
    start_as(&trial, i,
             reshape_by_sizes(builder, state, VALUES(size_of(builder, sequence, 1), sizes_from(builder, state, 1))));
    APPEND(builder->arena, held, i);
  }
  if (!held.count) return false;
  Draft turn = draft_turn(&trial);
  next = run_body(&trial, &turn);
  for (int i = 0; i < held.count; i++) {
    if (!has_rows(next.at[held.at[i]], sequence->type.dims[1])) return false;
  }
  *loop = trial;
  return true;
}

// Only the last draft's nodes stay on the record of the file's nodes.
static Values settle_body(Loop *loop, Draft *draft) {
  FileNodes *record = loop->control.import->builder->pass->file_nodes;
  int recorded = record ? record->list.count : 0;
  for (int typed_rounds = 0;;) {
    if (record) record->list.count = recorded;
    *draft = draft_turn(loop);
    Values next = run_body(loop, draft);
    if (find_invariants(loop, draft->arguments, next)) continue;
    int drafted = record ? record->list.count : 0;
    if (typed_rounds++ == 0 && share_batch(loop, draft, next)) continue;
    if (record) record->list.count = drafted;
    if (!widen_operands(loop, draft, next) && !conform_lists(loop, draft, next)) return next;
  }
}

static const Graph *test_graph(const Loop *loop) {
  Draft draft = draft_turn(loop);
  Values results = tf_run_block(&loop->control, draft.builder, loop->test, draft.arguments);
  require(loop->test->results.count == 1, "its condition has %d results", loop->test->results.count);
  for (int i = 1; i < results.count; i++) {
    require_supported(results.at[results.count - i] == draft.arguments.at[draft.arguments.count - i],
                      "assigning a variable in its condition is not supported");
  }
  return finish_inner_graph(draft.builder->arena, listed_values(draft.inner),
                            VALUES(tf_truth_of(&loop->control, draft.builder, results.at[0])));
}

static const Graph *body_graph(const Loop *loop, const Draft *draft, Values next) {
  Arena *arena = draft->builder->arena;
  ValueList outputs = {0};
  for (int i = 0; i < next.count; i++) {
    Values parts = tf_parts(arena, next.at[i]);
    for (int j = 0; j < parts.count; j++) {
      if (loop->operands[i].motion != INVARIANT || !parts.at[j]->is_constant) APPEND(arena, outputs, parts.at[j]);
    }
  }
  return finish_inner_graph(arena, listed_values(draft->inner), listed_values(outputs));
}

static int computed_part_count(Arena *arena, Value *value) {
  Values parts = tf_parts(arena, value);
  int count = 0;
  for (int i = 0; i < parts.count; i++) count += !parts.at[i]->is_constant;
  return count;
}

Value *tf_read_while(Import *import) {
  Builder *builder = import->builder;
  Loop loop = {tf_begin_control(import), tf_block_attribute(import, "cond", 0), tf_block_attribute(import, "body", 1)};
  Values initial = loop.control.operands;
  require(loop.body->results.count <= import->inputs.count, "its body gives more values than it takes");
  loop.operands = NEW_ARRAY(import->arena, Operand, initial.count);
  for (int i = 0; i < initial.count; i++)
    start_as(&loop, i, i < loop.body->results.count ? tf_any_input(import, i) : initial.at[i]);

  Draft draft;
  Values next = settle_body(&loop, &draft);
  initial = loop.control.operands;
  Node request = {OP_WHILE, .inputs = listed_values(draft.outer)};
  request.graphs[1] = body_graph(&loop, &draft, next);
  request.graphs[0] = test_graph(&loop);
  Values parts = request.inputs.count ? tuple_members(builder, build_node(builder, &request)) : request.inputs;
  Values results = values_copy(import->arena, initial);
  for (int i = 0; i < results.count; i++) {
    if (loop.operands[i].motion == INVARIANT) {
      parts = values_from(parts, computed_part_count(import->arena, initial.at[i]));
    } else {
      results.at[i] = tf_take_parts(builder, &parts, initial.at[i]);
    }
  }
  return tf_end_control(&loop.control, results);
}
