#include "base/map.h"

#include "base/numbers.h"

typedef struct MapEntry {
  uint64_t hash;
  Slice key; // no data in a free entry
  const void *value;
} MapEntry;

uint64_t hash_number(uint64_t seed, uint64_t number) { return scramble(seed * 0x9E3779B97F4A7C15U + number + 1); }

uint64_t hash_bytes(uint64_t seed, Slice bytes) {
  uint64_t hash = hash_number(seed, bytes.size);
  size_t done = 0;
  for (uint64_t words[4]; done + sizeof words <= bytes.size; done += sizeof words) { // scrambled side by side
    memcpy(words, bytes.data + done, sizeof words);
    uint64_t sum = 0;
    for (int i = 0; i < COUNT_OF(words); i++) sum += hash_number(hash + (uint64_t)i, words[i]);
    hash = sum;
  }
  for (uint64_t word = 0; done + sizeof word <= bytes.size; done += sizeof word) {
    memcpy(&word, bytes.data + done, sizeof word);
    hash = hash_number(hash, word);
  }
  uint64_t rest = 0;
  if (done < bytes.size) memcpy(&rest, bytes.data + done, bytes.size - done);
  return hash_number(hash, rest);
}

static MapEntry *find_entry(const Map *map, uint64_t hash, Slice key) {
  for (size_t probe = hash;; probe++) {
    MapEntry *entry = &map->entries[probe & (map->capacity - 1)];
    if (!entry->key.data || (entry->hash == hash && slice_equals(entry->key, key))) return entry;
  }
}

static void grow(Map *map) {
  Map old = *map;
  map->capacity = old.capacity ? 2 * old.capacity : 16;
  map->entries = NEW_ARRAY(map->arena, MapEntry, map->capacity);
  for (size_t i = 0; i < old.capacity; i++) {
    const MapEntry *entry = &old.entries[i];
    if (entry->key.data) *find_entry(map, entry->hash, entry->key) = *entry;
  }
}

void *map_get(const Map *map, Slice key) {
  return map->count ? (void *)find_entry(map, hash_bytes(0, key), key)->value : NULL;
}

void map_put(Map *map, Slice key, const void *value) {
  if (2 * map->count >= map->capacity) grow(map);
  uint64_t hash = hash_bytes(0, key);
  MapEntry *entry = find_entry(map, hash, key);
  if (!entry->key.data) {
    *entry = (MapEntry){.hash = hash, .key = {arena_copy(map->arena, key.data, key.size), key.size}};
    map->count++;
  }
  entry->value = value;
}

const char *map_claim_name(Map *taken, const char *wish) {
  int *last_suffix = map_get(taken, slice_of_text(wish));
  const char *name = wish;
  while (last_suffix && map_get(taken, slice_of_text(name))) {
    name = format_text(taken->arena, "%s_%d", wish, ++*last_suffix);
  }
  map_put(taken, slice_of_text(name), NEW(taken->arena, int));
  return name;
}
