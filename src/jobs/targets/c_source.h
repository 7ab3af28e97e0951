// A model's file as C source, for a device that has no file system.
#pragma once

#include "formats/profile.h"

// Whether the path is that of a C or C++ source or header.
bool is_c_source_path(const char *path);

// The identifiers come from the file's name, and nothing from the model gets into the text.
void write_c_source(Arena *arena, Slice bytes, const Prediction *prediction, OutputFile *output);
