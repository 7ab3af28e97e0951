// The nearest interface that a format can say.
#pragma once

#include "formats/format.h"
#include "nnferry.h"

typedef LIST(nf_rename) Renames;

// Makes the names of the entry's inputs and outputs legal and distinct, and lists those that change.
void settle_port_names(Arena *arena, const Format *format, Entry *entry, Renames *renames);

// Gives them types that the format has, and adds a line to `changes` for each that changes.
void settle_port_types(Arena *arena, const Format *format, Entry *entry, Texts *changes);

// Undoes that on an entry read back from the written file, so that it can be compared with the original.
void restore_port_types(Arena *arena, const Format *format, const Entry *original, Entry *written);

// Puts a shape that the model accepts before the range of each input that has only a range, or only free sizes.
void settle_default_shapes(Arena *arena, Entry *entry);

// Adds a line for each picture and each default value that the format has no way to declare.
void note_lost_declarations(Arena *arena, const Format *format, const Entry *entry, Texts *changes);
