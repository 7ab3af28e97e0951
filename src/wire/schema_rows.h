// Makes a file from schemas/ expand to the initialisers of its table.
#pragma once

#include "wire/schema.h"

#define MESSAGE(id, text, count) [id] = {.name = (text), .number = (count)},
#define FIELD(id, text, number, kind, repetition, target, fallback)                                                    \
  [id] = {text, number, fallback, target, KIND_##kind, repetition},
#define ENUM(id, text, count) MESSAGE(id, text, count)
#define CONSTANT(id, text, value, message) [id##_ROW] = {.name = (text), .number = (value), .target = (message)},
