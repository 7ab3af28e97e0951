// What the TFLite reader and writer share.
#pragma once

#include "formats/shared.h"
#include "ops/verdicts.h"
#include "wire/flatbuffers.h"

#define SCHEMA_FILE "tflite.def"
#define SCHEMA_UNUSED TFL_UNUSED_ROW
#include "wire/schema_ids.h"

#define BUILTIN(name) TFL_BUILTIN_OPERATOR__##name
#define ACTIVATION(name) TFL_ACTIVATION_FUNCTION_TYPE__##name

extern const SchemaRow tflite_schema[];
extern const size_t tflite_schema_size;

enum { ABSENT_TENSOR = -1 };

// In types.c. Each fails on a type that the other side does not have.
DType dtype_from_tflite(int64_t code);
int dtype_to_tflite(DType dtype);

// An IR operator's counterpart.
typedef struct {
  unsigned types; // that the runtime has a kernel for, without quantisation; 0 if there is no counterpart
  int builtin;
  int options; // the row of its options table; 0 if it has none
  int max_rank;
  bool is_plain;    // the same operands, and no options but a fused activation
  bool takes_codes; // has a kernel for quantised int8 and uint8
} TfliteCounterpart;

extern const TfliteCounterpart tflite_counterparts[OP_COUNT];

// The field of an options table with this name; 0 if it has none. The tables repeat names, but not slots.
int options_field(int options, const char *name);

// The names of a window's options for depth, height and width.
typedef struct {
  const char *stride, *dilation, *kernel;
} WindowOptions;

extern const WindowOptions window_options[MAX_SPATIAL_RANK];

// The clips that TFLite has names for.
typedef struct {
  float low, high;
  int builtin;
  int activation; // NONE if it cannot be fused
} NamedClip;

enum { NAMED_CLIP_COUNT = 4 };
extern const NamedClip named_clips[NAMED_CLIP_COUNT];
const NamedClip *find_named_clip(const Attributes *attributes);

// The operands of a fused LSTM. Weights and biases come in the order of lstm_gate_order.
enum {
  LSTM_INPUT_WEIGHTS = 1,
  LSTM_RECURRENT_WEIGHTS = 5,
  LSTM_PEEPHOLES = 9,
  LSTM_BIASES = 12,
  LSTM_PROJECTION = 16,
  LSTM_HIDDEN_STATE = 18,
  LSTM_CELL_STATE = 19,
  LSTM_LAYER_NORMS = 20,
  LSTM_OPERAND_COUNT = 24,
};
extern const int lstm_gate_order[4];

// The builtin that combines rows, for each combiner.
extern const int segment_builtins[COMBINER_COUNT];

// Whether 8-bit codes have this scale and, if signed, this zero point.
bool has_fixed_scale(const Type *type, float scale, int32_t int8_zero_point);
bool is_dense_layer(const Node *node);

// Whether the writer has an integer kernel for a node that computes on codes.
bool tflite_takes_codes(const Node *node);

// The lowest version of a builtin that can run the operator, which has its tensors.
int builtin_version(int builtin, const Message *subgraph, const Message *op, const Message *options);

// An operand that is a variable tensor.
typedef struct {
  int operand;
  Type declared;
} KeptState;

// Origin.native: an operator as the file has it.
typedef struct {
  const Message *message;
  int builtin;
  const char *name;
  const Message *options; // may be NULL
  Slice custom_options;
  const Message *subgraph, *code;
  bool is_circle;
  Values operands; // as far as they could be read

  // Of one that became a composite. Its results are its own, and then the next value of each state.
  int operand_count;
  const int *places; // of each operand among the composite's inputs, or ABSENT_TENSOR
  LIST(KeptState) states;
  LIST(Type) intermediates;
  const Graph *body;       // the sub-graph on scalars that it names, if any
  const char *body_option; // that does so
  bool is_spelled_out;     // its reader found this form to need several nodes, so it is read again as a composite
  bool is_inexpressible;   // the runtime has no kernel for this form, so it is not written back
} SourceOperator;

// The operands of a composite that searches a hash table.
enum { TABLE_KEYS, TABLE_VALUES, TABLE_QUERIES, TABLE_FALLBACK };

// NULL unless the node is a composite that can be written back.
const SourceOperator *source_operator(const Node *node);

// ---- raise.c: each rewrite takes a node that the test before it has passed

bool is_one_hot(const Node *where);
Value *raise_one_hot(Builder *builder, const Node *node);
bool is_real_fft(const Node *transform);
Value *raise_real_fft(Builder *builder, const Node *node);
// Of a REINTERPRET that takes complex numbers apart.
Value *raise_complex_parts(Builder *builder, const Node *node);

// ---- empty.c: a test and its rewrite

bool may_fail_when_empty(const Node *node);
Value *avoid_empty_operands(Builder *builder, const Node *node);

void tflite_read(Arena *arena, const Source *source, Model *model);
Target tflite_target(Arena *arena, const Entry *entry, const WriteOptions *options);
void tflite_write(Arena *arena, const Model *model, const WriteOptions *options, OutputFile *output);
