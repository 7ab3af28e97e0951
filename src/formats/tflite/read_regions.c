// StableHLO's reductions, sorting, gathers and scatters. Most take a sub-graph on scalars, which is applied to whole
// tensors here.
#include "formats/tflite/stablehlo.h"
#include "ops/indexing.h"
#include "recipes/slices.h"

// ---- Sub-graphs on scalars

static Value *inline_composites(Builder *builder, const Node *node) {
  return node->op == OP_COMPOSITE ? operators[OP_COMPOSITE]->decompose(builder, node) : NULL;
}

// It takes a scalar for each of the models. LiteRT has kernels only for bodies of one StableHLO operator.
static const Graph *read_body(Import *import, const char *option_name, Values models) {
  Values inputs = values_new(import->arena, models.count);
  for (int i = 0; i < inputs.count; i++)
    inputs.at[i] = value_new(import->arena,
                             &(Type){models.at[i]->type.dtype, .quantization = models.at[i]->type.quantization}, NULL);
  const Graph *written = read_inner_subgraph(import, option(import, option_name), inputs);
  import->source->body = written;
  import->source->body_option = option_name;
  import->source->is_inexpressible = written->nodes.count != 1 || !source_operator(written->nodes.at[0]);
  Pass pass = {.arena = import->arena, .rule = inline_composites};
  const Graph *body = rebuild_graph(&pass, written, inputs);
  for (int i = 0; i < body->nodes.count; i++)
    require(op_has(body->nodes.at[i]->op, POINTWISE), "its sub-graph has a %s, which is not pointwise",
            operators[body->nodes.at[i]->op]->name);
  return body;
}

// The body's one operator, if that takes its first two inputs; else OP_NONE.
static Op sole_operator(const Graph *body) {
  const Node *node = body->nodes.count == 1 && body->outputs.count == 1 ? body->nodes.at[0] : NULL;
  if (!node || node->inputs.count != 2 || body->outputs.at[0] != node->outputs.at[0]) return OP_NONE;
  bool is_in_order = node->inputs.at[0] == body->inputs.at[0] && node->inputs.at[1] == body->inputs.at[1];
  bool is_swapped = node->inputs.at[0] == body->inputs.at[1] && node->inputs.at[1] == body->inputs.at[0];
  return is_in_order || (is_swapped && op_has(node->op, COMMUTES)) ? node->op : OP_NONE;
}

static bool find_combiner(Op op, Combiner *combiner) {
  if (op == OP_AND || op == OP_OR) op = op == OP_AND ? OP_MIN : OP_MAX;
  *combiner = COMBINE_ADD;
  while (*combiner < COMBINER_COUNT && combiner_ops[*combiner] != op) ++*combiner;
  return *combiner < COMBINER_COUNT;
}

// ---- Reductions

// Joins two lists of tensors into one. Without a body, the operator says how.
typedef struct {
  Builder *builder;
  Op op;
  const Graph *body;
} Reducer;

static Values combined(const Reducer *reducer, Values first, Values second) {
  Builder *builder = reducer->builder;
  Values both = values_join(builder->arena, first, second);
  if (!reducer->body) return tuple_members(builder, build(builder, reducer->op, NULL, both));
  Values results = build_graph(builder, reducer->body, both);
  require(results.count == first.count, "its sub-graph does not give a result for each input");
  for (int i = 0; i < results.count; i++)
    results.at[i] = expand(builder, results.at[i], shape_of(builder, second.at[i]));
  return results;
}

static Values every_other(Builder *builder, Values lists, int axis, int64_t begin, int64_t end) {
  Values parts = values_new(builder->arena, lists.count);
  for (int i = 0; i < lists.count; i++) {
    Values inputs =
        VALUES(lists.at[i], INTEGERS_OF(builder, begin), INTEGERS_OF(builder, end), INTEGERS_OF(builder, 2));
    parts.at[i] = build(builder, OP_SLICE, ATTRIBUTES(.axes = AXES((int8_t)axis)), inputs);
  }
  return parts;
}

// Takes an axis away. A body that is no known reduction joins neighbours until one is left.
static Values reduce_axis(const Reducer *reducer, Values lists, int axis) {
  static const Op reductions[COMBINER_COUNT] = {OP_REDUCE_SUM, OP_REDUCE_PROD, OP_REDUCE_MIN, OP_REDUCE_MAX};
  Builder *builder = reducer->builder;
  Combiner combiner = COMBINE_ADD;
  if (find_combiner(reducer->op, &combiner))
    return tuple_members(builder, reduce(builder, reductions[combiner], lists.at[0], AXES((int8_t)axis), false));
  Dim size = lists.at[0]->type.dims[axis];
  require(dim_is_known(size) && size.constant > 0, "it reduces an axis that is empty, or of a free size");
  lists = values_copy(builder->arena, lists);
  for (int64_t left = size.constant; left > 1; left -= left / 2) {
    int64_t paired = left - left % 2;
    Values joined =
        combined(reducer, every_other(builder, lists, axis, 0, paired), every_other(builder, lists, axis, 1, paired));
    for (int i = 0; i < lists.count; i++)
      lists.at[i] = concat(builder, VALUES(joined.at[i], slice(builder, lists.at[i], axis, paired, left)), axis);
  }
  for (int i = 0; i < lists.count; i++) lists.at[i] = squeeze(builder, lists.at[i], AXES((int8_t)axis));
  return lists;
}

// The operands are some tensors, and then an initial value for each.
static Reducer read_reducer(Import *import, Values *lists, Values *initial) {
  Values operands = all_operands(import);
  require(operands.count >= 2 && operands.count % 2 == 0, "it does not have an initial value for each input");
  *lists = (Values){operands.at, operands.count / 2};
  *initial = values_from(operands, lists->count);
  for (int i = 0; i < lists->count; i++) {
    initial->at[i] = as_scalar(import->builder, initial->at[i]);
    require_rank(import->arena, &lists->at[i]->type, rank_of(lists->at[0]), "an input");
  }
  const Graph *body = read_body(import, "body_subgraph_index", values_join(import->arena, *initial, *initial));
  return (Reducer){import->builder, lists->count == 1 ? sole_operator(body) : OP_NONE, body};
}

static Value *read_reduce(Import *import) {
  Values lists;
  Values initial;
  Reducer reducer = read_reducer(import, &lists, &initial);
  Axes axes = axes_sorted(axes_option(import, "dimensions", rank_of(lists.at[0])));
  for (int i = axes.count - 1; i >= 0; i--) lists = reduce_axis(&reducer, lists, axes.at[i]);
  return build_tuple(import->builder, combined(&reducer, initial, lists));
}

// Vectors with an element for each axis.
typedef struct {
  Value *sizes, *strides, *dilations;
} Window;

// One axis after the other.
static Value *reduce_windows(const Reducer *reducer, Values lists, Values initial, Window window) {
  Builder *builder = reducer->builder;
  for (int axis = 0; axis < rank_of(lists.at[0]); axis++) {
    Value *size = take(builder, window.sizes, 0, axis);
    Value *stride = take(builder, window.strides, 0, axis);
    Value *dilation = take(builder, window.dilations, 0, axis);
    if (constant_is_near(size, 1) && constant_is_near(stride, 1)) continue;
    Value *reach = binary(builder, OP_MUL, with_number(builder, OP_SUB, size, 1), dilation);
    Value *end = binary(builder, OP_SUB, as_scalar(builder, size_of(builder, lists.at[0], axis)), reach);
    Value *starts = build(builder, OP_RANGE, NULL, VALUES(scalar_like(builder, end, 0), end, stride));
    Value *taps = binary(builder, OP_ADD, unsqueeze(builder, starts, AXES(1)),
                         binary(builder, OP_MUL, count_up_to(builder, size), dilation));
    for (int i = 0; i < lists.count; i++) lists.at[i] = gather(builder, lists.at[i], taps, axis);
    lists = reduce_axis(reducer, lists, axis + 1);
  }
  return build_tuple(builder, combined(reducer, initial, lists));
}

static Value *read_padded_reduce_window(Import *import) {
  Builder *builder = import->builder;
  Values lists;
  Values initial;
  Reducer reducer = read_reducer(import, &lists, &initial);
  int rank = rank_of(lists.at[0]);
  Value *margins = reshape(builder, sized_option(import, "padding", 2 * rank, 0), INTEGERS_OF(builder, rank, 2));
  for (int i = 0; i < lists.count; i++)
    lists.at[i] =
        spread_and_pad(builder, lists.at[i], sized_option(import, "base_dilations", rank, 1), margins, initial.at[i]);
  Window window = {sized_option(import, "window_dimensions", rank, 1), sized_option(import, "window_strides", rank, 1),
                   sized_option(import, "window_dilations", rank, 1)};
  return reduce_windows(&reducer, lists, initial, window);
}

static Value *read_reduce_window(Import *import) {
  static const Op functions[] = {OP_NONE, OP_ADD, OP_MUL, OP_MIN, OP_MAX, OP_AND, OP_OR};
  Builder *builder = import->builder;
  int64_t function = option(import, "reduce_function");
  require(function > 0 && function < COUNT_OF(functions), "it has no function to reduce with");
  Window window = {as_integer_vector(builder, operand(import, 2)), as_integer_vector(builder, operand(import, 3)),
                   as_integer_vector(builder, operand(import, 4))};
  return reduce_windows(&(Reducer){builder, functions[function]}, VALUES(operand(import, 0)),
                        VALUES(as_scalar(builder, operand(import, 1))), window);
}

// ---- Sorting

// The place of each element along the last axis, from a comparison with every other. Equal ones keep their order.
static Value *places_by_comparison(Builder *builder, const Graph *comparator, Values lists) {
  Values pairs = values_new(builder->arena, 2 * lists.count);
  for (int i = 0; i < pairs.count; i++) pairs.at[i] = unsqueeze(builder, lists.at[i / 2], AXES(i % 2 ? -1 : -2));
  Value *shape = concat(
      builder, VALUES(shape_of(builder, lists.at[0]), size_of(builder, lists.at[0], rank_of(lists.at[0]) - 1)), 0);
  Value *precedes = expand(builder, build_graph(builder, comparator, pairs).at[0], shape);
  Value *follows = transpose(builder, precedes, permutation_swapping(rank_of(precedes), -1, -2));
  Value *positions = positions_along(builder, lists.at[0], -1);
  Value *is_earlier = binary(builder, OP_LESS, positions, unsqueeze(builder, positions, AXES(1)));
  Value *is_ahead =
      binary(builder, OP_OR, precedes, binary(builder, OP_AND, is_earlier, unary(builder, OP_NOT, follows)));
  return reduce(builder, OP_REDUCE_SUM, cast(builder, is_ahead, DTYPE_INT32), AXES(-1), false);
}

static Value *read_sort(Import *import) {
  Builder *builder = import->builder;
  int rank = rank_of(operand(import, 0));
  Values lists = all_operands(import);
  Axes order = permutation_moving(rank, checked_axis(option(import, "dimension"), rank), rank - 1);
  Values pairs = values_new(import->arena, 2 * lists.count);
  for (int i = 0; i < lists.count; i++) lists.at[i] = transpose(builder, lists.at[i], order);
  for (int i = 0; i < pairs.count; i++) pairs.at[i] = lists.at[i / 2];
  const Graph *comparator = read_body(import, "comparator_subgraph_index", pairs);
  require(comparator->outputs.count == 1, "its comparison does not give one result");
  Op op = sole_operator(comparator);
  Value *keys = op == OP_LESS || op == OP_GREATER ? lists.at[0] : places_by_comparison(builder, comparator, lists);
  Value *count = as_scalar(builder, size_of(builder, keys, rank - 1));
  Value *sources =
      build(builder, OP_TOP_K, ATTRIBUTES(.axis = -1, .reverse = op != OP_GREATER), VALUES(keys, count))->members.at[1];
  for (int i = 0; i < lists.count; i++) {
    Value *sorted = build(builder, OP_GATHER_ELEMENTS, ATTRIBUTES(.axis = -1), VALUES(lists.at[i], sources));
    lists.at[i] = transpose(builder, sorted, permutation_inverse(order));
  }
  return build_tuple(builder, lists);
}

// ---- Windows at listed places

typedef struct {
  Value *batch_sizes; // of the indices, without their axis of coordinates
  Value *starts;      // int64 [windows, depth]
  int depth;          // on the later axes, each window is all of the data
} Places;

static Places read_places(Import *import, const char *map_option, Value *sizes) {
  Builder *builder = import->builder;
  Value *data = operand(import, 0);
  Value *indices = cast(builder, operand(import, 1), DTYPE_INT64);
  if (option(import, "index_vector_dim") == rank_of(indices)) indices = unsqueeze(builder, indices, AXES(-1));
  int last = rank_of(indices) - 1;
  indices = transpose(builder, indices,
                      permutation_moving(last + 1, checked_axis(option(import, "index_vector_dim"), last + 1), last));
  Axes map = axes_option(import, map_option, rank_of(data));
  require_size(indices->type.dims[last], dim_of(map.count), "an index");
  const Dim *window = operand_contents(import->arena, sizes, rank_of(data), "the shape of a window");
  int depth = rank_of(data);
  while (depth > 1 && !axes_contain(map, depth - 1) && dim_equal(window[depth - 1], data->type.dims[depth - 1]))
    depth--;

  Value *rows = reshape_by_sizes(builder, indices,
                                 VALUES(product_of_sizes(builder, indices, 0, last), INTEGERS_OF(builder, map.count)));
  Axes columns = {0}; // an axis that has no coordinate takes a column of zeros
  for (int axis = 0; axis < depth; axis++)
    axes_append(&columns, axes_contain(map, axis) ? axes_find(map, axis) : map.count);
  rows = pad(builder, rows, INTEGERS_OF(builder, 0, 0), INTEGERS_OF(builder, 0, 1), NULL);
  return (Places){sizes_of(builder, indices, axes_range(0, last)),
                  gather(builder, rows, axes_vector(builder, columns), 1), depth};
}

// [windows, elements of a window, depth]
static Value *window_coordinates(Builder *builder, Places places, Value *sizes) {
  Value *grid = expand(builder, INTEGERS_OF(builder, 0), slice(builder, sizes, 0, 0, places.depth));
  Value *offsets =
      reshape(builder, coordinates_around(builder, grid, -1, places.depth), INTEGERS_OF(builder, -1, places.depth));
  return binary(builder, OP_ADD, unsqueeze(builder, places.starts, AXES(1)), offsets);
}

// Takes a tensor that has the windows' axes at these places to one that has them last.
static Axes windows_last(Axes window_axes, int rank) {
  return axes_joined(axes_complement(window_axes, rank), window_axes);
}

// A window is moved as far as it takes to fit.
static Value *read_gather(Import *import) {
  Builder *builder = import->builder;
  Value *data = operand(import, 0);
  int rank = rank_of(data);
  Value *sizes = sized_option(import, "slice_sizes", rank, 1);
  Places places = read_places(import, "start_index_map", sizes);
  Value *room = slice(builder, binary(builder, OP_SUB, shape_of(builder, data), sizes), 0, 0, places.depth);
  places.starts = binary(builder, OP_MIN, with_number(builder, OP_MAX, places.starts, 0), room);
  Value *windows = binary(builder, OP_GATHER_ND, data, window_coordinates(builder, places, sizes));
  Value *kept = pick(builder, sizes, axes_complement(axes_option(import, "collapsed_slice_dims", rank), rank));
  windows = reshape_by_sizes(builder, windows, VALUES(places.batch_sizes, kept));
  Axes order = windows_last(axes_option(import, "offset_dims", rank_of(windows)), rank_of(windows));
  return transpose(builder, windows, permutation_inverse(order));
}

// An update that falls outside goes to a spare row, which is then cut off.
static Value *read_scatter(Import *import) {
  Builder *builder = import->builder;
  require_supported(operand_count(import) == 3, "a scatter of several tensors at once is not supported");
  Value *data = operand(import, 0);
  Value *updates = operand(import, 2);
  int rank = rank_of(data);
  Axes window_axes = axes_option(import, "update_window_dims", rank_of(updates));
  Axes inserted = axes_option(import, "inserted_window_dims", rank);
  require(rank > 0 && window_axes.count + inserted.count == rank, "its windows do not have the rank of its data");
  Value *ones = expand(builder, INTEGERS_OF(builder, 1), INTEGERS_OF(builder, inserted.count));
  Value *sizes = pick(builder, concat(builder, VALUES(sizes_of(builder, updates, window_axes), ones), 0),
                      permutation_inverse(windows_last(inserted, rank)));
  Places places = read_places(import, "scatter_dims_to_operand_dims", sizes);
  Value *coordinates = window_coordinates(builder, places, sizes);
  Value *bounds = sizes_of(builder, data, axes_range(0, places.depth));
  Value *fits = binary(builder, OP_AND, with_number(builder, OP_GREATER_EQUAL, coordinates, 0),
                       binary(builder, OP_LESS, coordinates, bounds));
  Value *first_axis = integer_vector(builder, rank, (int64_t[MAX_RANK]){1});
  Value *spare = binary(builder, OP_MUL, bounds, slice(builder, first_axis, 0, 0, places.depth));
  coordinates = where(builder, reduce(builder, OP_REDUCE_MIN, fits, AXES(2), true), coordinates, spare);
  Value *shape = concat(
      builder, VALUES(sizes_of(builder, coordinates, AXES(0, 1)), slice(builder, sizes, 0, places.depth, rank)), 0);
  updates = reshape(builder, transpose(builder, updates, windows_last(window_axes, rank_of(updates))), shape);

  const Graph *body = read_body(import, "update_computation_subgraph_index", VALUES(data, updates));
  bool replaces = body->outputs.count == 1 && body->outputs.at[0] == body->inputs.at[1];
  Attributes attributes = {0};
  require(replaces || find_combiner(sole_operator(body), &attributes.combiner),
          "its sub-graph neither replaces nor combines by one operator");
  data = pad(builder, data, with_number(builder, OP_MUL, first_axis, 0), first_axis, NULL);
  Value *result =
      build(builder, replaces ? OP_SCATTER_ND : OP_SCATTER_REDUCE, &attributes, VALUES(data, coordinates, updates));
  return slice(builder, result, 0, 0, -1);
}

const BuiltinReader tflite_region_readers[] = {
    {BUILTIN(STABLEHLO_REDUCE), read_reduce, .options = TFL_STABLEHLO_REDUCE_OPTIONS, .is_never_composite = true},
    {BUILTIN(STABLEHLO_SORT), read_sort, .options = TFL_STABLEHLO_SORT_OPTIONS, .is_never_composite = true},
    {BUILTIN(STABLEHLO_REDUCE_WINDOW), read_padded_reduce_window, .options = TFL_STABLEHLO_REDUCE_WINDOW_OPTIONS,
     .is_composite = true},
    {BUILTIN(REDUCE_WINDOW), read_reduce_window, .options = TFL_REDUCE_WINDOW_OPTIONS, .is_composite = true},
    {BUILTIN(STABLEHLO_GATHER), read_gather, .options = TFL_STABLEHLO_GATHER_OPTIONS, .is_composite = true},
    {BUILTIN(STABLEHLO_SCATTER), read_scatter, .options = TFL_STABLEHLO_SCATTER_OPTIONS, .is_composite = true},
    {0},
};
