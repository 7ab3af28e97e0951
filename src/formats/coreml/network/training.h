// Updatable networks.
#pragma once

#include "formats/coreml/network/layers.h"
#include "ir/training.h"

// A field of the update parameters for the epochs and the seed; else one of an optimizer, or its sibling.
typedef struct {
  SettingKind kind;
  int field;
} SettingField;

// Ends with a row of zeros.
extern const SettingField setting_fields[];

// What the reader calls a layer's weight.
static inline const char *weight_name(Arena *arena, const char *layer, int field) {
  return format_text(arena, "%s.%s", layer, coreml_schema[field].name);
}

// Calls visit() on the WeightParams that has each weight's name. Returns whether each has exactly one.
typedef void WeightVisitor(Message *place, const Value *weight);
bool visit_weights(Message *file, Values weights, WeightVisitor *visit);

// For a file that has just been written, with its trainable weights marked. If Core ML's rules do not allow the
// set-up, the file goes without it.
Message *with_written_training(Message *file, const Model *model, Texts *changes);

// The hooks of the Format.
const void *network_with_weights(Arena *arena, const Model *model, Values old, Values replacements);
const void *network_with_training(Arena *arena, const Model *model);
