#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/numbers.h"

enum {
  SPINS_BEFORE_SLEEP = 20000, // longer than the gap between two steps of a plan
  SPINS_PER_YIELD = 256,
  RUNS_PER_THREAD = 4,
};

typedef struct {
  Pool *pool;
  pthread_t thread;
  int index;
} Worker;

struct Pool {
  int size, started;
  pid_t process; // the one that has the workers: a forked child has none
  Worker *workers;
  pthread_mutex_t mutex;
  pthread_cond_t wake;

  Task task; // NULL ends the workers
  const void *context;
  int64_t count, run_length;
  atomic_uint round;
  atomic_int busy, sleepers;
  _Atomic int64_t next;
};

int threads_available(void) {
#ifdef CPU_COUNT
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return (int)min64(CPU_COUNT(&allowed), MAX_THREADS);
#endif
  return (int)clamp64(sysconf(_SC_NPROCESSORS_ONLN), 1, MAX_THREADS);
}

static void relax(int spins) {
  if (spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1) sched_yield();
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

static void claim_runs(Pool *pool, int worker) {
  for (;;) {
    int64_t begin = atomic_fetch_add(&pool->next, pool->run_length);
    if (begin >= pool->count) return;
    pool->task(pool->context, begin, min64(begin + pool->run_length, pool->count), worker);
  }
}

static void await_round(Pool *pool, unsigned finished) {
  for (int spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
    if (pool->round != finished) return;
    relax(spins);
  }
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (pool->round == finished) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

static void *work(void *argument) {
  const Worker *worker = argument;
  Pool *pool = worker->pool;
  for (unsigned finished = 0;; finished++) {
    await_round(pool, finished);
    if (!pool->task) return NULL;
    claim_runs(pool, worker->index);
    pool->busy--;
  }
}

static void start_round(Pool *pool) {
  pool->busy = pool->started;
  pool->round++;
  if (!pool->sleepers) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

// If the system refuses a thread, the pool does with fewer.
static void start_workers(Pool *pool) {
  pool->process = getpid();
  pool->round = 0;
  pool->sleepers = 0;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  for (pool->started = 0; pool->started < pool->size - 1; pool->started++) {
    Worker *worker = &pool->workers[pool->started];
    *worker = (Worker){.pool = pool, .index = pool->started + 1};
    if (pthread_create(&worker->thread, NULL, work, worker) != 0) break;
  }
}

static void stop_workers(void *argument) {
  Pool *pool = argument;
  if (pool->process != getpid()) return;
  pool->task = NULL;
  start_round(pool);
  for (int i = 0; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
}

Pool *pool_new(Arena *arena, int size) {
  Pool *pool = NEW(arena, Pool);
  pool->size = size;
  pool->workers = NEW_ARRAY(arena, Worker, size);
  arena_defer(arena, stop_workers, pool);
  return pool;
}

int pool_size(const Pool *pool) { return pool->size; }

void pool_run(Pool *pool, Task task, const void *context, int64_t count, int64_t grain) {
  if (pool->size == 1 || count < 2 * grain) {
    task(context, 0, count, 0);
    return;
  }
  if (pool->process != getpid()) start_workers(pool);
  pool->task = task;
  pool->context = context;
  pool->count = count;
  pool->run_length = max64(grain, ceil_divide(count, (int64_t)RUNS_PER_THREAD * pool->size));
  pool->next = 0;
  start_round(pool);
  claim_runs(pool, 0);
  for (int spins = 0; pool->busy; spins = (spins + 1) % SPINS_PER_YIELD) relax(spins);
}
