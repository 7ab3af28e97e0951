#include "formats/tensorflow/carriers.h"

// No tensor of TensorFlow's has the type of a container, so that type marks a carrier.
const Carrier *tf_carrier(const Value *value) { return value->type.container ? (const Carrier *)value : NULL; }

Resource *tf_resource(const Value *value) { return tf_carrier(value) ? tf_carrier(value)->resource : NULL; }

const TensorList *tf_list(const Value *value) {
  return tf_carrier(value) && !tf_resource(value) ? &tf_carrier(value)->list : NULL;
}

static Value *new_carrier(Builder *builder, Carrier fields, ContainerKind kind, const Type *element) {
  Arena *arena = builder->arena;
  Carrier *carrier = arena_copy(arena, &fields, sizeof fields);
  Value *value = &carrier->value;
  *value = (Value){container_type(arena, kind, element, dim_unknown(arena)), .producer = &carrier->node};
  Origin origin = {builder->origin->name, builder->origin->op_name};
  carrier->node = (Node){OP_OPAQUE, .inputs = tf_parts(arena, value), .outputs = values_copy(arena, VALUES(value)),
                         .origin = arena_copy(arena, &origin, sizeof origin)};
  return value;
}

Value *tf_handle_value(Builder *builder, Resource *resource, bool is_reference) {
  Type element = resource->content ? resource->content->type : (Type){DTYPE_FLOAT32, UNRANKED};
  return new_carrier(builder, (Carrier){.resource = resource, .is_reference = is_reference}, OPTIONAL, &element);
}

Value *tf_list_value(Builder *builder, TensorList list) {
  return new_carrier(builder, (Carrier){.list = list}, SEQUENCE, &list.element);
}

Values tf_parts(Arena *arena, Value *value) {
  const TensorList *list = tf_list(value);
  if (tf_resource(value)) return (Values){0};
  if (!list) return values_copy(arena, VALUES(value));
  if (list->shapes) return values_copy(arena, VALUES(list->items, list->shapes));
  return values_copy(arena, VALUES(list->items ? list->items : list->length));
}

Value *tf_with_parts(Builder *builder, Value *model, Value *const *parts) {
  if (tf_resource(model)) return model;
  if (!tf_list(model)) return parts[0];
  TensorList list = *tf_list(model);
  *(list.items ? &list.items : &list.length) = parts[0];
  if (list.shapes) list.shapes = parts[1];
  return tf_list_value(builder, list);
}
