// Every operator that moves elements in a regular pattern is a list of pieces, and each piece is a strided copy.
#include "engine/copies.h"
#include "engine/steps.h"
#include "ops/constant.h"
#include "ops/slicing.h"

static bool prepare_pad(Plan *plan, const Node *node, Slot *result) {
  enum { MAX_REPEATED_AXES = 3 };
  static const int64_t zeros[2] = {0};
  const int64_t *amounts = constant_integers(plan->arena, node->inputs.at[1]);
  Fill fill = node->attributes.fill;
  Tensor x = tensor_view(input_type(node, 0), NULL);
  int64_t before[MAX_RANK];
  for (int axis = 0, padded = 0; axis < x.rank; axis++, amounts += 2) {
    if (!amounts) return false;
    int64_t least = min64(amounts[0], amounts[1]);
    int64_t most = max64(amounts[0], amounts[1]);
    before[axis] = amounts[0];
    padded += most > 0;
    if (least <= -x.dims[axis] || x.dims[axis] + min64(amounts[0], 0) + min64(amounts[1], 0) <= 0) return false;
    if (fill != FILL_CONSTANT && (least < 0 || most >= x.dims[axis] || padded > MAX_REPEATED_AXES)) return false;
  }
  Slot *filler = node_input(node, 2) ? slot_of(plan, node->inputs.at[2])
                                     : slot_holding(plan, (Tensor){x.dtype, .data = (void *)zeros});
  add_padding(plan, result, slot_of(plan, node->inputs.at[0]), before, fill, filler);
  return true;
}

static void prepare_concat(Plan *plan, const Node *node, Slot *result) {
  Slot **sources = NEW_ARRAY(plan->arena, Slot *, node->inputs.count);
  for (int i = 0; i < node->inputs.count; i++) sources[i] = slot_of(plan, node->inputs.at[i]);
  Pieces pieces = {0};
  int64_t position = 0;
  for (int i = 0; i < node->inputs.count; i++) {
    Piece piece = whole_piece(sources[i]);
    piece.axes[node->attributes.axis].first = position;
    position += piece.axes[node->attributes.axis].size;
    if (slot_bytes(piece.source)) APPEND(plan->scratch, pieces, piece);
  }
  add_assembly(plan, result, pieces);
}

static bool prepare_split(Plan *plan, const Node *node) {
  int axis = node->attributes.axis;
  if (!node->inputs.at[1]->is_constant) return false;
  for (int i = 0; i < node->outputs.count; i++) {
    if (type_count(&node->outputs.at[i]->type) == 0) return false;
  }
  Piece piece = whole_piece(slot_of(plan, node->inputs.at[0]));
  for (int i = 0; i < node->outputs.count; i++) {
    Slot *part = slot_of(plan, node->outputs.at[i]);
    piece.axes[axis].size = part->tensor.dims[axis];
    if (part->is_wanted) add_rearrangement(plan, part, piece, part->tensor.rank);
    piece.offset += piece.axes[axis].size * piece.axes[axis].stride;
  }
  return true;
}

static bool slice_piece(Plan *plan, const Node *node, Piece *piece) {
  const int64_t *bounds[3];
  for (int i = 0; i < COUNT_OF(bounds); i++) {
    bounds[i] = constant_integers(plan->arena, node->inputs.at[i + 1]);
    if (!bounds[i]) return false;
  }
  for (int i = 0; i < node->attributes.axes.count; i++) {
    struct PieceAxis *axis = &piece->axes[node->attributes.axes.at[i]];
    Span span = slice_span(axis->size, bounds[0][i], bounds[1][i], bounds[2][i]);
    piece->offset += span.first * axis->stride;
    *axis = (struct PieceAxis){0, span.count, span.count > 1 ? axis->stride * bounds[2][i] : 1};
  }
  return true;
}

static Piece permuted(Piece source, Axes permutation) {
  Piece piece = source;
  for (int axis = 0; axis < permutation.count; axis++) piece.axes[axis] = source.axes[permutation.at[axis]];
  return piece;
}

// Each axis becomes two.
static Piece tiled(Piece source, const Tensor *shape) {
  Piece piece = source;
  for (int axis = 0; axis < shape->rank; axis++) {
    piece.axes[2 * axis] = (struct PieceAxis){0, shape->dims[axis] / source.axes[axis].size};
    piece.axes[2 * axis + 1] = source.axes[axis];
  }
  return piece;
}

// Both sides have six axes, with the channels last: [batch, row, in block, column, in block, channel] on the wide one.
static Piece in_blocks(const Node *node, Slot *source) {
  bool to_space = node->op == OP_DEPTH_TO_SPACE;
  Tensor deep = tensor_view(to_space ? input_type(node, 0) : output_type(node), NULL);
  int64_t side = node->attributes.size;
  Tensor wide = {.rank = 6, .dims = {deep.dims[0], deep.dims[1], side, deep.dims[2], side, deep.dims[3] / side / side}};
  Axes to_deep = node->attributes.channel_major ? AXES(0, 1, 3, 5, 2, 4) : AXES(0, 1, 3, 2, 4, 5);
  Tensor seen = wide;
  for (int axis = 0; to_space && axis < wide.rank; axis++) seen.dims[axis] = wide.dims[to_deep.at[axis]];
  Piece piece = whole_piece(&(Slot){seen});
  piece.source = source;
  return permuted(piece, to_space ? permutation_inverse(to_deep) : to_deep);
}

// A position that is a constant.
static bool gather_piece(const Node *node, Piece *piece) {
  struct PieceAxis *axis = &piece->axes[node->attributes.axis];
  double index = 0;
  if (node->attributes.batch_dims || !constant_scalar(node->inputs.at[1], &index)) return false;
  if (index < -(double)axis->size || index >= (double)axis->size) return false;
  piece->offset = ((int64_t)index + (index < 0 ? axis->size : 0)) * axis->stride;
  axis->size = 1;
  return true;
}

static bool prepare_rearrangement(Plan *plan, const Node *node, Slot *result) {
  Piece piece = whole_piece(slot_of(plan, node->inputs.at[0]));
  int rank = input_type(node, 0)->rank;
  switch (node->op) {
  case OP_TRANSPOSE: piece = permuted(piece, node->attributes.axes); break;
  case OP_SLICE:
    if (!slice_piece(plan, node, &piece)) return false;
    break;
  case OP_GATHER:
    if (!gather_piece(node, &piece)) return false;
    break;
  case OP_EXPAND:
    piece = expanded_piece(piece, &result->tensor);
    rank = result->tensor.rank;
    break;
  case OP_TILE:
    if ((rank *= 2) > MAX_RANK) return false;
    piece = tiled(piece, &result->tensor);
    break;
  default:
    if (!node->attributes.channels_last) return false;
    piece = in_blocks(node, piece.source);
    rank = 6;
  }
  add_rearrangement(plan, result, piece, rank);
  return true;
}

bool prepare_copy(Plan *plan, const Node *node) {
  Slot *result = slot_of(plan, node->outputs.at[0]);
  switch (node->op) {
  case OP_PAD: return prepare_pad(plan, node, result);
  case OP_SPLIT: return prepare_split(plan, node);
  case OP_CONCAT: prepare_concat(plan, node, result); return true;
  case OP_GATHER: return node->inputs.at[1]->is_constant && prepare_rearrangement(plan, node, result);
  case OP_TRANSPOSE:
  case OP_SLICE:
  case OP_EXPAND:
  case OP_TILE:
  case OP_DEPTH_TO_SPACE:
  case OP_SPACE_TO_DEPTH: return prepare_rearrangement(plan, node, result);
  default: return false;
  }
}
