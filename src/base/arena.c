#include "base/arena.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/poison.h"
#include "base/system.h"

// Blocks grow with the arena: most arenas hold little, and a large one is better off with huge pages.
enum {
  BUILT_IN_SIZE = 896,
  FIRST_BLOCK_SIZE = 8 << 10,
  LARGEST_BLOCK_SIZE = IS_SANITIZED ? 64 << 10 : 2 << 20, // poisoning takes time
  SHARED_BLOCK_LIMIT = 16 << 10,
  SMALL_ALIGNMENT = 16,
  VECTOR_ALIGNMENT = 64,
};

typedef struct Resource {
  struct Resource *next;
  void (*release)(void *);
  void *handle;
} Resource;

struct Arena {
  char *next, *end;
  size_t block_size; // of the next one
  Resource *resources;
  Arena *first_child, *sibling;
  Arena **link; // the pointer to this arena in its parent's list of children
  _Alignas(SMALL_ALIGNMENT) char built_in[BUILT_IN_SIZE];
};

static _Noreturn void fail_to_allocate(size_t size) {
  fail_as(FAILURE_MEMORY, "out of memory: %zu MB more are needed, which this process cannot have", size / 1000000 + 1);
}

static void use_block(Arena *arena, char *block, size_t size) {
  arena->next = block;
  arena->end = block + size;
  POISON(block, size);
}

static void start_over(Arena *arena) {
  use_block(arena, arena->built_in, BUILT_IN_SIZE);
  arena->block_size = FIRST_BLOCK_SIZE;
}

Arena *arena_new(Arena *parent) {
  Arena *arena = malloc(sizeof *arena);
  if (!arena) fail_to_allocate(sizeof *arena);
  memset(arena, 0, offsetof(Arena, built_in));
  start_over(arena);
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
  start_over(arena);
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

const void *arena_next_resource(const Arena *arena, void (*release)(void *), const void **position) {
  const Resource *resource = *position ? ((const Resource *)*position)->next : arena->resources;
  while (resource && resource->release != release) resource = resource->next;
  *position = resource;
  return resource ? resource->handle : NULL;
}

static void *new_block(Arena *arena, size_t size, size_t alignment) {
  void *block = system_allocate(size, alignment);
  if (!block) fail_to_allocate(size);
  arena_defer(arena, free, block);
  return block;
}

// glibc does not reuse a freed aligned block for the next of its size, so a run of buffers would each get new pages.
static void *new_aligned_block(Arena *arena, size_t size, size_t alignment) {
  if (size >= LARGEST_BLOCK_SIZE || alignment == SMALL_ALIGNMENT) return new_block(arena, size, alignment);
  char *block = new_block(arena, size + alignment, SMALL_ALIGNMENT);
  char *memory = block + (-(uintptr_t)block & (alignment - 1));
  POISON(block, size + alignment);
  UNPOISON(memory, size);
  return memory;
}

static inline size_t padding_for(const Arena *arena, size_t alignment) {
  return -(uintptr_t)arena->next & (alignment - 1);
}

static inline void *take(Arena *arena, size_t size, size_t alignment) {
  char *memory = arena->next + padding_for(arena, alignment);
  arena->next = memory + size + GUARD_GAP;
  UNPOISON(memory, size);
  return memory;
}

static __attribute__((noinline)) void *allocate_in_new_block(Arena *arena, size_t size, size_t alignment) {
  if (size > SHARED_BLOCK_LIMIT || size > arena->block_size / 2) return new_aligned_block(arena, size, alignment);
  use_block(arena, new_block(arena, arena->block_size, SMALL_ALIGNMENT), arena->block_size);
  if (arena->block_size < LARGEST_BLOCK_SIZE) arena->block_size *= 2;
  return take(arena, size, alignment);
}

static inline void *allocate(Arena *arena, size_t size, size_t alignment) {
  bool fits = size <= SHARED_BLOCK_LIMIT &&
              padding_for(arena, alignment) + size + GUARD_GAP <= (size_t)(arena->end - arena->next);
  return fits ? take(arena, size, alignment) : allocate_in_new_block(arena, size, alignment);
}

void *arena_array(Arena *arena, size_t count, size_t size) {
  size_t total = 0;
  if (__builtin_mul_overflow(count, size, &total)) fail_to_allocate(SIZE_MAX);
  return memset(allocate(arena, total, SMALL_ALIGNMENT), 0, total);
}

void *arena_record(Arena *arena, size_t size) { return allocate(arena, size, SMALL_ALIGNMENT); }
void *arena_buffer(Arena *arena, size_t size) { return allocate(arena, size, VECTOR_ALIGNMENT); }

void *arena_copy(Arena *arena, const void *data, size_t size) {
  void *copy = allocate(arena, size, SMALL_ALIGNMENT);
  return size ? memcpy(copy, data, size) : copy;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t size) {
  size_t used = (size_t)count * size;
  if (count >= *capacity) {
    if (count > INT_MAX / 2) fail_to_allocate(SIZE_MAX);
    *capacity = count ? 2 * count : 4;
    char *larger = allocate(arena, (size_t)*capacity * size, SMALL_ALIGNMENT);
    POISON(larger + used, (size_t)*capacity * size - used);
    items = count ? memcpy(larger, items, used) : larger;
  }
  UNPOISON((char *)items + used, size);
  return items;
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
