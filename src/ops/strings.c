// Operators on strings of UTF-8.
#include <regex.h>
#include <wctype.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "ir/loop.h"
#include "ops/compose.h"
#include "ops/pattern_limits.h"

static const Slice *strings_of(const Tensor *tensor) { return tensor->data; }

// ---- Pairs

static Slice joined(Arena *arena, Slice a, Slice b) {
  Buffer both = {.arena = arena};
  buffer_append(&both, a.data, a.size);
  buffer_append(&both, b.data, b.size);
  return (Slice){both.data, both.size};
}

static void evaluate_pairs(const Call *call) {
  const Tensor *result = call->outputs[0];
  Loop loop = loop_broadcasting((const Tensor *[]){result, call->inputs[0], call->inputs[1]}, 3);
  loop_end_rows(&loop);
  Cursor cursor = {0};
  for (int64_t i = 0, count = tensor_count(result); i < count; i++, loop_advance(&loop, &cursor)) {
    Slice a = strings_of(call->inputs[0])[cursor.offsets[1]];
    Slice b = strings_of(call->inputs[1])[cursor.offsets[2]];
    if (result->dtype == DTYPE_BOOL) {
      tensor_set_integer(result, i, slice_equals(a, b));
    } else {
      ((Slice *)result->data)[i] = joined(call->scratch, a, b);
    }
  }
}

OPERATOR(STRING_EQUAL, .required = 2, .types = STRINGS, .traits = GIVES_BOOL, .infer = infer_broadcast,
         .evaluate = evaluate_pairs);
OPERATOR(STRING_CONCAT, .required = 2, .types = STRINGS, .infer = infer_broadcast, .evaluate = evaluate_pairs);

// ---- Case and patterns

static Slice with_case(Arena *arena, Slice text, const Attributes *attributes) {
  Buffer changed = {.arena = arena};
  while (text.size) {
    wint_t character = take_character(&text);
    bool changes = !attributes->size || character < (wint_t)attributes->size;
    append_character(&changed, changes ? (attributes->to_upper ? towupper : towlower)(character) : character);
  }
  return (Slice){changed.data, changed.size};
}

static void evaluate_case(const Call *call) {
  Arena *scope = enter_utf8(call->scratch);
  for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
    ((Slice *)call->outputs[0]->data)[i] = with_case(call->scratch, strings_of(call->inputs[0])[i], call->attributes);
  }
  arena_free(scope);
}

// To lower case, or with `to_upper` to upper. With a `size`, only the characters below it change.
OPERATOR(STRING_CASE, .required = 1, .types = STRINGS, .evaluate = evaluate_case);

static void infer_with_scalar(Arena *arena, Node *node) {
  require_rank(arena, input_type(node, 1), 0, "the second input");
}

static const char *whole_pattern(Arena *arena, Slice pattern) {
  return format_text(arena, "^(%s)$", slice_to_text(arena, pattern));
}

static void infer_match(Arena *arena, Node *node) {
  infer_with_scalar(arena, node);
  const Value *pattern = node->inputs.at[1];
  require_supported(pattern->is_constant, "a computed pattern is not supported");
  require_modest_pattern(whole_pattern(arena, *(const Slice *)pattern->data));
}

static void free_pattern(void *pattern) { regfree(pattern); }

static void evaluate_match(const Call *call) {
  Arena *scope = enter_utf8(call->scratch);
  regex_t *pattern = NEW(call->scratch, regex_t);
  const char *source = whole_pattern(call->scratch, *strings_of(call->inputs[1]));
  bool is_valid = regcomp(pattern, source, REG_EXTENDED | REG_NOSUB) == 0;
  if (is_valid) arena_defer(scope, free_pattern, pattern);
  for (int64_t i = 0, count = tensor_count(call->inputs[0]); is_valid && i < count; i++) {
    tensor_set_integer(call->outputs[0], i,
                       regexec(pattern, slice_to_text(call->scratch, strings_of(call->inputs[0])[i]), 0, NULL, 0) == 0);
  }
  arena_free(scope);
  require(is_valid, "its pattern is not valid");
}

// (strings, a POSIX extended pattern that each must match whole)
OPERATOR(STRING_MATCH, .required = 2, .types = STRINGS, .traits = GIVES_BOOL, .infer = infer_match,
         .evaluate = evaluate_match);

// ---- Splitting

static bool is_space(char character) { return character == ' ' || (character >= '\t' && character <= '\r'); }

static bool splits_at(Slice text, size_t position, Slice delimiter) {
  if (!delimiter.size) return is_space(text.data[position]);
  return delimiter.size <= text.size - position &&
         slice_equals((Slice){text.data + position, delimiter.size}, delimiter);
}

// Returns the number of parts, and stores them unless `parts` is NULL.
static int64_t split_text(Slice text, Slice delimiter, int64_t max_splits, Slice *parts) {
  int64_t count = 0;
  for (size_t at = 0; at <= text.size; count++) {
    while (!delimiter.size && at < text.size && is_space(text.data[at])) at++;
    if (!delimiter.size && at == text.size) break;
    size_t end = count == max_splits ? text.size : at;
    while (end < text.size && !splits_at(text, end, delimiter)) end++;
    if (parts) parts[count] = end > at ? (Slice){text.data + at, end - at} : (Slice){"", 0};
    at = end + (size_t)max64((int64_t)delimiter.size, 1);
  }
  return count;
}

static void infer_split(Arena *arena, Node *node) {
  infer_with_scalar(arena, node);
  Dim most = dim_unknown(arena);
  if (node->inputs.at[0]->is_constant && node->inputs.at[1]->is_constant) {
    Tensor texts = constant_tensor(arena, node->inputs.at[0]);
    Slice delimiter = *(const Slice *)node->inputs.at[1]->data;
    most = dim_of(0);
    for (int64_t i = 0; i < tensor_count(&texts); i++)
      most.constant = max64(most.constant, split_text(strings_of(&texts)[i], delimiter, node->attributes.size, NULL));
  }
  node->outputs.at[1]->type.dtype = DTYPE_INT64;
  type_append(output_type(node), most);
}

static void evaluate_split(const Call *call) {
  const Tensor *parts = call->outputs[0];
  memset(parts->data, 0, tensor_bytes(parts));
  for (int64_t i = 0, count = tensor_count(call->inputs[0]); i < count; i++) {
    Slice *row = (Slice *)parts->data + i * parts->dims[parts->rank - 1];
    tensor_set_integer(
        call->outputs[1], i,
        split_text(strings_of(call->inputs[0])[i], *strings_of(call->inputs[1]), call->attributes->size, row));
  }
}

// (strings, delimiter) gives the parts of each, padded with empty strings, and their numbers. An empty delimiter stands
// for runs of white space. `size` is the most splits to make, unless it is negative.
OPERATOR(STRING_SPLIT, .required = 2, .outputs = 2, .types = STRINGS, .infer = infer_split, .evaluate = evaluate_split);
