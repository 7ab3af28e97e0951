// From a Model message to entry points: metadata, functions, and the stages of pipelines.
#include "formats/coreml/stages.h"
#include "wire/protobuf.h"

enum { NEWEST_VERSION = 10 };

static void read_stage(Stage *stage);

int body_field(const Message *message) {
  return chosen_field(message, CML_MODEL__PIPELINE_CLASSIFIER, CML_MODEL__SERIALIZED_MODEL);
}

static void list_stage_features(Stage *stage) {
  Arena *arena = stage->builder->arena;
  require(stage->signature, "a model has no description: the file is truncated or damaged");
  SignatureFields fields = signature_fields(stage->signature);
  stage->inputs = list_features(arena, stage->signature, fields.input);
  stage->outputs = list_features(arena, stage->signature, fields.output);
  stage->states = list_features(arena, stage->signature, fields.state);
}

// ---- Pipelines

static void read_pipeline(Stage *stage, const Message *pipeline) {
  Arena *arena = stage->builder->arena;
  if (pipeline->type != CML_PIPELINE) pipeline = get_message(pipeline, pipeline->type + 1); // its only field
  Map scope = {.arena = arena};
  for (int i = 0; i < stage->inputs.count; i++)
    map_put(&scope, slice_of_text(stage->inputs.at[i].name), stage->inputs.at[i].value);
  for (int i = 0; i < field_count(pipeline, CML_PIPELINE__MODELS); i++) {
    Stage inner = *stage;
    inner.message = get_message_at(pipeline, CML_PIPELINE__MODELS, i);
    inner.signature = get_message(inner.message, CML_MODEL__DESCRIPTION);
    inner.scope = &scope;
    list_stage_features(&inner);
    require_supported(!inner.states.count, "stage %d of the pipeline has states, which is not supported", i);
    for (Feature *input = inner.inputs.at; input < inner.inputs.at + inner.inputs.count; input++) {
      input->value = map_get(&scope, slice_of_text(input->name));
      require(input->value, "stage %d of the pipeline takes '%s', which nothing before it gives", i, input->name);
      input->value = as_declared(stage->builder, input);
    }
    read_stage(&inner);
    for (int j = 0; j < inner.outputs.count; j++)
      map_put(&scope, slice_of_text(inner.outputs.at[j].name), inner.outputs.at[j].value);
  }
  for (Feature *output = stage->outputs.at; output < stage->outputs.at + stage->outputs.count; output++)
    output->value = map_get(&scope, slice_of_text(output->name));
}

// ---- Stages

// These read the nodes that they consist of. Every other stage is one node.
static const StageReader graph_readers[] = {
    {CML_MODEL__PIPELINE, read_pipeline},
    {CML_MODEL__PIPELINE_CLASSIFIER, read_pipeline},
    {CML_MODEL__PIPELINE_REGRESSOR, read_pipeline},
    {CML_MODEL__ML_PROGRAM, read_program},
    {CML_MODEL__NEURAL_NETWORK, read_network},
    {CML_MODEL__NEURAL_NETWORK_CLASSIFIER, read_network},
    {CML_MODEL__NEURAL_NETWORK_REGRESSOR, read_network},
    {0},
};

static const StageReader *find_reader(const StageReader *rows, int field) {
  while (rows->field && rows->field != field) rows++;
  return rows->field ? rows : NULL;
}

static const StageReader *find_node_reader(int field) {
  const StageReader *row = find_reader(coreml_preparation_readers, field);
  return row ? row : find_reader(coreml_predictor_readers, field);
}

const char *stage_gap(int field) {
  if (find_reader(graph_readers, field) || find_node_reader(field)) return NULL;
  switch (field) {
  case CML_MODEL__VISION_FEATURE_PRINT:
  case CML_MODEL__AUDIO_FEATURE_PRINT:
  case CML_MODEL__SOUND_ANALYSIS_PREPROCESSING:
    return "its weights are part of Apple's operating system, not of the file";
  case CML_MODEL__TEXT_CLASSIFIER:
  case CML_MODEL__WORD_TAGGER:
  case CML_MODEL__GAZETTEER:
  case CML_MODEL__WORD_EMBEDDING:
  case CML_MODEL__SERIALIZED_MODEL: return "its data is in a private format that only Apple's operating system reads";
  case CML_MODEL__CUSTOM_MODEL: return "its code is part of the application, not of the file";
  case CML_MODEL__LINKED_MODEL: return "it only names a compiled model, which is another file";
  default: return "this kind of model is not supported";
  }
}

static Value *read_node(void *context) {
  Stage *stage = context;
  int field = body_field(stage->message);
  find_node_reader(field)->read(stage, get_message(stage->message, field));
  Values outputs = values_new(stage->builder->arena, stage->outputs.count);
  for (int i = 0; i < outputs.count; i++) outputs.at[i] = as_declared(stage->builder, &stage->outputs.at[i]);
  return build_tuple(stage->builder, outputs);
}

static void read_as_node(Stage *stage, int field) {
  const char *kind = coreml_schema[field].name;
  count_operator(stage->model, stage->operator_index, kind);
  Values inputs = values_new(stage->builder->arena, stage->inputs.count);
  for (int i = 0; i < inputs.count; i++) inputs.at[i] = stage->inputs.at[i].value;
  Origin origin = {stage->outputs.at[0].name, kind, stage_gap(field), stage->message, stage_gap(field) != NULL};
  Values outputs = read_or_give_up(stage->builder, origin, inputs, stage->outputs.count, read_node, stage);
  for (int i = 0; i < stage->outputs.count; i++) stage->outputs.at[i].value = outputs.at[i];
}

// An 8-bit image cannot hold more.
static Value *within_pixels(Builder *builder, const Feature *output) {
  const Message *image = get_message(output->type, CML_FEATURE_TYPE__IMAGE_TYPE);
  bool has_bytes = image && get_int(image, CML_IMAGE_FEATURE_TYPE__COLOR_SPACE) !=
                                CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__GRAYSCALE_FLOAT16;
  return has_bytes ? clip(builder, output->value, 0, UINT8_MAX) : output->value;
}

static void read_stage(Stage *stage) {
  Builder *builder = stage->builder;
  int field = body_field(stage->message);
  require(field, "the model has no body of a known kind: the file is truncated, or too new");
  require(stage->outputs.count, "the model has no outputs");
  const StageReader *reader = find_reader(graph_readers, field);
  if (reader) reader->read(stage, get_message(stage->message, field));
  if (!reader) read_as_node(stage, field);
  for (Feature *output = stage->outputs.at; output < stage->outputs.at + stage->outputs.count; output++) {
    builder->origin = arena_copy(builder->arena, &(Origin){output->name, "output"}, sizeof(Origin));
    output->value = as_declared(builder, output);
    output->value = within_pixels(builder, output);
    if (!output->value->name) output->value->name = output->name;
  }
  for (int i = 0; i < stage->states.count; i++) stage->states.at[i].value = as_declared(builder, &stage->states.at[i]);
}

// ---- Entry points

// Under the rank-5 mapping, the user may ask for more axes than an array declares.
static Type input_type_of(const Stage *stage, const Feature *input) {
  Arena *arena = stage->builder->arena;
  Type declared = feature_type(arena, input);
  require(declared.rank != UNRANKED, "the input '%s' has no shape", input->name);
  const Tensor *wanted = map_get(&stage->source->input_shapes, slice_of_text(input->name));
  if (!wanted && stage->inputs.count == 1) wanted = map_get(&stage->source->input_shapes, slice_of_text(""));
  if (!wanted || wanted->rank <= declared.rank || !field_present(input->type, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE) ||
      !has_hidden_axes(get_message(stage->message, body_field(stage->message))))
    return declared;
  bool has_pixel_axes = declared.rank == 1 && wanted->rank > 3;
  Type opened = {declared.dtype};
  while (opened.rank < wanted->rank - (has_pixel_axes ? 3 : declared.rank)) type_append(&opened, dim_unknown(arena));
  for (int axis = 0; axis < declared.rank; axis++) type_append(&opened, declared.dims[axis]);
  while (opened.rank < wanted->rank) type_append(&opened, dim_of(1));
  return opened;
}

static void add_notes(Arena *arena, Entry *entry, const Message *signature, int field) {
  for (int i = 0; i < field_count(signature, field); i++) {
    PortNote note =
        declared_note(arena, get_message_at(signature, field, i), field == signature_fields(signature).input);
    bool says_something = note.description || note.picture || note.shapes.count || note.fallback;
    if (says_something && !entry_note(entry, note.name)) put_note(arena, entry, note);
  }
}

static Map listed_names(Arena *arena, const char *listed) {
  Map names = {.arena = arena};
  for (const char *name = listed; *name; name += strspn(name, " ")) {
    size_t size = strcspn(name, " ");
    map_put(&names, (Slice){name, size}, name);
    name += size;
  }
  return names;
}

// The last inputs and outputs are states if the metadata says so. Core ML's own states follow them.
static void add_states(Stage *stage, const char *listed) {
  Arena *arena = stage->builder->arena;
  int first = stage->inputs.count;
  Map names = listed_names(arena, listed);
  while (first && map_get(&names, slice_of_text(stage->inputs.at[first - 1].name))) first--;
  require(stage->inputs.count - first < stage->outputs.count,
          "the metadata '" COREML_STATES_KEY "' does not fit the outputs");
  for (const Feature *input = stage->inputs.at + first; input < stage->inputs.at + stage->inputs.count; input++) {
    const PortNote *note = entry_note(stage->entry, input->name);
    require(note && note->fallback && type_is_static(&input->value->type), "the state '%s' has no initial value",
            input->name);
    APPEND(arena, stage->entry->states, (State){input->name, note->fallback});
  }
  Builder *folder = folding_builder(arena);
  for (const Feature *state = stage->states.at; state < stage->states.at + stage->states.count; state++) {
    require(type_is_static(&state->value->type), "the state '%s' has no fixed shape", state->name);
    Value *zeros = expand(folder, scalar_like(folder, state->value, 0), shape_of(folder, state->value));
    APPEND(arena, stage->entry->states, (State){state->name, zeros});
  }
}

static Values values_of(Arena *arena, Features features, Features states) {
  Values values = values_new(arena, features.count + states.count);
  for (int i = 0; i < values.count; i++)
    values.at[i] = (i < features.count ? features.at[i] : states.at[i - features.count]).value;
  return values;
}

static void read_entry(Arena *arena, Stage stage, const char *name, const char *listed_states) {
  Entry entry = {.name = name};
  Pass pass = {.arena = arena, .file_nodes = &entry.file_nodes};
  stage.builder = builder_new(&pass);
  stage.entry = &entry;
  list_stage_features(&stage);
  for (Feature *input = stage.inputs.at; input < stage.inputs.at + stage.inputs.count; input++)
    input->value = new_model_input(arena, stage.source, input->name, input_type_of(&stage, input));
  for (Feature *state = stage.states.at; state < stage.states.at + stage.states.count; state++)
    state->value = new_model_input(arena, stage.source, state->name, input_type_of(&stage, state));
  add_notes(arena, &entry, stage.signature, signature_fields(stage.signature).input);
  add_notes(arena, &entry, stage.signature, signature_fields(stage.signature).output);
  add_states(&stage, listed_states);
  Values inputs = values_of(arena, stage.inputs, stage.states);
  read_stage(&stage);
  Values outputs = values_of(arena, stage.outputs, stage.states);
  for (int i = 0; i < outputs.count - entry.states.count; i++)
    APPEND(arena, entry.output_names, stage.outputs.at[i].name);
  entry.graph = graph_finish(arena, inputs, outputs);
  APPEND(arena, stage.model->entries, entry);
}

// ---- The model

// Returns the list of states.
static const char *read_metadata(Arena *arena, const Message *metadata, Model *model) {
  static const char *const keys[] = {COREML_VERSION_KEY, AUTHOR_KEY, LICENSE_KEY};
  const char *states = "";
  model->description = get_text(arena, metadata, CML_METADATA__SHORT_DESCRIPTION);
  for (int i = 0; i < COUNT_OF(keys); i++) {
    Property property = {keys[i], get_bytes(metadata, CML_METADATA__VERSION_STRING + i)};
    if (property.value.size) APPEND(arena, model->properties, property);
  }
  for (int i = 0; i < field_count(metadata, CML_METADATA__USER_DEFINED); i++) {
    const Message *pair = get_message_at(metadata, CML_METADATA__USER_DEFINED, i);
    Property property = {get_text(arena, pair, CML_METADATA_USER_DEFINED_ENTRY__KEY),
                         get_bytes(pair, CML_METADATA_USER_DEFINED_ENTRY__VALUE)};
    if (text_equals(property.key, COREML_STATES_KEY)) {
      states = slice_to_text(arena, property.value);
    } else if (text_equals(property.key, COREML_LABELS_KEY)) {
      model->labels = slice_to_text(arena, property.value);
    } else {
      APPEND(arena, model->properties, property);
    }
  }
  return states;
}

void coreml_read(Arena *arena, const Source *source, Model *model) {
  const Message *file = protobuf_read(arena, coreml_schema, CML_MODEL, coreml_model_bytes(arena, source));
  const Message *description = get_message(file, CML_MODEL__DESCRIPTION);
  int64_t version = get_int(file, CML_MODEL__SPECIFICATION_VERSION);
  require(version >= 1 && version <= NEWEST_VERSION, "the model has specification version %lld; the newest known is %d",
          (long long)version, NEWEST_VERSION);
  model->native = file;
  const char *states = read_metadata(arena, get_message(description, CML_MODEL_DESCRIPTION__METADATA), model);
  Stage stage = {NULL, source, model, &(Map){.arena = arena}, file, description, "main"};
  int count = field_count(description, CML_MODEL_DESCRIPTION__FUNCTIONS);
  if (!count)
    read_entry(arena, stage, source->signature && text_equals(source->signature, "main") ? "main" : "serving_default",
               states);
  const char *first = source->signature ? source->signature
                                        : get_text(arena, description, CML_MODEL_DESCRIPTION__DEFAULT_FUNCTION_NAME);
  for (int is_other = 0; is_other < 2 && !(source->skips_others && model->entries.count); is_other++) {
    for (int i = 0; i < count; i++) {
      stage.signature = get_message_at(description, CML_MODEL_DESCRIPTION__FUNCTIONS, i);
      stage.function = get_text(arena, stage.signature, CML_FUNCTION_DESCRIPTION__NAME);
      if (text_equals(stage.function, first) != is_other) read_entry(arena, stage, stage.function, states);
    }
  }
}
