// A dimension is a constant plus a polynomial of symbols. What no polynomial expresses becomes a new symbol, whose
// identity is a hash of how it was made, so that two equal computations give equal dimensions.
#pragma once

#include "base/text.h"

typedef struct {
  int64_t constant;
  const struct Polynomial *symbolic; // NULL in a known dimension
} Dim;

static inline Dim dim_of(int64_t size) { return (Dim){.constant = size}; }
static inline bool dim_is_known(Dim dim) { return !dim.symbolic; }
static inline bool dim_is(Dim dim, int64_t size) { return dim_is_known(dim) && dim.constant == size; }

// A size that equals every other of this name. `occurrence` tells apart those that only share the spelling.
Dim dim_named(Arena *arena, const char *name, int occurrence);
// A size that is only known to equal itself.
Dim dim_unknown(Arena *arena);
// The same for a number that may be negative, such as an operand of a reshape.
Dim dim_unknown_number(Arena *arena);
// The size that the function called `function` makes of `a` and `b`.
Dim dim_function(Arena *arena, const char *function, Dim a, Dim b);

bool dim_equal(Dim a, Dim b);
// Whether the two are known, and differ.
static inline bool dim_conflict(Dim a, Dim b) { return dim_is_known(a) && dim_is_known(b) && a.constant != b.constant; }
// Whether every symbol in it is a size.
bool dim_is_of_sizes(Dim dim);
bool dim_is_never_negative(Dim dim);
// What it comes to if every symbol is 1.
double dim_with_ones(Dim dim);
uint64_t dim_hash(Dim dim);
// NULL unless the dimension is just one named symbol.
const char *dim_name(Dim dim);

Dim dim_add(Arena *arena, Dim a, Dim b);
Dim dim_subtract(Arena *arena, Dim a, Dim b);
Dim dim_multiply(Arena *arena, Dim a, Dim b);
// Rounds down. A known divisor must be positive.
Dim dim_divide(Arena *arena, Dim a, Dim b);

// A number, a name, or "?".
void dim_print(Buffer *buffer, Dim dim);
