// Non-maximum suppression.
#include <math.h>

#include "formats/tensorflow/reader.h"
#include "recipes/boxes.h"
#include "recipes/detection.h"
#include "recipes/slices.h"

static Value *real_scalar(const Import *import, int index) {
  return cast(import->builder, as_scalar(import->builder, tf_input(import, index)), DTYPE_FLOAT32);
}

// No more are looked for than there are, however many the node allows.
static Value *limit_for(Builder *builder, Value *allowed, Value *boxes) {
  Value *count = cast(builder, as_scalar(builder, size_of(builder, boxes, rank_of(boxes) - 2)), DTYPE_INT32);
  return binary(builder, OP_MIN, with_number(builder, OP_MAX, as_scalar(builder, allowed), 0), count);
}

// A vector cut to what was found, or filled up with zeros to what the node allows.
static Value *fitted(Import *import, Value *vector, Value *count) {
  Builder *builder = import->builder;
  bool is_padded = tf_flag_or(import, "pad_to_max_output_size", false);
  Value *zero = INTEGERS_OF(builder, 0);
  if (!is_padded) return slice_by_sizes(builder, vector, zero, count);
  return pad(builder, vector, zero,
             binary(builder, OP_SUB, as_integer_vector(builder, tf_input(import, 2)), shape_of(builder, vector)), NULL);
}

// Each version has one more input or output than the one before. The last has soft suppression, and gives the scores.
static Value *read_suppression(Import *import) {
  enum { OVERLAP = 3, FLOOR, SIGMA };
  Builder *builder = import->builder;
  int count = import->inputs.count;
  Value *boxes = cast(builder, tf_with_rank(builder, tf_input(import, 0), 2), DTYPE_FLOAT32);
  Value *overlap =
      count > OVERLAP ? real_scalar(import, OVERLAP) : scalar(builder, DTYPE_FLOAT32, tf_real(import, "iou_threshold"));
  Suppression given = {boxes, cast(builder, tf_with_rank(builder, tf_input(import, 1), 1), DTYPE_FLOAT32),
                       limit_for(builder, tf_input(import, 2), boxes), overlap_above(builder, overlap),
                       count > FLOOR ? real_scalar(import, FLOOR) : scalar(builder, DTYPE_FLOAT32, -INFINITY)};
  if (count <= SIGMA) {
    Values found =
        build(builder, OP_SUPPRESS, NULL, VALUES(boxes, given.scores, given.limit, given.overlap, given.floor))
            ->members;
    return build_tuple(builder, VALUES(fitted(import, found.at[0], found.at[1]), found.at[1]));
  }
  given.sigma = real_scalar(import, SIGMA);
  given.overlap = where(builder, with_number(builder, OP_GREATER, given.sigma, 0),
                        scalar_like(builder, overlap, INFINITY), given.overlap);
  Values found = suppress_softly(builder, given)->members;
  Value *scores = cast(builder, fitted(import, found.at[1], found.at[2]), tf_input(import, 1)->type.dtype);
  return build_tuple(builder, VALUES(fitted(import, found.at[0], found.at[2]), scores, found.at[2]));
}

// ---- For all images and classes at once

// What each class keeps, with an image's classes laid end to end. Empty places score minus infinity.
typedef struct {
  Value *boxes, *scores; // [images, places, 4] and [images, places]
  Value *limit;          // places for each class
} Survivors;

// Each class of each image is taken for an image with one class.
static Survivors survivors_by_class(Import *import) {
  Builder *builder = import->builder;
  Value *scores = transpose(builder, tf_input(import, 1), AXES(0, 2, 1));
  Value *boxes = transpose(builder, tf_input(import, 0), AXES(0, 2, 1, 3));
  Value *four = INTEGERS_OF(builder, 4);
  Value *lines = concat(builder, VALUES(product_of_sizes(builder, scores, 0, 2), size_of(builder, scores, 2)), 0);
  Value *images = size_of(builder, scores, 0);
  Value *classes = size_of(builder, scores, 1);
  boxes = expand(builder, boxes, concat(builder, VALUES(shape_of(builder, scores), four), 0));
  boxes = reshape_by_sizes(builder, boxes, VALUES(lines, four));
  scores = reshape(builder, scores, lines);

  Value *limit = limit_for(builder, tf_input(import, 2), boxes);
  Values found = build(builder, OP_SUPPRESS, NULL,
                       VALUES(boxes, unsqueeze(builder, scores, AXES(1)), limit,
                              overlap_above(builder, real_scalar(import, 4)), real_scalar(import, 5)))
                     ->members;
  Value *kept = squeeze(builder, found.at[0], AXES(1));
  const Attributes *by_line = ATTRIBUTES(.axis = 1, .batch_dims = 1);
  scores = where(builder, binary(builder, OP_LESS, count_up_to(builder, limit), found.at[1]),
                 build(builder, OP_GATHER, by_line, VALUES(scores, kept)), scalar_like(builder, scores, -INFINITY));
  Value *shape =
      concat(builder, VALUES(images, binary(builder, OP_MUL, classes, as_integer_vector(builder, limit))), 0);
  boxes = reshape_by_sizes(builder, build(builder, OP_GATHER, by_line, VALUES(boxes, kept)), VALUES(shape, four));
  return (Survivors){boxes, reshape(builder, scores, shape), limit};
}

static Value *read_combined_suppression(Import *import) {
  Builder *builder = import->builder;
  Survivors all = survivors_by_class(import);
  Value *total = as_integer_vector(builder, tf_input(import, 3));
  if (tf_flag(import, "pad_per_class")) {
    Value *most = binary(builder, OP_MUL, as_integer_vector(builder, tf_input(import, 2)),
                         size_of(builder, tf_input(import, 1), 2));
    total = binary(builder, OP_MIN, total, most);
  }
  Value *zero = INTEGERS_OF(builder, 0);
  Value *lack = with_number(builder, OP_MAX, binary(builder, OP_SUB, total, size_of(builder, all.scores, 1)), 0);
  Value *nothing = scalar_like(builder, all.scores, -INFINITY);
  Value *scores = pad(builder, all.scores, INTEGERS_OF(builder, 0, 0), concat(builder, VALUES(zero, lack), 0), nothing);
  Values best = build(builder, OP_TOP_K, ATTRIBUTES(.axis = 1), VALUES(scores, as_scalar(builder, total)))->members;

  Value *is_valid = binary(builder, OP_GREATER, best.at[0], nothing);
  Value *places = where(builder, is_valid, best.at[1], scalar_like(builder, best.at[1], 0));
  Value *boxes = build(builder, OP_GATHER, ATTRIBUTES(.axis = 1, .batch_dims = 1), VALUES(all.boxes, places));
  if (tf_flag(import, "clip_boxes")) boxes = clip(builder, boxes, 0, 1);
  Value *blank = scalar_like(builder, boxes, 0);
  return build_tuple(builder,
                     VALUES(where(builder, unsqueeze(builder, is_valid, AXES(2)), boxes, blank),
                            where(builder, is_valid, best.at[0], blank),
                            cast(builder, binary(builder, OP_DIV, places, all.limit), DTYPE_FLOAT32),
                            reduce(builder, OP_REDUCE_SUM, cast(builder, is_valid, DTYPE_INT32), AXES(1), false)));
}

// ---- The node that an exporter appends for TOCO. TensorFlow itself has no definition of it.

static double detection_option(void *import, const char *name, double fallback) {
  const Message *value = tf_attribute(import, name);
  if (!value) return fallback;
  if (field_present(value, TF_ATTR_VALUE__F)) return tf_real(import, name);
  return field_present(value, TF_ATTR_VALUE__B) ? tf_flag(import, name) : (double)tf_int(import, name);
}

static Value *read_detection_post_process(Import *import) {
  require(import->inputs.count == 3, "it has %d inputs, but takes 3", import->inputs.count);
  tf_ignore(import, "detections_per_class"); // only one kind of suppression has a use for it
  DetectorOutputs raw = {tf_input(import, 0), tf_input(import, 1), tf_input(import, 2)};
  return detect_objects(import->builder, raw, (DetectionOptions){detection_option, import});
}

const OperatorReader tf_box_readers[] = {
    {"NonMaxSuppression", read_suppression},
    {"NonMaxSuppressionV2", read_suppression},
    {"NonMaxSuppressionV3", read_suppression},
    {"NonMaxSuppressionV4", read_suppression},
    {"NonMaxSuppressionV5", read_suppression},
    {"CombinedNonMaxSuppression", read_combined_suppression},
    {"TFLite_Detection_PostProcess", read_detection_post_process},
    {0},
};
