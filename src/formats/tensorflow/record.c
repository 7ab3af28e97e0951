// TensorFlow ignores attributes whose names start with an underscore, and never runs a node that nothing needs.
#include "formats/tensorflow/files.h"

static Message *put_list(Message *node, const char *name) {
  return put_new_message(map_field_put(node, TF_NODE_DEF__ATTR, name), TF_ATTR_VALUE__LIST);
}

static void put_texts(Message *node, const char *name, Texts texts) {
  Message *list = texts.count ? put_list(node, name) : NULL;
  for (int i = 0; i < texts.count; i++) put_text(list, TF_ATTR_VALUE_LIST_VALUE__S, texts.at[i]);
}

static void put_optional_text(Message *node, const char *name, const char *text) {
  if (text && *text) put_text(map_field_put(node, TF_NODE_DEF__ATTR, name), TF_ATTR_VALUE__S, text);
}

void put_record(Message *graph, const Model *model, Texts inputs, Texts outputs) {
  Message *node = put_new_message(graph, TF_GRAPH_DEF__NODE);
  put_text(node, TF_NODE_DEF__NAME, RECORD_NODE);
  put_text(node, TF_NODE_DEF__OP, "NoOp");
  put_texts(node, "_inputs", inputs);
  put_texts(node, "_outputs", outputs);
  int state_count = outputs.count ? model->entries.at[0].states.count : 0;
  if (state_count) put_int(map_field_put(node, TF_NODE_DEF__ATTR, "_state_count"), TF_ATTR_VALUE__I, state_count);
  put_optional_text(node, "_description", model->description);
  put_optional_text(node, "_labels", model->labels);
  Message *pairs = model->properties.count ? put_list(node, "_properties") : NULL;
  for (int i = 0; i < model->properties.count; i++) {
    put_text(pairs, TF_ATTR_VALUE_LIST_VALUE__S, model->properties.at[i].key);
    put_bytes(pairs, TF_ATTR_VALUE_LIST_VALUE__S, model->properties.at[i].value);
  }
}

const Message *read_record(Arena *arena, const Message *graph, Model *model) {
  const Message *record = NULL;
  for (int i = 0; i < field_count(graph, TF_GRAPH_DEF__NODE) && !record; i++) {
    const Message *node = get_message_at(graph, TF_GRAPH_DEF__NODE, i);
    if (slice_is(get_bytes(node, TF_NODE_DEF__NAME), RECORD_NODE)) record = node;
  }
  model->description = get_text(arena, own_attribute(record, "_description"), TF_ATTR_VALUE__S);
  if (own_attribute(record, "_labels"))
    model->labels = get_text(arena, own_attribute(record, "_labels"), TF_ATTR_VALUE__S);
  const Message *pairs = get_message(own_attribute(record, "_properties"), TF_ATTR_VALUE__LIST);
  for (int i = 0; i + 1 < field_count(pairs, TF_ATTR_VALUE_LIST_VALUE__S); i += 2) {
    APPEND(arena, model->properties,
           (Property){slice_to_text(arena, get_bytes_at(pairs, TF_ATTR_VALUE_LIST_VALUE__S, i)),
                      get_bytes_at(pairs, TF_ATTR_VALUE_LIST_VALUE__S, i + 1)});
  }
  return record;
}

static Terminals recorded_terminals(Arena *arena, const Message *record, const char *side) {
  const Message *list = get_message(own_attribute(record, side), TF_ATTR_VALUE__LIST);
  Terminals terminals = {0};
  for (int i = 0; i < field_count(list, TF_ATTR_VALUE_LIST_VALUE__S); i++) {
    const char *name = slice_to_text(arena, get_bytes_at(list, TF_ATTR_VALUE_LIST_VALUE__S, i));
    APPEND(arena, terminals, (Terminal){name, format_text(arena, "%s:0", name)});
  }
  return terminals;
}

int recorded_signature(Arena *arena, const Message *record, Signature *signature) {
  *signature = (Signature){DEFAULT_SIGNATURE, recorded_terminals(arena, record, "_inputs"),
                           recorded_terminals(arena, record, "_outputs")};
  int64_t state_count = get_int(own_attribute(record, "_state_count"), TF_ATTR_VALUE__I);
  require(state_count >= 0 && state_count <= signature->inputs.count && state_count <= signature->outputs.count,
          "the node '" RECORD_NODE "' does not fit the graph");
  return (int)state_count;
}
