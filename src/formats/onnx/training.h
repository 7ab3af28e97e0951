// TrainingInfoProto.
#pragma once

#include "formats/onnx/native.h"
#include "ir/training.h"

// The name of an algorithm that nnferry has written, and the start of the names in it. Beside what any runtime needs,
// it has an initialiser for each setting, with the value, whether a range follows, and the allowed numbers.
#define OWN_ALGORITHM "nnferry.training"
#define OWN_NAME(name) OWN_ALGORITHM "." name

// The numbers in OWN_NAME("choices").
enum { CHOICE_OF_LOSS, CHOICE_OF_OPTIMIZER, CHOICE_OF_SHUFFLING, CHOICE_OF_PROBABILITIES, CHOICE_COUNT };

// NULL if the graph has none of that name. `indexes` starts empty, and remembers each graph that is searched.
Message *find_initializer(Map *indexes, const Message *graph, Slice name);

// The hooks of the Format.
const void *onnx_with_weights(Arena *arena, const Model *model, Values old, Values replacements);
const void *onnx_with_training(Arena *arena, const Model *model);
