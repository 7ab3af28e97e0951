// Models, signatures, sub-graphs and tensors.
#include "base/numbers.h"
#include "formats/tflite/reader.h"

// ---- Tensors

const Message *tensor_message(const Subgraph *subgraph, int tensor) {
  return get_message_at(subgraph->message, TFL_SUB_GRAPH__TENSORS, tensor);
}

static const char *tensor_name(const Subgraph *subgraph, int tensor) {
  const char *name = get_text(subgraph->reader->arena, tensor_message(subgraph, tensor), TFL_TENSOR__NAME);
  return *name ? name : format_text(subgraph->reader->arena, "tensor_%d", tensor);
}

static const Quantization *read_quantization(Arena *arena, const Message *parameters, const Type *type) {
  require(!get_int(parameters, TFL_QUANTIZATION_PARAMETERS__DETAILS_TYPE),
          "blockwise and custom quantisation are not supported");
  int count = field_count(parameters, TFL_QUANTIZATION_PARAMETERS__SCALE);
  if (count == 0 || !dtype_in(type->dtype, INTEGERS)) return NULL;
  float *scales = NEW_ARRAY(arena, float, count);
  int32_t *zero_points = NEW_ARRAY(arena, int32_t, count);
  int zero_point_count = field_count(parameters, TFL_QUANTIZATION_PARAMETERS__ZERO_POINT);
  for (int i = 0; i < count; i++) {
    scales[i] = (float)get_real_at(parameters, TFL_QUANTIZATION_PARAMETERS__SCALE, i);
    if (zero_point_count)
      zero_points[i] =
          checked_int32(get_int_at(parameters, TFL_QUANTIZATION_PARAMETERS__ZERO_POINT, zero_point_count == 1 ? 0 : i));
    require(zero_points[i] >= dtype_lowest(type->dtype) && zero_points[i] <= dtype_highest(type->dtype),
            "the zero point %d is not a value of %s", zero_points[i], dtype_name(type->dtype));
  }
  if (count == 1) return scales[0] == 0 ? NULL : quantization_new(arena, PER_TENSOR, 1, scales, zero_points);
  // Some converters leave the filter's axis in its bias.
  int axis = type->rank == 1
                 ? 0
                 : checked_axis(get_int(parameters, TFL_QUANTIZATION_PARAMETERS__QUANTIZED_DIMENSION), type->rank);
  require(dim_is(type->dims[axis], count), "a tensor of %s has %d scales on axis %d", type_text(arena, type), count,
          axis);
  return quantization_new(arena, axis, count, scales, zero_points);
}

Type declared_type(const Subgraph *subgraph, int tensor) {
  Arena *arena = subgraph->reader->arena;
  const Message *message = tensor_message(subgraph, tensor);
  Type type = {.dtype = dtype_from_tflite(get_int(message, TFL_TENSOR__TYPE))};
  int rank = field_count(message, TFL_TENSOR__SHAPE);
  bool has_signature = field_count(message, TFL_TENSOR__SHAPE_SIGNATURE) == rank;
  for (int axis = 0; axis < rank; axis++) {
    int64_t size = get_int_at(message, TFL_TENSOR__SHAPE, axis);
    bool is_free = size < 0 || (has_signature && get_int_at(message, TFL_TENSOR__SHAPE_SIGNATURE, axis) < 0);
    type_append(&type, is_free ? dim_unknown(arena) : dim_of(size));
  }
  type.quantization = read_quantization(arena, get_message(message, TFL_TENSOR__QUANTIZATION), &type);
  return type;
}

// A buffer's bytes are in its table or, in a file above 2 GB, after the FlatBuffer.
static Slice buffer_bytes(const Reader *reader, int64_t index) {
  if (index == 0) return (Slice){"", 0};
  const Message *buffer = get_message_at(reader->file, TFL_MODEL__BUFFERS, (int)min64(index, INT32_MAX));
  uint64_t offset = (uint64_t)get_int(buffer, TFL_BUFFER__OFFSET);
  uint64_t size = (uint64_t)get_int(buffer, TFL_BUFFER__SIZE);
  if (offset <= 1) return get_bytes(buffer, TFL_BUFFER__DATA);
  Slice file = reader->source->bytes;
  require(offset <= file.size && size <= file.size - offset, "the file is truncated: a buffer lies past its end");
  return (Slice){file.data + offset, size};
}

static Value *read_constant(const Subgraph *subgraph, int tensor) {
  Arena *arena = subgraph->reader->arena;
  const Message *message = tensor_message(subgraph, tensor);
  const char *name = tensor_name(subgraph, tensor);
  require(!field_present(message, TFL_TENSOR__SPARSITY), "the tensor '%s' is sparse, which is not supported", name);
  require(!get_int(message, TFL_TENSOR__EXTERNAL_BUFFER), "the tensor '%s' is in another file, which is not supported",
          name);
  Type type = declared_type(subgraph, tensor);
  for (int axis = 0; axis < type.rank; axis++) type.dims[axis] = dim_of(get_int_at(message, TFL_TENSOR__SHAPE, axis));
  Slice bytes = buffer_bytes(subgraph->reader, get_int(message, TFL_TENSOR__BUFFER));
  size_t size = (size_t)type_bytes(&type);
  require(bytes.size || !size, "the tensor '%s' has no data, and nothing before this computes it", name);
  require(bytes.size >= size, "the tensor '%s' is %s, which takes %zu bytes, but has %zu", name,
          type_text(arena, &type), size, bytes.size);
  Value *constant = constant_view(arena, &type, bytes.data);
  constant->name = name;
  return constant;
}

Value *tensor_value(const Subgraph *subgraph, int tensor) {
  tensor_message(subgraph, tensor);
  if (!subgraph->values[tensor]) subgraph->values[tensor] = read_constant(subgraph, tensor);
  return subgraph->values[tensor];
}

// ---- Operators

static const Message *code_of(const Reader *reader, const Message *op) {
  return get_message_at(reader->file, TFL_MODEL__OPERATOR_CODES,
                        (int)min64(get_int(op, TFL_OPERATOR__OPCODE_INDEX), INT32_MAX));
}

static int builtin_of(const Message *code) {
  return (int)max64(get_int(code, TFL_OPERATOR_CODE__DEPRECATED_BUILTIN_CODE),
                    get_int(code, TFL_OPERATOR_CODE__BUILTIN_CODE));
}

static const char *builtin_name(Arena *arena, const Message *code) {
  if (builtin_of(code) == BUILTIN(CUSTOM)) return get_text(arena, code, TFL_OPERATOR_CODE__CUSTOM_CODE);
  const char *name = schema_constant_name(tflite_schema, TFL_BUILTIN_OPERATOR, builtin_of(code));
  return name ? name : format_text(arena, "builtin %d", builtin_of(code));
}

static void read_operator(Subgraph *subgraph, const Message *message) {
  Arena *arena = subgraph->reader->arena;
  const Message *code = code_of(subgraph->reader, message);
  int output_count = field_count(message, TFL_OPERATOR__OUTPUTS);
  Origin origin = {output_count ? tensor_name(subgraph, (int)get_int_at(message, TFL_OPERATOR__OUTPUTS, 0)) : "",
                   builtin_name(arena, code)};
  SourceOperator *source = NEW(arena, SourceOperator);
  *source = (SourceOperator){message, builtin_of(code), origin.op_name, get_message(message, TFL_OPERATOR__BUILTIN_OPTIONS),
                             get_bytes(message, TFL_OPERATOR__CUSTOM_OPTIONS)};
  if (!source->options) source->options = get_message(message, TFL_OPERATOR__BUILTIN_OPTIONS2);
  origin.native = source;
  origin.family = tflite_schema;
  BuiltinReader row;
  if (!find_reader(source->builtin, source->name, &row)) {
    origin.problem =
        builtin_of(code) == BUILTIN(CUSTOM) ? "the custom operator is not supported" : "the operator is not supported";
  }
  Import import = {subgraph, subgraph->builder, arena, message, source, &row};

  Values computed = values_new(arena, field_count(message, TFL_OPERATOR__INPUTS));
  for (int i = 0; i < computed.count; i++) {
    int tensor = operand_tensor(&import, i);
    if (tensor != ABSENT_TENSOR && tensor_message(subgraph, tensor)) computed.at[i] = subgraph->values[tensor];
  }
  Values results = read_or_give_up(subgraph->builder, origin, computed, output_count, read_builtin, &import);
  // An operator without outputs acts on variables, so nothing would show that it is missing.
  const Node *opaque = results.count && results.at[0] ? producer_of(results.at[0], OP_OPAQUE) : NULL;
  if (opaque && !output_count) APPEND(arena, subgraph->reader->lost_effects, results.at[0]);
  for (int i = 0; i < output_count; i++) {
    int tensor = (int)get_int_at(message, TFL_OPERATOR__OUTPUTS, i);
    const char *name = tensor_name(subgraph, tensor);
    subgraph->values[tensor] = results.at[i];
    if (results.at[i] && !results.at[i]->name) results.at[i]->name = name;
  }
}

// ---- Sub-graphs

Subgraph open_subgraph(Reader *reader, int64_t index, Builder *builder) {
  const Message *message = get_message_at(reader->file, TFL_MODEL__SUBGRAPHS, (int)clamp64(index, -1, INT32_MAX));
  int count = field_count(message, TFL_SUB_GRAPH__TENSORS);
  return (Subgraph){reader,
                    message,
                    (int)index,
                    false,
                    builder,
                    NEW_ARRAY(reader->arena, Value *, count),
                    NEW_ARRAY(reader->arena, Variable *, count)};
}

int port_tensor(const Subgraph *subgraph, int side, int index) {
  int tensor = (int)get_int_at(subgraph->message, side, index);
  tensor_message(subgraph, tensor);
  return tensor;
}

Values read_subgraph(Subgraph *subgraph, Values inputs) {
  const Message *message = subgraph->message;
  require(inputs.count == field_count(message, TFL_SUB_GRAPH__INPUTS), "sub-graph %d does not take %d inputs",
          subgraph->index, inputs.count);
  for (int i = 0; i < inputs.count; i++)
    subgraph->values[port_tensor(subgraph, TFL_SUB_GRAPH__INPUTS, i)] = inputs.at[i];
  for (int i = 0; i < field_count(message, TFL_SUB_GRAPH__OPERATORS); i++)
    read_operator(subgraph, get_message_at(message, TFL_SUB_GRAPH__OPERATORS, i));
  Values outputs = values_new(subgraph->reader->arena, field_count(message, TFL_SUB_GRAPH__OUTPUTS));
  for (int i = 0; i < outputs.count; i++) {
    int tensor = port_tensor(subgraph, TFL_SUB_GRAPH__OUTPUTS, i);
    outputs.at[i] = subgraph->is_inner && subgraph->handles[tensor] ? NULL : tensor_value(subgraph, tensor);
  }
  return outputs;
}

// ---- Entry points

// The signature's names for the inputs or the outputs, or else the tensors' own. One tensor may be several outputs.
static const char **port_names(const Subgraph *subgraph, const Message *signature, int side) {
  Arena *arena = subgraph->reader->arena;
  int tensor_count = field_count(subgraph->message, TFL_SUB_GRAPH__TENSORS);
  int maps = side == TFL_SUB_GRAPH__INPUTS ? TFL_SIGNATURE_DEF__INPUTS : TFL_SIGNATURE_DEF__OUTPUTS;
  Texts *unused = NEW_ARRAY(arena, Texts, tensor_count); // for each tensor, last first
  for (int i = field_count(signature, maps) - 1; i >= 0; i--) {
    const Message *map = get_message_at(signature, maps, i);
    int64_t tensor = get_int(map, TFL_TENSOR_MAP__TENSOR_INDEX);
    if (tensor >= 0 && tensor < tensor_count) APPEND(arena, unused[tensor], get_text(arena, map, TFL_TENSOR_MAP__NAME));
  }
  Map taken = {.arena = arena};
  const char **names = NEW_ARRAY(arena, const char *, field_count(subgraph->message, side));
  for (int i = 0; i < field_count(subgraph->message, side); i++) {
    int tensor = port_tensor(subgraph, side, i);
    Texts *own = &unused[tensor];
    names[i] = map_claim_name(&taken, own->count ? own->at[--own->count] : tensor_name(subgraph, tensor));
  }
  return names;
}

static Values read_inputs(const Subgraph *subgraph, const Message *signature) {
  Arena *arena = subgraph->reader->arena;
  const char **names = port_names(subgraph, signature, TFL_SUB_GRAPH__INPUTS);
  Values inputs = values_new(arena, field_count(subgraph->message, TFL_SUB_GRAPH__INPUTS));
  for (int i = 0; i < inputs.count; i++) {
    inputs.at[i] = new_model_input(arena, subgraph->reader->source, names[i],
                                   declared_type(subgraph, port_tensor(subgraph, TFL_SUB_GRAPH__INPUTS, i)));
  }
  return inputs;
}

// Makes each output depend on the operators without outputs that could not be read.
static void attach_lost_effects(const Subgraph *subgraph, Values outputs) {
  Values lost = {subgraph->reader->lost_effects.at, subgraph->reader->lost_effects.count};
  if (!lost.count || !outputs.count) return;
  Node request = {OP_OPAQUE, .inputs = values_join(subgraph->reader->arena, outputs, lost), .outputs = outputs};
  subgraph->builder->origin = arena_copy(subgraph->reader->arena, &(Origin){"", ""}, sizeof(Origin));
  Values attached = tuple_members(subgraph->builder, build_node(subgraph->builder, &request));
  for (int i = 0; i < outputs.count; i++) outputs.at[i] = attached.at[i];
}

static Entry read_entry(Arena *arena, const Source *source, const Message *file, const Message *signature) {
  Reader reader = {arena, source, file, .pass = {.arena = arena}, .variable_index = {.arena = arena}};
  Subgraph subgraph =
      open_subgraph(&reader, get_int(signature, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX), builder_new(&reader.pass));
  Entry entry = {.name = signature ? get_text(arena, signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY) : "serving_default"};
  Values inputs = read_inputs(&subgraph, signature);
  Values outputs = read_subgraph(&subgraph, inputs);
  attach_lost_effects(&subgraph, outputs);
  const char **names = port_names(&subgraph, signature, TFL_SUB_GRAPH__OUTPUTS);
  for (int i = 0; i < outputs.count; i++) APPEND(arena, entry.output_names, names[i]);
  for (int i = 0; i < reader.variables.count; i++) {
    const Variable *variable = reader.variables.at[i];
    if (!variable->input) continue;
    APPEND(arena, entry.states, (State){variable->name, variable->initial});
    inputs = values_join(arena, inputs, VALUES(variable->input));
    outputs = values_join(arena, outputs, VALUES(variable->current));
  }
  entry.graph = graph_finish(arena, inputs, outputs);
  return entry;
}

// The one that was asked for, else "serving_default", else the first sub-graph's.
static int choose_signature(Arena *arena, const Source *source, const Message *file) {
  int chosen = 0;
  Buffer names = {.arena = arena};
  for (int i = 0; i < field_count(file, TFL_MODEL__SIGNATURE_DEFS); i++) {
    const Message *signature = get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, i);
    const char *key = get_text(arena, signature, TFL_SIGNATURE_DEF__SIGNATURE_KEY);
    if (text_equals(key, source->signature ? source->signature : "serving_default")) return i;
    if (get_int(signature, TFL_SIGNATURE_DEF__SUBGRAPH_INDEX) == 0) chosen = i;
    buffer_print(&names, "%s'%s'", i ? ", " : "", key);
  }
  require(!source->signature || !names.size, "the model has no signature called '%s'; it has %s", source->signature,
          names.data);
  return chosen;
}

// ---- The model

static void count_operators(const Reader *reader, Model *model) {
  Map index = {.arena = reader->arena};
  for (int i = 0; i < field_count(reader->file, TFL_MODEL__SUBGRAPHS); i++) {
    const Message *subgraph = get_message_at(reader->file, TFL_MODEL__SUBGRAPHS, i);
    for (int j = 0; j < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); j++) {
      count_operator(
          model, &index,
          builtin_name(reader->arena, code_of(reader, get_message_at(subgraph, TFL_SUB_GRAPH__OPERATORS, j))));
    }
  }
}

// These describe the file as its converter left it, and would be false of any other.
static bool is_about_the_file(const char *name) {
  static const char *const names[] = {"min_runtime_version", "CONVERSION_METADATA",     "OfflineMemoryAllocation",
                                      "buffer_location",     "keep_stablehlo_constant", "model_control_dependencies"};
  for (int i = 0; i < COUNT_OF(names); i++) {
    if (text_equals(name, names[i])) return true;
  }
  return false;
}

static void read_metadata(const Reader *reader, Model *model) {
  Arena *arena = reader->arena;
  model->description = get_text(arena, reader->file, TFL_MODEL__DESCRIPTION);
  for (int i = 0; i < field_count(reader->file, TFL_MODEL__METADATA); i++) {
    const Message *entry = get_message_at(reader->file, TFL_MODEL__METADATA, i);
    Property property = {get_text(arena, entry, TFL_METADATA__NAME),
                         buffer_bytes(reader, get_int(entry, TFL_METADATA__BUFFER))};
    if (text_equals(property.key, LABELS_NAME)) {
      model->labels = slice_to_text(arena, property.value);
    } else if (slice_starts_with(slice_of_text(property.key), PROPERTY_PREFIX)) {
      property.key += strlen(PROPERTY_PREFIX);
      APPEND(arena, model->properties, property);
    } else if (!is_about_the_file(property.key)) {
      APPEND(arena, model->native_properties, property);
    }
  }
}

// Files that the metadata refers to are a zip archive after the model, so the whole file reads as one.
static Slice appended_archive(Slice bytes) {
  enum { END_RECORD_SIZE = 22 };
  bool has_archive =
      bytes.size > END_RECORD_SIZE && memcmp(bytes.data + bytes.size - END_RECORD_SIZE, "PK\5\6", 4) == 0;
  return has_archive ? bytes : (Slice){0};
}

void tflite_read(Arena *arena, const Source *source, Model *model) {
  const Message *file = flatbuffers_read(arena, tflite_schema, TFL_MODEL, source->bytes);
  require(field_present(file, TFL_MODEL__SUBGRAPHS), "the model has no graph");
  const Reader reader = {arena, source, file};
  count_operators(&reader, model);
  read_metadata(&reader, model);
  model->attachments = appended_archive(source->bytes);

  int count = field_count(file, TFL_MODEL__SIGNATURE_DEFS);
  int chosen = choose_signature(arena, source, file);
  Entry entry = read_entry(arena, source, file, count ? get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, chosen) : NULL);
  APPEND(arena, model->entries, entry);
  const Source unshaped = {source->path, source->bytes};
  for (int i = 0; i < count; i++) {
    if (i != chosen)
      APPEND(arena, model->entries,
             read_entry(arena, &unshaped, file, get_message_at(file, TFL_MODEL__SIGNATURE_DEFS, i)));
  }
}
