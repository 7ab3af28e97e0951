// Colourings of the boxes by a number that each layer has.
#pragma once

#include "jobs/view/drawing.h"

enum { HEAT_LEVELS = 6 }; // graph.css has a class for each

typedef struct {
  const char *name, *legend;
  double *values; // by a layer's index; NaN for none
  bool adds_up;   // a box that holds layers shows their sum; else the largest
  const char *(*spell)(Arena *arena, double value);
  // From 0 to 1. `largest` is among the boxes of one drawing, or among all layers if that is more.
  double (*heat)(double value, double largest);
  double largest; // among the layers
} Overlay;

typedef LIST(Overlay) Overlays;

// Those that the model and the options have something for. Fails if `color_by` is not among them.
Overlays make_overlays(Arena *arena, const nf_model *model, const Outline *outline, const nf_view_options *options);

typedef struct {
  const char *text; // NULL if the overlay has nothing for the box
  int heat;         // below HEAT_LEVELS
} Mark;

// One for each of the drawing's boxes.
const Mark *mark_boxes(Arena *arena, const Overlay *overlay, const Drawing *drawing);
