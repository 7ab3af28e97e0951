// Non-maximum suppression, and the custom operator with which SSD detectors end.
#include "formats/tflite/reader.h"
#include "recipes/boxes.h"
#include "recipes/detection.h"
#include "wire/flexbuffers.h"

static Value *read_soft_suppression(Import *import) {
  Value *scalars[4];
  for (int i = 0; i < COUNT_OF(scalars); i++) scalars[i] = as_scalar(import->builder, operand(import, 2 + i));
  return suppress_softly(import->builder, (Suppression){operand(import, 0), operand(import, 1), scalars[0], scalars[1],
                                                        scalars[2], scalars[3]});
}

static double detection_option(void *context, const char *name, double fallback) {
  return flex_real(flex_get(*(const Flex *)context, name), fallback);
}

static Value *read_detection_post_process(Import *import) {
  Flex options = flex_root(import->source->custom_options);
  DetectorOutputs raw = {float_operand(import, 0)};
  raw.class_scores = float_operand(import, 1);
  raw.anchors = float_operand(import, 2);
  return detect_objects(import->builder, raw, (DetectionOptions){detection_option, &options});
}

const BuiltinReader tflite_detection_readers[] = {
    {BUILTIN(NON_MAX_SUPPRESSION_V5), read_soft_suppression, .is_composite = true},
    {BUILTIN(CUSTOM), read_detection_post_process, .custom_name = "TFLite_Detection_PostProcess", .is_composite = true},
    {0},
};
