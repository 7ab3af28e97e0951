// Builtins that the IR has no name for, found in the nodes that spell them out.
#include "formats/tflite/tflite.h"
#include "recipes/fourier.h"
#include "recipes/lookup.h"

static Value *build_builtin(Builder *builder, int builtin, const Message *options, Values operands, Definition define) {
  static const int places[] = {0, 1, 2, 3};
  SourceOperator source = {.builtin = builtin, .options = options, .operand_count = operands.count, .places = places};
  return build_as_native(builder, tflite_schema, arena_copy(builder->arena, &source, sizeof source), operands, define);
}

// ---- ONE_HOT: a choice between two scalars by whether an index equals the position along a new axis

static Value *define_one_hot(Builder *builder, Values operands, const void *source) {
  int axis = (int)get_int(((const SourceOperator *)source)->options, TFL_ONE_HOT_OPTIONS__AXIS);
  return one_hot(builder, operands.at[0], operands.at[1], operands.at[2], operands.at[3], axis);
}

// The axis of the indices along which the constant counts 0, 1, 2...; -1 if it does not.
static int counted_axis(const Value *indices, const Value *positions) {
  if (!positions->is_constant || !positions->data || !dtype_in(positions->type.dtype, INDEX_TYPES)) return -1;
  int64_t depth = type_count(&positions->type);
  int axis = 0;
  while (axis < positions->type.rank && !dim_is(positions->type.dims[axis], depth)) axis++;
  if (depth < 2 || axis == positions->type.rank || positions->type.rank > indices->type.rank) return -1;
  Tensor numbers = tensor_view(&positions->type, positions->data);
  if (!dtype_is_aligned(numbers.dtype, numbers.data)) return -1;
  for (int64_t i = 0; i < depth; i++) {
    if (tensor_integer(&numbers, i) != i) return -1;
  }
  axis += indices->type.rank - positions->type.rank;
  return dim_is(indices->type.dims[axis], 1) ? axis : -1;
}

bool is_one_hot(const Node *node) {
  const unsigned types = DTYPE_BIT(DTYPE_FLOAT32) | INDEX_TYPES | BYTE_INTEGERS | BOOLEANS;
  const Node *comparison = producer_of(node->inputs.at[0], OP_EQUAL);
  return comparison && input_type(node, 1)->rank == 0 && input_type(node, 2)->rank == 0 &&
         dtype_in(output_type(node)->dtype, types) && !output_type(node)->quantization &&
         counted_axis(comparison->inputs.at[0], comparison->inputs.at[1]) >= 0;
}

Value *raise_one_hot(Builder *builder, const Node *node) {
  Values compared = node->inputs.at[0]->producer->inputs;
  int axis = counted_axis(compared.at[0], compared.at[1]);
  Message *options = message_new(builder->arena, tflite_schema, TFL_ONE_HOT_OPTIONS);
  put_int(options, TFL_ONE_HOT_OPTIONS__AXIS, axis);
  Value *depth = scalar(builder, DTYPE_INT32, (double)type_count(&compared.at[1]->type));
  Values operands =
      VALUES(squeeze(builder, compared.at[0], AXES((int8_t)axis)), depth, node->inputs.at[1], node->inputs.at[2]);
  return build_builtin(builder, BUILTIN(ONE_HOT), options, operands, define_one_hot);
}

// ---- REAL, IMAG and RFFT2D

static Value *define_real(Builder *builder, Values operands, const void *source) {
  return take(builder, complex_parts(builder, operands.at[0]), -1, 0);
}

static Value *define_imaginary(Builder *builder, Values operands, const void *source) {
  return take(builder, complex_parts(builder, operands.at[0]), -1, 1);
}

Value *raise_complex_parts(Builder *builder, const Node *node) {
  Value *real = build_builtin(builder, BUILTIN(REAL), NULL, node->inputs, define_real);
  Value *imaginary = build_builtin(builder, BUILTIN(IMAG), NULL, node->inputs, define_imaginary);
  return stack(builder, VALUES(real, imaginary), -1);
}

static Value *define_real_fft(Builder *builder, Values operands, const void *source) {
  return real_fft_2d(builder, operands.at[0], operands.at[1]);
}

// A short transform is one matrix product, which delegates run too.
bool is_real_fft(const Node *node) {
  enum { SHORTEST = 128, LONGEST = 1 << 30 };
  const Type *signal = input_type(node, 0);
  const Node *padding = producer_of(node->inputs.at[0], OP_PAD);
  int64_t length = dim_is_known(signal->dims[1]) ? signal->dims[1].constant : 0;
  return signal->dtype == DTYPE_FLOAT32 && length >= SHORTEST && length <= LONGEST && !(length & (length - 1)) &&
         padding && padding->attributes.fill == FILL_CONSTANT && !node_input(padding, 2) &&
         dim_is(input_type(padding, 0)->dims[2], 1);
}

// The upper bins mirror the lower ones. They are dropped again if the source's transform was one-sided.
Value *raise_real_fft(Builder *builder, const Node *node) {
  const Node *padding = node->inputs.at[0]->producer;
  int64_t length = input_type(node, 0)->dims[1].constant;
  Value *amounts = cast(builder, padding->inputs.at[1], DTYPE_INT64);
  if (!constant_is_near(take(builder, take(builder, amounts, 0, 2), 0, 0), 0))
    return operators[OP_DFT]->decompose(builder, node);
  amounts = binary(builder, OP_MUL, amounts, unsqueeze(builder, INTEGERS_OF(builder, 1, 1, 0), AXES(1)));
  Value *signal = transpose(builder, build_with_input(builder, padding, 1, amounts), AXES(0, 2, 1));
  Values operands = VALUES(signal, cast(builder, INTEGERS_OF(builder, 1, length), DTYPE_INT32));
  Value *spectrum = build_builtin(builder, BUILTIN(RFFT2D), NULL, operands, define_real_fft);
  Value *lower = squeeze(builder, complex_parts(builder, spectrum), AXES(1));
  Value *signs = cast(builder, INTEGERS_OF(builder, 1, -1), DTYPE_FLOAT32);
  Value *upper = binary(builder, OP_MUL, reversed(builder, slice(builder, lower, 1, 1, -1), AXES(1)), signs);
  return concat(builder, VALUES(lower, upper), 1);
}
