// The operators of the domain ai.onnx.preview.training.
#include "formats/onnx/reader.h"
#include "ops/formulas.h"
#include "ops/gradient.h"
#include "ops/substitution.h"

// ---- Gradient

static Value *named_value(Import *import, Slice name) {
  Value *value = scope_find(import->scope, name);
  require(value, "no node before it computes '%s'", slice_to_text(import->arena, name));
  require(value->type.dtype != DTYPE_UNKNOWN, "the node that computes '%s' cannot be read",
          slice_to_text(import->arena, name));
  return value;
}

static Values named_values(Import *import, const char *attribute) {
  const Message *names = find_attribute(import, attribute, ONNX_ATTRIBUTE_TYPE(STRINGS));
  Values values = values_new(import->arena, field_count(names, ONNX_ATTRIBUTE__STRINGS));
  for (int i = 0; i < values.count; i++)
    values.at[i] = named_value(import, get_bytes_at(names, ONNX_ATTRIBUTE__STRINGS, i));
  return values;
}

// The attributes name a function in the graph, and the inputs are where to take its gradient.
static Value *read_gradient(Import *import) {
  Builder *builder = import->builder;
  Values xs = named_values(import, "xs");
  Values parameters = values_join(import->arena, xs, named_values(import, "zs"));
  Value *y = named_value(import, slice_of_text(text_attribute(import, "y", "")));
  require(import->inputs.count == parameters.count, "it has %d inputs for the %d names in xs and zs",
          import->inputs.count, parameters.count);
  require(import->output_count && import->output_count <= xs.count, "it must have 1 to %d outputs", xs.count);
  Values variables = values_new(import->arena, parameters.count);
  for (int i = 0; i < variables.count; i++) variables.at[i] = value_new(import->arena, &input(import, i)->type, NULL);
  y = build_substituted(builder, VALUES(y), parameters, variables).at[0];
  Values gradients = differentiate(builder, y, (Values){variables.at, import->output_count});
  return build_tuple(builder, build_substituted(builder, gradients, variables, import->inputs));
}

// ---- Optimisers

// One of the tensors that a node updates.
typedef struct {
  Value *rate, *step; // in the tensor's type
  Value *x, *gradient;
  Value *sums[2];
} Update;

static Value *unless_first_step(Builder *builder, const Update *update, Value *usual, Value *first) {
  return where(builder, with_number(builder, OP_GREATER, update->step, 0), usual, first);
}

static void descend(Builder *builder, Update *update, Value *rate, Value *direction) {
  update->x = binary(builder, OP_SUB, update->x, binary(builder, OP_MUL, direction, rate));
}

static Value *over_root(Import *import, Value *x, Value *squares) {
  Builder *builder = import->builder;
  Value *root =
      with_number(builder, OP_ADD, unary(builder, OP_SQRT, squares), float_attribute(import, "epsilon", 1e-6F));
  return binary(builder, OP_DIV, x, root);
}

static void apply_momentum(Import *import, Update *update) {
  Builder *builder = import->builder;
  double alpha = float_attribute(import, "alpha", 0);
  Value *beta = scalar_like(builder, update->x, float_attribute(import, "beta", 1));
  bool is_nesterov = choice_attribute(import, "mode", (const char *[]){"standard", "nesterov", NULL}, 0);
  beta = unless_first_step(builder, update, beta, scalar_like(builder, beta, 1));
  Value *velocity = update->sums[0] = binary(builder, OP_ADD, affine(builder, update->sums[0], alpha, 0),
                                             binary(builder, OP_MUL, update->gradient, beta));
  descend(builder, update, update->rate,
          is_nesterov ? binary(builder, OP_ADD, update->gradient, affine(builder, velocity, alpha, 0)) : velocity);
}

static void apply_adagrad(Import *import, Update *update) {
  Builder *builder = import->builder;
  Value *decay =
      with_number(builder, OP_ADD, affine(builder, update->step, float_attribute(import, "decay_factor", 0), 0), 1);
  update->sums[0] =
      binary(builder, OP_ADD, update->sums[0], binary(builder, OP_MUL, update->gradient, update->gradient));
  descend(builder, update, binary(builder, OP_DIV, update->rate, decay),
          over_root(import, update->gradient, update->sums[0]));
}

static void apply_adam(Import *import, Update *update) {
  Builder *builder = import->builder;
  double decays[] = {float_attribute(import, "alpha", 0.9F), float_attribute(import, "beta", 0.999F)};
  Value *increments[] = {update->gradient, binary(builder, OP_MUL, update->gradient, update->gradient)};
  Value *one = scalar_like(builder, update->x, 1);
  Value *shares[2];
  for (int i = 0; i < 2; i++) {
    update->sums[i] = binary(builder, OP_ADD, affine(builder, update->sums[i], decays[i], 0),
                             affine(builder, increments[i], 1 - decays[i], 0));
    shares[i] =
        binary(builder, OP_SUB, one, binary(builder, OP_POW, scalar_like(builder, one, decays[i]), update->step));
  }
  Value *correction = binary(builder, OP_DIV, unary(builder, OP_SQRT, shares[1]), shares[0]);
  Value *rate = binary(builder, OP_MUL, update->rate, unless_first_step(builder, update, correction, one));
  descend(builder, update, rate, over_root(import, update->sums[0], update->sums[1]));
  update->x = affine(builder, update->x, 1.0 - float_attribute(import, "norm_coefficient_post", 0), 0);
}

// After the rate and the step come all the tensors, all their gradients, and then all of each kind of running sum.
static Value *read_optimizer(Import *import, int sum_count, void (*apply)(Import *import, Update *update)) {
  Builder *builder = import->builder;
  int count = (import->inputs.count - 2) / (2 + sum_count);
  require(count > 0 && import->inputs.count == 2 + count * (2 + sum_count), "it cannot have %d inputs",
          import->inputs.count);
  double norm_coefficient = float_attribute(import, "norm_coefficient", 0);
  Values results = values_new(import->arena, count * (1 + sum_count));
  for (int i = 0; i < count; i++) {
    Value *x = input(import, 2 + i);
    Update update = {cast(builder, as_scalar(builder, input(import, 0)), x->type.dtype),
                     cast(builder, as_scalar(builder, input(import, 1)), x->type.dtype), x,
                     input(import, 2 + count + i)};
    if (norm_coefficient != 0)
      update.gradient = binary(builder, OP_ADD, update.gradient, affine(builder, x, norm_coefficient, 0));
    for (int sum = 0; sum < sum_count; sum++) update.sums[sum] = input(import, 2 + (2 + sum) * count + i);
    apply(import, &update);
    results.at[i] = update.x;
    for (int sum = 0; sum < sum_count; sum++) results.at[(1 + sum) * count + i] = update.sums[sum];
  }
  return build_tuple(builder, results);
}

static Value *read_momentum(Import *import) { return read_optimizer(import, 1, apply_momentum); }
static Value *read_adagrad(Import *import) { return read_optimizer(import, 1, apply_adagrad); }
static Value *read_adam(Import *import) { return read_optimizer(import, 2, apply_adam); }

const OperatorReader onnx_training_readers[] = {
    {TRAINING_DOMAIN ".Gradient", read_gradient},
    {TRAINING_DOMAIN ".Momentum", read_momentum},
    {TRAINING_DOMAIN ".Adagrad", read_adagrad},
    {TRAINING_DOMAIN ".Adam", read_adam},
    {0},
};
