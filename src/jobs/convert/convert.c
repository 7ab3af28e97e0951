#include "jobs/convert/convert.h"

#include "formats/inspector.h"
#include "jobs/convert/conversion.h"
#include "jobs/convert/quantize.h"
#include "jobs/convert/wishes.h"
#include "jobs/targets/c_source.h"
#include "jobs/targets/prediction.h"
#include "jobs/targets/preparation.h"
#include "passes/legalize.h"

typedef struct {
  nf_report report;
  Arena *arena;
} Report;

typedef struct {
  const nf_model *source;
  const char *path;
  nf_convert_options options;
} Request;

static void heed_model_flags(Conversion *conversion, OutputFile *file) {
  Arena *arena = conversion->scratch;
  const ModelFlags *flags = conversion->flags;
  for (int i = 0; i < flags->notes.count; i++) APPEND(arena, conversion->changes, flags->notes.at[i]);
  if (!uses_ranges(&conversion->options->quantize)) note_idle_flags(arena, flags, &conversion->changes);
  if (!flags->checks.count) return;
  Source source = source_of_output(arena, file);
  run_model_checks(arena, flags, model_open(arena, &source, &(nf_open_options){0}));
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
