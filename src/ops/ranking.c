// Operators that find the largest or smallest elements along an axis.
#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "ops/compose.h"
#include "ops/lines.h"

typedef struct {
  double real;     // the key; larger is better
  int64_t integer; // decides between int64 keys that double cannot tell apart
  int64_t index;
} Ranked;

// Of equal elements the first is better. NaN is larger than any number.
static inline int compare_ranked(const Ranked *a, const Ranked *b) {
  if (a->real != b->real) return a->real > b->real ? -1 : 1;
  if (a->integer != b->integer) return a->integer > b->integer ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static Tensor rankable(const Call *call) {
  return call->inputs[0]->dtype == DTYPE_FLOAT32 ? *call->inputs[0] : tensor_widened(call->scratch, call->inputs[0]);
}

static Ranked rank_element(const Tensor *wide, int64_t position, int64_t index, bool prefers_smallest) {
  int64_t integer = dtype_in(wide->dtype, FLOATS) ? 0 : ((const int64_t *)wide->data)[position];
  double real = 0;
  if (wide->dtype == DTYPE_FLOAT32) real = ((const float *)wide->data)[position];
  if (wide->dtype == DTYPE_FLOAT64) real = ((const double *)wide->data)[position];
  if (wide->dtype == DTYPE_UINT64) integer ^= INT64_MIN;
  if (isnan(real)) {
    real = INFINITY;
    integer = 1;
  }
  return prefers_smallest ? (Ranked){-real, ~integer, index} : (Ranked){real, integer, index};
}

static void infer_arg(Arena *arena, Node *node) {
  require(dtype_in(node->attributes.dtype, INDEX_TYPES), "an index is int32 or int64");
  require(!dim_is(input_type(node, 0)->dims[node->attributes.axis], 0), "the axis is empty");
  infer_reduced_shape(node);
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
  if (indices->rank != UNRANKED) node->attributes.axis = checked_axis(node->attributes.axis, indices->rank);
  if (indices->rank == UNRANKED || input_type(node, 1)->rank == UNRANKED) {
    output_type(node)->rank = UNRANKED;
  } else {
    Dim *size = &output_type(node)->dims[node->attributes.axis];
    Dim k = *operand_contents(arena, node->inputs.at[1], 1, "k");
    require(!dim_is_known(k) || !dim_is_known(*size) || k.constant <= size->constant, "k is larger than the axis");
    *size = dim_is_of_sizes(k) ? k : dim_unknown(arena);
  }
  *indices = *output_type(node);
  indices->dtype = DTYPE_INT32;
  indices->quantization = NULL;
}

// Puts an item into a heap whose worst is first, at an empty place or below it.
static void sift_down(Ranked *heap, int64_t count, int64_t place, Ranked item) {
  for (int64_t child = 2 * place + 1; child < count; place = child, child = 2 * place + 1) {
    child += child + 1 < count && compare_ranked(&heap[child + 1], &heap[child]) > 0;
    if (compare_ranked(&heap[child], &item) < 0) break;
    heap[place] = heap[child];
  }
  heap[place] = item;
}

enum { SKIPPED_AT_ONCE = 16 };

// Of a fixed length, so that the compiler makes vectors of it.
static bool are_all_below(const float *numbers, float sign, float bar) {
  int below = 0;
  for (int i = 0; i < SKIPPED_AT_ONCE; i++) below += numbers[i] * sign < bar;
  return below == SKIPPED_AT_ONCE;
}

// Leaves the best k of a line in `best`, in order. The worst of them so far sets a bar that few later elements pass.
static void select_best(Ranked *best, int64_t k, const Tensor *input, Lines lines, int64_t line,
                        bool prefers_smallest) {
  const int64_t start = line_start(&lines, line);
  const float *floats = input->dtype == DTYPE_FLOAT32 ? (const float *)input->data + start : NULL;
  const float sign = prefers_smallest ? -1 : 1;
  for (int64_t i = k - 1; i >= 0; i--)
    sift_down(best, k, i, rank_element(input, start + i * lines.stride, i, prefers_smallest));
  for (int64_t first = k; first < lines.length; first += SKIPPED_AT_ONCE) {
    const int64_t end = min64(first + SKIPPED_AT_ONCE, lines.length);
    const bool is_dense = floats && lines.stride == 1 && end - first == SKIPPED_AT_ONCE;
    if (is_dense && are_all_below(floats + first, sign, (float)best->real)) continue;
    for (int64_t i = first; i < end; i++) {
      if (floats && floats[i * lines.stride] * sign < best->real) continue;
      Ranked next = rank_element(input, start + i * lines.stride, i, prefers_smallest);
      if (compare_ranked(&next, best) < 0) sift_down(best, k, 0, next);
    }
  }
  for (int64_t count = k - 1; count > 0; count--) {
    Ranked last = best[count];
    best[count] = best[0];
    sift_down(best, count, 0, last);
  }
}

static void evaluate_top_k(const Call *call) {
  Tensor input = rankable(call);
  Lines from = lines_along(&input, call->attributes->axis);
  Lines to = lines_along(call->outputs[0], call->attributes->axis);
  Ranked *ranked = NEW_ARRAY(call->scratch, Ranked, to.length);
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
