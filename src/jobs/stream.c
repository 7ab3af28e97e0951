#include "jobs/stream.h"

void require_other_file(Arena *arena, const char *path, const Source *model) {
  if (model->side_files->are_all) return;
  bool is_own = is_same_file(path, model->path);
  for (int i = 0; i < model->side_files->list.count; i++)
    is_own |= is_same_file(path, path_beside(arena, model->path, model->side_files->list.at[i].name));
  if (is_own) fail_as(FAILURE_USAGE, "'%s' is the model's own file, so it is not written over", path);
}

Stream stream_open(Arena *arena, const nf_output *output, const Source *model) {
  if (!output || (!output->path && !output->write)) fail_as(FAILURE_USAGE, "the output needs a path or a function");
  if (!output->path) return (Stream){output};
  require_other_file(arena, output->path, model);
  return (Stream){output, output_open(arena, output->path)};
}

void stream_write(void *stream, Slice text) {
  const Stream *own = stream;
  if (own->file) {
    output_write(own->file, text.data, text.size);
  } else if (text.size && !own->output->write(own->output->context, text.data, text.size)) {
    fail_as(FAILURE_CANCELLED, "cancelled");
  }
}

void stream_close(Stream *stream) {
  if (stream->file) output_commit(stream->file);
}
