#include "jobs/result.h"

#include <stdalign.h>
#include <stdio.h>

#include "base/nearest.h"
#include "base/utf8.h"

// ---- Results

typedef struct {
  Arena *arena;
  ResultWriter *write_json;
  alignas(max_align_t) char result[];
} Header;

static const Header *header_of(const void *result) {
  return (const Header *)((const char *)result - offsetof(Header, result));
}

void *result_new(Arena *arena, size_t size, ResultWriter *write_json) {
  Header *header = arena_array(arena, 1, sizeof(Header) + size);
  header->arena = arena;
  header->write_json = write_json;
  return header->result;
}

void nf_result_free(void *result) {
  if (result) arena_free(header_of(result)->arena);
}

typedef struct {
  void *(*make)(Arena *arena, const void *request);
  void (*act)(Arena *arena, const void *request);
  const void *request;
} Job;

static void *run_in_utf8(Arena *arena, const void *context) {
  const Job *job = context;
  Arena *locale = enter_utf8(arena);
  void *result = job->make ? job->make(arena, job->request) : arena;
  if (job->act) job->act(arena, job->request);
  arena_free(locale);
  return result;
}

void *guarded_result(void *(*body)(Arena *arena, const void *request), const void *request, nf_error **error) {
  return guarded_new(run_in_utf8, &(Job){.make = body, .request = request}, error);
}

bool guarded_job(void (*body)(Arena *arena, const void *request), const void *request, nf_error **error) {
  Arena *arena = guarded_new(run_in_utf8, &(Job){.act = body, .request = request}, error);
  bool succeeded = arena != NULL;
  arena_free(arena);
  return succeeded;
}

typedef struct {
  const Header *header;
  Buffer *text;
} Spelling;

static void spell_result(Arena *scratch, const void *context) {
  const Spelling *spelling = context;
  json_object *root = json_root(scratch);
  spelling->header->write_json(root, spelling->header->result);
  append_json(spelling->text, root, true);
}

const char *nf_result_json(const void *result, nf_error **error) {
  Buffer text = {.arena = header_of(result)->arena};
  return guarded_job(spell_result, &(Spelling){header_of(result), &text}, error) ? text.data : NULL;
}

// ---- Words

const char *nf_nearest_name(const char *name, const char *const *candidates, int count) {
  return nearest_name(name, candidates, count);
}

const char *nf_spell_amount(double amount, const char *unit, char *room) {
  static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
  int prefix = 0;
  for (; amount >= 999.5 && prefix + 1 < COUNT_OF(prefixes); prefix++) amount /= 1000;
  snprintf(room, NF_SHORT_TEXT, "%.3g%s%s%s", amount, prefix || *unit ? " " : "", prefixes[prefix], unit);
  return room;
}

const char *amount_text(Arena *arena, double amount, const char *unit) {
  return nf_spell_amount(amount, unit, arena_array(arena, NF_SHORT_TEXT, 1));
}
