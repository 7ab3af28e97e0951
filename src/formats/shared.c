#include "formats/shared.h"

#include "ops/slabs.h"

void count_operator(Model *model, Map *index, const char *name) {
  const int *position = map_get(index, slice_of_text(name));
  if (!position) {
    position = arena_copy(index->arena, &model->operators.count, sizeof(int));
    map_put(index, slice_of_text(name), position);
    APPEND(index->arena, model->operators, (OperatorCount){name, 0});
  }
  model->operators.at[*position].count++;
}

Value *new_model_input(Arena *arena, const Source *source, const char *name, Type declared) {
  const Type *chosen = map_get(&source->input_types, slice_of_text(name));
  Type least = declared;
  for (int axis = 0; axis < least.rank; axis++) {
    if (!dim_is_known(least.dims[axis])) least.dims[axis] = dim_of(1);
  }
  if (type_is_static(&least)) type_count(&least);
  return value_new(arena, chosen ? chosen : &declared, name);
}

void require_shallow(int depth) {
  require_within_limit(depth <= MAX_GRAPH_DEPTH, "graphs and calls are nested more than %d deep, or call themselves",
                       MAX_GRAPH_DEPTH);
  require_stack_room();
}

void count_inlined_nodes(int *total, int count) {
  require_within_limit(count <= MAX_INLINED_NODES - *total, "with its calls inlined, the model has more than %d nodes",
                       MAX_INLINED_NODES);
  *total += count;
}

typedef struct {
  Builder *builder;
  Value *(*read)(void *context);
  void *context;
  int output_count;
  Values outputs;
} Attempt;

static void try_reading(void *argument) {
  Attempt *trial = argument;
  trial->outputs = tuple_members(trial->builder, trial->read(trial->context));
  require(trial->outputs.count >= trial->output_count, "only the first %d of its outputs can be computed",
          trial->outputs.count);
}

FileNode *file_node_begin(Builder *builder, Origin origin, Values inputs) {
  Arena *arena = builder->arena;
  FileNode *node = NEW(arena, FileNode);
  *node = (FileNode){arena_copy(arena, &origin, sizeof origin), values_copy(arena, inputs), .scope = builder};
  FileNodes *record = builder->pass->file_nodes;
  if (!record) return node;
  APPEND(arena, record->list, node);
  node->parent = record->open;
  record->open = node;
  return node;
}

void file_node_end(Builder *builder, FileNode *node, Values outputs) {
  node->outputs = values_copy(builder->arena, outputs);
  if (builder->pass->file_nodes) builder->pass->file_nodes->open = node->parent;
}

static Values read_or_make_opaque(Builder *builder, Origin *own, Values inputs, int output_count,
                                  Value *(*read)(void *context), void *context) {
  Arena *arena = builder->arena;
  Values present = {values_new(arena, inputs.count).at, 0};
  bool follows_opaque = false;
  for (int i = 0; i < inputs.count; i++) {
    if (!inputs.at[i]) continue;
    present.at[present.count++] = inputs.at[i];
    follows_opaque |= inputs.at[i]->type.dtype == DTYPE_UNKNOWN;
  }
  int depth = builder->depth;
  builder->origin = own;
  if (!own->problem && !follows_opaque) {
    Attempt trial = {builder, read, context, output_count};
    const Failure *failure = failure_of(arena, try_reading, &trial);
    if (!failure) return trial.outputs;
    own->problem = failure->message;
    own->is_unsupported = failure->kind == FAILURE_UNSUPPORTED;
  }
  builder->depth = depth;
  builder->origin = own;
  Node request = {OP_OPAQUE, .inputs = present, .outputs = values_new(arena, output_count + !output_count)};
  for (int i = 0; i < request.outputs.count; i++)
    request.outputs.at[i] = value_new(arena, &(Type){.rank = UNRANKED}, NULL);
  return tuple_members(builder, build_node(builder, &request));
}

Values read_or_give_up(Builder *builder, Origin origin, Values inputs, int output_count, Value *(*read)(void *context),
                       void *context) {
  FileNode *node = file_node_begin(builder, origin, inputs);
  Values outputs = read_or_make_opaque(builder, (Origin *)node->origin, inputs, output_count, read, context);
  file_node_end(builder, node, (Values){outputs.at, output_count});
  return outputs;
}

static void find_problem(const Node *node, void *found) {
  const Origin **origin = found;
  if (!*origin && node->op == OP_OPAQUE && node->origin->problem) *origin = node->origin;
}

const char *first_unread_node(Arena *arena, const Model *model) {
  const Origin *unread = NULL;
  for (int i = 0; i < model->entries.count; i++) graph_visit(model->entries.at[i].graph, find_problem, &unread);
  return unread ? format_text(arena, "%s: %s", origin_text(arena, unread), unread->problem) : NULL;
}

static void describe_problem(const Node *node, void *context) {
  Buffer *problems = context;
  if (node->op != OP_OPAQUE || !node->origin->problem) return;
  buffer_print(problems, "%s%s: %s", problems->size ? "; " : "", origin_text(problems->arena, node->origin),
               node->origin->problem);
}

void require_no_opaque_nodes(Arena *arena, const Graph *graph) {
  Buffer problems = {.arena = arena};
  graph_visit(graph, describe_problem, &problems);
  require(!problems.size, "inside it, %s", problems.data);
}

const Graph *finish_inner_graph(Arena *arena, Values inputs, Values outputs) {
  const Graph *graph = graph_finish(arena, inputs, outputs);
  require_no_opaque_nodes(arena, graph);
  return graph;
}

Value *build_as_native(Builder *builder, const void *family, const void *native, Values operands, Definition define) {
  Arena *arena = builder->arena;
  Builder *draft = builder_new(&(Pass){.arena = arena});
  Values parameters = build_inputs_like(draft, operands);
  Values arguments = values_copy(arena, operands);
  for (int i = 0; i < operands.count; i++) {
    if (!operands.at[i]->is_constant) arguments.at[i] = parameters.at[i];
  }
  const Graph *graph = graph_finish(arena, parameters, VALUES(define(draft, arguments, native)));

  const Origin *outer = builder->origin;
  Origin origin = {outer ? outer->name : "", outer ? outer->op_name : "", .native = native, .family = family};
  builder->origin = arena_copy(arena, &origin, sizeof origin);
  Value *result = build_node(builder, &(Node){OP_COMPOSITE, .inputs = operands, .graphs = {graph}});
  builder->origin = outer;
  return result;
}

Value *loop_variable(Arena *arena, const Value *initial, const char *name) {
  Value *variable = value_new(arena, &initial->type, name);
  for (int axis = 0; axis < variable->type.rank; axis++) variable->type.dims[axis] = dim_unknown(arena);
  return variable;
}

static const void *produce_constant(Arena *scratch, const void *constant) {
  return constant_packed_bytes(scratch, constant);
}

static Slice produce_constant_part(Arena *scratch, const void *constant, size_t offset) {
  return constant_part(scratch, constant, offset);
}

Payload constant_payload(const Value *constant) {
  bool is_packed = dtype_bits(constant->type.dtype) < 8;
  return (Payload){packed_size(&constant->type), produce_constant, constant, is_packed ? NULL : produce_constant_part};
}
