#pragma once

#include "formats/profile.h"

extern const ProfileFamily coreml_profiles;

// The first system that loads a specification version, as in "ios15".
const char *ios_name(int version);

// The profile may be NULL.
static inline bool profile_lacks(const TargetProfile *profile, int version) {
  return profile && profile->version < version;
}
