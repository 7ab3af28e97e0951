// Models, signatures, sub-graphs and operators.
#include "base/numbers.h"
#include "formats/tflite/reader.h"
#include "formats/tflite/support.h"

// ---- Operators

// Why the operator's tensors cannot be computed with, though they may be valid; NULL if they can.
static const char *undefined_tensors(const Subgraph *subgraph, const Message *message) {
  for (int side = TFL_OPERATOR__INPUTS; side <= TFL_OPERATOR__OUTPUTS; side++) {
    for (int i = 0; i < field_count(message, side); i++) {
      int tensor = (int)get_int_at(message, side, i);
      const char *reason = tensor == ABSENT_TENSOR ? NULL : undefined_encoding(tensor_message(subgraph, tensor));
      if (reason) return reason;
    }
  }
  return NULL;
}

static const char *unknown_operator(const SourceOperator *source) {
  if (source->builtin == BUILTIN(BCQ_FULLY_CONNECTED) || source->builtin == BUILTIN(BCQ_GATHER)) return BCQ_GAP;
  if (source->builtin != BUILTIN(CUSTOM))
    return builtin_gap(source->builtin) ? builtin_gap(source->builtin) : "the operator is not supported";
  return slice_starts_with(slice_of_text(source->name), "Flex")
             ? "it is a Flex operator, which only a runtime with TensorFlow inside has"
             : "the custom operator is not supported";
}

static SourceOperator *new_source_operator(const Subgraph *subgraph, const Message *message) {
  const Reader *reader = subgraph->reader;
  const Message *code = operator_code(reader->file, message);
  const Message *options = get_message(message, TFL_OPERATOR__BUILTIN_OPTIONS);
  SourceOperator source = {message,
                           builtin_of(code),
                           builtin_name(reader->arena, code),
                           options ? options : get_message(message, TFL_OPERATOR__BUILTIN_OPTIONS2),
                           get_bytes(message, TFL_OPERATOR__CUSTOM_OPTIONS),
                           subgraph->message,
                           code,
                           dialect_of(reader->source->bytes) == DIALECT_CIRCLE};
  return arena_copy(reader->arena, &source, sizeof source);
}

static void store_results(Subgraph *subgraph, const Message *message, Values results) {
  for (int i = 0; i < field_count(message, TFL_OPERATOR__OUTPUTS); i++) {
    int tensor = (int)get_int_at(message, TFL_OPERATOR__OUTPUTS, i);
    if (tensor == ABSENT_TENSOR) continue;
    const char *name = tensor_name(subgraph, tensor);
    subgraph->values[tensor] = results.at[i];
    if (results.at[i] && !results.at[i]->name) results.at[i]->name = name;
  }
}

static void read_operator(Subgraph *subgraph, const Message *message) {
  Reader *reader = subgraph->reader;
  Arena *arena = reader->arena;
  SourceOperator *source = new_source_operator(subgraph, message);
  int count = field_count(message, TFL_OPERATOR__OUTPUTS);
  int first = count ? (int)get_int_at(message, TFL_OPERATOR__OUTPUTS, 0) : ABSENT_TENSOR;
  Origin origin = {first == ABSENT_TENSOR ? "" : tensor_name(subgraph, first), source->name, .native = source,
                   .family = tflite_schema};
  BuiltinReader row = {0};
  origin.problem = undefined_tensors(subgraph, message);
  if (!find_reader(source->builtin, source->name, &row)) origin.problem = unknown_operator(source);
  int earlier_unknowns = reader->unknown_count;
  reader->unknown_count += origin.problem != NULL;

  Import import = {subgraph, subgraph->builder, arena, message, source, &row};
  Values computed = values_new(arena, operand_count(&import));
  for (int i = 0; i < computed.count; i++) {
    int tensor = operand_tensor(&import, i);
    if (tensor != ABSENT_TENSOR && tensor_message(subgraph, tensor)) computed.at[i] = subgraph->values[tensor];
  }
  Values results = read_or_give_up(subgraph->builder, origin, computed, count, read_builtin, &import);
  const Node *opaque = results.count && results.at[0] ? producer_of(results.at[0], OP_OPAQUE) : NULL;
  // A branch or a loop with an unknown operator inside is unknown too, and not invalid.
  if (opaque && reader->unknown_count > earlier_unknowns) ((Origin *)opaque->origin)->is_unknown = true;
  // An operator without outputs acts on variables, so nothing would show that it is missing.
  if (opaque && !count) {
    require(!subgraph->is_inner, "inside it, %s cannot be read", origin_text(arena, opaque->origin));
    APPEND(arena, reader->lost_effects, results.at[0]);
  }
  source->operands = computed;
  for (int i = 0; i < computed.count; i++) { // the weights have been read by now
    if (!computed.at[i] && operand_tensor(&import, i) != ABSENT_TENSOR)
      computed.at[i] = subgraph->values[operand_tensor(&import, i)];
  }
  store_results(subgraph, message, results);
}

// ---- Sub-graphs

Subgraph open_subgraph(Reader *reader, int64_t index, Builder *builder) {
  const Message *message = get_message_at(reader->file, TFL_MODEL__SUBGRAPHS, (int)clamp64(index, -1, INT32_MAX));
  int count = field_count(message, TFL_SUB_GRAPH__TENSORS);
  require(get_int(message, TFL_SUB_GRAPH__DATA_FORMAT) == TFL_DATA_FORMAT__CHANNELS_LAST,
          "sub-graph %lld has its channels first, a form that Circle has dropped", (long long)index);
  return (Subgraph){.reader = reader,
                    .message = message,
                    .index = (int)index,
                    .builder = builder,
                    .values = NEW_ARRAY(reader->arena, Value *, count),
                    .handles = NEW_ARRAY(reader->arena, Variable *, count)};
}

int port_tensor(const Subgraph *subgraph, int side, int index) {
  int tensor = (int)get_int_at(subgraph->message, side, index);
  tensor_message(subgraph, tensor);
  return tensor;
}

Values read_subgraph(Subgraph *subgraph, Values inputs) {
  const Message *message = subgraph->message;
  require(inputs.count == field_count(message, TFL_SUB_GRAPH__INPUTS), "sub-graph %d does not take %d inputs",
          subgraph->index, inputs.count);
  for (int i = 0; i < inputs.count; i++)
    subgraph->values[port_tensor(subgraph, TFL_SUB_GRAPH__INPUTS, i)] = inputs.at[i];
  for (int i = 0; i < field_count(message, TFL_SUB_GRAPH__OPERATORS); i++)
    read_operator(subgraph, get_message_at(message, TFL_SUB_GRAPH__OPERATORS, i));
  Values outputs = values_new(subgraph->reader->arena, field_count(message, TFL_SUB_GRAPH__OUTPUTS));
  for (int i = 0; i < outputs.count; i++) {
    int tensor = port_tensor(subgraph, TFL_SUB_GRAPH__OUTPUTS, i);
    outputs.at[i] = subgraph->is_inner && subgraph->handles[tensor] ? NULL : tensor_value(subgraph, tensor);
  }
  return outputs;
}

// ---- Entry points

// The signature's names for the inputs or the outputs, or else the tensors' own. One tensor may be several outputs.
static const char **port_names(const Subgraph *subgraph, const Message *signature, int side) {
  Arena *arena = subgraph->reader->arena;
  int tensor_count = field_count(subgraph->message, TFL_SUB_GRAPH__TENSORS);
  int maps = side == TFL_SUB_GRAPH__INPUTS ? TFL_SIGNATURE_DEF__INPUTS : TFL_SIGNATURE_DEF__OUTPUTS;
  Texts *unused = NEW_ARRAY(arena, Texts, tensor_count); // for each tensor, last first
  for (int i = field_count(signature, maps) - 1; i >= 0; i--) {
    const Message *map = get_message_at(signature, maps, i);
    int64_t tensor = get_int(map, TFL_TENSOR_MAP__TENSOR_INDEX);
    if (tensor >= 0 && tensor < tensor_count) APPEND(arena, unused[tensor], get_text(arena, map, TFL_TENSOR_MAP__NAME));
  }
  Map taken = {.arena = arena};
  const char **names = NEW_ARRAY(arena, const char *, field_count(subgraph->message, side));
  for (int i = 0; i < field_count(subgraph->message, side); i++) {
    int tensor = port_tensor(subgraph, side, i);
    Texts *own = &unused[tensor];
    names[i] = map_claim_name(&taken, own->count ? own->at[--own->count] : tensor_name(subgraph, tensor));
  }
  return names;
}

static Values read_inputs(const Subgraph *subgraph, const Message *signature) {
  Arena *arena = subgraph->reader->arena;
  const char **names = port_names(subgraph, signature, TFL_SUB_GRAPH__INPUTS);
  Values inputs = values_new(arena, field_count(subgraph->message, TFL_SUB_GRAPH__INPUTS));
  for (int i = 0; i < inputs.count; i++) {
    inputs.at[i] = new_model_input(arena, subgraph->reader->source, names[i],
                                   declared_type(subgraph, port_tensor(subgraph, TFL_SUB_GRAPH__INPUTS, i)));
  }
  return inputs;
}

// Makes each output depend on the operators without outputs that could not be read.
static void attach_lost_effects(const Subgraph *subgraph, Values outputs) {
  Values lost = {subgraph->reader->lost_effects.at, subgraph->reader->lost_effects.count};
  if (!lost.count || !outputs.count) return;
  Node request = {OP_OPAQUE, .inputs = values_join(subgraph->reader->arena, outputs, lost), .outputs = outputs};
  subgraph->builder->origin = arena_copy(subgraph->reader->arena, &(Origin){"", ""}, sizeof(Origin));
  Values attached = tuple_members(subgraph->builder, build_node(subgraph->builder, &request));
  for (int i = 0; i < outputs.count; i++) outputs.at[i] = attached.at[i];
}

typedef struct {
  const Subgraph *subgraph;
  int tensor;
  Value *output;
} UnreadOutput;

static void declare_output(void *context) {
  const UnreadOutput *unread = context;
  unread->output->type = declared_type(unread->subgraph, unread->tensor);
}

// What could not be computed is shown as the file declares it. Nothing takes these values any more.
static void declare_unread_outputs(const Subgraph *subgraph, Values outputs) {
  for (int i = 0; i < outputs.count; i++) {
    if (outputs.at[i]->type.dtype != DTYPE_UNKNOWN) continue;
    UnreadOutput unread = {subgraph, port_tensor(subgraph, TFL_SUB_GRAPH__OUTPUTS, i), outputs.at[i]};
    attempt_in(subgraph->reader->arena, declare_output, &unread);
  }
}

// An operator that writes into an input gives the caller a result, which becomes one more output.
static Values add_updated_inputs(const Subgraph *subgraph, Values inputs, Values outputs, Entry *entry) {
  Arena *arena = subgraph->reader->arena;
  for (int i = 0; i < inputs.count; i++) {
    Value *last = subgraph->values[port_tensor(subgraph, TFL_SUB_GRAPH__INPUTS, i)];
    bool is_updated = last && last->producer;
    for (int j = 0; is_updated && j < outputs.count; j++) is_updated = outputs.at[j] != last;
    if (!is_updated) continue;
    outputs = values_join(arena, outputs, VALUES(last));
    APPEND(arena, entry->output_names, format_text(arena, "%s_updated", inputs.at[i]->name));
  }
  return outputs;
}

static Entry read_entry(Arena *arena, const Source *source, const Message *file, const Message *signature) {
  Entry entry = {.name = signature ? get_text(arena, signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY) : "serving_default"};
  Reader reader = {arena,
                   source,
                   file,
                   .pass = {.arena = arena, .file_nodes = &entry.file_nodes},
                   .variable_index = {.arena = arena},
                   .called_models = {.arena = arena}};
  Subgraph subgraph =
      open_subgraph(&reader, get_int(signature, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX), builder_new(&reader.pass));
  Values inputs = read_inputs(&subgraph, signature);
  Values outputs = read_subgraph(&subgraph, inputs);
  declare_unread_outputs(&subgraph, outputs);
  attach_lost_effects(&subgraph, outputs);
  const char **names = port_names(&subgraph, signature, TFL_SUB_GRAPH__OUTPUTS);
  for (int i = 0; i < outputs.count; i++) APPEND(arena, entry.output_names, names[i]);
  outputs = add_updated_inputs(&subgraph, inputs, outputs, &entry);
  ValueList states = {0};
  ValueList next_states = {0};
  for (int i = 0; i < reader.variables.count; i++) {
    const Variable *variable = reader.variables.at[i];
    if (!variable->input) continue;
    APPEND(arena, entry.states, (State){variable->name, variable->initial});
    APPEND(arena, states, variable->input);
    APPEND(arena, next_states, variable->current);
  }
  entry.graph = graph_finish(arena, values_join(arena, inputs, listed_values(states)),
                             values_join(arena, outputs, listed_values(next_states)));
  return entry;
}

// The one that was asked for, else "serving_default", else the first sub-graph's.
static int choose_signature(Arena *arena, const Source *source, const Message *file) {
  int chosen = 0;
  Buffer names = {.arena = arena};
  for (int i = 0; i < field_count(file, TFL_MODEL__SIGNATURE_DEFS); i++) {
    const Message *signature = get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, i);
    const char *key = get_text(arena, signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY);
    if (text_equals(key, source->signature ? source->signature : "serving_default")) return i;
    if (get_int(signature, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX) == 0) chosen = i;
    buffer_print(&names, "%s'%s'", i ? ", " : "", key);
  }
  require(!source->signature || !names.size, "the model has no signature called '%s'; it has %s", source->signature,
          names.data);
  return chosen;
}

// ---- The model

static void count_operators(Arena *arena, const Message *file, Model *model) {
  Map index = {.arena = arena};
  for (int i = 0; i < field_count(file, TFL_MODEL__SUBGRAPHS); i++) {
    const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, i);
    for (int j = 0; j < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); j++) {
      const Message *code = operator_code(file, get_message_at(subgraph, TFL_SUB_GRAPH__OPERATORS, j));
      count_operator(model, &index, builtin_name(arena, code));
    }
  }
}

void tflite_read(Arena *arena, const Source *source, Model *model) {
  const Message *file = tflite_load(arena, source);
  require(field_present(file, TFL_MODEL__SUBGRAPHS), "the model has no graph");
  model->native = arena_copy(arena, &(SourceFile){file, *source}, sizeof(SourceFile));
  count_operators(arena, file, model);
  read_metadata(arena, source, file, model);

  int count = field_count(file, TFL_MODEL__SIGNATURE_DEFS);
  int chosen = choose_signature(arena, source, file);
  Entry entry = read_entry(arena, source, file, count ? get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, chosen) : NULL);
  APPEND(arena, model->entries, entry);
  Source unshaped = *source;
  unshaped.input_types = (Map){.arena = arena};
  for (int i = 0; i < count && !source->skips_others; i++) {
    if (i != chosen)
      APPEND(arena, model->entries,
             read_entry(arena, &unshaped, file, get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, i)));
  }
  read_preprocessing(arena, file, model);
}
