// The mlpackage format: a folder with a manifest, a Model file, and the weights of its program.
#include <ctype.h>

#include "formats/coreml/profiles.h"
#include "formats/coreml/program/program.h"
#include "wire/json.h"
#include "wire/protobuf.h"
#include "wire/spelling.h"

#define ITEM_FOLDER "Data/"
#define APPLE "com.apple.CoreML"

// ---- Reading

static int probe(Slice bytes) {
  enum { LARGEST_MANIFEST = 1 << 20 };
  static const char key[] = "\"itemInfoEntries\"";
  bytes = without_byte_order_mark(bytes);
  if (!bytes.size || bytes.size > LARGEST_MANIFEST) return 0;
  size_t start = 0;
  while (start + 1 < bytes.size && isspace((unsigned char)bytes.data[start])) start++;
  return bytes.data[start] == '{' && memmem(bytes.data, bytes.size, key, strlen(key)) ? SURE : 0;
}

// NULL unless the object has such a member.
static json_object *member(json_object *object, const char *key, json_type type) {
  json_object *found = NULL;
  return json_object_object_get_ex(object, key, &found) && json_object_is_type(found, type) ? found : NULL;
}

static const char *model_path(Arena *arena, const Source *source) {
  Arena *scratch = arena_new(arena);
  json_object *manifest = json_read_object(scratch, source->bytes);
  json_object *root = member(manifest, "rootModelIdentifier", json_type_string);
  require(root, "the manifest names no root model");
  json_object *items = member(manifest, "itemInfoEntries", json_type_object);
  json_object *path = member(member(items, json_object_get_string(root), json_type_object), "path", json_type_string);
  require(path, "the manifest has no path for its root model");
  const char *name = format_text(arena, ITEM_FOLDER "%s", json_object_get_string(path));
  arena_free(scratch);
  return name;
}

Slice coreml_model_bytes(Arena *arena, const Source *source) {
  return probe(source->bytes) ? side_file(source, model_path(arena, source)) : source->bytes;
}

const char *coreml_model_folder(Arena *arena, const Source *source) {
  if (!probe(source->bytes)) return "";
  const char *path = model_path(arena, source);
  return slice_to_text(arena, (Slice){path, (size_t)(file_name(path) - path)});
}

// ---- Writing

// The identifiers only have to differ within a package. Fixed ones keep the output the same from run to run.
#define MODEL_ID "6E6E6665-7272-4900-8000-000000000001"
#define WEIGHTS_ID "6E6E6665-7272-4900-8000-000000000002"
#define ITEM(id, what, name)                                                                                           \
  "    \"" id "\": {\n"                                                                                                \
  "      \"author\": \"" APPLE "\",\n"                                                                                 \
  "      \"description\": \"CoreML Model " what "\",\n"                                                                \
  "      \"name\": \"" name "\",\n"                                                                                    \
  "      \"path\": \"" APPLE "/" name "\"\n"                                                                           \
  "    }"

// The blob may be NULL.
static void write_package(Arena *arena, Message *model, const Blob *blob, OutputFile *manifest) {
  const char *text = format_text(arena,
                                 "{\n  \"fileFormatVersion\": \"1.0.0\",\n  \"itemInfoEntries\": {\n%s%s\n  },\n"
                                 "  \"rootModelIdentifier\": \"" MODEL_ID "\"\n}\n",
                                 ITEM(MODEL_ID, "Specification", "model.mlmodel"),
                                 blob ? ",\n" ITEM(WEIGHTS_ID, "Weights", "weights") : "");
  output_write(manifest, text, strlen(text));
  require(protobuf_size(model) <= MAX_PROTOBUF_SIZE, "the model is larger than the 2 GB that protobuf allows");
  protobuf_write(model, output_open_member(arena, manifest, ITEM_FOLDER APPLE "/model.mlmodel"));
  if (blob) blob_write(arena, blob, output_open_member(arena, manifest, ITEM_FOLDER APPLE "/" WEIGHT_FILE));
}

static Type port_type(const Type *own) {
  Type type = coreml_port_type(own);
  if (type.dtype == DTYPE_FLOAT64) type.dtype = DTYPE_FLOAT32;
  return type;
}

static void write_model(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *manifest) {
  Blob blob = {{0}};
  Message *file = write_program(arena, model, options, &blob, NULL);
  write_package(arena, file, &blob, manifest);
}

// ---- A package can also hold a network or a pipeline as it is.

static const char *node_obstacle(const Node *node) {
  enum { OVERLAP = 3 };
  if (node->op == OP_OPAQUE) return "it has a layer or a stage that cannot be read";
  if (node->op == OP_SUPPRESS && !node->inputs.at[OVERLAP]->is_constant)
    return "an ML Program cannot take a threshold of non-maximum suppression as an input";
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (input && !input->is_constant && dtype_in(input->type.dtype, REFERENCES))
      return "an ML Program has no strings or dictionaries";
  }
  return NULL;
}

static void find_obstacle(const Node *node, void *found) {
  if (!*(const char **)found) *(const char **)found = node_obstacle(node);
}

static const char *obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  const char *found = NULL;
  if (!field_present(model->native, CML_MODEL__ML_PROGRAM))
    graph_visit(model->entries.at[0].graph, find_obstacle, &found);
  return found;
}

static void copy_model(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *manifest) {
  write_package(arena, self_contained_copy(arena, model), NULL, manifest);
}

const Format mlpackage_format = {
    .name = "mlpackage",
    .extension = "mlpackage",
    .needs_distinct_names = true,
    .needs_default_shapes = true,
    .has_entry_points = true,
    .has_classifiers = true,
    .has_palettes = true,
    .caveat = COREML_CAVEAT,
    .folder_entries = (const char *const[]){"Manifest.json", "Data", ".DS_Store", NULL},
    .legal_name = coreml_legal_name,
    .port_type = port_type,
    .probe = probe,
    .read = coreml_read,
    .target = program_target,
    .write = write_model,
    .obstacle = obstacle,
    .copy = copy_model,
    .inspector = &coreml_inspector,
    .profiles = &coreml_profiles,
};
