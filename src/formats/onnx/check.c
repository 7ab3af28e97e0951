// The rules of ONNX's structure, which its checker enforces and the reader is lenient about.
#include "base/numbers.h"
#include "formats/onnx/inspect.h"
#include "formats/onnx/reader.h"

// The names that a graph or a function has defined so far.
typedef struct Namespace {
  const struct Namespace *outer;
  Map defined, computed; // `computed` has the outputs of all its nodes, earlier or later
} Namespace;

typedef struct {
  Arena *arena;
  Findings *findings;
  Reader reader; // for tensors
  Map opsets;
  int64_t ir_version;
} Checker;

static void check_graph(Checker *checker, const Message *graph, const Namespace *outer);

static const char *place_of(const Checker *checker, const char *kind, Slice name) {
  return format_text(checker->arena, "%s '%.300s'", kind, slice_to_text(checker->arena, name));
}

static bool is_visible(const Namespace *names, Slice name) {
  while (names && !map_get(&names->defined, name)) names = names->outer;
  return names;
}

// Adds the name, and returns whether it was there before.
static bool is_repeated(Map *seen, Slice name) {
  bool was_there = map_get(seen, name);
  map_put(seen, name, seen);
  return was_there;
}

// ---- Tensors and declarations

typedef struct {
  Reader *reader;
  const Message *tensor;
} TensorCheck;

static void read_for_checking(void *context) {
  const TensorCheck *check = context;
  read_tensor(check->reader, check->tensor);
}

static void check_tensor(Checker *checker, const char *place, const Message *tensor) {
  static const int data_fields[] = {ONNX_TENSOR__RAW_DATA,    ONNX_TENSOR__FLOAT_DATA, ONNX_TENSOR__INT32_DATA,
                                    ONNX_TENSOR__STRING_DATA, ONNX_TENSOR__INT64_DATA, ONNX_TENSOR__DOUBLE_DATA,
                                    ONNX_TENSOR__UINT64_DATA};
  int stores = get_int(tensor, ONNX_TENSOR__DATA_LOCATION) == ONNX_TENSOR_DATA_LOCATION__EXTERNAL;
  for (int i = 0; i < COUNT_OF(data_fields); i++) {
    bool is_raw = data_fields[i] == ONNX_TENSOR__RAW_DATA;
    stores += is_raw ? get_bytes(tensor, data_fields[i]).size > 0 : field_present(tensor, data_fields[i]);
  }
  if (stores > 1) report_error(checker->findings, place, "its elements are stored in %d places", stores);
  report_failure(checker->findings, place, read_for_checking, &(TensorCheck){&checker->reader, tensor});
}

static void check_port(Checker *checker, const char *kind, const Message *info, bool needs_type) {
  Slice name = get_bytes(info, ONNX_VALUE_INFO__NAME);
  const char *place = place_of(checker, kind, name);
  const Message *type = get_message(info, ONNX_VALUE_INFO__TYPE);
  const Message *tensor = get_message(type, ONNX_TYPE__TENSOR_TYPE);
  if (!name.size) report_error(checker->findings, place, "it has no name");
  if (!needs_type) return;
  if (!type) {
    report_error(checker->findings, place, "it has no type");
  } else if (tensor && !field_present(tensor, ONNX_TYPE_TENSOR__SHAPE)) {
    report_warning(checker->findings, place, "it has no rank, which ONNX's checker demands and runtimes do not");
  }
}

// ---- Nodes

static void check_attribute(Checker *checker, const char *place, const Message *attribute, const Namespace *names) {
#define HOLDER(type, field)                                                                                            \
  { ONNX_ATTRIBUTE_TYPE(type), ONNX_ATTRIBUTE__##field }
  static const struct {
    int type, field;
  } holders[] = {HOLDER(FLOAT, F),         HOLDER(INT, I),           HOLDER(STRING, S),      HOLDER(TENSOR, T),
                 HOLDER(GRAPH, G),         HOLDER(TYPE_PROTO, TP),   HOLDER(FLOATS, FLOATS), HOLDER(INTS, INTS),
                 HOLDER(STRINGS, STRINGS), HOLDER(TENSORS, TENSORS), HOLDER(GRAPHS, GRAPHS)};
  const char *name = get_text(checker->arena, attribute, ONNX_ATTRIBUTE__NAME);
  int64_t type = get_int(attribute, ONNX_ATTRIBUTE__TYPE);
  if (!*name) report_error(checker->findings, place, "an attribute has no name");
  if (!type && checker->ir_version >= 2) report_error(checker->findings, place, "the attribute '%s' has no type", name);
  for (int i = 0; type && i < COUNT_OF(holders); i++) {
    if (holders[i].type != type && field_present(attribute, holders[i].field))
      report_error(checker->findings, place, "the attribute '%s' has a value that is not of its type", name);
  }
  if (field_present(attribute, ONNX_ATTRIBUTE__T))
    check_tensor(checker, place, get_message(attribute, ONNX_ATTRIBUTE__T));
  if (field_present(attribute, ONNX_ATTRIBUTE__G))
    check_graph(checker, get_message(attribute, ONNX_ATTRIBUTE__G), names);
}

static bool is_experimental(Slice name) {
  static const char *const names[] = {"ATen",
                                      "Affine",
                                      "ConstantFill",
                                      "Crop",
                                      "DynamicSlice",
                                      "GRUUnit",
                                      "GivenTensorFill",
                                      "ImageScaler",
                                      "ParametricSoftplus",
                                      "Scale",
                                      "ScaledTanh"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (slice_is(name, names[i])) return true;
  }
  return false;
}

static void check_operator(Checker *checker, const char *place, const Message *node) {
  Slice domain = get_bytes(node, ONNX_NODE__DOMAIN);
  const Message *opset = map_get(&checker->opsets, domain_key(domain));
  if (!opset) {
    if (checker->ir_version >= 3)
      report_error(checker->findings, place, "no opset is imported for its domain '%s'",
                   slice_to_text(checker->arena, domain));
    return;
  }
  int version = (int)clamp64(get_int(opset, ONNX_OPERATOR_SET_ID__VERSION), 0, INT32_MAX);
  if (!is_default_domain(domain) || version > NEWEST_OPSET || called_function(&checker->reader, node)) return;
  const char *absence = onnx_absence(checker->arena, get_bytes(node, ONNX_NODE__OP_TYPE), version);
  if (absence && is_experimental(get_bytes(node, ONNX_NODE__OP_TYPE))) {
    report_warning(checker->findings, place, "the operator was an experiment that ONNX has dropped");
  } else if (absence) {
    report_error(checker->findings, place, "%s", absence);
  }
}

static void check_operands(Checker *checker, const char *place, const Message *node, const Namespace *names) {
  for (int i = 0; i < field_count(node, ONNX_NODE__INPUT); i++) {
    Slice name = get_bytes_at(node, ONNX_NODE__INPUT, i);
    if (!name.size || is_visible(names, name)) continue;
    report_error(checker->findings, place, "its input '%s' is %s", slice_to_text(checker->arena, name),
                 map_get(&names->computed, name) ? "computed only later: the nodes are not in order"
                                                 : "defined nowhere");
  }
}

static void check_node(Checker *checker, const Message *node, Namespace *names) {
  Origin origin = node_origin(&(Scope){.reader = &checker->reader}, node);
  const char *place = origin_text(checker->arena, &origin);
  check_operator(checker, place, node);
  check_operands(checker, place, node, names);
  Map attributes = {.arena = checker->arena};
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *attribute = get_message_at(node, ONNX_NODE__ATTRIBUTE, i);
    if (is_repeated(&attributes, get_bytes(attribute, ONNX_ATTRIBUTE__NAME))) {
      report_error(checker->findings, place, "the attribute '%s' is given twice",
                   get_text(checker->arena, attribute, ONNX_ATTRIBUTE__NAME));
    }
    check_attribute(checker, place, attribute, names);
  }
  for (int i = 0; i < field_count(node, ONNX_NODE__OUTPUT); i++) {
    Slice name = get_bytes_at(node, ONNX_NODE__OUTPUT, i);
    if (name.size && is_visible(names, name))
      report_error(checker->findings, place, "its output '%s' is already defined", slice_to_text(checker->arena, name));
    map_put(&names->defined, name, node);
  }
}

static void check_nodes(Checker *checker, const Message *owner, int field, Namespace *names) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *node = get_message_at(owner, field, i);
    for (int j = 0; j < field_count(node, ONNX_NODE__OUTPUT); j++)
      map_put(&names->computed, get_bytes_at(node, ONNX_NODE__OUTPUT, j), node);
  }
  for (int i = 0; i < field_count(owner, field); i++) check_node(checker, get_message_at(owner, field, i), names);
}

// ---- Graphs

static void check_initializers(Checker *checker, const Message *graph, Namespace *names) {
  Map seen = {.arena = checker->arena};
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__INITIALIZER); i++) {
    const Message *tensor = get_message_at(graph, ONNX_GRAPH__INITIALIZER, i);
    Slice name = get_bytes(tensor, ONNX_TENSOR__NAME);
    const char *place = origin_text(checker->arena, &(Origin){slice_to_text(checker->arena, name), "initialiser"});
    if (is_repeated(&seen, name)) report_error(checker->findings, place, "another initialiser has its name");
    if (!is_repeated(&names->defined, name) && checker->ir_version < 4)
      report_warning(checker->findings, place, "before IR version 4, it must also be listed as an input");
    check_tensor(checker, place, tensor);
  }
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__SPARSE_INITIALIZER); i++) {
    const Message *tensor = get_message_at(graph, ONNX_GRAPH__SPARSE_INITIALIZER, i);
    map_put(&names->defined, get_bytes(get_message(tensor, ONNX_SPARSE_TENSOR__VALUES), ONNX_TENSOR__NAME), tensor);
  }
}

static void check_graph(Checker *checker, const Message *graph, const Namespace *outer) {
  Namespace names = {outer, {.arena = checker->arena}, {.arena = checker->arena}};
  if (!get_bytes(graph, ONNX_GRAPH__NAME).size)
    report_warning(checker->findings, "", "a graph has no name, which ONNX's checker demands and runtimes do not");
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__INPUT); i++) {
    const Message *info = get_message_at(graph, ONNX_GRAPH__INPUT, i);
    check_port(checker, "input", info, !outer);
    if (is_repeated(&names.defined, get_bytes(info, ONNX_VALUE_INFO__NAME)))
      report_error(checker->findings, "", "two inputs are called '%s'",
                   get_text(checker->arena, info, ONNX_VALUE_INFO__NAME));
  }
  check_initializers(checker, graph, &names);
  check_nodes(checker, graph, ONNX_GRAPH__NODE, &names);
  for (int i = 0; i < field_count(graph, ONNX_GRAPH__OUTPUT); i++) {
    const Message *info = get_message_at(graph, ONNX_GRAPH__OUTPUT, i);
    check_port(checker, "output", info, !outer);
    if (!is_visible(&names, get_bytes(info, ONNX_VALUE_INFO__NAME)))
      report_error(checker->findings, "", "nothing computes the output '%s'",
                   get_text(checker->arena, info, ONNX_VALUE_INFO__NAME));
  }
}

// ---- Declared types against inferred ones

static void compare_declaration(Checker *checker, const Message *info, const Value *value) {
  Arena *arena = checker->arena;
  Type declared = type_declared_by(arena, info);
  const Type *inferred = &value->type;
  if (!declared.dtype || !inferred->dtype || declared.container || inferred->container) return;
  if (declared.dtype == inferred->dtype && shapes_compatible(&declared, inferred)) return;
  // Runtimes refuse another element type, and put up with a stale shape.
  (declared.dtype == inferred->dtype ? report_warning : report_error)(
      checker->findings, place_of(checker, "tensor", get_bytes(info, ONNX_VALUE_INFO__NAME)),
      "it is declared as %s, but computed as %s", type_text(arena, &declared), type_text(arena, inferred));
}

static void check_declarations(Checker *checker, const Message *graph, const Entry *entry) {
  Scope scope = {.declarations = {.arena = checker->arena}};
  index_declarations(&scope, graph, ONNX_GRAPH__VALUE_INFO);
  index_declarations(&scope, graph, ONNX_GRAPH__OUTPUT);
  for (int i = 0; i < entry->file_nodes.list.count; i++) {
    const FileNode *node = entry->file_nodes.list.at[i];
    const SourceNode *source = node->origin->native;
    for (int j = 0; source && !node->parent && j < node->outputs.count; j++) {
      const Message *info = map_get(&scope.declarations, get_bytes_at(source->message, ONNX_NODE__OUTPUT, j));
      if (info && node->outputs.at[j]) compare_declaration(checker, info, node->outputs.at[j]);
    }
  }
}

// ---- The model

static void add_opsets(Map *opsets, const Message *owner, int field) {
  for (int i = 0; i < field_count(owner, field); i++) {
    const Message *entry = get_message_at(owner, field, i);
    Slice domain = get_bytes(entry, ONNX_OPERATOR_SET_ID__DOMAIN);
    map_put(opsets, domain_key(domain), entry);
  }
}

static void check_function(const Checker *outer, const Message *function) {
  Checker checker = *outer;
  Namespace names = {NULL, {.arena = checker.arena}, {.arena = checker.arena}};
  checker.opsets = (Map){.arena = checker.arena};

  add_opsets(&checker.opsets, function, ONNX_FUNCTION__OPSET_IMPORT);
  for (int i = 0; i < field_count(function, ONNX_FUNCTION__INPUT); i++)
    map_put(&names.defined, get_bytes_at(function, ONNX_FUNCTION__INPUT, i), function);
  check_nodes(&checker, function, ONNX_FUNCTION__NODE, &names);
}

static void check_header(Checker *checker, const Message *file) {
  if (checker->ir_version <= 0) report_error(checker->findings, "", "the file has no IR version");
  if (checker->ir_version > ONNX_VERSION__IR_VERSION) {
    report_warning(checker->findings, "", "the IR version is %lld; the newest known is %d",
                   (long long)checker->ir_version, ONNX_VERSION__IR_VERSION);
  }
  Map keys = {.arena = checker->arena};
  for (int i = 0; i < field_count(file, ONNX_MODEL__METADATA_PROPS); i++) {
    Slice key = get_bytes(get_message_at(file, ONNX_MODEL__METADATA_PROPS, i), ONNX_STRING_STRING_ENTRY__KEY);
    if (is_repeated(&keys, key))
      report_error(checker->findings, place_of(checker, "metadata", key), "it is given twice");
  }
}

void onnx_check(const Source *source, const Message *file, const Model *model, Findings *findings) {
  Arena *arena = findings->arena;
  Map empty = {.arena = arena};
  Checker checker = {
      arena, findings, {arena, source, .functions = empty}, empty, get_int(file, ONNX_MODEL__IR_VERSION)};
  const Message *graph = get_message(file, ONNX_MODEL__GRAPH);
  check_header(&checker, file);
  add_opsets(&checker.opsets, file, ONNX_MODEL__OPSET_IMPORT);
  index_functions(&checker.reader, file);
  if (graph) check_graph(&checker, graph, NULL);
  for (int i = 0; i < field_count(file, ONNX_MODEL__FUNCTIONS); i++)
    check_function(&checker, get_message_at(file, ONNX_MODEL__FUNCTIONS, i));
  if (model) check_declarations(&checker, graph, &model->entries.at[0]);
}
