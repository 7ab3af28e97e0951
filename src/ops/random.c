#include "ops/random.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/compose.h"

#define NAME_PREFIX "random_draws_"

enum { KEY_MASK = (1 << 24) - 1 }; // a key survives a format that stores seeds as float32

static uint64_t key_of_name(const char *name) {
  bool has_key = strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) == 0;
  return has_key ? strtoull(name + strlen(NAME_PREFIX), NULL, 10) : hash_bytes(0, slice_of_text(name));
}

Value *random_draws(Builder *builder, Value *shape, Attributes attributes, int64_t seed, const char *output_name) {
  attributes.dtype = DTYPE_FLOAT32;
  attributes.seed = (int32_t)((attributes.is_seeded ? (uint64_t)seed : key_of_name(output_name)) & KEY_MASK);
  attributes.size = (int32_t)builder->pass->node_count;
  return build(builder, OP_RANDOM, &attributes, VALUES(shape));
}

const char *draws_name(Arena *arena, const Node *node) {
  return format_text(arena, NAME_PREFIX "%d", node->attributes.seed);
}

static void infer_random(Arena *arena, Node *node) {
  Type *result = output_type(node);
  int rank = vector_length(arena, node->inputs.at[0], "the shape");
  require(result->dtype == DTYPE_FLOAT32, "draws are float32");
  if (rank < 0) return;
  const Dim *sizes = operand_contents(arena, node->inputs.at[0], rank, "the shape");
  result->rank = 0;
  for (int i = 0; i < rank; i++) type_append(result, dim_is_of_sizes(sizes[i]) ? sizes[i] : dim_unknown(arena));
}

static void evaluate_random(const Call *call) {
  float *draws = call->outputs[0]->data;
  uint64_t state = scramble((uint64_t)call->attributes->seed);
  for (int64_t i = 0, count = tensor_count(call->outputs[0]); i < count; i++) {
    double unit = random_unit(&state);
    if (call->attributes->is_normal) { // Box and Muller
      draws[i] = (float)(sqrt(-2 * log1p(-unit)) * cos(2 * M_PI * random_unit(&state)));
    } else {
      draws[i] = (float)(floor(unit * 0x1p24) * 0x1p-24); // rounding to nearest could reach 1
    }
  }
}

// (shape). `seed` is the key; a writer passes it on as a seed only if `is_seeded`. `size` differs between any two nodes
// of a file, so that they are never merged.
OPERATOR(RANDOM, .required = 1, .parameters = OPERAND(0), .traits = CONVERTS, .infer = infer_random,
         .evaluate = evaluate_random);
