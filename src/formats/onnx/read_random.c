// Operators that draw random numbers.
#include <math.h>

#include "formats/onnx/reader.h"
#include "ops/formulas.h"
#include "ops/random.h"
#include "recipes/draws.h"

static Value *draw(Import *import, Value *shape, bool is_normal) {
  float seed = float_attribute(import, "seed", 0);
  Attributes attributes = {.is_normal = is_normal,
                           .is_seeded = find_attribute(import, "seed", ONNX_ATTRIBUTE_TYPE(FLOAT))};
  require(isfinite(seed), "its seed is not finite");
  return random_draws(import->builder, shape, attributes, (int64_t)fmod(seed, 0x1p32),
                      get_text(import->arena, import->node, ONNX_NODE__OUTPUT));
}

static DType result_dtype(Import *import, DType fallback) {
  return dtype_from_onnx(int_attribute(import, "dtype", dtype_to_onnx(fallback)));
}

// The forms that end in "Like" take their shape and type from an input.
static Value *scaled_draws(Import *import, bool is_normal, float scale, float offset) {
  Builder *builder = import->builder;
  Value *model = import->inputs.count ? input(import, 0) : NULL;
  Value *shape = model ? shape_of(builder, model) : ints_attribute(import, "shape");
  require(shape, "it has no shape");
  Value *draws = affine(builder, draw(import, shape, is_normal), scale, offset);
  return cast(builder, draws, result_dtype(import, model ? model->type.dtype : DTYPE_FLOAT32));
}

static Value *read_random_uniform(Import *import) {
  float low = float_attribute(import, "low", 0);
  return scaled_draws(import, false, float_attribute(import, "high", 1) - low, low);
}

static Value *read_random_normal(Import *import) {
  return scaled_draws(import, true, float_attribute(import, "scale", 1), float_attribute(import, "mean", 0));
}

static Value *read_bernoulli(Import *import) {
  Builder *builder = import->builder;
  Value *chances = input(import, 0);
  Value *hits =
      binary(builder, OP_LESS, draw(import, shape_of(builder, chances), false), cast(builder, chances, DTYPE_FLOAT32));
  return cast(builder, hits, result_dtype(import, chances->type.dtype));
}

static Value *read_multinomial(Import *import) {
  Builder *builder = import->builder;
  require_rank(import->arena, &input(import, 0)->type, 2, "the input");
  Value *chances =
      build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(cast(builder, input(import, 0), DTYPE_FLOAT32)));
  Value *count = INTEGERS_OF(builder, int_attribute(import, "sample_size", 1));
  Value *draws = draw(import, concat(builder, VALUES(size_of(builder, chances, 0), count), 0), false);
  return cast(builder, drawn_classes(builder, chances, draws), result_dtype(import, DTYPE_INT32));
}

static Value *drop_while_training(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  Value *ratio = optional_input(import, 1) ? cast(builder, as_scalar(builder, input(import, 1)), DTYPE_FLOAT32)
                                           : scalar(builder, DTYPE_FLOAT32, 0.5);
  ratio = where(builder, as_scalar(builder, input(import, 2)), ratio, scalar_like(builder, ratio, 0));
  Attributes attributes = {.is_seeded = find_attribute(import, "seed", ONNX_ATTRIBUTE_TYPE(INT))};
  Value *draws = random_draws(builder, shape_of(builder, x), attributes, int_attribute(import, "seed", 0),
                              get_text(import->arena, import->node, ONNX_NODE__OUTPUT));
  Value *is_kept = binary(builder, OP_GREATER_EQUAL, draws, ratio);
  Value *share = cast(builder, binary(builder, OP_SUB, scalar_like(builder, ratio, 1), ratio), x->type.dtype);
  return build_tuple(
      builder, VALUES(where(builder, is_kept, binary(builder, OP_DIV, x, share), scalar_like(builder, x, 0)), is_kept));
}

static Value *read_dropout(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "ratio");
  ignore_attribute(import, "seed");
  ignore_attribute(import, "is_test");
  if (optional_input(import, 2) && !constant_is_near(input(import, 2), 0))
    return read_as_composite(import, drop_while_training);
  Value *x = input(import, 0);
  if (import->output_count < 2) return x;
  Value *kept = scalar(builder, import->opset < 10 ? x->type.dtype : DTYPE_BOOL, 1);
  return build_tuple(builder, VALUES(x, expand(builder, kept, shape_of(builder, x))));
}

const OperatorReader onnx_random_readers[] = {
    {"RandomUniform", read_random_uniform, .is_composite = true},
    {"RandomUniformLike", read_random_uniform, .is_composite = true},
    {"RandomNormal", read_random_normal, .is_composite = true},
    {"RandomNormalLike", read_random_normal, .is_composite = true},
    {"Bernoulli", read_bernoulli, .is_composite = true},
    {"Multinomial", read_multinomial, .is_composite = true},
    {"Dropout", read_dropout},
    {0},
};
