// Random draws are a function of a key and a position, so that a model and its conversion draw alike.
#pragma once

#include "ops/builder.h"

// float32 draws: uniform in [0, 1), or standard normal. Their key comes from the seed, or where the file has none, from
// the name of its node's output. The attributes give `is_normal` and `is_seeded`.
Value *random_draws(Builder *builder, Value *shape, Attributes attributes, int64_t seed, const char *output_name);
// A name for the output of a RANDOM node, from which random_draws() finds its key again.
const char *draws_name(Arena *arena, const Node *node);
