// Named buffers; TFLite Metadata, which is one of them; and the files that it refers to.
#include <math.h>

#include "data/archive.h"
#include "formats/tflite/file.h"
#include "wire/spelling.h"

#define SCHEMA_FILE "tflite_metadata.def"
#define SCHEMA_UNUSED META_UNUSED_ROW
#include "wire/schema_ids.h"

#include "wire/schema_rows.h"

static const SchemaRow metadata_schema[] = {
#include "tflite_metadata.def"
};

#define METADATA_NAME "TFLITE_METADATA"
#define METADATA_IDENTIFIER "M001"
#define LABELS_FILE "labels.txt"
// The name of a buffer that holds text of the model's is this, and then the key.
#define PROPERTY_PREFIX "nnferry.property."

static const struct {
  const char *key;
  int field;
} property_fields[] = {{AUTHOR_KEY, META_MODEL__AUTHOR}, {LICENSE_KEY, META_MODEL__LICENSE}};

const Message *find_metadata(const Message *file, const char *name) {
  for (int i = 0; i < field_count(file, TFL_MODEL__METADATA); i++) {
    const Message *entry = get_message_at(file, TFL_MODEL__METADATA, i);
    if (slice_is(get_bytes(entry, TFL_METADATA__NAME), name)) return entry;
  }
  return NULL;
}

// ---- Reading

// These describe the file as its converter left it, and would be false of any other.
static bool is_about_the_file(const char *name) {
  static const char *const names[] = {"min_runtime_version", "CONVERSION_METADATA",     "OfflineMemoryAllocation",
                                      "buffer_location",     "keep_stablehlo_constant", "model_control_dependencies",
                                      "ONE_op_table",        "ONE_source_table",        "ONE_execution_plan_table"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (text_equals(name, names[i])) return true;
  }
  return false;
}

// The attached files are a zip archive after the model, so the whole file reads as one.
static Slice appended_archive(Slice bytes) {
  enum { END_RECORD_SIZE = 22 };
  bool has_archive =
      bytes.size > END_RECORD_SIZE && memcmp(bytes.data + bytes.size - END_RECORD_SIZE, "PK\5\6", 4) == 0;
  return has_archive ? bytes : (Slice){0};
}

typedef struct {
  Arena *arena;
  Model *model;
  Slice bytes;
  const char *labels_file; // NULL until one is found
} Reading;

static void note_labels_file(Message *file, void *context) {
  Reading *reading = context;
  bool has_labels = schema_find(metadata_schema, META_FILE_TYPE, get_int(file, META_FILE__TYPE));
  if (has_labels && !reading->labels_file) reading->labels_file = get_text(reading->arena, file, META_FILE__NAME);
}

static void read_model_metadata(void *context) {
  Reading *reading = context;
  Model *model = reading->model;
  Message *metadata = flatbuffers_read(reading->arena, metadata_schema, META_MODEL, reading->bytes);
  if (field_present(metadata, META_MODEL__DESCRIPTION))
    model->description = get_text(reading->arena, metadata, META_MODEL__DESCRIPTION);
  for (int i = 0; i < COUNT_OF(property_fields); i++) {
    Property property = {property_fields[i].key, get_bytes(metadata, property_fields[i].field)};
    if (property.value.size) APPEND(reading->arena, model->properties, property);
  }
  message_visit(metadata, META_FILE, note_labels_file, reading);
}

// The file that the metadata names, or else the first that is called like one.
static void read_labels(void *context) {
  const Reading *reading = context;
  const Archive *archive = archive_open(reading->arena, reading->model->attachments);
  require_modest_growth(archive);
  for (int i = 0; i < archive_count(archive) && !reading->model->labels; i++) {
    const char *name = archive_name(archive, i);
    bool is_wanted = reading->labels_file ? text_equals(name, reading->labels_file)
                                          : strcasestr(name, "label") && text_equals(file_extension(name), "txt");
    Slice labels = is_wanted ? archive_read(reading->arena, archive, i) : (Slice){0};
    if (labels.size) reading->model->labels = slice_to_text(reading->arena, without_byte_order_mark(labels));
  }
}

void read_metadata(Arena *arena, const Source *source, const Message *file, Model *model) {
  Reading reading = {arena, model};
  model->description = get_text(arena, file, TFL_MODEL__DESCRIPTION);
  model->attachments = appended_archive(source->bytes);
  for (int i = 0; i < field_count(file, TFL_MODEL__METADATA); i++) {
    const Message *entry = get_message_at(file, TFL_MODEL__METADATA, i);
    Property property = {get_text(arena, entry, TFL_METADATA__NAME),
                         buffer_bytes(file, get_int(entry, TFL_METADATA__BUFFER))};
    if (text_equals(property.key, METADATA_NAME)) reading.bytes = property.value;
    if (slice_starts_with(slice_of_text(property.key), PROPERTY_PREFIX)) {
      property.key += strlen(PROPERTY_PREFIX);
      APPEND(arena, model->properties, property);
    } else if (!is_about_the_file(property.key)) {
      APPEND(arena, model->native_properties, property);
    }
  }
  // Runtimes do not look at either, and a model is as good without them.
  if (reading.bytes.size) attempt_in(arena, read_model_metadata, &reading);
  if (model->attachments.size) attempt_in(arena, read_labels, &reading);
}

// One number stands for all the channels.
static void take_normalization(Message *options, void *context) {
  PortNote *note = context;
  for (int channel = 0; channel < COUNT_OF(note->mean); channel++) {
    int position = field_count(options, META_NORMALIZATION__MEAN) == 1 ? 0 : channel;
    note->mean[channel] = (float)get_real_at(options, META_NORMALIZATION__MEAN, position);
    position = field_count(options, META_NORMALIZATION__STD) == 1 ? 0 : channel;
    note->deviation[channel] = (float)get_real_at(options, META_NORMALIZATION__STD, position);
    require(isfinite(note->mean[channel]) && isnormal(note->deviation[channel]), "the normalisation makes no sense");
  }
}

static void read_normalizations(void *context) {
  const Reading *reading = context;
  Entry *entry = reading->model->entries.at;
  const Message *metadata = flatbuffers_read(reading->arena, metadata_schema, META_MODEL, reading->bytes);
  const Message *subgraph = get_message(metadata, META_MODEL__SUBGRAPHS);
  for (int i = 0; i < field_count(subgraph, META_SUBGRAPH__INPUTS) && i < entry_input_count(entry); i++) {
    PortNote note = {entry->graph->inputs.at[i]->name};
    message_visit(get_message_at(subgraph, META_SUBGRAPH__INPUTS, i), META_NORMALIZATION, take_normalization, &note);
    if (note.deviation[0] != 0 && !entry_note(entry, note.name)) put_note(reading->arena, entry, note);
  }
}

void read_preprocessing(Arena *arena, const Message *file, Model *model) {
  const Message *buffer = find_metadata(file, METADATA_NAME);
  if (!buffer || field_count(file, TFL_MODEL__SIGNATURE_DEFS) > 1) return;
  attempt_in(arena, read_normalizations,
             &(Reading){arena, model, buffer_bytes(file, get_int(buffer, TFL_METADATA__BUFFER))});
}

// ---- Writing

static void put_named_buffer(Message *file, const char *name, Slice value) {
  Message *entry = put_new_message(file, TFL_MODEL__METADATA);
  put_text(entry, TFL_METADATA__NAME, name);
  put_int(entry, TFL_METADATA__BUFFER, add_buffer(file, value));
}

// 0 if TFLite Metadata has no field for it.
static int property_field(const char *key) {
  for (int i = 0; i < COUNT_OF(property_fields); i++) {
    if (text_equals(key, property_fields[i].key)) return property_fields[i].field;
  }
  return 0;
}

static Message *put_port(Message *subgraph, int side, const Entry *entry, const char *name) {
  Message *port = put_new_message(subgraph, side);
  const PortNote *note = entry_note(entry, name);
  put_text(port, META_TENSOR__NAME, name);
  if (note && note->description) put_text(port, META_TENSOR__DESCRIPTION, note->description);
  return port;
}

static void put_labels_file(Message *owner, int field, int type) {
  Message *file = put_new_message(owner, field);
  put_text(file, META_FILE__NAME, LABELS_FILE);
  put_int(file, META_FILE__TYPE, type);
}

static int64_t count_lines(const char *text) {
  int64_t count = 0;
  for (; *text; text++) count += *text == '\n' || !text[1];
  return count;
}

// The labels go with the first output that has a score for each. If none has, they are names for values.
static void put_ports(Message *subgraph, const Entry *entry, const char *labels) {
  for (int i = 0; i < entry_input_count(entry); i++)
    put_port(subgraph, META_SUBGRAPH__INPUTS, entry, entry->graph->inputs.at[i]->name);
  for (int i = 0; i < entry_output_count(entry); i++) {
    Message *port = put_port(subgraph, META_SUBGRAPH__OUTPUTS, entry, entry->output_names.at[i]);
    const Type *type = &entry->graph->outputs.at[i]->type;
    if (!labels || type->rank < 1 || !dim_is(type->dims[type->rank - 1], count_lines(labels))) continue;
    put_labels_file(port, META_TENSOR__FILES, META_FILE_TYPE__AXIS_LABELS);
    labels = NULL;
  }
  if (labels) put_labels_file(subgraph, META_SUBGRAPH__FILES, META_FILE_TYPE__VALUE_LABELS);
}

static bool has_own_metadata(const Model *model) {
  for (int i = 0; i < model->native_properties.count; i++) {
    if (text_equals(model->native_properties.at[i].key, METADATA_NAME)) return true;
  }
  return false;
}

void put_metadata(Message *file, const Model *model) {
  Arena *arena = file->arena;
  Message *metadata = message_new(arena, metadata_schema, META_MODEL);
  bool has_content = model->labels && !model->attachments.size;
  if (model->description) put_text(file, TFL_MODEL__DESCRIPTION, model->description);
  for (const Property *property = model->properties.at; property < model->properties.at + model->properties.count;
       property++) {
    int field = property_field(property->key);
    has_content |= field != 0;
    if (field) put_bytes(metadata, field, property->value);
    if (!field) put_named_buffer(file, format_text(arena, PROPERTY_PREFIX "%s", property->key), property->value);
  }
  for (int i = 0; i < model->native_properties.count; i++)
    put_named_buffer(file, model->native_properties.at[i].key, model->native_properties.at[i].value);
  if (!has_content || has_own_metadata(model)) return;

  put_text(metadata, META_MODEL__MIN_PARSER_VERSION, "1.0.0");
  put_ports(put_new_message(metadata, META_MODEL__SUBGRAPHS), model->entries.at,
            model->attachments.size ? NULL : model->labels);
  put_named_buffer(file, METADATA_NAME, flatbuffers_encode(metadata, METADATA_IDENTIFIER));
}

void write_attachments(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output) {
  if (!model->attachments.size && !model->labels) return;
  if (options->form == FORM_JSON) {
    APPEND(arena, *options->changes, "the labels and attached files are left out: only the binary form can hold them");
    return;
  }
  LIST(ArchiveMember) members = {0};
  const Archive *archive = model->attachments.size ? archive_open(arena, model->attachments) : NULL;
  for (int i = 0; archive && i < archive_count(archive); i++)
    APPEND(arena, members, (ArchiveMember){archive_name(archive, i), .body = archive_read(arena, archive, i)});
  if (!archive) APPEND(arena, members, (ArchiveMember){LABELS_FILE, .body = slice_of_text(model->labels)});
  if (members.count) archive_write(arena, output, members.at, members.count);
}
