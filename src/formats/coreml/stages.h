// What the files of the model level have in common.
#pragma once

#include "formats/coreml/coreml.h"
#include "formats/inspector.h"

// The keys of the metadata that stands in for what a description cannot say.
#define COREML_STATES_KEY "nnferry.states" // the names of the inputs that are states, with spaces between
#define COREML_LABELS_KEY "labels"
#define COREML_VERSION_KEY "model_version"

// The fields that a ModelDescription and a FunctionDescription both have.
typedef struct {
  int input, output, state, label_name, scores_name;
} SignatureFields;

SignatureFields signature_fields(const Message *signature);

// ---- features.c

// DTYPE_UNKNOWN for a number that is none of ArrayDataType's.
DType array_dtype(int64_t data_type);
// 0 if Core ML has no array of the type.
int array_data_type(DType dtype);

Features list_features(Arena *arena, const Message *signature, int field);
// The rank is unknown for an array without a shape. A dictionary is a map.
Type feature_type(Arena *arena, const Feature *feature);
PortNote declared_note(Arena *arena, const Message *description, bool is_input);
// The feature's value in the declared element type and, where it has as many elements, in the declared shape.
Value *as_declared(Builder *builder, const Feature *feature);

// ---- classifier.c

// A constant of the StringVector in this field, or else of the Int64Vector in the one after it.
Value *read_label_list(Arena *arena, const Message *message, int strings_field);
// Gives the outputs that the description names the label and the scores.
void give_classes(Stage *stage, Value *scores, Value *labels);

// ---- Stages that are not networks. Each gives the outputs their values.

typedef struct {
  int field; // of Model
  void (*read)(Stage *stage, const Message *body);
} StageReader;

// Both end with a row of zeros.
extern const StageReader coreml_preparation_readers[], coreml_predictor_readers[];

void give_sole_output(Stage *stage, Value *value);
// A constant vector of a repeated field of numbers or strings. Reals become float64, and integers int64.
Value *read_vector(Arena *arena, const Message *message, int field);

// ---- read_model.c

// The field of a Model that holds its body; 0 if none does.
int body_field(const Message *message);
// Why a body of this kind can never be read; NULL if it can.
const char *stage_gap(int field);

// ---- network/

void read_network(Stage *stage, const Message *body);
// Whether the body is a network whose arrays have an axis for a sequence and one for a batch, which they do not
// declare.
bool has_hidden_axes(const Message *body);
bool is_network(const Message *body);

Target network_target(Arena *arena, const Entry *entry, const WriteOptions *options);
Message *draft_network(Arena *arena, const Model *model, const WriteOptions *options);
void write_network(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);

// For the inspector.
void describe_layer(Arena *arena, const FileNode *node, NodeDetails *details);
void check_network(const Message *model, const Message *body, Findings *findings);
void list_layers(Arena *arena, OperatorSupports *supports);
