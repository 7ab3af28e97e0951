#include "base/failure.h"

#include <locale.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Trap {
  jmp_buf jump;
  Failure *volatile failure;
} Trap;

// NULL whenever this thread is outside the library.
static _Thread_local Trap *innermost_trap;

static const Failure out_of_memory = {.kind = FAILURE_MEMORY, .message = "out of memory"};

static Failure *attempt_inside(Trap *outer, void (*body)(void *), void *argument) {
  locale_t locale = uselocale((locale_t)0);
  Trap trap;
  trap.failure = NULL;
  innermost_trap = &trap;
  if (setjmp(trap.jump) == 0) body(argument);
  if (trap.failure) uselocale(locale); // the body may have been inside enter_utf8()
  innermost_trap = outer;
  return trap.failure;
}

Failure *attempt(void (*body)(void *), void *argument) {
  if (innermost_trap) return attempt_inside(innermost_trap, body, argument);
  // The caller's locale may write one half as "0,5", and no format does.
  locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
  if (!plain) return (Failure *)&out_of_memory;
  locale_t callers = uselocale(plain);
  Failure *failure = attempt_inside(NULL, body, argument);
  uselocale(callers);
  freelocale(plain);
  return failure;
}

void raise_failure(Failure *failure) {
  innermost_trap->failure = failure;
  longjmp(innermost_trap->jump, 1);
}

// A failure's message is put together twice: first without a place to write it, for its size.
typedef struct {
  char *text;
  size_t size;
} Writing;

static void put(Writing *writing, const char *text, bool keeps_lines) {
  for (; *text; text++) {
    bool is_escaped = *text == '\n' && !keeps_lines;
    if (writing->text) memcpy(writing->text + writing->size, is_escaped ? "\\n" : text, 1 + is_escaped);
    writing->size += 1 + is_escaped;
  }
}

typedef struct {
  const char *heading;
  const char *const *items;
  int count;
  const char *earlier; // a finished message to follow the heading; may be NULL
} Parts;

static void put_parts(Writing *writing, const Parts *parts) {
  put(writing, parts->heading, false);
  if (parts->earlier) {
    put(writing, ": ", true);
    put(writing, parts->earlier, true);
  }
  for (int i = 0; i < parts->count; i++) put(writing, "\n  ", true), put(writing, parts->items[i], false);
}

static Failure *new_failure(FailureKind kind, const Parts *parts) {
  Writing measured = {0};
  put_parts(&measured, parts);
  Failure *failure = calloc(1, sizeof *failure + measured.size + 1);
  if (!failure) return (Failure *)&out_of_memory;
  *failure = (Failure){kind, parts->earlier != NULL, (char *)(failure + 1)};
  put_parts(&(Writing){(char *)(failure + 1)}, parts);
  return failure;
}

void fail_as(FailureKind kind, const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (size < 0) raise_failure((Failure *)&out_of_memory);
  Failure *failure = new_failure(kind, &(Parts){text});
  free(text);
  raise_failure(failure);
}

void fail_with_list(FailureKind kind, const char *heading, const char *const *items, int count) {
  raise_failure(new_failure(kind, &(Parts){heading, items, count}));
}

Failure *failure_prefix(Failure *failure, const char *place) {
  Failure *longer = new_failure(failure->kind, &(Parts){place, .earlier = failure->message});
  failure_free(failure);
  return longer;
}

void failure_free(Failure *failure) {
  if (failure != &out_of_memory) free(failure);
}
