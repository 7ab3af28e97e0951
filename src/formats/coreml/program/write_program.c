// Entry points as functions, at the lowest version that holds them.
#include "formats/coreml/program/writer.h"
#include "formats/coreml/stages.h"

// The names that the description gives to a function's ports. Its last inputs and outputs may stand for states.
typedef struct {
  Features inputs, outputs, states;
} Ports;

static Ports claim_ports(BlockWriter *writer, const Message *signature) {
  SignatureFields fields = signature_fields(signature);
  Ports ports = {list_features(writer->arena, signature, fields.input),
                 list_features(writer->arena, signature, fields.output),
                 list_features(writer->arena, signature, fields.state)};
  const Features *sides[] = {&ports.inputs, &ports.outputs, &ports.states};
  for (int side = 0; side < COUNT_OF(sides); side++) {
    for (int i = 0; i < sides[side]->count; i++) map_claim_name(&writer->names, sides[side]->at[i].name);
  }
  return ports;
}

// A state that stands as an input has not been given a port's type: a scalar has an axis, and a flag is a number.
static void put_input(BlockWriter *writer, Message *function, const char *name, Value *input) {
  Type type = coreml_port_type(&input->type);
  type.dtype = carried_dtype(type.dtype);
  put_named_type(function, MIL_FUNCTION__INPUTS, name, &type);
  Value *given = value_new(writer->arena, &type, name);
  define_symbol(writer, given, (Symbol){name, type.dtype});
  Value *own = cast(writer->builder, given, carried_dtype(input->type.dtype));
  map_put(&writer->aliases, SLICE_OF(input), input->type.rank ? own : as_scalar(writer->builder, own));
}

static Value *as_port(BlockWriter *writer, Value *output) {
  if (output->type.dtype == DTYPE_BOOL) output = cast(writer->builder, output, DTYPE_INT32);
  return output->type.rank ? output : unsqueeze(writer->builder, output, AXES(0));
}

static void put_state(BlockWriter *writer, Message *function, const char *name, Value *input) {
  Message *named = put_new_message(function, MIL_FUNCTION__INPUTS);
  put_text(named, MIL_NAMED_VALUE_TYPE__NAME, name);
  Message *state = put_new_message(put_new_message(named, MIL_NAMED_VALUE_TYPE__TYPE), MIL_VALUE_TYPE__STATE_TYPE);
  put_value_type(state, MIL_STATE_TYPE__WRAPPED_TYPE, &input->type);
  if (!input->uses) return;
  Statement *statement = begin_statement(writer, "read_state");
  bind_symbol(statement, "input", (Symbol){name});
  define_symbol(writer, input, end_as(statement, new_name(writer, name), &input->type));
}

// A state's type must be met exactly, whatever is known of the new value's sizes.
static void update_state(BlockWriter *writer, const char *name, const Value *input, Value *next) {
  if (next == input) return;
  if (!type_is_static(&next->type)) next = reshape_to(writer->builder, next, &input->type, false);
  Statement *statement = begin_statement(writer, "write_state");
  bind_symbol(statement, "input", (Symbol){name});
  bind_value(statement, "data", next);
  end_as(statement, new_name(writer, "write_state"), NULL);
}

static void write_classification(BlockWriter *writer, const Node *node) {
  const char *names[2];
  for (int i = 0; i < COUNT_OF(names); i++) {
    names[i] = map_get(&writer->port_names, SLICE_OF(node->outputs.at[i]));
    if (!names[i]) names[i] = new_name(writer, "probabilities");
  }
  Type label = {input_type(node, 1)->dtype};
  Statement *statement = begin_statement(writer, "classify");
  bind_value(statement, "probabilities", cast(writer->builder, node->inputs.at[0], DTYPE_FLOAT32));
  bind_in_place(statement, "classes", list_value(writer->program, node->inputs.at[1]));
  end_as(statement, names[0], &label);
  Message *scores = put_new_message(statement->message, MIL_OPERATION__OUTPUTS);
  put_text(scores, MIL_NAMED_VALUE_TYPE__NAME, names[1]);
  Message *type = put_new_message(put_new_message(scores, MIL_NAMED_VALUE_TYPE__TYPE), MIL_VALUE_TYPE__DICTIONARY_TYPE);
  put_value_type(type, MIL_DICTIONARY_TYPE__KEY_TYPE, &label);
  put_value_type(type, MIL_DICTIONARY_TYPE__VALUE_TYPE, &(Type){DTYPE_FLOAT64});
}

static void write_body(BlockWriter *writer, Message *function, const Entry *entry, Ports ports) {
  const Graph *graph = entry->graph;
  const Node *classification = entry_classification(entry);
  Values outputs = values_copy(writer->arena, (Values){graph->outputs.at, ports.outputs.count});
  for (int i = outputs.count - 1; i >= 0; i--) {
    if (i >= entry_output_count(entry)) outputs.at[i] = as_port(writer, outputs.at[i]);
    map_put(&writer->port_names, SLICE_OF(outputs.at[i]), ports.outputs.at[i].name);
  }
  for (int i = 0; i < ports.inputs.count; i++)
    put_input(writer, function, ports.inputs.at[i].name, graph->inputs.at[i]);
  Values states = values_from(graph->inputs, ports.inputs.count);
  for (int i = 0; i < states.count; i++) put_state(writer, function, ports.states.at[i].name, states.at[i]);

  write_operations(writer, graph);
  for (int i = 0; i < outputs.count; i++) {
    const char *name = ports.outputs.at[i].name;
    put_text(writer->block, MIL_BLOCK__OUTPUTS, name);
    if (classification && live_producer(outputs.at[i]) == classification) continue;
    if (!text_equals(symbol_of(writer, outputs.at[i]).name, name)) copy_as(writer, outputs.at[i], name);
  }
  for (int i = 0; i < states.count; i++)
    update_state(writer, ports.states.at[i].name, states.at[i], graph->outputs.at[outputs.count + i]);
  if (classification) write_classification(writer, classification);
}

static void write_function(ProgramWriter *program, Message *body, const char *name, const Entry *entry,
                           const Message *signature) {
  const char *opset = format_text(program->arena, "CoreML%d", program->version - 1);
  Message *listed = put_new_message(body, MIL_PROGRAM__FUNCTIONS);
  put_text(listed, MIL_PROGRAM_FUNCTIONS_ENTRY__KEY, name);
  Message *function = put_new_message(listed, MIL_PROGRAM_FUNCTIONS_ENTRY__VALUE);
  put_text(function, MIL_FUNCTION__OPSET, opset);
  Message *special = put_new_message(function, MIL_FUNCTION__BLOCK_SPECIALIZATIONS);
  put_text(special, MIL_FUNCTION_BLOCK_SPECIALIZATIONS_ENTRY__KEY, opset);
  BlockWriter *writer =
      block_writer(program, NULL, put_new_message(special, MIL_FUNCTION_BLOCK_SPECIALIZATIONS_ENTRY__VALUE));
  write_body(writer, function, entry, claim_ports(writer, signature));
}

static Message *write_functions(ProgramWriter *program, const Model *model, const Message *description) {
  Message *body = message_new(program->arena, coreml_schema, MIL_PROGRAM);
  put_int(body, MIL_PROGRAM__VERSION, 1);
  int count = field_count(description, CML_MODEL_DESCRIPTION__FUNCTIONS);
  if (!count) write_function(program, body, "main", model->entries.at, description);
  for (int i = 0; i < count; i++) {
    const Message *signature = get_message_at(description, CML_MODEL_DESCRIPTION__FUNCTIONS, i);
    const char *name = get_text(program->arena, signature, CML_FUNCTION_DESCRIPTION__NAME);
    write_function(program, body, name, &model->entries.at[i], signature);
  }
  return body;
}

// Some operators change their form with the version, so a program that turns out to need a later one is written again.
// No weight is touched until the blob is written.
Message *write_program(Arena *arena, const Model *model, const WriteOptions *options, Blob *blob, Findings *blockers) {
  Message *file = new_coreml_model(arena, model, !profile_lacks(options->profile, IOS18), options->changes);
  Builder *folder = folding_builder(arena);
  for (int version = IOS15;;) {
    raise_version(file, version);
    version = (int)get_int(file, CML_MODEL__SPECIFICATION_VERSION);
    ProgramWriter program = {.arena = arena,
                             .version = version,
                             .needed_version = version,
                             .offsets = {.arena = arena},
                             .folder = folder,
                             .changes = options->changes,
                             .profile = options->profile,
                             .blockers = blockers};
    put_message(file, CML_MODEL__ML_PROGRAM,
                write_functions(&program, model, get_message(file, CML_MODEL__DESCRIPTION)));
    *blob = program.blob;
    if (program.needed_version == version) return file;
    version = program.needed_version;
  }
}
