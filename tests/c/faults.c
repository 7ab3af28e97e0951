// Preloaded into the command by test_failures.py, to make one call of the C library go wrong.
//   FAILED_ALLOCATION=N  the Nth allocation fails
//   FAILED_CHANGE=N      the Nth change to a folder fails for want of room
//   SIGNALLED_CHANGE=N   SIGTERM comes just after it
//   COUNTS=1             the numbers of both are printed at the end
//   NO_TMPFILE=1         the file system has no O_TMPFILE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static atomic_long allocations, changes;

static bool is_chosen(const char *variable, long number) {
  const char *chosen = getenv(variable);
  return chosen && atol(chosen) == number;
}

__attribute__((destructor)) static void print_count(void) {
  if (getenv("COUNTS")) fprintf(stderr, "%ld %ld\n", (long)allocations, (long)changes);
}

// json-c 0.16 does not survive a failure while it parses, which is why nnferry tries for the room beforehand.
static _Thread_local bool is_parsing_json;

void *json_tokener_parse_ex(void *tokener, const char *text, int size) {
  is_parsing_json = true;
  void *root = REAL(json_tokener_parse_ex)(tokener, text, size);
  is_parsing_json = false;
  return root;
}

static bool may_allocate(void) {
  if (is_parsing_json || !is_chosen("FAILED_ALLOCATION", ++allocations)) return true;
  errno = ENOMEM;
  return false;
}

void *malloc(size_t size) { return may_allocate() ? __libc_malloc(size) : NULL; }
void *calloc(size_t count, size_t size) { return may_allocate() ? __libc_calloc(count, size) : NULL; }
void *realloc(void *memory, size_t size) { return may_allocate() ? __libc_realloc(memory, size) : NULL; }

int posix_memalign(void **memory, size_t alignment, size_t size) {
  *memory = may_allocate() ? memalign(alignment, size) : NULL;
  return *memory ? 0 : ENOMEM;
}

static bool may_change(void) {
  if (!is_chosen("FAILED_CHANGE", ++changes)) return true;
  errno = ENOSPC;
  return false;
}

static int after_change(int result) {
  int error = errno;
  if (is_chosen("SIGNALLED_CHANGE", changes)) kill(getpid(), SIGTERM);
  errno = error;
  return result;
}

int mkdir(const char *path, mode_t mode) { return may_change() ? after_change(REAL(mkdir)(path, mode)) : -1; }
int rename(const char *from, const char *to) { return may_change() ? after_change(REAL(rename)(from, to)) : -1; }

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
  return may_change() ? after_change(REAL(linkat)(from_folder, from, to_folder, to, flags)) : -1;
}

int open(const char *path, int flags, ...) {
  bool is_nameless = (flags & O_TMPFILE) == O_TMPFILE;
  if (is_nameless && getenv("NO_TMPFILE")) {
    errno = EOPNOTSUPP;
    return -1;
  }
  va_list rest;
  va_start(rest, flags);
  mode_t mode = is_nameless || flags & O_CREAT ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  if (!(flags & O_CREAT)) return REAL(open)(path, flags, mode);
  return may_change() ? after_change(REAL(open)(path, flags, mode)) : -1;
}
