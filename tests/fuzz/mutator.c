// Changes a model field by field. Nearly any change of its bytes would end in the parser.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "formats/inspector.h"
#include "fuzz.h"
#include "wire/flatbuffers.h"
#include "wire/protobuf.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

typedef LIST(Message *) Messages;

typedef struct {
  Arena *arena;
  unsigned seed;
  Messages own, donated; // every message of each tree
} Mutation;

static int below(Mutation *mutation, int64_t limit) { return (int)(rand_r(&mutation->seed) % limit); }
static bool one_in(Mutation *mutation, int count) { return below(mutation, count) == 0; }

// ---- Values

static int64_t awkward_integer(Mutation *mutation, int64_t old) {
  static const int powers[] = {7, 8, 15, 16, 22, 30, 31, 31, 32, 32, 44, 61, 62, 63, 63};
  if (one_in(mutation, 3)) return (int64_t)((uint64_t)old + (one_in(mutation, 2) ? 1 : -1));
  if (!one_in(mutation, 3)) return one_in(mutation, 2) ? below(mutation, 3) - 1 : below(mutation, 14) - 4;
  uint64_t number = (1ULL << powers[below(mutation, COUNT_OF(powers))]) - below(mutation, 2);
  return (int64_t)(one_in(mutation, 4) ? -number : number);
}

static double awkward_real(Mutation *mutation) {
  static const double reals[] = {0, 1, 0.5, 3, 1e-3, 1e-30, 1e-44, 300, 3e9, 1e19, 3e38, INFINITY, NAN};
  return reals[below(mutation, COUNT_OF(reals))] * (one_in(mutation, 3) ? -1 : 1);
}

// A field of bytes often holds the elements of a tensor.
static Slice changed_bytes(Mutation *mutation, Slice old, bool is_text) {
  size_t room = old.size + 16;
  char *bytes = arena_array(mutation->arena, room, 1);
  if (old.size) memcpy(bytes, old.data, old.size);
  size_t width = one_in(mutation, 2) ? 4 : 8;
  if (is_text || old.size < width || one_in(mutation, 4))
    return (Slice){bytes, LLVMFuzzerMutate((uint8_t *)bytes, old.size, room)};
  char *element = bytes + below(mutation, (int64_t)(old.size / width)) * width;
  int64_t integer = 0;
  memcpy(&integer, element, width);
  integer = awkward_integer(mutation, integer);
  float real = (float)awkward_real(mutation);
  bool is_real = width == sizeof real && one_in(mutation, 4);
  memcpy(element, is_real ? (void *)&real : (void *)&integer, width);
  return (Slice){bytes, old.size};
}

// ---- Fields

static void put_item_of(Message *message, const Message *source, int field, int index) {
  FieldKind kind = message->schema[field].kind;
  if (kind_is_real(kind)) {
    put_real(message, field, get_real_at(source, field, index));
  } else if (kind_is_number(kind)) {
    put_int(message, field, get_int_at(source, field, index));
  } else if (kind < KIND_MESSAGE) {
    put_bytes(message, field, get_bytes_at(source, field, index));
  } else if (kind == KIND_UNION) {
    flatbuffers_put_union(message, field, message_copy(message->arena, get_message_at(source, field, index)));
  } else {
    put_message(message, field, message_copy(message->arena, get_message_at(source, field, index)));
  }
}

// Puts an item that some message of the donor has in the same field. Returns false if none has one.
static bool put_donated_item(Mutation *mutation, Message *message, int field) {
  const Message *chosen = NULL;
  for (int i = 0, seen = 0; i < mutation->donated.count; i++) {
    const Message *other = mutation->donated.at[i];
    if (other->type == message->type && field_present(other, field) && one_in(mutation, ++seen)) chosen = other;
  }
  if (chosen) put_item_of(message, chosen, field, below(mutation, field_count(chosen, field)));
  return chosen;
}

// Puts a variant of an item of `old`, or a new item if the index is past its last.
static void put_changed_item(Mutation *mutation, Message *message, const Message *old, int field, int index) {
  const SchemaRow *row = &message->schema[field];
  bool exists = index < field_count(old, field);
  if (kind_is_real(row->kind)) {
    put_real(message, field, awkward_real(mutation));
  } else if (kind_is_number(row->kind) && row->target && !one_in(mutation, 8)) {
    const SchemaRow *enumeration = &message->schema[row->target];
    put_int(message, field, enumeration[1 + below(mutation, enumeration->number)].number);
  } else if (kind_is_number(row->kind)) {
    put_int(message, field, awkward_integer(mutation, exists ? get_int_at(old, field, index) : 0));
  } else if (row->kind < KIND_MESSAGE) {
    Slice bytes = exists ? get_bytes_at(old, field, index) : (Slice){0};
    put_bytes(message, field, changed_bytes(mutation, bytes, row->kind == KIND_STRING));
  } else if (row->kind == KIND_MESSAGE) {
    put_new_message(message, field);
  }
}

// Mostly one that is present.
static int choose_field(Mutation *mutation, const Message *message) {
  int chosen = message->type + 1 + below(mutation, message->schema[message->type].number);
  if (one_in(mutation, 5)) return chosen;
  for (int field = 0, seen = 0; (field = next_field(message, field));) {
    if (one_in(mutation, ++seen)) chosen = field;
  }
  return chosen;
}

// Removes, inserts or replaces one item of one field.
static void mutate_field(Mutation *mutation) {
  Message *message = mutation->own.at[below(mutation, mutation->own.count)];
  if (!message->schema[message->type].number) return;
  int field = choose_field(mutation, message);
  const Message *old = message_alias(mutation->arena, message);
  const SchemaRow *row = &message->schema[field];
  if (row->number == ABSENT_ROW) return;
  int count = field_count(old, field);
  bool inserts = !count || (row->repetition != ONE && one_in(mutation, 4));
  bool removes = !inserts && one_in(mutation, 6);
  int index = below(mutation, count + inserts);
  bool is_donated = one_in(mutation, 4) ^ (row->kind == KIND_STRING || row->kind >= KIND_MESSAGE);

  clear_field(message, field);
  for (int i = 0; i < index; i++) put_item_of(message, old, field, i);
  if (!removes && !(is_donated && put_donated_item(mutation, message, field)))
    put_changed_item(mutation, message, old, field, index);
  for (int i = index + !inserts; i < count; i++) put_item_of(message, old, field, i);
}

// ---- Files

static void list_messages(Arena *arena, Message *message, Messages *list) {
  APPEND(arena, *list, message);
  for (int field = 0; (field = next_field(message, field));) {
    for (int i = 0; message->schema[field].kind >= KIND_MESSAGE && i < field_count(message, field); i++)
      list_messages(arena, get_message_at(message, field, i), list);
  }
}

static Messages parsed(Arena *arena, Slice bytes, const Format **format) {
  Source source = source_of_bytes(arena, "model", bytes);
  source.side_files->are_all = true;
  *format = format_of_content(&source);
  require((*format)->inspector, "it is no message tree");
  Messages list = {0};
  list_messages(arena, (Message *)(*format)->inspector->parse(arena, &source), &list);
  return list;
}

static Slice main_file(Arena *arena, Slice input) { return (Slice){input.data, split_files(arena, input).at[0].size}; }

// In the encoding of `original`.
static Slice encoded(Arena *arena, Message *tree, Slice original) {
  const char *identifier = flatbuffers_has_identifier(original, "CIR0") ? "CIR0" : "TFL3";
  if (!flatbuffers_has_identifier(original, identifier)) return protobuf_encode(arena, tree);
  OutputFile *file = output_open(arena, scratch_path(arena, "mutated"));
  flatbuffers_write(tree, identifier, file);
  output_finish(file);
  return output_contents(arena, file);
}

Slice mutated_tree(Arena *arena, Slice input, Slice donor, unsigned seed) {
  const Format *format = NULL;
  Slice original = main_file(arena, input);
  Mutation mutation = {arena, seed, parsed(arena, original, &format)};
  const Format *donor_format = format;
  mutation.donated = donor.data == input.data ? mutation.own : parsed(arena, main_file(arena, donor), &donor_format);
  require(format == donor_format, "the donor is in another format");
  do mutate_field(&mutation);
  while (one_in(&mutation, 3));

  Buffer result = {.arena = arena};
  Slice changed = encoded(arena, mutation.own.at[0], original);
  buffer_append(&result, changed.data, changed.size);
  buffer_append(&result, input.data + original.size, input.size - original.size);
  return (Slice){result.data, result.size};
}

Slice mutated_number(Arena *arena, Slice text, unsigned seed) {
  Mutation mutation = {arena, seed};
  char *copy = slice_to_text(arena, text);
  char *number = NULL;
  int seen = 0;
  for (char *at = copy; *at; at++) {
    if (strchr("[=, ", at[0]) && isdigit((unsigned char)at[1]) && one_in(&mutation, ++seen)) number = at + 1;
  }
  require(number, "the text has no number");
  char *rest = NULL;
  long long replacement = awkward_integer(&mutation, strtoll(number, &rest, 10));
  return slice_of_text(format_text(arena, "%.*s%lld%s", (int)(number - copy), copy, replacement, rest));
}
