#include "passes/interface.h"

#include "base/nearest.h"
#include "ops/compose.h"
#include "ops/substitution.h"

static Value *find_among(Values values, const char *name) {
  for (int i = 0; i < values.count; i++) {
    if (values.at[i] && values.at[i]->name && text_equals(values.at[i]->name, name)) return values.at[i];
  }
  return NULL;
}

// The last of a name is the source's own tensor: those before it are steps on the way, in another layout.
Value *find_value(const Graph *graph, const char *name) {
  Value *found = find_among(graph->inputs, name);
  for (int i = graph->nodes.count - 1; !found && i >= 0; i--) found = find_among(graph->nodes.at[i]->outputs, name);
  return found;
}

Values named_values(Arena *arena, const Graph *graph) {
  Map seen = {.arena = arena};
  Values named = values_new(arena, graph->value_count);
  int first = named.count;
  for (int i = graph->nodes.count - 1; i >= 0; i--) {
    Values outputs = graph->nodes.at[i]->outputs;
    for (int j = outputs.count - 1; j >= 0; j--) {
      const char *name = outputs.at[j]->name;
      if (!name || map_get(&seen, slice_of_text(name))) continue;
      map_put(&seen, slice_of_text(name), name);
      named.at[--first] = outputs.at[j];
    }
  }
  return values_from(named, first);
}

const Graph *with_outputs(Arena *arena, const Graph *graph, Values outputs) {
  Graph *changed = arena_copy(arena, graph, sizeof *graph);
  changed->outputs = values_copy(arena, outputs);
  return changed;
}

const Graph *replace_values(Arena *arena, const Graph *graph, Values old, Values replacements) {
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values own = build_inputs_like(builder, graph->inputs);
  Values outputs = build_substituted(builder, graph->outputs, values_join(arena, graph->inputs, old),
                                     values_join(arena, own, replacements));
  ValueList added = {0};
  for (int i = 0; i < replacements.count; i++) {
    if (!replacements.at[i]->is_constant) APPEND(arena, added, replacements.at[i]);
  }
  return graph_finish(arena, values_join(arena, own, listed_values(added)), outputs);
}

static Value *require_value(Arena *arena, const Entry *entry, const char *name) {
  Buffer outputs = {.arena = arena};
  for (int i = 0; i < entry_output_count(entry); i++) {
    if (text_equals(entry->output_names.at[i], name)) return entry->graph->outputs.at[i];
    buffer_print(&outputs, "%s'%s'", i ? ", " : "; its outputs are ", entry->output_names.at[i]);
  }
  Value *value = find_value(entry->graph, name);
  if (value) return value;
  Texts names = {0};
  Values named = values_join(arena, entry->graph->inputs, named_values(arena, entry->graph));
  for (int i = 0; i < named.count; i++) APPEND(arena, names, named.at[i]->name ? named.at[i]->name : "");
  fail("the model computes no tensor called '%s'%s%s", name, buffer_text(&outputs), suggestion(arena, name, names));
}

static void cut_outputs(Arena *arena, Entry *entry, Texts names) {
  Values outputs = values_new(arena, names.count);
  for (int i = 0; i < names.count; i++) outputs.at[i] = require_value(arena, entry, names.at[i]);
  Values states = values_from(entry->graph->outputs, entry_output_count(entry));
  entry->graph = with_outputs(arena, entry->graph, values_join(arena, outputs, states));
  entry->output_names = names;
}

void give_intermediates(Arena *arena, Entry *entry) {
  Map taken = {.arena = arena};
  Texts names = {0};
  ValueList outputs = {0};
  Values own = {entry->graph->outputs.at, entry_output_count(entry)};
  Values all = values_join(arena, own, named_values(arena, entry->graph));
  for (int i = 0; i < all.count; i++) {
    const char *name = i < own.count ? entry->output_names.at[i] : all.at[i]->name;
    if (i >= own.count && (map_get(&taken, slice_of_text(name)) || all.at[i]->type.container)) continue;
    map_put(&taken, slice_of_text(name), name);
    APPEND(arena, names, name);
    APPEND(arena, outputs, all.at[i]);
  }
  Graph wider = *entry->graph;
  wider.outputs = values_join(arena, listed_values(outputs), values_from(wider.outputs, own.count));
  entry->graph = rebuild_graph(&(Pass){.arena = arena}, &wider, wider.inputs);
  entry->output_names = names;
}

void cut_entry(Arena *arena, Entry *entry, Texts input_names, Texts output_names) {
  Values old = values_new(arena, input_names.count);
  Values chosen = values_new(arena, input_names.count);
  for (int i = 0; i < old.count; i++) {
    old.at[i] = require_value(arena, entry, input_names.at[i]);
    require(!old.at[i]->is_constant && old.at[i]->type.dtype != DTYPE_UNKNOWN, "'%s' cannot be an input",
            input_names.at[i]);
    require(!find_among((Values){chosen.at, i}, input_names.at[i]), "the input '%s' is listed twice",
            input_names.at[i]);
    chosen.at[i] = value_new(arena, &old.at[i]->type, input_names.at[i]);
  }
  if (output_names.count) cut_outputs(arena, entry, output_names);
  int own_count = entry_input_count(entry);
  const Graph *graph = replace_values(arena, entry->graph, old, chosen);

  Values inputs = values_join(arena, chosen, values_new(arena, own_count));
  inputs.count = chosen.count;
  for (int i = 0; i < own_count; i++) {
    Value *input = graph->inputs.at[i];
    if (!input->uses) continue;
    require(!chosen.count, "the outputs also depend on '%s', which is not among the inputs", input->name);
    inputs.at[inputs.count++] = input;
  }
  inputs = values_join(arena, inputs, (Values){graph->inputs.at + own_count, entry->states.count});
  Graph reordered = *graph;
  reordered.inputs = inputs;
  entry->graph = rebuild_graph(&(Pass){.arena = arena}, &reordered, inputs);
}

static void narrow_type(Arena *arena, Value *input, const Tensor *shape) {
  Type wanted = {.dtype = input->type.dtype, .quantization = input->type.quantization};
  for (int axis = 0; axis < shape->rank; axis++) {
    Dim own = axis < input->type.rank ? input->type.dims[axis] : dim_unknown(arena);
    type_append(&wanted, shape->dims[axis] < 0 ? own : dim_of(shape->dims[axis]));
  }
  require(input->type.rank == UNRANKED || input->type.rank == wanted.rank, "the input '%s' is %s, so it cannot be %s",
          input->name, type_text(arena, &input->type), type_text(arena, &wanted));
  require(shapes_compatible(&input->type, &wanted), "the input '%s' is %s: only its free sizes can be set", input->name,
          type_text(arena, &input->type));
  if (type_is_static(&wanted)) type_count(&wanted);
  input->type = wanted;
}

// A size that was fixed in one input is fixed wherever else it stands.
static void share_fixed_sizes(Arena *arena, Values old, Values narrowed) {
  Map fixed = {.arena = arena};
  for (int i = old.count - 1; i >= 0; i--) {
    for (int axis = 0; axis < old.at[i]->type.rank; axis++) {
      uint64_t key = dim_hash(old.at[i]->type.dims[axis]);
      const Dim *size = &narrowed.at[i]->type.dims[axis];
      if (dim_is_known(*size)) map_put(&fixed, SLICE_OF(key), size);
    }
  }
  for (int i = 0; i < narrowed.count; i++) {
    Type *type = &narrowed.at[i]->type;
    for (int axis = 0; axis < type->rank; axis++) {
      uint64_t key = dim_hash(type->dims[axis]);
      const Dim *size = map_get(&fixed, SLICE_OF(key));
      if (size) type->dims[axis] = *size;
    }
  }
}

void fix_input_shapes(Arena *arena, Entry *entry, const Tensor *shapes) {
  Pass pass = {.arena = arena};
  Values models = build_inputs_like(builder_new(&pass), entry->graph->inputs);
  for (int i = 0; i < entry_input_count(entry); i++) {
    if (!shapes[i].dtype) continue;
    narrow_type(arena, models.at[i], &shapes[i]);
    if (entry_note(entry, models.at[i]->name)) edit_note(arena, entry, models.at[i]->name)->shapes.count = 0;
  }
  share_fixed_sizes(arena, entry->graph->inputs, models);
  entry->graph = rebuild_graph(&pass, entry->graph, models);
}

static Value *as_port_type(Builder *builder, Value *x, const Type *type) {
  if (x->type.dtype != type->dtype || !quantization_equal(x->type.quantization, type->quantization)) {
    x = cast(builder, x->type.quantization ? retype(builder, x, NULL) : x, type->dtype);
    if (type->quantization) x = retype(builder, x, type->quantization);
  }
  if (x->type.rank == type->rank || x->type.rank == UNRANKED || type->rank == UNRANKED) return x;
  Value *reshaped = reshape_to(builder, x, type, false);
  require(reshaped, "%s cannot stand for %s", type_text(builder->arena, &x->type), type_text(builder->arena, type));
  return reshaped;
}

void change_port_types(Arena *arena, Entry *entry, const Type *types) {
  Pass pass = {.arena = arena};
  Builder *builder = builder_new(&pass);
  Values inputs = build_inputs_like(builder, entry->graph->inputs);
  Values arguments = values_copy(arena, inputs);
  int input_count = entry_input_count(entry);
  for (int i = 0; i < input_count; i++) {
    inputs.at[i]->type = types[i];
    arguments.at[i] = as_port_type(builder, inputs.at[i], &entry->graph->inputs.at[i]->type);
    const PortNote *note = entry_note(entry, inputs.at[i]->name);
    if (note && note->fallback)
      edit_note(arena, entry, note->name)->fallback = as_port_type(folding_builder(arena), note->fallback, &types[i]);
  }
  Values outputs = values_copy(arena, build_graph(builder, entry->graph, arguments));
  for (int i = 0; i < entry_output_count(entry); i++)
    outputs.at[i] = as_port_type(builder, outputs.at[i], &types[input_count + i]);
  entry->graph = graph_finish(arena, inputs, outputs);
}

// The nodes of one origin keep sharing one.
static Value *copy_without_native(Builder *builder, const Node *node, Values inputs) {
  Map *plain_origins = (Map *)builder->pass->context;
  const Origin *origin = node->origin;
  if (origin && origin->native) {
    builder->origin = map_get(plain_origins, SLICE_OF(origin));
    if (!builder->origin) {
      Origin plain = *origin;
      plain.native = NULL;
      builder->origin = arena_copy(builder->arena, &plain, sizeof plain);
      map_put(plain_origins, SLICE_OF(origin), builder->origin);
    }
  }
  Node copy = *node;
  if (node->op == OP_COMPOSITE) copy.graphs[0] = rebuild_graph(builder->pass, node->graphs[0], node->graphs[0]->inputs);
  return build_like(builder, &copy, inputs);
}

const Graph *without_native_origins(Arena *arena, const Graph *graph) {
  Pass pass = {.arena = arena, .copy = copy_without_native, .context = &(Map){.arena = arena}};
  return rebuild_graph(&pass, graph, graph->inputs);
}
