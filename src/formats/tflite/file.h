// TFLite and Circle as files. The reader and the writer see one schema, with the rows of both dialects; a tree is
// translated as it is loaded and saved.
#pragma once

#include "formats/inspector.h"
#include "formats/tflite/tflite.h"

typedef enum { DIALECT_TFLITE, DIALECT_CIRCLE } Dialect;
typedef enum { FORM_BINARY, FORM_JSON } Form;

enum { SCHEMA_VERSION = 3 };

#define BCQ_GAP "no public kernel or document is known that gives the order of its bits"

// Model.native
typedef struct {
  const Message *message; // a Model, as tflite_load() gives it
  Source source;
} SourceFile;

// ---- file.c

const SchemaRow *dialect_schema(Arena *arena, Dialect dialect);
// The JSON form does not say its dialect. It counts as TFLite, and may have the names of either.
Dialect dialect_of(Slice bytes);
bool is_json_model(Slice bytes);

// The tree as the file has it.
const Message *tflite_parse(Arena *arena, const Source *source);
// The tree under tflite_schema, with the bytes that lie after the FlatBuffer in their tables.
Message *tflite_load(Arena *arena, const Source *source);
// Takes such a tree.
void tflite_save(const Message *file, Dialect dialect, const WriteOptions *options, OutputFile *output);

// ---- tables.c

Slice buffer_bytes(const Message *file, int64_t index);
// Returns the new buffer's index.
int add_buffer(Message *file, Slice bytes);
// What the tensor has stored, in its buffer or in a file beside the model.
Slice stored_bytes(Arena *arena, const Source *source, const Message *file, const Message *tensor);

// One is made up for a tensor that has none.
const char *name_of_tensor(Arena *arena, const Message *subgraph, int tensor);
// The quantisation of a tensor, which may be NULL. A number that is absent reads as 0.
static inline const Message *quantization_of(const Message *tensor) {
  return get_message(tensor, TFL_TENSOR__QUANTIZATION);
}
static inline int scale_count(const Message *tensor) {
  return field_count(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__SCALE);
}
static inline double first_scale(const Message *tensor) {
  return get_real(quantization_of(tensor), TFL_QUANTIZATION_PARAMETERS__SCALE);
}

// `side` is the field of its inputs, outputs or intermediates. NULL if it has no such tensor.
const Message *operator_tensor(const Message *subgraph, const Message *op, int side, int index);
// The options may be NULL, or lack the field.
double option_or_zero(const Message *options, const char *name);
const Message *operator_code(const Message *file, const Message *op);
int builtin_of(const Message *code);
const char *builtin_name(Arena *arena, const Message *code);

// ---- copy.c: see Format

bool tflite_can_copy(Arena *arena, const Model *model);
bool circle_can_copy(Arena *arena, const Model *model);
const char *tflite_obstacle(Arena *arena, const Model *model, const WriteOptions *options);
const char *circle_obstacle(Arena *arena, const Model *model, const WriteOptions *options);
void tflite_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
void circle_copy(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);

// ---- metadata.c

void read_metadata(Arena *arena, const Source *source, const Message *file, Model *model);
// Notes how TFLite Metadata says to normalise each input, if the model has one entry point.
void read_preprocessing(Arena *arena, const Message *file, Model *model);
// NULL if the file has no such metadata.
const Message *find_metadata(const Message *file, const char *name);
void put_metadata(Message *file, const Model *model);
// Appends the files that belong to the metadata.
void write_attachments(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);

// ---- target_dialects.c, write_model.c, check.c, inspect.c

// tflite_target(), and what the dialect has beyond the builtins that it covers.
Target tflite_dialect_target(Arena *arena, const Entry *entry, const WriteOptions *options);
Target circle_target(Arena *arena, const Entry *entry, const WriteOptions *options);
void circle_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
void tflite_check(const Source *source, const Message *file, const Model *model, Findings *findings);
extern const Inspector tflite_inspector, circle_inspector;
