// Inputs and outputs as codes, or as the reals that they stand for.
#include "passes/interface.h"
#include "quantize/quantize.h"

// The same steps in another type of the same width; else the same range.
static const Quantization *translated(Arena *arena, const Type *codes, DType dtype) {
  const Quantization *own = codes->quantization;
  if (codes->dtype == dtype) return own;
  if (dtype_size(dtype) != dtype_size(codes->dtype))
    return quantization_for(arena, codes_range(codes->dtype, own), dtype);
  int32_t moved = (int32_t)(own->zero_points[0] + dtype_lowest(dtype) - dtype_lowest(codes->dtype));
  return quantization_new(arena, PER_TENSOR, 1, own->scales, arena_copy(arena, &moved, sizeof moved));
}

// The codes that an input is, or is first turned into; NULL if there are none.
static const Type *codes_of_input(const Graph *graph, const Value *input) {
  if (input->type.quantization) return &input->type;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    if ((node->op == OP_QUANTIZE || node->op == OP_RETYPE) && node->inputs.at[0] == input) return output_type(node);
  }
  return NULL;
}

static const Type *codes_of_output(const Value *output) {
  if (output->type.quantization) return &output->type;
  const Node *last = producer_of(output, OP_DEQUANTIZE);
  if (!last) last = producer_of(output, OP_RETYPE);
  return last ? input_type(last, 0) : NULL;
}

static bool is_nearly(const Quantization *a, const Quantization *b) {
  return a->zero_points[0] == b->zero_points[0] && fabsf(a->scales[0] - b->scales[0]) <= 1e-6F * a->scales[0];
}

static Type wanted_type(Arena *arena, const char *name, const Type *own, const Type *codes, Wish wish) {
  bool has_codes = codes && codes->quantization && !is_per_axis(codes->quantization);
  if (!wish.dtype || wish.dtype == own->dtype || (!has_codes && (own->dtype != DTYPE_FLOAT32))) return *own;
  require(has_codes || wish.has_range, "'%s' has no scale, so it cannot be %s", name, dtype_name(wish.dtype));
  Type type = *own;
  type.dtype = wish.dtype;
  type.quantization = has_codes && wish.dtype != DTYPE_FLOAT32 ? translated(arena, codes, wish.dtype) : NULL;
  if (wish.dtype == DTYPE_FLOAT32 || !wish.has_range) return type;
  const Quantization *wished = quantization_for(arena, wish.range, wish.dtype);
  if (!type.quantization || !is_nearly(type.quantization, wished)) type.quantization = wished;
  return type;
}

// Either type may be that of bare codes, which `codes` then gives their scale.
static Value *converted(Builder *builder, Value *x, const Type *codes, const Type *type) {
  if (x->type.dtype == type->dtype) return x;
  if (x->type.dtype != DTYPE_FLOAT32)
    x = dequantize(builder, x->type.quantization ? x : retype(builder, x, codes->quantization));
  if (type->dtype == DTYPE_FLOAT32) return x;
  return retype(builder,
                quantize(builder, x, type->dtype, type->quantization ? type->quantization : codes->quantization),
                type->quantization);
}

static void note_change(Arena *arena, Entry *entry, const char *name, const Type *old, const Type *new,
                        Texts *changes) {
  if (old->dtype == new->dtype) return;
  APPEND(arena, *changes,
         format_text(arena, "'%s' is now %s, not %s", name, type_text(arena, new), type_text(arena, old)));
  if (!entry_note(entry, name)) return;
  PortNote *note = edit_note(arena, entry, name);
  note->picture = NO_PICTURE;
  note->fallback = NULL;
}

void change_code_ports(Arena *arena, Entry *entry, const Wish *wishes, Texts *changes) {
  const Graph *graph = entry->graph;
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values arguments = values_copy(arena, inputs);
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *old = graph->inputs.at[i];
    const Type *codes = codes_of_input(graph, old);
    inputs.at[i]->type = wanted_type(arena, old->name, &old->type, codes, wishes[i]);
    arguments.at[i] = converted(builder, inputs.at[i], codes, &old->type);
    note_change(arena, entry, old->name, &old->type, &inputs.at[i]->type, changes);
  }
  Values outputs = values_copy(arena, build_graph(builder, graph, arguments));
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Value *old = graph->outputs.at[i];
    const Type *codes = codes_of_output(old);
    Wish wish = wishes[entry_input_count(entry) + i];
    wish.has_range &= !codes;
    Type type = wanted_type(arena, entry->output_names.at[i], &old->type, codes, wish);
    outputs.at[i] = converted(builder, outputs.at[i], codes, &type);
    note_change(arena, entry, entry->output_names.at[i], &old->type, &type, changes);
  }
  entry->graph = graph_finish(arena, inputs, outputs);
}
