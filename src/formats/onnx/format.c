#include "formats/onnx/onnx.h"

#include "wire/protobuf.h"
#include "wire/schema_rows.h"

const SchemaRow onnx_schema[] = {
#include "onnx.def"
};

// A file starts with its IR version, and goes on with more of ModelProto's fields.
static int probe(Slice bytes) {
  int known = protobuf_probe(onnx_schema, ONNX_MODEL, bytes);
  return known < 2 ? 0 : SURE / 2 + known;
}

const Format onnx_format = {
    .name = "onnx", .extension = "onnx", .probe = probe, .read = onnx_read, .target = onnx_target, .write = onnx_write};
