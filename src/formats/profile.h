// A profile is a runtime or a device that takes less than its format can say: what `--target` names.
#pragma once

#include "formats/inspector.h"

// What would become of a model there.
typedef struct Prediction {
  Findings findings;   // an error is a blocker
  Texts operators;     // that a program has to register, as the calls that do so
  int64_t arena_bytes; // the working memory that it has to provide; 0 if it need not
  const char *oldest;  // the first release that loads the file, as a profile's name; may be NULL
} Prediction;

struct TargetProfile {
  const char *name;
  const ProfileFamily *family;
  const char *format; // that a model is converted to, where no file's name says
  int version;        // of the runtime, in the family's own terms
  const void *limits; // the family's own

  bool falls_back;  // the processor runs what it cannot, so a blocker costs only speed
  bool stops_once;  // and then also runs all that depends on the blocker
  bool fixes_sizes; // plans for one shape
  bool has_one_entry_point;
  Type (*port_type)(const Type *type); // in place of the format's; may be NULL

  const char *const *quantizations; // the modes that it can run, and then NULL; or NULL for all
  bool lacks_per_channel_hybrids;   // layers with float inputs and integer weights have one scale
};

// The profiles of one format, in all its encodings.
struct ProfileFamily {
  const char *const *examples; // of names, and then NULL
  // Fills in the profile if its name is one of the family's.
  bool (*find)(TargetProfile *profile);
  // Judges a model that the format has read, as its file has it.
  void (*judge_file)(const TargetProfile *profile, const Model *model, Prediction *prediction);
  // Judges what format->write() would make of a model that is legal for options->profile.
  void (*rehearse)(Arena *arena, const Format *format, const Model *model, const WriteOptions *options,
                   Prediction *prediction);
};

// Fails with the choices.
const TargetProfile *profile_named(Arena *arena, const char *name);

// The format as far as the profile can use it. Fails if the profile is another format's.
const Format *format_for_profile(Arena *arena, const Format *format, const TargetProfile *profile);
