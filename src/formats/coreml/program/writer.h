// The ML Program writer's own parts.
#pragma once

#include "formats/coreml/program/program.h"

// What all the functions share.
typedef struct {
  Arena *arena;
  int version;        // whose forms of the operators are being written
  int needed_version; // the highest that anything has asked for. If it is higher, the writing starts again.
  Blob blob;
  Map offsets;     // from the fingerprint of a constant in the blob to its offset
  Builder *folder; // turns anything that is computed from constants into a lazy constant
  Texts *changes;
  const TargetProfile *profile; // may be NULL
  Findings *blockers;           // see write_program()
  const Origin *origin;         // of the node being written
} ProgramWriter;

// A value as the program has it. Quantised codes may be bytes; any other value has the type that carries it.
typedef struct {
  const char *name;
  DType dtype;
} Symbol;

// One block being written.
typedef struct BlockWriter {
  ProgramWriter *program;
  struct BlockWriter *top; // the function's own block, which has all the constants
  Arena *arena;
  Builder *builder; // for the nodes that the writing itself needs. Each is written when it is first used.
  Message *block;
  Map symbols, aliases, port_names; // from a value's address to its Symbol, its replacement, or the name it must have
  Map names, constants;             // only in the top block: the names taken, and from a fingerprint to a Symbol
} BlockWriter;

// An operation being written.
typedef struct {
  BlockWriter *writer;
  Message *message;
  DType byte_type; // of its first result, if it moves codes as they are
} Statement;

// Writes the node and returns NULL, or returns what to write instead. It may be of any type that is carried alike.
typedef Value *(*NodeWriter)(BlockWriter *writer, const Node *node);

// NULL for an operator that has the operands x and y, or x alone, and nothing else.
extern const NodeWriter mil_tensor_writers[OP_COUNT], mil_math_writers[OP_COUNT], mil_layer_writers[OP_COUNT];

// ---- write_statement.c

void need_version(BlockWriter *writer, int version);
static inline bool has_version(const BlockWriter *writer, int version) { return writer->program->version >= version; }

Statement *begin_statement(BlockWriter *writer, const char *type);
// With the counterpart of the node's operator, and its first operand as x.
Statement *begin_node(BlockWriter *writer, const Node *node);
// Declares the outputs, and appends the operation to its block. Returns NULL.
Value *end_statement(Statement *statement, Values outputs);
// The same for one output that no value stands for, or for none if the type is NULL.
Symbol end_as(Statement *statement, const char *name, const Type *type);
// The same for a new value of this type.
Value *end_as_new(Statement *statement, const Type *type);

// Binding to the same parameter again appends to it.
void bind_symbol(Statement *statement, const char *parameter, Symbol symbol);
void bind_in_place(Statement *statement, const char *parameter, Message *value);
void bind_as(Statement *statement, const char *parameter, Value *value, DType dtype);
// In the type that carries it. These two leave out a NULL value.
void bind_value(Statement *statement, const char *parameter, Value *value);
// A weight, uncompressed.
void bind_literal(Statement *statement, const char *parameter, Value *weight);
// Codes that are bytes stay so, in the result too.
void bind_moved(Statement *statement, Value *x);
void bind_int(Statement *statement, const char *parameter, int64_t number);
void bind_ints(Statement *statement, const char *parameter, int count, const int32_t *numbers);
void bind_axes(Statement *statement, const char *parameter, Axes axes);
void bind_flag(Statement *statement, const char *parameter, bool flag);
void bind_flags(Statement *statement, const char *parameter, int count, const bool *flags);
// In the type that carries the model.
void bind_real(Statement *statement, const char *parameter, const Value *model, double number);
void bind_text(Statement *statement, const char *parameter, const char *text);
void put_attribute(Statement *statement, const char *name, Message *value);

// ---- write_values.c

DType carried_dtype(DType dtype);
Type carried_type(const Type *type);
void put_value_type(Message *owner, int field, const Type *type);
// A NamedValueType.
void put_named_type(Message *owner, int field, const char *name, const Type *type);
Message *text_value(Arena *arena, const char *text);
// A Value that has the constant's elements, or refers to them in the blob. They are integers of the element's width.
Message *constant_value(ProgramWriter *program, const Value *constant, const MilElement *element);
// A vector of labels, as a list of scalars.
Message *list_value(ProgramWriter *program, const Value *vector);
// A const operation, in the constant's own type.
Symbol literal_symbol(BlockWriter *writer, const Value *constant);
// The same, for one use alone.
Symbol unshared_symbol(BlockWriter *writer, const Value *constant);
// A weight as a constant of the type that carries it.
Value *carried_constant(BlockWriter *writer, Value *weight);

// ---- write_weights.c

// It stays compressed if it was.
Symbol weight_symbol(BlockWriter *writer, Value *weight);
// Whether scales of this float type are the quantisation's.
bool holds_scales(Arena *arena, const Quantization *quantization, DType dtype);
// A vector, or for one scale a scalar.
Value *scales_constant(BlockWriter *writer, const Quantization *quantization, DType dtype);
Value *zero_points_constant(BlockWriter *writer, const Type *codes);

// ---- write_block.c

BlockWriter *block_writer(ProgramWriter *program, BlockWriter *top, Message *block);
void define_symbol(BlockWriter *writer, const Value *value, Symbol symbol);
// Writes what it takes.
Symbol symbol_of(BlockWriter *writer, Value *value);
Symbol symbol_as(BlockWriter *writer, Value *value, DType dtype);
const char *new_name(BlockWriter *writer, const char *wish);
void write_operations(BlockWriter *writer, const Graph *graph);
// An identity.
Symbol copy_as(BlockWriter *writer, Value *value, const char *name);

// ---- target.c: choices that the target and the writer have to make alike

bool is_linear_layer(const Node *node);

typedef struct {
  const char *name; // of the operator; NULL if there is none
  const char *sampling_mode;
  bool aligns_corners;
  int32_t scales[2];
} ResizeForm;

// For a resize of the last two axes.
ResizeForm resize_form(Arena *arena, const Node *node);
