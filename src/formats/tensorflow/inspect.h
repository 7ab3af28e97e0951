// Checking, comparing and describing operator definitions, and the nodes that use them.
#pragma once

#include "formats/inspector.h"
#include "formats/tensorflow/files.h"

extern const Inspector tf_inspector, operator_list_inspector;

// ---- attribute_values.c

// The items of an AttrValue of some attribute type: one, or those of a list. The owner may be NULL.
typedef struct {
  const Message *owner;
  int field;
} Items;

// The field is 0 if there is no such type.
Items items_of(const Message *value, Slice type);
static inline bool is_list_type(Slice type) { return slice_starts_with(type, "list("); }
// Those of the types or strings that an AttrDef allows; its owner is NULL if it allows any.
Items allowed_items(const Message *attribute);
bool items_contain(Items items, Items other, int index);

// Why the AttrValue is not of the type, or not one that the AttrDef admits. NULL if it is.
const char *misfit_of_type(Arena *arena, const Message *value, Slice type);
const char *misfit_of_value(Arena *arena, const Message *value, const Message *attribute);

// As in "float", "float_ref" or "type 77".
const char *data_type_text(Arena *arena, int64_t code);
const char *item_text(Arena *arena, Items items, int index);
// On one line.
const char *attribute_value_text(Arena *arena, const Message *value);
// As in "N * T" or "Ref(float)".
const char *argument_type_text(Arena *arena, const Message *argument);
// As in "from graph version 17 on: TopKV2 takes its place".
const char *deprecation_text(Arena *arena, const Message *deprecation);

// ---- check_definitions.c, check_nodes.c and compatibility.c

// Else it is a warning.
#define report_error_if(is_error, ...) ((is_error) ? report_error : report_warning)(__VA_ARGS__)

void check_operator_list(const Message *list, Findings *findings);
void check_tf_model(const Source *source, const Message *file, const Model *model, Findings *findings);
void compare_operator_lists(const Message *before, const Message *after, Findings *findings);

static inline const char *operator_place(Arena *arena, const Message *definition) {
  return format_text(arena, "operator '%.300s'", get_text(arena, definition, TF_OP_DEF__NAME));
}

static inline const char *side_name(int side) { return side == TF_OP_DEF__INPUT_ARG ? "input" : "output"; }
