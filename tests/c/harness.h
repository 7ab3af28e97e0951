// cmocka, in the order that it needs, and an arena for each test.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // the library has its own

#include "base/text.h"

typedef struct {
  void (*body)(Arena *arena);
  Arena *arena;
} ArenaTest;

static inline void start_arena_test(void *context) {
  ArenaTest *test = context;
  test->arena = arena_new(NULL);
  test->body(test->arena);
}

static inline void run_arena_test(void **state) {
  ArenaTest *test = *state;
  Failure *failure = attempt(start_arena_test, test);
  arena_free(test->arena);
  assert_string_equal(failure ? failure->message : "", "");
}

// A test that takes an arena, and that fails if the library does.
#define ARENA_TEST(function)                                                                                           \
  {                                                                                                                    \
#function, run_arena_test, NULL, NULL, &(ArenaTest) { function }                                                   \
  }

#define assert_contains(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
