// What makes an OpDef valid.
#include <ctype.h>

#include "formats/tensorflow/inspect.h"

typedef struct {
  Arena *arena;
  Findings *findings;
  const Message *definition;
  const char *place;
  Map names;      // of its attributes, inputs and outputs together
  Map attributes; // by their names
} Checker;

// Words that start with a capital, joined by '>'. A name that starts with '_' is TensorFlow's own affair.
static bool is_operator_name(Slice name) {
  if (slice_starts_with(name, "_")) return true;
  bool starts_word = true;
  for (size_t i = 0; i < name.size; i++) {
    unsigned char character = (unsigned char)name.data[i];
    bool fits = starts_word ? isupper(character) : isalnum(character) || character == '_' || character == '>';
    if (!fits || !isascii(character)) return false;
    starts_word = character == '>';
  }
  return !starts_word;
}

static bool is_type_name(Slice name) {
  size_t suffix = strlen("_ref");
  if (name.size > suffix && slice_is((Slice){name.data + name.size - suffix, suffix}, "_ref")) name.size -= suffix;
  return tf_type_named(name) || slice_is(name, "float16") || slice_is(name, "float32") || slice_is(name, "float64");
}

static const char *claim_name(Checker *checker, Slice name) {
  const char *text = slice_to_text(checker->arena, name);
  if (map_get(&checker->names, name))
    report_error(checker->findings, checker->place, "the name '%s' is used twice", text);
  map_put(&checker->names, name, text);
  return text;
}

// NULL if there is no problem.
static const char *problem_of_attribute(Arena *arena, const Message *attribute) {
  Slice type = get_bytes(attribute, TF_OP_DEF_ATTR_DEF__TYPE);
  const char *type_name = slice_to_text(arena, type);
  bool has_minimum = get_int(attribute, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM);
  int64_t minimum = get_int(attribute, TF_OP_DEF_ATTR_DEF__MINIMUM);
  if (is_type_name(get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME))) return "is named like a data type";
  if (!items_of(NULL, type).field) return format_text(arena, "has the type '%s', which does not exist", type_name);
  if (has_minimum && !is_list_type(type) && !slice_is(type, "int"))
    return format_text(arena, "has a minimum, which an attribute of type %s cannot have", type_name);
  if (has_minimum && is_list_type(type) && minimum < 0) return "has a negative minimum length";
  if (!has_minimum && minimum) return "has a minimum, but has_minimum is not set";

  const Message *allowed = get_message(attribute, TF_OP_DEF_ATTR_DEF__ALLOWED_VALUES);
  Slice list_type = is_list_type(type) ? type : slice_of_text(format_text(arena, "list(%s)", type_name));
  const char *misfit = allowed ? misfit_of_type(arena, allowed, list_type) : NULL;
  if (misfit) return format_text(arena, "has a list of allowed values that %s", misfit);
  const Message *fallback = get_message(attribute, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  misfit = fallback ? misfit_of_value(arena, fallback, attribute) : NULL;
  return misfit ? format_text(arena, "has a default that %s", misfit) : NULL;
}

// Of the attribute that a field of the argument names.
static const char *problem_of_reference(const Checker *checker, const Message *argument, int field, const char *type) {
  Arena *arena = checker->arena;
  const char *name = get_text(arena, argument, field);
  const Message *attribute = map_get(&checker->attributes, get_bytes(argument, field));
  if (!*name) return NULL;
  if (!attribute)
    return format_text(arena, "has the %s '%s', but there is no such attribute", tf_schema[field].name, name);
  if (!slice_is(get_bytes(attribute, TF_OP_DEF_ATTR_DEF__TYPE), type))
    return format_text(arena, "has the %s '%s', which is not of type %s", tf_schema[field].name, name, type);
  bool is_bounded =
      get_int(attribute, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM) && get_int(attribute, TF_OP_DEF_ATTR_DEF__MINIMUM) >= 0;
  if (field != TF_OP_DEF_ARG_DEF__NUMBER_ATTR || is_bounded) return NULL;
  return format_text(arena, "has the number_attr '%s', which needs a minimum of 0 or more", name);
}

static const char *problem_of_argument(const Checker *checker, const Message *argument) {
  int64_t type = get_int(argument, TF_OP_DEF_ARG_DEF__TYPE);
  bool has_type_attribute = get_bytes(argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR).size;
  bool has_list = get_bytes(argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR).size;
  if ((type != 0) + has_type_attribute + has_list != 1)
    return "needs exactly one of type, type_attr and type_list_attr";
  if (has_list && get_bytes(argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR).size)
    return "has both number_attr and type_list_attr";
  if (tf_base_type(type) != type) return "has a reference type, where is_ref belongs";
  const char *problem = problem_of_reference(checker, argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR, "int");
  if (!problem) problem = problem_of_reference(checker, argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR, "type");
  return problem ? problem : problem_of_reference(checker, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR, "list(type)");
}

static void check_definition(Checker *checker) {
  const Message *definition = checker->definition;
  if (!is_operator_name(get_bytes(definition, TF_OP_DEF__NAME)))
    report_error(checker->findings, checker->place,
                 "its name must start with a capital, and have only letters, digits and '_'");
  for (int i = 0; i < field_count(definition, TF_OP_DEF__ATTR); i++) {
    const Message *attribute = get_message_at(definition, TF_OP_DEF__ATTR, i);
    const char *name = claim_name(checker, get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME));
    const char *problem = problem_of_attribute(checker->arena, attribute);
    if (problem) report_error(checker->findings, checker->place, "the attribute '%s' %s", name, problem);
    map_put(&checker->attributes, get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME), attribute);
  }
  for (int side = TF_OP_DEF__INPUT_ARG; side <= TF_OP_DEF__OUTPUT_ARG; side++) {
    for (int i = 0; i < field_count(definition, side); i++) {
      const Message *argument = get_message_at(definition, side, i);
      const char *name = claim_name(checker, get_bytes(argument, TF_OP_DEF_ARG_DEF__NAME));
      const char *problem = problem_of_argument(checker, argument);
      if (problem) report_error(checker->findings, checker->place, "the %s '%s' %s", side_name(side), name, problem);
    }
  }
}

void check_operator_list(const Message *list, Findings *findings) {
  Map defined = {.arena = findings->arena};
  Arena *scratch = arena_new(findings->arena);
  for (int i = 0; i < field_count(list, TF_OP_LIST__OP); i++) {
    const Message *definition = get_message_at(list, TF_OP_LIST__OP, i);
    const char *place = operator_place(findings->arena, definition);
    Slice name = get_bytes(definition, TF_OP_DEF__NAME);
    if (map_get(&defined, name)) report_error(findings, place, "it is defined twice");
    map_put(&defined, name, definition);
    check_definition(&(Checker){scratch, findings, definition, place, {scratch}, {scratch}});
    arena_clear(scratch);
  }
}
