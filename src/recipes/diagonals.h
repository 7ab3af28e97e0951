// The main diagonals of a batch of matrices.
#pragma once

#include "ops/compose.h"

// Square matrices with the last axis on their diagonals, and zeros elsewhere.
Value *matrix_diag(Builder *builder, Value *diagonals);
// The matrices need not be square.
Value *matrix_set_diag(Builder *builder, Value *matrices, Value *diagonals);
// Keeps the diagonal that lies `offset` above the main one, and all on one side of it.
Value *matrix_triangle(Builder *builder, Value *matrices, Value *offset, bool is_upper);
// Keeps this many diagonals below and above the main one, or all for a negative count. Each count has one element.
Value *matrix_band(Builder *builder, Value *matrices, Value *below, Value *above);
