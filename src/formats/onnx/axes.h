// Axes that a node has as an input or as an attribute.
#pragma once

#include "formats/onnx/reader.h"
#include "ops/computed_axes.h"

// NULL if the node lists none.
static inline Value *axes_operand(Import *import, int index) {
  return optional_input(import, index) ? input(import, index) : ints_attribute(import, "axes");
}

static inline bool is_computed(const Value *operand) { return operand && !operand->is_constant; }
