// TFLite_Detection_PostProcess, with which SSD detectors end: in TFLite, and in the graphs that are exported for it.
#pragma once

#include "ops/compose.h"

// All are float32.
typedef struct {
  Value *encodings;    // [1, anchors, 4 or more]
  Value *class_scores; // [1, anchors, classes], perhaps after one for the background
  Value *anchors;      // [anchors, 4]
} DetectorOutputs;

typedef struct {
  double (*get)(void *context, const char *name, double fallback);
  void *context;
} DetectionOptions;

// A tuple of boxes, classes, scores and their count, all as floats.
Value *detect_objects(Builder *builder, DetectorOutputs raw, DetectionOptions options);
