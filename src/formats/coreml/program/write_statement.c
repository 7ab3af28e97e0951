// An operation, and the ways to give it arguments.
#include "formats/coreml/program/writer.h"

void need_version(BlockWriter *writer, int version) {
  const ProgramWriter *program = writer->program;
  if (program->blockers && profile_lacks(program->profile, version))
    report_error(program->blockers, origin_text(writer->arena, program->origin), "this form of it needs %s",
                 ios_name(version));
  if (writer->program->needed_version < version) writer->program->needed_version = version;
}

Statement *begin_statement(BlockWriter *writer, const char *type) {
  Statement *statement = NEW(writer->arena, Statement);
  *statement = (Statement){writer, message_new(writer->arena, coreml_schema, MIL_OPERATION)};
  put_text(statement->message, MIL_OPERATION__TYPE, type);
  return statement;
}

Statement *begin_node(BlockWriter *writer, const Node *node) {
  Statement *statement = begin_statement(writer, mil_counterparts[node->op].name);
  bind_value(statement, "x", node->inputs.at[0]);
  return statement;
}

// ---- Results

static void append_statement(Statement *statement, const char *name) {
  put_attribute(statement, "name", text_value(statement->writer->arena, name));
  put_message(statement->writer->block, MIL_BLOCK__OPERATIONS, statement->message);
}

Symbol end_as(Statement *statement, const char *name, const Type *type) {
  if (type) put_named_type(statement->message, MIL_OPERATION__OUTPUTS, name, type);
  append_statement(statement, name);
  return (Symbol){name, type ? type->dtype : DTYPE_UNKNOWN};
}

Value *end_statement(Statement *statement, Values outputs) {
  BlockWriter *writer = statement->writer;
  const char *kind = get_text(writer->arena, statement->message, MIL_OPERATION__TYPE);
  for (int i = 0; i < outputs.count; i++) {
    const Value *output = outputs.at[i];
    Type type = carried_type(&output->type);
    bool is_bytes = i == 0 && statement->byte_type;
    if (is_bytes) type.dtype = statement->byte_type;
    const char *name = is_bytes ? NULL : map_get(&writer->port_names, SLICE_OF(output));
    if (!name) name = new_name(writer, output->name ? output->name : kind);
    put_named_type(statement->message, MIL_OPERATION__OUTPUTS, name, &type);
    define_symbol(writer, output, (Symbol){name, type.dtype});
  }
  append_statement(statement, symbol_of(writer, outputs.at[0]).name);
  return NULL;
}

Value *end_as_new(Statement *statement, const Type *type) {
  Value *result = value_new(statement->writer->arena, type, NULL);
  end_statement(statement, VALUES(result));
  return result;
}

// ---- Arguments

static Message *new_binding(Statement *statement, const char *parameter) {
  Message *message = statement->message;
  int count = field_count(message, MIL_OPERATION__INPUTS);
  Message *entry = count ? get_message_at(message, MIL_OPERATION__INPUTS, count - 1) : NULL;
  if (!slice_is(get_bytes(entry, MIL_OPERATION_INPUTS_ENTRY__KEY), parameter)) {
    entry = put_new_message(message, MIL_OPERATION__INPUTS);
    put_text(entry, MIL_OPERATION_INPUTS_ENTRY__KEY, parameter);
    put_new_message(entry, MIL_OPERATION_INPUTS_ENTRY__VALUE);
  }
  return put_new_message(get_message(entry, MIL_OPERATION_INPUTS_ENTRY__VALUE), MIL_ARGUMENT__ARGUMENTS);
}

void bind_symbol(Statement *statement, const char *parameter, Symbol symbol) {
  put_text(new_binding(statement, parameter), MIL_ARGUMENT_BINDING__NAME, symbol.name);
}

void bind_in_place(Statement *statement, const char *parameter, Message *value) {
  put_message(new_binding(statement, parameter), MIL_ARGUMENT_BINDING__VALUE, value);
}

void put_attribute(Statement *statement, const char *name, Message *value) {
  Message *entry = put_new_message(statement->message, MIL_OPERATION__ATTRIBUTES);
  put_text(entry, MIL_OPERATION_ATTRIBUTES_ENTRY__KEY, name);
  put_message(entry, MIL_OPERATION_ATTRIBUTES_ENTRY__VALUE, value);
}

void bind_as(Statement *statement, const char *parameter, Value *value, DType dtype) {
  bind_symbol(statement, parameter, symbol_as(statement->writer, value, dtype));
}

void bind_value(Statement *statement, const char *parameter, Value *value) {
  if (value) bind_as(statement, parameter, value, carried_dtype(value->type.dtype));
}

void bind_literal(Statement *statement, const char *parameter, Value *weight) {
  BlockWriter *writer = statement->writer;
  if (weight) bind_symbol(statement, parameter, literal_symbol(writer, carried_constant(writer, weight)));
}

void bind_moved(Statement *statement, Value *x) {
  Symbol symbol = symbol_of(statement->writer, x);
  if (dtype_in(symbol.dtype, BYTE_INTEGERS)) statement->byte_type = symbol.dtype;
  bind_symbol(statement, "x", symbol);
}

static void bind_vector(Statement *statement, const char *parameter, DType dtype, int count, const void *elements) {
  Type type = {dtype, .rank = 1, .dims = {dim_of(count)}};
  bind_literal(statement, parameter, constant_copy(statement->writer->arena, &type, elements));
}

void bind_int(Statement *statement, const char *parameter, int64_t number) {
  bind_literal(statement, parameter, scalar(statement->writer->builder, DTYPE_INT32, (double)number));
}

void bind_ints(Statement *statement, const char *parameter, int count, const int32_t *numbers) {
  bind_vector(statement, parameter, DTYPE_INT32, count, numbers);
}

void bind_axes(Statement *statement, const char *parameter, Axes axes) {
  bind_literal(statement, parameter, axes_vector(statement->writer->builder, axes));
}

void bind_flag(Statement *statement, const char *parameter, bool flag) {
  bind_literal(statement, parameter, scalar(statement->writer->builder, DTYPE_BOOL, flag));
}

void bind_flags(Statement *statement, const char *parameter, int count, const bool *flags) {
  bind_vector(statement, parameter, DTYPE_BOOL, count, flags);
}

void bind_real(Statement *statement, const char *parameter, const Value *model, double number) {
  bind_literal(statement, parameter, scalar(statement->writer->builder, carried_dtype(model->type.dtype), number));
}

void bind_text(Statement *statement, const char *parameter, const char *text) {
  Slice slice = slice_of_text(text);
  Value *constant = constant_copy(statement->writer->arena, &(Type){DTYPE_STRING}, &slice);
  constant->fingerprint = hash_bytes(DTYPE_STRING, slice); // not by its address, which depends on the compiler
  bind_literal(statement, parameter, constant);
}
