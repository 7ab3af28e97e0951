#include "formats/onnx/reader.h"

const OperatorReader onnx_signal_readers[] = {{0}};
