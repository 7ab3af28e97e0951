#include "summary.h"

#include <math.h>

double output_value(const nf_tensor *output, const nf_port *port, int64_t index) {
  double element = nf_tensor_element(output, index);
  return port->scale != 0 ? port->scale * (element - port->zero_point) : element;
}

static int64_t count_elements(const nf_tensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= tensor->shape[axis];
  return count;
}

static bool is_float(nf_dtype dtype) {
  return dtype == NF_FLOAT16 || dtype == NF_BFLOAT16 || dtype == NF_FLOAT32 || dtype == NF_FLOAT64;
}

int64_t count_classes(const nf_tensor *output, const nf_port *port) {
  bool is_real = is_float(output->dtype) || port->scale != 0;
  if (!is_real || count_elements(output) == 0) return 0;
  for (int axis = output->rank - 1; axis >= 0; axis--) {
    if (output->shape[axis] > 1) return output->shape[axis];
  }
  return 0;
}

bool has_real_elements(const nf_tensor *tensor) { return tensor->dtype < NF_COMPLEX64; }

Summary summarise(const nf_tensor *output, const nf_port *port) {
  Summary summary = {.count = count_elements(output), .min = NAN, .max = NAN};
  double sum = 0;
  if (!has_real_elements(output)) return (Summary){.count = summary.count, .min = NAN, .max = NAN, .mean = NAN};
  for (int64_t i = 0; i < summary.count; i++) {
    double value = output_value(output, port, i);
    if (isfinite(value)) {
      summary.min = fmin(summary.min, value);
      summary.max = fmax(summary.max, value);
      sum += value;
    } else {
      summary.not_finite_count++;
    }
  }
  summary.mean = sum / (double)(summary.count - summary.not_finite_count);
  return summary;
}

// Of equal scores, the earlier class stays ahead.
static void offer(Summary *summary, RankedClass candidate) {
  int place = summary->top_count;
  if (summary->top_count < TOP_CLASSES) summary->top_count++;
  for (; place > 0 && summary->top[place - 1].score < candidate.score; place--) {
    if (place < TOP_CLASSES) summary->top[place] = summary->top[place - 1];
  }
  if (place < TOP_CLASSES) summary->top[place] = candidate;
}

void rank_classes(Summary *summary, const nf_tensor *output, const nf_port *port) {
  int64_t classes = count_classes(output, port);
  for (int64_t number = 0; number < classes; number++) {
    double score = output_value(output, port, number);
    if (!isnan(score)) offer(summary, (RankedClass){number, score});
  }
}
