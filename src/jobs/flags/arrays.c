#include "jobs/flags/arrays.h"

#include "jobs/handles.h"
#include "recipes/patterns.h"

// ---- Names that may be missing

typedef struct {
  Arena *arena;
  const Source *source;
  const nf_open_options *options;
  ModelFlags *flags;
  const char *name;
} Search;

// Only a reader knows all its format's spellings of a name, so it is asked for the smallest graph that has this one.
static void read_array(void *context) {
  const Search *search = context;
  Arena *scratch = arena_new(search->arena);
  nf_open_options options = {
      search->options->signature, &search->name, 1, &search->name, 1, .operator_list = search->options->operator_list};
  read_cut(scratch, source_copy(scratch, search->source), &options);
  arena_free(scratch);
}

static bool is_missing(Search search, const char *role, const char *name) {
  search.name = name;
  if (!attempt_in(search.arena, read_array, &search)) return false;
  APPEND(search.arena, search.flags->notes,
         format_text(search.arena, "the %s '%s' is left out, since the model has no such array", role, name));
  return true;
}

void drop_missing_arrays(Arena *arena, const Source *source, const nf_open_options *options, ModelFlags *flags) {
  const Search search = {arena, source, options, flags};
  const ModelFlags all = *flags;
  bool may_miss = all.allows_nonexistent_arrays;
  flags->inputs.count = flags->outputs.count = flags->back_edges.count = 0;
  for (int i = 0; i < all.inputs.count; i++) {
    if (!may_miss || !is_missing(search, "input", all.inputs.at[i].name))
      flags->inputs.at[flags->inputs.count++] = all.inputs.at[i];
  }
  for (int i = 0; i < all.outputs.count; i++) {
    if (!may_miss || !is_missing(search, "output", all.outputs.at[i]))
      flags->outputs.at[flags->outputs.count++] = all.outputs.at[i];
  }
  require(flags->outputs.count || !all.outputs.count, "the model has none of the output_arrays");
  for (int i = 0; i < all.back_edges.count; i++) {
    BackEdge edge = all.back_edges.at[i];
    edge.is_discardable |= may_miss;
    if (!edge.is_discardable || !(is_missing(search, "state", edge.state) || is_missing(search, "source", edge.source)))
      flags->back_edges.at[flags->back_edges.count++] = edge;
  }
}

// ---- Entries of arrays_extra_info

typedef struct {
  Arena *arena;
  NotedArrays arrays;
  LIST(Slice) names; // of each
  Map positions;     // by name
} Catalogue;

static void add_array(Catalogue *catalogue, const char *name, const Value *value) {
  if (!name || map_get(&catalogue->positions, slice_of_text(name))) return;
  map_put(&catalogue->positions, slice_of_text(name),
          arena_copy(catalogue->arena, &catalogue->arrays.count, sizeof(int)));
  APPEND(catalogue->arena, catalogue->arrays, (NotedArray){name, value});
  APPEND(catalogue->arena, catalogue->names, slice_of_text(name));
}

static void add_values(Catalogue *catalogue, Values values) {
  for (int i = 0; i < values.count; i++) {
    if (values.at[i]) add_array(catalogue, values.at[i]->name, values.at[i]);
  }
}

// A node's name stands for its result, as in TensorFlow, even if that is only another array passed on.
static Catalogue list_arrays(Arena *arena, const Entry *entry) {
  Catalogue catalogue = {arena, .positions = {.arena = arena}};
  add_values(&catalogue, entry->graph->inputs);
  for (int i = 0; i < entry_output_count(entry); i++)
    add_array(&catalogue, entry->output_names.at[i], entry->graph->outputs.at[i]);
  for (int i = 0; i < entry->file_nodes.list.count; i++) {
    const FileNode *node = entry->file_nodes.list.at[i];
    if (!node->parent) add_values(&catalogue, values_join(arena, node->inputs, node->outputs));
  }
  for (int i = 0; i < entry->file_nodes.list.count; i++) {
    const FileNode *node = entry->file_nodes.list.at[i];
    if (!node->parent && node->outputs.count && node->outputs.at[0])
      add_array(&catalogue, node->origin->name, node->outputs.at[0]);
  }
  return catalogue;
}

typedef struct {
  const Catalogue *catalogue;
  const char *pattern;
  Tensor matches;
} Matching;

static void match_names(void *context) {
  Matching *matching = context;
  const Catalogue *catalogue = matching->catalogue;
  Arena *arena = catalogue->arena;
  Type type = {DTYPE_STRING, 1, .dims = {dim_of(catalogue->names.count)}};
  const Node *node =
      matches_pattern(builder_new(&(Pass){.arena = arena}), value_new(arena, &type, NULL), matching->pattern)->producer;
  Tensor names = tensor_view(&type, catalogue->names.at);
  Tensor pattern = constant_tensor(arena, node->inputs.at[1]);
  node_evaluate(arena, node, (const Tensor *[MAX_OPERANDS]){&names, &pattern}, &matching->matches);
}

static void apply_extra(NotedArray *array, const ExtraInfo *extra) {
  if (extra->wish.has_range) array->wish = (Wish){true, extra->wish.range, array->wish.dtype};
  if (extra->wish.dtype) array->wish.dtype = extra->wish.dtype;
  if (extra->shape) array->shape = extra->shape;
  if (extra->is_constant) array->constant = extra->constant;
  array->is_constant |= extra->is_constant;
}

static void apply_to_matches(const Catalogue *catalogue, const ExtraInfo *extra) {
  Matching matching = {catalogue, extra->pattern};
  const char *problem = attempt_in(catalogue->arena, match_names, &matching);
  require(!problem, "name_regexp '%s': %s", extra->pattern, problem);
  for (int i = 0; i < catalogue->arrays.count; i++) {
    if (tensor_integer(&matching.matches, i)) apply_extra(&catalogue->arrays.at[i], extra);
  }
}

NotedArrays find_noted_arrays(Arena *arena, const Entry *entry, const ModelFlags *flags) {
  Catalogue catalogue = list_arrays(arena, entry);
  for (const ExtraInfo *extra = flags->extras.at; extra < flags->extras.at + flags->extras.count; extra++) {
    const int *named = extra->name ? map_get(&catalogue.positions, slice_of_text(extra->name)) : NULL;
    if (named) apply_extra(&catalogue.arrays.at[*named], extra);
    if (extra->pattern) apply_to_matches(&catalogue, extra);
  }
  NotedArrays noted = {0};
  for (int i = 0; i < catalogue.arrays.count; i++) {
    const NotedArray *array = &catalogue.arrays.at[i];
    if (array->wish.has_range || array->wish.dtype || array->shape || array->is_constant) APPEND(arena, noted, *array);
  }
  return noted;
}
