#include "terminal.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "progress.h"

enum { INVALID = -1, NO_BREAK_SPACE = 0xA0, REPLACEMENT_CHARACTER = 0xFFFD, LAST_CHARACTER = 0x10FFFF };

typedef struct {
  int32_t code; // INVALID for a byte that starts no valid sequence
  int size;
} Character;

// Whatever the user's locale is. Loading one takes time, so ASCII does without. One thread prints at a time.
static Character decode_utf8(const unsigned char *text) {
  static locale_t utf8;
  if (*text <= SCHAR_MAX) return (Character){*text, 1};
  if (!utf8) utf8 = allocated(newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0));
  locale_t outer = uselocale(utf8);
  wchar_t code = 0;
  size_t size = mbrtowc(&code, (const char *)text, MB_LEN_MAX, &(mbstate_t){0});
  uselocale(outer);
  return size > MB_LEN_MAX || code > LAST_CHARACTER ? (Character){INVALID, 1} : (Character){code, (int)size};
}

static bool is_control(int32_t code) {
  static const wchar_t separators_and_directions[] =
      L"\u2028\u2029\u202A\u202B\u202C\u202D\u202E\u2066\u2067\u2068\u2069";
  return code < ' ' || (code > '~' && (code < NO_BREAK_SPACE || wcschr(separators_and_directions, code)));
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
  if (subject) {
    put_escaped(stderr, subject, AS_ONE_LINE);
    fputs(": ", stderr);
  }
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

void *with_room_for_one(void *items, int count, size_t size) {
  return allocated(reallocarray(items, (size_t)count + 1, size));
}

char *new_text(const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int size = vasprintf(&text, format, arguments);
  va_end(arguments);
  return allocated(size < 0 ? NULL : text);
}
