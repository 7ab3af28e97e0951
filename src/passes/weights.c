#include "passes/weights.h"

#include "ops/substitution.h"

typedef struct {
  Arena *arena;
  Map by_identity;
  ValueList old, replacements;
} Twins;

static uint64_t identity_of(const Value *weight) {
  return hash_bytes(weight->fingerprint, slice_of_text(weight->name ? weight->name : ""));
}

// A reader may make a constant for each entry point that uses a weight.
static void add_twins(Twins *twins, const Graph *graph) {
  Nodes nodes = nodes_behind(twins->arena, graph->outputs, &(Map){0});
  for (int i = 0; i < nodes.count; i++) {
    for (int j = 0; j < nodes.at[i]->inputs.count; j++) {
      Value *operand = nodes.at[i]->inputs.at[j];
      if (!operand || !operand->is_constant) continue;
      uint64_t identity = identity_of(operand);
      Value *replacement = map_get(&twins->by_identity, SLICE_OF(identity));
      if (!replacement) continue;
      APPEND(twins->arena, twins->old, operand);
      APPEND(twins->arena, twins->replacements, replacement);
    }
  }
}

void replace_weights(Arena *arena, Model *model, Values old, Values replacements) {
  Twins twins = {arena, {.arena = arena}};
  for (int i = 0; i < old.count; i++) {
    uint64_t identity = identity_of(old.at[i]);
    map_put(&twins.by_identity, SLICE_OF(identity), replacements.at[i]);
  }
  for (int i = 1; i < model->entries.count; i++) add_twins(&twins, model->entries.at[i].graph);
  old = values_join(arena, listed_values(twins.old), old);
  replacements = values_join(arena, listed_values(twins.replacements), replacements);

  model->entries.at = arena_copy(arena, model->entries.at, (size_t)model->entries.count * sizeof(Entry));
  model->entries.capacity = model->entries.count;
  for (Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    Builder *builder = builder_new(&(Pass){.arena = arena});
    Values inputs = build_inputs_like(builder, entry->graph->inputs);
    Values outputs = build_substituted(builder, entry->graph->outputs, values_join(arena, old, entry->graph->inputs),
                                       values_join(arena, replacements, inputs));
    entry->graph = graph_finish(arena, inputs, outputs);
  }
  if (!model->training) return;
  Training *training = arena_copy(arena, model->training, sizeof *training);
  training->weights = build_substituted(builder_new(&(Pass){.arena = arena}), training->weights, old, replacements);
  model->training = training;
}

Training *mark_training(Arena *arena, Model *model) {
  Values old = model->training->weights;
  Values marked = values_new(arena, old.count);
  for (int i = 0; i < old.count; i++) {
    marked.at[i] = arena_copy(arena, old.at[i], sizeof(Value));
    marked.at[i]->is_trainable = true;
  }
  replace_weights(arena, model, old, marked);
  return (Training *)model->training;
}
