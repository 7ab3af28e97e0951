// Nested loops over strided operands: the one mechanism under broadcasting, reductions and every copy.
#pragma once

#include "ir/tensor.h"

enum { MAX_LOOP_OPERANDS = 4, MAX_LOOP_RANK = 2 * MAX_RANK };

typedef struct {
  int64_t size;
  int64_t strides[MAX_LOOP_OPERANDS]; // in elements
} Level;

// Outermost level first. The innermost level is a "row", which the user of a loop handles itself.
typedef struct {
  int rank;
  Level levels[MAX_LOOP_RANK];
} Loop;

// Adds a level inside the others. Levels of size 1 vanish and adjacent ones merge, so that rows are long.
void loop_nest(Loop *loop, Level level);

// The loop over the first tensor's shape, to which each of the others is broadcast.
Loop loop_broadcasting(const Tensor *const *tensors, int count);

// Makes each row one element long, for a user that has no use for longer ones.
static inline void loop_end_rows(Loop *loop) { loop->levels[loop->rank++] = (Level){.size = 1}; }

static inline Level loop_row(const Loop *loop) {
  return loop->rank ? loop->levels[loop->rank - 1] : (Level){.size = 1, .strides = {1, 1, 1, 1}};
}
int64_t loop_row_count(const Loop *loop);

typedef struct {
  int64_t offsets[MAX_LOOP_OPERANDS];
  int64_t index[MAX_LOOP_RANK];
} Cursor;

Cursor loop_seek(const Loop *loop, int64_t row);

static inline void loop_advance(const Loop *loop, Cursor *cursor) {
  for (int depth = loop->rank - 2; depth >= 0; depth--) {
    const Level *level = &loop->levels[depth];
    bool wraps = ++cursor->index[depth] == level->size;
    int64_t steps = wraps ? 1 - level->size : 1;
    for (int i = 0; i < MAX_LOOP_OPERANDS; i++) cursor->offsets[i] += steps * level->strides[i];
    if (!wraps) return;
    cursor->index[depth] = 0;
  }
}

// Copies operand 1 to operand 0.
void loop_copy(const Loop *loop, void *destination, const void *source, int element_size);

// Axis i of the destination is axis permutation.at[i] of the source.
void tensor_permute_into(const Tensor *source, Axes permutation, void *destination);
// Copies a box of `box`'s shape between two tensors, starting at the given elements.
void tensor_copy_box(const Tensor *box, const Tensor *to, int64_t to_first, const Tensor *from, int64_t from_first);
