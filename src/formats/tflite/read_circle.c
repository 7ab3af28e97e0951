// The operators that Circle has and TFLite lacks.
#include <math.h>

#include "formats/tflite/reader.h"
#include "ops/recurrent.h"
#include "wire/flexbuffers.h"

static Value *optional_reals(Import *import, int index) {
  return optional_operand(import, index) ? float_operand(import, index) : NULL;
}

// ---- Normalisation

static Value *per_channel(Import *import, int index, int axis, int rank) {
  Builder *builder = import->builder;
  return along_axis(builder, flattened(builder, float_operand(import, index)), axis, rank);
}

// An image has its channels last, but a sequence has them first.
static Value *read_instance_norm(Import *import) {
  Value *x = float_operand(import, 0);
  int rank = rank_of(x);
  require(rank == 3 || rank == 4, "its input has rank %d, not 3 or 4", rank);
  int channels = rank == 4 ? 3 : 1;
  Attributes attributes = {.axes = rank == 4 ? AXES(1, 2) : AXES(2), .epsilon = real_option(import, "epsilon")};
  Value *scale = per_channel(import, 1, channels, rank);
  Value *bias = per_channel(import, 2, channels, rank);
  return stored_as_declared(import, build(import->builder, OP_NORMALIZE, &attributes, VALUES(x, scale, bias)));
}

// The first files to have it also gave it a bias.
static Value *read_rms_norm(Import *import) {
  Value *x = float_operand(import, 0);
  Attributes attributes = {.axes = AXES(-1), .epsilon = real_option(import, "epsilon"), .uncentered = true};
  Value *scale = per_channel(import, 1, -1, rank_of(x));
  return stored_as_declared(
      import, build(import->builder, OP_NORMALIZE, &attributes, VALUES(x, scale, optional_reals(import, 2))));
}

// ---- Attention

// Element i of the last axis turns with the one that is half the axis further on.
static Value *rotated(Builder *builder, Value *x, Value *sines, Value *cosines) {
  int last = checked_axis(-1, rank_of(x));
  Dim size = x->type.dims[last];
  require(dim_is_known(size) && size.constant % 2 == 0, "the axis that it rotates does not have a fixed, even size");
  Value *front = slice(builder, x, last, 0, size.constant / 2);
  Value *back = slice(builder, x, last, size.constant / 2, size.constant);
  Value *turned = concat(builder, VALUES(unary(builder, OP_NEG, back), front), last);
  Value *straight = binary(builder, OP_MUL, x, cosines);
  return binary(builder, OP_ADD, straight, binary(builder, OP_MUL, turned, sines));
}

static Value *read_rope(Import *import) {
  require(option(import, "mode") == TFL_RO_PE_MODE__GPT_NEOX,
          "its mode is not GPT_NEOX, and no runtime shows what the tables of another hold");
  Value *x = float_operand(import, 0);
  Value *sines = float_operand(import, 1);
  return stored_as_declared(import, rotated(import->builder, x, sines, float_operand(import, 2)));
}

enum { TOKEN, QUERY, KEY, VALUE, OUTPUT, COSINES, SINES, MASK, KEY_CACHE, VALUE_CACHE, POSITION };

static Value *project(Import *import, Value *x, int weight) {
  return build(import->builder, OP_MATMUL, ATTRIBUTES(.transpose_b = true), VALUES(x, float_operand(import, weight)));
}

// To [1, 1, heads, size], as an item of the caches is.
static Value *project_to_heads(Import *import, int weight, Dim size) {
  Builder *builder = import->builder;
  Value *projected = project(import, float_operand(import, TOKEN), weight);
  Value *heads = reshape(builder, projected, INTEGERS_OF(builder, 1, 1, -1, size.constant));
  if (weight == VALUE) return heads;
  Value *sines = reshape(builder, float_operand(import, SINES), INTEGERS_OF(builder, size.constant));
  return rotated(builder, heads, sines,
                 reshape(builder, float_operand(import, COSINES), INTEGERS_OF(builder, size.constant)));
}

// The operator writes into the cache's own tensor, so whatever takes that later gets the new item too.
static Value *update_cache(Import *import, int index, Value *item) {
  Builder *builder = import->builder;
  Variable *variable = variable_tensor(import, index);
  Value *cache = variable ? variable->current : operand(import, index);
  require(variable || (!cache->is_constant && !import->subgraph->is_inner),
          "its cache is neither a variable nor the caller's");
  Value *position = cast(builder, as_scalar(builder, operand(import, POSITION)), DTYPE_INT32);
  Value *places = cast(builder, positions_along(builder, cache, 1), DTYPE_INT32);
  Value *updated = where(builder, along_axis(builder, binary(builder, OP_EQUAL, places, position), 1, 4), item, cache);
  if (variable) {
    variable->current = updated;
  } else {
    import->subgraph->values[operand_tensor(import, index)] = updated;
  }
  return updated;
}

// One step of a Llama decoder: a token attends to the cached ones, and to itself.
static Value *read_attention(Import *import) {
  Builder *builder = import->builder;
  Type cache = declared_type(import->subgraph, operand_tensor(import, KEY_CACHE));
  require_rank(import->arena, &cache, 4, "the cache");
  require_size(cache.dims[0], dim_of(1), "the batch");
  Dim size = cache.dims[3];
  require(dim_is_known(size) && size.constant > 0, "its heads have no fixed size");
  Value *queries = transpose(builder, project_to_heads(import, QUERY, size), AXES(0, 2, 1, 3));
  Value *keys =
      transpose(builder, update_cache(import, KEY_CACHE, project_to_heads(import, KEY, size)), AXES(0, 2, 3, 1));
  Value *values =
      transpose(builder, update_cache(import, VALUE_CACHE, project_to_heads(import, VALUE, size)), AXES(0, 2, 1, 3));
  Value *scores =
      with_number(builder, OP_MUL, binary(builder, OP_MATMUL, queries, keys), 1 / sqrt((double)size.constant));
  scores = binary(builder, OP_ADD, scores, flattened(builder, float_operand(import, MASK)));
  Value *mixed = binary(builder, OP_MATMUL, build(builder, OP_SOFTMAX, ATTRIBUTES(.axis = 3), VALUES(scores)), values);
  return project(import, reshape(builder, mixed, INTEGERS_OF(builder, 1, 1, -1)), OUTPUT);
}

// ---- GRU

static Value *gru_bias(Import *import, int index, Value *weight) {
  Builder *builder = import->builder;
  Value *bias = optional_reals(import, index);
  return bias ? bias : expand(builder, scalar(builder, DTYPE_FLOAT32, 0), size_of(builder, weight, 0));
}

// Samsung's kernels take the input's weight first and its examples take it second, so the shapes decide if they can.
static Value *read_gru(Import *import) {
  enum { FIRST_WEIGHT = 1, SECOND_WEIGHT = 3, STATE = 5 };
  Builder *builder = import->builder;
  Value *x = float_operand(import, 0);
  require_rank(import->arena, &x->type, 3, "the input");
  require_size(x->type.dims[1], dim_of(1), "the batch");
  require(!option(import, "return_sequences"), "it asks for every state, but its kernels give only the last");
  const Type *first = &operand(import, FIRST_WEIGHT)->type;
  require_rank(import->arena, first, 2, "a weight");
  int on_input = dim_conflict(first->dims[1], x->type.dims[2]) ? SECOND_WEIGHT : FIRST_WEIGHT;
  int on_state = FIRST_WEIGHT + SECOND_WEIGHT - on_input;

  Value *operands[RECURRENT_HIDDEN + 1] = {x, float_operand(import, on_input)};
  operands[RECURRENT_R] = float_operand(import, on_state);
  Value *bias = gru_bias(import, on_input + 1, operands[RECURRENT_W]);
  operands[RECURRENT_BIAS] = concat(builder, VALUES(bias, gru_bias(import, on_state + 1, operands[RECURRENT_R])), 0);
  for (int i = RECURRENT_W; i <= RECURRENT_BIAS; i++) operands[i] = unsqueeze(builder, operands[i], AXES(0));
  operands[RECURRENT_HIDDEN] = reshape(builder, float_operand(import, STATE), INTEGERS_OF(builder, 1, 1, -1));
  Value *results = build(builder, OP_GRU, ATTRIBUTES(.resets_after = true), (Values){operands, COUNT_OF(operands)});
  return stored_as_declared(import, results->members.at[1]);
}

// ---- RUN_MODEL

// No model is called from a called one, so there is no end to guard against.
static const Entry *called_entry(Import *import) {
  Reader *reader = import->subgraph->reader;
  const char *location = get_text(import->arena, import->options, TFL_RUN_MODEL_OPTIONS__LOCATION);
  const char *signature = get_text(import->arena, import->options, TFL_RUN_MODEL_OPTIONS__SIGNATURE);
  Slice key = slice_of_text(format_text(import->arena, "%s\n%s", location, signature));
  const Entry *entry = map_get(&reader->called_models, key);
  if (entry) return entry;
  require(!reader->source->is_called, "a model that another one runs cannot run a third");
  Source source = source_of_bytes(import->arena, path_beside(import->arena, reader->source->path, location),
                                  side_file(reader->source, location));
  source.side_files->are_all = reader->source->side_files->are_all;
  source.signature = *signature ? signature : NULL;
  source.is_called = true;
  entry = read_model(import->arena, &source)->entries.at;
  map_put(&reader->called_models, key, entry);
  return entry;
}

// The called model becomes part of this one.
static Value *read_run_model(Import *import) {
  const Entry *entry = called_entry(import);
  require_supported(!entry->states.count, "the model that it runs keeps state between calls, which is not supported");
  Values arguments = all_operands(import);
  require(arguments.count == entry->graph->inputs.count, "it passes %d inputs to a model that takes %d",
          arguments.count, entry->graph->inputs.count);
  for (int i = 0; i < arguments.count; i++) {
    const Type *wanted = &entry->graph->inputs.at[i]->type;
    const Type *given = &arguments.at[i]->type;
    require(wanted->dtype == given->dtype && shapes_compatible(wanted, given), "it passes %s to a model that takes %s",
            type_text(import->arena, given), type_text(import->arena, wanted));
    arguments.at[i] = retype(import->builder, arguments.at[i], wanted->quantization);
  }
  require_no_opaque_nodes(import->arena, entry->graph);
  Values results = build_graph(import->builder, entry->graph, arguments);
  for (int i = 0; i < results.count && i < output_count(import); i++) {
    if (get_int_at(import->message, TFL_OPERATOR__OUTPUTS, i) == ABSENT_TENSOR) results.at[i] = NULL;
  }
  require(results.count && (results.count > 1 || results.at[0]), "it has no result");
  return build_tuple(import->builder, results);
}

// ---- TensorFlow's operators that ONE keeps as custom ones, with their attributes as options

static Value *read_custom_sum(Import *import) {
  Value *first = operand(import, 0);
  return binary(import->builder, OP_ADD, first, operand(import, 1));
}

static Value *read_custom_product(Import *import) {
  Flex options = flex_root(import->source->custom_options);
  bool is_batched = !text_equals(import->row->custom_name, "MatMul");
  Attributes attributes = {.transpose_a = flex_int(flex_get(options, is_batched ? "adj_x" : "transpose_a"), false),
                           .transpose_b = flex_int(flex_get(options, is_batched ? "adj_y" : "transpose_b"), false)};
  require(operand_count(import) == 2, "it does not have two inputs");
  return build(import->builder, OP_MATMUL, &attributes, all_operands(import));
}

const BuiltinReader circle_readers[] = {
    {BUILTIN(INSTANCE_NORM), read_instance_norm, .options = TFL_INSTANCE_NORM_OPTIONS},
    {BUILTIN(RMS_NORM), read_rms_norm, .options = TFL_RMS_NORM_OPTIONS},
    {BUILTIN(ROPE), read_rope, .options = TFL_RO_PE_OPTIONS},
    {BUILTIN(ATTENTION), read_attention, .is_never_composite = true},
    {BUILTIN(GRU), read_gru, .options = TFL_GRU_OPTIONS, .is_composite = true},
    {BUILTIN(RUN_MODEL), read_run_model, .options = TFL_RUN_MODEL_OPTIONS, .is_never_composite = true},
    {BUILTIN(CUSTOM), read_custom_sum, .custom_name = "AddV2"},
    {BUILTIN(CUSTOM), read_custom_product, .custom_name = "MatMul"},
    {BUILTIN(CUSTOM), read_custom_product, .custom_name = "BatchMatMulV2"},
    {0},
};
