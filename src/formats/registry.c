#include <stdio.h>
#include <strings.h>

#include "base/numbers.h"
#include "formats/format.h"
#include "formats/impostors.h"
#include "wire/spelling.h"

extern const Format onnx_format, onnx_text_format, onnx_json_format, tflite_format, text_format;
extern const Format tflite_json_format, circle_format, circle_json_format;
extern const Format graphdef_format, graphdef_text_format, graphdef_json_format, savedmodel_format,
    savedmodel_text_format;
extern const Format mlmodel_format, mlpackage_format;
extern const Format oplist_format, oplist_text_format, oplist_json_format;

// A build may leave families out.
static const Format *const formats[] = {
#ifndef WITHOUT_ONNX
    &onnx_format,     &onnx_text_format,     &onnx_json_format,
#endif
#ifndef WITHOUT_TFLITE
    &tflite_format,   &tflite_json_format,   &circle_format,        &circle_json_format,
#endif
#ifndef WITHOUT_COREML
    &mlmodel_format,  &mlpackage_format,
#endif
#ifndef WITHOUT_TENSORFLOW
    &graphdef_format, &graphdef_text_format, &graphdef_json_format, &savedmodel_format,  &savedmodel_text_format,
    &oplist_format,   &oplist_text_format,   &oplist_json_format,
#endif
    &text_format};

typedef struct {
  char text[256];
} FormatList;

// Those of models, each in its first form.
static FormatList list_formats(void) {
  FormatList list = {""};
  for (int i = 0; i < COUNT_OF(formats); i++) {
    size_t size = strlen(list.text);
    if (formats[i]->read && !strchr(formats[i]->name, '-'))
      snprintf(list.text + size, sizeof list.text - size, "%s%s", size ? ", " : "", formats[i]->name);
  }
  return list;
}

#define PICKLE "a Python pickle, such as a PyTorch checkpoint; export the model with torch.onnx.export"
const Format *format_at(int index) { return index < COUNT_OF(formats) ? formats[index] : NULL; }

// Such as what a server sends in place of a file that it lacks.
static bool is_brief_text(Slice bytes) {
  enum { LONGEST = 100 };
  for (size_t i = 0; i < bytes.size; i++) {
    if (i == LONGEST || ((bytes.data[i] < ' ' || bytes.data[i] > '~') && bytes.data[i] != '\n')) return false;
  }
  return true;
}

const Format *format_of_content(const Source *source) {
  const Format *best = NULL;
  int best_score = 0;
  for (int i = 0; i < COUNT_OF(formats); i++) {
    int score = formats[i]->probe(source->bytes);
    if (score <= best_score) continue;
    best = formats[i];
    best_score = score;
  }
  const char *impostor = best_score < SURE ? describe_impostor(source->bytes) : NULL;
  require(!impostor, "'%s' is %s", source->path, impostor);
  require(best || !is_brief_text(source->bytes), "'%s' is not a model, but the text '%.*s'", source->path,
          (int)source->bytes.size, source->bytes.data);
  require(best, "'%s' is in none of the formats that nnferry reads (%s), or is truncated", source->path,
          list_formats().text);
  return best;
}

const Format *format_named(const char *name) {
  for (int i = 0; i < COUNT_OF(formats); i++) {
    if (strcasecmp(formats[i]->name, name) == 0) return formats[i];
  }
  fail_as(FAILURE_USAGE, "there is no format called '%s'; the formats are %s", name, list_formats().text);
}

static bool has_extension(const Format *format, const char *extension) {
  for (int i = 0; i < COUNT_OF(format->other_extensions) && format->other_extensions[i]; i++) {
    if (strcasecmp(format->other_extensions[i], extension) == 0) return true;
  }
  return strcasecmp(format->extension, extension) == 0;
}

typedef enum { NO_MATCH, LAST_PART_MATCHES, MATCHES_AS_SOURCE, BOTH_PARTS_MATCH } Match;

// An extension may have two parts, as in "model.circle.json".
static Match match_path(const char *path, const Format *format, const Format *source) {
  const char *extension = file_extension(path);
  const char *inner_dot = strrchr(format->extension, '.');
  if (!has_extension(format, extension) && !(inner_dot && strcasecmp(inner_dot + 1, extension) == 0)) return NO_MATCH;
  const char *ending = path + max64((int64_t)strlen(path) - (int64_t)strlen(format->extension) - 1, 0);
  if (inner_dot && *ending == '.' && strcasecmp(ending + 1, format->extension) == 0) return BOTH_PARTS_MATCH;
  return format->inspector && format->inspector == source->inspector ? MATCHES_AS_SOURCE : LAST_PART_MATCHES;
}

// By its extension "saved_model.pb" is a GraphDef, which would ruin the SavedModel that it is part of.
static void require_no_main_file(const char *path) {
  for (int i = 0; i < COUNT_OF(formats); i++) {
    if (formats[i]->folder_entries && text_equals(file_name(path), formats[i]->folder_entries[0]))
      fail_as(FAILURE_USAGE, "'%s' is only a part of a model; name its folder, with --to %s", path, formats[i]->name);
  }
}

const Format *format_of_path(const char *path, const Format *source) {
  require_no_main_file(path);
  const Format *best = formats[0];
  for (int i = 1; i < COUNT_OF(formats); i++) {
    if (match_path(path, formats[i], source) > match_path(path, best, source)) best = formats[i];
  }
  if (match_path(path, best, source)) return best;
  fail_as(FAILURE_USAGE, "the extension of '%s' names no format; choose one with --to: %s", path, list_formats().text);
}

typedef struct {
  Arena *arena;
  const Format *format;
  const Source *source;
  Model *model;
} Reading;

static void read_file(void *context) {
  const Reading *reading = context;
  reading->format->read(reading->arena, reading->source, reading->model);
}

Model *read_model(Arena *arena, const Source *source) {
  const Format *format = format_of_content(source);
  require(format->read, "'%s' is not a model, but a file in the format %s", source->path, format->name);
  Model *model = NEW(arena, Model);
  model->format = format->name;
  const char *place = format_text(arena, "'%s'", source->path);
  Failure *failure = attempt(read_file, &(Reading){arena, format, source, model});
  if (failure) raise_failure(failure_prefix(failure, place));
  require(!source->signature || text_equals(model->entries.at[0].name, source->signature),
          "the model has no signature called '%s'", source->signature);
  return model;
}
