// A conversion under way: what convert.c and convert_verify.c share.
#pragma once

#include "formats/profile.h"
#include "jobs/ports.h"
#include "jobs/progress.h"
#include "jobs/wishes.h"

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

// ---- convert_verify.c

// The caller's inputs are in the source's layout.
void follow_layout(const Conversion *conversion, const Entry *original, Tensor *given);
void verify_file(Conversion *conversion, OutputFile *file, const Tensor *given);
