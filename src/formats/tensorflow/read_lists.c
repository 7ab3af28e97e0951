// TensorLists and TensorArrays. A TensorArray's handle says nothing here: its "flow" is the list.
#include "formats/tensorflow/carriers.h"
#include "recipes/slices.h"

// Operators on a TensorArray have their flow last; those on a TensorList have the list first.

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
    *list = tf_list_of_zeros(import->builder, *list, old.dtype, as_integer_vector(import->builder, shape));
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
  return cast(import->builder, as_scalar(import->builder, tf_list_length(import->builder, &list)), DTYPE_INT32);
}

static Value *read_element_shape(Import *import) {
  Value *items = tf_readable_list(import->builder, list_input(import)).items;
  return cast(import->builder, sizes_from(import->builder, items, 1), tf_output_dtype(import, 0));
}

static Value *read_items(Import *import) {
  TensorList list = list_input(import);
  tf_ignore(import, "element_shape");
  if (import->row->form == OF_LIST && !list.items) declare_shape(import, &list, 2);
  return tf_items_at(import->builder, list, tf_input(import, 1));
}

static Value *read_stack(Import *import) {
  TensorList list = list_input(import);
  tf_ignore(import, "num_elements");
  if (get_int(tf_attribute(import, "element_dtype"), TF_ATTR_VALUE__TYPE) == TF_TYPE(VARIANT))
    return tf_any_input(import, 0);
  declare_shape(import, &list, 1);
  return tf_items_at(import->builder, list, NULL);
}

static Value *read_join(Import *import) {
  tf_ignore(import, "element_shape");
  tf_ignore(import, "element_shape_except0");
  return tf_joined_items(import->builder, list_input(import));
}

static Value *read_write(Import *import) {
  TensorList list = list_input(import);
  bool grew = list.grows;
  if (import->row->form == OF_LIST) list.grows = tf_flag(import, "resize_if_index_out_of_bounds");
  list = tf_with_items(import->builder, list, tf_input(import, 1), tf_input(import, 2));
  list.grows = grew;
  return tf_list_value(import->builder, list);
}

// A TensorList makes room for whatever is scattered into it.
static Value *scattered(Import *import, TensorList list, int items_input) {
  list.grows = true;
  list = tf_with_items(import->builder, list, tf_input(import, items_input + 1), tf_input(import, items_input));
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
  return tf_list_value(import->builder, tf_resized_list(import->builder, list_input(import),
                                                        as_integer_vector(import->builder, tf_input(import, 1))));
}

static Value *read_push(Import *import) {
  Builder *builder = import->builder;
  TensorList list = list_input(import);
  Value *length = tf_list_length(builder, &list);
  list = tf_resized_list(builder, list, with_number(builder, OP_ADD, length, 1));
  return tf_list_value(builder, tf_with_items(builder, list, as_scalar(builder, length), tf_input(import, 1)));
}

static Value *read_pop(Import *import) {
  Builder *builder = import->builder;
  TensorList list = list_input(import);
  Value *last = with_number(builder, OP_SUB, tf_list_length(builder, &list), 1);
  Value *item = tf_items_at(builder, list, as_scalar(builder, last));
  return build_tuple(builder, VALUES(tf_list_value(builder, tf_resized_list(builder, list, last)), item));
}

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
    {"TensorArrayCloseV3", tf_read_nothing},
    {0},
};
