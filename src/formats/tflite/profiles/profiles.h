// What the rest of the format knows of its profiles.
#pragma once

#include "formats/format.h"
#include "wire/message.h"

extern const ProfileFamily tflite_profiles;

// The format's target, which also asks for a way around whatever options->profile lacks.
Target tflite_profile_target(Arena *arena, const Entry *entry, const WriteOptions *options);

// For these three the profile may be NULL.

// ONE_HOT, RFFT2D, REAL and IMAG, which are written in place of what spells them out.
bool has_rare_builtins(const TargetProfile *profile);
// Whether an output that an operator also takes is written as a copy.
bool copies_shared_outputs(const TargetProfile *profile);
bool may_fuse_activation(const TargetProfile *profile, int builtin);

// The first release of TFLite that has all the file's builtins, as in "2.5"; NULL if none that is known does.
const char *oldest_runtime(Arena *arena, const Message *file);
