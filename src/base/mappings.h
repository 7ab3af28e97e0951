// Which pages are in memory. Nothing here changes what any byte reads as.
#pragma once

#include "base/text.h"

typedef struct {
  LIST(Slice) files;
} Mappings;

// The files of `least_size` or more that have been mapped for the life of `owner`.
Mappings mappings_of(Arena *arena, const Arena *owner, size_t least_size);

// Takes the pages of these bytes out of the process's memory, if they are in one of the files. They stay readable.
void drop_pages(const Mappings *mappings, Slice bytes);

// For memory that is about to be filled: one system call takes less time than a fault for each page.
void prepare_pages(void *memory, size_t size);
