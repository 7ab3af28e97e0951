#include "labels.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "terminal.h"

static char *without_trailing_space(const char *line) {
  size_t length = strlen(line);
  while (length > 0 && isspace((unsigned char)line[length - 1])) length--;
  return allocated(strndup(line, length));
}

Words labels_read(const char *path) {
  FILE *file = fopen(path, "r");
  if (!file) exit_with(EXIT_FAILED, "cannot open '%s': %s", path, strerror(errno));
  Words labels = {0};
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, file) >= 0) words_append(&labels, without_trailing_space(line));
  if (!feof(file)) exit_with(EXIT_FAILED, "cannot read '%s': %s", path, strerror(errno));
  free(line);
  fclose(file);

  while (labels.count > 0 && !*labels.at[labels.count - 1]) free((char *)labels.at[--labels.count]);
  if (labels.count == 0) exit_with(EXIT_FAILED, "'%s' has no labels", path);
  return labels;
}

void labels_free(Words labels) {
  for (int i = 0; i < labels.count; i++) free((char *)labels.at[i]);
  free(labels.at);
}
