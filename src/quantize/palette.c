// Palettes, by k-means on a fine histogram of the weight, so that the time is that of one pass over it.
#include <math.h>

#include "base/numbers.h"
#include "quantize/quantize.h"

enum { BINS = 1 << 16, MAX_ENTRIES = 256, MAX_ROUNDS = 200 };

// The counts and sums are those of all earlier bins, so any run of bins has its mean at once.
typedef struct {
  Range range;
  double counts[BINS + 1], sums[BINS + 1];
} Histogram;

typedef struct {
  int count;
  float entries[MAX_ENTRIES]; // ascending
} Palette;

static int64_t bin_of(const Histogram *histogram, double number) {
  double width = (double)histogram->range.high - histogram->range.low;
  return clamp64((int64_t)((number - histogram->range.low) / width * BINS), 0, BINS - 1);
}

static const Histogram *take_histogram(const Weight *weight, Range range) {
  Histogram *histogram = NEW(weight->scratch, Histogram);
  histogram->range = range;
  const float *numbers = weight->reals.data;
  for (int64_t i = 0, count = tensor_count(&weight->reals); i < count; i++) {
    int64_t bin = bin_of(histogram, numbers[i]);
    histogram->counts[bin + 1]++;
    histogram->sums[bin + 1] += numbers[i];
  }
  for (int bin = 1; bin <= BINS; bin++) {
    histogram->counts[bin] += histogram->counts[bin - 1];
    histogram->sums[bin] += histogram->sums[bin - 1];
  }
  return histogram;
}

// The best quantiser for many levels has them as dense as the cube root of the data is. That is the start.
static void spread_entries(const Histogram *histogram, Palette *palette) {
  enum { STRIDE = 64 };
  double total = 0;
  for (int bin = 0; bin < BINS; bin += STRIDE) total += cbrt(histogram->counts[bin + STRIDE] - histogram->counts[bin]);
  double passed = 0;
  for (int bin = 0, entry = 0; bin < BINS; bin += STRIDE) {
    double share = cbrt(histogram->counts[bin + STRIDE] - histogram->counts[bin]);
    for (; entry < palette->count && (entry + 0.5) / palette->count * total < passed + share; entry++) {
      double within = ((entry + 0.5) / palette->count * total - passed) / share;
      double width = (double)histogram->range.high - histogram->range.low;
      palette->entries[entry] = (float)(histogram->range.low + (bin + within * STRIDE) / BINS * width);
    }
    passed += share;
  }
}

// Moves each entry to the mean of the numbers that are nearest to it. Returns whether any moved.
static bool improve(const Histogram *histogram, Palette *palette) {
  bool has_moved = false;
  int64_t begin = 0;
  for (int i = 0; i < palette->count; i++) {
    float *entry = &palette->entries[i];
    int64_t end = i + 1 < palette->count ? max64(begin, bin_of(histogram, ((double)entry[0] + entry[1]) / 2)) : BINS;
    double count = histogram->counts[end] - histogram->counts[begin];
    float mean = count > 0 ? (float)((histogram->sums[end] - histogram->sums[begin]) / count) : *entry;
    has_moved |= mean != *entry;
    *entry = mean;
    begin = end;
  }
  return has_moved;
}

static void pick_entries(const Palette *palette, const float *numbers, const Tensor *indices) {
  for (int64_t i = 0, count = tensor_count(indices); i < count; i++) {
    int index = 0;
    for (int step = palette->count / 2; step; step /= 2) {
      const float *next = &palette->entries[index + step];
      if (2 * numbers[i] > next[-1] + next[0]) index += step;
    }
    ((uint8_t *)indices->data)[i] = (uint8_t)index;
  }
}

Value *palettized(Arena *arena, const Weight *weight, int bits) {
  Range range = weight_range(weight);
  require(isfinite(range.high - range.low), "a weight is NaN or infinite, so it cannot be quantised");
  if (range.low == range.high) return NULL;
  Palette palette = {1 << bits};
  const Histogram *histogram = take_histogram(weight, range);
  spread_entries(histogram, &palette);
  for (int round = 0; round < MAX_ROUNDS && improve(histogram, &palette); round++) continue;

  Type type = tensor_type(&weight->reals);
  type.dtype = DTYPE_UINT8;
  Tensor indices = tensor_new(arena, &type);
  pick_entries(&palette, weight->reals.data, &indices);

  Value *table = constant_copy(arena, &(Type){DTYPE_FLOAT32, 1, .dims = {dim_of(palette.count)}}, palette.entries);
  return gather(folding_builder(arena), table, constant_view(arena, &type, indices.data), 0);
}
