#include "jobs/verify/twins.h"

#include <ctype.h>
#include <math.h>

#include "base/map.h"
#include "ir/loop.h"
#include "passes/interface.h"

// ---- Names

// What is left of a name in a format that allows few characters: its runs of letters and digits, without a final ":0"
// or the "var_" that goes before a digit. The runs stay apart, or "t71" would meet "t7_1", a second value called "t7".
static Slice bare_name(Arena *arena, const char *name) {
  static const char prefix[] = "var_";
  Buffer bare = {.arena = arena};
  if (slice_starts_with(slice_of_text(name), prefix)) name += strlen(prefix);
  bool is_in_run = false;
  for (const char *at = name; *at && !text_equals(at, ":0"); at++) {
    bool is_kept = isascii(*at) && isalnum(*at);
    if (is_kept && !is_in_run) buffer_append(&bare, "_", 1);
    if (is_kept) buffer_append(&bare, at, 1);
    is_in_run = is_kept;
  }
  return slice_of_text(buffer_text(&bare));
}

bool is_made_up(const char *name) {
  static const char *const stems[] = {"value", "blob", "v"};
  for (int i = 0; name && i < COUNT_OF(stems); i++) {
    if (!slice_starts_with(slice_of_text(name), stems[i])) continue;
    const char *rest = name + strlen(stems[i]);
    if (!*rest || (*rest == '_' && !rest[strspn(rest, "_0123456789")])) return true;
  }
  return false;
}

static Slice whole_name(Arena *arena, const char *name) { return slice_of_text(name); }

// From each name to the last value that has it.
static Map index_names(Arena *arena, const Graph *graph, Slice (*key_of)(Arena *, const char *)) {
  Map values = {.arena = arena};
  Values named = named_values(arena, graph);
  for (int i = 0; i < named.count; i++) map_put(&values, key_of(arena, named.at[i]->name), named.at[i]);
  return values;
}

typedef struct {
  Map source, written, source_bare, written_bare;
} Names;

// The written model's value of the same name; NULL if there is none.
static Value *find_twin(Arena *arena, const Names *names, const Value *value) {
  Value *twin = map_get(&names->written, slice_of_text(value->name));
  if (twin) return twin;
  Slice bare = bare_name(arena, value->name);
  twin = map_get(&names->source_bare, bare) == value ? map_get(&names->written_bare, bare) : NULL;
  return twin && !map_get(&names->source, slice_of_text(twin->name)) ? twin : NULL;
}

Value **find_twins(Arena *arena, const Graph *source, const Graph *written, int output_count) {
  Value **twins = NEW_ARRAY(arena, Value *, source->value_count);
  Arena *scratch = arena_new(arena);
  Names names = {index_names(scratch, source, whole_name), index_names(scratch, written, whole_name),
                 index_names(scratch, source, bare_name), index_names(scratch, written, bare_name)};
  Values own = named_values(scratch, source);
  for (int i = 0; i < own.count; i++) twins[own.at[i]->index] = find_twin(scratch, &names, own.at[i]);
  for (int i = 0; i < output_count; i++) {
    const Value *output = source->outputs.at[i];
    if (live_producer(output) && !twins[output->index] && live_producer(written->outputs.at[i]))
      twins[output->index] = written->outputs.at[i];
  }
  arena_free(scratch);
  return twins;
}

// ---- Layouts. A value's twin may have its axes in another order, and equal sizes do not show it.

static Tensor without_unit_axes(const Tensor *tensor) {
  Tensor bare = {tensor->dtype, .data = tensor->data};
  for (int axis = 0; axis < tensor->rank; axis++) {
    if (tensor->dims[axis] != 1) bare.dims[bare.rank++] = tensor->dims[axis];
  }
  return bare;
}

Tensor reordered(Arena *arena, const Tensor *tensor, Axes order, const Tensor *model) {
  Tensor source = without_unit_axes(tensor);
  Tensor result = *model;
  result.dtype = tensor->dtype;
  result.data = arena_buffer(arena, tensor_bytes(tensor));
  tensor_permute_into(&source, order, result.data);
  return result;
}

typedef struct {
  Arena *scratch;
  Tensor tensor, model; // without axes of size 1
  int tries;
  Axes best;
  double least_distance;
} OrderSearch;

static void measure_order(OrderSearch *search, Axes order) {
  enum { MEASURED_ELEMENTS = 50021 };
  Tensor candidate = reordered(search->scratch, &search->tensor, order, &search->model);
  double distance = 0;
  for (int64_t i = 0, count = tensor_count(&candidate); i < count; i += 1 + count / MEASURED_ELEMENTS) {
    double difference = fabs(tensor_real(&candidate, i) - tensor_real(&search->model, i));
    if (isfinite(difference)) distance += difference;
  }
  arena_clear(search->scratch);
  if (search->tries++ && distance >= search->least_distance) return;
  search->best = order;
  search->least_distance = distance;
}

static void try_orders(OrderSearch *search, Axes start) {
  enum { MAX_TRIES = 120 };
  if (start.count == search->model.rank) measure_order(search, start);
  for (int axis = 0; axis < search->tensor.rank && search->tries < MAX_TRIES; axis++) {
    if (axes_contain(start, axis) || search->tensor.dims[axis] != search->model.dims[start.count]) continue;
    Axes longer = start;
    axes_append(&longer, axis);
    try_orders(search, longer);
  }
}

bool find_order(Arena *arena, const Tensor *tensor, const Tensor *model, Axes *order) {
  OrderSearch search = {arena_new(arena), without_unit_axes(tensor), without_unit_axes(model)};
  if (search.tensor.rank == search.model.rank) try_orders(&search, (Axes){0});
  arena_free(search.scratch);
  *order = search.best;
  return search.tries > 0;
}

Comparison compare_in_any_layout(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  Comparison direct = compare_tensors(arena, expected, actual, tolerance);
  if (direct.agrees || (direct.worst >= 0 && expected->rank < 2)) return direct;
  Arena *scratch = arena_new(arena);
  Tensor want = sorted_elements(scratch, expected);
  Tensor got = sorted_elements(scratch, actual);
  Comparison sorted =
      compare_tensors(scratch, &want, &got, dtype_in(expected->dtype, FLOATS) ? tolerance : (Tolerance){0});
  arena_free(scratch);
  bool only_moves = sorted.agrees && direct.worst >= 0 && !dtype_in(expected->dtype, FLOATS);
  return only_moves || !sorted.agrees ? (direct.worst >= 0 ? direct : sorted) : sorted;
}

// Where an order of the axes gives the same shape, the elements are in their places, and sorting would hide a fault.
Comparison compare_twins(Arena *arena, const Tensor *expected, const Tensor *actual, Tolerance tolerance) {
  Comparison direct = compare_tensors(arena, expected, actual, tolerance);
  Axes order;
  if (direct.agrees) return direct;
  if (!find_order(arena, actual, expected, &order)) return compare_in_any_layout(arena, expected, actual, tolerance);
  Tensor moved = reordered(arena, actual, order, expected);
  return compare_tensors(arena, expected, &moved, tolerance);
}
