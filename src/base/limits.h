// What a file may ask of the library. docs/limits.md states each figure, and tests/test_limits.py goes past each.
// The rank is in ir/type.h, since records are sized by it.
#pragma once

#include <stdint.h>

enum {
  MAX_MESSAGE_DEPTH = 128, // in any encoding
  MAX_GRAPH_DEPTH = 100,   // branches, loops, calls and pipelines inside each other
  MAX_BUILD_DEPTH = 200,   // the same, and rewrites of rewrites

  MAX_NODES_IN_PASS = 2 << 20,
  MAX_INLINED_NODES = 1 << 18, // that are read through calls; functions that each call the next twice make any number
  MAX_REBUILT_NODES = 1 << 16, // of a loop whose variables change their shapes, with the loops inside it
  MAX_FOLDED_GROWTH_BYTES = 256 << 20, // of a folded constant over its largest operand; a larger one stays a node

  MAX_SHARING = 16, // how many times over a FlatBuffer may refer to its bytes, beyond the first FREE_SHARED_BYTES
  FREE_SHARED_BYTES = 64 << 20,
  MAX_ATTACHMENT_GROWTH_BYTES = 16 << 20, // of the files attached to a model, unpacked over packed

  MAX_PATTERN_DEPTH = 32,
  MAX_PATTERN_SIZE = 4096, // of a regular expression, with its repetitions spelled out
  MAX_PATTERN_EMPTY_PARTS = 24,

  MAX_PICTURE_PIXELS = 1 << 27,
  MAX_JPEG_SCANS = 500,

  // For a loop that the user has not asked to run, as in verification.
  MAX_LOOP_TURNS = 100000,
  MAX_LOOP_SECONDS = 15, // of the processor's time, with the loops inside it
  MAX_LOOP_GROWTH_BYTES = 256 << 20,
};

#define MAX_ELEMENTS ((int64_t)1 << 44)
