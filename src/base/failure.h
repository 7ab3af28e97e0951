// Errors unwind to the nearest attempt(). Arenas own every resource, so nothing leaks on the way.
#pragma once

#include <stdbool.h>

#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))

typedef enum {
  FAILURE_MODEL = 1, // an invalid or unsupported model or input, or a file that failed
  FAILURE_USAGE,     // the caller asked for something that makes no sense
  FAILURE_MISMATCH,  // two models gave different numbers
  FAILURE_MEMORY,
  FAILURE_CANCELLED,
  // The API gives these as FAILURE_MODEL.
  FAILURE_UNSUPPORTED, // the model may well be valid
  FAILURE_LIMIT,       // of base/limits.h. It ends the job, since trying another way would only meet it again
} FailureKind;

static inline bool is_about_model(FailureKind kind) { return kind == FAILURE_MODEL || kind > FAILURE_CANCELLED; }

typedef struct Failure {
  FailureKind kind;
  bool has_place; // the message already names a node
  const char *message;
} Failure;

// Runs body(argument). Returns NULL, or the failure that ended it, which the caller frees or raises again.
// A failure never crosses a thread or a user's callback: kernels on workers cannot fail.
Failure *attempt(void (*body)(void *), void *argument);

_Noreturn void raise_failure(Failure *failure);
_Noreturn void fail_as(FailureKind kind, const char *format, ...) PRINTF_LIKE(2, 3);

// fail_as() keeps its message on one line, whatever a model's names hold. This adds an indented line for each item.
_Noreturn void fail_with_list(FailureKind kind, const char *heading, const char *const *items, int count);

// Returns the failure with "place: " before its message, and frees the original.
Failure *failure_prefix(Failure *failure, const char *place);
void failure_free(Failure *failure);

#define fail(...) fail_as(FAILURE_MODEL, __VA_ARGS__)
#define require(condition, ...) ((condition) ? (void)0 : fail(__VA_ARGS__))
#define fail_unsupported(...) fail_as(FAILURE_UNSUPPORTED, __VA_ARGS__)
#define require_supported(condition, ...) ((condition) ? (void)0 : fail_unsupported(__VA_ARGS__))
#define require_within_limit(condition, ...) ((condition) ? (void)0 : fail_as(FAILURE_LIMIT, __VA_ARGS__))
