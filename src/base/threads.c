#include "base/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/system.h"

int threads_available(void) { return (int)clamp64(processors_available(), 1, MAX_THREADS); }

// ---- The pool. The caller opens a round, which workers may join until it has run out of items. So it never waits for
// one that is asleep, has lost its processor, or was left behind by a fork.

enum {
  SPINS_BEFORE_SLEEP = 20000, // longer than the gap between two steps of a plan
  SPINS_PER_YIELD = 256,
  RUNS_PER_THREAD = 4,
  CACHE_LINE = 64,
};

// The gate counts the workers that are in the round, and then the rounds.
enum { IS_OPEN = 2 * MAX_THREADS, WORKERS = IS_OPEN - 1, ROUND = 2 * IS_OPEN };

typedef struct {
  _Alignas(CACHE_LINE) _Atomic int64_t next; // of its share
  int64_t end;
  Pool *pool;
  pthread_t thread;
  int index;
} Worker;

struct Pool {
  _Alignas(CACHE_LINE) atomic_uint gate;
  Task task; // NULL ends the workers
  const void *context;
  int64_t run_length;
  Worker *workers; // the first stands for the caller
  int size;

  _Alignas(CACHE_LINE) atomic_int sleepers;
  int started;
  pid_t process; // the one that has the workers
  bool was_helped;
  pthread_mutex_t mutex;
  pthread_cond_t wake;
};

static void relax(int spins) {
  if (spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1) sched_yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ volatile("yield");
#endif
}

// Returns how many runs it did.
static int64_t claim_runs(const Pool *pool, int worker) {
  int64_t runs = 0;
  for (int i = 0; i < pool->size; i++) {
    Worker *share = &pool->workers[(worker + i) % pool->size];
    while (share->next < share->end) {
      int64_t begin = atomic_fetch_add(&share->next, pool->run_length);
      if (begin >= share->end) break;
      pool->task(pool->context, begin, min64(begin + pool->run_length, share->end), worker);
      runs++;
    }
  }
  return runs;
}

static void await_round(Pool *pool, unsigned seen) {
  for (int spins = 0; spins < SPINS_BEFORE_SLEEP; spins++) {
    if (pool->gate / ROUND != seen) return;
    relax(spins);
  }
  pthread_mutex_lock(&pool->mutex);
  pool->sleepers++;
  while (pool->gate / ROUND == seen) pthread_cond_wait(&pool->wake, &pool->mutex);
  pool->sleepers--;
  pthread_mutex_unlock(&pool->mutex);
}

static void *work(void *argument) {
  const Worker *worker = argument;
  Pool *pool = worker->pool;
  for (unsigned gate = 0;; await_round(pool, gate / ROUND)) {
    gate = pool->gate;
    while (gate & IS_OPEN && !atomic_compare_exchange_weak(&pool->gate, &gate, gate + 1)) continue;
    if (!(gate & IS_OPEN)) continue;
    if (!pool->task) return NULL;
    claim_runs(pool, worker->index);
    pool->gate--;
  }
}

// If the system refuses a thread, the pool does with fewer. Signals are left to the program's own threads.
static void start_workers(Pool *pool) {
  pool->process = getpid();
  pool->gate = 0;
  pool->sleepers = 0;
  pthread_mutex_init(&pool->mutex, NULL);
  pthread_cond_init(&pool->wake, NULL);
  sigset_t all;
  sigset_t outer;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &outer);
  for (pool->started = 1; pool->started < pool->size; pool->started++) {
    Worker *worker = &pool->workers[pool->started];
    if (pthread_create(&worker->thread, NULL, work, worker) != 0) break;
  }
  pthread_sigmask(SIG_SETMASK, &outer, NULL);
}

static void open_round(Pool *pool) {
  pool->gate += ROUND + IS_OPEN;
  if (!pool->sleepers || pool->process != getpid()) return;
  pthread_mutex_lock(&pool->mutex);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->mutex);
}

static void stop_workers(void *argument) {
  Pool *pool = argument;
  if (!pool->started || pool->process != getpid()) return;
  pool->task = NULL;
  open_round(pool);
  for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->mutex);
}

Pool *pool_new(Arena *arena, int size) {
  Pool *pool = arena_buffer(arena, sizeof *pool);
  *pool = (Pool){.workers = arena_buffer(arena, (size_t)size * sizeof(Worker)), .size = size};
  for (int i = 0; i < size; i++) pool->workers[i] = (Worker){.pool = pool, .index = i};
  arena_defer(arena, stop_workers, pool);
  return pool;
}

int pool_size(const Pool *pool) { return pool->size; }

// Long runs are whole cache lines of anything.
static int64_t even_part(int64_t count, int64_t parts) {
  int64_t part = ceil_divide(count, parts);
  return part >= 16 * CACHE_LINE ? round_up(part, CACHE_LINE) : part;
}

void pool_run(Pool *pool, Task task, const void *context, int64_t count, int64_t grain) {
  if (pool->size == 1 || count < 2 * grain) {
    task(context, 0, count, 0);
    return;
  }
  if (!pool->was_helped && pool->process != getpid()) start_workers(pool);
  int64_t share = even_part(count, min64(pool->size, count / grain));
  pool->task = task;
  pool->context = context;
  pool->run_length = even_part(share, clamp64(share / grain, 1, RUNS_PER_THREAD));
  int64_t runs = 0;
  for (int i = 0; i < pool->size; i++) {
    Worker *worker = &pool->workers[i];
    int64_t first = min64(i * share, count);
    atomic_store_explicit(&worker->next, first, memory_order_relaxed);
    worker->end = min64(first + share, count);
    runs += ceil_divide(worker->end - first, pool->run_length);
  }
  open_round(pool);
  pool->was_helped = claim_runs(pool, 0) < runs;
  pool->gate -= IS_OPEN;
  for (int spins = 0; pool->gate & WORKERS; spins = (spins + 1) % SPINS_PER_YIELD) relax(spins);
}
