// A profile as a target: a node is written by itself, the result is judged, and a way around is sought for what fails.
// What has none is let through, so that the judgement of the whole file can list it.
#include "formats/tflite/profiles/limits.h"
#include "formats/tflite/writer.h"
#include "ops/windows.h"
#include "recipes/detours.h"

typedef struct {
  Arena *arena;
  Target own; // the format's
  const TargetProfile *profile;
  Texts *changes;
} Context;

typedef struct {
  Limit limit;
  unsigned types; // that the kernel has
} Obstacle;

static Obstacle find_obstacle(const Context *context, const Node *node) {
  Arena *scratch = arena_new(context->arena);
  const bool *is_weight = NULL;
  const Message *file = draft_node(scratch, node, &is_weight);
  const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, 0);
  Obstacle obstacle = {NO_LIMIT};
  for (int i = 0; i < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS) && !obstacle.limit; i++) {
    Site site = site_at(scratch, file, subgraph, i);
    site.is_weight = is_weight;
    const Kernel *kernel = kernel_at(context->profile, &site);
    obstacle = (Obstacle){judge_site(context->profile, &site).limit, kernel ? kernel->types : 0};
  }
  arena_free(scratch);
  return obstacle;
}

#define BY(remedy) ((Verdict){remedy})
#define REWRITE_BY(function) ((Verdict){REWRITE, .rewrite = (function)})

// ---- Other operators

static Verdict around_convolution(const Node *node) {
  if (node->attributes.groups > 1 && !conv_is_depthwise(node)) return BY(SPLIT_GROUPS);
  if (window_is_dilated(node) && node->attributes.dilations[0] != node->attributes.dilations[1]) return BY(UNDILATE);
  return REWRITE_BY(without_depth_multiplier);
}

static Verdict around_gather(const Node *node) {
  if (node->attributes.batch_dims) return BY(DECOMPOSE);
  if (input_type(node, 1)->dtype != DTYPE_INT32) return (Verdict){PARAMETERS_AS, .dtype = DTYPE_INT32};
  return REWRITE_BY(gather_plainly);
}

typedef struct {
  bool computes, searches;
} Contents;

static void note_contents(const Node *node, void *context) {
  Contents *contents = context;
  Op op = node->op;
  contents->computes |= !op_has(op, MOVES_DATA | VIEW);
  contents->searches |=
      op == OP_IF || op == OP_WHILE || op == OP_SUPPRESS || op == OP_TOP_K || op == OP_NON_ZERO || op == OP_ARG_MAX;
}

// Where the processor stands in, one operator of its own is better than parts that are blocked too. A state would need
// variables, which only a whole runtime has.
static bool is_worth_spelling_out(const TargetProfile *profile, const Node *composite) {
  if (!profile->falls_back) return true;
  Contents contents = {0};
  graph_visit(composite->graphs[0], note_contents, &contents);
  bool needs_floats = contents.computes && limits_of(profile)->computes_only_on_codes;
  return !source_operator(composite)->states.count && !contents.searches && !needs_floats;
}

static Verdict around_operator(const Context *context, const Node *node) {
  static Value *(*const detours[OP_COUNT])(Builder *, const Node *) = {
      [OP_ARG_MAX] = giving_int32,    [OP_ARG_MIN] = giving_int32,          [OP_CAST] = cast_in_steps,
      [OP_CEIL] = ceil_by_floor,      [OP_CONCAT] = concat_in_groups,       [OP_CUMSUM] = plain_running_sum,
      [OP_EXPAND] = repeat_by_concat, [OP_LEAKY_RELU] = without_leaky_relu, [OP_NOT] = logic_by_arithmetic,
      [OP_OR] = logic_by_arithmetic,  [OP_POW] = power_by_products,         [OP_SHAPE] = giving_int32,
      [OP_SIGN] = sign_by_comparing,  [OP_SLICE] = reverse_by_gather,       [OP_SPLIT] = split_by_slices,
      [OP_TILE] = repeat_by_concat,
  };
  bool leaves_codes = node_computes_on_codes(node) && limits_of(context->profile)->computes_only_on_codes;
  switch (node->op) {
  case OP_CONV: return around_convolution(node);
  case OP_CONV_TRANSPOSE: return REWRITE_BY(transposed_then_cropped);
  case OP_MATMUL:
    return is_dense_layer(node) ? REWRITE_BY(dense_by_convolution) : REWRITE_BY(with_constant_on_the_right);
  case OP_PRELU:
    return has_one_slope_for_each_channel(node) && input_type(node, 1)->rank > 1 ? REWRITE_BY(with_slopes_as_vector)
                                                                                 : BY(DECOMPOSE);
  case OP_GATHER:
  case OP_GATHER_ND: return around_gather(node);
  case OP_COMPOSITE: return is_worth_spelling_out(context->profile, node) ? BY(DECOMPOSE) : ACCEPT;
  case OP_LSTM: return context->profile->falls_back ? ACCEPT : BY(DECOMPOSE);
  case OP_DEPTH_TO_SPACE:
  case OP_SPACE_TO_DEPTH:
  case OP_SQUEEZE:
  case OP_UNSQUEEZE:
  case OP_ATAN2:
  case OP_CLIP:
  case OP_ELU:
  case OP_GELU:
  case OP_GELU_TANH:
  case OP_HARD_SWISH:
  case OP_LOG_SOFTMAX:
  case OP_LRN:
  case OP_PAD:
  case OP_RESIZE: return leaves_codes ? ACCEPT : BY(DECOMPOSE);
  default: return detours[node->op] ? REWRITE_BY(detours[node->op]) : ACCEPT;
  }
}

// ---- Other types

static bool constants_fit_int32(Arena *arena, const Node *node) {
  Arena *scratch = arena_new(arena);
  bool fit = true;
  for (int i = 0; i < node->inputs.count; i++) {
    const int64_t *numbers = is_data_operand(node, i) ? constant_integers(scratch, node->inputs.at[i]) : NULL;
    for (int64_t j = 0, count = numbers ? type_count(input_type(node, i)) : 0; j < count; j++)
      fit &= numbers[j] >= INT32_MIN && numbers[j] <= INT32_MAX;
  }
  arena_free(scratch);
  return fit;
}

static Verdict around_type(const Context *context, const Node *node, unsigned types) {
  const Value *data = node_data(node);
  bool only_converts = op_has(node->op, CONVERTS) && node->op != OP_ARG_MIN && node->op != OP_ARG_MAX;
  if (!data || only_converts || limits_of(context->profile)->computes_only_on_codes) return ACCEPT;
  if (node_computes_on_codes(node)) return data->type.dtype == DTYPE_UINT8 ? ACCEPT : BY(DEQUANTIZE);
  bool divides = node->op == OP_FLOOR_DIV || node->op == OP_FLOOR_MOD; // which a GPU does too loosely for integers
  if (data->type.quantization || (divides && context->profile->falls_back && data->type.dtype != DTYPE_INT64))
    return ACCEPT;
  if (data->type.dtype == DTYPE_INT64 && !constants_fit_int32(context->arena, node)) return ACCEPT;
  if (data->type.dtype == DTYPE_INT64) types |= INT32; // as a first step, since nothing else is cast from int64
  unsigned substitutes = dtype_in(data->type.dtype, INTEGERS) ? REAL | INT32 : REAL;
  Verdict verdict =
      judge_data_type(node, types & substitutes & tflite_counterparts[node->op].types & ~DTYPE_BIT(data->type.dtype));
  return verdict.remedy == NO_REMEDY ? ACCEPT : verdict;
}

// A later version stands for a higher rank, a further form or a further type.
static Verdict around_version(const Context *context, const Node *node) {
  if (output_type(node)->rank > 4) return BY(LOWER_RANK);
  bool is_form = node->op == OP_CAST || node->op == OP_MATMUL || node->op == OP_RESIZE || node->attributes.groups > 1 ||
                 node->attributes.batch_dims;
  if (is_form) return around_operator(context, node);
  bool is_float = !node_data(node) || dtype_in(node_data(node)->type.dtype, FLOATS);
  return is_float ? ACCEPT : around_type(context, node, REAL | INT32);
}

// ---- Constants

static bool is_on_constants(const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    if (node->inputs.at[i] && !node->inputs.at[i]->is_constant) return false;
  }
  return node->inputs.count && node_can_evaluate(node) && !node_allocates(node) && type_is_static(output_type(node));
}

// A weight stays small if the runtime can widen it in another way, and has the memory to do so.
static Verdict around_constants(const Context *context, const Node *node) {
  const Type *stored = input_type(node, 0);
  bool has_memory = !limits_of(context->profile)->has_little_memory;
  if (node->op == OP_DEQUANTIZE && is_per_axis(stored->quantization) && dtype_bits(stored->dtype) == 8 && has_memory)
    return REWRITE_BY(dequantize_then_scale);
  if (value_is_weight(node->outputs.at[0]))
    texts_add_once(context->arena, context->changes,
                   format_text(context->arena, "weights in %s are stored in %s, since %s cannot widen them",
                               dtype_name(stored->dtype), dtype_name(output_type(node)->dtype),
                               context->profile->name));
  return REWRITE_BY(folded);
}

// No target asks for fewer than four.
static bool can_lose_axes(const Node *node) {
  bool has_many = output_type(node)->rank > 4 || input_type(node, 0)->rank > 4 || node->op == OP_GATHER;
  return has_many && !op_has(node->op, HAS_LAYOUT);
}

static Verdict way_around(const Context *context, const Node *node) {
  if (node->op == OP_DEQUANTIZE_BLOCKS)
    return limits_of(context->profile)->is_whole_runtime && context->profile->version >= BLOCKS_RELEASE ? ACCEPT
                                                                                                        : BY(DECOMPOSE);
  if (node->op == OP_IF || node->op == OP_WHILE || node->op == OP_OPAQUE) return ACCEPT;
  bool wastes_memory = limits_of(context->profile)->has_little_memory && value_is_weight(node->outputs.at[0]);
  Obstacle obstacle = wastes_memory ? (Obstacle){LIMIT_OPERATOR} : find_obstacle(context, node);
  if (obstacle.limit && is_on_constants(node)) return around_constants(context, node);
  if (obstacle.limit && node->op == OP_COMPOSITE && obstacle.limit != LIMIT_OTHER)
    return around_operator(context, node);
  // No device casts to int64, so the few kernels that have it are of no use.
  bool is_wide = node_data(node) && node_data(node)->type.dtype == DTYPE_INT64 && !op_has(node->op, CONVERTS);
  if (!obstacle.limit && is_wide && !limits_of(context->profile)->is_whole_runtime) obstacle.limit = LIMIT_TYPE;
  switch (obstacle.limit) {
  case LIMIT_OPERATOR: return around_operator(context, node);
  case LIMIT_VERSION: return around_version(context, node);
  case LIMIT_TYPE: return around_type(context, node, obstacle.types);
  case LIMIT_HIGH_RANK: return can_lose_axes(node) ? BY(LOWER_RANK) : ACCEPT;
  case LIMIT_LOW_RANK: return REWRITE_BY(with_leading_axes);
  case LIMIT_UNEQUAL_RANKS: return op_has(node->op, POINTWISE) ? BY(EQUAL_RANKS) : ACCEPT;
  case LIMIT_BROADCAST: return node->op == OP_MATMUL ? REWRITE_BY(with_whole_batches) : REWRITE_BY(with_whole_operands);
  default: return ACCEPT;
  }
}

static Value *free_to_unroll(Builder *builder, const Node *node) {
  Attributes attributes = node->attributes;
  attributes.was_loop = false;
  return build_changed(builder, node, &attributes, node->inputs);
}

static Verdict judge(const Target *target, const Node *node) {
  const Context *context = target->context;
  if (node->attributes.was_loop && context->profile->fixes_sizes) return REWRITE_BY(free_to_unroll);
  Verdict verdict = context->own.judge(&context->own, node);
  if (verdict.remedy != ACCEPTED) return verdict;
  const Limits *limits = context->profile->limits;
  verdict = way_around(context, node);
  if (verdict.remedy == ACCEPTED && limits->judge_neighbours) verdict = limits->judge_neighbours(node);
  verdict.is_wish = true;
  return verdict;
}

Target tflite_profile_target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  Target target = tflite_dialect_target(arena, entry, options);
  if (!options->profile) return target;
  target.context = arena_copy(arena, &(Context){arena, target, options->profile, options->changes}, sizeof(Context));
  target.name = options->profile->name;
  target.judge = judge;
  return target;
}
