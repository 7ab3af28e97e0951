#include "formats/onnx/reader.h"

const OperatorReader onnx_loss_readers[] = {{0}};
