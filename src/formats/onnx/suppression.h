// Between NonMaxSuppression and the IR's SUPPRESS.
#pragma once

#include "ops/compose.h"

// The operands are ONNX's, all present, with corners for boxes and scalars for the last three.
Value *list_kept_boxes(Builder *builder, Values operands);
// A SUPPRESS in terms of ONNX's operator.
Value *suppress_by_list(Builder *builder, const Node *node);
