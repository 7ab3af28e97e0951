#include "jobs/view/scopes.h"

#include <stdlib.h>

// TFLite joins the names of fused nodes with semicolons.
static Slice scope_of(const Layer *layer) {
  const char *name = layer->name + (layer->name[0] == '/');
  size_t size = layer->kind == LAYER_OPERATOR ? strcspn(name, ";") : 0;
  while (size && name[size - 1] != '/') size--;
  return (Slice){name, size};
}

Slice common_scope(Slice a, Slice b) {
  size_t size = 0;
  for (size_t i = 0; i < a.size && i < b.size && a.data[i] == b.data[i]; i++) {
    if (a.data[i] == '/') size = i + 1;
  }
  return (Slice){a.data, size};
}

typedef struct {
  ScopedLayer scoped;
  int anchor; // the position of the layer that it goes with
} Item;

static int by_anchor(const void *left, const void *right) {
  const Item *a = left;
  const Item *b = right;
  return a->anchor != b->anchor ? a->anchor - b->anchor : a->scoped.layer->position - b->scoped.layer->position;
}

static bool prepares_weight(const Layer *layer, const Item *items) {
  for (int i = 0; i < layer->inputs.count; i++) {
    const Layer *producer = layer->inputs.at[i].wire->producer;
    if (producer && !items[producer->position].scoped.is_aside) return false;
  }
  return layer->kind == LAYER_OPERATOR && !layer->inner.count;
}

// Exporters leave some nodes out of the scope that they are in the middle of.
static void fill_gaps(Item *items, int count) {
  for (int i = 0, before = -1; i < count; i++) {
    if (!items[i].scoped.scope.size || items[i].scoped.is_aside) continue;
    for (int j = before + 1; before >= 0 && j < i; j++) {
      if (items[j].scoped.layer->kind == LAYER_OPERATOR)
        items[j].scoped.scope = common_scope(items[before].scoped.scope, items[i].scoped.scope);
    }
    before = i;
  }
}

static void anchor_asides(Item *items, int count) {
  for (int i = count - 1; i >= 0; i--) {
    const Layer *layer = items[i].scoped.layer;
    for (int j = 0; j < layer->inputs.count; j++) {
      const Layer *producer = layer->inputs.at[j].wire->producer;
      Item *aside = producer && items[producer->position].scoped.is_aside ? &items[producer->position] : NULL;
      if (!aside || (aside->anchor != producer->position && aside->anchor < items[i].anchor)) continue;
      aside->anchor = items[i].anchor;
      aside->scoped.scope = items[i].scoped.scope;
    }
  }
}

const ScopedLayer *find_scopes(Arena *arena, const Sheet *sheet) {
  int count = sheet->layers.count;
  Item *items = NEW_ARRAY(arena, Item, count);
  for (int i = 0; i < count; i++) {
    const Layer *layer = sheet->layers.at[i];
    items[i] = (Item){{layer, scope_of(layer), prepares_weight(layer, items)}, i};
  }
  fill_gaps(items, count);
  anchor_asides(items, count);
  if (count) qsort(items, (size_t)count, sizeof *items, by_anchor);
  ScopedLayer *ordered = NEW_ARRAY(arena, ScopedLayer, count);
  for (int i = 0; i < count; i++) ordered[i] = items[i].scoped;
  return ordered;
}
