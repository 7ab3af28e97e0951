// A view as a page: the files in page/, and what they show, as JSON.
#include <math.h>

#include "base/escape.h"
#include "jobs/inspect/summary.h"
#include "jobs/inspect/weights.h"
#include "jobs/result.h"
#include "jobs/view/view.h"

enum { BINS = 40, FEW_ELEMENTS = 24, FIRST_ELEMENTS = 8, MOST_LAYERS_SHOWN_FLAT = 120 };

// A list of pairs keeps its order, and any name is safe in it.
static void add_pair(json_object *pairs, const char *name, const char *value) {
  json_add_texts(pairs, NULL, (const char *[]){name, value}, 2);
}

static void add_facts(json_object *object, const char *key, const Facts *facts) {
  json_object *pairs = facts->list.count ? json_add_array(object, key) : NULL;
  for (int i = 0; i < facts->list.count; i++) add_pair(pairs, facts->list.at[i].name, facts->list.at[i].value);
}

// ---- Tensors

static void describe_quantization(Facts *facts, const Quantization *quantization) {
  Statistics scales =
      tensor_statistics(&(Tensor){DTYPE_FLOAT32, 1, {quantization->count}, (void *)quantization->scales});
  Statistics zeros =
      tensor_statistics(&(Tensor){DTYPE_INT32, 1, {quantization->count}, (void *)quantization->zero_points});
  if (is_per_axis(quantization))
    add_fact(facts, "quantised", "along axis %d, with %d scales", quantization->axis, quantization->count);
  add_fact(facts, "scale", scales.min == scales.max ? "%.6g" : "%.3g to %.3g", scales.min, scales.max);
  add_fact(facts, "zero point", zeros.min == zeros.max ? "%.0f" : "%.0f to %.0f", zeros.min, zeros.max);
}

static void describe_elements(Facts *facts, const Tensor *tensor) {
  Buffer text = {.arena = facts->arena};
  int64_t shown = tensor_count(tensor) > FEW_ELEMENTS ? FIRST_ELEMENTS : tensor_count(tensor);
  for (int64_t i = 0; i < shown; i++) {
    if (i) buffer_print(&text, ", ");
    if (tensor->dtype == DTYPE_STRING) {
      buffer_print(&text, "%.80s", slice_to_text(facts->arena, ((const Slice *)tensor->data)[i]));
    } else if (dtype_in(tensor->dtype, FLOATS | SMALL_FLOATS)) {
      buffer_print(&text, "%.5g", tensor_real(tensor, i));
    } else {
      buffer_print(&text, "%lld", (long long)tensor_integer(tensor, i));
    }
  }
  add_fact(facts, "values", "%s%s", buffer_text(&text), shown < tensor_count(tensor) ? ", \u2026" : "");
}

typedef struct {
  const Value *value;
  Facts *facts;
  json_object *object;
} Portrait;

// Codes are counted as the numbers that they stand for.
static void describe_distribution(const Portrait *portrait, const Tensor *stored) {
  Facts *facts = portrait->facts;
  Tensor tensor = dequantized(facts->arena, &portrait->value->type, stored);
  Statistics found = tensor_statistics(&tensor);
  add_fact(facts, "mean", "%.4g", found.mean);
  add_fact(facts, "deviation", "%.4g", found.deviation);
  add_fact(facts, "zeros", "%.3g%%", 100.0 * (double)found.zeros / (double)found.count);
  if (found.nans) add_fact(facts, "NaN", "%lld", (long long)found.nans);
  if (found.infinities) add_fact(facts, "infinite", "%lld", (long long)found.infinities);
  int64_t counts[BINS] = {0};
  count_into_bins(&tensor, &found, counts, BINS);
  json_object *bins = json_add_array(portrait->object, "bins");
  for (int i = 0; i < BINS; i++) json_add_integer(bins, NULL, counts[i]);
  const char *range[] = {format_text(facts->arena, "%.4g", found.min), format_text(facts->arena, "%.4g", found.max)};
  json_add_texts(portrait->object, "range", range, COUNT_OF(range));
}

static void describe_constant(void *context) {
  const Portrait *portrait = context;
  Tensor tensor = weight_tensor(portrait->facts->arena, without_huge_repeats(portrait->value));
  if (holds_numbers(tensor.dtype) && tensor_count(&tensor) > FEW_ELEMENTS) describe_distribution(portrait, &tensor);
  if (holds_numbers(tensor.dtype) || tensor.dtype == DTYPE_STRING) describe_elements(portrait->facts, &tensor);
}

static void write_wire(Arena *scratch, json_object *object, const Wire *wire) {
  const Value *value = wire->value;
  Facts facts = {scratch};
  json_add_text(object, "name", wire->name);
  json_add_text(object, "type", value->type.dtype ? type_text(scratch, &value->type) : "of unknown type");
  if (value->type.quantization) describe_quantization(&facts, value->type.quantization);
  if (!wire->producer || (value->is_constant && type_count(&value->type) <= FEW_ELEMENTS)) {
    const char *problem = attempt_in(scratch, describe_constant, &(Portrait){value, &facts, object});
    if (problem) add_fact(&facts, "problem", "%s", problem);
  }
  add_facts(object, "facts", &facts);
}

// ---- Layers

static void write_layer(json_object *object, const Layer *layer) {
  json_add_text(object, "name", layer->name);
  json_add_text(object, "op", layer->op);
  if (layer_problem(layer)) json_add_text(object, "problem", layer_problem(layer));
  add_facts(object, "attributes", &layer->attributes);
  json_object *inputs = json_add_array(object, "inputs");
  json_object *roles = NULL;
  for (int i = 0; i < layer->inputs.count; i++) {
    json_add_integer(inputs, NULL, layer->inputs.at[i].wire->index);
    if (layer->inputs.at[i].role && !roles) roles = json_add_array(object, "roles");
  }
  for (int i = 0; roles && i < layer->inputs.count; i++) json_add_text(roles, NULL, layer->inputs.at[i].role);
  json_object *outputs = json_add_array(object, "outputs");
  for (int i = 0; i < layer->outputs.count; i++) json_add_integer(outputs, NULL, layer->outputs.at[i]->index);
}

// ---- Drawings

static void add_integers(json_object *object, const char *key, const int *numbers, int count) {
  json_object *array = json_add_array(object, key);
  for (int i = 0; i < count; i++) json_add_integer(array, NULL, numbers[i]);
}

static void write_box(json_object *object, const Box *box, const Slot *slot) {
  json_add_text(object, "style", box->style);
  json_add_text(object, "title", box->title);
  if (*box->subtitle) json_add_text(object, "subtitle", box->subtitle);
  if (box->layer) json_add_integer(object, "layer", box->layer->index);
  if (box->wire) json_add_integer(object, "wire", box->wire->index);
  if (box->scope) json_add_text(object, "scope", box->scope);
  json_add_integer(object, "row", slot->row);
  json_add_integer(object, "x", slot->x);
  json_add_integer(object, "width", box->width);
  json_add_integer(object, "height", box->height);
  json_object *panes = box->panes.count ? json_add_array(object, "panes") : NULL;
  for (int i = 0; i < box->panes.count; i++) json_add_integer(panes, NULL, box->panes.at[i]->index);
}

static void write_link(json_object *object, const Link *link, const Route *route) {
  json_add_integer(object, "wire", link->wire->index);
  if (*link->label) {
    json_add_text(object, "label", link->label);
    add_integers(object, "labelAt", (int[]){link->label_x, link->label_y}, 2);
  }
  json_add_integer(object, "from", route->from);
  add_integers(object, "to", route->to.at, route->to.count);
  add_integers(object, "trunk", route->trunk, route->length);
}

// Each mark is [box, overlay, heat, text].
static void write_marks(const View *view, json_object *array, const Drawing *drawing) {
  for (int overlay = 0; overlay < view->overlays.count; overlay++) {
    const Mark *marks = mark_boxes(view->arena, &view->overlays.at[overlay], drawing);
    for (int box = 0; box < drawing->boxes.count; box++) {
      if (!marks[box].text) continue;
      json_object *mark = json_add_array(array, NULL);
      json_add_integer(mark, NULL, box);
      json_add_integer(mark, NULL, overlay);
      json_add_integer(mark, NULL, marks[box].heat);
      json_add_text(mark, NULL, marks[box].text);
    }
  }
}

static void write_drawing(const View *view, json_object *object, const Drawing *drawing) {
  json_add_text(object, "name", drawing->name);
  json_add_integer(object, "rowCount", drawing->layout.row_count);
  json_add_integer(object, "width", drawing->layout.width);
  json_object *boxes = json_add_array(object, "boxes");
  for (int i = 0; i < drawing->boxes.count; i++)
    write_box(json_add_object(boxes, NULL), &drawing->boxes.at[i], &drawing->layout.slots.at[i]);
  json_object *links = json_add_array(object, "links");
  for (int i = 0; i < drawing->links.count; i++)
    write_link(json_add_object(links, NULL), &drawing->links.at[i], &drawing->layout.routes.at[i]);
  write_marks(view, json_add_array(object, "marks"), drawing);
}

// An entry point is drawn a second time, flat, if it has scopes.
static void write_drawings(const View *view, json_object *root) {
  Drawings drawings = {view->arena};
  json_object *entries = json_add_array(root, "entries");
  for (int i = 0; i < view->outline->entries.count; i++) {
    const Sheet *sheet = view->outline->entries.at[i];
    json_object *entry = json_add_object(entries, NULL);
    drawings.scope_count = 0;
    const Drawing *grouped = draw_sheet(&drawings, sheet, true);
    json_add_text(entry, "name", sheet->name);
    json_add_integer(entry, "grouped", grouped->index);
    json_add_integer(entry, "flat", (drawings.scope_count ? draw_sheet(&drawings, sheet, false) : grouped)->index);
  }
  json_object *all = json_add_array(root, "drawings");
  for (int i = 0; i < drawings.all.count; i++) write_drawing(view, json_add_object(all, NULL), drawings.all.at[i]);
}

// ---- The model

static void write_summary(const View *view, json_object *root) {
  Arena *arena = view->arena;
  nf_summary summary = {0};
  summarize(arena, view->model, view->outline, &summary);
  json_object *facts = json_add_array(root, "facts");
  add_pair(facts, "format", summary.model->format);
  for (int i = 0; i < summary.fact_count; i++) add_pair(facts, summary.facts[i].name, summary.facts[i].value);
  for (int i = 0; i < summary.figure_count; i++) add_pair(facts, summary.figures[i].name, summary.figures[i].value);
  json_object *metadata = json_add_array(root, "metadata");
  for (int i = 0; i < summary.metadata_count; i++)
    add_pair(metadata, summary.metadata[i].name, format_text(arena, "%.2000s", summary.metadata[i].value));
  json_object *counts = json_add_array(root, "operators");
  for (int i = 0; i < summary.model->operator_count; i++)
    add_pair(counts, summary.model->operators[i].name, format_text(arena, "%d", summary.model->operators[i].count));
}

static json_object *describe_view(const View *view) {
  const Outline *outline = view->outline;
  json_object *root = json_root(view->arena);
  json_add_text(root, "name", view->name);
  json_add_integer(root, "rowGap", ROW_GAP);
  json_add_flag(root, "groupsScopes", view->options->groups_scopes || outline->layers.count > MOST_LAYERS_SHOWN_FLAT);
  json_add_integer(root, "overlay", view->shown ? view->shown - view->overlays.at : -1);
  write_summary(view, root);
  json_object *overlays = json_add_array(root, "overlays");
  for (int i = 0; i < view->overlays.count; i++)
    add_pair(overlays, view->overlays.at[i].name, view->overlays.at[i].legend);
  json_object *layers = json_add_array(root, "layers");
  for (int i = 0; i < outline->layers.count; i++) write_layer(json_add_object(layers, NULL), outline->layers.at[i]);
  json_object *wires = json_add_array(root, "wires");
  Arena *scratch = arena_new(view->arena);
  for (int i = 0; i < outline->wires.count; i++) {
    write_wire(scratch, json_add_object(wires, NULL), outline->wires.at[i]);
    arena_clear(scratch);
  }
  write_drawings(view, root);
  return root;
}

void write_page(const View *view, Buffer *text) {
  buffer_print(text, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
                     "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
                     "<meta http-equiv=\"Content-Security-Policy\" "
                     "content=\"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'\">\n<title>");
  append_escaped(text, slice_of_text(view->name), ESCAPE_XML);
  buffer_print(text, "</title>\n<style>\n%s%s</style>\n%s", view_graph_css, view_page_css, view_body_html);
  buffer_print(text, "<script type=\"application/json\" id=\"model\">");
  append_json(text, describe_view(view), false);
  buffer_print(text, "</script>\n<script>\n%s%s%s%s</script>\n", view_geometry_js, view_stage_js, view_panel_js,
               view_main_js);
}
