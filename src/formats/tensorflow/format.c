#include "formats/tensorflow/tensorflow.h"
#include "wire/schema_rows.h"

const SchemaRow tf_schema[] = {
#include "tensorflow.def"
};
