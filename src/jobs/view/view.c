#include "jobs/view/view.h"

#include "jobs/result.h"
#include "jobs/stream.h"

typedef struct {
  const nf_model *model;
  nf_view_options options;
  const nf_output *output;
} Request;

static const char *name_of(Arena *arena, const nf_model *model) {
  const char *path = model->source.path;
  return file_name(model->format->folder_entries ? folder_of(arena, path) : path);
}

static void make_view(Arena *arena, const void *context) {
  const Request *request = context;
  nf_view_options options = request->options;
  if (options.against && !options.color_by) options.color_by = "error";
  if (options.target && !options.color_by) options.color_by = "blockers";
  Stream stream = stream_open(arena, request->output, &request->model->source);
  View view = {arena, request->model, &options, name_of(arena, request->model), outline_new(arena, request->model)};
  view.overlays = make_overlays(arena, view.model, view.outline, &options);
  for (int i = 0; i < view.overlays.count && options.color_by; i++) {
    if (text_equals(view.overlays.at[i].name, options.color_by)) view.shown = &view.overlays.at[i];
  }
  Buffer text = {.arena = arena};
  (options.as_dot ? write_dot : options.as_svg ? write_svg : write_page)(&view, &text);
  stream_write(&stream, (Slice){text.data, text.size});
  stream_close(&stream);
}

bool nf_view(const nf_model *model, const nf_view_options *options, const nf_output *output, nf_error **error) {
  return guarded_job(make_view, &(Request){model, options ? *options : (nf_view_options){0}, output}, error);
}
