#include "jobs/declarations.h"

#include "data/picture_input.h"
#include "jobs/handles.h"
#include "ops/compose.h"
#include "passes/interface.h"
#include "passes/io_layout.h"

// ---- Shapes

static ShapeRange range_of(const nf_shape *shape, const Value *input) {
  ShapeRange range = {checked_rank(shape->rank)};
  for (int axis = 0; axis < range.rank; axis++) {
    int64_t size = shape->sizes[axis];
    int64_t limit = shape->up_to[axis];
    if (size < 0 && axis < input->type.rank && dim_is_known(input->type.dims[axis]))
      size = input->type.dims[axis].constant;
    if (limit > 0 && limit < size)
      fail_as(FAILURE_USAGE, "a size of '%s' cannot go from %lld up to %lld", input->name, (long long)size,
              (long long)limit);
    range.low[axis] = size < 0 ? 1 : size;
    range.high[axis] = limit ? limit : size;
  }
  return range;
}

// The sizes that stay free are negative.
static Tensor common_shape(const Value *input, const PortNote *choices) {
  const ShapeRange *first = choices->shapes.at;
  Tensor shape = {input->type.dtype, first->rank};
  memcpy(shape.dims, first->low, sizeof shape.dims);
  for (const ShapeRange *range = first; range < first + choices->shapes.count; range++) {
    if (range->rank != first->rank) fail_as(FAILURE_USAGE, "the shapes for '%s' differ in rank", input->name);
    for (int axis = 0; axis < shape.rank; axis++) {
      bool is_fixed = range->low[axis] == range->high[axis];
      if (!is_fixed && choices->shapes.count > 1)
        fail_as(FAILURE_USAGE, "'%s' can have ranges or several shapes, but not both", input->name);
      if (is_fixed && range->low[axis] == first->low[axis]) continue;
      require(axis >= input->type.rank || !dim_is_known(input->type.dims[axis]),
              "axis %d of the input '%s' has a fixed size, so it cannot vary", axis, input->name);
      shape.dims[axis] = -1;
    }
  }
  return shape;
}

void declare_shapes(Arena *arena, Entry *entry, const nf_shape *shapes, int count) {
  Values inputs = entry->graph->inputs;
  PortNote *choices = NEW_ARRAY(arena, PortNote, inputs.count);
  bool *is_noted = NEW_ARRAY(arena, bool, inputs.count);
  for (const nf_shape *shape = shapes; shape < shapes + count; shape++) {
    int position = find_input(entry, shape->name);
    is_noted[position] |= choices[position].shapes.count > 0;
    APPEND(arena, choices[position].shapes, range_of(shape, inputs.at[position]));
    for (int axis = 0; axis < shape->rank; axis++) is_noted[position] |= shape->up_to[axis] != 0;
  }
  Tensor *common = NEW_ARRAY(arena, Tensor, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    if (choices[i].shapes.count) common[i] = common_shape(inputs.at[i], &choices[i]);
  }
  fix_input_shapes(arena, entry, common);
  for (int i = 0; i < inputs.count; i++) {
    if (is_noted[i]) edit_note(arena, entry, inputs.at[i]->name)->shapes = choices[i].shapes;
  }
}

// ---- Pictures

static PictureKind checked_kind(const Value *input, Dim channels, PictureKind wish) {
  PictureKind kind = wish ? wish : dim_is(channels, 1) ? PICTURE_GRAY : PICTURE_RGB;
  if (kind > PICTURE_BGR) fail_as(FAILURE_USAGE, "there is no such kind of picture");
  int64_t needed = kind == PICTURE_GRAY ? 1 : 3;
  require(!dim_conflict(channels, dim_of(needed)), "the input '%s' has %lld channels, and such a picture has %lld",
          input->name, (long long)channels.constant, (long long)needed);
  return kind;
}

// From float32[1,C,H,W] to the numbers that the old input would have got for the same picture.
static Value *scale_pixels(Builder *builder, Value *pixels, const Value *input, const PixelScaling *scaling) {
  Type per_channel = {DTYPE_FLOAT32, .rank = 3, .dims = {pixels->type.dims[1], dim_of(1), dim_of(1)}};
  float factors[PIXEL_SIZE];
  float offsets[PIXEL_SIZE];
  for (int channel = 0; channel < per_channel.dims[0].constant; channel++) {
    PixelMapping mapping = map_channel(builder->arena, input, scaling, channel);
    factors[channel] = (float)mapping.factor;
    offsets[channel] = (float)mapping.offset;
  }
  Value *x = binary(builder, OP_MUL, pixels, constant_copy(builder->arena, &per_channel, factors));
  x = binary(builder, OP_ADD, x, constant_copy(builder->arena, &per_channel, offsets));
  DType dtype = input->type.dtype;
  if (dtype_in(dtype, FLOATS)) return cast(builder, x, dtype);
  x = clip(builder, unary(builder, OP_ROUND, x), (double)dtype_lowest(dtype), (double)dtype_highest(dtype));
  return retype(builder, cast(builder, x, dtype), input->type.quantization);
}

void declare_picture(Arena *arena, Entry *entry, const nf_picture_input *picture) {
  int position = find_input(entry, picture->name);
  const Value *input = entry->graph->inputs.at[position];
  const PortNote *old_note = entry_note(entry, input->name);
  require(!old_note || !old_note->picture, "the input '%s' is a picture already", input->name);
  int channel_axis = picture_channel_axis(arena, input, find_channel_axes(arena, entry->graph)[input->index]);
  int rank = input->type.rank;
  Axes order = permutation_moving(rank, channel_axis, rank - 3);
  require(rank == 3 || !dim_conflict(input->type.dims[order.at[0]], dim_of(1)),
          "the input '%s' is a batch, not one picture", input->name);
  PictureKind kind = checked_kind(input, input->type.dims[channel_axis], (PictureKind)picture->kind);

  Pass pass = {.arena = arena};
  Builder *builder = builder_new(&pass);
  Values inputs = build_inputs_like(builder, entry->graph->inputs);
  Values arguments = values_copy(arena, inputs);
  inputs.at[position]->type =
      (Type){DTYPE_FLOAT32, .rank = 4,
             .dims = {dim_of(1), dim_of(kind == PICTURE_GRAY ? 1 : 3), input->type.dims[order.at[rank - 2]],
                      input->type.dims[order.at[rank - 1]]}};
  PixelScaling scaling = pixel_scaling(picture->scaling.mean, picture->scaling.deviation);
  Value *scaled = scale_pixels(builder, inputs.at[position], input, &scaling);
  arguments.at[position] =
      transpose(builder, rank == 3 ? squeeze(builder, scaled, AXES(0)) : scaled, permutation_inverse(order));
  entry->graph = graph_finish(arena, inputs, build_graph(builder, entry->graph, arguments));

  PortNote *note = edit_note(arena, entry, input->name);
  PortNote old = *note;
  *note = (PortNote){old.name, old.description, kind};
  for (int i = 0; i < old.shapes.count; i++) {
    int64_t channels = inputs.at[position]->type.dims[1].constant;
    ShapeRange range = {4, {1, channels}, {1, channels}};
    for (int axis = 2; axis < range.rank; axis++) {
      range.low[axis] = old.shapes.at[i].low[order.at[axis + rank - 4]];
      range.high[axis] = old.shapes.at[i].high[order.at[axis + rank - 4]];
    }
    APPEND(arena, note->shapes, range);
  }
}
