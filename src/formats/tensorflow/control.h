// The inner graphs of branches and loops. A list crosses into one as its parts, and a variable as its present value.
#pragma once

#include "formats/tensorflow/carriers.h"

typedef struct {
  Import *import;
  LIST(Resource *) variables; // among the inputs
  Values operands;            // the inputs, and then the values of those variables
} Control;

typedef struct {
  Builder *builder;
  ValueList outer, inner; // the tensors that the graph takes, as seen from either side
  Values arguments;       // made of them
} Draft;

static inline bool has_no_type(const Value *value) { return value->type.dtype == DTYPE_UNKNOWN; }

// ---- read_control.c

// The operation has its own blocks if it stands for nodes of TensorFlow 1.
const Block *tf_block_attribute(Import *import, const char *name, int position);
Control tf_begin_control(Import *import);
// The arguments and the results both end with the values of the variables.
Values tf_run_block(const Control *control, Builder *builder, const Block *block, Values arguments);
Value *tf_end_control(const Control *control, Values results);
Draft tf_begin_draft(const Builder *outer, int count);
// Without `types`, the value is the same inside, so that its constants need not be passed.
void tf_pass_in(Draft *draft, int position, Value *value, const Type *types);
// Takes the parts of a value like the model from the front of the list.
Value *tf_take_parts(Builder *builder, Values *parts, Value *model);
void tf_require_alike(const Value *a, const Value *b);
// Any tensor can be a condition: a scalar is true unless it is zero, and any other unless it is empty.
Value *tf_truth_of(const Control *control, Builder *builder, Value *x);

// ---- read_loops.c

Value *tf_read_while(Import *import);
