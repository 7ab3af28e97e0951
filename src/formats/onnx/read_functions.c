#include "formats/onnx/reader.h"

const OperatorReader onnx_function_readers[] = {{0}};
