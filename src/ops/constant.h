// Constants. A large one is a view of the mapped file, or lazy: a recipe that is evaluated when its bytes are needed.
#pragma once

#include "ir/graph.h"

// Takes the data as it is: it must outlive the constant, and must be the only thing ever to have that address.
Value *constant_view(Arena *arena, const Type *type, const void *data);
// Copies the data.
Value *constant_copy(Arena *arena, const Type *type, const void *data);
// A lazy constant. The decoder's source must outlive it, and no other constant may have that source and decoder.
Value *constant_decoded(Arena *arena, const Type *type, Decoder decoder);

// Files pack elements of fewer than 8 bits, and fill each byte from its low end. These take wider ones as they are.
size_t packed_size(const Type *type);
Value *constant_unpacked(Arena *arena, const Type *type, const void *packed);
const void *constant_packed_bytes(Arena *scratch, const Value *constant);

// Turns the outputs of a node whose inputs are constants into constants.
void constant_fold(Arena *arena, Node *node);

// The bytes of a constant, which may be misaligned. Whatever has to be computed is put in `scratch`.
const void *constant_bytes(Arena *scratch, const Value *constant);
// The same, aligned.
Tensor constant_tensor(Arena *scratch, const Value *constant);

// Whether the value is a float or integer constant with one element and no quantisation.
bool constant_scalar(const Value *value, double *scalar);
// Whether it is such a constant, and equals `expected` to float32 precision.
bool constant_is_near(const Value *value, double expected);
bool constant_is_all(Arena *arena, const Value *value, double expected);

// The elements of an integer constant, or NULL if the value is not one.
const int64_t *constant_integers(Arena *arena, const Value *value);

// A constant, or a constant stored in fewer bits, with or without blocks.
bool value_is_weight(const Value *value);

// The length of a vector of integers; -1 if that is not known. Fails if it is no such vector.
int vector_length(Arena *arena, const Value *value, const char *what);

// What is known about the elements of a small integer or boolean tensor; NULL if nothing is.
const Dim *value_contents(Arena *arena, const Value *value);
// The same for a list of `count` elements, with new symbols if nothing is known.
const Dim *operand_contents(Arena *arena, const Value *value, int count, const char *what);
// The same for `count` rows of two.
const Dim *operand_pairs(Arena *arena, const Value *value, int count, const char *what);

// Works out the contents of the node's result. Returns a constant if they are all known, else NULL.
Value *propagate_contents(Arena *arena, Node *node);
