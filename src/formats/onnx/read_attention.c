#include "formats/onnx/reader.h"

const OperatorReader onnx_attention_readers[] = {{0}};
