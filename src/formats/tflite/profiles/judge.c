// Holds operators and files to a profile's limits.
#include "base/numbers.h"
#include "formats/tflite/profiles/limits.h"

const Kernel *kernel_at(const TargetProfile *profile, const Site *site) {
  static const Kernel any = {ANY_TYPE, .takes_computed_shape = true};
  const Limits *limits = profile->limits;
  if (site->builtin == BUILTIN(CUSTOM)) {
    const CustomKernel *custom = limits->customs;
    while (custom->name && !text_equals(custom->name, site->name)) custom++;
    return custom->name ? &custom->kernel : NULL;
  }
  if (!limits->kernels) return &any;
  bool is_listed = site->builtin >= 0 && site->builtin < BUILTIN_COUNT && limits->kernels[site->builtin].types;
  return is_listed ? &limits->kernels[site->builtin] : NULL;
}

// ---- One operator

// Those that say what shape the result has.
static unsigned shape_operands(int builtin) {
  switch (builtin) {
  case BUILTIN(FILL):
  case BUILTIN(SPLIT):
  case BUILTIN(TRANSPOSE_CONV): return OPERAND(0);
  case BUILTIN(ARG_MAX):
  case BUILTIN(ARG_MIN):
  case BUILTIN(BROADCAST_TO):
  case BUILTIN(EXPAND_DIMS):
  case BUILTIN(MEAN):
  case BUILTIN(MIRROR_PAD):
  case BUILTIN(PAD):
  case BUILTIN(PADV2):
  case BUILTIN(REDUCE_MAX):
  case BUILTIN(REDUCE_MIN):
  case BUILTIN(REDUCE_PROD):
  case BUILTIN(RESHAPE):
  case BUILTIN(RESIZE_BILINEAR):
  case BUILTIN(RESIZE_NEAREST_NEIGHBOR):
  case BUILTIN(SUM):
  case BUILTIN(TILE):
  case BUILTIN(TRANSPOSE): return OPERAND(1);
  case BUILTIN(SLICE):
  case BUILTIN(SPLIT_V): return OPERAND(1) | OPERAND(2);
  case BUILTIN(STRIDED_SLICE): return OPERAND(1) | OPERAND(2) | OPERAND(3);
  default: return 0;
  }
}

static bool has_computed_shape(const Site *site) {
  for (int i = 0; i < MAX_OPERANDS; i++) {
    if (!(shape_operands(site->builtin) & OPERAND(i))) continue;
    Slot operand = site_input(site, i);
    if (operand.exists && !operand.is_constant) return true;
  }
  return false;
}

static bool has_free_size(const Slot *slot, int first_axis) {
  for (int axis = first_axis; axis < field_count(slot->message, TFL_TENSOR__SHAPE_SIGNATURE); axis++) {
    if (get_int_at(slot->message, TFL_TENSOR__SHAPE_SIGNATURE, axis) < 0) return true;
  }
  return false;
}

static Breach name_dynamic_tensor(const Site *site) {
  const Message *main = get_message_at(site->file, TFL_MODEL__SUBGRAPHS, 0);
  const char *cause = "the model's data";
  for (int i = field_count(main, TFL_SUB_GRAPH__INPUTS) - 1; i >= 0; i--) {
    Slot input = tensor_slot(site->file, main, get_int_at(main, TFL_SUB_GRAPH__INPUTS, i));
    if (has_free_size(&input, 0))
      cause = format_text(site->arena, "the free size of the input '%s'; fix that with --shape",
                          name_of_tensor(site->arena, main, input.index));
  }
  return BREACH(LIMIT_OTHER, format_text(site->arena, "the tensor '%s' is dynamic: its shape is computed from %s",
                                         name_of_tensor(site->arena, site->subgraph, site_result(site).index), cause));
}

static Breach check_release(const Site *site, int release) {
  Arena *arena = site->arena;
  int needed = site->builtin == BUILTIN(CUSTOM) ? FIRST_RELEASE : release_of(site->builtin, site->version);
  if (!release || needed <= release) return FITS;
  int first_version = site->builtin == BUILTIN(BROADCAST_TO) ? 2 : 1;
  Limit limit = release_of(site->builtin, first_version) > release ? LIMIT_OPERATOR : LIMIT_VERSION;
  return BREACH(limit, format_text(arena, "version %d of %s needs %sTFLite %s", site->version, site->name,
                                   needed > LAST_RELEASE ? "a runtime after " : "",
                                   release_text(arena, (int)min64(needed, LAST_RELEASE))));
}

static Breach check_ranks(const Limits *limits, const Kernel *kernel, const Site *site) {
  int highest = site_result(site).rank;
  for (int i = 0; i < site_input_count(site); i++) highest = (int)max64(highest, site_input(site, i).rank);
  int allowed = kernel->max_rank ? kernel->max_rank : limits->max_rank;
  if (highest > allowed)
    return BREACH(LIMIT_HIGH_RANK, format_text(site->arena, "it has %d axes, and %s takes %s up to %d", highest,
                                               limits->title, site->name, allowed));
  if (site_data(site).rank >= kernel->min_rank) return FITS;
  return BREACH(LIMIT_LOW_RANK, format_text(site->arena, "%s takes %s only with %d axes or more", limits->title,
                                            site->name, kernel->min_rank));
}

Breach judge_site(const TargetProfile *profile, const Site *site) {
  const Limits *limits = profile->limits;
  const Kernel *kernel = kernel_at(profile, site);
  if (!kernel) return BREACH(LIMIT_OPERATOR, format_text(site->arena, "%s has no %s", limits->title, site->name));
  if (!kernel->takes_computed_shape && has_computed_shape(site)) return name_dynamic_tensor(site);
  Breach breach = check_ranks(limits, kernel, site);
  if (!breach.limit && kernel->check) breach = kernel->check(site);
  if (breach.limit && !breach.is_risk) return breach;

  Breach risk = breach;
  DType dtype = site_data(site).dtype;
  breach = limits->check ? limits->check(site, profile->version) : FITS;
  if (!breach.limit && !dtype_in(dtype, kernel->types))
    breach = BREACH(LIMIT_TYPE,
                    format_text(site->arena, "%s has no %s for %s", limits->title, site->name, dtype_name(dtype)));
  if (!breach.limit) breach = check_release(site, profile->version);
  if (!breach.limit && kernel->has_no_activation && site_option(site, "fused_activation_function"))
    breach = BREACH(LIMIT_OTHER,
                    format_text(site->arena, "%s has no %s with a fused activation", limits->title, site->name));
  return breach.limit ? breach : risk;
}

Breach check_dense_scales(const Site *site) {
  if (site_input(site, 1).scale_count <= 1 || site_is_hybrid(site)) return FITS;
  return BREACH(LIMIT_OPERATOR, "its weights have a scale for each row, which some ports and versions ignore or refuse",
                .is_risk = true);
}

// ---- A file

const char *site_place(const Site *site, const Map *places) {
  const Origin *origin = map_get(places, SLICE_OF(site->message));
  if (origin) return origin_text(site->arena, origin);
  Slot result = site_result(site);
  const char *name = result.exists ? name_of_tensor(site->arena, site->subgraph, result.index) : "";
  return origin_text(site->arena, &(Origin){name, site->name});
}

// A file has a size for each free one too, and 1 makes sense for a batch alone.
static void judge_inputs(const TargetProfile *profile, const Message *file, Findings *findings) {
  const Message *main = get_message_at(file, TFL_MODEL__SUBGRAPHS, 0);
  for (int i = 0; i < field_count(main, TFL_SUB_GRAPH__INPUTS) && profile->fixes_sizes; i++) {
    Slot input = tensor_slot(file, main, get_int_at(main, TFL_SUB_GRAPH__INPUTS, i));
    if (!has_free_size(&input, 1)) continue;
    const char *name = name_of_tensor(findings->arena, main, input.index);
    report_error(findings, format_text(findings->arena, "input '%s'", name),
                 "it has free sizes, and %s plans for one shape; fix them with --shape", limits_of(profile)->title);
  }
}

void judge_tree(const TargetProfile *profile, const Message *file, const Map *places, Prediction *prediction) {
  Findings *findings = &prediction->findings;
  Arena *arena = findings->arena;
  const Limits *limits = profile->limits;
  judge_inputs(profile, file, findings);
  for (int i = 0; i < field_count(file, TFL_MODEL__SUBGRAPHS); i++) {
    const Message *subgraph = get_message_at(file, TFL_MODEL__SUBGRAPHS, i);
    bool *is_weight = NEW_ARRAY(arena, bool, field_count(subgraph, TFL_SUB_GRAPH__TENSORS));
    for (int j = 0; j < field_count(subgraph, TFL_SUB_GRAPH__OPERATORS); j++) {
      Site site = site_at(arena, file, subgraph, j);
      site.is_weight = is_weight;
      bool widens = site.builtin == BUILTIN(DEQUANTIZE) || site.builtin == BUILTIN(DENSIFY);
      if (widens && site_input(&site, 0).is_constant && site_result(&site).exists)
        is_weight[site_result(&site).index] = true;
      Breach breach = judge_site(profile, &site);
      if (breach.limit)
        (breach.is_risk ? report_warning : report_error)(findings, site_place(&site, places), "%s", breach.reason);
      const Kernel *kernel = kernel_at(profile, &site);
      if (kernel && kernel->registration) texts_add_once(arena, &prediction->operators, kernel->registration);
    }
  }
  if (limits->survey) limits->survey(file, places, prediction);
}
