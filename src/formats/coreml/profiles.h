#pragma once

#include "formats/profile.h"

// The specification versions, by the system that each came with, and then by what it brought.
enum { IOS11 = 1, IOS11_2, IOS12, IOS13, IOS14, IOS15, IOS16, IOS17, IOS18, IOS26 };
enum {
  HALF_WEIGHTS = IOS11_2,
  QUANTIZED_WEIGHTS = IOS12,
  FLEXIBLE_SHAPES = IOS12,
  ANY_RANKS = IOS13,
  NEWEST_LAYERS = IOS14,
  DEFAULT_VALUES = IOS14,
  HALF_ARRAYS = IOS16,
  STATES_AND_FUNCTIONS = IOS18,
};

extern const ProfileFamily coreml_profiles;

// The first system that loads a specification version, as in "ios15".
const char *ios_name(int version);

// The profile may be NULL.
static inline bool profile_lacks(const TargetProfile *profile, int version) {
  return profile && profile->version < version;
}
