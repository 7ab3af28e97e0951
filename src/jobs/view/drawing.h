// A sheet, or one of its name scopes, as boxes and links in their places. The page and the picture both show these.
#pragma once

#include "jobs/inspect/outline.h"
#include "jobs/view/layout.h"

enum { ROW_GAP = 38 };

typedef struct Drawing Drawing;

typedef struct {
  const char *style;            // a class in graph.css
  const char *title, *subtitle; // short enough to fit; the subtitle may be empty
  const Layer *layer;           // NULL for a scope, and for a port
  const Wire *wire;             // of a port: a tensor that crosses the border of the scope
  const char *scope;            // its whole name, if the box is a scope
  int width, height;
  LIST(Drawing *) panes; // what it opens to
} Box;

typedef struct {
  const Wire *wire;
  const char *label;    // empty if another link from its box says the same
  int label_x, label_y; // from where the link starts. A label on the left ends there
} Link;

// Each box has a slot of the layout, and each link a route, at its own position.
struct Drawing {
  int index; // among all that were made
  const char *name;
  LIST(Box) boxes;
  LIST(Link) links;
  Layout layout;
};

typedef struct {
  Arena *arena;
  LIST(Drawing *) all;
  int scope_count;
} Drawings;

Drawing *draw_sheet(Drawings *drawings, const Sheet *sheet, bool groups_scopes);
