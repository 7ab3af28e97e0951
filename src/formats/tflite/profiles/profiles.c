// The profiles by their names.
#include <ctype.h>
#include <stdlib.h>

#include "formats/tflite/profiles/limits.h"
#include "formats/tflite/writer.h"

static Type narrow_port(const Type *own) {
  Type type = *own;
  if (type.dtype == DTYPE_INT64) type.dtype = DTYPE_INT32;
  if (dtype_in(type.dtype, HALF_FLOATS)) type.dtype = DTYPE_FLOAT32;
  return type;
}

enum { COMPILER_RELEASE = 205, SIGNATURES_RELEASE = 207 }; // the Edge TPU's compiler stopped at the first

static const TargetProfile devices[] = {
    {"litert-gpu", .limits = &gpu_limits, .falls_back = true},
    {"tflite-micro", .limits = &micro_limits, .has_one_entry_point = true,
     .quantizations = (const char *const[]){"int8", "int16", "none", NULL}},
    {"edgetpu", .version = COMPILER_RELEASE, .limits = &edgetpu_limits, .falls_back = true, .stops_once = true,
     .has_one_entry_point = true, .quantizations = (const char *const[]){"int8", "uint8", NULL}},
};

// As in "tflite-2.5" or "tflite-2.14.1"; 0 for any other name.
static int release_named(const char *name) {
  static const char prefix[] = "tflite-";
  enum { LAST_OF_FIRST_SERIES = 115 };
  if (!slice_starts_with(slice_of_text(name), prefix)) return 0;
  long parts[3] = {0};
  int count = 0;
  for (char *rest = (char *)name + strlen(prefix); count < COUNT_OF(parts); rest++) {
    if (!isdigit((unsigned char)*rest)) return 0;
    parts[count++] = strtol(rest, &rest, 10);
    if (!*rest) break;
    if (*rest != '.' || count == COUNT_OF(parts)) return 0;
  }
  if (count < 2 || parts[0] > 2 || parts[1] >= 100) return 0;
  int release = (int)(100 * parts[0] + parts[1]);
  return release >= FIRST_RELEASE && release <= (parts[0] == 1 ? LAST_OF_FIRST_SERIES : LAST_RELEASE) ? release : 0;
}

static bool find(TargetProfile *profile) {
  enum { PER_CHANNEL_HYBRID_VERSION = 12 };
  int release = release_named(profile->name);
  TargetProfile found = {.version = release,
                         .limits = release ? &release_limits : NULL,
                         .has_one_entry_point = release < SIGNATURES_RELEASE,
                         .lacks_per_channel_hybrids =
                             release < release_of(BUILTIN(FULLY_CONNECTED), PER_CHANNEL_HYBRID_VERSION)};
  for (int i = 0; i < COUNT_OF(devices); i++) {
    if (!text_equals(devices[i].name, profile->name)) continue;
    found = devices[i];
    found.fixes_sizes = true;
    found.port_type = narrow_port;
  }
  if (!found.limits) return false;
  found.name = profile->name;
  found.family = profile->family;
  found.format = "tflite";
  *profile = found;
  return true;
}

bool has_rare_builtins(const TargetProfile *profile) {
  return !profile || (limits_of(profile)->is_whole_runtime && release_of(BUILTIN(RFFT2D), 1) <= profile->version);
}

bool copies_shared_outputs(const TargetProfile *profile) {
  return profile && limits_of(profile)->copies_shared_outputs;
}

bool may_fuse_activation(const TargetProfile *profile, int builtin) {
  enum { FUSING_VERSION = 4 }; // of a transposed convolution
  if (!profile) return true;
  const Kernel *kernels = limits_of(profile)->kernels;
  if (kernels) return !kernels[builtin].has_no_activation;
  return builtin != BUILTIN(TRANSPOSE_CONV) || release_of(builtin, FUSING_VERSION) <= profile->version;
}

static void judge_all(const TargetProfile *profile, const Message *file, const Map *places, Prediction *prediction) {
  Arena *arena = prediction->findings.arena;
  judge_tree(profile, file, places, prediction);
  const char *oldest = limits_of(profile)->is_whole_runtime ? oldest_runtime(arena, file) : NULL;
  if (oldest) prediction->oldest = format_text(arena, "tflite-%s", oldest);
}

static void judge_file(const TargetProfile *profile, const Model *model, Prediction *prediction) {
  const SourceFile *source = model->native;
  judge_all(profile, source->message, &(Map){.arena = prediction->findings.arena}, prediction);
}

static void rehearse(Arena *arena, const Format *format, const Model *model, const WriteOptions *options,
                     Prediction *prediction) {
  Map places = {.arena = arena};
  judge_all(options->profile, draft_file(arena, model, DIALECT_TFLITE, options, &places), &places, prediction);
}

const ProfileFamily tflite_profiles = {
    (const char *const[]){"litert-gpu", "tflite-micro", "edgetpu", "tflite-1.5", "tflite-2.22", NULL}, find, judge_file,
    rehearse};
