#include "base/nearest.h"

#include <ctype.h>

#include "base/numbers.h"

enum { LONGEST_NAME = 255, MOST_EDITS = 4 };

static bool is_same_letter(char a, char b) { return tolower((unsigned char)a) == tolower((unsigned char)b); }

// How many letters must be added, dropped, changed or swapped with a neighbour. Case does not count.
static int count_edits(const char *a, int a_size, const char *b, int b_size) {
  int rows[3][LONGEST_NAME + 1] = {{0}};
  for (int i = 0; i <= a_size; i++) {
    int *row = rows[i % 3];
    const int *above = rows[(i + 2) % 3];
    const int *two_above = rows[(i + 1) % 3];
    for (int j = 0; j <= b_size; j++) {
      row[j] = i + j;
      if (!i || !j) continue;
      int64_t best = min64(min64(row[j - 1], above[j]) + 1, above[j - 1] + !is_same_letter(a[i - 1], b[j - 1]));
      bool is_swap = i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) && is_same_letter(a[i - 2], b[j - 1]);
      row[j] = (int)(is_swap ? min64(best, two_above[j - 2] + 1) : best);
    }
  }
  return rows[a_size % 3][b_size];
}

const char *nearest_name(const char *name, const char *const *candidates, int count) {
  int size = (int)strnlen(name, LONGEST_NAME + 1);
  int fewest = (int)min64((size + 1) / 3, MOST_EDITS) + 1;
  const char *nearest = NULL;
  for (int i = 0; i < count && size <= LONGEST_NAME; i++) {
    int other_size = (int)strnlen(candidates[i], LONGEST_NAME + 1);
    if (other_size > LONGEST_NAME || max64(size - other_size, other_size - size) >= fewest) continue;
    int edits = count_edits(name, size, candidates[i], other_size);
    if (edits >= fewest) continue;
    fewest = edits;
    nearest = candidates[i];
  }
  return nearest;
}

const char *suggestion(Arena *arena, const char *name, Texts candidates) {
  const char *nearest = nearest_name(name, candidates.at, candidates.count);
  return nearest ? format_text(arena, "; did you mean '%s'?", nearest) : "";
}
