#include "formats/onnx/reader.h"

const OperatorReader onnx_string_readers[] = {{0}};
