#include "formats/onnx/reader.h"

const OperatorReader onnx_contrib_readers[] = {{0}};
