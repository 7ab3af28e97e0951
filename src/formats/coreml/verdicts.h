// The limits that a NeuralNetwork and an ML Program have in common.
#pragma once

#include "formats/coreml/coreml.h"
#include "formats/coreml/profiles.h"

typedef struct {
  Arena *arena;
  bool is_classifier;           // so the judge accepts a classification
  const TargetProfile *profile; // may be NULL
} TargetContext;

Target coreml_target(Arena *arena, const Entry *entry, const WriteOptions *options,
                     Verdict (*judge)(const Target *target, const Node *node));

extern const Verdict no_coreml_form, no_coreml_resize;

// Ranks, and empty results.
Verdict judge_coreml_tensors(const Node *node);
Verdict judge_coreml_window(const Node *node);
// A bias has to be a weight, and a part of a layer that `can_hold` one.
Verdict judge_coreml_bias(const Node *node, bool can_hold);
Verdict judge_coreml_cell(const Node *node);
Verdict judge_coreml_pad(Arena *arena, const Node *node);
// For an operator that has no verdict of its own.
Verdict judge_coreml_form(const Node *node);

// Accepts a resize of the last two axes.
Verdict judge_resized_axes(const Node *node);
// Gives the two factors if its sizes grow by whole ones.
bool has_whole_scales(Arena *arena, const Node *node, int32_t *factors);
// Whether the test holds for any element of a constant, of one of these integer types, that the node computes with.
bool has_constant_where(Arena *arena, const Node *node, unsigned types, bool (*test)(int64_t number));
// Whether nothing in a division of integers is negative, as in shape arithmetic, so that it may round down.
bool divides_sizes(Arena *arena, const Node *node);
