// Whether an attribute's value fits its definition, and how it is shown.
#include "formats/tensorflow/inspect.h"
#include "formats/tensorflow/reader.h"
#include "wire/spelling.h"

static const struct {
  const char *name, *list_name;
  int field, list_field;
} kinds[] = {
    {"string", "list(string)", TF_ATTR_VALUE__S, TF_ATTR_VALUE_LIST_VALUE__S},
    {"int", "list(int)", TF_ATTR_VALUE__I, TF_ATTR_VALUE_LIST_VALUE__I},
    {"float", "list(float)", TF_ATTR_VALUE__F, TF_ATTR_VALUE_LIST_VALUE__F},
    {"bool", "list(bool)", TF_ATTR_VALUE__B, TF_ATTR_VALUE_LIST_VALUE__B},
    {"type", "list(type)", TF_ATTR_VALUE__TYPE, TF_ATTR_VALUE_LIST_VALUE__TYPE},
    {"shape", "list(shape)", TF_ATTR_VALUE__SHAPE, TF_ATTR_VALUE_LIST_VALUE__SHAPE},
    {"tensor", "list(tensor)", TF_ATTR_VALUE__TENSOR, TF_ATTR_VALUE_LIST_VALUE__TENSOR},
    {"func", "list(func)", TF_ATTR_VALUE__FUNC, TF_ATTR_VALUE_LIST_VALUE__FUNC},
};

Items items_of(const Message *value, Slice type) {
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    if (slice_is(type, kinds[i].name)) return (Items){value, kinds[i].field};
    if (slice_is(type, kinds[i].list_name))
      return (Items){get_message(value, TF_ATTR_VALUE__LIST), kinds[i].list_field};
  }
  return (Items){0};
}

static int item_count(Items items) { return items.field ? field_count(items.owner, items.field) : 0; }
static bool holds_types(Items items) { return tf_schema[items.field].target == TF_DATA_TYPE; }

// ---- Equality

static bool messages_equal(const Message *a, const Message *b, int type);

static bool items_equal(Items a, int index, Items b, int other_index) {
  const SchemaRow *row = &tf_schema[a.field];
  if (row->kind == KIND_MESSAGE)
    return messages_equal(get_message_at(a.owner, a.field, index), get_message_at(b.owner, b.field, other_index),
                          row->target);
  if (kind_is_number(row->kind)) // by their bits, so that a NaN equals itself
    return get_int_at(a.owner, a.field, index) == get_int_at(b.owner, b.field, other_index);
  return slice_equals(get_bytes_at(a.owner, a.field, index), get_bytes_at(b.owner, b.field, other_index));
}

// A single field that is absent equals one that is zero or empty. Either message may be NULL.
static bool fields_equal(const Message *a, const Message *b, int field) {
  const SchemaRow *row = &tf_schema[field];
  if (row->repetition == ONE && row->kind == KIND_MESSAGE)
    return messages_equal(get_message(a, field), get_message(b, field), row->target);
  if (row->repetition == ONE) {
    return kind_is_number(row->kind) ? get_int(a, field) == get_int(b, field)
                                     : slice_equals(get_bytes(a, field), get_bytes(b, field));
  }
  bool is_equal = field_count(a, field) == field_count(b, field);
  for (int i = 0; is_equal && i < field_count(a, field); i++)
    is_equal = items_equal((Items){a, field}, i, (Items){b, field}, i);
  return is_equal;
}

typedef struct {
  const Message *tensors[2];
  bool are_equal;
} TensorPair;

static void compare_contents(void *context) {
  TensorPair *pair = context;
  Builder *builder = builder_new(&(Pass){.arena = pair->tensors[0]->arena});
  const Value *a = tf_read_tensor(builder, pair->tensors[0]);
  const Value *b = tf_read_tensor(builder, pair->tensors[1]);
  pair->are_equal = a->is_constant && b->is_constant && a->fingerprint == b->fingerprint;
}

// A tensor may list its elements, give their bytes, or leave out those that repeat.
static bool have_equal_contents(const Message *a, const Message *b) {
  TensorPair pair = {{a, b}};
  return a && b && fields_equal(a, b, TF_TENSOR__DTYPE) && !attempt_in(a->arena, compare_contents, &pair) &&
         pair.are_equal;
}

static bool messages_equal(const Message *a, const Message *b, int type) {
  for (int field = type + 1; a != b && field <= type + tf_schema[type].number; field++) {
    if (!fields_equal(a, b, field)) return type == TF_TENSOR && have_equal_contents(a, b);
  }
  return true;
}

bool attribute_values_equal(const Message *a, const Message *b) { return messages_equal(a, b, TF_ATTR_VALUE); }

// ---- Fit

Items allowed_items(const Message *attribute) {
  const Message *allowed = get_message(attribute, TF_OP_DEF_ATTR_DEF__ALLOWED_VALUES);
  Slice type = get_bytes(attribute, TF_OP_DEF_ATTR_DEF__TYPE);
  bool has_types = slice_is(type, "type") || slice_is(type, "list(type)");
  if (!allowed) return (Items){0};
  const Message *list = get_message(allowed, TF_ATTR_VALUE__LIST);
  return (Items){list ? list : message_new(allowed->arena, tf_schema, TF_ATTR_VALUE_LIST_VALUE),
                 has_types ? TF_ATTR_VALUE_LIST_VALUE__TYPE : TF_ATTR_VALUE_LIST_VALUE__S};
}

bool items_contain(Items items, Items other, int index) {
  for (int i = 0; i < item_count(items); i++) {
    if (items_equal(items, i, other, index)) return true;
  }
  return false;
}

const char *misfit_of_type(Arena *arena, const Message *value, Slice type) {
  const char *wanted = slice_to_text(arena, type);
  for (int i = 0; i < 2 * COUNT_OF(kinds); i++) {
    const char *name = i % 2 ? kinds[i / 2].list_name : kinds[i / 2].name;
    if (item_count(items_of(value, slice_of_text(name))) && !text_equals(name, wanted))
      return format_text(arena, "is of type %s, not %s", name, wanted);
  }
  if (field_present(value, TF_ATTR_VALUE__PLACEHOLDER)) return "is a placeholder";
  Items items = items_of(value, type);
  if (!is_list_type(type) && !item_count(items)) return format_text(arena, "has no value of type %s", wanted);
  for (int i = 0; holds_types(items) && i < item_count(items); i++) {
    if (!tf_type_name(get_int_at(items.owner, items.field, i)))
      return format_text(arena, "has %s, which no attribute can have", item_text(arena, items, i));
  }
  return NULL;
}

static const char *items_text(Arena *arena, Items items) {
  Buffer text = {.arena = arena};
  for (int i = 0; i < item_count(items); i++) buffer_print(&text, "%s%s", i ? ", " : "", item_text(arena, items, i));
  return buffer_text(&text);
}

const char *misfit_of_value(Arena *arena, const Message *value, const Message *attribute) {
  Slice type = get_bytes(attribute, TF_OP_DEF_ATTR_DEF__TYPE);
  const char *misfit = misfit_of_type(arena, value, type);
  if (misfit) return misfit;
  Items items = items_of(value, type);
  long long minimum = get_int(attribute, TF_OP_DEF_ATTR_DEF__MINIMUM);
  long long size = is_list_type(type) ? item_count(items) : get_int(value, TF_ATTR_VALUE__I);
  if (get_int(attribute, TF_OP_DEF_ATTR_DEF__HAS_MINIMUM) && size < minimum)
    return format_text(arena, "%s %lld, below the minimum of %lld", is_list_type(type) ? "has length" : "is", size,
                       minimum);

  Items allowed = allowed_items(attribute);
  if (allowed.owner && tf_schema[allowed.field].kind != tf_schema[items.field].kind)
    return "is of a type that cannot have allowed values";
  for (int i = 0; allowed.owner && i < item_count(items); i++) {
    if (!items_contain(allowed, items, i))
      return format_text(arena, "has %s, which is not among the allowed values: %s", item_text(arena, items, i),
                         items_text(arena, allowed));
  }
  return NULL;
}

// ---- Text

const char *data_type_text(Arena *arena, int64_t code) {
  const char *name = tf_type_name(tf_base_type(code));
  if (!name) return format_text(arena, "type %lld", (long long)code);
  return tf_base_type(code) == code ? name : format_text(arena, "%s_ref", name);
}

static const char *shape_text(Arena *arena, const Message *shape) {
  if (get_int(shape, TF_TENSOR_SHAPE__UNKNOWN_RANK)) return "[...]";
  Buffer text = {.arena = arena};
  for (int axis = 0; axis < field_count(shape, TF_TENSOR_SHAPE__DIM); axis++) {
    int64_t size = get_int(get_message_at(shape, TF_TENSOR_SHAPE__DIM, axis), TF_TENSOR_SHAPE_DIM__SIZE);
    buffer_print(&text, size < 0 ? "%s?" : "%s%lld", axis ? "," : "", (long long)size);
  }
  return format_text(arena, "[%s]", buffer_text(&text));
}

const char *item_text(Arena *arena, Items items, int index) {
  const SchemaRow *row = &tf_schema[items.field];
  char room[MAX_NUMBER_TEXT];
  if (holds_types(items)) return data_type_text(arena, get_int_at(items.owner, items.field, index));
  if (kind_is_number(row->kind)) return format_text(arena, "%s", spell_number(items.owner, items.field, index, room));
  if (row->kind != KIND_MESSAGE)
    return format_text(arena, "\"%.200s\"", slice_to_text(arena, get_bytes_at(items.owner, items.field, index)));
  const Message *item = get_message_at(items.owner, items.field, index);
  if (item->type == TF_TENSOR_SHAPE) return shape_text(arena, item);
  if (item->type == TF_NAME_ATTR_LIST) return get_text(arena, item, TF_NAME_ATTR_LIST__NAME);
  return format_text(arena, "a tensor %s%s", data_type_text(arena, get_int(item, TF_TENSOR__DTYPE)),
                     shape_text(arena, get_message(item, TF_TENSOR__TENSOR_SHAPE)));
}

const char *attribute_value_text(Arena *arena, const Message *value) {
  for (int i = 0; i < COUNT_OF(kinds); i++) {
    Items list = items_of(value, slice_of_text(kinds[i].list_name));
    if (field_present(value, kinds[i].field)) return item_text(arena, (Items){value, kinds[i].field}, 0);
    if (item_count(list)) return format_text(arena, "[%s]", items_text(arena, list));
  }
  if (!field_present(value, TF_ATTR_VALUE__PLACEHOLDER)) return "[]";
  return format_text(arena, "$%s", get_text(arena, value, TF_ATTR_VALUE__PLACEHOLDER));
}

const char *argument_type_text(Arena *arena, const Message *argument) {
  int64_t code = get_int(argument, TF_OP_DEF_ARG_DEF__TYPE);
  const char *number = get_text(arena, argument, TF_OP_DEF_ARG_DEF__NUMBER_ATTR);
  const char *text =
      format_text(arena, "%s%s%s%s%s", number, *number ? " * " : "", code ? data_type_text(arena, code) : "",
                  get_text(arena, argument, TF_OP_DEF_ARG_DEF__TYPE_ATTR),
                  get_text(arena, argument, TF_OP_DEF_ARG_DEF__TYPE_LIST_ATTR));
  return get_int(argument, TF_OP_DEF_ARG_DEF__IS_REF) ? format_text(arena, "Ref(%s)", text) : text;
}

const char *deprecation_text(Arena *arena, const Message *deprecation) {
  const char *explanation = get_text(arena, deprecation, TF_OP_DEPRECATION__EXPLANATION);
  return format_text(arena, "from graph version %lld on%s%s",
                     (long long)get_int(deprecation, TF_OP_DEPRECATION__VERSION), *explanation ? ": " : "",
                     explanation);
}
