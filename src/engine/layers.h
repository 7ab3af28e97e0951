// A convolution, product or pooling, with the nodes around it that its kernel does too.
#pragma once

#include "engine/packing.h"

typedef struct {
  const Node *node;
  Slot *x, *y;
  Slot *bias, *residual; // may be NULL
  int64_t channels;      // of the result
  Weights weights;       // have a quantisation exactly if the sums are integers
  Tail tail;             // without what the slots give; its offsets are only the bias so far
  // Of integer sums: x's zero point as it is stored, and as the kernels see it once they have flipped its bits.
  int32_t stored_zero_point, zero_point;
  uint32_t flips;
  Slot *computed_zero_point; // a float to add to both; may be NULL
} Layer;

static inline bool sums_codes(const Layer *layer) { return layer->weights.quantization; }

// Sets the tail for a part of the result that starts at this element and channel.
static inline void aim_tail(Tail *tail, const Layer *layer, int worker, int64_t offset, int64_t channel) {
  *tail = layer->tail;
  tail->y = (char *)slot_data(layer->y, worker) + offset * (tail->rounds ? 1 : (int64_t)sizeof(float));
  if (layer->bias) tail->bias = slot_data(layer->bias, worker);
  if (layer->residual) tail->residual = (const float *)slot_data(layer->residual, worker) + offset;
  if (tail->bias) tail->bias += channel;
  if (tail->slopes) tail->slopes += channel;
  if (tail->factors) tail->factors += channel;
  if (tail->offsets) tail->offsets += channel;
}

// Declares the operands but x. An item has this many elements of the result; 0 if they lie anywhere.
void bind_layer(Step *step, const Layer *layer, int64_t item_elements);
// Of spatial axis number `index`.
WindowAxis window_axis(const Layer *layer, int index);
// For items that each have `rows` rows of a result whose input has two spatial axes.
Reach window_reach(const Slot *x, const WindowAxis *down, int64_t rows);

void add_product(Plan *plan, Layer *layer);    // steps_gemm.c
bool add_winograd(Plan *plan, Layer *layer);   // steps_winograd.c: if that is the faster way
bool add_compressed(Plan *plan, Layer *layer); // steps_compressed.c: likewise
void add_window(Plan *plan, Layer *layer);     // steps_windows.c
