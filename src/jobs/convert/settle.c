// Settles what the written file is to hold: the route, the entry points, their interfaces and the metadata.
#include "base/utf8.h"
#include "jobs/convert/conversion.h"
#include "jobs/convert/quantize.h"
#include "jobs/convert/signatures.h"
#include "passes/io_layout.h"
#include "passes/legalize.h"
#include "recipes/classification.h"

static bool gives_metadata(const nf_convert_options *options) {
  return options->author || options->license || options->description || options->label_count;
}

static void find_invalid_node(const Node *node, void *found) {
  *(bool *)found |= node->op == OP_OPAQUE && node->origin->problem && !node->origin->is_unknown;
}

// A format may take back from its own files what the IR cannot hold.
static void settle_route(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  const Model *model = &conversion->model;
  const nf_convert_options *options = conversion->options;
  bool takes_back = is_same_family(conversion) && conversion->format->copy;
  bool is_changed = model->is_altered || model->is_narrowed || model->is_retrained || options->opset ||
                    options->io_layout != NF_LAYOUT_KEEP || gives_metadata(options) ||
                    asks_to_quantize(&options->quantize);
  conversion->is_copy = takes_back && !is_changed && !conversion->profile &&
                        conversion->format->form != conversion->source_format->form &&
                        (!conversion->format->can_copy || conversion->format->can_copy(arena, model));
  for (int i = 0; i < model->entries.count; i++) {
    const Graph *graph = model->entries.at[i].graph;
    bool has_invalid_node = false;
    graph_visit(graph, find_invalid_node, &has_invalid_node);
    if (!takes_back || (has_invalid_node && !conversion->is_copy)) require_readable(arena, graph);
    list_unreadable_nodes(arena, graph, &conversion->unread);
  }
  if (!takes_back || conversion->is_copy) return;
  WriteOptions writing = write_options(conversion);
  const char *obstacle = conversion->format->obstacle(arena, model, &writing);
  if (!obstacle) return;
  require(!is_changed, "the model can be copied, but not changed as the options ask: %s", obstacle);
  APPEND(arena, conversion->changes, format_text(arena, "the model is copied, not simplified: %s", obstacle));
  conversion->is_copy = true;
}

// NULL if it can be written.
static const char *reason_to_leave_out(const Conversion *conversion, const Entry *entry) {
  if (!conversion->format->has_entry_points) return "the file holds one; convert it with --signature";
  if (is_same_family(conversion) && conversion->format->copy) return NULL;
  if (!is_same_family(conversion) && is_same_entry(conversion->model.entries.at, entry)) return "it repeats the first";
  Texts unread = {0};
  list_unreadable_nodes(conversion->scratch, entry->graph, &unread);
  return unread.count ? format_text(conversion->scratch, "it cannot be read: %s", unread.at[0]) : NULL;
}

void note_left_out(Conversion *conversion, const Entry *entry, const char *reason) {
  APPEND(conversion->scratch, conversion->changes,
         format_text(conversion->scratch, "the signature '%s' is left out, since %s", entry->name, reason));
}

// The chosen one is never left out.
void choose_entries(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  Model all = conversion->model;
  conversion->model.entries.at = NEW_ARRAY(arena, Entry, all.entries.count);
  conversion->model.entries.count = 0;
  for (const Entry *entry = all.entries.at; entry < all.entries.at + all.entries.count; entry++) {
    const char *reason = entry == all.entries.at ? NULL : reason_to_leave_out(conversion, entry);
    if (reason) {
      note_left_out(conversion, entry, reason);
    } else {
      conversion->model.entries.at[conversion->model.entries.count++] = *entry;
    }
  }
}

void settle_entries(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  Model *model = &conversion->model;
  settle_route(conversion);
  if (conversion->format->has_classifiers && conversion->options->label_count) {
    const char **labels = NEW_ARRAY(arena, const char *, conversion->options->label_count); // as the file can hold them
    for (int i = 0; i < conversion->options->label_count; i++)
      labels[i] = valid_utf8(arena, slice_of_text(conversion->options->labels[i])).data;
    add_classification(arena, model->entries.at, labels, conversion->options->label_count, &conversion->changes);
  }
  for (int i = 0; i < model->entries.count && conversion->format->needs_distinct_names && !conversion->is_copy; i++)
    settle_port_names(arena, conversion->format, &model->entries.at[i], &conversion->renamed);
  int change_count = conversion->changes.count;
  for (int i = 0; i < model->entries.count && conversion->options->io_layout != NF_LAYOUT_KEEP; i++) {
    change_io_layout(arena, &model->entries.at[i], conversion->options->io_layout == NF_LAYOUT_NHWC,
                     &conversion->changes);
  }
  model->is_altered |= conversion->changes.count > change_count;
}

void settle_metadata(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  Model *model = &conversion->model;
  bool is_overruled = model->native_properties.count && gives_metadata(conversion->options);
  if (is_same_family(conversion) && !model->is_altered && !is_overruled) return;
  for (int i = 0; i < model->native_properties.count; i++) {
    APPEND(arena, conversion->changes,
           format_text(arena, "the metadata '%s' is left out", model->native_properties.at[i].key));
  }
  if (model->attachments.size)
    APPEND(arena, conversion->changes,
           model->labels ? "of the attached files, only the labels are kept" : "the attached files are left out");
  model->native_properties.count = 0;
  model->attachments = (Slice){0};
}

static void set_property(Arena *arena, Model *model, const char *key, const char *value) {
  if (!value) return;
  Model old = *model;
  memset(&model->properties, 0, sizeof model->properties);
  for (int i = 0; i < old.properties.count; i++) {
    if (!text_equals(old.properties.at[i].key, key)) APPEND(arena, model->properties, old.properties.at[i]);
  }
  APPEND(arena, model->properties, (Property){key, slice_of_text(value)});
}

void take_given_metadata(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  const nf_convert_options *options = conversion->options;
  Model *model = &conversion->model;
  set_property(arena, model, AUTHOR_KEY, options->author);
  set_property(arena, model, LICENSE_KEY, options->license);
  if (options->description) model->description = options->description;
  Buffer labels = {.arena = arena};
  for (int i = 0; i < options->label_count; i++) {
    if (strpbrk(options->labels[i], "\r\n")) fail_as(FAILURE_USAGE, "label %d has a line break", i + 1);
    buffer_print(&labels, "%s\n", options->labels[i]);
  }
  if (options->label_count) model->labels = labels.data;
}
