// A model's training information: as a loss and an optimiser if nnferry wrote it, else as the graphs that it is.
#include "formats/onnx/reader.h"
#include "formats/onnx/training.h"

typedef struct {
  Scope *main;
  const Message *file;
  const Entry *entry;
  Training *training;
  Map initializers, input_names, weight_names;
  ValueList inputs, weights;
  LIST(const Message *) owners; // for each weight, the algorithm that has it; NULL for the model's graph
} Reading;

// The first of a name counts.
static Map index_by(Arena *arena, const Message *owner, int field, int name_field) {
  Map index = {.arena = arena};
  for (int i = field_count(owner, field) - 1; i >= 0; i--) {
    const Message *item = get_message_at(owner, field, i);
    map_put(&index, get_bytes(item, name_field), item);
  }
  return index;
}

Message *find_initializer(Map *indexes, const Message *graph, Slice name) {
  Map *index = map_get(indexes, SLICE_OF(graph));
  if (!index) {
    index = NEW(indexes->arena, Map);
    *index = index_by(indexes->arena, graph, ONNX_GRAPH__INITIALIZER, ONNX_TENSOR__NAME);
    map_put(indexes, SLICE_OF(graph), index);
  }
  return map_get(index, name);
}

static const Message *algorithm_of(const Message *info) { return get_message(info, ONNX_TRAINING_INFO__ALGORITHM); }

// The attribute of the algorithm's first Gradient node; NULL if there is none.
static const Message *gradient_attribute(const Message *algorithm, const char *name) {
  for (int i = 0; i < field_count(algorithm, ONNX_GRAPH__NODE); i++) {
    const Message *node = get_message_at(algorithm, ONNX_GRAPH__NODE, i);
    if (slice_is(get_bytes(node, ONNX_NODE__OP_TYPE), "Gradient")) return attribute_named(node, name);
  }
  return NULL;
}

static void add_input(Reading *reading, Value *input) {
  APPEND(reading->main->reader->arena, reading->inputs, input);
  map_put(&reading->input_names, slice_of_text(input->name), input);
}

static void add_inputs(Reading *reading, const Message *algorithm) {
  Arena *arena = reading->main->reader->arena;
  for (int i = 0; i < field_count(algorithm, ONNX_GRAPH__INPUT); i++) {
    const Message *info = get_message_at(algorithm, ONNX_GRAPH__INPUT, i);
    Slice name = get_bytes(info, ONNX_VALUE_INFO__NAME);
    if (find_initializer(&reading->initializers, algorithm, name) || scope_defining(reading->main, name) ||
        map_get(&reading->input_names, name))
      continue;
    Type type = read_type(arena, get_message(info, ONNX_VALUE_INFO__TYPE));
    add_input(reading, value_new(arena, &type, slice_to_text(arena, name)));
  }
}

static void add_weight(Reading *reading, const Message *algorithm, Slice name) {
  Reader *reader = reading->main->reader;
  if (map_get(&reading->weight_names, name)) return;
  const char *text = slice_to_text(reader->arena, name);
  bool is_main = find_initializer(&reading->initializers, get_message(reading->file, ONNX_MODEL__GRAPH), name);
  const Message *own = find_initializer(&reading->initializers, algorithm, name);
  require(is_main || own, "it updates '%s', which is no initialiser", text);
  Value *weight = is_main ? scope_find(reading->main, name) : read_tensor(reader, own);
  require(weight && weight->is_constant && dtype_in(weight->type.dtype, PLAIN_TYPES),
          "'%s' is not a constant of numbers", text);
  weight->name = text;
  map_put(&reading->weight_names, name, weight);
  APPEND(reader->arena, reading->weights, weight);
  APPEND(reader->arena, reading->owners, is_main ? NULL : algorithm);
}

// ---- What nnferry wrote

static Tensor own_numbers(Reading *reading, const Message *algorithm, const char *name, int fewest) {
  Reader *reader = reading->main->reader;
  Slice full_name = slice_of_text(format_text(reader->arena, OWN_NAME("%s"), name));
  const Message *tensor = find_initializer(&reading->initializers, algorithm, full_name);
  require(tensor, "it lacks '%s'", name);
  Tensor numbers = constant_tensor(reader->arena, read_tensor(reader, tensor));
  require(numbers.dtype == DTYPE_FLOAT64 && tensor_count(&numbers) >= fewest, "'%s' is damaged", name);
  return numbers;
}

static void read_own_set_up(Reading *reading, const Message *algorithm) {
  Arena *arena = reading->main->reader->arena;
  Training *training = reading->training;
  const double *choices = own_numbers(reading, algorithm, "choices", CHOICE_COUNT).data;
  training->loss = choices[CHOICE_OF_LOSS] != 0 ? LOSS_SQUARED_ERROR : LOSS_CROSS_ENTROPY;
  training->optimizer = choices[CHOICE_OF_OPTIMIZER] != 0 ? OPTIMIZER_ADAM : OPTIMIZER_SGD;
  training->shuffles = choices[CHOICE_OF_SHUFFLING] != 0;
  training->predicts_probabilities = choices[CHOICE_OF_PROBABILITIES] != 0;
  for (SettingKind kind = 0; kind < SETTING_COUNT; kind++) {
    Tensor tensor = own_numbers(reading, algorithm, setting_names[kind], 2);
    double *numbers = tensor.data;
    Numbers allowed = {numbers + 2, (int)tensor_count(&tensor) - 2};
    training->settings[kind] = (Setting){numbers[0], allowed, numbers[1] != 0 && allowed.count == 2};
  }
  training->prediction = get_text(arena, get_message(algorithm, ONNX_GRAPH__NODE), ONNX_NODE__INPUT);
  const Message *xs = gradient_attribute(algorithm, "xs");
  for (int i = 0; i < field_count(xs, ONNX_ATTRIBUTE__STRINGS); i++)
    add_weight(reading, NULL, get_bytes_at(xs, ONNX_ATTRIBUTE__STRINGS, i));
  require(reading->weights.count && reading->inputs.count == entry_input_count(reading->entry) + 1,
          "it lacks its weights or its target");
}

// ---- Any other algorithm

// NULL if the bindings lack the key.
static Value *bound_value(Scope *scope, const Map *bindings, const char *key) {
  const Message *binding = map_get(bindings, slice_of_text(key));
  if (!binding) return NULL;
  Value *value = scope_find(scope, get_bytes(binding, ONNX_STRING_STRING_ENTRY__VALUE));
  require(value, "nothing computes the new value of '%s'", key);
  return value;
}

static bool could_be_loss(const Value *output, Values updates) {
  for (int i = 0; i < updates.count; i++) {
    if (updates.at[i] == output) return false;
  }
  return dtype_in(output->type.dtype, FLOATS) && type_is_static(&output->type) && type_count(&output->type) == 1;
}

// What a Gradient node differentiates, or else the first output that is one float and updates nothing; NULL if neither.
static Value *find_loss(Scope *scope, const Message *algorithm, Values outputs, Values updates) {
  const Message *y = gradient_attribute(algorithm, "y");
  Value *loss = y ? scope_find(scope, get_bytes(y, ONNX_ATTRIBUTE__S)) : NULL;
  for (int i = 0; i < outputs.count && !loss; i++) {
    if (could_be_loss(outputs.at[i], updates)) loss = outputs.at[i];
  }
  if (!loss || !dtype_in(loss->type.dtype, FLOATS) || loss->type.rank == UNRANKED) return NULL;
  return reduce(scope->builder, OP_REDUCE_MEAN, loss, axes_range(0, loss->type.rank), false);
}

// With the update bindings it is the model's graph and then the algorithm; else the initialisation alone.
static Entry read_routine(const Reading *reading, const Message *info, int bindings) {
  Arena *arena = reading->main->reader->arena;
  bool is_step = bindings == ONNX_TRAINING_INFO__UPDATE_BINDING;
  Map empty = {.arena = arena};
  Builder *builder = builder_new(&(Pass){.arena = arena, .file_nodes = NEW(arena, FileNodes)});
  Scope scope = {.reader = reading->main->reader, .builder = builder, .values = empty, .declarations = empty};
  Entry entry = {0};
  ValueList inputs = {0};
  for (int i = 0; i < reading->inputs.count && is_step; i++) APPEND(arena, inputs, reading->inputs.at[i]);
  for (int i = 0; i < reading->weights.count; i++) {
    if (reading->owners.at[i] && reading->owners.at[i] != algorithm_of(info)) continue;
    APPEND(arena, entry.states, (State){reading->weights.at[i]->name, reading->weights.at[i]});
    APPEND(arena, inputs, reading->weights.at[i]);
  }
  Values own = build_inputs_like(builder, listed_values(inputs));
  for (int i = 0; i < own.count && is_step; i++) scope_define(&scope, slice_of_text(own.at[i]->name), own.at[i]);
  if (is_step) read_graph_body(&scope, get_message(reading->file, ONNX_MODEL__GRAPH));
  const Message *graph = is_step ? algorithm_of(info) : get_message(info, ONNX_TRAINING_INFO__INITIALIZATION);
  Values results = graph ? read_graph_body(&scope, graph) : (Values){0};

  Values outputs = values_copy(arena, values_from(own, own.count - entry.states.count));
  Map bound = index_by(arena, info, bindings, ONNX_STRING_STRING_ENTRY__KEY);
  for (int i = 0; i < outputs.count; i++) {
    Value *next = bound_value(&scope, &bound, entry.states.at[i].name);
    if (!next) continue;
    require(next->type.dtype == DTYPE_UNKNOWN || next->type.dtype == outputs.at[i]->type.dtype,
            "the new value of '%s' has another type", entry.states.at[i].name);
    outputs.at[i] = next;
  }
  Value *loss = is_step ? find_loss(&scope, graph, results, outputs) : NULL;
  if (loss) APPEND(arena, entry.output_names, "loss");
  entry.graph = graph_finish(arena, own, loss ? values_join(arena, VALUES(loss), outputs) : outputs);
  return entry;
}

static void read_algorithms(Reading *reading) {
  Arena *arena = reading->main->reader->arena;
  int count = field_count(reading->file, ONNX_MODEL__TRAINING_INFO);
  for (int i = 0; i < count; i++) {
    const Message *info = get_message_at(reading->file, ONNX_MODEL__TRAINING_INFO, i);
    for (int field = ONNX_TRAINING_INFO__INITIALIZATION_BINDING; field <= ONNX_TRAINING_INFO__UPDATE_BINDING; field++) {
      for (int j = 0; j < field_count(info, field); j++)
        add_weight(reading, algorithm_of(info),
                   get_bytes(get_message_at(info, field, j), ONNX_STRING_STRING_ENTRY__KEY));
    }
  }
  require(reading->weights.count, "it binds no initialiser");
  for (int i = 0; i < count; i++) {
    const Message *info = get_message_at(reading->file, ONNX_MODEL__TRAINING_INFO, i);
    APPEND(arena, reading->training->initializations,
           read_routine(reading, info, ONNX_TRAINING_INFO__INITIALIZATION_BINDING));
    APPEND(arena, reading->training->steps, read_routine(reading, info, ONNX_TRAINING_INFO__UPDATE_BINDING));
  }
}

static void read_information(void *context) {
  Reading *reading = context;
  int count = field_count(reading->file, ONNX_MODEL__TRAINING_INFO);
  for (int i = 0; i < entry_input_count(reading->entry); i++) add_input(reading, reading->entry->graph->inputs.at[i]);
  for (int i = 0; i < count; i++)
    add_inputs(reading, algorithm_of(get_message_at(reading->file, ONNX_MODEL__TRAINING_INFO, i)));
  const Message *first = algorithm_of(get_message(reading->file, ONNX_MODEL__TRAINING_INFO));
  if (count == 1 && slice_is(get_bytes(first, ONNX_GRAPH__NAME), OWN_ALGORITHM)) {
    read_own_set_up(reading, first);
  } else {
    read_algorithms(reading);
  }
  reading->training->inputs = listed_values(reading->inputs);
  reading->training->weights = listed_values(reading->weights);
}

void read_training_info(Scope *main, const Message *file, const Entry *entry) {
  Arena *arena = main->reader->arena;
  if (!field_present(file, ONNX_MODEL__TRAINING_INFO)) return;
  Training *training = NEW(arena, Training);
  *training = default_training(OPTIMIZER_SGD);
  Map empty = {.arena = arena};
  training->problem = attempt_in(arena, read_information, &(Reading){main, file, entry, training, empty, empty, empty});
  main->reader->model->training = training;
}
