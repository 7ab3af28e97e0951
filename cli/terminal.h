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

// Escapes what a JSON writer lets through: the control characters past ASCII's first 32, and invalid UTF-8.
void print_json_text(const char *json);

_Noreturn void exit_with(ExitStatus status, const char *format, ...) PRINTF_LIKE(2, 3);

// Does nothing if there is no error.
void exit_on(nf_error *error);

// Returns the memory, or exits if it is NULL.
void *allocated(void *memory);
