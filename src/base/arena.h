// Memory and resources by lifetime. An allocation never returns NULL: it fails.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/failure.h"

typedef struct Arena Arena;

// A child is freed with its parent, or earlier by arena_free(). A root has no parent.
Arena *arena_new(Arena *parent);
void arena_free(Arena *arena);
void arena_clear(Arena *arena);

// Calls release(resource) when the arena is cleared or freed, last registered first.
void arena_defer(Arena *arena, void (*release)(void *), void *resource);
// Walks through those that have this `release`, and gives NULL after the last. The position starts as NULL.
const void *arena_next_resource(const Arena *arena, void (*release)(void *), const void **position);

void *arena_array(Arena *arena, size_t count, size_t size); // zeroed
void *arena_record(Arena *arena, size_t size);              // not zeroed; aligned for any struct
void *arena_buffer(Arena *arena, size_t size);              // not zeroed; aligned for any vector
void *arena_copy(Arena *arena, const void *data, size_t size);

// attempt() for callers that carry on: returns NULL or the failure, with its message on one line. Only faults of the
// model are caught, and no limit that it has gone past.
const Failure *failure_of(Arena *arena, void (*body)(void *), void *argument);
// The same, for the message alone.
const char *attempt_in(Arena *arena, void (*body)(void *), void *argument);

#define NEW(arena, type) ((type *)arena_array(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_array(arena, (size_t)(count), sizeof(type)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

// A growing array. Zero-initialised, it is empty.
#define LIST(type)                                                                                                     \
  struct {                                                                                                             \
    type *at;                                                                                                          \
    int count;                                                                                                         \
    int capacity;                                                                                                      \
  }

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size);

// The item must not itself append to the same list.
#define APPEND(arena, list, ...)                                                                                       \
  do {                                                                                                                 \
    (list).at = arena_grow(arena, (list).at, (list).count, &(list).capacity, sizeof *(list).at);                       \
    (list).at[(list).count] = (__VA_ARGS__);                                                                           \
    (list).count++;                                                                                                    \
  } while (0)
