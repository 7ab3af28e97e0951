// Compares two models' operators and weights.
#include <math.h>

#include "jobs/inspect/diff.h"
#include "jobs/inspect/weights.h"

// ---- Structure

typedef struct {
  Texts keys; // of its operators, in order: their names, made distinct
  Map layers;
} LayerIndex;

static LayerIndex index_layers(Arena *arena, const Outline *outline) {
  LayerIndex index = {.layers = {.arena = arena}};
  Map taken = {.arena = arena};
  for (int i = 0; i < outline->layers.count; i++) {
    const Layer *layer = outline->layers.at[i];
    if (layer->kind != LAYER_OPERATOR) continue;
    const char *key = map_claim_name(&taken, layer->name);
    APPEND(arena, index.keys, key);
    map_put(&index.layers, slice_of_text(key), layer);
  }
  return index;
}

// NULL if it has none.
static const char *attribute_of(const Layer *layer, const char *name) {
  for (int i = 0; i < layer->attributes.list.count; i++) {
    if (text_equals(layer->attributes.list.at[i].name, name)) return layer->attributes.list.at[i].value;
  }
  return NULL;
}

static bool same_operands(const Layer *a, const Layer *b) {
  for (int i = 0; i < a->inputs.count && a->inputs.count == b->inputs.count; i++) {
    if (!text_equals(a->inputs.at[i].wire->name, b->inputs.at[i].wire->name)) return false;
  }
  return a->inputs.count == b->inputs.count;
}

static void compare_layers(Diff *diff, bool decides, const Layer *a, const Layer *b) {
  const char *place = origin_text(diff->arena, a->origin);
  if (!text_equals(a->op, b->op)) {
    add_change(diff, "structure", decides, "%s is %s in the second", place, b->op);
    return;
  }
  if (!same_operands(a, b)) add_change(diff, "structure", decides, "%s has other inputs", place);
  for (const Fact *fact = a->attributes.list.at; fact < a->attributes.list.at + a->attributes.list.count; fact++) {
    const char *other = attribute_of(b, fact->name);
    if (other && text_equals(other, fact->value)) continue;
    add_change(diff, "structure", decides, "%s: %s is %s in the first and %s in the second", place, fact->name,
               fact->value, other ? other : "absent");
  }
  for (const Fact *fact = b->attributes.list.at; fact < b->attributes.list.at + b->attributes.list.count; fact++) {
    if (attribute_of(a, fact->name)) continue;
    add_change(diff, "structure", decides, "%s: %s is absent in the first and %s in the second", place, fact->name,
               fact->value);
  }
}

static void compare_structures(Diff *diff, const LayerIndex *first, const LayerIndex *second) {
  bool decides = diff->result->reason != NULL;
  for (int i = 0; i < first->keys.count; i++) {
    const Layer *a = map_get(&first->layers, slice_of_text(first->keys.at[i]));
    const Layer *b = map_get(&second->layers, slice_of_text(first->keys.at[i]));
    if (b) {
      compare_layers(diff, decides, a, b);
    } else {
      add_change(diff, "structure", decides, "only the first has %s", origin_text(diff->arena, a->origin));
    }
  }
  for (int i = 0; i < second->keys.count; i++) {
    const Layer *b = map_get(&second->layers, slice_of_text(second->keys.at[i]));
    if (!map_get(&first->layers, slice_of_text(second->keys.at[i])))
      add_change(diff, "structure", decides, "only the second has %s", origin_text(diff->arena, b->origin));
  }
}

// ---- Weights

// Across formats, only floats and codes tell anything: shapes and indices are spelled in too many ways.
static bool is_compared(const Wire *weight, bool is_same_family) {
  const Type *type = &weight->value->type;
  return holds_numbers(type->dtype) && (is_same_family || type->quantization || !dtype_in(type->dtype, INDEX_TYPES));
}

static uint64_t content_of(Arena *arena, const Wire *weight) {
  Arena *scratch = arena_new(arena);
  Tensor tensor = weight_tensor(scratch, weight->value);
  uint64_t content = tensor_content(&tensor);
  arena_free(scratch);
  return content;
}

// Returns whether they are equal.
static bool compare_namesakes(Diff *diff, bool decides, const Wire *a, const Wire *b) {
  const Type *types[] = {&a->value->type, &b->value->type};
  if (types[0]->dtype != types[1]->dtype || !same_shape(types[0], types[1])) {
    add_change(diff, "weights", decides, "'%.100s' is %s in the first and %s in the second", a->name,
               type_text(diff->arena, types[0]), type_text(diff->arena, types[1]));
    return false;
  }
  Arena *scratch = arena_new(diff->arena);
  Tensor first = weight_tensor(scratch, a->value);
  Tensor second = weight_tensor(scratch, b->value);
  int64_t count = tensor_count(&first);
  int64_t changed = 0;
  double largest = 0;
  bool has_same_bytes = !count || memcmp(first.data, second.data, tensor_bytes(&first)) == 0;
  for (int64_t i = 0; i < count && !has_same_bytes; i++) {
    if (memcmp(tensor_element(&first, i), tensor_element(&second, i), (size_t)dtype_size(first.dtype)) == 0) continue;
    changed++;
    largest = fmax(largest, fabs(tensor_real(&first, i) - tensor_real(&second, i)));
  }
  arena_free(scratch);
  if (changed) {
    add_change(diff, "weights", decides, "'%.100s' differs in %lld of %lld elements, by up to %.3g", a->name,
               (long long)changed, (long long)count, largest);
  }
  bool has_same_scales = quantization_equal(types[0]->quantization, types[1]->quantization);
  if (!has_same_scales) add_change(diff, "weights", decides, "'%.100s' has other scales or zero points", a->name);
  return !changed && has_same_scales;
}

typedef struct {
  const Outline *outline;
  Map by_name, by_content; // the second is filled when it is first needed
} WeightIndex;

static bool has_content(Arena *arena, WeightIndex *index, uint64_t wanted) {
  for (int i = 0, count = index->by_content.count ? 0 : index->outline->weights.count; i < count; i++) {
    const Wire *weight = index->outline->weights.at[i];
    uint64_t content = is_compared(weight, true) ? content_of(arena, weight) : 0;
    map_put(&index->by_content, SLICE_OF(content), weight);
  }
  return map_get(&index->by_content, SLICE_OF(wanted));
}

static void compare_weights(Diff *diff, const Outline *first, const Outline *second, bool is_same_family,
                            bool decides) {
  Map empty = {.arena = diff->arena};
  WeightIndex index = {second, empty, empty};
  Map taken[] = {empty, empty};
  for (int i = 0; i < second->weights.count && is_same_family; i++) {
    const Wire *weight = second->weights.at[i];
    map_put(&index.by_name, slice_of_text(map_claim_name(&taken[1], weight->name)), weight);
  }
  for (int i = 0; i < first->weights.count; i++) {
    const Wire *weight = first->weights.at[i];
    const Wire *namesake = map_get(&index.by_name, slice_of_text(map_claim_name(&taken[0], weight->name)));
    if (!is_compared(weight, is_same_family)) continue;
    diff->result->weight_count++;
    diff->result->equal_weight_count += namesake ? compare_namesakes(diff, decides, weight, namesake)
                                                 : has_content(diff->arena, &index, content_of(diff->arena, weight));
  }
}

// Simplifying a model changes its operators and its weights, but not what it computes.
void compare_contents(Diff *diff) {
  const Outline *outlines[] = {outline_new(diff->arena, diff->first), outline_new(diff->arena, diff->second)};
  LayerIndex first = index_layers(diff->arena, outlines[0]);
  LayerIndex second = index_layers(diff->arena, outlines[1]);
  bool is_same_family = diff->first->format->read == diff->second->format->read;
  int earlier_changes = diff->changes.count;
  if (!is_same_family || first.keys.count != second.keys.count) {
    add_change(diff, "structure", false, "the first has %d operators of %s, and the second %d of %s", first.keys.count,
               diff->first->info.format, second.keys.count, diff->second->info.format);
  }
  if (is_same_family) compare_structures(diff, &first, &second);
  bool has_same_structure = diff->changes.count == earlier_changes;
  bool weights_decide = diff->result->reason || (has_same_structure && diff->options.tolerance == 0);
  compare_weights(diff, outlines[0], outlines[1], is_same_family, weights_decide);
}
