// What the rest of the format knows of its profiles.
#pragma once

#include "formats/format.h"
#include "wire/message.h"

extern const ProfileFamily tflite_profiles;

// The format's target, which also asks for a way around whatever options->profile lacks.
Target tflite_profile_target(Arena *arena, const Entry *entry, const WriteOptions *options);

// For these two the profile may be NULL. The first is about outputs that an operator also takes.
bool copies_shared_outputs(const TargetProfile *profile);
bool may_fuse_activation(const TargetProfile *profile, int builtin);

// The first release of TFLite that has all the file's builtins, as in "2.5"; NULL if none that is known does.
const char *oldest_runtime(Arena *arena, const Message *file);
