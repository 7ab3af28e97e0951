// The rules that runtimes enforce when they load a file, and that the reader is lenient about.
#include <math.h>

#include "formats/tflite/file.h"

typedef struct {
  Arena *arena;
  Findings *findings;
  const Message *file, *subgraph;
  bool is_circle;
  const char *place;
  const Message *item; // the tensor, operator or signature being checked
  bool *is_written;    // by tensor
} Checker;

static void check_item(Checker *checker, const char *place, const Message *item, void (*check)(void *)) {
  checker->place = place;
  checker->item = item;
  report_failure(checker->findings, place, check, checker);
}

static int64_t first_zero_point(const Message *tensor) {
  return get_int(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__ZERO_POINT);
}

// ---- Tensors

static void check_tensor(void *context) {
  const Checker *checker = context;
  const Message *tensor = checker->item;
  int rank = field_count(tensor, TFL_TENSOR__SHAPE);
  int signature_rank = field_count(tensor, TFL_TENSOR__SHAPE_SIGNATURE);
  if (signature_rank && signature_rank != rank)
    report_warning(checker->findings, checker->place, "its shape has rank %d, but its signature %d", rank,
                   signature_rank);

  int scales = scale_count(tensor);
  int zero_points = field_count(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__ZERO_POINT);
  int64_t axis = get_int(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__QUANTIZED_DIMENSION);
  if (scales && zero_points != scales && zero_points != 1)
    report_warning(checker->findings, checker->place, "it has %d scales, but %d zero points", scales, zero_points);
  if (scales && rank && (axis < 0 || axis >= rank)) {
    report_warning(checker->findings, checker->place,
                   "its quantized_dimension is %lld, but its rank is %d; LiteRT refuses that, and converting mends it",
                   (long long)axis, rank);
  }
  bool has_data = buffer_bytes(checker->file, get_int(tensor, TFL_TENSOR__BUFFER)).size;
  require(!has_data || !get_int(tensor, TFL_TENSOR__IS_VARIABLE) || checker->is_circle,
          "it is a variable, but has data");
}

// ---- Operators

static const Message *port(const Checker *checker, int side, int index) {
  return operator_tensor(checker->subgraph, checker->item, side, index);
}

// LiteRT adds the bias to the sums as it is, and allows a difference of 2% of the result's step.
static void check_bias(const Checker *checker) {
  const Message *tensors[] = {port(checker, TFL_OPERATOR__INPUTS, 0), port(checker, TFL_OPERATOR__INPUTS, 1),
                              port(checker, TFL_OPERATOR__INPUTS, 2), port(checker, TFL_OPERATOR__OUTPUTS, 0)};
  for (int i = 0; i < COUNT_OF(tensors); i++) {
    if (scale_count(tensors[i]) != 1) return;
  }
  double product = first_scale(tensors[0]) * first_scale(tensors[1]);
  require(fabs(product - first_scale(tensors[2])) <= 0.02 * first_scale(tensors[3]),
          "its bias has the scale %g, but its input's times its weight's is %g", first_scale(tensors[2]), product);
}

static void check_pool(const Checker *checker) {
  const Message *input = port(checker, TFL_OPERATOR__INPUTS, 0);
  const Message *output = port(checker, TFL_OPERATOR__OUTPUTS, 0);
  if (!scale_count(input) || checker->is_circle) return;
  if (fabs(first_scale(input) - first_scale(output)) > 1e-6 || first_zero_point(input) != first_zero_point(output))
    report_warning(checker->findings, checker->place, "its input and output differ in scale, which only Circle allows");
}

static void check_operator(void *context) {
  const Checker *checker = context;
  const Message *op = checker->item;
  for (int i = 0; i < field_count(op, TFL_OPERATOR__INTERMEDIATES); i++) port(checker, TFL_OPERATOR__INTERMEDIATES, i);
  for (int i = 0; i < field_count(op, TFL_OPERATOR__OUTPUTS); i++) {
    const Message *output = port(checker, TFL_OPERATOR__OUTPUTS, i);
    if (!output) continue;
    int tensor = (int)get_int_at(op, TFL_OPERATOR__OUTPUTS, i);
    require(!checker->is_written[tensor], "its output '%s' is also an input of the graph or an earlier output",
            name_of_tensor(checker->arena, checker->subgraph, tensor));
    checker->is_written[tensor] = true;
  }
  int builtin = builtin_of(operator_code(checker->file, op));
  if (builtin == BUILTIN(CONV_2D) || builtin == BUILTIN(DEPTHWISE_CONV_2D) || builtin == BUILTIN(FULLY_CONNECTED))
    check_bias(checker);
  if (builtin == BUILTIN(MAX_POOL_2D) || builtin == BUILTIN(AVERAGE_POOL_2D)) check_pool(checker);
}

static void check_subgraph(Checker *checker, int index) {
  Arena *arena = checker->arena;
  const Message *subgraph = checker->subgraph = get_message_at(checker->file, TFL_MODEL__SUBGRAPHS, index);
  const char *suffix = index ? format_text(arena, " of sub-graph %d", index) : "";
  int count = field_count(subgraph, TFL_SUB_GRAPH__TENSORS);
  for (int i = 0; i < count; i++) {
    check_item(checker, format_text(arena, "tensor '%s'%s", name_of_tensor(arena, subgraph, i), suffix),
               get_message_at(subgraph, TFL_SUB_GRAPH__TENSORS, i), check_tensor);
  }
  checker->is_written = NEW_ARRAY(arena, bool, count);
  for (int i = 0; i < field_count(subgraph, TFL_SUB_GRAPH__INPUTS); i++) {
    int64_t tensor = get_int_at(subgraph, TFL_SUB_GRAPH__INPUTS, i);
    if (tensor >= 0 && tensor < count) checker->is_written[tensor] = true;
  }
  for (int i = 0; i < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); i++) {
    check_item(checker, format_text(arena, "operator %d%s", i, suffix),
               get_message_at(subgraph, TFL_SUB_GRAPH__OPERATORS, i), check_operator);
  }
}

// ---- The model

static void check_signature(void *context) {
  const Checker *checker = context;
  int64_t index = get_int(checker->item, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX);
  require(index < field_count(checker->file, TFL_MODEL__SUBGRAPHS), "there is no sub-graph %lld", (long long)index);
  int count = field_count(get_message_at(checker->file, TFL_MODEL__SUBGRAPHS, (int)index), TFL_SUB_GRAPH__TENSORS);
  for (int side = TFL_SIGNATURE_DEF__INPUTS; side <= TFL_SIGNATURE_DEF__OUTPUTS; side++) {
    for (int i = 0; i < field_count(checker->item, side); i++) {
      const Message *map = get_message_at(checker->item, side, i);
      require(get_int(map, TFL_TENSOR_MAP__TENSOR_INDEX) < count, "'%s' stands for a tensor that is not there",
              get_text(checker->arena, map, TFL_TENSOR_MAP__NAME));
    }
  }
}

void tflite_check(const Source *source, const Message *file, const Model *model, Findings *findings) {
  Checker checker = {findings->arena, findings, file, .is_circle = dialect_of(source->bytes) == DIALECT_CIRCLE};
  int64_t version = get_int(file, TFL_MODEL__VERSION);
  if (version != SCHEMA_VERSION && !checker.is_circle && !is_json_model(source->bytes))
    report_error(findings, "", "its schema version is %lld, and LiteRT loads only %d", (long long)version,
                 SCHEMA_VERSION);
  for (int i = 0; i < field_count(file, TFL_MODEL__SUBGRAPHS); i++) check_subgraph(&checker, i);
  for (int i = 0; i < field_count(file, TFL_MODEL__SIGNATURE_DEFS); i++) {
    const Message *signature = get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, i);
    const char *key = get_text(checker.arena, signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY);
    check_item(&checker, format_text(checker.arena, "signature '%s'", key), signature, check_signature);
  }
}
