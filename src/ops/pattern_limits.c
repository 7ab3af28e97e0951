#include "ops/pattern_limits.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/limits.h"
#include "base/numbers.h"

typedef struct {
  int64_t size;
  int64_t empty_parts; // anchors, and choices or repetitions of what may be empty
  bool may_be_empty;
} Cost;

static Cost checked(Cost cost) {
  require_supported(cost.size <= MAX_PATTERN_SIZE, "with its repeats spelled out, its pattern has more than %d parts",
                    MAX_PATTERN_SIZE);
  require_supported(cost.empty_parts <= MAX_PATTERN_EMPTY_PARTS, "its pattern has more than %d parts that may be empty",
                    MAX_PATTERN_EMPTY_PARTS);
  return cost;
}

// From after a '[' to after its ']'.
static const char *past_brackets(const char *at) {
  at += *at == '^';
  for (at += *at == ']'; *at && *at != ']'; at++) {
    const char *end = at[0] == '[' && at[1] && strchr(":.=", at[1]) ? strstr(at + 2, (char[]){at[1], ']', 0}) : NULL;
    if (end) at = end + 1;
  }
  return at + (*at == ']');
}

static Cost take_choices(const char **at, int depth);

static Cost take_atom(const char **at, int depth) {
  char character = *(*at)++;
  bool is_anchor = character == '^' || character == '$';
  if (character == '(') return take_choices(at, depth + 1);
  if (character == '[') *at = past_brackets(*at);
  if (character == '\\' && **at) {
    require_supported(!isdigit((unsigned char)**at), "back-references in its pattern are not supported");
    is_anchor = strchr("bB<>`'", *(*at)++);
  }
  return (Cost){1, is_anchor, is_anchor};
}

static int64_t take_count(const char **at) { return clamp64(strtoll(*at, (char **)at, 10), 0, MAX_PATTERN_SIZE + 1); }

static Cost take_repeat(const char **at, Cost cost) {
  char kind = *(*at)++;
  int64_t fewest = kind == '{' ? take_count(at) : kind == '+';
  int64_t copies = kind == '{' ? fewest : fewest + 1;
  if (kind == '{' && **at == ',') {
    ++*at;
    copies = max64(take_count(at), fewest + 1);
  }
  *at += kind == '{' && **at == '}';
  copies = max64(copies, 1);
  return checked(
      (Cost){cost.size * copies, (cost.empty_parts + cost.may_be_empty) * copies, cost.may_be_empty || !fewest});
}

// Up to the end of the pattern, or past the ')' that ends the group.
static Cost take_choices(const char **at, int depth) {
  require_supported(depth <= MAX_PATTERN_DEPTH, "its pattern is nested more than %d deep", MAX_PATTERN_DEPTH);
  Cost total = {.size = 1};
  for (bool is_empty_so_far = true;;) {
    char next = **at;
    if (next && next != '|' && (next != ')' || !depth)) {
      Cost part = take_atom(at, depth);
      while (**at && strchr("*+?{", **at)) part = take_repeat(at, part);
      total = checked((Cost){total.size + part.size, total.empty_parts + part.empty_parts, total.may_be_empty});
      is_empty_so_far &= part.may_be_empty;
      continue;
    }
    total = checked((Cost){total.size, total.empty_parts + is_empty_so_far, total.may_be_empty || is_empty_so_far});
    *at += next != '\0';
    if (next != '|') return total;
    is_empty_so_far = true;
  }
}

void require_modest_pattern(const char *pattern) { take_choices(&pattern, 0); }
