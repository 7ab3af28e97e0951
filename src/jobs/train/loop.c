// Epochs of batches, and the variables that they change.
#include <math.h>

#include "base/numbers.h"
#include "engine/plan.h"
#include "jobs/train/train.h"

// A call reads one tensor, and its result goes to the other.
typedef struct {
  Tensor now, next;
} Variable;

typedef struct {
  Entry entry;
  Program *program;
  Tensor *inputs;
  Variable **variables; // for each state
} Routine;

typedef LIST(Routine) Routines;

typedef struct {
  Arena *arena, *scratch;
  const Training *training;
  Engine *engine;
  Batches *batches;
  Objective objective;
  int64_t batch_size;
  Map variables; // by the name of a state
  Map routines;  // by the size of a batch, and whether it learns
  Progress progress;
  int64_t done, total; // samples
} Trainer;

typedef struct {
  double loss, accuracy;
} Means;

// ---- Calls

static Variable *variable_for(Trainer *trainer, const State *state) {
  Variable *variable = map_get(&trainer->variables, slice_of_text(state->name));
  if (variable) return variable;
  Tensor initial = constant_tensor(trainer->scratch, state->initial);
  variable = NEW(trainer->arena, Variable);
  *variable = (Variable){tensor_copy(trainer->arena, &initial), tensor_new(trainer->arena, &state->initial->type)};
  map_put(&trainer->variables, slice_of_text(state->name), variable);
  return variable;
}

static Routine routine_for(Trainer *trainer, Entry entry) {
  Arena *arena = trainer->arena;
  Routine routine = {entry, program_new(arena, trainer->engine, entry.graph),
                     NEW_ARRAY(arena, Tensor, entry.graph->inputs.count),
                     NEW_ARRAY(arena, Variable *, entry.states.count)};
  for (int i = 0; i < entry.states.count; i++) routine.variables[i] = variable_for(trainer, &entry.states.at[i]);
  return routine;
}

static const Tensor *call(const Routine *routine, const Tensor *batch, bool learns) {
  const Entry *entry = &routine->entry;
  int input_count = entry_input_count(entry);
  for (int i = 0; i < input_count; i++) {
    routine->inputs[i] = batch[i];
    if (entry->graph->inputs.at[i]->type.rank == 0) routine->inputs[i].rank = 0;
  }
  for (int i = 0; i < entry->states.count; i++) routine->inputs[input_count + i] = routine->variables[i]->now;
  const Tensor *outputs = program_run(routine->program, routine->inputs);
  for (int i = 0; i < entry->states.count && learns; i++) {
    const Tensor *result = &outputs[entry_output_count(entry) + i];
    Variable *variable = routine->variables[i];
    require(tensor_same_shape(result, &variable->now), "the update of '%s' has another shape",
            entry->states.at[i].name);
    memcpy(variable->next.data, result->data, tensor_bytes(result));
    *variable = (Variable){variable->next, variable->now};
  }
  return outputs;
}

static Routines routines_for(Trainer *trainer, int64_t batch_size, bool learns) {
  Arena *arena = trainer->arena;
  const Training *training = trainer->training;
  int64_t key[] = {batch_size, learns};
  Routines *routines = map_get(&trainer->routines, SLICE_OF(key));
  if (routines) return *routines;
  routines = NEW(arena, Routines);
  for (int i = 0; i < training->steps.count; i++) APPEND(arena, *routines, routine_for(trainer, training->steps.at[i]));
  if (!routines->count)
    APPEND(arena, *routines, routine_for(trainer, step_for(arena, &trainer->objective, training, batch_size, learns)));
  map_put(&trainer->routines, SLICE_OF(key), routines);
  return *routines;
}

// ---- Epochs

static Means run_batch(Trainer *trainer, const int64_t *indices, int64_t count, bool learns) {
  Routines routines = routines_for(trainer, count, learns);
  arena_clear(trainer->scratch);
  const Tensor *batch = read_batch(trainer->scratch, trainer->batches, indices, count);
  Means means = {NAN, NAN};
  for (const Routine *routine = routines.at; routine < routines.at + routines.count; routine++) {
    const Tensor *outputs = call(routine, batch, learns);
    if (entry_output_count(&routine->entry) < 1 || !isnan(means.loss)) continue;
    means.loss = tensor_real(&outputs[0], 0);
    require(isfinite(means.loss), "the loss has turned NaN or infinite; try a lower learning rate, or scale the data");
    if (entry_output_count(&routine->entry) > 1) means.accuracy = tensor_real(&outputs[1], 0);
  }
  return means;
}

static Means run_samples(Trainer *trainer, const nf_epoch *epoch, const int64_t *indices, int64_t count, bool learns) {
  Means sums = {0};
  for (int64_t done = 0; done < count;) {
    int64_t size = min64(trainer->batch_size, count - done);
    Means means = run_batch(trainer, indices + done, size, learns);
    sums.loss += means.loss * (double)size;
    sums.accuracy += means.accuracy * (double)size;
    done += size;
    trainer->done += size;
    Buffer stage = {.arena = trainer->scratch};
    buffer_print(&stage, "epoch %d/%d", epoch->number, epoch->count);
    if (!isnan(sums.loss)) buffer_print(&stage, ", %sloss %.4g", learns ? "" : "validation ", sums.loss / (double)done);
    progress_advance(progress_part(trainer->progress, stage.data, 0, 1),
                     (double)trainer->done / (double)trainer->total);
  }
  return count ? (Means){sums.loss / (double)count, sums.accuracy / (double)count} : (Means){NAN, NAN};
}

static void shuffle(int64_t *indices, int64_t count, uint64_t *random) {
  for (int64_t last = count - 1; last > 0; last--) {
    int64_t other = (int64_t)(random_unit(random) * (double)(last + 1));
    int64_t index = indices[last];
    indices[last] = indices[other];
    indices[other] = index;
  }
}

static void run_epochs(Trainer *trainer, const nf_train_options *options) {
  const Training *training = trainer->training;
  int64_t count = sample_count(trainer->batches);
  int64_t held_out = options->validation > 0 ? max64(llround(options->validation * (double)count), 1) : 0;
  require(held_out < count, "holding out %lld of %lld samples leaves none to train on", (long long)held_out,
          (long long)count);
  int64_t *order = NEW_ARRAY(trainer->arena, int64_t, count);
  for (int64_t i = 0; i < count; i++) order[i] = i;
  uint64_t random = (uint64_t)(int64_t)training->settings[SEED].value;
  if (training->shuffles && held_out) shuffle(order, count, &random);
  int epoch_count = (int)training->settings[EPOCHS].value;
  trainer->total = checked_multiply(count, epoch_count);
  for (int past = 0; past < epoch_count; past++) {
    nf_epoch epoch = {past + 1, epoch_count};
    double start = profile_clock();
    if (training->shuffles) shuffle(order, count - held_out, &random);
    Means own = run_samples(trainer, &epoch, order, count - held_out, true);
    Means others = run_samples(trainer, &epoch, order + count - held_out, held_out, false);
    double seconds = profile_clock() - start;
    epoch = (nf_epoch){epoch.number, epoch.count, own.loss, own.accuracy, others.loss, others.accuracy, seconds};
    if (options->on_epoch && !options->on_epoch(options->progress_context, &epoch))
      fail_as(FAILURE_CANCELLED, "cancelled");
  }
}

// ---- The job

// An algorithm whose inputs have a fixed batch takes as many rows as that.
static void start_algorithm(Trainer *trainer, const nf_train_options *options) {
  const Training *training = trainer->training;
  for (int i = 0; i < training->inputs.count; i++) {
    const Value *input = training->inputs.at[i];
    if (input->type.rank == UNRANKED || (input->type.rank && !dim_is_known(input->type.dims[0]))) continue;
    if (options->batch_size)
      fail_as(FAILURE_USAGE, "the shape of the input '%s' fixes the size of a batch", input->name);
    trainer->batch_size = 1;
  }
  for (int i = 0; i < training->initializations.count && !options->resumes; i++) {
    Routine routine = routine_for(trainer, training->initializations.at[i]);
    call(&routine, NULL, true);
  }
}

static Value *trained_weight(Trainer *trainer, int position) {
  Arena *arena = trainer->arena;
  Value *old = trainer->training->weights.at[position];
  State state = {trainer->training->steps.count ? old->name : format_text(arena, "%d", position), old};
  Tensor numbers = tensor_converted(arena, &variable_for(trainer, &state)->now, old->type.dtype);
  for (int64_t i = 0, count = tensor_count(&numbers); i < count; i++) {
    require(isfinite(tensor_real(&numbers, i)), "the weight '%s' has turned NaN or infinite; try a lower learning rate",
            old->name ? old->name : "");
  }
  Value *weight = constant_view(arena, &old->type, numbers.data);
  weight->name = old->name;
  return weight;
}

Values run_training(Arena *arena, const Model *model, const Training *training, const nf_train_options *options,
                    Progress progress) {
  if (options->threads < 0) fail_as(FAILURE_USAGE, "the number of threads is negative");
  Trainer trainer = {arena,
                     arena_new(arena),
                     training,
                     engine_new(arena, options->threads ? options->threads : nf_processor_count(), NULL),
                     batches_open(arena, training, &options->data),
                     .batch_size = (int64_t)training->settings[BATCH_SIZE].value,
                     .variables = {.arena = arena},
                     .routines = {.arena = arena},
                     .progress = progress};
  if (training->steps.count) {
    start_algorithm(&trainer, options);
  } else {
    trainer.objective = objective_for(arena, model->entries.at, training, sample_types(trainer.batches));
    if (training->loss == LOSS_CROSS_ENTROPY) read_classes(trainer.batches, model, trainer.objective.class_count);
  }
  run_epochs(&trainer, options);
  Values weights = values_new(arena, training->weights.count);
  for (int i = 0; i < weights.count; i++) weights.at[i] = trained_weight(&trainer, i);
  return weights;
}
