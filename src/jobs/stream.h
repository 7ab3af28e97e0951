// Text that a verb writes to a file or hands to the caller's function.
#pragma once

#include "base/system.h"
#include "jobs/handles.h"

typedef struct {
  const nf_output *output;
  OutputFile *file;
} Stream;

// Fails if writing to the path would destroy one of the model's files.
void require_other_file(Arena *arena, const char *path, const Source *model);

Stream stream_open(Arena *arena, const nf_output *output, const Source *model);
void stream_write(void *stream, Slice text);
void stream_close(Stream *stream);
