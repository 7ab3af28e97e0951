#include "base/utf8.h"

#include <limits.h>
#include <locale.h>
#include <wchar.h>

enum { REPLACEMENT_CHARACTER = 0xFFFD };

typedef struct {
  locale_t own, outer;
} LocaleScope;

// After a failure, attempt() has already left it, and its arena may be freed at any later time.
static void leave_locale(void *context) {
  const LocaleScope *scope = context;
  if (uselocale((locale_t)0) == scope->own) uselocale(scope->outer);
  freelocale(scope->own);
}

static _Noreturn void fail_to_load_locale(void) {
  fail_as(FAILURE_MEMORY, "cannot load the C.UTF-8 locale: the system lacks it, or memory is short");
}

Arena *enter_utf8(Arena *parent) {
  Arena *scope = arena_new(parent);
  LocaleScope *locales = NEW(scope, LocaleScope);
  locales->own = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  if (!locales->own) fail_to_load_locale();
  locales->outer = uselocale(locales->own);
  arena_defer(scope, leave_locale, locales);
  Slice trial = slice_of_text("\u00e9"); // short of memory, glibc settles for ASCII without saying so
  if (take_character(&trial) == REPLACEMENT_CHARACTER) fail_to_load_locale();
  return scope;
}

uint32_t take_character(Slice *rest) {
  wchar_t character = 0;
  size_t size = mbrtowc(&character, rest->data, rest->size, &(mbstate_t){0});
  if (size > rest->size) character = REPLACEMENT_CHARACTER;
  if (size > rest->size || size == 0) size = 1;
  *rest = (Slice){rest->data + size, rest->size - size};
  return (uint32_t)character;
}

void append_character(Buffer *text, uint32_t character) {
  char bytes[MB_LEN_MAX];
  size_t size = wcrtomb(bytes, (wchar_t)character, &(mbstate_t){0});
  buffer_append(text, bytes, size <= sizeof bytes ? size : wcrtomb(bytes, REPLACEMENT_CHARACTER, &(mbstate_t){0}));
}

Slice valid_utf8(Arena *arena, Slice text) {
  Buffer valid = {.arena = arena};
  Arena *locale = enter_utf8(arena);
  while (text.size) append_character(&valid, take_character(&text));
  arena_free(locale);
  return (Slice){buffer_text(&valid), valid.size};
}
