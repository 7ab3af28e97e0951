#include "recipes/support_vectors.h"

#include <math.h>

#include "base/numbers.h"

Value *dot_rows(Builder *builder, Value *samples, Value *rows, Value *bias) {
  return build(builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(samples, rows, bias));
}

static Value *squared_lengths(Builder *builder, Value *rows, bool keep_dims) {
  return reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, rows, rows), AXES(1), keep_dims);
}

// By one product of matrices. Measuring from the middle of the vectors keeps its terms from cancelling.
static Value *squared_distances(Builder *builder, Value *samples, Value *vectors) {
  Value *middle = reduce(builder, OP_REDUCE_MEAN, vectors, AXES(0), false);
  samples = binary(builder, OP_SUB, samples, middle);
  vectors = binary(builder, OP_SUB, vectors, middle);
  Value *rest =
      dot_rows(builder, samples, with_number(builder, OP_MUL, vectors, -2), squared_lengths(builder, vectors, false));
  return clip(builder, binary(builder, OP_ADD, rest, squared_lengths(builder, samples, true)), 0, INFINITY);
}

Value *kernel_values(Builder *builder, SupportKernel kernel, Value *samples, Value *vectors) {
  if (kernel.kind == KERNEL_LINEAR) return dot_rows(builder, samples, vectors, NULL);
  if (kernel.kind == KERNEL_RADIAL) {
    return unary(builder, OP_EXP,
                 with_number(builder, OP_MUL, squared_distances(builder, samples, vectors), -kernel.gamma));
  }
  Value *products = with_number(builder, OP_MUL, dot_rows(builder, samples, vectors, NULL), kernel.gamma);
  products = with_number(builder, OP_ADD, products, kernel.offset);
  return kernel.kind == KERNEL_POLYNOMIAL ? with_number(builder, OP_POW, products, kernel.degree)
                                          : unary(builder, OP_TANH, products);
}

int64_t support_vector_count(const int64_t *vector_counts, int64_t classes) {
  int64_t total = 0;
  for (int64_t i = 0; i < classes; i++) {
    require(vector_counts[i] >= 0, "a count of support vectors is negative");
    total = checked_add(total, vector_counts[i]);
  }
  return total;
}

Value *contest_margins(Builder *builder, Value *kernels, Value *weights, Value *offsets, const int64_t *vector_counts) {
  int64_t classes = weights->type.dims[0].constant + 1;
  require_size(weights->type.dims[1], dim_of(support_vector_count(vector_counts, classes)), "a row of coefficients");

  Values parts = values_new(builder->arena, (int)classes);
  int64_t *sides = NEW_ARRAY(builder->arena, int64_t, 2 * contest_count(classes));
  for (int64_t i = 0, end = 0, filled = 0; i < classes; i++) {
    int64_t begin = end;
    end += vector_counts[i];
    parts.at[i] =
        dot_rows(builder, slice(builder, kernels, 1, begin, end), slice(builder, weights, 1, begin, end), NULL);
    for (int64_t rival = i + 1; rival < classes; rival++) {
      sides[filled++] = i * (classes - 1) + rival - 1;
      sides[filled++] = rival * (classes - 1) + i;
    }
  }
  Value *pairs = reshape(builder, integer_vector(builder, checked_int32(2 * contest_count(classes)), sides),
                         INTEGERS_OF(builder, -1, 2));
  Value *sums = reduce(builder, OP_REDUCE_SUM, gather(builder, concat(builder, parts, 1), pairs, 1), AXES(2), false);
  return binary(builder, OP_ADD, sums, offsets);
}

// From the first class's share of each contest: [samples, class, rival], with zeros where the two are the same.
static Value *shares_by_rival(Builder *builder, Value *shares, int64_t classes) {
  int64_t contests = contest_count(classes);
  int64_t *sources = NEW_ARRAY(builder->arena, int64_t, classes * classes);
  for (int64_t i = 0, contest = 0; i < classes; i++) {
    for (int64_t rival = i + 1; rival < classes; rival++, contest++) {
      sources[i * classes + rival] = 1 + contest;
      sources[rival * classes + i] = 1 + contests + contest;
    }
  }
  Value *others = binary(builder, OP_SUB, scalar_like(builder, shares, 1), shares);
  Value *all = pad(builder, concat(builder, VALUES(shares, others), 1), INTEGERS_OF(builder, 0, 1),
                   INTEGERS_OF(builder, 0, 0), NULL);
  Value *table = integer_vector(builder, checked_int32(classes * classes), sources);
  return gather(builder, all, reshape(builder, table, INTEGERS_OF(builder, classes, classes)), 1);
}

// Probabilities p from the contests, by the second method of Wu, Lin and Weng: p'Qp is minimised one class at a time.
// The loop stops where libsvm's does, which is far enough from the optimum to show.
enum { SWEEPS, PROBABILITIES, FORM, DIAGONAL };

// p'Qp - Qp, which is zero at the optimum.
static Value *imbalance(Builder *builder, Value *form, Value *p) {
  Value *terms = binary(builder, OP_MUL, form, unsqueeze(builder, p, AXES(1)));
  Value *slopes = reduce(builder, OP_REDUCE_SUM, terms, AXES(2), false);
  Value *level = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, p, slopes), AXES(1), true);
  return binary(builder, OP_SUB, level, slopes);
}

// 1 for each sample that needs another sweep, else 0.
static Value *unsettled(Builder *builder, Values variables) {
  Value *p = variables.at[PROBABILITIES];
  Value *errors = unary(builder, OP_ABS, imbalance(builder, variables.at[FORM], p));
  Value *worst = reduce(builder, OP_REDUCE_MAX, errors, AXES(1), true);
  double tolerance = 0.005 / (double)p->type.dims[1].constant;
  return cast(builder, with_number(builder, OP_GREATER_EQUAL, worst, tolerance), p->type.dtype);
}

static Value *needs_sweep(Builder *builder, Values variables) {
  enum { MAX_SWEEPS = 100 };
  Value *count = reduce(builder, OP_REDUCE_SUM, unsettled(builder, variables), AXES(0, 1), false);
  return binary(builder, OP_AND, with_number(builder, OP_GREATER, count, 0),
                with_number(builder, OP_LESS, variables.at[SWEEPS], MAX_SWEEPS));
}

static Value *sweep(Builder *builder, Values variables, Value *identity) {
  Value *p = variables.at[PROBABILITIES];
  Value *rates = binary(builder, OP_DIV, unsettled(builder, variables), variables.at[DIAGONAL]);
  for (int64_t i = 0; i < identity->type.dims[0].constant; i++) {
    Value *steps = binary(builder, OP_MUL, imbalance(builder, variables.at[FORM], p), rates);
    Value *step = slice(builder, steps, 1, i, i + 1);
    p = binary(builder, OP_ADD, p, binary(builder, OP_MUL, step, slice(builder, identity, 0, i, i + 1)));
    p = binary(builder, OP_DIV, p, with_number(builder, OP_ADD, step, 1));
  }
  return build_tuple(builder, VALUES(with_number(builder, OP_ADD, variables.at[SWEEPS], 1), p, variables.at[FORM],
                                     variables.at[DIAGONAL]));
}

static Value *couple(Builder *builder, Value *shares, int64_t classes) {
  int64_t square_size = classes * classes;
  float *ones = NEW_ARRAY(builder->arena, float, square_size);
  for (int64_t i = 0; i < classes; i++) ones[i * classes + i] = 1;
  Type square = type_of_sizes(DTYPE_FLOAT32, 2, (int64_t[]){classes, classes});
  Value *identity = cast(builder, constant_view(builder->arena, &square, ones), shares->type.dtype);

  Value *wins = shares_by_rival(builder, shares, classes);
  Value *diagonal = reduce(builder, OP_REDUCE_SUM, binary(builder, OP_MUL, wins, wins), AXES(1), false);
  Value *form = binary(builder, OP_SUB, binary(builder, OP_MUL, unsqueeze(builder, diagonal, AXES(1)), identity),
                       binary(builder, OP_MUL, wins, transpose(builder, wins, AXES(0, 2, 1))));
  Value *even = expand(builder, scalar_like(builder, shares, 1 / (double)classes), shape_of(builder, diagonal));
  Values variables = VALUES(scalar(builder, DTYPE_INT32, 0), even, form, diagonal);
  Node loop = {OP_WHILE, .inputs = variables};
  for (int is_body = 0; is_body < 2; is_body++) {
    Builder *inner = builder_nested(builder);
    Values inputs = build_inputs_like(inner, variables);
    Value *results = is_body ? sweep(inner, inputs, identity) : needs_sweep(inner, inputs);
    loop.graphs[is_body] = graph_finish(builder->arena, inputs, tuple_members(inner, results));
  }
  return build_node(builder, &loop)->members.at[PROBABILITIES];
}

Value *contests_won(Builder *builder, Value *margins, int64_t classes) {
  Value *wins = cast(builder, with_number(builder, OP_GREATER, margins, 0), margins->type.dtype);
  return reduce(builder, OP_REDUCE_SUM, shares_by_rival(builder, wins, classes), AXES(2), false);
}

Value *contest_probabilities(Builder *builder, Value *margins, Value *slopes, Value *offsets, int64_t classes) {
  Value *odds = binary(builder, OP_ADD, binary(builder, OP_MUL, margins, slopes), offsets);
  return couple(builder, clip(builder, unary(builder, OP_SIGMOID, unary(builder, OP_NEG, odds)), 1e-7, 1 - 1e-7),
                classes);
}
