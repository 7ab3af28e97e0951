#include "formats/profile.h"

#include "base/nearest.h"

const TargetProfile *profile_named(Arena *arena, const char *name) {
  Texts examples = {0};
  for (int i = 0; format_at(i); i++) {
    const ProfileFamily *family = format_at(i)->profiles;
    if (!family) continue;
    TargetProfile profile = {format_text(arena, "%s", name), family};
    if (family->find(&profile)) return arena_copy(arena, &profile, sizeof profile);
    for (const char *const *example = family->examples; *example; example++) texts_add_once(arena, &examples, *example);
  }
  Buffer choices = {.arena = arena};
  for (int i = 0; i < examples.count; i++) buffer_print(&choices, "%s%s", i ? ", " : "", examples.at[i]);
  fail_as(FAILURE_USAGE, "there is no target called '%s' (there are %s, and the versions between)%s", name,
          buffer_text(&choices), suggestion(arena, name, examples));
}

const Format *format_for_profile(Arena *arena, const Format *format, const TargetProfile *profile) {
  if (format->profiles != profile->family)
    fail_as(FAILURE_USAGE, "%s takes the format %s, not %s", profile->name, profile->format, format->name);
  Format *narrowed = arena_copy(arena, format, sizeof *format);
  if (profile->port_type) narrowed->port_type = profile->port_type;
  if (profile->has_one_entry_point) narrowed->has_entry_points = false;
  return narrowed;
}
