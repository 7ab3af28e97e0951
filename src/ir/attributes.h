// One record holds the attributes of every operator. Zero is always the default, so a node lists only what it uses.
#pragma once

#include "ir/type.h"

enum { MAX_SPATIAL_RANK = 3 };
typedef int32_t Spatial[MAX_SPATIAL_RANK];

typedef enum { PADDING_EXPLICIT, PADDING_SAME_UPPER, PADDING_SAME_LOWER } Padding; // upper: the odd one goes last
typedef enum { FILL_CONSTANT, FILL_REFLECT, FILL_SYMMETRIC, FILL_EDGE, FILL_WRAP } Fill;
typedef enum { SAMPLE_NEAREST, SAMPLE_LINEAR } Sampling;
typedef enum { HALF_PIXEL, PYTORCH_HALF_PIXEL, ALIGN_CORNERS, ASYMMETRIC, TF_HALF_PIXEL } Coordinates;
typedef enum { ROUND_HALF_DOWN, ROUND_HALF_UP, ROUND_DOWN, ROUND_UP } Rounding;
typedef enum { COMBINE_ADD, COMBINE_MUL, COMBINE_MIN, COMBINE_MAX, COMBINER_COUNT } Combiner;
typedef enum { FORWARD, BACKWARD, BIDIRECTIONAL } Direction;

// X(C type, name, kind in the text form, the names of its choices)
#define ATTRIBUTE_FIELDS(X)                                                                                            \
  X(DType, dtype, DTYPE, "")    /* of the result, where the inputs do not imply it */                                  \
  X(int32_t, axis, INTEGER, "") /* negative only while the rank is unknown; the same goes for `axes` */                \
  X(int32_t, batch_dims, INTEGER, "")                                                                                  \
  X(int32_t, groups, INTEGER, "")                                                                                      \
  X(int32_t, size, INTEGER, "") /* of a block, a neighbourhood or a code, or a limit */                                \
  X(int32_t, seed, INTEGER, "")                                                                                        \
  X(float, alpha, REAL, "")                                                                                            \
  X(float, beta, REAL, "")                                                                                             \
  X(float, epsilon, REAL, "")                                                                                          \
  X(float, low, REAL, "")                                                                                              \
  X(float, high, REAL, "")                                                                                             \
  X(float, cell_clip, REAL, "")                                                                                        \
  X(Spatial, kernel, SPATIAL, "")                                                                                      \
  X(Spatial, strides, SPATIAL, "")                                                                                     \
  X(Spatial, dilations, SPATIAL, "")                                                                                   \
  X(Spatial, pad_begin, SPATIAL, "")                                                                                   \
  X(Spatial, pad_end, SPATIAL, "")                                                                                     \
  X(Padding, padding, CHOICE, "explicit same_upper same_lower")                                                        \
  X(Fill, fill, CHOICE, "constant reflect symmetric edge wrap")                                                        \
  X(Sampling, sampling, CHOICE, "nearest linear")                                                                      \
  X(Coordinates, coordinates, CHOICE, "half_pixel pytorch_half_pixel align_corners asymmetric tf_half_pixel")          \
  X(Rounding, rounding, CHOICE, "half_down half_up down up")                                                           \
  X(Direction, direction, CHOICE, "forward backward bidirectional")                                                    \
  X(Combiner, combiner, CHOICE, "add mul min max")                                                                     \
  X(Axes, axes, AXES, "")                                                                                              \
  X(bool, keep_dims, FLAG, "")                                                                                         \
  X(bool, channels_last, FLAG, "")                                                                                     \
  X(bool, filter_swapped, FLAG, "")                                                                                    \
  X(bool, ceil_mode, FLAG, "")                                                                                         \
  X(bool, counts_padding, FLAG, "")                                                                                    \
  X(bool, transpose_a, FLAG, "")                                                                                       \
  X(bool, transpose_b, FLAG, "")                                                                                       \
  X(bool, copies_zeros, FLAG, "")                                                                                      \
  X(bool, is_literal, FLAG, "")                                                                                        \
  X(bool, wraps, FLAG, "")                                                                                             \
  X(bool, reverse, FLAG, "")                                                                                           \
  X(bool, exclusive, FLAG, "")                                                                                         \
  X(bool, channel_major, FLAG, "")                                                                                     \
  X(bool, uncentered, FLAG, "")                                                                                        \
  X(bool, is_narrow, FLAG, "")                                                                                         \
  X(bool, to_upper, FLAG, "")                                                                                          \
  X(bool, adds_axis, FLAG, "")                                                                                         \
  X(bool, is_optional, FLAG, "")                                                                                       \
  X(bool, is_ranked, FLAG, "")                                                                                         \
  X(bool, may_cut, FLAG, "")                                                                                           \
  X(bool, is_normal, FLAG, "")                                                                                         \
  X(bool, is_seeded, FLAG, "")                                                                                         \
  X(bool, was_loop, FLAG, "") /* a recurrent layer that the source had as one */                                       \
  X(bool, resets_after, FLAG, "")                                                                                      \
  X(bool, stays_packed, FLAG, "")                                                                                      \
  X(bool, may_skip_rounding, FLAG, "")

typedef struct {
  const Quantization *quantization; // of the result, with `dtype`
#define X(type, name, kind, choices) type name;
  ATTRIBUTE_FIELDS(X)
#undef X
} Attributes;

#define ATTRIBUTES(...) (&(Attributes){__VA_ARGS__})

typedef enum {
  ATTRIBUTE_DTYPE,
  ATTRIBUTE_INTEGER,
  ATTRIBUTE_REAL,
  ATTRIBUTE_SPATIAL,
  ATTRIBUTE_CHOICE,
  ATTRIBUTE_AXES,
  ATTRIBUTE_FLAG,
} AttributeKind;

typedef struct {
  const char *name, *choices;
  AttributeKind kind;
  size_t offset, size;
} AttributeField;

// Ends with a row that has no name.
extern const AttributeField attribute_fields[];

uint64_t attributes_hash(const Attributes *attributes);
