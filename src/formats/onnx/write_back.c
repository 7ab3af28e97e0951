// Which of the source's own nodes are written back, and the opset that this leads to. A composite can always be inlined
// instead; an opaque node cannot, so it decides.
#include "base/numbers.h"
#include "formats/onnx/native.h"

const SourceNode *source_node(const Node *node) {
  if ((node->op != OP_COMPOSITE && node->op != OP_OPAQUE) || !node->origin) return NULL;
  const SourceNode *source = node->origin->family == onnx_schema ? node->origin->native : NULL;
  return source && source->opsets.first <= source->opsets.last ? source : NULL;
}

static Opsets common_opsets(Opsets a, Opsets b) {
  return (Opsets){(int)max64(a.first, b.first), (int)min64(a.last, b.last)};
}

typedef struct {
  Opsets allowed;      // by the options and the opaque nodes; later by the composites that are written back too
  int needed;          // by the other nodes, as they are
  const Node *blocker; // an opaque node that cannot be written back
  Target plain;
} Plan;

// Its graphs use names from around it, which nothing keeps valid.
static bool has_graphs(const Message *node) {
  for (int i = 0; i < field_count(node, ONNX_NODE__ATTRIBUTE); i++) {
    const Message *attribute = get_message_at(node, ONNX_NODE__ATTRIBUTE, i);
    if (field_present(attribute, ONNX_ATTRIBUTE__G) || field_present(attribute, ONNX_ATTRIBUTE__GRAPHS)) return true;
  }
  return false;
}

static void survey_demands(const Node *node, void *context) {
  Plan *plan = context;
  const SourceNode *source = source_node(node);
  if (node->op == OP_OPAQUE) {
    if (source) plan->allowed = common_opsets(plan->allowed, source->opsets);
    bool is_blocker = !source || has_graphs(source->message) || plan->allowed.first > plan->allowed.last;
    if (is_blocker && !plan->blocker) plan->blocker = node;
  } else if (source) {
    plan->needed = (int)max64(plan->needed, source->opsets.first);
  } else if (!operators[node->op]->decompose) {
    plan->needed = (int)max64(plan->needed, onnx_opset_needed(node));
  }
}

static int planned_opset(const Plan *plan) {
  return (int)clamp64(plan->needed, plan->allowed.first, plan->allowed.last);
}

static bool is_written_back(const Plan *plan, const Node *node) {
  const SourceNode *source = source_node(node);
  return source && source->opsets.first <= planned_opset(plan) && planned_opset(plan) <= source->opsets.last;
}

static void survey_composites(const Node *node, void *context) {
  Plan *plan = context;
  if (is_written_back(plan, node)) plan->allowed = common_opsets(plan->allowed, source_node(node)->opsets);
}

static Plan make_plan(const Graph *graph, const WriteOptions *options) {
  Plan plan = {{OLDEST_WRITTEN_OPSET, NEWEST_OPSET}, DEFAULT_OPSET};
  if (options->version) plan.allowed = (Opsets){options->version, options->version};
  graph_visit(graph, survey_demands, &plan);
  graph_visit(graph, survey_composites, &plan);
  return plan;
}

static Verdict judge(const Target *target, const Node *node) {
  const Plan *plan = target->context;
  if (node->op == OP_OPAQUE || is_written_back(plan, node)) return ACCEPT;
  if (node->op == OP_COMPOSITE) return OBJECT(DECOMPOSE, "the opset that is written has no such operator");
  Verdict verdict = plan->plain.judge(&plan->plain, node);
  if (verdict.remedy != ACCEPTED || onnx_opset_needed(node) <= plan->allowed.last) return verdict;
  return OBJECT(DECOMPOSE, "it needs a newer opset than other nodes allow; choose one with --opset");
}

Target onnx_target_with_sources(Arena *arena, const Entry *entry, const WriteOptions *options) {
  Plan plan = make_plan(entry->graph, options);
  Target target = plan.plain = onnx_target(arena, entry, options);
  target.judge = judge;
  target.context = arena_copy(arena, &plan, sizeof plan);
  return target;
}

const char *onnx_obstacle(Arena *arena, const Model *model, const WriteOptions *options) {
  const SourceFile *file = model->native;
  if (field_present(file->message, ONNX_MODEL__TRAINING_INFO))
    return "its training information refers to the graph's tensors by name";
  const Node *blocker = make_plan(model->entries.at[0].graph, options).blocker;
  if (!blocker) return NULL;
  return format_text(arena, "%s could not be read, and cannot be moved to another %s",
                     origin_text(arena, blocker->origin),
                     source_node(blocker) && has_graphs(source_node(blocker)->message) ? "graph" : "opset");
}

static void narrow_opsets(const Node *node, void *context) {
  Opsets *opsets = context;
  const SourceNode *source = source_node(node);
  *opsets = common_opsets(*opsets, source ? source->opsets : (Opsets){onnx_opset_needed(node), NEWEST_OPSET});
}

int onnx_opset_to_write(const Graph *graph, const WriteOptions *options) {
  Opsets opsets = {OLDEST_WRITTEN_OPSET, NEWEST_OPSET};
  graph_visit(graph, narrow_opsets, &opsets);
  return options->version ? options->version : (int)clamp64(DEFAULT_OPSET, opsets.first, opsets.last);
}
