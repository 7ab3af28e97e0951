// What both of LiteRT's GPU back ends take: the delegate, by its compatibility check, and the newer accelerator, by
// running it.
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
  double count = slot_elements((Slot[]){site_result(site)});
  bool stretches_both = slot_elements(&a) < count && slot_elements(&b) < count;
  return stretches_both ? BREACH(LIMIT_BROADCAST, TITLE " broadcasts only one of two operands") : FITS;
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
  return reflects ? FITS : BREACH(LIMIT_OPERATOR, TITLE " mirrors only without repeating the edge");
}

static Breach check_slice(const Site *site) {
  if (site_option(site, "ellipsis_mask") || site_option(site, "new_axis_mask") || site_option(site, "shrink_axis_mask"))
    return BREACH(LIMIT_OPERATOR, TITLE " has no slice that adds or drops axes");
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
    [BUILTIN(BATCH_MATMUL)] = {VALUES},
    [BUILTIN(CAST)] = {ANY_TYPE, check_cast},
    [BUILTIN(CONCATENATION)] = {MOVED},
    [BUILTIN(CONV_2D)] = {VALUES},
    [BUILTIN(COS)] = {VALUES},
    [BUILTIN(CUMSUM)] = {REAL},
    [BUILTIN(DENSIFY)] = {WEIGHTS},
    [BUILTIN(DEPTH_TO_SPACE)] = {VALUES},
    [BUILTIN(DEPTHWISE_CONV_2D)] = {VALUES, check_depthwise},
    [BUILTIN(DEQUANTIZE)] = {WEIGHTS},
    [BUILTIN(DIV)] = {VALUES, check_broadcast},
    [BUILTIN(ELU)] = {VALUES},
    [BUILTIN(EQUAL)] = {MOVED, check_broadcast},
    [BUILTIN(EXP)] = {VALUES},
    [BUILTIN(FLOOR)] = {VALUES},
    [BUILTIN(FLOOR_DIV)] = {MOVED, check_broadcast},
    [BUILTIN(FLOOR_MOD)] = {MOVED, check_broadcast},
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
    [BUILTIN(NOT_EQUAL)] = {MOVED, check_broadcast},
    [BUILTIN(PACK)] = {MOVED},
    [BUILTIN(PAD)] = {VALUES, .min_rank = 3},
    [BUILTIN(PADV2)] = {VALUES, .min_rank = 3},
    [BUILTIN(POW)] = {VALUES, check_broadcast},
    [BUILTIN(PRELU)] = {VALUES},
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
    [BUILTIN(TRANSPOSE_CONV)] = {VALUES, .has_no_activation = true},
};

static const CustomKernel customs[] = {{"Convolution2DTransposeBias", {VALUES}},
                                       {"MaxPoolingWithArgmax2D", {VALUES}},
                                       {"MaxUnpooling2D", {VALUES}},
                                       {"Resampler", {VALUES}},
                                       {0}};

// ---- Forms that it takes, and has been reported to compute wrongly

#define ADVICE "; compare with the processor's results on the phone, from `nnferry run --vectors`"

static bool adds_broadcast_mask(const Site *site, const int *makers) {
  if (site->builtin != BUILTIN(ADD)) return false;
  for (int i = 0; i < 2; i++) {
    Slot scores = site_input(site, i);
    Slot mask = site_input(site, !i);
    bool is_shared_by_heads = mask.rank == 4 && scores.rank == 4 && mask.dims[1] < scores.dims[1] && mask.dims[2] > 1;
    if (is_shared_by_heads && makers[scores.index] == BUILTIN(BATCH_MATMUL)) return true;
  }
  return false;
}

static bool reduces_an_output(const Site *site) {
  Slot input = site_input(site, 0);
  return (site->builtin == BUILTIN(SUM) || site->builtin == BUILTIN(MEAN)) && input.exists &&
         is_port(site, TFL_SUB_GRAPH__OUTPUTS, &input);
}

static void find_known_faults(const Message *file, const Map *places, Prediction *prediction) {
  Findings *findings = &prediction->findings;
  const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, 0);
  int *makers = NEW_ARRAY(findings->arena, int, field_count(subgraph, TFL_SUB_GRAPH__TENSORS));
  for (int i = 0; i < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); i++) {
    Site site = site_at(findings->arena, file, subgraph, i);
    if (site_result(&site).exists) makers[site_result(&site).index] = site.builtin;
    if (reduces_an_output(&site))
      report_warning(findings, site_place(&site, places),
                     "it reduces a tensor that is also an output, which some GPUs have got wrong" ADVICE);
    if (adds_broadcast_mask(&site, makers))
      report_warning(findings, site_place(&site, places),
                     "it adds one mask to the scores of several heads, which some GPUs have got wrong" ADVICE);
  }
}

const Limits gpu_limits = {TITLE, kernels, customs, .max_rank = 4, check_any, find_known_faults};
