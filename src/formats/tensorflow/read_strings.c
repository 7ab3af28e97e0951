// Operators on strings.
#include "base/numbers.h"
#include "formats/tensorflow/reader.h"

enum { TO_UPPER = 1, FIRST_VERSION }; // forms

static Value *read_as_string(Import *import) {
  Builder *builder = import->builder;
  Value *x = tf_input(import, 0);
  if (x->type.dtype == DTYPE_STRING) return x;
  if (x->type.dtype == DTYPE_BOOL)
    return where(builder, x, tf_string(builder, slice_of_text("true")), tf_string(builder, slice_of_text("false")));
  require_supported(dtype_in(x->type.dtype, INTEGERS), "turning floats into strings is not supported");
  return cast(builder, x, DTYPE_STRING);
}

static Value *read_to_number(Import *import) {
  return cast(import->builder, tf_input(import, 0), tf_output_dtype(import, 0));
}

// Without an encoding, only ASCII letters change.
static Value *read_case(Import *import) {
  enum { ASCII_CHARACTERS = 128 };
  Attributes attributes = {.to_upper = import->row->form == TO_UPPER,
                           .size = *tf_text(import, "encoding") ? 0 : ASCII_CHARACTERS};
  return build(import->builder, OP_STRING_CASE, &attributes, VALUES(tf_input(import, 0)));
}

static Value *read_join(Import *import) {
  Builder *builder = import->builder;
  Values parts = tf_inputs(import, 0, import->inputs.count);
  Slice separator = slice_of_text(tf_text(import, "separator"));
  Value *joined = parts.at[0];
  for (int i = 1; i < parts.count; i++) {
    if (separator.size) joined = binary(builder, OP_STRING_CONCAT, joined, tf_string(builder, separator));
    joined = binary(builder, OP_STRING_CONCAT, joined, parts.at[i]);
  }
  return joined;
}

static bool is_one_character(Arena *arena, const Value *text) {
  if (!text->is_constant || text->type.dtype != DTYPE_STRING) return false;
  const Slice *string = constant_tensor(arena, text).data;
  return string->size == 1;
}

// The first version splits at each character of its delimiter, and may drop the empty parts.
static Value *read_split(Import *import) {
  Builder *builder = import->builder;
  bool is_first_version = import->row->form == FIRST_VERSION;
  Value *texts = tf_with_rank(builder, tf_input(import, 0), 1);
  Value *delimiter = as_scalar(builder, tf_input(import, 1));
  require_supported(!is_first_version || is_one_character(import->arena, delimiter),
                    "delimiters other than one constant character are not supported");
  Attributes attributes = {.size = is_first_version ? -1 : checked_int32(tf_int(import, "maxsplit"))};
  if (attributes.size == 0) attributes.size = -1;
  Values split = build(builder, OP_STRING_SPLIT, &attributes, VALUES(texts, delimiter))->members;
  Value *is_kept =
      binary(builder, OP_LESS, positions_along(builder, split.at[0], 1), unsqueeze(builder, split.at[1], AXES(1)));
  if (is_first_version) {
    Value *judged = tf_flag(import, "skip_empty") ? split.at[0] : unsqueeze(builder, texts, AXES(1));
    is_kept = binary(builder, OP_AND, is_kept,
                     unary(builder, OP_NOT, binary(builder, OP_EQUAL, judged, tf_string(builder, slice_of_text("")))));
  }
  return tf_packed_rows(builder, split.at[0], is_kept);
}

const OperatorReader tf_string_readers[] = {
    {"AsString", read_as_string},  {"StringToNumber", read_to_number},
    {"StringLower", read_case},    {"StringUpper", read_case, .form = TO_UPPER},
    {"StringJoin", read_join},     {"StringSplit", read_split, .form = FIRST_VERSION},
    {"StringSplitV2", read_split}, {0},
};
