#include "passes/layout.h"

#include "ops/compose.h"
#include "ops/target.h"
#include "passes/rules.h"

enum { MAX_CANDIDATES = 8, ASSUMED_FREE_SIZE = 32 };

// A look-up in a table is a function of each index.
static bool is_look_up(const Node *node) {
  return node->op == OP_GATHER && node->inputs.at[0]->is_constant && input_type(node, 0)->rank == 1;
}

static int region_rank(const Node *node) {
  return op_has(node->op, POINTWISE) || is_look_up(node) ? output_type(node)->rank : input_type(node, 0)->rank;
}

bool follows_layout(const Node *node) {
  bool can_follow = op_has(node->op, POINTWISE | REDUCES) || node->op == OP_CONCAT || node->op == OP_SPLIT ||
                    node->op == OP_SLICE || node->op == OP_PAD || node->op == OP_CUMSUM || is_look_up(node);
  return can_follow && node_is_ranked(node) && region_rank(node) > 1 && !value_is_weight(node->outputs.at[0]) &&
         !is_per_axis(output_type(node)->quantization) && !is_per_axis(input_type(node, 0)->quantization);
}

static bool is_permuted_operand(const Node *node, int index) {
  if (is_look_up(node)) return index == 1;
  return op_has(node->op, POINTWISE) || (is_data_operand(node, index) && (node->op != OP_PAD || index == 0));
}

static bool drops_axes(const Node *node) { return op_has(node->op, REDUCES) && !node->attributes.keep_dims; }

// ---- Choosing

// A value that crosses a region's border, and the permutation of it that the other side has or wants.
typedef struct {
  Type type;
  Axes wanted;
} Border;

typedef struct Region {
  bool exists; // its node follows the layout
  struct Region *merged_into;
  LIST(Border) borders;
  const Axes *choice;
} Region;

typedef struct {
  Arena *arena;
  Region *regions; // by node index
  Map seen;
  bool *feeds_transposition; // by node index: a reshape whose only user is one
} Analysis;

static Region *region_of(const Analysis *analysis, const Node *node) {
  Region *region = &analysis->regions[node->index];
  if (!region->exists) return NULL;
  for (; region->merged_into; region = region->merged_into) {
    if (region->merged_into->merged_into) region->merged_into = region->merged_into->merged_into;
  }
  return region;
}

// The region whose permutation the value comes out in.
static Region *source_region(const Analysis *analysis, const Value *value) {
  const Node *producer = live_producer(value);
  return producer && !drops_axes(producer) ? region_of(analysis, producer) : NULL;
}

static void add_border(Analysis *analysis, Region *region, const Value *value, const Type *type, Axes wanted) {
  uint64_t key = hash_bytes(hash_number((uintptr_t)region, (uintptr_t)value),
                            (Slice){(const char *)wanted.at, (size_t)wanted.count});
  if (map_get(&analysis->seen, SLICE_OF(key))) return;
  map_put(&analysis->seen, SLICE_OF(key), region);
  Border border = {{.dtype = type->dtype}, wanted};
  for (int axis = type->rank - wanted.count; axis < type->rank; axis++) {
    type_append(&border.type, axis < 0 ? dim_of(1) : type->dims[axis]);
  }
  APPEND(analysis->arena, region->borders, border);
}

static bool joins_regions(const Analysis *analysis, const Node *node, int index) {
  return region_of(analysis, node) && is_permuted_operand(node, index) &&
         input_type(node, index)->rank == region_rank(node);
}

// One transposition more on either side of "reshape, transpose, reshape", as in a shuffle of channels, is later joined
// with the one that is there.
static bool follows_transposition(const Value *value) {
  const Node *reshaping = sole_producer(value, OP_RESHAPE);
  return reshaping && sole_producer(reshaping->inputs.at[0], OP_TRANSPOSE) && splits_and_merges(reshaping);
}

static void note_reshape_before(const Analysis *analysis, const Node *node) {
  const Node *reshaping = node->op == OP_TRANSPOSE ? sole_producer(node->inputs.at[0], OP_RESHAPE) : NULL;
  if (reshaping && reshaping->inputs.at[0]->uses == 1)
    analysis->feeds_transposition[reshaping->index] = splits_and_merges(reshaping);
}

static void add_borders(Analysis *analysis, const Node *node) {
  Region *own = region_of(analysis, node);
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!input || value_is_weight(input)) continue;
    Region *source = source_region(analysis, input);
    if (source && joins_regions(analysis, node, i)) continue;
    if (source && node->op != OP_SHAPE && !analysis->feeds_transposition[node->index]) {
      add_border(analysis, source, input, &input->type,
                 node->op == OP_TRANSPOSE ? node->attributes.axes : axes_range(0, input->type.rank));
    }
    if (!own || !is_permuted_operand(node, i) || follows_transposition(input)) continue;
    const Node *transposition = joins_regions(analysis, node, i) ? producer_of(input, OP_TRANSPOSE) : NULL;
    add_border(analysis, own, input, &input->type,
               transposition ? permutation_inverse(transposition->attributes.axes) : axes_range(0, region_rank(node)));
  }
  if (own && drops_axes(node)) {
    Type kept = *input_type(node, 0);
    for (int i = 0; i < node_axes(node).count; i++) kept.dims[node_axes(node).at[i]] = dim_of(1);
    add_border(analysis, own, node->outputs.at[0], &kept, axes_range(0, kept.rank));
  }
}

static double border_cost(const Border *border, Axes permutation) {
  if (axes_equal(border->wanted, permutation)) return 0;
  Type permuted = {0};
  double bytes = dtype_size(border->type.dtype);
  for (int i = 0; i < permutation.count; i++) {
    Dim size = border->type.dims[permutation.at[i]];
    type_append(&permuted, size);
    bytes *= dim_is_known(size) ? (double)size.constant : ASSUMED_FREE_SIZE;
  }
  Axes needed = permutation_compose(permutation_inverse(permutation), border->wanted);
  return permutation_is_free(needed, &permuted) ? 1 : bytes;
}

static const Axes *cheapest_permutation(Arena *arena, const Region *region, int rank) {
  Axes candidates[MAX_CANDIDATES] = {axes_range(0, rank)};
  int count = 1;
  for (int i = 0; i < region->borders.count && count < MAX_CANDIDATES; i++) {
    int match = 0;
    while (match < count && !axes_equal(candidates[match], region->borders.at[i].wanted)) match++;
    if (match == count) candidates[count++] = region->borders.at[i].wanted;
  }
  int best = 0;
  double costs[MAX_CANDIDATES] = {0};
  for (int candidate = 0; candidate < count; candidate++) {
    for (int i = 0; i < region->borders.count; i++)
      costs[candidate] += border_cost(&region->borders.at[i], candidates[candidate]);
    if (costs[candidate] < costs[best]) best = candidate;
  }
  return arena_copy(arena, &candidates[best], sizeof(Axes));
}

static void start_region(const Analysis *analysis, const Node *node) {
  analysis->regions[node->index].exists = follows_layout(node);
  for (int i = 0; i < node->inputs.count; i++) {
    Region *source =
        node->inputs.at[i] && joins_regions(analysis, node, i) ? source_region(analysis, node->inputs.at[i]) : NULL;
    Region *own = region_of(analysis, node);
    if (source && source != own) own->merged_into = source;
  }
}

// Without a transposition, every border wants the order that it has.
static bool may_change_layout(const Graph *graph) {
  for (int i = 0; i < graph->nodes.count; i++) {
    if (graph->nodes.at[i]->op == OP_TRANSPOSE || graph->nodes.at[i]->graphs[1]) return true;
  }
  return false;
}

static void choose_in_graph(Map *choices, const Graph *graph) {
  if (!may_change_layout(graph)) return;
  Arena *scratch = arena_new(choices->arena);
  Analysis analysis = {scratch,
                       NEW_ARRAY(scratch, Region, graph->nodes.count + 1),
                       {.arena = scratch},
                       NEW_ARRAY(scratch, bool, graph->nodes.count + 1)};
  for (int i = 0; i < graph->nodes.count; i++) note_reshape_before(&analysis, graph->nodes.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) start_region(&analysis, graph->nodes.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) add_borders(&analysis, graph->nodes.at[i]);
  for (int i = 0; i < graph->outputs.count; i++) {
    const Value *output = graph->outputs.at[i];
    Region *source = source_region(&analysis, output);
    if (source) add_border(&analysis, source, output, &output->type, axes_range(0, output->type.rank));
  }
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    for (int j = 0; j < COUNT_OF(node->graphs) && node->graphs[1]; j++) choose_in_graph(choices, node->graphs[j]);
    Region *region = region_of(&analysis, node);
    if (!region) continue;
    if (!region->choice) region->choice = cheapest_permutation(choices->arena, region, region_rank(node));
    if (!permutation_is_identity(*region->choice)) map_put(choices, SLICE_OF(node), region->choice);
  }
  arena_free(scratch);
}

Map *choose_layouts(Arena *arena, const Graph *graph) {
  Map *choices = NEW(arena, Map);
  choices->arena = arena;
  choose_in_graph(choices, graph);
  return choices;
}

// ---- Rewriting

Value *build_permuted(Builder *builder, const Node *node, Values inputs, Axes permutation) {
  for (int i = 0; i < inputs.count; i++) {
    Value *input = inputs.at[i];
    if (!is_permuted_operand(node, i) || input->type.rank == 0) continue;
    inputs.at[i] = transpose(builder, raise_rank(builder, input, permutation.count), permutation);
  }
  if (node->op == OP_PAD) inputs.at[1] = pick(builder, inputs.at[1], permutation);
  Attributes attributes = node->attributes;
  Axes inverse = permutation_inverse(permutation);
  if (op_has(node->op, ONE_AXIS) && !is_look_up(node)) attributes.axis = (int32_t)inverse.at[attributes.axis];
  if (op_has(node->op, SOME_AXES)) attributes.axes = permutation_compose(inverse, attributes.axes);
  if (drops_axes(node)) inverse = permutation_inverse(permutation_without(permutation, node_axes(node)));

  Values results = editable_members(builder, build_changed(builder, node, &attributes, inputs));
  for (int i = 0; i < results.count; i++) results.at[i] = transpose(builder, results.at[i], inverse);
  return build_tuple(builder, results);
}
