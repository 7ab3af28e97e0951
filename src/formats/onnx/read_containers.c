#include "formats/onnx/reader.h"

const OperatorReader onnx_container_readers[] = {{0}};
