// How nodes become steps. Nodes are prepared from the last to the first, and only if a result of theirs is wanted, so a
// step absorbs the nodes before its own simply by reading what those would have read.
#pragma once

#include "engine/plan.h"

// Each returns whether it has added the steps for the node, which has work.
bool prepare_layer(Plan *plan, const Node *node);     // layers.c: a convolution, product or pooling, or its tail's end
bool prepare_pointwise(Plan *plan, const Node *node); // steps_pointwise.c
bool prepare_copy(Plan *plan, const Node *node);      // steps_copy.c
bool prepare_rows(Plan *plan, const Node *node);      // steps_rows.c
bool prepare_resize(Plan *plan, const Node *node);    // steps_windows.c
bool prepare_recurrent(Plan *plan, const Node *node); // steps_sequences.c
bool prepare_fourier(Plan *plan, const Node *node);
bool prepare_forest(Plan *plan, const Node *node);       // steps_forest.c
bool prepare_wide_product(Plan *plan, const Node *node); // steps_wide.c: for prepare_layer()

// steps_pointwise.c: from float32 to any integers, or from bytes to wider ones.
void add_cast(Plan *plan, Slot *y, Slot *x);

// steps_dynamic.c: any node that has a reference kernel, control flow, and shapes that depend on data.
void prepare_reference(Plan *plan, const Node *node);
void prepare_dynamic(Plan *plan, const Node *node);

// Whether the functions above take the node, which is static and, but for codes and forests, on float32.
bool runs_on_codes(const Node *node);
bool runs_as_rows(const Node *node);
bool runs_as_recurrent(const Node *node);
bool runs_as_forest(const Node *node);
bool resizes_image(const Node *node);

// steps_wide.c: a product of float64, int32 or int64; and a product with no transposition and no bias.
bool is_wide_product(const Node *node);
bool is_plain_product(const Node *node);

// rewrites.c: forms that only the engine wants.
Value *convolve_by_phases(Builder *builder, const Node *node);
Value *pool_in_two_steps(Builder *builder, const Node *node);
Value *normalize_in_passes(Builder *builder, const Node *node);
