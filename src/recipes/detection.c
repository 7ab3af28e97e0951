#include "recipes/detection.h"

#include <math.h>

#include "base/numbers.h"

typedef struct {
  Builder *builder;
  DetectionOptions options;
  Value *boxes;  // [anchors, 4]
  Value *scores; // [anchors, classes], without the background
  int64_t limit, classes_per_box;
} Detector;

// [limit, classes of each]. What is not found is anything.
typedef struct {
  Value *anchors; // [limit]
  Value *classes, *scores;
  Value *count;
} Detections;

static int64_t count_option(DetectionOptions options, const char *name, int64_t fallback) {
  double count = options.get(options.context, name, (double)fallback);
  require(count >= 1 && count <= INT32_MAX, "its option %s is missing or out of range", name);
  return (int64_t)count;
}

static float float_option(DetectionOptions options, const char *name) {
  return (float)options.get(options.context, name, 0);
}

// An anchor is a centre and a size. An encoding moves the first in units of the second, and scales that by its
// exponent.
static Value *decoded_boxes(Builder *builder, DetectorOutputs raw, DetectionOptions options) {
  const float scales[] = {float_option(options, "y_scale"), float_option(options, "x_scale"),
                          float_option(options, "h_scale"), float_option(options, "w_scale")};
  Value *encodings = slice(builder, squeeze(builder, raw.encodings, AXES(0)), 1, 0, COUNT_OF(scales));
  Value *divisors = constant_vector(builder, DTYPE_FLOAT32, COUNT_OF(scales), scales);
  Values changes = split_evenly(builder, binary(builder, OP_DIV, encodings, divisors), 1, 2);
  Values anchors = split_evenly(builder, raw.anchors, 1, 2);
  Value *centers = binary(builder, OP_ADD, binary(builder, OP_MUL, changes.at[0], anchors.at[1]), anchors.at[0]);
  Value *halves =
      with_number(builder, OP_MUL, binary(builder, OP_MUL, unary(builder, OP_EXP, changes.at[1]), anchors.at[1]), 0.5);
  return concat(builder, VALUES(binary(builder, OP_SUB, centers, halves), binary(builder, OP_ADD, centers, halves)), 1);
}

// Here a score may equal its threshold, and an overlap must exceed its own.
static Values suppress(const Detector *detector, Value *boxes, Value *scores, int64_t limit) {
  Builder *builder = detector->builder;
  float overlap = nextafterf(float_option(detector->options, "nms_iou_threshold"), INFINITY);
  float floor = nextafterf(float_option(detector->options, "nms_score_threshold"), -INFINITY);
  Values operands = VALUES(boxes, scores, scalar(builder, DTYPE_INT32, (double)limit),
                           scalar(builder, DTYPE_FLOAT32, overlap), scalar(builder, DTYPE_FLOAT32, floor));
  return build(builder, OP_SUPPRESS, NULL, operands)->members;
}

static Values best_of(Builder *builder, Value *scores, int64_t count) {
  return build(builder, OP_TOP_K, ATTRIBUTES(.axis = -1), VALUES(scores, scalar(builder, DTYPE_INT32, (double)count)))
      ->members;
}

static Value *is_among_first(Builder *builder, int64_t limit, Value *count) {
  return binary(builder, OP_LESS, count_up_to(builder, scalar(builder, DTYPE_INT32, (double)limit)), count);
}

// Boxes compete by their best class.
static Detections detect_across_classes(const Detector *detector, int64_t class_count) {
  Builder *builder = detector->builder;
  Value *best = reduce(builder, OP_REDUCE_MAX, detector->scores, AXES(1), false);
  Values found = suppress(detector, detector->boxes, best, detector->limit);
  Values classes = best_of(builder, gather(builder, detector->scores, found.at[0], 0),
                           min64(detector->classes_per_box, class_count));
  return (Detections){found.at[0], classes.at[1], classes.at[0], found.at[1]};
}

// Boxes compete within each class, and the best survivors of all classes are kept.
static Detections detect_by_class(const Detector *detector, int64_t class_count) {
  enum { USUAL_LIMIT = 100 };
  Builder *builder = detector->builder;
  int64_t limit = min64(count_option(detector->options, "detections_per_class", USUAL_LIMIT), detector->limit);
  Value *scores = unsqueeze(builder, transpose(builder, detector->scores, AXES(1, 0)), AXES(0));
  Values found = suppress(detector, unsqueeze(builder, detector->boxes, AXES(0)), scores, limit);
  scores = build(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = 2), VALUES(scores, found.at[0]));
  Value *nothing = scalar_like(builder, scores, -INFINITY);
  scores = where(builder, is_among_first(builder, limit, unsqueeze(builder, found.at[1], AXES(2))), scores, nothing);

  Value *flat = INTEGERS_OF(builder, -1);
  Value *none = INTEGERS_OF(builder, 0);
  Value *missing = INTEGERS_OF(builder, max64(detector->limit - class_count * limit, 0));
  Values best = best_of(builder, pad(builder, reshape(builder, scores, flat), none, missing, nothing), detector->limit);
  Value *anchors =
      gather(builder, pad(builder, reshape(builder, found.at[0], flat), none, missing, NULL), best.at[1], 0);
  Value *classes = with_number(builder, OP_DIV, best.at[1], (double)limit);
  Value *count = reduce(builder, OP_REDUCE_SUM, found.at[1], AXES(0, 1), false);
  return (Detections){anchors, unsqueeze(builder, classes, AXES(1)), unsqueeze(builder, best.at[0], AXES(1)),
                      with_number(builder, OP_MIN, count, (double)detector->limit)};
}

// From [limit, classes of each, width] to [1, rows, width], with zeros wherever nothing was found.
static Value *laid_out(const Detector *detector, Value *items, Value *count, bool is_packed) {
  Builder *builder = detector->builder;
  Value *is_found = along_axis(builder, is_among_first(builder, detector->limit, count), 0, 3);
  items = where(builder, is_found, cast(builder, items, DTYPE_FLOAT32), scalar(builder, DTYPE_FLOAT32, 0));
  int64_t missing = detector->classes_per_box - items->type.dims[1].constant;
  Value *after =
      is_packed ? INTEGERS_OF(builder, missing * detector->limit, 0, 0) : INTEGERS_OF(builder, 0, missing, 0);
  items = pad(builder, items, INTEGERS_OF(builder, 0, 0, 0), after, NULL);
  return reshape(builder, items, INTEGERS_OF(builder, 1, -1, items->type.dims[2].constant));
}

Value *detect_objects(Builder *builder, DetectorOutputs raw, DetectionOptions options) {
  require(rank_of(raw.encodings) == 3 && rank_of(raw.class_scores) == 3 && rank_of(raw.anchors) == 2,
          "its boxes and scores must have rank 3, and its anchors rank 2");
  int64_t class_count = count_option(options, "num_classes", 0);
  Value *scores = slice(builder, squeeze(builder, raw.class_scores, AXES(0)), 1, -class_count, INT64_MAX);
  require_size(scores->type.dims[1], dim_of(class_count), "the list of classes");
  Detector detector = {builder,
                       options,
                       decoded_boxes(builder, raw, options),
                       scores,
                       count_option(options, "max_detections", 0),
                       count_option(options, "max_classes_per_detection", 0)};
  bool is_by_class = float_option(options, "use_regular_nms") != 0;
  Detections found = (is_by_class ? detect_by_class : detect_across_classes)(&detector, class_count);

  Value *boxes = unsqueeze(builder, gather(builder, detector.boxes, found.anchors, 0), AXES(1));
  Value *classes = unsqueeze(builder, found.classes, AXES(2));
  Value *scores_found = unsqueeze(builder, found.scores, AXES(2));
  boxes = expand(builder, boxes, shape_of(builder, classes));
  return build_tuple(builder,
                     VALUES(laid_out(&detector, boxes, found.count, is_by_class),
                            squeeze(builder, laid_out(&detector, classes, found.count, is_by_class), AXES(2)),
                            squeeze(builder, laid_out(&detector, scores_found, found.count, is_by_class), AXES(2)),
                            cast(builder, unsqueeze(builder, found.count, AXES(0)), DTYPE_FLOAT32)));
}
