// What the ONNX reader and writer share.
#pragma once

#include "formats/shared.h"

#define SCHEMA_FILE "onnx.def"
#define SCHEMA_UNUSED ONNX_UNUSED_ROW
#include "wire/schema_ids.h"

#define ONNX_ATTRIBUTE_TYPE(name) ONNX_ATTRIBUTE_ATTRIBUTE_TYPE__##name

extern const SchemaRow onnx_schema[];

enum { OLDEST_WRITTEN_OPSET = 11, DEFAULT_OPSET = 17, NEWEST_OPSET = 27 };

#define TRAINING_DOMAIN "ai.onnx.preview.training"

// Metadata that nnferry writes and reads back.
#define STATE_COUNT_KEY "nnferry.state_count" // so many of the last inputs and outputs are state
#define LABELS_KEY "labels"

// ---- types.c

// Fails on a type that the IR does not have.
DType dtype_from_onnx(int64_t code);
int dtype_to_onnx(DType dtype);
// The first opset that has the type.
int opset_for_type(const Type *type);

// Together they fill a TensorProto, but for its name.
void put_tensor_shape(Message *tensor, const Value *constant);
void put_tensor_data(Message *tensor, const Value *constant);
// Fills a TypeProto.
void put_type(Message *message, const Type *type);

// ---- messages.c

// NULL if the node has none of that name.
const Message *attribute_named(const Message *node, const char *name);
Message *new_attribute(Message *node, const char *name, int type);
void put_int_attribute(Message *node, const char *name, int64_t value);
void put_float_attribute(Message *node, const char *name, double value);
void put_text_attribute(Message *node, const char *name, const char *value);
void put_ints_attribute(Message *node, const char *name, int64_t count, const int64_t *values);
// In a list of StringStringEntryProto. The first gives NULL if the key is absent.
const char *find_string_entry(Arena *arena, const Message *message, int field, const char *key);
void put_string_entry(Message *message, int field, const char *key, Slice value);

// ---- counterparts.c

// An IR operator's counterpart.
typedef struct {
  const char *name;
  int since;      // the first opset in which the writer can use it
  unsigned types; // that both the specification and onnxruntime have it for
  bool is_plain;  // the same operands, and no attributes
} Counterpart;

extern const Counterpart onnx_counterparts[OP_COUNT];

// The spellings of an attribute's choices, by the IR's value, ending with NULL.
extern const char *const onnx_paddings[];
extern const char *const onnx_fills[];
extern const char *const onnx_samplings[];
extern const char *const onnx_coordinates[];
extern const char *const onnx_roundings[];
extern const char *const onnx_directions[];
extern const char *const onnx_combiners[]; // and then the word for none

// ---- target.c, read_graph.c, write_graph.c

// The first opset that can hold a node which the target accepts.
int onnx_opset_needed(const Node *node);
bool is_instance_normalization(const Node *node);

void onnx_read(Arena *arena, const Source *source, Model *model);
Target onnx_target(Arena *arena, const Entry *entry, const WriteOptions *options);
void onnx_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
