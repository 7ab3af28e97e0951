// Attention and its kin, as matrix products and a softmax.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/attention.h"
#include "ops/steps.h"

int32_t head_count(Import *import, const char *name) {
  int32_t count = checked_int32(int_attribute(import, name, 0));
  require(count > 0, "%s is missing, or is not positive", name);
  return count;
}

Value *split_heads(Builder *builder, Value *x, int64_t heads) {
  require_rank(builder->arena, &x->type, 3, "an input with its heads side by side");
  Dim width = x->type.dims[2];
  require(heads > 0 && (!dim_is_known(width) || width.constant % heads == 0), "%s does not split into %lld heads",
          type_text(builder->arena, &x->type), (long long)heads);
  Value *count = INTEGERS_OF(builder, heads);
  Value *features = binary(builder, OP_DIV, size_of(builder, x, 2), count);
  Value *shape = concat(builder, VALUES(sizes_of(builder, x, AXES(0, 1)), count, features), 0);
  return transpose(builder, reshape(builder, x, shape), AXES(0, 2, 1, 3));
}

Value *merge_heads(Builder *builder, Value *x) {
  return merge_from(builder, transpose(builder, x, AXES(0, 2, 1, 3)), 2);
}

Value *after_past(Builder *builder, Value *past, Value *x) {
  return past ? concat(builder, VALUES(past, x), TOKENS) : x;
}

// The heads of `a` that share one of `b` become more rows of one product, so that `b` is never copied.
static Value *grouped_product(Builder *builder, Value *a, Value *b, bool transpose_b) {
  require_rank(builder->arena, &a->type, ATTENTION_RANK, "the query");
  require_rank(builder->arena, &b->type, ATTENTION_RANK, "the key or the value");
  Attributes attributes = {.transpose_b = transpose_b};
  b = cast(builder, b, a->type.dtype);
  Dim own = a->type.dims[HEADS];
  Dim shared = b->type.dims[HEADS];
  if (dim_equal(own, shared)) return build(builder, OP_MATMUL, &attributes, VALUES(a, b));
  require(!dim_conflict(own, shared) || (shared.constant > 0 && own.constant % shared.constant == 0),
          "the query's heads are not a multiple of the key's");
  Value *heads = size_of(builder, b, HEADS);
  Value *rows =
      binary(builder, OP_MUL, binary(builder, OP_DIV, size_of(builder, a, HEADS), heads), size_of(builder, a, TOKENS));
  Value *shape = concat(builder, VALUES(size_of(builder, a, BATCH), heads, rows, size_of(builder, a, FEATURES)), 0);
  Value *product = build(builder, OP_MATMUL, &attributes, VALUES(reshape(builder, a, shape), b));
  shape =
      concat(builder, VALUES(sizes_of(builder, a, AXES(BATCH, HEADS, TOKENS)), size_of(builder, product, FEATURES)), 0);
  return reshape(builder, product, shape);
}

static Value *query_scale(Import *import, Value *query) {
  Builder *builder = import->builder;
  float scale = float_attribute(import, "scale", 0);
  if (scale != 0) return scalar_like(builder, query, scale);
  return unary(builder, OP_RSQRT,
               cast(builder, as_scalar(builder, size_of(builder, query, FEATURES)), query->type.dtype));
}

static Value *scaled_query(Import *import, Value *query) {
  query = widened(import->builder, query);
  return binary(import->builder, OP_MUL, query, query_scale(import, query));
}

Value *attention_scores(Import *import, Value *query, Value *key) {
  return grouped_product(import->builder, scaled_query(import, query), key, true);
}

Value *soft_capped(Import *import, Value *scores) {
  Builder *builder = import->builder;
  float cap = float_attribute(import, "softcap", 0);
  if (cap <= 0) return scores;
  return with_number(builder, OP_MUL, unary(builder, OP_TANH, with_number(builder, OP_DIV, scores, cap)), cap);
}

static Value *penalties(Builder *builder, const Value *scores, Value *mask, double penalty) {
  return where(builder, mask, scalar_like(builder, scores, 0), scalar_like(builder, scores, penalty));
}

Value *masked(Builder *builder, Value *scores, Value *mask, double penalty) {
  require_broadcasts_to(builder->arena, &mask->type, &scores->type, "the mask");
  return binary(builder, OP_ADD, scores, penalties(builder, scores, mask, penalty));
}

Value *key_leads(Builder *builder, Value *scores, Value *start) {
  Value *queries =
      binary(builder, OP_ADD, unsqueeze(builder, positions_along(builder, scores, TOKENS), AXES(1)), start);
  return binary(builder, OP_SUB, positions_along(builder, scores, -1), queries);
}

Value *is_not_ahead(Builder *builder, Value *scores, Value *start) {
  return with_number(builder, OP_LESS_EQUAL, key_leads(builder, scores, start), 0);
}

Value *past_length(Builder *builder, Value *past) {
  return past ? size_of(builder, past, TOKENS) : INTEGERS_OF(builder, 0);
}

Value *is_within_length(Builder *builder, Value *scores, Value *lengths) {
  Value *limits = along_axis(builder, cast(builder, lengths, DTYPE_INT64), BATCH, ATTENTION_RANK);
  return binary(builder, OP_LESS, positions_along(builder, scores, -1), limits);
}

Value *padded_to_keys(Builder *builder, Value *x, Value *scores, double filling) {
  int last = rank_of(x) - 1;
  if (last < 0 || dim_equal(x->type.dims[last], scores->type.dims[FEATURES])) return x;
  static const int64_t zeros[MAX_RANK];
  Value *missing = binary(builder, OP_SUB, size_of(builder, scores, FEATURES), size_of(builder, x, last));
  Value *after = last ? concat(builder, VALUES(integer_vector(builder, last, zeros), missing), 0) : missing;
  return pad(builder, x, integer_vector(builder, last + 1, zeros), after, scalar_like(builder, x, filling));
}

Value *softmax_over_keys(Builder *builder, Value *scores) {
  return build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = FEATURES), VALUES(scores));
}

Value *weighted_values(Builder *builder, Value *shares, Value *value) {
  return grouped_product(builder, shares, value, false);
}

// ---- Attention

enum { MASK = VALUE + 1, PAST_KEY, PAST_VALUE, KEY_LENGTHS };

static Value *heads_input(Import *import, int index, const char *count_name) {
  Value *x = input(import, index);
  ignore_attribute(import, count_name);
  return rank_of(x) == ATTENTION_RANK ? x : split_heads(import->builder, x, head_count(import, count_name));
}

static Value *in_softmax_precision(Import *import, Value *scores) {
  int64_t code = int_attribute(import, "softmax_precision", 0);
  return code && dtype_from_onnx(code) == DTYPE_FLOAT64 ? cast(import->builder, scores, DTYPE_FLOAT64) : scores;
}

static Value *joined_penalties(Builder *builder, Value *earlier, const Value *scores, Value *mask) {
  return where(builder, mask, earlier ? earlier : scalar_like(builder, scores, 0),
               scalar_like(builder, scores, -INFINITY));
}

// In a cache that is updated outside the operator, the queries are the last of each sequence's tokens.
static Value *first_query_position(Import *import, Value *scores) {
  Builder *builder = import->builder;
  if (!optional_input(import, KEY_LENGTHS)) return past_length(builder, optional_input(import, PAST_KEY));
  Value *lengths = along_axis(builder, input(import, KEY_LENGTHS), BATCH, ATTENTION_RANK);
  return binary(builder, OP_SUB, lengths, size_of(builder, scores, TOKENS));
}

// What all the masks add to the scores; NULL if there is none.
static Value *all_penalties(Import *import, Value *scores) {
  Builder *builder = import->builder;
  Value *sum = optional_input(import, MASK);
  if (sum) {
    sum = sum->type.dtype == DTYPE_BOOL ? penalties(builder, scores, sum, -INFINITY)
                                        : cast(builder, sum, scores->type.dtype);
    sum = padded_to_keys(builder, sum, scores, -INFINITY);
  }
  if (int_attribute(import, "is_causal", 0))
    sum = joined_penalties(builder, sum, scores, is_not_ahead(builder, scores, first_query_position(import, scores)));
  if (optional_input(import, KEY_LENGTHS))
    sum = joined_penalties(builder, sum, scores, is_within_length(builder, scores, input(import, KEY_LENGTHS)));
  if (sum) require_broadcasts_to(import->arena, &sum->type, &scores->type, "the mask");
  return sum;
}

// A query that may see no key, as padding often is, gets zeros: NaN would spread to every token in the next layer.
static Value *without_blind_queries(Import *import, Value *x, Value *penalty) {
  Builder *builder = import->builder;
  if (!optional_input(import, MASK) && !optional_input(import, KEY_LENGTHS)) return x;
  Value *mildest = reduce(builder, OP_REDUCE_MAX, raise_rank(builder, penalty, ATTENTION_RANK), AXES(FEATURES), true);
  Value *is_blind = with_number(builder, OP_EQUAL, mildest, -INFINITY);
  return where(builder, is_blind, scalar_like(builder, x, 0), x);
}

static Value *read_attention(Import *import) {
  enum { PRODUCT, CAPPED, MASKED, SHARES, STAGE_COUNT };
  Builder *builder = import->builder;
  Value *query = heads_input(import, QUERY, "q_num_heads");
  Value *key = after_past(builder, optional_input(import, PAST_KEY), heads_input(import, KEY, "kv_num_heads"));
  Value *value = after_past(builder, optional_input(import, PAST_VALUE), heads_input(import, VALUE, "kv_num_heads"));
  Value *stages[STAGE_COUNT] = {attention_scores(import, query, key)};
  stages[CAPPED] = soft_capped(import, stages[PRODUCT]);
  Value *penalty = all_penalties(import, stages[CAPPED]);
  stages[MASKED] = penalty ? binary(builder, OP_ADD, stages[CAPPED], penalty) : stages[CAPPED];
  Value *shares = softmax_over_keys(builder, in_softmax_precision(import, stages[MASKED]));
  stages[SHARES] = without_blind_queries(import, shares, penalty);
  int64_t shown = int_attribute(import, "qk_matmul_output_mode", PRODUCT);
  require(shown >= 0 && shown < STAGE_COUNT, "qk_matmul_output_mode is out of range");

  DType dtype = query->type.dtype;
  Value *result = cast(builder, without_blind_queries(import, weighted_values(builder, shares, value), penalty), dtype);
  if (rank_of(input(import, QUERY)) != ATTENTION_RANK) result = merge_heads(builder, result);
  return build_tuple(builder, VALUES(result, key, value, cast(builder, stages[shown], dtype)));
}

// ---- FlexAttention. Its graphs may use any value around them, so it cannot be a composite.

static Value *modified(Import *import, const char *name, Value *x) {
  const Message *graph = get_message(find_attribute(import, name, ONNX_ATTRIBUTE_TYPE(GRAPH)), ONNX_ATTRIBUTE__G);
  if (!graph) return x;
  require(field_count(graph, ONNX_GRAPH__INPUT) == 1 && field_count(graph, ONNX_GRAPH__OUTPUT) == 1,
          "%s does not take one tensor and give one", name);
  Builder *builder = import->builder;
  int64_t precision = int_attribute(import, "softmax_precision", dtype_to_onnx(x->type.dtype));
  Scope *scope = scope_nested(import->scope, NULL);
  scope->builder = builder;
  scope_define(scope, get_bytes(get_message_at(graph, ONNX_GRAPH__INPUT, 0), ONNX_VALUE_INFO__NAME),
               cast(builder, x, dtype_from_onnx(precision)));
  Value *result = read_graph_body(scope, graph).at[0];
  require(result->type.dtype != DTYPE_UNKNOWN, "%s has a node that could not be read", name);
  require(shapes_compatible(&result->type, &x->type), "%s changes the shape", name);
  return cast(builder, result, x->type.dtype);
}

static Value *read_flex_attention(Import *import) {
  Builder *builder = import->builder;
  Value *scores = in_softmax_precision(import, attention_scores(import, input(import, QUERY), input(import, KEY)));
  Value *shares = modified(import, "prob_mod", softmax_over_keys(builder, modified(import, "score_mod", scores)));
  return cast(builder, weighted_values(builder, shares, input(import, VALUE)), input(import, VALUE)->type.dtype);
}

// ---- RotaryEmbedding

static Value *angle_operand(Builder *builder, Value *table, Value *positions) {
  if (positions) table = gather(builder, table, positions, 0);
  require_rank(builder->arena, &table->type, 3, "a table of cosines or sines, at the tokens' positions,");
  return unsqueeze(builder, widened(builder, table), AXES(HEADS));
}

static Value *every_other(Builder *builder, Value *x, int64_t begin, int64_t end) {
  return build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES(FEATURES)),
               VALUES(x, INTEGERS_OF(builder, begin), INTEGERS_OF(builder, end), INTEGERS_OF(builder, 2)));
}

Value *rotated(Builder *builder, Value *x, Value *cosines, Value *sines, Value *positions, bool is_interleaved) {
  cosines = angle_operand(builder, cosines, positions);
  sines = angle_operand(builder, sines, positions);
  require(dim_is_known(cosines->type.dims[FEATURES]), "the number of angles is not known");
  int64_t pairs = cosines->type.dims[FEATURES].constant;
  int64_t width = checked_multiply(pairs, 2);
  Dim features = x->type.dims[FEATURES];
  require(!dim_is_known(features) || width <= features.constant, "there are more angles than pairs of features");

  Value *wide = widened(builder, x);
  Value *real = is_interleaved ? every_other(builder, wide, 0, width) : slice(builder, wide, FEATURES, 0, pairs);
  Value *imaginary =
      is_interleaved ? every_other(builder, wide, 1, width) : slice(builder, wide, FEATURES, pairs, width);
  Values parts = VALUES(
      binary(builder, OP_SUB, binary(builder, OP_MUL, real, cosines), binary(builder, OP_MUL, imaginary, sines)),
      binary(builder, OP_ADD, binary(builder, OP_MUL, real, sines), binary(builder, OP_MUL, imaginary, cosines)));
  Value *shape =
      concat(builder, VALUES(sizes_of(builder, x, AXES(BATCH, HEADS, TOKENS)), INTEGERS_OF(builder, width)), 0);
  Value *turned =
      is_interleaved ? reshape(builder, stack(builder, parts, -1), shape) : concat(builder, parts, FEATURES);
  turned = cast(builder, turned, x->type.dtype);
  if (dim_is(features, width)) return turned;
  return concat(builder, VALUES(turned, slice(builder, x, FEATURES, width, INT64_MAX)), FEATURES);
}

static Value *read_rotary_embedding(Import *import) {
  enum { X, COSINES, SINES, POSITIONS };
  Builder *builder = import->builder;
  Value *x = heads_input(import, X, "num_heads");
  int32_t width = checked_int32(int_attribute(import, "rotary_embedding_dim", 0));
  Dim pairs = dim_divide(import->arena, width ? dim_of(width) : x->type.dims[FEATURES], dim_of(2));
  const Type *table = &input(import, COSINES)->type;
  require_size(table->dims[checked_axis(-1, rank_of(input(import, COSINES)))], pairs, "the last axis of the cosines");
  Value *result = rotated(builder, x, input(import, COSINES), input(import, SINES), optional_input(import, POSITIONS),
                          int_attribute(import, "interleaved", 0));
  return rank_of(input(import, X)) == ATTENTION_RANK ? result : merge_heads(builder, result);
}

// ---- LinearAttention: each head keeps a matrix that maps keys to values.

enum { MEMORY = VALUE + 1, DECAY, RATE, LINEAR_OPERANDS };

static Value *remember_token(Builder *builder, const void *context, Value **carried, Value *time) {
  Value *token[LINEAR_OPERANDS] = {0};
  for (int i = 0; i < LINEAR_OPERANDS; i++) {
    if (carried[i] && i != MEMORY) token[i] = gather(builder, carried[i], unsqueeze(builder, time, AXES(0)), TOKENS);
  }
  Axes as_column = AXES(0, 1, 3, 2);
  Value *memory = carried[MEMORY];
  if (token[DECAY]) memory = binary(builder, OP_MUL, memory, transpose(builder, token[DECAY], as_column));
  Value *written = token[VALUE];
  if (token[RATE]) {
    Value *surprise = binary(builder, OP_SUB, written, binary(builder, OP_MATMUL, token[KEY], memory));
    written = binary(builder, OP_MUL, surprise, token[RATE]);
  }
  carried[MEMORY] =
      binary(builder, OP_ADD, memory, binary(builder, OP_MUL, transpose(builder, token[KEY], as_column), written));
  return squeeze(builder, grouped_product(builder, token[QUERY], carried[MEMORY], false), AXES(TOKENS));
}

static Value *zeros_with_sizes(Builder *builder, const Value *model, Values sizes) {
  return expand(builder, scalar_like(builder, model, 0), concat(builder, sizes, 0));
}

static Value *read_linear_attention(Import *import) {
  enum { GATED = 1, DELTA = 2 };
  static const char *const rules[] = {"linear", "gated", "delta", "gated_delta", NULL};
  Builder *builder = import->builder;
  ignore_attribute(import, "chunk_size"); // a hint about speed
  int rule = choice_attribute(import, "update_rule", rules, GATED | DELTA);
  int32_t heads = head_count(import, "kv_num_heads");
  Value *query = scaled_query(import, split_heads(builder, input(import, QUERY), head_count(import, "q_num_heads")));
  Value *key = split_heads(builder, widened(builder, input(import, KEY)), heads);
  Value *value = split_heads(builder, widened(builder, input(import, VALUE)), heads);
  Value *past = optional_input(import, MEMORY);
  Value *width = size_of(builder, value, FEATURES);
  Value *blank = zeros_with_sizes(builder, key, VALUES(sizes_of(builder, key, AXES(BATCH, HEADS, FEATURES)), width));
  require(!past || shapes_compatible(&past->type, &blank->type), "the past state does not fit the keys and values");

  Value *carried[LINEAR_OPERANDS] = {query, key, value, past ? widened(builder, past) : blank};
  if (rule & GATED)
    carried[DECAY] = unary(builder, OP_EXP, split_heads(builder, widened(builder, input(import, DECAY)), heads));
  if (rule & DELTA)
    carried[RATE] =
        unsqueeze(builder, transpose(builder, widened(builder, input(import, RATE)), AXES(0, 2, 1)), AXES(FEATURES));
  Steps steps = {size_of(builder, query, TOKENS),
                 {carried, LINEAR_OPERANDS},
                 remember_token,
                 .output_model =
                     zeros_with_sizes(builder, query, VALUES(sizes_of(builder, query, AXES(BATCH, HEADS)), width))};
  Value *result = merge_heads(builder, transpose(builder, run_steps(builder, &steps), AXES(1, 2, 0, 3)));
  DType dtype = input(import, QUERY)->type.dtype;
  return build_tuple(
      builder, VALUES(cast(builder, result, dtype), cast(builder, carried[MEMORY], past ? past->type.dtype : dtype)));
}

// ---- CausalConvWithState, over [batch, channels, time]

static Value *read_causal_conv(Import *import) {
  enum { X, FILTER, BIAS, PAST, TIME = 2 };
  static const char *const activations[] = {"none", "silu", "swish", NULL};
  Builder *builder = import->builder;
  Value *x = input(import, X);
  Value *filter = input(import, FILTER);
  require_rank(import->arena, &filter->type, 3, "the filter");
  require(type_is_static(&filter->type), "the shape of the filter is not known");
  int64_t kept = filter->type.dims[TIME].constant - 1;
  Value *past = optional_input(import, PAST);
  if (!past) past = zeros_with_sizes(builder, x, VALUES(sizes_of(builder, x, AXES(0, 1)), INTEGERS_OF(builder, kept)));
  require_size(past->type.dims[checked_axis(TIME, rank_of(past))], dim_of(kept), "the last axis of the past state");
  Value *whole = kept ? concat(builder, VALUES(past, x), TIME) : x;

  Value *bias = optional_input(import, BIAS) ? widened(builder, input(import, BIAS)) : NULL;
  Value *result = build(builder, OP_CONV, ATTRIBUTES(.groups = checked_int32(filter->type.dims[0].constant)),
                        VALUES(widened(builder, whole), widened(builder, filter), bias));
  if (choice_attribute(import, "activation", activations, 0)) result = unary(builder, OP_SILU, result);
  Value *present = slice(builder, whole, TIME, kept ? -kept : INT64_MAX, INT64_MAX);
  return build_tuple(builder, VALUES(cast(builder, result, x->type.dtype), present));
}

const OperatorReader onnx_attention_readers[] = {
    {"Attention", read_attention, .is_composite = true},
    {"RotaryEmbedding", read_rotary_embedding, .is_composite = true},
    {"LinearAttention", read_linear_attention, .is_composite = true},
    {"CausalConvWithState", read_causal_conv, .is_composite = true},
    {"ai.onnx.preview.FlexAttention", read_flex_attention},
    {0},
};
