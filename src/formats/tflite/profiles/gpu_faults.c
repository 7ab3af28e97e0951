// Pairs of operators that LiteRT's GPU accelerator takes, merges, and then computes wrongly. Each is found in a file,
// and kept out of one that is being written.
#include <float.h>

#include "formats/tflite/profiles/limits.h"
#include "recipes/detours.h"

// ---- In a file

typedef struct {
  Findings *findings;
  const Map *places;
  Site *makers; // of each tensor; zeroed if there is none
} Search;

static const Site *maker_of(const Search *search, const Site *site, int operand) {
  Slot slot = site_input(site, operand);
  return slot.exists && search->makers[slot.index].message ? &search->makers[slot.index] : NULL;
}

static bool is_made_by(const Site *maker, int builtin) { return maker && maker->builtin == builtin; }

static bool gives_no_negatives(const Site *site) {
  double activation = site ? site_option(site, "fused_activation_function") : 0;
  return is_made_by(site, BUILTIN(RELU)) || is_made_by(site, BUILTIN(RELU6)) || activation == ACTIVATION(RELU) ||
         activation == ACTIVATION(RELU6);
}

// The zeros become the pooling's own padding, which does not count.
static bool pools_zeros(const Search *search, const Site *site) {
  const Site *padding = maker_of(search, site, 0);
  if (!is_made_by(padding, BUILTIN(PAD))) return false;
  return site->builtin == BUILTIN(AVERAGE_POOL_2D) ||
         (site->builtin == BUILTIN(MAX_POOL_2D) && !gives_no_negatives(maker_of(search, padding, 0)));
}

static bool rejoins_a_split(const Search *search, const Site *site) {
  const Site *split = maker_of(search, site, 0);
  if (site->builtin != BUILTIN(CONCATENATION) ||
      !(is_made_by(split, BUILTIN(SPLIT)) || is_made_by(split, BUILTIN(SPLIT_V))))
    return false;
  for (int i = 1; i < site_input_count(site); i++) {
    const Site *other = maker_of(search, site, i);
    if (!other || other->message != split->message) return false;
  }
  return true;
}

// See copies_shared_outputs().
static bool reduces_an_output(const Site *site) {
  Slot input = site_input(site, 0);
  bool reduces = site->options && site->options->type == TFL_REDUCER_OPTIONS;
  return reduces && input.exists && is_port(site, TFL_SUB_GRAPH__OUTPUTS, &input);
}

static bool adds_one_mask_to_heads(const Search *search, const Site *site) {
  for (int i = 0; i < 2 && site->builtin == BUILTIN(ADD); i++) {
    Slot scores = site_input(site, i);
    Slot mask = site_input(site, !i);
    bool is_shared = mask.rank == 4 && scores.rank == 4 && mask.dims[1] < scores.dims[1] && mask.dims[2] > 1;
    if (is_shared && is_made_by(maker_of(search, site, i), BUILTIN(BATCH_MATMUL))) return true;
  }
  return false;
}

// NULL if it is none.
static const char *miscomputed_form(const Search *search, const Site *site) {
  if (pools_zeros(search, site)) return "pooling right after padding with zeros";
  if (rejoins_a_split(search, site)) return "a concatenation of nothing but the parts of one split";
  return reduces_an_output(site) ? "a reduction of a tensor that is also an output" : NULL;
}

static void report_faults(const Search *search, const Site *site) {
  const char *form = miscomputed_form(search, site);
  if (form) report_error(search->findings, site_place(site, search->places), GPU_MISCOMPUTES "%s", form);
  if (adds_one_mask_to_heads(search, site))
    report_warning(
        search->findings, site_place(site, search->places),
        "it adds one mask to the scores of several heads, which some phones have got wrong; replay `nnferry run --vectors` there");
}

void find_gpu_faults(const Message *file, const Map *places, Prediction *prediction) {
  Arena *arena = prediction->findings.arena;
  const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, 0);
  Search search = {&prediction->findings, places,
                   NEW_ARRAY(arena, Site, field_count(subgraph, TFL_SUB_GRAPH__TENSORS))};
  for (int i = 0; i < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); i++) {
    Site site = site_at(arena, file, subgraph, i);
    report_faults(&search, &site);
    for (int j = 0; j < field_count(site.message, TFL_OPERATOR__OUTPUTS); j++) {
      Slot result = tensor_slot(file, subgraph, get_int_at(site.message, TFL_OPERATOR__OUTPUTS, j));
      if (result.exists) search.makers[result.index] = site;
    }
  }
}

// ---- In a graph

// A maximum with the lowest number changes nothing, and keeps the two apart.
static Value *pool_after_a_step(Builder *builder, const Node *node) {
  Value *x = node->inputs.at[0];
  Attributes attributes = {.dtype = x->type.quantization ? x->type.dtype : DTYPE_UNKNOWN,
                           .quantization = x->type.quantization};
  return build_with_input(builder, node, 0,
                          build(builder, OP_MAX, &attributes, VALUES(x, scalar_like(builder, x, -FLT_MAX))));
}

static Value *join_slices(Builder *builder, const Node *node) {
  const Node *split = node->inputs.at[0]->producer;
  Values slices = tuple_members(builder, split_by_slices(builder, split));
  Values parts = values_copy(builder->arena, node->inputs);
  for (int i = 0; i < parts.count; i++) {
    int position = 0;
    while (split->outputs.at[position] != parts.at[i]) position++;
    parts.at[i] = slices.at[position];
  }
  return build_like(builder, node, parts);
}

Verdict avoid_gpu_faults(const Node *node) {
  const Node *earlier = node->inputs.count && node->inputs.at[0] ? live_producer(node->inputs.at[0]) : NULL;
  if (!earlier) return ACCEPT;
  if (earlier->op == OP_PAD && earlier->attributes.fill == FILL_CONSTANT &&
      (node->op == OP_AVERAGE_POOL || node->op == OP_MAX_POOL)) {
    double filler = 0;
    const Node *source = live_producer(earlier->inputs.at[0]);
    if (node_input(earlier, 2)) constant_scalar(earlier->inputs.at[2], &filler);
    bool is_harmless =
        filler != 0 || (node->op == OP_MAX_POOL && source && source->op == OP_CLIP && source->attributes.low == 0);
    return is_harmless ? ACCEPT : (Verdict){REWRITE, .rewrite = pool_after_a_step};
  }
  bool rejoins = node->op == OP_CONCAT && earlier->op == OP_SPLIT;
  for (int i = 1; rejoins && i < node->inputs.count; i++) rejoins = live_producer(node->inputs.at[i]) == earlier;
  return rejoins ? (Verdict){REWRITE, .rewrite = join_slices} : ACCEPT;
}
