// Text.
#include <ctype.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/onnx/reader.h"

static Value *read_string_concat(Import *import) {
  return build(import->builder, OP_STRING_CONCAT, NULL, import->inputs);
}

static Value *read_string_split(Import *import) {
  Attributes attributes = {.size = (int32_t)clamp64(int_attribute(import, "maxsplit", -1), -1, INT32_MAX)};
  return build(import->builder, OP_STRING_SPLIT, &attributes,
               VALUES(input(import, 0), string_attribute(import, "delimiter", "")));
}

// ---- Patterns: from RE2's syntax to POSIX's. What POSIX cannot say is refused.

// The members of the set that an escape stands for; NULL if it is no set.
static const char *escaped_set(char letter) {
  switch (tolower((unsigned char)letter)) {
  case 'd': return "0-9";
  case 'w': return "0-9A-Za-z_";
  case 's': return " \t\n\f\r";
  default: return NULL;
  }
}

static char escaped_character(char letter) {
  static const char letters[] = "tnrfv";
  const char *found = letter ? strchr(letters, letter) : NULL;
  require(found || ispunct((unsigned char)letter), "the escape '\\%c' in its pattern is not supported", letter);
  return found ? "\t\n\r\f\v"[found - letters] : letter;
}

// Inside brackets POSIX has no escapes, so a character that is special there goes as a collating element.
static const char *translate_brackets(Buffer *posix, const char *at) {
  const char *first = at + 1 + (at[1] == '^');
  buffer_append(posix, at, (size_t)(first - at));
  for (at = first; *at != ']' || at == first; at++) {
    require(*at, "its pattern has a '[' without a ']'");
    const char *class_end = at[0] == '[' && at[1] == ':' ? strstr(at, ":]") : NULL;
    if (class_end) {
      buffer_append(posix, at, (size_t)(class_end + 2 - at));
      at = class_end + 1;
    } else if (*at == '\\' && islower((unsigned char)at[1]) && escaped_set(at[1])) {
      buffer_print(posix, "%s", escaped_set(*++at));
    } else if (*at == '\\' || *at == '[') {
      buffer_print(posix, "[.%c.]", *at == '[' ? '[' : escaped_character(*++at));
    } else {
      buffer_append(posix, at, 1);
    }
  }
  buffer_print(posix, "]");
  return at;
}

static void translate_escape(Buffer *posix, char letter) {
  if (letter == 'b' || letter == 'B') { // word boundaries, which glibc and musl add to POSIX
    buffer_print(posix, "\\%c", letter);
    return;
  }
  if (escaped_set(letter)) {
    buffer_print(posix, "[%s%s]", isupper((unsigned char)letter) ? "^" : "", escaped_set(letter));
    return;
  }
  char character = escaped_character(letter);
  buffer_print(posix, "%s%c", strchr(".[]()*+?{}|^$\\", character) ? "\\" : "", character);
}

// The library spells out each counted repetition, so their product is limited, as it is in RE2.
static void require_modest_repeats(const char *pattern) {
  enum { MAX_REPEATS = 1000 };
  double product = 1;
  for (const char *at = strchr(pattern, '{'); at; at = strchr(at + 1, '{')) {
    char *end = NULL;
    double count = strtod(at + 1, &end);
    if (*end == ',' && isdigit((unsigned char)end[1])) count = strtod(end + 1, NULL);
    product = at > pattern && (at[-1] == ')' || at[-1] == '}') ? product * (count > 1 ? count : 1) : product;
    require(count <= MAX_REPEATS && product <= MAX_REPEATS, "its pattern repeats more than %d times", MAX_REPEATS);
  }
}

static Slice translate_pattern(Arena *arena, const char *pattern) {
  enum { MAX_PATTERN_SIZE = 4096 };
  require(strlen(pattern) <= MAX_PATTERN_SIZE, "its pattern is longer than %d bytes", MAX_PATTERN_SIZE);
  require_modest_repeats(pattern);
  Buffer posix = {.arena = arena};
  for (const char *at = pattern; *at; at++) {
    if (*at == '[') {
      at = translate_brackets(&posix, at);
    } else if (*at == '\\') {
      translate_escape(&posix, *++at);
    } else if (*at == '.') {
      buffer_print(&posix, "[^\n]");
    } else {
      buffer_append(&posix, at, 1);
      require(at[0] != '(' || at[1] != '?' || at[2] == ':', "flags and named groups in its pattern are not supported");
      if (at[0] == '(' && at[1] == '?') at += 2;
      if (strchr("*+?}", *at) && at[1] == '?') at++; // being lazy does not change what matches whole
    }
  }
  return slice_of_text(buffer_text(&posix));
}

static Value *read_regex_full_match(Import *import) {
  const Slice *source = string_attribute(import, "pattern", "")->data;
  Slice pattern = translate_pattern(import->arena, slice_to_text(import->arena, *source));
  return binary(import->builder, OP_STRING_MATCH, input(import, 0),
                constant_copy(import->arena, &(Type){DTYPE_STRING}, &pattern));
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
  return change == KEEP ? words : build(builder, OP_STRING_CASE, ATTRIBUTES(.reverse = change == UPPER), VALUES(words));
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
