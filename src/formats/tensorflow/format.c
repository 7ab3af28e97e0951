// GraphDefs, SavedModels and OpLists, each of which is a message tree in one of protobuf's forms.
#include <ctype.h>

#include "formats/tensorflow/files.h"
#include "formats/tensorflow/inspect.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"
#include "wire/schema_rows.h"

const SchemaRow tf_schema[] = {
#include "tensorflow.def"
    {0}, // for finding the type that an Any names
};

// ---- Telling them apart. The binary forms have no magic number, and start as other formats' do.

enum { LIKELY = SURE * 3 / 4 };

static bool is_identifier(Slice text) {
  for (size_t i = 0; i < text.size; i++) {
    unsigned char character = (unsigned char)text.data[i];
    if (!isalnum(character) && !(character && strchr("_>.-", character))) return false;
  }
  return text.size > 0;
}

static Slice peek(Slice bytes, int field) { return protobuf_peek(bytes, tf_schema[field].number); }

// A NodeDef has its operator's name where an OpDef has its inputs.
static bool is_binary_graph(Slice bytes) {
  return protobuf_probe(tf_schema, TF_GRAPH_DEF, bytes) &&
         is_identifier(peek(peek(bytes, TF_GRAPH_DEF__NODE), TF_NODE_DEF__OP));
}

static bool is_binary(int type, Slice bytes) {
  if (!protobuf_probe(tf_schema, type, bytes)) return false;
  if (type == TF_GRAPH_DEF) return is_binary_graph(bytes);
  if (type == TF_SAVED_MODEL)
    return is_binary_graph(peek(peek(bytes, TF_SAVED_MODEL__META_GRAPHS), TF_META_GRAPH_DEF__GRAPH_DEF));
  Slice first = peek(bytes, TF_OP_LIST__OP);
  return !is_binary_graph(bytes) && protobuf_probe(tf_schema, TF_OP_DEF, first) &&
         is_identifier(peek(first, TF_OP_DEF__NAME));
}

static bool is_in_form(int type, Form form, Slice bytes) {
  if (form == FORM_BINARY) return is_binary(type, bytes);
  return (form == FORM_TEXT ? protobuf_text_probe : protobuf_json_probe)(tf_schema, type, bytes);
}

// NULL if the bytes are none of them.
static Message *try_parsing(Arena *arena, Slice bytes) {
  static Message *(*const readers[])(Arena *, const SchemaRow *, int, Slice) = {
      [FORM_BINARY] = protobuf_read, [FORM_TEXT] = protobuf_text_read, [FORM_JSON] = protobuf_json_read};
  static const int types[] = {TF_GRAPH_DEF, TF_SAVED_MODEL, TF_OP_LIST};
  for (int form = FORM_JSON; form >= FORM_BINARY; form--) {
    for (int i = 0; i < COUNT_OF(types); i++) {
      if (is_in_form(types[i], (Form)form, bytes)) return readers[form](arena, tf_schema, types[i], bytes);
    }
  }
  return NULL;
}

Message *tf_parse(Arena *arena, Slice bytes) {
  Message *file = try_parsing(arena, bytes);
  require(file, "it is none of TensorFlow's files");
  return file;
}

typedef struct {
  Arena *arena;
  Slice bytes;
  const Message *list;
} ListReading;

static void read_list(void *context) {
  ListReading *reading = context;
  reading->list = try_parsing(reading->arena, reading->bytes);
  require(reading->list && reading->list->type == TF_OP_LIST, "it is not an OpList");
}

const Message *given_operator_list(Arena *arena, const Source *source) {
  if (!source->operator_list) return NULL;
  ListReading reading = {arena, file_map(arena, source->operator_list)};
  const char *problem = attempt_in(arena, read_list, &reading);
  require(!problem, "the operator definitions '%s': %s", source->operator_list, problem);
  return reading.list;
}

void tf_save(Message *file, Form form, OutputFile *output) {
  static void (*const writers[])(Message *, OutputFile *) = {
      [FORM_BINARY] = protobuf_write, [FORM_TEXT] = protobuf_text_write, [FORM_JSON] = protobuf_json_write};
  require(form == FORM_BINARY || !message_has_unknown_fields(file),
          "the file has fields from a newer TensorFlow, which only the binary form can hold");
  writers[form](file, output);
}

static int likelihood(int type, Form form, Slice bytes) {
  if (!is_in_form(type, form, bytes)) return 0;
  return form == FORM_BINARY ? LIKELY : SURE;
}

#define PROBE(name, type, form)                                                                                        \
  static int name(Slice bytes) { return likelihood(type, form, bytes); }

PROBE(probe_graph, TF_GRAPH_DEF, FORM_BINARY)
PROBE(probe_graph_text, TF_GRAPH_DEF, FORM_TEXT)
PROBE(probe_graph_json, TF_GRAPH_DEF, FORM_JSON)
PROBE(probe_saved, TF_SAVED_MODEL, FORM_BINARY)
PROBE(probe_saved_text, TF_SAVED_MODEL, FORM_TEXT)
PROBE(probe_list, TF_OP_LIST, FORM_BINARY)
PROBE(probe_list_text, TF_OP_LIST, FORM_TEXT)
PROBE(probe_list_json, TF_OP_LIST, FORM_JSON)

// ---- GraphDef

static const char *graph_obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  return first_unread_node(arena, model);
}

static void copy_graph(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  tf_save(message_copy(arena, model->native), (Form)options->form, output);
}

#define MODEL_FORMAT                                                                                                   \
  .needs_distinct_names = true, .lacks_pictures = true, .lacks_blocks = true, .lacks_nibbles = true,                   \
  .port_type = tf_port_type, .target = tf_target, .inspector = &tf_inspector
#define GRAPH_FORMAT                                                                                                   \
  MODEL_FORMAT, .legal_name = tf_legal_name, .read = read_graph_def, .write = write_graph_def,                         \
                .obstacle = graph_obstacle, .copy = copy_graph
#define TEXT_FORM .extension = "pbtxt", .other_extensions = {"textproto", "txtpb", "prototxt"}, .form = FORM_TEXT
#define JSON_FORM .extension = "json", .form = FORM_JSON

const Format graphdef_format = {.name = "graphdef", .extension = "pb", .probe = probe_graph, GRAPH_FORMAT};
const Format graphdef_text_format = {.name = "graphdef-text", TEXT_FORM, .probe = probe_graph_text, GRAPH_FORMAT};
const Format graphdef_json_format = {.name = "graphdef-json", JSON_FORM, .probe = probe_graph_json, GRAPH_FORMAT};

// ---- SavedModel

#define FOLDER_ENTRIES(main, other)                                                                                    \
  (const char *const[]) {                                                                                              \
    main, other, "variables", "assets", "assets.extra", "debug", "fingerprint.pb", "keras_metadata.pb", NULL           \
  }
#define SAVED_FORMAT                                                                                                   \
  MODEL_FORMAT, .extension = "savedmodel", .has_entry_points = true, .read = read_saved_model,                         \
                .write = write_saved_model

const Format savedmodel_format = {.name = "savedmodel",
                                  .folder_entries = FOLDER_ENTRIES("saved_model.pb", "saved_model.pbtxt"),
                                  .probe = probe_saved,
                                  SAVED_FORMAT};
const Format savedmodel_text_format = {.name = "savedmodel-text",
                                       .form = FORM_TEXT,
                                       .folder_entries = FOLDER_ENTRIES("saved_model.pbtxt", "saved_model.pb"),
                                       .probe = probe_saved_text,
                                       SAVED_FORMAT};

// ---- OpList

const Format oplist_format = {
    .name = "oplist", .extension = "pb", .probe = probe_list, .inspector = &operator_list_inspector};
const Format oplist_text_format = {
    .name = "oplist-text", TEXT_FORM, .probe = probe_list_text, .inspector = &operator_list_inspector};
const Format oplist_json_format = {
    .name = "oplist-json", JSON_FORM, .probe = probe_list_json, .inspector = &operator_list_inspector};
