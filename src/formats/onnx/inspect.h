// ONNX's part in `info`, `check`, `dump`, `view` and `ops`.
#pragma once

#include "formats/inspector.h"

extern const Inspector onnx_inspector;

void onnx_check(const Source *source, const Message *file, const Model *model, Findings *findings);
