#include "jobs/describe.h"

#include "ir/training.h"
#include "passes/legalize.h"

static nf_port describe_port(Arena *arena, const char *name, const Type *type) {
  nf_port port = {.name = name, .dtype = (nf_dtype)type->dtype, .rank = type->rank};
  for (int axis = 0; axis < type->rank; axis++) {
    port.shape[axis] = dim_is_known(type->dims[axis]) ? type->dims[axis].constant : -1;
    port.dim_names[axis] = dim_name(type->dims[axis]);
  }
  if (type->quantization && !is_per_axis(type->quantization)) {
    port.scale = type->quantization->scales[0];
    port.zero_point = type->quantization->zero_points[0];
  }
  if (type->container) {
    nf_port element = describe_port(arena, name, type->container->element);
    port.container = (nf_container)(NF_SEQUENCE + type->container->kind);
    port.element = arena_copy(arena, &element, sizeof element);
    port.key = (nf_dtype)type->container->key;
  }
  return port;
}

static nf_port describe_noted_port(Arena *arena, const Entry *entry, const char *name, const Type *type) {
  nf_port port = describe_port(arena, name, type);
  const PortNote *note = entry_note(entry, name);
  port.picture = note ? (nf_picture)note->picture : NF_NO_PICTURE;
  port.is_optional = note && note->fallback;
  return port;
}

// Without `names`, the values have their own.
static nf_port *describe_ports(Arena *arena, const Entry *entry, Values values, const char *const *names) {
  nf_port *ports = NEW_ARRAY(arena, nf_port, values.count);
  for (int i = 0; i < values.count; i++)
    ports[i] = describe_noted_port(arena, entry, names ? names[i] : values.at[i]->name, &values.at[i]->type);
  return ports;
}

static void list_ports(Arena *arena, const Model *model, nf_model_info *info) {
  const Entry *entry = &model->entries.at[0];
  info->input_count = entry_input_count(entry);
  info->inputs = describe_ports(arena, entry, entry->graph->inputs, NULL);
  info->state_count = entry->states.count;
  info->states = info->inputs + info->input_count;
  info->output_count = entry_output_count(entry);
  info->outputs =
      describe_ports(arena, entry, (Values){entry->graph->outputs.at, info->output_count}, entry->output_names.at);
  Values trained_on = model->training && !model->training->problem ? model->training->inputs : (Values){0};
  info->training_input_count = trained_on.count;
  info->training_inputs = describe_ports(arena, entry, trained_on, NULL);
}

static void list_operators(Arena *arena, const Model *model, nf_model_info *info) {
  nf_operator_count *counts = NEW_ARRAY(arena, nf_operator_count, model->operators.count);
  for (int i = 0; i < model->operators.count; i++)
    counts[i] = (nf_operator_count){model->operators.at[i].name, model->operators.at[i].count};
  info->operators = counts;
  info->operator_count = model->operators.count;
  Texts problems = {0};
  list_unreadable_nodes(arena, model->entries.at[0].graph, &problems);
  info->unsupported = problems.at;
  info->unsupported_count = problems.count;
}

static void list_files(Arena *arena, const Source *source, nf_model_info *info) {
  info->file_count = 1 + source->side_files->list.count;
  nf_file *files = NEW_ARRAY(arena, nf_file, info->file_count);
  files[0] = (nf_file){file_name(source->path), source->bytes.data, source->bytes.size};
  for (int i = 1; i < info->file_count; i++) {
    const SideFile *side = &source->side_files->list.at[i - 1];
    files[i] = (nf_file){side->name, side->bytes.data, side->bytes.size};
  }
  info->files = files;
}

nf_model_info describe_model(Arena *arena, const Model *model, const Source *source) {
  const char **signatures = NEW_ARRAY(arena, const char *, model->entries.count);
  for (int i = 0; i < model->entries.count; i++) signatures[i] = model->entries.at[i].name;
  Texts labels = split_lines(arena, model->labels);
  nf_model_info info = {.format = model->format,
                        .signatures = signatures,
                        .signature_count = model->entries.count,
                        .labels = labels.at,
                        .label_count = labels.count};
  list_ports(arena, model, &info);
  list_operators(arena, model, &info);
  list_files(arena, source, &info);
  return info;
}
