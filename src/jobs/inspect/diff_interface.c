// Pairs two models' inputs and outputs, and wraps the second model so that it takes and gives what the first does.
#include "jobs/inspect/diff.h"
#include "jobs/inspect/weights.h"
#include "ops/compose.h"
#include "passes/interface.h"

enum { UNPAIRED = -1 };

typedef struct {
  const char *kind;
  Texts names;
  Values values;
} Ports;

static Ports inputs_of(Arena *arena, const Entry *entry) {
  Ports ports = {"input", .values = {entry->graph->inputs.at, entry_input_count(entry)}};
  for (int i = 0; i < ports.values.count; i++) APPEND(arena, ports.names, ports.values.at[i]->name);
  return ports;
}

static Ports outputs_of(const Entry *entry) {
  return (Ports){"output", entry->output_names, {entry->graph->outputs.at, entry_output_count(entry)}};
}

// ---- Pairing

// For each port of the first, the position of the second's. Those without a namesake pair up in order, if they can.
static int *pair_ports(Diff *diff, const Ports *first, const Ports *second) {
  Map positions = {.arena = diff->arena};
  bool *is_taken = NEW_ARRAY(diff->arena, bool, second->names.count);
  for (int i = second->names.count - 1; i >= 0; i--)
    map_put(&positions, slice_of_text(second->names.at[i]), &is_taken[i]);
  int *partners = NEW_ARRAY(diff->arena, int, first->names.count);
  for (int i = 0; i < first->names.count; i++) {
    bool *namesake = map_get(&positions, slice_of_text(first->names.at[i]));
    partners[i] = namesake && !*namesake ? (int)(namesake - is_taken) : UNPAIRED;
    if (namesake) *namesake = true;
  }
  for (int i = 0, next = 0; i < first->names.count && first->names.count == second->names.count; i++) {
    if (partners[i] != UNPAIRED) continue;
    while (is_taken[next]) next++;
    is_taken[partners[i] = next] = true;
  }
  for (int i = 0; i < second->names.count; i++) {
    if (!is_taken[i])
      add_change(diff, "interface", true, "only the second has the %s '%s'", second->kind, second->names.at[i]);
  }
  return partners;
}

static bool same_sizes(const Type *a, const Type *b) {
  for (int axis = 0; axis < a->rank && a->rank == b->rank; axis++) {
    if (dim_is_known(a->dims[axis]) != dim_is_known(b->dims[axis])) return false;
  }
  return a->rank == b->rank && shapes_compatible(a, b);
}

// One format may work out an output's sizes better than another, and not all can say that integers are codes.
static void compare_port(Diff *diff, const Ports *ports, int position, const Type *other) {
  const Type *own = &ports->values.at[position]->type;
  const char *name = ports->names.at[position];
  bool is_input = text_equals(ports->kind, "input");
  if (!own->dtype || !other->dtype) return;
  if (own->dtype != other->dtype || !(is_input ? same_sizes : shapes_compatible)(own, other)) {
    add_change(diff, "interface", true, "the %s '%s' is %s in the first and %s in the second", ports->kind, name,
               type_text(diff->arena, own), type_text(diff->arena, other));
  } else if (own->quantization && other->quantization && !quantization_equal(own->quantization, other->quantization)) {
    add_change(diff, "interface", true, "the %s '%s' has another scale or zero point", ports->kind, name);
  }
}

static const int *compare_ports(Diff *diff, const Ports *first, const Ports *second) {
  const int *partners = pair_ports(diff, first, second);
  bool is_reordered = false;
  for (int i = 0; i < first->names.count; i++) {
    const char *name = first->names.at[i];
    if (partners[i] == UNPAIRED) {
      add_change(diff, "interface", true, "only the first has the %s '%s'", first->kind, name);
      continue;
    }
    const char *other = second->names.at[partners[i]];
    if (!text_equals(name, other))
      add_change(diff, "interface", true, "the %s '%s' is called '%s' in the second", first->kind, name, other);
    compare_port(diff, first, i, &second->values.at[partners[i]]->type);
    is_reordered |= partners[i] != i && first->names.count == second->names.count;
  }
  if (is_reordered) add_change(diff, "interface", true, "the %ss are in another order", first->kind);
  return partners;
}

// ---- Adapting

static Type permuted(const Type *type, Axes permutation) {
  Type result = *type;
  for (int axis = 0; axis < permutation.count; axis++) result.dims[axis] = type->dims[permutation.at[axis]];
  return result;
}

// The move of the channels that gives `from` the shape of `to`; none if none is needed, or none helps.
static Axes channel_move(const Type *from, const Type *to) {
  if (shapes_compatible(from, to) || from->rank != to->rank || from->rank < 3) return (Axes){0};
  Axes moves[] = {permutation_moving(from->rank, 1, from->rank - 1), permutation_moving(from->rank, from->rank - 1, 1)};
  for (int i = 0; i < COUNT_OF(moves); i++) {
    Type moved = permuted(from, moves[i]);
    if (shapes_compatible(&moved, to)) return moves[i];
  }
  return (Axes){0};
}

static Value *with_elements_of(Builder *builder, Value *x, const Type *type) {
  if (x->type.dtype == type->dtype && quantization_equal(x->type.quantization, type->quantization)) return x;
  if (stands_for_reals(&x->type) && stands_for_reals(type)) {
    Value *reals = x->type.quantization ? dequantize(builder, x) : x;
    return type->quantization ? quantize(builder, reals, type->dtype, type->quantization)
                              : cast(builder, reals, type->dtype);
  }
  Value *plain = cast(builder, x->type.quantization ? retype(builder, x, NULL) : x, type->dtype);
  return type->quantization ? retype(builder, plain, type->quantization) : plain;
}

static Value *adapted(Builder *builder, Value *x, const Type *type, const char *name) {
  Axes move = channel_move(&x->type, type);
  if (move.count) x = transpose(builder, x, move);
  bool is_static = type_is_static(&x->type) && type_is_static(type);
  if (!shapes_compatible(&x->type, type) && is_static && type_count(&x->type) == type_count(type))
    x = reshape_to(builder, x, type, false);
  require(x && shapes_compatible(&x->type, type), "'%s' has shapes that do not match", name);
  return with_elements_of(builder, x, type);
}

typedef struct {
  Arena *arena;
  Entry *first, *second;
  const int *inputs, *outputs; // the partners
} Alignment;

static void take_fixed_sizes(const Alignment *alignment) {
  Entry *first = alignment->first;
  Tensor *shapes = NEW_ARRAY(alignment->arena, Tensor, entry_input_count(first));
  bool narrows = false;
  for (int i = 0; i < entry_input_count(first); i++) {
    const Type *own = &first->graph->inputs.at[i]->type;
    const Type *theirs = &alignment->second->graph->inputs.at[alignment->inputs[i]]->type;
    Type other = permuted(theirs, channel_move(theirs, own));
    if (type_is_static(own) || own->container || other.rank == UNRANKED || !shapes_compatible(own, &other) ||
        same_sizes(own, &other))
      continue;
    shapes[i] = (Tensor){own->dtype, other.rank};
    for (int axis = 0; axis < other.rank; axis++)
      shapes[i].dims[axis] = dim_is_known(other.dims[axis]) ? other.dims[axis].constant : -1;
    narrows = true;
  }
  if (narrows) fix_input_shapes(alignment->arena, first, shapes);
}

static void keep_shared_outputs(const Alignment *alignment) {
  Entry *first = alignment->first;
  ValueList kept = {0};
  Texts names = {0};
  for (int i = 0; i < first->graph->outputs.count; i++) {
    bool is_state = i >= entry_output_count(first);
    if (!is_state && alignment->outputs[i] == UNPAIRED) continue;
    APPEND(alignment->arena, kept, first->graph->outputs.at[i]);
    if (!is_state) APPEND(alignment->arena, names, first->output_names.at[i]);
  }
  require(names.count, "they have no output in common");
  first->graph = with_outputs(alignment->arena, first->graph, listed_values(kept));
  first->output_names = names;
}

static void wrap_second(const Alignment *alignment) {
  Arena *arena = alignment->arena;
  const Entry *first = alignment->first;
  Entry *second = alignment->second;
  Pass pass = {.arena = arena};
  Builder *builder = builder_new(&pass);
  int count = entry_input_count(first);
  Values inputs = build_inputs_like(
      builder, values_join(arena, (Values){first->graph->inputs.at, count}, values_from(second->graph->inputs, count)));
  Values arguments = values_copy(arena, inputs);
  for (int i = 0; i < count; i++) {
    int partner = alignment->inputs[i];
    arguments.at[partner] =
        adapted(builder, inputs.at[i], &second->graph->inputs.at[partner]->type, inputs.at[i]->name);
  }
  Values results = build_graph(builder, second->graph, arguments);
  ValueList outputs = {0};
  for (int i = 0; i < entry_output_count(first); i++) {
    if (alignment->outputs[i] == UNPAIRED) continue;
    Value *output = adapted(builder, results.at[alignment->outputs[i]], &first->graph->outputs.at[i]->type,
                            first->output_names.at[i]);
    APPEND(arena, outputs, output);
  }
  second->graph = graph_finish(
      arena, inputs, values_join(arena, listed_values(outputs), values_from(results, entry_output_count(second))));
}

static void align(void *context) {
  const Alignment *alignment = context;
  require(entry_input_count(alignment->first) == entry_input_count(alignment->second), "they take different inputs");
  take_fixed_sizes(alignment);
  wrap_second(alignment);
  keep_shared_outputs(alignment);
  alignment->second->output_names = alignment->first->output_names;
  alignment->second->notes = alignment->first->notes;
}

const char *align_interfaces(Diff *diff, Entry *first, Entry *second) {
  Ports inputs[] = {inputs_of(diff->arena, first), inputs_of(diff->arena, second)};
  Ports outputs[] = {outputs_of(first), outputs_of(second)};
  Alignment alignment = {diff->arena, first, second};
  alignment.inputs = compare_ports(diff, &inputs[0], &inputs[1]);
  alignment.outputs = compare_ports(diff, &outputs[0], &outputs[1]);
  return attempt_in(diff->arena, align, &alignment);
}
