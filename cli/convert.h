// What converting one model and converting many have in common.
#pragma once

#include "command.h"
#include "describe.h"

// `labels` may be NULL, and must outlive the options.
nf_convert_options conversion_options(const Command *command, const nf_labels *labels);

// An nf_progress for a job that ends by writing one model.
bool follow_progress(void *context, const char *stage, double fraction);

// Converts it as the command asks, and prints the report.
void convert_model(const Command *command, const nf_model *model, const char *path);

void print_report(const char *path, const nf_report *report);
json_object *json_report(const char *path, const nf_report *report);

// Whether the command names several models, or a folder to put one in.
bool converts_into_folder(const Command *command);
void convert_into_folder(const Command *command);
