#include "formats/onnx/reader.h"

const OperatorReader onnx_indexing_readers[] = {{0}};
