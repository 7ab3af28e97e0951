// The forms of a view.
#pragma once

#include "jobs/view/overlays.h"

typedef struct {
  Arena *arena;
  const nf_model *model;
  const nf_view_options *options;
  const char *name; // of the model's file or folder
  const Outline *outline;
  Overlays overlays;
  const Overlay *shown; // at first; may be NULL
} View;

void write_page(const View *view, Buffer *text);
void write_svg(const View *view, Buffer *text);
void write_dot(const View *view, Buffer *text);

// The files in page/, which the build turns into text.
extern const char view_graph_css[], view_page_css[], view_body_html[], view_geometry_js[], view_stage_js[],
    view_panel_js[], view_main_js[];
