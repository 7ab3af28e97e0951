// What TensorFlow's readers and writers share: the schema, element types, and the registry of operators.
#pragma once

#include "formats/shared.h"

#define SCHEMA_FILE "tensorflow.def"
#define SCHEMA_UNUSED TF_UNUSED_ROW
#include "wire/schema_ids.h"

#define TF_TYPE(name) TF_DATA_TYPE__DT_##name

extern const SchemaRow tf_schema[];

// ---- types.c

// The type that a reference type refers to; any other as it is.
int64_t tf_base_type(int64_t code);
// A quantised type is its codes' type. DTYPE_UNKNOWN for one that the IR lacks, such as a resource or a variant.
DType find_tf_dtype(int64_t code);
// The same, but fails on those.
DType dtype_from_tf(int64_t code);
// 0 if TensorFlow has no such type.
int dtype_to_tf(DType dtype);
// As an OpDef spells it: "float", "int32", "resource". NULL for a code that TensorFlow does not have.
const char *tf_type_name(int64_t code);
// 0 if there is none.
int tf_type_named(Slice name);

// From a TensorShapeProto. Each size of -1 is a new unknown, and NULL is a shape of unknown rank.
Type type_from_tf_shape(Arena *arena, DType dtype, const Message *shape);
void put_tf_shape(Message *shape, const Type *type);

// For a map from strings to messages, such as a NodeDef's `attr`. NULL if the key is absent.
Message *map_field_get(const Message *message, int field, Slice key);
static inline Slice entry_key(const Message *entry) { return get_bytes(entry, entry->type + 1); }
Message *entry_value(const Message *entry);
// Adds an entry, and returns its value.
Message *map_field_put(Message *message, int field, const char *key);

// ---- registry.c

typedef struct {
  Map definitions; // those that were added, and the built-in ones that have been asked for
  bool has_built_ins;
} Registry;

Registry *registry_new(Arena *arena, bool has_built_ins);
// The OpList's definitions replace those of the same names.
void registry_add(Registry *registry, const Message *op_list);
// An OpDef, or NULL. Its flags are fields: get_int(definition, TF_OP_DEF__IS_STATEFUL).
const Message *registry_find(Registry *registry, Slice name);
Texts built_in_operator_names(Arena *arena);

// ---- nodes.c

static inline int64_t graph_version(const Message *graph) {
  return get_int(get_message(graph, TF_GRAPH_DEF__VERSIONS), TF_VERSION_DEF__PRODUCER);
}
// From the name of each NodeDef in the field to its place there, an int.
Map tf_index_nodes(Arena *arena, const Message *owner, int field);
// The same for the input arguments of a function's signature.
Map tf_index_arguments(Arena *arena, const Message *signature);
// From the name of each FunctionDef in the graph's library to itself.
Map tf_index_functions(Arena *arena, const Message *graph);
// The node's name in "name", "^name", "name:0" or "name:output:0".
Slice node_name_in(Slice reference);

// An AttrValue that the node itself has, or NULL.
const Message *own_attribute(const Message *node, const char *name);

// In these, a definition is an OpDef: an operator's, or a function's signature.

// The AttrDef of this name, or NULL. The definition may be NULL.
const Message *find_attribute_definition(const Message *definition, Slice name);
// The node's AttrValue, else the definition's default, else NULL. The definition may be NULL.
const Message *node_attribute(const Message *node, const Message *definition, Slice name);

// Either AttrValue may be NULL, which equals one that is zero or empty.
bool attribute_values_equal(const Message *a, const Message *b);

// `side` is TF_OP_DEF__INPUT_ARG or TF_OP_DEF__OUTPUT_ARG. These fail if an attribute that they need is missing.

// How many tensors the node has for all the arguments of a side.
int tensor_count_of(const Message *node, const Message *definition, int side);
// The ArgDef of one of those tensors. The index becomes its position in that argument.
const Message *argument_of_tensor(const Message *node, const Message *definition, int side, int *index);
// Its DataType, never a reference type.
int64_t tensor_type_of(const Message *node, const Message *definition, int side, int index);
// Where the output argument of this name starts, for a function's "node:name:0". Fails if there is none.
int output_position(const Message *node, const Message *definition, Slice name);
