// What `nnferry ops` says of each builtin.
#include "formats/tflite/support.h"
#include "formats/tflite/reader.h"

static const struct {
  int builtin;
  const char *gap;
} gaps[] = {
    {BUILTIN(CONCAT_EMBEDDINGS), "no runtime has a kernel for it, and its meaning is not written down"},
    {BUILTIN(DELEGATE), "the runtime makes these for itself; no file has one"},
    {BUILTIN(PLACEHOLDER_FOR_GREATER_OP_CODES), "it is no operator, but says that the code is in another field"},
    {BUILTIN(STABLEHLO_CUSTOM_CALL), "it calls code that is not in the file"},
    {BUILTIN(CUSTOM),
     "only TFLite_Detection_PostProcess, Convolution2DTransposeBias, MaxPoolingWithArgmax2D, MaxUnpooling2D, AddV2, MatMul and BatchMatMulV2 are understood; any other passes between TFLite and Circle unchanged"},
    {BUILTIN(STABLEHLO_SCATTER), "one tensor at a time, replaced or combined by one operator"},
    {BUILTIN(STABLEHLO_CONVOLUTION), "up to three spatial axes"},
    {BUILTIN(HASHTABLE_IMPORT), "the keys and values must be constants"},
    {BUILTIN(LSH_PROJECTION), "not of strings"},
    {BUILTIN(TRANSPOSE), "the permutation must be a constant"},
    {BUILTIN(REVERSE_V2), "the axes must be constants"},
    {BUILTIN(SPLIT), "the axis must be a constant"},
    {BUILTIN(SPLIT_V), "the axis must be a constant"},
};

const char *builtin_gap(int builtin) {
  for (int i = 0; i < COUNT_OF(gaps); i++) {
    if (gaps[i].builtin == builtin) return gaps[i].gap;
  }
  return NULL;
}

// Those that the writer picks by a node's details or makes for itself.
static const int variants[] = {
    BUILTIN(RELU6),      BUILTIN(RELU_N1_TO_1),      BUILTIN(RELU_0_TO_1),     BUILTIN(DEPTHWISE_CONV_2D),
    BUILTIN(CONV_3D),    BUILTIN(CONV_3D_TRANSPOSE), BUILTIN(FULLY_CONNECTED), BUILTIN(RESIZE_NEAREST_NEIGHBOR),
    BUILTIN(PADV2),      BUILTIN(DENSIFY),           BUILTIN(SPLIT),           BUILTIN(MIRROR_PAD),
    BUILTIN(FILL),       BUILTIN(REDUCE_ALL),        BUILTIN(REDUCE_ANY),      BUILTIN(RANDOM_STANDARD_NORMAL),
    BUILTIN(VAR_HANDLE), BUILTIN(READ_VARIABLE),     BUILTIN(ASSIGN_VARIABLE), BUILTIN(CALL_ONCE),
    BUILTIN(HASHTABLE),  BUILTIN(HASHTABLE_IMPORT),  BUILTIN(HASHTABLE_FIND),  BUILTIN(STABLEHLO_COMPOSITE),
    BUILTIN(CUSTOM),
};

static bool is_written(const BuiltinReader *row) {
  bool found = row->is_composite || row->is_recurrent;
  for (int i = 0; i < COUNT_OF(variants); i++) found |= variants[i] == row->builtin;
  for (Op op = 0; op < OP_COUNT; op++)
    found |= tflite_counterparts[op].types && tflite_counterparts[op].builtin == row->builtin;
  return found;
}

void tflite_list_operators(Arena *arena, const Source *source, OperatorSupports *supports) {
  for (int i = 1; i <= tflite_schema[TFL_BUILTIN_OPERATOR].number; i++) {
    const SchemaRow *constant = &tflite_schema[TFL_BUILTIN_OPERATOR + i];
    if (constant->number < 0) continue;
    BuiltinReader row;
    bool is_read = find_reader(constant->number, "TFLite_Detection_PostProcess", &row);
    APPEND(arena, *supports,
           (OperatorSupport){constant->name, is_read, .is_written = is_read && is_written(&row),
                             .gap = builtin_gap(constant->number)});
  }
}
