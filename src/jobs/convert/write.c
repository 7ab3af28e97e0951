// Makes the settled model legal for its format and its device, and writes it.
#include "jobs/convert/conversion.h"
#include "jobs/convert/quantize.h"
#include "jobs/targets/prediction.h"
#include "jobs/targets/preparation.h"
#include "ops/builder.h"
#include "passes/interface.h"
#include "passes/legalize.h"
#include "passes/weights.h"
#include "recipes/classification.h"

// NULL if the writer is to try.
static const char *reason_to_drop_training(const Conversion *conversion) {
  const Training *training = conversion->model.training;
  if (!conversion->format->with_training) return "the format has no place for one";
  if (training->problem) return training->problem;
  if (training->steps.count) return "it is an algorithm of the file's own, not a loss and an optimizer";
  if (asks_to_quantize(&conversion->options->quantize)) return "the weights are quantised";
  bool is_altered = conversion->model.is_altered && !training->is_demanded;
  return is_altered ? "the model's interface has changed" : NULL;
}

static void carry_training(Conversion *conversion, Model *model) {
  const char *reason = reason_to_drop_training(conversion);
  if (reason) {
    drop_training(conversion->scratch, model->training, reason, &conversion->changes);
    model->training = NULL;
    return;
  }
  Training *training = mark_training(conversion->scratch, model);
  for (int i = 0; i < conversion->renamed.count; i++) {
    if (text_equals(conversion->renamed.at[i].from, training->prediction))
      training->prediction = conversion->renamed.at[i].to;
  }
  const Entry *entry = model->entries.at; // a classifier's scores may have lost their own name
  const Node *classification = entry_classification(entry);
  for (int i = 0; classification && i < entry_output_count(entry); i++) {
    if (entry->graph->outputs.at[i] == classification->outputs.at[1]) training->prediction = entry->output_names.at[i];
  }
}

static void refuse_decoder(const Node *node, void *arena) {
  if (node->op != OP_DECODE_WAV) return;
  fail("%s runs only in nnferry's engine; convert the rest with --inputs %s:0,%s:1", origin_text(arena, node->origin),
       node->origin->name, node->origin->name);
}

typedef struct {
  Conversion *conversion;
  Entry entry;
} Legalizing;

static void legalize_entry(void *context) {
  Conversion *conversion = ((Legalizing *)context)->conversion;
  Entry *entry = &((Legalizing *)context)->entry;
  Arena *arena = conversion->scratch;
  WriteOptions options = write_options(conversion);
  graph_visit(entry->graph, refuse_decoder, arena);
  if (!is_same_family(conversion)) entry->graph = without_native_origins(arena, entry->graph);
  settle_port_types(arena, conversion->format, entry, &conversion->changes);
  note_lost_declarations(arena, conversion->format, entry, &conversion->changes);
  if (conversion->format->needs_default_shapes) settle_default_shapes(arena, entry);
  Target target = conversion->format->target(arena, entry, &options);
  entry->graph = legalize(arena, entry->graph, entry->graph->inputs,
                          &(Legalization){&target, .approximations = &conversion->approximations});
  if (target.computes_on_codes)
    note_float_nodes(arena, &conversion->options->quantize, entry->graph, &conversion->changes);
}

// Returns whether it could. If not, it leaves no line in the report but the one that says so.
static bool legalize_further_entry(Legalizing *legalizing) {
  Conversion *conversion = legalizing->conversion;
  int change_count = conversion->changes.count;
  int approximation_count = conversion->approximations.count;
  const char *problem = attempt_in(conversion->scratch, legalize_entry, legalizing);
  if (!problem) return true;
  conversion->changes.count = change_count;
  conversion->approximations.count = approximation_count;
  note_left_out(conversion, &legalizing->entry, problem);
  return false;
}

Model legal_model(Conversion *conversion) {
  Arena *arena = conversion->scratch;
  Model legal = conversion->model;
  if (conversion->is_copy) return legal;
  for (int i = 0; i < legal.omissions.count; i++) APPEND(arena, conversion->changes, legal.omissions.at[i]);
  if (legal.training) carry_training(conversion, &legal);
  if (!is_same_family(conversion)) legal.native = NULL;
  legal.entries.at = arena_copy(arena, legal.entries.at, (size_t)legal.entries.count * sizeof(Entry));
  int kept = 0;
  for (int i = 0; i < legal.entries.count; i++) {
    Legalizing legalizing = {conversion, legal.entries.at[i]};
    if (i == 0) {
      legalize_entry(&legalizing);
    } else if (!legalize_further_entry(&legalizing)) {
      continue;
    }
    conversion->model.entries.at[kept] = conversion->model.entries.at[i];
    legal.entries.at[kept++] = legalizing.entry;
  }
  legal.entries.count = conversion->model.entries.count = kept;
  return legal;
}

// What the rehearsal would note is left for the writing to note.
const nf_prediction *predict(Conversion *conversion, const Model *legal) {
  const TargetProfile *profile = conversion->profile;
  WriteOptions options = write_options(conversion);
  options.changes = &(Texts){0};
  conversion->prediction.findings.arena = conversion->scratch;
  if (conversion->is_copy) {
    profile->family->judge_file(profile, legal, &conversion->prediction);
  } else {
    profile->family->rehearse(conversion->scratch, conversion->format, legal, &options, &conversion->prediction);
  }
  return publish_prediction(conversion->arena, profile, &conversion->prediction, legal->entries.at[0].graph);
}

void write_file(Conversion *conversion, OutputFile *file) {
  Model legal = legal_model(conversion);
  if (conversion->profile) {
    conversion->report.prediction = predict(conversion, &legal);
    require_no_blockers(conversion->scratch, conversion->report.prediction);
  }
  advance(conversion, "writing", 0.1);
  WriteOptions options = write_options(conversion);
  (conversion->is_copy ? conversion->format->copy : conversion->format->write)(conversion->scratch, &legal, &options,
                                                                               file);
}
