// The attributes and operands of the operators that are not plain.
#include "formats/onnx/writer.h"

#include <math.h>

#include "ops/blocks.h"
#include "ops/random.h"
#include "ops/recurrent.h"
#include "ops/windows.h"

// For a flag that is off by default, and that older opsets may lack.
static void put_flag_attribute(Message *node, const char *name, bool is_on) {
  if (is_on) put_int_attribute(node, name, 1);
}

static void set_vector(Export *export, Message *node, const char *name, const Value *vector) {
  put_ints_attribute(node, name, type_count(&vector->type), constant_integers(export->writer->arena, vector));
}

const char *input_name(Export *export, int index) {
  return export->inputs.at[index] ? export->inputs.at[index]
                                  : constant_name(export->writer, export->node->inputs.at[index]);
}

static void set_input_name(Export *export, int index, const char *name) {
  while (export->inputs.count <= index) APPEND(export->writer->arena, export->inputs, "");
  export->inputs.at[index] = name;
}

static void set_input(Export *export, int index, const Value *constant) {
  set_input_name(export, index, constant_name(export->writer, constant));
}

// Passes an input through another node first, with `operand` as that node's second input unless it is NULL.
static Message *precede(Export *export, int index, const char *op_type, const Value *operand) {
  const char *inputs[] = {input_name(export, index), operand ? constant_name(export->writer, operand) : NULL};
  export->inputs.at[index] = fresh_name(export->writer, inputs[0]);
  Message *node = new_onnx_node(export->writer, op_type, operand ? 2 : 1, inputs, export->inputs.at[index]);
  put_message(export->graph, ONNX_GRAPH__NODE, node);
  return node;
}

// Passes an output through another node afterwards.
static Message *follow(Export *export, int index, const char *op_type) {
  const char *final = export->outputs.at[index];
  export->outputs.at[index] = fresh_name(export->writer, final);
  Message *node = new_onnx_node(export->writer, op_type, 1, &export->outputs.at[index], final);
  APPEND(export->writer->arena, export->followers, node);
  return node;
}

// ONNX gives indices and sizes as int64.
static void narrow_output(Export *export, int index) {
  DType dtype = export->node->outputs.at[index]->type.dtype;
  if (dtype != DTYPE_INT64) put_int_attribute(follow(export, index, "Cast"), "to", dtype_to_onnx(dtype));
}

// ---- Pointwise

static void write_clip(Export *export) {
  const Attributes *attributes = export->attributes;
  Builder *builder = export->writer->builder;
  if (attributes->low == 0 && attributes->high == INFINITY) {
    export->op_type = "Relu";
    return;
  }
  if (attributes->low > -INFINITY)
    set_input(export, 1, scalar_like(builder, export->node->inputs.at[0], attributes->low));
  if (attributes->high < INFINITY)
    set_input(export, 2, scalar_like(builder, export->node->inputs.at[0], attributes->high));
}

static void write_alpha(Export *export) {
  put_float_attribute(export->message, "alpha", export->attributes->alpha);
  if (export->node->op == OP_HARD_SIGMOID) put_float_attribute(export->message, "beta", export->attributes->beta);
}

static void write_fmod(Export *export) { put_flag_attribute(export->message, "fmod", true); }
static void write_gelu_tanh(Export *export) { put_text_attribute(export->message, "approximate", "tanh"); }

static void write_cast(Export *export) {
  DType dtype = export->attributes->dtype;
  put_int_attribute(export->message, "to", dtype_to_onnx(dtype));
  if (export->node->op == OP_CAST && dtype_in(dtype, SMALL_FLOATS) && dtype != DTYPE_FLOAT8_E8M0)
    put_int_attribute(export->message, "saturate", 0);
}

// Sets two inputs: the scales, and after them the zero points.
static void set_quantization(Export *export, int index, const Type *codes, DType scale_dtype) {
  Builder *builder = export->writer->builder;
  const Quantization *quantization = codes->quantization;
  Type type = {DTYPE_FLOAT32, .rank = is_per_axis(quantization), .dims = {dim_of(quantization->count)}};
  set_input(export, index, cast(builder, constant_copy(builder->arena, &type, quantization->scales), scale_dtype));
  type.dtype = DTYPE_INT32;
  set_input(export, index + 1,
            cast(builder, constant_copy(builder->arena, &type, quantization->zero_points), codes->dtype));
}

static void write_quantization(Export *export) {
  bool quantizes = export->node->op == OP_QUANTIZE;
  const Type *codes = quantizes ? output_type(export->node) : input_type(export->node, 0);
  const Type *reals = quantizes ? input_type(export->node, 0) : output_type(export->node);
  set_quantization(export, 1, codes, reals->dtype);
  if (is_per_axis(codes->quantization)) put_int_attribute(export->message, "axis", codes->quantization->axis);
}

// The scales give the result its type.
static void write_blocks_of_codes(Export *export) {
  const Node *node = export->node;
  DType dtype = output_type(node)->dtype;
  if (input_type(node, BLOCK_SCALES)->dtype != dtype)
    put_int_attribute(precede(export, BLOCK_SCALES, "Cast", NULL), "to", dtype_to_onnx(dtype));
  put_int_attribute(export->message, "axis", block_axis(node));
  put_int_attribute(export->message, "block_size", block_size(node, block_axis(node)));
}

// ---- Shapes and movement

static void write_shape(Export *export) { narrow_output(export, 0); }

static void write_reshape(Export *export) {
  const Value *shape = export->node->inputs.at[1];
  const int64_t *sizes = constant_integers(export->writer->arena, shape);
  bool may_have_zero = !sizes;
  for (int64_t i = 0; sizes && i < type_count(&shape->type); i++) may_have_zero |= sizes[i] == 0;
  put_flag_attribute(export->message, "allowzero",
                     may_have_zero && !export->attributes->copies_zeros && export->writer->opset >= 14);
}

static void write_axes(Export *export) {
  Op op = export->node->op;
  Value *axes = axes_vector(export->writer->builder, export->attributes->axes);
  int first_as_input = op_has(op, REDUCES) && op != OP_REDUCE_SUM ? 18 : 13;
  if (export->writer->opset >= first_as_input) {
    set_input(export, 1, axes);
  } else {
    set_vector(export, export->message, "axes", axes);
  }
  if (op_has(op, REDUCES)) put_int_attribute(export->message, "keepdims", export->attributes->keep_dims);
}

static void write_axis(Export *export) { put_int_attribute(export->message, "axis", export->attributes->axis); }

static void write_transpose(Export *export) {
  set_vector(export, export->message, "perm", axes_vector(export->writer->builder, export->attributes->axes));
}

static void write_split(Export *export) {
  write_axis(export);
  if (export->writer->opset >= 13) return;
  set_vector(export, export->message, "split", export->node->inputs.at[1]);
  export->inputs.count = 1;
}

static void write_slice(Export *export) {
  if (!constant_is_all(export->writer->arena, export->node->inputs.at[3], 1))
    set_input_name(export, 4, input_name(export, 3));
  set_input(export, 3, axes_vector(export->writer->builder, export->attributes->axes));
}

// All the amounts before, then all those after.
static void write_pad(Export *export) {
  Builder *builder = export->writer->builder;
  Value *amounts = export->node->inputs.at[1];
  put_text_attribute(export->message, "mode", onnx_fills[export->attributes->fill]);
  if (amounts->is_constant) {
    set_input(export, 1, flattened(builder, transpose(builder, amounts, AXES(1, 0))));
    return;
  }
  precede(export, 1, "Transpose", NULL);
  precede(export, 1, "Reshape", INTEGERS_OF(builder, -1));
}

static void write_blocks(Export *export) {
  put_int_attribute(export->message, "blocksize", export->attributes->size);
  if (export->attributes->channel_major) put_text_attribute(export->message, "mode", "CRD");
}

static void write_gather_nd(Export *export) {
  if (export->attributes->batch_dims) put_int_attribute(export->message, "batch_dims", export->attributes->batch_dims);
}

static void write_scatter_reduce(Export *export) {
  put_text_attribute(export->message, "reduction", onnx_combiners[export->attributes->combiner]);
  export->inputs.count = 3;
}

static void write_non_zero(Export *export) { follow(export, 0, "Transpose"); }

static void write_random(Export *export) {
  if (export->attributes->is_normal) export->op_type = "RandomNormalLike";
  precede(export, 0, "ConstantOfShape", NULL);
  if (export->attributes->is_seeded) {
    put_float_attribute(export->message, "seed", export->attributes->seed);
    return;
  }
  const char *final = export->outputs.at[0];
  export->outputs.at[0] = fresh_name(export->writer, draws_name(export->writer->arena, export->node));
  APPEND(export->writer->arena, export->followers,
         new_onnx_node(export->writer, "Identity", 1, export->outputs.at, final));
}

// ---- Along axes

static void write_arg(Export *export) {
  write_axis(export);
  put_int_attribute(export->message, "keepdims", export->attributes->keep_dims);
  put_flag_attribute(export->message, "select_last_index", export->attributes->reverse);
  narrow_output(export, 0);
}

static void write_cumsum(Export *export) {
  set_input(export, 1, scalar(export->writer->builder, DTYPE_INT64, export->attributes->axis));
  put_flag_attribute(export->message, "exclusive", export->attributes->exclusive);
  put_flag_attribute(export->message, "reverse", export->attributes->reverse);
}

static void write_top_k(Export *export) {
  Builder *builder = export->writer->builder;
  Value *k = export->node->inputs.at[1];
  if (k->is_constant) {
    set_input(export, 1, reshape(builder, k, INTEGERS_OF(builder, 1)));
  } else if (k->type.rank != 1) {
    precede(export, 1, "Reshape", INTEGERS_OF(builder, 1));
  }
  write_axis(export);
  put_int_attribute(export->message, "largest", !export->attributes->reverse);
  narrow_output(export, 1);
}

static void write_normalize(Export *export) {
  Builder *builder = export->writer->builder;
  put_float_attribute(export->message, "epsilon", export->attributes->epsilon);
  if (export->attributes->uncentered) export->op_type = "RMSNormalization";
  if (export->attributes->uncentered || !is_instance_normalization(export->node)) {
    put_int_attribute(export->message, "axis", -export->attributes->axes.count);
    return;
  }
  export->op_type = "InstanceNormalization";
  for (int i = 1; i <= 2; i++) set_input(export, i, flattened(builder, export->node->inputs.at[i]));
}

// ---- Layers

static void write_lrn(Export *export) {
  const Attributes *attributes = export->attributes;
  put_int_attribute(export->message, "size", attributes->size);
  put_float_attribute(export->message, "alpha", attributes->alpha * (float)attributes->size);
  put_float_attribute(export->message, "beta", attributes->beta);
  put_float_attribute(export->message, "bias", attributes->epsilon);
}

static void write_integer_layer(Export *export, const char *op_type) {
  enum { X_SCALE = 1, WEIGHT = 3, WEIGHT_SCALE = 4, RESULT_SCALE = 6, BIAS = 8 };
  const Node *node = export->node;
  export->op_type = op_type;
  if (node_input(node, 2)) set_input_name(export, BIAS, input_name(export, 2));
  set_input_name(export, WEIGHT, input_name(export, 1));
  set_quantization(export, X_SCALE, input_type(node, 0), DTYPE_FLOAT32);
  set_quantization(export, WEIGHT_SCALE, input_type(node, 1), DTYPE_FLOAT32);
  set_quantization(export, RESULT_SCALE, output_type(node), DTYPE_FLOAT32);
}

static void write_matmul(Export *export) {
  if (output_type(export->node)->quantization) write_integer_layer(export, "QLinearMatMul");
  const Attributes *attributes = export->attributes;
  if (attributes->transpose_a || attributes->transpose_b || node_input(export->node, 2)) export->op_type = "Gemm";
  put_flag_attribute(export->message, "transA", attributes->transpose_a);
  put_flag_attribute(export->message, "transB", attributes->transpose_b);
}

// Writes the list unless all of it is `usual`.
static void set_spatial(Export *export, const char *name, int count, const Spatial values, int32_t usual) {
  int64_t numbers[MAX_SPATIAL_RANK];
  bool is_usual = true;
  for (int i = 0; i < count; i++) is_usual &= (numbers[i] = values[i]) == usual;
  if (!is_usual) put_ints_attribute(export->message, name, count, numbers);
}

static void write_padding(Export *export, int rank) {
  const Attributes *attributes = export->attributes;
  const Type *input = input_type(export->node, 0);
  int64_t pads[2 * MAX_SPATIAL_RANK] = {0};
  Spatial extra = {0};
  for (int i = 0; i < rank; i++) {
    bool is_known = input->rank != UNRANKED && dim_is_known(input->dims[i + 2]);
    if (attributes->padding != PADDING_EXPLICIT && !is_known && attributes->strides[i] > 1) {
      put_text_attribute(export->message, "auto_pad", onnx_paddings[attributes->padding]);
      return;
    }
    Margins margins = window_margins(attributes, attributes->padding, i, is_known ? input->dims[i + 2].constant : 1);
    extra[i] = margins.after < 0 ? (int32_t)-margins.after : 0;
    pads[i] = margins.before;
    pads[rank + i] = margins.after + extra[i];
  }
  put_ints_attribute(export->message, "pads", 2 * (int64_t)rank, pads);
  set_spatial(export, "output_padding", rank, extra, 0);
}

static void write_window(Export *export) {
  const Attributes *attributes = export->attributes;
  const Value *filter = node_input(export->node, 1);
  int rank = filter ? filter->type.rank - 2 : 0;
  while (!filter && rank < MAX_SPATIAL_RANK && attributes->kernel[rank]) rank++;
  set_spatial(export, "kernel_shape", rank, attributes->kernel, 0);
  set_spatial(export, "strides", rank, attributes->strides, 1);
  set_spatial(export, "dilations", rank, attributes->dilations, 1);
  write_padding(export, rank);
  if (attributes->groups > 1) put_int_attribute(export->message, "group", attributes->groups);
  put_flag_attribute(export->message, "ceil_mode", attributes->ceil_mode);
  put_flag_attribute(export->message, "count_include_pad", attributes->counts_padding);
}

static void write_conv(Export *export) {
  write_window(export);
  if (output_type(export->node)->quantization) write_integer_layer(export, "QLinearConv");
}

static void write_resize(Export *export) {
  Attributes attributes = *export->attributes;
  if (attributes.coordinates == TF_HALF_PIXEL) { // floor(x + 0.5) is x with halves rounded up
    attributes.coordinates = HALF_PIXEL;
    attributes.rounding = ROUND_HALF_UP;
  }
  put_text_attribute(export->message, "mode", onnx_samplings[attributes.sampling]);
  put_text_attribute(export->message, "coordinate_transformation_mode", onnx_coordinates[attributes.coordinates]);
  if (attributes.sampling == SAMPLE_NEAREST)
    put_text_attribute(export->message, "nearest_mode", onnx_roundings[attributes.rounding]);

  int position = input_type(export->node, 1)->dtype == DTYPE_FLOAT32 ? 2 : 3;
  set_input_name(export, position, input_name(export, 1));
  const Value *nothing = constant_copy(export->writer->arena, &(Type){DTYPE_FLOAT32, .rank = 1}, NULL);
  for (int i = 1; i < position; i++)
    set_input_name(export, i, export->writer->opset < 13 ? constant_name(export->writer, nothing) : "");
}

static void write_recurrent(Export *export) {
  put_int_attribute(export->message, "hidden_size", input_type(export->node, RECURRENT_R)->dims[2].constant);
  put_text_attribute(export->message, "direction", onnx_directions[export->attributes->direction]);
  put_flag_attribute(export->message, "linear_before_reset", export->attributes->resets_after);
}

void adjust_export(Export *export) {
  static void (*const adjusters[OP_COUNT])(Export *) = {
      [OP_CLIP] = write_clip,
      [OP_TRUNC_MOD] = write_fmod,
      [OP_LEAKY_RELU] = write_alpha,
      [OP_ELU] = write_alpha,
      [OP_HARD_SIGMOID] = write_alpha,
      [OP_GELU_TANH] = write_gelu_tanh,
      [OP_CAST] = write_cast,
      [OP_BIT_CAST] = write_cast,
      [OP_QUANTIZE] = write_quantization,
      [OP_DEQUANTIZE] = write_quantization,
      [OP_DEQUANTIZE_BLOCKS] = write_blocks_of_codes,
      [OP_SHAPE] = write_shape,
      [OP_RESHAPE] = write_reshape,
      [OP_SQUEEZE] = write_axes,
      [OP_UNSQUEEZE] = write_axes,
      [OP_TRANSPOSE] = write_transpose,
      [OP_CONCAT] = write_axis,
      [OP_SPLIT] = write_split,
      [OP_SLICE] = write_slice,
      [OP_PAD] = write_pad,
      [OP_DEPTH_TO_SPACE] = write_blocks,
      [OP_SPACE_TO_DEPTH] = write_blocks,
      [OP_GATHER] = write_axis,
      [OP_GATHER_ELEMENTS] = write_axis,
      [OP_GATHER_ND] = write_gather_nd,
      [OP_SCATTER_REDUCE] = write_scatter_reduce,
      [OP_RANDOM] = write_random,
      [OP_NON_ZERO] = write_non_zero,
      [OP_REDUCE_SUM] = write_axes,
      [OP_REDUCE_MEAN] = write_axes,
      [OP_REDUCE_PROD] = write_axes,
      [OP_REDUCE_MIN] = write_axes,
      [OP_REDUCE_MAX] = write_axes,
      [OP_ARG_MIN] = write_arg,
      [OP_ARG_MAX] = write_arg,
      [OP_CUMSUM] = write_cumsum,
      [OP_CUMPROD] = write_cumsum,
      [OP_TOP_K] = write_top_k,
      [OP_SOFTMAX] = write_axis,
      [OP_LOG_SOFTMAX] = write_axis,
      [OP_NORMALIZE] = write_normalize,
      [OP_LRN] = write_lrn,
      [OP_MATMUL] = write_matmul,
      [OP_CONV] = write_conv,
      [OP_CONV_TRANSPOSE] = write_window,
      [OP_MAX_POOL] = write_window,
      [OP_AVERAGE_POOL] = write_window,
      [OP_RESIZE] = write_resize,
      [OP_LSTM] = write_recurrent,
      [OP_GRU] = write_recurrent,
      [OP_RNN] = write_recurrent,
      [OP_IF] = write_if,
      [OP_WHILE] = write_while,
  };
  if (adjusters[export->node->op]) adjusters[export->node->op](export);
}
