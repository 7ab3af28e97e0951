// The types of inputs and outputs.
#include "base/numbers.h"
#include "formats/coreml/stages.h"

static const struct {
  DType dtype;
  int data_type;
} array_types[] = {{DTYPE_FLOAT32, CML_ARRAY_FEATURE_TYPE_ARRAY_DATA_TYPE__FLOAT32},
                   {DTYPE_FLOAT64, CML_ARRAY_FEATURE_TYPE_ARRAY_DATA_TYPE__DOUBLE},
                   {DTYPE_FLOAT16, CML_ARRAY_FEATURE_TYPE_ARRAY_DATA_TYPE__FLOAT16},
                   {DTYPE_INT32, CML_ARRAY_FEATURE_TYPE_ARRAY_DATA_TYPE__INT32},
                   {DTYPE_INT8, CML_ARRAY_FEATURE_TYPE_ARRAY_DATA_TYPE__INT8}};

DType array_dtype(int64_t data_type) {
  for (int i = 0; i < COUNT_OF(array_types); i++) {
    if (array_types[i].data_type == data_type) return array_types[i].dtype;
  }
  return DTYPE_UNKNOWN;
}

int array_data_type(DType dtype) {
  for (int i = 0; i < COUNT_OF(array_types); i++) {
    if (array_types[i].dtype == dtype) return array_types[i].data_type;
  }
  return 0;
}

Value *decoded_weight(Arena *arena, const Value *weight) {
  return weight->is_constant ? (Value *)weight
                             : build_like(folding_builder(arena), weight->producer, weight->producer->inputs);
}

int chosen_field(const Message *message, int first, int last) {
  int chosen = 0;
  for (int field = first - 1; message && (field = next_field(message, field)) && field <= last;) {
    if (!field_present(message, field)) continue;
    require(!chosen, "a %s has both '%s' and '%s'", coreml_schema[message->type].name, coreml_schema[chosen].name,
            coreml_schema[field].name);
    chosen = field;
  }
  return chosen;
}

SignatureFields signature_fields(const Message *signature) {
  if (signature->type == CML_FUNCTION_DESCRIPTION) {
    return (SignatureFields){CML_FUNCTION_DESCRIPTION__INPUT, CML_FUNCTION_DESCRIPTION__OUTPUT,
                             CML_FUNCTION_DESCRIPTION__STATE, CML_FUNCTION_DESCRIPTION__PREDICTED_FEATURE_NAME,
                             CML_FUNCTION_DESCRIPTION__PREDICTED_PROBABILITIES_NAME};
  }
  return (SignatureFields){CML_MODEL_DESCRIPTION__INPUT, CML_MODEL_DESCRIPTION__OUTPUT, CML_MODEL_DESCRIPTION__STATE,
                           CML_MODEL_DESCRIPTION__PREDICTED_FEATURE_NAME,
                           CML_MODEL_DESCRIPTION__PREDICTED_PROBABILITIES_NAME};
}

Features list_features(Arena *arena, const Message *signature, int field) {
  Features features = {0};
  Map names = {.arena = arena};
  for (int i = 0; i < field_count(signature, field); i++) {
    const Message *description = get_message_at(signature, field, i);
    Feature feature = {get_text(arena, description, CML_FEATURE_DESCRIPTION__NAME),
                       get_message(description, CML_FEATURE_DESCRIPTION__TYPE)};
    require(!map_get(&names, slice_of_text(feature.name)), "two %ss are called '%s'", coreml_schema[field].name,
            feature.name);
    map_put(&names, slice_of_text(feature.name), description);
    APPEND(arena, features, feature);
  }
  return features;
}

// ---- Shapes

static const Message *array_of(const Message *type) {
  const Message *state = get_message(type, CML_FEATURE_TYPE__STATE_TYPE);
  return state ? get_message(state, CML_STATE_FEATURE_TYPE__ARRAY_TYPE)
               : get_message(type, CML_FEATURE_TYPE__MULTI_ARRAY_TYPE);
}

static PictureKind picture_kind(const Message *image) {
  switch (get_int(image, CML_IMAGE_FEATURE_TYPE__COLOR_SPACE)) {
  case CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__RGB: return PICTURE_RGB;
  case CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__BGR: return PICTURE_BGR;
  case CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__GRAYSCALE:
  case CML_IMAGE_FEATURE_TYPE_COLOR_SPACE__GRAYSCALE_FLOAT16: return PICTURE_GRAY;
  default: fail("an image has no known colour space");
  }
}

static void append_range(ShapeRange *shape, int64_t low, int64_t high) {
  require(low >= 0 && (high < 0 || high >= low), "a size is negative, or its range is empty");
  int axis = checked_rank(shape->rank + 1) - 1;
  shape->low[axis] = low;
  shape->high[axis] = high;
  shape->rank++;
}

static void append_size_range(ShapeRange *shape, const Message *range) {
  append_range(shape, get_int(range, CML_SIZE_RANGE__LOWER_BOUND), get_int(range, CML_SIZE_RANGE__UPPER_BOUND));
}

static ShapeRange listed_shape(const Message *message, int field) {
  ShapeRange shape = {0};
  for (int i = 0; i < field_count(message, field); i++)
    append_range(&shape, get_int_at(message, field, i), get_int_at(message, field, i));
  return shape;
}

// A shape of another rank than the default's is left out.
static void add_shape(Arena *arena, PortNote *note, ShapeRange shape) {
  const ShapeRange *first = note->shapes.at;
  size_t size = (size_t)shape.rank * sizeof *shape.low;
  if (!shape.rank || (first && first->rank != shape.rank)) return;
  if (first && memcmp(first->low, shape.low, size) == 0 && memcmp(first->high, shape.high, size) == 0) return;
  APPEND(arena, note->shapes, shape);
}

static void add_array_shapes(Arena *arena, PortNote *note, const Message *array) {
  add_shape(arena, note, listed_shape(array, CML_ARRAY_FEATURE_TYPE__SHAPE));
  const Message *choices = get_message(array, CML_ARRAY_FEATURE_TYPE__ENUMERATED_SHAPES);
  for (int i = 0; i < field_count(choices, CML_ARRAY_FEATURE_TYPE_ENUMERATED_SHAPES__SHAPES); i++) {
    const Message *choice = get_message_at(choices, CML_ARRAY_FEATURE_TYPE_ENUMERATED_SHAPES__SHAPES, i);
    add_shape(arena, note, listed_shape(choice, CML_ARRAY_FEATURE_TYPE_SHAPE__SHAPE));
  }
  const Message *ranges = get_message(array, CML_ARRAY_FEATURE_TYPE__SHAPE_RANGE);
  ShapeRange range = {0};
  for (int i = 0; i < field_count(ranges, CML_ARRAY_FEATURE_TYPE_SHAPE_RANGE__SIZE_RANGES); i++)
    append_size_range(&range, get_message_at(ranges, CML_ARRAY_FEATURE_TYPE_SHAPE_RANGE__SIZE_RANGES, i));
  add_shape(arena, note, range);
}

static void add_image_size(Arena *arena, PortNote *note, ShapeRange planes, int64_t height, int64_t width) {
  append_range(&planes, height, height);
  append_range(&planes, width, width);
  if (height && width) add_shape(arena, note, planes);
}

static void add_image_shapes(Arena *arena, PortNote *note, const Message *image) {
  note->picture = picture_kind(image);
  int64_t channels = note->picture == PICTURE_GRAY ? 1 : 3;
  ShapeRange planes = {2, {1, channels}, {1, channels}};
  add_image_size(arena, note, planes, get_int(image, CML_IMAGE_FEATURE_TYPE__HEIGHT),
                 get_int(image, CML_IMAGE_FEATURE_TYPE__WIDTH));
  const Message *choices = get_message(image, CML_IMAGE_FEATURE_TYPE__ENUMERATED_SIZES);
  for (int i = 0; i < field_count(choices, CML_IMAGE_FEATURE_TYPE_ENUMERATED_IMAGE_SIZES__SIZES); i++) {
    const Message *size = get_message_at(choices, CML_IMAGE_FEATURE_TYPE_ENUMERATED_IMAGE_SIZES__SIZES, i);
    add_image_size(arena, note, planes, get_int(size, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE__HEIGHT),
                   get_int(size, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE__WIDTH));
  }
  const Message *ranges = get_message(image, CML_IMAGE_FEATURE_TYPE__IMAGE_SIZE_RANGE);
  if (!ranges) return;
  append_size_range(&planes, get_message(ranges, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE_RANGE__HEIGHT_RANGE));
  append_size_range(&planes, get_message(ranges, CML_IMAGE_FEATURE_TYPE_IMAGE_SIZE_RANGE__WIDTH_RANGE));
  add_shape(arena, note, planes);
}

// A note with every shape that the type allows, even if that is only one.
static PortNote allowed_shapes(Arena *arena, const Message *type) {
  PortNote note = {0};
  const Message *image = get_message(type, CML_FEATURE_TYPE__IMAGE_TYPE);
  if (image) add_image_shapes(arena, &note, image);
  if (!image) add_array_shapes(arena, &note, array_of(type));
  return note;
}

static Type covering_type(Arena *arena, DType dtype, const PortNote *note) {
  const ShapeRange *first = note->shapes.at;
  Type type = {dtype, .rank = first ? first->rank : UNRANKED};
  for (int axis = 0; axis < type.rank; axis++) {
    bool is_fixed = true;
    for (const ShapeRange *shape = first; shape < first + note->shapes.count; shape++)
      is_fixed &= shape->low[axis] == first->low[axis] && shape->high[axis] == first->low[axis];
    type.dims[axis] = is_fixed ? dim_of(first->low[axis]) : dim_unknown(arena);
  }
  return type;
}

// ---- Types

Type feature_type(Arena *arena, const Feature *feature) {
  int kind = chosen_field(feature->type, CML_FEATURE_TYPE__INT64_TYPE, CML_FEATURE_TYPE__STATE_TYPE);
  require(kind, "'%s' has no known type", feature->name);
  const Message *details = get_message(feature->type, kind);
  switch (kind) {
  case CML_FEATURE_TYPE__INT64_TYPE: return (Type){DTYPE_INT64};
  case CML_FEATURE_TYPE__DOUBLE_TYPE: return (Type){DTYPE_FLOAT64};
  case CML_FEATURE_TYPE__STRING_TYPE: return (Type){DTYPE_STRING};
  case CML_FEATURE_TYPE__SEQUENCE_TYPE: {
    DType dtype = field_present(details, CML_SEQUENCE_FEATURE_TYPE__STRING_TYPE) ? DTYPE_STRING : DTYPE_INT64;
    return (Type){dtype, .rank = 1, .dims = {dim_unknown(arena)}};
  }
  case CML_FEATURE_TYPE__DICTIONARY_TYPE: {
    Type values = {DTYPE_FLOAT64, .rank = 1, .dims = {dim_unknown(arena)}};
    DType key = field_present(details, CML_DICTIONARY_FEATURE_TYPE__STRING_KEY_TYPE) ? DTYPE_STRING : DTYPE_INT64;
    Container map = {MAP, arena_copy(arena, &values, sizeof values), key};
    return (Type){DTYPE_TENSOR, .rank = 1, .container = arena_copy(arena, &map, sizeof map), .dims = {dim_of(2)}};
  }
  default: {
    PortNote note = allowed_shapes(arena, feature->type);
    DType dtype =
        note.picture ? DTYPE_FLOAT32 : array_dtype(get_int(array_of(feature->type), CML_ARRAY_FEATURE_TYPE__DATA_TYPE));
    require(dtype, "the array '%s' has no known element type", feature->name);
    return covering_type(arena, dtype, &note);
  }
  }
}

// An array that is left out is filled with its default, which is zero unless it says otherwise.
static Value *default_array(Arena *arena, const Message *array, const ShapeRange *shape) {
  double number = (double)get_int(array, CML_ARRAY_FEATURE_TYPE__INT_DEFAULT_VALUE) +
                  get_real(array, CML_ARRAY_FEATURE_TYPE__FLOAT_DEFAULT_VALUE) +
                  get_real(array, CML_ARRAY_FEATURE_TYPE__DOUBLE_DEFAULT_VALUE);
  Builder *builder = folding_builder(arena);
  Value *element = scalar(builder, array_dtype(get_int(array, CML_ARRAY_FEATURE_TYPE__DATA_TYPE)), number);
  return expand(builder, element, integer_vector(builder, shape->rank, shape->low));
}

PortNote declared_note(Arena *arena, const Message *description, bool is_input) {
  const Message *type = get_message(description, CML_FEATURE_DESCRIPTION__TYPE);
  PortNote note = allowed_shapes(arena, type);
  note.name = get_text(arena, description, CML_FEATURE_DESCRIPTION__NAME);
  if (get_bytes(description, CML_FEATURE_DESCRIPTION__SHORT_DESCRIPTION).size)
    note.description = get_text(arena, description, CML_FEATURE_DESCRIPTION__SHORT_DESCRIPTION);
  if (is_input && get_int(type, CML_FEATURE_TYPE__IS_OPTIONAL) && array_of(type) && note.shapes.count)
    note.fallback = default_array(arena, array_of(type), note.shapes.at);
  Type covering = covering_type(arena, DTYPE_FLOAT32, &note);
  if (type_is_static(&covering)) note.shapes.count = 0;
  return note;
}

// Drops axes of size 1 as the rank-5 mapping adds them: the sequence and the batch first, and then from the back.
static Value *toward_rank(Builder *builder, Value *x, int rank) {
  while (x->type.rank > rank) {
    int last = x->type.rank - 1;
    bool drops_first = dim_is(x->type.dims[0], 1) && (last > 2 || !dim_is(x->type.dims[last], 1));
    if (!drops_first && (last > 2 || !dim_is(x->type.dims[last], 1))) return NULL;
    x = squeeze(builder, x, AXES((int8_t)(drops_first ? 0 : last)));
  }
  return x;
}

// Declared shapes are often stale, or only the default of a flexible model, so they never change a size.
static Value *in_declared_shape(Builder *builder, Value *x, const Type *declared) {
  if (declared->rank == 0) return as_scalar(builder, x);
  if (declared->rank == UNRANKED || x->type.rank == UNRANKED || shapes_compatible(&x->type, declared)) return x;
  if (type_is_static(declared) && type_is_static(&x->type))
    return type_count(declared) == type_count(&x->type) ? reshape_to(builder, x, declared, false) : x;
  Value *lower = toward_rank(builder, x, declared->rank);
  return lower ? lower : x;
}

Value *as_declared(Builder *builder, const Feature *feature) {
  Arena *arena = builder->arena;
  Value *x = feature->value;
  require(x, "nothing computes '%s'", feature->name);
  Type declared = feature_type(arena, feature);
  if (declared.container && !x->type.container) declared = *declared.container->element; // its values, in order
  if (x->type.dtype == DTYPE_UNKNOWN) {
    if (!x->uses) x->type = declared;
    return x;
  }
  require(!x->type.container == !declared.container &&
              (x->type.dtype == DTYPE_STRING) == (declared.dtype == DTYPE_STRING),
          "'%s' is declared as %s, but is %s", feature->name, type_text(arena, &declared), type_text(arena, &x->type));
  if (declared.container) return x;
  if (field_present(feature->type, CML_FEATURE_TYPE__IMAGE_TYPE)) {
    Value *planes = toward_rank(builder, raise_rank(builder, x, rank_of(x) < 4 ? 4 : rank_of(x)), 4);
    require(planes, "the image '%s' is %s", feature->name, type_text(arena, &x->type));
    return cast(builder, planes, DTYPE_FLOAT32);
  }
  return cast(builder, in_declared_shape(builder, x, &declared), declared.dtype);
}
