// The experimental operators that ONNX has dropped. Those that are activations are in read_activations.c.
#include "formats/onnx/reader.h"
#include "ops/formulas.h"

static Value *read_scale(Import *import) {
  return affine(import->builder, input(import, 0), float_attribute(import, "scale", 1), 0);
}

static Value *read_image_scaler(Import *import) {
  Builder *builder = import->builder;
  Value *y = read_scale(import);
  Value *bias = floats_attribute(import, "bias");
  if (!bias || !type_count(&bias->type)) return y;
  return binary(builder, OP_ADD, y, along_axis(builder, cast(builder, bias, y->type.dtype), 1, rank_of(y)));
}

// `border` is the left, top, right and bottom margins. `scale`, a height and a width, overrides the last two.
static Value *read_crop(Import *import) {
  const Value *border = ints_attribute(import, "border");
  const Value *scale = ints_attribute(import, "scale");
  bool has_size = scale && type_count(&scale->type);
  require(border && type_count(&border->type) == 4, "'border' does not have four numbers");
  require(!has_size || type_count(&scale->type) == 2, "'scale' does not have two numbers");
  Value *x = input(import, 0);
  require_rank(import->arena, &x->type, 4, "the input");
  const int64_t *margins = constant_integers(import->arena, border);
  for (int i = 0; i < 2; i++) {
    int64_t before = margins[1 - i];
    int64_t other = has_size ? constant_integers(import->arena, scale)[i] : margins[3 - i];
    Dim size = x->type.dims[2 + i];
    int64_t limit = dim_is_known(size) ? size.constant : INT32_MAX;
    require(before >= 0 && other >= 0 && other <= limit - before, "the crop does not fit the picture");
    int64_t end = other ? -other : INT64_MAX;
    x = slice(import->builder, x, 2 + i, before, has_size ? before + other : end);
  }
  return x;
}

static Value *read_dynamic_slice(Import *import) { return read_as_standard(import, "Slice", import->inputs); }

// The attribute `shape`, or else the input's shape or contents, and then `extra_shape`.
static Value *fill_shape(Import *import) {
  Builder *builder = import->builder;
  Value *shape = ints_attribute(import, "shape");
  Value *extra = ints_attribute(import, "extra_shape");
  bool input_is_shape = int_attribute(import, "input_as_shape", 0);
  if (import->inputs.count && import->inputs.at[0])
    shape = input_is_shape ? cast(builder, input(import, 0), DTYPE_INT64) : shape_of(builder, input(import, 0));
  if (!shape) shape = integer_vector(builder, 0, NULL);
  return extra ? concat(builder, VALUES(shape, extra), 0) : shape;
}

static Value *read_constant_fill(Import *import) {
  DType dtype = dtype_from_onnx(int_attribute(import, "dtype", dtype_to_onnx(DTYPE_FLOAT32)));
  require(dtype_in(dtype, PLAIN_TYPES), "it cannot fill with %s", dtype_name(dtype));
  return expand(import->builder, scalar(import->builder, dtype, float_attribute(import, "value", 0)),
                fill_shape(import));
}

static Value *read_given_fill(Import *import) {
  Value *values = floats_attribute(import, "values");
  require(values, "the attribute 'values' is missing");
  return reshape(import->builder, values, fill_shape(import));
}

const OperatorReader onnx_retired_readers[] = {
    {"Scale", read_scale},
    {"ImageScaler", read_image_scaler},
    {"Crop", read_crop},
    {"DynamicSlice", read_dynamic_slice},
    {"ConstantFill", read_constant_fill},
    {"GivenTensorFill", read_given_fill},
    {0},
};
