#include "ir/dim.h"

#include "base/map.h"
#include "base/numbers.h"

enum { MAX_FACTORS = 4, MAX_TERMS = 8 };

typedef struct {
  uint64_t id;
  const char *name;
  bool is_size;
} Symbol;

typedef struct {
  int64_t coefficient;
  int count;
  const Symbol *factors[MAX_FACTORS];
} Term;

typedef struct Polynomial {
  uint64_t hash;
  int count;
  Term terms[];
} Polynomial;

// A dimension being put together. Its constant is the term without factors.
typedef struct {
  int count;
  bool overflowed;
  Term terms[MAX_TERMS];
} Sum;

// Sums of hashes, here and below, do not depend on order, so nothing needs sorting.
static uint64_t factors_hash(const Term *term) {
  uint64_t hash = 0;
  for (int i = 0; i < term->count; i++) hash += term->factors[i]->id;
  return hash;
}

static void add_term(Sum *sum, Term term) {
  if (term.coefficient == 0) return;
  for (int i = 0; i < sum->count; i++) {
    Term *like = &sum->terms[i];
    if (factors_hash(like) != factors_hash(&term)) continue;
    sum->overflowed |= __builtin_add_overflow(like->coefficient, term.coefficient, &like->coefficient);
    if (like->coefficient == 0) *like = sum->terms[--sum->count];
    return;
  }
  sum->overflowed |= sum->count == MAX_TERMS;
  if (!sum->overflowed) sum->terms[sum->count++] = term;
}

static Sum sum_of(Dim dim) {
  Sum sum = {0};
  add_term(&sum, (Term){.coefficient = dim.constant});
  for (int i = 0; dim.symbolic && i < dim.symbolic->count; i++) add_term(&sum, dim.symbolic->terms[i]);
  return sum;
}

static Dim dim_of_sum(Arena *arena, const Sum *sum) {
  if (sum->overflowed) return dim_unknown_number(arena);
  Dim dim = {0};
  Polynomial *polynomial = arena_array(arena, 1, sizeof(Polynomial) + (size_t)sum->count * sizeof(Term));
  for (int i = 0; i < sum->count; i++) {
    const Term *term = &sum->terms[i];
    if (term->count == 0) {
      dim.constant = term->coefficient;
      continue;
    }
    polynomial->hash += hash_number(factors_hash(term), (uint64_t)term->coefficient);
    polynomial->terms[polynomial->count++] = *term;
    dim.symbolic = polynomial;
  }
  return dim;
}

// An id of 0 asks for one that no other symbol has.
static Dim new_symbol(Arena *arena, Symbol request) {
  Symbol *symbol = arena_copy(arena, &request, sizeof request);
  if (!symbol->id) symbol->id = scramble((uintptr_t)symbol);
  return dim_of_sum(arena, &(Sum){.count = 1, .terms = {{.coefficient = 1, .count = 1, .factors = {symbol}}}});
}

Dim dim_named(Arena *arena, const char *name, int occurrence) {
  return new_symbol(arena, (Symbol){hash_bytes((uint64_t)occurrence, slice_of_text(name)), name, .is_size = true});
}

Dim dim_unknown(Arena *arena) { return new_symbol(arena, (Symbol){.is_size = true}); }
Dim dim_unknown_number(Arena *arena) { return new_symbol(arena, (Symbol){.is_size = false}); }

static uint64_t function_id(const char *function, Dim a, Dim b) {
  return hash_bytes(hash_number(dim_hash(a), dim_hash(b)), slice_of_text(function));
}

Dim dim_function(Arena *arena, const char *function, Dim a, Dim b) {
  return new_symbol(arena, (Symbol){.id = function_id(function, a, b), .is_size = true});
}

uint64_t dim_hash(Dim dim) { return hash_number(dim.symbolic ? dim.symbolic->hash : 0, (uint64_t)dim.constant); }

bool dim_equal(Dim a, Dim b) {
  if (a.constant != b.constant) return false;
  return a.symbolic == b.symbolic || (a.symbolic && b.symbolic && a.symbolic->hash == b.symbolic->hash);
}

bool dim_is_of_sizes(Dim dim) {
  for (int i = 0; dim.symbolic && i < dim.symbolic->count; i++) {
    const Term *term = &dim.symbolic->terms[i];
    for (int j = 0; j < term->count; j++) {
      if (!term->factors[j]->is_size) return false;
    }
  }
  return true;
}

bool dim_is_never_negative(Dim dim) {
  for (int i = 0; dim.symbolic && i < dim.symbolic->count; i++) {
    if (dim.symbolic->terms[i].coefficient < 0) return false;
  }
  return dim.constant >= 0 && dim_is_of_sizes(dim);
}

double dim_with_ones(Dim dim) {
  double sum = (double)dim.constant;
  for (int i = 0; dim.symbolic && i < dim.symbolic->count; i++) sum += (double)dim.symbolic->terms[i].coefficient;
  return sum;
}

const char *dim_name(Dim dim) {
  if (dim.constant || !dim.symbolic || dim.symbolic->count != 1) return NULL;
  const Term *term = &dim.symbolic->terms[0];
  return term->coefficient == 1 && term->count == 1 ? term->factors[0]->name : NULL;
}

Dim dim_add(Arena *arena, Dim a, Dim b) {
  if (dim_is_known(a) && dim_is_known(b)) return dim_of(checked_add(a.constant, b.constant));
  Sum sum = sum_of(a);
  Sum other = sum_of(b);
  for (int i = 0; i < other.count; i++) add_term(&sum, other.terms[i]);
  return dim_of_sum(arena, &sum);
}

Dim dim_subtract(Arena *arena, Dim a, Dim b) { return dim_add(arena, a, dim_multiply(arena, b, dim_of(-1))); }

static void add_product(Sum *sum, Term product, const Term *factor) {
  sum->overflowed |= product.count + factor->count > MAX_FACTORS;
  sum->overflowed |= __builtin_mul_overflow(product.coefficient, factor->coefficient, &product.coefficient);
  if (sum->overflowed) return;
  for (int i = 0; i < factor->count; i++) product.factors[product.count++] = factor->factors[i];
  add_term(sum, product);
}

Dim dim_multiply(Arena *arena, Dim a, Dim b) {
  if (dim_is_known(a) && dim_is_known(b)) return dim_of(checked_multiply(a.constant, b.constant));
  Sum left = sum_of(a);
  Sum right = sum_of(b);
  Sum product = {0};
  for (int i = 0; i < left.count; i++) {
    for (int j = 0; j < right.count; j++) add_product(&product, left.terms[i], &right.terms[j]);
  }
  return dim_of_sum(arena, &product);
}

static bool divide_term(Term *term, const Term *divisor) {
  if (divisor->coefficient < 0) return false;
  if (term->count == 0 && divisor->count == 0) { // the one remainder that rounding down can drop
    term->coefficient = floor_divide(term->coefficient, divisor->coefficient);
    return true;
  }
  if (term->coefficient % divisor->coefficient) return false;
  term->coefficient /= divisor->coefficient;
  for (int i = 0; i < divisor->count; i++) {
    int match = 0;
    while (match < term->count && term->factors[match]->id != divisor->factors[i]->id) match++;
    if (match == term->count) return false;
    term->factors[match] = term->factors[--term->count];
  }
  return true;
}

Dim dim_divide(Arena *arena, Dim a, Dim b) {
  require(!dim_is_known(b) || b.constant > 0, "a size is divided by %lld", (long long)b.constant);
  if (dim_is_known(a) && dim_is_known(b)) return dim_of(floor_divide(a.constant, b.constant));
  Sum quotient = sum_of(a);
  Sum divisor = sum_of(b);
  bool is_polynomial = divisor.count == 1;
  for (int i = 0; is_polynomial && i < quotient.count; i++) {
    is_polynomial = divide_term(&quotient.terms[i], &divisor.terms[0]);
  }
  if (is_polynomial) return dim_of_sum(arena, &quotient);
  return new_symbol(arena, (Symbol){function_id("divide", a, b), NULL, dim_is_of_sizes(a) && dim_is_of_sizes(b)});
}

void dim_print(Buffer *buffer, Dim dim) {
  if (dim_is_known(dim)) {
    buffer_print(buffer, "%lld", (long long)dim.constant);
  } else {
    buffer_print(buffer, "%s", dim_name(dim) ? dim_name(dim) : "?");
  }
}
