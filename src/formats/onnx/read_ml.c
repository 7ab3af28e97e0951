#include "formats/onnx/reader.h"

const OperatorReader onnx_ml_readers[] = {{0}};
