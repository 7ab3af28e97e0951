// Reads back what a conversion has written, and compares it with the source.
#include <math.h>

#include "ir/loop.h"
#include "jobs/convert/conversion.h"
#include "jobs/verify/verify.h"
#include "passes/io_layout.h"
#include "passes/legalize.h"

void follow_layout(const Conversion *conversion, const Entry *original, Tensor *given) {
  Arena *arena = conversion->scratch;
  const Entry *entry = &conversion->model.entries.at[0];

  const int *channel_axes = find_channel_axes(arena, original->graph);
  for (int i = 0; i < entry_input_count(entry) && conversion->options->io_layout != NF_LAYOUT_KEEP; i++) {
    Axes permutation = layout_permutation(channel_axes, original->graph->inputs.at[i],
                                          conversion->options->io_layout == NF_LAYOUT_NHWC);
    if (!given[i].dtype || !permutation.count) continue;
    Tensor moved = tensor_copy(arena, &given[i]);
    tensor_permute_into(&given[i], permutation, moved.data);
    for (int axis = 0; axis < moved.rank; axis++) moved.dims[axis] = given[i].dims[permutation.at[axis]];
    given[i] = moved;
  }
}

static const Entry *matching_entry(const Model *written, const Entry *entry) {
  for (int i = 0; i < written->entries.count; i++) {
    if (written->entries.count == 1 || text_equals(written->entries.at[i].name, entry->name))
      return &written->entries.at[i];
  }
  fail_as(FAILURE_MISMATCH, "the written file lacks the signature '%s'", entry->name);
}

typedef struct {
  Arena *arena;
  OutputFile *file;
  bool has_unread_nodes;
  const Model *model;
} Reading;

static void read_back(void *context) {
  Reading *reading = context;
  Arena *arena = reading->arena;
  Source source = source_of_output(arena, reading->file);
  reading->model = read_model(arena, &source);
  for (int i = 0; i < reading->model->entries.count && !reading->has_unread_nodes; i++)
    require_readable(arena, reading->model->entries.at[i].graph);
}

void verify_file(Conversion *conversion, OutputFile *file, const Tensor *given) {
  Arena *arena = conversion->scratch;
  nf_report *report = &conversion->report;
  Texts unread = conversion->unread;
  output_finish(file); // a file that cannot be written is no mismatch
  Reading reading = {arena, file, unread.count > 0};
  const char *problem = attempt_in(arena, read_back, &reading);
  if (problem) fail_as(FAILURE_MISMATCH, "the written file cannot be read back: %s", problem);
  if (unread.count) {
    const char *others = unread.count > 1 ? format_text(arena, " (and %d more)", unread.count - 1) : "";
    report->reason = format_text(conversion->arena, "the model cannot be run: %s%s", unread.at[0], others);
    return;
  }
  for (int i = 0; i < conversion->model.entries.count; i++) {
    const Entry *entry = &conversion->model.entries.at[i];
    double share = 0.6 / conversion->model.entries.count;
    Progress progress = progress_part(conversion->progress, "verifying", 0.35 + i * share, 0.35 + (i + 1) * share);
    Verification verification = {i ? NULL : given, progress, &conversion->changes};
    Entry written = *matching_entry(reading.model, entry);
    if (!conversion->is_copy) restore_port_types(arena, conversion->format, entry, &written);
    Agreement agreement = verify_entry(arena, entry, &written, &verification);
    report->runs += agreement.runs;
    report->largest_error = fmax(report->largest_error, agreement.largest_error);
    report->largest_steps = fmax(report->largest_steps, agreement.largest_steps);
    if (agreement.doubt && !report->reason) report->reason = format_text(conversion->arena, "%s", agreement.doubt);
  }
}
