#include "recipes/features.h"
#include "recipes/statistics.h"

#include <math.h>

Value *per_feature(Builder *builder, Value *list, const Value *x) {
  list = cast(builder, list, x->type.dtype);
  if (type_count(&list->type) == 1) return as_scalar(builder, list);
  require_size(list->type.dims[0], x->type.dims[checked_axis(-1, rank_of(x))], "a list with a number for each feature");
  return list;
}

Value *normalized_rows(Builder *builder, Value *x, Norm kind) {
  Value *norm = kind == NORM_MAX ? reduce(builder, OP_REDUCE_MAX, x, AXES(-1), true)
                                 : norm_over(builder, x, AXES(-1), kind == NORM_L1 ? 1 : 2);
  return divided_unless_by_zero(builder, x, norm);
}

static Value *is_nan(Builder *builder, Value *x) { return unary(builder, OP_NOT, binary(builder, OP_EQUAL, x, x)); }

Value *imputed(Builder *builder, Value *x, Value *marker, Value *list) {
  double number = 0;
  bool marks_by_nan = constant_scalar(marker, &number) && isnan(number);
  Value *is_missing = marks_by_nan ? is_nan(builder, x) : binary(builder, OP_EQUAL, x, marker);
  return where(builder, is_missing, per_feature(builder, list, x), x);
}

// Whether each element is each key, along a new last axis. NaN is a key like any other.
static Value *matches(Builder *builder, Value *x, Value *keys) {
  require_rank(builder->arena, &keys->type, 1, "the list of keys");
  x = unsqueeze(builder, x, AXES(-1));
  Value *equal = binary(builder, OP_EQUAL, x, keys);
  if (!dtype_in(keys->type.dtype, FLOATS)) return equal;
  return binary(builder, OP_OR, equal, binary(builder, OP_AND, is_nan(builder, x), is_nan(builder, keys)));
}

Value *translated(Builder *builder, Value *x, Value *keys, Value *values, Value *fallback) {
  require(type_count(&keys->type) && type_count(&keys->type) == type_count(&values->type),
          "the keys do not fit the values");
  Value *positions = with_number(builder, OP_ADD, cast(builder, positions_along(builder, keys, 0), DTYPE_INT32), 1);
  Value *found = where(builder, matches(builder, x, keys), positions, scalar(builder, DTYPE_INT32, 0));
  found = reduce(builder, OP_REDUCE_MAX, found, AXES(-1), false);
  if (fallback)
    return gather(builder, concat(builder, VALUES(reshape(builder, fallback, INTEGERS_OF(builder, 1)), values), 0),
                  found, 0);
  Value *beyond = scalar(builder, DTYPE_INT32, (double)type_count(&keys->type));
  Value *is_found = with_number(builder, OP_GREATER, found, 0);
  return gather(builder, values, where(builder, is_found, with_number(builder, OP_SUB, found, 1), beyond), 0);
}

Value *one_hot_categories(Builder *builder, Value *x, Value *categories, bool allows_unknown) {
  Value *hot = cast(builder, matches(builder, x, categories), DTYPE_FLOAT32);
  if (allows_unknown) return hot;
  Value *is_unknown = with_number(builder, OP_EQUAL, reduce(builder, OP_REDUCE_MAX, hot, AXES(-1), true), 0);
  Value *one = raise_rank(builder, scalar_like(builder, hot, 1), 1);
  return binary(builder, OP_MUL, hot, gather(builder, one, cast(builder, is_unknown, DTYPE_INT32), 0));
}

Value *values_for_keys(Builder *builder, Value *wanted, Value *keys, Value *values, Value *filler) {
  Value *is_same = binary(builder, OP_EQUAL, unsqueeze(builder, wanted, AXES(1)), keys);
  is_same =
      pad(builder, is_same, INTEGERS_OF(builder, 0, 0), INTEGERS_OF(builder, 0, 1), scalar(builder, DTYPE_BOOL, true));
  Value *first = build(builder, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT64, .axis = 1), VALUES(is_same));
  return gather(builder, concat(builder, VALUES(values, unsqueeze(builder, filler, AXES(0))), 0), first, 0);
}
