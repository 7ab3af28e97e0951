// ONNX in its three forms, which are one message tree.
#include "formats/onnx/inspect.h"
#include "formats/onnx/training.h"
#include "wire/protobuf.h"
#include "wire/protobuf_text.h"
#include "wire/schema_rows.h"

const SchemaRow onnx_schema[] = {
#include "onnx.def"
};

// A file starts with its IR version, and goes on with more of ModelProto's fields.
static int probe_binary(Slice bytes) {
  int known = protobuf_probe(onnx_schema, ONNX_MODEL, bytes);
  return known < 2 ? 0 : SURE / 2 + known;
}

static int probe_text(Slice bytes) { return protobuf_text_probe(onnx_schema, ONNX_MODEL, bytes) ? SURE : 0; }
static int probe_json(Slice bytes) { return protobuf_json_probe(onnx_schema, ONNX_MODEL, bytes) ? SURE : 0; }

const Message *onnx_parse(Arena *arena, Slice bytes) {
  if (probe_text(bytes)) return protobuf_text_read(arena, onnx_schema, ONNX_MODEL, bytes);
  if (probe_json(bytes)) return protobuf_json_read(arena, onnx_schema, ONNX_MODEL, bytes);
  return protobuf_read(arena, onnx_schema, ONNX_MODEL, bytes);
}

#define ONNX_FORMAT(...)                                                                                               \
  {                                                                                                                    \
    .needs_distinct_names = true, .read = onnx_read, .target = onnx_target_with_sources, .write = onnx_write,          \
    .obstacle = onnx_obstacle, .copy = onnx_copy, .with_weights = onnx_with_weights,                                   \
    .with_training = onnx_with_training, .inspector = &onnx_inspector, __VA_ARGS__                                     \
  }

const Format onnx_format = ONNX_FORMAT(.name = "onnx", .extension = "onnx", .form = FORM_BINARY, .probe = probe_binary);
const Format onnx_text_format =
    ONNX_FORMAT(.name = "onnx-text", .extension = "pbtxt", .other_extensions = {"textproto", "txtpb", "prototxt"},
                .form = FORM_TEXT, .probe = probe_text);
const Format onnx_json_format = ONNX_FORMAT(.name = "onnx-json", .extension = "json", .other_extensions = {"onnxjson"},
                                            .form = FORM_JSON, .probe = probe_json);
