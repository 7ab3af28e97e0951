// libFuzzer's entry points. The variable FUZZ_TARGET names the target.
#include <stdio.h>
#include <stdlib.h>

#include "fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const FuzzTarget *target;

int LLVMFuzzerInitialize(int *count, char ***arguments) {
  const char *name = getenv("FUZZ_TARGET");
  target = fuzz_target_named(name ? name : "");
  if (target) return 0;
  fprintf(stderr, "Set FUZZ_TARGET to one of these:\n");
  for (int i = 0; fuzz_target_at(i); i++) puts(fuzz_target_at(i)->name);
  exit(2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_run(target, (Slice){(const char *)data, size});
  return 0;
}

typedef struct {
  Slice input, donor;
  unsigned seed;
  uint8_t *result;
  size_t room, size;
  Arena *arena;
} Change;

static void make_change(void *context) {
  Change *change = context;
  change->arena = arena_new(NULL);
  Slice result = target->mutates_trees ? mutated_tree(change->arena, change->input, change->donor, change->seed)
                                       : mutated_number(change->arena, change->input, change->seed);
  if (!result.size || result.size > change->room) return;
  memcpy(change->result, result.data, result.size);
  change->size = result.size;
}

// 0 if the change cannot be made.
static size_t changed_size(Change change) {
  failure_free(attempt(make_change, &change));
  arena_free(change.arena);
  return change.size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed) {
  bool is_blind = target->mutates_trees ? seed % 16 == 0 : target->run != fuzz_model || seed % 2;
  Slice input = {(const char *)data, size};
  size_t new_size = is_blind ? 0 : changed_size((Change){input, input, seed, data, max_size});
  return new_size ? new_size : LLVMFuzzerMutate(data, size, max_size);
}

size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size, const uint8_t *second, size_t second_size,
                                 uint8_t *result, size_t max_size, unsigned seed) {
  if (!target->mutates_trees) return 0;
  return changed_size(
      (Change){{(const char *)first, first_size}, {(const char *)second, second_size}, seed, result, max_size});
}
