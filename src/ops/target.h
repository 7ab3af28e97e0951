// A target, be it a format or the engine, is a predicate on nodes. Where it objects, it names a remedy, and the
// legaliser applies that and asks again.
#pragma once

#include "ops/operator.h"

typedef enum {
  ACCEPTED,
  NO_REMEDY,
  DECOMPOSE,        // by the operator's own decomposition
  DEQUANTIZE,       // compute in float, between explicit conversions
  SUM_CODES,        // the same for a layer, but summing whole numbers and scaling once, as integer runtimes do
  COMPUTE_AS,       // in the verdict's type, between casts
  PARAMETERS_AS,    // shapes and indices in the verdict's type
  WRAP_INDICES,     // make negative indices count from the front
  LOWER_RANK,       // merge axes that stay together
  EQUAL_RANKS,      // give each operand the result's rank
  AXIS_LAST,        // work along the last axis
  SWITCH_LAYOUT,    // put the channels where the target has them
  ADD_SPATIAL_AXIS, // one spatial axis becomes two
  EXPLICIT_PADDING, // pad in a node of its own
  UNDILATE,         // spread the filter, or pool by slices
  SPLIT_GROUPS,     // one convolution for each group
  SWAP_FILTER,      // exchange the filter's channel axes
  ADD_BIAS,         // of zeros
  ADD_RESULT_SHAPE, // as a transposed convolution's fourth operand
  PIXEL_MAJOR,      // reorder the channels before depth-to-space
  DENSE_FORM,       // a product with a weight of [outputs, inputs]
  LITERAL_SHAPE,    // a reshape or expansion that takes no size from its input
  ALL_AXES,         // a slice or resize that lists every axis, in order
  RESIZE_TO_SIZES,  // by the coordinates and rounding of the verdict's attributes
  REWRITE,          // by the verdict's own function, for a form that only this target has
  REMEDY_COUNT,
} Remedy;

typedef struct {
  Remedy remedy;
  const char *reason; // shown if there is no remedy, or if it does not apply
  DType dtype;
  const Attributes *attributes;
  Value *(*rewrite)(Builder *builder, const Node *node); // may return NULL
  bool is_wish;                                          // the node stays as it is if the remedy does not apply
} Verdict;

typedef struct Target Target;
struct Target {
  const char *name;
  Verdict (*judge)(const Target *target, const Node *node);
  bool channels_last;
  bool computes_on_codes; // has quantised operators, and quantised inputs and outputs
  int version;            // of the format, as far as the predicate cares
  const void *context;
};

#define ACCEPT ((Verdict){ACCEPTED})
#define OBJECT(remedy, ...) ((Verdict){remedy, __VA_ARGS__})

// Objects unless the node's data is of one of the types, and proposes the nearest of them.
Verdict judge_data_type(const Node *node, unsigned types);
// Objects unless each of the listed operands that the node has is of this type.
Verdict judge_parameter_types(const Node *node, unsigned operands, DType dtype);
// Whether it is a convolution or a product, of known rank.
bool node_is_layer(const Node *node);
// Whether the node is a convolution or a product on 8-bit codes that an integer kernel can run: one scale for the
// input and the result, a scale for each result channel at most in the weight, and the products' scale in the bias.
bool layer_sums_codes(const Node *node);
// The same, or with int16 in place of the 8-bit input and result, and then an int64 bias.
bool layer_has_integer_form(const Node *node);
// A constant bias as whole steps of the products that it is added to; NULL if it does not fit. Clears `is_exact` if
// that rounds it.
Value *quantized_bias(Arena *arena, const Value *bias, const Value *x, const Value *weight, bool *is_exact);
// The axis of a layer's weight that runs over the result's channels; -1 if no single one does.
int weight_channel_axis(const Node *layer);
int result_channel_axis(const Node *layer);

// Whether all its inputs and outputs are of these types.
bool node_has_only(const Node *node, unsigned types);
bool node_is_ranked(const Node *node);
