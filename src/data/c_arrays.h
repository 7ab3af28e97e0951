// Tensors as C source, for a program on a device to be compiled with.
#pragma once

#include "base/map.h"
#include "ir/tensor.h"

#define C_ARRAYS_PREAMBLE "#include <math.h>\n#include <stdint.h>\n"

// Defines PREFIX_NAME and PREFIX_NAME_shape. Of the name, only letters and digits get into the source. `taken` has the
// identifiers so far. Needs the locale of enter_utf8().
void append_c_array(Buffer *source, Map *taken, const char *prefix, const char *name, const Tensor *tensor);
