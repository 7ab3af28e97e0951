// The model and the inputs that a command names. Each function exits if it fails.
#pragma once

#include "command.h"

nf_open_options open_options(const Command *command);
nf_model *open_model(const Command *command, const char *path);
nf_model *open_model_to_run(const Command *command, const char *path);
nf_session *open_session(const Command *command, const nf_model *model);

// NULL without --labels.
nf_labels *read_labels(const Command *command);

// The inputs that --input gives.
nf_data *load_inputs(const Command *command, const nf_model *model);

// Seeds the others. Returns their names in a list to free.
Words seed_inputs(nf_data *data, const nf_model *model);

const nf_tensor *run_session(nf_session *session, const nf_data *data);

// The last part of a path, to free.
char *final_name(const char *path);
bool has_extension(const char *path, const char *extension);
