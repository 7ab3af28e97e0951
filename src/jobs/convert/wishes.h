// What the user wants for named tensors, from the options and from the model flags.
#pragma once

#include "jobs/flags/flags.h"

// The flags may be NULL.
Wishes gather_wishes(Arena *arena, const Entry *entry, const nf_quantize_options *options, const ModelFlags *flags,
                     Texts *changes);

// Puts them, and the default range, over what calibration has found.
void observe_wishes(const Entry *entry, const Wishes *wishes, nf_range default_range, Observation *observations);

// For a conversion that has no use for ranges: says so, if the flags have any.
void note_idle_flags(Arena *arena, const ModelFlags *flags, Texts *changes);
