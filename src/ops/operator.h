// What the rest of the library knows about an operator: one row.
#pragma once

#include "ir/graph.h"

typedef struct Builder Builder;

// A reference kernel's arguments. The outputs have their shapes and their memory.
typedef struct {
  const Node *node; // for its attributes and quantisation: its shapes may be less precise than the tensors'
  const Attributes *attributes;
  const Tensor *const *inputs; // NULL where absent, and as many as the operator allows
  const Tensor *const *outputs;
  Arena *scratch;
} Call;

typedef enum {
  POINTWISE = 1 << 0,     // broadcasts its inputs, and computes each element by itself
  MOVES_DATA = 1 << 1,    // each element of the result is an element of an input
  VIEW = 1 << 2,          // the result is the first input's bytes
  COMMUTES = 1 << 3,      // its two inputs may change places
  DISCONTINUOUS = 1 << 4, // rounding error in an input can change the result by any amount
  ANY_RANK = 1 << 5,      // infer() copes with inputs of unknown rank; else the result's rank is then unknown
  GIVES_BOOL = 1 << 6,
  CONVERTS = 1 << 7,   // attributes.dtype is the result's type
  HAS_LAYOUT = 1 << 8, // attributes.channels_last says where the channels are
  ONE_AXIS = 1 << 9,   // works along attributes.axis
  SOME_AXES = 1 << 10, // works along attributes.axes
  REDUCES = 1 << 11,   // and drops them, unless attributes.keep_dims
} Trait;

enum { VARIADIC = -1, MAX_OPERANDS = 8 };

typedef struct {
  const char *name;
  int required, optional; // inputs; `optional` may be VARIADIC
  int outputs;            // 0 means 1; if VARIADIC, the request says how many
  unsigned types;         // what the data operands may be; they all have one type
  unsigned parameters;    // a bit for each input that is not data: a shape, indices, a condition
  unsigned traits;

  // Sets the outputs' shapes and checks everything that evaluate() relies on. The outputs come with their element
  // type and the first input's shape. It may put the attributes in a normal form.
  void (*infer)(Arena *arena, Node *node);
  // An operator has a reference kernel, a decomposition, or both.
  void (*evaluate)(const Call *call);
  Value *(*decompose)(Builder *builder, const Node *node);
  bool is_approximate; // the decomposition is

  // A pointwise operator gives these instead of evaluate(). A unary one ignores `b`.
  double (*real)(double a, double b, const Attributes *attributes);
  int64_t (*integer)(int64_t a, int64_t b);
} Operator;

#define OPERATOR(id, ...) const Operator operator_##id = {.name = #id, __VA_ARGS__}
#define OPERAND(index) (1U << (index))

extern const Operator *const operators[OP_COUNT];

static inline bool op_has(Op op, unsigned traits) { return operators[op]->traits & traits; }
static inline bool is_data_operand(const Node *node, int index) {
  unsigned bit = OPERAND(index < MAX_OPERANDS ? index : MAX_OPERANDS);
  return node_input(node, index) && !(operators[node->op]->parameters & bit);
}
// The axes that it works along.
static inline Axes node_axes(const Node *node) {
  return op_has(node->op, ONE_AXIS) ? AXES((int8_t)node->attributes.axis) : node->attributes.axes;
}
// The first data operand.
const Value *node_data(const Node *node);

// Whether the node means "dequantise, compute, quantise", which no reference kernel does by itself.
bool node_computes_on_codes(const Node *node);
// Whether its results point into the scratch arena, depend on what its inputs point to, or are random. It is never
// folded, and only node_evaluate() runs it.
bool node_allocates(const Node *node);
bool node_can_evaluate(const Node *node);

// A copy of the request with typed outputs. Fails if its operands or attributes are invalid.
Node *node_infer(Arena *arena, const Node *request);

// Runs the reference kernel into outputs that have their shapes and memory.
void node_evaluate_into(Arena *scratch, const Node *node, const Tensor *const *inputs, const Tensor *const *outputs);

// Finds the outputs' shapes from the inputs themselves, allocates them, and runs the reference kernel.
void node_evaluate(Arena *arena, const Node *node, const Tensor *const *inputs, Tensor *outputs);

// ---- Shared by the rows

void infer_broadcast(Arena *arena, Node *node);
// The first input's shape without the node's axes, or with `keep_dims` with 1 for each.
void infer_reduced_shape(Node *node);
void evaluate_pointwise(const Call *call);
// A pointwise operator on integers of this type. A uint64 travels as the int64 with the same bits.
int64_t integer_result(Op op, DType dtype, int64_t a, int64_t b);
// Makes `shape` the shape that it and `other` broadcast to.
void broadcast_shape(Arena *arena, Type *shape, const Type *other);
// Fails unless `operand` broadcasts to `shape` without enlarging it.
void require_broadcasts_to(Arena *arena, const Type *operand, const Type *shape, const char *what);
void require_rank(Arena *arena, const Type *type, int rank, const char *what);
void require_size(Dim dim, Dim expected, const char *what);
