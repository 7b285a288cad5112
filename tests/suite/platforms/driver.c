/* Stands in for the runtime on another platform, on one thread. For each NAME on its command line, it loads
   the library NAME.lib, calls it on what NAME.in holds, and writes NAME.out. The declarations of the ABI
   go ahead of this text.

   Both files hold 64-bit words. A list starts with its length, a type is a rank and the size of an element,
   and a value is a scalar, or extents and then unpadded elements.
     in:  the named sizes; the arguments, each after its type; the types of the results
     out: the status; after a success, the results */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
__declspec(dllimport) void *LoadLibraryA(const char *), *GetProcAddress(void *, const char *);
#define dlopen(name, flags) LoadLibraryA(name)
#define dlsym GetProcAddress
#else
#include <dlfcn.h>
#endif

enum { MOST = 1024 };

static void *aligned_zeros(size_t bytes) {
  kz_word start = (kz_word)calloc(bytes + 64, 1);
  return start ? (void *)((start + 63) / 64 * 64) : 0;
}
static void *allocate(kz_context *cx, unsigned site, const long long *shape, unsigned rank, unsigned size,
                      int zeroed, int result) {
  size_t bytes = size;
  while (rank--)
    if (__builtin_mul_overflow(bytes, shape[rank], &bytes)) return 0;
  return aligned_zeros(bytes);
}
static int fail(kz_context *cx, unsigned site, const kz_word *values) { return 1; }
static int launch(kz_context *cx, kz_kernel *kernel, const void *uses, long long threads, int parallel,
                  unsigned id) {
  int status = 0;
  for (long long thread = 0; thread < threads && !status; thread++) status = kernel(cx, uses, thread);
  return status;
}
static int reaches(kz_context *cx, unsigned size, long long value, unsigned id) { return cx->sizes[size] <= value; }
static void release(kz_context *cx, void *block) {}
static void print(kz_context *cx, unsigned site, const kz_word *values) {}
static int await_turn(kz_context *cx, long long thread) { return 0; }
static void end_turn(kz_context *cx, long long thread) {}

static void require(int holds, const char *what) {
  if (!holds) fprintf(stderr, "cannot %s\n", what), exit(2);
}

static kz_word next(FILE *in) {
  kz_word word;
  require(fread(&word, 8, 1, in), "read a word");
  return word;
}

static void run(void *library, FILE *in, FILE *out) {
  static const kz_runtime runtime = {.allocate = allocate, .free = release, .fail = fail, .print = print,
    .launch = launch, .await_turn = await_turn, .end_turn = end_turn, .reaches = reaches};
  static const unsigned char goes_on = 0;
  long long sizes[MOST];
  kz_word args[MOST], results[MOST], *word = args;
  kz_context cx = {.runtime = &runtime, .workers = 1, .sizes = sizes, .halt = &goes_on};

  for (kz_word k = 0, count = next(in); k < count; k++) sizes[k] = next(in);
  for (kz_word count = next(in); count--;) {
    kz_word rank = next(in), bytes = next(in), *first = word++;
    for (kz_word k = 0; k < rank; k++) bytes *= *word++ = next(in);
    *first = rank ? (kz_word)aligned_zeros(bytes) : next(in);
    if (rank) require(fread((void *)*first, 1, bytes, in) == bytes, "read an array");
  }

  int (*entry)(kz_context *, const kz_word *, kz_word *) = dlsym(library, "kenaz_entry");
  require(entry != 0, "find the entry point");
  kz_word status = entry(&cx, args, results);
  fwrite(&status, 8, 1, out);
  word = results;
  for (kz_word count = status ? 0 : next(in); count--;) {
    kz_word rank = next(in), bytes = next(in), *first = word++;
    for (kz_word k = 0; k < rank; k++) bytes *= *word, fwrite(word++, 8, 1, out);
    rank ? fwrite((void *)*first, 1, bytes, out) : fwrite(first, 8, 1, out);
  }
}

int main(int argc, char **argv) {
  for (int k = 1; k < argc; k++) {
    char path[MOST];
#define PATH(suffix) (snprintf(path, MOST, "./%s." suffix, argv[k]), path)
    puts(argv[k]), fflush(stdout);
    void *library = dlopen(PATH("lib"), RTLD_NOW);
    require(library != 0, "load the library");
#ifdef _WIN32
    void *imports[] = {memcpy, memmove, memset, floorf, ceilf, truncf, rintf, sqrtf, fmaf,
                       floor, ceil, trunc, rint, sqrt, fma};
    memcpy(dlsym(library, "kenaz_imports"), imports, sizeof imports);
#endif
    FILE *in = fopen(PATH("in"), "rb"), *out = fopen(PATH("out"), "wb");
    run(library, in, out);
    fclose(in), fclose(out);
  }
}
