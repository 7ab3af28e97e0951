// A hash table from bytes to pointers. Start one as (Map){.arena = arena}.
#pragma once

#include "base/text.h"

typedef struct {
  Arena *arena;
  struct MapEntry *entries;
  size_t count, capacity;
} Map;

uint64_t hash_bytes(uint64_t seed, Slice bytes);
uint64_t hash_number(uint64_t seed, uint64_t number);

// NULL if the key is absent.
void *map_get(const Map *map, Slice key);

// Copies the key.
void map_put(Map *map, Slice key, const void *value);

// Returns `wish`, or `wish` with a number after it if `taken` has that name, and marks the result as taken.
const char *map_claim_name(Map *taken, const char *wish);
