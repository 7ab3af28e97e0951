// Steps that work element by element. An item is an element of the result.
#include <math.h>

#include "engine/copies.h"
#include "engine/steps.h"
#include "ir/loop.h"
#include "ops/constant.h"

// A kernel takes runs in which each operand is either contiguous or one element.
enum { SHORT_RUN = 64, LONG_RUN = 1024, GRAIN = 1 << 15 };

typedef struct {
  const Slot *slot;
  int size;         // of an element
  const Loop *loop; // over the result, with the operand's strides second; NULL if it has the result's shape
} Source;

typedef struct {
  Pointwise function;
  PointwiseKernel *kernel;
  int count;
  Source sources[MAX_POINTWISE_OPERANDS], result;
} Mapping;

// The operand's element for one of the result, and how long a run may be from there.
static int64_t locate(const Loop *loop, int64_t at, int64_t *run) {
  int64_t offset = 0;
  for (int depth = loop->rank - 1; depth >= 0; depth--) {
    const Level *level = &loop->levels[depth];
    int64_t index = at < level->size ? at : at % level->size;
    at = at < level->size ? 0 : at / level->size;
    offset += index * level->strides[1];
    if (depth == loop->rank - 1) *run = min64(*run, level->size - index);
  }
  return offset;
}

static void map_elements(const void *context, int64_t at, int64_t end, int worker) {
  const Mapping *mapping = ((const Step *)context)->state;
  while (at < end) {
    int64_t run = end - at;
    const void *operands[MAX_POINTWISE_OPERANDS];
    for (int i = 0; i < mapping->count; i++) {
      const Source *source = &mapping->sources[i];
      int64_t offset = source->loop ? locate(source->loop, at, &run) : at;
      operands[i] = (const char *)slot_data(source->slot, worker) + offset * source->size;
    }
    char *result = slot_data(mapping->result.slot, worker);
    mapping->kernel(&mapping->function, result + at * mapping->result.size, operands, run);
    at += run;
  }
}

// An operand that would cut the work into short runs is copied first: a few times over if it just repeats, else in
// full.
static Source source_for(Plan *plan, Slot **slot, const Tensor *shape) {
  static const Loop nowhere = {0};
  Source source = {*slot, dtype_size((*slot)->tensor.dtype)};
  int64_t count = tensor_count(shape);
  int64_t own_count = tensor_count(&(*slot)->tensor);
  if (own_count == count) return source;
  source.loop = &nowhere;
  if (own_count == 1) return source;

  Loop loop = loop_broadcasting((const Tensor *[]){shape, &(*slot)->tensor}, 2);
  Level row = loop_row(&loop);
  bool is_worth_a_step = count / row.size > 4;
  Tensor larger = {
      (*slot)->tensor.dtype, 2, {min64(round_up(ceil_divide(LONG_RUN, row.size), 16), count / row.size), row.size}};
  if (is_worth_a_step && row.size == own_count && row.strides[1] && row.size < LONG_RUN / 2) {
    Piece piece = {*slot, .axes = {{0, larger.dims[0]}, {0, row.size, 1}}};
    add_rearrangement(plan, *slot = slot_new(plan, larger), piece, 2);
    loop = (Loop){1, {{tensor_count(&larger), {1, 1}}}};
  } else if (is_worth_a_step && row.size < SHORT_RUN) {
    Piece piece = expanded_piece(whole_piece(*slot), shape);
    larger = *shape;
    larger.dtype = (*slot)->tensor.dtype;
    add_rearrangement(plan, *slot = slot_new(plan, larger), piece, shape->rank);
    return (Source){*slot, source.size};
  }
  return (Source){*slot, source.size, arena_copy(plan->arena, &loop, sizeof loop)};
}

// The operands end at the first NULL. A coding that is not set is the slot's type as it is.
static void add_mapping(Plan *plan, PointwiseKernel *kernel, Pointwise function, Slot *result,
                        Slot *operands[MAX_POINTWISE_OPERANDS]) {
  Mapping *mapping = NEW(plan->arena, Mapping);
  *mapping = (Mapping){function, kernel, .result = {result, dtype_size(result->tensor.dtype)}};
  if (!function.result.dtype) mapping->function.result = (Coding){result->tensor.dtype, 1};
  for (int i = 0; i < MAX_POINTWISE_OPERANDS && operands[i]; i++, mapping->count++) {
    const Loop *loop = (mapping->sources[i] = source_for(plan, &operands[i], &result->tensor)).loop;
    mapping->function.is_single[i] = loop && (loop->rank == 0 || loop_row(loop).strides[1] == 0);
    if (!function.operands[i].dtype) mapping->function.operands[i] = (Coding){operands[i]->tensor.dtype, 1};
  }
  Step *step = add_task(plan, "pointwise", map_elements, mapping, tensor_count(&result->tensor), 0);
  step->grain = GRAIN;
  step->least_items = LONG_RUN;
  step_write(step, result, each_item(mapping->result.size));
  for (int i = 0; i < mapping->count; i++)
    step_read(step, operands[i], mapping->sources[i].loop ? ANYWHERE : each_item(mapping->sources[i].size));
}

#define SLOTS(...) ((Slot *[MAX_POINTWISE_OPERANDS]){__VA_ARGS__})

static Pointwise unclipped(Op op) { return (Pointwise){op, .low = -INFINITY, .high = INFINITY}; }

static void add_for_node(Plan *plan, PointwiseKernel *kernel, Pointwise function, const Node *node,
                         const Value *result) {
  Slot *operands[MAX_POINTWISE_OPERANDS] = {0};
  for (int i = 0; i < node->inputs.count; i++) operands[i] = slot_of(plan, node->inputs.at[i]);
  add_mapping(plan, kernel, function, slot_of(plan, result), operands);
}

// ---- Floats

#define X(name) [OP_##name] = true,
static const bool is_function_of_one[OP_COUNT] = {FUNCTIONS_OF_ONE(X)};
static const bool is_function_of_two[OP_COUNT] = {FUNCTIONS_OF_TWO(X)};
#undef X

static bool is_on_floats(const Node *node) { return node && node_has_only(node, DTYPE_BIT(DTYPE_FLOAT32)); }

static bool takes_exponent(const Node *power, float *exponent) {
  double number = 0;
  if (!constant_scalar(power->inputs.at[1], &number) || !isfinite(number)) return false;
  *exponent = (float)number;
  return number != floor(number) || fabs(number) <= MAX_WHOLE_EXPONENT;
}

// The function has the clip. A sum also does a product before it.
static void add_function_of_two(Plan *plan, Pointwise function, const Node *node, const Value *result) {
  PointwiseKernel *kernel = plan->engine->kernels->binary;
  function.op = node->op;
  for (int side = 0; node->op == OP_ADD && side < 2; side++) {
    const Node *product = absorbable_producer(node->inputs.at[side]);
    if (!is_on_floats(product) || product->op != OP_MUL || !same_shape(output_type(product), &result->type)) continue;
    const Value *operands[] = {product->inputs.at[0], product->inputs.at[1], node->inputs.at[!side]};
    Slot *slots[MAX_POINTWISE_OPERANDS];
    for (int i = 0; i < COUNT_OF(slots); i++) slots[i] = slot_of(plan, operands[i]);
    add_mapping(plan, kernel, function, slot_of(plan, result), slots);
    return;
  }
  add_for_node(plan, kernel, function, node, result);
}

static bool prepare_function(Plan *plan, const Node *node) {
  const Kernels *kernels = plan->engine->kernels;
  const Attributes *attributes = &node->attributes;
  Pointwise function = {node->op, attributes->alpha, attributes->beta, attributes->low, attributes->high};
  const Node *inner = node->op == OP_CLIP ? absorbable_producer(node->inputs.at[0]) : NULL;
  if (is_on_floats(inner) && is_function_of_two[inner->op]) {
    add_function_of_two(plan, function, inner, node->outputs.at[0]);
  } else if (is_function_of_two[node->op]) {
    add_function_of_two(plan, unclipped(node->op), node, node->outputs.at[0]);
  } else if (is_function_of_one[node->op] && (node->op != OP_POW || takes_exponent(node, &function.alpha))) {
    add_mapping(plan, kernels->unary, function, slot_of(plan, node->outputs.at[0]),
                SLOTS(slot_of(plan, node->inputs.at[0])));
  } else if (node->op == OP_POW) {
    add_for_node(plan, kernels->discrete, function, node, node->outputs.at[0]);
  } else {
    return false;
  }
  return true;
}

// ---- Codes

enum { SHORT_INTEGERS = BYTE_INTEGERS | DTYPE_BIT(DTYPE_INT16) | DTYPE_BIT(DTYPE_UINT16) };

static bool has_kernel_for_codes(const Type *codes) {
  const Quantization *quantization = codes->quantization;
  for (int i = 0; i < quantization->count; i++) {
    int32_t zero_point = quantization->zero_points[i];
    if (zero_point < dtype_lowest(codes->dtype) || zero_point > dtype_highest(codes->dtype)) return false;
  }
  return dtype_in(codes->dtype, SHORT_INTEGERS);
}

static Coding coding_of(const Type *codes) {
  return (Coding){codes->dtype, codes->quantization->scales[0], codes->quantization->zero_points[0]};
}

// The codes that the floats are made from; NULL unless a kernel can read those in their place.
static const Value *codes_behind(const Value *floats) {
  const Node *node = live_producer(floats);
  const Value *codes = node && node->op == OP_DEQUANTIZE ? node->inputs.at[0] : NULL;
  return codes && node_is_static(node) && !is_per_axis(codes->type.quantization) && has_kernel_for_codes(&codes->type)
             ? codes
             : NULL;
}

// Rounding also does the clip before it, the arithmetic on codes before that, and the decoding.
static void prepare_rounding(Plan *plan, const Node *node) {
  Pointwise function = unclipped(OP_NONE);
  function.result = coding_of(output_type(node));
  const Value *operands[2] = {node->inputs.at[0]};
  const Node *inner = absorbable_producer(operands[0]);
  if (is_on_floats(inner) && inner->op == OP_CLIP) {
    function.low = inner->attributes.low;
    function.high = inner->attributes.high;
    inner = absorbable_producer(operands[0] = inner->inputs.at[0]);
  }
  if (is_on_floats(inner) && (inner->op == OP_ADD || inner->op == OP_SUB || inner->op == OP_MUL) &&
      codes_behind(inner->inputs.at[0]) && codes_behind(inner->inputs.at[1])) {
    function.op = inner->op;
    for (int i = 0; i < COUNT_OF(operands); i++) operands[i] = inner->inputs.at[i];
  }
  for (int i = 0; i < COUNT_OF(operands) && operands[i] && codes_behind(operands[i]); i++) {
    operands[i] = codes_behind(operands[i]);
    function.operands[i] = coding_of(&operands[i]->type);
  }
  Slot *first = slot_of(plan, operands[0]);
  add_mapping(plan, plan->engine->kernels->convert, function, slot_of(plan, node->outputs.at[0]),
              SLOTS(first, slot_of(plan, operands[1])));
}

// The scales, or the zero points as floats, in a shape that broadcasts to the codes.
static Slot *per_channel(Plan *plan, const Type *codes, bool gives_scales) {
  const Quantization *quantization = codes->quantization;
  float *numbers = NEW_ARRAY(plan->arena, float, quantization->count);
  for (int i = 0; i < quantization->count; i++)
    numbers[i] = gives_scales ? quantization->scales[i] : (float)quantization->zero_points[i];
  Tensor tensor = {DTYPE_FLOAT32, codes->rank - checked_axis(quantization->axis, codes->rank), .data = numbers};
  for (int axis = 0; axis < tensor.rank; axis++) tensor.dims[axis] = axis ? 1 : quantization->count;
  return slot_holding(plan, tensor);
}

static void prepare_per_channel(Plan *plan, const Node *node, const Type *codes, const Type *floats) {
  const Kernels *kernels = plan->engine->kernels;
  Slot *x = slot_of(plan, node->inputs.at[0]);
  Slot *y = slot_of(plan, node->outputs.at[0]);
  Slot *scales = per_channel(plan, codes, true);
  Slot *zero_points = per_channel(plan, codes, false);
  Slot *steps = slot_new(plan, tensor_view(floats, NULL));
  if (node->op == OP_DEQUANTIZE) {
    add_mapping(plan, kernels->convert, unclipped(OP_SUB), steps, SLOTS(x, zero_points));
    add_mapping(plan, kernels->binary, unclipped(OP_MUL), y, SLOTS(steps, scales));
    return;
  }
  Slot *whole = slot_new(plan, steps->tensor);
  add_mapping(plan, kernels->binary, unclipped(OP_DIV), steps, SLOTS(x, scales));
  add_mapping(plan, kernels->unary, unclipped(OP_ROUND), whole, SLOTS(steps));
  add_mapping(plan, kernels->convert, unclipped(OP_ADD), y, SLOTS(whole, zero_points));
}

static bool prepare_coding(Plan *plan, const Node *node) {
  bool rounds = node->op == OP_QUANTIZE;
  const Type *codes = rounds ? output_type(node) : input_type(node, 0);
  const Type *floats = rounds ? input_type(node, 0) : output_type(node);
  if (floats->dtype != DTYPE_FLOAT32 || !has_kernel_for_codes(codes)) return false;
  if (is_per_axis(codes->quantization)) {
    prepare_per_channel(plan, node, codes, floats);
  } else if (rounds) {
    prepare_rounding(plan, node);
  } else {
    Pointwise function = unclipped(OP_NONE);
    function.operands[0] = coding_of(codes);
    add_for_node(plan, plan->engine->kernels->convert, function, node, node->outputs.at[0]);
  }
  return true;
}

// ---- The rest

static PointwiseKernel *cast_kernel(const Kernels *kernels, DType from, DType to) {
  const unsigned single = DTYPE_BIT(DTYPE_FLOAT32);
  const unsigned half = DTYPE_BIT(DTYPE_FLOAT16);
  if (to == DTYPE_FLOAT32 && dtype_in(from, SHORT_INTEGERS | BOOLEANS | half | DTYPE_BIT(DTYPE_INT32)))
    return kernels->convert;
  if (dtype_in(from, single | half) && dtype_in(to, SHORT_INTEGERS | half)) return kernels->convert;
  if (dtype_in(from, BYTE_INTEGERS) && dtype_in(to, INDEX_TYPES | DTYPE_BIT(DTYPE_INT16))) return kernels->discrete;
  if ((DTYPE_BIT(from) | DTYPE_BIT(to)) == (single | DTYPE_BIT(DTYPE_FLOAT64))) return kernels->discrete;
  const unsigned discrete = single | INDEX_TYPES | BOOLEANS;
  return from != to && dtype_in(from, discrete) && dtype_in(to, discrete) ? kernels->discrete : NULL;
}

void add_cast(Plan *plan, Slot *y, Slot *x) {
  add_mapping(plan, cast_kernel(plan->engine->kernels, x->tensor.dtype, y->tensor.dtype), unclipped(OP_CAST), y,
              SLOTS(x));
}

static bool is_discrete(const Node *node) {
  DType dtype = node_data(node)->type.dtype;
  switch (node->op) {
  case OP_WHERE: return dtype_in(dtype, DTYPE_BIT(DTYPE_FLOAT32) | INDEX_TYPES | BOOLEANS | BYTE_INTEGERS);
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_DIV: return dtype_in(dtype, INDEX_TYPES) || dtype == DTYPE_FLOAT64;
  case OP_BIT_AND:
  case OP_BIT_OR:
  case OP_BIT_XOR:
  case OP_MIN:
  case OP_MAX: return dtype_in(dtype, INDEX_TYPES);
  case OP_EQUAL:
  case OP_NOT_EQUAL:
  case OP_LESS:
  case OP_LESS_EQUAL:
  case OP_GREATER:
  case OP_GREATER_EQUAL:
  case OP_AND:
  case OP_OR:
  case OP_NOT: return dtype_in(dtype, DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_FLOAT64) | INDEX_TYPES | BOOLEANS);
  default: return false;
  }
}

bool prepare_pointwise(Plan *plan, const Node *node) {
  if (!op_has(node->op, POINTWISE)) return false;
  if (node->op == OP_QUANTIZE || node->op == OP_DEQUANTIZE) return prepare_coding(plan, node);
  if (is_on_floats(node)) return prepare_function(plan, node);
  const Kernels *kernels = plan->engine->kernels;
  PointwiseKernel *kernel = is_discrete(node) ? kernels->discrete : NULL;
  if (node->op == OP_CAST) kernel = cast_kernel(kernels, input_type(node, 0)->dtype, output_type(node)->dtype);
  if (kernel) add_for_node(plan, kernel, unclipped(node->op), node, node->outputs.at[0]);
  return kernel;
}
