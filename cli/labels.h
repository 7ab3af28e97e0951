// The names of a classifier's classes.
#pragma once

#include "command.h"

// One label a line. Exits if the file cannot be read, or has none.
Words labels_read(const char *path);
void labels_free(Words labels);
