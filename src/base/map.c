#include "base/map.h"

#include "base/numbers.h"

enum { WORD = sizeof(uint64_t) };

typedef struct MapEntry {
  uint64_t hash;
  Slice key; // no data in a free entry
  const void *value;
} MapEntry;

uint64_t hash_number(uint64_t seed, uint64_t number) { return scramble(seed * 0x9E3779B97F4A7C15U + number + 1); }

static uint64_t word_at(const char *bytes) {
  uint64_t word = 0;
  memcpy(&word, bytes, sizeof word);
  return word;
}

// Of fewer bytes than a word has.
static uint64_t short_word(Slice bytes) {
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size; i++) word |= (uint64_t)(uint8_t)bytes.data[i] << 8 * i;
  return word;
}

// One step of a running hash, which is scrambled at its end. For a given state, different words give different states.
static uint64_t absorb(uint64_t state, uint64_t word) {
  uint64_t sum = state + word * 0xBF58476D1CE4E5B9U;
  return (sum << 31 | sum >> 33) * 0x94D049BB133111EBU;
}

uint64_t hash_bytes(uint64_t seed, Slice bytes) {
  enum { STRIPE = 4 * WORD };
  uint64_t hash = hash_number(seed, bytes.size);
  size_t done = 0;
  if (bytes.size >= 2 * STRIPE) {
    uint64_t lanes[] = {hash, hash + 1, hash + 2, hash + 3}; // side by side, since each waits for its multiplications
    for (; done + STRIPE <= bytes.size; done += STRIPE) {
#pragma GCC unroll 4
      for (int i = 0; i < COUNT_OF(lanes); i++) lanes[i] = absorb(lanes[i], word_at(bytes.data + done + i * WORD));
    }
    for (int i = 0; i < COUNT_OF(lanes); i++) hash = hash_number(hash, lanes[i]);
  }
  for (; done + WORD <= bytes.size; done += WORD) hash = hash_number(hash, word_at(bytes.data + done));
  return hash_number(hash, done < bytes.size ? short_word((Slice){bytes.data + done, bytes.size - done}) : 0);
}

// ---- The table

// Different keys of one word have different hashes, so those are neither stored nor compared.
static uint64_t hash_key(Slice key) {
  if (key.size < WORD) return scramble(short_word(key));
  uint64_t hash = key.size;
  for (size_t done = 0; done + WORD < key.size; done += WORD) hash = absorb(hash, word_at(key.data + done));
  return scramble(hash ^ word_at(key.data + key.size - WORD));
}

static MapEntry *find_entry(const Map *map, uint64_t hash, Slice key) {
  for (size_t probe = hash;; probe++) {
    MapEntry *entry = &map->entries[probe & (map->capacity - 1)];
    if (!entry->key.data) return entry;
    if (entry->hash == hash && entry->key.size == key.size && (key.size == WORD || slice_equals(entry->key, key)))
      return entry;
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
  return map->count ? (void *)find_entry(map, hash_key(key), key)->value : NULL;
}

void map_put(Map *map, Slice key, const void *value) {
  if (3 * map->count >= 2 * map->capacity) grow(map);
  uint64_t hash = hash_key(key);
  MapEntry *entry = find_entry(map, hash, key);
  if (!entry->key.data) {
    const char *copy = key.size == WORD ? "" : arena_copy(map->arena, key.data, key.size);
    *entry = (MapEntry){.hash = hash, .key = {copy, key.size}};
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
