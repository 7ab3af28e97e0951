// Operators that draw random numbers. The draws have TensorFlow's distributions, but are not its numbers.
#include <math.h>

#include "formats/tensorflow/reader.h"
#include "ops/interpolation.h"
#include "ops/random.h"
#include "recipes/draws.h"
#include "recipes/slices.h"

// The first seed is the graph's, and the second the node's own.
static Value *draw(Import *import, Value *shape, bool is_normal) {
  uint64_t first = (uint64_t)tf_int(import, "seed");
  uint64_t second = (uint64_t)tf_int(import, "seed2");
  Attributes attributes = {.is_normal = is_normal, .is_seeded = first || second};
  uint64_t seed = second ? hash_number(first, second) : first;
  return random_draws(import->builder, shape, attributes, (int64_t)seed, import->operation->name);
}

enum { UNIFORM, NORMAL };

static Value *read_reals(Import *import) {
  return cast(import->builder, draw(import, tf_input(import, 0), import->row->form == NORMAL),
              tf_dtype(import, "dtype"));
}

// From 0 up to, but not including, the count.
static Value *whole_below(Builder *builder, Value *draws, Value *count) {
  return unary(builder, OP_FLOOR, binary(builder, OP_MUL, draws, cast(builder, count, DTYPE_FLOAT32)));
}

static Value *read_integers(Import *import) {
  Builder *builder = import->builder;
  Value *low = tf_input(import, 1);
  Value *count = binary(builder, OP_SUB, tf_input(import, 2), low);
  Value *offsets =
      cast(builder, whole_below(builder, draw(import, tf_input(import, 0), false), count), low->type.dtype);
  return binary(builder, OP_ADD, low, binary(builder, OP_MIN, offsets, with_number(builder, OP_SUB, count, 1)));
}

static Value *read_shuffle(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  Value *count = size_of(builder, x, checked_axis(0, rank_of(x)));
  Value *order =
      build(builder, OP_TOP_K, NULL, VALUES(draw(import, count, false), as_scalar(builder, count)))->members.at[1];
  return gather(builder, x, order, 0);
}

static Value *read_multinomial(Import *import) {
  Builder *builder = import->builder;
  Value *logits = cast(builder, tf_with_rank(builder, tf_input(import, 0), 2), DTYPE_FLOAT32);
  Value *shape =
      concat(builder, VALUES(size_of(builder, logits, 0), as_integer_vector(builder, tf_input(import, 1))), 0);
  Value *chances = build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 1), VALUES(logits));
  return cast(builder, drawn_classes(builder, chances, draw(import, shape, false)), tf_output_dtype(import, 0));
}

// ---- A random crop that covers enough of one of the boxes. All attempts are made at once; the first that fits is
// taken.

static Value *between(Builder *builder, Value *draws, Value *range) {
  Value *low = take(builder, range, 0, 0);
  return binary(builder, OP_ADD, low,
                binary(builder, OP_MUL, draws, binary(builder, OP_SUB, take(builder, range, 0, 1), low)));
}

static Value *all_of(Builder *builder, Value *conditions, int axis) {
  return reduce(builder, OP_REDUCE_MIN, conditions, AXES((int8_t)axis), false);
}

static Value *area_of(Builder *builder, Value *sizes) {
  return reduce(builder, OP_REDUCE_PROD, sizes, AXES(-1), false);
}

// The starts and sizes are [attempts, 2], in pixels. Without boxes, the image is the one box.
static Value *covers_a_box(Import *import, Value *starts, Value *sizes, Value *image) {
  Builder *builder = import->builder;
  Value *boxes = reshape(builder, tf_input(import, 1), INTEGERS_OF(builder, -1, 4));
  tf_ignore(import, "use_image_if_no_bounding_boxes");
  if (dim_is(boxes->type.dims[0], 0))
    boxes = cast(builder, unsqueeze(builder, INTEGERS_OF(builder, 0, 0, 1, 1), AXES(0)), DTYPE_FLOAT32);
  Value *low = unary(builder, OP_FLOOR, binary(builder, OP_MUL, slice(builder, boxes, 1, 0, 2), image));
  Value *high = unary(builder, OP_FLOOR, binary(builder, OP_MUL, slice(builder, boxes, 1, 2, 4), image));
  Value *ends = binary(builder, OP_MIN, unsqueeze(builder, binary(builder, OP_ADD, starts, sizes), AXES(1)), high);
  Value *shared = binary(builder, OP_SUB, ends, binary(builder, OP_MAX, unsqueeze(builder, starts, AXES(1)), low));
  Value *share = import->inputs.count > 2 ? tf_input(import, 2)
                                          : scalar_like(builder, image, tf_real(import, "min_object_covered"));
  Value *needed = binary(builder, OP_MUL, area_of(builder, binary(builder, OP_SUB, high, low)), share);
  Value *is_enough = binary(builder, OP_GREATER_EQUAL, area_of(builder, clip(builder, shared, 0, INFINITY)), needed);
  return reduce(builder, OP_REDUCE_MAX, is_enough, AXES(1), false);
}

// The height and width of each attempt, and whether those are allowed.
static Value *attempted_sizes(Import *import, Value *draws, Value *image, Value **is_allowed) {
  Builder *builder = import->builder;
  Value *areas = binary(builder, OP_MUL, tf_reals(import, "area_range"), area_of(builder, image));
  Value *aspect = between(builder, take(builder, draws, 1, 0), tf_reals(import, "aspect_ratio_range"));
  Value *heights = unary(builder, OP_SQRT, binary(builder, OP_DIV, unsqueeze(builder, areas, AXES(1)), aspect));
  Value *tallest =
      binary(builder, OP_MIN, take(builder, image, 0, 0), binary(builder, OP_DIV, take(builder, image, 0, 1), aspect));
  Value *height =
      unary(builder, OP_ROUND, between(builder, take(builder, draws, 1, 1), binary(builder, OP_MIN, heights, tallest)));
  Value *sizes = stack(builder, VALUES(height, unary(builder, OP_ROUND, binary(builder, OP_MUL, height, aspect))), 1);
  *is_allowed =
      binary(builder, OP_AND, all_of(builder, is_between(builder, sizes, scalar_like(builder, sizes, 1), image), 1),
             is_between(builder, area_of(builder, sizes), take(builder, areas, 0, 0), take(builder, areas, 0, 1)));
  return sizes;
}

// If no attempt fits, the crop is the whole image.
static Value *read_distorted_box(Import *import) {
  Builder *builder = import->builder;
  DType dtype = tf_input(import, 0)->type.dtype;
  Value *image = cast(builder, slice(builder, tf_input(import, 0), 0, 0, 2), DTYPE_FLOAT32);
  Value *draws = draw(import, INTEGERS_OF(builder, tf_int(import, "max_attempts"), 4), false);
  Value *fits = NULL;
  Value *sizes = attempted_sizes(import, draws, image, &fits);
  Value *starts = whole_below(builder, slice(builder, draws, 1, 2, 4), binary(builder, OP_SUB, image, sizes));
  fits = cast(builder, binary(builder, OP_AND, fits, covers_a_box(import, starts, sizes, image)), DTYPE_INT32);
  fits = concat(builder, VALUES(fits, cast(builder, INTEGERS_OF(builder, 1), DTYPE_INT32)), 0);
  Value *first = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(fits));
  Value *whole = unsqueeze(builder, image, AXES(0));
  Value *start = gather(builder, concat(builder, VALUES(starts, filled_like(builder, whole, 0)), 0), first, 0);
  Value *size = gather(builder, concat(builder, VALUES(sizes, whole), 0), first, 0);
  Value *corners =
      binary(builder, OP_DIV, stack(builder, VALUES(start, binary(builder, OP_ADD, start, size)), 0), image);
  return build_tuple(
      builder,
      VALUES(concat(builder, VALUES(cast(builder, start, dtype), cast(builder, INTEGERS_OF(builder, 0), dtype)), 0),
             concat(builder, VALUES(cast(builder, size, dtype), cast(builder, INTEGERS_OF(builder, -1), dtype)), 0),
             reshape(builder, corners, INTEGERS_OF(builder, 1, 1, 4))));
}

const OperatorReader tf_random_readers[] = {
    {"RandomUniform", read_reals},
    {"RandomStandardNormal", read_reals, .form = NORMAL},
    {"RandomUniformInt", read_integers},
    {"RandomShuffle", read_shuffle},
    {"Multinomial", read_multinomial},
    {"SampleDistortedBoundingBox", read_distorted_box},
    {"SampleDistortedBoundingBoxV2", read_distorted_box},
    {0},
};
