#include "jobs/targets/preparation.h"

#include "passes/interface.h"

void fit_quantization(Arena *arena, const TargetProfile *profile, nf_quantize_options *options, Texts *changes) {
  if (!options->mode) return;
  if (profile->lacks_per_channel_hybrids && text_equals(options->mode, "dynamic") && !options->per_tensor) {
    options->per_tensor = true;
    APPEND(arena, *changes, format_text(arena, "each weight has one scale, as %s needs", profile->name));
  }
  if (!profile->quantizations) return;
  Buffer choices = {.arena = arena};
  for (const char *const *mode = profile->quantizations; *mode; mode++) {
    if (text_equals(*mode, options->mode)) return;
    if (choices.size) buffer_print(&choices, mode[1] ? ", " : " or ");
    buffer_print(&choices, "%s", *mode);
  }
  fail_as(FAILURE_USAGE, "%s cannot run the quantisation '%s'; choose %s", profile->name, options->mode, choices.data);
}

void fix_batch_sizes(Arena *arena, const TargetProfile *profile, Model *model, const Tensor *given, Texts *changes) {
  for (int i = 0; i < model->entries.count && profile->fixes_sizes; i++) {
    Entry *entry = &model->entries.at[i];
    Tensor *shapes = NEW_ARRAY(arena, Tensor, entry_input_count(entry));
    int change_count = changes->count;
    for (int j = 0; j < entry_input_count(entry); j++) {
      const Value *input = entry->graph->inputs.at[j];
      if (input->type.rank < 1 || input->type.container || dim_is_known(input->type.dims[0])) continue;
      shapes[j] = (Tensor){input->type.dtype, input->type.rank, {i == 0 && given[j].dtype ? given[j].dims[0] : 1}};
      for (int axis = 1; axis < input->type.rank; axis++) shapes[j].dims[axis] = -1;
      APPEND(arena, *changes,
             format_text(arena, "the free first size of the input '%s' is fixed at %lld, since %s plans for one shape",
                         input->name, (long long)shapes[j].dims[0], profile->name));
    }
    if (changes->count == change_count) continue;
    fix_input_shapes(arena, entry, shapes);
    model->is_narrowed = true;
  }
}

void require_no_blockers(Arena *arena, const nf_prediction *prediction) {
  int count = prediction->blocker_count;
  if (!count || prediction->falls_back) return;
  const char **lines = NEW_ARRAY(arena, const char *, count);
  for (int i = 0; i < count; i++) {
    const nf_finding *blocker = &prediction->findings[i];
    lines[i] = format_text(arena, "%s%s%s", blocker->place, *blocker->place ? ": " : "", blocker->message);
  }
  fail_with_list(FAILURE_MODEL, format_text(arena, "%s would not run the model:", prediction->target), lines, count);
}
