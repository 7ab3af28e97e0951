// Einsum, as matrix products from left to right.
#include "recipes/einsum.h"

#include "ops/compose.h"

// An axis's label is its letter, or for one under an ellipsis, its distance from the last of those.
enum { LABEL_COUNT = 128 };

typedef struct {
  Value *value;
  Axes labels;
} Term;

static void append_label(Axes *labels, int label) {
  checked_rank(labels->count + 1);
  labels->at[labels->count++] = (int8_t)label;
}

static bool is_letter(char symbol) { return (symbol >= 'a' && symbol <= 'z') || (symbol >= 'A' && symbol <= 'Z'); }

static bool skip(const char **text, const char *word) {
  *text += strspn(*text, " ");
  bool is_there = strncmp(*text, word, strlen(word)) == 0;
  if (is_there) *text += strlen(word);
  return is_there;
}

static Axes joined(Axes first, Axes second) {
  for (int i = 0; i < second.count; i++) append_label(&first, second.at[i]);
  return first;
}

static Axes parse_letters(const char **text) {
  Axes labels = {0};
  while (skip(text, "") && is_letter(**text)) append_label(&labels, *(*text)++);
  return labels;
}

static Axes ellipsis_labels(int count) {
  Axes labels = {0};
  while (count > 0) append_label(&labels, --count);
  return labels;
}

// An input's ellipsis covers what is left of its rank, and the output's the most that any input's does.
static Axes parse_term(const char **text, const Value *operand, int *widest) {
  Axes before = parse_letters(text);
  if (!skip(text, "...")) return before;
  Axes after = parse_letters(text);
  int width = operand ? rank_of(operand) - before.count - after.count : *widest;
  if (width > *widest) *widest = width;
  return joined(joined(before, ellipsis_labels(width)), after);
}

// Those of the labels that are, or are not, among the others.
static Axes labels_among(Axes labels, Axes others, bool are_among) {
  Axes chosen = {0};
  for (int i = 0; i < labels.count; i++) {
    if (axes_contain(others, labels.at[i]) == are_among) append_label(&chosen, labels.at[i]);
  }
  return chosen;
}

static Axes axes_of(Term term, Axes labels) {
  Axes axes = {0};
  for (int i = 0; i < labels.count; i++) axes_append(&axes, axes_find(term.labels, labels.at[i]));
  return axes;
}

static Value *arranged(Builder *builder, Term term, Axes labels) {
  return transpose(builder, term.value, axes_of(term, labels));
}

static Term summed(Builder *builder, Term term, Axes labels) {
  return (Term){reduce(builder, OP_REDUCE_SUM, term.value, axes_of(term, labels), false),
                labels_among(term.labels, labels, false)};
}

// Two axes with one label become their diagonal, as the last axis.
static Term take_diagonals(Builder *builder, Term term) {
  for (int second = 1; second < term.labels.count; second++) {
    int first = axes_find(term.labels, term.labels.at[second]);
    if (first == second) continue;
    require_size(term.value->type.dims[second], term.value->type.dims[first], "an axis with a repeated label");
    Axes pair = AXES((int8_t)first, (int8_t)second);
    Axes order = joined(axes_complement(pair, term.labels.count), pair);
    Value *square = transpose(builder, term.value, order);
    Value *side = size_of(builder, term.value, first);
    Value *diagonal = binary(builder, OP_MUL, count_up_to(builder, side), with_number(builder, OP_ADD, side, 1));
    Term smaller = {gather(builder, merge_from(builder, square, order.count - 2), diagonal, order.count - 2)};
    for (int i = 0; i < order.count - 1; i++) append_label(&smaller.labels, term.labels.at[order.at[i]]);
    return take_diagonals(builder, smaller);
  }
  return term;
}

// The term as [batch..., rows, columns].
static Value *as_matrices(Builder *builder, Term term, Axes batch, Axes rows, Axes columns) {
  Value *x = arranged(builder, term, joined(joined(batch, rows), columns));
  int middle = batch.count + rows.count;
  Values sizes =
      VALUES(sizes_of(builder, x, axes_range(0, batch.count)), product_of_sizes(builder, x, batch.count, middle),
             product_of_sizes(builder, x, middle, rank_of(x)));
  return reshape_by_sizes(builder, x, sizes);
}

// The labels that nothing later needs, and that are not summed by a product with the other term. A size of 1
// broadcasts.
static Axes lone_labels(Term term, Term other, const int *uses) {
  Axes lone = {0};
  for (int axis = 0; axis < term.labels.count; axis++) {
    int twin = axes_find(other.labels, term.labels.at[axis]);
    bool is_alone = twin < 0 || dim_is(term.value->type.dims[axis], 1) || dim_is(other.value->type.dims[twin], 1);
    if (is_alone && !uses[term.labels.at[axis]]) append_label(&lone, term.labels.at[axis]);
  }
  return lone;
}

static Term contract(Builder *builder, Term left, Term right, const int *uses) {
  Term a = summed(builder, left, lone_labels(left, right, uses));
  Term b = summed(builder, right, lone_labels(right, left, uses));
  Axes shared = labels_among(a.labels, b.labels, true);
  Axes batch = {0};
  Axes inner = {0};
  for (int i = 0; i < shared.count; i++) append_label(uses[shared.at[i]] ? &batch : &inner, shared.at[i]);
  Axes rows = labels_among(a.labels, shared, false);
  Axes columns = labels_among(b.labels, shared, false);
  Value *product = binary(builder, OP_MATMUL, as_matrices(builder, a, batch, rows, inner),
                          as_matrices(builder, b, batch, inner, columns));
  Values sizes = VALUES(sizes_of(builder, product, axes_range(0, batch.count)),
                        sizes_of(builder, a.value, axes_of(a, rows)), sizes_of(builder, b.value, axes_of(b, columns)));
  return (Term){reshape_by_sizes(builder, product, sizes), joined(joined(batch, rows), columns)};
}

static void count_uses(int *uses, Axes labels, int change) {
  for (int i = 0; i < labels.count; i++) uses[labels.at[i]] += change;
}

// Without an arrow, the result has the ellipsis and then each letter that occurs once, in ASCII order.
static Axes parse_result(const char **text, const int *uses, int widest) {
  bool is_explicit = skip(text, "->");
  Axes labels = is_explicit ? parse_term(text, NULL, &widest) : ellipsis_labels(widest);
  for (int label = 'A'; !is_explicit && label <= 'z'; label++) {
    if (uses[label] == 1) append_label(&labels, label);
  }
  require(skip(text, "") && !**text, "its equation does not fit its inputs at '%s'", *text);
  for (int i = 0; i < labels.count; i++) {
    require(uses[labels.at[i]] && axes_find(labels, labels.at[i]) == i,
            "the result's label '%c' is repeated, or is in no input", labels.at[i]);
  }
  return labels;
}

Value *einsum(Builder *builder, const char *equation, Values operands) {
  require(operands.count, "it has no input");
  const char *text = equation;
  Term *terms = NEW_ARRAY(builder->arena, Term, operands.count);
  int uses[LABEL_COUNT] = {0};
  int widest = 0;
  for (int i = 0; i < operands.count; i++) {
    require(i == 0 || skip(&text, ","), "its equation has no term for input %d", i);
    terms[i] = (Term){operands.at[i], parse_term(&text, operands.at[i], &widest)};
    require_rank(builder->arena, &terms[i].value->type, terms[i].labels.count, "an input");
    count_uses(uses, terms[i].labels, 1);
  }
  Axes labels = parse_result(&text, uses, widest);
  count_uses(uses, labels, 1);

  Term result = {0};
  for (int i = 0; i < operands.count; i++) {
    count_uses(uses, terms[i].labels, -1);
    Term term = take_diagonals(builder, terms[i]);
    result = i ? contract(builder, result, term, uses) : term;
  }
  return arranged(builder, summed(builder, result, labels_among(result.labels, labels, false)), labels);
}
