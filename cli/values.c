#include "values.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "terminal.h"

enum { CHANNELS = 3 };

const char *parse_flag(char *text, void *field) {
  *(bool *)field = true;
  return NULL;
}

const char *parse_text(char *text, void *field) {
  *(const char **)field = text;
  return *text ? NULL : "a value";
}

static bool read_integer(const char *text, int64_t lowest, int64_t highest, int64_t *number) {
  char *end = NULL;
  errno = 0;
  *number = strtoll(text, &end, 10);
  return end != text && !*end && !errno && *number >= lowest && *number <= highest;
}

const char *parse_positive(char *text, void *field) {
  int64_t number = 0;
  if (!read_integer(text, 1, INT_MAX, &number)) return "a whole number from 1";
  *(int *)field = (int)number;
  return NULL;
}

const char *parse_positive_real(char *text, void *field) {
  char *end = NULL;
  double number = *(double *)field = strtod(text, &end);
  return !*end && isfinite(number) && number > 0 ? NULL : "a number above 0";
}

const char *parse_seed(char *text, void *field) {
  char *end = NULL;
  long long number = *(int64_t *)field = strtoll(text, &end, 10);
  return *text && !*end && number >= 0 && number <= INT32_MAX ? NULL : "a whole number from 0 to 2147483647";
}

// Cuts "[NAME=]VALUE" at the last '='. Returns the value.
static char *take_name(char *text, const char **name) {
  char *equals = strrchr(text, '=');
  if (!equals) return text;
  *equals = '\0';
  *name = text;
  return equals + 1;
}

const char *parse_picture(char *text, void *field) {
  static const char *const names[] = {[NF_PICTURE_GRAY] = "gray", [NF_PICTURE_RGB] = "rgb", [NF_PICTURE_BGR] = "bgr"};
  nf_picture_input picture = {.kind = NF_PICTURE_GRAY};
  const char *kind = take_name(text, &picture.name);
  while (picture.kind < COUNT_OF(names) && strcmp(kind, names[picture.kind]) != 0) picture.kind++;
  if (picture.kind == COUNT_OF(names)) return "gray, rgb or bgr";
  Pictures *pictures = field;
  pictures->at = with_room_for_one(pictures->at, pictures->count, sizeof *pictures->at);
  pictures->at[pictures->count++] = picture;
  return NULL;
}

const char *parse_dtype(char *text, void *field) {
  for (nf_dtype dtype = NF_BOOL; nf_dtype_name(dtype); dtype++) {
    if (strcmp(text, nf_dtype_name(dtype)) != 0) continue;
    *(nf_dtype *)field = dtype;
    return NULL;
  }
  return "an element type, such as int8";
}

const char *parse_range_rule(char *text, void *field) {
  bool clips = *(bool *)field = strcmp(text, "least-error") == 0;
  return clips || strcmp(text, "min-max") == 0 ? NULL : "min-max or least-error";
}

const char *parse_block_size(char *text, void *field) {
  int64_t number = 0;
  if (!read_integer(text, 0, INT_MAX, &number)) return "a whole number";
  *(int *)field = number ? (int)number : -1;
  return NULL;
}

const char *parse_layout(char *text, void *field) {
  static const char *const names[] = {[NF_LAYOUT_KEEP] = "keep", [NF_LAYOUT_NHWC] = "nhwc", [NF_LAYOUT_NCHW] = "nchw"};
  for (int layout = 0; layout < COUNT_OF(names); layout++) {
    if (strcmp(text, names[layout]) != 0) continue;
    *(nf_layout *)field = (nf_layout)layout;
    return NULL;
  }
  return "keep, nhwc or nchw";
}

void words_append(Words *words, const char *word) {
  words->at = with_room_for_one(words->at, words->count, sizeof *words->at);
  words->at[words->count++] = word;
}

const char *parse_word(char *text, void *field) {
  words_append(field, text);
  return *text ? NULL : "a value";
}

const char *parse_names(char *text, void *field) {
  while (text) {
    if (parse_word(strsep(&text, ","), field)) return "names with commas between them";
  }
  return NULL;
}

// A number, or a range as in "64..512" or "64..".
static bool read_size(char *text, int64_t *size, int64_t *up_to) {
  char *dots = strstr(text, "..");
  if (!dots) return read_integer(text, -1, INT64_MAX, size);
  *dots = '\0';
  *up_to = -1;
  return read_integer(text, 1, INT64_MAX, size) && (!dots[2] || read_integer(dots + 2, *size, INT64_MAX, up_to));
}

const char *parse_shape(char *text, void *field) {
  nf_shape shape = {0};
  text = take_name(text, &shape.name);
  if (shape.name && !*text) text = NULL; // no sizes make a scalar
  for (; text; shape.rank++) {
    if (shape.rank == NF_MAX_RANK) return "at most 8 sizes";
    if (!read_size(strsep(&text, ","), &shape.sizes[shape.rank], &shape.up_to[shape.rank]))
      return "sizes as in NAME=1,3,224,224";
  }
  Shapes *shapes = field;
  shapes->at = with_room_for_one(shapes->at, shapes->count, sizeof *shapes->at);
  shapes->at[shapes->count++] = shape;
  return NULL;
}

const char *parse_means(char *text, void *field) {
  const char *expected = "one number, or three with commas between them";
  float *numbers = field;
  int count = 0;
  for (; text && count < CHANNELS; count++) {
    const char *item = strsep(&text, ",");
    char *end = NULL;
    numbers[count] = strtof(item, &end);
    if (end == item || *end || !isfinite(numbers[count])) return expected;
  }
  if (count == 1) numbers[1] = numbers[2] = numbers[0];
  return text || count == 2 ? expected : NULL;
}

const char *parse_deviations(char *text, void *field) {
  const char *expected = parse_means(text, field);
  const float *numbers = field;
  for (int i = 0; i < CHANNELS && !expected; i++) {
    if (numbers[i] == 0) expected = "numbers other than 0";
  }
  return expected;
}
