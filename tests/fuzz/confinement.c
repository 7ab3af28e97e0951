// Stand-ins for functions of the library, which the linker's --wrap puts in their place.
#include "engine/kernels.h"
#include "fuzz.h"

void *__real_system_allocate(size_t size, size_t alignment);
const Kernels *__real_choose_kernels(const char *name);

static size_t memory_left = SIZE_MAX, largest_block = SIZE_MAX;

void allow_memory(size_t total, size_t largest) {
  memory_left = total;
  largest_block = largest;
}

// A small model may ask for large tensors. This keeps a run short, and makes allocations fail in many places.
void *__wrap_system_allocate(size_t size, size_t alignment) {
  if (size > memory_left || size > largest_block) return NULL;
  memory_left -= size;
  return __real_system_allocate(size, alignment);
}

// Starting threads would take longer than the run.
int __wrap_threads_available(void) { return 1; }

// The one set that the sanitizers instrument.
const Kernels *__wrap_choose_kernels(const char *name) { return __real_choose_kernels(name ? name : "portable"); }
