// What Coral's compiler maps to the Edge TPU, by its published table. Its limits on sizes are not published.
#include "formats/tflite/profiles/limits.h"

#define TITLE "the Edge TPU"

enum { BATCH_RANK = 4 }; // a tensor has a batch axis only if it has this many

static bool has_batch_axis(const Site *site, int64_t axis) {
  int rank = site_data(site).rank;
  return rank >= BATCH_RANK && (axis == 0 || axis == -rank);
}

static Breach check_convolution(const Site *site) {
  Slot input = site_input(site, 0);
  Slot filter = site_input(site, 1);
  if (site->builtin == BUILTIN(CONV_2D) && slot_size(&input, 0) != slot_size(&filter, 0))
    return BREACH(LIMIT_OPERATOR, TITLE " has no convolution in groups");
  if (site_option(site, "dilation_w_factor") != site_option(site, "dilation_h_factor"))
    return BREACH(LIMIT_OPERATOR, TITLE " dilates only by one factor for both axes");
  return filter.is_constant ? FITS : BREACH(LIMIT_OTHER, TITLE " takes only constant weights");
}

static Breach check_dense(const Site *site) {
  Slot result = site_result(site);
  if (!site_input(site, 1).is_constant) return BREACH(LIMIT_OTHER, TITLE " takes only constant weights");
  if (slot_elements(&result) != (double)slot_size(&result, 0))
    return BREACH(LIMIT_OPERATOR, TITLE " has a dense layer only for one row");
  return check_dense_scales(site);
}

// A mean over 256 by 128 positions has been reported to stay on the processor, and one over 64 by 128 to be mapped.
static Breach check_reduction(const Site *site) {
  enum { MAPPED = 64 * 128, REFUSED = 256 * 128 };
  Slot input = site_input(site, 0);
  int64_t axes[2 * MAX_RANK];
  double positions = 1;
  for (int i = site_integers(site, 1, axes) - 1; i >= 0; i--) {
    int axis = checked_axis(axes[i], input.rank);
    if (has_batch_axis(site, axis)) return BREACH(LIMIT_OTHER, TITLE " does not reduce the batch axis");
    if (site->builtin == BUILTIN(MEAN) && axis == input.rank - 1 && input.dims[axis] % 4)
      return BREACH(LIMIT_OTHER, TITLE " averages channels only if their number is a multiple of 4");
    positions *= (double)input.dims[axis];
  }
  if (site->builtin != BUILTIN(MEAN) || positions <= MAPPED) return FITS;
  return BREACH(LIMIT_OTHER,
                format_text(site->arena, "it averages %.0f positions; means of %d have been mapped, and of %d refused",
                            positions, MAPPED, REFUSED),
                .is_risk = positions < REFUSED);
}

static Breach check_pad(const Site *site) {
  int64_t amounts[2 * MAX_RANK];
  bool pads_batch = site_integers(site, 1, amounts) >= 2 * BATCH_RANK && (amounts[0] || amounts[1]);
  return pads_batch ? BREACH(LIMIT_OTHER, TITLE " does not pad the batch axis") : FITS;
}

static Breach check_concatenation(const Site *site) {
  for (int i = 0; i < site_input_count(site) && site_input_count(site) > 2; i++) {
    if (site_input(site, i).is_constant) return BREACH(LIMIT_OTHER, TITLE " joins a constant to one other part only");
  }
  return FITS;
}

static Breach check_prelu(const Site *site) {
  Slot slopes = site_input(site, 1);
  bool is_vector = slot_elements(&slopes) == (double)slot_size(&slopes, 0);
  return is_vector ? FITS : BREACH(LIMIT_OTHER, TITLE " takes slopes only along the channels");
}

static Breach check_softmax(const Site *site) {
  enum { MAX_CLASSES = 16000 };
  Slot input = site_input(site, 0);
  bool fits = slot_elements(&input) == (double)slot_size(&input, 0) && slot_size(&input, 0) <= MAX_CLASSES;
  return fits ? FITS : BREACH(LIMIT_OTHER, TITLE " has a softmax only for one row of up to 16,000");
}

static Breach check_slice(const Site *site) {
  int64_t steps[2 * MAX_RANK];
  for (int i = site_integers(site, 3, steps) - 1; i >= 0; i--) {
    if (steps[i] != 1) return BREACH(LIMIT_OTHER, TITLE " slices only in steps of 1");
  }
  bool changes_axes = site_option(site, "ellipsis_mask") || site_option(site, "new_axis_mask");
  return changes_axes ? BREACH(LIMIT_OPERATOR, TITLE " has no slice with an ellipsis or new axes") : FITS;
}

// The processor converts a float input or output, and the rest is mapped all the same.
static Breach check_conversion(const Site *site) {
  bool is_entry = site->builtin == BUILTIN(QUANTIZE);
  Slot reals = is_entry ? site_input(site, 0) : site_result(site);
  if (reals.dtype != DTYPE_FLOAT32 || is_port(site, is_entry ? TFL_SUB_GRAPH__INPUTS : TFL_SUB_GRAPH__OUTPUTS, &reals))
    return FITS;
  return BREACH(LIMIT_OTHER, TITLE " has no floats");
}

static Breach check_any(const Site *site, int release) {
  Slot tensors[] = {site_data(site), site_result(site)};
  for (int i = 0; i < COUNT_OF(tensors); i++) {
    for (int from_back = BATCH_RANK - 1; from_back < tensors[i].rank; from_back++) {
      if (slot_size(&tensors[i], from_back) > 1)
        return BREACH(LIMIT_HIGH_RANK, TITLE " takes sizes above 1 only in the last three axes");
    }
  }
  bool converts = site->builtin == BUILTIN(QUANTIZE) || site->builtin == BUILTIN(DEQUANTIZE);
  if (converts || tensors[0].dtype != DTYPE_FLOAT32) return FITS;
  return BREACH(LIMIT_OTHER, TITLE " has no floats; use --quantize int8");
}

enum { CODES = BYTE_INTEGERS };

static const Kernel kernels[BUILTIN_COUNT] = {
    [BUILTIN(ADD)] = {CODES},
    [BUILTIN(AVERAGE_POOL_2D)] = {CODES, .has_no_activation = true},
    [BUILTIN(CONCATENATION)] = {CODES, check_concatenation, .has_no_activation = true},
    [BUILTIN(CONV_2D)] = {CODES, check_convolution},
    [BUILTIN(DEPTHWISE_CONV_2D)] = {CODES, check_convolution},
    [BUILTIN(DEQUANTIZE)] = {CODES, check_conversion},
    [BUILTIN(EXPAND_DIMS)] = {CODES},
    [BUILTIN(FULLY_CONNECTED)] = {CODES, check_dense},
    [BUILTIN(L2_NORMALIZATION)] = {CODES},
    [BUILTIN(LOGISTIC)] = {CODES},
    [BUILTIN(MAX_POOL_2D)] = {CODES, .has_no_activation = true},
    [BUILTIN(MAXIMUM)] = {CODES},
    [BUILTIN(MEAN)] = {CODES, check_reduction},
    [BUILTIN(MINIMUM)] = {CODES},
    [BUILTIN(MUL)] = {CODES},
    [BUILTIN(PACK)] = {CODES},
    [BUILTIN(PAD)] = {CODES, check_pad},
    [BUILTIN(PRELU)] = {CODES, check_prelu},
    [BUILTIN(QUANTIZE)] = {CODES | REAL, check_conversion},
    [BUILTIN(REDUCE_MAX)] = {CODES, check_reduction},
    [BUILTIN(REDUCE_MIN)] = {CODES, check_reduction},
    [BUILTIN(RELU)] = {CODES},
    [BUILTIN(RELU6)] = {CODES},
    [BUILTIN(RELU_N1_TO_1)] = {CODES},
    [BUILTIN(RESHAPE)] = {CODES},
    [BUILTIN(RESIZE_BILINEAR)] = {CODES},
    [BUILTIN(RESIZE_NEAREST_NEIGHBOR)] = {CODES},
    [BUILTIN(RSQRT)] = {CODES},
    [BUILTIN(SLICE)] = {CODES},
    [BUILTIN(SOFTMAX)] = {CODES, check_softmax},
    [BUILTIN(SPACE_TO_DEPTH)] = {CODES},
    [BUILTIN(SPLIT)] = {CODES},
    [BUILTIN(SQUARED_DIFFERENCE)] = {CODES},
    [BUILTIN(SQUEEZE)] = {CODES},
    [BUILTIN(STRIDED_SLICE)] = {CODES, check_slice},
    [BUILTIN(SUB)] = {CODES},
    [BUILTIN(SUM)] = {CODES, check_reduction},
    [BUILTIN(TANH)] = {CODES},
    [BUILTIN(TRANSPOSE)] = {CODES},
    [BUILTIN(TRANSPOSE_CONV)] = {CODES, .has_no_activation = true},
    [BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM)] = {CODES},
};

// What the compiler has already mapped.
static const CustomKernel customs[] = {{"edgetpu-custom-op", {ANY_TYPE}}, {0}};

const Limits edgetpu_limits = {TITLE, kernels, customs, MAX_RANK, check_any, .computes_only_on_codes = true};
