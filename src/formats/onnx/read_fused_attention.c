// The attention operators that onnxruntime's optimiser and model builder leave.
#include <math.h>

#include "base/numbers.h"
#include "formats/onnx/attention.h"
#include "ops/interpolation.h"
#include "recipes/slices.h"

enum { PARTS = VALUE + 1 };

static void refuse_option(Import *import, const char *name) {
  require_supported(!int_attribute(import, name, 0), "'%s' is not supported", name);
}

static void refuse_inputs_from(const Import *import, int first) {
  for (int i = first; i < import->inputs.count; i++)
    require_supported(!import->inputs.at[i], "input %d is not supported", i);
}

// A vector lists where each sequence ends, and may go on to list where each starts.
static Value *is_within_bounds(Builder *builder, Value *scores, Value *bounds) {
  if (dim_equal(bounds->type.dims[0], scores->type.dims[BATCH])) return is_within_length(builder, scores, bounds);
  Value *batch = size_of(builder, scores, BATCH);
  Value *missing = binary(builder, OP_SUB, with_number(builder, OP_MUL, batch, 2), size_of(builder, bounds, 0));
  Value *both = concat(builder, VALUES(bounds, expand(builder, scalar_like(builder, bounds, 0), missing)), 0);
  both = reshape_by_sizes(builder, both, VALUES(INTEGERS_OF(builder, 2), batch));
  Value *is_early = is_within_length(builder, scores, take(builder, both, 0, 1));
  return binary(builder, OP_AND, is_within_length(builder, scores, take(builder, both, 0, 0)),
                unary(builder, OP_NOT, is_early));
}

static Value *is_attended(Builder *builder, Value *scores, Value *mask) {
  if (rank_of(mask) == 1) return is_within_bounds(builder, scores, mask);
  require_supported(rank_of(mask) == 2 || rank_of(mask) == 3, "a mask of rank %d is not supported", rank_of(mask));
  return unsqueeze(builder, with_number(builder, OP_GREATER, mask, 0),
                   rank_of(mask) == 2 ? AXES(HEADS, TOKENS) : AXES(HEADS));
}

typedef struct {
  Value *parts[PARTS];
  Value *past_key, *past_value, *mask, *bias; // each may be NULL
} Operands;

enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };

static Values attend(Import *import, const Operands *operands) {
  Builder *builder = import->builder;
  Value *key = after_past(builder, operands->past_key, operands->parts[KEY]);
  Value *value = after_past(builder, operands->past_value, operands->parts[VALUE]);
  Value *scores = attention_scores(import, operands->parts[QUERY], key);
  if (operands->bias) scores = binary(builder, OP_ADD, scores, widened(builder, operands->bias));
  float penalty = float_attribute(import, "mask_filter_value", -10000);
  if (operands->mask) scores = masked(builder, scores, is_attended(builder, scores, operands->mask), penalty);
  if (int_attribute(import, "unidirectional", 0))
    scores =
        masked(builder, scores, is_not_ahead(builder, scores, past_length(builder, operands->past_key)), -INFINITY);
  Value *result = merge_heads(builder, weighted_values(builder, softmax_over_keys(builder, scores), value));
  DType dtype = key->type.dtype;
  return values_copy(import->arena, VALUES(cast(builder, result, dtype), key, value, cast(builder, scores, dtype)));
}

// ---- Attention and QAttention. One product gives the query, the key and the value; one tensor holds both pasts.

static Value *attend_to_projection(Import *import, Value *projected, Value *mask, Value *past, Value *bias) {
  Builder *builder = import->builder;
  refuse_option(import, "do_rotary");
  refuse_option(import, "past_present_share_buffer");
  ignore_attribute(import, "rotary_embedding_dim");
  Value *widths = ints_attribute(import, "qkv_hidden_sizes");
  Values parts = widths ? split_by_sizes(builder, projected, -1, widths, PARTS)->members
                        : split_evenly(builder, projected, -1, PARTS);
  Operands operands = {.mask = mask, .bias = bias};
  for (int i = 0; i < PARTS; i++)
    operands.parts[i] = split_heads(builder, parts.at[i], head_count(import, "num_heads"));
  if (past) {
    operands.past_key = take(builder, past, 0, 0);
    operands.past_value = take(builder, past, 0, 1);
  }
  Values outputs = attend(import, &operands);
  if (import->output_count < 2) return outputs.at[RESULT];
  Value *present = stack(builder, VALUES(outputs.at[PRESENT_KEY], outputs.at[PRESENT_VALUE]), 0);
  return build_tuple(builder, VALUES(outputs.at[RESULT], present));
}

static Value *read_projected_attention(Import *import) {
  enum { X, WEIGHT, BIAS, MASK, PAST, SCORE_BIAS, UNSUPPORTED };
  refuse_inputs_from(import, UNSUPPORTED);
  Value *projected = build(import->builder, OP_MATMUL, NULL,
                           VALUES(input(import, X), input(import, WEIGHT), optional_input(import, BIAS)));
  return attend_to_projection(import, projected, optional_input(import, MASK), optional_input(import, PAST),
                              optional_input(import, SCORE_BIAS));
}

static Value *centered_codes(Import *import, int index, int zero_point_index) {
  Builder *builder = import->builder;
  Value *codes = widened(builder, input(import, index));
  Value *zero_point = optional_input(import, zero_point_index);
  return zero_point ? binary(builder, OP_SUB, codes, widened(builder, zero_point)) : codes;
}

static Value *read_quantized_attention(Import *import) {
  enum { X, WEIGHT, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO_POINT, WEIGHT_ZERO_POINT, PAST };
  Builder *builder = import->builder;
  Value *sums = binary(builder, OP_MATMUL, centered_codes(import, X, X_ZERO_POINT),
                       centered_codes(import, WEIGHT, WEIGHT_ZERO_POINT));
  Value *scale =
      binary(builder, OP_MUL, widened(builder, input(import, X_SCALE)), widened(builder, input(import, WEIGHT_SCALE)));
  Value *bias = input(import, BIAS);
  Value *projected =
      binary(builder, OP_ADD, cast(builder, binary(builder, OP_MUL, sums, scale), bias->type.dtype), bias);
  return attend_to_projection(import, projected, optional_input(import, MASK), optional_input(import, PAST), NULL);
}

// ---- MultiHeadAttention

// The query, the key or the value, taken out of a packed [batch, tokens, heads, parts, features] if need be.
static Value *unpacked_part(Import *import, int part) {
  enum { PACKED_RANK = 5, PACKED_AXIS = 3 };
  Builder *builder = import->builder;
  for (int holder = QUERY; holder <= KEY && holder <= part; holder++) {
    if (rank_of(input(import, holder)) != PACKED_RANK) continue;
    Value *heads = take(builder, input(import, holder), PACKED_AXIS, part - holder);
    return merge_heads(builder, transpose(builder, heads, AXES(0, 2, 1, 3)));
  }
  return input(import, part);
}

// A key and a value that come with their heads apart already have their bias.
static Value *read_multi_head_attention(Import *import) {
  enum { BIAS = PARTS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, UNSUPPORTED };
  Builder *builder = import->builder;
  refuse_inputs_from(import, UNSUPPORTED);
  Operands operands = {.past_key = optional_input(import, PAST_KEY),
                       .past_value = optional_input(import, PAST_VALUE),
                       .mask = optional_input(import, MASK),
                       .bias = optional_input(import, SCORE_BIAS)};
  for (int i = 0; i < PARTS; i++) {
    Value *part = operands.parts[i] = unpacked_part(import, i);
    if (rank_of(part) == ATTENTION_RANK) continue;
    if (optional_input(import, BIAS)) {
      Value *width = size_of(builder, part, -1);
      Value *start = with_number(builder, OP_MUL, size_of(builder, unpacked_part(import, QUERY), -1), i);
      Value *bias = slice_between(builder, input(import, BIAS), 0, start, binary(builder, OP_ADD, start, width));
      part = binary(builder, OP_ADD, part, bias);
    }
    operands.parts[i] = split_heads(builder, part, head_count(import, "num_heads"));
  }
  return build_tuple(builder, attend(import, &operands));
}

// ---- RotaryEmbedding

// [sequences, tokens], from the position of each sequence's first token.
static Value *positions_from(Builder *builder, Value *starts, Value *x) {
  Value *column = reshape(builder, cast(builder, starts, DTYPE_INT64), INTEGERS_OF(builder, -1, 1));
  return binary(builder, OP_ADD, column, positions_along(builder, x, TOKENS));
}

static Value *read_fused_rotary_embedding(Import *import) {
  enum { X, POSITIONS, COSINES, SINES };
  Builder *builder = import->builder;
  refuse_option(import, "is_packed_batching");
  ignore_attribute(import, "scale"); // onnxruntime makes no use of it
  Value *x = input(import, X);
  Value *tables[] = {input(import, COSINES), input(import, SINES)};
  require_rank(import->arena, &tables[0]->type, 2, "the table of cosines");
  int32_t width = checked_int32(int_attribute(import, "rotary_embedding_dim", 0));
  int64_t heads = int_attribute(import, "num_heads", 0);
  if (rank_of(x) != ATTENTION_RANK) {
    Dim all = x->type.dims[checked_axis(-1, rank_of(x))];
    Dim pairs = tables[0]->type.dims[1];
    if (!width && dim_is_known(all) && dim_is_known(pairs) && pairs.constant > 0)
      heads = all.constant / pairs.constant / 2;
    x = split_heads(builder, x, heads);
  }
  for (int i = 0; width && i < COUNT_OF(tables); i++) tables[i] = slice(builder, tables[i], 1, 0, width / 2);
  Value *positions = input(import, POSITIONS);
  if (rank_of(positions) < 2) positions = positions_from(builder, positions, x);
  Value *result = rotated(builder, x, tables[0], tables[1], positions, int_attribute(import, "interleaved", 0));
  return rank_of(input(import, X)) == ATTENTION_RANK ? result : merge_heads(builder, result);
}

// ---- GroupQueryAttention. The sequences of a batch may have different lengths, so each has its own `starts`.

enum {
  GROUP_PAST_KEY = PARTS,
  GROUP_PAST_VALUE,
  GROUP_LAST_POSITIONS,
  GROUP_TOTAL_LENGTH,
  GROUP_COSINES,
  GROUP_SINES,
  GROUP_POSITIONS,
  GROUP_SCORE_BIAS,
  GROUP_SINKS,
  GROUP_UNSUPPORTED,
};

static Values group_parts(Import *import) {
  Builder *builder = import->builder;
  int64_t shared = head_count(import, "kv_num_heads");
  int64_t heads[PARTS] = {head_count(import, "num_heads"), shared, shared};
  Value *packed =
      optional_input(import, KEY) ? NULL : split_heads(builder, input(import, QUERY), heads[QUERY] + 2 * shared);
  Values parts = values_new(import->arena, PARTS);
  for (int64_t i = 0, first = 0; i < PARTS; first += heads[i++]) {
    parts.at[i] = packed ? slice(builder, packed, HEADS, first, first + heads[i])
                         : split_heads(builder, input(import, (int)i), heads[i]);
  }
  return parts;
}

// Each sequence's past, then its new tokens, then zeros. A cache that is longer than needed keeps its length.
static Value *updated_cache(Import *import, Value *past, Value *x, Value *starts) {
  Builder *builder = import->builder;
  if (!past) return x;
  Value *room = size_of(builder, past, TOKENS);
  Value *total =
      reshape(builder, cast(builder, input(import, GROUP_TOTAL_LENGTH), DTYPE_INT64), INTEGERS_OF(builder, 1));
  Value *places = count_up_to(builder, binary(builder, OP_MAX, total, room));
  Value *first_new = along_axis(builder, binary(builder, OP_MIN, starts, room), BATCH, TOKENS + 1);
  Value *among_new = binary(builder, OP_MIN, binary(builder, OP_SUB, places, first_new), size_of(builder, x, TOKENS));
  Value *sources =
      where(builder, binary(builder, OP_LESS, places, first_new), places, binary(builder, OP_ADD, among_new, room));
  sources = expand(builder, sources,
                   concat(builder, VALUES(sizes_of(builder, x, AXES(BATCH, HEADS)), shape_of(builder, places)), 0));
  Value *blank = expand(builder, scalar_like(builder, x, 0), shape_of(builder, slice(builder, x, TOKENS, 0, 1)));
  return build(builder, OP_GATHER, ATTRIBUTES(.axis = TOKENS, .batch_dims = TOKENS),
               VALUES(concat(builder, VALUES(past, x, blank), TOKENS), sources));
}

static Value *is_visible(Import *import, Value *scores, Value *starts, Value *lengths) {
  Builder *builder = import->builder;
  int32_t window = checked_int32(int_attribute(import, "local_window_size", -1));
  if (!int_attribute(import, "causal", 1)) return is_within_length(builder, scores, lengths);
  Value *start = along_axis(builder, starts, BATCH, ATTENTION_RANK);
  if (window < 0) return is_not_ahead(builder, scores, start);
  Value *leads = key_leads(builder, scores, start);
  return is_between(builder, leads, scalar_like(builder, leads, 1 - window), scalar_like(builder, leads, 0));
}

// A sink is one more score for each head, that takes a share and has no value.
static Value *softmax_with_sinks(Import *import, Value *scores) {
  Builder *builder = import->builder;
  Value *sinks = optional_input(import, GROUP_SINKS);
  if (int_attribute(import, "smooth_softmax", 0) != 1 && !sinks) return softmax_over_keys(builder, scores);
  sinks = sinks ? along_axis(builder, widened(builder, sinks), HEADS, ATTENTION_RANK) : scalar_like(builder, scores, 0);
  sinks = expand(
      builder, sinks,
      concat(builder, VALUES(sizes_of(builder, scores, AXES(BATCH, HEADS, TOKENS)), INTEGERS_OF(builder, 1)), 0));
  return slice(builder, softmax_over_keys(builder, concat(builder, VALUES(sinks, scores), FEATURES)), FEATURES, 1,
               INT64_MAX);
}

static Value *read_group_query_attention(Import *import) {
  static const char *const unquantized[] = {"NONE", NULL};
  Builder *builder = import->builder;
  refuse_inputs_from(import, GROUP_UNSUPPORTED);
  refuse_option(import, "sliding_window_cache");
  refuse_option(import, "qk_output");
  choice_attribute(import, "k_quant_type", unquantized, 0);
  choice_attribute(import, "v_quant_type", unquantized, 0);
  ignore_attribute(import, "kv_cache_bit_width"); // these two concern inputs that are refused
  ignore_attribute(import, "qk_norm_epsilon");
  Values parts = group_parts(import);
  Value *query = parts.at[QUERY];
  Value *lengths =
      reshape(builder, cast(builder, input(import, GROUP_LAST_POSITIONS), DTYPE_INT64), size_of(builder, query, BATCH));
  lengths = with_number(builder, OP_ADD, lengths, 1);
  Value *starts = with_number(builder, OP_MAX, binary(builder, OP_SUB, lengths, size_of(builder, query, TOKENS)), 0);

  bool is_interleaved = int_attribute(import, "rotary_interleaved", 0);
  if (int_attribute(import, "do_rotary", 0)) {
    Value *positions = optional_input(import, GROUP_POSITIONS);
    if (!positions) positions = positions_from(builder, starts, query);
    for (int i = QUERY; i <= KEY; i++)
      parts.at[i] = rotated(builder, parts.at[i], input(import, GROUP_COSINES), input(import, GROUP_SINES), positions,
                            is_interleaved);
  }
  Value *key = updated_cache(import, optional_input(import, GROUP_PAST_KEY), parts.at[KEY], starts);
  Value *value = updated_cache(import, optional_input(import, GROUP_PAST_VALUE), parts.at[VALUE], starts);
  Value *scores = soft_capped(import, attention_scores(import, parts.at[QUERY], key));
  Value *bias = optional_input(import, GROUP_SCORE_BIAS);
  if (bias) scores = binary(builder, OP_ADD, scores, padded_to_keys(builder, widened(builder, bias), scores, 0));
  scores = masked(builder, scores, is_visible(import, scores, starts, lengths), -INFINITY);
  Value *result = merge_heads(builder, weighted_values(builder, softmax_with_sinks(import, scores), value));
  return build_tuple(builder, VALUES(cast(builder, result, query->type.dtype), key, value));
}

const OperatorReader onnx_fused_attention_readers[] = {
    {"com.microsoft.Attention", read_projected_attention, .is_composite = true},
    {"com.microsoft.QAttention", read_quantized_attention, .is_composite = true},
    {"com.microsoft.MultiHeadAttention", read_multi_head_attention, .is_composite = true},
    {"com.microsoft.GroupQueryAttention", read_group_query_attention, .is_composite = true},
    {"com.microsoft.RotaryEmbedding", read_fused_rotary_embedding, .is_composite = true},
    {0},
};
