// TensorLists and TensorArrays. A TensorArray's handle says nothing here: its "flow" is the list.
#include "formats/tensorflow/carriers.h"
#include "ops/indexing.h"
#include "recipes/segments.h"
#include "recipes/slices.h"

ListForm tf_list_form(const TensorList *list) {
  if (list->shapes) return RAGGED;
  return list->items ? UNIFORM : BLANK;
}

// As an int64 vector of one.
static Value *length_of(Builder *builder, const TensorList *list) {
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

static TensorList with_zeros(Builder *builder, TensorList list, DType dtype, Value *item_shape) {
  list.items =
      expand(builder, scalar(builder, dtype, 0), concat(builder, VALUES(length_of(builder, &list), item_shape), 0));
  list.length = NULL;
  return list;
}

static TensorList as_ragged(Builder *builder, TensorList list) {
  if (list.shapes) return list;
  Value *shape = sizes_from(builder, list.items, 1);
  list.shapes = expand(builder, shape, concat(builder, VALUES(length_of(builder, &list), shape_of(builder, shape)), 0));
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
  list = with_zeros(builder, list, items->type.dtype, shape);
  return is_complete ? list : as_ragged(builder, list);
}

Value *tf_conformed_list(Builder *builder, Value *value, const Value *model, Values nearby) {
  TensorList list = *tf_list(value);
  ListForm form = tf_list_form(tf_list(model));
  if (tf_list_form(&list) >= form) return value;
  if (!list.items) list = shaped_like(builder, list, tf_list(model)->items, nearby);
  return tf_list_value(builder, form == RAGGED ? as_ragged(builder, list) : list);
}

// What has never been written reads as zeros. A list that is known to be empty needs no sizes for that.
static TensorList readable(Builder *builder, TensorList list) {
  if (list.items) return list;
  bool is_known = list.element.rank != UNRANKED && (type_is_static(&list.element) || constant_is_near(list.length, 0));
  require(is_known, "reading a blank list whose items have no known shape is not supported");
  int64_t sizes[MAX_RANK];
  for (int axis = 0; axis < list.element.rank; axis++)
    sizes[axis] = dim_is_known(list.element.dims[axis]) ? list.element.dims[axis].constant : 0;
  return with_zeros(builder, list, list.element.dtype, integer_vector(builder, list.element.rank, sizes));
}

// ---- Writing

static Value *with_more_rows(Builder *builder, Value *x, Value *growth) {
  Value *after = concat(builder, VALUES(growth, zeros_of_rank(builder, rank_of(x) - 1)), 0);
  return pad_or_cut(builder, x, zeros_of_rank(builder, rank_of(x)), after);
}

static TensorList resized(Builder *builder, TensorList list, Value *length) {
  if (!list.items) {
    list.length = cast(builder, as_scalar(builder, length), DTYPE_INT32);
    return list;
  }
  Value *growth = binary(builder, OP_SUB, length, length_of(builder, &list));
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
  return reshape(builder, items, concat(builder, VALUES(sizes_of(builder, items, axes_range(0, leading)), shape), 0));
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

// The indices are a scalar, or a vector with one for each item.
static TensorList written(Builder *builder, TensorList list, Value *indices, Value *items) {
  int leading = rank_of(indices);
  items = as_declared(builder, &list, items, leading);
  if (list.grows) {
    Value *needed = counts_through(builder->arena, indices, indices->type.dims[0]) ? shape_of(builder, indices)
                                                                                   : count_segments(builder, indices);
    bool is_empty = constant_is_near(length_of(builder, &list), 0);
    list = resized(builder, list, is_empty ? needed : binary(builder, OP_MAX, length_of(builder, &list), needed));
  }
  const Dim *length = value_contents(builder->arena, length_of(builder, &list));
  if (length && counts_through(builder->arena, indices, *length))
    return (TensorList){list.element, list.grows, .items = items};

  Value *shape = sizes_from(builder, items, leading);
  if (!list.items) list = with_zeros(builder, list, items->type.dtype, shape);
  if (!fits_items(&list, items, leading)) {
    list = as_ragged(builder, list);
    Value *room = binary(builder, OP_MAX, shape, sizes_from(builder, list.items, 1));
    Value *shapes =
        expand(builder, shape, concat(builder, VALUES(shape_of(builder, indices), shape_of(builder, shape)), 0));
    list.shapes = put_rows(builder, list.shapes, indices, shapes);
    list.items = filled_up(builder, list.items, concat(builder, VALUES(length_of(builder, &list), room), 0));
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

// The indices are a scalar, a vector, or NULL for all. Items that are stacked have one shape.
static Value *items_at(Builder *builder, TensorList list, Value *indices) {
  list = readable(builder, list);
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
  list = readable(builder, list);
  Value *items = list.items;
  require(rank_of(items) > 1, "it joins scalars");
  Value *shape = concat(builder, VALUES(product_of_sizes(builder, items, 0, 2), sizes_from(builder, items, 2)), 0);
  Value *rows = reshape(builder, items, shape);
  if (!list.shapes)
    return build_tuple(builder, VALUES(rows, expand(builder, size_of(builder, items, 1), length_of(builder, &list))));
  Value *lengths = slice(builder, list.shapes, 1, 0, 1);
  Value *is_filled = binary(builder, OP_LESS, positions_along(builder, items, 1), lengths);
  rows = gather(builder, rows, true_positions(builder, reshape(builder, is_filled, INTEGERS_OF(builder, -1))), 0);
  return build_tuple(builder, VALUES(rows, squeeze(builder, lengths, AXES(1))));
}

// ---- Operators. Those on a TensorArray have their flow last; those on a TensorList have the list first.

enum { OF_LIST, OF_ARRAY };

static TensorList list_input(const Import *import) {
  const TensorList *list = tf_list(tf_any_input(import, import->row->form == OF_ARRAY ? import->inputs.count - 1 : 0));
  require(list, "its input is not a list");
  return *list;
}

// The shape is a vector with -1 for a free size, or the scalar -1.
static void declare_shape(Import *import, TensorList *list, int input) {
  Value *shape = tf_input(import, input);
  if (shape->type.rank != 1 || !type_is_static(&shape->type) || type_is_static(&list->element)) return;
  int rank = checked_rank(type_count(&shape->type));
  const Dim *sizes = operand_contents(import->arena, shape, rank, "the shape of the items");
  bool is_whole = !shape->is_constant;
  Type old = list->element;
  list->element.rank = rank;
  for (int axis = 0; axis < rank; axis++) {
    bool is_free = dim_is_known(sizes[axis]) && sizes[axis].constant < 0;
    list->element.dims[axis] = dim_is_known(sizes[axis]) && !is_free ? sizes[axis] : dim_unknown(import->arena);
    if (old.rank == rank && dim_is_known(old.dims[axis])) list->element.dims[axis] = old.dims[axis];
  }
  for (int axis = 0; axis < rank; axis++) is_whole &= dim_is_never_negative(sizes[axis]);
  if (is_whole && !list->items)
    *list = with_zeros(import->builder, *list, old.dtype, as_integer_vector(import->builder, shape));
}

// A list of ragged tensors has the type of a variant until it has an item.
static TensorList blank_list(Import *import, Value *length, int shape_input) {
  int64_t code = get_int(tf_attribute(import, "element_dtype"), TF_ATTR_VALUE__TYPE);
  TensorList list = {{code == TF_TYPE(VARIANT) ? DTYPE_UNKNOWN : dtype_from_tf(code), UNRANKED}};
  list.length = cast(import->builder, as_scalar(import->builder, length), DTYPE_INT32);
  if (list.element.dtype) declare_shape(import, &list, shape_input);
  return list;
}

static Value *read_reserve(Import *import) {
  return tf_list_value(import->builder, blank_list(import, tf_input(import, 1), 0));
}

static Value *read_empty(Import *import) {
  return tf_list_value(import->builder, blank_list(import, scalar(import->builder, DTYPE_INT32, 0), 0));
}

static Value *read_array(Import *import) {
  Builder *builder = import->builder;
  const Message *shape = get_message(tf_attribute(import, "element_shape"), TF_ATTR_VALUE__SHAPE);
  TensorList list = {type_from_tf_shape(import->arena, tf_dtype(import, "dtype"), shape),
                     tf_flag(import, "dynamic_size"), .length = as_scalar(builder, tf_input(import, 0))};
  return build_tuple(builder, VALUES(scalar(builder, DTYPE_INT32, 0), tf_list_value(builder, list)));
}

// A ragged tensor's rows are a list already.
static Value *read_from_tensor(Import *import) {
  if (tf_list(tf_any_input(import, 0))) return tf_any_input(import, 0);
  Value *items = tf_input(import, 0);
  require(rank_of(items) > 0, "a scalar has no items");
  return tf_list_value(import->builder, (TensorList){{items->type.dtype, UNRANKED}, .items = items});
}

static Value *read_length(Import *import) {
  TensorList list = list_input(import);
  return cast(import->builder, as_scalar(import->builder, length_of(import->builder, &list)), DTYPE_INT32);
}

static Value *read_element_shape(Import *import) {
  Value *items = readable(import->builder, list_input(import)).items;
  return cast(import->builder, sizes_from(import->builder, items, 1), tf_output_dtype(import, 0));
}

static Value *read_items(Import *import) {
  TensorList list = list_input(import);
  tf_attribute(import, "element_shape");
  if (import->row->form == OF_LIST && !list.items) declare_shape(import, &list, 2);
  return items_at(import->builder, list, tf_input(import, 1));
}

static Value *read_stack(Import *import) {
  TensorList list = list_input(import);
  tf_attribute(import, "num_elements");
  if (get_int(tf_attribute(import, "element_dtype"), TF_ATTR_VALUE__TYPE) == TF_TYPE(VARIANT))
    return tf_any_input(import, 0);
  declare_shape(import, &list, 1);
  return items_at(import->builder, list, NULL);
}

static Value *read_join(Import *import) {
  tf_attribute(import, "element_shape");
  tf_attribute(import, "element_shape_except0");
  return tf_joined_items(import->builder, list_input(import));
}

static Value *read_write(Import *import) {
  TensorList list = list_input(import);
  bool grew = list.grows;
  if (import->row->form == OF_LIST) list.grows = tf_flag(import, "resize_if_index_out_of_bounds");
  list = written(import->builder, list, tf_input(import, 1), tf_input(import, 2));
  list.grows = grew;
  return tf_list_value(import->builder, list);
}

// A TensorList makes room for whatever is scattered into it.
static Value *scattered(Import *import, TensorList list, int items_input) {
  list.grows = true;
  list = written(import->builder, list, tf_input(import, items_input + 1), tf_input(import, items_input));
  list.grows = false;
  return tf_list_value(import->builder, list);
}

static Value *read_scatter(Import *import) {
  Builder *builder = import->builder;
  Value *length =
      import->inputs.count > 3 ? with_number(builder, OP_MAX, tf_input(import, 3), 0) : INTEGERS_OF(builder, 0);
  return scattered(import, blank_list(import, length, 2), 0);
}

static Value *read_scatter_into(Import *import) { return scattered(import, list_input(import), 1); }

static Value *read_split(Import *import) {
  TensorList list =
      tf_split_into_items(import->builder, tf_input(import, import->row->form == OF_ARRAY), tf_input(import, 2));
  return tf_list_value(import->builder, list);
}

static Value *read_resize(Import *import) {
  return tf_list_value(import->builder, resized(import->builder, list_input(import),
                                                as_integer_vector(import->builder, tf_input(import, 1))));
}

static Value *read_push(Import *import) {
  Builder *builder = import->builder;
  TensorList list = list_input(import);
  Value *length = length_of(builder, &list);
  list = resized(builder, list, with_number(builder, OP_ADD, length, 1));
  return tf_list_value(builder, written(builder, list, as_scalar(builder, length), tf_input(import, 1)));
}

static Value *read_pop(Import *import) {
  Builder *builder = import->builder;
  TensorList list = list_input(import);
  Value *last = with_number(builder, OP_SUB, length_of(builder, &list), 1);
  Value *item = items_at(builder, list, as_scalar(builder, last));
  return build_tuple(builder, VALUES(tf_list_value(builder, resized(builder, list, last)), item));
}

static Value *read_close(Import *import) { return NULL; }

const OperatorReader tf_list_readers[] = {
    {"EmptyTensorList", read_empty},
    {"TensorListReserve", read_reserve},
    {"TensorListFromTensor", read_from_tensor},
    {"TensorListLength", read_length},
    {"TensorListElementShape", read_element_shape},
    {"TensorListGetItem", read_items},
    {"TensorListGather", read_items},
    {"TensorListStack", read_stack},
    {"TensorListConcat", read_join},
    {"TensorListConcatV2", read_join},
    {"TensorListSetItem", read_write},
    {"TensorListScatter", read_scatter},
    {"TensorListScatterV2", read_scatter},
    {"TensorListScatterIntoExistingList", read_scatter_into},
    {"TensorListSplit", read_split},
    {"TensorListResize", read_resize},
    {"TensorListPushBack", read_push},
    {"TensorListPopBack", read_pop},
    {"TensorArrayV3", read_array},
    {"TensorArraySizeV3", read_length, .form = OF_ARRAY},
    {"TensorArrayReadV3", read_items, .form = OF_ARRAY},
    {"TensorArrayGatherV3", read_items, .form = OF_ARRAY},
    {"TensorArrayConcatV3", read_join, .form = OF_ARRAY},
    {"TensorArrayWriteV3", read_write, .form = OF_ARRAY},
    {"TensorArrayScatterV3", read_write, .form = OF_ARRAY},
    {"TensorArraySplitV3", read_split, .form = OF_ARRAY},
    {"TensorArrayCloseV3", read_close},
    {0},
};
