#include "engine/copies.h"

#include <stdlib.h>

// ---- Boxes

void box_nest(Box *box, Strided level) {
  if (level.size == 1) return;
  const Strided *outer = box->rank ? &box->levels[box->rank - 1] : NULL;
  if (outer && outer->to == level.size * level.to && outer->from == level.size * level.from)
    level.size *= box->levels[--box->rank].size;
  box->levels[box->rank++] = level;
}

// Makes the last two levels those that the kernel is to take. Returns where the first one has gone.
static int choose_plane(Box *box) {
  if (box->rank == 0) box->levels[box->rank++] = (Strided){1, box->element_size, box->element_size};
  const Strided *columns = &box->levels[box->rank - 1];
  int64_t row_bytes = columns->size * box->element_size;
  bool is_contiguous = columns->to == box->element_size && columns->from == box->element_size;
  if (box->rank > 1 && is_contiguous && (row_bytes == 2 || row_bytes == 4 || row_bytes == 8)) {
    box->element_size = (int)row_bytes;
    box->rank--;
    columns--;
  }
  if (box->rank == 1) {
    box->levels[box->rank++] = box->levels[0];
    box->levels[0] = (Strided){1};
    return 1;
  }
  int rows = box->rank - 2;
  bool is_worth_transposing = columns->size >= 4 || box->levels[rows].size < 8; // else the planes would be tiny
  for (int i = rows - 1; i >= 0 && llabs(columns->from) > box->element_size && is_worth_transposing; i--) {
    if (box->levels[i].from != box->element_size) continue;
    Strided across = box->levels[i];
    memmove(&box->levels[i], &box->levels[i + 1], (size_t)(rows - i) * sizeof across);
    box->levels[rows] = across;
    return i == 0 ? rows : 0;
  }
  return 0;
}

static void copy_levels(CopyKernel *copy, const Box *box, int depth, char *to, const char *from) {
  const Strided *level = &box->levels[depth];
  if (depth + 2 == box->rank) {
    copy(&(Plane){level[0], level[1], box->element_size}, to, from);
    return;
  }
  for (int64_t i = 0; i < level->size; i++)
    copy_levels(copy, box, depth + 1, to + i * level->to, from + i * level->from);
}

void copy_box(const Kernels *kernels, Box box, void *to, const void *from) {
  choose_plane(&box);
  copy_levels(kernels->copy, &box, 0, to, from);
}

// ---- Steps. An item is a position of the result's first axis, once its axes are merged as far as the pieces allow.

typedef struct {
  const Slot *source;
  int64_t to, from; // in bytes
  int64_t first_item;
  int item_level;
  Box box;
} Move;

typedef struct {
  const Slot *result;
  int count;
  Move *moves;
} Copy;

static void copy_items(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Copy *copy = step->state;
  char *result = slot_data(copy->result, worker);
  for (const Move *move = copy->moves; move < copy->moves + copy->count; move++) {
    const Strided *items = &move->box.levels[move->item_level];
    int64_t skipped = max64(begin - move->first_item, 0);
    int64_t count = min64(end - move->first_item, items->size) - skipped;
    if (count <= 0) continue;
    char *to = result + move->to + skipped * items->to;
    const char *from = (const char *)slot_data(move->source, worker) + move->from + skipped * items->from;
    if (count == items->size) {
      copy_levels(step->kernels->copy, &move->box, 0, to, from);
    } else {
      Box part = move->box;
      part.levels[move->item_level].size = count;
      copy_levels(step->kernels->copy, &part, 0, to, from);
    }
  }
}

static bool can_merge(const Tensor *shape, const Piece *pieces, int count, int outer, int inner) {
  for (const Piece *piece = pieces; piece < pieces + count; piece++) {
    const struct PieceAxis *axes = piece->axes;
    if (axes[inner].size != shape->dims[inner]) return false;
    if (axes[outer].size > 1 && axes[outer].stride != axes[inner].size * axes[inner].stride) return false;
  }
  return true;
}

// Drops the axes of size 1 and merges others, but leaves at least one.
static void merge_axes(Tensor *shape, Piece *pieces, int count) {
  int rank = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    int64_t size = shape->dims[axis];
    if (size == 1) continue;
    bool merges = rank > 0 && can_merge(shape, pieces, count, rank - 1, axis);
    if (!merges) rank++;
    shape->dims[rank - 1] = merges ? shape->dims[rank - 1] * size : size;
    for (int i = 0; i < count; i++) {
      struct PieceAxis *kept = &pieces[i].axes[rank - 1];
      struct PieceAxis own = pieces[i].axes[axis];
      *kept = merges ? (struct PieceAxis){kept->first * size, kept->size * size, own.stride} : own;
    }
  }
  if (rank == 0) {
    shape->dims[rank++] = 1;
    pieces->axes[0] = (struct PieceAxis){0, 1, 1};
  }
  shape->rank = rank;
}

static Move move_for(Step *step, const Tensor *shape, const Piece *piece) {
  const int size = dtype_size(shape->dtype);
  Move move = {piece->source, .from = piece->offset * size, .first_item = piece->axes[0].first};
  Box inner = {size};
  int64_t lowest = move.from;
  int64_t highest = move.from;
  for (int axis = 0; axis < shape->rank; axis++) {
    Strided level = {piece->axes[axis].size, tensor_stride(shape, axis) * size, piece->axes[axis].stride * size};
    move.to += piece->axes[axis].first * level.to;
    if (axis == 0) {
      move.box = (Box){size, 1, {level}};
      continue;
    }
    box_nest(&inner, level);
    *(level.from < 0 ? &lowest : &highest) += (level.size - 1) * level.from;
  }
  int64_t stride = move.box.levels[0].from;
  Reach reach = {stride, move.first_item * stride - lowest, highest - lowest + size};
  step_read(step, piece->source, stride > 0 ? reach : ANYWHERE);
  for (int i = 0; i < inner.rank; i++) move.box.levels[move.box.rank++] = inner.levels[i];
  move.item_level = choose_plane(&move.box);
  return move;
}

// No piece is empty, and their axes have been merged.
static void add_pieces(Plan *plan, Slot *result, const Tensor *shape, const Piece *pieces, int count) {
  enum { BYTES_PER_CYCLE = 16, TRANSPOSED_ROWS = 64 };
  Copy *copy = NEW(plan->arena, Copy);
  *copy = (Copy){result, count, NEW_ARRAY(plan->arena, Move, count)};
  int64_t item_bytes = slot_bytes(result) / shape->dims[0];
  Step *step = add_task(plan, "copy", copy_items, copy, shape->dims[0], item_bytes / BYTES_PER_CYCLE);
  step_write(step, result, each_item(item_bytes));
  for (int i = 0; i < count; i++) copy->moves[i] = move_for(step, shape, &pieces[i]);
  if (pieces->axes[0].stride != 1) return;
  step->grain = round_up(step->grain, TRANSPOSED_ROWS);
  step->least_items = round_up(step->least_items, TRANSPOSED_ROWS);
}

Piece whole_piece(Slot *source) {
  Piece piece = {source};
  for (int axis = 0; axis < source->tensor.rank; axis++)
    piece.axes[axis] = (struct PieceAxis){0, source->tensor.dims[axis], tensor_stride(&source->tensor, axis)};
  return piece;
}

Piece expanded_piece(Piece source, const Tensor *shape) {
  Piece piece = source;
  for (int axis = 0, own = source.source->tensor.rank - shape->rank; axis < shape->rank; axis++, own++)
    piece.axes[axis] =
        own >= 0 && source.axes[own].size > 1 ? source.axes[own] : (struct PieceAxis){0, shape->dims[axis]};
  return piece;
}

void add_rearrangement(Plan *plan, Slot *result, Piece piece, int rank) {
  Tensor shape = {result->tensor.dtype, rank};
  for (int axis = 0; axis < rank; axis++) shape.dims[axis] = piece.axes[axis].size;
  merge_axes(&shape, &piece, 1);
  if (shape.rank == 1 && piece.axes[0].stride == 1) {
    slot_view(result, piece.source, piece.offset * dtype_size(shape.dtype));
  } else {
    add_pieces(plan, result, &shape, &piece, 1);
  }
}

void add_assembly(Plan *plan, Slot *result, Pieces pieces) {
  Tensor shape = result->tensor;
  merge_axes(&shape, pieces.at, pieces.count);
  add_pieces(plan, result, &shape, pieces.at, pieces.count);
}

// ---- Padding

// The margin of `size` elements at one end of an axis that has been placed. The margin is no longer than that is.
static Piece repeated_margin(Piece piece, int axis, Fill fill, bool is_after, int64_t size) {
  struct PieceAxis *own = &piece.axes[axis];
  int64_t last = own->size - 1;
  int64_t skipped = fill == FILL_REFLECT;
  int64_t start = is_after ? last - skipped : size - 1 + skipped;
  if (fill == FILL_EDGE) start = is_after ? last : 0;
  if (fill == FILL_WRAP) start = is_after ? 0 : own->size - size;
  piece.offset += start * own->stride;
  int64_t direction = fill == FILL_EDGE ? 0 : fill == FILL_WRAP ? 1 : -1;
  *own = (struct PieceAxis){is_after ? own->first + own->size : 0, size, direction * own->stride};
  return piece;
}

// With the whole of the later axes.
static Piece constant_margin(Piece inside, const Tensor *shape, int axis, Slot *filler, bool is_after, int64_t size) {
  Piece piece = {filler};
  for (int i = 0; i < shape->rank; i++)
    piece.axes[i] = i < axis ? (struct PieceAxis){inside.axes[i].first, inside.axes[i].size}
                             : (struct PieceAxis){0, shape->dims[i]};
  piece.axes[axis] = (struct PieceAxis){is_after ? shape->dims[axis] - size : 0, size};
  return piece;
}

void add_padding(Plan *plan, Slot *result, Slot *x, const int64_t *before, Fill fill, Slot *filler) {
  const Tensor *shape = &result->tensor;
  Piece inside = whole_piece(x);
  for (int axis = 0; axis < shape->rank; axis++) {
    struct PieceAxis *own = &inside.axes[axis];
    int64_t cut = max64(-before[axis], 0);
    inside.offset += cut * own->stride;
    own->first = max64(before[axis], 0);
    own->size = min64(own->size - cut, shape->dims[axis] - own->first);
  }
  Pieces pieces = {0};
  APPEND(plan->scratch, pieces, inside);
  for (int axis = 0; axis < shape->rank; axis++) {
    const int64_t margins[] = {inside.axes[axis].first,
                               shape->dims[axis] - inside.axes[axis].first - inside.axes[axis].size};
    for (int count = fill == FILL_CONSTANT ? 1 : pieces.count, side = 0; side < 2; side++) {
      for (int i = 0; margins[side] && i < count; i++) {
        Piece margin = fill == FILL_CONSTANT ? constant_margin(inside, shape, axis, filler, side, margins[side])
                                             : repeated_margin(pieces.at[i], axis, fill, side, margins[side]);
        APPEND(plan->scratch, pieces, margin);
      }
    }
  }
  add_assembly(plan, result, pieces);
}
