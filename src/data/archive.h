// Zip archives.
#pragma once

#include "base/text.h"

// The first list of labels among the files of an archive that may follow other bytes, one label a line; or NULL.
const char *archive_labels(Arena *arena, Slice archive);
