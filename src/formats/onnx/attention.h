// The parts that attention operators are made of. Unless said otherwise, tensors are [batch, heads, tokens, features].
#pragma once

#include "formats/onnx/reader.h"
#include "recipes/precision.h"

enum { BATCH, HEADS, TOKENS, FEATURES, ATTENTION_RANK };
enum { QUERY, KEY, VALUE };

int32_t head_count(Import *import, const char *name);
// From and to [batch, tokens, heads * features].
Value *split_heads(Builder *builder, Value *x, int64_t heads);
Value *merge_heads(Builder *builder, Value *x);
// The tokens of `past`, which may be NULL, and then those of x.
Value *after_past(Builder *builder, Value *past, Value *x);
Value *past_length(Builder *builder, Value *past);

// [batch, heads, queries, keys] in the widened type, with the node's `scale`. Several query heads may share a key head.
Value *attention_scores(Import *import, Value *query, Value *key);
// With the node's `softcap`.
Value *soft_capped(Import *import, Value *scores);
// Adds the penalty where the mask is false.
Value *masked(Builder *builder, Value *scores, Value *mask, double penalty);
// How far each key lies ahead of each query, when the first query is at the int64 position `start`.
Value *key_leads(Builder *builder, Value *scores, Value *start);
// The causal mask.
Value *is_not_ahead(Builder *builder, Value *scores, Value *start);
// Whether each key comes before its sequence's entry in `lengths`: [batch, 1, 1, keys].
Value *is_within_length(Builder *builder, Value *scores, Value *lengths);
// Makes the last axis of x as long as that of the scores.
Value *padded_to_keys(Builder *builder, Value *x, Value *scores, double filling);
Value *softmax_over_keys(Builder *builder, Value *scores);
// In the type of the shares.
Value *weighted_values(Builder *builder, Value *shares, Value *value);

// Turns the first pairs of features by angles whose cosines and sines are [batch, tokens, pairs], or with `positions`
// [batch, tokens] are those rows of two tables.
Value *rotated(Builder *builder, Value *x, Value *cosines, Value *sines, Value *positions, bool is_interleaved);
