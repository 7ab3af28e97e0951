#include "data/c_arrays.h"

#include <ctype.h>
#include <math.h>

#include "base/numbers.h"

// Floats that C has no type for are written as their bits.
static DType written_type(DType dtype) {
  if (dtype_in(dtype, INTEGERS) || dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64) return dtype;
  return dtype_size(dtype) == 2 ? DTYPE_UINT16 : DTYPE_UINT8;
}

static void append_element(Buffer *source, const Tensor *tensor, int64_t index) {
  double real = tensor_real(tensor, index);
  int64_t integer = tensor_integer(tensor, index);
  if (dtype_in(tensor->dtype, UNSIGNED_INTEGERS)) {
    buffer_print(source, "%lluu", (unsigned long long)integer);
  } else if (dtype_in(tensor->dtype, SIGNED_INTEGERS)) {
    if (integer == INT64_MIN) {
      buffer_print(source, "INT64_MIN");
    } else {
      buffer_print(source, "%lld", (long long)integer);
    }
  } else if (!isfinite(real)) {
    buffer_print(source, isnan(real) ? "NAN" : real < 0 ? "-INFINITY" : "INFINITY");
  } else {
    buffer_print(source, tensor->dtype == DTYPE_FLOAT32 ? "%.8ef" : "%.16e", real);
  }
}

static const char *claim_identifier(Map *taken, const char *prefix, const char *name) {
  char *wish = format_text(taken->arena, "%s_%.100s", prefix, name);
  for (char *letter = wish; *letter; letter++) {
    if (!isascii(*letter) || !isalnum(*letter)) *letter = '_';
  }
  return map_claim_name(taken, wish);
}

void append_c_array(Buffer *source, Map *taken, const char *prefix, const char *name, const Tensor *tensor) {
  require(!dtype_in(tensor->dtype, REFERENCES), "'%s' does not hold numbers, so it cannot be a C array", name);
  Type type = tensor_type(tensor);
  Tensor plain = tensor_as_reals(tensor);
  plain.dtype = written_type(plain.dtype);
  const char *identifier = claim_identifier(taken, prefix, name);
  const char *shape = map_claim_name(taken, format_text(taken->arena, "%s_shape", identifier));
  buffer_print(source, "\n// %s\nstatic const int64_t %s[] = {", type_text(taken->arena, &type), shape);
  for (int axis = 0; axis < tensor->rank; axis++)
    buffer_print(source, "%s%lld", axis ? ", " : "", (long long)tensor->dims[axis]);
  buffer_print(source, "%s};\nstatic const ", tensor->rank ? "" : "1");
  if (dtype_in(plain.dtype, FLOATS)) {
    buffer_print(source, plain.dtype == DTYPE_FLOAT32 ? "float" : "double");
  } else {
    buffer_print(source, "%s_t", dtype_name(plain.dtype));
  }
  int64_t count = tensor_count(&plain);
  int in_a_line = dtype_in(plain.dtype, FLOATS) ? 4 : 16;
  buffer_print(source, " %s[%lld] = {%s", identifier, (long long)max64(count, 1), count ? "" : "0");
  for (int64_t i = 0; i < count; i++) {
    buffer_print(source, i % in_a_line ? " " : "\n    ");
    append_element(source, &plain, i);
    buffer_print(source, ",");
  }
  buffer_print(source, "\n};\n");
}
