// How much this process may use: processors, memory, stack and time.
#include "base/system.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"

// ---- Control groups

enum { NUMBERS_READ = 3 };

// The first numbers in a file; 0 for any that is not there.
static void read_numbers(const char *folder, const char *name, int64_t numbers[NUMBERS_READ]) {
  char path[PATH_MAX + 32];
  char text[128] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (file && !fgets(text, sizeof text, file)) *text = 0;
  if (file) fclose(file);
  char *rest = text;
  for (int i = 0; i < NUMBERS_READ; i++) numbers[i] = strtoll(rest, &rest, 10);
}

static int64_t processors_in(const char *folder, bool is_unified) {
  int64_t quota[NUMBERS_READ];
  read_numbers(folder, is_unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
  int64_t period[NUMBERS_READ] = {quota[1]};
  if (!is_unified && quota[0] > 0) read_numbers(folder, "cpu.cfs_period_us", period);
  return quota[0] > 0 && period[0] > 0 ? ceil_divide(quota[0], period[0]) : INT64_MAX;
}

static int64_t memory_in(const char *folder, bool is_unified) {
  int64_t bytes[NUMBERS_READ];
  read_numbers(folder, is_unified ? "memory.max" : "memory.limit_in_bytes", bytes);
  return bytes[0] > 0 ? bytes[0] : INT64_MAX;
}

static const struct {
  const char *name;
  int64_t (*limit_in)(const char *folder, bool is_unified);
} controllers[] = {[PROCESSORS] = {"cpu", processors_in}, [MEMORY_BYTES] = {"memory", memory_in}};

// A line of the first version of control groups reads "4:cpu,cpuacct:/path".
static bool names_controller(const char *line, const char *name) {
  const char *list = line + strcspn(line, ":");
  return *list && strncmp(list + 1, name, strlen(name)) == 0 && strcspn(list + 1, ":,") == strlen(name);
}

int64_t control_group_limit(Allowance allowance, const char *membership, const char *root) {
  const char *name = controllers[allowance].name;
  int64_t limit = INT64_MAX;
  FILE *file = fopen(membership, "re");
  for (char line[PATH_MAX / 2]; file && fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = 0;
    const char *path = strstr(line, ":/");
    bool is_unified = strncmp(line, "0::", 3) == 0;
    if (!path || !(is_unified || names_controller(line, name))) continue;
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s%s%s%s/", root, is_unified ? "" : "/", is_unified ? "" : name, path + 1);
    for (char *slash = NULL; (slash = strrchr(folder + strlen(root), '/'));) { // the group, and each above it
      *slash = 0;
      limit = min64(limit, controllers[allowance].limit_in(folder, is_unified));
    }
  }
  if (file) fclose(file);
  return limit;
}

static int64_t own_limit(Allowance allowance) {
  return control_group_limit(allowance, "/proc/self/cgroup", "/sys/fs/cgroup");
}

int64_t processors_available(void) {
  cpu_set_t allowed;
  int64_t count =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : sysconf(_SC_NPROCESSORS_ONLN);
  return min64(count, own_limit(PROCESSORS));
}

// ---- Memory

enum { HUGE_PAGE = 2 << 20, BYTES_BETWEEN_LOOKS = 32 << 20 };

// Mapped files do not count, since the kernel can drop their pages.
static int64_t memory_left(void) {
  enum { RESIDENT = 1, MAPPED };
  int64_t pages[NUMBERS_READ];
  read_numbers("/proc/self", "statm", pages);
  int64_t page_size = sysconf(_SC_PAGESIZE);
  int64_t limit = min64(sysconf(_SC_PHYS_PAGES) * page_size, own_limit(MEMORY_BYTES));
  return limit - (pages[RESIDENT] - pages[MAPPED]) * page_size;
}

// An overcommitting kernel grants any request, and kills the process when the memory is used.
static bool has_room_for(size_t size) {
  static _Thread_local size_t granted; // since the last look
  if (size < BYTES_BETWEEN_LOOKS - granted) {
    granted += size;
    return true;
  }
  granted = 0;
  return size <= (size_t)max64(memory_left() - BYTES_BETWEEN_LOOKS, 0);
}

void *system_allocate(size_t size, size_t alignment) {
  bool is_huge = size >= HUGE_PAGE;
  void *memory = NULL;
  if (!has_room_for(size) || posix_memalign(&memory, is_huge ? HUGE_PAGE : alignment, size) != 0) return NULL;
#ifdef MADV_HUGEPAGE
  if (is_huge) madvise(memory, size, MADV_HUGEPAGE); // page faults cost more than packing the weights does
#endif
  return memory;
}

// ---- The stack

enum {
  UNWATCHED_STACK = 24 << 10, // finding its end is slow, and only nested models go deeper than this
  STACK_RESERVE = 48 << 10,   // for what runs between two checks
};

static uintptr_t find_end_of_stack(void) {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
  void *end = NULL;
  size_t size = 0;
  pthread_attr_getstack(&attributes, &end, &size);
  pthread_attr_destroy(&attributes);
  return (uintptr_t)end;
}

void require_stack_room(void) {
  static _Thread_local struct { uintptr_t shallowest, end; } stack;
  uintptr_t here = (uintptr_t)__builtin_frame_address(0);
  if (here > stack.shallowest) stack.shallowest = here;
  if (stack.shallowest - here < UNWATCHED_STACK) return;
  if (!stack.end) stack.end = find_end_of_stack();
  require_within_limit(here - stack.end > STACK_RESERVE, "the model is nested too deeply for this thread's stack");
}

// ---- Time

static double seconds_on(clockid_t clock) {
  struct timespec time = {0};
  clock_gettime(clock, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double coarse_seconds(void) { return seconds_on(CLOCK_MONOTONIC_COARSE); }
double thread_seconds(void) { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }
