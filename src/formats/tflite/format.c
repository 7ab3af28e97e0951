// Two dialects in two forms, with one reader and one writer.
#include "formats/tflite/file.h"
#include "formats/tflite/profiles/profiles.h"

static int probe_tflite(Slice bytes) { return flatbuffers_has_identifier(bytes, "TFL3") ? SURE : 0; }
static int probe_circle(Slice bytes) { return dialect_of(bytes) == DIALECT_CIRCLE ? SURE : 0; }
static int probe_json(Slice bytes) { return is_json_model(bytes) ? SURE : 0; }
static int probe_nothing(Slice bytes) { return 0; }

#define TFLITE(...)                                                                                                    \
  {                                                                                                                    \
    .has_entry_points = true, .lacks_pictures = true, .lacks_optional_inputs = true, .read = tflite_read,              \
    .target = tflite_profile_target, .write = tflite_write, .has_hybrid_layers = true, .can_copy = tflite_can_copy,    \
    .obstacle = tflite_obstacle, .copy = tflite_copy, .inspector = &tflite_inspector, .profiles = &tflite_profiles,    \
    __VA_ARGS__                                                                                                        \
  }
#define CIRCLE(...)                                                                                                    \
  {                                                                                                                    \
    .has_entry_points = true, .lacks_pictures = true, .lacks_optional_inputs = true, .read = tflite_read,              \
    .target = circle_target, .write = circle_write, .lacks_nibbles = true, .can_copy = circle_can_copy,                \
    .obstacle = circle_obstacle, .copy = circle_copy, .inspector = &circle_inspector, __VA_ARGS__                      \
  }

const Format tflite_format = TFLITE(.name = "tflite", .extension = "tflite", .probe = probe_tflite);
const Format circle_format = CIRCLE(.name = "circle", .extension = "circle", .probe = probe_circle);
const Format tflite_json_format =
    TFLITE(.name = "tflite-json", .extension = "tflite.json", .form = FORM_JSON, .probe = probe_json);
const Format circle_json_format =
    CIRCLE(.name = "circle-json", .extension = "circle.json", .form = FORM_JSON, .probe = probe_nothing);
