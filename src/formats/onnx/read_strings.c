// Text.
#include "base/numbers.h"
#include "formats/onnx/reader.h"
#include "recipes/patterns.h"

static Value *read_string_concat(Import *import) {
  return build(import->builder, OP_STRING_CONCAT, NULL, import->inputs);
}

static Value *read_string_split(Import *import) {
  Attributes attributes = {.size = (int32_t)clamp64(int_attribute(import, "maxsplit", -1), -1, INT32_MAX)};
  return build(import->builder, OP_STRING_SPLIT, &attributes,
               VALUES(input(import, 0), string_attribute(import, "delimiter", "")));
}

static Value *read_regex_full_match(Import *import) {
  return matches_pattern(import->builder, input(import, 0), text_attribute(import, "pattern", ""));
}

// ---- Words

static Value *without_stop_words(Import *import, Value *words, Value *stop_words, bool minds_case) {
  Builder *builder = import->builder;
  Value *compared = unsqueeze(builder, minds_case ? words : unary(builder, OP_STRING_CASE, words), AXES(1));
  Value *matches =
      binary(builder, OP_EQUAL, compared, minds_case ? stop_words : unary(builder, OP_STRING_CASE, stop_words));
  Value *is_kept = unary(builder, OP_NOT, reduce(builder, OP_REDUCE_MAX, matches, AXES(1), false));
  words = binary(builder, OP_GATHER_ND, words,
                 build(builder, OP_NON_ZERO, ATTRIBUTES(.dtype = DTYPE_INT64), VALUES(is_kept)));
  Value *is_empty = cast(builder, with_number(builder, OP_EQUAL, size_of(builder, words, 0), 0), DTYPE_INT64);
  return pad(builder, words, INTEGERS_OF(builder, 0), is_empty, NULL); // with none left, one empty string
}

static Value *read_string_normalizer(Import *import) {
  enum { KEEP, LOWER, UPPER };
  Builder *builder = import->builder;
  ignore_attribute(import, "locale"); // case follows Unicode, whatever the language
  int change =
      choice_attribute(import, "case_change_action", (const char *const[]){"NONE", "LOWER", "UPPER", NULL}, KEEP);
  bool minds_case = int_attribute(import, "is_case_sensitive", 0);
  Value *stop_words = strings_attribute(import, "stopwords");
  Value *words = input(import, 0);
  require(rank_of(words) == 1 || rank_of(words) == 2, "its input is neither a vector nor one row");
  Axes row = axes_range(0, rank_of(words) - 1);
  if (stop_words)
    words = unsqueeze(builder, without_stop_words(import, squeeze(builder, words, row), stop_words, minds_case), row);
  return change == KEEP ? words
                        : build(builder, OP_STRING_CASE, ATTRIBUTES(.to_upper = change == UPPER), VALUES(words));
}

// How often each of the grams [count, length] stands in each row of tokens, with `distance` between its tokens.
static Value *count_grams(Builder *builder, Value *tokens, Value *grams, int64_t length, int64_t distance) {
  Value *matches = NULL;
  for (int64_t i = 0; i < length; i++) {
    int64_t tail = (length - 1 - i) * distance;
    Value *shifted = unsqueeze(builder, slice(builder, tokens, 1, i * distance, tail ? -tail : INT64_MAX), AXES(2));
    Value *equal = binary(builder, OP_EQUAL, shifted, take(builder, grams, 1, i));
    matches = matches ? binary(builder, OP_AND, matches, equal) : equal;
  }
  return reduce(builder, OP_REDUCE_SUM, cast(builder, matches, DTYPE_FLOAT32), AXES(1), false);
}

// The counts of all the pool's grams, in its order.
static Value *count_pool(Import *import, Value *tokens, Value *pool) {
  enum { MAX_REACH = 64 };
  Builder *builder = import->builder;
  int64_t shortest = int_attribute(import, "min_gram_length", 1);
  int64_t longest = int_attribute(import, "max_gram_length", 1);
  int64_t skips = int_attribute(import, "max_skip_count", 0);
  const Value *offsets = ints_attribute(import, "ngram_counts");
  require(offsets && type_count(&offsets->type) > 0 && type_count(&offsets->type) <= MAX_REACH && skips >= 0 &&
              skips <= MAX_REACH,
          "ngram_counts or max_skip_count is out of range");
  const int64_t *starts = constant_integers(import->arena, offsets);
  Values counts = values_new(import->arena, (int)type_count(&offsets->type));
  for (int length = 1; length <= counts.count; length++) {
    Value *part = slice(builder, pool, 0, starts[length - 1], length < counts.count ? starts[length] : INT64_MAX);
    Value *grams = reshape(builder, part, INTEGERS_OF(builder, part->type.dims[0].constant / length, length));
    Value *total = expand(builder, scalar(builder, DTYPE_FLOAT32, 0),
                          concat(builder, VALUES(size_of(builder, tokens, 0), size_of(builder, grams, 0)), 0));
    for (int64_t skip = 0; length >= shortest && length <= longest && skip <= (length > 1 ? skips : 0); skip++) {
      total = binary(builder, OP_ADD, total, count_grams(builder, tokens, grams, length, skip + 1));
    }
    counts.at[length - 1] = total;
  }
  return concat(builder, counts, 1);
}

// For each output position, the number of its gram, or `count` if it has none.
static Value *invert_positions(Import *import, const Value *positions, int64_t count) {
  enum { MAX_WIDTH = 1 << 24 };
  require(positions && type_count(&positions->type) == count, "ngram_indexes does not fit the pool");
  const int64_t *numbers = constant_integers(import->arena, positions);
  int64_t width = 0;
  for (int64_t i = 0; i < count; i++) {
    require(numbers[i] >= 0 && numbers[i] < MAX_WIDTH, "an element of ngram_indexes is out of range");
    width = max64(width, numbers[i] + 1);
  }
  int64_t *grams = NEW_ARRAY(import->arena, int64_t, width);
  for (int64_t i = 0; i < width; i++) grams[i] = count;
  for (int64_t i = 0; i < count; i++) {
    require(grams[numbers[i]] == count, "two grams share a position");
    grams[numbers[i]] = i;
  }
  return integer_vector(import->builder, (int)width, grams);
}

static Value *read_tf_idf(Import *import) {
  enum { TF, IDF, TFIDF };
  Builder *builder = import->builder;
  int mode = choice_attribute(import, "mode", (const char *const[]){"TF", "IDF", "TFIDF", NULL}, TF);
  Value *integers = ints_attribute(import, "pool_int64s");
  Value *strings = strings_attribute(import, "pool_strings");
  Value *weights = floats_attribute(import, "weights");
  require(!integers != !strings, "it needs exactly one pool");
  Value *tokens = integers ? cast(builder, input(import, 0), DTYPE_INT64) : input(import, 0);
  Value *counts = count_pool(import, raise_rank(builder, tokens, 2), integers ? integers : strings);
  Value *grams = invert_positions(import, ints_attribute(import, "ngram_indexes"), counts->type.dims[1].constant);
  counts =
      gather(builder, pad(builder, counts, INTEGERS_OF(builder, 0, 0), INTEGERS_OF(builder, 0, 1), NULL), grams, 1);
  if (mode == IDF) counts = clip(builder, counts, 0, 1);
  if (mode != TF && weights) counts = binary(builder, OP_MUL, counts, weights);
  return rank_of(tokens) == 1 ? squeeze(builder, counts, AXES(0)) : counts;
}

const OperatorReader onnx_string_readers[] = {
    {"StringConcat", read_string_concat, .is_composite = true},
    {"StringSplit", read_string_split, .is_composite = true},
    {"RegexFullMatch", read_regex_full_match, .is_composite = true},
    {"StringNormalizer", read_string_normalizer, .is_composite = true},
    {"TfIdfVectorizer", read_tf_idf, .is_composite = true},
    {0},
};
