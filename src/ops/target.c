#include "ops/target.h"

#include <math.h>

#include "ops/constant.h"
#include "ops/windows.h"

Verdict judge_data_type(const Node *node, unsigned types) {
  const Value *data = node_data(node);
  if (!data || dtype_in(data->type.dtype, types)) return ACCEPT;
  DType own = data->type.dtype;
  const char *reason = "the operator does not exist for this element type";
  if (own == DTYPE_FLOAT64)
    return OBJECT(NO_REMEDY, "the operator does not exist for float64, and float32 would lose digits");
  if (own == DTYPE_UINT64 || !dtype_in(own, PLAIN_TYPES)) return OBJECT(NO_REMEDY, reason);

  static const DType substitutes[] = {DTYPE_INT32, DTYPE_INT64, DTYPE_FLOAT32};
  for (int i = 0; i < COUNT_OF(substitutes); i++) {
    DType substitute = substitutes[i];
    bool suits = substitute == DTYPE_FLOAT32
                     ? dtype_in(own, FLOATS) || (node->op != OP_DIV && node->op != OP_REDUCE_MEAN)
                     : !dtype_in(own, FLOATS) && (own != DTYPE_UINT32 || substitute == DTYPE_INT64);
    if (suits && dtype_in(substitute, types & operators[node->op]->types))
      return OBJECT(COMPUTE_AS, reason, .dtype = substitute);
  }
  return OBJECT(NO_REMEDY, reason);
}

Verdict judge_parameter_types(const Node *node, unsigned operands, DType dtype) {
  for (int i = 0; i < node->inputs.count && i < MAX_OPERANDS; i++) {
    if (!(operands & OPERAND(i)) || !node->inputs.at[i]) continue;
    DType own = input_type(node, i)->dtype;
    if (own != dtype && dtype_in(own, INTEGERS))
      return OBJECT(PARAMETERS_AS, "an index has the wrong type", .dtype = dtype);
  }
  return ACCEPT;
}

bool node_is_layer(const Node *node) {
  return (node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE || node->op == OP_MATMUL) && node_is_ranked(node);
}

int weight_channel_axis(const Node *layer) {
  int rank = input_type(layer, 1)->rank;
  if (layer->op == OP_MATMUL) return rank - 1 - layer->attributes.transpose_b;
  if (layer->op == OP_CONV) return filter_whole_axis(&layer->attributes, rank);
  return layer->attributes.groups == 1 ? filter_group_axis(&layer->attributes, rank) : -1;
}

int result_channel_axis(const Node *layer) {
  int rank = output_type(layer)->rank;
  return layer->op == OP_MATMUL ? rank - 1 : channel_axis(&layer->attributes, rank);
}

static DType sum_type(const Type *input) { return input->dtype == DTYPE_INT16 ? DTYPE_INT64 : DTYPE_INT32; }

static bool has_product_scale(const Type *bias, const Quantization *input, const Quantization *weight) {
  const Quantization *own = bias->quantization;
  if (!own || own->count != weight->count || !quantization_is_centered(own)) return false;
  for (int i = 0; i < own->count; i++) {
    double product = (double)input->scales[0] * weight->scales[i];
    if (fabs(own->scales[i] - product) > 1e-4 * product) return false;
  }
  return true;
}

static bool is_byte_code(const Type *type) { return type->quantization && dtype_bits(type->dtype) == 8; }

bool layer_sums_codes(const Node *node) {
  return node_data(node) && dtype_bits(input_type(node, 0)->dtype) == 8 && layer_has_integer_form(node);
}

bool layer_has_integer_form(const Node *node) {
  if (!node_is_layer(node)) return false;
  const Type *input = input_type(node, 0);
  const Type *weight = input_type(node, 1);
  int bits = dtype_bits(input->dtype);
  if (!input->quantization || !is_byte_code(weight) || !output_type(node)->quantization) return false;
  if ((bits != 8 && input->dtype != DTYPE_INT16) || dtype_bits(output_type(node)->dtype) != bits) return false;
  if (is_per_axis(input->quantization) || is_per_axis(output_type(node)->quantization)) return false;
  if (is_per_axis(weight->quantization) && weight->quantization->axis != weight_channel_axis(node)) return false;
  const Type *bias = node_input(node, 2) ? input_type(node, 2) : NULL;
  return !bias ||
         (bias->dtype == sum_type(input) && has_product_scale(bias, input->quantization, weight->quantization));
}

Value *quantized_bias(Arena *arena, const Value *bias, const Value *x, const Value *weight, bool *is_exact) {
  const Quantization *own = bias->type.quantization;
  if (!bias->is_constant || is_per_axis(x->type.quantization)) return NULL;
  Type type = bias->type;
  type.dtype = sum_type(&x->type);
  type.quantization = product_quantization(arena, x->type.quantization, weight->type.quantization);
  if (is_per_axis(type.quantization) && type.quantization->count != type_count(&type)) return NULL;
  double limit = bias->type.dtype == DTYPE_INT32 ? INT32_MAX : INT32_MAX >> 1; // one of ours leaves room for the sums
  if (type.dtype == DTYPE_INT64) limit = 0x1p46;                               // kernels scale sums of 48 bits
  Tensor stored = constant_tensor(arena, bias);
  Tensor codes = tensor_new(arena, &type);
  for (int64_t i = 0; i < tensor_count(&codes); i++) {
    double real = tensor_real(&stored, i);
    if (own) real = (real - own->zero_points[i % own->count]) * own->scales[i % own->count];
    double scale = type.quantization->scales[i % type.quantization->count];
    double steps = nearbyint(real / scale);
    if (!(fabs(steps) <= limit)) return NULL;
    tensor_set_real(&codes, i, steps);
    *is_exact &= fabs(steps * scale - real) <= 1e-6 * fabs(real);
  }
  return constant_view(arena, &type, codes.data);
}

bool node_has_only(const Node *node, unsigned types) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && !dtype_in(input_type(node, i)->dtype, types)) return false;
  }
  for (int i = 0; i < node->outputs.count; i++) {
    if (!dtype_in(node->outputs.at[i]->type.dtype, types)) return false;
  }
  return true;
}

bool node_is_ranked(const Node *node) {
  for (int i = 0; op_has(node->op, ANY_RANK) && i < node->inputs.count; i++) { // otherwise the result tells
    if (node->inputs.at[i] && input_type(node, i)->rank == UNRANKED) return false;
  }
  return output_type(node)->rank != UNRANKED;
}
