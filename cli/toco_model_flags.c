// From the lists of a toco command line to the text of a ModelFlags, which the library reads.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "terminal.h"
#include "toco.h"

bool is_on(const char *flag) { return flag && strcmp(flag, "true") == 0; }

double toco_number(const char *flag, const char *text) {
  char *end = NULL;
  double number = strtod(text, &end);
  if (end == text || *end || !isfinite(number)) exit_with(EXIT_USAGE, "--%s needs a number, not '%s'", flag, text);
  return number;
}

// Cuts the text up. The items have no spaces around them.
static char *take_item(char **rest, const char *separators) {
  char *item = strsep(rest, separators);
  item += strspn(item, " ");
  for (char *end = strchr(item, '\0'); end > item && end[-1] == ' ';) *--end = '\0';
  return item;
}

static int count_items(const char *list, char separator) {
  int count = list != NULL;
  for (; list && *list; list++) count += *list == separator;
  return count;
}

static void put_name(FILE *text, const char *field, const char *name) {
  fprintf(text, "%s: \"", field);
  for (; *name; name++) fprintf(text, isalnum((unsigned char)*name) ? "%c" : "\\%03o", (unsigned char)*name);
  fputs("\" ", text);
}

static void put_integer(FILE *text, const char *field, const char *flag, const char *item) {
  double number = toco_number(flag, item);
  if (number != floor(number) || fabs(number) > INT32_MAX)
    exit_with(EXIT_USAGE, "--%s needs a whole number, not '%s'", flag, item);
  fprintf(text, "%s: %.0f ", field, number);
}

// ---- Inputs

static void require_item_for_each(const char *flag, const char *list, char separator, int input_count) {
  int count = count_items(list, separator);
  if (list && count != input_count)
    exit_with(EXIT_USAGE, "--%s has %d item%s, but --input_arrays has %d; they are separated by '%c'", flag, count,
              plural(count), input_count, separator);
}

// No sizes make a scalar.
static void put_shape(FILE *text, char *sizes) {
  fputs("shape { ", text);
  for (char *rest = *sizes ? sizes : NULL; rest;) {
    const char *size = take_item(&rest, ",");
    bool is_free = strcmp(size, "None") == 0 || strcmp(size, "?") == 0;
    put_integer(text, "dims", "input_shapes", is_free ? "-1" : size);
  }
  fputs("} ", text);
}

static void put_data_type(FILE *text, const char *name) {
  fputs("data_type: ", text);
  for (const char *at = name; *at || at == name; at++) {
    if (!isalnum((unsigned char)*at) && *at != '_') exit_with(EXIT_USAGE, "'%s' is not a data type", name);
    fputc(toupper((unsigned char)*at), text);
  }
}

static void put_inputs(FILE *text, TocoFlags rest) {
  int count = count_items(rest.input_arrays, ',');
  require_item_for_each("input_shapes", rest.input_shapes, ':', count);
  require_item_for_each("mean_values", rest.mean_values, ',', count);
  require_item_for_each("std_values", rest.std_values, ',', count);
  require_item_for_each("input_data_types", rest.input_data_types, ',', count);
  while (rest.input_arrays) {
    fputs("input_arrays { ", text);
    put_name(text, "name", take_item(&rest.input_arrays, ","));
    if (rest.input_shapes) put_shape(text, take_item(&rest.input_shapes, ":"));
    if (rest.mean_values)
      fprintf(text, "mean_value: %.9g ", toco_number("mean_values", take_item(&rest.mean_values, ",")));
    if (rest.std_values) fprintf(text, "std_value: %.9g ", toco_number("std_values", take_item(&rest.std_values, ",")));
    if (rest.input_data_types) put_data_type(text, take_item(&rest.input_data_types, ","));
    fputs("} ", text);
  }
}

// ---- Lists such as {key:value,key:value},{key:value}

static void put_record(FILE *text, const char *flag, char *pairs) {
  fprintf(text, "%s { ", flag);
  while (pairs) {
    char *value = take_item(&pairs, ",");
    const char *key = take_item(&value, ":");
    if (!value || !*key || key[strspn(key, "abcdefghijklmnopqrstuvwxyz_")])
      exit_with(EXIT_USAGE, "--%s needs pairs such as key:value, not '%s'", flag, key);
    value = take_item(&value, "");
    if (strstr(key, "_array") || strcmp(key, "count_type") == 0) {
      put_name(text, key, value);
    } else {
      put_integer(text, key, flag, strcmp(value, "true") == 0 ? "1" : strcmp(value, "false") == 0 ? "0" : value);
    }
  }
  fputs("} ", text);
}

static void put_records(FILE *text, const char *flag, char *list) {
  while (list && *(list += strspn(list, " ,"))) {
    char *end = strchr(list, '}');
    if (*list != '{' || !end)
      exit_with(EXIT_USAGE, "--%s needs a list such as '{key:value,key:value},{key:value}', in quotes", flag);
    *end = '\0';
    put_record(text, flag, list + 1);
    list = end + 1;
  }
}

static void put_switch(FILE *text, const char *field, const char *flag) {
  if (flag) fprintf(text, "%s: %s ", field, flag);
}

char *spell_model_flags(const TocoFlags *flags) {
  char *result = NULL;
  size_t size = 0;
  FILE *text = allocated(open_memstream(&result, &size));
  put_inputs(text, *flags);
  for (char *rest = flags->output_arrays; rest;) put_name(text, "output_arrays", take_item(&rest, ","));
  put_records(text, "rnn_states", flags->rnn_states);
  put_records(text, "model_checks", flags->model_checks);
  put_switch(text, "variable_batch", flags->variable_batch);
  put_switch(text, "allow_nonexistent_arrays", flags->allow_nonexistent_arrays);
  put_switch(text, "allow_nonascii_arrays", flags->allow_nonascii_arrays);
  put_switch(text, "change_concat_input_ranges", flags->change_concat_input_ranges);
  return allocated(fclose(text) == 0 ? result : NULL);
}
