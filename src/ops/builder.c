#include "ops/builder.h"

#include "base/numbers.h"
#include "base/system.h"
#include "ops/compose.h"
#include "ops/constant.h"

enum {
  FREE_GROWTH_BYTES = 1024,
  FREE_INDEX_BYTES = 32 * 1024, // inference needs the sizes of a split, however many parts it has
};

Builder *builder_new(Pass *pass) {
  Builder *builder = NEW(pass->arena, Builder);
  *builder = (Builder){.pass = pass, .arena = pass->arena, .built = {.arena = pass->arena}};
  return builder;
}

Builder *builder_nested(const Builder *outer) {
  Builder *builder = builder_new(outer->pass);
  builder->origin = outer->origin;
  builder->depth = outer->depth + 1;
  return builder;
}

Value *build_tuple(Builder *builder, Values members) {
  if (members.count == 1 && members.at[0]) return members.at[0];
  Value *tuple = NEW(builder->arena, Value);
  tuple->members = values_copy(builder->arena, members);
  return tuple;
}

Values tuple_members(Builder *builder, Value *value) {
  return value->members.at ? value->members : values_copy(builder->arena, VALUES(value));
}

Values editable_members(Builder *builder, Value *value) {
  return values_copy(builder->arena, tuple_members(builder, value));
}

// tuple_members() for as long as the variable lasts.
static Values members_of(Value **value) { return (*value)->members.at ? (*value)->members : (Values){value, 1}; }

// Folding must not blow up a splat or undo a compression.
static bool is_worth_folding(const Node *node, int64_t operand_bytes, int64_t largest_operand) {
  int64_t bytes = 0;
  for (int i = 0; i < node->outputs.count; i++) bytes += type_bytes(&node->outputs.at[i]->type);
  if (node->op == OP_DEQUANTIZE || node->op == OP_DEQUANTIZE_BLOCKS) return false;
  if (bytes - largest_operand > MAX_FOLDED_GROWTH_BYTES) return false; // joining a constant to itself doubles it
  bool may_give_sizes = output_type(node)->rank == 1 && dtype_in(output_type(node)->dtype, INDEX_TYPES);
  return bytes <= operand_bytes || bytes <= (may_give_sizes ? FREE_INDEX_BYTES : FREE_GROWTH_BYTES);
}

static bool should_fold(const Builder *builder, const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && !node->inputs.at[i]->is_constant) return false;
  }
  if (!node_can_evaluate(node) || node_allocates(node)) return false;
  int64_t operand_bytes = 0;
  int64_t largest_operand = 0;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    int64_t bytes = input ? type_bytes(&input->type) : 0;
    operand_bytes += bytes;
    largest_operand = max64(largest_operand, bytes);
  }
  for (int i = 0; i < node->outputs.count; i++) {
    if (!type_is_static(&node->outputs.at[i]->type)) return false;
  }
  return builder->pass->folds_everything || is_worth_folding(node, operand_bytes, largest_operand);
}

// A reader keeps apart what it makes of equal weights, since training will make them differ.
static bool counts_by_content(const Builder *builder, const Value *value) {
  if (!value || !value->is_constant || value->is_trainable) return false;
  bool may_be_weight = dtype_in(value->type.dtype, FLOATS) && value->type.rank && (value->name || value->producer);
  return !may_be_weight || !builder->pass->file_nodes;
}

static uint64_t node_identity(const Builder *builder, const Node *node) {
  uint64_t hash = hash_number(attributes_hash(&node->attributes), node->op);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    hash = hash_number(hash, counts_by_content(builder, input) ? input->fingerprint : (uintptr_t)input);
  }
  bool is_unique = node->op == OP_OPAQUE || node->graphs[0];
  return hash_number(hash, is_unique ? (uintptr_t)node : (uint64_t)node->outputs.count);
}

static void check_replacement(Builder *builder, const Node *node, Values members) {
  require(members.count == node->outputs.count, "internal error: a rewrite changed the number of outputs");
  for (int i = 0; i < members.count; i++) {
    const Type *old = &node->outputs.at[i]->type;
    const Type *new = &members.at[i]->type;
    require(old->dtype == new->dtype &&quantization_equal(old->quantization, new->quantization) &&
                shapes_compatible(old, new),
            "internal error: a rewrite of %s turned %s into %s", operators[node->op]->name,
            type_text(builder->arena, old), type_text(builder->arena, new));
  }
}

// A rewrite that computes sizes at run time can lose track of them, though they have not changed.
static void keep_known_sizes(const Builder *builder, const Node *node, Values replacements) {
  for (int i = 0; i < replacements.count; i++) {
    Type *type = &replacements.at[i]->type;
    const Type *old = &node->outputs.at[i]->type;
    if (builder->pass->folds_everything || replacements.at[i]->uses || type->rank != old->rank) continue;
    for (int axis = 0; axis < type->rank; axis++) {
      if (!dim_is_known(type->dims[axis])) type->dims[axis] = old->dims[axis];
    }
  }
}

static Value *apply_rule(Builder *builder, const Node *node) {
  if (!builder->pass->rule) return NULL;
  builder->depth++;
  Value *replacement = builder->pass->rule(builder, node);
  builder->depth--;
  if (!replacement) return NULL;
  check_replacement(builder, node, members_of(&replacement));
  keep_known_sizes(builder, node, members_of(&replacement));
  return replacement;
}

static Value *settle(Builder *builder, Node *node) {
  if (should_fold(builder, node)) {
    const Node *earlier = node->inputs.at[0]->producer;
    bool may_cancel = node->op == OP_TRANSPOSE && earlier && earlier->op == OP_TRANSPOSE;
    if (may_cancel) { // a weight that goes back to its layout is the file's own bytes again
      Axes both = permutation_compose(earlier->attributes.axes, node->attributes.axes);
      if (permutation_is_identity(both)) return earlier->inputs.at[0];
      return build(builder, OP_TRANSPOSE, ATTRIBUTES(.axes = both), earlier->inputs);
    }
    constant_fold(builder->arena, node);
    return build_tuple(builder, node->outputs);
  }
  Value *result = propagate_contents(builder->arena, node);
  if (!result) result = apply_rule(builder, node);
  return result ? result : build_tuple(builder, node->outputs);
}

static Value *built_before(const Builder *builder, uint64_t identity) {
  return map_get(&builder->built, SLICE_OF(identity));
}

// Sizes and indices are plain integers, even where a file gives them a scale.
static void drop_scales_of_parameters(Builder *builder, Node *request) {
  for (int i = 0; i < request->inputs.count && !request->graphs[0] && request->op != OP_OPAQUE; i++) {
    Value *input = request->inputs.at[i];
    if (!input || !input->type.quantization || !dtype_in(input->type.dtype, INDEX_TYPES) || is_data_operand(request, i))
      continue;
    request->inputs = values_copy(builder->arena, request->inputs);
    request->inputs.at[i] = retype(builder, input, NULL);
  }
}

// Changes the request.
static Value *build_request(Builder *builder, Node *request) {
  require_within_limit(++builder->pass->node_count <= MAX_NODES_IN_PASS, "the model grows past the limit of %d nodes",
                       MAX_NODES_IN_PASS);
  require_stack_room();
  require_within_limit(builder->depth <= MAX_BUILD_DEPTH, "graphs or rewrites are nested more than %d deep",
                       MAX_BUILD_DEPTH);
  request->origin = builder->origin;
  drop_scales_of_parameters(builder, request);
  Value *result = request->graphs[0] ? specialize_control(builder, request) : NULL;
  // A rule may ask for a split once for each of its parts, and inferring it costs as much as all of them.
  if (!result && request->op == OP_SPLIT) result = built_before(builder, node_identity(builder, request));
  if (result) return result;

  Node *node = node_infer(builder->arena, request);
  uint64_t identity = node_identity(builder, node);
  result = built_before(builder, identity);
  if (result) return result;
  result = settle(builder, node);
  map_put(&builder->built, SLICE_OF(identity), result);
  return result;
}

Value *build_node(Builder *builder, const Node *request) { return build_like(builder, request, request->inputs); }

Value *build(Builder *builder, Op op, const Attributes *attributes, Values inputs) {
  static const Attributes defaults;
  return build_request(builder,
                       &(Node){.op = op, .attributes = *(attributes ? attributes : &defaults), .inputs = inputs});
}

Value *build_like(Builder *builder, const Node *node, Values inputs) {
  Node request = *node;
  request.inputs = inputs;
  return build_request(builder, &request);
}

Value *build_changed(Builder *builder, const Node *node, const Attributes *attributes, Values inputs) {
  Node request = *node;
  request.attributes = *attributes;
  request.inputs = inputs;
  return build_request(builder, &request);
}

Value *build_with_input(Builder *builder, const Node *node, int index, Value *input) {
  int missing = index + 1 - node->inputs.count;
  Values inputs = values_join(builder->arena, node->inputs, values_new(builder->arena, missing > 0 ? missing : 0));
  inputs.at[index] = input;
  return build_like(builder, node, inputs);
}

static Values mapped_values(Builder *builder, Values old, Value *const *built) {
  Values mapped = values_copy(builder->arena, old);
  for (int i = 0; i < old.count; i++) {
    if (old.at[i] && !old.at[i]->is_constant) mapped.at[i] = built[old.at[i]->index];
  }
  return mapped;
}

static bool differ_in_sign(const Type *signed_codes, const Type *unsigned_codes) {
  const Quantization *from = signed_codes->quantization;
  const Quantization *to = unsigned_codes->quantization;
  return signed_codes->dtype == DTYPE_INT8 && unsigned_codes->dtype == DTYPE_UINT8 && !is_per_axis(from) &&
         from->scales[0] == to->scales[0] && from->zero_points[0] - INT8_MIN == to->zero_points[0];
}

// The value that this one is in another layout, or as codes of the other sign; NULL if there is none.
static Value *earlier_form(const Value *value) {
  const Node *producer = value->producer;
  if (!producer) return NULL;
  if (producer->op == OP_TRANSPOSE || op_has(producer->op, VIEW)) return producer->inputs.at[0];
  const Node *decoding = producer->op == OP_QUANTIZE ? producer_of(producer->inputs.at[0], OP_DEQUANTIZE) : NULL;
  return decoding && differ_in_sign(input_type(decoding, 0), &value->type) ? decoding->inputs.at[0] : NULL;
}

// The name goes through changes of form, which a later pass may remove.
static void pass_name_on(Value *value, const char *name) {
  for (; value && !value->name && !value->is_constant; value = earlier_form(value)) value->name = name;
}

static void map_values(Values old, Values replacements, Value **built) {
  for (int i = 0; i < old.count; i++) {
    Value *replacement = replacements.at[i];
    built[old.at[i]->index] = replacement;
    if (replacement->is_constant) continue;
    replacement->uses += old.at[i]->uses;
    if (old.at[i]->name) pass_name_on(replacement, old.at[i]->name);
  }
}

void with_origin(Builder *builder, void (*body)(void *), void *context) {
  const Origin *outer = builder->origin;
  Failure *failure = attempt(body, context);
  const Origin *culprit = builder->origin;
  builder->origin = outer;
  if (failure) raise_at(failure, culprit);
}

typedef struct {
  Builder *builder;
  const Graph *graph;
  Value **built;
} Copy;

static void copy_nodes(void *context) {
  const Copy *copy = context;
  Builder *builder = copy->builder;
  for (int i = 0; i < copy->graph->nodes.count; i++) {
    const Node *node = copy->graph->nodes.at[i];
    builder->origin = node->origin;
    Values inputs = mapped_values(builder, node->inputs, copy->built);
    Value *result = (builder->pass->copy ? builder->pass->copy : build_like)(builder, node, inputs);
    map_values(node->outputs, members_of(&result), copy->built);
  }
}

Values build_graph(Builder *builder, const Graph *graph, Values arguments) {
  require(arguments.count == graph->inputs.count, "a graph with %d inputs is given %d", graph->inputs.count,
          arguments.count);
  Copy copy = {builder, graph, NEW_ARRAY(builder->arena, Value *, graph->value_count)};
  map_values(graph->inputs, arguments, copy.built);
  with_origin(builder, copy_nodes, &copy);
  return mapped_values(builder, graph->outputs, copy.built);
}

Values build_inputs_like(Builder *builder, Values models) {
  Values inputs = values_new(builder->arena, models.count);
  for (int i = 0; i < models.count; i++) {
    inputs.at[i] = value_new(builder->arena, &models.at[i]->type, models.at[i]->name);
  }
  return inputs;
}

Graph *rebuild_graph(Pass *pass, const Graph *graph, Values models) {
  Builder *builder = builder_new(pass);
  Values inputs = build_inputs_like(builder, models);
  return graph_finish(pass->arena, inputs, build_graph(builder, graph, inputs));
}

typedef struct {
  const Pass *pass;
  const Graph *graph;
  bool has_work;
} Survey;

// What a rule builds here is thrown away. A branch or a loop may simplify with no rule, so it counts as work.
static void survey_nodes(void *context) {
  Survey *survey = context;
  Pass trial = {.arena = survey->pass->arena, .context = survey->pass->context};
  Builder *builder = builder_new(&trial);
  for (int i = 0; i < survey->graph->nodes.count; i++) {
    const Node *node = survey->graph->nodes.at[i];
    builder->origin = node->origin;
    if (node->graphs[0] || survey->pass->rule(builder, node) || trial.node_count) return;
  }
  survey->has_work = false;
}

const Graph *apply_pass(Pass *pass, const Graph *graph) {
  Survey survey = {pass, graph, true};
  attempt_in(pass->arena, survey_nodes, &survey); // a failure comes again, with its place
  return survey.has_work ? rebuild_graph(pass, graph, graph->inputs) : graph;
}

const Node *producer_of(const Value *value, Op op) {
  const Node *producer = live_producer(value);
  return producer && producer->op == op && !node_computes_on_codes(producer) ? producer : NULL;
}

const Node *sole_producer(const Value *value, Op op) { return value->uses <= 1 ? producer_of(value, op) : NULL; }
