// The level of a Core ML model that NeuralNetwork and ML Program share: its description, stages and classifier.
#pragma once

#include "formats/shared.h"
#include "recipes/classification.h"

#define SCHEMA_FILE "coreml.def"
#define SCHEMA_UNUSED CML_UNUSED
#include "wire/schema_ids.h"

extern const SchemaRow coreml_schema[];
extern const Inspector coreml_inspector;

enum { COREML_MAX_RANK = 5 };
#define COREML_CAVEAT "Core ML results are checked by nnferry's engine, not on Apple hardware"

// A weight's numbers as a constant, whatever it is stored as.
Value *decoded_weight(Arena *arena, const Value *weight);

// The field of a `oneof` that is set, among these; 0 if none is.
int chosen_field(const Message *message, int first, int last);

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
  Entry *entry; // for its notes
  Map *scope;   // of the pipeline around it: from each name so far to its Value. NULL if there is none.
} Stage;

// Reads a Model file, or a package, into one entry point for each function. Model.native becomes the message.
void coreml_read(Arena *arena, const Source *source, Model *model);

// In program/. The bytes of the Model message are the source's own, unless that is a package's manifest.
Slice coreml_model_bytes(Arena *arena, const Source *source);
void read_program(Stage *stage, const Message *program);

// A classification() of strings or int64, whose labels become the model's. Its scores stand for the dictionary. A
// target accepts the entry_classification(), and its writer then writes a classifier.
Value *classify(Stage *stage, Value *scores, Value *labels);

// ---- Writing

// The hooks of a Format.
const char *coreml_legal_name(Arena *arena, const char *name);
Type coreml_port_type(const Type *own);

// A Model with the description of these legalised entry points, and the lowest version that the description needs.
// It lists functions unless there is one entry point; then the body calls that function "main". The states are Core
// ML's own if it may have them and they all can be; else they follow the inputs and the outputs.
Message *new_coreml_model(Arena *arena, const Model *model, bool may_have_states, Texts *changes);
void raise_version(Message *file, int version);
// Protobuf refuses a whole file for one string that is not UTF-8, so what is not becomes U+FFFD.
void put_valid_text(Message *message, int field, Slice text);
// The message of a model that has been read. Fails if it refers to a weight file.
Message *self_contained_copy(Arena *arena, const Model *model);
