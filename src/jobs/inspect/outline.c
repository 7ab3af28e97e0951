#include "jobs/inspect/outline.h"

#include "formats/text/text.h"
#include "jobs/inspect/costs.h"
#include "jobs/inspect/weights.h"
#include "passes/interface.h"

// Several of a file's tensors can be one value of the IR, as on both sides of an Identity, and several graphs can use
// one name. So a tensor is looked up by both, and then by its value alone.
typedef struct {
  Sheet sheet;
  const void *scope; // as in FileNode
  Map by_name_and_value, by_value;
} Draft;

typedef LIST(const Node *) Nodes;

// For one entry point.
typedef struct {
  Arena *arena;
  const Inspector *inspector; // may be NULL
  Map nodes;                  // from an origin to the Nodes that were made of it
  Map computed;               // the values that a layer of any sheet gives
  Map weights;                // from a value to its wire
  Map cuts;                   // from a value that the user made an input to its wire
  Buffer key;
} Outliner;

// ---- Wires

static Slice wire_key(Outliner *outliner, const char *name, const Value *value) {
  outliner->key.size = 0;
  buffer_append(&outliner->key, &value, sizeof value);
  buffer_append(&outliner->key, name, strlen(name));
  return (Slice){outliner->key.data, outliner->key.size};
}

static Wire *new_wire(Outliner *outliner, const char *name, const Value *value, Layer *producer) {
  Wire *wire = NEW(outliner->arena, Wire);
  *wire = (Wire){.index = -1, .name = name, .value = value, .producer = producer, .last_use = -1};
  if (producer) APPEND(outliner->arena, producer->outputs, wire);
  return wire;
}

static Wire *define(Outliner *outliner, Draft *draft, Wire *wire) {
  map_put(&draft->by_name_and_value, wire_key(outliner, wire->name, wire->value), wire);
  if (!map_get(&draft->by_value, SLICE_OF(wire->value))) map_put(&draft->by_value, SLICE_OF(wire->value), wire);
  return wire;
}

static const char *name_or(const char *name, const Value *value) {
  if (name && *name) return name;
  return value->name ? value->name : "";
}

static Wire *constant_wire(Outliner *outliner, const char *name, const Value *value) {
  Wire *wire = map_get(&outliner->weights, SLICE_OF(value));
  if (wire) return wire;
  wire = new_wire(outliner, name, value, NULL);
  wire->is_weight = !map_get(&outliner->computed, SLICE_OF(value));
  map_put(&outliner->weights, SLICE_OF(value), wire);
  return wire;
}

// ---- Layers

static Draft *new_sheet(Outliner *outliner, const char *name, Layer *owner) {
  Arena *arena = outliner->arena;
  Draft *draft = NEW(arena, Draft);
  *draft =
      (Draft){{name, owner, .depth = owner ? owner->sheet->depth + 1 : 0}, NULL, {.arena = arena}, {.arena = arena}};
  if (owner) APPEND(arena, owner->inner, &draft->sheet);
  return draft;
}

static Layer *new_layer(Outliner *outliner, Draft *draft, LayerKind kind, const char *name, const char *op) {
  Layer *layer = NEW(outliner->arena, Layer);
  *layer = (Layer){kind, .name = name, .op = op, .sheet = &draft->sheet};
  return layer;
}

static Wire *add_input(Outliner *outliner, Draft *draft, const char *op, const char *name, const Value *value) {
  Layer *layer = new_layer(outliner, draft, LAYER_INPUT, name, op);
  APPEND(outliner->arena, draft->sheet.layers, layer);
  return define(outliner, draft, new_wire(outliner, name, value, layer));
}

static void add_output(Outliner *outliner, Draft *draft, const char *op, const char *name, Wire *wire) {
  Layer *layer = new_layer(outliner, draft, LAYER_OUTPUT, name, op);
  APPEND(outliner->arena, layer->inputs, (Operand){NULL, wire});
  APPEND(outliner->arena, draft->sheet.layers, layer);
}

static void add_operand_once(Outliner *outliner, Layer *layer, const char *role, Wire *wire) {
  for (int i = 0; i < layer->inputs.count; i++) {
    if (layer->inputs.at[i].wire->value == wire->value) return;
  }
  if (wire->producer != layer) APPEND(outliner->arena, layer->inputs, (Operand){role, wire});
}

// A graph may use a tensor of those around it without naming it as an operand. Returns whether one has the tensor.
static bool capture(Outliner *outliner, Layer *owner, const Value *value) {
  Draft *draft = (Draft *)owner->sheet;
  Wire *outer = map_get(&draft->by_value, SLICE_OF(value));
  if (!outer && draft->sheet.owner && capture(outliner, draft->sheet.owner, value))
    outer = add_input(outliner, draft, "input", name_or(NULL, value), value);
  if (outer) add_operand_once(outliner, owner, "captured", outer);
  return outer;
}

// The first operand of what computes the value that is no weight; NULL if there is none.
static const Value *earlier_value(const Value *value) {
  const Node *producer = live_producer(value);
  for (int i = 0; producer && i < producer->inputs.count; i++) {
    const Value *input = producer->inputs.at[i];
    if (input && !is_made_of_constants(input)) return input;
  }
  return NULL;
}

// NULL if the sheet has none.
static Wire *known_wire(Outliner *outliner, const Draft *draft, const char *name, const Value *value) {
  Wire *wire = map_get(&draft->by_name_and_value, wire_key(outliner, name, value));
  return wire ? wire : map_get(&draft->by_value, SLICE_OF(value));
}

// A reader may build nodes between the file's own, as for a picture's preprocessing. The search passes through them.
static Wire *find_wire(Outliner *outliner, Draft *draft, const char *name, const Value *value) {
  name = name_or(name, value);
  Wire *wire = known_wire(outliner, draft, name, value);
  if (wire) return wire;
  if (is_made_of_constants(value)) return define(outliner, draft, constant_wire(outliner, name, value));
  for (const Value *source = value; source; source = earlier_value(source)) {
    wire = known_wire(outliner, draft, name, source);
    if (wire) return wire;
    if (!map_get(&outliner->computed, SLICE_OF(source))) continue;
    if (draft->sheet.owner) capture(outliner, draft->sheet.owner, source);
    break;
  }
  return add_input(outliner, draft, "input", name, value);
}

static bool has_constant_operand(const Layer *layer) {
  for (int i = 0; i < layer->inputs.count; i++) {
    if (layer->inputs.at[i].wire->value->is_constant || !layer->inputs.at[i].wire->producer) return true;
  }
  return false;
}

// Some operators hold their weights in attributes, as a tree ensemble does.
static void add_hidden_weights(Outliner *outliner, Layer *layer, const Node *node) {
  for (int i = 0; i < node->inputs.count; i++) {
    const Value *weight = node->inputs.at[i];
    if (weight && weight->is_constant && weight->name && !map_get(&outliner->computed, SLICE_OF(weight)))
      add_operand_once(outliner, layer, NULL, constant_wire(outliner, weight->name, weight));
  }
}

static void learn_from_nodes(Outliner *outliner, Layer *layer, Nodes nodes) {
  bool shows_weights = has_constant_operand(layer);
  for (int i = 0; i < nodes.count; i++) {
    const Node *node = nodes.at[i];
    bool is_control = node->op == OP_IF || node->op == OP_WHILE;
    for (int j = 0; is_control && j < node->inputs.count; j++) {
      if (node->inputs.at[j] && !node->inputs.at[j]->is_constant) capture(outliner, layer, node->inputs.at[j]);
    }
    if (!shows_weights && !is_control) add_hidden_weights(outliner, layer, node);
    if (!is_control) layer->multiply_adds += node_multiply_adds(node);
    layer->heaviest = heavier_operator(layer->heaviest, node);
  }
}

static const char *text_at(Texts texts, int index) { return index < texts.count ? texts.at[index] : NULL; }

static Layer *add_operator(Outliner *outliner, Draft *draft, const Origin *origin, const NodeDetails *details,
                           Values outputs, Nodes nodes) {
  Layer *layer = new_layer(outliner, draft, LAYER_OPERATOR, origin->name, origin->op_name);
  layer->origin = origin;
  layer->attributes = details->attributes;
  for (int i = 0; i < details->inputs.count; i++) {
    if (!details->inputs.at[i]) continue;
    Wire *wire = find_wire(outliner, draft, text_at(details->input_names, i), details->inputs.at[i]);
    APPEND(outliner->arena, layer->inputs, (Operand){text_at(details->input_roles, i), wire});
  }
  learn_from_nodes(outliner, layer, nodes);
  APPEND(outliner->arena, draft->sheet.layers, layer);
  for (int i = 0; i < outputs.count; i++) {
    const Value *value = outputs.at[i];
    if (!value) continue;
    Wire *wire = new_wire(outliner, name_or(text_at(details->output_names, i), value), value, layer);
    if (!map_get(&outliner->cuts, SLICE_OF(value))) define(outliner, draft, wire);
    if (!map_get(&outliner->weights, SLICE_OF(value))) map_put(&outliner->computed, SLICE_OF(value), wire);
  }
  return layer;
}

// ---- From the file's nodes

typedef struct {
  Layer *layer;
  Texts graph_names;
} Parent;

static Draft *sheet_inside(Outliner *outliner, const Parent *parent, const void *scope) {
  Layer *owner = parent->layer;
  Draft *latest = owner->inner.count ? (Draft *)owner->inner.at[owner->inner.count - 1] : NULL;
  if (latest && latest->scope == scope) return latest;
  const char *name = text_at(parent->graph_names, owner->inner.count);
  Draft *draft = new_sheet(outliner, name ? name : "", owner);
  draft->scope = scope;
  return draft;
}

// Such a node only declares a weight or an input.
static bool is_declaration(Outliner *outliner, Draft *draft, const FileNode *node, const NodeDetails *details) {
  for (int i = 0; i < details->inputs.count; i++) {
    if (details->inputs.at[i]) return false;
  }
  if (node->origin->problem || node->outputs.count != 1 || !node->outputs.at[0]) return false;
  const Value *value = node->outputs.at[0];
  if (!is_made_of_constants(value)) return !value->producer;
  const char *name = text_at(details->output_names, 0);
  define(outliner, draft, constant_wire(outliner, name ? name : value->name ? value->name : node->origin->name, value));
  return true;
}

static void add_file_nodes(Outliner *outliner, Draft *top, const FileNodes *record) {
  Arena *arena = outliner->arena;
  Map parents = {.arena = arena};
  for (int i = 0; i < record->list.count; i++) {
    const FileNode *node = record->list.at[i];
    const Parent *parent = node->parent ? map_get(&parents, SLICE_OF(node->parent)) : NULL;
    NodeDetails details = {.attributes = {arena}, .inputs = node->inputs};
    if (node->origin->native && outliner->inspector && outliner->inspector->describe_node)
      outliner->inspector->describe_node(arena, node, &details);
    if ((node->parent && !parent) || details.is_hidden) continue;
    Draft *draft = parent ? sheet_inside(outliner, parent, node->scope) : top;
    bool has_children = i + 1 < record->list.count && record->list.at[i + 1]->parent == node;
    if (!has_children && is_declaration(outliner, draft, node, &details)) continue;
    const Nodes *nodes = map_get(&outliner->nodes, SLICE_OF(node->origin));
    Layer *layer = add_operator(outliner, draft, node->origin, &details, node->outputs, nodes ? *nodes : (Nodes){0});
    if (has_children)
      map_put(&parents, SLICE_OF(node), arena_copy(arena, &(Parent){layer, details.graph_names}, sizeof(Parent)));
  }
}

static void index_node(const Node *node, void *context) {
  Outliner *outliner = context;
  Nodes *nodes = map_get(&outliner->nodes, SLICE_OF(node->origin));
  if (!nodes) map_put(&outliner->nodes, SLICE_OF(node->origin), nodes = NEW(outliner->arena, Nodes));
  APPEND(outliner->arena, *nodes, node);
}

// ---- From the IR, for a file that is in its terms

static void add_graph_nodes(Outliner *outliner, Draft *draft, const Graph *graph) {
  Arena *arena = outliner->arena;
  for (int i = 0; i < graph->nodes.count; i++) {
    const Node *node = graph->nodes.at[i];
    NodeDetails details = {.attributes = {arena}, .inputs = node->inputs};
    for (const AttributeField *field = attribute_fields; field->name; field++)
      add_fact(&details.attributes, field->name, "%s", attribute_text(arena, field, &node->attributes));
    const Origin *origin =
        node->origin ? node->origin : arena_copy(arena, &(Origin){"", operators[node->op]->name}, sizeof *origin);
    Layer *layer = add_operator(outliner, draft, origin, &details, node->outputs, (Nodes){&node, 1});
    for (int j = 0; j < COUNT_OF(node->graphs) && node->graphs[j] && node->op != OP_COMPOSITE; j++)
      add_graph_nodes(outliner, new_sheet(outliner, "", layer), node->graphs[j]);
  }
}

// ---- Entry points

// The value of the whole model that a cut one has under this name; NULL if there is none.
static const Value *counterpart(const Entry *whole, const char *name) {
  for (int i = 0; i < entry_output_count(whole); i++) {
    if (text_equals(whole->output_names.at[i], name)) return whole->graph->outputs.at[i];
  }
  return find_value(whole->graph, name);
}

static void add_entry_inputs(Outliner *outliner, Draft *top, const Entry *whole, const Entry *cut) {
  const Entry *entry = cut ? cut : whole;
  for (int i = 0; i < entry->graph->inputs.count; i++) {
    const Value *input = entry->graph->inputs.at[i];
    int state = i - entry_input_count(entry);
    const char *name = state < 0 ? input->name : entry->states.at[state].name;
    const Value *value = state < 0 ? input : whole->graph->inputs.at[entry_input_count(whole) + state];
    if (cut && state < 0) value = counterpart(whole, name);
    if (!value) continue;
    Wire *wire = add_input(outliner, top, state < 0 ? "input" : "state", name, value);
    map_put(&outliner->computed, SLICE_OF(value), wire);
    if (value->producer) map_put(&outliner->cuts, SLICE_OF(value), wire);
  }
}

// An output need not have its tensor's name. Of the layers that hand one value on, it is then the last that gives it.
static Wire *output_wire(Outliner *outliner, Draft *top, const char *name, const Value *value) {
  Wire *wire = find_wire(outliner, top, name, value);
  Wire *last = map_get(&outliner->computed, SLICE_OF(wire->value));
  return last && last->producer->sheet == &top->sheet && !text_equals(wire->name, name) ? last : wire;
}

static void add_entry_outputs(Outliner *outliner, Draft *top, const Entry *whole, const Entry *cut) {
  const Entry *entry = cut ? cut : whole;
  for (int i = 0; i < entry_output_count(entry); i++) {
    const char *name = entry->output_names.at[i];
    const Value *value = cut ? counterpart(whole, name) : entry->graph->outputs.at[i];
    if (value) add_output(outliner, top, "output", name, output_wire(outliner, top, name, value));
  }
  for (int i = 0; i < whole->states.count; i++) {
    const Value *value = whole->graph->outputs.at[entry_output_count(whole) + i];
    if (map_get(&top->by_value, SLICE_OF(value)) && live_producer(value))
      add_output(outliner, top, "state", whole->states.at[i].name, find_wire(outliner, top, NULL, value));
  }
}

static void keep_what_outputs_need(Arena *arena, Sheet *sheet) {
  Map needed = {.arena = arena};
  int first = sheet->layers.count;
  for (int i = sheet->layers.count - 1; i >= 0; i--) {
    Layer *layer = sheet->layers.at[i];
    if (layer->kind != LAYER_OUTPUT && !map_get(&needed, SLICE_OF(layer))) continue;
    for (int j = 0; j < layer->inputs.count; j++) map_put(&needed, SLICE_OF(layer->inputs.at[j].wire->producer), layer);
    sheet->layers.at[--first] = layer;
  }
  sheet->layers.at += first;
  sheet->layers.capacity = sheet->layers.count -= first;
}

// ---- Numbering

typedef struct {
  Outline *outline;
  Outliner *outliner;
  Map stored; // by what makes two weights one
} Census;

static void enroll_wire(Census *census, Wire *wire) {
  Arena *arena = census->outliner->arena;
  if (wire->index >= 0) return;
  wire->index = census->outline->wires.count;
  APPEND(arena, census->outline->wires, wire);
  if (!wire->is_weight) return;
  uint64_t identity = weight_identity(wire->name, wire->value);
  if (map_get(&census->stored, SLICE_OF(identity))) return;
  map_put(&census->stored, SLICE_OF(identity), wire);
  APPEND(arena, census->outline->weights, wire);
}

// The results of an inner graph are those of its layers that nothing else takes from.
static void add_loose_outputs(Outliner *outliner, Sheet *sheet) {
  for (int i = 0, count = sheet->layers.count; i < count; i++) {
    const Layer *layer = sheet->layers.at[i];
    bool is_used = false;
    for (int j = 0; j < layer->outputs.count; j++) is_used |= layer->outputs.at[j]->last_use >= 0;
    for (int j = 0; !is_used && j < layer->outputs.count; j++) {
      Wire *wire = layer->outputs.at[j];
      wire->last_use = sheet->layers.count;
      add_output(outliner, (Draft *)sheet, "output", wire->name, wire);
    }
  }
}

// An inner graph's inputs are found as they are needed, and may be needed inside a layer that is already there.
static void put_inputs_first(Arena *arena, Sheet *sheet) {
  Layer **old = arena_copy(arena, sheet->layers.at, (size_t)sheet->layers.count * sizeof *old);
  int next = 0;
  for (int wants_inputs = 1; wants_inputs >= 0; wants_inputs--) {
    for (int i = 0; i < sheet->layers.count; i++) {
      if ((old[i]->kind == LAYER_INPUT) == wants_inputs) sheet->layers.at[next++] = old[i];
    }
  }
}

static void enroll_sheet(Census *census, Sheet *sheet) {
  put_inputs_first(census->outliner->arena, sheet);
  for (int i = 0; i < sheet->layers.count; i++) {
    const Layer *layer = sheet->layers.at[i];
    for (int j = 0; j < layer->inputs.count; j++) layer->inputs.at[j].wire->last_use = i;
  }
  if (sheet->owner) add_loose_outputs(census->outliner, sheet);
  for (int i = 0; i < sheet->layers.count; i++) {
    Layer *layer = sheet->layers.at[i];
    layer->position = i;
    layer->index = census->outline->layers.count;
    APPEND(census->outliner->arena, census->outline->layers, layer);
    for (int j = 0; j < layer->inputs.count; j++) {
      Wire *wire = layer->inputs.at[j].wire;
      enroll_wire(census, wire);
      if (wire->is_weight) layer->parameters += type_count(&wire->value->type);
    }
    for (int j = 0; j < layer->outputs.count; j++) enroll_wire(census, layer->outputs.at[j]);
    for (int j = 0; j < layer->inner.count; j++) enroll_sheet(census, layer->inner.at[j]);
  }
}

// ---- The model

// The file's nodes keep the types that they were read with, so fixed shapes need another reading.
static const Model *as_the_file_has_it(Arena *arena, const nf_model *handle) {
  if (!handle->model->is_narrowed && !handle->model->is_altered) return handle->model;
  Source source = source_copy(arena, &handle->source);
  if (handle->model->is_narrowed) source.input_types = input_types_of(arena, chosen_entry(handle));
  return read_model(arena, &source);
}

const Outline *outline_new(Arena *arena, const nf_model *model) {
  const Model *whole = as_the_file_has_it(arena, model);
  Map empty = {.arena = arena};
  Census census = {NEW(arena, Outline), .stored = empty};
  for (int i = 0; i < model->model->entries.count; i++) {
    Outliner outliner = {arena, model->format->inspector, empty, empty, empty, empty, {.arena = arena}};
    const Entry *entry = &whole->entries.at[i];
    const Entry *cut = model->model->is_altered ? chosen_entry(model) : NULL;
    Draft *top = new_sheet(&outliner, entry->name, NULL);
    add_entry_inputs(&outliner, top, entry, cut);
    if (entry->file_nodes.list.count) {
      graph_visit(entry->graph, index_node, &outliner);
      add_file_nodes(&outliner, top, &entry->file_nodes);
    } else {
      add_graph_nodes(&outliner, top, entry->graph);
    }
    add_entry_outputs(&outliner, top, entry, cut);
    if (cut) keep_what_outputs_need(arena, &top->sheet);
    census.outliner = &outliner;
    enroll_sheet(&census, &top->sheet);
    APPEND(arena, census.outline->entries, &top->sheet);
  }
  return census.outline;
}

bool layer_is_chosen(const Outline *outline, const Layer *layer) {
  while (layer->sheet->owner) layer = layer->sheet->owner;
  return layer->sheet == outline->entries.at[0];
}
