// A pool of workers for short parallel loops.
#pragma once

#include "base/arena.h"

enum { MAX_THREADS = 256 };

typedef struct Pool Pool;

// Does the items in [begin, end). `worker` is below the pool's size, and picks scratch memory. It must not fail.
typedef void (*Task)(const void *context, int64_t begin, int64_t end, int worker);

// The processors that this process may run on, or as many as its control groups give it the time of.
int threads_available(void);

// The size counts the calling thread. The others start when first needed, and end with the arena.
Pool *pool_new(Arena *arena, int size);
int pool_size(const Pool *pool);

// Shares out `count` items in runs of at least `grain`, and returns when all are done. Each thread starts on its own
// even share, so that from one call to the next it finds its data in its cache, and then helps with the others.
void pool_run(Pool *pool, Task task, const void *context, int64_t count, int64_t grain);
