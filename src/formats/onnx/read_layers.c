// Convolution and pooling.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "ops/windows.h"
#include "recipes/precision.h"
#include "recipes/statistics.h"

// Reads a list with `rank` numbers for each of up to two destinations. Returns whether it is there.
static bool read_spatial(Import *import, const char *name, int rank, Spatial first, Spatial second) {
  const Value *list = ints_attribute(import, name);
  if (!list || type_count(&list->type) == 0) return false;
  require(type_count(&list->type) == (second ? 2 * rank : rank), "'%s' does not fit %d spatial axes", name, rank);
  const int64_t *numbers = constant_integers(import->arena, list);
  for (int i = 0; i < rank; i++) {
    first[i] = checked_int32(numbers[i]);
    if (second) second[i] = checked_int32(numbers[rank + i]);
  }
  return true;
}

Attributes read_window(Import *import, int rank) {
  enum { AUTO_PAD_VALID = PADDING_SAME_LOWER + 1 };
  require_supported(rank >= 1 && rank <= MAX_SPATIAL_RANK, "it has %d spatial axes; 1 to 3 are supported", rank);
  Attributes attributes = {.strides = {1, 1, 1}, .dilations = {1, 1, 1}};
  read_spatial(import, "kernel_shape", rank, attributes.kernel, NULL);
  read_spatial(import, "strides", rank, attributes.strides, NULL);
  read_spatial(import, "dilations", rank, attributes.dilations, NULL);
  for (int i = 0; i < rank; i++)
    require(attributes.strides[i] > 0 && attributes.dilations[i] > 0, "a stride or dilation is not positive");
  int padding = choice_attribute(import, "auto_pad", onnx_paddings, PADDING_EXPLICIT);
  ignore_attribute(import, "pads");
  if (padding == PADDING_EXPLICIT) read_spatial(import, "pads", rank, attributes.pad_begin, attributes.pad_end);
  attributes.padding = padding == AUTO_PAD_VALID ? PADDING_EXPLICIT : (Padding)padding;
  return attributes;
}

// Says a transposed convolution's output_padding, output_shape and auto_pad as explicit padding.
static void resolve_transposed_padding(Import *import, Attributes *attributes, int rank) {
  Spatial extra = {0};
  Spatial wanted = {0};
  read_spatial(import, "output_padding", rank, extra, NULL);
  bool has_shape = read_spatial(import, "output_shape", rank, wanted, NULL);
  for (int i = 0; i < rank; i++) {
    attributes->kernel[i] = checked_int32(input(import, 1)->type.dims[i + 2].constant);
    int64_t total = window_extent(attributes, i) + extra[i] - attributes->strides[i];
    if (has_shape) {
      Dim size = input(import, 0)->type.dims[checked_axis(i + 2, input(import, 0)->type.rank)];
      require(dim_is_known(size), "output_shape needs an input of known size");
      total = checked_add(total - wanted[i], checked_multiply(size.constant, attributes->strides[i]));
    }
    if (has_shape || attributes->padding != PADDING_EXPLICIT) {
      int64_t cut = max64(total, 0);
      attributes->pad_begin[i] = checked_int32(attributes->padding == PADDING_SAME_UPPER ? cut / 2 : cut - cut / 2);
      attributes->pad_end[i] = checked_int32((has_shape ? total : cut) - attributes->pad_begin[i]);
    }
    attributes->pad_end[i] = checked_int32((int64_t)attributes->pad_end[i] - extra[i]);
  }
  attributes->padding = PADDING_EXPLICIT;
}

Attributes read_conv_attributes(Import *import, const Value *filter) {
  int rank = rank_of(filter) - 2;
  Attributes attributes = read_window(import, rank);
  attributes.groups = checked_int32(int_attribute(import, "group", 1));
  if (import->row->op == OP_CONV_TRANSPOSE) resolve_transposed_padding(import, &attributes, rank);
  return attributes;
}

static Value *read_conv(Import *import) {
  Attributes attributes = read_conv_attributes(import, input(import, 1));
  return build(import->builder, import->row->op, &attributes,
               VALUES(input(import, 0), input(import, 1), optional_input(import, 2)));
}

Attributes read_pool_window(Import *import) {
  const Value *kernel = ints_attribute(import, "kernel_shape");
  require(kernel, "the attribute 'kernel_shape' is missing");
  int rank = checked_rank(type_count(&kernel->type));
  const Type *data = &input(import, 0)->type;
  if (data->rank != UNRANKED) require_rank(import->arena, data, rank + 2, "the input");
  Attributes attributes = read_window(import, rank);
  attributes.ceil_mode = int_attribute(import, "ceil_mode", 0) && attributes.padding == PADDING_EXPLICIT;
  return attributes;
}

static Value *read_pool(Import *import) {
  if (import->row->op == OP_MAX_POOL && import->output_count > 1)
    return read_as_composite(import, read_max_pool_with_indices);
  Attributes attributes = read_pool_window(import);
  attributes.counts_padding = int_attribute(import, "count_include_pad", 0);
  ignore_attribute(import, "storage_order"); // of the indices
  return build(import->builder, import->row->op, &attributes, import->inputs);
}

static Value *read_global_pool(Import *import) {
  return reduce(import->builder, import->row->op, input(import, 0), axes_range(2, rank_of(input(import, 0))), true);
}

static double norm_order(Import *import) {
  double order = import->opset < 2 ? float_attribute(import, "p", 2) : (double)int_attribute(import, "p", 2);
  require(order > 0, "p is not positive");
  return order;
}

// A sum is an average whose windows all have the full count of taps, so rounding up is said as more padding.
static Value *read_lp_pool(Import *import) {
  Builder *builder = import->builder;
  Value *x = input(import, 0);
  double order = norm_order(import);
  Attributes own = read_pool_window(import);
  Attributes padded = own;
  padded.ceil_mode = false;
  padded.counts_padding = true;
  double taps = 1;
  for (int i = 0; i < rank_of(x) - 2; i++) {
    int64_t overhang = window_count_offset(&own, i) - window_count_offset(&padded, i);
    padded.pad_end[i] = checked_int32(own.pad_end[i] + overhang);
    taps *= own.kernel[i];
  }
  Value *mean = build(builder, OP_AVERAGE_POOL, &padded, VALUES(norm_terms(builder, widened(builder, x), order)));
  return cast(builder, norm_of_sum(builder, with_number(builder, OP_MUL, mean, taps), order), x->type.dtype);
}

static Value *read_global_lp_pool(Import *import) {
  return norm_over(import->builder, input(import, 0), axes_range(2, rank_of(input(import, 0))), norm_order(import));
}

const OperatorReader onnx_layer_readers[] = {
    {"Conv", read_conv, OP_CONV},
    {"ConvTranspose", read_conv, OP_CONV_TRANSPOSE},
    {"MaxPool", read_pool, OP_MAX_POOL},
    {"AveragePool", read_pool, OP_AVERAGE_POOL},
    {"GlobalMaxPool", read_global_pool, OP_REDUCE_MAX},
    {"GlobalAveragePool", read_global_pool, OP_REDUCE_MEAN},
    {"LpPool", read_lp_pool, .is_composite = true},
    {"GlobalLpPool", read_global_lp_pool, .is_composite = true},
    {0},
};
