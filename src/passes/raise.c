// Exporters spell one formula in many orders, so patterns are matched on products taken apart into their factors.
#include <math.h>

#include "ops/compose.h"
#include "ops/target.h"
#include "passes/raise_recurrent.h"
#include "passes/rules.h"

enum { MAX_FACTORS = 4 };

typedef struct {
  double coefficient;
  int count; // past MAX_FACTORS, the product matches nothing
  Value *factors[MAX_FACTORS];
} Product;

static bool is_near(double a, double b) { return fabs(a - b) <= 5e-7 * fabs(b); }

static void collect_operands(Product *product, const Node *node, int depth);

static void collect(Product *product, Value *value, int depth) {
  double number = 0;
  const Node *inner = sole_producer(value, OP_MUL);
  if (!inner) inner = sole_producer(value, OP_DIV);
  if (constant_scalar(value, &number)) {
    product->coefficient *= number;
  } else if (sole_producer(value, OP_NEG) && depth < MAX_FACTORS) {
    product->coefficient *= -1;
    collect(product, value->producer->inputs.at[0], depth + 1);
  } else if (inner && depth < MAX_FACTORS && (inner->op == OP_MUL || constant_scalar(inner->inputs.at[1], &number))) {
    collect_operands(product, inner, depth + 1);
  } else if (product->count++ < MAX_FACTORS) {
    product->factors[product->count - 1] = value;
  }
}

static void collect_operands(Product *product, const Node *node, int depth) {
  double divisor = 0;
  collect(product, node->inputs.at[0], depth);
  if (node->op == OP_MUL) {
    collect(product, node->inputs.at[1], depth);
  } else if (constant_scalar(node->inputs.at[1], &divisor)) {
    product->coefficient /= divisor;
  } else {
    product->count = MAX_FACTORS + 1;
  }
}

static Product product_of(Value *value) {
  Product product = {.coefficient = 1};
  collect(&product, value, 0);
  return product;
}

// Whether the value is coefficient * x ^ power.
static bool is_power_of(Value *value, const Value *x, int power, double coefficient) {
  Product product = product_of(value);
  int found = 0;
  for (int i = 0; i < product.count; i++) {
    if (i == MAX_FACTORS) return false;
    const Node *pow = producer_of(product.factors[i], OP_POW);
    bool is_whole_power = pow && pow->inputs.at[0] == x && constant_is_near(pow->inputs.at[1], power);
    if (product.factors[i] != x && !is_whole_power) return false;
    found += product.factors[i] == x ? 1 : power;
  }
  return found == power && is_near(product.coefficient, coefficient);
}

// If the value is a sum with a scalar, its other term.
static Value *term_beside(const Value *value, double *number) {
  const Node *sum = producer_of(value, OP_ADD);
  for (int i = 0; sum && i < 2; i++) {
    if (constant_scalar(sum->inputs.at[i], number)) return sum->inputs.at[!i];
  }
  return NULL;
}

// ---- x * gate(x)

static bool is_tanh_gelu_argument(Value *argument, const Value *x) {
  Product product = product_of(argument);
  const Node *sum = product.count == 1 ? producer_of(product.factors[0], OP_ADD) : NULL;
  if (!sum || !is_near(product.coefficient, M_2_SQRTPI * M_SQRT1_2)) return false;
  int cubic = sum->inputs.at[0] == x;
  return sum->inputs.at[!cubic] == x && is_power_of(sum->inputs.at[cubic], x, 3, 0.044715);
}

static Op gated_activation(const Value *x, const Value *gate, double coefficient) {
  const Node *node = live_producer(gate);
  if (!node) return OP_NONE;
  const Attributes *attributes = &node->attributes;
  bool takes_x = node->inputs.count == 1 && node->inputs.at[0] == x && coefficient == 1;
  double offset = 0;
  if (takes_x && node->op == OP_SIGMOID) return OP_SILU;
  if (takes_x && node->op == OP_HARD_SIGMOID && is_near(attributes->alpha, 1.0 / 6) && attributes->beta == 0.5)
    return OP_HARD_SWISH;
  if (node->op == OP_CLIP && attributes->low == 0 && attributes->high == 6 && is_near(coefficient, 1.0 / 6)) {
    return term_beside(node->inputs.at[0], &offset) == x && offset == 3 ? OP_HARD_SWISH : OP_NONE;
  }
  const Value *odd = term_beside(gate, &offset);
  if (!odd || offset != 1 || coefficient != 0.5) return OP_NONE;
  const Node *erf = producer_of(odd, OP_ERF);
  const Node *tanh = producer_of(odd, OP_TANH);
  if (erf && is_power_of(erf->inputs.at[0], x, 1, M_SQRT1_2)) return OP_GELU;
  return tanh && is_tanh_gelu_argument(tanh->inputs.at[0], x) ? OP_GELU_TANH : OP_NONE;
}

static Value *raise_gated(Builder *builder, const Node *node) {
  Product product = {.coefficient = 1};
  collect_operands(&product, node, 0);
  for (int i = 0; product.count == 2 && i < 2; i++) {
    Op op = gated_activation(product.factors[i], product.factors[!i], product.coefficient);
    if (op && same_shape(&product.factors[i]->type, output_type(node))) return unary(builder, op, product.factors[i]);
  }
  return NULL;
}

// ---- Normalisation

static const Node *mean_node(const Value *value) {
  const Node *mean = producer_of(value, OP_REDUCE_MEAN);
  return mean && mean->attributes.keep_dims && mean->attributes.axes.count ? mean : NULL;
}

// If x is y - mean(y) over these axes, the subtraction.
static const Node *centering_of(const Value *x, Axes axes) {
  const Node *centering = producer_of(x, OP_SUB);
  const Node *center = centering ? mean_node(centering->inputs.at[1]) : NULL;
  if (!center || center->inputs.at[0] != centering->inputs.at[0]) return NULL;
  return axes_equal(center->attributes.axes, axes) ? centering : NULL;
}

static bool is_square_of(Value *value, const Value *x) {
  const Node *both = producer_of(value, OP_SQUARED_DIFFERENCE);
  const Node *difference = producer_of(x, OP_SUB);
  if (!both) return is_power_of(value, x, 2, 1);
  return difference && both->inputs.at[0] == difference->inputs.at[0] && both->inputs.at[1] == difference->inputs.at[1];
}

// mean(z * z) - mean(z) ^ 2, perhaps kept from falling below 0, where z is x before or after it was centred.
static const Node *two_moment_variance(const Value *variance, const Value *x) {
  const Node *floor = producer_of(variance, OP_CLIP);
  if (floor && floor->attributes.low == 0 && isinf(floor->attributes.high)) variance = floor->inputs.at[0];
  const Node *difference = producer_of(variance, OP_SUB);
  const Node *second = difference ? mean_node(difference->inputs.at[0]) : NULL;
  const Node *square = second ? producer_of(difference->inputs.at[1], OP_MUL) : NULL;
  const Node *first = square && square->inputs.at[0] == square->inputs.at[1] ? mean_node(square->inputs.at[0]) : NULL;
  const Node *centering = first ? centering_of(x, first->attributes.axes) : NULL;
  if (!centering || !axes_equal(first->attributes.axes, second->attributes.axes)) return NULL;
  const Value *z = first->inputs.at[0];
  return (z == x || z == centering->inputs.at[0]) && is_square_of(second->inputs.at[0], z) ? second : NULL;
}

// x / sqrt(mean(x * x) + epsilon), where x may be y - mean(y).
static Value *raise_normalize(Builder *builder, Value *x, const Node *root) {
  double epsilon = 0;
  const Value *variance = root ? term_beside(root->inputs.at[0], &epsilon) : NULL;
  if (!variance || output_type(root)->rank != x->type.rank) return NULL;
  const Node *mean = mean_node(variance);
  if (!mean || !is_square_of(mean->inputs.at[0], x)) mean = two_moment_variance(variance, x);
  if (!mean) return NULL;
  const Node *centering = centering_of(x, mean->attributes.axes);
  Attributes attributes = {.axes = mean->attributes.axes, .epsilon = (float)epsilon, .uncentered = !centering};
  return build(builder, OP_NORMALIZE, &attributes, VALUES(centering ? centering->inputs.at[0] : x));
}

// A reciprocal root, or its product with a constant.
static const Node *root_in(const Value *factor, Value **scale) {
  const Node *product = producer_of(factor, OP_MUL);
  int side = product && product->inputs.at[1]->is_constant;
  if (!product || !product->inputs.at[side]->is_constant) return producer_of(factor, OP_RSQRT);
  *scale = product->inputs.at[side];
  return producer_of(product->inputs.at[!side], OP_RSQRT);
}

static Value *times_root(Builder *builder, Value *x, const Value *factor) {
  Value *scale = NULL;
  Value *normalized = raise_normalize(builder, x, root_in(factor, &scale));
  return normalized && scale ? binary(builder, OP_MUL, normalized, scale) : normalized;
}

static Value *raise_mul(Builder *builder, const Node *node) {
  Value *raised = raise_gated(builder, node);
  for (int i = 0; !raised && i < 2; i++) {
    if (node->inputs.at[!i]->uses <= 1) raised = times_root(builder, node->inputs.at[i], node->inputs.at[!i]);
  }
  return raised;
}

// If the value is shift - mean * factor for a constant shift, the mean.
static Value *mean_in_shift(const Value *value, const Value *factor, Value **shift) {
  const Node *sum = live_producer(value);
  if (!sum || (sum->op != OP_ADD && sum->op != OP_SUB)) return NULL;
  int side = sum->op == OP_ADD && sum->inputs.at[1]->is_constant;
  const Node *product = sum->inputs.at[side]->is_constant ? producer_of(sum->inputs.at[!side], OP_MUL) : NULL;
  if (!product || product->inputs.at[1] != factor) return NULL;
  *shift = sum->inputs.at[side];
  if (sum->op == OP_SUB) return product->inputs.at[0];
  const Node *negation = producer_of(product->inputs.at[0], OP_NEG);
  return negation ? negation->inputs.at[0] : NULL;
}

// y * factor + (shift - mean * factor), as TensorFlow's batch_normalization() has it.
static Value *raise_expanded_normalize(Builder *builder, const Node *node) {
  const Node *product = sole_producer(node->inputs.at[0], OP_MUL);
  Value *shift = NULL;
  Value *mean = product ? mean_in_shift(node->inputs.at[1], product->inputs.at[1], &shift) : NULL;
  if (!mean || !mean_node(mean)) return NULL;
  Value *scaled = times_root(builder, binary(builder, OP_SUB, product->inputs.at[0], mean), product->inputs.at[1]);
  return scaled ? binary(builder, OP_ADD, scaled, shift) : NULL;
}

static Value *raise_div(Builder *builder, const Node *node) {
  const Node *root = sole_producer(node->inputs.at[1], OP_SQRT);
  if (!root) return raise_gated(builder, node);
  bool is_reciprocal = constant_is_near(node->inputs.at[0], 1) && same_shape(output_type(root), output_type(node));
  return is_reciprocal ? build(builder, OP_RSQRT, NULL, root->inputs)
                       : raise_normalize(builder, node->inputs.at[0], root);
}

// ---- Others

static Value *raise_clip(Builder *builder, const Node *node) {
  for (int i = 0; i < 2; i++) {
    Value *x = node->inputs.at[i];
    double bound = 0;
    if (!constant_scalar(node->inputs.at[!i], &bound) || (float)bound != bound) continue;
    if (!same_shape(&x->type, output_type(node))) continue;
    return node->op == OP_MAX ? clip(builder, x, bound, INFINITY) : clip(builder, x, -INFINITY, bound);
  }
  return NULL;
}

// A pixel shuffle as reshape, transpose, reshape.
static Value *raise_depth_to_space(Builder *builder, const Node *node) {
  const Node *shuffle = sole_producer(node->inputs.at[0], OP_TRANSPOSE);
  const Node *split = shuffle ? sole_producer(shuffle->inputs.at[0], OP_RESHAPE) : NULL;
  if (!split || input_type(split, 0)->rank != 4 || output_type(node)->rank != 4) return NULL;
  bool channel_major = axes_equal(shuffle->attributes.axes, AXES(0, 1, 4, 2, 5, 3));
  if (!channel_major && !axes_equal(shuffle->attributes.axes, AXES(0, 3, 4, 1, 5, 2))) return NULL;

  Arena *arena = builder->arena;
  const Type *shuffled = output_type(shuffle); // [batch, channels, height, block, width, block]
  Dim block = shuffled->dims[3];
  if (!dim_is_known(block) || block.constant < 1 || block.constant > INT16_MAX || !dim_equal(block, shuffled->dims[5]))
    return NULL;
  Dim depth = dim_multiply(arena, shuffled->dims[1], dim_multiply(arena, block, block));
  Type deep = {.rank = 4, .dims = {shuffled->dims[0], depth, shuffled->dims[2], shuffled->dims[4]}};
  Type wide = {.rank = 4,
               .dims = {shuffled->dims[0], shuffled->dims[1], type_product(arena, shuffled, 2, 4),
                        type_product(arena, shuffled, 4, 6)}};
  if (!same_shape(&deep, input_type(split, 0)) || !same_shape(&wide, output_type(node)) || !dim_is_known(depth))
    return NULL;
  Attributes attributes = {.size = (int32_t)block.constant,
                           .channel_major = channel_major && !dim_is(shuffled->dims[1], 1)};
  return build(builder, OP_DEPTH_TO_SPACE, &attributes, VALUES(split->inputs.at[0]));
}

// A dense layer whose input's leading axes are merged before it, and parted again after it.
static Value *raise_dense(Builder *builder, const Node *node) {
  const Node *product = sole_producer(node->inputs.at[0], OP_MATMUL);
  const Node *merging = product ? producer_of(product->inputs.at[0], OP_RESHAPE) : NULL;
  if (!merging || product->attributes.transpose_a || output_type(product)->rank != 2 ||
      !value_is_weight(product->inputs.at[1]))
    return NULL;
  Type shape = *input_type(merging, 0);
  if (shape.rank <= 2 || !dim_equal(shape.dims[shape.rank - 1], output_type(merging)->dims[1])) return NULL;
  shape.dims[shape.rank - 1] = output_type(product)->dims[1];
  return same_shape(&shape, output_type(node)) ? build_with_input(builder, product, 0, merging->inputs.at[0]) : NULL;
}

static Value *raise_reshape(Builder *builder, const Node *node) {
  Value *raised = raise_depth_to_space(builder, node);
  return raised ? raised : raise_dense(builder, node);
}

// A bias that is added once a product's columns have been parted into heads goes before that.
static Value *raise_bias(Builder *builder, const Node *node) {
  Value *bias = node->inputs.at[1];
  const Node *parting = sole_producer(node->inputs.at[0], OP_RESHAPE);
  const Node *product = parting && bias->is_constant ? sole_producer(parting->inputs.at[0], OP_MATMUL) : NULL;
  const Type *result = output_type(node);
  if (!product || !node_is_ranked(product) || !same_shape(result, output_type(parting))) return NULL;
  const Type *columns = output_type(product);
  Dim covered = type_product(builder->arena, result, result->rank - bias->type.rank, result->rank);
  if (!dim_is(covered, type_count(&bias->type)) || !dim_equal(covered, columns->dims[columns->rank - 1])) return NULL;
  Value *sum = binary(builder, OP_ADD, parting->inputs.at[0], reshape(builder, bias, INTEGERS_OF(builder, -1)));
  return build_with_input(builder, parting, 0, sum);
}

static Value *raise_add(Builder *builder, const Node *node) {
  Value *raised = raise_expanded_normalize(builder, node);
  return raised ? raised : raise_bias(builder, node);
}

Value *raise_composite(Builder *builder, const Node *node) {
  static const Rule rules[OP_COUNT] = {
      [OP_ADD] = raise_add,  [OP_MUL] = raise_mul,  [OP_DIV] = raise_div,
      [OP_MIN] = raise_clip, [OP_MAX] = raise_clip, [OP_RESHAPE] = raise_reshape,
  };
  if (node->op == OP_WHILE) return raise_recurrent(builder, node);
  // Coefficients are matched, and attributes kept, only to the precision of float32.
  bool is_narrow = dtype_in(output_type(node)->dtype, FLOATS) && output_type(node)->dtype != DTYPE_FLOAT64;
  return is_narrow && node_is_ranked(node) ? apply_from(rules, builder, node) : NULL;
}
