// Which tensors are a graph's inputs and outputs, and what types the inputs have.
#include "formats/tensorflow/reader.h"

enum { MAX_CANDIDATES = 12 };

static bool op_starts_with(const Operation *operation, const char *prefix) {
  return slice_starts_with(slice_of_text(operation->op_name), prefix);
}

static bool op_is_among(const Operation *operation, const char *const *names) {
  while (*names && !tf_is(operation, *names)) names++;
  return *names;
}

#define OP_IS_AMONG(operation, ...) op_is_among(operation, (const char *const[]){__VA_ARGS__, NULL})

// ---- Inference

// What a dataset or a queue would supply is an input too.
static bool takes_data_in(const Operation *operation) {
  return OP_IS_AMONG(operation, "Placeholder", "PlaceholderV2", "IteratorGetNext") ||
         op_starts_with(operation, "QueueDequeue");
}

// Keras's switch for training is no input that a user of the model would want, and neither is a saver's file name.
static bool is_optional_input(const Operation *operation) {
  const Message *dtype = own_attribute(operation->node, "dtype");
  return tf_is(operation, "PlaceholderWithDefault") && tf_is(tf_data_input(operation, 0).from, "Const") &&
         !strstr(operation->name, "keras_learning_phase") &&
         !(get_int(dtype, TF_ATTR_VALUE__TYPE) == TF_TYPE(STRING) && strncmp(operation->name, "save", 4) == 0);
}

static bool is_source(void *unused, Edge edge) { return takes_data_in(edge.from) || is_optional_input(edge.from); }

static void add_terminal(Arena *arena, Terminals *terminals, Edge edge) {
  const char *name = tf_edge_name(arena, edge);
  APPEND(arena, *terminals, (Terminal){name, name});
}

static bool mark_if_source(void *marks, Edge edge) {
  if (!is_source(NULL, edge)) return false;
  map_put(marks, SLICE_OF(edge), edge.from);
  return true;
}

// In the order of the file.
static Terminals inputs_needed_by(Arena *arena, const Body *body, Edges outputs) {
  Map needed = {.arena = arena};
  tf_walk(arena, outputs, mark_if_source, &needed);
  Terminals inputs = {0};
  for (int i = 0; i < body->operations.count; i++) {
    for (Edge edge = {body->operations.at[i], 0}; edge.output < edge.from->output_count; edge.output++) {
      if (tf_is_listed(&needed, edge)) add_terminal(arena, &inputs, edge);
    }
  }
  return inputs;
}

static int declared_output_count(const Operation *operation) {
  if (!operation->definition || op_starts_with(operation, "FusedBatchNorm") || tf_is(operation, "Merge")) return 1;
  return tensor_count_of(operation->node, operation->definition, TF_OP_DEF__OUTPUT_ARG);
}

// What saves, initialises, trains or reports, and the loose ends of branches and lists, are no results.
static bool may_be_result(const Operation *operation) {
  const Operation *source = tf_data_input(operation, 0).from;
  if (tf_is(operation, "Identity") && tf_is(source, "Switch")) return false;
  if (is_source(NULL, (Edge){(Operation *)operation}) || (operation->row && operation->row->writes)) return false;
  return !OP_IS_AMONG(operation, "Switch", "Enter", "NextIteration", "TensorArrayV3", "VarHandleOp", "VariableV2") &&
         !strstr(operation->op_name, "Summary") && !strstr(operation->op_name, "Apply") &&
         !op_starts_with(operation, "Restore") && declared_output_count(operation) > 0;
}

static bool never(void *unused, Edge edge) { return false; }

// The operations that the inputs reach, or without any, those that a placeholder reaches.
static Map dependent_operations(Arena *arena, const Body *body, Map *fed) {
  Edges all = {0};
  for (int i = 0; i < body->operations.count; i++) APPEND(arena, all, (Edge){body->operations.at[i], CONTROL});
  Operations order = tf_walk(arena, all, never, NULL);
  Map dependent = {.arena = arena};
  for (int i = 0; i < order.count; i++) {
    for (int j = 0; j < order.at[i]->inputs.count; j++) {
      Edge edge = order.at[i]->inputs.at[j];
      bool is_fed = fed->count ? tf_is_listed(fed, edge) : is_source(NULL, edge);
      if (is_fed || map_get(&dependent, SLICE_OF(edge.from))) map_put(&dependent, SLICE_OF(order.at[i]), edge.from);
    }
  }
  return dependent;
}

// The results are the ends of the graph. Those that no input reaches, and a loop's leftovers, count only if they are
// all that there is.
static Terminals loose_ends(Arena *arena, const Body *body, Map *fed) {
  Map dependent = dependent_operations(arena, body, fed);
  Map used = {.arena = arena};
  for (int i = 0; i < body->operations.count; i++) {
    Edges inputs = body->operations.at[i]->inputs;
    for (int j = 0; j < inputs.count; j++) map_put(&used, SLICE_OF(inputs.at[j].from), inputs.at[j].from);
  }
  Terminals likely = {0};
  Terminals unlikely = {0};
  for (int i = 0; i < body->operations.count; i++) {
    Operation *operation = body->operations.at[i];
    if (map_get(&used, SLICE_OF(operation)) || !may_be_result(operation)) continue;
    bool is_likely = map_get(&dependent, SLICE_OF(operation)) && !tf_is(operation, "Exit");
    for (int output = 0, count = declared_output_count(operation); output < count; output++)
      add_terminal(arena, is_likely ? &likely : &unlikely, (Edge){operation, output});
  }
  return likely.count ? likely : unlikely;
}

void tf_infer_terminals(Reader *reader, const Body *body, Signature *signature) {
  Arena *arena = reader->arena;
  Map fed = {.arena = arena};
  for (int i = 0; i < signature->inputs.count; i++) {
    Edge edge = tf_terminal_edge(reader, body, &signature->inputs.at[i], true);
    map_put(&fed, SLICE_OF(edge), edge.from);
  }
  if (!signature->outputs.count) signature->outputs = loose_ends(arena, body, &fed);
  require(signature->outputs.count, "no node of the graph looks like an output; name them with --outputs");
  if (signature->inputs.count) return;
  Edges outputs = {0};
  for (int i = 0; i < signature->outputs.count; i++)
    APPEND(arena, outputs, tf_terminal_edge(reader, body, &signature->outputs.at[i], false));
  signature->inputs = inputs_needed_by(arena, body, outputs);
}

// ---- Names

// The nodes whose names contain the given one, or else the inputs or outputs that would be inferred.
static Terminals candidates_for(Arena *arena, const Body *body, const char *name, bool is_input) {
  Terminals similar = {0};
  Terminals sources = {0};
  for (int i = 0; i < body->operations.count; i++) {
    Edge edge = {body->operations.at[i], 0};
    if (strstr(edge.from->name, name) && !tf_is(edge.from, "Const")) add_terminal(arena, &similar, edge);
    if (is_source(NULL, edge)) add_terminal(arena, &sources, edge);
  }
  if (similar.count) return similar;
  return is_input ? sources : loose_ends(arena, body, &(Map){0});
}

Edge tf_terminal_edge(Reader *reader, const Body *body, const Terminal *terminal, bool is_input) {
  Edge edge = tf_find_edge(body, slice_of_text(terminal->tensor));
  if (edge.from && edge.output != CONTROL) {
    const Message *definition = edge.from->definition;
    require(!definition || edge.output < tensor_count_of(edge.from->node, definition, TF_OP_DEF__OUTPUT_ARG),
            "node '%s' (%s) has no output %d", edge.from->name, edge.from->op_name, (int)edge.output);
    return edge;
  }
  Terminals candidates = candidates_for(reader->arena, body, terminal->tensor, is_input);
  Buffer list = {.arena = reader->arena};
  for (int i = 0; i < candidates.count && i < MAX_CANDIDATES; i++)
    buffer_print(&list, "%s'%s'", i ? ", " : "; the candidates are ", candidates.at[i].name);
  if (candidates.count > MAX_CANDIDATES) buffer_print(&list, " and %d more", candidates.count - MAX_CANDIDATES);
  fail("the graph has no tensor called '%s'%s", terminal->tensor, buffer_text(&list));
}

// ---- Ranks that the uses of an input imply

static bool is_random(Edge edge) {
  enum { SCALING_STEPS = 2 };
  for (int i = 0; i < SCALING_STEPS && OP_IS_AMONG(edge.from, "Add", "AddV2", "Mul"); i++)
    edge = tf_data_input(edge.from, 0);
  return tf_is(edge.from, "RandomUniform");
}

// Whether the edge is the input, or 1 less it, and so on.
static bool follows_from(Edge edge, Edge input) {
  enum { MAX_STEPS = 4 };
  for (int i = 0; i < MAX_STEPS && edge.from != input.from && OP_IS_AMONG(edge.from, "Identity", "Cast", "Sub"); i++)
    edge = tf_data_input(edge.from, tf_is(edge.from, "Sub"));
  return edge.from == input.from && edge.output == input.output;
}

static int length_of_constant(Edge edge) {
  if (!tf_is(edge.from, "Const")) return UNRANKED;
  const Message *tensor = get_message(own_attribute(edge.from->node, "value"), TF_ATTR_VALUE__TENSOR);
  const Message *shape = get_message(tensor, TF_TENSOR__TENSOR_SHAPE);
  if (field_count(shape, TF_TENSOR_SHAPE__DIM) != 1) return UNRANKED;
  return checked_rank(get_int(get_message_at(shape, TF_TENSOR_SHAPE__DIM, 0), TF_TENSOR_SHAPE_DIM__SIZE));
}

// Dropout, which adds its rate to random draws or compares it with them, takes only a scalar.
static int rank_of_operand(const Operation *user, int operand) {
  if (OP_IS_AMONG(user, "Add", "AddV2", "GreaterEqual")) return is_random(tf_data_input(user, !operand)) ? 0 : UNRANKED;
  if (tf_is(user, "Switch")) return operand == 1 ? 0 : UNRANKED;
  if (tf_is(user, "MatMul")) return 2;
  if (operand > 0) return UNRANKED;
  if (tf_is(user, "Transpose")) return length_of_constant(tf_data_input(user, 1));
  if (OP_IS_AMONG(user, "If", "StatelessIf", "DecodeWav")) return 0;
  bool takes_images = OP_IS_AMONG(user, "Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool", "FusedBatchNorm");
  return takes_images || op_starts_with(user, "Resize") ? 4 : UNRANKED;
}

static int implied_rank(const Body *body, Edge input) {
  for (int i = 0; i < body->operations.count; i++) {
    for (int operand = 0; operand < 2; operand++) {
      if (!follows_from(tf_data_input(body->operations.at[i], operand), input)) continue;
      int rank = rank_of_operand(body->operations.at[i], operand);
      if (rank != UNRANKED) return rank;
    }
  }
  return UNRANKED;
}

// ---- Types

// NULL if the operation has no such attribute, or the list is too short.
static const Message *listed_shape(const Operation *operation, const char *name, intptr_t index) {
  const Message *list = operation ? get_message(own_attribute(operation->node, name), TF_ATTR_VALUE__LIST) : NULL;
  return index < field_count(list, TF_ATTR_VALUE_LIST_VALUE__SHAPE)
             ? get_message_at(list, TF_ATTR_VALUE_LIST_VALUE__SHAPE, (int)index)
             : NULL;
}

static Type dequeued_type(Arena *arena, DType dtype, Edge edge) {
  Type item = type_from_tf_shape(arena, dtype, listed_shape(tf_data_input(edge.from, 0).from, "shapes", edge.output));
  if (item.rank == UNRANKED || !tf_data_input(edge.from, 1).from) return item;
  Type batch = {dtype, 1, .dims = {dim_unknown(arena)}};
  for (int axis = 0; axis < item.rank; axis++) type_append(&batch, item.dims[axis]);
  return batch;
}

static Type declared_type(Arena *arena, Edge edge) {
  const Operation *operation = edge.from;
  require(operation->definition, "the type of '%s' is not known, since the operator %s is not", operation->name,
          operation->op_name);
  DType dtype =
      dtype_from_tf(tensor_type_of(operation->node, operation->definition, TF_OP_DEF__OUTPUT_ARG, (int)edge.output));
  const Message *shape = listed_shape(operation, "output_shapes", edge.output);
  if (op_starts_with(operation, "Placeholder"))
    shape = get_message(own_attribute(operation->node, "shape"), TF_ATTR_VALUE__SHAPE);
  Type type = op_starts_with(operation, "QueueDequeue") ? dequeued_type(arena, dtype, edge)
                                                        : type_from_tf_shape(arena, dtype, shape);
  const Message *noted = listed_shape(operation, "_output_shapes", edge.output);
  return type.rank <= 0 && noted ? type_from_tf_shape(arena, dtype, noted) : type;
}

typedef struct {
  Reader reader;
  Terminal output;
  Type type;
} Probe;

static void read_up_to(void *context) {
  Probe *probe = context;
  Entry entry = tf_read_signature(&probe->reader, (Signature){.outputs = {&probe->output, 1, 1}}, true);
  probe->type = entry.graph->outputs.at[0]->type;
}

// Of a tensor inside the graph: what the part that is cut off would give, if that can be read.
static Type computed_type(const Reader *reader, const Terminal *terminal, Type declared) {
  Map empty = {.arena = reader->arena};
  Probe probe = {{reader->arena, reader->request, reader->rows, reader->functions, empty, empty, empty}, *terminal};
  bool is_known = !attempt_in(reader->arena, read_up_to, &probe) && probe.type.dtype == declared.dtype &&
                  probe.type.rank != UNRANKED;
  return is_known ? probe.type : declared;
}

// Up to version 21, and in the many frozen graphs that have lost their version, no shape looks like a scalar's.
static bool rank_is_open(const Reader *reader, Edge edge, const Type *type) {
  enum { FIRST_VERSION_WITH_SCALARS = 22 };
  bool is_old = graph_version(reader->request->graph) < FIRST_VERSION_WITH_SCALARS;
  return type->rank == UNRANKED || (type->rank == 0 && is_old && tf_is(edge.from, "Placeholder"));
}

static void set_rank(Arena *arena, Type *type, int rank) {
  for (type->rank = 0; type->rank < rank;) type_append(type, dim_unknown(arena));
}

// The user's shape counts from the start, since lists and loops are simpler where their sizes are known.
Type tf_input_type(Reader *reader, const Body *body, const Terminal *terminal, Edge edge) {
  const Map *shapes = &reader->request->source->input_shapes;
  const Tensor *chosen = map_get(shapes, slice_of_text(terminal->name));
  Type type = terminal->type ? *terminal->type : declared_type(reader->arena, edge);
  if (!terminal->type && !takes_data_in(edge.from) && !tf_is(edge.from, "PlaceholderWithDefault"))
    type = computed_type(reader, terminal, type);
  if (rank_is_open(reader, edge, &type)) {
    int rank = chosen ? chosen->rank : implied_rank(body, edge);
    if (rank != UNRANKED) set_rank(reader->arena, &type, rank);
  }
  for (int axis = 0; chosen && chosen->rank == type.rank && axis < type.rank; axis++) {
    if (!dim_is_known(type.dims[axis]) && chosen->dims[axis] >= 0) type.dims[axis] = dim_of(chosen->dims[axis]);
  }
  return type;
}
