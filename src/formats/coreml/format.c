// A Core ML model as one file.
#include "formats/coreml/stages.h"
#include "wire/protobuf.h"
#include "wire/schema_rows.h"

const SchemaRow coreml_schema[] = {
#include "coreml.def"
};

// ONNX and SavedModel also start with a number and a field of bytes, as a Tensor does. Only a body tells a Model apart.
static int probe(Slice bytes) {
  int known = protobuf_probe(coreml_schema, CML_MODEL, bytes);
  return known > 2 && known > protobuf_probe(coreml_schema, CML_TENSOR, bytes) ? SURE - 1 : 0;
}

const Format mlmodel_format = {.name = "mlmodel", .extension = "mlmodel", .probe = probe, .read = coreml_read};
