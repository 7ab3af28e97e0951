// A view in the language of Graphviz, which lays it out by itself.
#include "base/escape.h"
#include "jobs/view/view.h"

// Graphviz reads entities in a label, and gives a backslash meanings of its own.
static void put_escaped(Buffer *text, const char *label) {
  for (; *label; label += *label == '\\') {
    size_t size = strcspn(label, "\\");
    append_escaped(text, (Slice){label, size}, ESCAPE_XML);
    label += size;
    if (*label) buffer_print(text, "\\\\");
  }
}

static void put_label(Buffer *text, const char *first, const char *second) {
  buffer_print(text, "label=\"");
  put_escaped(text, first);
  if (*first && *second) buffer_print(text, "\\n");
  put_escaped(text, second);
  buffer_print(text, "\"];\n");
}

static void put_layer(const View *view, Buffer *text, const Layer *layer) {
  bool is_operator = layer->kind == LAYER_OPERATOR;
  buffer_print(text, "  n%d [shape=%s, ", layer->index, is_operator ? "box" : "ellipse");
  put_label(text, is_operator ? layer->op : "", layer->name ? layer->name : "");
  for (int i = 0; i < layer->inputs.count; i++) {
    const Wire *wire = layer->inputs.at[i].wire;
    if (!wire || !wire->producer) continue;
    buffer_print(text, "  n%d -> n%d [", wire->producer->index, layer->index);
    put_label(text, wire->value ? type_text(view->arena, &wire->value->type) : "", "");
  }
  if (layer->sheet->owner && layer->kind == LAYER_OUTPUT)
    buffer_print(text, "  n%d -> n%d [style=dashed];\n", layer->index, layer->sheet->owner->index);
}

void write_dot(const View *view, Buffer *text) {
  buffer_print(text, "digraph model {\n");
  for (int i = 0; i < view->outline->layers.count; i++) {
    if (layer_is_chosen(view->outline, view->outline->layers.at[i])) put_layer(view, text, view->outline->layers.at[i]);
  }
  buffer_print(text, "}\n");
}
