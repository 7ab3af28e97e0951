// Exporters spell one formula in many orders, so patterns are matched on products taken apart into their factors.
#include <math.h>

#include "ops/compose.h"
#include "ops/target.h"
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

// x / sqrt(mean(x * x) + epsilon), where x may be y - mean(y).
static Value *raise_normalize(Builder *builder, const Node *node, Value *x, const Node *root) {
  double epsilon = 0;
  const Value *variance = root ? term_beside(root->inputs.at[0], &epsilon) : NULL;
  const Node *mean = variance ? mean_node(variance) : NULL;
  if (!mean || !same_shape(&x->type, output_type(node)) || !is_power_of(mean->inputs.at[0], x, 2, 1)) return NULL;
  const Node *centering = producer_of(x, OP_SUB);
  const Node *center = centering ? mean_node(centering->inputs.at[1]) : NULL;
  bool is_centered = center && center->inputs.at[0] == centering->inputs.at[0] &&
                     axes_equal(center->attributes.axes, mean->attributes.axes);
  Attributes attributes = {.axes = mean->attributes.axes, .epsilon = (float)epsilon, .uncentered = !is_centered};
  return build(builder, OP_NORMALIZE, &attributes, VALUES(is_centered ? center->inputs.at[0] : x));
}

static Value *raise_mul(Builder *builder, const Node *node) {
  Value *raised = raise_gated(builder, node);
  for (int i = 0; !raised && i < 2; i++) {
    raised = raise_normalize(builder, node, node->inputs.at[i], sole_producer(node->inputs.at[!i], OP_RSQRT));
  }
  return raised;
}

static Value *raise_div(Builder *builder, const Node *node) {
  const Node *root = sole_producer(node->inputs.at[1], OP_SQRT);
  if (!root) return raise_gated(builder, node);
  bool is_reciprocal = constant_is_near(node->inputs.at[0], 1) && same_shape(output_type(root), output_type(node));
  return is_reciprocal ? build(builder, OP_RSQRT, NULL, root->inputs)
                       : raise_normalize(builder, node, node->inputs.at[0], root);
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

Value *raise_composite(Builder *builder, const Node *node) {
  static const Rule rules[OP_COUNT] = {
      [OP_MUL] = raise_mul,
      [OP_DIV] = raise_div,
      [OP_MIN] = raise_clip,
      [OP_MAX] = raise_clip,
      [OP_RESHAPE] = raise_depth_to_space,
  };
  // Coefficients are matched, and attributes kept, only to the precision of float32.
  bool is_narrow = dtype_in(output_type(node)->dtype, FLOATS) && output_type(node)->dtype != DTYPE_FLOAT64;
  return is_narrow && node_is_ranked(node) ? apply_from(rules, builder, node) : NULL;
}
