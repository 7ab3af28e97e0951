#include "jobs/inspect/weights.h"

#include <math.h>

#include "base/limits.h"
#include "base/map.h"
#include "base/numbers.h"
#include "ops/constant.h"

enum { MAX_DECODING_STEPS = 24, CHUNK = 512 };

static bool is_decoded(const Value *value, int *steps_left) {
  if (!value || value->is_constant) return true;
  const Node *node = value->producer;
  if (!node || --*steps_left < 0 || !type_is_static(&value->type) || !node_can_evaluate(node) || node_allocates(node))
    return false;
  for (int i = 0; i < node->inputs.count; i++) {
    if (!is_decoded(node->inputs.at[i], steps_left)) return false;
  }
  return true;
}

bool is_made_of_constants(const Value *value) { return is_decoded(value, &(int){MAX_DECODING_STEPS}); }

static void hash_part(const Value *part, void *hash) {
  *(uint64_t *)hash = hash_number(*(uint64_t *)hash, part->fingerprint);
}

// A small constant's fingerprint is of its contents, and two biases of zeros are still two.
uint64_t weight_identity(const char *name, const Value *weight) {
  enum { FEW_BYTES = 1024 };
  uint64_t hash = 0;
  visit_stored_parts(weight, hash_part, &hash);
  if (type_bytes(&weight->type) > FEW_BYTES) return hash;
  return hash_bytes(hash, *name ? slice_of_text(name) : SLICE_OF(weight));
}

void visit_stored_parts(const Value *weight, void (*visit)(const Value *part, void *context), void *context) {
  const Node *recipe = weight->producer;
  if (weight->is_constant && (weight->data || !recipe)) {
    visit(weight, context);
    return;
  }
  bool only_moves = op_has(recipe->op, VIEW) || recipe->op == OP_TRANSPOSE;
  for (int i = 0; i < (only_moves ? 1 : recipe->inputs.count); i++) {
    if (recipe->inputs.at[i]) visit_stored_parts(recipe->inputs.at[i], visit, context);
  }
}

const Value *without_huge_repeats(const Value *value) {
  while (!value->is_constant && !value->type.quantization && type_bytes(&value->type) > MAX_FOLDED_GROWTH_BYTES) {
    Op op = value->producer->op;
    if (op != OP_EXPAND && op != OP_PAD && !op_has(op, VIEW)) break;
    value = value->producer->inputs.at[0];
  }
  return value;
}

Tensor weight_tensor(Arena *arena, const Value *weight) {
  if (weight->is_constant) return constant_tensor(arena, weight);
  const Node *node = weight->producer;
  Tensor *operands = NEW_ARRAY(arena, Tensor, node->inputs.count);
  const Tensor **inputs = NEW_ARRAY(arena, const Tensor *, node->inputs.count + MAX_OPERANDS);
  for (int i = 0; i < node->inputs.count; i++) {
    if (!node->inputs.at[i]) continue;
    operands[i] = weight_tensor(arena, node->inputs.at[i]);
    inputs[i] = &operands[i];
  }
  Tensor *results = NEW_ARRAY(arena, Tensor, node->outputs.count);
  node_evaluate(arena, node, inputs, results);
  int position = 0;
  while (node->outputs.at[position] != weight) position++;
  return results[position];
}

Tensor dequantized(Arena *arena, const Type *type, const Tensor *tensor) {
  if (!type->quantization) return *tensor;
  Type known = type_with_shape(type, tensor);
  Node request = {OP_DEQUANTIZE, .attributes = {.dtype = DTYPE_FLOAT32},
                  .inputs = VALUES(value_new(arena, &known, NULL))};
  const Tensor *inputs[MAX_OPERANDS] = {tensor};
  Tensor reals;
  node_evaluate(arena, node_infer(arena, &request), inputs, &reals);
  return reals;
}

// Returns how many there are.
static int load_chunk(const Tensor *tensor, int64_t first, double *numbers) {
  int count = (int)min64(CHUNK, tensor_count(tensor) - first);
  load_reals(tensor_lane(tensor, first, 1), count, numbers);
  return count;
}

static uint64_t hash_as_float(double number) {
  float narrow = isnan(number) ? NAN : (float)number + 0.0F; // adding zero makes both zeros one
  uint32_t bits = 0;
  memcpy(&bits, &narrow, sizeof bits);
  return scramble(bits + UINT64_C(1));
}

uint64_t tensor_content(const Tensor *tensor) {
  uint64_t content = 0;
  double numbers[CHUNK];
  for (int64_t done = 0; done < tensor_count(tensor); done += CHUNK) {
    for (int i = 0, count = load_chunk(tensor, done, numbers); i < count; i++) content += hash_as_float(numbers[i]);
  }
  return content;
}

bool tensor_is_finite(const Tensor *tensor) {
  bool is_finite = true;
  double numbers[CHUNK];
  for (int64_t done = 0; is_finite && done < tensor_count(tensor); done += CHUNK) {
    for (int i = 0, count = load_chunk(tensor, done, numbers); i < count; i++) is_finite &= isfinite(numbers[i]) != 0;
  }
  return is_finite;
}

Statistics tensor_statistics(const Tensor *tensor) {
  Statistics found = {tensor_count(tensor), .min = INFINITY, .max = -INFINITY};
  double first = found.count ? tensor_real(tensor, 0) : 0;
  double centre = isfinite(first) ? first : 0; // sums around a typical number do not cancel
  double sum = 0;
  double squares = 0;
  double numbers[CHUNK];
  for (int64_t done = 0; done < found.count; done += CHUNK) {
    for (int i = 0, count = load_chunk(tensor, done, numbers); i < count; i++) {
      double number = numbers[i];
      if (!isfinite(number)) {
        ++*(isnan(number) ? &found.nans : &found.infinities);
        continue;
      }
      found.zeros += number == 0;
      found.min = number < found.min ? number : found.min;
      found.max = number > found.max ? number : found.max;
      sum += number - centre;
      squares += (number - centre) * (number - centre);
    }
  }
  double finite = (double)(found.count - found.nans - found.infinities);
  if (finite == 0) {
    found.min = found.max = 0;
    return found;
  }
  found.mean = centre + sum / finite;
  found.deviation = sqrt(fmax(0, squares / finite - (sum / finite) * (sum / finite)));
  return found;
}

void count_into_bins(const Tensor *tensor, const Statistics *statistics, int64_t *bins, int bin_count) {
  double bins_per_unit = bin_count / (statistics->max - statistics->min);
  double numbers[CHUNK];
  for (int64_t done = 0; done < statistics->count; done += CHUNK) {
    for (int i = 0, count = load_chunk(tensor, done, numbers); i < count; i++) {
      double place = (numbers[i] - statistics->min) * bins_per_unit;
      if (isfinite(numbers[i])) bins[place >= 0 && place < bin_count ? (int)place : bin_count - 1]++;
    }
  }
}
