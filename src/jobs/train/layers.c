// Which constants are weights, and the layers that they belong to.
#include "jobs/train/train.h"
#include "ops/substitution.h"

typedef struct {
  const char *layer; // NULL for a constant that is no layer's weight, and so is trained only by its own name
  Value *constant;
} Candidate;

typedef struct {
  Arena *arena;
  LIST(Candidate) list;
} Candidates;

static bool is_product(const Node *node) {
  return node && (node->op == OP_MATMUL || node->op == OP_CONV || node->op == OP_CONV_TRANSPOSE);
}

// The float constant of the file that the value is, in another shape or width; NULL if there is none.
static Value *stored_weight(Value *value) {
  while (value && value_is_weight(value) && value->producer) {
    Op op = value->producer->op;
    if (op != OP_CAST && op != OP_TRANSPOSE && !op_has(op, VIEW)) return NULL;
    value = value->producer->inputs.at[0];
  }
  return value && value->is_constant && dtype_in(value->type.dtype, FLOATS) ? value : NULL;
}

// The node whose layer an operand belongs to. A bias that is added to a product is that product's.
static const Node *owner_of(const Node *node, int operand) {
  if (is_product(node) || node->op == OP_NORMALIZE || node->op == OP_PRELU || node->op == OP_GATHER) return node;
  const Node *other = node->op == OP_ADD ? live_producer(node->inputs.at[!operand]) : NULL;
  while (other && op_has(other->op, VIEW)) other = live_producer(other->inputs.at[0]);
  bool holds_weight =
      is_product(other) && (value_is_weight(other->inputs.at[0]) || value_is_weight(other->inputs.at[1]));
  return holds_weight && node->inputs.at[operand]->type.rank ? other : NULL;
}

static void list_candidates(Candidates *candidates, Values results) {
  Nodes nodes = nodes_behind(candidates->arena, results, &(Map){0});
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.at[i];
    if (node->op == OP_COMPOSITE) list_candidates(candidates, node->graphs[0]->outputs);
    for (int operand = 0; operand < node->inputs.count; operand++) {
      Value *constant = stored_weight(node->inputs.at[operand]);
      if (!constant) continue;
      Candidate candidate = {.constant = constant};
      const Node *owner = node->outputs.at[0]->is_constant ? NULL : owner_of(node, operand);
      if (owner) candidate.layer = owner->origin ? owner->origin->name : "";
      APPEND(candidates->arena, candidates->list, candidate);
    }
  }
}

// Names have brackets and backslashes of their own, so only * is special.
static bool matches(const char *pattern, const char *name) {
  const char *star = NULL;
  const char *resumed = NULL;
  while (name && *name) {
    if (*pattern == '*') {
      star = ++pattern;
      resumed = name;
    } else if (*pattern == *name) {
      pattern++;
      name++;
    } else if (star) {
      pattern = star;
      name = ++resumed;
    } else {
      return false;
    }
  }
  return name && !pattern[strspn(pattern, "*")];
}

static bool is_chosen_by(const char *pattern, const Candidate *candidate) {
  const char *name = candidate->constant->name;
  if (candidate->layer) return matches(pattern, candidate->layer) || matches(pattern, name);
  return name && text_equals(pattern, name);
}

static _Noreturn void fail_without_layer(const Candidates *candidates, const char *pattern) {
  Texts layers = {0};
  for (int i = 0; i < candidates->list.count; i++) {
    if (candidates->list.at[i].layer) texts_add_once(candidates->arena, &layers, candidates->list.at[i].layer);
  }
  require(layers.count, "the model has no layer with float weights; name any other float constant with --trainable");
  const char *heading =
      format_text(candidates->arena, "no layer with float weights is called '%s'; these are:", pattern);
  fail_with_list(FAILURE_MODEL, heading, layers.at, layers.count);
}

Values choose_weights(Arena *arena, Value *prediction, const char *const *patterns, int count) {
  Candidates candidates = {arena};
  list_candidates(&candidates, VALUES(prediction));
  ValueList weights = {0};
  Map chosen = {.arena = arena};
  for (int i = 0; i < count; i++) {
    bool is_found = false;
    for (const Candidate *one = candidates.list.at; one < candidates.list.at + candidates.list.count; one++) {
      if (!is_chosen_by(patterns[i], one)) continue;
      is_found = true;
      if (!map_get(&chosen, SLICE_OF(one->constant))) APPEND(arena, weights, one->constant);
      map_put(&chosen, SLICE_OF(one->constant), one);
    }
    if (!is_found) fail_without_layer(&candidates, patterns[i]);
  }
  return listed_values(weights);
}
