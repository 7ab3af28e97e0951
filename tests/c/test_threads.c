// The pool, and how many threads and how much memory a process is taken to have.
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/system.h"
#include "base/threads.h"

#include <cmocka.h>

static void count_items(const void *context, int64_t begin, int64_t end, int worker) {
  for (int64_t item = begin; item < end; item++) ((int *)context)[item]++;
}

static void every_item_is_done_once(void **state) {
  Arena *arena = arena_new(NULL);
  for (int size = 1; size <= 5; size++) {
    Pool *pool = pool_new(arena, size);
    for (int count = 0; count < 20000; count += 1 + count / 8) {
      int *done = NEW_ARRAY(arena, int, count + 1);
      pool_run(pool, count_items, done, count, 1 + count % 7);
      for (int i = 0; i <= count; i++) assert_int_equal(done[i], i < count);
    }
  }
  arena_free(arena);
}

static void remove_path(void *path) { remove(path); }

// A folder if there is no text.
static const char *put(Arena *arena, const char *root, const char *name, const char *text) {
  const char *path = format_text(arena, "%s/%s", root, name);
  arena_defer(arena, remove_path, (void *)path);
  FILE *file = text ? fopen(path, "w") : NULL;
  assert_true(text ? file && fputs(text, file) >= 0 && fclose(file) == 0 : mkdir(path, 0700) == 0);
  return path;
}

static void the_tightest_control_group_counts(void **state) {
  char root[] = "/tmp/nnferry-groups-XXXXXX";
  assert_non_null(mkdtemp(root));
  Arena *arena = arena_new(NULL);
  put(arena, root, "cpu.max", "max 100000\n");
  put(arena, root, "outer", NULL);
  put(arena, root, "outer/cpu.max", "250000 100000\n");
  put(arena, root, "outer/inner", NULL);
  put(arena, root, "outer/inner/cpu.max", "800000 100000\n");
  put(arena, root, "cpu", NULL);
  put(arena, root, "cpu/cpu.cfs_quota_us", "100000\n");
  put(arena, root, "cpu/cpu.cfs_period_us", "50000\n");
  assert_int_equal(control_group_limit(PROCESSORS, put(arena, root, "free", "0::/\n"), root), INT64_MAX);
  assert_int_equal(control_group_limit(PROCESSORS, put(arena, root, "nested", "0::/outer/inner\n"), root), 3);
  assert_int_equal(
      control_group_limit(PROCESSORS, put(arena, root, "old", "5:cpuset:/\n4:cpu,cpuacct:/of/the/host\n"), root), 2);
  assert_int_equal(control_group_limit(PROCESSORS, format_text(arena, "%s/absent", root), root), INT64_MAX);

  put(arena, root, "outer/memory.max", "536870912\n");
  put(arena, root, "outer/inner/memory.max", "max\n");
  put(arena, root, "memory", NULL);
  put(arena, root, "memory/memory.limit_in_bytes", "1073741824\n");
  assert_int_equal(control_group_limit(MEMORY_BYTES, format_text(arena, "%s/free", root), root), INT64_MAX);
  assert_int_equal(control_group_limit(MEMORY_BYTES, format_text(arena, "%s/nested", root), root), 512 << 20);
  assert_int_equal(control_group_limit(MEMORY_BYTES, put(arena, root, "old memory", "4:memory:/a\n"), root), 1 << 30);
  arena_free(arena);
  remove(root);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_item_is_done_once),
                                     cmocka_unit_test(the_tightest_control_group_counts)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
