// Which builtins are read and written.
#pragma once

#include "formats/inspector.h"

// Why a builtin is not read, or which of its forms are not; NULL if there is nothing to say.
const char *builtin_gap(int builtin);
// Every builtin that is not Circle's own.
void tflite_list_operators(Arena *arena, const Source *source, OperatorSupports *supports);
