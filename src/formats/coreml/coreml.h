// The level of a Core ML model that NeuralNetwork and ML Program share: its description, stages and classifier.
#pragma once

#include "formats/shared.h"

#define SCHEMA_FILE "coreml.def"
#define SCHEMA_UNUSED CML_UNUSED
#include "wire/schema_ids.h"

extern const SchemaRow coreml_schema[];

// ---- Reading

typedef struct {
  const char *name;
  const Message *type; // a FeatureType
  Value *value;
} Feature;

typedef LIST(Feature) Features;

// A body on its way into a graph: that of a file, of a stage of a pipeline, or of one function of a program.
// Inputs and states come with values of their declared types; an image is float32 [1,C,H,W]. The body's reader gives
// each output a value and each state its next one, in any numeric type: the model level casts them to the declared one.
typedef struct {
  Builder *builder;
  const Source *source;
  Model *model;
  Map *operator_index;      // for count_operator()
  const Message *message;   // a Model
  const Message *signature; // a ModelDescription or a FunctionDescription
  const char *function;     // "main", unless the description lists functions
  Features inputs, outputs, states;
} Stage;

// Reads the bytes of a Model message into one entry point for each function. Model.native becomes the message.
void coreml_read(Arena *arena, const Source *source, Slice bytes, Model *model);

// In program/.
void read_program(Stage *stage, const Message *program);

// A tuple of the best label, a scalar, and the scores, a float64 vector that stands for the dictionary.
// `labels` is a constant vector of strings or int64; the scores may have any shape with as many elements.
Value *classify(Stage *stage, Value *scores, Value *labels);

// ---- Writing

// Whether the node is one that classify() has built. Its inputs are the scores and the labels, and its outputs those
// two results, which only the entry point's outputs use. A target accepts it, and its writer writes a classifier.
bool is_classification(const Node *node);

// A Model with the description of these legalised entry points, and the lowest version that the description needs.
// It lists functions unless there is one entry point; then the body calls that function "main".
Message *new_coreml_model(Arena *arena, const Model *model, Texts *changes);
void raise_version(Message *file, int version);
