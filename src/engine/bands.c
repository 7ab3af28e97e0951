// Tiling across steps. A group of steps runs one band of its last step's items at a time, and each earlier step makes
// just the items that the later ones will reach. The tensors between them then never exist whole: each worker has a
// window that slides over them and stays in its cache. So a padding, a chain of activations, an inverted residual block
// and the rows of an attention are all fused by this one mechanism, and threads meet once for the group.
#include <stdlib.h>

#include "engine/plan.h"

enum {
  MAX_MEMBERS = 32,
  LEAST_TENSOR_BYTES = 320 * 1024, // smaller ones stay in the cache anyway
  LEAST_SHARED_BYTES = 96 * 1024,  // but with several threads they would travel between caches
  CACHE_BYTES = 512 * 1024,        // for a group's windows and weights
  WINDOW_BYTES = 384 * 1024,       // what the windows grow to
  BANDS_PER_THREAD = 4,
};

// A tensor that no machine could hold must still be refused at once, and not be worked through for hours.
static const int64_t largest_tensor_bytes = INT64_C(1) << 32;

typedef struct {
  int64_t first, end;
} Range;

static bool is_empty(Range range) { return range.end <= range.first; }

static Range hull(Range a, Range b) {
  return is_empty(a) ? b : is_empty(b) ? a : (Range){min64(a.first, b.first), max64(a.end, b.end)};
}

// ---- Between items and bytes

typedef struct {
  Reach reach;
  int64_t image_bytes;
  int source; // the member that makes it; -1 for none
} Link;

typedef struct {
  Step *step;
  Link *inputs, output;
  int64_t capacity; // of each worker's window
  double seconds;   // of the first worker, while a profile is taken
} Member;

static int64_t byte_at(const Step *step, const Link *link, int64_t item, int64_t distance) {
  int64_t image = item < step->image_items ? 0 : item / step->image_items;
  int64_t start = (item - image * step->image_items) * link->reach.step - link->reach.before;
  return image * link->image_bytes + clamp64(start + distance, 0, link->image_bytes);
}

static Range bytes_of(const Step *step, const Link *link, Range items) {
  return (Range){byte_at(step, link, items.first, 0), byte_at(step, link, items.end - 1, link->reach.extent)};
}

static int64_t item_at(const Member *member, int64_t byte) {
  const Link *link = &member->output;
  int64_t image = byte < link->image_bytes ? 0 : byte / link->image_bytes;
  return image * member->step->image_items + (byte - image * link->image_bytes) / link->reach.step;
}

// ---- Running

// What one worker has of one member's result.
typedef struct {
  Range held, wanted, missing; // items
  Range reached;               // bytes
} Progress;

typedef struct {
  Member *members;
  int count;
  int64_t band_items, unit; // the first is a multiple of the second
  Progress *progress;       // [workers][MAX_MEMBERS]
} Group;

static const Step *last_step(const Group *group) { return group->members[group->count - 1].step; }
static int64_t band_count(const Group *group) { return ceil_divide(last_step(group)->items, group->band_items); }

static bool goes_on(const Progress *progress) {
  return progress->wanted.first >= progress->held.first && progress->wanted.first < progress->held.end;
}

// From the last member to the first, finds what each has yet to make for a band.
static void find_missing(const Group *group, Progress *progress, int64_t band) {
  for (int i = 0; i < group->count; i++) progress[i].reached = progress[i].wanted = progress[i].missing = (Range){0};
  int64_t first = band * group->band_items;
  progress[group->count - 1].missing = (Range){first, min64(first + group->band_items, last_step(group)->items)};
  for (int i = group->count - 1; i >= 0; i--) {
    const Member *member = &group->members[i];
    Progress *own = &progress[i];
    if (!is_empty(own->reached)) {
      own->wanted = (Range){item_at(member, own->reached.first), item_at(member, own->reached.end - 1) + 1};
      own->missing = (Range){goes_on(own) ? own->held.end : own->wanted.first, own->wanted.end};
    }
    for (int j = 0; !is_empty(own->missing) && j < member->step->inputs.count; j++) {
      const Link *link = &member->inputs[j];
      if (link->source < 0) continue;
      progress[link->source].reached = hull(progress[link->source].reached, bytes_of(member->step, link, own->missing));
    }
  }
}

// Moves the window to the wanted items, with those of them that it holds. Bytes keep their alignment.
static void slide_window(const Member *member, Progress *progress, int worker) {
  const Slot *slot = member->step->outputs.at[0].slot;
  int64_t start = byte_at(member->step, &member->output, progress->wanted.first, 0);
  int64_t kept = byte_at(member->step, &member->output, progress->missing.first, 0) - start;
  int64_t place = worker * member->capacity + start % SLOT_ALIGNMENT;
  char *data = slot->tensor.data;
  if (kept) memmove(data + place, data + (start + slot->shifts[worker].shift), (size_t)kept);
  slot->shifts[worker].shift = place - start;
  progress->held = progress->wanted;
}

static void run_bands(const void *context, int64_t begin, int64_t end, int worker) {
  const Step *step = context;
  const Group *group = step->state;
  Progress *progress = group->progress + worker * MAX_MEMBERS;
  bool is_timed = worker == 0 && step->plan->engine->profile;
  for (int64_t band = begin; band < end; band++) {
    find_missing(group, progress, band);
    for (int i = 0; i < group->count; i++) {
      Member *member = &group->members[i];
      if (is_empty(progress[i].missing)) continue;
      if (i + 1 < group->count) slide_window(member, &progress[i], worker);
      if (is_timed) member->seconds -= profile_clock();
      member->step->task(member->step, progress[i].missing.first, progress[i].missing.end, worker);
      if (is_timed) member->seconds += profile_clock();
    }
  }
}

static void run_group(const Step *step) {
  const Group *group = step->state;
  const Engine *engine = step->plan->engine;
  for (int worker = 0; worker < pool_size(engine->pool); worker++) {
    for (int i = 0; i < group->count; i++) group->progress[worker * MAX_MEMBERS + i].held = (Range){0};
  }
  pool_run(engine->pool, run_bands, step, band_count(group), step->grain);
  for (int i = 0; engine->profile && i < group->count; i++) {
    profile_add(engine->profile, group->members[i].step, group->members[i].seconds);
    group->members[i].seconds = 0;
  }
}

// ---- Sizing a group

static Link link_to(const Step *step, const Operand *operand, const Steps *steps) {
  Link link = {operand->reach, slot_bytes(operand->slot) / (step->items / step->image_items), -1};
  for (int i = 0; steps && i < steps->count; i++) {
    if (steps->at[i]->outputs.at[0].slot == operand->slot->owner) link.source = i;
  }
  return link;
}

// With the smallest bands in which every member is efficient, and which cut as few members' items as can be.
static Group group_of(Arena *arena, Steps steps) {
  Group group = {NEW_ARRAY(arena, Member, steps.count), steps.count};
  int64_t items = steps.at[steps.count - 1]->items;
  group.unit = 1;
  for (int i = 0; i < steps.count; i++) {
    Step *step = steps.at[i];
    Member *member = &group.members[i];
    *member = (Member){step, NEW_ARRAY(arena, Link, step->inputs.count), link_to(step, step->outputs.at, NULL)};
    for (int j = 0; j < step->inputs.count; j++) member->inputs[j] = link_to(step, &step->inputs.at[j], &steps);
    group.band_items =
        max64(group.band_items, (int64_t)((double)step->least_items * (double)items / (double)step->items));
    if (items % step->items == 0) group.unit = max64(group.unit, items / step->items);
  }
  group.band_items = round_up(max64(group.band_items, 1), group.unit);
  return group;
}

// Makes each window large enough for a worker that starts at this band. Returns their bytes.
static int64_t fit_windows(const Group *group, int64_t band) {
  Progress progress[MAX_MEMBERS];
  for (int i = 0; i < group->count; i++) progress[i].held = (Range){0};
  find_missing(group, progress, band);
  int64_t total = 0;
  for (int i = 0; i + 1 < group->count; i++) {
    Member *member = &group->members[i];
    Range bytes =
        is_empty(progress[i].wanted) ? (Range){0} : bytes_of(member->step, &member->output, progress[i].wanted);
    member->capacity =
        max64(member->capacity, round_up(bytes.end - bytes.first + CODE_OVERREAD, SLOT_ALIGNMENT) + SLOT_ALIGNMENT);
    total += member->capacity;
  }
  return total;
}

// Windows must be a small part of their tensors: each thread computes its first one anew.
static bool is_profitable(Plan *plan, Steps steps, int64_t tensor_bytes) {
  Group group = group_of(plan->scratch, steps);
  int64_t bytes = fit_windows(&group, band_count(&group) / 2);
  for (int i = 0; i < group.count; i++) {
    const Member *member = &group.members[i];
    bytes += member->step->weight_bytes;
    if (member->capacity * (1 + plan_threads(plan)) > slot_bytes(member->step->outputs.at[0].slot)) return false;
  }
  return bytes <= max64(CACHE_BYTES, tensor_bytes / 3);
}

// Larger bands cost less to start, and have fewer rows to carry over.
static void widen_bands(const Plan *plan, Group *group) {
  double band_bytes = 1;
  for (int i = 0; i + 1 < group->count; i++)
    band_bytes += (double)slot_bytes(group->members[i].step->outputs.at[0].slot) / (double)band_count(group);
  int64_t least_bands = plan_threads(plan) > 1 ? plan_threads(plan) * BANDS_PER_THREAD : 1;
  group->band_items *= max64(min64((int64_t)(WINDOW_BYTES / band_bytes), band_count(group) / least_bands), 1);
}

// Where threads have only a few bands each, those are widened to divide each thread's share.
static void balance_bands(const Plan *plan, Group *group) {
  const int threads = plan_threads(plan);
  if (threads == 1 || band_count(group) >= 2 * threads * BANDS_PER_THREAD) return;
  const int64_t share = ceil_divide(last_step(group)->items, threads * group->unit);
  const int64_t pieces = max64(share * group->unit / group->band_items, 1);
  int64_t dividing = pieces;
  while (share % dividing) dividing--;
  group->band_items = ceil_divide(share, 3 * dividing >= pieces ? dividing : pieces) * group->unit;
}

static Step *merged_step(Plan *plan, Steps steps) {
  int threads = plan_threads(plan);
  Group *group = NEW(plan->arena, Group);
  *group = group_of(plan->arena, steps);
  widen_bands(plan, group);
  balance_bands(plan, group);
  for (int64_t band = 0; band < band_count(group); band++) fit_windows(group, band);
  group->progress = NEW_ARRAY(plan->arena, Progress, threads * MAX_MEMBERS);
  double shares = 0;
  for (int i = 0; i < group->count; i++) {
    shares += (double)steps.at[i]->items / (double)steps.at[i]->grain;
    if (i + 1 == group->count) break;
    Slot *slot = steps.at[i]->outputs.at[0].slot;
    slot->size = threads * group->members[i].capacity;
    slot->shifts = memset(arena_buffer(plan->arena, threads * sizeof(BandShift)), 0, threads * sizeof(BandShift));
  }
  Step *step = arena_copy(plan->arena, last_step(group), sizeof *step);
  step->run = run_group;
  step->state = group;
  step->kernel = "bands";
  step->operations = 0;
  step->grain = 1 + (int64_t)((double)band_count(group) / shares);
  return step;
}

// ---- Choosing groups. Only a group's last step has a result that is seen outside it.

typedef struct Candidate {
  Step *step;
  LIST(struct Candidate *) readers;
  bool is_read_anywhere;
  struct Candidate *last; // of its group
  Steps members;          // if it is that one
} Candidate;

static bool goes_by_bands(const Step *step) {
  return step->task && step->outputs.count == 1 && step->outputs.at[0].reach.extent;
}

static int64_t result_bytes(const Candidate *candidate) { return slot_bytes(candidate->step->outputs.at[0].slot); }

static int larger_first(const void *left, const void *right) {
  const Candidate *a = *(const Candidate *const *)left;
  const Candidate *b = *(const Candidate *const *)right;
  if (result_bytes(a) != result_bytes(b)) return result_bytes(a) > result_bytes(b) ? -1 : 1;
  return b->step->position - a->step->position;
}

static Steps in_order(Arena *arena, Steps a, Steps b) {
  Steps both = {NEW_ARRAY(arena, Step *, a.count + b.count)};
  for (int i = 0, j = 0; i < a.count || j < b.count;) {
    bool takes_a = j == b.count || (i < a.count && a.at[i]->position < b.at[j]->position);
    both.at[both.count++] = takes_a ? a.at[i++] : b.at[j++];
  }
  return both;
}

static void try_to_merge(Plan *plan, Candidate *all, Candidate *candidate) {
  if (candidate->last != candidate) return;
  Candidate *last = candidate->readers.at[0]->last;
  for (int i = 1; i < candidate->readers.count; i++) {
    if (candidate->readers.at[i]->last != last) return;
  }
  if (candidate->members.count + last->members.count > MAX_MEMBERS) return;
  Steps both = in_order(plan->scratch, candidate->members, last->members);
  if (!is_profitable(plan, both, result_bytes(candidate))) return;
  last->members = both;
  for (int i = 0; i < both.count; i++) all[both.at[i]->position].last = last;
}

static Candidate *list_readers(Plan *plan, Steps steps) {
  Candidate *all = NEW_ARRAY(plan->scratch, Candidate, steps.count);
  int64_t least_bytes = plan_threads(plan) > 1 ? LEAST_SHARED_BYTES : LEAST_TENSOR_BYTES;
  for (int i = 0; i < steps.count; i++) {
    Step *step = steps.at[i];
    all[i] = (Candidate){step, .last = &all[i], .members = {&steps.at[i], 1}};
    step->position = i;
    for (int j = 0; j < step->outputs.count; j++) step->outputs.at[j].slot->first_step = i;
    for (int j = 0; j < step->inputs.count; j++) {
      const Operand *input = &step->inputs.at[j];
      const Slot *owner = input->slot->owner;
      if (!owner->is_planned || slot_bytes(owner) < least_bytes || slot_bytes(owner) > largest_tensor_bytes) continue;
      Candidate *source = &all[owner->first_step];
      APPEND(plan->scratch, source->readers, &all[i]);
      source->is_read_anywhere |=
          !goes_by_bands(step) || !input->reach.extent || slot_bytes(input->slot) != slot_bytes(owner);
    }
  }
  return all;
}

Steps merge_into_bands(Plan *plan, Steps steps) {
  Candidate *all = list_readers(plan, steps);
  LIST(Candidate *) mergeable = {0};
  for (Candidate *one = all; one < all + steps.count; one++) {
    if (!one->readers.count || one->is_read_anywhere || !goes_by_bands(one->step)) continue;
    if (!one->step->outputs.at[0].slot->is_kept) APPEND(plan->scratch, mergeable, one);
  }
  if (!mergeable.count) return steps;
  qsort(mergeable.at, (size_t)mergeable.count, sizeof *mergeable.at, larger_first);
  for (int round = 0; round < 2; round++) { // a tensor with several readers has to wait for those to merge
    for (int i = 0; i < mergeable.count; i++) try_to_merge(plan, all, mergeable.at[i]);
  }
  Steps merged = {0};
  for (Candidate *one = all; one < all + steps.count; one++) {
    if (one->last != one) continue;
    for (int i = 0; i < one->members.count; i++) one->members.at[i]->position = merged.count;
    Step *step = one->members.count > 1 ? merged_step(plan, one->members) : one->step;
    APPEND(plan->arena, merged, step);
  }
  return merged;
}
