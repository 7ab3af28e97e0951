#include <math.h>

#include "passes/legalize.h"
#include "quantize/quantize.h"

static Verdict judge(const Target *target, const Node *node) {
  if (node->op == OP_COMPOSITE) return OBJECT(DECOMPOSE, "it is a composite");
  bool moves_codes = node_data(node) && node_data(node)->type.quantization && !op_has(node->op, CONVERTS) &&
                     !node->graphs[0] && node->op != OP_SHAPE;
  return node_computes_on_codes(node) || moves_codes ? OBJECT(DEQUANTIZE, "it is quantised") : ACCEPT;
}

static Value *skip_rounding(Builder *builder, const Node *node) {
  if (node->op == OP_FAKE_QUANTIZE)
    return binary(builder, OP_MIN, binary(builder, OP_MAX, node->inputs.at[0], node->inputs.at[1]), node->inputs.at[2]);
  if (value_is_weight(node->outputs.at[0])) return build_like(folding_builder(builder->arena), node, node->inputs);
  const Node *rounding = node->op == OP_DEQUANTIZE ? producer_of(node->inputs.at[0], OP_QUANTIZE) : NULL;
  if (!rounding || is_per_axis(rounding->attributes.quantization)) return NULL;
  Value *reals = cast(builder, rounding->inputs.at[0], output_type(node)->dtype);
  Range range = codes_range(rounding->attributes.dtype, rounding->attributes.quantization);
  return clip(builder, reals, range.low, range.high);
}

const Graph *dequantize_graph(Arena *arena, const Graph *graph) {
  Target fusing = {"The dequantiser", judge, .computes_on_codes = true};
  graph = legalize(arena, graph, graph->inputs, &(Legalization){&fusing});
  return rebuild_graph(&(Pass){.arena = arena, .rule = skip_rounding}, graph, graph->inputs);
}
