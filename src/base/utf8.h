// Characters of UTF-8, through the C library, which needs a locale for them.
#pragma once

#include "base/text.h"

// This thread reads and writes text as UTF-8 until the returned arena is freed.
Arena *enter_utf8(Arena *parent);

// These two need that. What is not a valid character becomes U+FFFD.
uint32_t take_character(Slice *rest);
void append_character(Buffer *text, uint32_t character);

// A terminated copy, with U+FFFD for what is not a valid character.
Slice valid_utf8(Arena *arena, Slice text);
