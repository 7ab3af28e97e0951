#include "base/arena.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/system.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

enum {
  BLOCK_SIZE = 64 * 1024,
  SHARED_BLOCK_LIMIT = BLOCK_SIZE / 4,
  SMALL_ALIGNMENT = 16,
  VECTOR_ALIGNMENT = 64,
  GUARD_GAP = 8, // poisoned under ASan, so that the arena hides no overrun
};

typedef struct Resource {
  struct Resource *next;
  void (*release)(void *);
  void *handle;
} Resource;

struct Arena {
  char *next, *end;
  Resource *resources;
  Arena *first_child, *sibling;
  Arena **link; // the pointer to this arena in its parent's list of children
};

static _Noreturn void fail_to_allocate(size_t size) {
  fail_as(FAILURE_MEMORY, "out of memory: %zu MB more are needed, which this process cannot have", size / 1000000 + 1);
}

Arena *arena_new(Arena *parent) {
  Arena *arena = calloc(1, sizeof *arena);
  if (!arena) fail_to_allocate(sizeof *arena);
  if (parent) {
    arena->sibling = parent->first_child;
    if (arena->sibling) arena->sibling->link = &arena->sibling;
    arena->link = &parent->first_child;
    parent->first_child = arena;
  }
  return arena;
}

void arena_clear(Arena *arena) {
  while (arena->first_child) arena_free(arena->first_child);
  while (arena->resources) {
    Resource *resource = arena->resources;
    arena->resources = resource->next;
    resource->release(resource->handle);
    free(resource);
  }
  arena->next = arena->end = NULL;
}

void arena_free(Arena *arena) {
  if (!arena) return;
  arena_clear(arena);
  if (arena->link) *arena->link = arena->sibling;
  if (arena->sibling) arena->sibling->link = arena->link;
  free(arena);
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
  Resource *entry = malloc(sizeof *entry);
  if (!entry) {
    release(resource);
    fail_to_allocate(sizeof *entry);
  }
  *entry = (Resource){arena->resources, release, resource};
  arena->resources = entry;
}

static void *new_block(Arena *arena, size_t size) {
  void *block = system_allocate(size, VECTOR_ALIGNMENT);
  if (!block) fail_to_allocate(size);
  arena_defer(arena, free, block);
  return block;
}

static void *allocate(Arena *arena, size_t size, size_t alignment) {
  if (size > SHARED_BLOCK_LIMIT) return new_block(arena, size);
  size_t padding = -(uintptr_t)arena->next & (alignment - 1);
  if ((uintptr_t)arena->end - (uintptr_t)arena->next < padding + size + GUARD_GAP) {
    arena->next = new_block(arena, BLOCK_SIZE);
    arena->end = arena->next + BLOCK_SIZE;
    ASAN_POISON_MEMORY_REGION(arena->next, BLOCK_SIZE);
    padding = 0;
  }
  char *memory = arena->next + padding;
  arena->next = memory + size + GUARD_GAP;
  ASAN_UNPOISON_MEMORY_REGION(memory, size);
  return memory;
}

void *arena_array(Arena *arena, size_t count, size_t size) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) fail_to_allocate(SIZE_MAX);
  return memset(allocate(arena, total, SMALL_ALIGNMENT), 0, total);
}

void *arena_buffer(Arena *arena, size_t size) { return allocate(arena, size, VECTOR_ALIGNMENT); }

void *arena_copy(Arena *arena, const void *data, size_t size) {
  void *copy = allocate(arena, size, SMALL_ALIGNMENT);
  return size ? memcpy(copy, data, size) : copy;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
  if (count < *capacity) return items;
  if (count > INT_MAX / 2) fail_to_allocate(SIZE_MAX);
  *capacity = count ? 2 * count : 4;
  void *larger = allocate(arena, (size_t)*capacity * size, SMALL_ALIGNMENT);
  return count ? memcpy(larger, items, (size_t)count * size) : larger;
}

static void release_failure(void *failure) { failure_free(failure); }

const Failure *failure_of(Arena *arena, void (*body)(void *), void *argument) {
  require_stack_room();
  Failure *failure = attempt(body, argument);
  if (!failure) return NULL;
  if (failure->kind != FAILURE_MODEL && failure->kind != FAILURE_UNSUPPORTED) raise_failure(failure);
  arena_defer(arena, release_failure, failure);
  for (char *end = (char *)failure->message; (end = strchr(end, '\n'));) { // a list becomes one line
    *end = end[-1] == ':' ? ' ' : ';';
  }
  return failure;
}

const char *attempt_in(Arena *arena, void (*body)(void *), void *argument) {
  const Failure *failure = failure_of(arena, body, argument);
  return failure ? failure->message : NULL;
}
