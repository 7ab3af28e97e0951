// What each release of TFLite loads, by TensorFlow's record of when each version of each operator came.
#include "base/numbers.h"
#include "formats/tflite/profiles/limits.h"

enum { MAX_VERSION = 16 };

// The release of version 1, of version 2, and so on.
static const uint8_t releases[BUILTIN_COUNT][MAX_VERSION] = {
    [BUILTIN(ABS)] = {113, 204, 205, 206, 212},
    [BUILTIN(ADD)] = {105, 114, 204, 206, 213},
    [BUILTIN(ADD_N)] = {114},
    [BUILTIN(ARG_MAX)] = {109, 114, 209},
    [BUILTIN(ARG_MIN)] = {109, 114, 209},
    [BUILTIN(ASSIGN_VARIABLE)] = {206},
    [BUILTIN(ATAN2)] = {210},
    [BUILTIN(AVERAGE_POOL_2D)] = {105, 114, 203},
    [BUILTIN(BATCH_MATMUL)] = {203, 203, 204, 205},
    [BUILTIN(BATCH_TO_SPACE_ND)] = {106, 114, 203, 212},
    [BUILTIN(BIDIRECTIONAL_SEQUENCE_LSTM)] = {114, 114, 114},
    [BUILTIN(BIDIRECTIONAL_SEQUENCE_RNN)] = {114, 114, 203},
    [BUILTIN(BITCAST)] = {213},
    [BUILTIN(BITWISE_XOR)] = {213},
    [BUILTIN(BROADCAST_ARGS)] = {206},
    [BUILTIN(BROADCAST_TO)] = {0, 205, 205},
    [BUILTIN(BUCKETIZE)] = {208},
    [BUILTIN(CALL_ONCE)] = {205},
    [BUILTIN(CAST)] = {105, 207, 208, 209, 212, 215, 217, 221},
    [BUILTIN(CEIL)] = {114},
    [BUILTIN(COMPLEX_ABS)] = {205},
    [BUILTIN(CONCATENATION)] = {105, 114, 203, 214, 221},
    [BUILTIN(CONV_2D)] = {105, 114, 114, 203, 204, 209, 211, 215},
    [BUILTIN(CONV_3D)] = {205},
    [BUILTIN(CONV_3D_TRANSPOSE)] = {206},
    [BUILTIN(COS)] = {114},
    [BUILTIN(CUMSUM)] = {204},
    [BUILTIN(DENSIFY)] = {202},
    [BUILTIN(DEPTH_TO_SPACE)] = {201, 205},
    [BUILTIN(DEPTHWISE_CONV_2D)] = {105, 112, 114, 202, 203, 203, 211},
    [BUILTIN(DEQUANTIZE)] = {113, 114, 115, 202, 207, 218, 221, 222},
    [BUILTIN(DILATE)] = {215},
    [BUILTIN(DIV)] = {106, 203},
    [BUILTIN(DYNAMIC_UPDATE_SLICE)] = {209, 217, 219, 220, 221, 222},
    [BUILTIN(ELU)] = {114},
    [BUILTIN(EMBEDDING_LOOKUP)] = {113, 114, 114, 218, 221},
    [BUILTIN(EMBEDDING_LOOKUP_SPARSE)] = {105},
    [BUILTIN(EQUAL)] = {114, 114, 203, 213, 221},
    [BUILTIN(EXP)] = {107, 212},
    [BUILTIN(EXPAND_DIMS)] = {110},
    [BUILTIN(FAKE_QUANT)] = {105, 110},
    [BUILTIN(FILL)] = {113, 203, 205, 212},
    [BUILTIN(FLOOR)] = {109},
    [BUILTIN(FLOOR_DIV)] = {114, 114, 213},
    [BUILTIN(FLOOR_MOD)] = {113, 213},
    [BUILTIN(FULLY_CONNECTED)] = {105, 110, 114, 114, 200, 201, 203, 203, 203, 211, 215, 217, 218, 221},
    [BUILTIN(GATHER)] = {106, 114, 115, 204, 205, 213, 215},
    [BUILTIN(GATHER_ND)] = {114, 203, 205, 213, 216},
    [BUILTIN(GELU)] = {209, 209},
    [BUILTIN(GREATER)] = {114, 114},
    [BUILTIN(GREATER_EQUAL)] = {114, 114, 213},
    [BUILTIN(HARD_SWISH)] = {115},
    [BUILTIN(HASHTABLE)] = {205},
    [BUILTIN(HASHTABLE_FIND)] = {205},
    [BUILTIN(HASHTABLE_IMPORT)] = {205},
    [BUILTIN(HASHTABLE_LOOKUP)] = {105},
    [BUILTIN(HASHTABLE_SIZE)] = {205},
    [BUILTIN(IF)] = {115},
    [BUILTIN(IMAG)] = {205},
    [BUILTIN(L2_NORMALIZATION)] = {105, 114},
    [BUILTIN(L2_POOL_2D)] = {105},
    [BUILTIN(LEAKY_RELU)] = {113, 203},
    [BUILTIN(LESS)] = {114, 114, 213},
    [BUILTIN(LESS_EQUAL)] = {114, 114},
    [BUILTIN(LOCAL_RESPONSE_NORMALIZATION)] = {105},
    [BUILTIN(LOG)] = {114, 215},
    [BUILTIN(LOG_SOFTMAX)] = {114, 114},
    [BUILTIN(LOGICAL_AND)] = {111},
    [BUILTIN(LOGICAL_NOT)] = {111},
    [BUILTIN(LOGICAL_OR)] = {111},
    [BUILTIN(LOGISTIC)] = {114, 114, 203},
    [BUILTIN(LSH_PROJECTION)] = {105},
    [BUILTIN(LSTM)] = {107, 110, 114, 203},
    [BUILTIN(MATRIX_DIAG)] = {114},
    [BUILTIN(MATRIX_SET_DIAG)] = {114},
    [BUILTIN(MAX_POOL_2D)] = {105, 114, 203},
    [BUILTIN(MAXIMUM)] = {114, 114, 203, 203},
    [BUILTIN(MEAN)] = {106, 114, 204},
    [BUILTIN(MINIMUM)] = {114, 114, 203, 203},
    [BUILTIN(MIRROR_PAD)] = {113, 203, 212},
    [BUILTIN(MUL)] = {105, 114, 115, 203, 206, 211, 213},
    [BUILTIN(MULTINOMIAL)] = {208},
    [BUILTIN(NEG)] = {109},
    [BUILTIN(NON_MAX_SUPPRESSION_V4)] = {201},
    [BUILTIN(NON_MAX_SUPPRESSION_V5)] = {201},
    [BUILTIN(NOT_EQUAL)] = {114, 114, 203, 221},
    [BUILTIN(ONE_HOT)] = {111},
    [BUILTIN(PACK)] = {111, 114, 203, 213},
    [BUILTIN(PAD)] = {105, 114, 204, 206, 220},
    [BUILTIN(PADV2)] = {109, 114, 204, 206, 220},
    [BUILTIN(POW)] = {110},
    [BUILTIN(PRELU)] = {108},
    [BUILTIN(QUANTIZE)] = {114, 115, 207, 221, 221, 221},
    [BUILTIN(RANDOM_STANDARD_NORMAL)] = {208},
    [BUILTIN(RANDOM_UNIFORM)] = {208},
    [BUILTIN(RANGE)] = {113, 214},
    [BUILTIN(RANK)] = {114},
    [BUILTIN(READ_VARIABLE)] = {206},
    [BUILTIN(REAL)] = {205},
    [BUILTIN(REDUCE_ALL)] = {206},
    [BUILTIN(REDUCE_ANY)] = {111},
    [BUILTIN(REDUCE_MAX)] = {111, 114, 205},
    [BUILTIN(REDUCE_MIN)] = {111, 114, 205},
    [BUILTIN(REDUCE_PROD)] = {111, 206},
    [BUILTIN(REDUCE_WINDOW)] = {215},
    [BUILTIN(RELU)] = {105, 201, 205},
    [BUILTIN(RELU6)] = {105, 114, 205},
    [BUILTIN(RELU_0_TO_1)] = {210},
    [BUILTIN(RELU_N1_TO_1)] = {105},
    [BUILTIN(RESHAPE)] = {105},
    [BUILTIN(RESIZE_BILINEAR)] = {107, 114, 202, 205},
    [BUILTIN(RESIZE_NEAREST_NEIGHBOR)] = {113, 114, 203, 204},
    [BUILTIN(REVERSE_SEQUENCE)] = {114},
    [BUILTIN(REVERSE_V2)] = {114, 202, 205},
    [BUILTIN(RFFT2D)] = {205},
    [BUILTIN(RIGHT_SHIFT)] = {213},
    [BUILTIN(RNN)] = {105, 114, 203},
    [BUILTIN(ROUND)] = {114},
    [BUILTIN(RSQRT)] = {110, 205, 215},
    [BUILTIN(SCATTER_ND)] = {201},
    [BUILTIN(SEGMENT_SUM)] = {202},
    [BUILTIN(SELECT)] = {114, 114, 212, 212},
    [BUILTIN(SELECT_V2)] = {202, 212},
    [BUILTIN(SHAPE)] = {110},
    [BUILTIN(SIGN)] = {211, 212},
    [BUILTIN(SIN)] = {109},
    [BUILTIN(SKIP_GRAM)] = {105},
    [BUILTIN(SLICE)] = {114, 114, 114, 204, 205, 214, 221},
    [BUILTIN(SOFTMAX)] = {105, 114, 203},
    [BUILTIN(SPACE_TO_BATCH_ND)] = {106, 114, 203, 212},
    [BUILTIN(SPACE_TO_DEPTH)] = {105, 114},
    [BUILTIN(SPARSE_TO_DENSE)] = {109, 114, 115},
    [BUILTIN(SPLIT)] = {105, 114, 114, 203},
    [BUILTIN(SPLIT_V)] = {113, 203},
    [BUILTIN(SQRT)] = {110, 221},
    [BUILTIN(SQUARE)] = {112},
    [BUILTIN(SQUARED_DIFFERENCE)] = {113, 205},
    [BUILTIN(SQUEEZE)] = {106, 205},
    [BUILTIN(STABLEHLO_ADD)] = {216},
    [BUILTIN(STABLEHLO_AND)] = {217},
    [BUILTIN(STABLEHLO_CASE)] = {217},
    [BUILTIN(STABLEHLO_CBRT)] = {217},
    [BUILTIN(STABLEHLO_COMPOSITE)] = {217},
    [BUILTIN(STABLEHLO_GATHER)] = {216},
    [BUILTIN(STABLEHLO_MAXIMUM)] = {216},
    [BUILTIN(STABLEHLO_MINIMUM)] = {216},
    [BUILTIN(STABLEHLO_MULTIPLY)] = {216},
    [BUILTIN(STABLEHLO_PAD)] = {216},
    [BUILTIN(STABLEHLO_REDUCE_WINDOW)] = {216},
    [BUILTIN(STABLEHLO_RNG_BIT_GENERATOR)] = {215},
    [BUILTIN(STABLEHLO_SCATTER)] = {215},
    [BUILTIN(STABLEHLO_SHIFT_LEFT)] = {217},
    [BUILTIN(STRIDED_SLICE)] = {106, 114, 201, 202, 205, 206, 214, 214},
    [BUILTIN(SUB)] = {106, 114, 203, 204, 204},
    [BUILTIN(SUM)] = {110, 115},
    [BUILTIN(SVDF)] = {105, 114, 202, 203},
    [BUILTIN(TANH)] = {114, 114, 203},
    [BUILTIN(TILE)] = {110, 202, 208},
    [BUILTIN(TOPK_V2)] = {107, 114, 213},
    [BUILTIN(TRANSPOSE)] = {106, 114, 115, 203, 204, 212, 221, 222},
    [BUILTIN(TRANSPOSE_CONV)] = {109, 202, 203, 213, 215},
    [BUILTIN(UNIDIRECTIONAL_SEQUENCE_LSTM)] = {113, 114, 203, 212},
    [BUILTIN(UNIDIRECTIONAL_SEQUENCE_RNN)] = {114, 114, 203},
    [BUILTIN(UNIQUE)] = {114},
    [BUILTIN(UNPACK)] = {111, 114, 202, 203, 222},
    [BUILTIN(UNSORTED_SEGMENT_MAX)] = {210},
    [BUILTIN(UNSORTED_SEGMENT_MIN)] = {211},
    [BUILTIN(UNSORTED_SEGMENT_PROD)] = {210},
    [BUILTIN(UNSORTED_SEGMENT_SUM)] = {210},
    [BUILTIN(VAR_HANDLE)] = {206},
    [BUILTIN(WHERE)] = {114, 208},
    [BUILTIN(WHILE)] = {115},
    [BUILTIN(ZEROS_LIKE)] = {112},
};

int release_of(int builtin, int version) {
  bool is_known = builtin >= 0 && builtin < BUILTIN_COUNT && version <= MAX_VERSION;
  int release = is_known ? releases[builtin][max64(version, 1) - 1] : 0;
  return release ? release : LAST_RELEASE + 1;
}

const char *release_text(Arena *arena, int release) {
  return format_text(arena, "%d.%d", release / 100, release % 100);
}

const char *oldest_runtime(Arena *arena, const Message *file) {
  int oldest = FIRST_RELEASE;
  for (int i = 0; i < field_count(file, TFL_MODEL__OPERATOR_CODES); i++) {
    const Message *code = get_message_at(file, TFL_MODEL__OPERATOR_CODES, i);
    if (builtin_of(code) == BUILTIN(CUSTOM)) continue;
    oldest = (int)max64(oldest, release_of(builtin_of(code), (int)get_int(code, TFL_OPERATOR_CODE__VERSION)));
  }
  return oldest <= LAST_RELEASE ? release_text(arena, oldest) : NULL;
}

// ---- What came without a new version, so that an older release loads it and then aborts or computes wrongly

enum { ROW_SCALES_RELEASE = 217, WIDE_BROADCASTS_RELEASE = 215 };

static Breach check_unversioned(const Site *site, int release) {
  Slot weight = site_input(site, 1);
  const Message *scales = quantization_of(weight.message);
  if (release < BLOCKS_RELEASE && field_present(scales, TFL_QUANTIZATION_PARAMETERS__DETAILS))
    return BREACH(LIMIT_OPERATOR, "weights in blocks need TFLite 2.19");
  switch (site->builtin) {
  case BUILTIN(FULLY_CONNECTED): return release < ROW_SCALES_RELEASE ? check_dense_scales(site) : FITS;
  case BUILTIN(ADD):
  case BUILTIN(MUL):
  case BUILTIN(SELECT_V2): {
    Slot first = site_input(site, 0);
    Slot last = site_input(site, site_input_count(site) > 2 ? 2 : 1);
    bool broadcasts = !slots_have_one_shape(&first, &weight) || !slots_have_one_shape(&first, &last);
    bool is_too_wide = release < WIDE_BROADCASTS_RELEASE && broadcasts && site_result(site).rank > 4;
    return is_too_wide
               ? BREACH(LIMIT_HIGH_RANK, "this release may abort on a broadcast with more than 4 axes", .is_risk = true)
               : FITS;
  }
  default: return FITS;
  }
}

// Those that the standard resolver has.
static const CustomKernel customs[] = {{"AudioSpectrogram", {ANY_TYPE}},
                                       {"Mfcc", {ANY_TYPE}},
                                       {"NumericVerify", {ANY_TYPE}},
                                       {"TFLite_Detection_PostProcess", {ANY_TYPE}},
                                       {0}};

const Limits release_limits = {"the standard runtime",  NULL, customs, MAX_RANK, check_unversioned,
                               .is_whole_runtime = true};
