// Non-maximum suppression.
#include <math.h>
#include <stdlib.h>

#include "ops/compose.h"
#include "ops/steps.h"

enum { BOXES, SCORES, LIMIT, OVERLAP, FLOOR, OPERAND_COUNT };

typedef struct {
  float score;
  int32_t index;
  float low[2], high[2];
} Candidate;

static void infer_suppress(Arena *arena, Node *node) {
  const Type *boxes = input_type(node, BOXES);
  const Type *scores = input_type(node, SCORES);
  Type *indices = output_type(node);
  Type *counts = &node->outputs.at[1]->type;
  require(scores->rank == 1 || scores->rank == 3, "the scores are %s", type_text(arena, scores));
  require_rank(arena, boxes, scores->rank == 1 ? 2 : 3, "the tensor of boxes");
  require_size(boxes->dims[boxes->rank - 1], dim_of(4), "a box");
  require_size(boxes->dims[boxes->rank - 2], scores->dims[scores->rank - 1], "the list of boxes");
  require_size(boxes->dims[0], scores->dims[0], "the batch of boxes");
  for (int i = LIMIT; i < OPERAND_COUNT; i++) require_rank(arena, input_type(node, i), 0, "a limit or threshold");
  Dim limit = *operand_contents(arena, node->inputs.at[LIMIT], 1, "the limit");
  *counts = *scores;
  counts->dtype = DTYPE_INT32;
  counts->quantization = NULL;
  counts->rank--;
  *indices = *counts;
  type_append(indices, dim_is_of_sizes(limit) ? limit : dim_unknown(arena));
}

static int compare_candidates(const void *left, const void *right) {
  const Candidate *a = left;
  const Candidate *b = right;
  if (a->score != b->score) return a->score > b->score ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

static float area(const Candidate *box) { return (box->high[0] - box->low[0]) * (box->high[1] - box->low[1]); }

// Intersection over union.
static float overlap(const Candidate *a, const Candidate *b) {
  float common = 1;
  for (int axis = 0; axis < 2; axis++)
    common *= fmaxf(fminf(a->high[axis], b->high[axis]) - fmaxf(a->low[axis], b->low[axis]), 0);
  return common > 0 ? common / (area(a) + area(b) - common) : 0;
}

// Lists the boxes above the floor, best first, and returns how many there are.
static int32_t list_candidates(const Call *call, const float *boxes, const float *scores, int32_t count,
                               Candidate *candidates) {
  float floor = *(const float *)call->inputs[FLOOR]->data;
  int32_t found = 0;
  for (int32_t i = 0; i < count; i++, boxes += 4) {
    if (!(scores[i] > floor)) continue;
    candidates[found++] = (Candidate){scores[i],
                                      i,
                                      {fminf(boxes[0], boxes[2]), fminf(boxes[1], boxes[3])},
                                      {fmaxf(boxes[0], boxes[2]), fmaxf(boxes[1], boxes[3])}};
  }
  qsort(candidates, (size_t)found, sizeof *candidates, compare_candidates);
  return found;
}

// Moves the survivors to the front, and returns how many there are.
static int32_t keep_best(Candidate *candidates, int32_t count, int64_t limit, float threshold) {
  int32_t kept = 0;
  for (int32_t i = 0; i < count && kept < limit; i++) {
    int32_t rival = 0;
    while (rival < kept && overlap(&candidates[rival], &candidates[i]) < threshold) rival++;
    if (rival == kept) candidates[kept++] = candidates[i];
  }
  return kept;
}

static void evaluate_suppress(const Call *call) {
  const Tensor *scores = call->inputs[SCORES];
  int64_t count = scores->dims[scores->rank - 1];
  int64_t classes = scores->rank == 1 ? 1 : scores->dims[1];
  int64_t limit = call->outputs[0]->dims[scores->rank - 1];
  require(count <= INT32_MAX, "there are too many boxes");
  Candidate *candidates = NEW_ARRAY(call->scratch, Candidate, count);
  for (int64_t line = 0; line < tensor_count(call->outputs[1]); line++) {
    const float *boxes = (const float *)call->inputs[BOXES]->data + line / classes * count * 4;
    int32_t found =
        list_candidates(call, boxes, (const float *)scores->data + line * count, (int32_t)count, candidates);
    int32_t kept = keep_best(candidates, found, limit, *(const float *)call->inputs[OVERLAP]->data);
    for (int64_t i = 0; i < limit; i++)
      tensor_set_integer(call->outputs[0], line * limit + i, i < kept ? candidates[i].index : 0);
    tensor_set_integer(call->outputs[1], line, kept);
  }
}

// The variables of the loop over images and classes, after the node's own operands.
enum { CLASSES = OPERAND_COUNT, INDICES, COUNTS, VARIABLE_COUNT };

static Value *suppress_line(Builder *builder, const void *context, Value **variables, Value *line) {
  Value *boxes = gather(builder, variables[BOXES], binary(builder, OP_DIV, line, variables[CLASSES]), 0);
  Value *scores = gather(builder, variables[SCORES], line, 0);
  Values operands = VALUES(boxes, scores, variables[LIMIT], variables[OVERLAP], variables[FLOOR]);
  Values found = build(builder, OP_SUPPRESS, NULL, operands)->members;
  Value *position = unsqueeze(builder, line, AXES(0));
  for (int i = 0; i < found.count; i++)
    variables[INDICES + i] = build(builder, OP_SCATTER_ND, NULL, VALUES(variables[INDICES + i], position, found.at[i]));
  return NULL;
}

static Value *decompose_suppress(Builder *builder, const Node *node) {
  Value *scores = node->inputs.at[SCORES];
  if (rank_of(scores) != 3) return NULL;
  Value *lines = product_of_sizes(builder, scores, 0, 2);
  Value *limit = cast(builder, unsqueeze(builder, node->inputs.at[LIMIT], AXES(0)), DTYPE_INT64);
  Value *zero = scalar(builder, DTYPE_INT32, 0);
  Values variables =
      values_join(builder->arena, node->inputs, values_new(builder->arena, VARIABLE_COUNT - OPERAND_COUNT));
  variables.at[SCORES] = reshape(builder, scores, concat(builder, VALUES(lines, size_of(builder, scores, 2)), 0));

  variables.at[CLASSES] = cast(builder, as_scalar(builder, size_of(builder, scores, 1)), DTYPE_INT32);
  variables.at[INDICES] = expand(builder, zero, concat(builder, VALUES(lines, limit), 0));
  variables.at[COUNTS] = expand(builder, zero, lines);

  run_steps(builder,
            &(Steps){.count = lines, .variables = variables, .step = suppress_line, .is_never_unrolled = true});
  Value *shape = sizes_of(builder, scores, AXES(0, 1));
  return build_tuple(builder, VALUES(reshape(builder, variables.at[INDICES], concat(builder, VALUES(shape, limit), 0)),
                                     reshape(builder, variables.at[COUNTS], shape)));
}

// (boxes [count, 4], scores [count], limit, overlap, floor), or with [images, count, 4] and [images, classes, count].
// A box is two opposite corners. Of those that score above the floor, best first, each is kept unless its intersection
// over union with a kept one reaches `overlap`. Gives int32 indices [..., limit], filled up with zeros, and their
// counts.
OPERATOR(SUPPRESS, .required = OPERAND_COUNT, .outputs = 2, .types = DTYPE_BIT(DTYPE_FLOAT32),
         .parameters = OPERAND(LIMIT), .traits = DISCONTINUOUS, .infer = infer_suppress, .evaluate = evaluate_suppress,
         .decompose = decompose_suppress);
