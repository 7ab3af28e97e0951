// The ML Program reader's own parts.
#pragma once

#include "formats/coreml/program/program.h"

typedef struct {
  Stage *stage;
  Arena *arena;
  Map readers;        // from an operator's name to its OperationReader
  const char *folder; // of the model, relative to the source
} ProgramReader;

// A list is a tensor whose first axis runs over the items. A state has the value that was last written.
typedef struct {
  Value *value;
  const Message *type;   // a ValueType; may be NULL
  bool has_fixed_length; // as a list
} Variable;

// The names that a block can see.
typedef struct BlockScope {
  ProgramReader *reader;
  struct BlockScope *outer;
  Builder *builder;
  Map variables;
  ValueList *captured; // values of the outer scope that this block, or its sibling, uses
  Map stand_ins;       // from the address of each of those to this block's input for it
} BlockScope;

typedef struct {
  Slice parameter;
  Values values;
  const Message *bindings; // an Argument; NULL for an attribute
  bool is_consumed;
} Argument;

typedef struct OperationReader OperationReader;

// One operation being read.
typedef struct {
  BlockScope *scope;
  Builder *builder;
  Arena *arena;
  const Message *message;
  const OperationReader *row;
  LIST(Argument) arguments;
  int output_count;
  bool *has_fixed_length; // for each output
} Operation;

struct OperationReader {
  const char *name;
  // Its results are cast to their declared types, so it may compute in a wider one.
  Value *(*read)(Operation *operation);
  Op op; // for a function that serves several
};

// Each ends with a row that has no name.
extern const OperationReader mil_math_readers[], mil_tensor_readers[], mil_indexing_readers[], mil_layer_readers[],
    mil_image_readers[], mil_control_readers[], mil_compression_readers[];

// ---- read_block.c

typedef LIST(OperationReader) OperationReaders;

OperationReaders all_operation_readers(Arena *arena);
BlockScope *block_scope(BlockScope *outer, ValueList *captured);
void define_variable(BlockScope *scope, Slice name, Variable variable);
// Fails if the name is not defined.
Variable find_variable(BlockScope *scope, Slice name);
// The block's input for each captured value.
Values block_stand_ins(BlockScope *scope);
// Reads a block whose inputs are already defined, and returns its outputs.
Values read_block(BlockScope *scope, const Message *block);

// ---- read_values.c

// Of a ValueType. It is of DTYPE_UNKNOWN if it is not a tensor, a list of them or a state.
Type read_value_type(Arena *arena, const Message *type);
// A Value as a constant. A list of scalars is a vector.
Value *read_value(ProgramReader *reader, const Message *value);
// uint8 elements, from numbers of this many bits that fill each byte from its low end.
Value *unpacked_numbers(Arena *arena, const Type *shape, const void *packed, int bits);

// ---- read_arguments.c. Each getter marks its argument as consumed.

void gather_arguments(Operation *operation);
void require_arguments_consumed(const Operation *operation);
// None if it is absent.
Values argument_list(Operation *operation, const char *parameter);
Value *optional_argument(Operation *operation, const char *parameter);
Value *argument(Operation *operation, const char *parameter);
// Fails if it is absent, for a getter that would not.
void require_argument(Operation *operation, const char *parameter);
// In the element type of `model`: since iOS 17, weights may have a type of their own. NULL if it is absent.
Value *argument_like(Operation *operation, const char *parameter, const Value *model);
// The same for a vector with an element for each channel of x, shaped to broadcast.
Value *channel_argument(Operation *operation, const char *parameter, const Value *x);
// The name that one of its values is bound to; empty if that is written in place.
Slice argument_name(Operation *operation, const char *parameter, int index);

// These fail on an argument that is not a constant of their kind.
double real_argument(Operation *operation, const char *parameter, double fallback);
int32_t int_argument(Operation *operation, const char *parameter, int32_t fallback);
bool flag_argument(Operation *operation, const char *parameter);
const char *text_argument(Operation *operation, const char *parameter, const char *fallback);
// The choices end with NULL. Case does not matter.
int choice_argument(Operation *operation, const char *parameter, const char *const *choices, int fallback);
// NULL if it is absent.
const int64_t *ints_argument(Operation *operation, const char *parameter, int count);
// As they are written; all the axes below `rank` if it is absent.
Axes axes_argument(Operation *operation, const char *parameter, int rank);

Type declared_result(const Operation *operation, int output);

// ---- read_recurrent.c

Value *read_recurrent_operation(Operation *operation);
