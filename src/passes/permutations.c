// What can still be done about the transpositions that are left once each region has its layout.
#include "ops/compose.h"
#include "ops/target.h"
#include "passes/rules.h"

// The coarsest axes of which both shapes are groupings, and where each shape's axes start among them. Only a first
// size that both share may be free.
typedef struct {
  Type fine;
  int first[2][MAX_RANK + 1];
} Refinement;

static bool refine(const Type *a, const Type *b, Refinement *refinement) {
  const Type *shapes[] = {a, b};
  int axis[2] = {0, 0};
  int64_t left[2] = {1, 1};
  Type *fine = &refinement->fine;
  *fine = (Type){.dtype = a->dtype};
  int has_free_batch = a->rank > 0 && b->rank > 0 && !dim_is_known(a->dims[0]) && dim_equal(a->dims[0], b->dims[0]);
  if (a->rank == UNRANKED || b->rank == UNRANKED || type_free_sizes(a) != has_free_batch ||
      type_free_sizes(b) != has_free_batch)
    return false;
  for (int side = 0; has_free_batch && side < 2; side++) refinement->first[side][axis[side]++] = 0;
  if (has_free_batch) type_append(fine, a->dims[0]);
  for (;;) {
    for (int side = 0; side < 2; side++) {
      while (left[side] == 1 && axis[side] < shapes[side]->rank) {
        refinement->first[side][axis[side]] = fine->rank;
        left[side] = shapes[side]->dims[axis[side]++].constant;
      }
      refinement->first[side][shapes[side]->rank] = fine->rank;
    }
    int64_t size = left[0] < left[1] ? left[0] : left[1];
    if (size == 1) return true;
    if (size == 0 || left[0] % size || left[1] % size || fine->rank == MAX_RANK) return false;
    type_append(fine, dim_of(size));
    left[0] /= size;
    left[1] /= size;
  }
}

bool splits_and_merges(const Node *reshaping) {
  return refine(input_type(reshaping, 0), output_type(reshaping), &(Refinement){0});
}

// The fine axes, in the order in which `permutation` lists the coarse ones.
static Axes refined_permutation(Axes permutation, const int *first) {
  Axes fine = {0};
  for (int i = 0; i < permutation.count; i++) {
    for (int axis = first[permutation.at[i]]; axis < first[permutation.at[i] + 1]; axis++) axes_append(&fine, axis);
  }
  return fine;
}

// Targets that stop at four axes split a transposition of more, and that must not be undone.
enum { MOST_RUNS = 4 };

// Of axes that move together.
static int count_runs(Axes permutation) {
  int count = 0;
  for (int i = 0; i < permutation.count; i++) count += i == 0 || permutation.at[i] != permutation.at[i - 1] + 1;
  return count;
}

// Transpose, reshape, transpose: one transposition does it, where the reshape only splits and merges axes.
static Value *join_across_reshape(Builder *builder, const Node *node) {
  const Node *reshaping = sole_producer(node->inputs.at[0], OP_RESHAPE);
  const Node *earlier = reshaping ? sole_producer(reshaping->inputs.at[0], OP_TRANSPOSE) : NULL;
  Refinement refinement;
  if (!earlier || !refine(output_type(earlier), output_type(reshaping), &refinement)) return NULL;

  Axes to_source = refined_permutation(permutation_inverse(earlier->attributes.axes), refinement.first[0]);
  Axes to_result = refined_permutation(node->attributes.axes, refinement.first[1]);
  Axes joined = permutation_compose(permutation_inverse(to_source), to_result);
  if (count_runs(joined) > MOST_RUNS) return NULL;
  Type source = {.dtype = refinement.fine.dtype};
  for (int i = 0; i < to_source.count; i++) type_append(&source, refinement.fine.dims[to_source.at[i]]);
  Value *x = reshape_to(builder, earlier->inputs.at[0], &source, false);
  x->uses++; // keeps the new transposition from being joined with one further up, without end
  x = transpose(builder, x, joined);
  return reshape_to(builder, x, output_type(node), false);
}

static Value *simplify_transpose(Builder *builder, const Node *node) {
  if (!node_is_ranked(node) || is_per_axis(input_type(node, 0)->quantization)) return NULL;
  if (!permutation_is_free(node->attributes.axes, input_type(node, 0))) return join_across_reshape(builder, node);
  return reshape_to(builder, node->inputs.at[0], output_type(node), false);
}

// A dense layer on a transposed and flattened input reorders its weight instead.
static Value *absorb_into_weight(Builder *builder, const Node *node) {
  const Node *flatten = sole_producer(node->inputs.at[0], OP_RESHAPE);
  const Node *earlier = flatten ? sole_producer(flatten->inputs.at[0], OP_TRANSPOSE) : NULL;
  Value *weight = node->inputs.at[1];
  if (!earlier || !value_is_weight(weight) || weight->type.rank != 2 || node->attributes.transpose_a) return NULL;
  Axes permutation = earlier->attributes.axes;
  Type planes = *output_type(earlier);
  bool is_transposed = node->attributes.transpose_b;
  if (permutation.at[0] != 0 || output_type(flatten)->rank != 2 || !type_count(&weight->type)) return NULL;
  if (!dim_equal(type_product(builder->arena, &planes, 1, planes.rank), weight->type.dims[is_transposed])) return NULL;
  Value *flat = reshape_to(builder, earlier->inputs.at[0], output_type(flatten), false);
  const Value *stored = weight->is_constant ? weight : weight->producer->inputs.at[0];
  if (!flat || is_per_axis(stored->type.quantization) || producer_of(weight, OP_DEQUANTIZE_BLOCKS)) return NULL;

  if (!is_transposed) weight = transpose(builder, weight, AXES(1, 0));
  Type rows = weight->type;
  planes.dims[0] = rows.dims[0];
  weight = transpose(builder, reshape_to(builder, weight, &planes, false), permutation_inverse(permutation));
  weight = reshape_to(builder, weight, &rows, false);
  if (!is_transposed) weight = transpose(builder, weight, AXES(1, 0));
  return build_like(builder, node, VALUES(flat, weight, node_input(node, 2)));
}

// A clip goes before a transposition, to be next to the layer that can absorb it.
static Value *clip_before_transpose(Builder *builder, const Node *node) {
  const Node *earlier = sole_producer(node->inputs.at[0], OP_TRANSPOSE);
  if (!earlier || is_per_axis(input_type(node, 0)->quantization) || is_per_axis(output_type(node)->quantization))
    return NULL;
  return build_like(builder, earlier, VALUES(build_like(builder, node, earlier->inputs)));
}

Value *simplify_permutation(Builder *builder, const Node *node) {
  static const Rule rules[OP_COUNT] = {
      [OP_TRANSPOSE] = simplify_transpose,
      [OP_MATMUL] = absorb_into_weight,
      [OP_CLIP] = clip_before_transpose,
  };
  return apply_from(rules, builder, node);
}
