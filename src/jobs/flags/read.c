// The flags become the options that cut and shape a model. States and constants are cut out as further inputs, and the
// sources of states as further outputs, and are then taken off the interface.
#include <math.h>

#include "jobs/flags/arrays.h"
#include "jobs/handles.h"
#include "passes/interface.h"

typedef struct {
  Arena *arena;
  Source source;
  const nf_open_options *options;
  ModelFlags *flags;
  NotedArrays noted;
  Texts inputs, outputs;         // the caller's own, and then the further ones; empty for the model's
  int input_count, output_count; // of the caller's own
  LIST(nf_shape) shapes;
} Reading;

// -1 if it is not among them.
static int position_of(Texts names, const char *name) {
  for (int i = 0; i < names.count; i++) {
    if (text_equals(names.at[i], name)) return i;
  }
  return -1;
}

static const BackEdge *back_edge_to(const ModelFlags *flags, const char *name) {
  for (int i = 0; i < flags->back_edges.count; i++) {
    if (text_equals(flags->back_edges.at[i].state, name)) return &flags->back_edges.at[i];
  }
  return NULL;
}

// One that says nothing if the array has no entry.
static NotedArray note_on(const Reading *reading, const char *name) {
  for (int i = 0; i < reading->noted.count; i++) {
    if (text_equals(reading->noted.at[i].name, name)) return reading->noted.at[i];
  }
  return (NotedArray){name};
}

static Model *read_between(const Reading *reading, Texts inputs, Texts outputs, int shape_count) {
  nf_open_options options = {reading->options->signature,
                             inputs.at,
                             inputs.count,
                             outputs.at,
                             outputs.count,
                             reading->shapes.at,
                             shape_count,
                             .operator_list = reading->options->operator_list};
  return read_cut(reading->arena, reading->source, &options);
}

// ---- Where to cut

static void add_sources(Reading *reading) {
  reading->output_count = reading->outputs.count;
  for (int i = 0; i < reading->flags->back_edges.count && reading->output_count; i++)
    texts_add_once(reading->arena, &reading->outputs, reading->flags->back_edges.at[i].source);
}

static void list_given_ports(Reading *reading) {
  Arena *arena = reading->arena;
  const ModelFlags *flags = reading->flags;
  const nf_open_options *options = reading->options;
  if ((options->input_count && flags->inputs.count) || (options->output_count && flags->outputs.count))
    fail_as(FAILURE_USAGE, "the inputs or the outputs are named both in the model flags and beside them");
  for (int i = 0; i < options->input_count; i++) APPEND(arena, reading->inputs, options->inputs[i]);
  for (int i = 0; i < flags->inputs.count; i++) APPEND(arena, reading->inputs, flags->inputs.at[i].name);
  for (int i = 0; i < options->output_count; i++) APPEND(arena, reading->outputs, options->outputs[i]);
  for (int i = 0; i < flags->outputs.count; i++) APPEND(arena, reading->outputs, flags->outputs.at[i]);
  reading->input_count = reading->inputs.count;
  add_sources(reading);
}

// A first reading tells which arrays there are, and which inputs and outputs the model has by itself.
static void list_further_ports(Reading *reading) {
  Arena *arena = reading->arena;
  const ModelFlags *flags = reading->flags;
  const Entry *whole = read_between(reading, (Texts){0}, reading->outputs, 0)->entries.at;
  reading->noted = find_noted_arrays(arena, whole, flags);
  Texts further = {0};
  for (int i = 0; i < flags->back_edges.count; i++) APPEND(arena, further, flags->back_edges.at[i].state);
  for (int i = 0; i < reading->noted.count; i++) {
    if (reading->noted.at[i].is_constant) texts_add_once(arena, &further, reading->noted.at[i].name);
  }
  if (!further.count) return;

  Texts own = reading->inputs;
  for (int i = 0; i < entry_input_count(whole) && !reading->input_count; i++)
    APPEND(arena, own, whole->graph->inputs.at[i]->name);
  reading->inputs = (Texts){0};
  for (int i = 0; i < own.count; i++) {
    if (position_of(further, own.at[i]) < 0) APPEND(arena, reading->inputs, own.at[i]);
  }
  reading->input_count = reading->inputs.count;
  for (int i = 0; i < further.count; i++) APPEND(arena, reading->inputs, further.at[i]);
  if (reading->output_count) return;
  for (int i = 0; i < entry_output_count(whole); i++) APPEND(arena, reading->outputs, whole->output_names.at[i]);
  add_sources(reading);
}

// ---- Shapes

static nf_shape *shape_for(const Reading *reading, const char *name) {
  for (int i = 0; i < reading->shapes.count; i++) {
    if (!reading->shapes.at[i].name || text_equals(reading->shapes.at[i].name, name)) return &reading->shapes.at[i];
  }
  return NULL;
}

static void add_shape(Reading *reading, const char *name, nf_shape shape) {
  shape.name = name;
  APPEND(reading->arena, reading->shapes, shape);
}

// Those of the options win.
static void list_shapes(Reading *reading) {
  for (int i = 0; i < reading->options->shape_count; i++) {
    const nf_shape *shape = &reading->options->shapes[i];
    add_shape(reading, shape->name || reading->input_count != 1 ? shape->name : reading->inputs.at[0], *shape);
  }
  for (int i = 0; i < reading->flags->inputs.count; i++) {
    const InputArray *input = &reading->flags->inputs.at[i];
    if (input->shape && !shape_for(reading, input->name)) add_shape(reading, input->name, *input->shape);
  }
}

static Type type_with_sizes(Arena *arena, Type type, const nf_shape *shape) {
  type.rank = 0;
  for (int axis = 0; axis < shape->rank; axis++)
    type_append(&type, shape->sizes[axis] < 0 ? dim_unknown(arena) : dim_of(shape->sizes[axis]));
  return type;
}

// What the model leaves open is [batch, 1, ..., size], with the batch and the rank of the first input.
static Type state_type(Arena *arena, const BackEdge *edge, Type type, const Type *first_input) {
  bool is_open = type.rank == UNRANKED;
  if (is_open) type.rank = edge->rank ? edge->rank : first_input->rank;
  require(type.rank > 0 || !is_open, "the state '%s' has no shape; give it num_dims", edge->state);
  require(!edge->rank || edge->rank == type.rank, "the state '%s' is %s, so num_dims cannot be %d", edge->state,
          type_text(arena, &type), edge->rank);
  bool has_batch = first_input->rank > 1 && dim_is_known(first_input->dims[0]) && !(is_open && edge->rank);
  for (int axis = 0; axis < type.rank; axis++) {
    bool is_last = axis == type.rank - 1;
    if (!is_open && dim_is_known(type.dims[axis])) continue;
    require(edge->size || !is_last, "the state '%s' has no shape; give it a size", edge->state);
    type.dims[axis] = axis == 0 && has_batch ? first_input->dims[0] : dim_of(1);
    if (is_last) type.dims[axis] = dim_of(edge->size);
  }
  require(!edge->size || !type.rank || dim_is(type.dims[type.rank - 1], edge->size),
          "the state '%s' is %s, so its size cannot be %d", edge->state, type_text(arena, &type), edge->size);
  return type;
}

static Type wanted_type(const Reading *reading, const Entry *entry, const Value *input) {
  Arena *arena = reading->arena;
  NotedArray note = note_on(reading, input->name);
  const BackEdge *edge = back_edge_to(reading->flags, input->name);
  Type type = note.shape ? type_with_sizes(arena, input->type, note.shape) : input->type;
  if (edge) return state_type(arena, edge, type, &entry->graph->inputs.at[0]->type);
  if (reading->flags->has_variable_batch && !note.is_constant && type.rank > 0)
    type.dims[0] = dim_named(arena, "batch", 0);
  return type;
}

// A reader folds what follows from sizes, so a model whose inputs get others has to be read again. Returns whether.
static bool replace_shapes(Reading *reading, const Entry *entry) {
  Arena *arena = reading->arena;
  Map *types = &reading->source.input_types;
  *types = (Map){.arena = arena};
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    Type type = wanted_type(reading, entry, input);
    if (type.rank == UNRANKED || same_shape(&type, &input->type)) continue;
    map_put(types, slice_of_text(input->name), arena_copy(arena, &type, sizeof type));
    nf_shape shape = {input->name, type.rank};
    for (int axis = 0; axis < type.rank; axis++)
      shape.sizes[axis] = dim_is_known(type.dims[axis]) ? type.dims[axis].constant : -1;
    if (!shape_for(reading, input->name)) add_shape(reading, input->name, shape);
    *shape_for(reading, input->name) = shape;
  }
  return types->count > 0;
}

// ---- What has to hold

static void check_input_array(Arena *arena, const InputArray *array, const Value *input, bool may_be_unused) {
  require(input->uses || may_be_unused, "no output depends on the input '%s'; allow_nonexistent_arrays lets that pass",
          array->name);
  require(!array->dtype || array->dtype == input->type.dtype, "the input '%s' is %s, so its data_type cannot be %s",
          array->name, type_text(arena, &input->type), dtype_name(array->dtype));
  const Quantization *own = input->type.quantization;
  if (!own || !array->has_scaling) return;
  require(fabs(own->scales[0] * array->deviation - 1) < 1e-3 && fabs(own->zero_points[0] - array->mean) <= 0.5,
          "the input '%s' is quantised with mean_value %d and std_value %g, not %g and %g", array->name,
          own->zero_points[0], 1 / own->scales[0], array->mean, array->deviation);
}

// A model that is made for one batch size gives itself away by an output whose sizes are all fixed.
static void check_variable_batch(Arena *arena, const Entry *entry) {
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Type *type = &entry->graph->outputs.at[i]->type;
    require(type->rank < 1 || !type_is_static(type),
            "variable_batch is set, but the model fixes its batch size: the output '%s' is always %s",
            entry->output_names.at[i], type_text(arena, type));
  }
}

// NULL if the graph, as it was cut, does not have it.
static const Value *noted_value(const Entry *entry, const NotedArray *note) {
  int output = position_of(entry->output_names, note->name);
  if (output >= 0) return entry->graph->outputs.at[output];
  const Value *value = find_value(entry->graph, note->value->name ? note->value->name : note->name);
  return !value && note->value->is_constant && !note->is_constant ? note->value : value;
}

// The shape of a computed array follows from those of the inputs.
static void check_noted_shapes(const Reading *reading, const Entry *entry) {
  Arena *arena = reading->arena;
  for (const NotedArray *note = reading->noted.at; note < reading->noted.at + reading->noted.count; note++) {
    const Value *value = note->shape ? noted_value(entry, note) : NULL;
    if (!value) continue;
    Type wanted = type_with_sizes(arena, value->type, note->shape);
    require(shapes_compatible(&wanted, &value->type), "the array '%s' comes out as %s, so it cannot be %s", note->name,
            type_text(arena, &value->type), type_text(arena, &wanted));
  }
}

// ---- States and constants

static Value *filled(Arena *arena, const Type *type, double number) {
  Builder *folder = folding_builder(arena);
  Value *model = value_new(arena, type, NULL);
  return expand(folder, scalar_like(folder, model, number), shape_of(folder, model));
}

static Value *constant_for(Arena *arena, const NotedArray *note, const Type *type) {
  require(dtype_in(type->dtype, FLOATS) && type_is_static(type),
          "'%s' is %s, but constant_float_value needs a float array with a shape", note->name, type_text(arena, type));
  return filled(arena, type, note->constant);
}

static Value *next_state(Builder *builder, const BackEdge *edge, const Type *state, Value *source) {
  if (source->type.dtype == DTYPE_UNKNOWN) return source; // the nodes that cannot be read are reported instead
  require(source->type.dtype == state->dtype && quantization_equal(source->type.quantization, state->quantization) &&
              shapes_compatible(&source->type, state),
          "the state '%s' is %s, but its source '%s' is %s", edge->state, type_text(builder->arena, state),
          edge->source, type_text(builder->arena, &source->type));
  return same_shape(&source->type, state) ? source : reshape_to(builder, source, state, false);
}

// For each further input, whether it is a state that has to stay: one that the outputs need, in this call or a later.
static const bool *find_live_states(const Reading *reading, const Graph *graph) {
  Arena *arena = reading->arena;
  bool *is_live = NEW_ARRAY(arena, bool, reading->inputs.count);
  Values needed = values_join(arena, (Values){graph->outputs.at, reading->output_count},
                              values_from(graph->outputs, reading->outputs.count));
  for (int known = -1; known < needed.count;) {
    known = needed.count;
    const Graph *used = rebuild_graph(&(Pass){.arena = arena}, with_outputs(arena, graph, needed), graph->inputs);
    for (int i = reading->input_count; i < reading->inputs.count; i++) {
      const BackEdge *edge = back_edge_to(reading->flags, reading->inputs.at[i]);
      if (!edge || is_live[i] || (edge->is_discardable && !used->inputs.at[i]->uses)) continue;
      require(graph->inputs.at[i]->uses, "nothing uses the state '%s'; mark it as discardable", edge->state);
      is_live[i] = true;
      needed = values_join(arena, needed, VALUES(graph->outputs.at[position_of(reading->outputs, edge->source)]));
    }
  }
  return is_live;
}

static void hide_further_ports(const Reading *reading, Entry *entry) {
  Arena *arena = reading->arena;
  const Graph *graph = entry->graph;
  const bool *is_live = find_live_states(reading, graph);
  Builder *builder = builder_new(&(Pass){.arena = arena});
  Values fresh = build_inputs_like(builder, graph->inputs);
  Values arguments = values_copy(arena, fresh);
  for (int i = reading->input_count; i < reading->inputs.count; i++) {
    NotedArray note = note_on(reading, reading->inputs.at[i]);
    if (!back_edge_to(reading->flags, note.name)) arguments.at[i] = constant_for(arena, &note, &fresh.at[i]->type);
  }
  Values results = build_graph(builder, graph, arguments);

  Values inputs =
      values_join(arena, (Values){fresh.at, reading->input_count}, values_from(fresh, reading->inputs.count));
  Values outputs =
      values_join(arena, (Values){results.at, reading->output_count}, values_from(results, reading->outputs.count));
  for (int i = reading->input_count; i < reading->inputs.count; i++) {
    if (!is_live[i]) continue;
    const BackEdge *edge = back_edge_to(reading->flags, reading->inputs.at[i]);
    const Type *type = &fresh.at[i]->type;
    Value *source = results.at[position_of(reading->outputs, edge->source)];
    inputs = values_join(arena, inputs, VALUES(fresh.at[i]));
    outputs = values_join(arena, outputs, VALUES(next_state(builder, edge, type, source)));
    APPEND(arena, entry->states, (State){edge->state, filled(arena, type, note_on(reading, edge->state).constant)});
  }
  entry->graph = graph_finish(arena, inputs, outputs);
  entry->output_names.count = reading->output_count;
}

// A wish goes by the array's name, and by that of the value that it is.
static void keep_wishes(const Reading *reading) {
  for (const NotedArray *note = reading->noted.at; note < reading->noted.at + reading->noted.count; note++) {
    if (!note->wish.has_range && !note->wish.dtype) continue;
    map_put(&reading->flags->wishes, slice_of_text(note->name), &note->wish);
    if (note->value->name) map_put(&reading->flags->wishes, slice_of_text(note->value->name), &note->wish);
  }
}

Model *read_with_flags(Arena *arena, const Source *source, const nf_open_options *options, ModelFlags *flags) {
  require(!flags->has_variable_batch || !flags->back_edges.count,
          "variable_batch and rnn_states exclude each other, since a state has a fixed shape");
  drop_missing_arrays(arena, source, options, flags);
  Reading reading = {arena, *source, options, flags};
  list_given_ports(&reading);
  if (flags->back_edges.count || flags->extras.count) list_further_ports(&reading);
  list_shapes(&reading);
  Model *model = read_between(&reading, reading.inputs, reading.outputs, reading.shapes.count);
  if (replace_shapes(&reading, model->entries.at))
    model = read_between(&reading, reading.inputs, reading.outputs, reading.shapes.count);

  Entry *entry = model->entries.at;
  for (const InputArray *array = flags->inputs.at; array < flags->inputs.at + flags->inputs.count; array++) {
    const Value *input = entry->graph->inputs.at[position_of(reading.inputs, array->name)];
    check_input_array(arena, array, input, flags->allows_nonexistent_arrays);
  }
  check_noted_shapes(&reading, entry);
  if (reading.inputs.count > reading.input_count) hide_further_ports(&reading, entry);
  if (flags->has_variable_batch) check_variable_batch(arena, entry);
  keep_wishes(&reading);
  return model;
}
