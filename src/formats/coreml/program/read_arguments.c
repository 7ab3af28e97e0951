// An operation's arguments. Settings such as strides are arguments too, bound to constants.
#include <strings.h>

#include "base/numbers.h"
#include "formats/coreml/program/reader.h"

static Value *read_binding(BlockScope *scope, const Message *binding) {
  const Message *value = get_message(binding, MIL_ARGUMENT_BINDING__VALUE);
  if (value) return read_value(scope->reader, value);
  return find_variable(scope, get_bytes(binding, MIL_ARGUMENT_BINDING__NAME)).value;
}

void gather_arguments(Operation *operation) {
  const Message *message = operation->message;
  for (int i = 0; i < field_count(message, MIL_OPERATION__INPUTS); i++) {
    const Message *entry = get_message_at(message, MIL_OPERATION__INPUTS, i);
    const Message *bindings = get_message(entry, MIL_OPERATION_INPUTS_ENTRY__VALUE);
    Values values = values_new(operation->arena, field_count(bindings, MIL_ARGUMENT__ARGUMENTS));
    for (int j = 0; j < values.count; j++)
      values.at[j] = read_binding(operation->scope, get_message_at(bindings, MIL_ARGUMENT__ARGUMENTS, j));
    APPEND(operation->arena, operation->arguments,
           (Argument){get_bytes(entry, MIL_OPERATION_INPUTS_ENTRY__KEY), values, bindings});
  }
  // Constants, and the compressed ones before iOS 18, have attributes instead.
  for (int i = 0; operation->row && i < field_count(message, MIL_OPERATION__ATTRIBUTES); i++) {
    const Message *entry = get_message_at(message, MIL_OPERATION__ATTRIBUTES, i);
    Slice key = get_bytes(entry, MIL_OPERATION_ATTRIBUTES_ENTRY__KEY);
    if (slice_is(key, "name")) continue;
    Value *value = read_value(operation->scope->reader, get_message(entry, MIL_OPERATION_ATTRIBUTES_ENTRY__VALUE));
    APPEND(operation->arena, operation->arguments, (Argument){key, values_copy(operation->arena, VALUES(value))});
  }
}

void require_arguments_consumed(const Operation *operation) {
  for (int i = 0; i < operation->arguments.count; i++) {
    const Argument *given = &operation->arguments.at[i];
    require_supported(given->is_consumed, "its argument '%s' is not supported",
                      slice_to_text(operation->arena, given->parameter));
  }
}

static const Argument *consume(Operation *operation, const char *parameter) {
  for (int i = 0; i < operation->arguments.count; i++) {
    Argument *given = &operation->arguments.at[i];
    if (!slice_is(given->parameter, parameter)) continue;
    given->is_consumed = true;
    return given;
  }
  return NULL;
}

Values argument_list(Operation *operation, const char *parameter) {
  const Argument *given = consume(operation, parameter);
  return given ? given->values : values_new(operation->arena, 0);
}

Value *optional_argument(Operation *operation, const char *parameter) {
  Values values = argument_list(operation, parameter);
  require(values.count <= 1, "its argument '%s' has %d values", parameter, values.count);
  return values.count ? values.at[0] : NULL;
}

Value *argument(Operation *operation, const char *parameter) {
  Value *value = optional_argument(operation, parameter);
  require(value, "its argument '%s' is missing", parameter);
  return value;
}

void require_argument(Operation *operation, const char *parameter) { argument(operation, parameter); }

Value *argument_like(Operation *operation, const char *parameter, const Value *model) {
  Value *value = optional_argument(operation, parameter);
  return value ? cast(operation->builder, value, model->type.dtype) : NULL;
}

Value *channel_argument(Operation *operation, const char *parameter, const Value *x) {
  Value *vector = argument_like(operation, parameter, x);
  return vector ? along_axis(operation->builder, vector, 1, rank_of(x)) : NULL;
}

Slice argument_name(Operation *operation, const char *parameter, int index) {
  const Argument *given = consume(operation, parameter);
  if (!given || index >= field_count(given->bindings, MIL_ARGUMENT__ARGUMENTS)) return slice_of_text("");
  return get_bytes(get_message_at(given->bindings, MIL_ARGUMENT__ARGUMENTS, index), MIL_ARGUMENT_BINDING__NAME);
}

double real_argument(Operation *operation, const char *parameter, double fallback) {
  const Value *value = optional_argument(operation, parameter);
  require(!value || constant_scalar(value, &fallback), "its argument '%s' is not a constant number", parameter);
  return fallback;
}

const int64_t *ints_argument(Operation *operation, const char *parameter, int count) {
  const Value *value = optional_argument(operation, parameter);
  if (!value) return NULL;
  const int64_t *numbers = constant_integers(operation->arena, value);
  require(numbers && type_count(&value->type) == count, "its argument '%s' is not %d constant integer%s", parameter,
          count, count == 1 ? "" : "s");
  for (int i = 0; i < count; i++) checked_int32(numbers[i]);
  return numbers;
}

int32_t int_argument(Operation *operation, const char *parameter, int32_t fallback) {
  const int64_t *number = ints_argument(operation, parameter, 1);
  return number ? (int32_t)*number : fallback;
}

bool flag_argument(Operation *operation, const char *parameter) { return int_argument(operation, parameter, false); }

const char *text_argument(Operation *operation, const char *parameter, const char *fallback) {
  const Value *value = optional_argument(operation, parameter);
  if (!value) return fallback;
  require(value->is_constant && value->type.dtype == DTYPE_STRING && type_count(&value->type) == 1,
          "its argument '%s' is not a constant string", parameter);
  return slice_to_text(operation->arena, *(const Slice *)constant_tensor(operation->arena, value).data);
}

int choice_argument(Operation *operation, const char *parameter, const char *const *choices, int fallback) {
  const char *text = text_argument(operation, parameter, NULL);
  if (!text) return fallback;
  for (int i = 0; choices[i]; i++) {
    if (strcasecmp(choices[i], text) == 0) return i;
  }
  fail_unsupported("its %s '%s' is not supported", parameter, text);
}

Axes axes_argument(Operation *operation, const char *parameter, int rank) {
  const Value *value = optional_argument(operation, parameter);
  if (!value) return axes_range(0, rank);
  require(value->is_constant, "its argument '%s' is not constant", parameter);
  int count = checked_rank(type_count(&value->type));
  const int64_t *numbers = ints_argument(operation, parameter, count);
  Axes axes = {0};
  for (int i = 0; i < count; i++) axes_append(&axes, numbers[i]);
  return axes;
}

Type declared_result(const Operation *operation, int output) {
  const Message *declared = get_message_at(operation->message, MIL_OPERATION__OUTPUTS, output);
  return read_value_type(operation->arena, get_message(declared, MIL_NAMED_VALUE_TYPE__TYPE));
}
