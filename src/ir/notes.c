// An entry's notes are a tree that branches on the bits of their names' hashes. Entries are copied freely, so a tree
// never changes: an edit copies the path to its note.
#include "base/map.h"
#include "ir/model.h"

typedef struct NoteTree {
  const PortNote *note;
  const struct NoteTree *branches[2];
} NoteTree;

static uint64_t path_to(const char *name) { return hash_bytes(0, slice_of_text(name)); }

const PortNote *entry_note(const Entry *entry, const char *name) {
  const NoteTree *tree = entry->notes;
  for (uint64_t path = tree ? path_to(name) : 0; tree; path >>= 1) {
    if (text_equals(tree->note->name, name)) return tree->note;
    tree = tree->branches[path & 1];
  }
  return NULL;
}

void put_note(Arena *arena, Entry *entry, PortNote note) { *edit_note(arena, entry, note.name) = note; }

PortNote *edit_note(Arena *arena, Entry *entry, const char *name) {
  const NoteTree **link = &entry->notes;
  for (uint64_t path = path_to(name);; path >>= 1) {
    NoteTree *copy = *link ? arena_copy(arena, *link, sizeof *copy) : NEW(arena, NoteTree);
    *link = copy;
    if (!copy->note || text_equals(copy->note->name, name)) {
      PortNote *note = arena_copy(arena, copy->note ? copy->note : &(PortNote){name}, sizeof *note);
      copy->note = note;
      return note;
    }
    link = &copy->branches[path & 1];
  }
}
