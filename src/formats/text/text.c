#include "formats/text/text.h"

#include "wire/spelling.h"

Slice choice_word(const AttributeField *field, int position) {
  const char *word = field->choices;
  for (; position > 0 && *word; position--) {
    word += strcspn(word, " ");
    word += *word == ' ';
  }
  return (Slice){word, strcspn(word, " ")};
}

static int probe(Slice bytes) {
  bytes = without_byte_order_mark(bytes);
  return slice_starts_with(bytes, TEXT_HEADER "\n") || slice_starts_with(bytes, TEXT_HEADER "\r\n") ? SURE : 0;
}

static Verdict judge(const Target *target, const Node *node) {
  if (node->op == OP_COMPOSITE) return OBJECT(DECOMPOSE, "it is a composite");
  return node_has_only(node, PLAIN_TYPES | SMALL_FLOATS | SMALL_INTEGERS) ? ACCEPT
                                                                          : OBJECT(NO_REMEDY, "it is not on numbers");
}

static Target target(Arena *arena, const Entry *entry, const WriteOptions *options) {
  return (Target){.name = "The text form", .judge = judge};
}

const Format text_format = {.name = "nfir",
                            .extension = "nfir",
                            .has_entry_points = true,
                            .probe = probe,
                            .read = text_read,
                            .target = target,
                            .write = text_write};
