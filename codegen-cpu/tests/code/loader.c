/* Stands in for generated C. It maps the code and the data that Cranelift made from two files, and
   relocates the code as `ENTRY` and `RELOCATIONS` say. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static char *map_file(const char *name, size_t *size) {
  FILE *file = fopen(name, "rb");
  fseek(file, 0, SEEK_END);
  *size = ftell(file);
  rewind(file);
  char *start = mmap(0, *size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  fread(start, 1, *size, file);
  return start;
}

static void relocate(char *at, void *symbol) {
  kz_word word;
  memcpy(&word, at, sizeof word);
  word += (kz_word)symbol;
  memcpy(at, &word, sizeof word);
}

int kenaz_entry(kz_context *cx, const kz_word *args, kz_word *results) {
  size_t code_size, data_size;
  char *code = map_file("code", &code_size), *data = map_file("data", &data_size);
  RELOCATIONS
  mprotect(data, data_size, PROT_READ);
  mprotect(code, code_size, PROT_READ | PROT_EXEC);
  __builtin___clear_cache(code, code + code_size);
  return ((int (*)(kz_context *, const kz_word *, kz_word *))(code + ENTRY))(cx, args, results);
}
