// One node: finding its reader, and what becomes of it if there is none.
#include "base/numbers.h"
#include "formats/onnx/reader.h"

static Value *read_plain(Import *import) { return build(import->builder, import->row->op, NULL, import->inputs); }

#define X(table) table,
static const OperatorReader *const tables[] = {READER_TABLES(X)};
#undef X

OperatorReaders all_operator_readers(Arena *arena) {
  OperatorReaders rows = {0};
  for (Op op = 0; op < OP_COUNT; op++) {
    if (onnx_counterparts[op].is_plain)
      APPEND(arena, rows, (OperatorReader){onnx_counterparts[op].name, read_plain, op});
  }
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const OperatorReader *row = tables[i]; row->name; row++) APPEND(arena, rows, *row);
  }
  return rows;
}

static bool is_called(const char *own, const char *name) { return *own == *name && text_equals(own, name); }

// A model uses few of the operators, so searching for those is quicker than indexing all.
static const OperatorReader *search_readers(Arena *arena, const char *name) {
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const OperatorReader *row = tables[i]; row->name; row++) {
      if (is_called(row->name, name)) return row;
    }
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    if (onnx_counterparts[op].is_plain && is_called(onnx_counterparts[op].name, name))
      return arena_copy(arena, &(OperatorReader){onnx_counterparts[op].name, read_plain, op}, sizeof(OperatorReader));
  }
  return NULL;
}

const OperatorReader *find_operator_reader(Reader *reader, const char *name) {
  const OperatorReader *row = map_get(&reader->operators, slice_of_text(name));
  if (!row && (row = search_readers(reader->arena, name))) map_put(&reader->operators, slice_of_text(name), row);
  return row;
}

const char *operator_name(Arena *arena, const Message *node) {
  const char *name = get_text(arena, node, ONNX_NODE__OP_TYPE);
  if (is_default_domain(get_bytes(node, ONNX_NODE__DOMAIN))) return name;
  return format_text(arena, "%s.%s", get_text(arena, node, ONNX_NODE__DOMAIN), name);
}

Value *read_as_composite(Import *import, Value *(*read)(Import *import)) {
  Import inner = *import;
  inner.builder = builder_nested(import->builder);
  inner.inputs = values_copy(import->arena, import->inputs);
  Node request = {OP_COMPOSITE, .inputs = {values_new(import->arena, import->inputs.count).at, 0}};
  Values parameters = values_new(import->arena, import->inputs.count);
  for (int i = 0; i < import->inputs.count; i++) {
    Value *input = import->inputs.at[i];
    if (!input) continue;
    Value *parameter = parameters.at[request.inputs.count] = value_new(import->arena, &input->type, NULL);
    parameter->contents = input->contents;
    if (!input->is_constant) inner.inputs.at[i] = parameter;
    request.inputs.at[request.inputs.count++] = input;
  }
  parameters.count = request.inputs.count;
  Values results = tuple_members(inner.builder, read(&inner));
  if (results.count > import->output_count) results.count = import->output_count;
  request.graphs[0] = graph_finish(import->arena, parameters, results);
  return build_node(import->builder, &request);
}

Value *read_as_standard(Import *import, const char *name, Values inputs) {
  Import standard = *import;
  standard.row = find_operator_reader(import->scope->reader, name);
  standard.inputs = values_copy(import->arena, inputs);
  Value *result = standard.row->read(&standard);
  const Node *composite = producer_of(result, OP_COMPOSITE); // it would pass for the whole node
  return composite ? operators[OP_COMPOSITE]->decompose(import->builder, composite) : result;
}

static Value *read_operator(void *context) {
  Import *import = context;
  const OperatorReader *row = import->row;
  ignore_attribute(import, "consumed_inputs"); // a hint about memory, in the first opsets
  Value *result = row->is_composite ? read_as_composite(import, row->read) : row->read(import);
  require_all_consumed(import);
  return result;
}

int named_output_count(const Message *node) {
  int count = field_count(node, ONNX_NODE__OUTPUT);
  while (count && !get_bytes_at(node, ONNX_NODE__OUTPUT, count - 1).size) count--;
  return count;
}

Origin node_origin(const Scope *scope, const Message *node) {
  Arena *arena = scope->reader->arena;
  const char *name = get_text(arena, node, get_bytes(node, ONNX_NODE__NAME).size ? ONNX_NODE__NAME : ONNX_NODE__OUTPUT);
  if (scope->call) name = format_text(arena, "%.200s/%s", scope->call->name, name);
  return (Origin){name, operator_name(arena, node)};
}

// 1 for a domain that nothing imports.
static int opset_of(const Scope *scope, const Message *node) {
  Slice domain = domain_key(get_bytes(node, ONNX_NODE__DOMAIN));
  const Message *entry = scope->call ? map_get(&scope->call->opsets, domain) : NULL;
  if (!entry) entry = map_get(&scope->reader->opsets, domain);
  return entry ? checked_int32(get_int(entry, ONNX_OPERATOR_SET_ID__VERSION)) : 1;
}

// The composite or opaque node that has the source node's inputs and outputs; NULL if there is none.
static const Node *whole_node(const SourceNode *source, Values inputs, Values outputs) {
  const Node *node = !outputs.count || outputs.at[0]->is_constant ? NULL : outputs.at[0]->producer;
  if (!node || (node->op != OP_COMPOSITE && node->op != OP_OPAQUE) || node->origin->native != source) return NULL;
  int count = 0;
  for (int i = 0; i < inputs.count; i++) {
    if (inputs.at[i] && node_input(node, count++) != inputs.at[i]) return NULL;
  }
  for (int i = 0; i < outputs.count; i++) {
    if (i >= node->outputs.count || node->outputs.at[i] != outputs.at[i]) return NULL;
  }
  return count == node->inputs.count ? node : NULL;
}

// The file's declarations stand in for inference, so that what follows the node can be read. Without a rank, much of
// that could not be, and is better written back as it is.
static void declare_outputs(Scope *scope, const Message *node, Values outputs) {
  for (int i = 0, count = named_output_count(node); i < count; i++) {
    const Message *info = map_get(&scope->declarations, get_bytes_at(node, ONNX_NODE__OUTPUT, i));
    Type declared = type_declared_by(scope->reader->arena, info);
    if (declared.rank != UNRANKED) outputs.at[i]->type = declared;
  }
}

static Values read_operation(Scope *scope, const Message *node, Values inputs, int opset) {
  Reader *reader = scope->reader;
  Arena *arena = reader->arena;
  SourceNode *source = arena_copy(arena, &(SourceNode){node, opset, {1, 0}}, sizeof *source);
  Origin origin = node_origin(scope, node);
  Import import = {scope, scope->builder, arena, opset, node};
  import.row = find_operator_reader(reader, origin.op_name);
  import.inputs = values_copy(arena, inputs);
  import.output_count = named_output_count(node);
  import.consumed = NEW_ARRAY(arena, bool, field_count(node, ONNX_NODE__ATTRIBUTE));
  origin.native = source;
  origin.family = onnx_schema;
  if (!import.row) origin.problem = "the operator is not supported";

  Value *untyped = untyped_capture(scope, node);
  if (untyped) inputs = values_join(arena, inputs, VALUES(untyped)); // the node follows an opaque one

  Reader before = *reader;
  Values outputs = read_or_give_up(scope->builder, origin, inputs, import.output_count, read_operator, &import);
  const Node *whole = whole_node(source, inputs, outputs);
  if (!whole) return outputs;
  if (whole->op == OP_OPAQUE) {
    bool holds_unknown = reader->unknown_count > before.unknown_count && reader->invalid_count == before.invalid_count;
    bool is_unknown = !import.row || holds_unknown;
    ((Origin *)whole->origin)->is_unknown = is_unknown;
    reader->unknown_count += is_unknown;
    reader->invalid_count += !is_unknown && whole->origin->problem;
    if (is_unknown || !whole->origin->problem) declare_outputs(scope, node, outputs);
  }
  source->opsets = opsets_of_meaning(source, whole);
  return outputs;
}

Value *read_implied(Scope *scope, const char *op_type, Values inputs, const char *attribute, int64_t number) {
  enum { FIRST_OPSET_WITH_OPTIONALS = 15 };
  const Origin *origin = scope->builder->origin;
  Message *node = message_new(scope->reader->arena, onnx_schema, ONNX_NODE);
  put_text(node, ONNX_NODE__OP_TYPE, op_type);
  put_text(node, ONNX_NODE__OUTPUT, op_type);
  for (int i = 0; i < inputs.count; i++) put_text(node, ONNX_NODE__INPUT, "operand");
  if (attribute) put_int_attribute(node, attribute, number);
  Value *result = read_operation(scope, node, inputs, FIRST_OPSET_WITH_OPTIONALS).at[0];
  scope->builder->pass->file_nodes->list.count--; // it is not the file's
  require(result->type.dtype != DTYPE_UNKNOWN, "%s",
          result->producer->origin->problem ? result->producer->origin->problem : "an operand has no type");
  scope->builder->origin = origin;
  return result;
}

static Values find_inputs(Scope *scope, const Message *node) {
  Arena *arena = scope->reader->arena;
  Values inputs = values_new(arena, field_count(node, ONNX_NODE__INPUT));
  for (int i = 0; i < inputs.count; i++) {
    Slice name = get_bytes_at(node, ONNX_NODE__INPUT, i);
    inputs.at[i] = scope_find(scope, name);
    if (inputs.at[i] || !name.size || scope_defining(scope, name)) continue;
    Origin origin = node_origin(scope, node);
    fail("%s: its input '%s' is defined nowhere", origin_text(arena, &origin), slice_to_text(arena, name));
  }
  return inputs;
}

// The writer finds a node's absent inputs by their empty names.
static const Message *without_absent_inputs(Arena *arena, const Message *node, Values inputs) {
  Message *copy = message_alias(arena, node);
  clear_field(copy, ONNX_NODE__INPUT);
  for (int i = 0; i < inputs.count; i++)
    put_bytes(copy, ONNX_NODE__INPUT, inputs.at[i] ? get_bytes_at(node, ONNX_NODE__INPUT, i) : slice_of_text(""));
  return copy;
}

void read_node(Scope *scope, const Message *node) {
  node = with_references_resolved(scope, node);
  Values inputs = find_inputs(scope, node);
  if (scope->call) node = without_absent_inputs(scope->reader->arena, node, inputs);
  const Message *function = called_function(scope->reader, node);
  Values outputs =
      function ? read_call(scope, function, node, inputs) : read_operation(scope, node, inputs, opset_of(scope, node));
  for (int i = 0, count = named_output_count(node); i < count; i++)
    scope_define(scope, get_bytes_at(node, ONNX_NODE__OUTPUT, i), outputs.at[i]);
}
