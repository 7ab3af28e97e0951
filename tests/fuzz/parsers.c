// A target for each parser. What is parsed is also looked at, so that a view beyond the input shows.
#include <stdlib.h>

#include "base/utf8.h"
#include "data/npy.h"
#include "data/npz.h"
#include "formats/coreml/program/program.h"
#include "formats/onnx/onnx.h"
#include "formats/tensorflow/checkpoint.h"
#include "formats/tensorflow/table.h"
#include "formats/tflite/tflite.h"
#include "fuzz.h"
#include "wire/dump.h"
#include "wire/flatbuffers.h"
#include "wire/flatbuffers_json.h"
#include "wire/flexbuffers.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"

static void look_at(void *context, Slice bytes) {
  volatile uint64_t hash = hash_bytes(0, bytes);
  (void)hash;
}

static void look_at_tree(Arena *arena, const Message *tree, Slice input) {
  Arena *utf8 = enter_utf8(arena);
  message_dump(arena, tree, &(DumpStyle){.is_json = input.size & 1, .is_whole = input.size & 2, .write = look_at});
  arena_free(utf8);
}

static void look_at_tensor(const Tensor *tensor) {
  size_t count = (size_t)tensor_count(tensor);
  look_at(NULL, (Slice){tensor->data, count * dtype_size(tensor->dtype)});
  for (size_t i = 0; i < count && tensor->dtype == DTYPE_STRING; i++) look_at(NULL, ((const Slice *)tensor->data)[i]);
}

// ---- Protobuf and FlatBuffers

typedef struct {
  const SchemaRow *schema;
  int type;
} Root;

static const Root roots[] = {
    {onnx_schema, ONNX_MODEL}, {tf_schema, TF_GRAPH_DEF}, {tf_schema, TF_SAVED_MODEL}, {coreml_schema, CML_MODEL}};

void fuzz_protobuf(Arena *arena, Slice input) {
  const Root *best = roots;
  for (const Root *root = roots; root < roots + COUNT_OF(roots); root++) {
    if (protobuf_probe(root->schema, root->type, input) > protobuf_probe(best->schema, best->type, input)) best = root;
  }
  look_at(NULL, protobuf_peek(input, 1));
  Message *tree = protobuf_read(arena, best->schema, best->type, input);
  look_at_tree(arena, tree, input);
  Slice encoded = protobuf_encode(arena, tree);
  Slice again = protobuf_encode(arena, protobuf_read(arena, best->schema, best->type, encoded));
  require(slice_equals(encoded, again), "internal error: a message changes when it is written and read");
}

void fuzz_protobuf_text(Arena *arena, Slice input) {
  for (const Root *root = roots; root < roots + COUNT_OF(roots); root++) {
    if (!protobuf_text_probe(root->schema, root->type, input)) continue;
    protobuf_text_write(protobuf_text_read(arena, root->schema, root->type, input),
                        output_open(arena, scratch_path(arena, "text")));
    return;
  }
}

void fuzz_json(Arena *arena, Slice input) {
  for (const Root *root = roots; root < roots + COUNT_OF(roots); root++) {
    if (!protobuf_json_probe(root->schema, root->type, input)) continue;
    protobuf_json_write(protobuf_json_read(arena, root->schema, root->type, input),
                        output_open(arena, scratch_path(arena, "json")));
    return;
  }
  if (!flatbuffers_json_probe(tflite_schema, TFL_MODEL, input)) return;
  flatbuffers_json_write(flatbuffers_json_read(arena, tflite_schema, tflite_schema, TFL_MODEL, input),
                         output_open(arena, scratch_path(arena, "json")));
}

void fuzz_flatbuffers(Arena *arena, Slice input) {
  const Message *tree = flatbuffers_read(arena, tflite_schema, TFL_MODEL, input);
  look_at_tree(arena, tree, input);
  flatbuffers_size(tree);
}

// A FlexBuffer may have cycles, which the readers never follow far.
static void look_at_flex(Flex value, int *budget) {
  FlexKind kind = flex_kind(value);
  if (kind == FLEX_TEXT || kind == FLEX_BLOB) {
    look_at(NULL, flex_bytes(value));
  } else if (kind != FLEX_VECTOR && kind != FLEX_MAP) {
    flex_real(value, 0);
    flex_int(value, 0);
  } else {
    if (kind == FLEX_MAP) flex_get(value, "key");
    for (int i = 0; i < flex_count(value) && --*budget > 0; i++) {
      if (kind == FLEX_MAP) look_at(NULL, flex_key_at(value, i));
      look_at_flex(flex_at(value, i), budget);
    }
  }
}

void fuzz_flexbuffers(Arena *arena, Slice input) { look_at_flex(flex_root(input), &(int){100}); }

// ---- Weights and data

// The main file has a line for each tensor to read: its key, and perhaps a tab and a part.
void fuzz_checkpoint(Arena *arena, Slice input) {
  Files files = split_files(arena, input);
  Source source = source_of_bytes(arena, "model", (Slice){files.at[0].data, files.at[0].size});
  source.side_files->are_all = true;
  for (const nf_file *file = files.at + 1; file < files.at + files.count; file++)
    add_side_file(&source, (SideFile){file->name, {file->data, file->size}});
  Checkpoint *checkpoint = checkpoint_open(arena, &source);
  Texts lines = split_lines(arena, slice_to_text(arena, source.bytes));
  for (int i = 0; i < lines.count; i++) {
    const char *tab = strchrnul(lines.at[i], '\t');
    Slice key = {lines.at[i], (size_t)(tab - lines.at[i])};
    const Value *value = checkpoint_value(checkpoint, key, slice_of_text(*tab ? tab + 1 : ""));
    Tensor tensor = tensor_view(&value->type, value->data);
    look_at_tensor(&tensor);
  }
}

// What a program says of a weight is in the file's header, which the reader otherwise ignores.
void fuzz_blob(Arena *arena, Slice input) {
  struct {
    uint64_t header, offset, count;
    int32_t type;
  } weight = {0};
  memcpy(&weight, input.data, input.size < sizeof weight ? input.size : sizeof weight);
  Type type = {DTYPE_UINT8, .rank = 1, .dims = {dim_of((int64_t)(weight.count >> 1))}};
  look_at(NULL, blob_read(input, weight.offset, element_coded(weight.type), type_count(&type)));
}

void fuzz_npy(Arena *arena, Slice input) {
  allow_memory(64 << 20, 16 << 20);
  if (is_npy(input)) {
    npy_outline(input, input.size);
    Tensor tensor = npy_read(arena, input);
    look_at_tensor(&tensor);
  } else if (is_archive(input)) {
    NamedTensors arrays = npz_read(arena, input);
    for (int i = 0; i < arrays.count; i++) look_at_tensor(&arrays.at[i].tensor);
  }
}
