// What the writers of single operators share.
#pragma once

#include "formats/onnx/writer.h"

// ---- write_operators.c

Message *new_attribute(Message *node, const char *name, int type);
// Stores the input first if it is a constant.
const char *input_name(Export *export, int index);

// ---- write_control.c

void write_if(Export *export);
void write_while(Export *export);
