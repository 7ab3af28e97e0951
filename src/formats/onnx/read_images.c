#include "formats/onnx/reader.h"

const OperatorReader onnx_image_readers[] = {{0}};
