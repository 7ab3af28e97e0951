// What nnferry does with each operator of each format.
#include <stdlib.h>
#include <strings.h>

#include "base/nearest.h"
#include "formats/inspector.h"
#include "jobs/result.h"

typedef LIST(nf_operator) Operators;

static int by_name(const void *left, const void *right) {
  const char *a = ((const OperatorSupport *)left)->name;
  const char *b = ((const OperatorSupport *)right)->name;
  int order = strcasecmp(a, b);
  return order ? order : strcmp(a, b);
}

static Operators list_all(Arena *arena, const char *operator_list) {
  Operators all = {0};
  Map families = {.arena = arena};
  for (int i = 0; format_at(i); i++) {
    const Inspector *inspector = format_at(i)->inspector;
    if (!inspector || !inspector->list_operators || map_get(&families, slice_of_text(inspector->family))) continue;
    map_put(&families, slice_of_text(inspector->family), inspector);
    OperatorSupports supports = {0};
    inspector->list_operators(arena, &(Source){.operator_list = operator_list}, &supports);
    if (supports.count) qsort(supports.at, (size_t)supports.count, sizeof *supports.at, by_name);
    for (const OperatorSupport *row = supports.at; row < supports.at + supports.count; row++) {
      const char *gap = row->gap || row->is_read ? row->gap : "nnferry has no reader for it";
      APPEND(arena, all,
             (nf_operator){inspector->family, row->name, row->is_read, row->is_read && !row->is_never_run,
                           row->is_written, gap, row->signature});
    }
  }
  return all;
}

// An operator also goes by its name without its domain.
static bool is_called(const nf_operator *row, const char *name) {
  const char *dot = strrchr(row->name, '.');
  return strcasecmp(row->format, name) == 0 || strcasecmp(row->name, name) == 0 ||
         (dot && strcasecmp(dot + 1, name) == 0);
}

static Operators select_named(Arena *arena, Operators all, const char *name) {
  Operators named = {0};
  Texts names = {0};
  for (int i = 0; i < all.count; i++) {
    if (is_called(&all.at[i], name)) APPEND(arena, named, all.at[i]);
    if (!i || all.at[i].format != all.at[i - 1].format) APPEND(arena, names, all.at[i].format);
    APPEND(arena, names, all.at[i].name);
  }
  require(named.count, "there is no operator or format called '%s'%s", name, suggestion(arena, name, names));
  return named;
}

static void write_operators(json_object *object, const void *result) {
  const nf_operators *all = result;
  json_object *array = json_add_array(object, "operators");
  for (const nf_operator *row = all->operators; row < all->operators + all->count; row++) {
    json_object *item = json_add_object(array, NULL);
    json_add_text(item, "format", row->format);
    json_add_text(item, "name", row->name);
    json_add_flag(item, "read", row->is_read);
    json_add_flag(item, "run", row->is_run);
    json_add_flag(item, "write", row->is_written);
    json_add_text(item, "gap", row->gap);
    json_add_text(item, "signature", row->signature);
  }
}

typedef struct {
  const char *name, *operator_list;
} Request;

static void *list_operators(Arena *arena, const void *context) {
  const Request *request = context;
  Operators listed = list_all(arena, request->operator_list);
  if (request->name) listed = select_named(arena, listed, request->name);
  nf_operators *result = result_new(arena, sizeof *result, write_operators);
  *result = (nf_operators){listed.at, listed.count};
  return result;
}

nf_operators *nf_list_operators(const char *name, const char *operator_list, nf_error **error) {
  return guarded_result(list_operators, &(Request){name, operator_list}, error);
}

bool nf_format_at(int index, nf_format *format) {
  const Format *own = index >= 0 ? format_at(index) : NULL;
  if (own) *format = (nf_format){own->name, own->extension, own->folder_entries != NULL};
  return own;
}
