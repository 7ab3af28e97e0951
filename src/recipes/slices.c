#include "recipes/slices.h"

#include "ops/indexing.h"

Value *as_integer_vector(Builder *builder, Value *integers) {
  require(dtype_in(integers->type.dtype, INTEGERS), "%s is given where integers are needed",
          type_text(builder->arena, &integers->type));
  if (integers->type.rank != 1) integers = reshape(builder, integers, INTEGERS_OF(builder, -1));
  return cast(builder, integers, DTYPE_INT64);
}

// ---- Strided slices

enum { START, END, STEP, BOUND_COUNT };

typedef struct {
  Builder *builder;
  Value *x;
  SliceMasks masks;
  Value *given[BOUND_COUNT];
  Axes axes;
  Value *bounds[BOUND_COUNT][MAX_RANK];
} Slicing;

static bool is_masked(uint64_t mask, int entry) { return mask >> entry & 1; }

// These two spare the builder the folding of a dozen nodes for each entry, as the bounds are mostly constants.

static Value *bound_at(Builder *builder, Value *bounds, int entry) {
  const int64_t *known = constant_integers(builder->arena, bounds);
  if (known && entry < type_count(&bounds->type)) return INTEGERS_OF(builder, known[entry]);
  return slice(builder, bounds, 0, entry, entry + 1);
}

static Value *by_direction(Builder *builder, Value *step, int64_t forward, int64_t backward) {
  double known = 0;
  if (constant_scalar(step, &known)) return INTEGERS_OF(builder, known > 0 ? forward : backward);
  return where(builder, with_number(builder, OP_GREATER, step, 0), INTEGERS_OF(builder, forward),
               INTEGERS_OF(builder, backward));
}

// Going backward from before the first element, a SLICE starts at that element, but NumPy gives none.
static Value *end_for_early_start(const Slicing *slicing, int axis, Value *const *bounds) {
  Builder *builder = slicing->builder;
  double start = 0;
  double step = 0;
  if ((constant_scalar(bounds[STEP], &step) && step > 0) || (constant_scalar(bounds[START], &start) && start >= -1))
    return bounds[END];
  Value *is_early = binary(builder, OP_LESS, bounds[START], unary(builder, OP_NEG, size_of(builder, slicing->x, axis)));
  Value *is_empty = binary(builder, OP_AND, is_early, with_number(builder, OP_LESS, bounds[STEP], 0));
  return where(builder, is_empty, INTEGERS_OF(builder, 0), bounds[END]);
}

// Counting on from a negative start reaches the end of the axis at zero.
static Value *end_after(Builder *builder, Value *start, Value *offset) {
  Value *end = binary(builder, OP_ADD, start, offset);
  Value *is_past =
      binary(builder, OP_AND, with_number(builder, OP_LESS, start, 0), with_number(builder, OP_GREATER_EQUAL, end, 0));
  return where(builder, is_past, INTEGERS_OF(builder, INT32_MAX), end);
}

static void add_strided_entry(Slicing *slicing, int entry, int axis) {
  Builder *builder = slicing->builder;
  Value *bounds[BOUND_COUNT];
  for (int i = 0; i < BOUND_COUNT; i++) bounds[i] = bound_at(builder, slicing->given[i], entry);
  if (is_masked(slicing->masks.begin, entry)) bounds[START] = by_direction(builder, bounds[STEP], 0, -1);
  if (slicing->masks.ends_are_offsets) bounds[END] = end_after(builder, bounds[START], bounds[END]);
  if (is_masked(slicing->masks.end, entry)) bounds[END] = by_direction(builder, bounds[STEP], INT32_MAX, -INT32_MAX);
  if (is_masked(slicing->masks.shrink_axis, entry)) {
    Value *is_last = with_number(builder, OP_EQUAL, bounds[START], -1);
    bounds[END] =
        where(builder, is_last, INTEGERS_OF(builder, INT32_MAX), with_number(builder, OP_ADD, bounds[START], 1));
    bounds[STEP] = INTEGERS_OF(builder, 1);
  }
  bounds[END] = end_for_early_start(slicing, axis, bounds);
  double end = 0;
  bool is_open = constant_scalar(bounds[END], &end) && end == INT32_MAX;
  if (constant_is_near(bounds[START], 0) && is_open && constant_is_near(bounds[STEP], 1)) return;
  axes_append(&slicing->axes, axis);
  for (int i = 0; i < BOUND_COUNT; i++) slicing->bounds[i][slicing->axes.count - 1] = bounds[i];
}

Value *strided_slice(Builder *builder, Value *x, Value *starts, Value *ends, Value *steps, SliceMasks masks) {
  Slicing slicing = {builder, x, masks, {starts, ends, steps}};
  for (int i = 0; i < BOUND_COUNT; i++) slicing.given[i] = as_integer_vector(builder, slicing.given[i]);
  int entries = vector_length(builder->arena, slicing.given[START], "the list of starts");
  require(entries >= 0 && entries <= 2 * MAX_RANK, "the number of its bounds is not known, or too large");
  Axes dropped = {0};
  Axes added = {0};
  for (int entry = 0, axis = 0; entry < entries; entry++) {
    if (is_masked(masks.ellipsis, entry)) {
      axis = rank_of(x);
      for (int later = entry + 1; later < entries; later++) axis -= !is_masked(masks.new_axis, later);
    } else if (is_masked(masks.new_axis, entry)) {
      axes_append(&added, axis - dropped.count + added.count);
    } else {
      if (is_masked(masks.shrink_axis, entry)) axes_append(&dropped, axis);
      add_strided_entry(&slicing, entry, axis++);
    }
  }
  if (slicing.axes.count) {
    Value *inputs[1 + BOUND_COUNT] = {x};
    for (int i = 0; i < BOUND_COUNT; i++)
      inputs[i + 1] = concat(builder, (Values){slicing.bounds[i], slicing.axes.count}, 0);
    x = build(builder, OP_SLICE, ATTRIBUTES(.axes = slicing.axes), (Values){inputs, COUNT_OF(inputs)});
  }
  return unsqueeze(builder, squeeze(builder, x, dropped), added);
}

// ---- Slices by size

static Value *slice_all_axes(Builder *builder, Value *x, Value *starts, Value *ends) {
  Value *steps = expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, rank_of(x)));
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = axes_range(0, rank_of(x))), VALUES(x, starts, ends, steps));
}

Value *slice_by_sizes(Builder *builder, Value *x, Value *starts, Value *sizes) {
  starts = as_integer_vector(builder, starts);
  sizes = as_integer_vector(builder, sizes);
  Value *is_open = with_number(builder, OP_LESS, sizes, 0);
  Value *ends = where(builder, is_open, INTEGERS_OF(builder, INT32_MAX), binary(builder, OP_ADD, starts, sizes));
  return slice_all_axes(builder, x, starts, ends);
}

Value *split_by_sizes(Builder *builder, Value *x, int axis, Value *sizes, int count) {
  sizes = as_integer_vector(builder, sizes);
  Value *is_open = with_number(builder, OP_LESS, sizes, 0);
  if (!constant_is_all(builder->arena, is_open, 0)) {
    Value *listed = reduce(builder, OP_REDUCE_SUM, sizes, AXES(0), true);
    Value *rest = binary(builder, OP_SUB, size_of(builder, x, checked_axis(axis, rank_of(x))), listed);
    sizes = where(builder, is_open, with_number(builder, OP_SUB, rest, 1), sizes);
  }
  Node request = {OP_SPLIT, .attributes = {.axis = axis}, .inputs = VALUES(x, sizes), .outputs.count = count};
  return build_node(builder, &request);
}

// ---- Windows at computed places

static Value *fitting_starts(Builder *builder, Value *x, Value *starts, Value *sizes) {
  starts = as_integer_vector(builder, starts);
  require_size(starts->type.dims[0], dim_of(rank_of(x)), "the list of starts");
  Value *room = binary(builder, OP_SUB, shape_of(builder, x), sizes);
  const Dim *known = value_contents(builder->arena, room);
  for (int axis = 0; known && axis < rank_of(x); axis++)
    require(!dim_is_known(known[axis]) || known[axis].constant >= 0, "its window is larger than its data");
  return binary(builder, OP_MIN, with_number(builder, OP_MAX, starts, 0), room);
}

// Gathers keep the sizes known, where a slice between computed bounds would not.
Value *dynamic_slice(Builder *builder, Value *x, Value *starts, Value *sizes) {
  sizes = as_integer_vector(builder, sizes);
  starts = fitting_starts(builder, x, starts, sizes);
  for (int axis = 0; axis < rank_of(x); axis++) {
    Value *offsets = count_up_to(builder, slice(builder, sizes, 0, axis, axis + 1));
    if (dim_equal(offsets->type.dims[0], x->type.dims[axis])) continue;
    x = gather(builder, x, binary(builder, OP_ADD, offsets, slice(builder, starts, 0, axis, axis + 1)), axis);
  }
  return x;
}

// The last axes, on which the update is as large as the data, need no coordinates.
Value *dynamic_update_slice(Builder *builder, Value *data, Value *update, Value *starts) {
  require_rank(builder->arena, &update->type, rank_of(data), "the update");
  int depth = rank_of(data);
  while (depth > 0 && dim_equal(data->type.dims[depth - 1], update->type.dims[depth - 1])) depth--;
  if (depth == 0) return update;
  starts = fitting_starts(builder, data, starts, shape_of(builder, update));
  Value *grid = expand(builder, INTEGERS_OF(builder, 0), sizes_of(builder, update, axes_range(0, depth)));
  Value *offsets = coordinates_around(builder, grid, -1, depth);
  Value *coordinates = binary(builder, OP_ADD, offsets, slice(builder, starts, 0, 0, depth));
  return build(builder, OP_SCATTER_ND, NULL, VALUES(data, coordinates, update));
}

// ---- Others

// One filler is put behind the axis, and every position that is not a multiple of the stride takes it.
static Value *spread_along(Builder *builder, Value *x, int axis, Value *stride, Value *filler) {
  int64_t after[MAX_RANK] = {0};
  Value *before = integer_vector(builder, rank_of(x), after);
  after[axis] = 1;
  Value *size = size_of(builder, x, axis);
  Value *last = binary(builder, OP_MUL, with_number(builder, OP_SUB, size, 1), stride);
  Value *positions = count_up_to(builder, with_number(builder, OP_ADD, last, 1));
  Value *is_filled = with_number(builder, OP_GREATER, binary(builder, OP_FLOOR_MOD, positions, stride), 0);
  Value *sources = where(builder, is_filled, size, binary(builder, OP_DIV, positions, stride));
  return gather(builder, pad(builder, x, before, integer_vector(builder, rank_of(x), after), filler), sources, axis);
}

Value *spread_out(Builder *builder, Value *x, Value *strides, Value *filler) {
  strides = as_integer_vector(builder, strides);
  require_size(strides->type.dims[0], dim_of(rank_of(x)), "the list of dilations");
  for (int axis = 0; axis < rank_of(x); axis++) {
    Value *stride = slice(builder, strides, 0, axis, axis + 1);
    double known = 0;
    require(!constant_scalar(stride, &known) || known > 0, "a dilation is not positive");
    if (known != 1) x = spread_along(builder, x, axis, stride, filler);
  }
  return x;
}

Value *reverse_sequence(Builder *builder, Value *x, Value *lengths, int time_axis, int batch_axis) {
  int rank = rank_of(x);
  time_axis = checked_axis(time_axis, rank);
  batch_axis = checked_axis(batch_axis, rank);
  require(time_axis != batch_axis, "its axis of time is that of the batch");
  Axes order = axes_sorted(AXES((int8_t)time_axis, (int8_t)batch_axis));
  order = axes_joined(order, axes_complement(order, rank));
  x = transpose(builder, x, order);
  time_axis = time_axis > batch_axis;

  lengths = along_axis(builder, cast(builder, lengths, DTYPE_INT64), !time_axis, 2);
  Value *times = along_axis(builder, positions_along(builder, x, time_axis), time_axis, 2);
  Value *mirrored = binary(builder, OP_SUB, with_number(builder, OP_SUB, lengths, 1), times);
  Value *sources = where(builder, binary(builder, OP_LESS, times, lengths), mirrored, times);
  Value *result = binary(builder, OP_GATHER_ND, x, coordinates_around(builder, sources, time_axis, 2));
  return transpose(builder, result, permutation_inverse(order));
}
