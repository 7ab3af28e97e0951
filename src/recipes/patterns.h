// Regular expressions.
#pragma once

#include "ops/compose.h"

// Whether each string matches the pattern whole. The pattern is in RE2's syntax.
Value *matches_pattern(Builder *builder, Value *strings, const char *pattern);
