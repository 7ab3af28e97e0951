#include "formats/tensorflow/inspect.h"

#include "formats/tensorflow/carriers.h"

static const Message *parse(Arena *arena, const Source *source) { return tf_parse(arena, source->bytes); }

// ---- Models

static void list_facts(const Source *source, const Message *file, Facts *facts) {
  const Message *meta_graph = chosen_meta_graph(facts->arena, file);
  const Message *info = get_message(meta_graph, TF_META_GRAPH_DEF__META_INFO_DEF);
  const Message *graph = meta_graph ? get_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF) : file;
  int function_count = field_count(get_message(graph, TF_GRAPH_DEF__LIBRARY), TF_FUNCTION_DEF_LIBRARY__FUNCTION);
  add_fact(facts, "TensorFlow", "%s",
           get_text(facts->arena, info, TF_META_GRAPH_DEF_META_INFO_DEF__TENSORFLOW_VERSION));
  add_fact(facts, "graph version", "%lld", (long long)graph_version(graph));
  add_field_fact(facts, "tags", info, TF_META_GRAPH_DEF_META_INFO_DEF__TAGS);
  if (function_count) add_fact(facts, "functions", "%d", function_count);
}

// ---- Operators

static void print_attribute(Buffer *text, const Message *attribute) {
  Arena *arena = text->arena;
  buffer_print(text, "attribute %s: %s", get_text(arena, attribute, TF_OP_DEF_ATTR_DEF__NAME),
               get_text(arena, attribute, TF_OP_DEF_ATTR_DEF__TYPE));
  if (get_int(attribute, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM))
    buffer_print(text, " >= %lld", (long long)get_int(attribute, TF_OP_DEF_ATTR_DEF__MINIMUM));
  const Message *fallback = get_message(attribute, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  const Message *allowed = get_message(attribute, TF_OP_DEF_ATTR_DEF__ALLOWED_VALUES);
  if (fallback) buffer_print(text, " = %s", attribute_value_text(arena, fallback));
  if (allowed) buffer_print(text, ", one of %s", attribute_value_text(arena, allowed));
  buffer_print(text, "\n");
}

static const char *signature_text(Arena *arena, const Message *definition) {
  Buffer text = {.arena = arena};
  const char *summary = get_text(arena, definition, TF_OP_DEF__SUMMARY);
  if (*summary) buffer_print(&text, "%s\n", summary);
  for (int side = TF_OP_DEF__INPUT_ARG; side <= TF_OP_DEF__OUTPUT_ARG; side++) {
    for (int i = 0; i < field_count(definition, side); i++) {
      const Message *argument = get_message_at(definition, side, i);
      buffer_print(&text, "%-9s %s: %s\n", side_name(side), get_text(arena, argument, TF_OP_DEF_ARG_DEF__NAME),
                   argument_type_text(arena, argument));
    }
  }
  for (int i = 0; i < field_count(definition, TF_OP_DEF__ATTR); i++)
    print_attribute(&text, get_message_at(definition, TF_OP_DEF__ATTR, i));
  for (int field = TF_OP_DEF + 1; field <= TF_OP_DEF + tf_schema[TF_OP_DEF].number; field++) {
    if (tf_schema[field].kind == KIND_BOOL && get_int(definition, field))
      buffer_print(&text, "%s\n", tf_schema[field].name);
  }
  const Message *deprecation = get_message(definition, TF_OP_DEF__DEPRECATION);
  if (deprecation) buffer_print(&text, "deprecated %s\n", deprecation_text(arena, deprecation));
  return buffer_text(&text);
}

// Why an operator has no reader, by a word in its name. The first row that fits counts.
static const struct {
  const char *words, *reason;
} gaps[] = {
    {"TPU Xla Infeed Outfeed Collective Nccl DTensor Mesh Relayout", "it is for TPUs, XLA or several devices"},
    {"Grad Backprop Apply Accumulat Sampler Sdca Train CTCLoss", "it is for training"},
    {"Dataset Iterator Queue Barrier Stage Reader Optional ParseExample ParseSingle ParseSequence",
     "it feeds data to a model"},
    {"Summary Save Restore Checkpoint File Debug Print", "it saves, loads or reports"},
    {"Decoder", NULL},
    {"Decode Encode", "it handles an encoded file or record"},
    {"Py", "it calls Python"},
};

// NULL if there is nothing to say.
static const char *gap_of(const char *name) {
  if (name[0] == '_') return "it is internal to TensorFlow";
  for (int i = 0; i < COUNT_OF(gaps); i++) {
    for (const char *word = gaps[i].words; *word; word += strspn(word, " ")) {
      size_t size = strcspn(word, " ");
      if (memmem(name, strlen(name), word, size)) return gaps[i].reason;
      word += size;
    }
  }
  return NULL;
}

static void list_operators(Arena *arena, const Source *source, OperatorSupports *supports) {
  Registry *registry = registry_new(arena, true);
  Map readable = tf_readable_operators(arena);
  Texts names = built_in_operator_names(arena);
  const Message *given = given_operator_list(arena, source);
  for (int i = 0; i < field_count(given, TF_OP_LIST__OP); i++) {
    const Message *definition = get_message_at(given, TF_OP_LIST__OP, i);
    Slice name = get_bytes(definition, TF_OP_DEF__NAME);
    if (!registry_find(registry, name)) APPEND(arena, names, slice_to_text(arena, name));
    map_put(&registry->definitions, name, definition);
  }
  for (int i = 0; i < names.count; i++) {
    Slice name = slice_of_text(names.at[i]);
    bool is_read = map_get(&readable, name);
    APPEND(arena, *supports,
           (OperatorSupport){names.at[i], is_read, .is_written = tf_writes_operator(names.at[i]),
                             .gap = is_read ? NULL : gap_of(names.at[i]),
                             .signature = signature_text(arena, registry_find(registry, name))});
  }
}

// A variable is shown where it is read, as a weight or a state, without the handles that lead there.
static void hide_handles(Arena *arena, const FileNode *node, NodeDetails *details) {
  details->inputs = values_copy(arena, node->inputs);
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && tf_resource(node->inputs.at[i])) details->inputs.at[i] = NULL;
  }
  details->is_hidden = node->outputs.count == 1 && node->outputs.at[0] && tf_resource(node->outputs.at[0]);
}

static void describe_node(Arena *arena, const FileNode *node, NodeDetails *details) {
  hide_handles(arena, node, details);
  const Message *message = node->origin->native;
  for (int i = 0; i < field_count(message, TF_NODE_DEF__ATTR); i++) {
    const Message *entry = get_message_at(message, TF_NODE_DEF__ATTR, i);
    if (slice_starts_with(entry_key(entry), "_") || field_present(entry_value(entry), TF_ATTR_VALUE__TENSOR)) continue;
    add_fact(&details->attributes, slice_to_text(arena, entry_key(entry)), "%s",
             attribute_value_text(arena, entry_value(entry)));
  }
  add_field_fact(&details->attributes, "device", message, TF_NODE_DEF__DEVICE);
}

const Inspector tf_inspector = {"tensorflow", parse, list_facts, check_tf_model, describe_node, list_operators};

// ---- OpLists

static void count_definitions(const Source *source, const Message *file, Facts *facts) {
  add_fact(facts, "operators", "%d", field_count(file, TF_OP_LIST__OP));
}

static void check_list(const Source *source, const Message *file, const Model *model, Findings *findings) {
  check_operator_list(file, findings);
}

static void save_list(Arena *arena, const Message *file, const WriteOptions *options, OutputFile *output) {
  tf_save(message_copy(arena, file), (Form)options->form, output);
}

const Inspector operator_list_inspector = {
    "oplist", parse, count_definitions, check_list, .compare = compare_operator_lists, .save = save_list};
