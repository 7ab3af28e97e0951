// Reading and writing the items of a list, in the tensors that it carries.
#include "formats/tensorflow/carriers.h"
#include "ops/indexing.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

ListForm tf_list_form(const TensorList *list) {
  if (list->shapes) return RAGGED;
  return list->items ? UNIFORM : BLANK;
}

Value *tf_list_length(Builder *builder, const TensorList *list) {
  return list->items ? size_of(builder, list->items, 0) : as_integer_vector(builder, list->length);
}

static Value *zeros_of_rank(Builder *builder, int rank) {
  return integer_vector(builder, rank, (int64_t[MAX_RANK]){0});
}

static Value *filled_up(Builder *builder, Value *x, Value *shape) {
  return pad(builder, x, zeros_of_rank(builder, rank_of(x)), binary(builder, OP_SUB, shape, shape_of(builder, x)),
             NULL);
}

static Value *cut_to(Builder *builder, Value *x, Value *shape) {
  return slice_by_sizes(builder, x, zeros_of_rank(builder, rank_of(x)), shape);
}

// ---- Forms

TensorList tf_list_of_zeros(Builder *builder, TensorList list, DType dtype, Value *item_shape) {
  list.items = expand(builder, scalar(builder, dtype, 0),
                      concat(builder, VALUES(tf_list_length(builder, &list), item_shape), 0));
  list.length = NULL;
  return list;
}

static TensorList as_ragged(Builder *builder, TensorList list) {
  if (list.shapes) return list;
  Value *shape = sizes_from(builder, list.items, 1);
  list.shapes =
      expand(builder, shape, concat(builder, VALUES(tf_list_length(builder, &list), shape_of(builder, shape)), 0));
  return list;
}

// As an int64 vector of one; NULL if none of the values has this size, or is this size.
static Value *find_size(Builder *builder, Dim size, Values nearby) {
  if (dim_is_known(size)) return INTEGERS_OF(builder, size.constant);
  for (int i = 0; i < nearby.count; i++) {
    Value *value = nearby.at[i];
    for (int axis = 0; axis < value->type.rank; axis++) {
      if (dim_equal(value->type.dims[axis], size)) return size_of(builder, value, axis);
    }
    if (value->contents && value->type.rank == 0 && dim_equal(*value->contents, size))
      return as_integer_vector(builder, value);
  }
  return NULL;
}

// A size that cannot be found starts at 0, and grows with the items.
static TensorList shaped_like(Builder *builder, TensorList list, const Value *items, Values nearby) {
  Value *shape = zeros_of_rank(builder, 0);
  bool is_complete = true;
  for (int axis = 1; axis < rank_of(items); axis++) {
    Value *size = find_size(builder, items->type.dims[axis], nearby);
    is_complete &= size != NULL;
    shape = concat(builder, VALUES(shape, size ? size : INTEGERS_OF(builder, 0)), 0);
  }
  list = tf_list_of_zeros(builder, list, items->type.dtype, shape);
  return is_complete ? list : as_ragged(builder, list);
}

Value *tf_conformed_list(Builder *builder, Value *value, const Value *model, Values nearby) {
  TensorList list = *tf_list(value);
  ListForm form = tf_list_form(tf_list(model));
  if (tf_list_form(&list) >= form) return value;
  if (!list.items) list = shaped_like(builder, list, tf_list(model)->items, nearby);
  return tf_list_value(builder, form == RAGGED ? as_ragged(builder, list) : list);
}

// A list that is known to be empty needs no sizes.
TensorList tf_readable_list(Builder *builder, TensorList list) {
  if (list.items) return list;
  bool is_known = list.element.rank != UNRANKED && (type_is_static(&list.element) || constant_is_near(list.length, 0));
  require_supported(is_known, "reading a blank list whose items have no known shape is not supported");
  int64_t sizes[MAX_RANK];
  for (int axis = 0; axis < list.element.rank; axis++)
    sizes[axis] = dim_is_known(list.element.dims[axis]) ? list.element.dims[axis].constant : 0;
  return tf_list_of_zeros(builder, list, list.element.dtype, integer_vector(builder, list.element.rank, sizes));
}

// ---- Writing

static Value *with_more_rows(Builder *builder, Value *x, Value *growth) {
  Value *after = concat(builder, VALUES(growth, zeros_of_rank(builder, rank_of(x) - 1)), 0);
  return pad_or_cut(builder, x, zeros_of_rank(builder, rank_of(x)), after);
}

TensorList tf_resized_list(Builder *builder, TensorList list, Value *length) {
  if (!list.items) {
    list.length = cast(builder, as_scalar(builder, length), DTYPE_INT32);
    return list;
  }
  Value *growth = binary(builder, OP_SUB, length, tf_list_length(builder, &list));
  list.items = with_more_rows(builder, list.items, growth);
  if (list.shapes) list.shapes = with_more_rows(builder, list.shapes, growth);
  return list;
}

// Whether the indices are 0, 1, ... for each position of the axis.
static bool counts_through(Arena *arena, const Value *indices, Dim size) {
  if (indices->type.rank != 1 || !dim_equal(indices->type.dims[0], size)) return false;
  const Node *range = producer_of(indices, OP_RANGE);
  if (range) return constant_is_near(range->inputs.at[0], 0) && constant_is_near(range->inputs.at[2], 1);
  const int64_t *numbers = constant_integers(arena, indices);
  for (int64_t i = 0; numbers && i < size.constant; i++) {
    if (numbers[i] != i) return false;
  }
  return numbers;
}

// Where the declaration knows more about the items than inference does, it is applied.
static Value *as_declared(Builder *builder, const TensorList *list, Value *items, int leading) {
  const Type *element = &list->element;
  require(!element->dtype || items->type.dtype == element->dtype, "it puts %s into a list of %s",
          dtype_name(items->type.dtype), dtype_name(element->dtype));
  if (element->rank == UNRANKED) return items;
  items = tf_with_rank(builder, items, checked_rank(leading + element->rank));
  if (!type_is_static(element) || type_is_static(&items->type)) return items;
  Value *shape = integer_vector(builder, element->rank, tensor_view(element, NULL).dims);
  return reshape_by_sizes(builder, items, VALUES(sizes_of(builder, items, axes_range(0, leading)), shape));
}

static bool fits_items(const TensorList *list, const Value *items, int leading) {
  const Type *stack = &list->items->type;
  require(rank_of(items) - leading == rank_of(list->items) - 1, "the items of a list differ in rank");
  for (int axis = 1; axis < stack->rank; axis++) {
    if (!dim_equal(stack->dims[axis], items->type.dims[leading + axis - 1])) return false;
  }
  return !list->shapes;
}

static Value *put_rows(Builder *builder, Value *stack, Value *indices, Value *rows) {
  return build(builder, OP_SCATTER_ND, NULL, VALUES(stack, unsqueeze(builder, indices, AXES(-1)), rows));
}

TensorList tf_with_items(Builder *builder, TensorList list, Value *indices, Value *items) {
  int leading = rank_of(indices);
  items = as_declared(builder, &list, items, leading);
  if (list.grows) {
    Value *needed = counts_through(builder->arena, indices, indices->type.dims[0]) ? shape_of(builder, indices)
                                                                                   : count_segments(builder, indices);
    bool is_empty = constant_is_near(tf_list_length(builder, &list), 0);
    list = tf_resized_list(builder, list,
                           is_empty ? needed : binary(builder, OP_MAX, tf_list_length(builder, &list), needed));
  }
  const Dim *length = value_contents(builder->arena, tf_list_length(builder, &list));
  if (length && counts_through(builder->arena, indices, *length))
    return (TensorList){list.element, list.grows, .items = items};

  Value *shape = sizes_from(builder, items, leading);
  if (!list.items) list = tf_list_of_zeros(builder, list, items->type.dtype, shape);
  if (!fits_items(&list, items, leading)) {
    list = as_ragged(builder, list);
    Value *room = binary(builder, OP_MAX, shape, sizes_from(builder, list.items, 1));
    Value *shapes =
        expand(builder, shape, concat(builder, VALUES(shape_of(builder, indices), shape_of(builder, shape)), 0));
    list.shapes = put_rows(builder, list.shapes, indices, shapes);
    list.items = filled_up(builder, list.items, concat(builder, VALUES(tf_list_length(builder, &list), room), 0));
    items = filled_up(builder, items, concat(builder, VALUES(shape_of(builder, indices), room), 0));
  }
  list.items = put_rows(builder, list.items, indices, items);
  return list;
}

TensorList tf_split_into_items(Builder *builder, Value *x, Value *lengths) {
  lengths = as_integer_vector(builder, lengths);
  Value *longest = tf_longest(builder, lengths);
  Value *starts = build(builder, OP_CUMSUM, ATTRIBUTES(.exclusive = true), VALUES(lengths));
  Value *rows = binary(builder, OP_ADD, unsqueeze(builder, starts, AXES(1)), count_up_to(builder, longest));
  Value *room = binary(builder, OP_ADD, size_of(builder, x, 0), longest);
  Value *rest = sizes_from(builder, x, 1);
  Value *others =
      expand(builder, rest, concat(builder, VALUES(shape_of(builder, lengths), shape_of(builder, rest)), 0));
  return (TensorList){{x->type.dtype, UNRANKED},
                      .items = gather(builder, filled_up(builder, x, concat(builder, VALUES(room, rest), 0)), rows, 0),
                      .shapes = concat(builder, VALUES(unsqueeze(builder, lengths, AXES(1)), others), 1)};
}

// ---- Reading

Value *tf_items_at(Builder *builder, TensorList list, Value *indices) {
  list = tf_readable_list(builder, list);
  if (indices && counts_through(builder->arena, indices, list.items->type.dims[0])) indices = NULL;
  Value *items = indices ? gather(builder, list.items, indices, 0) : list.items;
  if (!list.shapes) return items;
  Value *shapes = indices ? gather(builder, list.shapes, indices, 0) : list.shapes;
  if (rank_of(shapes) == 1) return cut_to(builder, items, shapes);
  Value *none = unsqueeze(builder, zeros_of_rank(builder, rank_of(items) - 1), AXES(0));
  Value *shape = reduce(builder, OP_REDUCE_MAX, concat(builder, VALUES(shapes, none), 0), AXES(0), false);
  Value *stacked = cut_to(builder, items, concat(builder, VALUES(size_of(builder, items, 0), shape), 0));
  return as_declared(builder, &list, stacked, 1);
}

Value *tf_joined_items(Builder *builder, TensorList list) {
  list = tf_readable_list(builder, list);
  Value *items = list.items;
  require(rank_of(items) > 1, "it joins scalars");
  Value *shape = concat(builder, VALUES(product_of_sizes(builder, items, 0, 2), sizes_from(builder, items, 2)), 0);
  Value *rows = reshape(builder, items, shape);
  if (!list.shapes)
    return build_tuple(builder,
                       VALUES(rows, expand(builder, size_of(builder, items, 1), tf_list_length(builder, &list))));
  Value *lengths = slice(builder, list.shapes, 1, 0, 1);
  Value *is_filled = binary(builder, OP_LESS, positions_along(builder, items, 1), lengths);
  rows = gather(builder, rows, true_positions(builder, flattened(builder, is_filled)), 0);
  return build_tuple(builder, VALUES(rows, squeeze(builder, lengths, AXES(1))));
}
