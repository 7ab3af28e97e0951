#include "jobs/convert/ports.h"

#include "jobs/samples.h"
#include "passes/interface.h"
#include "recipes/classification.h"

// Ports are numbered through the inputs, and on through the outputs.
static int port_count(const Entry *entry) { return entry_input_count(entry) + entry_output_count(entry); }
static bool is_input(const Entry *entry, int port) { return port < entry_input_count(entry); }

static const Value *port_value(const Entry *entry, int port) {
  if (is_input(entry, port)) return entry->graph->inputs.at[port];
  return entry->graph->outputs.at[port - entry_input_count(entry)];
}

static const char *port_name(const Entry *entry, int port) {
  if (is_input(entry, port)) return port_value(entry, port)->name;
  return entry->output_names.at[port - entry_input_count(entry)];
}

// ---- Names

// An output may share its name only with the input that it is, and only where any name goes.
static bool repeats_its_input(const Format *format, const Entry *entry, int port) {
  const Value *value = port_value(entry, port);
  return !format->legal_name && !is_input(entry, port) && !value->producer && !value->is_constant &&
         text_equals(value->name, port_name(entry, port));
}

static const char *wanted_name(Arena *arena, const Format *format, const Entry *entry, int port) {
  const char *name = port_name(entry, port);
  if (!*name) return is_input(entry, port) ? "input" : "output";
  return format->legal_name ? format->legal_name(arena, name) : name;
}

// The names that can stay go first, so that none has to make way for a changed one.
static const char **choose_names(Arena *arena, const Format *format, const Entry *entry) {
  Map taken = {.arena = arena};
  const char **names = NEW_ARRAY(arena, const char *, port_count(entry));
  for (int port = 0; port < port_count(entry); port++) {
    const char *name = port_name(entry, port);
    if (repeats_its_input(format, entry, port)) {
      names[port] = name;
    } else if (wanted_name(arena, format, entry, port) == name && !map_get(&taken, slice_of_text(name))) {
      names[port] = map_claim_name(&taken, name);
    }
  }
  for (int port = 0; port < port_count(entry); port++) {
    if (!names[port]) names[port] = map_claim_name(&taken, wanted_name(arena, format, entry, port));
  }
  return names;
}

static PortNote note_named(const PortNote *note, const char *name) {
  PortNote renamed = *note;
  renamed.name = name;
  return renamed;
}

void settle_port_names(Arena *arena, const Format *format, Entry *entry, Renames *renames) {
  const char **names = choose_names(arena, format, entry);
  Pass pass = {.arena = arena};
  Values inputs = build_inputs_like(builder_new(&pass), entry->graph->inputs);
  Entry renamed = *entry;

  renamed.output_names = (Texts){0};
  bool changes_input = false;
  for (int port = 0; port < port_count(entry); port++) {
    const char *old = port_name(entry, port);
    if (!is_input(entry, port)) APPEND(arena, renamed.output_names, names[port]);
    if (names[port] == old) continue;
    APPEND(arena, *renames, (nf_rename){old, names[port]});
    if (entry_note(entry, old)) put_note(arena, &renamed, note_named(entry_note(entry, old), names[port]));
    if (!is_input(entry, port)) continue;
    inputs.at[port]->name = names[port];
    changes_input = true;
  }
  if (changes_input) renamed.graph = rebuild_graph(&pass, entry->graph, inputs);
  *entry = renamed;
}

// ---- Types

static bool holds_alike(const Type *a, const Type *b) { return a->dtype == b->dtype && a->rank == b->rank; }

// A classifier's label and scores are no arrays.
static Type type_in_format(const Format *format, const Entry *entry, int port) {
  const Value *value = port_value(entry, port);
  bool is_class = is_classification(live_producer(value)) && entry_classification(entry);
  return is_class ? value->type : format->port_type(&value->type);
}

void settle_port_types(Arena *arena, const Format *format, Entry *entry, Texts *changes) {
  if (!format->port_type) return;
  Type *types = NEW_ARRAY(arena, Type, port_count(entry));
  int change_count = changes->count;
  for (int port = 0; port < port_count(entry); port++) {
    const Type *old = &port_value(entry, port)->type;
    types[port] = type_in_format(format, entry, port);
    if (holds_alike(old, &types[port]) && quantization_equal(old->quantization, types[port].quantization)) continue;
    APPEND(arena, *changes,
           format_text(arena, "the %s '%s' is %s, since the format cannot have it as %s",
                       is_input(entry, port) ? "input" : "output", port_name(entry, port),
                       type_text(arena, &types[port]), type_text(arena, old)));
  }
  if (changes->count > change_count) change_port_types(arena, entry, types);
}

void restore_port_types(Arena *arena, const Format *format, const Entry *original, Entry *written) {
  if (!format->port_type || entry_input_count(original) != entry_input_count(written) ||
      port_count(original) != port_count(written))
    return;
  Type *types = NEW_ARRAY(arena, Type, port_count(written));
  bool has_changed = false;
  for (int port = 0; port < port_count(written); port++) {
    const Type *old = &port_value(original, port)->type;
    Type expected = type_in_format(format, original, port);
    types[port] = port_value(written, port)->type;
    if (holds_alike(old, &expected) || !holds_alike(&expected, &types[port])) continue;
    types[port] = *old;
    has_changed = true;
  }
  if (has_changed) change_port_types(arena, written, types);
}

// ---- Default shapes

typedef struct {
  Arena *arena;
  const Entry *entry;
  const Tensor *shapes;
} ShapeSearch;

static void find_shapes(void *context) {
  ShapeSearch *search = context;
  search->shapes = choose_shapes(search->arena, search->entry, NULL, NULL);
}

static ShapeRange free_range(const Type *type) {
  ShapeRange range = {type->rank};
  for (int axis = 0; axis < type->rank; axis++) {
    range.low[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : 1;
    range.high[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : -1;
  }
  return range;
}

void settle_default_shapes(Arena *arena, Entry *entry) {
  ShapeSearch search = {arena, entry};
  if (attempt_in(arena, find_shapes, &search)) return;
  for (int i = 0; i < entry_input_count(entry); i++) {
    const Value *input = entry->graph->inputs.at[i];
    const PortNote *old = entry_note(entry, input->name);
    int count = old ? old->shapes.count : 0;
    if (type_is_static(&input->type) || count > 1) continue;
    ShapeRange usual = {input->type.rank};
    memcpy(usual.low, search.shapes[i].dims, sizeof usual.low);
    memcpy(usual.high, search.shapes[i].dims, sizeof usual.high);
    PortNote listed = {0};
    APPEND(arena, listed.shapes, usual);
    APPEND(arena, listed.shapes, count ? old->shapes.at[0] : free_range(&input->type));
    edit_note(arena, entry, input->name)->shapes = listed.shapes;
  }
}

// ---- Notes

void note_lost_declarations(Arena *arena, const Format *format, const Entry *entry, Texts *changes) {
  static const char *const kinds[] = {[PICTURE_GRAY] = "grey", [PICTURE_RGB] = "RGB", [PICTURE_BGR] = "BGR"};
  for (int port = 0; port < entry_input_count(entry); port++) {
    const PortNote *note = entry_note(entry, port_name(entry, port));
    if (note && note->picture && format->lacks_pictures)
      APPEND(arena, *changes,
             format_text(arena, "the input '%s' takes %s pixels from 0 to 255, which the file cannot say", note->name,
                         kinds[note->picture]));
    if (note && note->fallback && format->lacks_optional_inputs)
      APPEND(arena, *changes, format_text(arena, "the optional input '%s' is now required", note->name));
  }
}
