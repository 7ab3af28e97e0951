// Types written after a node's results are for the reader's eye: they are inferred again, and may be left out.
#include <ctype.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "formats/shared.h"
#include "formats/text/text.h"
#include "wire/spelling.h"

typedef struct {
  Arena *arena;
  const Source *source;
  Model *model;
  const char *at;
  Pass pass;
  Map constants, operator_index;
} Parser;

static void skip_space(Parser *parser) {
  while (isspace((unsigned char)*parser->at) || *parser->at == '#')
    parser->at += *parser->at == '#' ? strcspn(parser->at, "\n") : 1;
}

static bool is_word_character(char character) { return isalnum((unsigned char)character) || character == '_'; }

static bool looks_at(Parser *parser, const char *token) {
  skip_space(parser);
  size_t size = strlen(token);
  return strncmp(parser->at, token, size) == 0 &&
         !(is_word_character(token[size - 1]) && is_word_character(parser->at[size]));
}

static bool takes(Parser *parser, const char *token) {
  bool is_there = looks_at(parser, token);
  if (is_there) parser->at += strlen(token);
  return is_there;
}

static void expect(Parser *parser, const char *token) { require(takes(parser, token), "'%s' is missing", token); }

// For the loop over a list: whether another item comes before `end`.
static bool continues(Parser *parser, const char *end) {
  takes(parser, ",");
  return !takes(parser, end);
}

static const char *parse_name(Parser *parser) {
  Buffer name = {.arena = parser->arena};
  if (!takes(parser, "\"")) {
    while (is_word_character(*parser->at)) buffer_append(&name, parser->at++, 1);
    require(name.size, "a name is missing");
    return name.data;
  }
  for (; *parser->at != '"'; parser->at++) {
    char character = *parser->at;
    require(character, "a quotation has no end");
    if (character == '\\') {
      require(isxdigit((unsigned char)parser->at[1]) && isxdigit((unsigned char)parser->at[2]),
              "an escape needs two hexadecimal digits");
      character = (char)strtol((char[]){parser->at[1], parser->at[2], 0}, NULL, 16);
      parser->at += 2;
    }
    buffer_append(&name, &character, 1);
  }
  parser->at++;
  return buffer_text(&name);
}

static void parse_number(Parser *parser, const Tensor *tensor, int64_t index) {
  char *end = NULL;
  if (dtype_in(tensor->dtype, FLOATS)) {
    tensor_set_real(tensor, index, strtod(parser->at, &end));
  } else {
    tensor_set_integer(tensor, index, strtoll(parser->at, &end, 10));
  }
  require(end != parser->at, "a number is missing");
  parser->at = end;
}

static int64_t parse_integer(Parser *parser) {
  int64_t number = 0;
  parse_number(parser, &(Tensor){.dtype = DTYPE_INT64, .data = &number}, 0);
  return number;
}

static Tensor parse_list(Parser *parser, DType dtype) {
  Buffer elements = {.arena = parser->arena};
  Tensor list = {dtype, 1};
  for (expect(parser, "["); continues(parser, "]"); list.dims[0]++) {
    buffer_extend(&elements, (size_t)dtype_size(dtype));
    list.data = elements.data;
    parse_number(parser, &list, list.dims[0]);
  }
  return list;
}

static Type parse_element(Parser *parser) {
  const char *name = parse_name(parser);
  Type type = {.dtype = dtype_named(name)};
  require(dtype_in(type.dtype, PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS), "there is no element type '%s'", name);
  if (!takes(parser, "<")) return type;
  int axis = checked_int32(parse_integer(parser));
  expect(parser, ",");
  Tensor scales = parse_list(parser, DTYPE_FLOAT32);
  Tensor zero_points = parse_list(parser, DTYPE_INT32);
  expect(parser, ">");
  require(scales.dims[0] == zero_points.dims[0] && (scales.dims[0] == 1 || axis >= 0),
          "the quantisation is inconsistent");
  type.quantization =
      quantization_new(parser->arena, axis, checked_int32(scales.dims[0]), scales.data, zero_points.data);
  return type;
}

static Dim parse_size(Parser *parser) {
  if (takes(parser, "?")) return dim_unknown(parser->arena);
  if (isdigit((unsigned char)*parser->at)) return dim_of(parse_integer(parser));
  return dim_named(parser->arena, parse_name(parser), 0);
}

static Type parse_type(Parser *parser) {
  Type type = parse_element(parser);
  expect(parser, "[");
  if (takes(parser, "*")) type.rank = UNRANKED;
  while (continues(parser, "]")) {
    require(type.rank != UNRANKED, "']' is missing");
    type_append(&type, parse_size(parser));
  }
  const Quantization *quantization = type.quantization;
  require(!is_per_axis(quantization) ||
              dim_is(type.dims[checked_axis(quantization->axis, type.rank)], quantization->count),
          "the scales do not fit their axis");
  return type;
}

static Value *parse_operand(Parser *parser, const Map *scope) {
  if (takes(parser, "_")) return NULL;
  if (takes(parser, "%")) {
    const char *name = parse_name(parser);
    Value *value = map_get(scope, slice_of_text(name));
    if (!value) value = map_get(&parser->constants, slice_of_text(name));
    require(value, "'%s' is not defined", name);
    return value;
  }
  Type type = parse_type(parser);
  Tensor elements = parse_list(parser, type.dtype);
  require(type_is_static(&type) && type_count(&type) == elements.dims[0], "the elements do not fit %s",
          type_text(parser->arena, &type));
  return constant_copy(parser->arena, &type, elements.data);
}

static Value *parse_constant(Parser *parser) {
  Value *constant = parse_operand(parser, &parser->constants);
  require(constant, "a constant is missing");
  return constant;
}

static Values parse_operands(Parser *parser, const Map *scope) {
  ValueList values = {0};
  for (expect(parser, "("); continues(parser, ")");) APPEND(parser->arena, values, parse_operand(parser, scope));
  return listed_values(values);
}

static int32_t parse_choice(Parser *parser, const AttributeField *field) {
  const char *word = parse_name(parser);
  for (int32_t i = 0; choice_word(field, i).size; i++) {
    if (slice_is(choice_word(field, i), word)) return i;
  }
  fail("%s is one of: %s", field->name, field->choices);
}

static void parse_axes(Parser *parser, Axes *axes) {
  Tensor list = parse_list(parser, DTYPE_INT32);
  for (int64_t i = 0; i < list.dims[0]; i++) axes_append(axes, tensor_integer(&list, i));
}

static void parse_spatial(Parser *parser, const char *name, Spatial numbers) {
  Tensor list = parse_list(parser, DTYPE_INT32);
  require(list.dims[0] > 0 && list.dims[0] <= MAX_SPATIAL_RANK, "%s takes one to three numbers", name);
  memcpy(numbers, list.data, tensor_bytes(&list));
}

static void parse_attribute(Parser *parser, const AttributeField *field, Attributes *attributes) {
  void *value = (char *)attributes + field->offset;
  if (field->kind != ATTRIBUTE_FLAG) expect(parser, "=");
  switch (field->kind) {
  case ATTRIBUTE_INTEGER: *(int32_t *)value = checked_int32(parse_integer(parser)); break;
  case ATTRIBUTE_REAL: parse_number(parser, &(Tensor){.dtype = DTYPE_FLOAT32, .data = value}, 0); break;
  case ATTRIBUTE_CHOICE: *(int32_t *)value = parse_choice(parser, field); break;
  case ATTRIBUTE_FLAG: *(bool *)value = true; break;
  case ATTRIBUTE_AXES: parse_axes(parser, value); break;
  case ATTRIBUTE_SPATIAL: parse_spatial(parser, field->name, value); break;
  case ATTRIBUTE_DTYPE: {
    Type element = parse_element(parser);
    attributes->dtype = element.dtype;
    attributes->quantization = element.quantization;
  }
  }
}

static void parse_attributes(Parser *parser, Attributes *attributes) {
  for (const AttributeField *field = attribute_fields; field->name;) {
    bool is_next = takes(parser, field->name);
    if (is_next) parse_attribute(parser, field, attributes);
    field = is_next ? attribute_fields : field + 1; // any order will do
  }
}

static const Graph *parse_graph(Parser *parser, Builder *builder);

static void parse_node(Parser *parser, Builder *builder, Map *scope) {
  Texts names = {0};
  while (continues(parser, "=")) {
    expect(parser, "%");
    APPEND(parser->arena, names, parse_name(parser));
    if (takes(parser, ":")) parse_type(parser);
  }
  require(names.count, "a node has no results");
  Origin origin = {names.at[0], parse_name(parser)};
  Node request = {OP_NONE + 1, .outputs.count = names.count};
  while (request.op < OP_COMPOSITE && !text_equals(operators[request.op]->name, origin.op_name)) request.op++;
  require(request.op < OP_COMPOSITE, "there is no operator %s", origin.op_name);
  count_operator(parser->model, &parser->operator_index, origin.op_name);
  request.inputs = parse_operands(parser, scope);
  parse_attributes(parser, &request.attributes);
  for (int i = 0; (request.op == OP_IF || request.op == OP_WHILE) && i < 2; i++)
    request.graphs[i] = parse_graph(parser, builder_nested(builder));

  builder->origin = arena_copy(parser->arena, &origin, sizeof origin);
  Values results = tuple_members(builder, build_node(builder, &request));
  require(results.count == names.count, "%s has %d results", origin.op_name, results.count);
  for (int i = 0; i < names.count; i++) {
    if (!results.at[i]->name) results.at[i]->name = names.at[i];
    map_put(scope, slice_of_text(names.at[i]), results.at[i]);
  }
}

static const Graph *parse_graph(Parser *parser, Builder *builder) {
  require_shallow(builder->depth);
  Map scope = {.arena = parser->arena};
  ValueList inputs = {0};
  for (expect(parser, "("); continues(parser, ")");) {
    expect(parser, "%");
    const char *name = parse_name(parser);
    expect(parser, ":");
    Type type = parse_type(parser);
    APPEND(parser->arena, inputs,
           builder->depth ? value_new(parser->arena, &type, name)
                          : new_model_input(parser->arena, parser->source, name, type));
    map_put(&scope, slice_of_text(name), inputs.at[inputs.count - 1]);
  }
  expect(parser, "{");
  while (!takes(parser, "return")) parse_node(parser, builder, &scope);
  Values outputs = parse_operands(parser, &scope);
  for (int i = 0; i < outputs.count; i++) require(outputs.at[i], "an output is missing");
  expect(parser, "}");
  return graph_finish(parser->arena, listed_values(inputs), outputs);
}

static void parse_entry(Parser *parser) {
  Entry entry = {.name = parse_name(parser)};
  entry.graph = parse_graph(parser, builder_new(&parser->pass));
  while (takes(parser, "output")) APPEND(parser->arena, entry.output_names, parse_name(parser));
  while (takes(parser, "state")) APPEND(parser->arena, entry.states, (State){.initial = parse_constant(parser)});
  require(entry_input_count(&entry) >= 0 && entry.output_names.count + entry.states.count == entry.graph->outputs.count,
          "each result needs an 'output' or a 'state' line");
  for (int i = 0; i < entry.states.count; i++) {
    const Value *input = entry.graph->inputs.at[entry_input_count(&entry) + i];
    require(type_hash(&input->type) == type_hash(&entry.states.at[i].initial->type),
            "the state '%s' starts with another type", input->name);
    entry.states.at[i].name = input->name;
  }
  Model *model = parser->model;
  APPEND(parser->arena, model->entries, entry);
  if (!parser->source->signature || !text_equals(entry.name, parser->source->signature)) return;
  model->entries.at[model->entries.count - 1] = model->entries.at[0];
  model->entries.at[0] = entry;
}

static void parse_model(void *context) {
  Parser *parser = context;
  expect(parser, TEXT_HEADER);
  while (takes(parser, "const")) {
    expect(parser, "%");
    const char *name = parse_name(parser);
    expect(parser, "=");
    Value *constant = parse_constant(parser);
    constant->name = name;
    map_put(&parser->constants, slice_of_text(name), constant);
  }
  do {
    expect(parser, "entry");
    parse_entry(parser);
    skip_space(parser);
  } while (*parser->at);
}

void text_read(Arena *arena, const Source *source, Model *model) {
  const char *text = slice_to_text(arena, without_byte_order_mark(source->bytes));
  Parser parser = {arena, source, model, text, {.arena = arena}, {.arena = arena}, {.arena = arena}};
  const char *problem = attempt_in(arena, parse_model, &parser);
  int line = 1;
  for (const char *at = text; problem && at < parser.at; at++) line += *at == '\n';
  require(!problem, "line %d: %s", line, problem);
}
