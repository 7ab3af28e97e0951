// What both of LiteRT's GPU back ends take: the delegate, by its compatibility check, and the newer accelerator, by
// running it.
#include <math.h>

#include "formats/tflite/profiles/limits.h"

#define TITLE "the GPU delegate"

static Breach check_broadcast(const Site *site) {
  Slot a = site_input(site, 0);
  Slot b = site_input(site, 1);
  const Slot *longer = a.rank > b.rank ? &a : &b;
  const Slot *shorter = a.rank > b.rank ? &b : &a;
  bool lacks_only_batch = longer->rank == 4 && shorter->rank == 3 && longer->dims[0] == 1;
  if (a.rank != b.rank && shorter->rank > 1 && !lacks_only_batch)
    return BREACH(LIMIT_UNEQUAL_RANKS, TITLE " does not broadcast between these ranks");
  if (shorter->rank == 0 && longer->rank > 0 && !shorter->is_constant)
    return BREACH(LIMIT_UNEQUAL_RANKS, TITLE " broadcasts a scalar only if it is a constant");
  const Slot *constant = a.is_constant ? &a : &b;
  if (constant->is_constant && longer->rank < 4 && constant->rank > 1 && constant->dims[0] > 1)
    return BREACH(LIMIT_LOW_RANK, GPU_MISCOMPUTES "a constant of two or three axes whose first size is above 1");
  double count = slot_elements((Slot[]){site_result(site)});
  bool stretches_both = slot_elements(&a) < count && slot_elements(&b) < count;
  return stretches_both ? BREACH(LIMIT_BROADCAST, TITLE " broadcasts only one of two operands") : FITS;
}

static Breach check_comparison(const Site *site) {
  if (site_input(site, 0).index == site_input(site, 1).index)
    return BREACH(LIMIT_OTHER, TITLE " does not compare a tensor with itself");
  return check_broadcast(site);
}

static Breach check_power(const Site *site) {
  float exponent = 0;
  if (site_number(site, 1, &exponent) && exponent == truncf(exponent))
    return BREACH(LIMIT_OPERATOR, GPU_MISCOMPUTES "whole powers of negative numbers", .is_risk = true);
  return check_broadcast(site);
}

static Breach check_prelu(const Site *site) {
  Slot x = site_input(site, 0);
  Slot slopes = site_input(site, 1);
  bool has_all_channels = slopes.is_constant && slot_size(&slopes, 0) == slot_size(&x, 0);
  bool is_vector = slot_elements(&slopes) == (double)slot_size(&slopes, 0);
  bool is_picture =
      x.rank == 4 && slopes.rank == 3 && (is_vector || slot_elements(&slopes) * (double)x.dims[0] == slot_elements(&x));
  if (has_all_channels && (slopes.rank == 1 || is_picture)) return FITS;
  return BREACH(LIMIT_OPERATOR, TITLE " takes constant slopes, for each channel or each element of a picture");
}

static Breach check_running_sum(const Site *site) {
  bool is_plain = !site_option(site, "exclusive") && !site_option(site, "reverse");
  return is_plain ? FITS : BREACH(LIMIT_OPERATOR, GPU_MISCOMPUTES "a running sum that is exclusive or reversed");
}

static Breach check_product(const Site *site) {
  Slot a = site_input(site, 0);
  Slot b = site_input(site, 1);
  if (a.is_constant) return BREACH(LIMIT_OPERATOR, TITLE " has no product with a constant on the left");
  for (int from_back = 2; from_back < 4 && !(b.is_constant && b.rank == 2); from_back++) {
    if (slot_size(&a, from_back) != slot_size(&b, from_back))
      return BREACH(LIMIT_BROADCAST, TITLE " does not broadcast the batches of a product");
  }
  return FITS;
}

static Breach check_convolution(const Site *site) {
  bool is_live = !site_input(site, 1).is_constant && site_input(site, 2).exists && !site_input(site, 2).is_constant;
  return is_live ? BREACH(LIMIT_OTHER, TITLE " does not take both a filter and a bias that are computed") : FITS;
}

// It works out the size by itself, with the padding that a convolution of the input would have.
static Breach check_transposed_convolution(const Site *site) {
  Slot input = site_data(site);
  Slot filter = site_input(site, 1);
  Slot result = site_result(site);
  bool is_same = site_option(site, "padding") == TFL_PADDING__SAME;
  for (int from_back = 1; from_back <= 2; from_back++) {
    double stride = fmax(site_option(site, from_back == 1 ? "stride_w" : "stride_h"), 1);
    double steps = (double)slot_size(&input, from_back) - 1;
    double kernel = (double)slot_size(&filter, from_back);
    double padding = is_same ? fmax(kernel - 1 - fmod(steps, stride), 0) : 0;
    if (steps * stride + kernel - padding != (double)slot_size(&result, from_back))
      return BREACH(LIMIT_OPERATOR, GPU_MISCOMPUTES "a transposed convolution with this size of result");
  }
  return FITS;
}

static Breach check_pad(const Site *site) {
  Slot result = site_result(site);
  return result.rank == 3 && result.dims[0] > 1
             ? BREACH(LIMIT_LOW_RANK, GPU_MISCOMPUTES "a padding with three axes whose first size is above 1")
             : FITS;
}

static Breach check_select(const Site *site) {
  Slot result = site_result(site);
  for (int i = 0; i < 3; i++) {
    Slot operand = site_input(site, i);
    bool is_number = i > 0 && operand.is_constant && operand.rank <= 1 && slot_elements(&operand) == 1;
    if (!is_number && !slots_have_one_shape(&operand, &result))
      return BREACH(LIMIT_BROADCAST, TITLE " selects only between operands of the result's shape, or numbers");
    if (i > 0 && operand.is_constant && operand.rank == 2)
      return BREACH(LIMIT_LOW_RANK, TITLE " does not select from a constant with two axes");
  }
  return FITS;
}

static Breach check_cast(const Site *site) {
  unsigned both = DTYPE_BIT(site_input(site, 0).dtype) | DTYPE_BIT(site_result(site).dtype);
  if (!(both & ~(REAL | INT32)) || !(both & ~(REAL | BOOLEANS))) return FITS;
  return BREACH(LIMIT_OPERATOR,
                format_text(site->arena, TITLE " does not cast %s to %s", dtype_name(site_input(site, 0).dtype),
                            dtype_name(site_result(site).dtype)));
}

static Breach check_gather(const Site *site) {
  Slot indices = site_input(site, 1);
  if (indices.rank != 1 || site_option(site, "batch_dims"))
    return BREACH(LIMIT_OPERATOR, TITLE " gathers only by a vector of indices");
  return indices.dtype == DTYPE_INT32 ? FITS : BREACH(LIMIT_OPERATOR, TITLE " gathers only by int32");
}

static Breach check_depthwise(const Site *site) {
  Slot input = site_input(site, 0);
  Slot result = site_result(site);
  bool multiplies = slot_size(&result, 0) != slot_size(&input, 0) && slot_size(&input, 0) != 1;
  return multiplies ? BREACH(LIMIT_OPERATOR, TITLE " has a depth multiplier only for an input of one channel") : FITS;
}

static Breach check_mirror_pad(const Site *site) {
  bool reflects = site_option(site, "mode") == TFL_MIRROR_PAD_MODE__REFLECT;
  return reflects ? check_pad(site) : BREACH(LIMIT_OPERATOR, TITLE " mirrors only without repeating the edge");
}

static Breach check_slice(const Site *site) {
  if (site_option(site, "ellipsis_mask") || site_option(site, "new_axis_mask") || site_option(site, "shrink_axis_mask"))
    return BREACH(LIMIT_OPERATOR, TITLE " has no slice that adds or drops axes");
  int64_t steps[2 * MAX_RANK];
  for (int i = site_integers(site, 3, steps) - 1; i >= 0; i--) {
    if (steps[i] < 0) return BREACH(LIMIT_OPERATOR, TITLE " does not slice backwards");
  }
  return FITS;
}

static Breach check_softmax(const Site *site) {
  return site_option(site, "beta") == 1 ? FITS : BREACH(LIMIT_OPERATOR, TITLE " has a softmax only with a beta of 1");
}

static Breach check_any(const Site *site, int release) {
  bool has_live_input = false;
  for (int i = 0; i < site_input_count(site); i++) {
    Slot input = site_input(site, i);
    has_live_input |= input.exists && !input.is_constant;
    if (input.exists && slot_elements(&input) == 0 && i == 0) return BREACH(LIMIT_OTHER, TITLE " has no empty tensors");
  }
  bool decodes = site->builtin == BUILTIN(DEQUANTIZE) || site->builtin == BUILTIN(DENSIFY);
  return has_live_input || decodes ? FITS : BREACH(LIMIT_OPERATOR, TITLE " does not compute on constants alone");
}

// It computes in floats, and takes codes by dequantising them.
enum { VALUES = REAL | BYTE_INTEGERS, MOVED = VALUES | INT32, WEIGHTS = VALUES | DTYPE_BIT(DTYPE_FLOAT16) };

static const Kernel kernels[BUILTIN_COUNT] = {
    [BUILTIN(ABS)] = {VALUES},
    [BUILTIN(ADD)] = {MOVED, check_broadcast},
    [BUILTIN(AVERAGE_POOL_2D)] = {VALUES},
    [BUILTIN(BATCH_MATMUL)] = {VALUES, check_product},
    [BUILTIN(CAST)] = {ANY_TYPE, check_cast},
    [BUILTIN(CONCATENATION)] = {MOVED},
    [BUILTIN(CONV_2D)] = {VALUES, check_convolution},
    [BUILTIN(COS)] = {VALUES},
    [BUILTIN(CUMSUM)] = {REAL, check_running_sum},
    [BUILTIN(DENSIFY)] = {WEIGHTS},
    [BUILTIN(DEPTH_TO_SPACE)] = {VALUES},
    [BUILTIN(DEPTHWISE_CONV_2D)] = {VALUES, check_depthwise},
    [BUILTIN(DEQUANTIZE)] = {WEIGHTS},
    [BUILTIN(DIV)] = {VALUES, check_broadcast},
    [BUILTIN(ELU)] = {VALUES},
    [BUILTIN(EQUAL)] = {MOVED, check_comparison},
    [BUILTIN(EXP)] = {VALUES},
    [BUILTIN(FLOOR)] = {VALUES},
    [BUILTIN(FLOOR_DIV)] = {REAL, check_broadcast},
    [BUILTIN(FLOOR_MOD)] = {REAL, check_broadcast},
    [BUILTIN(FULLY_CONNECTED)] = {VALUES},
    [BUILTIN(GATHER)] = {VALUES, check_gather},
    [BUILTIN(GELU)] = {VALUES},
    [BUILTIN(GREATER)] = {MOVED, check_broadcast},
    [BUILTIN(GREATER_EQUAL)] = {MOVED, check_broadcast},
    [BUILTIN(HARD_SWISH)] = {VALUES},
    [BUILTIN(LEAKY_RELU)] = {VALUES},
    [BUILTIN(LESS)] = {MOVED, check_broadcast},
    [BUILTIN(LESS_EQUAL)] = {MOVED, check_broadcast},
    [BUILTIN(LOG)] = {VALUES},
    [BUILTIN(LOGICAL_AND)] = {BOOLEANS, check_broadcast},
    [BUILTIN(LOGISTIC)] = {VALUES},
    [BUILTIN(LSTM)] = {VALUES},
    [BUILTIN(MAX_POOL_2D)] = {VALUES},
    [BUILTIN(MAXIMUM)] = {MOVED, check_broadcast},
    [BUILTIN(MEAN)] = {VALUES},
    [BUILTIN(MINIMUM)] = {MOVED, check_broadcast},
    [BUILTIN(MIRROR_PAD)] = {VALUES, check_mirror_pad, .min_rank = 3},
    [BUILTIN(MUL)] = {MOVED, check_broadcast},
    [BUILTIN(NEG)] = {VALUES},
    [BUILTIN(NOT_EQUAL)] = {MOVED, check_comparison},
    [BUILTIN(PACK)] = {MOVED},
    [BUILTIN(PAD)] = {VALUES, check_pad, .min_rank = 3},
    [BUILTIN(PADV2)] = {VALUES, check_pad, .min_rank = 3},
    [BUILTIN(POW)] = {VALUES, check_power},
    [BUILTIN(PRELU)] = {VALUES, check_prelu},
    [BUILTIN(QUANTIZE)] = {VALUES},
    [BUILTIN(REDUCE_MAX)] = {VALUES},
    [BUILTIN(REDUCE_MIN)] = {VALUES},
    [BUILTIN(REDUCE_PROD)] = {VALUES},
    [BUILTIN(RELU)] = {VALUES},
    [BUILTIN(RELU6)] = {VALUES},
    [BUILTIN(RELU_N1_TO_1)] = {VALUES},
    [BUILTIN(RESHAPE)] = {MOVED | BOOLEANS},
    [BUILTIN(RESIZE_BILINEAR)] = {VALUES},
    [BUILTIN(RESIZE_NEAREST_NEIGHBOR)] = {VALUES},
    [BUILTIN(RSQRT)] = {VALUES},
    [BUILTIN(SELECT)] = {REAL, check_select},
    [BUILTIN(SELECT_V2)] = {REAL, check_select},
    [BUILTIN(SIGN)] = {VALUES},
    [BUILTIN(SIN)] = {VALUES},
    [BUILTIN(SLICE)] = {MOVED, .min_rank = 3},
    [BUILTIN(SOFTMAX)] = {VALUES, check_softmax},
    [BUILTIN(SPACE_TO_DEPTH)] = {VALUES},
    [BUILTIN(SPLIT)] = {VALUES},
    [BUILTIN(SPLIT_V)] = {VALUES},
    [BUILTIN(SQRT)] = {VALUES},
    [BUILTIN(SQUARE)] = {VALUES},
    [BUILTIN(SQUARED_DIFFERENCE)] = {VALUES, check_broadcast},
    [BUILTIN(STRIDED_SLICE)] = {MOVED, check_slice, .min_rank = 3},
    [BUILTIN(SUB)] = {MOVED, check_broadcast},
    [BUILTIN(SUM)] = {VALUES},
    [BUILTIN(TANH)] = {VALUES},
    [BUILTIN(TILE)] = {VALUES},
    [BUILTIN(TRANSPOSE)] = {MOVED},
    [BUILTIN(TRANSPOSE_CONV)] = {VALUES, check_transposed_convolution, .has_no_activation = true},
};

static const CustomKernel customs[] = {{"Convolution2DTransposeBias", {VALUES}},
                                       {"MaxPoolingWithArgmax2D", {VALUES}},
                                       {"MaxUnpooling2D", {VALUES}},
                                       {"Resampler", {VALUES}},
                                       {0}};

const Limits gpu_limits = {TITLE,     kernels,         customs,          .max_rank = 4,
                           check_any, find_gpu_faults, avoid_gpu_faults, .copies_shared_outputs = true};
