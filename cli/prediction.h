// What the library predicts for a target, in text.
#pragma once

#include "nnferry.h"

void print_finding(const nf_finding *finding, const char *error_word);

// Does nothing for NULL.
void print_prediction(const nf_prediction *prediction);
