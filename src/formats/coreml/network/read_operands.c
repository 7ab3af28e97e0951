// A layer's inputs and parameters.
#include <math.h>

#include "base/numbers.h"
#include "formats/coreml/network/reader.h"

// ---- Inputs

Value *blob_input(const Layer *layer, int index) {
  return cast(layer->builder, layer->inputs.at[index], DTYPE_FLOAT32);
}
Value *integer_input(const Layer *layer, int index) {
  return cast(layer->builder, layer->inputs.at[index], DTYPE_INT64);
}

Value *truth_input(const Layer *layer, int index) {
  Value *x = layer->inputs.at[index];
  return x->type.dtype == DTYPE_BOOL ? x : with_number(layer->builder, OP_NOT_EQUAL, x, 0);
}

Value *ranked_input(const Layer *layer, int index, int rank) {
  Value *x = blob_input(layer, index);
  if (rank_of(x) >= rank) return x;
  require(layer->scope->network->is_rank5, "its input is %s, but needs at least %d axes",
          type_text(layer->arena, &x->type), rank);
  return raise_rank(layer->builder, x, rank);
}

static bool is_whole_constant(Arena *arena, const Value *x) {
  if (!x->is_constant || type_count(&x->type) > MAX_RANK) return false;
  Tensor numbers = constant_tensor(arena, x);
  for (int64_t i = 0; i < tensor_count(&numbers); i++) {
    double number = tensor_real(&numbers, i);
    if (number != floor(number) || fabs(number) > INT32_MAX) return false;
  }
  return true;
}

Values data_inputs(const Layer *layer, int count) {
  bool has_sizes = false;
  bool are_whole = true;
  for (int i = 0; i < count; i++) {
    const Value *x = layer->inputs.at[i];
    has_sizes |= x->contents != NULL;
    are_whole &= x->contents || is_whole_constant(layer->arena, x);
  }
  Values data = values_new(layer->arena, count);
  for (int i = 0; i < count; i++) data.at[i] = has_sizes && are_whole ? integer_input(layer, i) : blob_input(layer, i);
  return data;
}

Value *as_blob(Builder *builder, Value *x) { return x->type.rank == 0 ? unsqueeze(builder, x, AXES(0)) : x; }

// ---- Parameters

int64_t int_parameter(const Layer *layer, int field) {
  return get_int(layer->parameters, sibling_field(layer->parameters, field));
}
double real_parameter(const Layer *layer, int field) {
  return get_real(layer->parameters, sibling_field(layer->parameters, field));
}

double real_or(const Layer *layer, int field, double fallback) {
  double number = real_parameter(layer, field);
  return number != 0 ? number : fallback;
}

int choice_parameter(const Layer *layer, int field) {
  int64_t choice = int_parameter(layer, field);
  require(schema_constant_name(coreml_schema, coreml_schema[field].target, choice), "%s=%lld is not known",
          coreml_schema[field].name, (long long)choice);
  return (int)choice;
}

int axis_parameter(const Layer *layer, int field, int rank) { return checked_axis(int_parameter(layer, field), rank); }

Value *list_parameter(const Layer *layer, int field) {
  return read_vector(layer->arena, layer->parameters, sibling_field(layer->parameters, field));
}

Axes axes_parameter(const Layer *layer, int field, int rank) {
  field = sibling_field(layer->parameters, field);
  Axes axes = {0};
  for (int i = 0; i < field_count(layer->parameters, field); i++)
    axes_append(&axes, get_int_at(layer->parameters, field, i));
  return axes_checked(axes, rank);
}

Type shape_parameter(const Layer *layer, int field) {
  const Value *sizes = list_parameter(layer, field);
  return type_of_sizes(DTYPE_FLOAT32, checked_rank(type_count(&sizes->type)), constant_integers(layer->arena, sizes));
}

void read_pair(const Message *message, int field, int32_t fallback, int32_t *pair) {
  int count = field_count(message, field);
  require(count == 0 || count == 2, "'%s' has %d numbers, not a height and a width", coreml_schema[field].name, count);
  for (int i = 0; i < 2; i++) pair[i] = count ? checked_int32(get_int_at(message, field, i)) : fallback;
}
