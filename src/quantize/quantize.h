// Quantisation on the IR. It leaves explicit conversions around float nodes; a target with integer kernels fuses them.
#pragma once

#include <math.h>

#include "ir/model.h"
#include "ops/compose.h"

typedef enum { WEIGHTS_HALF, WEIGHTS_LINEAR, WEIGHTS_PALETTE } WeightCoding;

typedef struct {
  float low, high;
} Range;

static inline Range covering_range(Range a, Range b) { return (Range){fminf(a.low, b.low), fmaxf(a.high, b.high)}; }

enum { CODE_TYPES = BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT16) }; // of activations

// What the user wants for one tensor.
typedef struct {
  bool has_range;
  Range range;
  DType dtype; // of its codes, or DTYPE_FLOAT32 for none; DTYPE_UNKNOWN leaves that to the scheme
} Wish;

// By the names of tensors.
typedef struct {
  Map own;
  const Map *further; // for names that `own` lacks; may be NULL
} Wishes;

// The name may be NULL.
Wish wish_for(const Wishes *wishes, const char *name);

typedef struct {
  const char *name;
  double error; // its root mean square, relative to that of what is rounded
} Loss;

typedef struct {
  // Where activations stay float
  WeightCoding coding;
  int bits;
  int block_size;     // along the axis that a layer sums over; 0 for none
  bool needs_blocks;  // for so few bits, so a weight that they do not suit gets 8
  bool rounds_inputs; // of layers, so that a runtime multiplies by the codes. With blocks it always may

  // Where they do not
  DType activations;
  bool has_integer_outputs;
  bool keeps_concat_ranges; // each part has its own scale, and is converted
  bool widens_concat_parts; // even those whose ranges training has simulated
  Wishes wishes;

  bool is_per_tensor; // no weight has a scale for each channel
  Map float_nodes;    // by the names of their origins or their results

  Map rounded_weights; // by a hash of the weight and of how it is rounded
  LIST(Loss) losses;   // filled in, for each weight and each rounding
} Scheme;

bool stays_float(const Scheme *scheme, const Node *node);
// Whether it is the graph's own, and not inside a branch or a loop.
static inline bool is_node_of(const Graph *graph, const Node *node) {
  return node->index <= graph->nodes.count && graph->nodes.at[node->index - 1] == node;
}

// ---- Weights

// The float32 constant that the value is, or is widened from; NULL if there is none.
Value *weight_constant(Builder *builder, Value *value);
bool is_weighted_layer(const Node *node);

// The axis of a layer's weight, or of a gather's table, that may have a scale for each position, or PER_TENSOR.
int scale_axis(const Scheme *scheme, const Node *layer);

// A weight is evaluated once, for all that is done with it. Free `scratch` afterwards.
typedef struct {
  Arena *scratch;
  Tensor reals;
  uint64_t fingerprint;
} Weight;

Weight open_weight(Arena *arena, const Value *constant);
Range weight_range(const Weight *weight);
Range range_of_constant(Arena *arena, const Value *constant);
// The axis is PER_TENSOR for one scale. `least_scales` may be NULL, or has one for each.
const Quantization *symmetric_quantization(Arena *arena, const Weight *weight, DType dtype, int axis,
                                           const float *least_scales);
// Layers that share a weight share its codes.
Value *weight_codes(Arena *arena, Scheme *scheme, const Weight *weight, DType dtype, const Quantization *quantization);
// Records how far `rounded`, which is computed from constants alone, is from the node's weight. Returns its numbers.
const float *record_weight_loss(Arena *arena, Scheme *scheme, const Node *node, const Weight *weight, Value *rounded);

// A lazy constant that picks from 2^bits numbers.
Value *palettized(Arena *arena, const Weight *weight, int bits);

const Graph *quantize_weights(Arena *arena, const Graph *graph, Scheme *scheme);

// ---- Activations

// What is known of a value, from calibration or from the user.
typedef struct {
  bool has_range;
  Range range;
  double size;                // the root mean square of its elements; 0 if unknown
  const float *channel_means; // in a layer's result: those of the layer's input; may be NULL
  bool is_given;              // the range is the user's
  DType dtype;                // if the user has chosen that of its codes
} Observation;

// For each of the graph's values, whether quantize_activations() could want its range.
const bool *values_to_observe(Arena *arena, const Graph *graph, const Scheme *scheme);
// Whether its result has the scale of its operands, as integer kernels for it demand.
bool shares_scale(const Node *node);
// The axis of a layer's input that it sums over, if its bias can be corrected; else -1.
int summed_axis(const Node *layer);

// What the codes can stand for, by their first scale.
Range codes_range(DType dtype, const Quantization *quantization);
// Zero is always a code.
const Quantization *quantization_for(Arena *arena, Range range, DType dtype);

// `observations` has one for each of the graph's values.
const Graph *quantize_activations(Arena *arena, const Entry *entry, Scheme *scheme, const Observation *observations);

// Gives the ranges that training has simulated as real conversions, and weights the ranges that are wished for.
const Graph *adopt_simulated_ranges(Arena *arena, const Graph *graph, const Scheme *scheme);
const Graph *drop_simulated_ranges(Arena *arena, const Graph *graph);

// There is a wish for each of the caller's inputs, and then for each output. A type of codes makes a float port those,
// and DTYPE_FLOAT32 makes a quantised one floats. A range says how an input is coded, or an output that has no codes.
void change_code_ports(Arena *arena, Entry *entry, const Wish *wishes, Texts *changes);

// ---- The way back

// Computes in float32 from float32 weights. It removes the rounding and keeps the saturation, which may be a ReLU.
const Graph *dequantize_graph(Arena *arena, const Graph *graph);
