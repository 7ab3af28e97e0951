#include "recipes/classification.h"

static const char classification_name[] = "classify";

Value *classification(Builder *builder, Value *scores, Value *labels) {
  Arena *arena = builder->arena;
  require(labels->is_constant && labels->type.rank == 1, "the labels are not a list");
  int64_t count = type_count(&labels->type);
  require(!type_is_static(&scores->type) || type_count(&scores->type) == count,
          "the classifier has %lld labels, but its scores are %s", (long long)count, type_text(arena, &scores->type));

  const Origin *outer = builder->origin;
  builder->origin = arena_copy(arena, &(Origin){outer ? outer->name : "", classification_name}, sizeof(Origin));
  Builder *inner = builder_nested(builder);
  Values inputs = build_inputs_like(inner, VALUES(scores, labels));
  Value *vector = reshape(inner, inputs.at[0], INTEGERS_OF(inner, count));
  Value *best = build(inner, OP_ARG_MAX, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(vector));
  Values outputs = VALUES(gather(inner, labels, best, 0), cast(inner, vector, DTYPE_FLOAT64));
  Node request = {OP_COMPOSITE, .inputs = VALUES(scores, labels), .graphs = {graph_finish(arena, inputs, outputs)}};
  Value *results = build_node(builder, &request);
  builder->origin = outer;
  return results;
}

bool is_classification(const Node *node) {
  return node && node->op == OP_COMPOSITE && node->origin && node->origin->op_name == classification_name;
}

static int occurrences(Values values, const Value *value) {
  int count = 0;
  for (int i = 0; i < values.count; i++) count += values.at[i] == value;
  return count;
}

const Node *entry_classification(const Entry *entry) {
  Values outputs = {entry->graph->outputs.at, entry_output_count(entry)};
  const Node *found = NULL;
  for (int i = 0; i < entry->graph->nodes.count; i++) {
    const Node *node = entry->graph->nodes.at[i];
    if (found && (is_classification(node) || occurrences(node->inputs, found->outputs.at[0]) ||
                  occurrences(node->inputs, found->outputs.at[1])))
      return NULL;
    if (is_classification(node)) found = node;
  }
  if (!found || occurrences(outputs, found->outputs.at[0]) != 1) return NULL;
  return occurrences(outputs, found->outputs.at[1]) <= 1 ? found : NULL;
}

static Value *string_list(Arena *arena, const char *const *texts, int count) {
  Slice *strings = NEW_ARRAY(arena, Slice, count);
  for (int i = 0; i < count; i++) strings[i] = slice_of_text(texts[i]);
  return constant_view(arena, &(Type){DTYPE_STRING, .rank = 1, .dims = {dim_of(count)}}, strings);
}

static int find_scores(const Entry *entry, int count) {
  int found = -1;
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Type *type = &entry->graph->outputs.at[i]->type;
    if (!type_is_static(type) || type_count(type) != count || !(dtype_in(type->dtype, FLOATS) || type->quantization))
      continue;
    require(found < 0, "both '%s' and '%s' have a score for each label; keep one with --outputs",
            entry->output_names.at[found], entry->output_names.at[i]);
    found = i;
  }
  require(found >= 0,
          "there are %d labels, but no output has that many scores; if its batch is free, fix that with --shape",
          count);
  return found;
}

static Values relabelled(Builder *builder, Values outputs, Value *labels) {
  Values results = {0};
  for (int i = 0; i < outputs.count; i++) {
    const Node *old = live_producer(outputs.at[i]);
    if (!is_classification(old)) continue;
    if (!results.count) results = classification(builder, old->inputs.at[0], labels)->members;
    outputs.at[i] = results.at[outputs.at[i] == old->outputs.at[1]];
  }
  return outputs;
}

void add_classification(Arena *arena, Entry *entry, const char *const *labels, int count, Texts *changes) {
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values inputs = build_inputs_like(builder, entry->graph->inputs);
  Values outputs = values_copy(arena, build_graph(builder, entry->graph, inputs));
  int own_count = entry_output_count(entry);
  if (entry_classification(entry)) {
    entry->graph = graph_finish(arena, inputs, relabelled(builder, outputs, string_list(arena, labels, count)));
    return;
  }
  int position = find_scores(entry, count);
  Value *scores = outputs.at[position]->type.quantization ? dequantize(builder, outputs.at[position])
                                                          : cast(builder, outputs.at[position], DTYPE_FLOAT32);
  Values results = classification(builder, scores, string_list(arena, labels, count))->members;
  outputs.at[position] = results.at[1];
  Values own = values_join(arena, (Values){outputs.at, own_count}, VALUES(results.at[0]));
  entry->graph = graph_finish(arena, inputs, values_join(arena, own, values_from(outputs, own_count)));
  entry->output_names.capacity = entry->output_names.count; // the list is shared
  APPEND(arena, entry->output_names, "classLabel");
  APPEND(arena, *changes,
         format_text(arena, "the output '%s' maps each label to its score, and 'classLabel' is the best one",
                     entry->output_names.at[position]));
}
