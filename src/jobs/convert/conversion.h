// A conversion under way: what the files of its steps share.
#pragma once

#include "formats/profile.h"
#include "jobs/convert/ports.h"
#include "jobs/convert/wishes.h"
#include "jobs/progress.h"

typedef struct {
  Arena *arena;   // of the report
  Arena *scratch; // of everything else
  const nf_convert_options *options;
  const Format *format, *source_format;
  const TargetProfile *profile; // may be NULL
  Prediction prediction;        // for that
  Model model;                  // what the written file has to equal
  bool is_copy;                 // of the source's own structure, which does not go through the IR
  Texts unread;                 // the nodes that are written back without being understood
  Texts changes, approximations;
  Renames renamed;
  const ModelFlags *flags; // may be NULL
  Progress progress;       // of what is left to do
  nf_report report;
} Conversion;

static inline void advance(const Conversion *conversion, const char *stage, double fraction) {
  progress_advance(progress_part(conversion->progress, stage, 0, 1), fraction);
}

static inline WriteOptions write_options(Conversion *conversion) {
  return (WriteOptions){conversion->options->opset, conversion->format->form, &conversion->changes,
                        conversion->profile};
}

static inline bool is_same_family(const Conversion *conversion) {
  return conversion->source_format->read == conversion->format->read;
}

// ---- settle.c

void take_given_metadata(Conversion *conversion);
void choose_entries(Conversion *conversion);
void note_left_out(Conversion *conversion, const Entry *entry, const char *reason);
void settle_entries(Conversion *conversion);
void settle_metadata(Conversion *conversion);

// ---- write.c

// The model as the writer takes it. A further entry point that the target cannot take leaves both this and the source.
Model legal_model(Conversion *conversion);
const nf_prediction *predict(Conversion *conversion, const Model *legal);
void write_file(Conversion *conversion, OutputFile *file);

// ---- read_back.c

// The caller's inputs are in the source's layout.
void follow_layout(const Conversion *conversion, const Entry *original, Tensor *given);
void verify_file(Conversion *conversion, OutputFile *file, const Tensor *given);
