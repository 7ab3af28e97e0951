// Files that people take for models.
#pragma once

#include "base/text.h"

// What the file is and what to do about it, to follow "'name' is"; NULL if it is none of them.
const char *describe_impostor(Slice bytes);

// Fails if the bytes only stand in for a file that has not been downloaded.
void require_fetched(const char *name, Slice bytes);
