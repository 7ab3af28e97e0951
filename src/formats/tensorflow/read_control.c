// Calls, branches, and what they share with loops.
#include "formats/tensorflow/control.h"

static const Block *named_block(Import *import, const Message *function) {
  require(function, "it names no function");
  return tf_function_block(import->scope->invocation->reader, get_bytes(function, TF_NAME_ATTR_LIST__NAME));
}

const Block *tf_block_attribute(Import *import, const char *name, int position) {
  if (import->operation->blocks[position]) return import->operation->blocks[position];
  return named_block(import, get_message(tf_attribute(import, name), TF_ATTR_VALUE__FUNC));
}

static Values any_inputs(const Import *import) {
  Values inputs = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = tf_any_input(import, i);
  return inputs;
}

static Value *read_call(Import *import) {
  Reader *reader = import->scope->invocation->reader;
  Slice op_name = slice_of_text(import->operation->op_name);
  const Block *block =
      map_get(&reader->functions, op_name) ? tf_function_block(reader, op_name) : tf_block_attribute(import, "f", 0);
  Values results = tf_read_block(import->scope, import->builder, block, any_inputs(import));
  return results.count ? build_tuple(import->builder, results) : NULL;
}

// ---- Inner graphs

Control tf_begin_control(Import *import) {
  Arena *arena = import->arena;
  Control control = {import};
  ValueList contents = {0};
  Map seen = {.arena = arena};
  for (int i = 0; i < import->inputs.count; i++) {
    Resource *resource = tf_resource(import->inputs.at[i]);
    if (!resource || !resource->is_variable || map_get(&seen, SLICE_OF(resource))) continue;
    map_put(&seen, SLICE_OF(resource), resource);
    Value *content = tf_variable_content(import->scope->invocation, resource);
    if (!content || resource->builder != import->builder) continue;
    APPEND(arena, control.variables, resource);
    APPEND(arena, contents, content);
  }
  control.operands = values_join(arena, import->inputs, listed_values(contents));
  return control;
}

// The variables take their values from the end of the list.
static void set_variables(const Control *control, const Builder *builder, Values values) {
  for (int i = 0; i < control->variables.count; i++) {
    control->variables.at[i]->content = values.at[values.count - control->variables.count + i];
    control->variables.at[i]->builder = builder;
  }
}

Values tf_run_block(const Control *control, Builder *builder, const Block *block, Values arguments) {
  set_variables(control, builder, arguments);
  arguments.count -= control->variables.count;
  Values results = tf_read_block(control->import->scope, builder, block, arguments);
  Values contents = values_new(builder->arena, control->variables.count);
  for (int i = 0; i < contents.count; i++) contents.at[i] = control->variables.at[i]->content;
  return values_join(builder->arena, results, contents);
}

Value *tf_end_control(const Control *control, Values results) {
  set_variables(control, control->import->builder, results);
  results.count -= control->variables.count;
  return results.count ? build_tuple(control->import->builder, results) : NULL;
}

Draft tf_begin_draft(const Builder *outer, int count) {
  return (Draft){builder_nested(outer), .arguments = values_new(outer->arena, count)};
}

void tf_pass_in(Draft *draft, int position, Value *value, const Type *types) {
  Arena *arena = draft->builder->arena;
  Values parts = tf_parts(arena, value);
  for (int i = 0; i < parts.count; i++) {
    Value *outer = parts.at[i];
    if (outer->is_constant && !types) continue;
    parts.at[i] = value_new(arena, types ? &types[i] : &outer->type, types ? NULL : outer->name);
    if (!types) parts.at[i]->contents = outer->contents;
    APPEND(arena, draft->outer, outer);
    APPEND(arena, draft->inner, parts.at[i]);
  }
  draft->arguments.at[position] = tf_with_parts(draft->builder, value, parts.at);
}

static void append_parts(Arena *arena, ValueList *list, Value *value) {
  Values parts = tf_parts(arena, value);
  for (int i = 0; i < parts.count; i++) APPEND(arena, *list, parts.at[i]);
}

Value *tf_take_parts(Builder *builder, Values *parts, Value *model) {
  Value *value = tf_with_parts(builder, model, parts->at);
  *parts = values_from(*parts, tf_parts(builder->arena, model).count);
  return value;
}

void tf_require_alike(const Value *a, const Value *b) {
  if (has_no_type(a) || has_no_type(b)) return;
  require_supported(tf_resource(a) == tf_resource(b), "choosing a resource by the data is not supported");
  require(!tf_list(a) == !tf_list(b), "a value is a list on one path and a tensor on another");
}

// The Switch of TensorFlow 1 once took a vector of one for a scalar.
Value *tf_truth_of(const Control *control, Builder *builder, Value *x) {
  require(!tf_carrier(x), "its condition is not a tensor");
  if (has_no_type(x)) return x;
  bool is_of_switches = control->import->operation->blocks[0];
  if (x->type.rank > 0 && !is_of_switches) x = product_of_sizes(builder, x, 0, rank_of(x));
  return cast(builder, as_scalar(builder, x), DTYPE_BOOL);
}

// ---- Branches

typedef struct {
  Control control;
  LIST(const Block *) blocks;
  bool is_numbered; // the first operand is the number of a block, not a condition
} Branches;

static Values choose(const Branches *branches, Builder *builder, int first, Values operands);

// The constant that both branches give, or the operand that both hand back as it came; NULL if there is none.
static Value *common_result(const Draft drafts[2], Values operands, Value *a, const Value *b) {
  if (a->is_constant && b->is_constant && a->fingerprint == b->fingerprint) return a;
  for (int i = 0; i < operands.count; i++) {
    if (drafts[0].arguments.at[i] == a && drafts[1].arguments.at[i] == b) return operands.at[i];
  }
  return NULL;
}

// Makes the two values of one form. Returns false if the branches need not give them.
static bool match_results(const Draft drafts[2], Value **a, Value **b) {
  tf_require_alike(*a, *b);
  if (tf_list(*a) && tf_list(*b)) {
    *a = tf_conformed_list(drafts[0].builder, *a, *b, listed_values(drafts[0].inner));
    *b = tf_conformed_list(drafts[1].builder, *b, *a, listed_values(drafts[1].inner));
    *a = tf_conformed_list(drafts[0].builder, *a, *b, (Values){0});
  }
  return !tf_resource(*a);
}

static Values build_branches(const Branches *branches, Builder *builder, int first, Value *condition, Values operands) {
  Arena *arena = builder->arena;
  Draft drafts[2];
  for (int side = 0; side < 2; side++) {
    drafts[side] = tf_begin_draft(builder, operands.count);
    bool needs_selector = first + 2 < branches->blocks.count;
    for (int i = !needs_selector; i < operands.count; i++) tf_pass_in(&drafts[side], i, operands.at[i], NULL);
  }
  Values taken = tf_run_block(&branches->control, drafts[0].builder, branches->blocks.at[first],
                              values_from(drafts[0].arguments, 1));
  Values other = choose(branches, drafts[1].builder, first + 1, drafts[1].arguments);
  require(taken.count == other.count, "its branches have different numbers of results");

  Values results = values_new(arena, taken.count);
  ValueList outputs[2] = {0};
  for (int i = 0; i < results.count; i++) {
    results.at[i] = common_result(drafts, operands, taken.at[i], other.at[i]);
    if (!results.at[i] && !match_results(drafts, &taken.at[i], &other.at[i])) results.at[i] = taken.at[i];
    if (results.at[i]) continue;
    append_parts(arena, &outputs[0], taken.at[i]);
    append_parts(arena, &outputs[1], other.at[i]);
  }
  if (!outputs[0].count) return results;
  Node request = {OP_IF, .inputs = values_join(arena, VALUES(condition), listed_values(drafts[0].outer))};
  for (int side = 0; side < 2; side++)
    request.graphs[side] = finish_inner_graph(arena, listed_values(drafts[side].inner), listed_values(outputs[side]));
  Values parts = tuple_members(builder, build_node(builder, &request));
  for (int i = 0; i < results.count; i++) {
    if (!results.at[i]) results.at[i] = tf_take_parts(builder, &parts, taken.at[i]);
  }
  return results;
}

// Runs one of the blocks from `first` on. The last takes whatever the others leave.
static Values choose(const Branches *branches, Builder *builder, int first, Values operands) {
  for (; first < branches->blocks.count - 1; first++) {
    Value *selector = operands.at[0];
    Value *condition = branches->is_numbered ? as_scalar(builder, with_number(builder, OP_EQUAL, selector, first))
                                             : tf_truth_of(&branches->control, builder, selector);
    double is_taken = 0;
    if (!constant_scalar(condition, &is_taken)) return build_branches(branches, builder, first, condition, operands);
    if (is_taken != 0) break;
  }
  return tf_run_block(&branches->control, builder, branches->blocks.at[first], values_from(operands, 1));
}

static Value *read_branches(Import *import, Branches *branches) {
  enum { MAX_BRANCHES = 64 };
  require_supported(branches->blocks.count > 0 && branches->blocks.count <= MAX_BRANCHES,
                    "it has no branches, or more than %d, which is not supported", MAX_BRANCHES);
  Value *selector = tf_input(import, 0);
  branches->control = tf_begin_control(import);
  branches->control.operands.at[0] = selector;
  return tf_end_control(&branches->control, choose(branches, import->builder, 0, branches->control.operands));
}

static Value *read_if(Import *import) {
  Branches branches = {0};
  APPEND(import->arena, branches.blocks, tf_block_attribute(import, "then_branch", 0));
  APPEND(import->arena, branches.blocks, tf_block_attribute(import, "else_branch", 1));
  return read_branches(import, &branches);
}

static Value *read_case(Import *import) {
  const Message *list = get_message(tf_attribute(import, "branches"), TF_ATTR_VALUE__LIST);
  Branches branches = {.is_numbered = true};
  for (int i = 0; i < field_count(list, TF_ATTR_VALUE_LIST_VALUE__FUNC); i++)
    APPEND(import->arena, branches.blocks,
           named_block(import, get_message_at(list, TF_ATTR_VALUE_LIST_VALUE__FUNC, i)));
  return read_branches(import, &branches);
}

// ---- Nodes that pass values on

static Value *read_identity(Import *import) { return tf_any_input(import, 0); }
static Value *read_identities(Import *import) {
  return import->inputs.count ? build_tuple(import->builder, any_inputs(import)) : NULL;
}

static Value *read_reference(Import *import) {
  require(import->inputs.count > 0, "it has too few inputs");
  return import->inputs.at[0];
}

// Checks and messages have no effect on the results.
static Value *read_ignoring_attributes(Import *import) {
  static const char *const names[] = {"message", "first_n", "summarize", "output_stream", "end", "shape"};
  for (int i = 0; i < COUNT_OF(names); i++) tf_ignore(import, names[i]);
  return import->output_count ? read_identity(import) : NULL;
}

enum { OF_REFERENCE = 1 };

static Value *read_frame_part(Import *import) {
  require(import->operation->is_enclosed, "it is no part of a whole loop, or of two branches that a Merge joins");
  tf_ignore(import, "frame_name");
  tf_ignore(import, "is_constant");
  Value *value = import->row->form == OF_REFERENCE ? read_reference(import) : read_identity(import);
  return strstr(import->row->name, "Switch") ? build_tuple(import->builder, VALUES(value, value)) : value;
}

static Value *read_merge(Import *import) {
  return import->inputs.count == 1 && !import->operation->back_edge.from ? read_identity(import)
                                                                         : read_frame_part(import);
}

static Value *read_unfed_input(Import *import) { fail("it is needed, but is not among the inputs"); }

const OperatorReader tf_control_readers[] = {
    {"PartitionedCall", read_call, .inlines = true},
    {"StatefulPartitionedCall", read_call, .inlines = true},
    {"If", read_if, OP_IF},
    {"StatelessIf", read_if, OP_IF},
    {"Case", read_case, OP_IF},
    {"StatelessCase", read_case, OP_IF},
    {"While", tf_read_while, OP_WHILE},
    {"StatelessWhile", tf_read_while, OP_WHILE},
    {"Switch", read_frame_part},
    {"RefSwitch", read_frame_part, .form = OF_REFERENCE},
    {"Enter", read_frame_part},
    {"RefEnter", read_frame_part, .form = OF_REFERENCE},
    {"Exit", read_frame_part},
    {"NextIteration", read_frame_part},
    {"LoopCond", read_frame_part},
    {"Merge", read_merge},
    {"Identity", read_identity},
    {"IdentityN", read_identities},
    {"RefIdentity", read_reference},
    {"Snapshot", read_identity},
    {"StopGradient", read_identity},
    {"GuaranteeConst", read_identity},
    {"DeepCopy", read_identity},
    {"PreventGradient", read_ignoring_attributes},
    {"CheckNumerics", read_ignoring_attributes},
    {"CheckNumericsV2", read_ignoring_attributes},
    {"Print", read_ignoring_attributes},
    {"PrintV2", read_ignoring_attributes},
    {"Assert", read_ignoring_attributes},
    {"NoOp", read_ignoring_attributes},
    {"ControlTrigger", read_ignoring_attributes},
    {"PlaceholderWithDefault", read_ignoring_attributes},
    {"Placeholder", read_unfed_input},
    {"PlaceholderV2", read_unfed_input},
    {"IteratorGetNext", read_unfed_input},
    {"QueueDequeueV2", read_unfed_input},
    {"QueueDequeueManyV2", read_unfed_input},
    {"QueueDequeueUpToV2", read_unfed_input},
    {0},
};
