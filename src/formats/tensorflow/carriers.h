// The values that are no tensors: lists of tensors, and handles of resources. They exist only while a graph is read.
// What becomes part of the graph is the tensors that they carry.
#pragma once

#include "formats/tensorflow/reader.h"

// A list is blank until its first item shows their shape. Then the items are stacked. If their shapes may differ, each
// is filled up with zeros, and its own shape is kept beside it.
typedef enum { BLANK, UNIFORM, RAGGED } ListForm;

typedef struct {
  Type element;  // as declared
  bool grows;    // when an item is written past its end
  Value *length; // only if it is blank: an int32 scalar
  Value *items;  // [length, ...]
  Value *shapes; // only if it is ragged: int64 [length, rank]
} TensorList;

typedef struct {
  Value value;
  Node node;          // opaque, so that a node that cannot be read can have the value as an input
  Resource *resource; // NULL for a list
  bool is_reference;  // of TensorFlow 1: where a tensor is needed, it stands for its variable's value
  TensorList list;
} Carrier;

// ---- read_carriers.c

// NULL for a tensor.
const Carrier *tf_carrier(const Value *value);
// Each is NULL for any other value.
Resource *tf_resource(const Value *value);
const TensorList *tf_list(const Value *value);

Value *tf_handle_value(Builder *builder, Resource *resource, bool is_reference);
Value *tf_list_value(Builder *builder, TensorList list);

enum { MAX_PARTS = 2 };
// The tensors that a value consists of: itself, those of a list, or none.
Values tf_parts(Arena *arena, Value *value);
// A value like the model, of these parts.
Value *tf_with_parts(Builder *builder, Value *model, Value *const *parts);

// ---- lists.c

ListForm tf_list_form(const TensorList *list);
// The list in the model's form, if that is a later one. Free sizes of the model's items are looked for in `nearby`.
Value *tf_conformed_list(Builder *builder, Value *value, const Value *model, Values nearby);
// As an int64 vector of one.
Value *tf_list_length(Builder *builder, const TensorList *list);
// A blank list with items of zeros.
TensorList tf_list_of_zeros(Builder *builder, TensorList list, DType dtype, Value *item_shape);
TensorList tf_resized_list(Builder *builder, TensorList list, Value *length);
// The indices are a scalar, or a vector with one for each item.
TensorList tf_with_items(Builder *builder, TensorList list, Value *indices, Value *items);
// The indices are a scalar, a vector, or NULL for all. Items that are stacked have one shape.
Value *tf_items_at(Builder *builder, TensorList list, Value *indices);
// One that is not blank. What has never been written reads as zeros.
TensorList tf_readable_list(Builder *builder, TensorList list);
// The first axes of all items, joined; and their int64 lengths, as a tuple.
Value *tf_joined_items(Builder *builder, TensorList list);
// The rows of x in items of these lengths.
TensorList tf_split_into_items(Builder *builder, Value *x, Value *lengths);

// ---- read_resources.c

// The one that the node declares. Nodes with one shared name stand for one resource.
Resource *tf_find_resource(Import *import, bool *is_new);
// The first input. Fails unless it is a variable, or a table.
Resource *tf_resource_input(const Import *import, bool is_variable);
// NULL if it has none. A variable that is a state becomes an input when it is first used.
Value *tf_variable_content(Invocation *invocation, Resource *variable);
// A reference's variable's value, and any other value as it is.
Value *tf_dereferenced(const Scope *scope, Value *value);
// After an operation that could not be read, nothing is known of the resources that it may have changed.
void tf_spoil_resources(const Import *import, Value *opaque);
