// What TensorFlow requires of a graph's nodes when it loads them.
#include <ctype.h>
#include <stdlib.h>

#include "formats/tensorflow/inspect.h"

typedef struct {
  Arena *arena;
  Findings *findings;
  Registry *registry; // of the TensorFlow that is to load the graph
  Registry *producer; // the definitions that came with a SavedModel
  Registry *newest;
  bool is_given; // the registry is the user's alone
  int64_t version;
  Map functions;
  Map mentioned; // the operators whose deprecation or absence has been reported
} Checker;

// The top-level graph, or a function.
typedef struct {
  Checker *checker;
  const Message *owner;
  int field;
  const char *name; // of a function; else NULL
  Map nodes, arguments;
  const Message **sound; // for each node, its definition if its attributes are valid and settled; else NULL
} Body;

static const Message *node_at(const Body *body, int index) { return get_message_at(body->owner, body->field, index); }

static const char *place_of(const Body *body, const Message *node) {
  Arena *arena = body->checker->arena;
  const char *place = format_text(arena, "node '%.300s' (%.100s)", get_text(arena, node, TF_NODE_DEF__NAME),
                                  get_text(arena, node, TF_NODE_DEF__OP));
  return body->name ? format_text(arena, "%s in function '%.300s'", place, body->name) : place;
}

// ---- One node by itself

// Parts joined by '>', each of which starts with a letter, a digit or a dot.
static bool is_node_name(Slice name) {
  bool starts_part = true;
  for (size_t i = 0; i < name.size; i++) {
    unsigned char character = (unsigned char)name.data[i];
    bool may_follow = character && strchr("_/->", character);
    if (!isascii(character) || !(isalnum(character) || character == '.' || (may_follow && !starts_part))) return false;
    starts_part = character == '>';
  }
  return !starts_part;
}

static bool is_first_mention(Checker *checker, Slice op) {
  bool is_first = !map_get(&checker->mentioned, op);
  map_put(&checker->mentioned, op, checker);
  return is_first;
}

static const Message *find_definition(const Body *body, const Message *node) {
  Checker *checker = body->checker;
  Slice op = get_bytes(node, TF_NODE_DEF__OP);
  const Message *function = map_get(&checker->functions, op);
  const Message *definition =
      function ? get_message(function, TF_FUNCTION_DEF__SIGNATURE) : registry_find(checker->registry, op);
  if (definition) return definition;
  definition = checker->is_given ? NULL : registry_find(checker->producer, op);
  if (!is_first_mention(checker, op)) return definition;
  if (definition) {
    report_warning(checker->findings, place_of(body, node),
                   "it is a custom operator, whose library must be loaded first");
  } else {
    report_error(checker->findings, place_of(body, node), "%s",
                 checker->is_given ? "the operator is not among the given definitions"
                                   : "TensorFlow has no such operator; give a custom one's definition with --ops");
  }
  return definition;
}

static void check_deprecation(const Body *body, const Message *node, const Message *definition) {
  Checker *checker = body->checker;
  const Message *deprecation = get_message(definition, TF_OP_DEF__DEPRECATION);
  if (!deprecation || !is_first_mention(checker, get_bytes(node, TF_NODE_DEF__OP))) return;
  bool is_gone = checker->version >= get_int(deprecation, TF_OP_DEPRECATION__VERSION);
  report_error_if(is_gone, checker->findings, place_of(body, node),
                  "the graph has version %lld, and the operator is deprecated %s", (long long)checker->version,
                  deprecation_text(checker->arena, deprecation));
}

static bool is_default_in(Registry *registry, const Message *node, Slice name, const Message *value) {
  const Message *attribute = find_attribute_definition(registry_find(registry, get_bytes(node, TF_NODE_DEF__OP)), name);
  const Message *fallback = get_message(attribute, TF_OP_DEF_ATTR_DEF__DEFAULT_VALUE);
  return fallback && attribute_values_equal(fallback, value);
}

// Today's TensorFlow ignores it. An old one refuses it, unless the file's own definitions show that it is at its
// default.
static void report_unknown_attribute(const Body *body, const Message *node, Slice name, const Message *value) {
  Checker *checker = body->checker;
  bool can_be_dropped = is_default_in(checker->producer, node, name, value);
  const char *remark = "";
  if (is_default_in(checker->newest, node, name, value)) remark = "; it is at its default, so it can be stripped";
  if (can_be_dropped) remark = "; it is at its default, so a loader may drop it";
  report_error_if(checker->is_given && !can_be_dropped, checker->findings, place_of(body, node),
                  "the operator has no attribute '%s'%s", slice_to_text(checker->arena, name), remark);
}

// Returns whether they say which inputs and outputs the node has.
static bool check_attributes(const Body *body, const Message *node, const Message *definition) {
  Arena *arena = body->checker->arena;
  bool is_settled = true;
  for (int i = 0; i < field_count(node, TF_NODE_DEF__ATTR); i++) {
    const Message *entry = get_message_at(node, TF_NODE_DEF__ATTR, i);
    if (!slice_starts_with(entry_key(entry), "_") && !find_attribute_definition(definition, entry_key(entry)))
      report_unknown_attribute(body, node, entry_key(entry), entry_value(entry));
  }
  for (int i = 0; i < field_count(definition, TF_OP_DEF__ATTR); i++) {
    const Message *attribute = get_message_at(definition, TF_OP_DEF__ATTR, i);
    Slice name = get_bytes(attribute, TF_OP_DEF_ATTR_DEF__NAME);
    const Message *value = node_attribute(node, definition, name);
    bool is_open = body->name && field_present(value, TF_ATTR_VALUE__PLACEHOLDER); // the function's caller settles it
    const char *misfit = value ? NULL : "is missing";
    if (value && !is_open) misfit = misfit_of_value(arena, value, attribute);
    if (misfit)
      report_error(body->checker->findings, place_of(body, node), "the attribute '%s' %s", slice_to_text(arena, name),
                   misfit);
    is_settled &= !misfit && !is_open;
  }
  return is_settled;
}

// ---- Its inputs

typedef struct {
  const Body *body;
  const Message *node, *definition;
} Wiring;

typedef struct {
  int64_t type; // 0 if it is not known
  bool is_reference;
} Flow;

static Flow flow_of(const Message *node, const Message *definition, int side, int index) {
  int64_t type = tensor_type_of(node, definition, side, index);
  return (Flow){type, get_int(argument_of_tensor(node, definition, side, &index), TF_OP_DEF_ARG_DEF__IS_REF)};
}

// The reference is "node" or "node:1", but in a function "argument" or "node:output:0".
static Flow flow_from(const Body *body, Slice reference) {
  const char *text = slice_to_text(body->checker->arena, reference);
  const int *argument = map_get(&body->arguments, node_name_in(reference));
  if (argument) {
    const Message *signature = get_message(body->owner, TF_FUNCTION_DEF__SIGNATURE);
    return (Flow){get_int(get_message_at(signature, TF_OP_DEF__INPUT_ARG, *argument), TF_OP_DEF_ARG_DEF__TYPE)};
  }
  const int *place = map_get(&body->nodes, node_name_in(reference));
  require(place, "its input '%s' does not exist", text);
  const Message *definition = body->sound[*place];
  const char *first = strchr(text, ':');
  const char *last = strrchr(text, ':');
  if (!definition || slice_starts_with(reference, "^")) return (Flow){0};
  char *end = NULL;
  long index = last ? strtol(last + 1, &end, 10) : 0;
  require(body->name ? first != last : first == last, "its input '%s' is not of the form %s", text,
          body->name ? "node:output:0" : "node:0");
  require(!last || (isdigit((unsigned char)last[1]) && !*end), "its input '%s' does not end in a number", text);
  const Message *node = node_at(body, *place);
  int start = body->name ? output_position(node, definition, (Slice){first + 1, (size_t)(last - first - 1)}) : 0;
  int count = tensor_count_of(node, definition, TF_OP_DEF__OUTPUT_ARG);
  require(index < count - start, "its input '%s' does not exist: that node has %d output%s", text, count,
          count == 1 ? "" : "s");
  return flow_of(node, definition, TF_OP_DEF__OUTPUT_ARG, start + (int)index);
}

static int count_data_inputs(const Message *node) {
  int count = 0;
  for (int i = 0; i < field_count(node, TF_NODE_DEF__INPUT); i++) {
    Slice input = get_bytes_at(node, TF_NODE_DEF__INPUT, i);
    bool is_control = slice_starts_with(input, "^");
    require(is_control || count == i, "its input '%.*s' comes after a control input", (int)input.size, input.data);
    require(!is_control || !memchr(input.data, ':', input.size), "its control input '%.*s' names a tensor, not a node",
            (int)input.size, input.data);
    count += !is_control;
  }
  return count;
}

static void check_inputs(void *context) {
  const Wiring *wiring = context;
  Arena *arena = wiring->body->checker->arena;
  const Message *node = wiring->node;
  int count = count_data_inputs(node);
  int expected = wiring->definition ? tensor_count_of(node, wiring->definition, TF_OP_DEF__INPUT_ARG) : count;
  require(count == expected, "it has %d input%s, but its operator takes %d", count, count == 1 ? "" : "s", expected);
  for (int i = 0; i < field_count(node, TF_NODE_DEF__INPUT); i++) {
    Slice input = get_bytes_at(node, TF_NODE_DEF__INPUT, i);
    Flow given = flow_from(wiring->body, input);
    if (!wiring->definition || i >= count || !given.type) continue;
    Flow wanted = flow_of(node, wiring->definition, TF_OP_DEF__INPUT_ARG, i);
    require(given.type == wanted.type, "its input '%s' is %s, where %s is needed", slice_to_text(arena, input),
            data_type_text(arena, given.type), data_type_text(arena, wanted.type));
    require(given.is_reference || !wanted.is_reference, "its input '%s' must be a reference, such as a variable",
            slice_to_text(arena, input));
  }
}

// ---- Graphs

static void check_body(Body *body) {
  Checker *checker = body->checker;
  int count = field_count(body->owner, body->field);
  body->nodes = tf_index_nodes(checker->arena, body->owner, body->field);
  body->sound = NEW_ARRAY(checker->arena, const Message *, count);
  for (int i = 0; i < count; i++) {
    const Message *node = node_at(body, i);
    Slice name = get_bytes(node, TF_NODE_DEF__NAME);
    if (!body->name && !is_node_name(name))
      report_error(checker->findings, place_of(body, node), "its name has characters that TensorFlow does not allow");
    if (*(const int *)map_get(&body->nodes, name) != i)
      report_error(checker->findings, place_of(body, node), "another node has the same name");
    const Message *definition = find_definition(body, node);
    check_deprecation(body, node, definition);
    if (definition && check_attributes(body, node, definition)) body->sound[i] = definition;
  }
  for (int i = 0; i < count; i++) {
    const Message *node = node_at(body, i);
    report_failure(checker->findings, place_of(body, node), check_inputs, &(Wiring){body, node, body->sound[i]});
  }
}

static void check_function(Checker *checker, const Message *function) {
  const Message *signature = get_message(function, TF_FUNCTION_DEF__SIGNATURE);
  Body body = {checker, function, TF_FUNCTION_DEF__NODE_DEF, get_text(checker->arena, signature, TF_OP_DEF__NAME),
               .arguments = tf_index_arguments(checker->arena, signature)};
  check_body(&body);
}

// No library of custom operators defines these, and no TensorFlow lacks them.
static bool is_whole_tensorflow(const Message *list) {
  for (int i = 0; i < field_count(list, TF_OP_LIST__OP); i++) {
    Slice name = get_bytes(get_message_at(list, TF_OP_LIST__OP, i), TF_OP_DEF__NAME);
    if (slice_is(name, "Const") || slice_is(name, "Placeholder") || slice_is(name, "NoOp")) return true;
  }
  return false;
}

void check_tf_model(const Source *source, const Message *file, const Model *model, Findings *findings) {
  Arena *arena = findings->arena;
  const Message *meta_graph = chosen_meta_graph(arena, file);
  const Message *graph = meta_graph ? get_message(meta_graph, TF_META_GRAPH_DEF__GRAPH_DEF) : file;
  const Message *given = given_operator_list(arena, source);
  bool is_given = is_whole_tensorflow(given);
  Checker checker = {arena,
                     findings,
                     registry_new(arena, !is_given),
                     registry_new(arena, false),
                     registry_new(arena, true),
                     is_given,
                     .functions = tf_index_functions(arena, graph),
                     .mentioned = {arena}};
  checker.version = graph_version(graph);
  registry_add(checker.registry, given);
  registry_add(checker.producer, stripped_operator_list(meta_graph));
  check_operator_list(given, findings);

  check_body(&(Body){&checker, graph, TF_GRAPH_DEF__NODE, .arguments = {arena}});
  const Message *library = get_message(graph, TF_GRAPH_DEF__LIBRARY);
  for (int i = 0; i < field_count(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION); i++)
    check_function(&checker, get_message_at(library, TF_FUNCTION_DEF_LIBRARY__FUNCTION, i));
}
