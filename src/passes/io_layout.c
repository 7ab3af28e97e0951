#include "passes/io_layout.h"

#include "ops/compose.h"
#include "ops/target.h"
#include "ops/windows.h"
#include "passes/interface.h"
#include "passes/layout.h"

static void suggest(int *axes, const Value *value, int axis) {
  if (!value->is_constant && axes[value->index] == NO_CHANNEL_AXIS) axes[value->index] = axis;
}

// Lets what is known on one side of the node reach the other.
static void spread_across(int *axes, const Node *node) {
  if (!node_data(node) || !node_is_ranked(node)) return;
  const Value *result = node->outputs.at[0];
  if (op_has(node->op, HAS_LAYOUT)) {
    suggest(axes, node->inputs.at[0], channel_axis(&node->attributes, result->type.rank));
    suggest(axes, result, channel_axis(&node->attributes, result->type.rank));
    return;
  }
  bool keeps_axes = follows_layout(node) || op_has(node->op, ONE_AXIS | SOME_AXES);
  if (!keeps_axes && node->op != OP_TRANSPOSE) return;
  Axes sources = keeps_axes ? axes_range(0, result->type.rank) : node->attributes.axes;
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *input = node->inputs.at[i];
    if (!is_data_operand(node, i) || input->is_constant || input->type.rank != result->type.rank) continue;
    if (axes[result->index] != NO_CHANNEL_AXIS) suggest(axes, input, sources.at[axes[result->index]]);
    for (int j = 0; axes[input->index] != NO_CHANNEL_AXIS && j < node->outputs.count; j++) {
      suggest(axes, node->outputs.at[j], axes_find(sources, axes[input->index]));
    }
  }
}

const int *find_channel_axes(Arena *arena, const Graph *graph) {
  int *axes = NEW_ARRAY(arena, int, graph->value_count);
  for (int i = 0; i < graph->value_count; i++) axes[i] = NO_CHANNEL_AXIS;
  for (int i = graph->nodes.count - 1; i >= 0; i--) spread_across(axes, graph->nodes.at[i]);
  for (int i = 0; i < graph->nodes.count; i++) spread_across(axes, graph->nodes.at[i]);
  return axes;
}

Axes layout_permutation(const int *channel_axes, const Value *value, bool channels_last) {
  int other = channels_last ? 1 : 3;
  bool moves = !value->is_constant && value->type.rank == 4 && channel_axes[value->index] == other;
  return moves ? permutation_moving(4, other, 4 - other) : (Axes){0};
}

// What a note says about pictures and shapes held for the old layout only.
static void note_change(Arena *arena, Entry *entry, Texts *changes, const char *side, const char *name, const Type *old,
                        const Type *new) {
  const PortNote *note = entry_note(entry, name);
  if (note) *edit_note(arena, entry, name) = (PortNote){name, note->description};
  APPEND(arena, *changes,
         format_text(arena, "%s '%s' is now %s, not %s", side, name, type_text(arena, new), type_text(arena, old)));
}

void change_io_layout(Arena *arena, Entry *entry, bool channels_last, Texts *changes) {
  const Graph *graph = entry->graph;
  const int *channel_axes = find_channel_axes(arena, graph);
  Pass pass = {.arena = arena};
  Builder *builder = builder_new(&pass);
  Values inputs = build_inputs_like(builder, graph->inputs);
  Values arguments = values_copy(arena, inputs);
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *old = graph->inputs.at[i];
    Axes permutation = layout_permutation(channel_axes, old, channels_last);
    if (!permutation.count) continue;
    for (int axis = 0; axis < permutation.count; axis++)
      inputs.at[i]->type.dims[axis] = old->type.dims[permutation.at[axis]];
    arguments.at[i] = transpose(builder, inputs.at[i], permutation_inverse(permutation));
    note_change(arena, entry, changes, "input", old->name, &old->type, &inputs.at[i]->type);
  }
  Values outputs = build_graph(builder, graph, arguments);
  for (int i = 0; i < entry_output_count(entry); i++) {
    Axes permutation = layout_permutation(channel_axes, graph->outputs.at[i], channels_last);
    if (!permutation.count) continue;
    outputs.at[i] = transpose(builder, outputs.at[i], permutation);
    note_change(arena, entry, changes, "output", entry->output_names.at[i], &graph->outputs.at[i]->type,
                &outputs.at[i]->type);
  }
  entry->graph = graph_finish(arena, inputs, outputs);
}
