// Products, embeddings, constants and normalisation.
#include <float.h>

#include "formats/coreml/network/reader.h"
#include "formats/coreml/operations.h"
#include "ops/formulas.h"
#include "recipes/statistics.h"

// ---- Products. With `int8DynamicQuantize` Core ML also rounds the input, in a way that it does not specify.

static Value *dense(Builder *builder, Value *x, Value *weight, Value *bias) {
  return matrix_product(builder, x, weight, bias, (Attributes){.transpose_b = true});
}

// From four axes on, the last three are one.
static Value *read_inner_product(Layer *layer) {
  Builder *builder = layer->builder;
  int64_t inputs = int_parameter(layer, CML_INNER_PRODUCT_LAYER__INPUT_CHANNELS);
  int64_t outputs = int_parameter(layer, CML_INNER_PRODUCT_LAYER__OUTPUT_CHANNELS);
  Value *weight = read_weight(layer, layer->parameters, CML_INNER_PRODUCT_LAYER__WEIGHTS, SHAPE_OF(outputs, inputs), 0);
  Value *bias = read_bias(layer, CML_INNER_PRODUCT_LAYER__HAS_BIAS, CML_INNER_PRODUCT_LAYER__BIAS, outputs);
  Value *x = blob_input(layer, 0);
  if (rank_of(x) < 4) return dense(builder, x, weight, bias);
  return unsqueeze(builder, dense(builder, merge_from(builder, x, rank_of(x) - 3), weight, bias), AXES(-2, -1));
}

static Value *read_batched_matmul(Layer *layer) {
  Builder *builder = layer->builder;
  Value *a = blob_input(layer, 0);
  if (layer->inputs.count == 1) {
    int64_t outputs = int_parameter(layer, CML_BATCHED_MAT_MUL_LAYER__WEIGHT_MATRIX_SECOND_DIMENSION);
    Type shape = SHAPE_OF(outputs, int_parameter(layer, CML_BATCHED_MAT_MUL_LAYER__WEIGHT_MATRIX_FIRST_DIMENSION));
    Value *weight = read_weight(layer, layer->parameters, CML_BATCHED_MAT_MUL_LAYER__WEIGHTS, shape, 0);
    return dense(builder, a, weight,
                 read_bias(layer, CML_BATCHED_MAT_MUL_LAYER__HAS_BIAS, CML_BATCHED_MAT_MUL_LAYER__BIAS, outputs));
  }
  Value *b = blob_input(layer, 1);
  Attributes attributes = {.transpose_a = int_parameter(layer, CML_BATCHED_MAT_MUL_LAYER__TRANSPOSE_A),
                           .transpose_b = int_parameter(layer, CML_BATCHED_MAT_MUL_LAYER__TRANSPOSE_B)};
  if (rank_of(a) == 1) a = unsqueeze(builder, a, AXES(0));
  if (rank_of(b) == 1) b = unsqueeze(builder, b, AXES(1));
  return build(builder, OP_MATMUL, &attributes, VALUES(a, b));
}

static Value *sum_of_products(Builder *builder, Value *a, Value *b, Axes axes) {
  return reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, a, b), axes, true);
}

static Value *read_dot(Layer *layer) {
  Builder *builder = layer->builder;
  Value *a = ranked_input(layer, 0, 3);
  Value *b = ranked_input(layer, 1, 3);
  Axes axes = AXES(CHANNEL_AXIS);
  Value *product = sum_of_products(builder, a, b, axes);
  if (!int_parameter(layer, CML_DOT_PRODUCT_LAYER__COSINE_SIMILARITY)) return product;
  Value *squares = binary(builder, OP_MUL, sum_of_products(builder, a, a, axes), sum_of_products(builder, b, b, axes));
  return binary(builder, OP_MUL, product, unary(builder, OP_RSQRT, clip(builder, squares, FLT_MIN, FLT_MAX)));
}

// ---- Embeddings and constants

// The table has a column for each index. The fields of both kinds start with its two sizes.
static Value *embed(Layer *layer, Value *indices) {
  Builder *builder = layer->builder;
  const Message *parameters = layer->parameters;
  int64_t width = get_int(parameters, parameters->type + 2);
  Value *table = read_weight(layer, parameters, sibling_field(parameters, CML_EMBEDDING_LAYER__WEIGHTS),
                             SHAPE_OF(width, get_int(parameters, parameters->type + 1)), 0);
  Value *bias = read_bias(layer, CML_EMBEDDING_LAYER__HAS_BIAS, CML_EMBEDDING_LAYER__BIAS, width);
  Value *rows = gather(builder, transpose(builder, table, AXES(1, 0)), indices, 0);
  return bias ? binary(builder, OP_ADD, rows, bias) : rows;
}

static Value *read_embedding(Layer *layer) {
  Value *indices = squeeze(layer->builder, integer_input(layer, 0), AXES(CHANNEL_AXIS, HEIGHT_AXIS, WIDTH_AXIS));
  return unsqueeze(layer->builder, embed(layer, indices), AXES(-2, -1));
}

static Value *read_embedding_nd(Layer *layer) {
  return embed(layer, squeeze(layer->builder, integer_input(layer, 0), AXES(-1)));
}

static Value *read_constant(Layer *layer) {
  Type shape = shape_parameter(layer, CML_LOAD_CONSTANT_LAYER__SHAPE);
  if (layer->row->kind == LAYER(LOAD_CONSTANT_ND))
    return read_weight(layer, layer->parameters, CML_LOAD_CONSTANT_ND_LAYER__DATA, shape, 0);
  require(shape.rank == 3, "its shape has %d sizes, not 3", shape.rank);
  shape = SHAPE_OF(1, 1, shape.dims[0].constant, shape.dims[1].constant, shape.dims[2].constant);
  return read_weight(layer, layer->parameters, CML_LOAD_CONSTANT_LAYER__DATA, shape, 2);
}

// One size counts the channels.
static Value *read_planes(Layer *layer, int shape_field, int field) {
  Type shape = shape_parameter(layer, shape_field);
  require(shape.rank == 1 || shape.rank == 3, "'%s' has %d sizes, not 1 or 3", coreml_schema[shape_field].name,
          shape.rank);
  while (shape.rank < 3) type_append(&shape, dim_of(1));
  return read_plain_weight(layer, layer->parameters, field, shape);
}

static Value *read_bias_layer(Layer *layer) {
  return binary(layer->builder, OP_ADD, ranked_input(layer, 0, 3),
                read_planes(layer, CML_BIAS_LAYER__SHAPE, CML_BIAS_LAYER__BIAS));
}

static Value *read_scale(Layer *layer) {
  Value *x = binary(layer->builder, OP_MUL, ranked_input(layer, 0, 3),
                    read_planes(layer, CML_SCALE_LAYER__SHAPE_SCALE, CML_SCALE_LAYER__SCALE));
  if (!int_parameter(layer, CML_SCALE_LAYER__HAS_BIAS)) return x;
  return binary(layer->builder, OP_ADD, x, read_planes(layer, CML_SCALE_LAYER__SHAPE_BIAS, CML_SCALE_LAYER__BIAS));
}

// ---- Normalisation

static Axes last_axes(const Value *x, int count) { return axes_range(rank_of(x) - count, rank_of(x)); }

static Value *normalize(Builder *builder, Values operands, Axes axes, double epsilon) {
  return build(builder, OP_NORMALIZE, ATTRIBUTES(.axes = axes, .epsilon = (float)epsilon), operands);
}

static Value *read_batchnorm(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = ranked_input(layer, 0, 3);
  int channels = rank_of(x) + CHANNEL_AXIS;
  Type shape = SHAPE_OF(int_parameter(layer, CML_BATCHNORM_LAYER__CHANNELS), 1, 1);
  require_size(x->type.dims[channels], shape.dims[0], "the input's channel axis");
  double epsilon = real_or(layer, CML_BATCHNORM_LAYER__EPSILON, 1e-5);
  Value *gamma = read_plain_weight(layer, layer->parameters, CML_BATCHNORM_LAYER__GAMMA, shape);
  Value *beta = read_plain_weight(layer, layer->parameters, CML_BATCHNORM_LAYER__BETA, shape);
  if (int_parameter(layer, CML_BATCHNORM_LAYER__COMPUTE_MEAN_VAR)) {
    bool is_per_instance = int_parameter(layer, CML_BATCHNORM_LAYER__INSTANCE_NORMALIZATION);
    return normalize(builder, VALUES(x, gamma, beta),
                     is_per_instance ? last_axes(x, 2) : axes_complement(AXES((int8_t)channels), rank_of(x)), epsilon);
  }
  Value *mean = read_plain_weight(layer, layer->parameters, CML_BATCHNORM_LAYER__MEAN, shape);
  Value *variance = read_plain_weight(layer, layer->parameters, CML_BATCHNORM_LAYER__VARIANCE, shape);
  return normalized_by(builder, x, (Moments){mean, variance}, gamma, beta, epsilon);
}

static Value *read_mvn(Layer *layer) {
  Builder *builder = layer->builder;
  Value *x = ranked_input(layer, 0, 3);
  Axes axes = last_axes(x, int_parameter(layer, CML_MEAN_VARIANCE_NORMALIZE_LAYER__ACROSS_CHANNELS) ? 3 : 2);
  if (!int_parameter(layer, CML_MEAN_VARIANCE_NORMALIZE_LAYER__NORMALIZE_VARIANCE))
    return binary(builder, OP_SUB, x, reduce(builder, OP_REDUCE_MEAN, x, axes, true));
  return normalize(builder, VALUES(x), axes, real_or(layer, CML_MEAN_VARIANCE_NORMALIZE_LAYER__EPSILON, 1e-6));
}

static Value *read_l2_normalize(Layer *layer) {
  return l2_normalized(layer->builder, ranked_input(layer, 0, 3),
                       real_or(layer, CML_L2_NORMALIZE_LAYER__EPSILON, 1e-6));
}

static Value *read_layer_normalization(Layer *layer) {
  Type shape = shape_parameter(layer, CML_LAYER_NORMALIZATION_LAYER__NORMALIZED_SHAPE);
  Value *x = ranked_input(layer, 0, shape.rank);
  Value *gamma = read_plain_weight(layer, layer->parameters, CML_LAYER_NORMALIZATION_LAYER__GAMMA, shape);
  Value *beta = read_plain_weight(layer, layer->parameters, CML_LAYER_NORMALIZATION_LAYER__BETA, shape);
  return normalize(layer->builder, VALUES(x, gamma, beta), last_axes(x, shape.rank),
                   real_parameter(layer, CML_LAYER_NORMALIZATION_LAYER__EPS));
}

static Value *read_softmax(Layer *layer) {
  Value *x = blob_input(layer, 0);
  int axis = layer->row->kind == LAYER(SOFTMAX_ND) ? axis_parameter(layer, CML_SOFTMAX_ND_LAYER__AXIS, rank_of(x))
                                                   : CHANNEL_AXIS;
  return build(layer->builder, OP_SOFTMAX, ATTRIBUTES(.axis = axis), VALUES(x));
}

const LayerReader coreml_dense_layers[] = {
    {LAYER(INNER_PRODUCT), read_inner_product, 1, 1},
    {LAYER(BATCHED_MATMUL), read_batched_matmul, 1, 2},
    {LAYER(DOT), read_dot, 2, 2},
    {LAYER(EMBEDDING), read_embedding, 1, 1},
    {LAYER(EMBEDDING_ND), read_embedding_nd, 1, 1},
    {LAYER(LOAD_CONSTANT), read_constant, 0, 0},
    {LAYER(LOAD_CONSTANT_ND), read_constant, 0, 0},
    {LAYER(BIAS), read_bias_layer, 1, 1},
    {LAYER(SCALE), read_scale, 1, 1},
    {LAYER(BATCHNORM), read_batchnorm, 1, 1},
    {LAYER(MVN), read_mvn, 1, 1},
    {LAYER(L2NORMALIZE), read_l2_normalize, 1, 1},
    {LAYER(LAYER_NORMALIZATION), read_layer_normalization, 1, 1},
    {LAYER(SOFTMAX), read_softmax, 1, 1},
    {LAYER(SOFTMAX_ND), read_softmax, 1, 1},
    {0},
};
