// One operator: which function reads it, its operands and options, and whether it stays whole.
#include "formats/tflite/reader.h"
#include "recipes/fourier.h"

// ---- Operands

int operand_count(const Import *import) { return field_count(import->message, TFL_OPERATOR__INPUTS); }
int output_count(const Import *import) { return field_count(import->message, TFL_OPERATOR__OUTPUTS); }

int operand_tensor(const Import *import, int index) {
  return index < operand_count(import) ? (int)get_int_at(import->message, TFL_OPERATOR__INPUTS, index) : ABSENT_TENSOR;
}

int output_tensor(const Import *import, int index) {
  int tensor = (int)get_int_at(import->message, TFL_OPERATOR__OUTPUTS, index);
  tensor_message(import->subgraph, tensor);
  return tensor;
}

Type declared_output(const Import *import, int index) {
  return declared_type(import->subgraph, output_tensor(import, index));
}

Value *optional_operand(Import *import, int index) {
  if (import->operands.at) return index < import->operands.count ? import->operands.at[index] : NULL;
  int tensor = operand_tensor(import, index);
  return tensor == ABSENT_TENSOR ? NULL : tensor_value(import->subgraph, tensor);
}

Value *operand(Import *import, int index) {
  Value *value = optional_operand(import, index);
  require(value, "input %d is missing", index);
  return value;
}

Values all_operands(Import *import) {
  Values values = values_new(import->arena, operand_count(import));
  for (int i = 0; i < values.count; i++) values.at[i] = operand(import, i);
  return values;
}

Value *as_reals(Builder *builder, Value *x) { return x && x->type.quantization ? dequantize(builder, x) : x; }

Value *float_operand(Import *import, int index) {
  return cast(import->builder, as_reals(import->builder, operand(import, index)), DTYPE_FLOAT32);
}

// Old converters labelled signed weights as uint8, with a zero point of 0.
Value *float_weight(Builder *builder, Value *weight, DType dtype) {
  const Quantization *quantization = weight->type.quantization;
  if (quantization && weight->type.dtype == DTYPE_UINT8 && !is_per_axis(quantization) &&
      quantization_is_centered(quantization))
    weight = retype(builder, cast(builder, retype(builder, weight, NULL), DTYPE_INT8), quantization);
  return cast(builder, as_reals(builder, weight), dtype);
}

Value *text_scalar(Builder *builder, const char *text) {
  Slice element = slice_of_text(text);
  return constant_copy(builder->arena, &(Type){.dtype = DTYPE_STRING}, &element);
}

// ---- Results

Value *build_result(Import *import, Op op, Attributes attributes, Values inputs) {
  Type result = declared_result(import);
  if (result.quantization && !op_has(op, GIVES_BOOL | CONVERTS)) {
    attributes.dtype = result.dtype;
    attributes.quantization = result.quantization;
  }
  return build(import->builder, op, &attributes, inputs);
}

Value *stored_like(Builder *builder, Value *reals, const Type *type) {
  return type->quantization ? quantize(builder, reals, type->dtype, type->quantization)
                            : cast(builder, reals, type->dtype);
}

Value *stored_as_declared(Import *import, Value *reals) {
  Type result = declared_result(import);
  return stored_like(import->builder, reals, &result);
}

Value *activate(Builder *builder, int64_t activation, Value *x) {
  if (activation == ACTIVATION(NONE)) return x;
  if (activation == ACTIVATION(TANH)) return unary(builder, OP_TANH, x);
  for (const NamedClip *named = named_clips; named < named_clips + NAMED_CLIP_COUNT; named++) {
    if (named->activation != activation) continue;
    if (x->type.quantization || dtype_in(x->type.dtype, FLOATS)) return clip(builder, x, named->low, named->high);
    return with_number(builder, OP_MIN, with_number(builder, OP_MAX, x, named->low), named->high);
  }
  require(activation == ACTIVATION(SIGN_BIT), "there is no activation %lld", (long long)activation);
  Value *bits = build(builder, OP_BIT_CAST, ATTRIBUTES(.dtype = DTYPE_INT32), VALUES(x));
  return cast(builder, with_number(builder, OP_LESS, bits, 0), x->type.dtype);
}

// The runtime's kernels outside the recurrent family silently skip an activation that is no clip.
static Value *apply_fused_activation(Import *import, Value *x) {
  int field = import->row->is_recurrent ? 0 : options_field(import->row->options, "fused_activation_function");
  int64_t activation = field ? get_int(import->options, field) : ACTIVATION(NONE);
  require_supported(activation != ACTIVATION(TANH) && activation != ACTIVATION(SIGN_BIT),
                    "its fused activation is not supported");
  return activate(import->builder, activation, x);
}

// Operators that only move codes give them whatever scale the file declares.
static Values read_results(Import *import) {
  Value *result = apply_fused_activation(import, import->row->read(import));
  Values results = editable_members(import->builder, result);
  bool has_workspace = import->row->builtin == BUILTIN(FULLY_CONNECTED) && output_count(import) == 2; // if shuffled
  if (has_workspace) results = values_join(import->arena, results, VALUES(operand(import, 0)));
  for (int i = 0; i < results.count && i < output_count(import); i++) {
    if (!results.at[i]) continue; // a resource handle
    Type declared = declared_output(import, i);
    require(results.at[i]->type.dtype == declared.dtype, "it computes %s, but its output is declared as %s",
            dtype_name(results.at[i]->type.dtype), dtype_name(declared.dtype));
    bool drops_scale =
        import->row->builtin == BUILTIN(RESHAPE) && results.at[i]->type.quantization; // as RETYPE is written
    if (declared.quantization || drops_scale)
      results.at[i] = retype(import->builder, results.at[i], declared.quantization);
  }
  return results;
}

// ---- Composites

Value *build_whole(Import *import, Values inputs, Value *(*read)(Import *import), Attributes attributes) {
  Arena *arena = import->arena;
  Import inner = *import;
  inner.builder = builder_nested(import->builder);
  inner.operands = values_join(arena, inputs, VALUES(NULL)); // present even if there are none
  Node request = {OP_COMPOSITE, .attributes = attributes, .inputs = {values_new(arena, inputs.count).at, 0}};
  Values parameters = values_new(arena, inputs.count);
  int *places = NEW_ARRAY(arena, int, inputs.count);
  for (int i = 0; i < inputs.count; i++) {
    Value *input = inputs.at[i];
    places[i] = input ? request.inputs.count : ABSENT_TENSOR;
    if (!input) continue;
    Value *parameter = parameters.at[request.inputs.count] = value_new(arena, &input->type, NULL);
    parameter->contents = input->contents;
    if (!input->is_constant) inner.operands.at[i] = parameter;
    request.inputs.at[request.inputs.count++] = input;
  }
  parameters.count = request.inputs.count;
  request.graphs[0] = finish_inner_graph(arena, parameters, tuple_members(inner.builder, read(&inner)));
  import->source->places = places;
  import->source->operand_count = inputs.count;
  return build_node(import->builder, &request);
}

// The declared outputs, and then the next value of each state.
static Value *read_results_and_states(Import *import) {
  SourceOperator *source = import->source;
  import->next_states = values_new(import->arena, operand_count(import));
  Values results = read_results(import);
  require(results.count >= output_count(import), "only the first %d of its outputs can be computed", results.count);
  results.count = output_count(import);
  for (int i = 0; i < source->states.count; i++) {
    int index = source->states.at[i].operand;
    Value *next = import->next_states.at[index];
    results = values_join(import->arena, results, VALUES(next ? next : operand(import, index)));
  }
  return build_tuple(import->builder, results);
}

static void note_intermediates(Import *import) {
  for (int i = 0; i < field_count(import->message, TFL_OPERATOR__INTERMEDIATES); i++) {
    int tensor = (int)get_int_at(import->message, TFL_OPERATOR__INTERMEDIATES, i);
    APPEND(import->arena, import->source->intermediates, declared_type(import->subgraph, tensor));
  }
}

static Value *read_as_composite(Import *import) {
  SourceOperator *source = import->source;
  Values inputs = values_new(import->arena, operand_count(import));
  for (int i = 0; i < inputs.count; i++) {
    Variable *variable = import->row->is_recurrent ? variable_tensor(import, i) : NULL;
    inputs.at[i] = variable ? variable->current : optional_operand(import, i);
    if (variable) APPEND(import->arena, source->states, (KeptState){i, variable->declared});
  }
  note_intermediates(import);
  Value *result = build_whole(import, inputs, read_results_and_states, (Attributes){0});
  Values results = tuple_members(import->builder, result);
  for (int i = 0; i < source->states.count; i++)
    variable_tensor(import, source->states.at[i].operand)->current = results.at[output_count(import) + i];
  return result;
}

static bool is_rare_type(const Import *import, const Type *type) {
  const unsigned usual = DTYPE_BIT(DTYPE_FLOAT32) | DTYPE_BIT(DTYPE_INT32);
  return type->quantization || (!dtype_in(type->dtype, usual) && !import->source->is_circle);
}

static bool has_rare_types(Import *import) {
  Type result = output_count(import) ? declared_result(import) : (Type){DTYPE_FLOAT32};
  bool found = is_rare_type(import, &result);
  for (int i = 0; !found && i < operand_count(import); i++)
    found = optional_operand(import, i) && is_rare_type(import, &operand(import, i)->type);
  return found;
}

static bool writer_lacks_kernel(const Node *node) {
  if (node_computes_on_codes(node)) return !tflite_takes_codes(node);
  const Value *data = node_data(node);
  unsigned types = tflite_counterparts[node->op].types;
  return node->op == OP_DEQUANTIZE || (data && types && !data->type.quantization && !dtype_in(data->type.dtype, types));
}

// Whether the writer would compute in another type what the runtime has a kernel for.
static bool loses_its_kernel(Import *import, Values results) {
  Map seen = {.arena = import->arena};
  for (int i = 0; i < operand_count(import); i++) {
    const Value *known = optional_operand(import, i);
    if (known && !known->is_constant) map_put(&seen, SLICE_OF(known), known);
  }
  ValueList pending = {0};
  for (int i = 0; i < results.count && i < output_count(import); i++) APPEND(import->arena, pending, results.at[i]);
  while (pending.count) {
    const Value *value = pending.at[--pending.count];
    const Node *node = value ? live_producer(value) : NULL;
    if (!node || map_get(&seen, SLICE_OF(value))) continue;
    if (writer_lacks_kernel(node)) return true;
    map_put(&seen, SLICE_OF(value), value);
    for (int i = 0; i < node->inputs.count; i++) APPEND(import->arena, pending, node->inputs.at[i]);
  }
  return false;
}

// ---- Rows

static Value *read_plain(Import *import) {
  Op op = import->row->op;
  Values inputs = all_operands(import);
  DType dtype = operand(import, 0)->type.dtype;
  if (dtype == DTYPE_STRING && (op == OP_EQUAL || op == OP_NOT_EQUAL)) {
    Value *same = build(import->builder, OP_STRING_EQUAL, NULL, inputs);
    return op == OP_EQUAL ? same : unary(import->builder, OP_NOT, same);
  }
  if (dtype == DTYPE_COMPLEX64 && op == OP_MUL) {
    import->source->is_spelled_out = true;
    return complex_product(import->builder, operand(import, 0), operand(import, 1));
  }
  return op_has(op, MOVES_DATA) ? build(import->builder, op, NULL, inputs)
                                : build_result(import, op, (Attributes){0}, inputs);
}

bool find_reader(int builtin, const char *custom_name, BuiltinReader *found) {
  static const BuiltinReader *const tables[] = {
      tflite_layer_readers,     tflite_tensor_readers,    tflite_control_readers,   tflite_resource_readers,
      tflite_recurrent_readers, tflite_indexing_readers,  tflite_feature_readers,   tflite_random_readers,
      tflite_detection_readers, tflite_mediapipe_readers, tflite_stablehlo_readers, tflite_region_readers,
      tflite_encoding_readers,  circle_readers,
  };
  for (int i = 0; i < COUNT_OF(tables); i++) {
    for (const BuiltinReader *row = tables[i]; row->read; row++) {
      if (row->builtin != builtin || (row->custom_name && !text_equals(row->custom_name, custom_name))) continue;
      *found = *row;
      return true;
    }
  }
  for (Op op = 0; op < OP_COUNT; op++) {
    const TfliteCounterpart *counterpart = &tflite_counterparts[op];
    if (!counterpart->is_plain || counterpart->builtin != builtin) continue;
    *found = (BuiltinReader){builtin, read_plain, op, counterpart->options};
    return true;
  }
  return false;
}

Value *read_builtin(void *context) {
  Import *import = context;
  const BuiltinReader *row = import->row;
  const Message *options = import->source->options;
  bool has_options = options && options->type == row->options;
  if (row->options && !has_options) import->source->options = NULL; // another operator's must not be written back
  import->options = has_options ? options : message_new(import->arena, tflite_schema, row->options);
  if (row->is_composite || row->is_recurrent) return read_as_composite(import);
  bool may_lose_kernel = !row->is_never_composite && has_rare_types(import);
  Values results = read_results(import);
  bool stays_whole = import->source->is_spelled_out || (may_lose_kernel && loses_its_kernel(import, results));
  return stays_whole ? read_as_composite(import) : build_tuple(import->builder, results);
}
