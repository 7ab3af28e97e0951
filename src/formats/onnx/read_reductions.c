// Reductions, running sums and the largest elements.
#include "formats/onnx/reader.h"
#include "ops/computed_axes.h"
#include "recipes/draws.h"

static Value *reduce_along_inputs(Import *import, Op op, Value *x, bool keep_dims) {
  Builder *builder = import->builder;
  Value *listed = axes_operand(import, 1);
  bool empty_means_all = !int_attribute(import, "noop_with_empty_axes", 0);
  if (is_computed(listed)) {
    require(keep_dims || !empty_means_all || type_is_static(&listed->type), "the number of its axes is not known");
    Value *reduced = reduce_computed(builder, op, x, listed, empty_means_all);
    return keep_dims ? reduced : squeeze_computed(builder, reduced, listed);
  }
  Axes axes = distinct_axes(import, listed, x);
  if (axes.count || !empty_means_all) return reduce(builder, op, x, axes, keep_dims);
  if (x->type.rank != UNRANKED) return reduce(builder, op, x, axes_range(0, x->type.rank), keep_dims);
  Value *total = reduce(builder, op, flattened(builder, x), AXES(0), false);
  Value *ones = expand(builder, INTEGERS_OF(builder, 1), shape_of(builder, shape_of(builder, x)));
  return keep_dims ? reshape(builder, total, ones) : total;
}

static Value *reduce_as_told(Import *import, Op op, Value *x) {
  return reduce_along_inputs(import, op, x, int_attribute(import, "keepdims", 1));
}

static Value *reduce_input(Import *import) { return reduce_as_told(import, import->row->op, input(import, 0)); }

static Value *read_reduce(Import *import) {
  return is_computed(axes_operand(import, 1)) ? read_as_composite(import, reduce_input) : reduce_input(import);
}

static Value *read_reduce_l1(Import *import) {
  return reduce_as_told(import, OP_REDUCE_SUM, unary(import->builder, OP_ABS, input(import, 0)));
}

// The sum of the squares, through the row's operator if it has one.
static Value *read_reduce_squares(Import *import) {
  Value *sum =
      reduce_as_told(import, OP_REDUCE_SUM, binary(import->builder, OP_MUL, input(import, 0), input(import, 0)));
  return import->row->op ? real_function(import->builder, import->row->op, sum) : sum;
}

static Value *read_reduce_log_sum(Import *import) {
  return real_function(import->builder, OP_LOG, reduce_as_told(import, OP_REDUCE_SUM, input(import, 0)));
}

static Value *read_reduce_log_sum_exp(Import *import) {
  Builder *builder = import->builder;
  Value *x = integers_as_reals(builder, input(import, 0));
  Value *shift = exponent_shift(builder, reduce_along_inputs(import, OP_REDUCE_MAX, x, true));
  Value *sum = reduce_as_told(import, OP_REDUCE_SUM, unary(builder, OP_EXP, binary(builder, OP_SUB, x, shift)));
  Value *result = binary(builder, OP_ADD, unary(builder, OP_LOG, sum), reshape(builder, shift, shape_of(builder, sum)));
  return cast(builder, result, input(import, 0)->type.dtype);
}

static Value *read_arg(Import *import) {
  Attributes attributes = {.dtype = DTYPE_INT64,
                           .axis = axis_attribute(import, "axis", 0),
                           .keep_dims = int_attribute(import, "keepdims", 1),
                           .reverse = int_attribute(import, "select_last_index", 0)};
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *accumulate_along(Import *import, Value *x, int axis) {
  Attributes attributes = {
      .axis = axis, .exclusive = int_attribute(import, "exclusive", 0), .reverse = int_attribute(import, "reverse", 0)};
  return build(import->builder, import->row->op, &attributes, VALUES(x));
}

static Value *accumulate_along_input(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  return reshape(builder, accumulate_along(import, view_around(builder, x, input(import, 1)), 1), shape_of(builder, x));
}

static Value *read_running(Import *import) {
  if (is_computed(input(import, 1))) return read_as_composite(import, accumulate_along_input);
  Axes axes = constant_axes(import, input(import, 1));
  require(axes.count == 1, "it needs one axis");
  return accumulate_along(import, input(import, 0), axes.at[0]);
}

static Value *read_top_k(Import *import) {
  Builder *builder = import->builder;
  ignore_attribute(import, "sorted"); // sorted is one of the orders that unsorted allows
  Value *k = import->opset < 10 ? INTEGERS_OF(builder, int_attribute(import, "k", -1)) : input(import, 1);
  Attributes attributes = {.axis = axis_attribute(import, "axis", -1), .reverse = !int_attribute(import, "largest", 1)};
  Values top = build(builder, OP_TOP_K, &attributes, VALUES(input(import, 0), k))->members;
  return build_tuple(builder, VALUES(top.at[0], cast(builder, top.at[1], DTYPE_INT64)));
}

const OperatorReader onnx_reduction_readers[] = {
    {"ReduceSum", read_reduce, OP_REDUCE_SUM},
    {"ReduceMean", read_reduce, OP_REDUCE_MEAN},
    {"ReduceProd", read_reduce, OP_REDUCE_PROD},
    {"ReduceMin", read_reduce, OP_REDUCE_MIN},
    {"ReduceMax", read_reduce, OP_REDUCE_MAX},
    {"ReduceL1", read_reduce_l1, .is_composite = true},
    {"ReduceL2", read_reduce_squares, OP_SQRT, .is_composite = true},
    {"ReduceSumSquare", read_reduce_squares, .is_composite = true},
    {"ReduceLogSum", read_reduce_log_sum, .is_composite = true},
    {"ReduceLogSumExp", read_reduce_log_sum_exp, .is_composite = true},
    {"ArgMin", read_arg, OP_ARG_MIN},
    {"ArgMax", read_arg, OP_ARG_MAX},
    {"CumSum", read_running, OP_CUMSUM},
    {"CumProd", read_running, OP_CUMPROD},
    {"TopK", read_top_k},
    {0},
};
