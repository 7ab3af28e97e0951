// Whether the graphs that one list of operator definitions admits still load, and mean the same, under another.
#include "formats/tensorflow/inspect.h"

typedef struct {
  Arena *arena;
  Findings *findings;
  const Message *before, *after;
  const char *place;
} Change;

// ---- Attributes

// Those of the items that the others lack; empty if there are none.
static const char *items_only_in(Arena *arena, Items items, Items others) {
  Buffer list = {.arena = arena};
  for (int i = 0; i < field_count(items.owner, items.field); i++) {
    if (!items_contain(others, items, i))
      buffer_print(&list, "%s%s", list.size ? ", " : "", item_text(arena, items, i));
  }
  return buffer_text(&list);
}

static void compare_allowed(const Change *change, const char *name, const Message *old, const Message *new) {
  Items before = allowed_items(old);
  Items after = allowed_items(new);
  if (after.owner && !before.owner)
    report_error(change->findings, change->place, "the attribute '%s' now allows only some values", name);
  if (before.owner && !after.owner)
    report_warning(change->findings, change->place, "the attribute '%s' now allows any value", name);
  if (!before.owner || !after.owner) return;
  const char *lost = items_only_in(change->arena, before, after);
  const char *gained = items_only_in(change->arena, after, before);
  if (*lost) report_error(change->findings, change->place, "the attribute '%s' no longer allows %s", name, lost);
  if (*gained) report_warning(change->findings, change->place, "the attribute '%s' now allows %s", name, gained);
}

static void compare_minimums(const Change *change, const char *name, const Message *old, const Message *new) {
  bool had_one = get_int(old, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM);
  bool has_one = get_int(new, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM);
  long long before = get_int(old, TF_OP_DEF_ATTR_DEF__MINIMUM);
  long long after = get_int(new, TF_OP_DEF_ATTR_DEF__MINIMUM);
  if (has_one && !had_one) {
    report_error(change->findings, change->place, "the attribute '%s' now has a minimum of %lld", name, after);
  } else if (had_one && !has_one) {
    report_warning(change->findings, change->place, "the attribute '%s' no longer has a minimum", name);
  } else if (has_one && before != after) {
    report_error_if(after > before, change->findings, change->place,
                    "the minimum of the attribute '%s' goes from %lld to %lld", name, before, after);
  }
}

// Files leave out the attributes that are at their defaults.
static void compare_defaults(const Change *change, const char *name, const Message *old, const Message *new) {
  const Message *before = get_message(old, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  const Message *after = get_message(new, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  if (before && !after) {
    report_error(change->findings, change->place, "the attribute '%s' no longer has a default", name);
  } else if (after && !before) {
    report_warning(change->findings, change->place, "the attribute '%s' now has a default", name);
  } else if (!attribute_values_equal(before, after)) {
    report_error(change->findings, change->place, "the default of the attribute '%s' goes from %s to %s", name,
                 attribute_value_text(change->arena, before), attribute_value_text(change->arena, after));
  }
}

static void compare_attributes(const Change *change) {
  Arena *arena = change->arena;
  for (int i = 0; i < field_count(change->before, TF_OP_DEF__ATTR); i++) {
    const Message *old = get_message_at(change->before, TF_OP_DEF__ATTR, i);
    const Message *new = find_attribute_definition(change->after, get_bytes(old, TF_OP_DEF_ATTR_DEF__NAME));
    const char *name = get_text(arena, old, TF_OP_DEF_ATTR_DEF__NAME);
    const char *old_type = get_text(arena, old, TF_OP_DEF_ATTR_DEF__TYPE);
    const char *new_type = get_text(arena, new, TF_OP_DEF_ATTR_DEF__TYPE);
    if (!new) {
      report_error(change->findings, change->place, "the attribute '%s' is removed", name);
    } else if (!text_equals(old_type, new_type)) {
      report_error(change->findings, change->place, "the type of the attribute '%s' goes from %s to %s", name, old_type,
                   new_type);
    } else {
      compare_allowed(change, name, old, new);
      compare_minimums(change, name, old, new);
      compare_defaults(change, name, old, new);
    }
  }
  for (int i = 0; i < field_count(change->after, TF_OP_DEF__ATTR); i++) {
    const Message *new = get_message_at(change->after, TF_OP_DEF__ATTR, i);
    if (find_attribute_definition(change->before, get_bytes(new, TF_OP_DEF_ATTR_DEF__NAME))) continue;
    bool has_default = field_present(new, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
    report_error_if(!has_default, change->findings, change->place, "the attribute '%s' is added %s a default",
                    get_text(arena, new, TF_OP_DEF_ATTR_DEF__NAME), has_default ? "with" : "without");
  }
}

// ---- Inputs and outputs, as an old node has them: old attributes stay names, and new ones are at their defaults.

typedef struct {
  const char *name, *type;
  bool is_reference;
} Slot;

typedef LIST(Slot) Slots;

// The default of the attribute that a field of the argument names, if the old definition lacks it; else NULL.
static const Message *added_default(const Change *change, const Message *argument, int field) {
  Slice name = get_bytes(argument, field);
  if (!name.size || find_attribute_definition(change->before, name)) return NULL;
  return get_message(find_attribute_definition(change->after, name), TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
}

static void add_slots(const Change *change, const Message *argument, Slots *slots) {
  enum { MAX_REPEATS = 256 };
  Arena *arena = change->arena;
  Slot slot = {get_text(arena, argument, TF_OP_DEF_ARG_DEF__NAME), NULL, get_int(argument, TF_OP_DEF_ARG_DEF__IS_REF)};
  const Message *types = added_default(change, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR);
  if (types) {
    Items items = items_of(types, slice_of_text("list(type)"));
    for (int i = 0; i < field_count(items.owner, items.field); i++) {
      slot.type = item_text(arena, items, i);
      APPEND(arena, *slots, slot);
    }
    return;
  }
  const Message *type = added_default(change, argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR);
  const Message *number = added_default(change, argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR);
  if (get_int(number, TF_ATTR_VALUE__I) > MAX_REPEATS) number = NULL;
  Message *settled = message_alias(arena, argument);
  put_int(settled, TF_OP_DEF_ARG_DEF__IS_REF, false);
  if (number) put_text(settled, TF_OP_DEF_ARG_DEF__NUMBER_ATTR, "");
  if (type) put_text(settled, TF_OP_DEF_ARG_DEF__TYPE_ATTR, "");
  if (type) put_int(settled, TF_OP_DEF_ARG_DEF__TYPE, get_int(type, TF_ATTR_VALUE__TYPE));
  slot.type = argument_type_text(arena, settled);
  for (int64_t i = 0; i < (number ? get_int(number, TF_ATTR_VALUE__I) : 1); i++) APPEND(arena, *slots, slot);
}

static Slots slots_of(const Change *change, const Message *definition, int side) {
  Slots slots = {0};
  for (int i = 0; i < field_count(definition, side); i++)
    add_slots(change, get_message_at(definition, side, i), &slots);
  return slots;
}

static const char *types_text(Arena *arena, Slots slots) {
  Buffer text = {.arena = arena};
  for (int i = 0; i < slots.count; i++) buffer_print(&text, "%s%s", i ? ", " : "", slots.at[i].type);
  return buffer_text(&text);
}

// Functions refer to outputs by name, and to inputs by position. A reference can stand where a value is wanted.
static void compare_side(const Change *change, int side) {
  bool is_input = side == TF_OP_DEF__INPUT_ARG;
  Slots before = slots_of(change, change->before, side);
  Slots after = slots_of(change, change->after, side);
  const char *old_types = types_text(change->arena, before);
  const char *new_types = types_text(change->arena, after);
  if (before.count != after.count || !text_equals(old_types, new_types)) {
    report_error(change->findings, change->place, "its %ss go from (%s) to (%s)", side_name(side), old_types,
                 new_types);
    return;
  }
  for (int i = 0; i < before.count; i++) {
    Slot old = before.at[i];
    Slot new = after.at[i];
    if (!text_equals(old.name, new.name)) {
      report_error_if(!is_input, change->findings, change->place, "the %s '%s' is renamed to '%s'", side_name(side),
                      old.name, new.name);
    }
    if (old.is_reference == new.is_reference) continue;
    report_error_if(new.is_reference == is_input, change->findings, change->place, "the %s '%s' is %s a reference",
                    side_name(side), new.name, new.is_reference ? "now" : "no longer");
  }
}

// ---- Operators

static void compare_flags(const Change *change) {
  for (int field = TF_OP_DEF + 1; field <= TF_OP_DEF + tf_schema[TF_OP_DEF].number; field++) {
    if (tf_schema[field].kind != KIND_BOOL || !get_int(change->before, field) == !get_int(change->after, field))
      continue;
    report_warning(change->findings, change->place, "%s is %s set", tf_schema[field].name,
                   get_int(change->after, field) ? "now" : "no longer");
  }
  const Message *deprecation = get_message(change->after, TF_OP_DEF__DEPRECATION);
  if (!deprecation || field_present(change->before, TF_OP_DEF__DEPRECATION)) return;
  report_warning(change->findings, change->place, "it is deprecated %s", deprecation_text(change->arena, deprecation));
}

void compare_operator_lists(const Message *before, const Message *after, Findings *findings) {
  Arena *arena = findings->arena;
  Registry *old = registry_new(arena, false);
  Registry *new = registry_new(arena, false);
  registry_add(old, before);
  registry_add(new, after);
  for (int i = 0; i < field_count(before, TF_OP_LIST__OP); i++) {
    const Message *definition = get_message_at(before, TF_OP_LIST__OP, i);
    Change change = {arena, findings, definition, registry_find(new, get_bytes(definition, TF_OP_DEF__NAME)),
                     operator_place(arena, definition)};
    if (!change.after) {
      report_error(findings, change.place, "it is removed");
      continue;
    }
    compare_attributes(&change);
    compare_side(&change, TF_OP_DEF__INPUT_ARG);
    compare_side(&change, TF_OP_DEF__OUTPUT_ARG);
    compare_flags(&change);
  }
  for (int i = 0; i < field_count(after, TF_OP_LIST__OP); i++) {
    const Message *definition = get_message_at(after, TF_OP_LIST__OP, i);
    if (!registry_find(old, get_bytes(definition, TF_OP_DEF__NAME)))
      report_warning(findings, operator_place(arena, definition), "it is added");
  }
}
