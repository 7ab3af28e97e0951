#include "jobs/convert.h"

#include "base/utf8.h"
#include "formats/inspector.h"
#include "jobs/conversion.h"
#include "jobs/quantize.h"
#include "jobs/signatures.h"
#include "jobs/targets/c_source.h"
#include "jobs/targets/prediction.h"
#include "jobs/targets/preparation.h"
#include "jobs/wishes.h"
#include "ops/builder.h"
#include "passes/interface.h"
#include "passes/io_layout.h"
#include "passes/legalize.h"
#include "passes/weights.h"
#include "recipes/classification.h"

typedef struct {
  nf_report report;
  Arena *arena;
} Report;

typedef struct {
  const nf_model *source;
  const char *path;
  nf_convert_options options;
} Request;

static void advance(const Conversion *conversion, const char *stage, double fraction) {
  progress_advance(progress_part(conversion->progress, stage, 0, 1), fraction);
}

// ---- What the target can hold

static WriteOptions write_options(Conversion *conversion) {
  return (WriteOptions){conversion->options->opset, conversion->format->form, &conversion->changes,
                        conversion->profile};
}

static bool is_same_family(const Conversion *conversion) {
  return conversion->source_format->read == conversion->format->read;
}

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

static void note_left_out(Conversion *conversion, const Entry *entry, const char *reason) {
  APPEND(conversion->scratch, conversion->changes,
         format_text(conversion->scratch, "the signature '%s' is left out, since %s", entry->name, reason));
}

// The chosen one is never left out.
static void choose_entries(Conversion *conversion) {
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

static const nf_loss *keep_losses(Arena *arena, const Loss *losses, int count) {
  nf_loss *copies = NEW_ARRAY(arena, nf_loss, count);
  for (int i = 0; i < count; i++) copies[i] = (nf_loss){format_text(arena, "%s", losses[i].name), losses[i].error};
  return copies;
}

// From here on, the quantised model is the one that the written file has to equal.
static void quantize_source(Conversion *conversion, Tensor *given) {
  const double share = 0.8; // of the whole job's time
  Quantizing job = {&conversion->options->quantize,
                    conversion->format,
                    write_options(conversion),
                    progress_part(conversion->progress, "quantising", 0, share),
                    given,
                    conversion->flags};
  quantize_model(conversion->scratch, &conversion->model, &job);
  conversion->progress.begin = share;
  nf_report *report = &conversion->report;
  report->output_loss_count = job.output_losses ? entry_output_count(conversion->model.entries.at) : 0;
  report->output_losses = keep_losses(conversion->arena, job.output_losses, report->output_loss_count);
  report->layer_loss_count = job.layer_count;
  report->layer_losses = keep_losses(conversion->arena, job.layer_losses, job.layer_count);
}

static void settle_entries(Conversion *conversion) {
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

static void settle_metadata(Conversion *conversion) {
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

static void take_given_metadata(Conversion *conversion) {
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

// The model as the writer takes it. A further entry point that the target cannot take leaves both this and the source.
static Model legal_model(Conversion *conversion) {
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
static const nf_prediction *predict(Conversion *conversion, const Model *legal) {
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

static void write_file(Conversion *conversion, OutputFile *file) {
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

// ---- The job

static void heed_model_flags(Conversion *conversion, OutputFile *file) {
  Arena *arena = conversion->scratch;
  const ModelFlags *flags = conversion->flags;
  for (int i = 0; i < flags->notes.count; i++) APPEND(arena, conversion->changes, flags->notes.at[i]);
  if (!uses_ranges(&conversion->options->quantize)) note_idle_flags(arena, flags, &conversion->changes);
  if (!flags->checks.count) return;
  Source source = source_of_output(arena, file);
  run_model_checks(arena, flags, model_open(arena, &source, &(nf_open_options){0}));
}

static const char *const *keep_texts(Arena *arena, Texts texts) {
  const char **copies = NEW_ARRAY(arena, const char *, texts.count);
  for (int i = 0; i < texts.count; i++) copies[i] = format_text(arena, "%s", texts.at[i]);
  return copies;
}

static const nf_rename *keep_renames(Arena *arena, Renames renames) {
  nf_rename *copies = NEW_ARRAY(arena, nf_rename, renames.count);
  for (int i = 0; i < renames.count; i++)
    copies[i] = (nf_rename){format_text(arena, "%s", renames.at[i].from), format_text(arena, "%s", renames.at[i].to)};
  return copies;
}

static OutputFile *open_output(Arena *arena, const Format *format, const char *path) {
  return format->folder_entries ? output_open_folder(arena, path, format->folder_entries) : output_open(arena, path);
}

// A file that is no model can only change its encoding. It is verified by reading it back and comparing.
static Report *transcode(Arena *arena, const Request *request, const Format *format) {
  const nf_model *source = request->source;
  const Inspector *inspector = source->format->inspector;
  require(!format->read && inspector == format->inspector, "a file in the format %s cannot become one in %s",
          source->format->name, format->name);
  Arena *scratch = arena_new(arena);
  const Message *original = inspector->parse(scratch, &source->source);
  OutputFile *file = output_open(scratch, request->path);
  inspector->save(scratch, original, &(WriteOptions){.form = format->form, .changes = &(Texts){0}}, file);
  Source written = source_of_output(scratch, file);
  Findings differences = {scratch};
  inspector->compare(original, inspector->parse(scratch, &written), &differences);
  if (differences.list.count) fail_as(FAILURE_MISMATCH, "the written file differs: %s", differences.list.at[0].message);
  Report *report = arena_copy(arena, &(Report){{format->name, output_size(file), true}, arena}, sizeof *report);
  output_commit(file);
  arena_free(scratch);
  return report;
}

// A C array holds a TFLite file, unless the options say otherwise.
static const Format *choose_format(const nf_convert_options *options, const char *path, const Format *source_format) {
  if (!is_c_source_path(path))
    return options->format ? format_named(options->format) : format_of_path(path, source_format);
  const Format *format = format_named(options->format ? options->format : "tflite");
  if (format->folder_entries || !format->read)
    fail_as(FAILURE_USAGE, "the format %s cannot be a C array", format->name);
  return format;
}

static void take_profile(Conversion *conversion, const TargetProfile *profile) {
  conversion->profile = profile;
  conversion->format = format_for_profile(conversion->scratch, conversion->format, profile);
}

// A model with nodes that cannot be read can only be copied.
static void fix_sizes(Conversion *conversion, const Tensor *given) {
  Texts unread = {0};
  for (int i = 0; i < conversion->model.entries.count; i++)
    list_unreadable_nodes(conversion->scratch, conversion->model.entries.at[i].graph, &unread);
  if (!unread.count)
    fix_batch_sizes(conversion->scratch, conversion->profile, &conversion->model, given, &conversion->changes);
}

const nf_prediction *rehearse_conversion(Arena *arena, const nf_model *model, const TargetProfile *profile) {
  Conversion conversion = {.arena = arena,
                           .scratch = arena_new(arena),
                           .options = &(nf_convert_options){0},
                           .format = format_named(profile->format),
                           .source_format = model->format,
                           .model = *model->model};
  take_profile(&conversion, profile);
  choose_entries(&conversion);
  fix_sizes(&conversion, NEW_ARRAY(arena, Tensor, model->info.input_count));
  settle_entries(&conversion);
  Model legal = legal_model(&conversion);
  conversion.prediction.findings.arena = conversion.scratch;
  for (int i = 0; i < conversion.changes.count; i++)
    report_warning(&conversion.prediction.findings, "", "in converting, %s", conversion.changes.at[i]);
  const nf_prediction *prediction = predict(&conversion, &legal);
  arena_free(conversion.scratch);
  return prediction;
}

// The verified file is not kept.
static OutputFile *as_c_source(Conversion *conversion, OutputFile *file, const char *path) {
  Arena *arena = conversion->scratch;
  require(!output_companion(file), "the model needs a second file, so it cannot be a C array");
  OutputFile *source = output_open(arena, path);
  write_c_source(arena, output_contents(arena, file), &conversion->prediction, source);
  return source;
}

static void *convert(Arena *arena, const void *context) {
  const Request *request = context;
  nf_convert_options *options = arena_copy(arena, &request->options, sizeof *options);
  const char *path = without_final_slashes(arena, request->path);
  const Model *model = request->source->model;
  const Format *source_format = request->source->format;
  const Format *format = choose_format(options, path, source_format);
  if (options->target) require_model(request->source);
  if (!source_format->read || !format->read) return transcode(arena, request, format);
  Conversion conversion = {.arena = arena,
                           .scratch = arena_new(arena),
                           .options = options,
                           .format = format,
                           .source_format = source_format,
                           .model = *model,
                           .flags = request->source->flags,
                           .progress = {options->progress, options->progress_context, .end = 1},
                           .report = {.format = format->name}};
  nf_report *report = &conversion.report;
  advance(&conversion, "converting", 0);
  if (options->target) {
    take_profile(&conversion, profile_named(conversion.scratch, options->target));
    fit_quantization(conversion.scratch, conversion.profile, &options->quantize, &conversion.changes);
  }
  take_given_metadata(&conversion);
  choose_entries(&conversion);
  Tensor *given = NEW_ARRAY(conversion.scratch, Tensor, entry_input_count(model->entries.at));
  arrange_inputs(conversion.scratch, request->source, options->inputs, options->input_count, given);
  if (conversion.profile) fix_sizes(&conversion, given);
  if (asks_to_quantize(&options->quantize)) quantize_source(&conversion, given);
  const Entry original = conversion.model.entries.at[0];
  settle_entries(&conversion);
  settle_metadata(&conversion);
  follow_layout(&conversion, &original, given);

  OutputFile *file = open_output(conversion.scratch, format, format->folder_entries ? path : request->path);
  write_file(&conversion, file);
  if (conversion.flags) heed_model_flags(&conversion, file);
  if (options->skip_verification) {
    report->reason = "verification was turned off";
  } else {
    advance(&conversion, "verifying", 0.3);
    verify_file(&conversion, file, given);
  }
  report->verified = !report->reason;
  if (report->verified) report->caveat = format->caveat ? format->caveat : source_format->caveat;
  for (const OutputFile *part = file; part; part = output_companion(part)) report->bytes += output_size(part);
  for (int i = 0; i < request->source->info.file_count; i++)
    report->source_bytes += request->source->info.files[i].size;
  report->renamed = keep_renames(arena, conversion.renamed);
  report->renamed_count = conversion.renamed.count;
  report->changes = keep_texts(arena, conversion.changes);
  report->change_count = conversion.changes.count;
  report->approximations = keep_texts(arena, conversion.approximations);
  report->approximation_count = conversion.approximations.count;
  Report *handle = arena_copy(arena, &(Report){*report, arena}, sizeof *handle);
  advance(&conversion, "finishing", 1);
  output_commit(is_c_source_path(path) ? as_c_source(&conversion, file, path) : file);
  arena_free(conversion.scratch);
  return handle;
}

nf_report *nf_convert(const nf_model *model, const char *path, const nf_convert_options *options, nf_error **error) {
  return guarded_new(convert, &(Request){model, path, options ? *options : (nf_convert_options){0}}, error);
}

void nf_report_free(nf_report *report) {
  if (report) arena_free(((Report *)report)->arena);
}
