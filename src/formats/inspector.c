#include "formats/inspector.h"

#include "wire/dump.h"

static const char *format_list(Arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);

static const char *format_list(Arena *arena, const char *format, va_list arguments) {
  Buffer text = {.arena = arena};
  buffer_print_list(&text, format, arguments);
  return buffer_text(&text);
}

// ---- Facts

void add_fact(Facts *facts, const char *name, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Fact fact = {name, format_list(facts->arena, format, arguments)};
  va_end(arguments);
  if (*fact.value) APPEND(facts->arena, facts->list, fact);
}

void add_field_fact(Facts *facts, const char *name, const Message *message, int field) {
  if (field_present(message, field)) add_fact(facts, name, "%s", field_summary(facts->arena, message, field));
}

void add_message_facts(Facts *facts, const Message *message) {
  for (int i = 1; message && i <= message->schema[message->type].number; i++)
    add_field_fact(facts, message->schema[message->type + i].name, message, message->type + i);
}

// ---- Findings

void report_error(Findings *findings, const char *place, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Finding finding = {true, place, format_list(findings->arena, format, arguments)};
  va_end(arguments);
  APPEND(findings->arena, findings->list, finding);
}

void report_warning(Findings *findings, const char *place, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  Finding finding = {false, place, format_list(findings->arena, format, arguments)};
  va_end(arguments);
  APPEND(findings->arena, findings->list, finding);
}

bool report_failure(Findings *findings, const char *place, void (*body)(void *), void *context) {
  const char *problem = attempt_in(findings->arena, body, context);
  if (problem) report_error(findings, place, "%s", problem);
  return !problem;
}
