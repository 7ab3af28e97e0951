// Output in which a model's text stays text, and the ways in which the command ends early.
#pragma once

#include <stdio.h>

#include "nnferry.h"

#define PRINTF_LIKE(format_index, first_argument) __attribute__((format(printf, format_index, first_argument)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

typedef enum { EXIT_DONE, EXIT_FAILED, EXIT_USAGE, EXIT_MISMATCH } ExitStatus;

// Prints to standard output. Control characters, newlines too, and invalid UTF-8 are escaped.
void print(const char *format, ...) PRINTF_LIKE(1, 2);
void print_line(const char *format, ...) PRINTF_LIKE(1, 2);

// Colours are for a terminal, and never come with NO_COLOR.
typedef enum { BOLD = 1, RED = 31, GREEN = 32, YELLOW = 33 } Colour;

void print_in(Colour colour, const char *text);
void print_heading(const char *text);

static inline const char *plural(long long count) { return count == 1 ? "" : "s"; }

// Escapes what a JSON writer lets through: the control characters past ASCII's first 32, and invalid UTF-8.
void print_json_text(const char *json);

_Noreturn void exit_with(ExitStatus status, const char *format, ...) PRINTF_LIKE(2, 3);
// The same, with a pointer to the help.
_Noreturn void exit_with_usage(const char *format, ...) PRINTF_LIKE(1, 2);
// Ends the process once the results are written, or says why they cannot be.
_Noreturn void finish(ExitStatus status);

ExitStatus exit_status_of(const nf_error *error);
// On standard error. The subject may be NULL.
void print_error(const char *subject, const nf_error *error);
// Does nothing if there is no error.
void exit_on(nf_error *error);

// Returns the memory, or exits if it is NULL.
void *allocated(void *memory);
// The array, perhaps moved, with room after its `count` items.
void *with_room_for_one(void *items, int count, size_t size);
// To free.
char *new_text(const char *format, ...) PRINTF_LIKE(1, 2);
