#include "formats/onnx/inspect.h"

#include "formats/onnx/reader.h"
#include "wire/protobuf.h"

static const Message *parse(Arena *arena, const Source *source) { return onnx_parse(arena, source->bytes); }

static void list_facts(const Source *source, const Message *file, Facts *facts) {
  Arena *arena = facts->arena;
  Buffer opsets = {.arena = arena};
  for (int i = 0; i < field_count(file, ONNX_MODEL__OPSET_IMPORT); i++) {
    const Message *entry = get_message_at(file, ONNX_MODEL__OPSET_IMPORT, i);
    Slice domain = get_bytes(entry, ONNX_OPERATOR_SET_ID__DOMAIN);
    if (i) buffer_print(&opsets, ", ");
    if (!is_default_domain(domain)) buffer_print(&opsets, "%s ", slice_to_text(arena, domain));
    buffer_print(&opsets, "%lld", (long long)get_int(entry, ONNX_OPERATOR_SET_ID__VERSION));
  }
  add_fact(facts, "opset", "%s", buffer_text(&opsets));
  add_field_fact(facts, "IR version", file, ONNX_MODEL__IR_VERSION);
  const char *version = get_text(arena, file, ONNX_MODEL__PRODUCER_VERSION);
  add_fact(facts, "producer", "%s%s%s", get_text(arena, file, ONNX_MODEL__PRODUCER_NAME), *version ? " " : "", version);
  add_field_fact(facts, "domain", file, ONNX_MODEL__DOMAIN);
  if (get_int(file, ONNX_MODEL__MODEL_VERSION)) add_field_fact(facts, "model version", file, ONNX_MODEL__MODEL_VERSION);
}

static void describe_attribute(Arena *arena, const Message *attribute, NodeDetails *details) {
  static const int value_fields[] = {ONNX_ATTRIBUTE__F,      ONNX_ATTRIBUTE__I,    ONNX_ATTRIBUTE__S,
                                     ONNX_ATTRIBUTE__FLOATS, ONNX_ATTRIBUTE__INTS, ONNX_ATTRIBUTE__STRINGS,
                                     ONNX_ATTRIBUTE__T,      ONNX_ATTRIBUTE__TP};
  const char *name = get_text(arena, attribute, ONNX_ATTRIBUTE__NAME);
  for (int i = 0; i < COUNT_OF(value_fields); i++)
    add_field_fact(&details->attributes, name, attribute, value_fields[i]);
}

// An If reads only the branch that a constant condition takes.
static void name_graphs(Arena *arena, const FileNode *node, const Message *message, Texts *names) {
  if (!slice_is(get_bytes(message, ONNX_NODE__OP_TYPE), "If")) return;
  double condition = 1;
  if (node->inputs.count) constant_scalar(node->inputs.at[0], &condition);
  if (condition != 0) APPEND(arena, *names, "then");
  APPEND(arena, *names, "else");
}

static void list_names(Arena *arena, const Message *message, int field, Texts *names) {
  for (int i = 0; i < field_count(message, field); i++)
    APPEND(arena, *names, slice_to_text(arena, get_bytes_at(message, field, i)));
}

static void describe_node(Arena *arena, const FileNode *node, NodeDetails *details) {
  const Message *message = ((const SourceNode *)node->origin->native)->message;
  name_graphs(arena, node, message, &details->graph_names);
  list_names(arena, message, ONNX_NODE__INPUT, &details->input_names);
  list_names(arena, message, ONNX_NODE__OUTPUT, &details->output_names);
  for (int i = 0; i < field_count(message, ONNX_NODE__ATTRIBUTE); i++)
    describe_attribute(arena, get_message_at(message, ONNX_NODE__ATTRIBUTE, i), details);
  add_field_fact(&details->attributes, "doc_string", message, ONNX_NODE__DOC_STRING);
}

// What the writer spells by itself, beside the counterparts of the IR's operators.
static bool is_spelled_by_writer(const char *name) {
  static const char *const names[] = {"ConstantOfShape",  "Gemm",          "InstanceNormalization",
                                      "QLinearConv",      "QLinearMatMul", "RMSNormalization",
                                      "RandomNormalLike", "Relu",          "STFT",
                                      "ai.onnx.ml.ZipMap"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (text_equals(name, names[i])) return true;
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    if (onnx_counterparts[op].name && text_equals(name, onnx_counterparts[op].name)) return true;
  }
  return false;
}

static void list_operators(Arena *arena, const Source *source, OperatorSupports *supports) {
  Map listed = {.arena = arena};
  OperatorReaders rows = all_operator_readers(arena);
  for (const OperatorReader *row = rows.at + rows.count - 1; row >= rows.at; row--) {
    if (map_get(&listed, slice_of_text(row->name))) continue;
    map_put(&listed, slice_of_text(row->name), row);
    APPEND(arena, *supports,
           (OperatorSupport){row->name, true, .is_written = row->is_composite || is_spelled_by_writer(row->name)});
  }
  Texts standard = onnx_standard_operators(arena);
  for (int i = 0; i < standard.count; i++) {
    if (!map_get(&listed, slice_of_text(standard.at[i])))
      APPEND(arena, *supports, (OperatorSupport){standard.at[i], .gap = "only passed on from ONNX to ONNX"});
  }
}

static const Value *read_tensor_file(Arena *arena, const Source *source) {
  if (protobuf_probe(onnx_schema, ONNX_TENSOR, source->bytes) < 2) return NULL;
  const Message *message = protobuf_read(arena, onnx_schema, ONNX_TENSOR, source->bytes);
  Value *tensor = read_tensor(&(Reader){arena, source}, message);
  tensor->name = get_text(arena, message, ONNX_TENSOR__NAME);
  return tensor;
}

const Inspector onnx_inspector = {
    "onnx", parse, list_facts, onnx_check, describe_node, list_operators, .read_tensor = read_tensor_file};
