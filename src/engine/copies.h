// Strided copies: on their own, and as steps.
#pragma once

#include "engine/plan.h"

// Nested loops, the outermost first. Strides are in bytes.
typedef struct {
  int element_size, rank;
  Strided levels[MAX_RANK + 2];
} Box;

// Adds a level inside the others. Levels of size 1 vanish and adjacent ones merge.
void box_nest(Box *box, Strided level);
void copy_box(const Kernels *kernels, Box box, void *to, const void *from);

// A part of a result, and where its elements are in the source. Strides are in elements.
typedef struct {
  Slot *source;
  int64_t offset;
  struct PieceAxis {
    int64_t first, size, stride;
  } axes[MAX_RANK];
} Piece;

typedef LIST(Piece) Pieces;

// All of the source, in a result of its own shape.
Piece whole_piece(Slot *source);
// That piece, broadcast to a shape.
Piece expanded_piece(Piece source, const Tensor *shape);

// The result is one piece, in whose shape it is seen. If the piece is contiguous, the result becomes a view.
void add_rearrangement(Plan *plan, Slot *result, Piece piece, int rank);
// The pieces, of which none is empty, cover the result.
void add_assembly(Plan *plan, Slot *result, Pieces pieces);
// Pads each axis of x with the one element of `filler`, or as `fill` says. Negative amounts cut, if the fill is
// constant.
void add_padding(Plan *plan, Slot *result, Slot *x, const int64_t *before, Fill fill, Slot *filler);
