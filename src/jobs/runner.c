#include "jobs/runner.h"

#include "ops/constant.h"

Runner *runner_new(Arena *arena, Engine *engine, const Entry *entry) {
  Runner *runner = NEW(arena, Runner);
  int count = entry->states.count;
  *runner = (Runner){arena,
                     entry,
                     program_new(arena, engine, entry->graph),
                     NEW_ARRAY(arena, Tensor, entry->graph->inputs.count),
                     NEW_ARRAY(arena, Destination, entry->graph->outputs.count),
                     NEW_ARRAY(arena, Tensor, count),
                     {NEW_ARRAY(arena, Tensor, count), NEW_ARRAY(arena, Tensor, count)}};
  for (int i = 0; i < count; i++) {
    runner->initial_states[i] = constant_tensor(arena, entry->states.at[i].initial);
    for (int set = 0; set < COUNT_OF(runner->states); set++)
      runner->states[set][i] = tensor_copy(arena, &runner->initial_states[i]);
  }
  return runner;
}

void runner_reset(Runner *runner) {
  for (int i = 0; i < runner->entry->states.count; i++) {
    memcpy(runner->states[runner->current][i].data, runner->initial_states[i].data,
           tensor_bytes(&runner->initial_states[i]));
  }
}

const Tensor *runner_call(Runner *runner) {
  const Entry *entry = runner->entry;
  for (int i = 0; i < entry->states.count; i++) {
    const Tensor *next = &runner->states[!runner->current][i];
    runner->inputs[entry_input_count(entry) + i] = runner->states[runner->current][i];
    runner->destinations[entry_output_count(entry) + i] = (Destination){next->data, tensor_bytes(next)};
  }
  const Tensor *outputs = program_run_into(runner->program, runner->inputs, runner->destinations);
  for (int i = 0; i < entry->states.count; i++) {
    const Tensor *result = &outputs[entry_output_count(entry) + i];
    const Tensor *next = &runner->states[!runner->current][i];
    require(result->dtype == next->dtype && tensor_same_shape(result, next), "the state '%s' changes its shape",
            entry->states.at[i].name);
    if (result->data != next->data) memcpy(next->data, result->data, tensor_bytes(next));
  }
  runner->current = !runner->current;
  return outputs;
}
