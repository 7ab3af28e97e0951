// The model and the inputs that a command names. Each function exits if it fails.
#pragma once

#include "command.h"

nf_model *open_model(const Command *command);
nf_session *open_session(const Command *command, const nf_model *model);

// The inputs that --input gives.
nf_data *load_inputs(const Command *command, const nf_model *model);

// Seeds the others. Returns their names in a list to free.
Words seed_inputs(nf_data *data, const nf_model *model);

const nf_tensor *run_session(nf_session *session, const nf_data *data);
