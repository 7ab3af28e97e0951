// What `run` tells about an output.
#pragma once

#include "nnferry.h"

enum { TOP_CLASSES = 5 };

typedef struct {
  int64_t number;
  double score;
} RankedClass;

// The values are dequantised.
typedef struct {
  int64_t count, not_finite_count;
  double min, max, mean; // of the finite values; NaN if there are none
  RankedClass top[TOP_CLASSES];
  int top_count; // 0 unless ranked
} Summary;

double output_value(const nf_tensor *output, const nf_port *port, int64_t index);

// How many classes the output could be scores of: its last size other than 1. Returns 0 if it cannot be scores.
int64_t count_classes(const nf_tensor *output, const nf_port *port);

bool has_real_elements(const nf_tensor *tensor);
Summary summarise(const nf_tensor *output, const nf_port *port);

// Ranks the first row of scores.
void rank_classes(Summary *summary, const nf_tensor *output, const nf_port *port);
