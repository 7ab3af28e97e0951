// Values that must have one scale form a group. A group is rounded if an integer kernel reads or writes a member.
#include "quantize/roundings.h"

#include <float.h>
#include <math.h>

#include "ops/target.h"

enum {
  FEWEST_STEPS = 16,         // that a part of an output must span, or its scale wipes it out
  WIDEST_SOFTMAX_INPUT = 512 // beyond it a step is e^2 or more, as where a mask has been added
};
static const float boundless = 1e30F; // such numbers stand for infinity

const Quantization *quantization_for(Arena *arena, Range range, DType dtype) {
  double low = fminf(range.low, 0);
  double high = fmaxf(range.high, 0);
  double lowest = (double)dtype_lowest(dtype);
  double highest = (double)dtype_highest(dtype);
  float *scale = NEW(arena, float);
  int32_t *zero_point = NEW(arena, int32_t);
  double step = dtype == DTYPE_INT16 ? fmax(-low, high) / highest : (high - low) / (highest - lowest);
  if (step < FLT_EPSILON * FLT_EPSILON) step = FLT_EPSILON;
  *scale = (float)step;
  if (dtype != DTYPE_INT16) *zero_point = (int32_t)fmin(nearbyint(lowest - low / step), highest);
  return quantization_new(arena, PER_TENSOR, 1, scale, zero_point);
}

Range codes_range(DType dtype, const Quantization *quantization) {
  double scale = quantization->scales[0];
  double zero_point = quantization->zero_points[0];
  return (Range){(float)(scale * ((double)dtype_lowest(dtype) - zero_point)),
                 (float)(scale * ((double)dtype_highest(dtype) - zero_point))};
}

// ---- Kinds of nodes

static bool is_activation(const Value *value) {
  return value && value->type.dtype == DTYPE_FLOAT32 && !value_is_weight(value);
}

bool shares_scale(const Node *node) {
  static const bool shares[OP_COUNT] = {
      [OP_MAX_POOL] = true,   [OP_AVERAGE_POOL] = true, [OP_RESIZE] = true, [OP_REDUCE_MIN] = true,
      [OP_REDUCE_MAX] = true, [OP_MIN] = true,          [OP_MAX] = true,    [OP_PAD] = true};
  return shares[node->op] || (op_has(node->op, MOVES_DATA | VIEW) && !op_has(node->op, CONVERTS));
}

// Any smooth function of one operand is a table of codes.
static bool has_integer_kernel(const Node *node) {
  static const bool has_kernel[OP_COUNT] = {[OP_CONV] = true,      [OP_CONV_TRANSPOSE] = true,
                                            [OP_MATMUL] = true,    [OP_ADD] = true,
                                            [OP_SUB] = true,       [OP_MUL] = true,
                                            [OP_PRELU] = true,     [OP_SQUARED_DIFFERENCE] = true,
                                            [OP_SOFTMAX] = true,   [OP_REDUCE_MEAN] = true,
                                            [OP_REDUCE_SUM] = true};
  double number = 0;
  bool is_function =
      node->inputs.count == 1 || (node->inputs.count == 2 && constant_scalar(node->inputs.at[1], &number));
  return has_kernel[node->op] ||
         (op_has(node->op, POINTWISE) && !op_has(node->op, CONVERTS | DISCONTINUOUS) && is_function);
}

static bool may_take_codes(const Scheme *scheme, const Node *node) {
  return node_is_ranked(node) && is_activation(node->outputs.at[0]) && !stays_float(scheme, node) &&
         (shares_scale(node) || has_integer_kernel(node));
}

// Kernels for the bounded functions fix the scale of their result.
static const Quantization *fixed_quantization(Arena *arena, Op op, DType dtype) {
  if (op != OP_SOFTMAX && op != OP_SIGMOID && op != OP_TANH) return NULL;
  if (dtype == DTYPE_INT16) return quantization_for(arena, (Range){0, 32767.0F / 32768}, dtype);
  return quantization_for(arena, op == OP_TANH ? (Range){-1, 127.0F / 128} : (Range){0, 255.0F / 256}, dtype);
}

// For each value, the node that alone uses it; NULL if there is none.
static const Node **sole_users(Arena *arena, const Graph *graph) {
  const Node **users = NEW_ARRAY(arena, const Node *, graph->value_count);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    for (int j = 0; j < node->inputs.count; j++) {
      const Value *input = node->inputs.at[j];
      if (input && !input->is_constant && input->uses == 1) users[input->index] = node;
    }
  }
  return users;
}

// A kernel clips its sums before it rounds them.
static bool is_inside_kernel(const Scheme *scheme, const Value *value, const Node *user) {
  const Node *node = value->producer;
  return user && user->op == OP_CLIP && may_take_codes(scheme, user) && node && !shares_scale(node) &&
         node->inputs.count > 1;
}

const bool *values_to_observe(Arena *arena, const Graph *graph, const Scheme *scheme) {
  bool *is_observed = NEW_ARRAY(arena, bool, graph->value_count);
  const Node **users = sole_users(arena, graph);
  for (int i = 0; i < graph->inputs.count; i++) is_observed[i] = is_activation(graph->inputs.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if (shares_scale(node) && may_take_codes(scheme, node)) continue;
    for (int j = 0; j < node->outputs.count; j++) {
      const Value *result = node->outputs.at[j];
      is_observed[result->index] = is_activation(result) && !is_inside_kernel(scheme, result, users[result->index]);
    }
  }
  return is_observed;
}

// ---- Groups

typedef struct Group {
  struct Group *parent; // NULL in the one that stands for all
  Range range;
  const Value *unmeasured; // a member without a range
  Codes codes;             // once the model or a kernel has settled them
  DType dtype;             // of the codes, if the user has chosen it
  bool is_needed;
} Group;

typedef struct {
  Arena *arena;
  Scheme *scheme;
  const Observation *observations;
  const Node **users;
  const bool *only_goes_out; // for each value
  Group *groups;             // likewise
  Range *ranges;             // likewise: its own, which later members of its group do not widen
  Roundings roundings;
} Planner;

static Group *group_of(const Planner *planner, const Value *value) {
  Group *own = &planner->groups[value->index];
  Group *root = own;
  while (root->parent) root = root->parent;
  if (root != own) own->parent = root;
  return root;
}

static float width(Range range) { return range.high - range.low; }

static Codes codes_of_type(const Type *type) {
  return is_per_axis(type->quantization) ? (Codes){0} : (Codes){type->dtype, type->quantization};
}

// The codes that the model itself gives the value, just before or just after.
static Codes given_codes(const Planner *planner, const Value *value) {
  const Node *source = producer_of(value, OP_DEQUANTIZE);
  const Node *user = planner->users[value->index];
  if (source) return codes_of_type(input_type(source, 0));
  return user && user->op == OP_QUANTIZE ? codes_of_type(output_type(user)) : (Codes){0};
}

static void start_group(Planner *planner, const Value *value, const Quantization *fixed) {
  const Observation *observation = &planner->observations[value->index];
  Group *group = &planner->groups[value->index];
  group->codes = given_codes(planner, value);
  if (!group->codes.quantization) group->codes = (Codes){planner->scheme->activations, fixed};
  group->range = observation->range;
  group->dtype = observation->dtype;
  if (!observation->has_range && group->codes.quantization)
    group->range = codes_range(group->codes.dtype, group->codes.quantization);
  if (!observation->has_range && !group->codes.quantization) group->unmeasured = value;
  planner->ranges[value->index] = group->range;
}

static Range operand_range(const Planner *planner, const Value *operand) {
  if (!operand->is_constant) return planner->ranges[operand->index];
  return range_of_constant(planner->arena, operand);
}

static bool is_bounded(Range range) { return range.low > -boundless && range.high < boundless; }

// No scale serves numbers that stand for infinity. Padding with them is the exception: it gets the nearest code.
static bool has_usable_ranges(const Planner *planner, const Node *node) {
  for (int i = 0; i < (node->op == OP_PAD ? 1 : node->inputs.count); i++) {
    if (is_data_operand(node, i) && !is_bounded(operand_range(planner, node->inputs.at[i]))) return false;
  }
  const Value *result = node->outputs.at[0];
  const Node *user = planner->users[result->index];
  Range range = planner->observations[result->index].range;
  if (node->op == OP_SOFTMAX) return width(operand_range(planner, node->inputs.at[0])) <= WIDEST_SOFTMAX_INPUT;
  return is_bounded(range) && !(user && user->op == OP_SOFTMAX && width(range) > WIDEST_SOFTMAX_INPUT);
}

static Range range_of_operands(const Planner *planner, const Node *node) {
  Range range = {0};
  for (int i = 0; i < node->inputs.count; i++) {
    Range own = is_data_operand(node, i) ? operand_range(planner, node->inputs.at[i]) : range;
    if (is_bounded(own)) range = covering_range(range, own);
  }
  return range;
}

// As when boxes and their scores are joined. Such an output is joined in float, if it may be.
static bool wipes_out_a_part(const Planner *planner, const Node *node) {
  if (node->op != OP_CONCAT || !planner->only_goes_out[node->outputs.at[0]->index]) return false;
  DType dtype = planner->scheme->activations;
  float step = width(range_of_operands(planner, node)) / (float)(dtype_highest(dtype) - dtype_lowest(dtype));
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *part = node->inputs.at[i];
    float span = width(operand_range(planner, part));
    if (part->is_constant || span == 0 || span >= FEWEST_STEPS * step) continue;
    require(!planner->scheme->has_integer_outputs,
            "%s joins parts of very different sizes, so one scale would wipe out its operand %d, which spans %.2g "
            "steps; keep the outputs float, use int16, or make the parts outputs with --outputs",
            origin_text(planner->arena, node->origin), i, span / step);
    return true;
  }
  return false;
}

static void join_groups(Group *group, Group *other) {
  if (group == other) return;
  other->parent = group;
  group->range = covering_range(group->range, other->range);
  group->is_needed |= other->is_needed;
  if (!group->dtype) group->dtype = other->dtype;
  if (!group->unmeasured) group->unmeasured = other->unmeasured;
  if (!group->codes.quantization) group->codes = other->codes;
}

// An operand whose scale is settled keeps it and is converted, unless it is the only one.
static void share_scale(Planner *planner, const Node *node) {
  const Value *result = node->outputs.at[0];
  Group *group = &planner->groups[result->index];
  const Observation *observation = &planner->observations[result->index];
  Range range = observation->is_given ? observation->range : range_of_operands(planner, node);
  *group = (Group){.range = range, .codes = given_codes(planner, result), .dtype = observation->dtype};
  bool has_several = node->op == OP_CONCAT || node->op == OP_MIN || node->op == OP_MAX;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *operand = node->inputs.at[i];
    if (!is_data_operand(node, i)) continue;
    if (!is_activation(operand)) {
      group->is_needed |= node->op == OP_GATHER; // a table of embeddings
      continue;
    }
    Group *other = group_of(planner, operand);
    bool is_apart = other->codes.quantization ? has_several || group->codes.quantization
                                              : node->op == OP_CONCAT && planner->scheme->keeps_concat_ranges;
    group->is_needed |= other->is_needed;
    if (!is_apart) join_groups(group, other);
  }
  for (int i = 0; i < node->outputs.count; i++) {
    planner->ranges[node->outputs.at[i]->index] = range;
    if (i) planner->groups[node->outputs.at[i]->index].parent = group;
  }
}

static void plan_node(Planner *planner, const Node *node) {
  bool takes_codes =
      may_take_codes(planner->scheme, node) && has_usable_ranges(planner, node) && !wipes_out_a_part(planner, node);
  planner->roundings.takes_codes[node->index] = takes_codes;
  if (takes_codes && shares_scale(node)) {
    share_scale(planner, node);
    return;
  }
  const Quantization *fixed =
      takes_codes ? fixed_quantization(planner->arena, node->op, planner->scheme->activations) : NULL;
  for (int i = 0; i < node->outputs.count; i++) {
    const Value *result = node->outputs.at[i];
    start_group(planner, result, fixed);
    Group *group = &planner->groups[result->index];
    if (!group->unmeasured || !shares_scale(node) || !is_activation(result) || !node_is_ranked(node)) continue;
    group->unmeasured = NULL; // it was expected to share a scale, so it was not observed
    group->range = planner->ranges[result->index] = range_of_operands(planner, node);
  }
  if (value_is_weight(node->outputs.at[0]) && node->op == OP_CAST && output_type(node)->dtype == DTYPE_FLOAT32)
    planner->ranges[node->outputs.at[0]->index] = range_of_constant(
        planner->arena, weight_constant(builder_new(&(Pass){.arena = planner->arena}), node->outputs.at[0]));
  if (!takes_codes) return;
  group_of(planner, node->outputs.at[0])->is_needed = true;
  for (int i = 0; i < node->inputs.count; i++) {
    if (is_data_operand(node, i) && is_activation(node->inputs.at[i]))
      group_of(planner, node->inputs.at[i])->is_needed = true;
  }
}

static const bool *find_outgoing(Arena *arena, const Entry *entry) {
  const Graph *graph = entry->graph;
  int *outgoing_uses = NEW_ARRAY(arena, int, graph->value_count);
  bool *only_goes_out = NEW_ARRAY(arena, bool, graph->value_count);
  for (int i = 0; i < entry_output_count(entry); i++) {
    if (!graph->outputs.at[i]->is_constant) outgoing_uses[graph->outputs.at[i]->index]++;
  }
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    const Node *node = graph->nodes.at[i];
    const Value *result = node->outputs.at[0];
    only_goes_out[result->index] = outgoing_uses[result->index] == result->uses;
    for (int j = 0; j < node->inputs.count && only_goes_out[result->index] && shares_scale(node); j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) outgoing_uses[node->inputs.at[j]->index]++;
    }
  }
  return only_goes_out;
}

static void settle_value(Planner *planner, const Value *value) {
  Arena *arena = planner->arena;
  const Node *user = planner->users[value->index];
  Group *group = group_of(planner, value);
  bool is_needed = group->is_needed || group->dtype;
  if (!is_activation(value) || !is_needed || is_inside_kernel(planner->scheme, value, user)) return;
  const Value *unmeasured = group->codes.quantization ? NULL : group->unmeasured;
  require(!unmeasured, "nothing tells the range of '%s'; give samples of the inputs with --calibration, or ranges",
          unmeasured->name ? unmeasured->name : origin_text(arena, unmeasured->producer->origin));
  DType dtype = group->dtype ? group->dtype : planner->scheme->activations;
  if (!group->codes.quantization) group->codes = (Codes){dtype, quantization_for(arena, group->range, dtype)};
  Codes given = given_codes(planner, value);
  planner->roundings.codes[value->index] = given.quantization ? given : group->codes;
  planner->roundings.is_rounded[value->index] = !given.quantization;

  double size = planner->observations[value->index].size;
  if (given.quantization || size == 0 || !value->producer) return;
  const char *name = format_text(arena, "the result of %s", origin_text(arena, value->producer->origin));
  APPEND(arena, planner->scheme->losses, (Loss){name, group->codes.quantization->scales[0] / sqrt(12) / size});
}

Roundings plan_roundings(Arena *arena, const Entry *entry, Scheme *scheme, const Observation *observations) {
  const Graph *graph = entry->graph;
  int count = graph->value_count;
  Planner planner = {
      arena,
      scheme,
      observations,
      sole_users(arena, graph),
      find_outgoing(arena, entry),
      NEW_ARRAY(arena, Group, count),
      NEW_ARRAY(arena, Range, count),
      {NEW_ARRAY(arena, Codes, count), NEW_ARRAY(arena, bool, count), NEW_ARRAY(arena, bool, graph->nodes.count + 1)}};
  for (int i = 0; i < graph->inputs.count; i++) start_group(&planner, graph->inputs.at[i], NULL);
  for (int i = 0; i < graph->nodes.count; i++) plan_node(&planner, graph->nodes.at[i]);
  for (int i = 0; i < entry_output_count(entry) && scheme->has_integer_outputs; i++) {
    const Value *output = graph->outputs.at[i];
    bool is_float = wish_for(&scheme->wishes, entry->output_names.at[i]).dtype == DTYPE_FLOAT32;
    if (is_activation(output) && !is_float) group_of(&planner, output)->is_needed = true;
  }
  for (int i = 0; i < graph->inputs.count; i++) settle_value(&planner, graph->inputs.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) {
    Values results = graph->nodes.at[i]->outputs;
    for (int j = 0; j < results.count; j++) settle_value(&planner, results.at[j]);
  }
  return planner.roundings;
}
