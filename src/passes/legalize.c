#include "passes/legalize.h"

#include "passes/layout.h"
#include "passes/remedies.h"
#include "passes/rules.h"

typedef struct {
  const Legalization *options;
  const Map *layouts;
} Context;

static Value *remedy_decompose(const Objection *objection) {
  const Node *node = objection->node;
  if (node_computes_on_codes(node) && !op_has(node->op, VIEW)) return remedy_dequantize(objection);
  return operators[node->op]->decompose ? operators[node->op]->decompose(objection->builder, node) : NULL;
}

static Value *remedy_rewrite(const Objection *objection) {
  return objection->verdict.rewrite(objection->builder, objection->node);
}

static Value *(*const remedies[REMEDY_COUNT])(const Objection *) = {
    [DECOMPOSE] = remedy_decompose,
    [DEQUANTIZE] = remedy_dequantize,
    [SUM_CODES] = remedy_sum_codes,
    [COMPUTE_AS] = remedy_compute_as,
    [PARAMETERS_AS] = remedy_parameters_as,
    [WRAP_INDICES] = remedy_wrap_indices,
    [LOWER_RANK] = remedy_lower_rank,
    [EQUAL_RANKS] = remedy_equal_ranks,
    [AXIS_LAST] = remedy_axis_last,
    [SWITCH_LAYOUT] = remedy_switch_layout,
    [ADD_SPATIAL_AXIS] = remedy_add_spatial_axis,
    [EXPLICIT_PADDING] = remedy_explicit_padding,
    [UNDILATE] = remedy_undilate,
    [SPLIT_GROUPS] = remedy_split_groups,
    [SWAP_FILTER] = remedy_swap_filter,
    [ADD_BIAS] = remedy_add_bias,
    [ADD_RESULT_SHAPE] = remedy_add_result_shape,
    [PIXEL_MAJOR] = remedy_pixel_major,
    [DENSE_FORM] = remedy_dense_form,
    [LITERAL_SHAPE] = remedy_literal_shape,
    [ALL_AXES] = remedy_all_axes,
    [RESIZE_TO_SIZES] = remedy_resize_to_sizes,
    [REWRITE] = remedy_rewrite,
};

// NULL if the remedy is exact, or changes only the rounding.
static const char *describe_approximation(Arena *arena, const Objection *objection) {
  const Node *node = objection->node;
  const char *name = operators[node->op]->name;
  if (objection->verdict.remedy == DECOMPOSE && operators[node->op]->is_approximate) {
    return format_text(arena, "%s is replaced by a formula that is within 1e-6 of it", name);
  }
  if (objection->verdict.remedy == DEQUANTIZE && objection->target->computes_on_codes) {
    return format_text(arena, "a quantised %s is computed in float32, since %s has no integer kernel for it", name,
                       objection->target->name);
  }
  if (objection->verdict.remedy != COMPUTE_AS) return NULL;
  DType own = node_data(node)->type.dtype;
  DType used = objection->verdict.dtype;
  if (dtype_in(own, HALF_FLOATS)) return format_text(arena, "%s arithmetic is done in float32", dtype_name(own));
  if (dtype_size(own) < dtype_size(used) || node->outputs.at[0]->contents) return NULL;
  return format_text(arena, "%s on %s is done in %s, and is exact up to 2^%d", name, dtype_name(own), dtype_name(used),
                     used == DTYPE_FLOAT32 ? 24 : 31);
}

static Value *lower(Builder *builder, const Node *node) {
  const Legalization *options = ((const Context *)builder->pass->context)->options;
  Objection objection = {builder, node, options->target, options->target->judge(options->target, node)};
  Value *(*remedy)(const Objection *) = remedies[objection.verdict.remedy];
  Value *replacement = remedy ? remedy(&objection) : NULL;
  const char *approximation =
      replacement && options->approximations ? describe_approximation(builder->arena, &objection) : NULL;
  if (approximation) texts_add_once(builder->arena, options->approximations, approximation);
  return replacement;
}

// ---- The rules of the passes, in their order

static Value *canonicalize(Builder *builder, const Node *node) {
  const Target *target = ((const Context *)builder->pass->context)->options->target;
  if (node->op == OP_COMPOSITE) return lower(builder, node); // early, so that the other rules see its parts
  Value *replacement = simplify(builder, node);
  if (!replacement) replacement = raise_composite(builder, node);
  if (!replacement) replacement = fuse(builder, node);
  if (replacement) return replacement;
  return target->computes_on_codes ? fuse_quantization(builder, node) : cancel_rounding(builder, node);
}

static Value *copy_pruning_loops(Builder *builder, const Node *node, Values inputs) {
  return (node->op == OP_WHILE ? prune_loop : build_like)(builder, node, inputs);
}

static Value *simplify_and_lower(Builder *builder, const Node *node) {
  Value *replacement = simplify(builder, node);
  return replacement ? replacement : lower(builder, node);
}

static Value *copy_in_layout(Builder *builder, const Node *node, Values inputs) {
  const Axes *permutation = map_get(((const Context *)builder->pass->context)->layouts, SLICE_OF(node));
  return permutation ? build_permuted(builder, node, inputs, *permutation) : build_like(builder, node, inputs);
}

static Value *clean_up(Builder *builder, const Node *node) {
  Value *replacement = simplify(builder, node);
  if (!replacement) replacement = simplify_permutation(builder, node);
  return replacement ? replacement : lower(builder, node);
}

// An integer input or output that the graph treats as quantised throughout gets that quantisation in its type.
static const Graph *expose_quantization(Pass *pass, const Graph *graph) {
  Builder *builder = builder_new(pass);
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values arguments = values_copy(pass->arena, inputs);
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    const Value *source = node->op == OP_RETYPE ? node->inputs.at[0] : NULL;
    if (!source || source->producer || source->is_constant || source->uses > 1 || source->type.quantization) continue;
    inputs.at[source->index]->type.quantization = node->attributes.quantization;
    arguments.at[source->index] = retype(builder, inputs.at[source->index], NULL);
  }
  Values outputs = build_graph(builder, graph, arguments);
  for (int i = 0; i < outputs.count; i++) {
    const Node *last = producer_of(outputs.at[i], OP_RETYPE);
    if (last && !outputs.at[i]->type.quantization) outputs.at[i] = last->inputs.at[0];
  }
  return graph_finish(pass->arena, inputs, outputs);
}

// ---- Refusals

typedef struct {
  Arena *arena;
  const Target *target; // NULL to list only what could not be read
  Texts *problems;
  Map listed;
} Audit;

static void audit_node(const Node *node, void *context) {
  Audit *audit = context;
  const char *reason = node->op == OP_OPAQUE ? node->origin->problem : NULL;
  if (audit->target && reason && node->origin->is_unknown) return; // only its own format's writer is ever given one
  if (audit->target && node->op != OP_OPAQUE) {
    Verdict verdict = audit->target->judge(audit->target, node);
    if (verdict.remedy != ACCEPTED && !verdict.is_wish) reason = verdict.reason;
  }
  if (!reason || map_get(&audit->listed, SLICE_OF(node->origin))) return;
  map_put(&audit->listed, SLICE_OF(node->origin), node);
  APPEND(audit->arena, *audit->problems,
         format_text(audit->arena, "%s: %s", origin_text(audit->arena, node->origin), reason));
}

void list_unreadable_nodes(Arena *arena, const Graph *graph, Texts *problems) {
  graph_visit(graph, audit_node, &(Audit){arena, NULL, problems, {.arena = arena}});
}

static void refuse_if_any(Arena *arena, const Texts *problems, const char *objector) {
  if (!problems->count) return;
  const char *plural = problems->count > 1 ? "s" : "";
  const char *heading = objector ? format_text(arena, "%s cannot take %d node%s:", objector, problems->count, plural)
                                 : format_text(arena, "%d node%s cannot be read:", problems->count, plural);
  fail_with_list(FAILURE_MODEL, heading, problems->at, problems->count);
}

void require_readable(Arena *arena, const Graph *graph) {
  Texts problems = {0};
  list_unreadable_nodes(arena, graph, &problems);
  refuse_if_any(arena, &problems, NULL);
}

const Graph *legalize(Arena *arena, const Graph *graph, Values models, const Legalization *legalization) {
  const Target *target = legalization->target;
  Texts problems = {0};
  Context context = {.options = legalization};
  Pass pass = {.arena = arena, .context = &context, .folds_everything = legalization->folds_everything};
  pass.approximations = legalization->approximations;
  if (legalization->is_literal) {
    pass.rule = lower;
    graph = rebuild_graph(&pass, graph, models);
  } else {
    pass.rule = canonicalize;
    pass.copy = copy_pruning_loops;
    graph = rebuild_graph(&pass, graph, models);
    pass.copy = NULL;
    pass.rule = simplify;
    if (target->computes_on_codes) graph = expose_quantization(&pass, graph);
    pass.rule = simplify_and_lower;
    graph = apply_pass(&pass, graph);
    context.layouts = choose_layouts(arena, graph);
    pass.copy = copy_in_layout;
    if (context.layouts->count) graph = rebuild_graph(&pass, graph, graph->inputs);
    pass.copy = NULL;
    pass.rule = clean_up;
    graph = apply_pass(&pass, graph);
  }
  graph_visit(graph, audit_node, &(Audit){arena, target, &problems, {.arena = arena}});
  refuse_if_any(arena, &problems, target->name);
  return graph;
}
