// The IR's text form, for debugging and for tests of passes. It may change in any release. See docs/architecture.md.
#pragma once

#include "formats/shared.h"

#define TEXT_HEADER "nfir"

void text_read(Arena *arena, const Source *source, Model *model);
void text_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);

// The word at this position of an attribute's list of choices; empty past its end.
Slice choice_word(const AttributeField *field, int position);
