// ONNX's words for the combiners of a scatter, then that for none, and NULL.
#pragma once

extern const char *const onnx_combiners[];
