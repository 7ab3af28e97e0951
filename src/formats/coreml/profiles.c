// Versions of iOS. Each loads the specification versions up to its own.
#include "formats/coreml/profiles.h"

#include "formats/coreml/network/reader.h"
#include "formats/coreml/program/program.h"
#include "formats/coreml/stages.h"

// By specification version. The second came with iOS 11.2.
static const char *const names[] = {NULL,    "ios11", "ios11.2", "ios12", "ios13", "ios14",
                                    "ios15", "ios16", "ios17",   "ios18", "ios26"};

const char *ios_name(int version) {
  return version >= 1 && version < COUNT_OF(names) ? names[version] : "a later system";
}

static Type without_half_floats(const Type *own) {
  Type type = coreml_port_type(own);
  if (dtype_in(type.dtype, FLOATS)) type.dtype = DTYPE_FLOAT32;
  return type;
}

static bool find(TargetProfile *profile) {
  for (int version = 1; version < COUNT_OF(names); version++) {
    if (!text_equals(names[version], profile->name)) continue;
    profile->version = version;
    profile->format = version >= IOS15 ? "mlpackage" : "mlmodel";
    profile->has_one_entry_point = version < IOS18;
    profile->port_type = version < IOS16 ? without_half_floats : NULL;
    return true;
  }
  return false;
}

typedef struct {
  const TargetProfile *profile;
  Findings *findings;
} Audit;

static void judge_layer(Message *layer, void *context) {
  const Audit *audit = context;
  int needed = version_of_kind(layer_kind(layer));
  const Message *upsampling = get_message(layer, CML_NEURAL_NETWORK_LAYER__UPSAMPLE);
  if (get_int(upsampling, CML_UPSAMPLE_LAYER__LINEAR_UPSAMPLE_MODE)) needed = NEWEST_LAYERS;
  if (needed <= audit->profile->version) return;
  Origin origin = layer_origin(audit->findings->arena, layer);
  report_error(audit->findings, origin_text(audit->findings->arena, &origin), "this layer needs %s", ios_name(needed));
}

// A state is such an input too.
static void judge_input(Message *feature, void *context) {
  const Audit *audit = context;
  const Message *array =
      get_message(get_message(feature, CML_FEATURE_DESCRIPTION__TYPE), CML_FEATURE_TYPE__MULTI_ARRAY_TYPE);
  bool has_default = array && chosen_field(array, CML_ARRAY_FEATURE_TYPE__INT_DEFAULT_VALUE,
                                           CML_ARRAY_FEATURE_TYPE__DOUBLE_DEFAULT_VALUE);
  if (!has_default || audit->profile->version >= DEFAULT_VALUES) return;
  Arena *arena = audit->findings->arena;
  report_error(audit->findings,
               format_text(arena, "input '%s'", get_text(arena, feature, CML_FEATURE_DESCRIPTION__NAME)),
               "a default value needs %s", ios_name(DEFAULT_VALUES));
}

static void judge_model(const TargetProfile *profile, const Message *file, Prediction *prediction) {
  int version = (int)get_int(file, CML_MODEL__SPECIFICATION_VERSION);
  if (version >= 1 && version < COUNT_OF(names)) prediction->oldest = names[version];
  if (version <= profile->version) return;
  Audit audit = {profile, &prediction->findings};
  message_visit((Message *)file, CML_FEATURE_DESCRIPTION, judge_input, &audit);
  message_visit((Message *)file, CML_NEURAL_NETWORK_LAYER, judge_layer, &audit);
  bool is_too_early = field_present(file, CML_MODEL__ML_PROGRAM) && profile->version < IOS15;
  report_error(&prediction->findings, "", "the file has specification version %d, which needs %s%s", version,
               ios_name(version), is_too_early ? "; before ios15 there are no ML Programs, so write an .mlmodel" : "");
}

static void judge_file(const TargetProfile *profile, const Model *model, Prediction *prediction) {
  judge_model(profile, model->native, prediction);
}

static void rehearse(Arena *arena, const Format *format, const Model *model, const WriteOptions *options,
                     Prediction *prediction) {
  const Message *file = format->write == write_network
                            ? draft_network(arena, model, options)
                            : write_program(arena, model, options, &(Blob){{0}}, &prediction->findings);
  judge_model(options->profile, file, prediction);
}

const ProfileFamily coreml_profiles = {(const char *const[]){"ios11", "ios15", "ios18", "ios26", NULL}, find,
                                       judge_file, rehearse};
