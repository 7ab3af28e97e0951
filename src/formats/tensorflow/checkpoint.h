// A SavedModel's variables: an index, and shards that hold the tensors end to end.
#pragma once

#include "formats/tensorflow/tensorflow.h"

typedef struct Checkpoint Checkpoint;

Checkpoint *checkpoint_open(Arena *arena, const Source *source);
// A constant whose checksum has been checked. `part` is empty, or names a box as RestoreV2 does: "10 4 0,5:-".
Value *checkpoint_value(Checkpoint *checkpoint, Slice key, Slice part);

typedef struct {
  const char *key;
  const Value *constant;
} SavedTensor;

typedef LIST(SavedTensor) SavedTensors;

// Into the folder of `main`. The keys are distinct, and not empty.
void checkpoint_write(Arena *arena, SavedTensors tensors, OutputFile *main);
