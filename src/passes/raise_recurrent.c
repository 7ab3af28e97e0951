// Finds LSTM, GRU and RNN cells in a loop that steps through a sequence. Frameworks join, split and order the gates'
// weights in many ways, so each gate's argument is first worked out as a sum of products with constant matrices.
#include "passes/raise_recurrent.h"

#include "ops/compose.h"
#include "ops/recurrent.h"
#include "ops/slicing.h"
#include "ops/stacks.h"

enum { MAX_TERMS = 3, MAX_DEPTH = 8, MAX_WIDTH = 1 << 20 };

// ---- Affine forms: the bias, plus each source [batch, inputs] times its weight [inputs, width]

typedef struct {
  Value *source;
  Value *weight; // NULL if the source is added as it is
} Term;

typedef struct {
  int count; // past MAX_TERMS, it matches nothing
  Term terms[MAX_TERMS];
  Value *bias;
} Affine;

static void add_term(Affine *sum, Term term) {
  if (sum->count < MAX_TERMS) sum->terms[sum->count] = term;
  sum->count++;
}

// 0 unless the value is a matrix with a known number of columns.
static int64_t width_of(const Value *value) {
  bool is_known =
      value->type.rank == 2 && dim_is_known(value->type.dims[1]) && value->type.dims[1].constant <= MAX_WIDTH;
  return is_known ? value->type.dims[1].constant : 0;
}

static Value *zeros(Builder *builder, int64_t width) {
  return constant_view(builder->arena, &(Type){DTYPE_FLOAT32, 1, .dims = {dim_of(width)}},
                       NEW_ARRAY(builder->arena, float, width));
}

static void add_columns(Builder *builder, Affine *sum, Value *value, Span columns, int depth);

static void add_constant(Builder *builder, Affine *sum, Value *constant, Span columns) {
  Value *row = reshape(builder, constant, INTEGERS_OF(builder, -1));
  if (type_count(&row->type) > 1) row = slice(builder, row, 0, columns.first, columns.first + columns.count);
  sum->bias = binary(builder, OP_ADD, sum->bias, row);
}

// A product with inputs that are laid side by side has a term for each.
static bool add_product(Builder *builder, Affine *sum, const Node *product, Span columns) {
  Value *weight = product->inputs.at[1];
  Value *bias = node_input(product, 2);
  if (product->attributes.transpose_a || !weight->is_constant || weight->type.rank != 2 || (bias && !bias->is_constant))
    return false;
  if (product->attributes.transpose_b) weight = transpose(builder, weight, AXES(1, 0));
  weight = slice(builder, weight, 1, columns.first, columns.first + columns.count);
  const Node *joining = producer_of(product->inputs.at[0], OP_CONCAT);
  Values sources = joining && joining->attributes.axis == 1 ? joining->inputs : (Values){product->inputs.at, 1};
  for (int64_t i = 0, row = 0; i < sources.count; row += width_of(sources.at[i++])) {
    if (!width_of(sources.at[i])) sum->count = MAX_TERMS;
    add_term(sum, (Term){sources.at[i], slice(builder, weight, 0, row, row + width_of(sources.at[i]))});
  }
  if (bias) add_constant(builder, sum, bias, columns);
  return true;
}

// Where the value starts among the columns of its producer's input; -1 if it is no such run of whole columns.
static int64_t first_column(Arena *arena, const Node *node, const Value *value) {
  const Value *whole = node->inputs.at[0];
  if (!width_of(whole) || !dim_equal(whole->type.dims[0], value->type.dims[0])) return -1;
  if (node->op == OP_SPLIT) {
    int64_t first = 0;
    for (int i = 0; node->outputs.at[i] != value; i++) first += width_of(node->outputs.at[i]);
    return node->attributes.axis == 1 && node->inputs.at[1]->is_constant ? first : -1;
  }
  const int64_t *starts = constant_integers(arena, node->inputs.at[1]);
  int listed = axes_find(node->attributes.axes, 1);
  if (!starts || listed < 0 || !constant_is_all(arena, node->inputs.at[3], 1)) return -1;
  return slice_span(width_of(whole), starts[listed], INT64_MAX, 1).first;
}

static bool add_result(Builder *builder, Affine *sum, const Node *node, Value *value, Span columns, int depth) {
  if (node->op == OP_MATMUL) return add_product(builder, sum, node, columns);
  if (node->op == OP_SPLIT || node->op == OP_SLICE) {
    int64_t first = first_column(builder->arena, node, value);
    if (first >= 0) add_columns(builder, sum, node->inputs.at[0], (Span){first + columns.first, columns.count}, depth);
    return first >= 0;
  }
  if (node->op != OP_ADD) return false;
  for (int i = 0; i < 2; i++) {
    const Value *operand = node->inputs.at[i];
    bool is_row = operand->is_constant && (operand->type.rank < 2 || dim_is(operand->type.dims[0], 1));
    if (!is_row && (operand->is_constant || width_of(operand) != width_of(value))) return false;
  }
  for (int i = 0; i < 2; i++) add_columns(builder, sum, node->inputs.at[i], columns, depth);
  return true;
}

static void add_columns(Builder *builder, Affine *sum, Value *value, Span columns, int depth) {
  const Node *node = live_producer(value);
  if (value->is_constant) {
    add_constant(builder, sum, value, columns);
  } else if (!node || depth == MAX_DEPTH || !add_result(builder, sum, node, value, columns, depth + 1)) {
    if (columns.count != width_of(value)) sum->count = MAX_TERMS;
    add_term(sum, (Term){value});
  }
}

static const Affine no_match = {MAX_TERMS + 1};

static Affine affine_form(Builder *builder, Value *value, Span columns) {
  if (!columns.count || value->is_constant) return no_match;
  Affine sum = {.bias = zeros(builder, columns.count)};
  add_columns(builder, &sum, value, columns, 0);
  return sum;
}

// The argument of an activation, which may be applied to several gates before they are split.
static Affine activated_form(Builder *builder, Value *value, Op activation) {
  Span columns = {0, width_of(value)};
  const Node *node = live_producer(value);
  if (node && columns.count && (node->op == OP_SPLIT || node->op == OP_SLICE)) {
    columns.first = first_column(builder->arena, node, value);
    node = columns.first < 0 ? NULL : live_producer(node->inputs.at[0]);
  }
  return node && node->op == activation ? affine_form(builder, node->inputs.at[0], columns) : no_match;
}

// ---- The loop

typedef struct {
  Builder *builder;
  const Node *node;
  const Graph *body;
  Values ends;       // of each variable, once that is explained
  Value **sequences; // by the index of a value in the body: what it is in all turns, [steps, batch, width]
  Value *steps;      // the first sequence that the body reads
} Loop;

// The variable that the value is, as a turn gets it; -1 if none.
static int variable_of(const Graph *graph, const Value *value) {
  return !value->is_constant && !value->producer && value->index < graph->inputs.count ? value->index : -1;
}

// If the value is a sum or product with `known`, its other operand.
static Value *operand_beside(const Value *value, Op op, const Value *known) {
  const Node *node = producer_of(value, op);
  for (int i = 0; node && i < 2; i++) {
    if (node->inputs.at[i] == known) return node->inputs.at[!i];
  }
  return NULL;
}

static bool is_counter(const Loop *loop, int variable) {
  if (variable < 0 || !dtype_in(input_type(loop->node, variable)->dtype, INDEX_TYPES) ||
      input_type(loop->node, variable)->rank)
    return false;
  const Value *step = operand_beside(loop->body->outputs.at[variable], OP_ADD, loop->body->inputs.at[variable]);
  return constant_is_near(loop->node->inputs.at[variable], 0) && constant_is_near(step, 1);
}

// What a value of one of the graphs is outside, if it is the same in every turn.
static Value *invariant(const Loop *loop, const Graph *graph, Value *value) {
  int variable = variable_of(graph, value);
  if (variable < 0) return value->is_constant ? value : NULL;
  return loop->body->outputs.at[variable] == loop->body->inputs.at[variable] ? loop->node->inputs.at[variable] : NULL;
}

static Value *sequence_of(Loop *loop, const Value *value) {
  if (value->is_constant) return NULL;
  const Node *reading = producer_of(value, OP_GATHER);
  if (!reading) return loop->sequences[value->index];
  Value *sequence = invariant(loop, loop->body, reading->inputs.at[0]);
  if (!sequence || sequence->type.rank != 3 || reading->attributes.axis ||
      !is_counter(loop, variable_of(loop->body, reading->inputs.at[1])))
    return NULL;
  if (!loop->steps) loop->steps = sequence;
  return dim_equal(sequence->type.dims[0], loop->steps->type.dims[0]) ? sequence : NULL;
}

// The limit is a value of the graph, or with no graph one from outside the loop.
static bool covers_sequence(const Loop *loop, const Graph *graph, Value *limit, int depth) {
  Arena *arena = loop->builder->arena;
  if (graph && invariant(loop, graph, limit)) return covers_sequence(loop, NULL, invariant(loop, graph, limit), depth);
  const Dim *known = limit->type.rank == 0 ? value_contents(arena, limit) : NULL;
  if (known && dim_is_never_negative(dim_subtract(arena, *known, loop->steps->type.dims[0]))) return true;
  const Node *node = live_producer(limit);
  if (!node || depth == MAX_DEPTH || (node->op != OP_MIN && node->op != OP_MAX)) return false;
  bool first = covers_sequence(loop, graph, node->inputs.at[0], depth + 1);
  bool second = covers_sequence(loop, graph, node->inputs.at[1], depth + 1);
  return node->op == OP_MIN ? first && second : first || second;
}

// A loop that went on past the end of the sequence would fail.
static bool runs_to_the_end(const Loop *loop, const Value *condition, int depth) {
  const Node *both = producer_of(condition, OP_AND);
  if (both && depth < MAX_DEPTH)
    return runs_to_the_end(loop, both->inputs.at[0], depth + 1) && runs_to_the_end(loop, both->inputs.at[1], depth + 1);
  const Graph *test = loop->node->graphs[0];
  const Node *less = producer_of(condition, OP_LESS);
  return less && is_counter(loop, variable_of(test, less->inputs.at[0])) &&
         covers_sequence(loop, test, less->inputs.at[1], 0);
}

// ---- Cells

typedef struct {
  Op op;
  int hidden, cell; // variables
  Value *x;         // the sequence
  Value *inputs[LSTM_GATES], *recurrences[LSTM_GATES], *biases[2 * LSTM_GATES];
  bool resets_after;
} Cell;

// The gate must be a product with the sequence's item, and one with `state`, or one that is left to the caller.
static bool set_gate(Loop *loop, Cell *cell, int gate, Affine form, const Value *state) {
  if (form.count != 2) return false;
  int own = form.terms[1].source == state;
  Value *x = sequence_of(loop, form.terms[!own].source);
  if (form.terms[own].source != state || !x || !form.terms[!own].weight || (cell->x && cell->x != x)) return false;
  cell->x = x;
  cell->inputs[gate] = form.terms[!own].weight;
  cell->recurrences[gate] = form.terms[own].weight;
  cell->biases[gate] = form.bias;
  cell->biases[recurrent_gate_count(cell->op) + gate] = zeros(loop->builder, type_count(&form.bias->type));
  return true;
}

static bool match_gate(Loop *loop, Cell *cell, int gate, Value *value, Op activation) {
  return value && set_gate(loop, cell, gate, activated_form(loop->builder, value, activation),
                           loop->body->inputs.at[cell->hidden]);
}

// A product of a gate and a tanh gives the tanh's side, and sets the other.
static Value *split_gated(const Value *value, Value **gate) {
  const Node *product = producer_of(value, OP_MUL);
  int side = product && producer_of(product->inputs.at[1], OP_TANH);
  if (!product || !producer_of(product->inputs.at[side], OP_TANH)) return NULL;
  *gate = product->inputs.at[!side];
  return product->inputs.at[side];
}

// A sum of the state times one gate and a tanh times another.
typedef struct {
  Value *keeping, *admitting, *candidate;
} Blend;

static Blend blend_of(const Value *value, const Value *state) {
  const Node *sum = producer_of(value, OP_ADD);
  for (int i = 0; sum && i < 2; i++) {
    Blend blend = {operand_beside(sum->inputs.at[i], OP_MUL, state)};
    blend.candidate = split_gated(sum->inputs.at[!i], &blend.admitting);
    if (blend.keeping && blend.candidate) return blend;
  }
  return (Blend){0};
}

static bool match_lstm(Loop *loop, Cell *cell) {
  Values next = loop->body->outputs;
  Value *shown = NULL;
  const Value *squashed = split_gated(next.at[cell->hidden], &shown);
  while (squashed && cell->cell < loop->ends.count && next.at[cell->cell] != squashed->producer->inputs.at[0])
    cell->cell++;
  if (!squashed || cell->cell == loop->ends.count) return false;
  Blend blend = blend_of(next.at[cell->cell], loop->body->inputs.at[cell->cell]);
  return match_gate(loop, cell, LSTM_INPUT, blend.admitting, OP_SIGMOID) &&
         match_gate(loop, cell, LSTM_FORGET, blend.keeping, OP_SIGMOID) &&
         match_gate(loop, cell, LSTM_CELL, blend.candidate, OP_TANH) &&
         match_gate(loop, cell, LSTM_OUTPUT, shown, OP_SIGMOID);
}

// The reset gate multiplies the state before its product, or that product with its bias.
static bool match_reset(Loop *loop, Cell *cell, Affine candidate, Term term) {
  Value *state = loop->body->inputs.at[cell->hidden];
  const Node *product = producer_of(term.source, OP_MUL);
  if (!product || !set_gate(loop, cell, GRU_CANDIDATE, candidate, term.source)) return false;
  if (term.weight) return match_gate(loop, cell, GRU_RESET, operand_beside(term.source, OP_MUL, state), OP_SIGMOID);
  for (int i = 0; i < 2; i++) {
    Affine inner = affine_form(loop->builder, product->inputs.at[i], (Span){0, width_of(product->inputs.at[i])});
    if (inner.count != 1 || inner.terms[0].source != state) continue;
    cell->recurrences[GRU_CANDIDATE] = inner.terms[0].weight;
    cell->biases[GRU_GATES + GRU_CANDIDATE] = inner.bias;
    cell->resets_after = true;
    return match_gate(loop, cell, GRU_RESET, product->inputs.at[!i], OP_SIGMOID);
  }
  return false;
}

static bool match_gru(Loop *loop, Cell *cell) {
  Blend blend = blend_of(loop->body->outputs.at[cell->hidden], loop->body->inputs.at[cell->hidden]);
  const Node *rest = blend.admitting ? producer_of(blend.admitting, OP_SUB) : NULL;
  if (!rest || !constant_is_near(rest->inputs.at[0], 1) || rest->inputs.at[1] != blend.keeping) return false;
  Affine candidate = activated_form(loop->builder, blend.candidate, OP_TANH);
  return candidate.count == 2 && match_gate(loop, cell, GRU_UPDATE, blend.keeping, OP_SIGMOID) &&
         match_reset(loop, cell, candidate, candidate.terms[sequence_of(loop, candidate.terms[0].source) != NULL]);
}

static bool match_rnn(Loop *loop, Cell *cell) {
  return match_gate(loop, cell, 0, loop->body->outputs.at[cell->hidden], OP_TANH);
}

// Two free batch sizes are taken for one. Where they turn out to differ, the operator fails.
static bool is_batch_of(Dim size, const Value *sequence) {
  Dim batch = sequence->type.dims[1];
  return dim_equal(size, batch) || (!dim_is_known(size) && !dim_is_known(batch));
}

// Nothing may rely on broadcasting.
static bool fits_shapes(const Loop *loop, const Cell *cell) {
  int64_t units = width_of(loop->node->inputs.at[cell->hidden]);
  const int states[] = {cell->hidden, cell->cell};
  for (int i = 0; i <= (cell->op == OP_LSTM); i++) {
    const Value *state = loop->node->inputs.at[states[i]];
    if (!units || width_of(state) != units || !is_batch_of(state->type.dims[0], cell->x)) return false;
  }
  for (int gate = 0; gate < recurrent_gate_count(cell->op); gate++) {
    if (!cell->recurrences[gate] || width_of(cell->recurrences[gate]) != units || width_of(cell->inputs[gate]) != units)
      return false;
  }
  return true;
}

static Value *gate_matrix(Builder *builder, Value **gates, int count) {
  return unsqueeze(builder, transpose(builder, concat(builder, (Values){gates, count}, 1), AXES(1, 0)), AXES(0));
}

// NULL for zeros.
static Value *initial_state(const Loop *loop, int variable) {
  Value *state = loop->node->inputs.at[variable];
  const Node *splat = producer_of(state, OP_EXPAND);
  bool is_zero = constant_is_all(loop->builder->arena, splat ? splat->inputs.at[0] : state, 0);
  return is_zero ? NULL : unsqueeze(loop->builder, state, AXES(0));
}

static void build_cell(Loop *loop, Cell *cell) {
  Builder *builder = loop->builder;
  int gates = recurrent_gate_count(cell->op);
  Value *bias = unsqueeze(builder, concat(builder, (Values){cell->biases, 2 * gates}, 0), AXES(0));
  Values operands =
      VALUES(cell->x, gate_matrix(builder, cell->inputs, gates), gate_matrix(builder, cell->recurrences, gates), bias,
             NULL, initial_state(loop, cell->hidden), cell->op == OP_LSTM ? initial_state(loop, cell->cell) : NULL);
  Values results = tuple_members(
      builder, build(builder, cell->op, ATTRIBUTES(.was_loop = true, .resets_after = cell->resets_after), operands));
  loop->sequences[loop->body->outputs.at[cell->hidden]->index] = squeeze(builder, results.at[0], AXES(1));
  loop->ends.at[cell->hidden] = squeeze(builder, results.at[1], AXES(0));
  if (cell->op == OP_LSTM) loop->ends.at[cell->cell] = squeeze(builder, results.at[2], AXES(0));
}

static bool explain_state(Loop *loop, int variable) {
  static const struct {
    Op op;
    bool (*match)(Loop *, Cell *);
  } kinds[] = {{OP_LSTM, match_lstm}, {OP_GRU, match_gru}, {OP_RNN, match_rnn}};
  if (input_type(loop->node, variable)->dtype != DTYPE_FLOAT32) return false;
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    Cell cell = {kinds[i].op, variable};
    if (!kinds[i].match(loop, &cell) || !fits_shapes(loop, &cell)) continue;
    build_cell(loop, &cell);
    return true;
  }
  return false;
}

// ---- The other variables

// A record of every turn's result, or of the last one's. NULL if the variable is neither.
static Value *recorded_results(Loop *loop, int variable) {
  const Node *writing = producer_of(loop->body->outputs.at[variable], OP_SCATTER_ND);
  if (!writing || writing->inputs.at[0] != loop->body->inputs.at[variable] || input_type(writing, 1)->rank != 1)
    return NULL;
  const Value *item = writing->inputs.at[2];
  Value *all = sequence_of(loop, item);
  const Node *raising = live_producer(writing->inputs.at[1]);
  if (all && raising && op_has(raising->op, VIEW) && is_counter(loop, variable_of(loop->body, raising->inputs.at[0])))
    return dim_equal(all->type.dims[0], input_type(loop->node, variable)->dims[0]) ? all : NULL;
  bool keeps_last = constant_is_near(writing->inputs.at[1], 0) && dim_is(input_type(loop->node, variable)->dims[0], 1);
  for (int i = 0; all && keeps_last && i < loop->ends.count; i++) {
    if (loop->body->outputs.at[i] == item && loop->ends.at[i])
      return unsqueeze(loop->builder, loop->ends.at[i], AXES(0));
  }
  return NULL;
}

static Value *end_of_other(Loop *loop, int variable) {
  Builder *builder = loop->builder;
  Value *initial = loop->node->inputs.at[variable];

  if (is_counter(loop, variable))
    return cast(builder, as_scalar(builder, size_of(builder, loop->steps, 0)), initial->type.dtype);
  return loop_keeps_variable(loop->node, variable) ? initial : recorded_results(loop, variable);
}

// One loop may hold several layers, each of which reads the one before.
Value *raise_recurrent(Builder *builder, const Node *node) {
  enum { MAX_VARIABLES = 64 };
  if (node->op != OP_WHILE || node->outputs.count != node->inputs.count || node->inputs.count > MAX_VARIABLES)
    return NULL;
  const Graph *body = node->graphs[1];
  Loop loop = {builder, node, body, values_new(builder->arena, node->inputs.count),
               NEW_ARRAY(builder->arena, Value *, body->value_count)};
  int cell_count = 0;
  for (int before = -1; cell_count > before;) {
    before = cell_count;
    for (int i = 0; i < loop.ends.count; i++) cell_count += !loop.ends.at[i] && explain_state(&loop, i);
  }
  if (!cell_count || !runs_to_the_end(&loop, node->graphs[0]->outputs.at[0], 0)) return NULL;
  for (int i = 0; i < loop.ends.count; i++) {
    if (!loop.ends.at[i]) loop.ends.at[i] = end_of_other(&loop, i);
    if (!loop.ends.at[i]) return NULL;
  }
  return build_tuple(builder, loop.ends);
}
