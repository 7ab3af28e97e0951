// A classifier's choice of a label. It stays one node, so that a format that has classifiers finds it again.
#pragma once

#include "ir/model.h"
#include "ops/compose.h"

// A tuple of the best label, a scalar, and the scores as a float64 vector. `labels` is a constant vector; the scores
// may have any shape with as many elements.
Value *classification(Builder *builder, Value *scores, Value *labels);
// Its inputs are the scores and the labels, and its outputs those two results. The node may be NULL.
bool is_classification(const Node *node);
// The classification whose results are outputs of the entry point and nothing else; NULL if there is none.
const Node *entry_classification(const Entry *entry);

// Makes a classifier of the entry point: the one output with a score for each label becomes the scores, and the label
// follows the others. One that is a classifier already gets these labels instead of its own.
void add_classification(Arena *arena, Entry *entry, const char *const *labels, int count, Texts *changes);
