#include "terminal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "progress.h"

enum { INVALID = -1, REPLACEMENT_CHARACTER = 0xFFFD };

typedef struct {
  int32_t code; // INVALID for a byte that starts no valid sequence
  int size;
} Character;

static Character decode_utf8(const unsigned char *text) {
  static const int32_t lowest_of_size[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
  const Character invalid = {INVALID, 1};
  if (text[0] < 0x80) return (Character){text[0], 1};
  if (text[0] < 0xC0 || text[0] >= 0xF8) return invalid;

  int size = 2 + (text[0] >= 0xE0) + (text[0] >= 0xF0);
  int32_t code = text[0] & (0x7F >> size);
  for (int i = 1; i < size; i++) {
    if ((text[i] & 0xC0) != 0x80) return invalid;
    code = code << 6 | (text[i] & 0x3F);
  }
  bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < lowest_of_size[size] || code > 0x10FFFF || is_surrogate ? invalid : (Character){code, size};
}

static bool is_control(int32_t code) {
  static const struct {
    int32_t first, last;
  } ranges[] = {
      {0x00, 0x1F},     // C0
      {0x7F, 0x9F},     // delete, and C1
      {0x2028, 0x202E}, // line separators, and overrides of the writing direction
      {0x2066, 0x2069}, // isolates of the writing direction
  };
  for (int i = 0; i < COUNT_OF(ranges); i++) {
    if (code >= ranges[i].first && code <= ranges[i].last) return true;
  }
  return false;
}

typedef enum { AS_ONE_LINE, AS_LINES, AS_JSON } Style;

static void put_escaped(FILE *stream, const char *text, Style style) {
  for (const unsigned char *next = (const unsigned char *)text; *next;) {
    Character character = decode_utf8(next);
    bool is_invalid = character.code == INVALID;
    bool is_line_break = character.code == '\n' && style != AS_ONE_LINE;
    if (is_line_break || !(is_invalid || is_control(character.code))) {
      fwrite(next, 1, (size_t)character.size, stream);
    } else if (character.size == 1 && style != AS_JSON) {
      fprintf(stream, "\\x%02x", *next);
    } else {
      fprintf(stream, "\\u%04x", is_invalid ? REPLACEMENT_CHARACTER : character.code);
    }
    next += character.size;
  }
}

static PRINTF_LIKE(3, 0) void put_formatted(FILE *stream, Style style, const char *format, va_list arguments) {
  char *text = NULL;
  put_escaped(stream, allocated(vasprintf(&text, format, arguments) < 0 ? NULL : text), style);
  free(text);
}

void print(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  put_formatted(stdout, AS_ONE_LINE, format, arguments);
  va_end(arguments);
}

void print_line(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  put_formatted(stdout, AS_ONE_LINE, format, arguments);
  va_end(arguments);
  putchar('\n');
}

void print_json_text(const char *json) {
  put_escaped(stdout, json, AS_JSON);
  putchar('\n');
}

static void put_in(FILE *stream, Colour colour, const char *text) {
  const char *refusal = getenv("NO_COLOR");
  const char *terminal = getenv("TERM");
  bool has_colours = isatty(fileno(stream)) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
  if (has_colours) fprintf(stream, "\033[%dm", colour);
  put_escaped(stream, text, AS_ONE_LINE);
  if (has_colours) fputs("\033[0m", stream);
}

void print_in(Colour colour, const char *text) { put_in(stdout, colour, text); }

void print_heading(const char *text) {
  print_in(BOLD, text);
  puts(":");
}

static void begin_complaint(void) {
  progress_end();
  put_in(stderr, RED, "nnferry:");
  fputc(' ', stderr);
}

void exit_with(ExitStatus status, const char *format, ...) {
  begin_complaint();
  va_list arguments;
  va_start(arguments, format);
  put_formatted(stderr, AS_ONE_LINE, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  exit((int)status);
}

void exit_with_usage(const char *format, ...) {
  begin_complaint();
  va_list arguments;
  va_start(arguments, format);
  put_formatted(stderr, AS_ONE_LINE, format, arguments);
  va_end(arguments);
  fputs("\nSee 'nnferry --help'.\n", stderr);
  exit(EXIT_USAGE);
}

void finish(ExitStatus status) {
  if (fflush(stdout) != 0 || ferror(stdout)) exit_with(EXIT_FAILED, "cannot write the results: %s", strerror(errno));
  exit((int)status);
}

ExitStatus exit_status_of(const nf_error *error) {
  switch (nf_error_status(error)) {
  case NF_ERROR_USAGE: return EXIT_USAGE;
  case NF_ERROR_MISMATCH: return EXIT_MISMATCH;
  default: return EXIT_FAILED;
  }
}

void print_error(const char *subject, const nf_error *error) {
  begin_complaint();
  if (subject) put_escaped(stderr, subject, AS_ONE_LINE), fputs(": ", stderr);
  put_escaped(stderr, nf_error_message(error), AS_LINES);
  fputc('\n', stderr);
}

void exit_on(nf_error *error) {
  if (!error) return;
  print_error(NULL, error);
  exit((int)exit_status_of(error));
}

void *allocated(void *memory) {
  if (memory) return memory;
  fputs("nnferry: out of memory\n", stderr);
  exit(EXIT_FAILED);
}

char *new_text(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  return allocated(size < 0 ? NULL : text);
}
