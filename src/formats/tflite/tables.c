// The schema, and looking things up in its tables.
#include "formats/tflite/file.h"
#include "wire/schema_rows.h"

const SchemaRow tflite_schema[] = {
#include "tflite.def"
};
const size_t tflite_schema_size = sizeof tflite_schema;

int options_field(int options, const char *name) {
  for (int field = options + 1; field <= options + tflite_schema[options].number; field++) {
    if (text_equals(tflite_schema[field].name, name)) return field;
  }
  return 0;
}

double option_or_zero(const Message *options, const char *name) {
  int field = options ? options_field(options->type, name) : 0;
  if (!field) return 0;
  return kind_is_real(tflite_schema[field].kind) ? get_real(options, field) : (double)get_int(options, field);
}

const Message *operator_tensor(const Message *subgraph, const Message *op, int side, int index) {
  int64_t tensor = index < field_count(op, side) ? get_int_at(op, side, index) : ABSENT_TENSOR;
  return tensor == ABSENT_TENSOR ? NULL : get_message_at(subgraph, TFL_SUB_GRAPH__TENSORS, (int)tensor);
}
