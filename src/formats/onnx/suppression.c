// NonMaxSuppression lists what it keeps, where the IR's operator fills rows of a fixed length.
#include "formats/onnx/suppression.h"

#include "formats/onnx/native.h"
#include "ops/indexing.h"
#include "recipes/boxes.h"

enum { BOXES, SCORES, LIMIT, OVERLAP, FLOOR, OPERAND_COUNT };

Value *list_kept_boxes(Builder *builder, Values operands) {
  Value *limit = with_number(builder, OP_MAX, operands.at[LIMIT], 0);
  limit = binary(builder, OP_MIN, limit, as_scalar(builder, size_of(builder, operands.at[SCORES], 2)));
  Value *overlap = overlap_above(builder, operands.at[OVERLAP]); // ONNX's threshold has to be exceeded
  Values found = build(builder, OP_SUPPRESS, NULL,
                       VALUES(operands.at[BOXES], operands.at[SCORES], limit, overlap, operands.at[FLOOR]))
                     ->members;

  Value *is_used = binary(builder, OP_LESS, cast(builder, count_up_to(builder, limit), DTYPE_INT32),
                          unsqueeze(builder, found.at[1], AXES(2)));
  Value *places = build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(is_used));
  Value *chosen = cast(builder, binary(builder, OP_GATHER_ND, found.at[0], places), DTYPE_INT64);
  return concat(builder, VALUES(slice(builder, places, 1, 0, 2), unsqueeze(builder, chosen, AXES(1))), 1);
}

static Value *define_onnx_operator(Builder *builder, Values operands, const void *source) {
  return list_kept_boxes(builder, operands);
}

static Value *build_onnx_operator(Builder *builder, Values operands) {
  enum { FIRST_OPSET = 11 };
  Arena *arena = builder->arena;
  Message *message = message_new(arena, onnx_schema, ONNX_NODE);
  put_text(message, ONNX_NODE__OP_TYPE, "NonMaxSuppression");
  for (int i = 0; i < OPERAND_COUNT; i++) put_text(message, ONNX_NODE__INPUT, "given");
  put_text(message, ONNX_NODE__OUTPUT, "taken");
  SourceNode source = {message, FIRST_OPSET, {FIRST_OPSET, NEWEST_OPSET}};
  return build_as_native(builder, onnx_schema, arena_copy(arena, &source, sizeof source), operands,
                         define_onnx_operator);
}

// ONNX's threshold is the float32 before the IR's. It cannot be negative, where the best box suppresses all others.
static Values onnx_operands(Builder *builder, const Node *node) {
  Values operands = values_copy(builder->arena, node->inputs);
  Value *overlap = operands.at[OVERLAP];
  Value *limit = cast(builder, operands.at[LIMIT], DTYPE_INT64);
  operands.at[BOXES] = raise_rank(builder, operands.at[BOXES], 3);
  operands.at[SCORES] = raise_rank(builder, operands.at[SCORES], 3);
  operands.at[LIMIT] =
      where(builder, with_number(builder, OP_GREATER, overlap, 0), limit, with_number(builder, OP_MIN, limit, 1));
  operands.at[OVERLAP] = clip(builder, with_number(builder, OP_MUL, overlap, 1 - 0x1p-24), 0, 1);
  return operands;
}

// The list runs through the images and classes in order, so a box's slot is its distance from the first of its line.
Value *suppress_by_list(Builder *builder, const Node *node) {
  Values operands = onnx_operands(builder, node);
  Value *kept = build_onnx_operator(builder, operands);
  Value *scores = operands.at[SCORES];
  Value *lines =
      binary(builder, OP_ADD, binary(builder, OP_MUL, take(builder, kept, 1, 0), size_of(builder, scores, 1)),
             take(builder, kept, 1, 1));
  Value *line_count = product_of_sizes(builder, scores, 0, 2);
  Value *is_in_line = binary(builder, OP_EQUAL, unsqueeze(builder, count_up_to(builder, line_count), AXES(1)), lines);
  Value *counts = reduce(builder, OP_REDUCE_SUM, cast(builder, is_in_line, DTYPE_INT64), AXES(1), true);
  Value *firsts = build(builder, OP_CUMSUM, ATTRIBUTES(.exclusive = true), VALUES(counts));
  Value *slots = count_up_to(builder, cast(builder, node->inputs.at[LIMIT], DTYPE_INT64));
  Value *places = where(builder, binary(builder, OP_LESS, slots, counts), binary(builder, OP_ADD, firsts, slots),
                        size_of(builder, kept, 0));
  Value *boxes = concat(builder, VALUES(take(builder, kept, 1, 2), INTEGERS_OF(builder, 0)), 0);
  Value *shape = sizes_of(builder, scores, axes_range(0, node->outputs.at[1]->type.rank));
  Value *indices =
      reshape_by_sizes(builder, gather(builder, boxes, places, 0), VALUES(shape, size_of(builder, slots, 0)));
  return build_tuple(builder, VALUES(cast(builder, indices, DTYPE_INT32),
                                     cast(builder, reshape(builder, counts, shape), DTYPE_INT32)));
}
