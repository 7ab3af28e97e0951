#include "recipes/boxes.h"

#include <float.h>
#include <math.h>

#include "ops/steps.h"

static Value *suppress_plainly(Builder *builder, Suppression given) {
  Values operands = VALUES(given.boxes, given.scores, given.limit, given.overlap, given.floor);
  Values found = build(builder, OP_SUPPRESS, NULL, operands)->members;
  Value *is_used = binary(builder, OP_LESS, count_up_to(builder, given.limit), found.at[1]);
  Value *padded = pad(builder, given.scores, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, 1), NULL); // it may be empty
  Value *scores = where(builder, is_used, gather(builder, padded, found.at[0], 0), scalar_like(builder, padded, 0));
  return build_tuple(builder, VALUES(found.at[0], scores, found.at[1]));
}

// What is carried from one choice to the next. A box that is out of the race has a score of minus infinity.
enum { LOWS, HIGHS, SCORES, OVERLAP, FLOOR, DECAY, CHOSEN_INDICES, CHOSEN_SCORES, CHOSEN_COUNT, CARRIED_COUNT };

static Value *areas(Builder *builder, Value *lows, Value *highs) {
  Value *sides = with_number(builder, OP_MAX, binary(builder, OP_SUB, highs, lows), 0);
  return binary(builder, OP_MUL, take(builder, sides, -1, 0), take(builder, sides, -1, 1));
}

static Value *overlaps_with(Builder *builder, Value **carried, Value *index) {
  Value *low = gather(builder, carried[LOWS], index, 0);
  Value *high = gather(builder, carried[HIGHS], index, 0);
  Value *common =
      areas(builder, binary(builder, OP_MAX, carried[LOWS], low), binary(builder, OP_MIN, carried[HIGHS], high));
  Value *own = areas(builder, carried[LOWS], carried[HIGHS]);
  Value *both = binary(builder, OP_SUB, binary(builder, OP_ADD, own, gather(builder, own, index, 0)), common);
  return binary(builder, OP_DIV, common, with_number(builder, OP_MAX, both, FLT_MIN));
}

static void record(Builder *builder, Value **list, Value *time, Value *is_found, Value *item) {
  item = where(builder, is_found, item, scalar_like(builder, item, 0));
  *list = build(builder, OP_SCATTER_ND, NULL, VALUES(*list, unsqueeze(builder, time, AXES(0)), item));
}

static Value *choose_best(Builder *builder, const void *context, Value **carried, Value *time) {
  Value *scores = carried[SCORES];
  Value *index = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(scores));
  Value *score = gather(builder, scores, index, 0);
  Value *is_found = binary(builder, OP_GREATER, score, carried[FLOOR]);
  record(builder, &carried[CHOSEN_INDICES], time, is_found, index);
  record(builder, &carried[CHOSEN_SCORES], time, is_found, score);
  carried[CHOSEN_COUNT] = binary(builder, OP_ADD, carried[CHOSEN_COUNT], cast(builder, is_found, DTYPE_INT32));

  Value *overlaps = overlaps_with(builder, carried, index);
  Value *exponents = binary(builder, OP_MUL, binary(builder, OP_MUL, carried[DECAY], overlaps), overlaps);
  Value *is_chosen = binary(builder, OP_EQUAL, cast(builder, positions_along(builder, scores, 0), DTYPE_INT32), index);
  Value *is_out = binary(builder, OP_OR, binary(builder, OP_GREATER_EQUAL, overlaps, carried[OVERLAP]),
                         binary(builder, OP_LESS_EQUAL, scores, carried[FLOOR]));
  carried[SCORES] = where(builder, binary(builder, OP_OR, is_chosen, is_out), scalar_like(builder, scores, -INFINITY),
                          binary(builder, OP_MUL, scores, unary(builder, OP_EXP, exponents)));
  return NULL;
}

Value *suppress_softly(Builder *builder, Suppression given) {
  double sigma = 0;
  if (constant_scalar(given.sigma, &sigma) && sigma <= 0) return suppress_plainly(builder, given);
  require_rank(builder->arena, &given.boxes->type, 2, "the tensor of boxes");
  require_rank(builder->arena, &given.scores->type, 1, "the list of scores");
  // One more box, which is never chosen, keeps the lists from being empty.
  Value *boxes = pad(builder, given.boxes, INTEGERS_OF(builder, 0, 0), INTEGERS_OF(builder, 1, 0), NULL);
  Values corners = VALUES(slice(builder, boxes, 1, 0, 2), slice(builder, boxes, 1, 2, 4));
  Value *count = cast(builder, unsqueeze(builder, given.limit, AXES(0)), DTYPE_INT64);
  Value *zero = scalar_like(builder, given.sigma, 0);
  Value *carried[CARRIED_COUNT] = {
      [LOWS] = build(builder, OP_MIN, NULL, corners),
      [HIGHS] = build(builder, OP_MAX, NULL, corners),
      [SCORES] = pad(builder, given.scores, INTEGERS_OF(builder, 0), INTEGERS_OF(builder, 1),
                     scalar_like(builder, zero, -INFINITY)),
      [OVERLAP] = given.overlap,
      [FLOOR] = given.floor,
      [DECAY] = where(builder, binary(builder, OP_GREATER, given.sigma, zero),
                      binary(builder, OP_DIV, scalar_like(builder, zero, -0.5), given.sigma), zero),
      [CHOSEN_INDICES] = expand(builder, scalar(builder, DTYPE_INT32, 0), count),
      [CHOSEN_SCORES] = expand(builder, zero, count),
      [CHOSEN_COUNT] = scalar(builder, DTYPE_INT32, 0),
  };
  run_steps(builder, &(Steps){.count = count, .variables = {carried, CARRIED_COUNT}, .step = choose_best});
  return build_tuple(builder, (Values){carried + CHOSEN_INDICES, CARRIED_COUNT - CHOSEN_INDICES});
}

// The step is just over half a unit in the last place.
Value *overlap_above(Builder *builder, Value *threshold) {
  Value *step = with_number(builder, OP_MAX, with_number(builder, OP_MUL, threshold, 0x1.004p-24), FLT_MIN);
  return binary(builder, OP_ADD, threshold, step);
}

const Node *with_spare_box(Builder *builder, const Node *suppression) {
  enum { CORNERS = 4 };
  if (dim_is_known(input_type(suppression, 1)->dims[0])) return suppression;
  Node *padded = arena_copy(builder->arena, suppression, sizeof *suppression);
  Values inputs = padded->inputs = values_copy(builder->arena, suppression->inputs);
  Value *point = expand(builder, scalar_like(builder, inputs.at[0], 0), INTEGERS_OF(builder, 1, CORNERS));
  Value *lowest = raise_rank(builder, scalar_like(builder, inputs.at[1], -INFINITY), 1);
  inputs.at[0] = concat(builder, VALUES(inputs.at[0], point), 0);
  inputs.at[1] = concat(builder, VALUES(inputs.at[1], lowest), 0);
  return padded;
}

Value *centers_and_sizes(Builder *builder, Value *boxes) {
  Values corners = VALUES(slice(builder, boxes, 1, 0, 2), slice(builder, boxes, 1, 2, 4));
  Value *centers = with_number(builder, OP_MUL, build(builder, OP_ADD, NULL, corners), 0.5);
  return concat(builder, VALUES(centers, unary(builder, OP_ABS, build(builder, OP_SUB, NULL, corners))), 1);
}
