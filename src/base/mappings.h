// The pages of mapped files.
#pragma once

#include "base/text.h"

typedef struct {
  LIST(Slice) files;
} Mappings;

// The files of `least_size` or more that have been mapped for the life of `owner`.
Mappings mappings_of(Arena *arena, const Arena *owner, size_t least_size);

// Takes the pages of these bytes out of the process's memory, if they are in one of the files. They stay readable.
void drop_pages(const Mappings *mappings, Slice bytes);
