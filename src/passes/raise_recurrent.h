#pragma once

#include "ops/builder.h"

// A Rule: turns a loop that only runs recurrent cells over a sequence into those operators.
Value *raise_recurrent(Builder *builder, const Node *node);
