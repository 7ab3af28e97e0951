// What the legaliser does about a target's objections. Each returns the node's replacement, or NULL if it has none.
#pragma once

#include "ops/compose.h"
#include "ops/target.h"

typedef struct {
  Builder *builder;
  const Node *node;
  const Target *target;
  Verdict verdict;
} Objection;

// remedies_operands.c
Value *remedy_dequantize(const Objection *objection);
Value *remedy_sum_codes(const Objection *objection);
Value *remedy_compute_as(const Objection *objection);
Value *remedy_parameters_as(const Objection *objection);
Value *remedy_wrap_indices(const Objection *objection);
Value *remedy_add_bias(const Objection *objection);
Value *remedy_dense_form(const Objection *objection);

// remedies_rank.c
Value *remedy_lower_rank(const Objection *objection);

// remedies_shapes.c
Value *remedy_equal_ranks(const Objection *objection);
Value *remedy_axis_last(const Objection *objection);
Value *remedy_literal_shape(const Objection *objection);
Value *remedy_all_axes(const Objection *objection);
Value *remedy_resize_to_sizes(const Objection *objection);
Value *remedy_pixel_major(const Objection *objection);

// remedies_windows.c
Value *remedy_switch_layout(const Objection *objection);
Value *remedy_add_spatial_axis(const Objection *objection);
Value *remedy_explicit_padding(const Objection *objection);
Value *remedy_undilate(const Objection *objection);
Value *remedy_split_groups(const Objection *objection);
Value *remedy_swap_filter(const Objection *objection);
Value *remedy_add_result_shape(const Objection *objection);
