// The IR's text form, for debugging and for tests of passes. It may change in any release. See docs/architecture.md.
#pragma once

#include "formats/shared.h"

#define TEXT_HEADER "nfir"

void text_read(Arena *arena, const Source *source, Model *model);
void text_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *file);

// The model as it stands, which the reader may not take back. Unless `is_whole`, large constants are left out.
Slice text_of_model(Arena *arena, const Model *model, bool is_whole);
// Its value as the text form spells it; empty if it has the default.
const char *attribute_text(Arena *arena, const AttributeField *field, const Attributes *attributes);

// The word at this position of an attribute's list of choices; empty past its end.
Slice choice_word(const AttributeField *field, int position);
