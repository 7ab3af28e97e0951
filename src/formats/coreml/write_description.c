// A model's interface, as a ModelDescription.
#include <ctype.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "formats/coreml/profiles.h"
#include "formats/coreml/stages.h"

// ---- What Core ML can have

const char *coreml_legal_name(Arena *arena, const char *name) {
  static const char *const keywords[] = {"any",   "bool",  "program", "func",  "tensor", "list",   "dict",   "tuple",
                                         "true",  "false", "string",  "bf16",  "fp16",   "fp32",   "fp64",   "int8",
                                         "int16", "int32", "int64",   "uint8", "uint16", "uint32", "uint64", "state"};
  static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  char *legal = format_text(arena, !*name || isdigit((unsigned char)*name) ? "var_%s" : "%s", name);
  for (char *at = legal; *(at += strspn(at, allowed));) *at = '_';
  for (int i = 0; i < COUNT_OF(keywords); i++) {
    if (text_equals(legal, keywords[i])) return format_text(arena, "%s_", legal);
  }
  return text_equals(legal, name) ? name : legal;
}

Type coreml_port_type(const Type *own) {
  Type type = *own;
  if (!dtype_in(type.dtype, PLAIN_TYPES | SMALL_INTEGERS | SMALL_FLOATS)) return type;
  type.quantization = NULL;
  if (dtype_in(type.dtype, INTEGERS | SMALL_INTEGERS | BOOLEANS)) type.dtype = DTYPE_INT32;
  if (!array_data_type(type.dtype)) type.dtype = DTYPE_FLOAT32;
  if (type.rank == 0) type_append(&type, dim_of(1));
  return type;
}

void raise_version(Message *file, int version) {
  if (get_int(file, CML_MODEL__SPECIFICATION_VERSION) < version)
    put_int(file, CML_MODEL__SPECIFICATION_VERSION, version);
}

void put_valid_text(Message *message, int field, Slice text) {
  put_bytes(message, field, valid_utf8(message->arena, text));
}

// ---- Shapes

// What a port may be: a default, and the bounds of each size.
typedef struct {
  ShapeRange usual, bounds;
  const PortNote *choices; // if it is one of this note's shapes
  bool is_flexible;
} Sizes;

static bool is_one_shape(const ShapeRange *shape) {
  return memcmp(shape->low, shape->high, (size_t)shape->rank * sizeof *shape->low) == 0;
}

static bool note_fits(const PortNote *note, const Type *type) {
  return note && note->shapes.count && note->shapes.at[0].rank == type->rank;
}

static Sizes allowed_sizes(const Type *type, const PortNote *note) {
  Sizes sizes = {{type->rank}, {type->rank}, .is_flexible = !type_is_static(type)};
  int count = note_fits(note, type) && sizes.is_flexible ? note->shapes.count : 0;
  sizes.choices = count > 1 ? note : NULL;
  for (int i = 0; i < count; i++) {
    if (!is_one_shape(&note->shapes.at[i])) sizes.choices = NULL;
  }
  for (int axis = 0; axis < type->rank; axis++) {
    int64_t low = count ? note->shapes.at[count - 1].low[axis] : 1;
    int64_t high = count ? note->shapes.at[count - 1].high[axis] : -1;
    int64_t usual = count ? max64(note->shapes.at[0].low[axis], 1) : 1;
    if (dim_is_known(type->dims[axis])) low = high = usual = type->dims[axis].constant;
    sizes.usual.low[axis] = usual;
    sizes.bounds.low[axis] = low;
    sizes.bounds.high[axis] = high;
  }
  return sizes;
}

static void put_range(Message *message, int field, const ShapeRange *bounds, int axis) {
  Message *range = put_new_message(message, field);
  put_int(range, CML_SIZE_RANGE__LOWER_BOUND, bounds->low[axis]);
  put_int(range, CML_SIZE_RANGE__UPPER_BOUND, bounds->high[axis]);
}

static void put_array_sizes(Message *array, const Type *type, const Sizes *sizes) {
  for (int axis = 0; axis < type->rank; axis++) put_int(array, CML_ARRAY_FEATURE_TYPE__SHAPE, sizes->usual.low[axis]);
  if (!sizes->is_flexible) return;
  if (!sizes->choices) {
    Message *ranges = put_new_message(array, CML_ARRAY_FEATURE_TYPE__SHAPE_RANGE);
    for (int axis = 0; axis < type->rank; axis++)
      put_range(ranges, CML_ARRAY_FEATURE_TYPE_SHAPE_RANGE__SIZE_RANGES, &sizes->bounds, axis);
    return;
  }
  Message *choices = put_new_message(array, CML_ARRAY_FEATURE_TYPE__ENUMERATED_SHAPES);
  for (int i = 0; i < sizes->choices->shapes.count; i++) {
    Message *choice = put_new_message(choices, CML_ARRAY_FEATURE_TYPE_ENUMERATED_SHAPES__SHAPES);
    for (int axis = 0; axis < type->rank; axis++) {
      Dim size = type->dims[axis];
      put_int(choice, CML_ARRAY_FEATURE_TYPE_SHAPE__SHAPE,
              dim_is_known(size) ? size.constant : sizes->choices->shapes.at[i].low[axis]);
    }
  }
}

static void put_image(Message *image, PictureKind picture, const Sizes *sizes) {
  enum { HEIGHT = 2, WIDTH };
  static const int spaces[] = {[PICTURE_GRAY] = CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__GRAYSCALE,
                               [PICTURE_RGB] = CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__RGB,
                               [PICTURE_BGR] = CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__BGR};
  put_int(image, CML_IMAGE_FEATURE_TYPE__COLOR_SPACE, spaces[picture]);
  put_int(image, CML_IMAGE_FEATURE_TYPE__HEIGHT, sizes->usual.low[HEIGHT]);
  put_int(image, CML_IMAGE_FEATURE_TYPE__WIDTH, sizes->usual.low[WIDTH]);
  if (!sizes->is_flexible) return;
  if (!sizes->choices) {
    Message *ranges = put_new_message(image, CML_IMAGE_FEATURE_TYPE__IMAGE_SIZE_RANGE);
    put_range(ranges, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE_RANGE__HEIGHT_RANGE, &sizes->bounds, HEIGHT);
    put_range(ranges, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE_RANGE__WIDTH_RANGE, &sizes->bounds, WIDTH);
    return;
  }
  Message *choices = put_new_message(image, CML_IMAGE_FEATURE_TYPE__ENUMERATED_SIZES);
  for (int i = 0; i < sizes->choices->shapes.count; i++) {
    Message *choice = put_new_message(choices, CML_IMAGE_FEATURE_TYPE_ENUMERATED_IMAGE_SIZES__SIZES);
    put_int(choice, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE__HEIGHT, sizes->choices->shapes.at[i].low[HEIGHT]);
    put_int(choice, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE__WIDTH, sizes->choices->shapes.at[i].low[WIDTH]);
  }
}

// ---- Features

typedef struct {
  Arena *arena;
  Message *file, *signature;
  SignatureFields fields;
  const Entry *entry;
  Texts *changes;
} Describer;

static bool is_picture(const PortNote *note, const Type *type) {
  return note && note->picture && type->dtype == DTYPE_FLOAT32 && type->rank == 4 && dim_is(type->dims[0], 1) &&
         dim_is(type->dims[1], note->picture == PICTURE_GRAY ? 1 : 3);
}

// Returns its FeatureType.
static Message *put_feature(const Describer *describer, int field, const char *name) {
  const PortNote *note = entry_note(describer->entry, name);
  Message *feature = put_new_message(describer->signature, field);
  put_text(feature, CML_FEATURE_DESCRIPTION__NAME, name);
  if (note && note->description)
    put_valid_text(feature, CML_FEATURE_DESCRIPTION__SHORT_DESCRIPTION, slice_of_text(note->description));
  return put_new_message(feature, CML_FEATURE_DESCRIPTION__TYPE);
}

// An output whose sizes are free declares none, since its default would have to follow from those of the inputs.
static Message *put_tensor(const Describer *describer, int field, const char *name, const Type *own) {
  Type type = coreml_port_type(own);
  bool is_output = field == describer->fields.output;
  require(array_data_type(type.dtype) && type.rank <= COREML_MAX_RANK && (type.rank != UNRANKED || is_output) &&
              (!type_is_static(&type) || type_count(&type) > 0),
          "Core ML cannot have the %s '%s' as %s: it takes arrays of numbers that have 1 to %d axes and are not empty",
          coreml_schema[field].name, name, type_text(describer->arena, own), COREML_MAX_RANK);
  const PortNote *note = entry_note(describer->entry, name);
  Sizes sizes = allowed_sizes(&type, note);
  Message *feature = put_feature(describer, field, name);
  if (sizes.is_flexible) raise_version(describer->file, FLEXIBLE_SHAPES);
  if (is_picture(note, &type)) {
    put_image(put_new_message(feature, CML_FEATURE_TYPE__IMAGE_TYPE), note->picture, &sizes);
    return feature;
  }
  Message *array =
      field == describer->fields.state
          ? put_new_message(put_new_message(feature, CML_FEATURE_TYPE__STATE_TYPE), CML_STATE_FEATURE_TYPE__ARRAY_TYPE)
          : put_new_message(feature, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE);
  put_int(array, CML_ARRAY_FEATURE_TYPE__DATA_TYPE, array_data_type(type.dtype));
  if (type.dtype == DTYPE_FLOAT16) raise_version(describer->file, HALF_ARRAYS);
  if (!is_output || !sizes.is_flexible) put_array_sizes(array, &type, &sizes);
  return feature;
}

// Core ML's default is one number for all elements. Returns whether the constant is such.
static bool make_optional(const Describer *describer, Message *feature, const Value *fallback) {
  Message *array = get_message(feature, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE);
  Tensor tensor = constant_tensor(describer->arena, fallback);
  if (!array || !tensor_count(&tensor)) return false;
  double number = tensor_real(&tensor, 0);
  for (int64_t i = 1; i < tensor_count(&tensor); i++) {
    if (tensor_real(&tensor, i) != number) return false;
  }
  DType dtype = array_dtype(get_int(array, CML_ARRAY_FEATURE_TYPE__DATA_TYPE));
  if (dtype == DTYPE_INT32) {
    put_int(array, CML_ARRAY_FEATURE_TYPE__INT_DEFAULT_VALUE, tensor_integer(&tensor, 0));
  } else {
    put_real(array,
             dtype == DTYPE_FLOAT64 ? CML_ARRAY_FEATURE_TYPE__DOUBLE_DEFAULT_VALUE
                                    : CML_ARRAY_FEATURE_TYPE__FLOAT_DEFAULT_VALUE,
             number);
  }
  put_int(feature, CML_FEATURE_TYPE__IS_OPTIONAL, true);
  raise_version(describer->file, DEFAULT_VALUES);
  return true;
}

// At least one has to be required.
static void put_inputs(const Describer *describer) {
  const Entry *entry = describer->entry;
  bool has_required = false;
  for (int i = 0; i < entry_input_count(entry); i++) {
    const PortNote *note = entry_note(entry, entry->graph->inputs.at[i]->name);
    has_required |= !note || !note->fallback;
  }
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    const PortNote *note = entry_note(entry, input->name);
    Message *feature = put_tensor(describer, describer->fields.input, input->name, &input->type);
    if (!note || !note->fallback || (has_required && make_optional(describer, feature, note->fallback))) continue;
    APPEND(describer->arena, *describer->changes,
           format_text(describer->arena, "the input '%s' is required, since Core ML cannot have its default",
                       input->name));
    has_required = true;
  }
}

static void put_outputs(const Describer *describer) {
  const Entry *entry = describer->entry;
  const Node *classification = entry_classification(entry);
  bool has_strings = classification && output_type(classification)->dtype == DTYPE_STRING;
  for (int i = 0; i < entry_output_count(entry); i++) {
    const Value *output = entry->graph->outputs.at[i];
    const char *name = entry->output_names.at[i];
    if (!classification || live_producer(output) != classification) {
      put_tensor(describer, describer->fields.output, name, &output->type);
      continue;
    }
    Message *feature = put_feature(describer, describer->fields.output, name);
    bool is_label = output == classification->outputs.at[0];
    put_text(describer->signature, is_label ? describer->fields.label_name : describer->fields.scores_name, name);
    if (is_label) {
      put_new_message(feature, has_strings ? CML_FEATURE_TYPE__STRING_TYPE : CML_FEATURE_TYPE__INT64_TYPE);
    } else {
      put_new_message(put_new_message(feature, CML_FEATURE_TYPE__DICTIONARY_TYPE),
                      has_strings ? CML_DICTIONARY_FEATURE_TYPE__STRING_KEY_TYPE
                                  : CML_DICTIONARY_FEATURE_TYPE__INT64_KEY_TYPE);
    }
  }
}

// ---- States

typedef struct {
  bool are_native;
  Map taken;     // the names of all ports
  Map names;     // from a state's own name to its legal one, which all entry points share
  Buffer listed; // for the metadata
} States;

static States plan_states(Arena *arena, const Model *model, bool may_have_states) {
  States states = {may_have_states, {.arena = arena}, {.arena = arena}, {.arena = arena}};
  for (const Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    for (int i = 0; i < entry_input_count(entry); i++)
      map_put(&states.taken, slice_of_text(entry->graph->inputs.at[i]->name), entry);
    for (int i = 0; i < entry_output_count(entry); i++)
      map_put(&states.taken, slice_of_text(entry->output_names.at[i]), entry);
    for (int i = 0; i < entry->states.count; i++) {
      const Value *initial = entry->states.at[i].initial;
      states.are_native &=
          initial->type.dtype == DTYPE_FLOAT16 && initial->type.rank > 0 && constant_is_all(arena, initial, 0);
    }
  }
  return states;
}

static const char *state_name(Arena *arena, States *states, const char *own) {
  const char *name = map_get(&states->names, slice_of_text(own));
  if (name) return name;
  name = map_claim_name(&states->taken, coreml_legal_name(arena, own));
  map_put(&states->names, slice_of_text(own), name);
  if (!states->are_native) buffer_print(&states->listed, "%s%s", states->listed.size ? " " : "", name);
  return name;
}

static void put_states(const Describer *describer, States *states) {
  Arena *arena = describer->arena;
  for (int i = 0; i < describer->entry->states.count; i++) {
    const State *state = &describer->entry->states.at[i];
    const Type *type = &state->initial->type;
    const char *name = state_name(arena, states, state->name);
    if (states->are_native) {
      put_tensor(describer, describer->fields.state, name, type);
      raise_version(describer->file, STATES_AND_FUNCTIONS);
      continue;
    }
    require(make_optional(describer, put_tensor(describer, describer->fields.input, name, type), state->initial),
            "Core ML cannot have the state '%s': the elements of its initial value differ", state->name);
    const char *next = map_claim_name(&states->taken, format_text(arena, "%s_next", name));
    put_tensor(describer, describer->fields.output, next, type);
    APPEND(
        arena, *describer->changes,
        format_text(arena, "the state '%s' is the optional input '%s' and the output '%s'", state->name, name, next));
  }
}

// ---- The description

static void put_property(Message *metadata, const char *key, Slice value) {
  static const char *const keys[] = {COREML_VERSION_KEY, AUTHOR_KEY, LICENSE_KEY};
  for (int i = 0; i < COUNT_OF(keys); i++) {
    if (!text_equals(key, keys[i])) continue;
    put_valid_text(metadata, CML_METADATA__VERSION_STRING + i, value);
    return;
  }
  Message *pair = put_new_message(metadata, CML_METADATA__USER_DEFINED);
  put_valid_text(pair, CML_METADATA_USER_DEFINED_ENTRY__KEY, slice_of_text(key));
  put_valid_text(pair, CML_METADATA_USER_DEFINED_ENTRY__VALUE, value);
}

static void put_metadata(Message *metadata, const Model *model, const Buffer *states) {
  if (model->description) put_valid_text(metadata, CML_METADATA__SHORT_DESCRIPTION, slice_of_text(model->description));
  for (int i = 0; i < model->properties.count; i++)
    put_property(metadata, model->properties.at[i].key, model->properties.at[i].value);
  if (model->labels && !entry_classification(model->entries.at))
    put_property(metadata, COREML_LABELS_KEY, slice_of_text(model->labels));
  if (states->size) put_property(metadata, COREML_STATES_KEY, slice_of_text(states->data));
}

Message *new_coreml_model(Arena *arena, const Model *model, bool may_have_states, Texts *changes) {
  Message *file = message_new(arena, coreml_schema, CML_MODEL);
  Message *description = put_new_message(file, CML_MODEL__DESCRIPTION);
  raise_version(file, model->entries.count > 1 ? STATES_AND_FUNCTIONS : 1);
  States states = plan_states(arena, model, may_have_states);
  for (const Entry *entry = model->entries.at; entry < model->entries.at + model->entries.count; entry++) {
    Message *signature = description;
    if (model->entries.count > 1) {
      signature = put_new_message(description, CML_MODEL_DESCRIPTION__FUNCTIONS);
      put_text(signature, CML_FUNCTION_DESCRIPTION__NAME, entry->name);
      put_text(description, CML_MODEL_DESCRIPTION__DEFAULT_FUNCTION_NAME, model->entries.at[0].name);
    }
    Describer describer = {arena, file, signature, signature_fields(signature), entry, changes};
    put_inputs(&describer);
    put_outputs(&describer);
    put_states(&describer, &states);
  }
  put_metadata(put_new_message(description, CML_MODEL_DESCRIPTION__METADATA), model, &states.listed);
  return file;
}
