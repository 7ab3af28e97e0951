// Readers that have a file to themselves, and a row in the table of read_functions.c.
#pragma once

#include "formats/onnx/reader.h"

// read_random.c
Value *read_random_uniform(Import *import);
Value *read_random_normal(Import *import);
Value *read_bernoulli(Import *import);
Value *read_multinomial(Import *import);
Value *read_dropout(Import *import);
