// Operator definitions: the built-in ones, and those that a file or the user adds.
#include <stdlib.h>

#include "formats/tensorflow/tensorflow.h"
#include "wire/protobuf_text.h"
#include "wire/spelling.h"

// A line for each operator, sorted. It becomes an OpDef when it is first asked for. After the name, each part has a
// bar before it, and starts with a character that says what it is:
//
//   <name:type  >name:type   an input or an output. The type may be "T", "N*T" or "*Tlist", after "&" for a reference
//   .name:type               an attribute, and then its
//   +2  #1e  ~text  =text    minimum, mask of allowed types, other allowed values, and default
//   !flag  -12  @Name        a flag; the graph version that removes the operator, and its successor
static const char built_ins[] =
#include "tensorflow_operators.def"
    ;

// Removes and returns what comes before the mark, or everything if there is none.
static Slice take_until(Slice *rest, char mark) {
  const char *found = memchr(rest->data, mark, rest->size);
  Slice first = {rest->data, found ? (size_t)(found - rest->data) : rest->size};
  size_t taken = first.size + (found != NULL);
  *rest = (Slice){rest->data + taken, rest->size - taken};
  return first;
}

static void parse_argument(Message *argument, Slice text) {
  put_bytes(argument, TF_OP_DEF_ARG_DEF__NAME, take_until(&text, ':'));
  if (slice_starts_with(text, "&")) {
    put_int(argument, TF_OP_DEF_ARG_DEF__IS_REF, true);
    take_until(&text, '&');
  }
  Slice count = memchr(text.data, '*', text.size) ? take_until(&text, '*') : (Slice){0};
  if (count.size) put_bytes(argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR, count);
  if (count.data && !count.size) {
    put_bytes(argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR, text);
  } else if (tf_type_named(text)) {
    put_int(argument, TF_OP_DEF_ARG_DEF__TYPE, tf_type_named(text));
  } else {
    put_bytes(argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR, text);
  }
}

static void parse_attribute_detail(Message *attribute, char kind, Slice text) {
  if (kind == '+') {
    put_int(attribute, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM, true);
    put_spelled_number(attribute, TF_OP_DEF_ATTR_DEF__MINIMUM, text);
  } else if (kind == '#') {
    Message *allowed = put_new_message(attribute, TF_OP_DEF_ATTR_DEF__ALLOWED_VALUES);
    Message *list = put_new_message(allowed, TF_ATTR_VALUE__LIST);
    for (uint64_t mask = strtoull(text.data, NULL, 16); mask; mask &= mask - 1)
      put_int(list, TF_ATTR_VALUE_LIST_VALUE__TYPE, __builtin_ctzll(mask));
  } else {
    put_message(attribute, kind == '=' ? TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE : TF_OP_DEF_ATTR_DEF__ALLOWED_VALUES,
                protobuf_text_read(attribute->arena, tf_schema, TF_ATTR_VALUE, text));
  }
}

static const Message *parse_definition(Arena *arena, Slice line) {
  Message *definition = message_new(arena, tf_schema, TF_OP_DEF);
  Message *latest = NULL; // the attribute or the deprecation
  put_bytes(definition, TF_OP_DEF__NAME, take_until(&line, '|'));
  while (line.size) {
    Slice part = take_until(&line, '|');
    Slice text = {part.data + 1, part.size - 1};
    switch (part.data[0]) {
    case '<': parse_argument(put_new_message(definition, TF_OP_DEF__INPUT_ARG), text); break;
    case '>': parse_argument(put_new_message(definition, TF_OP_DEF__OUTPUT_ARG), text); break;
    case '!': put_int(definition, schema_find_name(tf_schema, TF_OP_DEF, text), true); break;
    case '.':
      latest = put_new_message(definition, TF_OP_DEF__ATTR);
      put_bytes(latest, TF_OP_DEF_ATTR_DEF__NAME, take_until(&text, ':'));
      put_bytes(latest, TF_OP_DEF_ATTR_DEF__TYPE, text);
      break;
    case '-':
      latest = put_new_message(definition, TF_OP_DEF__DEPRECATION);
      put_spelled_number(latest, TF_OP_DEPRECATION__VERSION, text);
      break;
    case '@':
      put_text(latest, TF_OP_DEPRECATION__EXPLANATION,
               format_text(arena, "%.*s takes its place", (int)text.size, text.data));
      break;
    default: parse_attribute_detail(latest, part.data[0], text);
    }
  }
  return definition;
}

static Slice name_at(const char *line) { return (Slice){line, strcspn(line, "|\n")}; }

// Bisects the text itself, so that there is no index to build or to relocate.
static const Message *find_built_in(Arena *arena, Slice name) {
  const char *low = built_ins;
  const char *high = built_ins + sizeof built_ins - 1;
  while (low < high) {
    const char *line = low + (high - low) / 2;
    while (line > low && line[-1] != '\n') line--;
    Slice own = name_at(line);
    Slice whole = {line, strcspn(line, "\n")};
    if (slice_equals(own, name)) return parse_definition(arena, whole);
    int order = memcmp(own.data, name.data, own.size < name.size ? own.size : name.size);
    if (order < 0 || (order == 0 && own.size < name.size)) {
      low = line + whole.size + 1;
    } else {
      high = line;
    }
  }
  return NULL;
}

Texts built_in_operator_names(Arena *arena) {
  Texts names = {0};
  for (const char *line = built_ins; *line; line = strchr(line, '\n') + 1)
    APPEND(arena, names, slice_to_text(arena, name_at(line)));
  return names;
}

Registry *registry_new(Arena *arena, bool has_built_ins) {
  return arena_copy(arena, &(Registry){{.arena = arena}, has_built_ins}, sizeof(Registry));
}

void registry_add(Registry *registry, const Message *op_list) {
  for (int i = 0; i < field_count(op_list, TF_OP_LIST__OP); i++) {
    const Message *definition = get_message_at(op_list, TF_OP_LIST__OP, i);
    map_put(&registry->definitions, get_bytes(definition, TF_OP_DEF__NAME), definition);
  }
}

const Message *registry_find(Registry *registry, Slice name) {
  const Message *definition = map_get(&registry->definitions, name);
  if (definition || !registry->has_built_ins || !name.size) return definition;
  definition = find_built_in(registry->definitions.arena, name);
  if (definition) map_put(&registry->definitions, name, definition);
  return definition;
}
