// Operators that combine, count or rank the elements along axes.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/lines.h"

static void drop_axes(Node *node, Axes axes) {
  const Type *input = input_type(node, 0);
  output_type(node)->rank = 0;
  for (int axis = 0; axis < input->rank; axis++) {
    bool is_reduced = axes_contain(axes, axis);
    if (!is_reduced || node->attributes.keep_dims)
      type_append(output_type(node), is_reduced ? dim_of(1) : input->dims[axis]);
  }
}

// ---- REDUCE_*

static void infer_reduce(Arena *arena, Node *node) {
  node->attributes.axes = axes_sorted(node->attributes.axes);
  drop_axes(node, node->attributes.axes);
}

static Op combining_op(Op reduction) {
  switch (reduction) {
  case OP_CUMPROD:
  case OP_REDUCE_PROD: return OP_MUL;
  case OP_REDUCE_MIN: return OP_MIN;
  case OP_REDUCE_MAX: return OP_MAX;
  default: return OP_ADD;
  }
}

// Totals are kept as double or int64. Stores the start of one.
static void start_total(const Tensor *totals, int64_t index, Op combine, DType dtype) {
  bool is_extreme = combine == OP_MIN || combine == OP_MAX;
  if (is_extreme && !dtype_in(dtype, FLOATS)) {
    int64_t highest = dtype == DTYPE_UINT64 ? -1 : dtype_highest(dtype);
    tensor_set_integer(totals, index, combine == OP_MIN ? highest : dtype_lowest(dtype));
  } else {
    tensor_set_real(totals, index, is_extreme ? (combine == OP_MIN ? INFINITY : -INFINITY) : combine == OP_MUL);
  }
}

static inline void accumulate(Op combine, const Tensor *totals, int64_t total, const Tensor *wide, int64_t index) {
  if (totals->dtype == DTYPE_FLOAT64) {
    double *sum = (double *)totals->data + total;
    double term = ((const double *)wide->data)[index];
    *sum = combine == OP_ADD ? *sum + term : operators[combine]->real(*sum, term, NULL);
  } else {
    int64_t *sum = (int64_t *)totals->data + total;
    int64_t term = ((const int64_t *)wide->data)[index];
    *sum = combine == OP_ADD ? (int64_t)((uint64_t)*sum + (uint64_t)term)
                             : integer_result(combine, totals->dtype, *sum, term);
  }
}

static Tensor widened(const Call *call) {
  const Tensor *input = call->inputs[0];
  if (input->dtype == DTYPE_UINT64) return *input;
  return tensor_converted(call->scratch, input, dtype_in(input->dtype, FLOATS) ? DTYPE_FLOAT64 : DTYPE_INT64);
}

static void evaluate_reduce(const Call *call) {
  Op combine = combining_op(call->node->op);
  Tensor input = widened(call);
  Tensor totals = input;
  for (int i = 0; i < call->attributes->axes.count; i++) totals.dims[call->attributes->axes.at[i]] = 1;
  int64_t count = tensor_count(&totals);
  totals.data = arena_buffer(call->scratch, tensor_bytes(&totals));
  for (int64_t i = 0; i < count; i++) start_total(&totals, i, combine, call->inputs[0]->dtype);

  Loop loop = loop_broadcasting((const Tensor *[]){&input, &totals}, 2);
  Level row = loop_row(&loop);
  Cursor cursor = {0};
  for (int64_t left = loop_row_count(&loop); left > 0; left--, loop_advance(&loop, &cursor)) {
    for (int64_t i = 0; i < row.size; i++) {
      accumulate(combine, &totals, cursor.offsets[1] + i * row.strides[1], &input, cursor.offsets[0] + i);
    }
  }
  if (call->node->op == OP_REDUCE_MEAN) {
    int64_t terms = tensor_count(&input) / count;
    Tensor divisor = tensor_converted(call->scratch, &(Tensor){.dtype = DTYPE_INT64, .data = &terms}, input.dtype);
    for (int64_t i = 0; i < count; i++) accumulate(OP_DIV, &totals, i, &divisor, 0);
  }
  tensor_convert_into(&totals, call->outputs[0]);
}

#define REDUCTION(id, operand_types)                                                                                   \
  OPERATOR(id, .required = 1, .types = (operand_types), .traits = SOME_AXES | REDUCES, .infer = infer_reduce,          \
           .evaluate = evaluate_reduce)

// An empty list of axes reduces nothing. Reducing no elements gives 0, NaN, 1, and the type's highest and lowest value.
REDUCTION(REDUCE_SUM, NUMBERS);
REDUCTION(REDUCE_MEAN, NUMBERS);
REDUCTION(REDUCE_PROD, NUMBERS);
REDUCTION(REDUCE_MIN, PLAIN_TYPES);
REDUCTION(REDUCE_MAX, PLAIN_TYPES);

// ---- CUMSUM and CUMPROD

static void evaluate_running(const Call *call) {
  Op combine = combining_op(call->node->op);
  Tensor input = widened(call);
  Tensor sums = input;
  sums.data = arena_buffer(call->scratch, tensor_bytes(&sums));
  Lines lines = lines_along(&input, call->attributes->axis);
  for (int64_t line = 0; line < lines.count; line++) {
    int64_t storage = 0;
    Tensor total = {.dtype = input.dtype, .data = &storage};
    start_total(&total, 0, combine, input.dtype);
    for (int64_t i = 0, start = line_start(&lines, line); i < lines.length; i++) {
      int64_t index = start + (call->attributes->reverse ? lines.length - 1 - i : i) * lines.stride;
      int64_t before = storage;
      accumulate(combine, &total, 0, &input, index);
      memcpy((int64_t *)sums.data + index, call->attributes->exclusive ? &before : &storage, sizeof storage);
    }
  }
  tensor_convert_into(&sums, call->outputs[0]);
}

// x moved `distance` places along the axis, with ones behind it.
static Value *shifted(Builder *builder, Value *x, const Attributes *attributes, int64_t distance) {
  int axis = attributes->axis;
  Value *ones = expand(builder, scalar_like(builder, x, 1), shape_of(builder, slice(builder, x, axis, 0, distance)));
  if (attributes->reverse) return concat(builder, VALUES(slice(builder, x, axis, distance, INT64_MAX), ones), axis);
  return concat(builder, VALUES(ones, slice(builder, x, axis, 0, -distance)), axis);
}

// Each step doubles the number of factors that an element has taken in.
static Value *decompose_cumprod(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Dim length = x->type.dims[checked_axis(node->attributes.axis, rank_of(x))];
  if (!dim_is_known(length) || length.constant > INT32_MAX) return NULL;
  if (node->attributes.exclusive) x = shifted(builder, x, &node->attributes, 1);
  for (int64_t distance = 1; distance < length.constant; distance *= 2)
    x = binary(builder, OP_MUL, x, shifted(builder, x, &node->attributes, distance));
  return x;
}

OPERATOR(CUMSUM, .required = 1, .types = NUMBERS, .traits = ONE_AXIS, .evaluate = evaluate_running);
OPERATOR(CUMPROD, .required = 1, .types = NUMBERS, .traits = ONE_AXIS, .evaluate = evaluate_running,
         .decompose = decompose_cumprod);

// ---- ARG_MIN, ARG_MAX and TOP_K

typedef struct {
  double real;     // the key; larger is better
  int64_t integer; // decides between int64 keys that double cannot tell apart
  int64_t index;
} Ranked;

// Of equal elements the first is better. NaN is larger than any number.
static int compare_ranked(const void *left, const void *right) {
  const Ranked *a = left;
  const Ranked *b = right;
  if (a->real != b->real) return a->real > b->real ? -1 : 1;
  if (a->integer != b->integer) return a->integer > b->integer ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static Tensor rankable(const Call *call) {
  return call->inputs[0]->dtype == DTYPE_FLOAT32 ? *call->inputs[0] : widened(call);
}

static Ranked rank_element(const Tensor *wide, int64_t position, int64_t index, bool prefers_smallest) {
  int64_t integer = dtype_in(wide->dtype, FLOATS) ? 0 : ((const int64_t *)wide->data)[position];
  double real = wide->dtype == DTYPE_FLOAT32   ? ((const float *)wide->data)[position]
                : wide->dtype == DTYPE_FLOAT64 ? ((const double *)wide->data)[position]
                                               : 0;
  if (wide->dtype == DTYPE_UINT64) integer ^= INT64_MIN;
  if (isnan(real)) real = INFINITY, integer = 1;
  return prefers_smallest ? (Ranked){-real, ~integer, index} : (Ranked){real, integer, index};
}

static void infer_arg(Arena *arena, Node *node) {
  require(dtype_in(node->attributes.dtype, INDEX_TYPES), "an index is int32 or int64");
  require(!dim_is(input_type(node, 0)->dims[node->attributes.axis], 0), "the axis is empty");
  drop_axes(node, AXES((int8_t)node->attributes.axis));
}

static void evaluate_arg(const Call *call) {
  Tensor input = rankable(call);
  Lines lines = lines_along(&input, call->attributes->axis);
  for (int64_t line = 0; line < lines.count; line++) {
    Ranked best = {0};
    for (int64_t i = 0, start = line_start(&lines, line); i < lines.length; i++) {
      Ranked next = rank_element(&input, start + i * lines.stride, call->attributes->reverse ? -i : i,
                                 call->node->op == OP_ARG_MIN);
      if (i == 0 || compare_ranked(&next, &best) < 0) best = next;
    }
    tensor_set_integer(call->outputs[0], line, llabs(best.index));
  }
}

static Value *decompose_arg(Builder *builder, const Node *node) {
  Attributes simpler = node->attributes;
  Axes axes = AXES((int8_t)simpler.axis);
  Value *x = node->inputs.at[0];
  if (simpler.keep_dims) {
    simpler.keep_dims = false;
    return unsqueeze(builder, build(builder, node->op, &simpler, VALUES(x)), axes);
  }
  if (!simpler.reverse) return NULL;
  simpler.reverse = false;
  Value *last = with_number(builder, OP_SUB, take(builder, size_of(builder, x, simpler.axis), 0, 0), 1);
  Value *from_end = build(builder, node->op, &simpler, VALUES(reversed(builder, x, axes)));
  return binary(builder, OP_SUB, cast(builder, last, simpler.dtype), from_end);
}

// The first of equal elements wins, or with `reverse` the last.
#define ARG(id)                                                                                                        \
  OPERATOR(id, .required = 1, .types = PLAIN_TYPES, .traits = ONE_AXIS | REDUCES | CONVERTS | DISCONTINUOUS,           \
           .infer = infer_arg, .evaluate = evaluate_arg, .decompose = decompose_arg)
ARG(ARG_MIN);
ARG(ARG_MAX);

static void infer_top_k(Arena *arena, Node *node) {
  Type *indices = &node->outputs.at[1]->type;
  if (indices->rank == UNRANKED || input_type(node, 1)->rank == UNRANKED) {
    output_type(node)->rank = UNRANKED;
  } else {
    node->attributes.axis = checked_axis(node->attributes.axis, indices->rank);
    Dim *size = &output_type(node)->dims[node->attributes.axis];
    Dim k = *operand_contents(arena, node->inputs.at[1], 1, "k");
    require(!dim_is_known(k) || !dim_is_known(*size) || k.constant <= size->constant, "k is larger than the axis");
    *size = dim_is_of_sizes(k) ? k : dim_unknown(arena);
  }
  *indices = *output_type(node);
  indices->dtype = DTYPE_INT32;
  indices->quantization = NULL;
}

// Leaves the best k of a line at the front of `best`, in order. That has room for 2 k: whenever it is full, the better
// half stays, and sets a bar that few later elements pass.
static void select_best(Ranked *best, int64_t k, const Tensor *input, Lines lines, int64_t line,
                        bool prefers_smallest) {
  const int64_t start = line_start(&lines, line);
  const float *floats = input->dtype == DTYPE_FLOAT32 ? (const float *)input->data + start : NULL;
  const float sign = prefers_smallest ? -1 : 1;
  double bar = -INFINITY;
  int64_t count = 0;
  for (int64_t i = 0; i < lines.length; i++) {
    if (floats && floats[i * lines.stride] * sign < bar) continue;
    best[count] = rank_element(input, start + i * lines.stride, i, prefers_smallest);
    if (i >= 2 * k && compare_ranked(&best[count], &best[k - 1]) > 0) continue;
    if (++count < 2 * k) continue;
    qsort(best, (size_t)count, sizeof *best, compare_ranked);
    count = k;
    bar = best[k - 1].real;
  }
  qsort(best, (size_t)count, sizeof *best, compare_ranked);
}

static void evaluate_top_k(const Call *call) {
  Tensor input = rankable(call);
  Lines from = lines_along(&input, call->attributes->axis);
  Lines to = lines_along(call->outputs[0], call->attributes->axis);
  Ranked *ranked = NEW_ARRAY(call->scratch, Ranked, min64(2 * to.length, from.length));
  for (int64_t line = 0; line < to.count && to.length; line++) {
    int64_t start = line_start(&from, line);
    select_best(ranked, to.length, &input, from, line, call->attributes->reverse);
    for (int64_t i = 0; i < to.length; i++) {
      int64_t position = line_start(&to, line) + i * to.stride;
      memcpy(tensor_element(call->outputs[0], position),
             tensor_element(call->inputs[0], start + ranked[i].index * from.stride),
             (size_t)dtype_size(call->inputs[0]->dtype));
      tensor_set_integer(call->outputs[1], position, ranked[i].index);
    }
  }
}

static Value *decompose_top_k(Builder *builder, const Node *node) {
  if (!node->attributes.reverse || !dtype_in(output_type(node)->dtype, FLOATS | SIGNED_INTEGERS)) return NULL;
  Value *negated = unary(builder, OP_NEG, node->inputs.at[0]);
  Values top =
      build(builder, OP_TOP_K, ATTRIBUTES(.axis = node->attributes.axis), VALUES(negated, node->inputs.at[1]))->members;
  return build_tuple(builder, VALUES(unary(builder, OP_NEG, top.at[0]), top.at[1]));
}

// (x, k) gives the k largest, or with `reverse` the smallest, best first, and their int32 indices.
OPERATOR(TOP_K, .required = 2, .outputs = 2, .types = NUMBERS, .parameters = OPERAND(1),
         .traits = DISCONTINUOUS | ANY_RANK, .infer = infer_top_k, .evaluate = evaluate_top_k,
         .decompose = decompose_top_k);
