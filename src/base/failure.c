#include "base/failure.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Trap {
  jmp_buf jump;
  Failure *volatile failure;
} Trap;

// NULL whenever this thread is outside the library.
static _Thread_local Trap *innermost_trap;

static const Failure out_of_memory = {.kind = FAILURE_MEMORY, .message = "out of memory"};

Failure *attempt(void (*body)(void *), void *argument) {
  Trap *const outer = innermost_trap;
  Trap trap;
  trap.failure = NULL;
  innermost_trap = &trap;
  if (setjmp(trap.jump) == 0) body(argument);
  innermost_trap = outer;
  return trap.failure;
}

void raise_failure(Failure *failure) {
  innermost_trap->failure = failure;
  longjmp(innermost_trap->jump, 1);
}

static Failure *format_failure(FailureKind kind, const char *format, va_list arguments) {
  va_list measured;
  va_copy(measured, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, measured) + 1;
  va_end(measured);

  Failure *failure = malloc(sizeof *failure + size);
  if (!failure) return (Failure *)&out_of_memory;
  char *message = (char *)(failure + 1);
  vsnprintf(message, size, format, arguments);
  *failure = (Failure){.kind = kind, .message = message};
  return failure;
}

static PRINTF_LIKE(2, 3) Failure *new_failure(FailureKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Failure *failure = format_failure(kind, format, arguments);
  va_end(arguments);
  return failure;
}

void fail_as(FailureKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Failure *failure = format_failure(kind, format, arguments);
  va_end(arguments);
  raise_failure(failure);
}

Failure *failure_prefix(Failure *failure, const char *place) {
  Failure *longer = new_failure(failure->kind, "%s: %s", place, failure->message);
  if (longer != &out_of_memory) longer->has_place = true;
  failure_free(failure);
  return longer;
}

void failure_free(Failure *failure) {
  if (failure != &out_of_memory) free(failure);
}
